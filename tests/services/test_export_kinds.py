"""Exported ONNX files of directed and bipartite graphs."""

from itertools import product
from typing import NamedTuple

import attrs
import networkx as nx
import numpy as np
import onnx
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rpdlc
from rpdlc.adapters.onnx.embedded import compute_student_inputs, run_onnx
from rpdlc.domain.config import PAPER_NETWORK, get_default_budget
from rpdlc.domain.export.samples import sample_close_pairs, sample_mixed_pairs
from rpdlc.domain.export.student_features import compute_student_node_features
from rpdlc.domain.features.context import FeatureContext
from rpdlc.domain.graph.pairs import Pairs
from rpdlc.services.recipes.paper import PaperRecipe
from tests.training import build_local_recipe, train_recipe

MAX_MEGABYTES = {"directed": 0.227, "bipartite": 0.198}
"""By kind. So few scores fit that the student scores most close pairs."""
NODE_IDS = st.sampled_from("abcde")
EDGE_LISTS = st.lists(st.tuples(NODE_IDS, NODE_IDS), min_size=2, max_size=12, unique=True)
ALL_PAIRS = list(product([*"abcde", "nobody"], repeat=2))


class TrainedVersions(NamedTuple):
    kind: str
    registry: str
    """v1 is `local`, and v2 is `paper`."""

    def load_model(self, version: str = "v1", graph: rpdlc.Graph | None = None) -> rpdlc.Model:
        return rpdlc.load_model(version, registry=self.registry, graph=graph)


def train_versions(kind: str, edges: list[tuple], directory) -> TrainedVersions:
    """Train both recipes briefly: a file must approximate its model, whatever the accuracy."""
    graph = rpdlc.load_graph(edges, kind=kind)
    train_recipe(graph, build_local_recipe(network={"max_steps": 100}), directory)
    network_config = attrs.evolve(PAPER_NETWORK, max_steps=16)
    train_recipe(graph, PaperRecipe(metrics=("jc",), network=network_config), directory)
    return TrainedVersions(kind, str(directory))


@pytest.fixture(scope="module")
def directed_versions(tmp_path_factory):
    """Trained on dense communities, in which half of the edges are reciprocated."""
    edges = [(u, v) for u, v in nx.relaxed_caveman_graph(30, 9, 0.2, seed=1).edges if u != v]
    del edges[::3]
    edges += [(v, u) for u, v in edges[::2]]
    return train_versions("directed", edges, tmp_path_factory.mktemp("directed"))


