"""Quasi-local similarity indices, which count paths or walks of up to three hops."""

import numpy as np

from rpdlc.domain.compute.arrays import Float64Array, Int64Array, NodeIndices
from rpdlc.domain.compute.jit import kernel
from rpdlc.domain.compute.parallel import map_parallel, split_for_threads
from rpdlc.domain.errors import InputError
from rpdlc.domain.graph.graph import Graph, find_csr_index
from rpdlc.domain.graph.pairs import Pairs
from rpdlc.domain.similarity import formulas
from rpdlc.domain.similarity.common_neighbors import sum_over_common_neighbors
from rpdlc.domain.similarity.neighborhood_indices import Measure, common_neighbors

_BINARY_SEARCH_COST = 16
"""The cost of one binary search in an adjacency list, in units of one scattered edge."""


def local_path(graph: Graph, epsilon: float) -> Measure:
    """Return the local path index, A² + epsilon A³ (Lü, Jin and Zhou 2009)."""
    count_two_hop_walks = common_neighbors(graph)
    count_three_hop_walks = build_three_hop_measure(graph, np.ones(graph.node_count))
    return lambda pairs: count_two_hop_walks(pairs) + epsilon * count_three_hop_walks(pairs)


def l3(graph: Graph) -> Measure:
    """Return the L3 index, Σ 1 / √(k(u) k(v)) over the walks x, u, v, y (Kovács et al. 2019)."""
    return build_three_hop_measure(graph, np.sqrt(formulas.compute_inverse_degree(graph.degrees)))


def friendlink(graph: Graph, length: float) -> Measure:
    """Return the FriendLink index (Papadimitriou et al. 2012).

    It is Σ (simple paths of l hops) / ((l − 1) (n − 2) ... (n − l)) over l = 2 to `length`.
    """
    _require_path_length(length)
    count_two_hop_walks = common_neighbors(graph)
    count_three_hop_walks = build_three_hop_measure(graph, np.ones(graph.node_count))
    max_two_hop_paths = max(graph.node_count - 2, 1)
    max_three_hop_paths = max_two_hop_paths * max(graph.node_count - 3, 1)

    def score_pairs(pairs: Pairs) -> Float64Array:
        two_hop_term = count_two_hop_walks(pairs) / max_two_hop_paths
        if length == 2:
            return two_hop_term
        # Between adjacent nodes, k(x) + k(y) - 1 walks backtrack, and so are not simple paths.
        is_adjacent = graph.find_csr_indices(pairs) >= 0
        backtracking = graph.degrees[pairs.sources] + graph.degrees[pairs.targets] - 1
        path_counts: Float64Array = count_three_hop_walks(pairs) - is_adjacent * backtracking
        return two_hop_term + path_counts / (2 * max_three_hop_paths)

    return score_pairs


def relation_strength(graph: Graph, length: float) -> Measure:
    """Return the relation strength similarity, RSS (Chen et al. 2012).

    It sums, over the simple paths from x to y of up to `length` hops, the product of the transition
    probabilities w(u, v) / s(u). The strength s(u) is the sum of the weights of u's edges.
    """
    _require_path_length(length)
    weights = graph.get_csr_weights()
    if (weights <= 0).any():
        raise InputError("rss needs weights above 0, and a link has the weight 0")
    row_indices = graph.get_row_indices()
    strengths = np.bincount(row_indices, weights, graph.node_count)
    inverse_strengths = 1 / np.where(strengths > 0, strengths, 1)
    return_weights = weights**2 * inverse_strengths[graph.indices]
    # The probability that a random walk is back at its start after two hops.
    return_probabilities = (
        np.bincount(row_indices, return_weights, graph.node_count) * inverse_strengths
    )
    sum_three_hop_walks = build_three_hop_measure(graph, inverse_strengths, weights)
    padded_weights = np.append(weights, 0)  # a non-edge has the edge index -1

    def score_pairs(pairs: Pairs) -> Float64Array:
        sources, targets = pairs.sources, pairs.targets
        direct_weights = padded_weights[graph.find_csr_indices(pairs)]
        two_hop_sums = sum_over_common_neighbors(graph, pairs, inverse_strengths, weights)
        total: Float64Array = direct_weights + two_hop_sums
        if length == 3:
            # Subtract the walks x, z, x, y and x, y, z, y. Both sets contain x, y, x, y.
            overlap = direct_weights**2 * inverse_strengths[sources] * inverse_strengths[targets]
            backtracking = return_probabilities[sources] + return_probabilities[targets] - overlap
            total += sum_three_hop_walks(pairs) - direct_weights * backtracking
        total *= inverse_strengths[sources]
        return total

    return score_pairs


