"""Columns that were computed from the edges are ignored, under any name."""

from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import rpdlc

CASES = Path(__file__).parents[2] / "data" / "cases"
RANDOM_GRAPH = nx.gnm_random_graph(400, 1200, seed=0)


def run_louvain(graph):
    return nx.community.louvain_communities(graph, seed=0)


def label_communities(graph, detect_communities=run_louvain):
    communities = detect_communities(graph)
    return {node: label for label, members in enumerate(communities) for node in members}


def build_table(**columns):
    series = {name: pd.Series(values) for name, values in columns.items()}
    return pd.DataFrame(series).rename_axis("id")


@pytest.mark.parametrize(
    "compute_column",
    [
        label_communities,
        lambda graph: {node: f"team {label}" for node, label in label_communities(graph).items()},
        lambda graph: label_communities(graph, nx.community.greedy_modularity_communities),
        lambda graph: dict(graph.degree),
        lambda graph: {node: 10 + np.log1p(degree) for node, degree in graph.degree},
        nx.pagerank,
        nx.clustering,
        nx.core_number,
        nx.closeness_centrality,
        lambda graph: {
            node: list(position)
            for node, position in nx.spring_layout(graph, iterations=300, seed=0).items()
        },
    ],
)
def test_derived_values_are_ignored_unless_named(compute_column):
    nodes = build_table(score=compute_column(RANDOM_GRAPH), town=[*"abcd"] * 100)
    graph = rpdlc.load_graph(RANDOM_GRAPH, nodes=nodes)
    assert list(graph.attributes) == ["town"]
    assert "left out: score (" in str(graph.report)
    graph = rpdlc.load_graph(RANDOM_GRAPH, nodes=nodes, attributes="score")
    assert list(graph.attributes) == ["score"]


def test_graph_attributes_and_later_tables_are_filtered_the_same_way():
    labels = label_communities(RANDOM_GRAPH)
    labeled = RANDOM_GRAPH.copy()
    nx.set_node_attributes(labeled, labels, "group")
    assert not rpdlc.load_graph(labeled).attributes
    loaded = rpdlc.load_graph(RANDOM_GRAPH)
    assert not rpdlc.load_graph(loaded, nodes=build_table(group=labels)).attributes


@pytest.mark.parametrize("group_count", [2, 5, 20])
@pytest.mark.parametrize("homophily", [0.0, 0.4, 0.6, 0.9, 1.0])
def test_attributes_that_cause_edges_are_kept(group_count, homophily):
    rng = np.random.default_rng(0)
    edges = rng.integers(600, size=(1800, 2))
    within_group = edges[: int(1800 * homophily)]  # a view
    within_group[:, 1] += within_group[:, 0] % group_count - within_group[:, 1] % group_count
    nodes = build_table(group=np.arange(600) % group_count, age=rng.integers(18, 80, 600))
    assert list(rpdlc.load_graph(edges, nodes=nodes).attributes) == ["group", "age"]


def test_coordinates_that_cause_edges_are_kept():
    graph = nx.random_geometric_graph(400, 0.08, seed=0)
    nodes = build_table(location=nx.get_node_attributes(graph, "pos"))
    assert list(rpdlc.load_graph(list(graph.edges), nodes=nodes).attributes) == ["location"]


def test_visual_attribute_names_are_ignored_only_with_layout_columns():
    edges = [(0, 1), (1, 2)]
    nodes = build_table(height=[1.7, 1.8, 1.6], label=[*"aab"], degree=["PhD", "BSc", "PhD"])
    assert list(rpdlc.load_graph(edges, nodes=nodes).attributes) == ["height", "label", "degree"]
    with_layout = nodes.assign(X=0.5, Y=1.5, pageRankScore=0.3, community=[1, 1, 2])
    assert list(rpdlc.load_graph(edges, nodes=with_layout).attributes) == ["degree"]


def test_gephi_case_has_chance_auc(cli):
    arguments = ("--dataset", CASES / "random-graph.csv", "--nodes", CASES / "nodes-from-gephi.csv")
    outcome = cli("train", *arguments, "--json")
    assert "left out: degree (link statistic), modularity_class (link statistic)" in outcome.stderr
    assert outcome.json["results"]["local"]["auc"] == pytest.approx(0.5, abs=0.06)


def test_community_labels_on_a_random_graph_give_chance_auc():
    # With 1,000 test edges, the standard error of the AUC is 0.013.
    graph = nx.gnm_random_graph(2500, 10_000, seed=0)
    nodes = build_table(segment=label_communities(graph))
    result = rpdlc.evaluate(graph, "local", nodes=nodes, device="cpu").results["local"]
    assert result.auc == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize("seed", range(3))
def test_real_groups_are_retained_when_hubs_exhaust_them(seed):
    rng = np.random.default_rng(seed)
    teams, weights = rng.integers(150, size=6000), np.minimum(rng.pareto(1.5, 6000) + 1, 60)
    groups = [np.arange(6000), *(np.flatnonzero(teams == team) for team in range(150))]
    edges = [
        rng.choice(group, (3 * len(group), 2), p=weights[group] / weights[group].sum())
        for group in groups
    ]
    nodes = pd.DataFrame({"id": range(6000), "team": [f"team {team}" for team in teams]})
    graph = rpdlc.load_graph(np.concatenate(edges), nodes=nodes, kind="undirected")
    assert list(graph.attributes) == ["team"]
