"""Path, similarity and PageRank features, from the source's expansion at the target's neighbors.

See the package's docstring for the notation.
"""

from typing import Any, NamedTuple

import numpy as np

from rpdlc.domain.compute.arrays import Array, NodeIndices
from rpdlc.domain.compute.jit import jitable, kernel, prefetch
from rpdlc.domain.config import TraversalBudget
from rpdlc.domain.features.degree_sorted_csr import DegreeSortedCsr, find_sorted_edge_index
from rpdlc.domain.features.feature_group import FeatureGroup, PairBatch
from rpdlc.domain.features.source_expansion import (
    ONE,
    SOURCE,
    UNKNOWN_DISTANCE,
    ZERO,
    SourceWorkspace,
    expand_source,
)
from rpdlc.domain.similarity import formulas

HEAT_MAP_COLUMN_COUNT = 8
"""The number of influence nodes of an oriented pair, which are the columns of its heat map."""
NO_NODE = -1
"""The `node` of an unused heat map column."""
_INFLUENCE_NODE_RECORD = np.dtype(
    [
        ("node", np.int32),
        ("distance", np.float32),  # from the source
        ("cn_with_source", np.float32),
        ("cn_with_target", np.float32),
        ("ra_with_source", np.float32),
        ("pagerank", np.float32),  # from the source
    ]
)
_BINARY_SEARCH_COST = 64
"""A binary search takes about as long as a scan of this many neighbors."""
_INDEX_MASK = 2**29 - 1
"""The low mantissa bits, which are 0 when a float32 is widened to float64."""
_UINT64_ZERO = np.uint64(0)
_EPSILON = np.float32(1e-30)

STRUCTURE_GROUP = FeatureGroup(
    name="structure",
    input_name="summary",
    features_by_title={
        "mutual neighbours": {
            "cn": 0.5,  # CN(s, t)
            "aa": 0.1,  # Adamic-Adar: the sum of 1 / ln d(v) over the common neighbors v
            "ra": 1e-3,  # resource allocation: the sum of 1 / d(v) over them
            "jc": 1e-3,  # J(s, t)
        },
        "three-step paths": {
            "paths3": 0.5,  # the number of paths s–u–v–t
            "walks3": 1e-5,  # the sum of 1 / (d(u) d(v)) over them
            "l3": 1e-3,  # L3 (Kovács et al. 2019): the sum of 1 / sqrt(d(u) d(v)) over them
        },
        "likeness to the other's neighbours": {
            "best_likeness": 1e-2,  # the maximum of J(s, v) over v in N(t)
            "mean_likeness": 1e-3,  # the mean of J(s, v) over N(t)
            "vote_share": 1e-3,  # user-kNN: the sum of J(s, v) ** 2 over N(t), / source_votes
            "sharp_vote_share": 1e-3,  # the sum of J(s, v) ** 6 over N(t), / source_sharp_votes
            "shared_likeness": 1e-3,  # the sum of J(s, v) J(t, v) over N(t)
        },
        "ties of the mutual neighbours": {
            "mutual_likeness": 1e-3,  # the sum of J(s, v) J(t, v) over the common neighbors v
            "mutual_ties_to_source": 0.5,  # the sum of CN(s, v) over them
            "mutual_ties_to_target": 0.5,  # the sum of CN(t, v) over them
        },
        "walk and distance": {
            # Personalized PageRank: the sum over k >= 2 of 0.85 ** (k - 2) times the probability
            # that a random walk from s is at t after k hops.
            "walk": 1e-6,
            "walk_to_neighbours": 1e-6,  # the sum of walk(s, v) / d(v) over v in N(t)
            "distance": 0.5,  # the distance from s to t minus 1, or `UNKNOWN_DISTANCE`
            "same_component": 1.0,  # 1 if a path joins s and t
            "near_neighbour_share": 0.05,  # the fraction of N(t) within two hops of s
        },
        "the other candidates of each end": {
            "source_best_ra": 1e-2,  # the maximum of ra(s, x) over the non-neighbors x of s
            "source_votes": 1e-2,  # the sum of J(s, x) ** 2 over all other nodes x
            "source_sharp_votes": 1e-6,  # the sum of J(s, x) ** 6 over them
            "source_horizon": 1.0,  # 1 + the depth that the BFS from s expanded, and at least 2
        },
    },
    compute=lambda batch: batch.compute_once(scan_targets).features,
)