@pytest.fixture(scope="module")
def bipartite_versions(tmp_path_factory):
    """Trained on user groups with overlapping items. Users and items are both numbered from 0."""
    rng = np.random.default_rng(0)
    edges = [
        (user, int(user // 20 * 15 + rng.integers(20))) for user in range(200) for _ in range(5)
    ]
    return train_versions("bipartite", edges, tmp_path_factory.mktemp("bipartite"))


@pytest.fixture(params=["directed", "bipartite"])
def versions(request):
    return request.getfixturevalue(f"{request.param}_versions")


def run_exported_file(path, pairs):
    """Return the outputs `score` and `exact` for `pairs`."""
    sources, targets = zip(*pairs, strict=True)
    return run_onnx(path.read_bytes(), pa.array(sources), pa.array(targets))


def to_id_pairs(graph: rpdlc.Graph, pairs: Pairs) -> list[tuple[str, str]]:
    source_ids = graph.ids.take(pairs.sources).to_pylist()
    target_ids = graph.ids.take(pairs.targets).to_pylist()
    return list(zip(source_ids, target_ids, strict=True))


def export_and_score(model: rpdlc.Model, path, pairs) -> dict[tuple, float]:
    """Export `model` to `path`, assert that the file's scores are exact, and return them."""
    model.export(path)
    scores, is_exact = run_exported_file(path, pairs)
    expected = model.score(pairs)
    assert scores == pytest.approx(expected, abs=1e-5, nan_ok=True)
    assert np.array_equal(is_exact, ~np.isnan(expected))
    return dict(zip(pairs, scores, strict=True))


def read_metadata(path) -> dict[str, str]:
    onnx_model = onnx.load(path)
    onnx.checker.check_model(onnx_model, full_check=True)
    return {entry.key: entry.value for entry in onnx_model.metadata_props}


@settings(max_examples=8)
@given(EDGE_LISTS.filter(lambda edges: any(u != v for u, v in edges)))
def test_directed_pairs_are_ordered(directed_versions, tmp_path, edges):
    model = directed_versions.load_model(graph=rpdlc.load_graph(edges, kind="directed"))
    scores = export_and_score(model, tmp_path / "m.onnx", ALL_PAIRS)
    assert {pair for pair in scores if scores[pair] == 1} == {(u, v) for u, v in edges if u != v}
    assert "order of the two ids matters" in read_metadata(tmp_path / "m.onnx")["rpdlc.contract"]


@settings(max_examples=8)
@given(EDGE_LISTS)
def test_user_and_item_with_same_id_are_distinct_nodes(bipartite_versions, tmp_path, edges):
    edges = [*edges, ("a", "b"), ("b", "a")]
    model = bipartite_versions.load_model(graph=rpdlc.load_graph(edges, kind="bipartite"))
    scores = export_and_score(model, tmp_path / "m.onnx", ALL_PAIRS)
    users, items = map(set, zip(*edges, strict=True))
    assert {pair for pair in scores if scores[pair] == 1} == set(edges)
    assert {pair for pair in scores if scores[pair] > 0} == set(product(users, items))
    assert "Each side has its own ids" in read_metadata(tmp_path / "m.onnx")["rpdlc.contract"]


def test_id_order_is_irrelevant_if_sides_share_no_id(bipartite_versions, tmp_path):
    edges = [("a", "x"), ("a", "y"), ("b", "y"), ("c", "w"), ("d", "z")]
    # Removing the last edge isolates one node on each side.
    graph = rpdlc.load_graph(edges, kind="bipartite").remove_edges([4])
    model = bipartite_versions.load_model(graph=graph)
    scores = export_and_score(model, tmp_path / "m.onnx", list(product("abcdwxyz?", repeat=2)))
    assert 0 < scores["b", "x"] == scores["x", "b"] < scores["y", "b"] == 1
    assert scores["a", "b"] == scores["x", "y"] == scores["a", "d"] == 0
    assert np.isnan([scores["a", "a"], scores["a", "z"], scores["a", "?"]]).all()
    assert "one side score 0" in read_metadata(tmp_path / "m.onnx")["rpdlc.contract"]


def test_all_scores_of_paper_recipe_are_exact(versions, tmp_path):
    model = versions.load_model("v2")
    pairs = list(product(map(str, [*range(25), 190, 999]), repeat=2))
    scores = export_and_score(model, tmp_path / "m.onnx", pairs)
    assert any(scores[u, v] == 1 > scores[v, u] for u, v in pairs)
    assert read_metadata(tmp_path / "m.onnx")["rpdlc.kind"] == versions.kind


def test_student_approximates_model(versions, tmp_path):
    model = versions.load_model()
    path = tmp_path / "m.onnx"
    report = model.export(path, max_mb=MAX_MEGABYTES[versions.kind])
    assert report.bytes <= MAX_MEGABYTES[versions.kind] * 1e6
    assert read_metadata(path)["rpdlc.kind"] == versions.kind
    close_pairs = sample_close_pairs(model.graph, 20_000, np.random.default_rng(1))
    id_pairs = to_id_pairs(model.graph, close_pairs)
    scores, is_exact = run_exported_file(path, id_pairs)
    expected = model.score(id_pairs)
    errors = np.abs(scores - expected)
    assert is_exact.mean() < 0.5
    assert errors[is_exact].max() < 1e-5
    assert errors[~is_exact].mean() < expected[~is_exact].std() / 4
    assert np.corrcoef(scores[~is_exact], expected[~is_exact])[0, 1] > 0.95
    assert report.mean_error_on_close_pairs == pytest.approx(errors.mean(), rel=0.1)
    if versions.kind == "directed":
        is_estimated_reversal = model.graph.has_edges(close_pairs.reverse()) & ~is_exact
        assert is_estimated_reversal.sum() > 100
        assert errors[is_estimated_reversal].mean() < 0.03


@pytest.mark.parametrize("sample_pairs", [sample_close_pairs, sample_mixed_pairs])
def test_samples_of_directed_graph_include_reversed_edges(sample_pairs):
    graph = rpdlc.load_graph([(node, (node + 1) % 500) for node in range(500)], kind="directed")
    pairs = sample_pairs(graph, 4_000, np.random.default_rng(0))
    assert graph.are_non_edges(pairs).all()
    assert graph.has_edges(pairs.reverse()).mean() > 0.1


def sample_student_inputs(graph: rpdlc.Graph) -> tuple[Pairs, np.ndarray]:
    """Return random non-edges and the student's features for them."""
    rng = np.random.default_rng(0)
    pairs = graph.sample_non_edges(100, rng)
    node_features = compute_student_node_features(FeatureContext(graph, get_default_budget(1)), rng)
    features = compute_student_inputs(graph, node_features, pairs)
    assert np.isfinite(features).all()
    return pairs, features


@settings(max_examples=10)
@given(EDGE_LISTS)
def test_student_features_encode_edge_direction(edges):
    graph = rpdlc.load_graph([*edges, ("a", "f")], kind="directed")
    pairs, features = sample_student_inputs(graph)
    adjacency = np.zeros((graph.node_count, graph.node_count))
    adjacency[graph.edges.sources, graph.edges.targets] = 1
    assert np.array_equal(features[:, -1], adjacency[pairs.targets, pairs.sources])
    # Columns 9 to 12 are resource allocation, for each direction of the two hops.
    for column, (left, right) in enumerate(product([adjacency, adjacency.T], repeat=2), start=9):
        expected = (left / graph.degrees @ right.T)[pairs.sources, pairs.targets]
        assert np.exp(features[:, column]) - 1e-3 == pytest.approx(expected, abs=1e-5)


@settings(max_examples=10)
@given(EDGE_LISTS)
def test_student_features_count_three_hop_paths_in_bipartite_graph(edges):
    graph = rpdlc.load_graph([*edges, ("f", "f")], kind="bipartite")
    pairs, features = sample_student_inputs(graph)
    adjacency = graph.to_adjacency_matrix().toarray()
    for column, log_offset, node_weights in ((0, 0.5, 1), (4, 1e-3, graph.degrees**-0.5)):
        weighted = adjacency * node_weights
        expected = (weighted @ weighted @ adjacency)[pairs.sources, pairs.targets]
        assert np.exp(features[:, column]) - log_offset == pytest.approx(expected, abs=1e-5)
