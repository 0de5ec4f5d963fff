from itertools import groupby

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score, roc_auc_score

from rpdlc.domain.compute.runs import number_within_runs
from rpdlc.domain.evaluation.metrics import compute_auc, compute_average_precision
from rpdlc.domain.features.batching import to_scores
from rpdlc.domain.graph.top_k import select_top_k_unsorted
from rpdlc.domain.manifest.calibration_curve import Calibration
from rpdlc.domain.ranking.calibration import fit_calibration


@given(st.lists(st.integers(0, 5), min_size=1), st.lists(st.integers(0, 5), min_size=1))
def test_auc_and_ap_agree_with_scikit_learn_on_tied_scores(positive_scores, negative_scores):
    scores = np.array(positive_scores + negative_scores, float)
    labels = np.arange(len(scores)) < len(positive_scores)
    assert compute_auc(labels, scores) == pytest.approx(roc_auc_score(labels, scores))
    assert compute_average_precision(labels, scores) == pytest.approx(
        average_precision_score(labels, scores)
    )


def test_auc_treats_negative_infinities_as_tied():
    assert compute_auc(np.array([True, False]), np.array([-np.inf, -np.inf])) == 0.5


def test_scores_stay_distinct_for_extreme_logits():
    scores = to_scores(np.array([-500.0, -40, 0, 20, 20.01, 40, 41, 100]))
    assert (np.diff([0, *scores, 1]) > 0).all()
    assert scores[2] == 0.5


@pytest.mark.parametrize("unlabeled_ratio", [0, 1])
def test_calibration_corrects_for_unlabeled_positives(unlabeled_ratio):
    """True edges that the full graph lacks are labeled as misses in the calibration set."""
    rng = np.random.default_rng(0)
    labeled, unlabeled = rng.normal(3, 2, 10_000), rng.normal(3, 2, 10_000 * unlabeled_ratio)
    logits = np.concatenate([labeled, unlabeled, rng.normal(-1, 2, 30_000)])
    curve = fit_calibration(logits, np.arange(len(logits)) < len(labeled))
    query_logits = np.array([-2.0, 0, 2, 4])
    expected = 1 / (1 + 3 * np.exp(1 - query_logits))
    assert curve(query_logits) == pytest.approx(expected, abs=0.06)


def test_calibration_is_proportional_to_odds_below_first_knot():
    curve = Calibration((1.0, 3.0), (0.1, 0.5))
    assert curve(np.array([1 - np.log(4), 1, 2, 9])) == pytest.approx([0.025, 0.1, 0.3, 0.5])


@given(
    st.lists(st.sampled_from([1e-30, 0.5, 0.5000001, 3.0, 1e30]), max_size=40), st.integers(-1, 45)
)
def test_unsorted_top_k_matches_sorting_and_prefers_later_ties(scores, count):
    selected, items = np.full(50, -1, np.int32), np.arange(len(scores), dtype=np.int32)
    selected_count = select_top_k_unsorted(np.float32(scores), items, count, selected)
    ranked = sorted(items, key=lambda item: (scores[item], item), reverse=True)
    assert sorted(selected[:selected_count]) == sorted(ranked[: max(count, 0)])
    assert (selected[selected_count:] == -1).all()


@given(st.lists(st.integers(0, 3), max_size=12))
def test_number_within_runs_restarts_at_each_run(values):
    expected = [index for _, run in groupby(values) for index, _ in enumerate(run)]
    assert number_within_runs(np.array(values)).tolist() == expected
