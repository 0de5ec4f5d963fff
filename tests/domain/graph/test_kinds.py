"""Directed and bipartite graphs: their pairs, negative samples and features."""

from collections import Counter
from itertools import permutations, product

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare

import rpdlc
from rpdlc.domain.attributes.storage import deserialize_graph, serialize_graph
from rpdlc.domain.config import SamplingConfig
from rpdlc.domain.features.batching import extract_oriented
from rpdlc.domain.features.extractor import LocalFeatureExtractor
from rpdlc.domain.features.factorization import RANKS
from rpdlc.domain.graph.pairs import Pairs
from rpdlc.domain.ports import ignore_progress
from rpdlc.domain.sampling import example_builder
from rpdlc.domain.sampling.splits import hold_out_edges
from rpdlc.domain.similarity.common_neighbors import order_by_degree
from tests.domain.features.test_features import build_context, unlog_summary
from tests.graphs import to_pairs, to_tuples
from tests.training import get_config, get_feature_names, retrieve_candidates

DIRECTED_EDGES = st.sets(st.sampled_from(list(permutations(range(7), 2))), min_size=2)
BIPARTITE_EDGES = st.sets(st.tuples(st.integers(0, 4), st.integers(0, 5)), min_size=1)


def to_id_tuples(graph, pairs):
    return [(int(graph.ids[source]), int(graph.ids[target])) for source, target in to_tuples(pairs)]


def load_and_round_trip(edges, kind):
    return deserialize_graph(serialize_graph(rpdlc.load_graph(list(edges), kind=kind)))


def extract_features(graph, feature_names, pairs):
    return extract_oriented(LocalFeatureExtractor(build_context(graph), feature_names), pairs)


@given(DIRECTED_EDGES)
def test_directed_pair_differs_from_its_reverse(edges):
    graph = load_and_round_trip(edges, "directed")
    all_pairs = to_pairs(list(permutations(range(graph.node_count), 2)))
    all_id_pairs = to_id_tuples(graph, all_pairs)
    assert to_id_tuples(graph, graph.edges) == sorted(edges)
    assert graph.has_edges(all_pairs).tolist() == [pair in edges for pair in all_id_pairs]

    non_edges = to_id_tuples(graph, graph.sample_non_edges(99, np.random.default_rng(0)))
    assert sorted(non_edges) == sorted(set(all_id_pairs) - edges)
    assert graph.kind.count_non_edges(graph) == len(non_edges)

    reversed_edges = [(target, source) for source, target in edges]
    reversed_graph = rpdlc.load_graph(reversed_edges, kind="directed")
    assert (reversed_graph.fingerprint == graph.fingerprint) == (set(reversed_edges) == edges)


@given(BIPARTITE_EDGES)
def test_bipartite_sides_have_separate_ids_and_non_edges_join_both_sides(edges):
    graph = load_and_round_trip(edges, "bipartite")
    users, items = map(set, zip(*edges, strict=True))
    assert graph.node_count == len(users) + len(items)
    assert to_id_tuples(graph, graph.edges) == sorted(edges)

    non_edges = graph.sample_non_edges(99, np.random.default_rng(0))
    assert sorted(to_id_tuples(graph, non_edges)) == sorted({*product(users, items)} - edges)
    assert (non_edges.sources < len(users)).all()
    assert (non_edges.targets >= len(users)).all()


@pytest.mark.parametrize("kind", ["directed", "bipartite"])
def test_non_edges_are_sampled_uniformly(kind):
    graph = rpdlc.load_graph([(0, 1), (1, 0), (1, 2), (3, 2), (3, 3), (2, 4)], kind=kind)
    rng = np.random.default_rng(0)
    counts = Counter(
        pair for _ in range(1000) for pair in to_tuples(graph.sample_non_edges(3, rng))
    )
    assert len(counts) == graph.kind.count_non_edges(graph)
    assert chisquare(list(counts.values())).pvalue > 0.01


@pytest.mark.parametrize("kind", ["directed", "bipartite"])
def test_split_holds_out_edges_and_logq_correction_reweights_hard_negatives(kind):
    graph = rpdlc.load_graph(np.random.default_rng(0).zipf(1.3, (7500, 2)) % 150, kind=kind)
    split = hold_out_edges(graph, 0)
    assert not split.training_graph.has_edges(split.test_pairs).any()
    assert graph.has_edges(split.test_pairs).tolist() == split.labels.tolist()
    assert graph.kind.are_valid(split.test_pairs).all()

    def extract_non_edge_mask(fold_graph, pairs):
        return {"is_non_edge": fold_graph.are_non_edges(pairs)}

    examples = example_builder.build_examples(
        graph, extract_non_edge_mask, SamplingConfig(), 0, ignore_progress
    )
    pairs = Pairs.unpack(examples.keys)
    is_synthetic = np.maximum(pairs.sources, pairs.targets) >= graph.node_count
    assert examples.inputs["is_non_edge"].all()
    negative_weights = np.exp(examples.offsets[(examples.labels == 0) & ~is_synthetic])
    assert negative_weights.sum() == pytest.approx(examples.labels.sum(), rel=0.03)


