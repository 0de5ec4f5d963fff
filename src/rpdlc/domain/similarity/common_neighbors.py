"""Sums and maxima over the common neighbors of pairs."""

import numpy as np

from rpdlc.domain.compute.arrays import Array, Float64Array, NodeIndices
from rpdlc.domain.compute.jit import kernel
from rpdlc.domain.compute.parallel import map_parallel, split_for_threads
from rpdlc.domain.compute.rows import apply_to_chunks
from rpdlc.domain.graph.graph import Graph
from rpdlc.domain.graph.pairs import Pairs


def sum_over_common_neighbors(
    graph: Graph, pairs: Pairs, node_values: Float64Array, edge_values: Float64Array | None = None
) -> Float64Array:
    """Return Σ node_values[z] × edge_values(x, z) × edge_values(z, y) over z in Γ(x) ∩ Γ(y).

    `edge_values` is parallel to `graph.indices`, and is 1 if omitted. The neighbors of the
    higher-degree endpoint are scattered once for all its pairs, so a pair costs the lower degree.
    """
    return _reduce_common_neighbors(graph, pairs, node_values, edge_values, is_maximum=False)


def find_lowest_degree_common_neighbor(graph: Graph, pairs: Pairs) -> NodeIndices:
    """Return each pair's common neighbor of lowest degree, then lowest index; -1 if it has none."""
    node_count = graph.node_count
    # The key orders nodes by (degree, index). Its complement is positive, so 0 means no neighbor.
    keys = graph.degrees * np.float64(node_count) + np.arange(node_count)
    key_bound = (int(graph.degrees.max()) + 1) * node_count
    maxima = _reduce_common_neighbors(graph, pairs, key_bound - keys, None, is_maximum=True)
    complements = maxima.astype(np.int64)
    return np.where(complements > 0, (key_bound - complements) % node_count, -1).astype(np.int32)


def _reduce_common_neighbors(
    graph: Graph,
    pairs: Pairs,
    node_values: Float64Array,
    edge_values: Float64Array | None,
    is_maximum: bool,
) -> Float64Array:
    """Return, for each pair, the sum or the maximum of the values of its common neighbors."""
    results = np.empty(len(pairs))
    indptr, indices = graph.indptr.view(np.uint64), graph.indices.view(np.uint32)

    def reduce_chunk(rows: slice) -> None:
        grouped, order = order_by_degree(graph, pairs[rows]).group_by_source()
        scattered = np.zeros(graph.node_count)
        chunk_results = np.empty(len(grouped))
        _scatter_and_reduce(
            indptr, indices, node_values, edge_values, grouped.sources, grouped.targets,
            is_maximum, scattered, chunk_results,
        )  # fmt: skip
        results[rows][order] = chunk_results

    # Every chunk scatters its hubs again, so each thread gets only two chunks.
    map_parallel(reduce_chunk, split_for_threads(len(pairs), 20_000, chunks_per_thread=2))
    return results


def order_by_degree(graph: Graph, pairs: Pairs, tie_breakers: Array | None = None) -> Pairs:
    """Return `pairs` with the higher-degree endpoint as the source.

    For equal degrees, the source is the node with the larger `tie_breakers`, and then the one with
    the lower index. In a directed graph, the result's `flipped` marks the reversed pairs.
    """
    higher, lower = np.empty_like(pairs.sources), np.empty_like(pairs.targets)

    def orient_chunk(rows: slice) -> None:
        sources, targets = pairs.sources[rows], pairs.targets[rows]
        _order_endpoints(graph.degrees, tie_breakers, sources, targets, higher[rows], lower[rows])

    apply_to_chunks(orient_chunk, len(pairs))
    if not graph.kind.is_ordered:
        return Pairs(higher, lower)
    return Pairs(higher, lower, higher != graph.kind.canonicalize(pairs).sources)


@kernel
def _order_endpoints(
    degrees: NodeIndices,
    tie_breakers: Array | None,
    sources: NodeIndices,
    targets: NodeIndices,
    higher: NodeIndices,
    lower: NodeIndices,
) -> None:
    """Write each pair's higher-degree endpoint to `higher`, and the other endpoint to `lower`."""
    for row in range(len(sources)):
        source, target = np.uint32(sources[row]), np.uint32(targets[row])
        source_wins_tie = source < target
        if tie_breakers is not None:
            source_key, target_key = tie_breakers[source], tie_breakers[target]
            source_wins_tie = (source_key > target_key) | (
                (source_key == target_key) & source_wins_tie
            )
        # The tie is folded into the comparison, and XOR gives the other endpoint, without a branch.
        first = source if 2 * degrees[source] + source_wins_tie > 2 * degrees[target] else target
        higher[row], lower[row] = first, source ^ target ^ first


@kernel
def _scatter_and_reduce(
    indptr: Array,
    indices: Array,
    node_values: Float64Array,
    edge_values: Float64Array | None,
    sources: NodeIndices,
    targets: NodeIndices,
    is_maximum: bool,
    scattered: Float64Array,
    results: Float64Array,
) -> None:
    """Scatter the values of each source's neighbors, and reduce them over each target's neighbors.

    Equal `sources` should be adjacent. `scattered` is a zeroed buffer with an entry for each node.
    `results` receives the sums, or the maxima if `is_maximum`.
    """
    current_source = -1
    for row in range(len(sources)):
        source, target = sources[row], targets[row]
        if source != current_source:
            if current_source >= 0:
                for edge_index in range(indptr[current_source], indptr[current_source + 1]):
                    scattered[indices[edge_index]] = 0.0
            for edge_index in range(indptr[source], indptr[source + 1]):
                scattered[indices[edge_index]] = node_values[indices[edge_index]]
                if edge_values is not None:
                    scattered[indices[edge_index]] *= edge_values[edge_index]
            current_source = source
        total = 0.0
        for edge_index in range(indptr[target], indptr[target + 1]):
            if is_maximum:
                total = max(total, scattered[indices[edge_index]])
            elif edge_values is None:
                total += scattered[indices[edge_index]]
            else:
                total += scattered[indices[edge_index]] * edge_values[edge_index]
        results[row] = total
