"""Selection of the contents of an exported ONNX file, within its size budget."""

import attrs
import numpy as np

from rpdlc.domain.attributes.encoded_graph import EncodedGraph
from rpdlc.domain.compute.arrays import Float32Array
from rpdlc.domain.compute.parallel import split_into_slices
from rpdlc.domain.config import STUDENT_NETWORK
from rpdlc.domain.errors import InputError, require_within_limit
from rpdlc.domain.export.exported_model import EmbeddedModel, ExportedModel, Exporter, Student
from rpdlc.domain.export.samples import find_reversed_edges, sample_mixed_pairs
from rpdlc.domain.export.student_features import StudentNodeFeatures, compute_student_node_features
from rpdlc.domain.features.batching import to_scores
from rpdlc.domain.graph import random_sampling
from rpdlc.domain.graph.graph import Graph
from rpdlc.domain.graph.pairs import Pairs
from rpdlc.domain.manifest.manifest import NETWORK_FILE, Manifest
from rpdlc.domain.sampling.examples import Examples
from rpdlc.services.predictor import Predictor

_DEFAULT_MEGABYTES = 100
_MAX_MEGABYTES = 2_000
"""An ONNX file is a protocol buffer, which is limited to 2 GB."""
_MAX_EXHAUSTIVE_PAIRS = 2**21
"""Up to this many non-edges, scoring them all takes less time than training a student."""
_MIN_CANDIDATES_PER_NODE = 16
_MAX_CANDIDATES_PER_NODE = 400
_DEFAULT_STORED_PAIRS = 2**23
_DEFAULT_STORED_PAIRS_PER_NODE = 32
"""Without an explicit size budget, the larger of these two limits caps the stored pairs."""
_BYTES_PER_STORED_PAIR = 8
_BYTES_PER_NODE = 12
"""Besides its id, a node has its index and the `indptr` entries of its two CSR rows."""
_OVERHEAD_BYTES = 150_000
"""The student's weights, the operators and the metadata."""
_MIN_EXAMPLES = 1_000
_MAX_EXAMPLES = 500_000
"""The bounds on the number of pairs that are sampled to train the student."""
_VALIDATION_STRIDE = 40
"""One in this many of the student's examples is used for validation."""
_SCORING_CHUNK_SIZE = 2**22

_CONTRACT_TEMPLATE = (
    "Inputs: source and target, string tensors [N] of node ids. Outputs: score, double [N], in "
    "0..1, which is 1 for a link (0 for a negative one), and NaN for an unknown id, a node with "
    "no links{cold_start_clause} or a node with itself; and exact, bool [N], which is true where "
    "the score is the full model's own and false where it is estimated or NaN. {id_order} The file "
    "is fixed to one graph, and contains its ids and links{attribute_clause}."
)


def export(
    predictor: Predictor, manifest: Manifest, max_megabytes: float | None, exporter: Exporter
) -> ExportedModel:
    """Return the contents of the exported file, in the first of these forms that applies.

    1. The full model, if its features are one precomputed row per node.
    2. The logits of all non-edges, if there are few enough.
    3. The logits of each node's top candidates, and for other pairs a student network trained by
       knowledge distillation (Hinton et al. 2015).

    `max_megabytes` is the size budget, or None for the default. Raises `InputError` if the graph
    and the model alone exceed it.
    """
    graph = predictor.graph
    metadata = _build_metadata(graph, manifest)
    node_rows = predictor.extractor.node_rows
    if node_rows is not None:
        embedded = EmbeddedModel(node_rows, predictor.networks[NETWORK_FILE])
        # No pair is stored, so this only validates the budget.
        _compute_pair_capacity(graph, node_rows.nbytes + len(embedded.network), max_megabytes)
        return ExportedModel(graph, Pairs([], []), np.empty(0, np.float32), embedded, metadata)

    student_bytes = StudentNodeFeatures.estimate_bytes(graph)
    capacity = _compute_pair_capacity(graph, student_bytes, max_megabytes)
    rng = np.random.default_rng(manifest.seed)
    non_edge_count = _count_scorable_non_edges(graph)
    if non_edge_count <= min(capacity, _MAX_EXHAUSTIVE_PAIRS):
        non_edges = graph.sample_non_edges(non_edge_count, rng, graph.is_scorable)
        non_edges = graph.kind.deduplicate(non_edges)
        logits = _compute_logits(predictor, non_edges)
        return ExportedModel(graph, non_edges, logits, None, metadata)

    if max_megabytes is None:
        per_node_limit = _DEFAULT_STORED_PAIRS_PER_NODE * len(graph.scorable_nodes)
        capacity = min(capacity, max(_DEFAULT_STORED_PAIRS, per_node_limit))
    stored_pairs = _retrieve_candidates(predictor, capacity, rng)
    example_count = int(np.clip(non_edge_count, _MIN_EXAMPLES, _MAX_EXAMPLES))
    example_pairs = sample_mixed_pairs(graph, example_count, rng)
    # Both sets are scored together, since each call expands every node that it touches.
    stored_logits, teacher_logits = np.split(
        _compute_logits(predictor, Pairs.concatenate([stored_pairs, example_pairs])),
        [len(stored_pairs)],
    )
    if capacity < len(stored_pairs):
        top_rows = np.sort(np.argpartition(-stored_logits, capacity)[:capacity])
        stored_pairs, stored_logits = stored_pairs[top_rows], stored_logits[top_rows]
    # The student never scores a stored pair, so it trains on them only if too few others remain.
    is_unstored = Graph.from_edges(graph.ids, stored_pairs, graph.kind).are_non_edges(example_pairs)
    if is_unstored.sum() >= _MIN_EXAMPLES:
        example_pairs, teacher_logits = example_pairs[is_unstored], teacher_logits[is_unstored]
    student = _train_student(predictor, exporter, example_pairs, teacher_logits, manifest.seed)
    return ExportedModel(graph, stored_pairs, stored_logits, student, metadata)


