"""Features that compare the node attributes of the endpoints and of their neighbors.

    cos(x, y)       the cosine of two nodes' attribute vectors
    terms(x, y)     the cosine of their sparse term vectors, or 0 if that is negative
    log_odds(x, y)  the log-odds of an edge, summed over the category and number columns
    K(x)            the attribute nearest neighbors of x. The one of rank r = 0, 1, ... has the
                    weight 1 / (r + 2) in a walk

See `AttributeEmbeddings` for the vectors, and the package's docstring for the rest of the notation.
"""

import numpy as np

from rpdlc.domain.attributes.embeddings import (
    CANONICAL,
    NEIGHBOR_MEAN,
    RAW,
    SMOOTHED_ONCE,
    SMOOTHED_THRICE,
    AttributeEmbeddings,
    compute_attribute_log_odds,
    compute_cosine,
)
from rpdlc.domain.attributes.encoded import MISSING, VECTOR_NORM, TermMatrix
from rpdlc.domain.attributes.encoded_graph import EncodedGraph, require_encoded
from rpdlc.domain.attributes.nearest_neighbors import compute_term_cosine, scatter_terms
from rpdlc.domain.compute.arrays import Array, NodeIndices
from rpdlc.domain.compute.jit import jitable, kernel, prefetch
from rpdlc.domain.config import PipelineConfig
from rpdlc.domain.features.degree_sorted_csr import DegreeSortedCsr
from rpdlc.domain.features.feature_group import FeatureGroup, PairBatch
from rpdlc.domain.features.groups.structure import HEAT_MAP_COLUMN_COUNT, NO_NODE, scan_targets
from rpdlc.domain.features.source_expansion import ONE, ZERO
from rpdlc.domain.graph.graph import Graph

_MAX_SAMPLED_NEIGHBORS = 8
"""The number of a target's neighbors that are compared with the source."""
_TERM_CACHE_SIZE = 512
"""The term cosines that are cached per source, whose targets often share neighbors."""
_MAX_WALK_EDGES = 24
"""A walk follows only this many edges of a node: those to its lowest-degree neighbors."""


def _has_informative_attributes(graph: Graph, config: PipelineConfig) -> bool:
    # On a small graph, a network would memorize the nodes by uninformative features, and overfit.
    return isinstance(graph, EncodedGraph) and graph.encoded.is_informative


def _has_nearest_neighbors(graph: Graph, config: PipelineConfig) -> bool:
    return isinstance(graph, EncodedGraph) and graph.encoded.nearest_neighbors.shape[1] > 0


def _compute_endpoint_features(batch: PairBatch) -> Array:
    pairs = batch.pairs
    features = np.empty(len(pairs), _ENDPOINT_ATTRIBUTE_GROUP.record_dtype)
    _compare_endpoints(pairs.sources, pairs.targets, batch.context.attribute_embeddings, features)
    return features


def _compute_neighbor_features(batch: PairBatch) -> Array:
    pairs, context = batch.pairs, batch.context
    encoded = require_encoded(context.graph)
    features = np.zeros(len(pairs), _NEIGHBOR_ATTRIBUTE_GROUP.record_dtype)
    term_nodes = np.empty((len(pairs), 3), np.int32)
    _compare_target_neighbors(
        pairs.sources,
        pairs.targets,
        context.csr,
        context.attribute_embeddings,
        encoded.vectors.reshape(len(encoded), 1, -1),
        term_nodes,
        features,
    )
    _compare_terms(pairs.sources, term_nodes, encoded.terms, encoded.term_count, features)
    return features


def _compute_knn_walk_features(batch: PairBatch) -> Array:
    pairs, context = batch.pairs, batch.context
    features = np.zeros(len(pairs), _KNN_WALK_GROUP.record_dtype)
    _accumulate_knn_walks(
        pairs.sources,
        pairs.targets,
        context.csr,
        context.attribute_embeddings.nearest_neighbors,
        batch.workspace.marks,
        batch.workspace.sums,
        features,
    )
    return features


