"""Evaluation of a scorer on a split: metrics on its test pairs, and top-k metrics on its nodes."""

from functools import cached_property

import attrs
import numpy as np
from numpy.typing import ArrayLike

from rpdlc.domain.compute.arrays import BoolArray, Float64Array, NodeIndices
from rpdlc.domain.compute.runs import number_within_runs
from rpdlc.domain.evaluation import metrics
from rpdlc.domain.graph import random_sampling
from rpdlc.domain.graph.graph import Graph
from rpdlc.domain.graph.pairs import Pairs
from rpdlc.domain.manifest.calibration_curve import Calibration
from rpdlc.domain.manifest.manifest import Curves, DegreeBand, Result
from rpdlc.domain.ranking.calibration import CALIBRATION_NODE_COUNT, fit_calibration
from rpdlc.domain.ranking.scorer import RankedPairs, Scorer
from rpdlc.domain.sampling.splits import Split

TOP_K = 10
EVALUATED_NODE_COUNT = 2_000
_DEGREE_BAND_MAXIMUMS = (2, 9, 29, 99)
_ROC_FALSE_POSITIVE_RATES = np.append(0, np.geomspace(1e-4, 1, 41))
"""The points at which the ROC curve is stored."""


@attrs.frozen(eq=False)
class Evaluator:
    """Evaluates scorers on one split, all with the same test pairs and the same nodes."""

    split: Split
    seed: int

    @cached_property
    def held_out_graph(self) -> Graph:
        """The held-out edges that can be recommended: those that the training graph can score."""
        graph, edges = self.split.training_graph, self.split.held_out_edges
        return Graph.from_edges(graph.ids, edges[graph.are_scorable(edges)], graph.kind)

    @cached_property
    def nodes(self) -> NodeIndices:
        """The sources whose recommendations are evaluated. Each has a held-out edge."""
        return self.sample_sources(self.held_out_graph, EVALUATED_NODE_COUNT)

    def evaluate_scorer(self, scorer: Scorer) -> tuple[Result, Curves]:
        """Return the metrics and curves of `scorer`, which must be built on the training graph."""
        return self._compute_metrics(scorer, scorer.recommend(self.nodes, TOP_K))

    def evaluate_and_calibrate(self, scorer: Scorer) -> tuple[tuple[Result, Curves], Calibration]:
        """Return the result of `evaluate_scorer`, and the curve of expected precision.

        The curve is fitted on a sample of all sources, with or without a held-out edge, since
        recommendations can be requested for any.
        """
        calibration_nodes = self.sample_sources(self.split.training_graph, CALIBRATION_NODE_COUNT)
        recommendations = scorer.recommend(np.union1d(calibration_nodes, self.nodes), TOP_K)
        calibration_set = recommendations.restrict_to_sources(calibration_nodes)
        is_temporal = self.split.summary.period is not None
        calibration = fit_calibration(
            calibration_set.scores, self.find_hits(calibration_set), is_complete=is_temporal
        )
        evaluation_set = recommendations.restrict_to_sources(self.nodes)
        return self._compute_metrics(scorer, evaluation_set), calibration

    def compute_recall(self, recommendations: RankedPairs) -> float:
        """Return the mean of `compute_node_recalls`."""
        return float(self.compute_node_recalls(recommendations).mean())

    def compute_node_recalls(self, recommendations: RankedPairs) -> Float64Array:
        """Return, for each of `nodes`, the fraction of its held-out edges in `recommendations`."""
        graph = self.held_out_graph
        hit_sources = recommendations.pairs.sources[self.find_hits(recommendations)]
        hit_counts = np.bincount(hit_sources, minlength=graph.node_count)[self.nodes]
        recalls: Float64Array = hit_counts / graph.kind.get_out_degrees(graph)[self.nodes]
        return recalls

    def find_hits(self, recommendations: RankedPairs) -> BoolArray:
        """Return whether each recommendation is a held-out edge."""
        return self.held_out_graph.has_edges(recommendations.pairs)

    def sample_sources(self, graph: Graph, count: int) -> NodeIndices:
        """Return up to `count` random nodes with a nonzero out-degree in `graph`."""
        nodes = np.flatnonzero(graph.kind.get_out_degrees(graph)).astype(np.int32)
        return random_sampling.subsample(count, nodes, np.random.default_rng([self.seed, 2]))

    def _compute_metrics(
        self, scorer: Scorer, recommendations: RankedPairs
    ) -> tuple[Result, Curves]:
        """Score the test pairs, and evaluate `recommendations`, which are those for `nodes`."""
        scores, labels = scorer.score_pairs(self.split.test_pairs), self.split.labels
        recall, precisions = None, []
        if len(self.nodes):
            precisions = self._compute_precisions_at_k(recommendations)
            recall = self.compute_recall(recommendations)
        result = Result(
            auc=metrics.compute_auc(labels, scores),
            ap=metrics.compute_average_precision(labels, scores),
            recall_at_10=recall,
            precision_at_10=precisions[-1] if precisions else None,
            auc_against_reversed=self._compute_auc_against_reversed(scorer, scores[labels]),
            mrr=metrics.compute_mrr(labels, scores),
            hits_at_20=metrics.compute_hits_at_k(20, labels, scores),
            hits_at_50=metrics.compute_hits_at_k(50, labels, scores),
            hits_at_100=metrics.compute_hits_at_k(100, labels, scores),
        )
        roc_curve = metrics.compute_roc_curve(labels, scores)
        curves = Curves(
            false_positive_rate=_round_values(_ROC_FALSE_POSITIVE_RATES),
            true_positive_rate=_round_values(np.interp(_ROC_FALSE_POSITIVE_RATES, *roc_curve)),
            precision_at_k=_round_values(precisions),
            by_degree=self._compute_recall_by_degree(recommendations),
        )
        return result, curves

    def _compute_precisions_at_k(self, recommendations: RankedPairs) -> list[float]:
        """Return the mean precision@k over `nodes`, for k from 1 to `TOP_K`."""
        hit_ranks = number_within_runs(recommendations.pairs.sources)[
            self.find_hits(recommendations)
        ]
        hit_counts = np.cumsum(np.bincount(hit_ranks, minlength=TOP_K))
        precisions: list[float] = (hit_counts / np.arange(1, TOP_K + 1) / len(self.nodes)).tolist()
        return precisions

    def _compute_recall_by_degree(self, recommendations: RankedPairs) -> tuple[DegreeBand, ...]:
        """Return the mean recall of `nodes` in each nonempty band of training degree."""
        recalls = self.compute_node_recalls(recommendations)
        degrees = self.split.training_graph.degrees[self.nodes]
        band_indices = np.searchsorted(_DEGREE_BAND_MAXIMUMS, degrees)
        bands = []
        for band_index in np.unique(band_indices):
            is_in_band = band_indices == band_index
            min_degree, max_degree = int(degrees[is_in_band].min()), int(degrees[is_in_band].max())
            recall = round(float(recalls[is_in_band].mean()), 6)
            bands.append(DegreeBand(min_degree, max_degree, int(is_in_band.sum()), recall))
        return tuple(bands)

    def _compute_auc_against_reversed(
        self, scorer: Scorer, positive_scores: Float64Array
    ) -> float | None:
        """Return the AUC with `_reversed_edges` as the negatives, or None if there are none."""
        if not len(self._reversed_edges):
            return None
        scores = np.concatenate([positive_scores, scorer.score_pairs(self._reversed_edges)])
        return metrics.compute_auc(np.arange(len(scores)) < len(positive_scores), scores)

    @cached_property
    def _reversed_edges(self) -> Pairs:
        """Non-edges whose reverse is an edge: hard negatives for a scorer of reciprocity alone."""
        graph = self.split.training_graph
        if not graph.kind.is_ordered:
            return Pairs([], [])
        edges = Pairs.concatenate([graph.edges, self.split.held_out_edges])
        unreciprocated = edges.reverse()[~np.isin(edges.reverse().pack(), edges.pack())]
        scorable_rows = np.flatnonzero(graph.are_scorable(unreciprocated))
        positive_count, rng = int(self.split.labels.sum()), np.random.default_rng([self.seed, 3])
        return unreciprocated[random_sampling.subsample(positive_count, scorable_rows, rng)]


def _round_values(values: ArrayLike) -> tuple[float, ...]:
    return tuple(np.round(np.asarray(values), 6).tolist())
