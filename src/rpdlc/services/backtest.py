"""Backtesting: evaluation of versions and baselines on edges that appeared after training."""

from collections.abc import Sequence
from functools import cached_property
from itertools import combinations

import attrs
import numpy as np

from rpdlc.domain.attributes.encoded_graph import strip_encoded
from rpdlc.domain.compute.arrays import Float64Array, NodeIndices
from rpdlc.domain.errors import InputError
from rpdlc.domain.evaluation.bootstrap import Comparison, compare_methods
from rpdlc.domain.evaluation.evaluator import EVALUATED_NODE_COUNT, TOP_K, Evaluator
from rpdlc.domain.graph.graph import Graph
from rpdlc.domain.graph.pairs import Pairs
from rpdlc.domain.manifest.calibration_curve import Calibration
from rpdlc.domain.manifest.manifest import Result, SplitSummary
from rpdlc.domain.ports import Progress
from rpdlc.domain.ranking.index_scorer import IndexScorer
from rpdlc.domain.ranking.scorer import RankedPairs, Scorer
from rpdlc.domain.sampling.backtest_split import build_backtest_split
from rpdlc.domain.similarity.catalog import INDICES, get_baseline_names
from rpdlc.services.predictor import EvaluatedVersion
from rpdlc.services.train import require_seed

_COMPARED_NODE_COUNT = 10_000
_FRACTION_BY_BAND = {"all": 1.0, "best tenth": 0.1}
"""The highest-scoring fraction of the recommendations on which each precision is measured."""


@attrs.frozen
class Precision:
    """The expected and the observed precision of a set of recommendations.

    Attributes
    ----------
    suggestions : int
        The number of recommendations.
    expected : float or None
        The mean of `expected_precision`; None on a graph that does not continue the version's.
    observed : float
        The fraction that became links.
    """

    suggestions: int
    expected: float | None
    observed: float


@attrs.frozen(repr=False)
class Backtest:
    """The metrics of versions and baselines on later links.

    Attributes
    ----------
    results : dict of str to Result
        The metrics of each version and each baseline.
    comparisons : tuple of Comparison
        Each version against those before it, and then each against the best baseline.
    verdict : str
        The verdicts of `comparisons`, concatenated.
    precision : dict of str to dict of str to Precision
        For each version, the precision of "all" its top-ten recommendations and of their
        "best tenth".
    graph : str
        A description of the graph on which all of them ran.
    split : SplitSummary
        `hidden_links` is the number of later links that could be tested.
    untested : dict of str to int
        The number of other later links, by cause: `already_linked`, `negative`, `unknown`,
        `isolated`, `seen_in_training` and `self`.
    nodes : int
        The number of nodes over which recall@10 is averaged.

    Examples
    --------
    >>> result = rpdlc.backtest([("Cosette", "Fantine"), ("Cosette", "Quasimodo")], model)
    >>> result.split.hidden_links, result.untested["unknown"]
    (1, 1)
    """

    results: dict[str, Result]
    comparisons: tuple[Comparison, ...]
    verdict: str
    precision: dict[str, dict[str, Precision]]
    graph: str
    split: SplitSummary
    untested: dict[str, int]
    nodes: int

    def __repr__(self) -> str:
        return f"Backtest({self.verdict!r})"


