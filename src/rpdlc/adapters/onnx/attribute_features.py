"""The student's attribute features as ONNX operators, which mirror the group `ATTRIBUTES`."""

import numpy as np

from rpdlc.adapters.onnx.builder import Builder, Value
from rpdlc.domain.attributes.embeddings import (
    CANONICAL,
    NEIGHBOR_MEAN,
    RAW,
    SMOOTHED_ONCE,
    SMOOTHED_THRICE,
    AttributeEmbeddings,
)
from rpdlc.domain.attributes.encoded import MISSING, QUANTILE_COUNT, VECTOR_NORM
from rpdlc.domain.compute.arrays import Array

_COMPARED_EMBEDDINGS = (
    (RAW, RAW),
    (RAW, NEIGHBOR_MEAN),
    (NEIGHBOR_MEAN, RAW),
    (SMOOTHED_ONCE, SMOOTHED_ONCE),
    (SMOOTHED_THRICE, SMOOTHED_THRICE),
)
"""The source's embedding and the target's, for each cosine feature."""


def build_attribute_features(
    op: Builder, embeddings: AttributeEmbeddings, source: Value, target: Value
) -> Value:
    """Return the attribute features, with the shape [pair, feature].

    They are the embeddings' cosines, each endpoint's node record, and the log odds that each
    categorical and each numeric column contributes.
    """
    features = _build_cosines(op, embeddings, source, target)
    node_values = embeddings.nodes.view(np.float32).reshape(len(embeddings.nodes), -1)
    node_records = op.add_table(node_values.astype(np.float16))
    features += [node_records.gather_rows(source), node_records.gather_rows(target)]
    if embeddings.codes.size:
        features.append(_build_category_log_odds(op, embeddings, source, target))
    if embeddings.quantiles.size:
        features.append(_build_quantile_log_odds(op, embeddings, source, target))
    return op("Concat", *features, axis=1)


def _build_cosines(
    op: Builder, embeddings: AttributeEmbeddings, source: Value, target: Value
) -> list[Value]:
    """Return the cosines of `_COMPARED_EMBEDDINGS`, and the signed one of `CANONICAL`."""
    vectors = op.add_table(embeddings.vectors)
    signs = op.constant(embeddings.signs.astype(np.float32))
    source_vectors = vectors.gather_rows(source)
    target_vectors = vectors.gather_rows(target)

    def multiply_embeddings(source_embedding: int, target_embedding: int) -> Value:
        source_vector = op("Gather", source_vectors, source_embedding, axis=1)
        target_vector = op("Gather", target_vectors, target_embedding, axis=1)
        return source_vector * target_vector

    products = [multiply_embeddings(*compared) for compared in _COMPARED_EMBEDDINGS]
    products.append(multiply_embeddings(CANONICAL, CANONICAL) * signs)
    return [op("ReduceSum", product, [1]) / VECTOR_NORM**2 for product in products]


def _build_category_log_odds(
    op: Builder, embeddings: AttributeEmbeddings, source: Value, target: Value
) -> Value:
    """Return [pair, column]: the log odds for equal or different categories, or 0 if missing."""
    source_codes, target_codes, is_present = _gather_codes(op, embeddings.codes, source, target)
    same_table = op.add_table(embeddings.same_category_log_odds)
    other_table = op.add_table(embeddings.other_category_log_odds)
    if_different = (
        other_table.gather_rows(source_codes) + other_table.gather_rows(target_codes)
    ) / 2
    if_equal = same_table.gather_rows(source_codes)
    return if_equal.where(source_codes.equals(target_codes), if_different) * is_present


def _build_quantile_log_odds(
    op: Builder, embeddings: AttributeEmbeddings, source: Value, target: Value
) -> Value:
    """Return [pair, column]: the log odds for the distance between quantiles, or 0 if missing."""
    source_quantiles, target_quantiles, is_present = _gather_codes(
        op, embeddings.quantiles, source, target
    )
    column_count = embeddings.quantiles.shape[1]
    column_offsets = op.constant(QUANTILE_COUNT * np.arange(column_count, dtype=np.int32))
    distances = (source_quantiles - target_quantiles).apply("Abs").apply("Min", QUANTILE_COUNT - 1)
    flat_indices = distances + column_offsets
    log_odds = op.add_table(embeddings.quantile_distance_log_odds.ravel())
    return log_odds.gather_rows(flat_indices) * is_present


def _gather_codes(
    op: Builder, codes: Array, source: Value, target: Value
) -> tuple[Value, Value, Value]:
    """Return both endpoints' rows of `codes`, and a mask that is 1.0 where neither is `MISSING`."""
    table = op.add_table(codes)
    source_codes = op("Gather", table, source).astype(np.int32)
    target_codes = op("Gather", table, target).astype(np.int32)
    is_present = ~source_codes.apply("Min", target_codes).equals(MISSING)
    return source_codes, target_codes, is_present.astype(np.float32)
