"""The `Exporter`: it builds a self-contained file from standard ONNX and ONNX-ML operators."""

from functools import partial
from typing import Any

import numpy as np
import onnx
import pyarrow as pa
from onnx import helper

from rpdlc.adapters.onnx.attribute_features import build_attribute_features
from rpdlc.adapters.onnx.builder import IR_VERSION, Builder, Value
from rpdlc.adapters.onnx.pair_features import build_pair_features
from rpdlc.adapters.onnx.rows import EdgeLookup, SortedCsr
from rpdlc.adapters.onnx.sessions import open_session
from rpdlc.domain.compute.arrays import (
    ArrayDict,
    BoolArray,
    Float32Array,
    Float64Array,
    NodeIndices,
)
from rpdlc.domain.export.exported_model import EmbeddedModel, ExportedModel, Student
from rpdlc.domain.export.student_features import StudentNodeFeatures
from rpdlc.domain.features.batching import COMPRESSED_LOGIT_RANGE, MAX_UNCOMPRESSED_LOGIT
from rpdlc.domain.graph.graph import Graph
from rpdlc.domain.graph.ids import UNKNOWN
from rpdlc.domain.graph.pairs import Pairs


def build_onnx(exported: ExportedModel) -> bytes:
    """Return the model that maps the string inputs `source` and `target` to `score` and `exact`."""
    op = Builder()
    source_ids, target_ids = op.input("source", object), op.input("target", object)
    endpoints = _locate_pairs(op, exported.graph, source_ids, target_ids)
    score, is_exact = op.map_chunks(partial(_score_pairs, op, exported), endpoints, UNKNOWN)
    model = op.model({"score": score, "exact": is_exact})
    model.doc_string = exported.metadata["rpdlc.contract"]
    helper.set_model_props(model, dict(exported.metadata))
    return bytes(model.SerializeToString())


def _locate_pairs(op: Builder, graph: Graph, source_ids: Value, target_ids: Value) -> list[Value]:
    """Return the node indices of the sources and of the targets, as `Kind.locate_pairs` does.

    A node that is not scorable is `UNKNOWN`, except in a bipartite graph whose sides have distinct
    ids. There, its side is enough to score a pair within one side.
    """

    def look_up_ids(ids: Value, nodes: NodeIndices) -> Value:
        return op(
            "LabelEncoder", ids, output_dtype=np.int64, domain="ai.onnx.ml",
            keys_strings=graph.ids.take(nodes).to_pylist(),
            values_int64s=nodes.tolist(), default_int64=UNKNOWN,
        ).astype(np.int32)  # fmt: skip

    nodes = graph.scorable_nodes
    if graph.kind.is_bipartite:
        if graph.ids.sides_share_ids:
            is_target = graph.kind.get_sides(graph.node_count)[nodes]
            return [
                look_up_ids(source_ids, nodes[~is_target]),
                look_up_ids(target_ids, nodes[is_target]),
            ]
        nodes = np.arange(graph.node_count, dtype=np.int32)
    # One encoder serves both inputs, so that the file stores the ids once.
    id_rows = [op("Unsqueeze", ids, [0]) for ids in (source_ids, target_ids)]
    index_rows = look_up_ids(op("Concat", *id_rows, axis=0), nodes)
    return [op("Gather", index_rows, 0), op("Gather", index_rows, 1)]


def _score_pairs(op: Builder, exported: ExportedModel, source: Value, target: Value) -> list[Value]:
    """Return the score of each pair of node indices, and whether it is exact.

    An edge scores 1, a negative edge or a pair within one side 0, and any other invalid pair NaN.
    """
    graph = exported.graph
    placeholder = _select_placeholder_node(graph)
    low, high = source.apply("Min", target), source.apply("Max", target)
    is_valid = ~low.equals(UNKNOWN) & (low < high)
    edges = EdgeLookup(op, graph)
    is_same_side = None
    first_target = graph.ids.first_target
    if first_target is not None:
        is_same_side = is_valid & (low < first_target).equals(high < first_target)
        is_scorable = op.add_table(graph.is_scorable)
        is_valid &= (
            ~is_same_side
            & is_scorable[low.where(is_valid, placeholder)]
            & is_scorable[high.where(is_valid, placeholder)]
        )
    canonical_pair = (source, target) if graph.kind.is_ordered else (low, high)
    source, target = (endpoint.where(is_valid, placeholder) for endpoint in canonical_pair)

    is_edge = edges.has_edges(source, target)
    is_stored, logit = _look_up_logits(op, exported, source, target)
    is_known = is_edge | is_stored
    fallback = exported.fallback
    if isinstance(fallback, EmbeddedModel):
        logit = logit.where(is_stored, _run_embedded_model(op, fallback, source, target))
    elif isinstance(fallback, Student):
        endpoints = (endpoint.where(~is_known, placeholder) for endpoint in (source, target))
        features = _build_student_inputs(op, edges, fallback.node_features, *endpoints)
        logit = logit.where(is_stored, op.inline_network(fallback.network, features))
    score = _to_scores(logit).where(~is_edge, 1).where(is_valid, np.nan)
    if graph.is_negative.any():
        negative_edges = _build_pair_csr(op, graph, graph.edges[graph.is_negative])
        is_negative, _ = negative_edges.find_pairs(source, target)
        score = score.where(~(is_valid & is_negative), 0)
    is_exact = is_valid & is_known if isinstance(fallback, Student) else is_valid
    if is_same_side is None:
        return [score, is_exact]
    return [score.where(~is_same_side, 0), is_exact | is_same_side]


