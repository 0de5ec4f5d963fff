"""Candidate generation from the paths around a source, with popular nodes as the fallback.

Each list is filled in stages, with the top non-neighbors by: followers (in a directed graph),
resource allocation (RA; Zhou, Lü and Zhang 2009), Jaccard similarity, degree-normalized three-hop
paths (L3; Kovács et al. 2019) and personalized PageRank.
"""

from typing import NamedTuple

import numpy as np

from rpdlc.domain.compute.arrays import Array, Float32Array, NodeIndices, build_record_dtype
from rpdlc.domain.compute.jit import add_to_fields, kernel, prefetch
from rpdlc.domain.compute.parallel import map_parallel, split_for_threads
from rpdlc.domain.config import TraversalBudget
from rpdlc.domain.features.context import FeatureContext
from rpdlc.domain.features.degree_sorted_csr import NODE_FEATURE_LOG_OFFSETS, DegreeSortedCsr
from rpdlc.domain.features.scaling import apply_log_scale, tile_values
from rpdlc.domain.features.source_expansion import (
    REACHED_COUNT,
    SOURCE,
    TWO_HOP_COUNT,
    ZERO,
    SourceWorkspace,
    expand_source,
)
from rpdlc.domain.graph.kinds import OUT
from rpdlc.domain.graph.top_k import select_top_k_unsorted
from rpdlc.domain.retrieval.candidate_filter import CandidateFilter, mark_excluded

_BY_FOLLOWERS, _BY_RA, _BY_JACCARD, _BY_L3, _BY_PAGERANK = range(5)
_FILL_FRACTIONS = (0.4, 0.2, 0.3, 0.8, 0.93)
"""How full a list is after each of those stages. Popular nodes fill the remainder.

The first is a fraction of the list. The others are cumulative, of what the followers leave free.
"""

RETRIEVAL_FEATURES = {
    "cn": 0.5,  # the number of common neighbors
    "ra": 1e-3,  # Σ 1 / degree, over the common neighbors
    "root_ra": 1e-2,  # Σ 1 / √degree
    "jc": 1e-3,  # Jaccard similarity
    "walk": 1e-6,  # personalized PageRank
    "l3": 1e-3,  # Σ 1 / √(degree(a) · degree(b)), over the paths source-a-b-target
    "paths3": 0.5,  # the number of those paths
    "votes": 1e-6,  # user-kNN score: Σ Jaccard(source, b)², over the target's neighbors b
    "sharp_votes": 1e-12,  # the same with the sixth power
    "source_l3": 1e-3,  # the L3 weight of all the paths source-a-b
    "source_best_ra": 1e-2,  # the highest RA of any non-neighbor
    "source_votes": 1e-2,  # Σ Jaccard(source, b)², over all nodes b within two hops
    "source_degree": NODE_FEATURE_LOG_OFFSETS["degree"],
    "source_clustering": NODE_FEATURE_LOG_OFFSETS["clustering"],
    "source_neighbour_degree": NODE_FEATURE_LOG_OFFSETS["neighbour_degree"],
    "source_core": NODE_FEATURE_LOG_OFFSETS["core"],
    "target_degree": NODE_FEATURE_LOG_OFFSETS["degree"],
    "target_clustering": NODE_FEATURE_LOG_OFFSETS["clustering"],
    "target_neighbour_degree": NODE_FEATURE_LOG_OFFSETS["neighbour_degree"],
    "target_core": NODE_FEATURE_LOG_OFFSETS["core"],
}
"""The log offset of each feature that the search yields, in the pre-ranker's input order.

`l3`, `paths3`, `votes` and `sharp_votes` are estimates, since the third hop has a budget.
"""
_FEATURE_RECORD = build_record_dtype(*RETRIEVAL_FEATURES)
_TILED_LOG_OFFSETS = tile_values(RETRIEVAL_FEATURES.values())
_NO_RECORDS = np.empty(0, _FEATURE_RECORD)


class SearchLimits(NamedTuple):
    """The most edges that the search for one source's candidates may follow."""

    budget: TraversalBudget
    three_hop_edges_per_candidate: int
    max_three_hop_edges: int


