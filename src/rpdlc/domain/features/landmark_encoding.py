"""A positional encoding of the nodes: their personalized PageRank from a few landmark nodes."""

from functools import partial
from typing import NamedTuple

import numpy as np

from rpdlc.domain.compute.arrays import Array, Float32Array, Int64Array
from rpdlc.domain.compute.jit import kernel, prefetch
from rpdlc.domain.compute.parallel import map_parallel, split_for_threads
from rpdlc.domain.features.degree_sorted_csr import DegreeSortedCsr
from rpdlc.domain.features.source_expansion import ONE, RESTART_PROBABILITY

LANDMARK_COUNT = 32
LEVELS_PER_DOUBLING = 10
"""The quantization levels per doubling of a node's PageRank."""
_POWER_ITERATIONS = 8
_MIN_RELATIVE_PAGERANK = 0.01
"""PageRank below this fraction of a node's stationary probability is treated as about zero."""
_MIN_COMPONENT_FRACTION = 0.01
"""A landmark's component must hold this fraction of the non-isolated nodes, to be informative."""


class LandmarkEncoding(NamedTuple):
    """Each node's quantized log PageRank from each landmark.

    A level is floor(10 * log2(1 + 100 * PageRank / stationary probability)), at most 255. The
    stationary probability is proportional to the degree.
    """

    levels: Array
    """[node, landmark] of uint8."""
    standard_deviations: Float32Array
    """The standard deviation of each node's levels."""


def select_landmarks(csr: DegreeSortedCsr) -> Int64Array:
    """Return the highest-degree nodes among the local maxima of degree, which lie far apart."""
    degrees = csr.nodes["degree"]
    non_isolated = np.flatnonzero(degrees)
    records = csr.nodes[non_isolated]
    max_neighbor_degrees = degrees[csr.indices[csr.indptr[non_isolated + 1] - 1]]
    is_local_maximum = records["degree"] >= max_neighbor_degrees
    is_in_large_component = records["component_size"] >= _MIN_COMPONENT_FRACTION * len(non_isolated)
    candidates = non_isolated[is_local_maximum & is_in_large_component]
    order = np.lexsort((-csr.nodes["neighbour_degree"][candidates], -degrees[candidates]))
    landmarks: Int64Array = candidates[order[:LANDMARK_COUNT]]
    return landmarks


def compute_landmark_encoding(csr: DegreeSortedCsr) -> LandmarkEncoding:
    """Return the encoding, by power iteration from all landmarks at once."""
    landmarks = select_landmarks(csr)
    node_count = len(csr.nodes)
    landmark_entries = (landmarks, np.arange(len(landmarks)))
    # Values are in units of `_MIN_RELATIVE_PAGERANK` times the node's stationary probability.
    initial_values = (
        len(csr.indices) * csr.nodes["inverse_degree"][landmarks] / _MIN_RELATIVE_PAGERANK
    )
    values, next_values = np.zeros((2, node_count, LANDMARK_COUNT), np.float32)
    values[landmark_entries] = initial_values
    chunks = split_for_threads(node_count, 2**13, chunks_per_thread=1)

    def propagate_chunk(current: Float32Array, output: Float32Array, rows: slice) -> None:
        _propagate_pagerank(csr, rows.start, rows.stop, current, output)

    for _ in range(_POWER_ITERATIONS):
        map_parallel(partial(propagate_chunk, values, next_values), chunks)
        values, next_values = next_values, values
        values[landmark_entries] += RESTART_PROBABILITY * initial_values
    values += 1
    np.log2(values, out=values)
    values *= LEVELS_PER_DOUBLING
    levels = np.minimum(values, 255, out=values).astype(np.uint8)
    return LandmarkEncoding(levels, levels.std(axis=1, dtype=np.float32))


@kernel
def _propagate_pagerank(
    csr: DegreeSortedCsr, start_node: int, end_node: int, values: Float32Array, output: Float32Array
) -> None:
    """Set each node's row of `output` to (1 - restart) times the mean `values` of its neighbors."""
    indptr, indices = csr.indptr, csr.indices
    width = np.uint64(values.shape[1])  # with a constant, the loop is unrolled and not vectorized
    for node in range(start_node, end_node):
        output_row = output[node]
        output_row[:] = 0
        for edge_index in range(indptr[node], indptr[node + 1]):
            prefetch_index = LANDMARK_COUNT * indices[min(edge_index + 8, len(indices) - 1)]
            prefetch(values, prefetch_index)
            prefetch(values, prefetch_index + LANDMARK_COUNT // 2)
            neighbor_row = values[indices[edge_index]]
            for landmark in range(width):
                output_row[landmark] += neighbor_row[landmark]
        scale = (ONE - RESTART_PROBABILITY) * csr.nodes[node].inverse_degree
        for landmark in range(width):
            output_row[landmark] *= scale
