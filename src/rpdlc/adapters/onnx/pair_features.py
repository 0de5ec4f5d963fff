"""The student's structural features as ONNX operators: a pair's short paths and its endpoints."""

from itertools import product
from typing import NamedTuple

import numpy as np

from rpdlc.adapters.onnx.builder import Builder, Value
from rpdlc.adapters.onnx.rows import EdgeLookup
from rpdlc.domain.export.student_features import TRIANGLE_COUNT_BY_CODE, StudentNodeFeatures

MAX_NEIGHBORS = 512
"""The limit on the sampled neighbors of a pair, or in a bipartite graph on pairs of neighbors."""
# The fractional parts of an irrational number's multiples are equidistributed in [0, 1) (a Weyl
# sequence), so they serve as deterministic random numbers.
_FIRST_NODE_MULTIPLIER = 2**0.5 - 1
_SECOND_NODE_MULTIPLIER = 3**0.5 - 1
_STRATUM_MULTIPLIER = (5**0.5 - 1) / 2


class _Endpoint(NamedTuple):
    """One endpoint of each pair, with the first CSR index and the length of its row."""

    node: Value
    start: Value
    degree: Value


def build_pair_features(
    op: Builder, edges: EdgeLookup, node_features: StudentNodeFeatures, source: Value, target: Value
) -> Value:
    """Return [pair, feature], for pairs in canonical order whose endpoints are not isolated."""
    kind = edges.graph.kind
    endpoints = _locate_endpoint(edges, source), _locate_endpoint(edges, target)
    if kind.is_bipartite:
        path_features = _build_three_hop_features(op, edges, *endpoints)
    else:
        is_source_lower = endpoints[0].degree <= endpoints[1].degree
        lower_node = source.where(is_source_lower, target)
        higher_node = target.where(is_source_lower, source)
        lower, higher = _locate_endpoint(edges, lower_node), _locate_endpoint(edges, higher_node)
        triangle_codes = op.add_table(node_features.triangles)
        path_features = _build_common_neighbor_features(
            op, edges, triangle_codes, lower, higher, is_source_lower
        )
        if kind.is_symmetric:
            endpoints = lower, higher

    embeddings = op.add_table(node_features.embeddings)
    feature_table = op.add_table(node_features.node_features)
    components = op.add_table(node_features.components)
    products = embeddings.gather_rows(source) * embeddings.gather_rows(target)
    features = [
        path_features,
        *(feature_table.gather_rows(endpoint.node) for endpoint in endpoints),
        products,
        op("ReduceSum", products, [1]),
        _compute_asinh_of_sum(products * op.constant(node_features.signs)),
        _to_indicator(components[source].equals(components[target])),
    ]
    if node_features.directed_embeddings is not None:
        embeddings = op.add_table(node_features.directed_embeddings)
        # The table has each node as a source, and then each node as a target.
        source_embeddings = embeddings.gather_rows(source)
        products = source_embeddings * embeddings.gather_rows(target + edges.graph.node_count)
        features += [
            products,
            _compute_asinh_of_sum(products),
            _to_indicator(is_source_lower),
            _to_indicator(edges.has_edges(target, source)),
        ]
    return op("Concat", *features, axis=1)


def _locate_endpoint(edges: EdgeLookup, node: Value) -> _Endpoint:
    return _Endpoint(node, *edges.get_row_spans(node))


def _build_common_neighbor_features(
    op: Builder,
    edges: EdgeLookup,
    triangle_codes: Value,
    lower: _Endpoint,
    higher: _Endpoint,
    is_source_lower: Value,
) -> Value:
    """Return log(offset + Σ term) over the common neighbors z, with the shape [pair, term].

    `lower` and `higher` are the endpoints by degree. The terms are 1 (CN), 1 / deg(z) (RA), its
    square root, the triangle count and the Jaccard similarity of z with each endpoint, and two
    products of those. A directed graph adds RA for each combination of the two edges' directions.
    """
    pair_index, row_offset, stride = _sample_offsets(op, lower.degree, lower.node, higher.node)
    lower_csr_index = lower.start[pair_index] + row_offset
    is_common, higher_csr_index = edges.search_spans(
        higher.start[pair_index], higher.degree[pair_index], edges.indices[lower_csr_index]
    )
    matches = _find_true_indices(is_common)
    pair_index = pair_index[matches]
    lower_csr_index = lower_csr_index[matches]
    higher_csr_index = higher_csr_index[matches]
    degree = _get_float_degrees(edges, edges.indices[lower_csr_index])

    def compute_overlap(endpoint: _Endpoint, csr_index: Value) -> tuple[Value, Value]:
        """Return the triangle count and the Jaccard similarity of the edge at each `csr_index`."""
        triangles = op.constant(TRIANGLE_COUNT_BY_CODE)[triangle_codes[csr_index].astype(np.int32)]
        union_size = degree + endpoint.degree[pair_index].astype(np.float32) - triangles
        return triangles, triangles / union_size

    lower_triangles, lower_jaccard = compute_overlap(lower, lower_csr_index)
    higher_triangles, higher_jaccard = compute_overlap(higher, higher_csr_index)
    inverse_degree = op("Reciprocal", degree)
    terms_and_log_offsets = [
        (degree / degree, 0.5),
        (inverse_degree, 1e-3),
        (op("Sqrt", inverse_degree), 1e-2),
        (lower_triangles, 0.5),
        (higher_triangles, 0.5),
        (lower_jaccard, 1e-3),
        (higher_jaccard, 1e-3),
        (lower_jaccard * higher_jaccard, 1e-5),
        (higher_triangles * inverse_degree, 1e-3),
    ]
    if edges.graph.kind.is_ordered:
        source_csr_index = lower_csr_index.where(is_source_lower[pair_index], higher_csr_index)
        target_csr_index = higher_csr_index.where(is_source_lower[pair_index], lower_csr_index)
        source_directions = edges.get_directions(source_csr_index)
        target_directions = edges.get_directions(target_csr_index)
        terms_and_log_offsets += [
            (inverse_degree * (source_direction & target_direction).astype(np.float32), 1e-3)
            for source_direction, target_direction in product(source_directions, target_directions)
        ]
    return _compute_log_sums(op, pair_index, stride, terms_and_log_offsets)