def _compute_column_features(batch: PairBatch) -> Array:
    pairs = batch.pairs
    heat_maps = np.zeros((len(pairs), HEAT_MAP_COLUMN_COUNT), _COLUMN_ATTRIBUTE_GROUP.record_dtype)
    columns = batch.compute_once(scan_targets).columns
    _compare_influence_nodes(
        pairs.sources, pairs.targets, columns, batch.context.attribute_embeddings, heat_maps
    )
    return heat_maps


_ENDPOINT_ATTRIBUTE_GROUP = FeatureGroup(
    name="attributes",
    input_name="summary",
    features_by_title={
        "the two ends' attributes": {
            "cosine": None,  # cos(s, t)
            "linking_cosine": None,  # the cosine of the `CANONICAL` vectors, with signed axes
            "agreement": None,  # log_odds(s, t)
            "best_agreement": None,  # the largest log-odds of a single column, and at least 0
            "source_described": None,  # 1 if s has any attribute
            "source_crowding": None,  # the mean of cos(s, x) over x in K(s)
            "source_alike_degree": None,  # the mean of ln d(x) over x in K(s)
            "target_described": None,  # 1 if t has any attribute
            "target_crowding": None,  # the mean of cos(t, x) over x in K(t)
            "target_alike_degree": None,  # the mean of ln d(x) over x in K(t)
        },
        "the attributes around each end": {
            "cosine_around_source": None,  # the cosine of t and the mean vector of N(s)
            "cosine_around_target": None,  # the cosine of s and the mean vector of N(t)
            "near_cosine": None,  # the cosine of the `SMOOTHED_ONCE` vectors
            "wide_cosine": None,  # the cosine of the `SMOOTHED_THRICE` vectors
            "source_fit": None,  # the cosine of s and the mean vector of N(s)
            "target_fit": None,  # the cosine of t and the mean vector of N(t)
        },
    },
    compute=_compute_endpoint_features,
    requirements=("encoded",),
    is_applicable=_has_informative_attributes,
    context_table="attribute_embeddings",
)
_PAIR_ATTRIBUTE_GROUP = _ENDPOINT_ATTRIBUTE_GROUP.copy_for_first_stage(
    {
        "cosine": "pair_cosine",
        "linking_cosine": "pair_linking_cosine",
        "agreement": "pair_agreement",
        "best_agreement": "pair_best_agreement",
        "source_described": "pair_source_described",
        "source_crowding": "pair_source_crowding",
        "source_alike_degree": "pair_source_alike_degree",
        "target_described": "pair_target_described",
        "target_crowding": "pair_target_crowding",
        "target_alike_degree": "pair_target_alike_degree",
        "cosine_around_source": "pair_cosine_around_source",
        "cosine_around_target": "pair_cosine_around_target",
        "near_cosine": "pair_near_cosine",
        "wide_cosine": "pair_wide_cosine",
        "source_fit": "pair_source_fit",
        "target_fit": "pair_target_fit",
    }
)
_NEIGHBOR_ATTRIBUTE_GROUP = FeatureGroup(
    name="neighbor attributes",
    input_name="summary",
    features_by_title={
        "the two ends' attributes": {
            "term_cosine": 0.05  # terms(s, t)
        },
        # v ranges over a systematic sample of N(t), and w over the top two v by cos(s, v).
        "the attributes around each end": {
            "best_neighbour_cosine": None,  # the maximum of cos(s, v), and at least 0
            "best_neighbour_terms": 0.05,  # the maximum of terms(s, w)
            "close_neighbour_terms": 0.05,  # the sum of terms(s, w)
            "mean_neighbour_agreement": None,  # the mean of log_odds(s, v)
        },
    },
    compute=_compute_neighbor_features,
    requirements=("encoded",),
    is_applicable=_has_informative_attributes,
    context_table="attribute_embeddings",
)
_KNN_WALK_GROUP = FeatureGroup(
    name="attribute nearest neighbors",
    input_name="summary",
    features_by_title={
        # W(s, x) is the total weight of the two-hop walks from s to x with at least one hop to a
        # nearest neighbor. A hop from u along an edge has the weight 1 / sqrt(d(u)).
        "look-alikes": {
            "alike_neighbours": 0.5,  # |K(s) ∩ N(t)|
            "shared_alikes": 0.5,  # |K(s) ∩ K(t)|
            "alike_walk2": 1e-3,  # W(s, t)
            "alike_walk3_by_link": 1e-3,  # the sum of W(s, v) / sqrt(d(t)) over v in N(t)
            "alike_walk3_by_likeness": 1e-3,  # the sum of W(s, x) / (rank + 2) over x in K(t)
        }
    },
    compute=_compute_knn_walk_features,
    requirements=("encoded",),
    is_applicable=_has_nearest_neighbors,
    context_table="attribute_embeddings",
)
_COLUMN_LABELS = {
    "cosine_with_source": "attributes like those of {source}",  # cos(s, z)
    "cosine_with_target": "attributes like those of {target}",  # cos(t, z)
    "agreement_with_source": "groups shared with {source}",  # log_odds(s, z)
    "agreement_with_target": "groups shared with {target}",  # log_odds(t, z)
}
_COLUMN_ATTRIBUTE_GROUP = FeatureGroup(
    name="column attributes",
    input_name="heat_map",
    features_by_title={"heat map": dict.fromkeys(_COLUMN_LABELS)},
    compute=_compute_column_features,
    requirements=("encoded",),
    is_applicable=_has_informative_attributes,
    context_table="attribute_embeddings",
    labels=_COLUMN_LABELS,
)
ATTRIBUTE_GROUPS = (
    _ENDPOINT_ATTRIBUTE_GROUP,
    _PAIR_ATTRIBUTE_GROUP,
    _NEIGHBOR_ATTRIBUTE_GROUP,
    _KNN_WALK_GROUP,
    _COLUMN_ATTRIBUTE_GROUP,
)