class _Constraints(NamedTuple):
    """The arrays that determine which targets are eligible for a source."""

    indices: NodeIndices
    """`Graph.indices`, whose order is that of `arcs`."""
    arcs: Array
    """`Graph.arcs`, or empty if the graph is not directed."""
    sides: Array
    """`Kind.sides`, or empty if the graph is not bipartite."""
    popular_for_source_side: NodeIndices
    popular_for_target_side: NodeIndices
    allowed_targets: Array
    """`CandidateFilter.targets`."""
    excluded_keys: Array
    """`CandidateFilter.excluded`."""


def generate_path_candidates(
    context: FeatureContext,
    sources: NodeIndices,
    counts: Array,
    limits: SearchLimits,
    candidate_filter: CandidateFilter,
) -> Array:
    """Return a [source, candidate] table of up to `counts` linked non-neighbors, padded with -1."""
    table = np.full((len(sources), counts.max(initial=0)), -1, np.int32)

    def fill_chunk(rows: slice) -> None:
        _fill_table(
            context, sources[rows], counts[rows], limits, candidate_filter, table[rows], _NO_RECORDS
        )

    map_parallel(fill_chunk, split_for_threads(len(sources), 16))
    return table


def generate_path_candidates_with_features(
    context: FeatureContext,
    sources: NodeIndices,
    counts: Array,
    limits: SearchLimits,
    candidate_filter: CandidateFilter,
) -> tuple[Array, Float32Array]:
    """Return the table of `generate_path_candidates`, and the features of its candidates.

    The features are the log-scaled `RETRIEVAL_FEATURES`, with a row for each non-padding entry.
    """
    table = np.full((len(sources), counts.max(initial=0)), -1, np.int32)
    records = np.empty(counts.sum(), _FEATURE_RECORD)
    _fill_table(context, sources, counts, limits, candidate_filter, table, records)
    features = records[: np.count_nonzero(table >= 0)].view(np.float32)
    apply_log_scale(features, _TILED_LOG_OFFSETS)
    return table, features.reshape(-1, len(RETRIEVAL_FEATURES))


def _fill_table(
    context: FeatureContext,
    sources: NodeIndices,
    counts: Array,
    limits: SearchLimits,
    candidate_filter: CandidateFilter,
    table: Array,
    records: Array,
) -> None:
    """Run `_search_candidates` in this thread's workspace."""
    graph = context.graph
    popular_targets = candidate_filter.get_popular_targets(graph)
    constraints = _Constraints(
        indices=graph.indices,
        arcs=np.zeros(0, np.uint8) if graph.arcs is None else graph.arcs,
        sides=np.zeros(0, np.bool_) if graph.kind.sides is None else graph.kind.sides,
        popular_for_source_side=popular_targets[0],
        popular_for_target_side=popular_targets[-1],
        allowed_targets=candidate_filter.targets,
        excluded_keys=candidate_filter.excluded,
    )
    with context.borrow_workspace() as workspace:
        buffers = (workspace.expansion, workspace.paths, workspace.marks)
        _search_candidates(
            sources, context.csr, *limits, constraints, *buffers, counts, table, records
        )