def backtest(
    versions: Sequence[EvaluatedVersion],
    graph_description: str,
    later_graph: Graph,
    seed: int,
    progress: Progress,
) -> Backtest:
    """Evaluate `versions` and the baselines on the edges of `later_graph`.

    All `versions` must be bound to the same graph, which `graph_description` describes. A version
    may be listed twice.
    """
    require_seed(seed)
    versions_by_name = {version.name: version for version in versions}
    # Without encoded attributes, the test pairs are the same for all versions.
    graph = strip_encoded(versions[0].predictor.graph)
    training_graphs = [version.stored_graph for version in versions_by_name.values()]
    split, untested_counts = build_backtest_split(graph, later_graph, training_graphs, seed)

    baseline_names = get_baseline_names(graph)
    scorers: dict[str, Scorer] = {
        name: _get_scorer(version) for name, version in versions_by_name.items()
    }
    scorers |= {name: IndexScorer(INDICES[name], graph) for name in baseline_names}

    evaluator = _BacktestEvaluator(split, seed)
    results: dict[str, Result] = {}
    node_recalls: dict[str, Float64Array] = {}
    precisions: dict[str, dict[str, Precision]] = {}
    for name, scorer in scorers.items():
        progress("Backtesting", len(results), len(scorers))
        version = versions_by_name.get(name)
        sources = evaluator.nodes
        if version is not None:
            sources = np.union1d(sources, evaluator.precision_nodes)
        precomputed = _PrecomputedScorer(scorer, scorer.recommend(sources, TOP_K))
        results[name], _ = evaluator.evaluate_scorer(precomputed)
        node_recalls[name] = evaluator.compute_node_recalls(precomputed.recommendations)
        if version is not None:
            precisions[name] = evaluator.compute_precisions(precomputed, version.calibration)

    version_names = [version.name for version in versions]
    comparisons = _compare_recalls(version_names, baseline_names, node_recalls, seed)
    return Backtest(
        results=results,
        comparisons=comparisons,
        verdict=" ".join(comparison.verdict for comparison in comparisons),
        precision=precisions,
        graph=graph_description,
        split=split.summary,
        untested=untested_counts,
        nodes=len(evaluator.nodes),
    )


def _compare_recalls(
    version_names: Sequence[str],
    baseline_names: Sequence[str],
    node_recalls: dict[str, Float64Array],
    seed: int,
) -> tuple[Comparison, ...]:
    """Compare each version with those listed before it, and then with the best baseline."""
    best_baseline = max(baseline_names, key=lambda name: node_recalls[name].sum())
    name_pairs = list(combinations(reversed(version_names), 2))
    name_pairs += [(name, best_baseline) for name in reversed(dict.fromkeys(version_names))]
    return tuple(
        compare_methods(name, reference, node_recalls[name] - node_recalls[reference], seed)
        for name, reference in dict.fromkeys(name_pairs)
    )


def _get_scorer(version: EvaluatedVersion) -> Scorer:
    try:
        return version.predictor.recommender
    except InputError as error:
        raise InputError(
            f"{version.name} cannot run on the common graph, so pass another as `graph` ({error})"
        ) from error


@attrs.frozen(eq=False)
class _PrecomputedScorer:
    """A scorer whose recommendations are computed once, since several metrics read them."""

    scorer: Scorer
    recommendations: RankedPairs

    def score_pairs(self, pairs: Pairs) -> Float64Array:
        return self.scorer.score_pairs(pairs)

    def recommend(self, sources: NodeIndices, top: int) -> RankedPairs:
        return self.recommendations.restrict_to_sources(sources)


@attrs.frozen(eq=False)
class _BacktestEvaluator(Evaluator):
    """Samples more nodes than the evaluation after training, since versions often differ little."""

    @cached_property
    def nodes(self) -> NodeIndices:
        return self.sample_sources(self.held_out_graph, _COMPARED_NODE_COUNT)

    @cached_property
    def precision_nodes(self) -> NodeIndices:
        """Sources sampled independently of the later edges, like those of real requests."""
        return self.sample_sources(self.split.training_graph, EVALUATED_NODE_COUNT)

    def compute_precisions(self, scorer: Scorer, calibration: Calibration) -> dict[str, Precision]:
        """Return the precision of each non-empty band of the lists of `precision_nodes`."""
        recommendations = scorer.recommend(self.precision_nodes, TOP_K)
        order = np.argsort(-recommendations.scores, kind="stable")
        is_hit = self.find_hits(recommendations)
        precisions = {}
        for band, fraction in _FRACTION_BY_BAND.items():
            rows = order[: int(np.ceil(fraction * len(order)))]
            if not len(rows):
                continue
            expected = float(calibration(recommendations.scores[rows]).mean())
            precisions[band] = Precision(
                suggestions=len(rows),
                expected=None if np.isnan(expected) else expected,
                observed=float(is_hit[rows].mean()),
            )
        return precisions
