"""Type aliases for numpy arrays, and small array helpers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
type NodeIndices = NDArray[np.int32]
"""Indices into a graph's `ids`."""
type Int64Array = NDArray[np.int64]
type Float64Array = NDArray[np.float64]
type Float32Array = NDArray[np.float32]
type BoolArray = NDArray[np.bool_]
type ArrayDict = dict[str, Array]


def find_first_true(mask: BoolArray) -> int | None:
    """Return the index of the first true element of `mask`, or None if there is none."""
    return int(mask.argmax()) if mask.any() else None


def build_record_dtype(*field_names: str) -> np.dtype[np.void]:
    """Return a structured dtype of float32 fields, which a kernel can access by name."""
    return np.dtype([(name, np.float32) for name in field_names], align=True)