class TargetScan(NamedTuple):
    """The results of one pass over each target's neighbors."""

    features: Array
    """A record of `STRUCTURE_GROUP` for each pair."""
    columns: Array
    """[pair, heat map column] of `_INFLUENCE_NODE_RECORD`: common neighbors first, and then by
    descending Jaccard similarity to the source."""


def scan_targets(batch: PairBatch) -> TargetScan:
    """Return the structure features and the influence nodes of each pair in `batch`."""
    pairs, context = batch.pairs, batch.context
    features = np.zeros(len(pairs), STRUCTURE_GROUP.record_dtype)
    columns = np.empty((len(pairs), HEAT_MAP_COLUMN_COUNT), _INFLUENCE_NODE_RECORD)
    _scan_target_neighbors(
        pairs.sources,
        pairs.targets,
        context.csr,
        context.budget,
        batch.workspace.expansion,
        features,
        columns,
    )
    return TargetScan(features, columns)


@kernel
def _scan_target_neighbors(
    sources: NodeIndices,
    targets: NodeIndices,
    csr: DegreeSortedCsr,
    budget: TraversalBudget,
    workspace: SourceWorkspace,
    features: Array,
    columns: Array,
) -> None:
    """Write `features`, which must be zero on entry, and `columns`.

    A source is expanded again whenever it changes, so equal sources should be adjacent.
    """
    indptr, indices, triangle_counts = csr.indptr, csr.indices, csr.triangle_counts
    distances, accumulators = workspace.distances, workspace.accumulators
    totals = workspace.totals[0]
    edge_indices = workspace.queue  # unused between expansions
    top_keys = np.empty(HEAT_MAP_COLUMN_COUNT)
    for row in range(len(sources)):
        source, target, pair = np.uint32(sources[row]), np.uint32(targets[row]), features[row]
        if row + 2 < len(sources):
            prefetch(indptr, targets[row + 2])
            prefetch(accumulators, targets[row + 1])
            prefetch(indices, indptr[targets[row + 1]])
            prefetch(triangle_counts, indptr[targets[row + 1]])
        if workspace.state[SOURCE] != source:
            expand_source(int(source), csr, budget, workspace)
        source_degree = max(accumulators[source].degree, ONE)
        target_degree = max(accumulators[target].degree, ONE)
        start, end = indptr[target], indptr[target + 1]
        count = _UINT64_ZERO
        pair.distance = UNKNOWN_DISTANCE
        if end - start > budget.scan_edges and budget.samples_long_rows:
            common_count, count, stride = _sample_hub_neighbors(
                source, target, csr, budget.scan_edges, workspace
            )
            _add_path_features(
                pair, edge_indices, _UINT64_ZERO, common_count, ONE, target_degree,
                indices, triangle_counts, distances, accumulators,
            )  # fmt: skip
            count = _add_path_features(
                pair, edge_indices, common_count, count, stride, target_degree,
                indices, triangle_counts, distances, accumulators,
            )  # fmt: skip
        else:
            for edge_index in range(start, np.uint32(min(end, start + budget.scan_edges))):
                edge_indices[count] = edge_index
                count += np.uint64(distances[indices[edge_index]] != 0)
            count = _add_path_features(
                pair, edge_indices, _UINT64_ZERO, count, ONE, target_degree,
                indices, triangle_counts, distances, accumulators,
            )  # fmt: skip
        _select_influence_nodes(
            columns[row], edge_indices[:count], top_keys,
            indices, triangle_counts, distances, accumulators,
        )  # fmt: skip
        _write_common_neighbor_features(
            pair, edge_indices[:count], target_degree,
            indices, triangle_counts, distances, accumulators, csr.nodes,
        )  # fmt: skip
        pair.jc = formulas.jaccard(pair.cn, source_degree, target_degree)
        pair.walk = accumulators[target].pagerank
        pair.mean_likeness /= target_degree
        pair.near_neighbour_share /= target_degree
        pair.vote_share /= totals.knn_weight_sum + _EPSILON
        pair.sharp_vote_share /= totals.sharp_knn_weight_sum + _EPSILON
        pair.same_component = csr.components[source] == csr.components[target]
        pair.source_best_ra = totals.max_ra
        pair.source_horizon = totals.bfs_depth
        pair.source_votes = totals.knn_weight_sum
        pair.source_sharp_votes = totals.sharp_knn_weight_sum