def compute_direction_features(digraph, tail, head):
    """Return the reference values of the direction features of the pair `tail` → `head`."""
    successors, predecessors = digraph.succ, digraph.pred
    degrees = digraph.to_undirected().degree

    def count_reciprocal_edges(node):
        return len({*successors[node]} & {*predecessors[node]})

    def compute_resource_allocation(tail_neighbors, head_neighbors):
        return sum(1 / degrees[node] for node in {*tail_neighbors} & {*head_neighbors})

    return {
        "reverse": int(digraph.has_edge(head, tail)),
        "tail_out": len(successors[tail]),
        "tail_in": len(predecessors[tail]),
        "head_out": len(successors[head]),
        "head_in": len(predecessors[head]),
        "tail_reciprocity": (count_reciprocal_edges(tail) + 0.5) / (len(predecessors[tail]) + 1),
        "head_reciprocity": (count_reciprocal_edges(head) + 0.5) / (len(successors[head]) + 1),
        "ra_onward": compute_resource_allocation(successors[tail], predecessors[head]),
        "ra_backward": compute_resource_allocation(predecessors[tail], successors[head]),
        "ra_both_follow": compute_resource_allocation(successors[tail], successors[head]),
        "ra_both_followed": compute_resource_allocation(predecessors[tail], predecessors[head]),
    }


@given(DIRECTED_EDGES)
def test_direction_features_match_networkx_in_both_orientations(edges):
    graph = rpdlc.load_graph(list(edges), kind="directed")
    digraph = nx.DiGraph(to_tuples(graph.edges))
    feature_names = get_feature_names(graph)
    first_stage_names = feature_names.pop("pair")
    non_edges = [pair for pair in permutations(sorted(digraph), 2) if not digraph.has_edge(*pair)]
    pairs = to_pairs(non_edges[::3])
    summaries = extract_features(graph, feature_names, pairs.add_flipped())["summary"]
    first_stage_features = extract_features(
        graph, {"pair": first_stage_names}, order_by_degree(graph, pairs)
    )["pair"]

    for row, (tail, head) in enumerate(to_tuples(pairs)):
        expected = compute_direction_features(digraph, tail, head)
        features = unlog_summary(first_stage_features[row], first_stage_names)
        actual = {name: features[f"pair_{name}"] for name in expected}
        assert actual == pytest.approx(expected, abs=1e-4)

        expected["arc_paths3"] = sum(
            digraph.has_edge(predecessor, successor)
            for successor in digraph.succ[tail]
            for predecessor in digraph.pred[head]
        )
        for is_flipped, summary in enumerate((summaries[row], summaries[len(pairs) + row])):
            expected["seen_from_head"] = is_flipped
            features = unlog_summary(summary, feature_names["summary"])
            actual = {name: features[name] for name in expected}
            assert actual == pytest.approx(expected, abs=1e-4)


def test_heat_map_encodes_edge_directions_of_influence_nodes():
    graph = rpdlc.load_graph([("a", "m"), ("m", "b"), ("b", "m")], kind="directed")
    feature_names = {"heat_map": ["from_tail", "to_tail", "from_head", "to_head"]}
    features = extract_features(graph, feature_names, Pairs([0], [1]).add_flipped())
    assert features["heat_map"][:, 0].tolist() == [[1, 0, 1, 1]] * 2


@pytest.mark.parametrize("kind", ["undirected", "directed", "bipartite"])
def test_low_rank_feature_matches_full_svd(kind):
    rng = np.random.default_rng(0)
    communities = rng.integers(4, size=300)
    edge_probabilities = np.where(np.equal.outer(communities, communities), 0.5, 0.03)
    graph = rpdlc.load_graph(np.argwhere(rng.random((300, 300)) < edge_probabilities), kind=kind)
    edges = graph.edges.add_flipped() if kind == "undirected" else graph.edges
    matrix = np.zeros((graph.node_count, graph.node_count))
    matrix[edges.sources, edges.targets] = 1
    matrix /= np.maximum(np.outer(matrix.sum(1), matrix.sum(0)), 1) ** 0.25

    rank = RANKS[0]
    left_vectors, singular_values, right_vectors = np.linalg.svd(matrix)
    reconstruction = (left_vectors[:, :rank] * singular_values[:rank]) @ right_vectors[:rank]
    pairs = graph.sample_non_edges(500, rng)
    expected = reconstruction[pairs.sources, pairs.targets]
    expected *= 100 * (graph.degrees[pairs.sources] * graph.degrees[pairs.targets]) ** 0.25

    features = extract_features(graph, {"summary": [f"rebuilt_{rank}"]}, pairs.add_flipped())
    for signed_logs in np.split(features["summary"][:, 0], 2):  # one array per orientation
        actual = np.sign(signed_logs) * np.expm1(np.abs(signed_logs))
        assert actual == pytest.approx(expected, abs=0.5)


def test_low_rank_features_are_enabled_only_for_dense_or_bipartite_graphs():
    rng = np.random.default_rng(0)
    sparse_edges = rng.integers(5000, size=(30_000, 2))
    dense_edges = rng.integers(600, size=(30_000, 2))

    def uses_low_rank(edges, kind):
        return get_config(rpdlc.load_graph(edges, kind=kind)).use_low_rank

    assert not uses_low_rank(sparse_edges, "undirected")
    assert uses_low_rank(sparse_edges, "bipartite")
    assert uses_low_rank(dense_edges, "undirected")
    assert uses_low_rank(dense_edges, "directed")


@given(DIRECTED_EDGES, st.sampled_from(["directed", "bipartite"]))
def test_large_candidate_set_contains_every_non_edge_once(edges, kind):
    graph = rpdlc.load_graph(list(edges), kind=kind)
    all_pairs = Pairs.from_product(graph.linked_nodes, graph.linked_nodes)
    candidates = retrieve_candidates(build_context(graph), graph.linked_nodes, 30)
    assert sorted(to_tuples(candidates)) == to_tuples(all_pairs[graph.are_non_edges(all_pairs)])
