"""The structural features of the cascade's first stage, which need no source expansion.

Pairs must be ordered by `FeatureContext.order_by_degree`, so s is the higher-degree endpoint.
Common neighbors are counted exactly. Longer paths are counted only through L(s) or L(t): an
endpoint's lowest-degree neighbors, whose degrees sum to at most `higher_degree_edges` or
`lower_degree_edges` of the budget. See the package's docstring for the rest of the notation.
"""

from typing import Any

import numpy as np

from rpdlc.domain.compute.arrays import Array, NodeIndices
from rpdlc.domain.compute.jit import jitable, kernel, prefetch
from rpdlc.domain.config import TraversalBudget
from rpdlc.domain.features.degree_sorted_csr import DegreeSortedCsr
from rpdlc.domain.features.feature_group import FeatureGroup, PairBatch
from rpdlc.domain.features.source_expansion import ONE, ZERO
from rpdlc.domain.similarity import formulas

_NEIGHBOR_FLAG = 128
"""The bit of `marks` for the source's neighbors. The lower bits count two-hop paths, up to 127."""


def _compute_pair_features(batch: PairBatch) -> Array:
    pairs, context = batch.pairs, batch.context
    features = np.empty(len(pairs), PAIR_GROUP.record_dtype)
    _copy_node_features(pairs.sources, pairs.targets, context.csr, features)
    _count_paths(
        pairs.sources, pairs.targets, context.csr, context.budget, batch.workspace.marks, features
    )
    return features


PAIR_GROUP = FeatureGroup(
    name="pair",
    input_name="pair",
    features_by_title={
        "mutual neighbours": {
            "pair_cn": 0.5,  # CN(s, t)
            "pair_aa": 0.1,  # Adamic-Adar: the sum of 1 / ln d(v) over the common neighbors v
            "pair_ra": 1e-3,  # resource allocation: the sum of 1 / d(v) over them
            "pair_jc": 1e-3,  # J(s, t)
        },
        "three-step paths": {
            "near_paths3": 0.5,  # the number of paths s–u–v–t with v in L(t)
            "near_l3": 1e-2,  # the sum of 1 / sqrt(d(v)) over them
            "far_paths3": 0.5,  # the number of paths s–u–v–t with u in L(s)
            "far_l3": 1e-2,  # the sum of 1 / sqrt(d(v)) over them
        },
        "likeness to the other's neighbours": {
            "near_likeness": 1e-3,  # the maximum of J(s, v) over v in L(t)
            "near_hit_share": 0.05,  # the fraction of v in L(t) with CN(s, v) > 0
            "near_seen_share": None,  # |L(t)| / d(t)
            "far_best_share": 1e-2,  # the maximum of |L(s) ∩ N(v)| / |L(s)| over v in N(t)
            "far_seen_share": None,  # |L(s)| / d(s)
        },
        "walk and distance": {
            "pair_same_component": None,  # 1 if a path joins s and t
            # The number of walks s–u–x–v–t with u in L(s), v in L(t) and x other than s
            "pair_paths4": 0.5,
            "pair_walks4": 1e-2,  # the sum of 1 / d(v) over them
        },
        "degree and place of each end": {
            "greater_degree": 0.5,  # d(s)
            "greater_clustering": 0.05,  # the local clustering coefficient of s
            "greater_neighbour_degree": 0.5,  # the mean of d(v) over N(s)
            "greater_core": 0.5,  # the k-core number of s
            "greater_component_size": 0.5,  # the number of nodes in the component of s
            "lesser_degree": 0.5,  # d(t)
            "lesser_clustering": 0.05,  # the local clustering coefficient of t
            "lesser_neighbour_degree": 0.5,  # the mean of d(v) over N(t)
            "lesser_core": 0.5,  # the k-core number of t
            "lesser_component_size": 0.5,  # the number of nodes in the component of t
        },
    },
    compute=_compute_pair_features,
)


@kernel
def _copy_node_features(
    sources: NodeIndices, targets: NodeIndices, csr: DegreeSortedCsr, features: Array
) -> None:
    """Write the features that need no traversal. The loop is branchless, so its loads overlap."""
    nodes = csr.nodes
    for row in range(len(sources)):
        source, target, pair = np.uint32(sources[row]), np.uint32(targets[row]), features[row]
        pair.pair_same_component = csr.components[source] == csr.components[target]
        source_record, target_record = nodes[source], nodes[target]
        pair.greater_degree = source_record.degree
        pair.lesser_degree = target_record.degree
        pair.greater_clustering = source_record.clustering
        pair.lesser_clustering = target_record.clustering
        pair.greater_neighbour_degree = source_record.neighbour_degree
        pair.lesser_neighbour_degree = target_record.neighbour_degree
        pair.greater_core = source_record.core
        pair.lesser_core = target_record.core
        pair.greater_component_size = source_record.component_size
        pair.lesser_component_size = target_record.component_size


