"""Decorators that compile functions with numba, and two intrinsics for kernels."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core.caching import FunctionCache
from numba.extending import intrinsic, register_jitable

from rpdlc.domain.compute.source_digest import compute_source_digest


def jitable[F: Callable[..., Any]](function: F) -> F:
    """Leave `function` as plain Python for Python callers, and inline it into kernels."""
    return register_jitable(error_model="numpy", forceinline=True)(function)


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile a serial function that releases the GIL, and cache its machine code on disk."""
    # numba checks only the kernel's own file, though it freezes imported constants and callees
    # into the machine code. The name is part of the cache key, so it carries the source's digest.
    function.__qualname__ += "_" + compute_source_digest()
    dispatcher: Any = numba.njit(nogil=True, error_model="numpy")(function)
    with suppress(RuntimeError):  # no writable directory: compile in every process
        dispatcher._cache = _BestEffortCache(function)
    return cast(F, dispatcher)


class _BestEffortCache(FunctionCache):
    """numba's disk cache, except that a failed write, as on a full disk, does not stop the run."""

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):
            super().save_overload(sig, data)  # type: ignore[no-untyped-call]


@intrinsic
def _prefetch(_: Any, array: Any, index: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> None:
        start = context.make_array(array)(context, builder, values[0]).data
        offset = context.cast(builder, values[1], index, numba.intp)
        address = builder.bitcast(builder.gep(start, [offset]), ir.IntType(8).as_pointer())
        flags = [ir.IntType(32)(flag) for flag in (0, 3, 1)]  # read, highest locality, data cache
        function_type = ir.FunctionType(ir.VoidType(), [value.type for value in (address, *flags)])
        function = builder.module.declare_intrinsic("llvm.prefetch", [address.type], function_type)
        builder.call(function, [address, *flags])

    return numba.void(array, index), generate_code


prefetch = cast(Callable[[Any, Any], None], _prefetch)
"""In a kernel, start to load `array.flat[index]` into the CPU cache. Any index is safe."""


@intrinsic
def _add_to_fields(_: Any, record: Any, terms: Any) -> Any:
    fields = [(field.type, field.offset) for field in record.fields.values()][: len(terms)]
    lanes = [(terms.dtype, 4 * lane) for lane in range(len(terms))]
    if terms.dtype != numba.float32 or fields != lanes:
        return None

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> None:
        vector = ir.VectorType(ir.FloatType(), len(terms))(None)
        for lane in range(len(terms)):
            term = builder.extract_value(values[1], lane)
            vector = builder.insert_element(vector, term, ir.IntType(32)(lane))
        address = builder.bitcast(values[0], vector.type.as_pointer())
        builder.store(builder.fadd(builder.load(address, align=4), vector), address, align=4)

    return numba.void(record, terms), generate_code


add_to_fields = cast(Callable[[Any, tuple[np.float32, ...]], None], _add_to_fields)
"""In a kernel, add `terms` to the first fields of a float32 record with one SIMD instruction."""


@kernel
def start_numba() -> None:
    """Do nothing. The first call of any kernel takes 0.3 s, and this one can overlap other work."""
