"""Content-based candidate generation. A cold-start node has only these and the popular nodes."""

from typing import Any, NamedTuple

import numpy as np

from rpdlc.domain.attributes.embeddings import AttributeEmbeddings
from rpdlc.domain.attributes.encoded import MISSING, QUANTILE_COUNT
from rpdlc.domain.compute.arrays import Array, Float32Array, NodeIndices
from rpdlc.domain.compute.parallel import split_into_slices
from rpdlc.domain.compute.runs import find_indices, number_within_runs
from rpdlc.domain.graph.graph import Graph
from rpdlc.domain.graph.pairs import Pairs
from rpdlc.domain.graph.top_k import select_top_k_per_source
from rpdlc.domain.retrieval.candidate_filter import CandidateFilter

_MAX_ROW_ENTRIES = 16
"""The most reverse neighbors or graph neighbors of a node, and cold-start members of a group."""
_MAX_GROUP_TARGETS = 128
_NUMERIC_BIN_COUNT = 8
"""The number of quantile bins, and so of groups, for each numeric attribute."""
_SOURCES_PER_CHUNK = 2048


class AttributeCandidateIndex(NamedTuple):
    """CSR matrices with a bounded number of entries in each row.

    A group is a category, or a quantile bin of a numeric attribute, on one side of the graph.
    """

    attribute_neighbors: Any
    """[node, node]: each node's attribute nearest neighbors and reverse nearest neighbors."""
    transitions: Any
    """[node, node]: `attribute_neighbors`, plus each node's highest-degree graph neighbors."""
    groups: Any
    """[node, group]: the groups of each node."""
    group_targets: Any
    """[group, node]: the nodes that the group's members link to most often."""
    cold_start_members: Any
    """[group, node]: some members of the group that have no edge."""


def build_attribute_candidate_index(
    graph: Graph, embeddings: AttributeEmbeddings
) -> AttributeCandidateIndex:
    """Return the index of `graph`, whose node attributes `embeddings` encodes."""
    from scipy.sparse import csr_array

    shape = (graph.node_count, graph.node_count)
    attribute_neighbors = _build_attribute_neighbor_matrix(embeddings, shape)
    node_weights = (1 / np.sqrt(np.maximum(graph.degrees, 1))).astype(np.float32)
    adjacency = csr_array(
        (node_weights[graph.get_row_indices()], graph.indices, graph.indptr), shape
    )
    transitions = attribute_neighbors + _keep_top_k_per_row(
        adjacency, _MAX_ROW_ENTRIES, sort_keys=graph.degrees[graph.indices]
    )
    groups = _build_group_matrix(graph, embeddings)
    return AttributeCandidateIndex(
        attribute_neighbors,
        transitions,
        groups,
        _build_group_target_matrix(graph, groups, node_weights),
        _build_cold_start_member_matrix(graph, groups),
    )


def _build_attribute_neighbor_matrix(
    embeddings: AttributeEmbeddings, shape: tuple[int, int]
) -> Any:
    """Return the kNN graph plus its pruned transpose. Rank r, from 0, has weight 1 / (r + 2)."""
    from scipy.sparse import csr_array

    nodes, ranks = np.nonzero(embeddings.nearest_neighbors != MISSING)
    weights = (1 / (ranks + 2)).astype(np.float32)
    coordinates = (nodes.astype(np.int32), embeddings.nearest_neighbors[nodes, ranks])
    knn_graph = csr_array((weights, coordinates), shape)
    del nodes, ranks, weights, coordinates
    return knn_graph + _keep_top_k_per_row(knn_graph.T.tocsr(), _MAX_ROW_ENTRIES)


def _build_group_matrix(graph: Graph, embeddings: AttributeEmbeddings) -> Any:
    """Return the [node, group] membership matrix. The target side's groups are its second half."""
    from scipy.sparse import csr_array

    quantiles, category_count = embeddings.quantiles, len(embeddings.same_category_log_odds)
    first_bin_codes = category_count + _NUMERIC_BIN_COUNT * np.arange(quantiles.shape[1])
    bin_codes = np.where(
        quantiles == MISSING,
        MISSING,
        first_bin_codes + quantiles // (QUANTILE_COUNT // _NUMERIC_BIN_COUNT),
    )
    codes = np.hstack([embeddings.codes, bin_codes])
    nodes, columns = np.nonzero(codes != MISSING)
    groups_per_side = int(codes.max(initial=0)) + 1
    sides = graph.kind.get_sides(graph.node_count)
    group_indices = codes[nodes, columns] + groups_per_side * sides[nodes]
    return csr_array(
        (np.ones(len(nodes), np.float32), (nodes, group_indices)),
        (graph.node_count, 2 * groups_per_side),
    )


