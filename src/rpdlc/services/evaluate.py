"""Evaluation of recipes, versions and similarity indices on the same splits. Nothing is stored."""

from collections.abc import Mapping, Sequence

import attrs
import numpy as np

from rpdlc.domain.compute.arrays import BoolArray, Float64Array
from rpdlc.domain.errors import InputError
from rpdlc.domain.evaluation.evaluator import Evaluator
from rpdlc.domain.formatting import format_count
from rpdlc.domain.graph.edge_list import add_nodes
from rpdlc.domain.graph.graph import Graph
from rpdlc.domain.graph.merging import map_edges, order_by_side
from rpdlc.domain.graph.pair_status import classify_pairs, count_statuses
from rpdlc.domain.graph.pairs import PairRows
from rpdlc.domain.manifest.manifest import ColdStartResults, Result, SplitSummary
from rpdlc.domain.ports import Dependencies
from rpdlc.domain.ranking.index_scorer import IndexScorer
from rpdlc.domain.ranking.scorer import Scorer
from rpdlc.domain.sampling.splits import Split, build_given_split, hold_out_edges, require_trainable
from rpdlc.domain.similarity.catalog import parse_index
from rpdlc.services.cold_start import compute_cold_start_results
from rpdlc.services.pair_batches import require_any_known_pair
from rpdlc.services.predictor import EvaluatedVersion
from rpdlc.services.recipes.catalog import RECIPES, Recipe
from rpdlc.services.train import fit_model, require_seed


def _format_aucs(results: dict[str, Result]) -> str:
    return ", ".join(f"{name}: AUC {result.auc:.4f}" for name, result in results.items())


@attrs.frozen
class Evaluation:
    """The metrics of several methods on the same splits.

    Attributes
    ----------
    results : dict of str to Result
        Each method's mean over the repeats.
    spread : dict of str to Result
        The sample standard deviations; empty for a single run.
    runs : tuple of dict
        The results of each repeat.
    splits : tuple of SplitSummary
        The split of each repeat.
    added_nodes : int
        The number of ids that occur only in the test pairs. They count as nodes with no links.
    newcomers : ColdStartResults or None
        The first repeat's metrics on nodes with no training link, if a recipe reads attributes.

    Examples
    --------
    >>> evaluation = rpdlc.evaluate("lesmis", "ra", repeats=2)
    >>> len(evaluation.runs), evaluation.splits[0].hidden_links
    (2, 25)
    """

    results: dict[str, Result] = attrs.field(repr=_format_aucs)
    spread: dict[str, Result] = attrs.field(repr=False)
    runs: tuple[dict[str, Result], ...] = attrs.field(repr=False)
    splits: tuple[SplitSummary, ...] = attrs.field(repr=False)
    added_nodes: int = attrs.field(repr=False)
    newcomers: ColdStartResults | None = attrs.field(default=None, repr=False)


