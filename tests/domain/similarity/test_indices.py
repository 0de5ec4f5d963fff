from math import inf, log, prod, sqrt

import igraph
import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rpdlc
from rpdlc.domain.ranking.index_scorer import IndexScorer
from rpdlc.domain.similarity import inverse
from rpdlc.domain.similarity.catalog import INDICES, parse_index
from tests.graphs import list_ordered_pairs, small_graphs, to_pairs


def compute_index(graph, metric, pairs=None):
    loaded = rpdlc.load_graph(graph, time="time") if metric.startswith("recent") else graph
    return rpdlc.similarity(loaded, pairs or list_ordered_pairs(graph), metric)[metric].to_pylist()


def to_dense(graph):
    return nx.to_numpy_array(graph, weight=None)


def build_set_oracle(formula):
    def compute_value(graph, x, y):
        common_count = len(set(graph[x]) & set(graph[y]))
        return common_count and formula(common_count, len(graph[x]), len(graph[y]))

    return compute_value


def list_simple_paths(graph, x, y, max_length):
    return list(nx.all_simple_edge_paths(graph, x, y, max_length))


def hitting_time(graph, x, y):
    """Solve h = 1 + P h on the nodes other than y, where P is the transition matrix."""
    if not nx.has_path(graph, x, y):
        return inf
    transient_nodes = sorted(nx.node_connected_component(graph, y) - {y})
    transitions = to_dense(graph)[np.ix_(transient_nodes, transient_nodes)] / np.array(
        [[len(graph[node])] for node in transient_nodes]
    )
    return np.linalg.solve(
        np.eye(len(transient_nodes)) - transitions, np.ones(len(transient_nodes))
    )[transient_nodes.index(x)]


def commute_time(graph, x, y):
    component = graph.subgraph(nx.node_connected_component(graph, x))
    return (
        2 * len(component.edges) * nx.resistance_distance(component, x, y)
        if y in component
        else inf
    )


def katz(graph, x, y):
    beta = 0.5 / np.linalg.eigvalsh(to_dense(graph)).max()
    return np.linalg.inv(np.eye(len(graph)) - beta * to_dense(graph))[x, y]


def random_walk_with_restart(graph, x, y):
    igraph_graph = igraph.Graph(len(graph), list(graph.edges))
    return sum(
        igraph_graph.personalized_pagerank(target, damping=0.85, reset_vertices=source)
        for source, target in [(x, y), (y, x)]
    )


def relation_strength(graph, x, y, max_length):
    def get_transition_probability(u, v):
        return graph[u][v]["weight"] / graph.degree(u, "weight")

    return sum(
        prod(get_transition_probability(*edge) for edge in path)
        for path in list_simple_paths(graph, x, y, max_length)
    )


def friendlink(graph, x, y):
    lengths = [len(path) for path in list_simple_paths(graph, x, y, 3) if len(path) > 1]
    return sum(
        1 / (length - 1) / prod(len(graph) - j for j in range(2, length + 1)) for length in lengths
    )


def simrank(graph, x, y):
    if "simrank" not in graph.graph:
        transitions = to_dense(graph) / np.maximum(to_dense(graph).sum(0), 1)
        similarities = np.eye(len(graph))
        for _ in range(100):
            similarities = 0.8 * transitions.T @ similarities @ transitions
            np.fill_diagonal(similarities, 1)
        graph.graph["simrank"] = similarities
    return graph.graph["simrank"][x, y]


def wrap_networkx_index(function):
    return lambda graph, x, y: next(iter(function(graph, [(x, y)])))[2]


