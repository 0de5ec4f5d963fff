"""Training: fit a model, evaluate it on held-out edges, and publish it as the next version."""

import time
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import PurePath

import attrs

from rpdlc.domain.attributes.encoded_graph import EncodedGraph
from rpdlc.domain.attributes.storage import serialize_graph
from rpdlc.domain.compute.parallel import run_in_background
from rpdlc.domain.errors import InputError
from rpdlc.domain.evaluation.evaluator import Evaluator
from rpdlc.domain.explanation.reasons import Reasons
from rpdlc.domain.graph.graph import Graph
from rpdlc.domain.manifest.calibration_curve import Calibration
from rpdlc.domain.manifest.manifest import GRAPH_FILE, NETWORK_FILE, Example, GraphSummary, Manifest
from rpdlc.domain.ports import Dependencies, TrainingResult
from rpdlc.domain.ranking.index_scorer import IndexScorer
from rpdlc.domain.sampling.splits import Split, hold_out_edges
from rpdlc.domain.similarity.catalog import INDICES, get_baseline_names
from rpdlc.domain.table_schema import TableSchema
from rpdlc.services.cold_start import compute_cold_start_results, encode_for_training
from rpdlc.services.pre_ranking import distill_pre_ranker
from rpdlc.services.predictor import Predictor
from rpdlc.services.recipes.catalog import Recipe
from rpdlc.services.registry.registry import Registry

_MAX_EXAMPLE_RECOMMENDATIONS = 6


def require_seed(seed: int) -> None:
    """Raise `InputError` unless `seed` is an unsigned 32-bit integer."""
    if not 0 <= seed < 2**32:
        raise InputError(f"the seed must lie between 0 and {2**32 - 1}, not {seed}")


def fit_model(
    split: Split, recipe: Recipe, seed: int, dependencies: Dependencies
) -> tuple[Predictor, TrainingResult]:
    """Train `recipe` on `split.training_graph` alone.

    Returns a predictor on that graph, and the training result of the main network.
    """
    # In a temporal split, the isolated nodes and the set of test pairs both leak the future.
    is_temporal = split.summary.period is not None
    graph = split.training_graph.drop_isolated_nodes() if is_temporal else split.training_graph
    encoding_files: dict[str, bytes] = {}
    if recipe.reads_attributes and graph.attributes:
        graph, encoding_files = encode_for_training(graph, split, seed)
    model_config = recipe.build_model_config(graph)
    # Building the trainer imports torch, and starts CUDA if that was requested.
    with run_in_background(dependencies.build_trainer):
        examples = recipe.build_examples(model_config, graph, seed, dependencies)
    if not is_temporal:
        examples = examples.exclude_from_validation(graph.kind.compute_keys(split.test_pairs))
    result, other_networks = recipe.train(model_config, examples, graph, seed, dependencies)
    model_config = attrs.evolve(model_config, settings={**model_config.settings, **result.settings})
    files = {NETWORK_FILE: result.network, **other_networks, **encoding_files}
    predictor = Predictor(model_config, files, graph, dependencies).with_graph(split.training_graph)
    return distill_pre_ranker(predictor, seed), result


def train(
    graph: Graph,
    recipe: Recipe,
    seed: int,
    registry: Registry,
    dependencies: Dependencies,
    library_versions: Mapping[str, str],
) -> tuple[Manifest, Predictor]:
    """Train and evaluate a model on a split of `graph`, and publish it in `registry`.

    The version stores the full graph, including the held-out edges. Returns its manifest, and a
    predictor on the full graph.
    """
    start_time = time.perf_counter()
    require_seed(seed)
    split = hold_out_edges(graph, seed)
    registry.check_writable()  # fail before training, when there is no model to lose
    predictor, training_result = fit_model(split, recipe, seed, dependencies)

    evaluator = Evaluator(split, seed)
    baseline_names = get_baseline_names(graph)
    method_count = 1 + len(baseline_names)
    dependencies.progress("Testing", 0, method_count)
    model_evaluation, calibration = evaluator.evaluate_and_calibrate(predictor.recommender)
    evaluations = {recipe.name: model_evaluation}
    for name in baseline_names:
        dependencies.progress("Testing", len(evaluations), method_count)
        baseline = IndexScorer(INDICES[name], split.training_graph)
        evaluations[name] = evaluator.evaluate_scorer(baseline)
    examples = _build_example_recommendations(predictor, evaluator, calibration)

    cold_start_results = None
    if isinstance(predictor.graph, EncodedGraph):
        # A new predictor releases this graph's tables before those of the cold-start graph exist.
        predictor = predictor.with_graph(predictor.graph)
        cold_start = compute_cold_start_results(predictor, split, seed)
        if cold_start is not None:
            cold_start_results, cold_start_calibration = cold_start
            calibration = attrs.evolve(calibration, of_newcomers=cold_start_calibration)
    predictor = predictor.with_graph(graph)

    manifest = Manifest(
        recipe=recipe.name,
        features=dict(predictor.model_config.features),
        settings=dict(predictor.model_config.settings),
        seed=seed,
        graph=summarize_graph(graph),
        split=split.summary,
        results={method: result for method, (result, _) in evaluations.items()},
        newcomers=cold_start_results,
        curves={method: curves for method, (_, curves) in evaluations.items()},
        learning_curve=training_result.curve,
        calibration=calibration,
        examples=examples,
        libraries=dict(library_versions),
        device=training_result.device,
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        training_seconds=round(time.perf_counter() - start_time, 1),
    )
    files = {**predictor.networks, GRAPH_FILE: serialize_graph(predictor.graph)}
    return registry.publish(manifest, files), predictor


def summarize_graph(graph: Graph) -> GraphSummary:
    """Describe a graph, and the table that it was read from, for the manifest."""
    edge_values = {"weight": graph.weights, "time": graph.times}
    input_columns = graph.report.columns if graph.report else {}
    columns = {
        role: input_columns.get(role, "")
        for role, values in edge_values.items()
        if values is not None
    }
    columns |= {role: input_columns[role] for role in input_columns.keys() - edge_values}
    schema = graph.report.schema if graph.report else TableSchema()
    if graph.weights is None and "weight" in input_columns:  # they were dropped after reading
        schema = attrs.evolve(schema, ignored=(*schema.ignored, input_columns["weight"]))
    return GraphSummary(
        PurePath(graph.name).name,
        graph.node_count,
        graph.edge_count,
        graph.fingerprint,
        graph.kind.name,
        columns,
        schema,
    )


def _build_example_recommendations(
    predictor: Predictor, evaluator: Evaluator, calibration: Calibration
) -> tuple[Example, ...]:
    """Return the top recommendation of a few evaluated nodes, chosen regardless of the outcome."""
    stride = len(evaluator.nodes) // _MAX_EXAMPLE_RECOMMENDATIONS + 1
    ranked = predictor.recommender.recommend(evaluator.nodes[::stride], 1)
    ids = predictor.graph.ids
    columns = (
        ids.take(ranked.pairs.sources).to_pylist(),
        ids.take(ranked.pairs.targets).to_pylist(),
        Reasons(predictor.context, ranked.pairs).format_text().to_pylist(),
        calibration(ranked.scores).tolist(),
        evaluator.held_out_graph.has_edges(ranked.pairs).tolist(),
    )
    return tuple(map(Example, *columns, strict=True))
