"""The landmark positional encoding, which only sparse graphs with long paths get."""

import networkx as nx
import numpy as np
import pytest
from hypothesis import given

import rpdlc
from rpdlc.domain.compute.parallel import limit_threads
from rpdlc.domain.features.batching import extract_oriented
from rpdlc.domain.features.extractor import LocalFeatureExtractor
from rpdlc.domain.features.groups.landmarks import LANDMARK_GROUP, PAIR_LANDMARK_GROUP
from rpdlc.domain.features.landmark_encoding import (
    LANDMARK_COUNT,
    LEVELS_PER_DOUBLING,
    select_landmarks,
)
from tests.domain.features.test_features import build_context
from tests.graphs import list_ordered_pairs, small_graphs, to_pairs
from tests.training import get_config


def generate_ring_edges(node_count, seed=0):
    """Return edges on a ring with Pareto-distributed lengths, so that most pairs are far apart."""
    rng = np.random.default_rng(seed)
    sources = np.tile(np.arange(node_count), 3)
    lengths = 1 + np.int64(4 * rng.pareto(0.7, len(sources)))
    return np.stack([sources, (sources + lengths) % node_count], 1)


@given(small_graphs())
def test_landmarks_are_local_degree_maxima(nx_graph):
    degrees = nx_graph.degree
    landmarks = select_landmarks(build_context(rpdlc.load_graph(nx_graph)).csr).tolist()
    maxima = [
        node
        for node in nx_graph
        if degrees[node] and all(degrees[node] >= degrees[neighbor] for neighbor in nx_graph[node])
    ]
    assert sorted(landmarks) == maxima
    expected_degrees = sorted((degrees[node] for node in maxima), reverse=True)
    assert [degrees[node] for node in landmarks] == expected_degrees


def test_small_dense_component_has_no_landmark():
    graph = rpdlc.load_graph(nx.disjoint_union(nx.complete_graph(9), nx.cycle_graph(1000)))
    landmark_ids = [int(graph.ids[node]) for node in select_landmarks(build_context(graph).csr)]
    assert len(landmark_ids) == LANDMARK_COUNT
    assert min(landmark_ids) >= 9


@given(small_graphs())
def test_levels_match_eight_pagerank_iterations_of_networkx(nx_graph):
    context = build_context(rpdlc.load_graph(nx_graph))
    nodes = range(len(nx_graph))
    degrees = np.maximum([nx_graph.degree[node] for node in nodes], 1)
    for index, landmark in enumerate(select_landmarks(context.csr).tolist()):
        transitions = nx.google_matrix(nx_graph, 0.85, {landmark: 1}, nodes)
        pagerank = np.linalg.matrix_power(transitions, 8)[landmark]
        relative_pagerank = pagerank * 2 * len(nx_graph.edges) / degrees
        expected = LEVELS_PER_DOUBLING * np.log2(1 + 100 * relative_pagerank)
        actual = context.landmark_encoding.levels[:, index]
        assert actual == pytest.approx(expected - 0.5, abs=0.501)


@pytest.mark.parametrize(
    "group", [LANDMARK_GROUP, PAIR_LANDMARK_GROUP], ids=["second_stage", "first_stage"]
)
@given(nx_graph=small_graphs())
def test_landmark_features_match_numpy(group, nx_graph):
    context = build_context(rpdlc.load_graph(nx_graph))
    pairs = list_ordered_pairs(nx_graph)[::3]
    extractor = LocalFeatureExtractor(context, {group.input_name: [*group.log_offsets]}, raw=True)
    rows = extract_oriented(extractor, to_pairs(pairs))[group.input_name]
    for pair, row in zip(pairs, rows, strict=True):
        source, target = context.landmark_encoding.levels[[*pair]] / LEVELS_PER_DOUBLING
        differences = np.abs(source - target)
        # A constant encoding has no correlation, and its correlation distance is defined as 0.
        is_constant = source.std() * target.std() == 0
        distance = 0 if is_constant else 1 - np.corrcoef(source, target)[0, 1]
        expected = [differences.mean(), differences.max(), distance, source.std(), target.std()]
        # In the constant case, the float32 rounding error is divided by a small number.
        tolerances = [1e-4, 1e-4, 5e-3 if is_constant else 1e-4, 1e-4, 1e-4]
        assert (np.abs(row - expected) <= tolerances).all()
        assert 0 <= row[2] <= 2.001


def test_only_mid_sized_unipartite_graphs_with_long_paths_use_landmarks():
    ring = generate_ring_edges(12_000)
    ring_with_hub = np.concatenate([ring, ring[:3000] * [0, 1]])
    cases = [
        (ring, "undirected"),
        (ring, "directed"),
        (ring, "bipartite"),
        (generate_ring_edges(5000), "undirected"),
        (generate_ring_edges(150_000), "undirected"),
        (ring_with_hub, "undirected"),
    ]
    actual = [get_config(rpdlc.load_graph(edges, kind=kind)).use_landmarks for edges, kind in cases]
    assert actual == [True, True, False, False, False, False]


@pytest.fixture(scope="module")
def landmark_model(tmp_path_factory):
    registry = tmp_path_factory.mktemp("registry")
    model = rpdlc.train(generate_ring_edges(17_000), kind="undirected", registry=registry)
    assert "pair_mean_landmark_gap" in model.manifest.features["pair"]
    assert model.manifest.settings["work"]["total"] == 1024
    return model


@pytest.fixture(scope="module")
def pairs():
    nearby_pairs = generate_ring_edges(17_000, 1)[::50]
    distant_pairs = np.arange(2000).reshape(-1, 2) * [1, 8]
    return np.concatenate([nearby_pairs, distant_pairs])


def test_scores_do_not_depend_on_order_batch_or_thread_count(landmark_model, pairs):
    expected = landmark_model.score(pairs)[::-7]
    with limit_threads(1):
        actual = landmark_model.on(generate_ring_edges(17_000)[::-1]).score(pairs[::-7, ::-1])
    np.testing.assert_allclose(actual, expected, atol=1e-6)


def test_added_edges_give_the_scores_of_the_merged_graph(landmark_model, pairs):
    added_edges = generate_ring_edges(17_000, 2)[::100]
    actual = landmark_model.with_links(added_edges).score(pairs)
    merged_edges = np.concatenate([generate_ring_edges(17_000), added_edges])
    np.testing.assert_allclose(actual, landmark_model.on(merged_edges).score(pairs), atol=1e-6)


@pytest.mark.parametrize("component", [nx.path_graph(2), nx.complete_graph(9), nx.star_graph(40)])
def test_disconnected_component_scores_low_and_is_not_recommended(landmark_model, component):
    model = landmark_model.with_links(np.array(component.edges) + 20_000)
    assert model.score([(20_000, node) for node in range(0, 17_000, 7)]).max() < 0.3
    recommendations = model.recommend(range(0, 17_000, 50))
    assert max(recommendations["target"].to_pylist()) < 20_000