def _build_student_inputs(
    op: Builder, edges: EdgeLookup, node_features: StudentNodeFeatures, source: Value, target: Value
) -> Value:
    """Return the student's inputs for pairs in canonical order, with the shape [pair, feature]."""
    if node_features.attributes is None:
        return build_pair_features(op, edges, node_features, source, target)
    # A cold-start node has no paths, so its pair's structural features are computed for a
    # placeholder and then masked to 0.
    placeholder = _select_placeholder_node(edges.graph)
    _, source_degree = edges.get_row_spans(source)
    _, target_degree = edges.get_row_spans(target)
    is_warm = ~source_degree.apply("Min", target_degree).equals(0)
    warm_source, warm_target = (
        source.where(is_warm, placeholder),
        target.where(is_warm, placeholder),
    )
    structural_features = build_pair_features(op, edges, node_features, warm_source, warm_target)
    is_target_lower = target_degree < source_degree
    if edges.graph.kind.is_symmetric:  # the lower-degree endpoint comes first
        source, target = (
            target.where(is_target_lower, source),
            source.where(is_target_lower, target),
        )
    feature_table = op.add_table(node_features.node_features)
    unmasked_features = [
        build_attribute_features(op, node_features.attributes, source, target),
        feature_table.gather_rows(source),
        feature_table.gather_rows(target),
    ]
    masked_features = structural_features * is_warm.astype(np.float32).to_column()
    return op("Concat", masked_features, *unmasked_features, axis=1)


def _select_placeholder_node(graph: Graph) -> int:
    """Return a node of minimum positive degree, to replace endpoints whose result is discarded."""
    return int(graph.linked_nodes[graph.degrees[graph.linked_nodes].argmin()])


def _look_up_logits(
    op: Builder, exported: ExportedModel, source: Value, target: Value
) -> tuple[Value, Value]:
    """Return whether each pair is in `exported.stored`, and if so its logit."""
    stored_pairs = _build_pair_csr(op, exported.graph, exported.stored_pairs)
    is_stored, csr_index = stored_pairs.find_pairs(source, target)
    logits = op.add_table(np.append(exported.stored_logits, np.float32(0)))
    return is_stored, logits[csr_index]


def _build_pair_csr(op: Builder, graph: Graph, pairs: Pairs) -> SortedCsr:
    """Return the CSR of sorted `pairs`. A sentinel entry keeps reads in bounds if it is empty."""
    indptr = np.searchsorted(pairs.sources, np.arange(graph.node_count + 1, dtype=np.int32))
    return SortedCsr(op, indptr, np.append(pairs.targets, np.int32(UNKNOWN)))


def _run_embedded_model(op: Builder, model: EmbeddedModel, source: Value, target: Value) -> Value:
    """Return the mean logit of each pair's two orientations."""
    table = op.add_table(model.rows)
    source_rows, target_rows = table.gather_rows(source), table.gather_rows(target)
    forward = op("Concat", source_rows, target_rows, axis=1)
    backward = op("Concat", target_rows, source_rows, axis=1)
    logits = op.inline_network(model.network, op("Concat", forward, backward, axis=0))
    return op("ReduceMean", op("Reshape", logits, [2, -1]), [0], keepdims=0)


def _to_scores(logit: Value) -> Value:
    """Return the sigmoid of `logit`, with extreme values compressed as in `batching.to_scores`."""
    logit = logit.astype(np.float64)
    clipped = logit.apply("Max", -MAX_UNCOMPRESSED_LOGIT).apply("Min", MAX_UNCOMPRESSED_LOGIT)
    excess = logit - clipped
    softsign = excess * COMPRESSED_LOGIT_RANGE / (excess.apply("Abs") + COMPRESSED_LOGIT_RANGE)
    compressed = clipped + softsign
    return logit.op("Div", 1.0, compressed.apply("Neg").apply("Exp") + 1)


def run_onnx(model: bytes, sources: pa.Array, targets: pa.Array) -> tuple[Float64Array, BoolArray]:
    """Return the outputs `score` and `exact` of a `build_onnx` model for two columns of ids."""
    inputs = {
        "source": np.array(sources.to_pylist(), object),
        "target": np.array(targets.to_pylist(), object),
    }
    scores, is_exact = _run_model(model, inputs)
    return scores, is_exact


def compute_student_inputs(
    graph: Graph, node_features: StudentNodeFeatures, pairs: Pairs
) -> Float32Array:
    """Return the student's inputs, [pair, feature], computed by the exported file's operators."""
    pairs = graph.kind.canonicalize(pairs)
    op = Builder()
    edges = EdgeLookup(op, graph)
    [output] = op.map_chunks(
        lambda source, target: [_build_student_inputs(op, edges, node_features, source, target)],
        [op.input("source", np.int32), op.input("target", np.int32)],
        _select_placeholder_node(graph),
    )
    model = op.model({"features": output}, ["N", "features"]).SerializeToString()
    inputs: ArrayDict = {"source": pairs.sources, "target": pairs.targets}
    features: Float32Array = _run_model(model, inputs)[0]
    return features


def make_portable(network: bytes) -> bytes:
    """Return `network` with its IR version set to `IR_VERSION`.

    Networks of registry format 1 declare a newer IR version, but use nothing that it added.
    """
    model = onnx.load_from_string(network)
    model.ir_version = IR_VERSION
    return bytes(model.SerializeToString())


def _run_model(model: bytes, inputs: ArrayDict) -> list[Any]:
    return list(open_session(model).run(None, inputs))
