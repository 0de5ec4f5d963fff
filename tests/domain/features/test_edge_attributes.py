"""The features of edge times and weights, compared with a pandas reference."""

import numpy as np
import pandas as pd
import pytest

import rpdlc
from rpdlc.domain.attributes.storage import deserialize_graph, serialize_graph
from rpdlc.domain.config import get_default_budget
from rpdlc.domain.features.context import FeatureContext
from rpdlc.domain.features.edge_signals import (
    DIRECTED_TIME_NODE_FEATURES,
    TIME_NODE_FEATURES,
    WEIGHT_NODE_FEATURES,
)
from rpdlc.domain.features.extractor import FEATURE_GROUPS, LocalFeatureExtractor
from tests.graphs import generate_event_log
from tests.training import get_feature_names, retrieve_candidates

EVENT_LOG = generate_event_log(people=16, rows=70)
GRAPH = rpdlc.load_graph(EVENT_LOG, time="when", kind="directed")
CONTEXT = FeatureContext(GRAPH, get_default_budget(16))
IDS = GRAPH.ids.text.to_pylist()
EVENTS = EVENT_LOG.assign(age=1 - EVENT_LOG["when"].rank(method="max") / len(EVENT_LOG))
EDGES = EVENTS.groupby(["a", "b"], as_index=False).agg(
    when=("when", "min"), weight=("rating", "mean")
)
EDGES["age"] = 1 - EDGES["when"].rank(method="max") / len(EDGES)
MEDIAN_WEIGHT = EDGES["weight"].abs().median()
EDGES["magnitude"] = np.log1p(EDGES["weight"].abs() / MEDIAN_WEIGHT)


def select_incident(rows, node, columns=("a", "b")):
    return rows[(rows[[*columns]] == node).any(axis=1)]


def compute_decayed_count(rows, half_life):
    return (0.5 ** (rows["age"] / half_life)).sum()


def compute_expected_node_features(node):
    events = select_incident(EVENTS, node)
    edges = select_incident(EDGES, node)
    incoming = select_incident(EDGES, node, ["b"])
    neighbors = {*edges["a"], *edges["b"]} - {node}
    neighbor_events = [
        compute_decayed_count(select_incident(EVENTS, neighbor), 1 / 50) for neighbor in neighbors
    ]
    decayed_counts = {
        "events_fast": compute_decayed_count(events, 1 / 300),
        "events_medium": compute_decayed_count(events, 1 / 50),
        "events_slow": compute_decayed_count(events, 1 / 8),
        "links_fast": compute_decayed_count(edges, 1 / 300),
        "links_medium": compute_decayed_count(edges, 1 / 60),
        "links_slow": compute_decayed_count(edges, 1 / 12),
        "links_slowest": compute_decayed_count(edges, 1 / 3),
        "neighbours_events": np.mean(np.sqrt(neighbor_events)),
        "events_in": compute_decayed_count(select_incident(EVENTS, node, ["b"]), 1 / 50),
        "events_out": compute_decayed_count(select_incident(EVENTS, node, ["a"]), 1 / 50),
        "links_in": compute_decayed_count(incoming, 1 / 60),
        "links_out": compute_decayed_count(select_incident(EDGES, node, ["a"]), 1 / 60),
    }
    signed = EDGES["magnitude"] * np.sign(EDGES["weight"])
    incoming_negative = incoming["magnitude"][incoming["weight"] < 0].sum()
    incoming_weight = incoming["weight"].sum() / MEDIAN_WEIGHT
    return {name: np.log2(count + 0.03) for name, count in decayed_counts.items()} | {
        "events": np.log2(len(events) + 0.5),
        "age": np.log2(edges["age"].max() + 1e-3),
        "since_link": np.log2(edges["age"].min() + 3e-4),
        "since_event": np.log2(events["age"].min() + 3e-4),
        "mean_weight": (signed[incoming.index].sum() + signed.mean()) / (len(incoming) + 1),
        "plain_mean_weight": np.arcsinh(4 * incoming_weight / (len(incoming) + 1)),
        "strength": np.log2(edges["magnitude"][edges["weight"] > 0].sum() + 0.1),
        "strongest": (edges["magnitude"] * (edges["weight"] > 0)).max(),
        "distrusted": np.log2(incoming_negative + 0.5),
        "distrusted_share": incoming_negative / (incoming["magnitude"].sum() + 1),
        "distrust": np.log2(edges["magnitude"][edges["weight"] < 0].sum() + 0.5),
    }


