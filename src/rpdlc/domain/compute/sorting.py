"""A parallel, stable counting sort of node indices, with 32-bit output to save memory."""

import numpy as np

from rpdlc.domain.compute.arrays import Array, NodeIndices
from rpdlc.domain.compute.jit import kernel
from rpdlc.domain.compute.parallel import map_parallel, split_for_threads


def argsort_nodes(nodes: NodeIndices) -> Array:
    """Return the indices that sort `nodes` stably. Elements equal to -1 sort last."""
    bucket_count = int(nodes.max(initial=0)) + 2  # -1 indexes the extra, last bucket
    if len(nodes) * 16 < bucket_count:  # a comparison sort is cheaper than so many empty buckets
        return np.argsort(nodes.view(np.uint32), kind="stable")
    chunks = split_for_threads(len(nodes), max(2 * bucket_count, 2**16), chunks_per_thread=1)
    order = np.empty(len(nodes), np.uint32)
    cursors = np.zeros((len(chunks), bucket_count), np.uint32)

    def count_chunk(chunk_index: int) -> None:
        _count_occurrences(nodes[chunks[chunk_index]], cursors[chunk_index])

    def scatter_chunk(chunk_index: int) -> None:
        chunk = chunks[chunk_index]
        _scatter_rows(nodes[chunk], chunk.start, cursors[chunk_index], order)

    map_parallel(count_chunk, range(len(chunks)))
    _convert_counts_to_offsets(cursors)
    map_parallel(scatter_chunk, range(len(chunks)))
    return order


@kernel
def _count_occurrences(nodes: NodeIndices, counts: Array) -> None:
    """Add the histogram of `nodes` to `counts`."""
    for node in nodes:
        counts[node] += 1


@kernel
def _convert_counts_to_offsets(counts: Array) -> None:
    """Replace `counts[chunk, node]` by its exclusive prefix sum, ordered by node, then by chunk."""
    offset = 0
    for node in range(counts.shape[1]):
        for chunk in range(len(counts)):
            counts[chunk, node], offset = offset, offset + counts[chunk, node]


@kernel
def _scatter_rows(nodes: NodeIndices, first_row: int, cursors: Array, order: Array) -> None:
    """Write each row, counted from `first_row`, to `order` at its node's cursor, and advance it."""
    for row, node in enumerate(nodes, first_row):
        order[cursors[node]] = row
        cursors[node] += 1
