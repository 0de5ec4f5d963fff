import subprocess
import sys
from collections import Counter
from types import SimpleNamespace

import networkx as nx
import numpy as np
import onnxruntime
import pandas as pd
import pytest

import rpdlc
from rpdlc import wiring
from rpdlc.adapters.graphs.loading import add_node_tables
from rpdlc.domain.attributes.encoded import MISSING
from rpdlc.domain.attributes.encoded_graph import attach_encoded
from rpdlc.domain.config import SamplingConfig
from rpdlc.domain.evaluation import metrics
from rpdlc.domain.evaluation.cold_start import build_cold_start_split, select_cold_start_nodes
from rpdlc.domain.graph.pairs import Pairs
from rpdlc.domain.sampling.cold_start_folds import build_cold_start_folds, sample_cold_start_pairs
from rpdlc.domain.sampling.negative_sampling import sample_category_pairs
from rpdlc.domain.sampling.splits import hold_out_edges
from rpdlc.services import cold_start
from rpdlc.services.cold_start import encode_for_training
from rpdlc.services.export import build
from rpdlc.services.predictor import Predictor
from rpdlc.services.recipes.local import LocalRecipe
from rpdlc.services.train import fit_model

NODE_IDS = [f"p{person}" for person in range(400)]


def add_node_rows(model, rows):
    return model.on(add_node_tables(model.graph, pd.DataFrame(rows)))


def test_cold_start_nodes_have_no_observed_edge_in_training_or_evaluation(
    edge_table, node_table, monkeypatch
):
    class TrainingInterruptedError(Exception):
        """Carries the graph from which the training examples would be built."""

    def interrupt_training(self, model_config, graph, *_):
        raise TrainingInterruptedError(graph)

    graph = rpdlc.load_graph(edge_table, nodes=node_table)
    split = hold_out_edges(graph, 0)
    nodes = select_cold_start_nodes(split, 0)
    monkeypatch.setattr(LocalRecipe, "build_examples", interrupt_training)
    with pytest.raises(TrainingInterruptedError) as interruption:
        fit_model(split, LocalRecipe(), 0, wiring.build_dependencies("cpu"))
    cold_start_split = build_cold_start_split(split, nodes, 0)
    assert len(nodes) > 10
    assert graph.degrees[nodes].all()
    assert np.array_equal(graph.has_edges(cold_start_split.test_pairs), cold_start_split.labels)
    for observed in (interruption.value.args[0], cold_start_split.training_graph):
        assert not observed.degrees[nodes].any()
        assert not observed.has_edges(cold_start_split.test_pairs).any()


def test_uninformative_attributes_hold_out_few_edges_and_leak_none(monkeypatch):
    groups = pd.DataFrame({"id": range(1000), "group": [*"abcd"] * 250})
    split = hold_out_edges(rpdlc.load_graph(nx.gnm_random_graph(1000, 20_000, 0), nodes=groups), 0)
    graph, files = encode_for_training(split.training_graph, split, 0)
    monkeypatch.setattr(cold_start, "evaluate_cold_start", lambda split, *_: split)
    predictor = Predictor(
        LocalRecipe().build_model_config(graph), files, graph, wiring.build_dependencies("cpu")
    )
    monkeypatch.setattr(Predictor, "recommender", None)
    cold_start_split = cold_start.compute_cold_start_results(
        predictor.with_graph(split.training_graph), split, 0
    )
    assert 0.98 <= graph.edge_count / split.training_graph.edge_count < 1
    assert not graph.has_edges(cold_start_split.test_pairs).any()


@pytest.mark.parametrize("time", [None, "time"])
def test_every_cold_start_example_has_isolated_endpoint_in_its_fold(edge_table, node_table, time):
    graph = rpdlc.load_graph(edge_table.assign(time=range(900)), nodes=node_table, time=time)
    split = hold_out_edges(graph, 0)
    graph = encode_for_training(split.training_graph, split, 0)[0]
    config = SamplingConfig()
    rng = np.random.default_rng(0)
    positive_count = negative_weight = 0
    for build_fold in build_cold_start_folds(graph, config, rng):
        observed, held_out, full = build_fold()
        pairs, labels, offsets = sample_cold_start_pairs(full, observed, held_out, config, rng)
        min_degrees = np.minimum(observed.degrees[pairs.sources], observed.degrees[pairs.targets])
        assert not min_degrees.any()
        assert graph.has_edges(pairs[labels]).all()
        positive_count += labels.sum()
        negative_weight += np.exp(offsets[~labels]).sum()
    assert positive_count > 0
    assert negative_weight == pytest.approx(positive_count, rel=0.15)


