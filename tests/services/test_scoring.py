"""Scoring of pairs: invariances, statuses, hidden edges and argument errors."""

from concurrent.futures import ThreadPoolExecutor

import attrs
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rpdlc
from rpdlc.adapters.onnx.runtime import open_network
from rpdlc.domain.compute.parallel import limit_threads
from rpdlc.domain.graph.random_sampling import hash_to_unit_interval
from tests.graphs import to_tuples

NODE_IDS = st.integers(0, 539).map("p{}".format)


@pytest.fixture(scope="module")
def random_pairs():
    return [(f"p{u}", f"p{v}") for u, v in np.random.default_rng(0).integers(540, size=(6000, 2))]


def are_close(actual, expected):
    return np.allclose(actual, expected, rtol=0, atol=1e-6, equal_nan=True)


@given(pairs=st.lists(st.tuples(NODE_IDS, NODE_IDS), max_size=20))
def test_scores_are_invariant_to_id_order_row_order_and_batching(model_of_each_recipe, pairs):
    scores = model_of_each_recipe.score(pairs)
    assert len(scores) == len(pairs)
    assert are_close(scores, model_of_each_recipe.score((v, u) for u, v in reversed(pairs))[::-1])
    assert are_close(scores, [model_of_each_recipe.score([pair])[0] for pair in pairs])


def test_scores_are_invariant_to_thread_count_under_concurrent_calls(
    model_of_each_recipe, random_pairs
):
    def score_with_threads(thread_count):
        with limit_threads(thread_count):
            return model_of_each_recipe.score(random_pairs)

    with ThreadPoolExecutor(4) as pool:
        for scores in pool.map(score_with_threads, [1, 2, 3, 5]):
            assert are_close(scores, score_with_threads(1))


def test_score_table_reports_each_status(model_of_each_recipe, people):
    edge = next(iter(people.edges))
    pairs = [("p1", "Zoë"), edge, ("p1", "nobody"), ("p1", None), ("p1", "alone"), ("p1", "p1")]
    columns = model_of_each_recipe.score_table(pairs).to_pydict()
    assert columns["status"] == ["ok", "linked", "unknown", "unknown", "isolated", "self"]
    assert 0 < columns["score"][0] < 1
    assert columns["score"][1:] == [1, None, None, None, None]


def test_score_table_passes_through_other_columns(model):
    frame = pd.DataFrame({"score": [0.5], "Target": [" p9 "], "SOURCE": ["p1"], "n": [3]})
    [row] = model.score_table(frame).to_pylist()
    assert row == {
        "source": "p1",
        "target": "p9",
        "score": model.score([("p1", "p9")])[0],
        "status": "ok",
        "input_score": 0.5,
        "n": 3,
    }


def test_relabeling_nodes_preserves_counts_and_nearly_preserves_scores(model, people, random_pairs):
    """Ids break ties between heat map columns, and set the order of PageRank's forward pushes."""
    new_ids = dict(zip(people, np.random.default_rng(0).permutation(list(people)), strict=True))
    relabeled_model = model.on(nx.relabel_nodes(people, new_ids))
    pairs = np.array(random_pairs)
    pairs = pairs[np.equal(model.score_table(pairs)["status"].to_numpy(), "ok")]
    relabeled_pairs = np.vectorize(new_ids.get)(pairs)
    inputs = model.network_inputs(pairs)
    relabeled_inputs = relabeled_model.network_inputs(relabeled_pairs)
    assert not np.array_equal(inputs["heat_map"], relabeled_inputs["heat_map"])
    order_dependent_features = ("walk", "walk_to_neighbours", "distance", "source_horizon")
    feature_differences = np.abs(relabeled_inputs["summary"] - inputs["summary"])
    for index, name in enumerate(model.manifest.features["summary"]):
        if name not in order_dependent_features:
            assert feature_differences[:, index].max() < 1e-4, name
    score_differences = np.abs(relabeled_model.score(relabeled_pairs) - model.score(pairs))
    assert score_differences.mean() < 0.002
    assert score_differences.max() < 0.05