@jitable
def _select_influence_nodes(
    columns: Array,
    edge_indices: Array,
    top_keys: Array,
    indices: Array,
    triangle_counts: Array,
    distances: Array,
    accumulators: Array,
) -> None:
    """Write the highest-priority nodes of `indices[edge_indices]` to `columns`.

    The priority is the Jaccard similarity to the source, plus 1 for a common neighbor. It is
    widened to a float64 key whose low bits hold the complement of the index, so ties go to the
    earlier node. The buffer `top_keys` then stays sorted by min and max alone, with no branch to
    mispredict.
    """
    top_keys[:] = 0
    for index in range(len(edge_indices)):
        node = indices[edge_indices[index]]
        priority = np.float64(accumulators[node].jaccard + np.float32(distances[node] == 1))
        key = np.int64(priority.view(np.int64) + _INDEX_MASK - index).view(np.float64)
        for rank in range(HEAT_MAP_COLUMN_COUNT - 1, 0, -1):
            top_keys[rank] = max(top_keys[rank], min(top_keys[rank - 1], key))
        top_keys[0] = max(top_keys[0], key)
    for rank in range(HEAT_MAP_COLUMN_COUNT):
        column = columns[rank]
        key_bits = np.float64(top_keys[rank]).view(np.int64)
        if key_bits <= _INDEX_MASK:  # a priority of 0
            column.node = NO_NODE
            continue
        edge_index = edge_indices[~key_bits & _INDEX_MASK]
        column.node = node = indices[edge_index]
        column.distance = distances[node]
        column.cn_with_source = accumulators[node].cn
        column.cn_with_target = triangle_counts[edge_index]
        column.ra_with_source = accumulators[node].ra
        column.pagerank = accumulators[node].pagerank


@jitable
def _write_common_neighbor_features(
    pair: Any,
    edge_indices: Array,
    target_degree: np.float32,
    indices: Array,
    triangle_counts: Array,
    distances: Array,
    accumulators: Array,
    nodes: Array,
) -> None:
    """Write the sums over the common neighbors among `indices[edge_indices]` to `pair`.

    Their entries overwrite the start of `edge_indices`.
    """
    count = _UINT64_ZERO
    aa = ra = jaccard_product_sum = source_cn_sum = target_cn_sum = ZERO
    for index in range(len(edge_indices)):
        edge_indices[count] = edge_index = edge_indices[index]
        count += np.uint64(distances[indices[edge_index]] == 1)
    for index in range(count):
        edge_index = edge_indices[index]
        accumulator = accumulators[indices[edge_index]]
        aa += nodes[indices[edge_index]].adamic_adar_weight
        ra += accumulator.inverse_degree
        jaccard_product_sum += accumulator.jaccard * formulas.jaccard(
            triangle_counts[edge_index], target_degree, accumulator.degree
        )
        source_cn_sum += accumulator.cn
        target_cn_sum += triangle_counts[edge_index]
    pair.cn, pair.aa, pair.ra = count, aa, ra
    pair.mutual_likeness = jaccard_product_sum
    pair.mutual_ties_to_source = source_cn_sum
    pair.mutual_ties_to_target = target_cn_sum


