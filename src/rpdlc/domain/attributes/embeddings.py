"""Node embeddings and log-odds tables that combine attributes and edges, computed per graph."""

from typing import NamedTuple

import numpy as np

from rpdlc.domain.attributes.encoded import (
    MISSING,
    QUANTILE_COUNT,
    VECTOR_NORM,
    EncodedAttributes,
    quantize_vectors,
)
from rpdlc.domain.attributes.encoded_graph import require_encoded
from rpdlc.domain.attributes.nearest_neighbors import select_linked_neighbors
from rpdlc.domain.compute.arrays import (
    Array,
    Float32Array,
    Int64Array,
    NodeIndices,
    build_record_dtype,
)
from rpdlc.domain.compute.jit import jitable, kernel
from rpdlc.domain.compute.parallel import map_parallel, split_for_threads, split_into_slices
from rpdlc.domain.graph.graph import Graph
from rpdlc.domain.graph.pairs import Pairs

RAW, NEIGHBOR_MEAN, SMOOTHED_ONCE, SMOOTHED_THRICE, CANONICAL = range(5)
"""The index of each of a node's embeddings in `AttributeEmbeddings.vectors`.

`RAW` is its attribute vector, and `NEIGHBOR_MEAN` the mean of its neighbors' vectors.
`SMOOTHED_ONCE` and `SMOOTHED_THRICE` follow one and three rounds of feature propagation over its
edges and attribute nearest neighbors. `CANONICAL` is its vector projected on the directions that
correlate most across edges.
"""
_EMBEDDING_COUNT = 5

NODE_RECORD = build_record_dtype("described", "crowding", "fit", "alike_degree")
"""A node's attribute features. The fields are the stems of stored feature names.

- `described`: 1 if the node has attributes.
- `crowding`: the mean cosine of its vector and those of its attribute nearest neighbors.
- `fit`: the cosine of its `RAW` and `NEIGHBOR_MEAN` embeddings.
- `alike_degree`: the mean log degree of its attribute nearest neighbors.
"""

_NEAREST_NEIGHBOR_WEIGHT = 0.3
"""The weight of an attribute nearest neighbor in propagation. An edge has the weight 1."""
_CCA_RIDGE = 0.3
"""The ridge of the whitening step, as a fraction of the mean eigenvalue."""
_MAX_CCA_EDGES = 20_000
_PRIOR_EDGE_COUNT = 20.0
"""The pseudo-count with which the log-odds are smoothed."""
_CACHE_LINE_BYTES = 64


class AttributeEmbeddings(NamedTuple):
    """The attribute tables of one graph. It is a tuple so that kernels can read it."""

    vectors: Array
    """[node, embedding, dimension]: int8 vectors of norm `VECTOR_NORM` or 0."""
    signs: Array
    """For each dimension of `CANONICAL`: -1 if it correlates negatively across edges, else 1."""
    nearest_neighbors: Array
    """The result of `select_linked_neighbors`."""
    nodes: Array
    """A `NODE_RECORD` for each node."""
    codes: Array
    quantiles: Array
    """Both as in `EncodedAttributes`."""
    same_category_log_odds: Float32Array
    other_category_log_odds: Float32Array
    """By category code: the log-odds that a pair gains if the other endpoint has it, or has not."""
    quantile_distance_log_odds: Float32Array
    """[numeric column, distance between the endpoints' quantile bins]: the log-odds gained."""


