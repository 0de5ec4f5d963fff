"""Training and inference on directed and bipartite graphs."""

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rpdlc
from tests.training import build_local_recipe, compute_held_out_auc


@pytest.fixture(scope="module")
def follow_edges():
    """Users 0 to 239 mostly reciprocate each other's edges. Hubs from 900 on never do."""
    rng = np.random.default_rng(0)
    friendships = nx.relaxed_caveman_graph(30, 8, 0.3, seed=0).edges
    user_edges = {
        edge for u, v in friendships for edge in ((u, v), (v, u)) if u != v and rng.random() < 0.9
    }
    hub_edges = {(user, 900 + user // 40 + int(rng.integers(3))) for user in [*range(240)] * 2}
    return user_edges | hub_edges


@pytest.fixture(scope="module")
def directed_model(follow_edges, tmp_path_factory):
    graph = rpdlc.load_graph(sorted(follow_edges), kind="directed")
    return rpdlc.train(graph, registry=tmp_path_factory.mktemp("directed"))


@pytest.mark.parametrize("kind", ["directed", "bipartite"])
def test_auc_on_uniform_random_graph_is_at_chance(kind):
    graph = rpdlc.load_graph(np.random.default_rng(0).integers(900, size=(12_000, 2)), kind=kind)
    recipe = build_local_recipe(sampling={"max_positives": 6000})
    assert compute_held_out_auc(graph, recipe) == pytest.approx(0.5, abs=0.04)


def test_model_predicts_reciprocation_better_than_follow_back(directed_model):
    results = directed_model.manifest.results
    assert list(results) == ["local", "follow_back", "popularity", "ra"]
    local, follow_back = results["local"], results["follow_back"]
    assert local.auc_against_reversed > 0.75 > follow_back.auc_against_reversed
    assert local.recall_at_10 > follow_back.recall_at_10


@given(user=st.integers(0, 239), hub=st.integers(900, 907))
def test_directed_pairs_are_ordered(directed_model, follow_edges, user, hub):
    columns = directed_model.score_table([(user, hub), (hub, user)]).to_pydict()
    assert columns["status"] == ["linked" if (user, hub) in follow_edges else "ok", "ok"]
    assert columns["score"][0] != columns["score"][1]
    assert columns["score"][1] == pytest.approx(directed_model.score([(hub, user)])[0], abs=1e-6)


def test_recommendations_respect_direction_and_match_pair_scores(directed_model, follow_edges):
    rows = directed_model.recommend(range(240), top=3)
    pairs = [(int(row["source"]), int(row["target"])) for row in rows.to_pylist()]
    assert follow_edges.isdisjoint(pairs)
    assert rows["score"].to_numpy() == pytest.approx(directed_model.score(pairs), abs=1e-6)
    missing_reversals = {(v, u) for u, v in follow_edges if v < 900} - follow_edges
    assert len(missing_reversals & set(pairs)) > 0.8 * len(missing_reversals)


@pytest.mark.parametrize("is_reciprocated", [False, True])
def test_explain_removes_edge_but_keeps_its_reverse(directed_model, follow_edges, is_reciprocated):
    edge = min((u, v) for u, v in follow_edges if ((v, u) in follow_edges) == is_reciprocated)
    graph_without_edge = rpdlc.load_graph(sorted(follow_edges - {edge}), kind="directed")
    [expected] = directed_model.on(graph_without_edge).score([edge])
    assert directed_model.explain(*edge).score_if_missing == pytest.approx(expected, abs=1e-6)
