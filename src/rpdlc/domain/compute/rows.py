"""Row-wise numpy operations on all threads.

On millions of rows, even a gather or a comparison would be a serial bottleneck beside the kernels.
"""

from collections.abc import Callable, Sequence

import numpy as np

from rpdlc.domain.compute.arrays import Array, BoolArray, Int64Array
from rpdlc.domain.compute.parallel import map_parallel, split_for_threads, split_into_slices

_CHUNK_SIZE = 2**16
"""Few enough rows for the temporaries of an expression to stay in the CPU's cache."""


def apply_to_chunks(function: Callable[[slice], object], row_count: int) -> None:
    """Call `function` on consecutive slices of `range(row_count)`, on all threads."""
    chunks = split_into_slices(row_count, _CHUNK_SIZE)

    def apply_to_group(group: slice) -> None:
        for chunk in chunks[group]:
            function(chunk)

    map_parallel(apply_to_group, split_for_threads(len(chunks), 1, chunks_per_thread=1))


def map_rows(function: Callable[..., Array], *arrays: Array) -> Array:
    """Return `function(*arrays)`, where each output row depends only on the same input row."""
    if len(arrays[0]) <= _CHUNK_SIZE:
        return function(*arrays)
    results = np.empty(len(arrays[0]), function(*(array[:0] for array in arrays)).dtype)

    def compute_chunk(rows: slice) -> None:
        results[rows] = function(*(array[rows] for array in arrays))

    apply_to_chunks(compute_chunk, len(results))
    return results


def find_rows(predicate: Callable[..., BoolArray], *arrays: Array) -> Int64Array:
    """Return `np.flatnonzero(predicate(*arrays))` for a row-wise `predicate`."""

    def search_chunk(rows: slice) -> Int64Array:
        indices = np.flatnonzero(predicate(*(array[rows] for array in arrays)))
        indices += rows.start
        return indices

    chunks = split_for_threads(len(arrays[0]), _CHUNK_SIZE, chunks_per_thread=1) or [slice(0, 0)]
    return concatenate_rows(map_parallel(search_chunk, chunks))


def take_rows(values: Array, rows: Array) -> Array:
    """Return `values[rows]` for integer `rows`."""
    return map_rows(values.__getitem__, rows) if len(rows) > _CHUNK_SIZE else values[rows]


def put_rows(destination: Array, rows: Array, values: Array) -> None:
    """Set `destination[rows] = values` for distinct integer `rows`."""
    apply_to_chunks(lambda chunk: destination.put(rows[chunk], values[chunk]), len(rows))


def concatenate_rows(arrays: Sequence[Array]) -> Array:
    """Return `np.concatenate(arrays)` for arrays of one dtype."""
    starts = np.cumsum([0, *map(len, arrays)]).tolist()
    if sum(array.size for array in arrays) <= 4 * _CHUNK_SIZE:
        return np.concatenate(arrays)
    result = np.empty((starts[-1], *arrays[0].shape[1:]), arrays[0].dtype)

    def copy_range(rows: slice) -> None:
        for array, start in zip(arrays, starts, strict=False):
            if start < rows.stop and start + len(array) > rows.start:
                part = array[max(rows.start - start, 0) : rows.stop - start]
                result[max(start, rows.start) :][: len(part)] = part

    map_parallel(
        copy_range,
        split_for_threads(len(result), 2 * _CHUNK_SIZE // result[0].size + 1, chunks_per_thread=1),
    )
    return result