@jitable
def _has_log_odds_columns(embeddings: AttributeEmbeddings) -> bool:
    """Return whether `compute_attribute_log_odds` has a column to read. Its call is never free."""
    return bool(embeddings.codes.shape[1] + embeddings.quantiles.shape[1] > 0)


@kernel
def _compare_endpoints(
    sources: NodeIndices, targets: NodeIndices, embeddings: AttributeEmbeddings, features: Array
) -> None:
    """Write a record of `_ENDPOINT_ATTRIBUTE_GROUP` to `features` for each pair."""
    vectors, signs, nodes = embeddings.vectors, embeddings.signs, embeddings.nodes
    has_log_odds = _has_log_odds_columns(embeddings)
    bytes_per_node = vectors.shape[1] * vectors.shape[2]
    for row in range(len(sources)):
        source, target, pair = sources[row], targets[row], features[row]
        if row + 2 < len(sources):
            for offset in range(0, bytes_per_node, 64):
                prefetch(vectors, targets[row + 2] * bytes_per_node + offset)
        pair.cosine = compute_cosine(vectors, source, RAW, target, RAW)
        pair.cosine_around_source = compute_cosine(vectors, source, NEIGHBOR_MEAN, target, RAW)
        pair.cosine_around_target = compute_cosine(vectors, source, RAW, target, NEIGHBOR_MEAN)
        pair.near_cosine = compute_cosine(vectors, source, SMOOTHED_ONCE, target, SMOOTHED_ONCE)
        pair.wide_cosine = compute_cosine(vectors, source, SMOOTHED_THRICE, target, SMOOTHED_THRICE)
        source_index, target_index = np.uint64(source), np.uint64(target)
        dot_product = np.int32(0)
        for axis in range(np.uint64(len(signs))):
            signed = np.int8(signs[axis] * vectors[source_index, CANONICAL, axis])
            dot_product = np.int32(dot_product + signed * vectors[target_index, CANONICAL, axis])
        pair.linking_cosine = dot_product / VECTOR_NORM**2
        pair.agreement, pair.best_agreement = (
            compute_attribute_log_odds(embeddings, source, target) if has_log_odds else (ZERO, ZERO)
        )
        source_record, target_record = nodes[source_index], nodes[target_index]
        pair.source_described = source_record.described
        pair.target_described = target_record.described
        pair.source_crowding = source_record.crowding
        pair.target_crowding = target_record.crowding
        pair.source_alike_degree = source_record.alike_degree
        pair.target_alike_degree = target_record.alike_degree
        pair.source_fit = source_record.fit
        pair.target_fit = target_record.fit


