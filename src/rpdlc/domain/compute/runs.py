"""Runs of consecutive equal values, such as the pairs of one source in a grouped array."""

import numpy as np

from rpdlc.domain.compute.arrays import Array, Int64Array


def find_run_bounds(values: Array) -> Int64Array:
    """Return the start index of each run in `values`, followed by `len(values)`."""
    is_bound = np.ones(len(values) + 1, np.bool_)
    is_bound[1:-1] = values[1:] != values[:-1]
    return np.flatnonzero(is_bound)


def number_within_runs(values: Array) -> Int64Array:
    """Return each element's zero-based index within its run."""
    bounds = find_run_bounds(values)
    return np.arange(len(values)) - np.repeat(bounds[:-1], np.diff(bounds))


def find_indices(unique_values: Array, values: Array) -> Int64Array:
    """Return the index of each of `values` in `unique_values`, which holds all, in any order."""
    order = np.argsort(unique_values)
    indices: Int64Array = order[np.searchsorted(unique_values[order], values)]
    return indices


def split_between_runs(values: Array, chunks: list[slice]) -> list[slice]:
    """Move the bounds of consecutive `chunks` forward, so that no run of `values` is split."""
    bounds = [0]
    for chunk in chunks:
        if chunk.stop > bounds[-1]:
            bounds.append(_find_run_end(values, chunk.stop))
    return [*map(slice, bounds[:-1], bounds[1:], strict=True)]


def _find_run_end(values: Array, index: int) -> int:
    """Return the end of the run that contains `values[index - 1]`, by exponential search."""
    window_size = 256
    while index < len(values):
        differs = values[index : index + window_size] != values[index - 1]
        if differs.any():
            return index + int(differs.argmax())
        index += len(differs)
        window_size *= 2
    return index
