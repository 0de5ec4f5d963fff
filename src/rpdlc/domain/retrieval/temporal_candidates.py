"""Candidate generation from timestamps: walks along recent edges, then recently active nodes."""

import numpy as np

from rpdlc.domain.compute.arrays import Array, Float32Array, Int64Array, NodeIndices
from rpdlc.domain.compute.jit import kernel
from rpdlc.domain.compute.parallel import map_parallel, split_for_threads
from rpdlc.domain.features.context import FeatureContext
from rpdlc.domain.features.edge_signals import TOP_EDGE_COUNT, WeightedEdges
from rpdlc.domain.features.groups.edge_attributes import MAX_FIRST_HOPS, accumulate_two_hop_walks
from rpdlc.domain.graph.graph import has_edge
from rpdlc.domain.graph.top_k import select_top_k_sorted
from rpdlc.domain.retrieval.candidate_filter import CandidateFilter, mark_excluded

_FILL_FRACTIONS = (0.35, 0.6)
"""How full a list is after the two-hop and the three-hop walks. Active nodes fill the remainder."""


def generate_temporal_candidates(
    context: FeatureContext, sources: NodeIndices, counts: Array, candidate_filter: CandidateFilter
) -> Array:
    """Return a [source, candidate] table of up to `counts` non-neighbors, padded with -1."""
    graph, edges = context.graph, context.time_tables.edges
    table = np.full((len(sources), counts.max(initial=0)), -1, np.int32)
    sides = graph.kind.get_sides(graph.node_count)
    active_targets = [candidate_filter.filter_targets(nodes) for nodes in context.nodes_by_activity]

    def fill_chunk(rows: slice) -> None:
        with context.borrow_workspace() as workspace:
            _search_temporal_candidates(
                sources[rows],
                edges,
                graph.indptr,
                graph.indices,
                graph.arcs,
                sides,
                graph.kind.is_bipartite,
                active_targets[0],
                active_targets[-1],
                candidate_filter.targets,
                candidate_filter.excluded,
                workspace.sums,
                workspace.marks,
                counts[rows],
                table[rows],
            )

    map_parallel(fill_chunk, split_for_threads(len(sources), 16))
    return table


@kernel
def _search_temporal_candidates(
    sources: NodeIndices,
    edges: WeightedEdges,
    indptr: Int64Array,
    indices: NodeIndices,
    arcs: Array | None,
    sides: Array,
    is_bipartite: bool,
    active_for_source_side: NodeIndices,
    active_for_target_side: NodeIndices,
    allowed_targets: Array,
    excluded_keys: Int64Array,
    walk_weights: Float32Array,
    is_blocked: Array,
    counts: Array,
    table: Array,
) -> None:
    """Write up to `counts` candidates of each source to its row of `table`, which holds -1.

    This is a beam search of width `MAX_FIRST_HOPS` along `edges.top_neighbors`. `walk_weights` and
    `is_blocked` have an entry for each node, and are zero on entry and on return.
    """
    buffer_size = MAX_FIRST_HOPS * TOP_EDGE_COUNT
    nodes, scores = np.empty(buffer_size, np.int32), np.empty(buffer_size)
    order = np.empty(buffer_size, np.int64)
    for row in range(len(sources)):
        source, length = sources[row], 0
        is_blocked[source] = 1
        mark_excluded(excluded_keys, source, is_blocked, True)
        accumulate_two_hop_walks(source, edges, walk_weights, np.float32(1))
        start = edges.indptr[source]
        beam = edges.top_neighbors[start : edges.indptr[source + 1]][:MAX_FIRST_HOPS].copy()
        for fill_fraction in _FILL_FRACTIONS:
            count = 0
            for beam_node in beam:  # gather the nodes that the last hop reached, and reset them
                for edge in range(edges.indptr[beam_node], edges.indptr[beam_node + 1]):
                    neighbor = edges.top_neighbors[edge]
                    if walk_weights[neighbor]:
                        nodes[count], scores[count] = neighbor, walk_weights[neighbor]
                        walk_weights[neighbor] = 0
                        count += 1
            sorted_count = select_top_k_sorted(scores[:count], nodes, count, order)
            for node in nodes[order[:sorted_count]]:
                if length >= fill_fraction * counts[row]:
                    break
                is_valid = not is_blocked[node] and (sides[node] != sides[source]) == is_bipartite
                is_valid = is_valid and (not len(allowed_targets) or allowed_targets[node])
                if is_valid and not has_edge(indptr, indices, arcs, source, node):
                    table[row, length], is_blocked[node] = node, 1
                    length += 1
            if fill_fraction == _FILL_FRACTIONS[0]:  # extend the top two-hop walks by a third hop
                top_rows = order[: min(sorted_count, MAX_FIRST_HOPS)]
                beam = nodes[top_rows].astype(np.uint32)
                for index in top_rows:
                    beam_node, weight = nodes[index], scores[index]
                    for edge in range(edges.indptr[beam_node], edges.indptr[beam_node + 1]):
                        probability = edges.transition_probabilities[edge]
                        walk_weights[edges.top_neighbors[edge]] += weight * probability
        for node in active_for_target_side if sides[source] else active_for_source_side:
            if length == counts[row]:
                break
            if not is_blocked[node] and not has_edge(indptr, indices, arcs, source, node):
                table[row, length] = node
                length += 1
        is_blocked[source] = 0
        mark_excluded(excluded_keys, source, is_blocked, False)
        for node in table[row, :length]:
            is_blocked[node] = 0
