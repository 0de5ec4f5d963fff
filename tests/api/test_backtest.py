"""`backtest`, its bootstrap and its rank metrics, against reference computations."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import rpdlc
from rpdlc.domain.evaluation import metrics
from rpdlc.domain.evaluation.bootstrap import compare_methods


def test_backtest_metrics_match_brute_force(scenario):
    later_rows = scenario.later_rows
    valid_rows = later_rows
    if scenario.kind != "bipartite":
        valid_rows = later_rows[later_rows["source"] != later_rows["target"]]
    self_loop_count = len(later_rows) - len(valid_rows)
    row_weights = pd.Series([*valid_rows.get("weight", [1] * len(valid_rows))])
    weights = row_weights.groupby(pd.Series(scenario.get_canonical_pairs(valid_rows))).mean()
    training_edges = set(scenario.get_canonical_pairs(scenario.training_rows))
    new_edges = {
        edge for edge, weight in weights.items() if weight >= 0 and edge not in training_edges
    }
    candidates = scenario.score_all_candidates()
    candidate_pairs = scenario.get_canonical_pairs(candidates)
    test_edges = new_edges & set(candidate_pairs)
    report = rpdlc.backtest(later_rows, [scenario.model, "v1"], registry=scenario.registry)

    assert report.split.hidden_links == len(test_edges)
    assert report.untested["already_linked"] == len(training_edges & set(weights.index))
    assert report.untested["unknown"] == len(new_edges - test_edges) > 0
    assert sum(report.untested.values()) + len(test_edges) == len(weights) + self_loop_count
    assert (report.untested["negative"] > 0) == ("weight" in later_rows)

    candidates = candidates.assign(is_positive=[pair in test_edges for pair in candidate_pairs])
    positive_counts = candidates.groupby("source")["is_positive"].sum()
    hit_counts = candidates.groupby("source").head(10).groupby("source")["is_positive"].sum()
    result = report.results["v1"]
    assert result.recall_at_10 == pytest.approx((hit_counts / positive_counts).mean(), abs=0.005)
    expected_precision_at_10 = hit_counts[positive_counts > 0].mean() / 10
    assert result.precision_at_10 == pytest.approx(expected_precision_at_10, abs=0.002)

    precision = report.precision["v1"]["all"]
    assert precision.observed == pytest.approx(hit_counts.mean() / 10, abs=0.002)
    calibrated_precision = np.mean(scenario.model.recommend()["expected_precision"])
    assert precision.expected == pytest.approx(calibrated_precision, abs=0.002)

    scores, labels = candidates["score"], candidates["is_positive"]
    u_statistic = stats.mannwhitneyu(scores[labels], scores[~labels]).statistic
    assert result.auc == pytest.approx(u_statistic / labels.sum() / (~labels).sum(), abs=0.08)
    assert ("recent" in report.results) == ("time" in scenario.load_options)

    tie = report.comparisons[0]
    assert (tie.low, tie.difference, tie.high, tie.better) == (0, 0, 0, None)
    assert "tie" in tie.verdict


def test_training_edges_are_not_tested(model, registry, people):
    training_edges = list(people.edges)[:40:4]
    new_edges = [("p1", "p100"), ("p2", "p200")]
    older_graph = nx.restricted_view(people, [], training_edges)
    later_edges = [*training_edges, *new_edges, ("alone", "p1")]
    report = rpdlc.backtest(later_edges, [1, 2], graph=older_graph, registry=registry)
    assert report.split.hidden_links == 2
    assert report.split.visible_links == older_graph.number_of_edges()
    assert report.untested["seen_in_training"] == len(training_edges)
    assert report.untested["isolated"] == 1
    assert (report.comparisons[0].first, report.comparisons[0].second) == ("v2", "v1")
    with pytest.raises(rpdlc.InputError, match="no link to test on: 10 in the graph already"):
        rpdlc.backtest(training_edges, model)


def test_backtest_command_prints_verdict_first(cli, scenario):
    scenario.later_rows.to_csv("later.csv", index=False)
    arguments = ["backtest", "later.csv", "--registry", scenario.registry]
    report = cli(*arguments, "--json").json
    unwrapped_output = " ".join(cli(*arguments).stdout.split())
    assert unwrapped_output.startswith(report["verdict"])
    assert f"{report['results']['v1']['mrr']:.4f}" in unwrapped_output
    assert "with a node that the graph lacks" in unwrapped_output


def test_bootstrap_interval_matches_scipy_and_small_sample_is_inconclusive():
    differences = np.random.default_rng(0).choice([-1, 0, 0, 0.5, 1], 900)
    comparison = compare_methods("v1", "v2", -differences, seed=0)
    expected_interval = stats.bootstrap(
        [-differences], np.mean, method="percentile", n_resamples=2000, random_state=0
    ).confidence_interval
    assert (comparison.low, comparison.high) == pytest.approx(expected_interval, abs=0.008)
    expected_verdict = f"v2 is better than v1: +{100 * differences.mean():.1f} points"
    assert comparison.verdict.startswith(expected_verdict)
    assert compare_methods("a", "b", differences - differences.mean(), seed=0).better is None
    assert "cannot tell" in compare_methods("a", "b", np.ones(3), seed=0).verdict


def test_mrr_and_hits_rank_each_positive_among_all_negatives():
    rng = np.random.default_rng(0)
    labels = rng.random(300) < 0.3
    scores = rng.integers(40, size=300).astype(float)
    positives, negatives = scores[labels], scores[~labels]
    ranks = np.array([stats.rankdata(-np.append(score, negatives))[0] for score in positives])
    assert metrics.compute_mrr(labels, scores) == pytest.approx(np.mean(1 / ranks))
    outranking_counts = np.array([np.sum(negatives >= score) for score in positives])
    assert metrics.compute_hits_at_k(20, labels, scores) == np.mean(outranking_counts < 20)


def test_evaluate_accepts_model_only_with_unseen_test_edges(model, people):
    test_rows = [("p1", "p100", 1), ("p2", "p7", 1), ("p3", "p300", 0), ("p4", "p400", 0)]
    test_rows = [row for row in test_rows if not people.has_edge(*row[:2])]
    scores = model.score([row[:2] for row in test_rows])
    labels = np.array([row[2] == 1 for row in test_rows])
    result = rpdlc.evaluate(people, [model, "ra"], test=test_rows).results["v1"]
    assert result.auc == np.mean(scores[labels, None] > scores[~labels])
    assert result.hits_at_20 == 1
    for arguments in ([people, model], [model]):
        with pytest.raises(rpdlc.InputError, match="backtest"):
            rpdlc.evaluate(*arguments)
