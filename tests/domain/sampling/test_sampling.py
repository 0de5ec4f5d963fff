from collections import Counter

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare

import rpdlc
from rpdlc.domain.graph.distances import (
    are_within_distance,
    find_shortest_path,
    sample_nearby_non_edges,
)
from rpdlc.domain.sampling.splits import build_given_split, hold_out_edges
from tests.graphs import list_ordered_pairs, small_graphs, to_pairs, to_tuples


@given(small_graphs())
def test_oversized_sample_contains_each_non_edge_once(graph):
    sample = rpdlc.load_graph(graph).sample_non_edges(1000, np.random.default_rng(0))
    linked_subgraph = graph.subgraph(node for node, degree in graph.degree if degree)
    expected = sorted(tuple(sorted(pair)) for pair in nx.non_edges(linked_subgraph))
    assert sorted(to_tuples(sample)) == expected


def test_non_edge_sample_is_uniform():
    graph, rng = rpdlc.load_graph(nx.lollipop_graph(4, 4)), np.random.default_rng(0)
    counts = Counter(
        pair for _ in range(1500) for pair in to_tuples(graph.sample_non_edges(3, rng))
    )
    assert len(counts) == 18
    assert chisquare(list(counts.values())).pvalue > 0.01


@given(small_graphs(), st.integers(1, 5))
def test_distances_agree_with_networkx(nx_graph, max_distance):
    graph, pairs = rpdlc.load_graph(nx_graph), list_ordered_pairs(nx_graph)
    distances = dict(nx.shortest_path_length(nx_graph))
    expected = [distances[source].get(target, 99) <= max_distance for source, target in pairs]
    assert are_within_distance(graph, to_pairs(pairs), max_distance).tolist() == expected
    assert len(find_shortest_path(graph, 0, 2)) == distances[0].get(2, -1) + 1


@pytest.mark.parametrize(("max_distance", "expected_count"), [(2, 8), (None, 14)])
def test_nearby_non_edge_sample_is_uniform_across_components(max_distance, expected_count):
    graph = rpdlc.load_graph(nx.disjoint_union(nx.path_graph(5), nx.path_graph(3)))
    counts = Counter(
        to_tuples(sample_nearby_non_edges(graph, max_distance, 5000, np.random.default_rng(0)))
    )
    assert len(counts) == expected_count
    assert chisquare(list(counts.values())).pvalue > 0.01


def test_training_graph_excludes_test_edges(people):
    graph = rpdlc.load_graph(people)
    split = hold_out_edges(graph, seed=3)
    assert not split.training_graph.has_edges(split.test_pairs).any()
    assert graph.has_edges(split.test_pairs).tolist() == split.labels.tolist()
    assert split.training_graph.are_scorable(split.test_pairs).all()
    assert split.training_graph.edge_count == graph.edge_count - round(graph.edge_count / 10)


def test_temporal_split_holds_out_newest_edges_without_splitting_a_timestamp():
    edges = list(nx.gnm_random_graph(30, 100, seed=0).edges)
    events = [(source, target, 1, row // 4) for row, (source, target) in enumerate(edges)]
    graph = rpdlc.load_graph(events, time="time")
    split = hold_out_edges(graph, seed=0)
    held_out_times = graph.times[graph.find_edge_rows(split.held_out_edges)]
    assert held_out_times.min() > split.training_graph.times.max()
    assert len(split.held_out_edges) in (8, 12)


def test_given_split_deduplicates_positives_and_removes_them_from_training():
    graph = rpdlc.load_graph(nx.path_graph(5))
    split = build_given_split(
        graph, to_pairs([(0, 1), (1, 0), (0, 4)]), np.array([True, True, False])
    )
    assert to_tuples(split.test_pairs) == [(0, 1), (0, 4)]
    assert to_tuples(split.training_graph.edges) == [(1, 2), (2, 3), (3, 4)]


@pytest.mark.parametrize(
    ("pairs", "message"),
    [
        ([(0, 2), (2, 0)], "both 1 and 0"),
        ([(0, 1), (1, 2)], "is a link"),
        ([(0, 1), (2, 2)], "twice"),
    ],
)
def test_given_split_rejects_invalid_pairs(pairs, message):
    with pytest.raises(rpdlc.InputError, match=message):
        build_given_split(
            rpdlc.load_graph(nx.path_graph(5)), to_pairs(pairs), np.array([True, False])
        )