@kernel
def _search_candidates(
    sources: NodeIndices,
    csr: DegreeSortedCsr,
    budget: TraversalBudget,
    three_hop_edges_per_candidate: int,
    max_three_hop_edges: int,
    constraints: _Constraints,
    expansion: SourceWorkspace,
    paths: Array,
    is_blocked: Array,
    counts: Array,
    table: Array,
    records: Array,
) -> None:
    """Write up to `counts` candidates of each source to its row of `table`, which holds -1.

    Unless `records` is empty, it gets a `_FEATURE_RECORD` for each candidate, contiguously.
    `paths` and `is_blocked` have an entry for each node, and are zero on entry and on return.
    """
    record_count, accumulators = 0, expansion.accumulators
    sides, arcs = constraints.sides, constraints.arcs
    # A follower's score is its inverse degree, to which its RA is added below.
    scores_by_stage = (
        accumulators["inverse_degree"],
        accumulators["ra"],
        accumulators["jaccard"],
        paths["l3"],
        accumulators["pagerank"],
    )
    nodes, scores = np.empty(0, np.int32), np.empty(0, np.float32)
    for row in range(len(sources)):
        source, capacity, length, follower_count = sources[row], counts[row], 0, 0
        expand_source(int(source), csr, budget, expansion)
        # `expansion.reached` holds the source, its neighbors, the two-hop nodes, then the others.
        one_hop_end = int(accumulators[source].degree) + 1
        two_hop_end = expansion.state[TWO_HOP_COUNT]
        three_hop_edges = min(three_hop_edges_per_candidate * capacity, max_three_hop_edges)
        three_hop_nodes, total_l3 = _estimate_three_hop_paths(
            csr, three_hop_edges, expansion, paths
        )
        if len(nodes) < len(three_hop_nodes) + expansion.state[REACHED_COUNT]:
            buffer_size = 2 * (len(three_hop_nodes) + expansion.state[REACHED_COUNT])
            nodes, scores = np.empty(buffer_size, np.int32), np.empty(buffer_size, np.float32)

        is_blocked[source] = 1
        for edge in range(csr.indptr[source], csr.indptr[source + 1]):
            is_blocked[constraints.indices[edge]] = not len(arcs) or arcs[edge] & OUT
        mark_excluded(constraints.excluded_keys, source, is_blocked, True)

        for stage in range(len(_FILL_FRACTIONS)):
            if stage == _BY_FOLLOWERS:
                pool = expansion.reached[1 : one_hop_end if len(arcs) else 1]
            elif stage == _BY_L3:
                pool = three_hop_nodes
            else:
                end = expansion.state[REACHED_COUNT] if stage == _BY_PAGERANK else two_hop_end
                pool = expansion.reached[one_hop_end:end]
            count = _gather_eligible_nodes(
                source, pool, scores_by_stage[stage], is_blocked, constraints, nodes, scores
            )
            if stage == _BY_FOLLOWERS:
                scores[:count] += accumulators["ra"][nodes[:count]]
            max_length = int(_FILL_FRACTIONS[stage] * (capacity - follower_count)) + follower_count
            selected_count = select_top_k_unsorted(
                scores[:count], nodes, max_length - length, table[row, length:]
            )
            for _ in range(selected_count):
                is_blocked[table[row, length]] = 1
                length += 1
            follower_count = length if stage == _BY_FOLLOWERS else follower_count

        if len(sides) > 0 and sides[source]:
            popular_targets = constraints.popular_for_target_side
        else:
            popular_targets = constraints.popular_for_source_side
        for node in popular_targets:
            if length == capacity:
                break
            if not is_blocked[node]:
                table[row, length] = node
                length += 1
        if len(records):
            _write_features(
                source, table[row, :length], total_l3, csr, expansion, paths, records[record_count:]
            )
            record_count += length

        for node in expansion.reached[:one_hop_end]:
            is_blocked[node] = 0
        mark_excluded(constraints.excluded_keys, source, is_blocked, False)
        for candidate in table[row, :length]:
            is_blocked[candidate] = 0
        for node in three_hop_nodes:
            path = paths[node]
            path.l3 = path.paths3 = path.knn_score = path.sharp_knn_score = ZERO
    # Feature extraction must not reuse this expansion, since `budget` may not be the version's.
    expansion.state[SOURCE] = -1


@kernel
def _write_features(
    source: int,
    targets: NodeIndices,
    total_l3: np.float32,
    csr: DegreeSortedCsr,
    expansion: SourceWorkspace,
    paths: Array,
    records: Array,
) -> None:
    """Write the unscaled `RETRIEVAL_FEATURES` of each of `targets` to `records`."""
    source_node, totals = csr.nodes[source], expansion.totals[0]
    for target in targets:
        prefetch(csr.nodes, target)
        prefetch(expansion.accumulators, target)
    for row, target in enumerate(targets):
        record, target_node = records[row], csr.nodes[target]
        accumulator, path = expansion.accumulators[target], paths[target]
        record.cn, record.ra = accumulator.cn, accumulator.ra
        record.root_ra = accumulator.inverse_sqrt_degree_sum
        record.jc, record.walk = accumulator.jaccard, accumulator.pagerank
        record.l3, record.paths3 = path.l3, path.paths3
        record.votes, record.sharp_votes = path.knn_score, path.sharp_knn_score
        record.source_l3, record.source_votes = total_l3, totals.knn_weight_sum
        record.source_best_ra = totals.max_ra
        record.source_degree, record.target_degree = source_node.degree, target_node.degree
        record.source_core, record.target_core = source_node.core, target_node.core
        record.source_clustering = source_node.clustering
        record.target_clustering = target_node.clustering
        record.source_neighbour_degree = source_node.neighbour_degree
        record.target_neighbour_degree = target_node.neighbour_degree


