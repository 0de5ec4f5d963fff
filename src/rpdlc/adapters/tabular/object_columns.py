"""Conversion of Python values, arrays, tensors and series to Arrow columns."""

import re
import sys
from collections.abc import Hashable, Iterable, Mapping
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal
from types import NoneType
from typing import Any

import numpy as np
import pyarrow as pa

from rpdlc.adapters.tabular import cells
from rpdlc.adapters.tabular.arrow_types import normalize_column
from rpdlc.domain.compute.columns import Column, build_text_column, from_numpy
from rpdlc.domain.errors import InputError

_BUILTIN_SCALARS = frozenset({str, int, float, bool, NoneType})
_COLLECTIONS = (list, set, np.ndarray)
_MAX_EXACT_INTEGER = 2**53
_POLARS_ONLY_TYPES = ("Object", "Int128", "UInt128")
"""Polars exports these as pointers, or in a format that Arrow does not define."""


def is_instance(value: object, module: str, class_name: str) -> bool:
    """Return `isinstance(value, module.class_name)`, without importing `module`."""
    return isinstance(value, getattr(sys.modules.get(module), class_name, ()))


def is_sparse_tensor(value: Any) -> bool:
    """Return whether `value` is a torch tensor in any sparse layout."""
    return is_instance(value, "torch", "Tensor") and "sparse" in str(value.layout)


def unwrap_tensor(value: Any) -> Any:
    """Return an array of any library as numpy or scipy.sparse, and any other value unchanged.

    A 0-dimensional array becomes a numpy scalar, and an Arrow scalar a Python value.
    """
    if type(value) in _BUILTIN_SCALARS:
        return value
    if isinstance(value, pa.Scalar):
        return value.as_py()
    if is_sparse_tensor(value):
        from scipy.sparse import coo_array

        entries = value.to_sparse_coo().coalesce()
        indices = tuple(unwrap_tensor(entries.indices()))
        return coo_array((unwrap_tensor(entries.values()), indices), tuple(value.shape))
    if is_instance(value, "torch", "Tensor"):
        # numpy has no bfloat16 or float8.
        is_narrow = value.is_floating_point() and value.element_size() < 4
        value = (value.float() if is_narrow else value).numpy(force=True)
    elif isinstance(value, np.matrix) or _is_foreign_array(value):
        value = np.asarray(value)
    return value[()] if isinstance(value, np.ndarray) and value.ndim == 0 else value


def _is_foreign_array(value: object) -> bool:
    """Return whether `value` is an array of JAX, TensorFlow or a similar library."""
    value_type = type(value)
    library = value_type.__module__.partition(".")[0]
    is_native = issubclass(value_type, np.ndarray | np.generic) or library in ("pandas", "pyarrow")
    has_arrow_interface = hasattr(value_type, "__arrow_c_stream__")
    return hasattr(value_type, "__array__") and not is_native and not has_arrow_interface


def format_id(value: object, location: str = "an id") -> str:
    """Return the text of one id, or '' for a missing value.

    Raises `InputError`, prefixed with `location`, for a type whose text identifies no value: a
    mutable container, a function, or a class with neither `__str__` nor `__repr__`.
    """
    value = _unwrap_cell(value)
    if isinstance(value, float | np.floating):
        return str(cells.as_ids(from_numpy(np.array([value])), lambda _: location)[0].as_py())
    if isinstance(value, Decimal):
        return re.sub(r"\.0+$", "", cells.format_cell(value))
    value_type: Any = type(value)
    has_text = (
        value_type.__str__ is not object.__str__ or value_type.__repr__ is not object.__repr__
    )
    if not has_text or callable(value) or not isinstance(value, Hashable):
        raise InputError(f"{location}: expected text or a number, got {value_type.__name__}")
    return cells.format_cell(value).strip()


def _unwrap_cell(value: object) -> Any:
    is_missing = value is np.ma.masked or type(value).__name__ in ("NAType", "NaTType")
    return None if is_missing else unwrap_tensor(value)


def are_integers(values: Iterable[object]) -> bool:
    """Return whether `values` has an integer, and otherwise only None."""
    types = set(map(type, values)) - {NoneType}
    return bool(types) and all(cls is int or issubclass(cls, np.integer) for cls in types)


def convert_column(values: Any, name: str, holds_ids: bool = False) -> Column:
    """Return an array, series or iterable as an Arrow column. `name` is for error messages.

    With `holds_ids`, Python objects other than numbers become text as `format_id` defines it.
    """
    column = _convert_typed_column(values)
    if column is not None:
        return normalize_column(column)
    if is_instance(values, "pandas", "Series"):
        values = values.astype(object).where(values.notna(), None)
    return _convert_objects(list(values), name, holds_ids)


def _convert_typed_column(values: Any) -> Column | None:
    """Convert through Arrow's interfaces. Return None if the values are Python objects."""
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    if type(values) is np.ndarray and values.dtype.kind in "iuf" and values.itemsize <= 8:
        return from_numpy(values.astype(values.dtype.newbyteorder("="), copy=False))
    if is_instance(values, "polars", "Series") and str(values.dtype) in _POLARS_ONLY_TYPES:
        return None
    if isinstance(values, np.ndarray) or hasattr(values, "notna"):
        if values.dtype != np.dtype(object):
            with suppress(pa.ArrowException, TypeError):  # sparse, complex or mixed categories
                column = pa.array(values, from_pandas=True)
                # Intervals and periods would otherwise appear as their storage values.
                return None if "extension<pandas." in str(column.type) else column
        return None
    if hasattr(values, "__arrow_c_stream__"):
        return pa.chunked_array(values)
    return pa.array(values) if hasattr(values, "__arrow_c_array__") else None


def _convert_objects(values: list[Any], name: str, holds_ids: bool) -> Column:
    types = set(map(type, values))
    if not types <= _BUILTIN_SCALARS:
        values = [*map(_unwrap_cell, values)]
        types = set(map(type, values))
    types.discard(NoneType)
    if types and (numbers := _convert_numbers(values, types)) is not None:
        return numbers
    is_nested = bool(types) and all(issubclass(cls, _COLLECTIONS) for cls in types)
    if not holds_ids and (is_nested or types in ({bool}, {date}, {datetime})):
        with suppress(pa.ArrowException, OverflowError):  # items of mixed types become text
            return pa.array(values, from_pandas=True)

    def format_cell(index: int, value: object) -> str:
        if not holds_ids and isinstance(value, (*_COLLECTIONS, Mapping)):
            return str(value.tolist() if isinstance(value, np.ndarray) else value)
        return format_id(value, f"{name}, row {index + 1}")

    return build_text_column(
        [value if type(value) is str else format_cell(i, value) for i, value in enumerate(values)]
    )


def _convert_numbers(values: list[Any], types: set[type]) -> pa.Array | None:
    """Return an int64 or float column if it represents all `values` exactly."""
    if not all(cls is int or issubclass(cls, float | np.integer | np.floating) for cls in types):
        return None
    is_valid = np.array([value is not None for value in values])
    if are_integers(values):
        with suppress(OverflowError):
            return from_numpy(np.array([int(value or 0) for value in values], np.int64), is_valid)
    elif all(
        abs(int(value)) < _MAX_EXACT_INTEGER
        for value in values
        if isinstance(value, int | np.integer)
    ):
        # float32 keeps its type, so that `cells.as_ids` detects ids that it has rounded.
        dtype = np.float32 if types == {np.float32} else np.float64
        return from_numpy(np.array(values, dtype), is_valid)
    return None