def test_training_degrees_do_not_leak_cold_start_labels():
    graph = rpdlc.load_graph(nx.gnm_random_graph(3000, 9000, 0), nodes=np.eye(3000, 2))
    split = hold_out_edges(graph, 0)
    cold_start_split = build_cold_start_split(split, select_cold_start_nodes(split, 0), 0)
    pairs, labels = cold_start_split.test_pairs, cold_start_split.labels
    degrees = cold_start_split.training_graph.degrees[np.stack([pairs.sources, pairs.targets])]
    assert metrics.compute_auc(labels, (degrees == 0).sum(0).astype(float)) == 0.5
    assert metrics.compute_auc(labels, degrees.sum(0).astype(float)) == pytest.approx(0.5, abs=0.04)


def test_manifest_has_cold_start_metrics_with_two_baselines(attribute_model):
    results = attribute_model.manifest.newcomers.results
    assert list(results) == ["local", "popularity", "similarity"]
    assert results["popularity"].auc < 0.65
    assert min(results["local"].auc, results["similarity"].auc) > 0.85
    assert results["local"].recall_at_10 > 4 * results["popularity"].recall_at_10


def test_cold_start_expected_precision_matches_evaluated_precision(
    attribute_model, edge_table, node_table, tmp_path
):
    # A version is evaluated on about 20 cold-start nodes, so four seeds are pooled.
    graph = rpdlc.load_graph(edge_table, nodes=node_table)
    models = [rpdlc.train(graph, registry=tmp_path, seed=seed) for seed in (1, 2, 3)]
    teams = [f"team {number}" for number in range(20)]
    predicted, evaluated = [], []
    for model in (*models, attribute_model):
        extended = add_node_rows(model, {"id": teams, "team": teams})
        rows = extended.recommend(teams)
        predicted.append(np.mean(rows["expected_precision"]))
        evaluated.append(extended.manifest.newcomers.results["local"].precision_at_10)
    assert np.mean(predicted) == pytest.approx(np.mean(evaluated), rel=0.35)
    top_row = max(rows.to_pylist(), key=lambda row: row["score"])
    explanation = extended.explain(top_row["source"], top_row["target"])
    assert explanation.expected_precision == pytest.approx(top_row["expected_precision"], abs=1e-4)


def test_category_sampling_probability_matches_frequency():
    graph = rpdlc.load_graph(nx.gnm_random_graph(14, 20, 0))
    codes = np.array(
        [[node % 3 if node else MISSING, 3 + node % 2] for node in range(14)], np.int32
    )
    graph = attach_encoded(graph, SimpleNamespace(codes=codes))
    all_pairs = Pairs.from_product(np.arange(14), np.arange(14))
    all_pairs = all_pairs[all_pairs.sources < all_pairs.targets]
    all_keys = graph.kind.compute_keys(all_pairs).tolist()
    samples = sample_category_pairs(graph, np.arange(14) < 5, 200_000, np.random.default_rng(0))
    assert len(samples) == 2
    for sample in samples:
        counts = Counter(graph.kind.compute_keys(sample.pairs).tolist())
        frequencies = [counts[key] / len(sample.pairs) for key in all_keys]
        assert frequencies == pytest.approx(sample.compute_probability(all_pairs), abs=2e-3)


def test_node_without_edges_is_scored_and_recommended_only_with_attributes(attribute_model):
    rows = attribute_model.score_table([("listed", "p3"), ("listed", "p4"), ("blank", "p3")])
    assert rows["status"].to_pylist() == ["ok", "ok", "isolated"]
    assert rows["score"][0].as_py() > rows["score"][1].as_py()
    new_node = {"id": ["new"], "team": ["team 3"], "bio": ["t3x1 t3x2 w1"]}
    extended = add_node_rows(attribute_model, new_node)
    assert "new" in extended.recommend(NODE_IDS[3::20], top=30)["target"].to_pylist()


def test_node_added_after_training_scores_like_listed_node_and_changes_no_score(attribute_model):
    new_nodes = {"id": ["new", "other"], "team": ["Team 3", "Team 99"]}
    extended = add_node_rows(attribute_model, new_nodes)
    new_scores = extended.score([("new", target) for target in NODE_IDS])
    listed_scores = extended.score([("listed", target) for target in NODE_IDS])
    assert np.array_equal(new_scores, listed_scores, equal_nan=True)
    pairs = [("p0", target) for target in NODE_IDS]
    expected = attribute_model.score(pairs)
    assert extended.score(pairs) == pytest.approx(expected, abs=1e-6, nan_ok=True)
    ids = extended.graph.ids
    top_pairs = extended._predictor.recommender.recommend(ids.require(["new"]), 8).pairs
    reasons = [extended.explain("new", ids[node]).reason for node in top_pairs.targets]
    assert reasons == ["both have team: Team 3"] * 8
    assert extended.explain("new", "p4").reason.startswith("popularity")