@kernel
def _compare_target_neighbors(
    sources: NodeIndices,
    targets: NodeIndices,
    csr: DegreeSortedCsr,
    embeddings: AttributeEmbeddings,
    raw_vectors: Array,
    term_nodes: Array,
    features: Array,
) -> None:
    """Compare each source with a systematic sample of its target's neighbors.

    `features` must be zero on entry. `term_nodes[pair]` gets the target and the two sampled
    neighbors with the highest cosine, or `MISSING`. `raw_vectors` is [node, 1, axis]: without the
    other kinds of vector, it stays in the CPU cache.
    """
    indptr, indices = csr.indptr, csr.indices
    has_log_odds = _has_log_odds_columns(embeddings)
    for row in range(len(sources)):
        source, target, pair = sources[row], targets[row], features[row]
        if row + 2 < len(sources):
            prefetch(indices, indptr[targets[row + 2]])
        start = int(np.int64(indptr[target]))
        degree = int(np.int64(indptr[target + 1])) - start
        sample_count = min(degree, _MAX_SAMPLED_NEIGHBORS)
        best_cosine, second_cosine = -ONE, -ONE
        best_node, second_node = MISSING, MISSING
        for index in range(sample_count):
            offset = index * max(degree, _MAX_SAMPLED_NEIGHBORS) // _MAX_SAMPLED_NEIGHBORS
            node = int(np.int64(indices[np.uint64(start + offset)]))
            if node == source:  # the reverse edge, in a directed graph
                continue
            cosine = compute_cosine(raw_vectors, source, RAW, node, RAW)
            # A branchless top-2 update, since the branches would be mispredicted.
            second_node += int(cosine > second_cosine) * (node - second_node)
            second_node += int(cosine > best_cosine) * (best_node - second_node)
            best_node += int(cosine > best_cosine) * (node - best_node)
            second_cosine = max(second_cosine, min(best_cosine, cosine))
            best_cosine = max(best_cosine, cosine)
            if has_log_odds:
                log_odds = compute_attribute_log_odds(embeddings, source, node)[0]
                pair.mean_neighbour_agreement += log_odds / sample_count
        pair.best_neighbour_cosine = max(best_cosine, ZERO)
        term_nodes[row, 0], term_nodes[row, 1], term_nodes[row, 2] = target, best_node, second_node


@kernel
def _compare_terms(
    sources: NodeIndices, term_nodes: Array, terms: TermMatrix, term_count: int, features: Array
) -> None:
    """Write the term cosines of each source with its three `term_nodes`. More would be too slow."""
    indptr, entries = terms
    source_terms = np.zeros(term_count, np.int8)
    # A direct-mapped cache of the current source's cosines.
    cached_nodes = np.full(_TERM_CACHE_SIZE, MISSING, np.int32)
    cached_cosines = np.empty(_TERM_CACHE_SIZE, np.float32)
    for row in range(len(sources)):
        source, pair = sources[row], features[row]
        if row == 0 or sources[row - 1] != source:
            scatter_terms(indptr, entries, source, 1, source_terms)
            cached_nodes[:] = MISSING
        if row + 2 < len(sources):
            for index in range(3):
                node = max(term_nodes[row + 2, index], 0)
                for entry in range(indptr[node], indptr[node + 1], 16):
                    prefetch(entries, entry)
        for index in range(3):
            node = term_nodes[row, index]
            if node == MISSING:
                continue
            cache_index = node % _TERM_CACHE_SIZE
            if cached_nodes[cache_index] != node:
                cached_nodes[cache_index] = node
                cosine = compute_term_cosine(indptr, entries, node, source_terms)
                cached_cosines[cache_index] = max(cosine, ZERO)
            term_cosine = cached_cosines[cache_index]
            if index == 0:
                pair.term_cosine = term_cosine
            else:
                pair.close_neighbour_terms += term_cosine
                pair.best_neighbour_terms = max(pair.best_neighbour_terms, term_cosine)
        if row + 1 == len(sources) or sources[row + 1] != source:
            scatter_terms(indptr, entries, source, 0, source_terms)