def _require_path_length(length: float) -> None:
    if length not in (2, 3):
        raise InputError(
            f"length must be 2 or 3, not {length:g}: longer paths cannot be counted at scale"
        )


def build_three_hop_measure(
    graph: Graph, node_values: Float64Array, edge_values: Float64Array | None = None
) -> Measure:
    """Return Σ over the walks x, u, v, y of the values of u and v times those of the three edges.

    `edge_values` is parallel to `graph.indices`, and is 1 if omitted.
    """
    edge_factors = np.ones(len(graph.indices)) if edge_values is None else edge_values
    hop_factors = edge_factors * node_values[graph.indices]

    def score_pairs(pairs: Pairs) -> Float64Array:
        grouped, order = pairs.group_by_source()
        sums = np.zeros(len(pairs))

        def sum_chunk(rows: slice) -> None:
            sources, targets = grouped.sources[rows], grouped.targets[rows]
            two_hop_sums = np.zeros(graph.node_count)
            chunk_sums = np.zeros(len(sources))
            _sum_three_hop_walks(
                graph.indptr, graph.indices, edge_factors, hop_factors, sources, targets,
                two_hop_sums, chunk_sums,
            )  # fmt: skip
            sums[order[rows]] = chunk_sums

        map_parallel(sum_chunk, split_for_threads(len(pairs), 5_000))
        return sums

    return score_pairs


@kernel
def _sum_three_hop_walks(
    indptr: Int64Array,
    indices: NodeIndices,
    edge_factors: Float64Array,
    hop_factors: Float64Array,
    sources: NodeIndices,
    targets: NodeIndices,
    two_hop_sums: Float64Array,
    sums: Float64Array,
) -> None:
    """Add each pair's three-hop walks to `sums`: two hops from the source, one from the target.

    Equal `sources` should be adjacent. `hop_factors` is `edge_factors` times the value of the node
    that the edge leads to. `two_hop_sums` is a zeroed buffer with an entry for each node.
    """
    start = 0
    while start < len(sources):
        source, stop, search_cost = sources[start], start, 0
        while stop < len(sources) and sources[stop] == source:
            search_cost += _BINARY_SEARCH_COST * (indptr[targets[stop] + 1] - indptr[targets[stop]])
            stop += 1
        for first_edge in range(indptr[source], indptr[source + 1]):
            neighbor = indices[first_edge]
            if indptr[neighbor + 1] - indptr[neighbor] <= search_cost:
                for second_edge in range(indptr[neighbor], indptr[neighbor + 1]):
                    two_hop_sums[indices[second_edge]] += (
                        hop_factors[first_edge] * edge_factors[second_edge]
                    )
                continue
            # The neighbor is a hub: searching its list for the targets' neighbors is cheaper.
            for row in range(start, stop):
                for third_edge in range(indptr[targets[row]], indptr[targets[row] + 1]):
                    second_edge = find_csr_index(indptr, indices, neighbor, indices[third_edge])
                    if second_edge >= 0:
                        sums[row] += (
                            hop_factors[first_edge]
                            * edge_factors[second_edge]
                            * hop_factors[third_edge]
                        )
        for row in range(start, stop):
            total = 0.0
            for third_edge in range(indptr[targets[row]], indptr[targets[row] + 1]):
                total += two_hop_sums[indices[third_edge]] * hop_factors[third_edge]
            sums[row] += total
        for neighbor in indices[indptr[source] : indptr[source + 1]]:
            if indptr[neighbor + 1] - indptr[neighbor] <= search_cost:
                for node in indices[indptr[neighbor] : indptr[neighbor + 1]]:
                    two_hop_sums[node] = 0.0
        start = stop
