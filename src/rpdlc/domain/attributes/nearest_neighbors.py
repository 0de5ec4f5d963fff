"""Attribute nearest neighbors: for each node, the linked nodes with the most similar attributes.

The search is exact for up to `_MAX_CLUSTER_SIZE` candidates. Above that, it uses an inverted file
(IVF) index: spherical k-means clusters the vectors, and each query probes only the nearest
clusters. A node's result depends only on its attributes and on the linked nodes.
"""

import attrs
import numpy as np

from rpdlc.domain.attributes.encoded import (
    MISSING,
    VECTOR_NORM,
    EncodedAttributes,
    TermMatrix,
    quantize_vectors,
)
from rpdlc.domain.compute.arrays import Array, BoolArray, Float32Array, Int64Array, NodeIndices
from rpdlc.domain.compute.jit import jitable, kernel
from rpdlc.domain.compute.parallel import map_parallel, split_into_slices
from rpdlc.domain.graph.graph import Graph

USED_NEIGHBOR_COUNT = 8
"""How many nearest neighbors the features use. More are stored, as a fold can isolate some."""
_MAX_CLUSTER_SIZE = 4096
_MEAN_CLUSTER_SIZE = 256
_MAX_CLUSTER_COUNT = 2048
_KMEANS_ITERATIONS = 2
_KMEANS_SAMPLES_PER_CLUSTER = 32
_COMPARISON_BUDGET = 2**30
"""The approximate number of dot products in a full search, which sets the number of probes."""
_MIN_PROBE_COUNT, _MAX_PROBE_COUNT = 2, 8
_RERANKING_FACTOR = 3
"""With terms, this many times the stored number of neighbors are retrieved and then reranked."""


def find_searchable_nodes(graph: Graph, encoded: EncodedAttributes) -> BoolArray:
    """Return the mask of the search's candidates: the nodes with an edge and a non-zero vector."""
    is_searchable: BoolArray = (graph.degrees > 0) & encoded.vectors.any(1)
    return is_searchable


def search_nearest_neighbors(
    graph: Graph, encoded: EncodedAttributes, query_mask: BoolArray | None = None
) -> EncodedAttributes:
    """Return `encoded` with new `nearest_neighbors` for the nodes in `query_mask`, or for all.

    In a bipartite graph, a node's nearest neighbors are on its own side.
    """
    is_searchable = find_searchable_nodes(graph, encoded)
    nearest_neighbors = encoded.nearest_neighbors.copy()
    is_query = encoded.vectors.any(1)
    if query_mask is None:
        nearest_neighbors[:] = MISSING
        was_searched = is_searchable
    else:
        is_query = is_query & query_mask
        nearest_neighbors[query_mask] = MISSING
        was_searched = encoded.was_searched

    neighbor_count = nearest_neighbors.shape[1]
    sides = graph.kind.get_sides(graph.node_count)
    for is_on_side in (sides, ~sides):
        queries = np.flatnonzero(is_query & is_on_side).astype(np.int32)
        candidates = np.flatnonzero(is_searchable & is_on_side).astype(np.int32)
        if neighbor_count and len(queries) and len(candidates):
            nearest_neighbors[queries] = _search_and_rerank(
                encoded, queries, candidates, neighbor_count
            )
    return attrs.evolve(encoded, nearest_neighbors=nearest_neighbors, was_searched=was_searched)


def select_linked_neighbors(graph: Graph, encoded: EncodedAttributes) -> Array:
    """Return each node's first `USED_NEIGHBOR_COUNT` nearest neighbors with an edge in `graph`.

    The result has the shape [node, rank], and is padded with `MISSING`.
    """
    width = min(USED_NEIGHBOR_COUNT, encoded.nearest_neighbors.shape[1])
    selected = np.full((len(encoded), width), MISSING, np.int32)
    _copy_linked_neighbors(encoded.nearest_neighbors, graph.degrees, selected)
    return selected


def _search_and_rerank(
    encoded: EncodedAttributes, queries: NodeIndices, candidates: NodeIndices, count: int
) -> Array:
    """Return [query, rank]: the `count` nearest `candidates`, reranked by any terms."""
    if not len(encoded.terms.entries):
        return _search_vectors(encoded.vectors, queries, candidates, count)[1]
    # Rare terms are the most informative, and the truncated SVD has discarded them.
    scores, neighbors = _search_vectors(
        encoded.vectors, queries, candidates, _RERANKING_FACTOR * count
    )
    _add_term_scores(queries, neighbors, encoded.terms, encoded.term_count, scores)
    return np.take_along_axis(neighbors, np.argsort(-scores, 1, kind="stable"), 1)[:, :count]


