"""Recommendations, their reasons, and explanations of pairs."""

import re

import networkx as nx
import numpy as np
import pytest

import rpdlc
from rpdlc.domain.config import get_default_budget
from rpdlc.domain.explanation.reasons import Reasons
from rpdlc.domain.features.context import FeatureContext
from rpdlc.domain.graph.pairs import Pairs
from tests.graphs import generate_event_log, to_tuples


def test_recommendations_are_highest_scoring_non_neighbors(model, people):
    rows = model.recommend(["p40", "p3"], top=5).to_pylist()
    assert [(row["source"], row["rank"]) for row in rows] == [
        (source, rank) for source in ("p40", "p3") for rank in range(1, 6)
    ]
    candidates = [node for node in nx.non_neighbors(people, "p40") if people[node]]
    negated_scores = -model.score(("p40", target) for target in candidates)
    expected = sorted(zip(negated_scores, candidates, strict=True))[:5]
    assert [row["target"] for row in rows[:5]] == [target for _, target in expected]
    assert [row["score"] for row in rows[:5]] == pytest.approx(
        [-negated_score for negated_score, _ in expected], abs=1e-6
    )


def test_every_node_gets_ten_recommendations_with_common_neighbors(model_of_each_recipe, people):
    rows = model_of_each_recipe.recommend().to_pylist()
    assert len({(row["source"], row["target"]) for row in rows}) == len(rows) == 10 * len(people)
    for row in rows:
        common_neighbors = nx.common_neighbors(people, row["source"], row["target"])
        assert row["target"] not in {row["source"], "alone", *people[row["source"]]}
        assert row["mutual"] == len(common_neighbors)
        assert row["via"] == min(
            common_neighbors, key=lambda node: (people.degree[node], node), default=None
        )


def test_expected_precision_is_monotonic_in_score(model):
    rows = model.recommend().drop_null().sort_by("score")
    precisions = rows["expected_precision"].to_numpy()
    assert (np.diff(precisions) >= -1e-12).all()
    assert 0 <= precisions[0] < precisions[-1] <= 1


def test_isolated_node_gets_highest_degree_targets_without_scores(model, people):
    columns = model.recommend("alone", top=3).to_pydict()
    assert columns["target"] == sorted(people, key=lambda node: (-people.degree[node], node))[:3]
    assert columns["score"] == columns["expected_precision"] == [None] * 3


def test_ties_are_broken_by_id_and_fully_connected_node_gets_no_rows(model):
    star_model = model.on(nx.star_graph(6))
    assert star_model.recommend(3, top=99)["target"].to_pylist() == [1, 2, 4, 5, 6]
    assert len(star_model.recommend(0)) == len(star_model.recommend([])) == 0


def test_error_names_unknown_node(model):
    with pytest.raises(rpdlc.InputError, match="no node 'nobody'"):
        model.recommend("nobody")


def test_explanation_has_score_common_neighbors_and_effects(model, people):
    [row] = model.recommend("p3", top=1).to_pylist()
    explanation = model.explain("p3", row["target"])
    common_neighbors = explanation.mutual
    assert explanation.score == pytest.approx(row["score"], abs=1e-6)
    assert set(common_neighbors) == nx.common_neighbors(people, "p3", row["target"])
    assert explanation.indices["cn"] == len(common_neighbors)
    assert set(explanation.heat_maps[0].columns[: len(common_neighbors)]) == set(common_neighbors)
    assert sum(effect.logit_change for effect in explanation.effects) > 0


def test_explanation_of_distant_pair_has_shortest_path(model_of_each_recipe, people):
    distances = nx.shortest_path_length(people, "p3")
    target = next(node for node, distance in distances.items() if distance == 4)
    path = model_of_each_recipe.explain("p3", target).path
    assert (path[0], path[-1], len(path)) == ("p3", target, 5)
    assert nx.is_path(people, path)
    assert model_of_each_recipe.explain("p3", "Zoë").path == ()


def test_edge_is_explained_as_if_missing(model, people):
    edge = ("p3", next(iter(people["p3"])))
    explanation = model.explain(*edge)
    [expected] = model.on(nx.restricted_view(people, [], [edge])).score([edge])
    assert (explanation.status, explanation.score) == ("linked", 1)
    assert explanation.score_if_missing == pytest.approx(expected)


def test_explanation_with_isolated_node_has_no_score(model):
    explanation = model.explain("p3", "alone")
    assert (explanation.status, explanation.score, explanation.effects) == ("isolated", None, ())


@pytest.mark.parametrize("kind", ["undirected", "directed", "bipartite"])
def test_every_reason_is_consistent_with_graph(kind):
    events = generate_event_log(rows=330)
    if kind == "bipartite":
        events = events.assign(b=events["b"] + "!")  # so that the sides share no id
    graph = rpdlc.load_graph(events, time="when", kind=kind)
    directed = nx.DiGraph(to_tuples(graph.positive_subgraph.edges))
    directed.add_nodes_from(range(graph.node_count))
    undirected = directed.to_undirected()
    node_by_id = {graph.ids[node]: node for node in range(graph.node_count)}
    non_edges = graph.sample_non_edges(1500, np.random.default_rng(0))
    reversed_edges = graph.edges.reverse()
    pairs = Pairs.concatenate([non_edges, reversed_edges[graph.are_non_edges(reversed_edges)]])
    pairs = pairs.group_by_source()[0]
    reasons = Reasons(FeatureContext(graph, get_default_budget(1)), pairs).format_text().to_pylist()

    templates = set()
    for (source, target), reason in zip(to_tuples(pairs), reasons, strict=True):
        cited_nodes = [node_by_id[node_id] for node_id in re.findall(r"p\d+!?", reason)]
        # A template is identified by its first words before any id, and by its number of ids.
        first_words = " ".join(reason.split()[:3]).split(" p")[0]
        template = (first_words, len(cited_nodes))
        templates.add(template)
        common_neighbors = nx.common_neighbors(undirected, source, target)
        if kind == "directed" and directed.has_edge(target, source):
            assert reason == f"already followed by {graph.ids[target]}"
        elif common_neighbors:
            assert template == ("both are linked", 1)
            min_degree = min(undirected.degree[node] for node in common_neighbors)
            assert undirected.degree[cited_nodes[0]] == min_degree
            assert len(common_neighbors) == 1 or f"and {len(common_neighbors) - 1} other" in reason
        elif len(cited_nodes) == 2:
            degree_products = {
                (u, v): undirected.degree[u] * undirected.degree[v]
                for u in undirected[source]
                for v in undirected[target]
                if v in undirected[u]
            }
            assert degree_products[tuple(cited_nodes)] == min(degree_products.values())
        elif "several links" in reason:
            distances = nx.shortest_path_length(undirected, cited_nodes[0])
            pair_distance = nx.shortest_path_length(undirected, source, target)
            assert distances[source] + distances[target] == pair_distance > 3
        else:
            assert cited_nodes == [target]
            assert (
                "recent" in reason or nx.shortest_path_length(undirected, source).get(target, 9) > 8
            )
    assert len(templates) >= 3


def test_explanation_agrees_with_recommendation(model):
    [row] = model.recommend("p3", top=1).to_pylist()
    explanation = model.explain("p3", row["target"])
    assert explanation.expected_precision == pytest.approx(row["expected_precision"], abs=1e-5)
    assert f"{100 * explanation.expected_precision:.2g}%" in explanation.sentence
    assert explanation.reason == row["reason"]
    assert explanation.paths[0] == ("p3", row["via"], row["target"])