def evaluate(
    graph: Graph,
    methods: Sequence[str],
    recipes: Mapping[str, Recipe],
    labeled_pairs: tuple[PairRows, BoolArray] | None,
    repeats: int,
    seed: int,
    dependencies: Dependencies,
    versions: Mapping[str, EvaluatedVersion],
) -> Evaluation:
    """Evaluate each of `methods`: a key of `recipes` or of `versions`, or a similarity index.

    Repeat r uses the seed `seed` + r. It tests on `labeled_pairs`, or, if that is None, on edges
    that it holds out of `graph`.
    """
    if repeats < 1:
        raise InputError(f"`repeats` must be 1 or more, not {repeats}")
    require_seed(seed)
    fixed_split = None if labeled_pairs is None else _build_fixed_split(graph, *labeled_pairs)
    model_names = {*recipes, *versions}
    indices = {
        name: parse_index(name, other_names=RECIPES) for name in methods if name not in model_names
    }
    cold_start_results: ColdStartResults | None = None

    def build_scorer(name: str, split: Split, repeat_seed: int) -> Scorer:
        nonlocal cold_start_results
        if name in indices:
            return IndexScorer(indices[name], split.training_graph)
        if name in versions:
            _require_no_leakage(versions[name], split)
            return versions[name].predictor.with_graph(split.training_graph).recommender
        require_trainable(split.training_graph)
        predictor, _ = fit_model(split, recipes[name], repeat_seed, dependencies)
        if cold_start_results is None and repeat_seed == seed:
            cold_start = compute_cold_start_results(predictor, split, seed)
            if cold_start is not None:
                cold_start_results, _ = cold_start
        return predictor.recommender

    runs: list[dict[str, Result]] = []
    split_summaries = []
    for repeat_seed in range(seed, seed + repeats):
        split = fixed_split or hold_out_edges(graph, repeat_seed)
        evaluator = Evaluator(split, repeat_seed)
        results: dict[str, Result] = {}
        # Recipes come last, so that no training is wasted if another method raises.
        for name in (*versions, *indices, *recipes):
            completed_count = len(runs) * len(methods) + len(results)
            dependencies.progress("Evaluating", completed_count, repeats * len(methods))
            results[name], _ = evaluator.evaluate_scorer(build_scorer(name, split, repeat_seed))
        runs.append({name: results[name] for name in methods})
        split_summaries.append(split.summary)

    means, standard_deviations = _aggregate_runs(runs, methods)
    return Evaluation(
        results=means,
        spread=standard_deviations,
        runs=tuple(runs),
        splits=tuple(split_summaries),
        added_nodes=split.training_graph.node_count - graph.node_count,
        newcomers=cold_start_results,
    )


def _build_fixed_split(graph: Graph, rows: PairRows, labels: BoolArray) -> Split:
    """Return the split that tests on every one of `rows`.

    Unknown ids become isolated nodes, since all edges of a node may be among the test pairs.
    """
    require_any_known_pair(graph, count_statuses(classify_pairs(graph, graph.locate_pairs(rows))))
    rows = PairRows(*order_by_side(graph.ids, rows.sources, rows.targets), rows.other_columns)
    graph = add_nodes(graph, rows.sources, rows.targets)
    return build_given_split(graph, graph.locate_pairs(rows), labels)


def _require_no_leakage(version: EvaluatedVersion, split: Split) -> None:
    """Raise `InputError` if `version` was trained on any held-out edge of `split`."""
    kind = split.training_graph.kind
    training_edges = map_edges(split.training_graph.ids, version.stored_graph)
    training_keys = kind.compute_keys(training_edges[training_edges.are_known])
    is_leaked = np.isin(kind.compute_keys(split.held_out_edges), training_keys)
    if leaked_count := int(np.count_nonzero(is_leaked)):
        recipe_name = version.predictor.model_config.recipe
        raise InputError(
            f"{version.name} was trained on a graph with {format_count(leaked_count, 'test link')} "
            "in it, so its metrics would be inflated: test it on later links with backtest, or "
            f"name its recipe, {recipe_name!r}, to retrain without the test links"
        )


def _aggregate_runs(
    runs: Sequence[dict[str, Result]], methods: Sequence[str]
) -> tuple[dict[str, Result], dict[str, Result]]:
    """Return each method's mean and, given two or more `runs`, its sample standard deviation."""
    means, standard_deviations = {}, {}
    for name in methods:
        metrics = np.array([attrs.astuple(run[name]) for run in runs], np.float64)
        means[name] = _build_result(metrics.mean(axis=0))
        if len(runs) > 1:
            standard_deviations[name] = _build_result(metrics.std(axis=0, ddof=1))
    return means, standard_deviations


def _build_result(metrics: Float64Array) -> Result:
    """Return the `Result` with these field values, with None for an optional one that is NaN."""
    auc, average_precision, *optional_metrics = metrics.tolist()
    return Result(
        auc, average_precision, *(None if np.isnan(value) else value for value in optional_metrics)
    )