def test_updated_graph_changes_scores_without_retraining(model, people):
    updated_graph = people.copy()
    updated_graph.add_edges_from(("alone", neighbor) for neighbor in people["p1"])
    assert model.on(updated_graph).score([("alone", "p1")])[0] > 0.5


def test_paper_recipe_rejects_graph_without_its_influence_nodes(registry):
    with pytest.raises(rpdlc.InputError, match=r"influence node .*, which the graph lacks"):
        rpdlc.load_model("v2", registry=registry, graph="lesmis").score([("Cosette", "Babet")])


def test_hidden_edge_is_scored_on_graph_without_its_fold(model):
    graph = model.graph
    edges = [(graph.ids[u], graph.ids[v]) for u, v in to_tuples(graph.edges)]
    fold_rows = np.flatnonzero(hash_to_unit_interval(graph.edges.pack(), 0) < 0.1)
    scores = model.score(edges, hide_links=True)
    expected = model.on(graph.remove_edges(fold_rows)).score(edges[row] for row in fold_rows)
    assert are_close(scores[fold_rows], expected)
    assert are_close(scores[7], model.score([edges[7]], hide_links=True))
    assert 0.5 < np.nanmedian(scores) < 1


@pytest.mark.parametrize("pairs", [("p1", "p2"), [("p1",)], [("p1", "p2"), ("p1",)], 7])
def test_malformed_pairs_are_rejected(model, pairs):
    with pytest.raises(rpdlc.InputError):
        model.score(pairs)


def test_source_and_target_select_pair_columns(model):
    frame = pd.DataFrame({"x": ["p2"], "y": ["p1"], "z": ["p50"]})
    assert model.score(frame, source="y", target=3) == model.score([("p1", "p50")])
    table = rpdlc.similarity(model.graph, frame, "cn", source="z", target="x")
    assert table["source"][0].as_py() == "p50"


@pytest.mark.parametrize(
    ("call_api", "argument"),
    [
        (lambda model: model.recommend(top=0), "`top`"),
        (lambda model: model.export("model.onnx", max_mb=0.01), "`max_mb`"),
        (lambda model: model.score([("p1", "p2")], source="who"), "`source`"),
        (lambda model: rpdlc.train(model.graph, influence=3), "`influence`"),
        (lambda model: rpdlc.similarity(model.graph, [("p1", "p2")], "balance"), "`weight`"),
    ],
)
def test_error_names_python_argument_instead_of_flag(model, call_api, argument):
    with pytest.raises(rpdlc.InputError, match=argument) as raised:
        call_api(model)
    assert "--" not in str(raised.value)


def test_early_exit_scores_are_symmetric_and_match_raw_network(model):
    settings = {**model.manifest.settings, "screen_threshold": -3.0, "second_threshold": 1.0}
    cascade = rpdlc.Model.from_files(attrs.evolve(model.manifest, settings=settings), model.files())
    non_edges = model.graph.sample_non_edges(4000, np.random.default_rng(0))
    pairs = [(model.graph.ids[u], model.graph.ids[v]) for u, v in to_tuples(non_edges)]
    inputs = cascade.network_inputs(pairs)
    scores = cascade.score(pairs)
    # The sample has pairs for which the second stage computes no, one and both orientations.
    orientation_weights = set(map(tuple, inputs["screen"][:, 1].reshape(-1, 2)))
    assert orientation_weights >= {(0, 0), (2, 0), (0, 2), (1, 1)}
    logits = open_network(model.files()["network.onnx"])(inputs).reshape(-1, 2).mean(axis=1)
    assert scores == pytest.approx(1 / (1 + np.exp(-logits)), abs=1e-5)
    assert scores == pytest.approx(cascade.score([(v, u) for u, v in pairs]), abs=1e-6)
    rows = cascade.recommend(["p1", "p2"], top=50)
    assert rows["score"].to_numpy() == pytest.approx(cascade.score(rows), abs=1e-6)