def _build_metadata(graph: Graph, manifest: Manifest) -> dict[str, str]:
    """Return the file's ONNX metadata properties."""
    cold_start_clause = attribute_clause = ""
    if isinstance(graph, EncodedGraph):
        cold_start_clause = " and no attributes,"
        attribute_clause = ", and numbers that reveal its nodes' attributes"
    return {
        "rpdlc.version": manifest.name,
        "rpdlc.recipe": manifest.recipe,
        "rpdlc.graph_fingerprint": graph.fingerprint,
        "rpdlc.kind": graph.kind.name,
        "rpdlc.contract": _CONTRACT_TEMPLATE.format(
            id_order=graph.kind.describe_id_order(graph.ids),
            cold_start_clause=cold_start_clause,
            attribute_clause=attribute_clause,
        ),
    }


def _count_scorable_non_edges(graph: Graph) -> int:
    """Return the number of non-edges, or an upper bound if there are cold-start nodes."""
    scorable_count = len(graph.scorable_nodes)
    cold_start_count = scorable_count - len(graph.linked_nodes)
    cold_start_pair_count = cold_start_count * scorable_count * graph.kind.direction_count
    return graph.kind.count_non_edges(graph) + cold_start_pair_count


def _compute_pair_capacity(graph: Graph, model_bytes: int, max_megabytes: float | None) -> int:
    """Return how many pairs fit in `max_megabytes` beside the ids, the edges and the model.

    Raises `InputError` if the budget is too small for those, or above the limit of ONNX.
    """
    node_bytes: int = graph.ids.text.nbytes + _BYTES_PER_NODE * graph.node_count
    edge_bytes = graph.indices.nbytes
    if graph.arcs is not None:
        edge_bytes += graph.arcs.nbytes
    if negative_edge_count := int(graph.is_negative.sum()):
        edge_bytes += 4 * (negative_edge_count + graph.node_count)  # a second int32 CSR
    required_bytes = node_bytes + edge_bytes + model_bytes + _OVERHEAD_BYTES
    if max_megabytes is None:
        max_megabytes = min(max(_DEFAULT_MEGABYTES, 2 * required_bytes / 1e6), _MAX_MEGABYTES)
    if not required_bytes <= max_megabytes * 1e6:  # the negation also rejects NaN
        raise InputError(
            f"this graph needs {required_bytes / 1e6 + 0.05:.1f} MB at least: raise `max_mb`"
        )
    require_within_limit(int(min(max_megabytes, 1e9)), _MAX_MEGABYTES, "`max_mb`")
    return (int(max_megabytes * 1e6) - required_bytes) // _BYTES_PER_STORED_PAIR


def _retrieve_candidates(predictor: Predictor, capacity: int, rng: np.random.Generator) -> Pairs:
    """Return the non-edges whose reverse is an edge, and each node's candidates.

    The number of candidates per node is chosen to fill `capacity`, which the result may exceed.
    """
    graph = predictor.graph
    nodes = graph.scorable_nodes
    reversed_edges = find_reversed_edges(graph)
    sampled_rows = random_sampling.subsample(capacity, np.arange(len(reversed_edges)), rng)
    reversed_edges = reversed_edges[sampled_rows]
    capacity_per_node = (capacity - len(reversed_edges)) // len(nodes)
    count = int(np.clip(capacity_per_node, _MIN_CANDIDATES_PER_NODE, _MAX_CANDIDATES_PER_NODE))
    predictor.dependencies.progress("Retrieving candidates", 0, 0)
    candidates = predictor.retriever.retrieve(nodes, np.full(len(nodes), count)).pairs
    if len(reversed_edges):
        candidates = Pairs.concatenate([candidates, reversed_edges])
    return graph.kind.deduplicate(candidates)


def _compute_logits(predictor: Predictor, pairs: Pairs) -> Float32Array:
    logits = np.empty(len(pairs), np.float32)
    for rows in split_into_slices(len(pairs), _SCORING_CHUNK_SIZE):
        predictor.dependencies.progress("Scoring candidates", rows.start, len(pairs))
        logits[rows] = predictor.recommender.score_pairs(pairs[rows])
    return logits


def _train_student(
    predictor: Predictor, exporter: Exporter, pairs: Pairs, teacher_logits: Float32Array, seed: int
) -> Student:
    """Train the student on `pairs`, with the scores of `teacher_logits` as soft labels."""
    graph, dependencies = predictor.graph, predictor.dependencies
    dependencies.progress("Computing node features", 0, 0)
    node_features = compute_student_node_features(predictor.context, np.random.default_rng(seed))
    if isinstance(graph, EncodedGraph):
        embeddings = predictor.context.attribute_embeddings
        node_features = attrs.evolve(node_features, attributes=embeddings)
    examples = Examples(
        inputs={"features": exporter.compute_student_inputs(graph, node_features, pairs)[:, None]},
        labels=to_scores(teacher_logits.astype(np.float64)).astype(np.float32),
        offsets=np.zeros_like(teacher_logits),
        keys=graph.kind.compute_keys(pairs),
        validation=np.arange(len(pairs)) % _VALIDATION_STRIDE == 1,
    )
    trainer = dependencies.build_trainer()
    [result] = trainer.fit([(STUDENT_NETWORK, examples)], seed, dependencies.progress)
    return Student(node_features, result.network)
