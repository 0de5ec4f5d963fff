import networkx as nx
import numpy as np
import pyarrow as pa
import pytest
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.preprocessing import normalize

import rpdlc
from rpdlc.domain.attributes.encoded_graph import attach_encoded, strip_encoded
from rpdlc.domain.attributes.encoding import AttributeEncoding, fit_encoding
from rpdlc.domain.attributes.nearest_neighbors import USED_NEIGHBOR_COUNT, search_nearest_neighbors
from rpdlc.domain.config import get_default_budget
from rpdlc.domain.features.context import FeatureContext
from rpdlc.domain.features.feature_group import PairBatch
from rpdlc.domain.features.groups.attributes import ATTRIBUTE_GROUPS
from rpdlc.domain.features.groups.structure import scan_targets
from rpdlc.domain.graph.pairs import Pairs
from rpdlc.domain.sampling.negative_sampling import sample_attribute_neighbor_pairs
from tests.training import get_feature_names


def encode_graph(graph):
    _, encoded = fit_encoding(graph)
    return attach_encoded(graph, search_nearest_neighbors(graph, encoded))


def compute_attribute_features(graph, pairs):
    """Return the attribute features by name, and the node of each heat map column."""
    context = FeatureContext(graph, get_default_budget(graph.node_count))
    with context.borrow_workspace() as workspace:
        batch = PairBatch(pairs, context, workspace)
        records = [group.compute(batch) for group in ATTRIBUTE_GROUPS]
        assert not workspace.marks.any()
        assert not workspace.sums.any()
    features = {name: record[name] for record in records for name in record.dtype.names}
    return features, batch.compute_once(scan_targets).columns["node"]


def test_features_match_dense_reference(edge_table, node_table):
    graph = encode_graph(rpdlc.load_graph(edge_table, nodes=node_table))
    pairs = Pairs.from_product(
        graph.nodes_by_degree[[0, 200, -1]], np.flatnonzero(graph.degrees <= 8)
    )
    pairs = pairs[graph.are_non_edges(pairs)]
    sources, targets = pairs.sources, pairs.targets
    features, column_nodes = compute_attribute_features(graph, pairs)

    adjacency = graph.to_adjacency_matrix().toarray()
    degrees = np.maximum(adjacency.sum(1), 1)[:, None]
    edge_step = adjacency / np.sqrt(degrees)
    knn_step = np.zeros_like(adjacency)
    np.put_along_axis(
        knn_step,
        graph.encoded.nearest_neighbors[:, :USED_NEIGHBOR_COUNT],
        1 / np.arange(2, USED_NEIGHBOR_COUNT + 2),
        axis=1,
    )
    knn_adjacency = knn_step > 0
    two_steps = knn_step @ (knn_step + edge_step) + edge_step @ knn_step

    vectors = normalize(graph.encoded.vectors.astype(float))
    cosines = vectors @ vectors.T
    neighbor_means = normalize(adjacency @ vectors)
    smoothed = [vectors]
    for _ in range(3):
        smoothed.append(normalize((np.eye(400) + adjacency + 0.3 * knn_adjacency) @ smoothed[-1]))

    documents = graph.attributes["bio"].to_pylist()
    log_counts = np.log1p(CountVectorizer(min_df=2).fit_transform(documents).toarray())
    tf_idf = normalize(log_counts * np.log(402 / (1 + (log_counts > 0).sum(0))))
    term_cosines = tf_idf @ tf_idf.T

    expected_pair_features = {
        "cosine": cosines,
        "cosine_around_source": neighbor_means @ vectors.T,
        "cosine_around_target": vectors @ neighbor_means.T,
        "near_cosine": smoothed[1] @ smoothed[1].T,
        "wide_cosine": smoothed[3] @ smoothed[3].T,
        "term_cosine": term_cosines,
        "best_neighbour_cosine": np.stack([(cosines * row).max(1) for row in adjacency], 1),
        "alike_neighbours": knn_adjacency @ adjacency,
        "shared_alikes": knn_adjacency @ knn_adjacency.T.astype(float),
        "alike_walk2": two_steps,
        "alike_walk3_by_link": two_steps @ edge_step.T,
        "alike_walk3_by_likeness": two_steps @ knn_step.T,
    }
    for name, matrix in expected_pair_features.items():
        assert features[name] == pytest.approx(matrix[sources, targets], abs=0.03), name

    # The target's two neighbors that are nearest to the source. The lower degree wins a tie.
    quantized = graph.encoded.vectors.astype(int)
    products = np.where(adjacency[targets], quantized[sources] @ quantized.T, -np.inf)
    tie_order = graph.nodes_by_degree[::-1]
    nearest = tie_order[np.argsort(-products[:, tie_order], kind="stable")[:, :2]]
    nearest_cosines = term_cosines[sources[:, None], nearest] * adjacency[targets[:, None], nearest]
    assert features["best_neighbour_terms"] == pytest.approx(nearest_cosines.max(1), abs=0.03)
    assert features["close_neighbour_terms"] == pytest.approx(nearest_cosines.sum(1), abs=0.03)

    expected_node_features = {
        "fit": (vectors * neighbor_means).sum(1),
        "crowding": (cosines * knn_adjacency).sum(1) / USED_NEIGHBOR_COUNT,
        "alike_degree": knn_adjacency @ np.log(degrees[:, 0]) / USED_NEIGHBOR_COUNT,
        "described": np.ones(400),
    }
    for endpoint, nodes in (("source", sources), ("target", targets)):
        for name, values in expected_node_features.items():
            assert features[f"{endpoint}_{name}"] == pytest.approx(values[nodes], abs=0.03), name
        expected = np.where(column_nodes >= 0, cosines[nodes[:, None], column_nodes], 0)
        assert features[f"cosine_with_{endpoint}"] == pytest.approx(expected, abs=0.03)