@kernel
def _estimate_three_hop_paths(
    csr: DegreeSortedCsr, max_edges: int, expansion: SourceWorkspace, paths: Array
) -> tuple[Array, np.float32]:
    """Add the sums over three-hop paths to `paths`, following about `max_edges` last hops.

    Each node within two hops gets a part of `max_edges` in proportion to its L3 weight, and follows
    that many edges to its highest-degree neighbors. Return the nodes reached and the total weight.
    """
    accumulators, indptr, indices = expansion.accumulators, csr.indptr, csr.indices
    two_hop_nodes, total_weight = expansion.reached[1 : expansion.state[TWO_HOP_COUNT]], ZERO
    reached, reached_count = expansion.queue, np.uint64(0)  # the queue is idle between expansions
    weights = np.empty(len(two_hop_nodes), np.float32)
    buffer = np.empty((3, len(two_hop_nodes)), np.uint32)
    active_nodes, row_ends, edge_counts = buffer[0], buffer[1], buffer[2]
    for index, node in enumerate(two_hop_nodes):
        weights[index] = accumulators[node].inverse_sqrt_degree_sum * np.sqrt(
            accumulators[node].inverse_degree
        )
        total_weight += weights[index]
    # A branchless pass lists the nodes that get an edge, and prefetches their rows for the next.
    edges_per_weight = np.float32(max_edges) / max(total_weight, np.float32(1e-30))
    active_count = np.uint64(0)
    for index, node in enumerate(two_hop_nodes):
        weight, row_end = weights[index], indptr[node + 1]
        active_nodes[active_count], weights[active_count] = node, weight
        row_ends[active_count] = row_end
        edge_counts[active_count] = min(
            accumulators[node].degree, edges_per_weight * weights[index] + np.float32(0.5)
        )
        prefetch(indices, row_ends[active_count] - 1)
        active_count += np.uint64(edge_counts[active_count] > 0)
    for index in range(active_count):
        accumulator = accumulators[active_nodes[index]]
        knn_weight = accumulator.jaccard * accumulator.jaccard
        sharp_knn_weight = knn_weight * knn_weight * knn_weight
        terms = (weights[index], accumulator.cn, knn_weight, sharp_knn_weight)
        for edge in range(np.uint32(row_ends[index] - edge_counts[index]), row_ends[index]):
            path, node = paths[indices[edge]], indices[edge]
            is_new = path.l3 == 0
            add_to_fields(path, terms)
            reached[reached_count] = node
            reached_count += np.uint64(is_new)
    return reached[:reached_count], total_weight


@kernel
def _gather_eligible_nodes(
    source: int,
    pool: Array,
    scores_by_node: Array,
    is_blocked: Array,
    constraints: _Constraints,
    nodes: NodeIndices,
    scores: Float32Array,
) -> int:
    """Write the eligible nodes of `pool` to `nodes` and `scores`, and return their count.

    An eligible node has a score above 0, is not blocked, and satisfies `constraints`.
    """
    count, sides, allowed_targets = np.uint64(0), constraints.sides, constraints.allowed_targets
    for index in range(len(pool)):
        node = pool[index]
        score = scores_by_node[node]
        nodes[count], scores[count] = node, score
        count += np.uint64((score > 0) & (is_blocked[node] == 0))
    if len(allowed_targets) or len(sides):
        unfiltered_count, count = count, np.uint64(0)
        for index in range(unfiltered_count):
            node = np.uint32(nodes[index])
            nodes[count], scores[count] = node, scores[index]
            is_valid = not len(sides) or sides[node] != sides[source]
            count += np.uint64((not len(allowed_targets) or allowed_targets[node]) & is_valid)
    return int(count)