@jitable
def _add_path_features(
    pair: Any,
    edge_indices: Array,
    start: np.uint64,
    end: np.uint64,
    weight: np.float32,
    target_degree: np.float32,
    indices: Array,
    triangle_counts: Array,
    distances: Array,
    accumulators: Array,
) -> np.uint64:
    """Add the sums over the target's neighbors `indices[edge_indices[start:end]]` to `pair`.

    Each neighbor has the sampling weight `weight`. That range of `edge_indices` is compacted to
    the neighbors within two hops of the source, and its new end is returned.
    """
    paths3 = walks3 = l3 = pagerank = ZERO
    max_jaccard = jaccard_sum = jaccard_product_sum = knn_score = sharp_knn_score = ZERO
    min_distance = UNKNOWN_DISTANCE
    new_end = start
    for index in range(start, end):
        edge_index = edge_indices[index]
        distance, accumulator = distances[indices[edge_index]], accumulators[indices[edge_index]]
        min_distance = min(min_distance, distance)
        edge_indices[new_end] = edge_index
        new_end += np.uint64(distance <= 2)
        pagerank += accumulator.pagerank * accumulator.inverse_degree
    for index in range(start, new_end):
        edge_index = edge_indices[index]
        accumulator = accumulators[indices[edge_index]]
        paths3 += accumulator.cn
        walks3 += accumulator.ra * accumulator.inverse_degree
        l3 += accumulator.inverse_sqrt_degree_sum * np.sqrt(accumulator.inverse_degree)
        max_jaccard = max(max_jaccard, accumulator.jaccard)
        jaccard_sum += accumulator.jaccard
        knn_weight = accumulator.jaccard * accumulator.jaccard
        knn_score += knn_weight
        sharp_knn_score += knn_weight * knn_weight * knn_weight
        jaccard_product_sum += accumulator.jaccard * formulas.jaccard(
            triangle_counts[edge_index], target_degree, accumulator.degree
        )
    pair.distance = max(min(pair.distance, min_distance), 0)
    pair.best_likeness = max(pair.best_likeness, max_jaccard)
    pair.near_neighbour_share += weight * np.float32(new_end - start)
    pair.walk_to_neighbours += weight * pagerank
    pair.paths3 += weight * paths3
    pair.walks3 += weight * walks3
    pair.l3 += weight * l3
    pair.mean_likeness += weight * jaccard_sum
    pair.vote_share += weight * knn_score
    pair.sharp_vote_share += weight * sharp_knn_score
    pair.shared_likeness += weight * jaccard_product_sum
    return new_end


@kernel
def _sample_hub_neighbors(
    source: np.uint32,
    target: np.uint32,
    csr: DegreeSortedCsr,
    max_samples: int,
    workspace: SourceWorkspace,
) -> tuple[np.uint64, np.uint64, np.float32]:
    """Write CSR indices from the row of `target` to `workspace.queue`.

    First come all common neighbors, then the other reached nodes of a systematic sample of the
    row. Returns the end of each of the two parts, and the weight of a sampled neighbor.
    """
    indptr, indices = csr.indptr, csr.indices
    distances, edge_indices = workspace.distances, workspace.queue
    start, end = np.int64(indptr[target]), np.int64(indptr[target + 1])
    count = _UINT64_ZERO
    if (indptr[source + 1] - indptr[source]) * _BINARY_SEARCH_COST < end - start:
        for source_edge in range(indptr[source], indptr[source + 1]):
            target_edge = find_sorted_edge_index(csr, int(target), indices[source_edge])
            edge_indices[count] = target_edge
            count += np.uint64(target_edge >= 0)
    else:
        for edge_index in range(indptr[target], indptr[target + 1]):
            edge_indices[count] = edge_index
            count += np.uint64(distances[indices[edge_index]] == 1)
    common_count = count
    # The sample's offset depends on the source, so that each neighbor is equally likely.
    stride = (end - start - 1) // max_samples + 1
    for sampled_edge in range(start + source % stride, end, stride):
        edge_indices[count] = sampled_edge
        count += np.uint64(distances[indices[np.uint64(sampled_edge)]] > 1)
    return common_count, count, np.float32(stride)