def _search_vectors(
    vectors: Array, queries: NodeIndices, candidates: NodeIndices, count: int
) -> tuple[Float32Array, Array]:
    """Return each query's `count` largest dot products with other `candidates`, and those nodes."""
    # The shuffle keeps ties from favoring low node indices.
    candidates = np.random.default_rng(0).permutation(candidates)
    top_scores, top_nodes = _allocate_top_k(len(queries), count)

    def search_cluster(members: NodeIndices, query_rows: Array) -> None:
        member_vectors = vectors[members].astype(np.float32).T

        def search_chunk(chunk: slice) -> None:
            rows = query_rows[chunk]
            scores = vectors[queries[rows]].astype(np.float32) @ member_vectors
            _merge_top_k(scores, rows, queries[rows], members, top_scores, top_nodes)

        map_parallel(search_chunk, split_into_slices(len(query_rows), 2**20 // len(members) + 1))

    for members, query_rows in _build_inverted_lists(vectors, queries, candidates):
        search_cluster(members, query_rows)
    return top_scores, top_nodes


def _build_inverted_lists(
    vectors: Array, queries: NodeIndices, candidates: NodeIndices
) -> list[tuple[NodeIndices, Array]]:
    """Cluster `candidates`. Return each cluster's members and the rows of `queries` probing it."""
    if len(candidates) <= _MAX_CLUSTER_SIZE:
        return [(candidates, np.arange(len(queries)))]
    cluster_count = min(len(candidates) // _MEAN_CLUSTER_SIZE, _MAX_CLUSTER_COUNT)
    centroids = _fit_centroids(vectors, candidates, cluster_count)
    probe_budget = _COMPARISON_BUDGET * cluster_count // len(candidates) ** 2
    probe_count = int(np.clip(probe_budget, _MIN_PROBE_COUNT, _MAX_PROBE_COUNT))

    nodes = np.union1d(queries, candidates)
    nearest_clusters = _find_nearest_centroids(vectors, nodes, centroids, probe_count)
    assignments = nearest_clusters[np.searchsorted(nodes, candidates), 0]
    probes = nearest_clusters[np.searchsorted(nodes, queries)].ravel()
    return [
        (candidates[member_rows[:_MAX_CLUSTER_SIZE]], probe_indices // probe_count)
        for member_rows, probe_indices in zip(
            _group_by_cluster(assignments, cluster_count),
            _group_by_cluster(probes, cluster_count),
            strict=True,
        )
        if len(member_rows) and len(probe_indices)
    ]


def _fit_centroids(vectors: Array, shuffled_nodes: NodeIndices, cluster_count: int) -> Array:
    """Return the quantized centroids of spherical k-means on a prefix of `shuffled_nodes`."""
    centroids = vectors[shuffled_nodes[:cluster_count]]
    sample = shuffled_nodes[: _KMEANS_SAMPLES_PER_CLUSTER * cluster_count]
    for _ in range(_KMEANS_ITERATIONS):
        assignments = _find_nearest_centroids(vectors, sample, centroids, 1)[:, 0]
        sums = np.zeros(centroids.shape, np.float32)
        np.add.at(sums, assignments, vectors[sample])
        centroids = quantize_vectors(sums)
    return centroids


def _find_nearest_centroids(
    vectors: Array, nodes: NodeIndices, centroids: Array, count: int
) -> Array:
    """Return [row of `nodes`, rank]: the indices of the `count` nearest `centroids`."""
    top_scores, top_clusters = _allocate_top_k(len(nodes), count)
    centroid_vectors = centroids.astype(np.float32).T
    clusters = np.arange(len(centroids), dtype=np.int32)

    def search_chunk(chunk: slice) -> None:
        scores = vectors[nodes[chunk]].astype(np.float32) @ centroid_vectors
        rows = np.arange(chunk.start, chunk.stop)
        excluded = np.full(len(rows), MISSING, np.int32)
        _merge_top_k(scores, rows, excluded, clusters, top_scores, top_clusters)

    map_parallel(search_chunk, split_into_slices(len(nodes), 512))
    return top_clusters


def _group_by_cluster(clusters: Array, cluster_count: int) -> list[Array]:
    """Return, for each cluster, the indices at which it occurs in `clusters`."""
    bounds = np.cumsum(np.bincount(clusters, minlength=cluster_count))
    return np.split(np.argsort(clusters, kind="stable"), bounds[:-1])


def _allocate_top_k(row_count: int, count: int) -> tuple[Float32Array, Array]:
    """Return empty top-k lists for `_merge_top_k`: scores of -inf, and labels of `MISSING`."""
    shape = (row_count, count)
    return np.full(shape, -np.inf, np.float32), np.full(shape, MISSING, np.int32)


@kernel
def _merge_top_k(
    scores: Float32Array,
    rows: Array,
    excluded: NodeIndices,
    labels: NodeIndices,
    top_scores: Float32Array,
    top_labels: Array,
) -> None:
    """Insert each `scores[i]` into the descending list `top_scores[rows[i]]`, by insertion sort.

    `labels` identifies the columns of `scores`, and `top_labels` is kept parallel to `top_scores`.
    Row i skips the column whose label is `excluded[i]`.
    """
    last_rank = top_scores.shape[1] - 1
    for index in range(len(rows)):
        row = rows[index]
        threshold = top_scores[row, last_rank]
        for column in range(np.uint64(len(labels))):
            if scores[index, column] > threshold and labels[column] != excluded[index]:
                rank, score = last_rank, scores[index, column]
                while rank > 0 and top_scores[row, rank - 1] < score:
                    top_scores[row, rank] = top_scores[row, rank - 1]
                    top_labels[row, rank] = top_labels[row, rank - 1]
                    rank -= 1
                top_scores[row, rank], top_labels[row, rank] = score, labels[column]
                threshold = top_scores[row, last_rank]


@jitable
def scatter_terms(
    indptr: Int64Array, entries: Array, node: int, scale: int, dense_weights: Array
) -> None:
    """Write the term weights of `node` to `dense_weights` if `scale` is 1; clear them if it is 0.

    `indptr` and `entries` are the fields of a `TermMatrix`.
    """
    for index in range(np.uint64(indptr[node]), np.uint64(indptr[node + 1])):
        dense_weights[entries[index] >> 8] = np.int8(entries[index]) * scale


@jitable
def compute_term_cosine(
    indptr: Int64Array, entries: Array, node: int, dense_weights: Array
) -> np.float32:
    """Return the cosine of the terms of `node` and the `dense_weights` from `scatter_terms`."""
    start, stop = np.uint64(indptr[node]), np.uint64(indptr[node + 1])
    total = np.int32(0)
    for index in range(start, stop):
        entry = entries[index]
        total = np.int32(total + np.int32(dense_weights[np.uint32(entry >> 8)]) * np.int8(entry))
    return np.float32(total) * np.float32(VECTOR_NORM**-2.0)


@kernel
def _add_term_scores(
    queries: NodeIndices, neighbors: Array, terms: TermMatrix, term_count: int, scores: Float32Array
) -> None:
    """Add twice the term cosine of each query and each of its `neighbors` to `scores`.

    The cosine is scaled by `VECTOR_NORM`², as the dot products in `scores` are.
    """
    dense_weights = np.zeros(term_count, np.int8)
    indptr, entries = terms
    for row in range(len(queries)):
        scatter_terms(indptr, entries, queries[row], 1, dense_weights)
        for rank in range(neighbors.shape[1]):
            if neighbors[row, rank] != MISSING:
                cosine = compute_term_cosine(indptr, entries, neighbors[row, rank], dense_weights)
                scores[row, rank] += 2 * VECTOR_NORM**2 * cosine
        scatter_terms(indptr, entries, queries[row], 0, dense_weights)


@kernel
def _copy_linked_neighbors(nearest_neighbors: Array, degrees: NodeIndices, output: Array) -> None:
    """Copy each node's nearest neighbors of positive degree to its row of `output`, until full."""
    for node in range(len(nearest_neighbors)):
        count = 0
        for neighbor in nearest_neighbors[node]:
            if neighbor != MISSING and degrees[neighbor] > 0 and count < output.shape[1]:
                output[node, count] = neighbor
                count += 1