def compute_attribute_embeddings(graph: Graph) -> AttributeEmbeddings:
    """Compute the embeddings, node records and log-odds tables of an `EncodedGraph`."""
    encoded = require_encoded(graph)
    nearest_neighbors = select_linked_neighbors(graph, encoded)
    vectors = _allocate_embeddings(encoded.vectors)
    vectors[:, RAW] = encoded.vectors

    def propagate_vectors(
        input_index: int, output_index: int, self_weight: float, nearest_weight: float
    ) -> None:
        def propagate_chunk(rows: slice) -> None:
            _propagate_vectors(
                rows.start, rows.stop, graph.indptr, graph.indices, nearest_neighbors, vectors,
                input_index, output_index, self_weight, nearest_weight,
            )  # fmt: skip

        map_parallel(propagate_chunk, split_for_threads(len(encoded), 4096))

    propagate_vectors(RAW, NEIGHBOR_MEAN, 0.0, 0.0)
    propagate_vectors(RAW, SMOOTHED_ONCE, 1.0, _NEAREST_NEIGHBOR_WEIGHT)
    # CANONICAL is written last, so until then it is the buffer for the second round.
    propagate_vectors(SMOOTHED_ONCE, CANONICAL, 1.0, _NEAREST_NEIGHBOR_WEIGHT)
    propagate_vectors(CANONICAL, SMOOTHED_THRICE, 1.0, _NEAREST_NEIGHBOR_WEIGHT)
    signs = _project_to_canonical(graph, encoded, vectors[:, CANONICAL])

    node_records = np.zeros(len(encoded), NODE_RECORD)
    node_records["described"] = encoded.has_attributes
    _compute_node_records(vectors, nearest_neighbors, graph.degrees, node_records)

    edges = graph.positive_subgraph.edges
    same_log_odds, other_log_odds = _fit_category_log_odds(edges, encoded.codes)
    return AttributeEmbeddings(
        vectors=vectors,
        signs=signs,
        nearest_neighbors=nearest_neighbors,
        nodes=node_records,
        codes=encoded.codes,
        quantiles=encoded.quantiles,
        same_category_log_odds=same_log_odds,
        other_category_log_odds=other_log_odds,
        quantile_distance_log_odds=_fit_quantile_log_odds(edges, encoded.quantiles),
    )


def _allocate_embeddings(raw_vectors: Array) -> Array:
    """Return an uninitialized `vectors`, aligned so that no vector spans two cache lines."""
    byte_count = _EMBEDDING_COUNT * raw_vectors.size
    buffer = np.empty(byte_count + _CACHE_LINE_BYTES, np.int8)
    start = -buffer.ctypes.data % _CACHE_LINE_BYTES
    return buffer[start : start + byte_count].reshape(len(raw_vectors), _EMBEDDING_COUNT, -1)


