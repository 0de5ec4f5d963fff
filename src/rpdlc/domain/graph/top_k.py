"""Top-k selection."""

import numpy as np

from rpdlc.domain.compute.arrays import Array, Float32Array, Float64Array, Int64Array, NodeIndices
from rpdlc.domain.compute.jit import kernel
from rpdlc.domain.compute.parallel import map_parallel, split_for_threads
from rpdlc.domain.compute.rows import concatenate_rows
from rpdlc.domain.compute.runs import find_run_bounds, split_between_runs
from rpdlc.domain.graph.pairs import Pairs


def select_top_k_per_source(pairs: Pairs, scores: Array, count: int) -> Int64Array:
    """Return the rows of each source's top `count` targets, by descending score.

    `pairs` must be grouped by source. Ties go to the smaller target index.
    """

    def select_in_chunk(chunk: slice) -> Int64Array:
        rows = np.empty(chunk.stop - chunk.start, np.int64)
        chunk_scores = np.ascontiguousarray(scores[chunk], np.float64)
        run_bounds = find_run_bounds(pairs.sources[chunk])
        row_count = _select_top_k_per_run(
            run_bounds, pairs.targets[chunk], chunk_scores, count, rows
        )
        return rows[:row_count] + int(chunk.start)

    chunks = split_between_runs(
        pairs.sources, split_for_threads(len(pairs), 2**14, chunks_per_thread=4)
    )
    return concatenate_rows(map_parallel(select_in_chunk, chunks or [slice(0, 0)]))


@kernel
def _select_top_k_per_run(
    run_bounds: Int64Array, targets: NodeIndices, scores: Float64Array, count: int, rows: Int64Array
) -> int:
    """Write the top `count` rows of each run to `rows`, and return how many were written."""
    row_count = 0
    for run in range(len(run_bounds) - 1):
        start, end = run_bounds[run], run_bounds[run + 1]
        selected_count = select_top_k_sorted(
            scores[start:end], targets[start:end], count, rows[row_count:]
        )
        for index in range(row_count, row_count + selected_count):
            rows[index] += start
        row_count += selected_count
    return row_count


@kernel
def select_top_k_sorted(
    scores: Float64Array, nodes: NodeIndices, count: int, heap: Int64Array
) -> int:
    """Write the rows of the top `count` scores to `heap`, best first, and return their number.

    Ties go to the smaller of `nodes`. The rows are selected with a bounded min-heap, then ordered
    by heapsort.
    """
    size = min(count, len(scores))
    if size <= 0:
        return 0
    for row in range(size):
        heap[row] = row
    for parent in range(size // 2 - 1, -1, -1):
        _sift_down(heap[parent], parent, size, scores, nodes, heap)
    for row in range(size, len(scores)):
        worst_row = heap[0]
        if scores[row] > scores[worst_row] or (
            scores[row] == scores[worst_row] and nodes[row] < nodes[worst_row]
        ):
            _sift_down(row, 0, size, scores, nodes, heap)
    for last in range(size - 1, 0, -1):
        row, heap[last] = heap[last], heap[0]
        _sift_down(row, 0, last, scores, nodes, heap)
    return size


@kernel
def _sift_down(
    row: int, index: int, size: int, scores: Float64Array, nodes: NodeIndices, heap: Int64Array
) -> None:
    """Store `row` at or below `index` in `heap[:size]`, a min-heap ordered by (score, -node)."""
    while 2 * index + 1 < size:
        child = 2 * index + 1
        if child + 1 < size:
            left, right = heap[child], heap[child + 1]
            child += (scores[right] < scores[left]) | (
                (scores[right] == scores[left]) & (nodes[right] > nodes[left])
            )
        child_row = heap[child]
        if scores[row] < scores[child_row] or (
            scores[row] == scores[child_row] and nodes[row] > nodes[child_row]
        ):
            break
        heap[index] = child_row
        index = child
    heap[index] = row


@kernel
def select_top_k_unsorted(
    scores: Float32Array, items: NodeIndices, count: int, selected: NodeIndices
) -> int:
    """Write the `items` of the top `count` scores to `selected`, and return their number.

    The output is unordered, and ties go to the later item. `scores` must be positive, so that their
    bit patterns sort as integers. The threshold is found by bisection, whose counting passes are
    vectorized: that is ten times faster than a heap.
    """
    keys = scores.view(np.int32)
    count = min(max(count, 0), len(scores))
    low, high = np.int32(0), np.int32(2**31 - 1)
    count_above_high = 0
    while high - low > 1 and count_above_high < count:
        middle = np.int32(low + (high - low) // 2)
        count_above_middle = np.int32(0)
        for row in range(len(keys)):
            count_above_middle = np.int32(count_above_middle + (keys[row] > middle))
        if count_above_middle > count:
            low = middle
        else:
            high, count_above_high = middle, int(count_above_middle)
    # Branchless compaction: every item is written, and the next overwrites it unless it qualifies.
    selected_count, remaining_ties, row = 0, count - count_above_high, len(keys)
    while selected_count < count:
        row -= 1
        is_selected_tie = (keys[np.uint64(row)] == high) & (remaining_ties > 0)
        selected[np.uint64(selected_count)] = items[np.uint64(row)]
        selected_count += (keys[np.uint64(row)] > high) | is_selected_tie
        remaining_ties -= is_selected_tie
    return count
