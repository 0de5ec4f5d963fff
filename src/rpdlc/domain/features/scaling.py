"""In-place log scaling and clipping of flattened feature matrices."""

from collections.abc import Iterable

import numpy as np

from rpdlc.domain.compute.arrays import Float32Array
from rpdlc.domain.compute.jit import kernel

_ROWS_PER_TILE = 32


def tile_values(values: Iterable[float]) -> Float32Array:
    """Return per-column `values` repeated for many rows, since a short loop is not vectorized."""
    return np.tile(np.fromiter(values, np.float32), _ROWS_PER_TILE)


@kernel
def apply_log_scale(values: Float32Array, log_offsets: Float32Array) -> None:
    """Replace each of `values` by log2(value + offset), unless its offset is 0.

    `log_offsets` is applied cyclically. The logarithm is Mitchell's approximation (1962), read
    from the float's bits: exact at powers of two, and linear between them.
    """
    for start in range(0, len(values), len(log_offsets)):
        tile = values[start : start + len(log_offsets)]
        for index in range(len(tile)):
            value = np.float32(tile[index] + log_offsets[index])
            log = np.float32(np.int32(value.view(np.int32) - (127 << 23))) * np.float32(2**-23)
            tile[index] = log if log_offsets[index] else value


@kernel
def clip_in_place(values: Float32Array, minimums: Float32Array, maximums: Float32Array) -> None:
    """Clip `values` to bounds that are applied cyclically. numpy and ONNX are 10 times slower."""
    for start in range(0, len(values), len(minimums)):
        tile = values[start : start + len(minimums)]
        for index in range(len(tile)):
            tile[index] = min(max(tile[index], minimums[index]), maximums[index])