@kernel
def _accumulate_knn_walks(
    sources: NodeIndices,
    targets: NodeIndices,
    csr: DegreeSortedCsr,
    nearest_neighbors: Array,
    marks: Array,
    walk_sums: Array,
    features: Array,
) -> None:
    """Write a record of `_KNN_WALK_GROUP` for each pair to `features`, which must be zero on entry.

    The buffers `marks` and `walk_sums` temporarily hold the indicator of K(s) and W(s, x). They are
    rebuilt whenever the source changes, and read at t, at N(t) and at K(t).
    """
    indptr, indices, nodes = csr.indptr, csr.indices, csr.nodes
    k = nearest_neighbors.shape[1]
    reached = np.empty(k * (2 * _MAX_WALK_EDGES + k) + 1, np.uint32)
    reached_count = 0
    for row in range(len(sources)):
        source, target, pair = sources[row], targets[row], features[row]
        if row == 0 or sources[row - 1] != source:
            source_edge_count = min(np.int64(nodes[source].degree), _MAX_WALK_EDGES)
            # The first hop goes to each of the k nearest neighbors, and then along each edge.
            for first_hop in range(k + source_edge_count):
                if first_hop < k:
                    middle = np.int64(nearest_neighbors[source, first_hop])
                    mass = ONE / np.float32(first_hop + 2)
                    if middle == MISSING:
                        continue
                    marks[middle] = 1
                    start = indptr[middle]
                    edge_count = min(np.int64(nodes[middle].degree), _MAX_WALK_EDGES)
                    for edge_index in range(start, start + edge_count):
                        reached[reached_count] = node = indices[edge_index]
                        walk_sums[node] += mass * nodes[middle].inverse_sqrt_degree
                        reached_count += 1
                else:
                    middle = np.int64(indices[indptr[source] + first_hop - k])
                    mass = nodes[source].inverse_sqrt_degree
                for rank in range(k):
                    similar_node = nearest_neighbors[middle, rank]
                    if similar_node != MISSING:
                        reached[reached_count] = similar_node
                        walk_sums[similar_node] += mass / np.float32(rank + 2)
                        reached_count += 1

        pair.alike_walk2 = walk_sums[target]
        start = indptr[target]
        target_edge_count = min(np.int64(nodes[target].degree), 2 * _MAX_WALK_EDGES)
        for edge_index in range(start, start + target_edge_count):
            node = indices[edge_index]
            pair.alike_neighbours += marks[node]
            pair.alike_walk3_by_link += walk_sums[node] * nodes[target].inverse_sqrt_degree
        for rank in range(k):
            similar_node = nearest_neighbors[target, rank]
            if similar_node != MISSING:
                pair.shared_alikes += marks[similar_node]
                pair.alike_walk3_by_likeness += walk_sums[similar_node] / np.float32(rank + 2)

        if row + 1 == len(sources) or sources[row + 1] != source:
            for rank in range(k):
                marks[nearest_neighbors[source, rank]] = 0
            for index in range(reached_count):
                walk_sums[reached[index]] = 0
            reached_count = 0


@kernel
def _compare_influence_nodes(
    sources: NodeIndices,
    targets: NodeIndices,
    columns: Array,
    embeddings: AttributeEmbeddings,
    heat_maps: Array,
) -> None:
    """Compare each node in `columns` with both endpoints. `heat_maps` must be zero on entry."""
    vectors = embeddings.vectors
    has_log_odds = _has_log_odds_columns(embeddings)
    for row in range(len(sources)):
        source, target = sources[row], targets[row]
        for column_index in range(HEAT_MAP_COLUMN_COUNT):
            node, output = columns[row, column_index].node, heat_maps[row, column_index]
            if node == NO_NODE:
                break
            output.cosine_with_source = compute_cosine(vectors, source, RAW, node, RAW)
            output.cosine_with_target = compute_cosine(vectors, target, RAW, node, RAW)
            if has_log_odds:
                source_log_odds = compute_attribute_log_odds(embeddings, source, node)[0]
                target_log_odds = compute_attribute_log_odds(embeddings, target, node)[0]
                output.agreement_with_source = source_log_odds
                output.agreement_with_target = target_log_odds