def _project_to_canonical(graph: Graph, encoded: EncodedAttributes, output: Array) -> Array:
    """Write the `CANONICAL` embeddings to `output`, and return the sign of each dimension.

    This is a symmetric, regularized canonical correlation analysis (Hotelling 1936) of the two
    endpoints of the edges. Each direction is scaled by √|correlation|, so it also captures
    heterophily, and how the attributes of one side predict those of the other side.
    """
    edges = graph.positive_subgraph.edges[:: graph.edge_count // _MAX_CCA_EDGES + 1]
    edges = edges[encoded.has_attributes[edges.sources] & encoded.has_attributes[edges.targets]]
    source_vectors = encoded.vectors[edges.sources].astype(np.float32)
    target_vectors = encoded.vectors[edges.targets].astype(np.float32)
    side_means = np.stack([source_vectors.sum(0), target_vectors.sum(0)]) / max(len(edges), 1)
    if not graph.kind.is_bipartite:
        side_means[:] = side_means.mean(0)
    source_vectors = source_vectors - side_means[0]
    target_vectors = target_vectors - side_means[1]

    scatter = source_vectors.T @ source_vectors + target_vectors.T @ target_vectors
    variances, whitening = np.linalg.eigh(scatter.astype(np.float64))
    whitening /= np.sqrt(np.maximum(variances, 0) + _CCA_RIDGE * variances.mean() + 1)
    cross_scatter = (source_vectors.T @ target_vectors).astype(np.float64)
    correlations, rotation = np.linalg.eigh(
        whitening.T @ (cross_scatter + cross_scatter.T) @ whitening
    )
    projection = whitening @ rotation * np.sqrt(np.abs(correlations))
    projection = (projection / max(np.abs(projection).max(), 1e-30)).astype(np.float32)

    sides = graph.kind.sides
    for rows in split_into_slices(len(encoded), 2**16):
        raw_vectors = encoded.vectors[rows]
        means = side_means[0 if sides is None else sides[rows].astype(int)]
        is_nonzero = np.any(raw_vectors, 1, keepdims=True)
        output[rows] = quantize_vectors((raw_vectors - means) @ projection) * is_nonzero
    return np.where(correlations < 0, -1, 1).astype(np.int8)


def _get_endpoint_values(edges: Pairs, column: Array) -> tuple[Array, Array]:
    """Return `column` at the sources and at the targets of the edges where neither is `MISSING`."""
    source_values, target_values = column[edges.sources], column[edges.targets]
    has_both = (source_values != MISSING) & (target_values != MISSING)
    return source_values[has_both], target_values[has_both]


def _fit_category_log_odds(edges: Pairs, codes: Array) -> tuple[Float32Array, Float32Array]:
    """Return log(r / q) and log((1 - r) / (1 - q)) for each category code, both clipped.

    r is the fraction of the category's edges that stay within it, and q is that fraction under
    random mixing. For a category with few edges, r is shrunk toward the rate that the column's
    assortativity coefficient (Newman 2003) implies.
    """
    code_count = int(codes.max(initial=0)) + 1
    same_log_odds = np.zeros(code_count, np.float32)
    other_log_odds = np.zeros(code_count, np.float32)
    for column in codes.T:
        source_codes, target_codes = _get_endpoint_values(edges, column)
        if not len(source_codes):
            continue
        code_range = slice(column[column != MISSING].min(), column.max() + 1)
        endpoint_codes = np.concatenate([source_codes, target_codes])
        endpoint_counts = np.bincount(endpoint_codes, minlength=code_count)[code_range]
        internal_codes = source_codes[source_codes == target_codes]
        internal_counts = 2 * np.bincount(internal_codes, minlength=code_count)[code_range]
        endpoint_total = endpoint_counts.sum()

        random_rates = (endpoint_counts + 1) / (endpoint_total + 2)
        expected_rate = endpoint_counts @ random_rates / endpoint_total
        observed_rate = internal_counts.sum() / endpoint_total
        assortativity = (observed_rate - expected_rate) / (1 - expected_rate)
        prior_rates = np.clip(
            random_rates + (1 - random_rates) * assortativity, 0.05 * random_rates, 0.98
        )
        smoothed_counts = internal_counts + _PRIOR_EDGE_COUNT * prior_rates
        rates = smoothed_counts / (endpoint_counts + _PRIOR_EDGE_COUNT)
        same_log_odds[code_range] = np.log(rates / random_rates)
        other_log_odds[code_range] = np.log((1 - rates) / (1 - random_rates))
    return same_log_odds.clip(-4, 12), other_log_odds.clip(-4, 4)


def _fit_quantile_log_odds(edges: Pairs, quantiles: Array) -> Float32Array:
    """Return [column, distance]: log(observed / expected) edges at each distance between bins.

    The expected counts are those for independent endpoints.
    """
    log_odds = np.zeros((quantiles.shape[1], QUANTILE_COUNT), np.float32)
    bins = np.arange(QUANTILE_COUNT)
    bin_distances = np.abs(bins - bins[:, None]).ravel()
    pseudo_count = _PRIOR_EDGE_COUNT / 4
    for index, column in enumerate(quantiles.T):
        source_bins, target_bins = _get_endpoint_values(edges, column)
        joint_counts = np.outer(
            np.bincount(source_bins, minlength=QUANTILE_COUNT),
            np.bincount(target_bins, minlength=QUANTILE_COUNT),
        )
        expected = np.bincount(bin_distances, joint_counts.ravel() / max(len(source_bins), 1))
        observed = np.bincount(np.abs(source_bins - target_bins), minlength=QUANTILE_COUNT)
        log_odds[index] = np.log((observed + pseudo_count) / (expected + pseudo_count))
    return log_odds


@jitable
def compute_cosine(
    vectors: Array, source: int, source_embedding: int, target: int, target_embedding: int
) -> np.float32:
    """Return the cosine of `vectors[source, source_embedding]` and the same for `target`."""
    source_row, target_row = np.uint64(source), np.uint64(target)
    total = np.int32(0)
    for axis in range(np.uint64(vectors.shape[2])):
        total = np.int32(
            total
            + vectors[source_row, source_embedding, axis]
            * vectors[target_row, target_embedding, axis]
        )
    return np.float32(total) * np.float32(VECTOR_NORM**-2.0)


@jitable
def compute_attribute_log_odds(
    embeddings: AttributeEmbeddings, source: int, target: int
) -> tuple[np.float32, np.float32]:
    """Return the sum and the maximum of a pair's log-odds over categorical and numeric columns.

    A column in which either node has no value is skipped. The maximum is at least 0.
    """
    total = maximum = np.float32(0)
    for column in range(embeddings.codes.shape[1]):
        source_code = embeddings.codes[source, column]
        target_code = embeddings.codes[target, column]
        if source_code != MISSING and target_code != MISSING:
            log_odds = (
                embeddings.other_category_log_odds[source_code]
                + embeddings.other_category_log_odds[target_code]
            ) * np.float32(0.5)
            is_same = source_code == target_code
            log_odds = embeddings.same_category_log_odds[source_code] if is_same else log_odds
            total, maximum = total + log_odds, max(maximum, log_odds)
    for column in range(embeddings.quantiles.shape[1]):
        source_bin = embeddings.quantiles[source, column]
        target_bin = embeddings.quantiles[target, column]
        if source_bin != MISSING and target_bin != MISSING:
            log_odds = embeddings.quantile_distance_log_odds[column, abs(target_bin - source_bin)]
            total, maximum = total + log_odds, max(maximum, log_odds)
    return total, maximum


@kernel
def _propagate_vectors(
    start: int,
    stop: int,
    indptr: Int64Array,
    indices: NodeIndices,
    nearest_neighbors: Array,
    vectors: Array,
    input_index: int,
    output_index: int,
    self_weight: float,
    nearest_weight: float,
) -> None:
    """Run one round of feature propagation for the nodes from `start` to before `stop`.

    With x the embedding `input_index`, the embedding `output_index` becomes the quantized
    self_weight × x(node) + Σ x(neighbor) + nearest_weight × Σ x(attribute nearest neighbor).
    """
    dimension = np.uint64(vectors.shape[2])
    neighbor_sum = np.empty(dimension, np.int32)
    nearest_sum = np.empty(dimension, np.int32)
    total = np.empty(dimension, np.float32)
    self_factor, nearest_factor = np.float32(self_weight), np.float32(nearest_weight)
    for node in range(start, stop):
        neighbor_sum[:], nearest_sum[:] = 0, 0
        for edge_index in range(indptr[node], indptr[node + 1]):
            neighbor = np.uint64(indices[edge_index])
            for axis in range(dimension):
                neighbor_sum[axis] += vectors[neighbor, input_index, axis]
        for rank in range(nearest_neighbors.shape[1] if nearest_weight else 0):
            if nearest_neighbors[node, rank] != MISSING:
                neighbor = np.uint64(nearest_neighbors[node, rank])
                for axis in range(dimension):
                    nearest_sum[axis] += vectors[neighbor, input_index, axis]
        for axis in range(dimension):
            self_term = self_factor * np.float32(vectors[node, input_index, axis])
            total[axis] = (
                self_term
                + np.float32(neighbor_sum[axis])
                + nearest_factor * np.float32(nearest_sum[axis])
            )
        scale = np.float32(VECTOR_NORM / max(np.sqrt(np.dot(total, total)), 1.0))
        for axis in range(dimension):
            vectors[node, output_index, axis] = np.int8(np.int32(np.rint(total[axis] * scale)))


@kernel
def _compute_node_records(
    vectors: Array, nearest_neighbors: Array, degrees: NodeIndices, records: Array
) -> None:
    """Write the fields `fit`, `crowding` and `alike_degree` of `records`, which must be zero."""
    for node in range(len(records)):
        record = records[node]
        record.fit = compute_cosine(vectors, node, RAW, node, NEIGHBOR_MEAN)
        neighbor_count = 0
        for rank in range(nearest_neighbors.shape[1]):
            neighbor = nearest_neighbors[node, rank]
            if neighbor != MISSING:
                record.crowding += compute_cosine(vectors, node, RAW, neighbor, RAW)
                record.alike_degree += np.log(np.float32(degrees[neighbor]))
                neighbor_count += 1
        record.crowding /= max(neighbor_count, 1)
        record.alike_degree /= max(neighbor_count, 1)
