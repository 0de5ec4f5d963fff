"""Versions written by commit 9efc578 keep their outputs. If this fails, fix the code, not the data.

generate_registry.py lists what each version covers.
"""

import json

import numpy as np
import pandas as pd
import pytest

import rpdlc
from tests.compatibility.replay import CALLS_FILE, REGISTRY, run_call

CALLS = [json.loads(line) for line in CALLS_FILE.read_text().splitlines()]
LOW_RANK_VERSIONS = ("v4", "v5")


def has_more_finalists(call):
    """Return whether the pre-ranker now passes more finalists than the release did."""
    return (call["version"], call["name"]) == ("v1", "exclude")


def parametrize_calls(method, predicate=lambda _: True):
    calls = [call for call in CALLS if call["method"] == method and predicate(call)]
    test_ids = [f"{call['version']}-{call['name']}" for call in calls]
    return pytest.mark.parametrize("call", calls, ids=test_ids)


def get_tolerance(call):
    # A factorization rounds differently on another processor.
    return 5e-3 if call["version"] in LOW_RANK_VERSIONS else 1e-4


def assert_close(actual, expected, tolerance):
    np.testing.assert_allclose(np.float64(actual), np.float64(expected), rtol=0, atol=tolerance)


def test_registry_verifies():
    assert rpdlc.open_registry(REGISTRY).verify() == {call["version"]: [] for call in CALLS}


@parametrize_calls("score_table")
def test_scores_match_release(call):
    actual, expected = run_call(call), call["expected"]
    assert actual["status"] == expected["status"]
    assert_close(actual["score"], expected["score"], get_tolerance(call))


@parametrize_calls("recommend", lambda call: not has_more_finalists(call))
def test_recommendations_match_release(call):
    actual, expected = pd.DataFrame(run_call(call)), pd.DataFrame(call["expected"])
    tolerance = get_tolerance(call)
    is_overall = "overall" in call["arguments"]
    assert_close(actual["score"], expected["score"], tolerance)
    assert_close(actual["expected_precision"], expected["expected_precision"], 10 * tolerance)
    if not is_overall:
        assert actual["source"].tolist() == expected["source"].tolist()
    # Rounding may reorder near ties, and replace one at the end of a list.
    list_scores = expected.groupby(np.zeros(len(expected)) if is_overall else "source")["score"]
    required = expected[~(expected["score"] <= list_scores.transform("min") + tolerance)]
    matched = required.merge(actual, "left", ["source", "target"], suffixes=("_expected", ""))
    assert_close(matched["score"], matched["score_expected"], tolerance)


@parametrize_calls("recommend", has_more_finalists)
def test_recommendation_is_replaced_only_by_one_with_a_higher_score(call):
    actual, expected = pd.DataFrame(run_call(call)), pd.DataFrame(call["expected"])
    tolerance = get_tolerance(call)
    assert actual["source"].tolist() == expected["source"].tolist()
    assert (actual["score"] >= expected["score"] - tolerance).all()
    min_scores = actual.groupby("source")["score"].transform("min")
    required = expected[expected["score"] > min_scores + tolerance]
    matched = required.merge(actual, "left", ["source", "target"], suffixes=("_expected", ""))
    assert len(matched) > len(expected) / 2
    assert_close(matched["score"], matched["score_expected"], tolerance)