def test_graph_without_attributes_uses_stored_attributes(attribute_model, edge_table):
    pairs = [("p0", target) for target in edge_table["source"][:50]]
    scores = attribute_model.on(edge_table).score(pairs)
    assert scores == pytest.approx(attribute_model.score(pairs), abs=1e-4, nan_ok=True)


def test_version_trained_without_attributes_ignores_them(model, attribute_model):
    rows = {"id": ["alone", "p1", "p50"], "team": ["a", "a", "b"]}
    pairs = [("alone", "p1"), ("p1", "p50")]
    assert add_node_rows(model, rows).score_table(pairs) == model.score_table(pairs)
    status = model.on(attribute_model.graph).score_table([("listed", "p3")])["status"]
    assert status.to_pylist() == ["isolated"]


def test_scoring_does_not_import_scikit_learn(attribute_registry):
    code = (
        f"import sys, rpdlc; model = rpdlc.load_model(registry={str(attribute_registry)!r}); "
        "print(model.on([('p1', 'x'), ('x', 'p2')]).score([('p1', 'p2')])[0] > 0, "
        "model.score([('listed', 'p3')])[0] > 0, 'sklearn' in sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert output.split() == ["True", "True", "False"]


@pytest.mark.parametrize("has_student", [False, True])
def test_export_scores_cold_start_nodes(attribute_model, tmp_path, monkeypatch, has_student):
    path = tmp_path / "model.onnx"
    if has_student:
        monkeypatch.setattr(build, "_MAX_EXHAUSTIVE_PAIRS", 0)
        monkeypatch.setattr(build, "_MAX_EXAMPLES", 20_000)
    attribute_model.export(path, max_mb=0.42 if has_student else None)
    pairs = [*(("listed", target) for target in NODE_IDS), ("blank", "p3")]
    inputs = dict(zip(("source", "target"), np.array(pairs, object).T, strict=True))
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    scores, is_exact = session.run(None, inputs)
    expected = attribute_model.score(pairs)
    assert is_exact[:-1].all() != has_student
    assert scores[is_exact] == pytest.approx(expected[is_exact], abs=1e-4)
    assert np.isnan(scores[-1])
    assert np.abs(scores - expected)[:-1].mean() < 0.05
    assert "attributes" in session.get_modelmeta().description


def test_signed_temporal_bipartite_model_recommends_for_new_users_and_items(tmp_path):
    rng = np.random.default_rng(0)
    times = np.arange(1500)
    users = rng.integers(20 + times // 5)
    items = rng.integers(12, size=1500) * 5 + users % 5
    edges = {"user": users, "item": items, "time": times, "weight": np.where(times % 9, 1, -1)}
    nodes = {
        "source": pd.DataFrame({"id": range(330), "town": [*"abcde"] * 66}),
        "target": pd.DataFrame({"id": range(60), "genre": [*"vwxyz"] * 12}),
    }
    graph = rpdlc.load_graph(pd.DataFrame(edges), time="time", nodes=nodes)
    model = rpdlc.train(graph, registry=tmp_path, device="cpu")
    assert model.manifest.newcomers.results["local"].auc > 0.8

    with_new_user = add_node_rows(model, {"id": [999], "town": ["c"]})
    ids = with_new_user.graph.ids
    sources = ids.require(["999"], "source")
    top_pairs = with_new_user._predictor.recommender.recommend(sources, 8).pairs
    assert [int(ids[item]) % 5 for item in top_pairs.targets] == [2] * 8

    with_new_item = add_node_rows(model, {"id": [999], "genre": ["x"]})
    assert "999" in with_new_item.recommend(2, top=15)["target"].cast("string").to_pylist()


def test_ambiguous_date_of_new_node_is_rejected(edge_table, node_table, tmp_path):
    joined = pd.to_datetime(18_000 + 90 * (np.arange(400) % 20), unit="D").strftime("%d/%m/%Y")
    graph = rpdlc.load_graph(edge_table, nodes=node_table[["id"]].assign(joined=joined))
    model = rpdlc.train(graph, registry=tmp_path)

    def score_new_node(date):
        rows = pd.DataFrame({"id": ["new"], "joined": [date]})
        return model.with_nodes(rows).score([("new", "p1")])[0]

    expected = score_new_node("2021-04-13")
    assert score_new_node("13/04/2021") == expected != score_new_node("2019-04-13")
    with pytest.raises(rpdlc.InputError, match="'joined': '03/04/2021' can be read two ways"):
        score_new_node("03/04/2021")
