"""Scoring of pairs with a model."""

import numpy as np

from rpdlc.domain.compute.arrays import Array, Float64Array
from rpdlc.domain.compute.parallel import map_parallel
from rpdlc.domain.compute.rows import find_rows, put_rows, take_rows
from rpdlc.domain.features.batching import to_scores
from rpdlc.domain.graph.pair_status import PairStatus
from rpdlc.domain.graph.pairs import Pairs
from rpdlc.services.pair_batches import ColumnFunction
from rpdlc.services.predictor import Predictor

_FIXED_SCORES = {PairStatus.LINKED: 1, PairStatus.SAME_SIDE: 0}
_SCORE_BY_STATUS = np.array([_FIXED_SCORES.get(status, np.nan) for status in PairStatus])


def build_score_function(predictor: Predictor, hide_links: bool) -> ColumnFunction:
    """Return the function that computes the column `score`.

    A non-edge gets the model's score, an edge 1, and a negative edge or a same-side pair 0. With
    `hide_links`, an edge instead gets the model's score on a graph that lacks it.
    """

    def compute_columns(pairs: Pairs, statuses: Array) -> dict[str, Float64Array]:
        scores = take_rows(_SCORE_BY_STATUS, statuses)
        non_edge_rows = find_rows(lambda values: values == PairStatus.OK.value, statuses)
        non_edge_scores = to_scores(predictor.recommender.score_pairs(pairs[non_edge_rows]))
        put_rows(scores, non_edge_rows, non_edge_scores)
        edge_rows = find_rows(lambda values: values == PairStatus.LINKED.value, statuses)
        scores[edge_rows[predictor.graph.has_negative_edges(pairs[edge_rows])]] = 0
        if hide_links:
            _score_edges_out_of_fold(predictor, pairs, statuses, scores)
        return {"score": scores}

    return compute_columns


def _score_edges_out_of_fold(
    predictor: Predictor, pairs: Pairs, statuses: Array, scores: Float64Array
) -> None:
    """Write to `scores` the score of each edge in `pairs` on the graph without the edge's fold.

    An edge that is unscorable there gets NaN, and its entry in `statuses` becomes `ISOLATED`.
    """
    edge_rows = np.flatnonzero(statuses == PairStatus.LINKED.value)
    if not len(edge_rows):
        return
    folds = predictor.edge_folds[predictor.graph.find_edge_rows(pairs[edge_rows])]

    def score_fold(fold: int) -> None:
        fold_predictor = predictor.remove_fold(fold)
        fold_rows = edge_rows[folds == fold]
        is_scorable = fold_predictor.graph.are_scorable(pairs[fold_rows])
        scorable_rows, isolated_rows = fold_rows[is_scorable], fold_rows[~is_scorable]
        logits = fold_predictor.recommender.score_pairs(pairs[scorable_rows])
        scores[scorable_rows] = to_scores(logits)
        scores[isolated_rows] = np.nan
        statuses[isolated_rows] = PairStatus.ISOLATED

    map_parallel(score_fold, np.unique(folds).tolist())