ORACLES = {
    "cn": lambda graph, x, y: len(nx.common_neighbors(graph, x, y)),
    "jc": wrap_networkx_index(nx.jaccard_coefficient),
    "aa": wrap_networkx_index(nx.adamic_adar_index),
    "ra": wrap_networkx_index(nx.resource_allocation_index),
    "pa": wrap_networkx_index(nx.preferential_attachment),
    "popularity": lambda graph, x, y: len(graph[y]),
    "recent:half_life=0.5": lambda graph, x, y: sum(
        0.25 ** np.mean([time > graph[y][z]["time"] for *_, time in graph.edges(data="time")])
        for z in graph[y]
    ),
    "follow_back": lambda graph, x, y: (
        graph.has_edge(y, x) + 1 - 1 / (1 + ORACLES["ra"](graph, x, y))
    ),
    "si": build_set_oracle(lambda cn, kx, ky: 2 * cn / (kx + ky)),
    "scs": build_set_oracle(lambda cn, kx, ky: cn / sqrt(kx * ky)),
    "hp": build_set_oracle(lambda cn, kx, ky: cn / min(kx, ky)),
    "hd": build_set_oracle(lambda cn, kx, ky: cn / max(kx, ky)),
    "lhn": build_set_oracle(lambda cn, kx, ky: cn / kx / ky),
    "pd": build_set_oracle(lambda cn, kx, ky: cn / (kx * ky) ** 0.25),
    "lp": lambda graph, x, y: (
        to_dense(graph) @ to_dense(graph) @ (np.eye(len(graph)) + 0.001 * to_dense(graph))
    )[x, y],
    "l3": lambda graph, x, y: sum(
        1 / sqrt(len(graph[u]) * len(graph[v])) for u in graph[x] for v in graph[y] if v in graph[u]
    ),
    "katz": katz,
    "friendlink": friendlink,
    "rss": lambda graph, x, y: relation_strength(graph, x, y, 2),
    "rss:length=3": lambda graph, x, y: relation_strength(graph, x, y, 3),
    "ht": hitting_time,
    "act": commute_time,
    "simrank": simrank,
    "rwr": random_walk_with_restart,
    "weak_ties": lambda graph, x, y: sum(
        nx.degree_centrality(graph)[z] ** -0.5 for z in nx.common_neighbors(graph, x, y)
    ),
    "balance": lambda graph, x, y: sum(
        np.sign(graph[x][z]["weight"] * graph[z][y]["weight"])
        for z in nx.common_neighbors(graph, x, y)
    ),
    "homophily": lambda graph, x, y: (
        sum(graph.nodes[x][key] == graph.nodes[y][key] != "" for key in ("town", "job")) / 2
    ),
}


def test_every_index_has_oracle_and_known_values():
    assert set(INDICES) == {metric.split(":")[0] for metric in ORACLES}
    assert set(INDICES) == set(KNOWN_VALUES)


@pytest.mark.parametrize("metric", ORACLES)
@given(graph=small_graphs(7), random=st.randoms(use_true_random=False))
def test_index_matches_oracle(metric, graph, random):
    for _, _, data in graph.edges(data=True):
        data["weight"] = random.choice([-2, 1, 3] if metric == "balance" else [0.5, 1, 3])
        data["time"] = random.choice([10, 20, 45])
    for data in graph.nodes.values():
        data.update(town=random.choice(["x", "y", ""]), job=random.choice(["x", "y"]))
    expected = [ORACLES[metric](graph, *pair) for pair in list_ordered_pairs(graph)]
    assert compute_index(graph, metric) == pytest.approx(
        expected, abs=1e-5 if metric == "simrank" else 1e-9
    )


@pytest.mark.parametrize("metric", [name for name in INDICES if name != "balance"])
def test_index_ignores_negative_edges(metric):
    signed = nx.karate_club_graph()
    for index, (_, _, data) in enumerate(signed.edges(data=True)):
        data.update(weight=-1 if index % 4 == 0 else data["weight"], time=index)
    positive = signed.copy()
    positive.remove_edges_from(list(signed.edges)[::4])
    assert compute_index(signed, metric) == pytest.approx(compute_index(positive, metric))


def test_baseline_ignores_negative_edges():
    edges = [("a", "foe", -1), ("foe", "b", 1), ("a", "friend", 1), ("friend", "c", 1)]
    signed = nx.Graph((source, target, {"weight": weight}) for source, target, weight in edges)
    graph = rpdlc.load_graph(signed, kind="undirected")
    a, b, c = graph.ids.require(["a", "b", "c"])
    scores = IndexScorer(INDICES["cn"], graph).score_pairs(to_pairs([(a, b), (a, c)]))
    assert scores.tolist() == [0, 1]


