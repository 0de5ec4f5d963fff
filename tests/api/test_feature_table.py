"""`Model.features` and the `features` command."""

import logging

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import KFold, cross_val_predict

import rpdlc
from rpdlc.api import model as model_module
from tests.compatibility.replay import REGISTRY


def test_all_rows_use_graph_without_listed_edges(scenario, monkeypatch):
    monkeypatch.setattr(model_module, "MAX_BATCH_SIZE", 4)
    rows = scenario.training_rows
    row_pairs = scenario.get_canonical_pairs(rows)
    edges = [pair for pair in row_pairs[:9] if pair[0] != pair[1]]
    non_edges = [
        (source, 60)
        for source, _ in edges
        if scenario.canonicalize_pair(source, 60) not in row_pairs
    ]
    pairs = [*non_edges, *edges, (1, 777)]
    actual = scenario.model.features(pairs, heat_maps=True).to_pandas()
    observed_graph = scenario.load_graph(rows[[pair not in edges for pair in row_pairs]])
    expected = scenario.model.on(observed_graph).features(pairs, heat_maps=True).to_pandas()
    assert actual.pop("status").tolist()[len(non_edges) :] == ["linked"] * len(edges) + ["unknown"]
    assert actual.iloc[-1, 2:].isna().all()
    pd.testing.assert_frame_equal(actual, expected.drop(columns="status"))


def test_feature_columns_match_networkx(model, people):
    pairs = [*list(people.edges)[:20], *(("p1", f"p{number}") for number in range(10, 30))]
    columns = model.features(pairs).to_pydict()
    observed = nx.restricted_view(people, [], pairs)
    common_counts = [len(nx.common_neighbors(observed, *pair)) for pair in pairs]
    assert columns["cn"] == columns["pair_cn"] == common_counts
    degrees = [observed.degree[source] for source, _ in pairs]
    assert columns["source_degree"] == columns["flipped_target_degree"] == degrees
    assert {*model.manifest.features["summary"], *model.manifest.features["pair"]} < {*columns}


def test_paper_recipe_features_are_its_heat_map(registry):
    model = rpdlc.load_model("v2", registry=registry)
    feature_values = model.features([("p1", "p50")]).to_pandas().iloc[0, 2:-1]
    heat_map = model.network_inputs([("p1", "p50")])["heat_map"][0]
    assert feature_values.tolist() == heat_map.ravel().tolist()


def test_summary_and_log_count_each_removed_edge_once(model, people, registry, cli, caplog):
    edges = list(people.edges)[:7]
    pairs = pd.DataFrame([*edges, edges[0][::-1], ("p1", "p500")], columns=["source", "target"])
    pairs.to_csv("pairs.csv", index=False)
    note = f"removed 7 listed links of the graph's {len(people.edges):,}"
    assert note in cli("features", "pairs.csv", "--model", "v1", "--registry", registry).stderr
    with caplog.at_level(logging.INFO, "rpdlc"):
        model.features(pairs)
    assert note in caplog.text


def test_listing_over_half_of_edges_is_refused(model_of_each_recipe, people):
    edges = list(people.edges)
    half_count = len(edges) // 2
    assert len(model_of_each_recipe.features(edges[:half_count])) == half_count
    expected_error = f"list {half_count + 1:,} of the graph's {len(edges):,}"
    with pytest.raises(rpdlc.InputError, match=expected_error):
        model_of_each_recipe.features(edges[: half_count + 1])


def test_all_negative_graph_has_indices_but_no_features():
    edges = pd.DataFrame({"source": ["a", "b"], "target": ["b", "c"], "weight": -1})
    graph = rpdlc.load_graph(edges, kind="undirected")
    assert rpdlc.similarity(graph, [("a", "c")], "rss")["rss"].to_pylist() == [0]
    with pytest.raises(rpdlc.InputError, match="need a positive link"):
        rpdlc.load_model("v6", registry=REGISTRY).on(graph).features([("a", "c")])


@pytest.mark.parametrize(
    "version", ["v1", "v2", "v4"], ids=["landmarks", "directed with times and signs", "low rank"]
)
def test_features_do_not_leak_labels_on_random_graph(version):
    rng = np.random.default_rng(0)
    edges, non_edges = (
        pd.DataFrame(rng.integers(1500, size=(count, 2)), columns=["source", "target"])
        for count in (15_000, 3000)
    )
    if version != "v1":
        edges["weight"] = rng.choice([-2, 1, 2, 3, 5], len(edges))
    if version == "v2":
        edges["time"] = 1_600_000_000 + np.arange(len(edges))
    model = rpdlc.load_model(version, registry=REGISTRY).on(edges)
    pairs = pd.concat([edges[::5][["source", "target"]], non_edges])
    table = model.features(pairs).to_pandas().query("status in ('linked', 'ok')")
    labels = table.pop("status") == "linked"
    columns = table.drop(columns=["source", "target"])
    classifier = HistGradientBoostingClassifier(max_iter=30, max_bins=63, random_state=0)
    folds = KFold(2, shuffle=True, random_state=0)
    scores = cross_val_predict(classifier, columns, labels, cv=folds, method="decision_function")
    assert roc_auc_score(labels, scores) == pytest.approx(0.5, abs=0.03)


def test_all_outputs_count_common_neighbors_by_positive_edges(scenario):
    model, graph = scenario.model, scenario.model.graph
    rows = model.recommend(top=3).to_pandas()
    pairs, common_counts = rows[["source", "target"]], rows["mutual"].tolist()
    columns = model.features(pairs).to_pydict()
    assert columns["cn"] == columns["pair_cn"] == common_counts
    assert rpdlc.similarity(graph, pairs, "cn")["cn"].to_pylist() == common_counts
    for row in rows[::40].itertuples():
        explanation = model.explain(row.source, row.target)
        assert explanation.indices["cn"] == explanation.mutual_count == row.mutual
        degrees = columns["source_degree"][row.Index], columns["target_degree"][row.Index]
        assert explanation.degrees == degrees
    if graph.weights is not None:
        unsigned_counts = rpdlc.similarity(graph.drop_weights(), pairs, "cn")["cn"].to_pylist()
        assert unsigned_counts != common_counts
        assert max(columns["weight_trust_distrust"]) > 0
