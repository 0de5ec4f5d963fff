"""The threaded row operations agree with numpy, and the thread pools clean up after themselves."""

import threading

import numpy as np
import pytest

from rpdlc.domain.compute.parallel import (
    limit_threads,
    map_parallel,
    map_streaming,
    split_into_slices,
)
from rpdlc.domain.compute.rows import concatenate_rows, find_rows, map_rows, put_rows, take_rows
from rpdlc.domain.compute.runs import split_between_runs
from rpdlc.domain.graph.pairs import Pairs


@pytest.fixture(params=[1, 3, 16], autouse=True)
def thread_count(request):
    with limit_threads(request.param):
        yield request.param


@pytest.mark.parametrize("row_count", [0, 5, 2**16 + 1, 700_001])
def test_row_operations_agree_with_numpy(row_count):
    rng = np.random.default_rng(0)
    values, order = rng.random(row_count), rng.permutation(row_count)
    assert np.array_equal(map_rows(np.add, values, order), values + order)
    assert np.array_equal(find_rows(lambda v: v < 0.3, values), np.flatnonzero(values < 0.3))
    assert np.array_equal(take_rows(values, order), values[order])
    put_rows(scattered := np.zeros(row_count), order, values)
    assert np.array_equal(scattered[order], values)
    matrix = np.stack([values, order], axis=1)
    parts = np.split(matrix, np.sort(rng.integers(row_count + 1, size=9)))
    assert np.array_equal(concatenate_rows(parts), matrix)


@pytest.mark.parametrize("source_count", [1, 7, 5000])
def test_unique_pairs_agree_with_numpy(source_count):
    rng = np.random.default_rng(0)
    pairs = Pairs(rng.integers(source_count, size=300_000), rng.integers(200, size=300_000))
    unique, inverse = pairs.find_unique()
    assert np.array_equal(np.sort(unique.pack()), np.unique(pairs.pack()))
    assert np.array_equal(unique.pack()[inverse], pairs.pack())


def test_chunks_cover_all_rows_and_split_no_run():
    values = np.repeat([4, 1, 4, 2, 9], [3, 1000, 1, 1, 30])
    chunks = split_between_runs(values, split_into_slices(len(values), 2))
    assert [(chunk.start, chunk.stop) for chunk in chunks] == [
        (0, 3), (3, 1003), (1003, 1004), (1004, 1035),
    ]  # fmt: skip


def test_streaming_reads_only_a_few_items_ahead(thread_count):
    items = iter(range(10_000))
    results = map_streaming(abs, items)
    assert [next(results), next(results)] == [0, 1]
    assert next(items) <= 2 + 4 * thread_count


def test_no_task_is_still_running_after_a_failure():
    running, release = set(), threading.Event()

    def run_task(index):
        if index == 0:
            raise ValueError("task 0 failed")
        running.add(index)
        release.wait(timeout=0.02)
        running.remove(index)

    with pytest.raises(ValueError, match="task 0"):
        map_parallel(run_task, range(100))
    assert not running