# The values for the endpoints of the path 0-1-2, two leaves of a 3-star and two nodes of K4.
KNOWN_VALUES = {
    "cn": (1, 1, 2),
    "jc": (1, 1, 1 / 2),
    "si": (1, 1, 2 / 3),
    "scs": (1, 1, 2 / 3),
    "hp": (1, 1, 2 / 3),
    "hd": (1, 1, 2 / 3),
    "lhn": (1, 1, 2 / 9),
    "pd": (1, 1, 2 / sqrt(3)),
    "aa": (1 / log(2), 1 / log(3), 2 / log(3)),
    "pa": (1, 1, 9),
    "popularity": (1, 1, 3),
    "recent": (1, 1, 3),
    "follow_back": (1 / 3, 1 / 4, 7 / 5),
    "ra": (1 / 2, 1 / 3, 2 / 3),
    "lp": (1, 1, 2.007),
    "katz": (1 / 6, 1 / 9, 2 / 7),
    "friendlink": (1, 1 / 2, 3 / 2),
    "rss": (1 / 2, 1 / 3, 5 / 9),
    "l3": (0, 0, 7 / 3),
    "ht": (4, 6, 3),
    "act": (8, 12, 6),
    "simrank": (0.8, 0.8, 8 / 17),
    "rwr": (0.85**2 / 1.85, 2 / 3 * 0.85**2 / 1.85, 2 * 0.85 / 3.85),
    "weak_ties": (1, 1, 2),
    "balance": (1, 1, 2),
    "homophily": (1, 0, 0),
}


@pytest.mark.parametrize("metric", KNOWN_VALUES)
def test_index_matches_known_values_on_path_star_and_clique(metric):
    cases = [(nx.path_graph(3), (0, 2)), (nx.star_graph(3), (1, 2)), (nx.complete_graph(4), (0, 1))]
    for graph, _ in cases:
        nx.set_edge_attributes(graph, 1, "weight")
        nx.set_edge_attributes(graph, 1, "time")
        nx.set_node_attributes(graph, {node: node % 2 for node in graph}, "side")
    assert [compute_index(graph, metric, [pair])[0] for graph, pair in cases] == pytest.approx(
        KNOWN_VALUES[metric], abs=1e-5
    )


@pytest.mark.parametrize("metric", ["katz", "rwr", "ht", "act"])
def test_conjugate_gradients_match_factorization(metric, monkeypatch):
    graph = nx.disjoint_union(nx.karate_club_graph(), nx.path_graph(9))
    factorized = compute_index(graph, metric)
    monkeypatch.setattr(inverse, "_MAX_FACTORIZED_SIZE", 0)
    assert compute_index(graph, metric) == pytest.approx(factorized, abs=1e-6)


def test_three_hop_binary_search_at_hub_matches_oracle():
    graph = nx.wheel_graph(200)
    pairs = [(1, 100), (5, 7), (9, 10)]
    assert compute_index(graph, "l3", pairs) == pytest.approx(
        [ORACLES["l3"](graph, *pair) for pair in pairs]
    )


@pytest.mark.parametrize("metric", ["simrank", "rwr"])
def test_global_index_rejects_large_graph(metric):
    nodes = np.arange(60_000)
    with pytest.raises(rpdlc.LimitError, match=metric):
        rpdlc.similarity(np.stack([nodes, nodes + 1], 1), np.stack([nodes, nodes + 1], 1), metric)


@pytest.mark.parametrize(
    ("specification", "message"),
    [
        ("pnc", "gives no formula"),
        ("nope", "choose from"),
        ("katz:b=1", "katz:beta="),
        ("pd:exponent=x", "NUMBER"),
    ],
)
def test_invalid_specification_error_lists_valid_options(specification, message):
    with pytest.raises(rpdlc.InputError, match=message):
        parse_index(specification)


def test_katz_rejects_divergent_beta():
    with pytest.raises(rpdlc.InputError, match=r"between 0 and 0\.3333"):
        compute_index(nx.complete_graph(4), "katz:beta=0.5")