@pytest.mark.parametrize("same_group_rate", [0.8, 0.05], ids=["homophily", "heterophily"])
def test_agreement_matches_edge_log_odds_despite_noise_column(same_group_rate):
    rng = np.random.default_rng(0)
    node_count = 2000
    edges = rng.integers(node_count, size=(20_000, 2))
    crosses_groups = rng.random(len(edges)) > same_group_rate
    edges[:, 1] += (edges[:, 0] + crosses_groups) % 2 - edges[:, 1] % 2
    nodes = {
        "id": range(node_count),
        "group": [*"ab"] * 1000,
        "noise": rng.choice([*"wxyz"], node_count),
    }
    graph = encode_graph(rpdlc.load_graph(edges, nodes=pa.table(nodes)))
    pairs = graph.sample_non_edges(200, rng)
    features, _ = compute_attribute_features(graph, pairs)
    groups = np.array(graph.attributes["group"].to_pylist())
    is_same = groups[pairs.sources] == groups[pairs.targets]
    log_odds = np.log(np.where(is_same, same_group_rate, 1 - same_group_rate) / 0.5)
    assert features["agreement"] == pytest.approx(log_odds, abs=0.15)
    assert features["best_agreement"] == pytest.approx(np.maximum(log_odds, 0), abs=0.15)
    assert np.array_equal(features["linking_cosine"] > 0, log_odds > 0)


def test_ivf_search_returns_linked_nodes_with_high_recall():
    rng = np.random.default_rng(0)
    node_count = 6000
    centers = rng.standard_normal((60, 16))
    vectors = centers[np.arange(node_count) // 100] + rng.standard_normal((node_count, 16))
    edges = np.arange(5000).reshape(-1, 2)
    graph = encode_graph(rpdlc.load_graph(edges, kind="undirected", nodes=vectors))
    assert graph.degrees[graph.encoded.nearest_neighbors].all()

    normalized = normalize((vectors - vectors.mean(0))[graph.ids.text.cast("int64").to_numpy()])
    cosines = np.where(graph.degrees > 0, normalized[:300] @ normalized.T, -1)
    cosines -= 2 * np.eye(300, node_count)  # a node is not its own neighbor
    exact_neighbors = np.argsort(-cosines)[:, :8]
    hit_counts = [
        len(set(expected) & set(actual))
        for expected, actual in zip(exact_neighbors, graph.encoded.nearest_neighbors, strict=False)
    ]
    assert np.mean(hit_counts) > 0.95 * 8


def test_deserialized_encoding_encodes_rows_independently(edge_table, node_table):
    graph = rpdlc.load_graph(edge_table, nodes=node_table)
    encoding, encoded = fit_encoding(graph)
    assert encoding.column_names == ["team", "bio", "height"]
    columns = {name: values[5:8] for name, values in graph.attributes.items()}
    encoded_subset = AttributeEncoding.from_bytes(encoding.content).encode(columns, encoded.key)
    assert encoded_subset.digest == encoded.take(np.arange(5, 8)).digest


def test_uninformative_attributes_add_no_features(edge_table, node_table):
    informative, uninformative = (
        encode_graph(rpdlc.load_graph(edge_table, nodes=node_table[["id", name]]))
        for name in ("team", "height")
    )
    structural_features = get_feature_names(strip_encoded(uninformative))
    assert get_feature_names(uninformative) == structural_features
    assert get_feature_names(informative) != structural_features
    assert uninformative.is_scorable.sum() > len(uninformative.linked_nodes)
    vectors = np.random.default_rng(0).standard_normal((200, 500))
    with_hubs = rpdlc.load_graph(nx.barabasi_albert_graph(200, 20, seed=0), nodes=vectors)
    assert not fit_encoding(with_hubs)[1].is_informative


@pytest.mark.parametrize("kind", ["undirected", "directed"])
def test_attribute_neighbor_sampling_probability_matches_frequency(edge_table, node_table, kind):
    graph = encode_graph(rpdlc.load_graph(edge_table, nodes=node_table, kind=kind))
    [sample] = sample_attribute_neighbor_pairs(
        graph, np.arange(400) < 10, 400_000, np.random.default_rng(0)
    )
    valid_pairs = sample.pairs[graph.kind.are_valid(sample.pairs)]
    keys, counts = np.unique(graph.kind.compute_keys(valid_pairs), return_counts=True)
    expected = 400_000 * sample.compute_probability(Pairs.unpack(keys))
    assert np.abs((counts - expected) / np.sqrt(expected)).max() < 5