def build_symmetric_matrix(edge_values):
    matrix = pd.DataFrame(0.0, IDS, IDS)
    for (source, target), value in edge_values.items():
        matrix.loc[source, target] += value
        matrix.loc[target, source] += value
    return matrix.to_numpy()


def build_edge_matrices(attribute):
    """Return the two values and the walk weight of each edge, as dense matrices."""
    if attribute == "weight":
        edges = EDGES.set_index(["a", "b"])
        positive = build_symmetric_matrix(edges["magnitude"] * (edges["weight"] > 0))
        negative = build_symmetric_matrix(edges["magnitude"] * (edges["weight"] < 0))
        return positive, negative, positive
    events_by_edge = EVENTS.groupby(["a", "b"])
    short_term, long_term = (
        build_symmetric_matrix(np.log1p(events_by_edge.apply(compute_decayed_count, half_life)))
        for half_life in (1 / 50, 1 / 5)
    )
    return short_term, long_term, 3 * short_term + long_term


def test_node_features_match_pandas():
    names = (*TIME_NODE_FEATURES, *DIRECTED_TIME_NODE_FEATURES, *WEIGHT_NODE_FEATURES)
    table = np.hstack([CONTEXT.time_tables.node_features, CONTEXT.weight_tables.node_features])
    for node, row in zip(IDS, table, strict=True):
        actual = dict(zip(names, row, strict=True))
        assert actual == pytest.approx(compute_expected_node_features(node), abs=1e-4)


@pytest.mark.parametrize(
    ("attribute", "value_names"),
    [("time", ("recent", "lasting")), ("weight", ("trust", "distrust"))],
)
def test_path_and_heat_map_features_match_dense_matrices(attribute, value_names):
    *value_matrices, walk_weights = build_edge_matrices(attribute)
    values = dict(zip(value_names, value_matrices, strict=True))
    scales = np.diag((walk_weights.sum(1) + 0.5) ** -0.5)
    two_hop_walks = np.linalg.matrix_power(scales @ walk_weights @ scales, 2)
    expected = {"walk2": two_hop_walks}
    for first in value_names:
        expected[f"own_{first}"] = values[first]
        expected[f"walk3_{first}"] = two_hop_walks @ scales @ values[first]
        for second in value_names:
            expected[f"{first}_{second}"] = values[first] @ scales @ scales @ values[second]

    names = get_feature_names(GRAPH)
    del names["pair"]
    extractor = LocalFeatureExtractor(CONTEXT, names)
    pairs = GRAPH.sample_non_edges(60, np.random.default_rng(0)).group_by_source()[0]
    [(_, inputs)] = extractor.iterate_batches(pairs)
    summary = pd.DataFrame(inputs["summary"], columns=names["summary"])
    log_offsets = {
        name: offset for group in FEATURE_GROUPS for name, offset in group.log_offsets.items()
    }
    for suffix, matrix in expected.items():
        name = f"{attribute}_{suffix}"
        logs = summary[name].astype(float)
        actual = (2 ** np.floor(logs) * (1 + logs % 1) - log_offsets[name]).tolist()
        assert actual == pytest.approx(matrix[pairs.sources, pairs.targets], abs=1e-4), name
    ages = CONTEXT.time_tables.node_features[:, TIME_NODE_FEATURES.index("age")]
    assert summary["target_age"].tolist() == ages[pairs.targets].tolist()

    for row in range(10):
        influence_nodes, heat_map = extractor.compute_heat_map(pairs[row : row + 1])
        heat_map_rows = dict(zip(names["heat_map"], heat_map, strict=True))
        for value_name in value_names:
            for endpoint, node in (("source", pairs.sources[row]), ("target", pairs.targets[row])):
                actual = heat_map_rows[f"{value_name}_with_{endpoint}"] ** 2
                assert actual == pytest.approx(values[value_name][node, influence_nodes], abs=1e-4)


@pytest.mark.parametrize("kind", ["undirected", "directed", "bipartite"])
def test_temporal_graph_round_trips_and_yields_distinct_non_edge_candidates(kind):
    graph = rpdlc.load_graph(generate_event_log(rows=900), time="when", kind=kind)
    restored = deserialize_graph(serialize_graph(graph))
    assert restored.fingerprint == graph.fingerprint
    assert np.array_equal(restored.weights, graph.weights)
    candidates = retrieve_candidates(FeatureContext(graph, CONTEXT.budget), graph.linked_nodes, 40)
    assert graph.are_non_edges(candidates).all()
    assert len(np.unique(candidates.pack())) == len(candidates) >= 30 * len(graph.linked_nodes)