def _build_three_hop_features(
    op: Builder, edges: EdgeLookup, source: _Endpoint, target: _Endpoint
) -> Value:
    """Return log(offset + Σ term) over the paths source-a-b-target, and the log of the stride.

    The terms are 1, 1 / deg(a), 1 / deg(b), their product, and its square root (L3). The paths
    are found by testing (a, b) for an edge, on a sample of the grid N(source) x N(target).
    """
    grid_width = target.degree.astype(np.int64)
    grid_size = source.degree.astype(np.int64) * grid_width
    pair_index, grid_index, stride = _sample_offsets(op, grid_size, source.node, target.node)
    grid_width = grid_width[pair_index]
    grid_row = grid_index / grid_width
    grid_column = grid_index - grid_row * grid_width
    source_neighbor = edges.indices[source.start[pair_index] + grid_row.astype(np.int32)]
    target_neighbor = edges.indices[target.start[pair_index] + grid_column.astype(np.int32)]
    matches = _find_true_indices(edges.has_edges(target_neighbor, source_neighbor))
    first_weight = op("Reciprocal", _get_float_degrees(edges, source_neighbor[matches]))
    second_weight = op("Reciprocal", _get_float_degrees(edges, target_neighbor[matches]))
    terms_and_log_offsets = [
        (first_weight / first_weight, 0.5),
        (first_weight, 1e-3),
        (second_weight, 1e-3),
        (first_weight * second_weight, 1e-5),
        (op("Sqrt", first_weight * second_weight), 1e-3),
    ]
    log_sums = _compute_log_sums(op, pair_index[matches], stride, terms_and_log_offsets)
    return op("Concat", log_sums, op("Log", stride).to_column(), axis=1)


def _sample_offsets(
    op: Builder, sizes: Value, first_node: Value, second_node: Value
) -> tuple[Value, Value, Value]:
    """Sample up to `MAX_NEIGHBORS` offsets below each pair's size, by stratified sampling.

    Return each sample's pair index and offset, concatenated over the pairs, and each pair's
    stride, which is size / sample count. A larger size is divided into equal strata, and the
    pair's nodes seed one draw in each, so that a sum over the sample times the stride is unbiased.
    """
    sample_counts = sizes.apply("Min", MAX_NEIGHBORS).astype(np.int32)
    starts = op("CumSum", sample_counts, 0, exclusive=1)
    zero, one = np.int32(0), np.int32(1)
    sample_index = op("Range", zero, op("ReduceSum", sample_counts, keepdims=0), one)
    is_start = op(
        "ScatterElements", _fill_like(sample_index, zero), starts, _fill_like(starts, one)
    )
    pair_index = op("CumSum", is_start, 0) - 1
    stratum = (sample_index - starts[pair_index]).astype(np.float64)

    seed = (
        first_node.astype(np.float64) * _FIRST_NODE_MULTIPLIER
        + second_node.astype(np.float64) * _SECOND_NODE_MULTIPLIER
    )
    jitter = seed[pair_index] + stratum * _STRATUM_MULTIPLIER + 1
    jitter -= jitter.astype(np.int32).astype(np.float64)  # keep the fractional part
    stride = sizes.astype(np.float64) / sample_counts.astype(np.float64)
    offset = ((stratum + jitter) * stride[pair_index]).astype(sizes.dtype)
    offset = offset.apply("Min", (sizes - 1)[pair_index])  # `stratum + jitter` may have rounded up
    return pair_index, offset, stride.astype(np.float32)


def _compute_log_sums(
    op: Builder, pair_index: Value, stride: Value, terms_and_log_offsets: list[tuple[Value, float]]
) -> Value:
    """Return [pair, term]: log(stride · Σ term + offset), with samples summed by `pair_index`."""
    zeros = _fill_like(stride, np.float32(0))
    columns = []
    for term, log_offset in terms_and_log_offsets:
        sample_sum = op("ScatterElements", zeros, pair_index, term, reduction="add")
        columns.append((sample_sum * stride + log_offset).to_column())
    return op("Log", op("Concat", *columns, axis=1))


def _compute_asinh_of_sum(terms: Value) -> Value:
    """Return asinh(30 · row sum): a log scale that is also defined for zero and negative sums."""
    return (terms.op("ReduceSum", terms, [1]) * 30).apply("Asinh")


def _get_float_degrees(edges: EdgeLookup, nodes: Value) -> Value:
    _, degrees = edges.get_row_spans(nodes)
    return degrees.astype(np.float32)


def _find_true_indices(mask: Value) -> Value:
    return mask.op("Squeeze", mask.apply("NonZero", output_dtype=np.int64), [0])


def _to_indicator(mask: Value) -> Value:
    return mask.astype(np.float32).to_column()


def _fill_like(template: Value, fill_value: np.generic) -> Value:
    return template.op("Expand", fill_value, template.apply("Shape", output_dtype=np.int64))