@kernel
def _count_paths(
    sources: NodeIndices,
    targets: NodeIndices,
    csr: DegreeSortedCsr,
    budget: TraversalBudget,
    marks: Array,
    features: Array,
) -> None:
    """Write the path features to `features`, which must already hold the degrees.

    `marks` is rebuilt whenever the source changes, so equal sources should be adjacent.
    """
    indptr, indices, nodes = csr.indptr, csr.indices, csr.nodes
    neighbors = low_degree_neighbors = indices[:0]  # N(s) and L(s)
    for row in range(len(sources)):
        source, target, pair = np.uint32(sources[row]), np.uint32(targets[row]), features[row]
        if row + 4 < len(sources):
            prefetch(indptr, targets[row + 4])
            prefetch(indices, indptr[targets[row + 2]])
            prefetch(indices, indptr[sources[row + 2]])
        target_cutoff = _find_row_cutoff(target, budget.lower_degree_edges, indptr, indices)
        if row == 0 or sources[row - 1] != source:
            _clear_marks(neighbors, low_degree_neighbors, indptr, indices, marks)
            neighbors = indices[indptr[source] : indptr[source + 1]]
            source_cutoff = _find_row_cutoff(source, budget.higher_degree_edges, indptr, indices)
            low_degree_neighbors = indices[indptr[source] : source_cutoff]
            _set_marks(source, neighbors, low_degree_neighbors, indptr, indices, marks)
        start, end = indptr[target], indptr[target + 1]
        low_degree_count = np.float32(len(low_degree_neighbors))
        _scan_one_hop(pair, start, end, low_degree_count, indices, nodes, marks)
        _scan_two_hops(pair, start, target_cutoff, indptr, indices, marks)
    _clear_marks(neighbors, low_degree_neighbors, indptr, indices, marks)


@jitable
def _find_row_cutoff(
    node: np.uint32, remaining_edges: int, indptr: Array, indices: Array
) -> np.uint32:
    """Return the CSR index at which the degrees of `node`'s neighbors exceed `remaining_edges`."""
    edge_index = np.uint32(indptr[node])
    while edge_index < indptr[node + 1]:
        start = indptr[indices[edge_index]]
        remaining_edges -= int(np.int64(indptr[indices[edge_index] + 1] - start))
        if remaining_edges < 0:
            break
        prefetch(indices, start)
        edge_index = np.uint32(edge_index + 1)
    return edge_index


@jitable
def _set_marks(
    source: np.uint32,
    neighbors: Array,
    low_degree_neighbors: Array,
    indptr: Array,
    indices: Array,
    marks: Array,
) -> None:
    """Count in `marks` the two-hop paths through `low_degree_neighbors`, and flag `neighbors`."""
    for middle in low_degree_neighbors:
        for edge_index in range(indptr[middle], indptr[middle + 1]):
            marks[indices[edge_index]] = min(marks[indices[edge_index]] + 1, _NEIGHBOR_FLAG - 1)
    for node in neighbors:
        marks[node] |= _NEIGHBOR_FLAG
    marks[source] = 0


@jitable
def _clear_marks(
    neighbors: Array, low_degree_neighbors: Array, indptr: Array, indices: Array, marks: Array
) -> None:
    """Undo `_set_marks`."""
    for middle in low_degree_neighbors:
        for edge_index in range(indptr[middle], indptr[middle + 1]):
            marks[indices[edge_index]] = 0
    for node in neighbors:
        marks[node] = 0


@jitable
def _scan_one_hop(
    pair: Any,
    start: np.uint32,
    end: np.uint32,
    low_degree_count: np.float32,
    indices: Array,
    nodes: Array,
    marks: Array,
) -> None:
    """Write CN, AA, RA, Jaccard and the `far_` features to `pair`, from the marks of N(t).

    N(t) is `indices[start:end]`, and `low_degree_count` is |L(s)|.
    """
    source_degree, target_degree = max(pair.greater_degree, ONE), max(pair.lesser_degree, ONE)
    cn = aa = ra = paths3 = l3 = max_path_count = ZERO
    for edge_index in range(start, end):
        mark = marks[indices[edge_index]]
        if mark:
            node = nodes[indices[edge_index]]
            is_common = np.float32(mark // _NEIGHBOR_FLAG)
            path_count = np.float32(mark % _NEIGHBOR_FLAG)
            cn += is_common
            aa += is_common * node.adamic_adar_weight
            ra += is_common * node.inverse_degree
            paths3 += path_count
            l3 += path_count * node.inverse_sqrt_degree
            max_path_count = max(max_path_count, path_count)
    pair.pair_cn, pair.pair_aa, pair.pair_ra = cn, aa, ra
    pair.pair_jc = formulas.jaccard(cn, source_degree, target_degree)
    pair.far_paths3, pair.far_l3 = paths3, l3
    pair.far_best_share = max_path_count / max(low_degree_count, ONE)
    pair.far_seen_share = low_degree_count / source_degree


@jitable
def _scan_two_hops(
    pair: Any, start: np.uint32, end: np.uint32, indptr: Array, indices: Array, marks: Array
) -> None:
    """Write the `near_` and four-hop features to `pair`, from the marks of the neighbors of L(t).

    L(t) is `indices[start:end]`.
    """
    source_degree, target_degree = max(pair.greater_degree, ONE), max(pair.lesser_degree, ONE)
    paths3 = l3 = max_jaccard = hit_count = paths4 = walks4 = ZERO
    for first_edge in range(start, end):
        row_start, row_end = indptr[indices[first_edge]], indptr[indices[first_edge] + 1]
        flag_count = mark_sum = 0
        for second_edge in range(row_start, row_end):
            mark_sum += marks[indices[second_edge]]
            flag_count += marks[indices[second_edge]] // _NEIGHBOR_FLAG
        if mark_sum:
            common_count, degree = np.float32(flag_count), np.float32(row_end - row_start)
            path_count = np.float32(mark_sum - _NEIGHBOR_FLAG * flag_count)
            paths3 += common_count
            l3 += common_count / np.sqrt(degree)
            max_jaccard = max(max_jaccard, formulas.jaccard(common_count, source_degree, degree))
            hit_count += np.float32(flag_count > 0)
            paths4 += path_count
            walks4 += path_count / degree
    scanned_count = np.float32(end - start)
    pair.near_paths3, pair.near_l3 = paths3, l3
    pair.near_likeness = max_jaccard
    pair.near_hit_share = hit_count / max(scanned_count, ONE)
    pair.near_seen_share = scanned_count / target_degree
    pair.pair_paths4, pair.pair_walks4 = paths4, walks4