def _build_group_target_matrix(graph: Graph, groups: Any, node_weights: Float32Array) -> Any:
    """Return, for each group, the largest entries of its members' distribution over targets."""
    from scipy.sparse import csr_array

    group_targets: Any = csr_array(groups.shape[::-1], dtype=np.float32)
    if groups.nnz:
        edges = graph.kind.expand_equivalent(graph.positive_subgraph.edges)
        # An edge of a low-degree node predicts a cold-start node's edges better, so weighs more.
        weighted_adjacency = csr_array(
            (node_weights[edges.sources], (edges.sources, edges.targets)),
            (graph.node_count, graph.node_count),
        )
        group_targets = groups.T.tocsr() @ weighted_adjacency
        group_targets.data /= np.repeat(group_targets.sum(1), np.diff(group_targets.indptr))
    return _keep_top_k_per_row(group_targets, _MAX_GROUP_TARGETS)


def _build_cold_start_member_matrix(graph: Graph, groups: Any) -> Any:
    """Return some members of degree 0 for each group, each with weight 1 / group size."""
    members = groups.T.tocsr()
    group_sizes = np.diff(members.indptr)
    members.data /= np.repeat(group_sizes, group_sizes)
    members.data *= graph.degrees[members.indices] == 0
    members.eliminate_zeros()
    return _keep_top_k_per_row(members, _MAX_ROW_ENTRIES)


def add_attribute_candidates(
    graph: Graph,
    index: AttributeCandidateIndex,
    candidates: Pairs,
    sources: NodeIndices,
    counts: Array,
    candidate_filter: CandidateFilter,
) -> Pairs:
    """Return the union of `candidates` and up to `counts` non-edges from each generator.

    `sources` are distinct, and the result is grouped by source in their order.
    """
    # An "entry" is a pair whose source is an index into `sources`, so that sorting keeps the order.
    parts = [Pairs(find_indices(sources, candidates.sources), candidates.targets)]
    for rows in split_into_slices(len(sources), _SOURCES_PER_CHUNK):
        for scores in _compute_generator_scores(index, sources[rows]):
            entries = Pairs(np.repeat(np.r_[rows], np.diff(scores.indptr)), scores.indices)
            pairs = Pairs(sources[entries.sources], entries.targets)
            is_eligible = graph.kind.are_valid(pairs) & candidate_filter.are_allowed(pairs)
            entries, entry_scores = entries[is_eligible], scores.data[is_eligible]
            # Select twice as many at first, since some are edges already.
            top_rows = select_top_k_per_source(entries, entry_scores, 2 * int(counts[rows].max()))
            entries = entries[top_rows]
            entries = entries[number_within_runs(entries.sources) < 2 * counts[entries.sources]]
            entries = entries[graph.are_non_edges(Pairs(sources[entries.sources], entries.targets))]
            parts.append(entries[number_within_runs(entries.sources) < counts[entries.sources]])
    keys = np.sort(Pairs.concatenate(parts).pack())
    unique_entries = Pairs.unpack(keys[np.diff(keys, prepend=-1) != 0])
    return Pairs(sources[unique_entries.sources], unique_entries.targets)


def _compute_generator_scores(index: AttributeCandidateIndex, sources: NodeIndices) -> list[Any]:
    """Return a sparse [source, node] score matrix for each attribute-based generator."""
    neighbors, transitions = index.attribute_neighbors[sources], index.transitions[sources]
    groups = index.groups[sources]
    # Walks of one or two hops, of which at least one goes to an attribute neighbor.
    walk_scores = (
        neighbors
        + neighbors @ index.transitions
        + (transitions - neighbors) @ index.attribute_neighbors
    )
    scores = [walk_scores, groups @ index.group_targets]
    if index.cold_start_members.nnz:  # from the groups of a source or of its neighbors
        scores.append((groups + transitions @ index.groups) @ index.cold_start_members)
    return scores


def _keep_top_k_per_row(matrix: Any, count: int, sort_keys: Array | None = None) -> Any:
    """Return the CSR `matrix` with the `count` entries of each row that have the largest keys.

    `sort_keys` has a value for each stored entry, and defaults to `matrix.data`.
    """
    from scipy.sparse import csr_array

    row_lengths = np.diff(matrix.indptr)
    row_indices = np.repeat(np.arange(matrix.shape[0], dtype=np.int32), row_lengths)
    entries = Pairs(row_indices, matrix.indices)
    if sort_keys is None:
        sort_keys = matrix.data
    selected = select_top_k_per_source(entries, sort_keys, count)
    indptr = np.append(0, np.cumsum(np.minimum(row_lengths, count))).astype(np.int32)
    return csr_array((matrix.data[selected], entries.targets[selected], indptr), matrix.shape)
