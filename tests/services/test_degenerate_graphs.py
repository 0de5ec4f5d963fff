"""Scoring on hubs, detached components and graphs outside a version's training distribution."""

from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import rpdlc
from rpdlc.domain.features import context, degree_sorted_csr
from rpdlc.services import pair_batches
from tests.compatibility.replay import REGISTRY

DETACHED_TRIO_PATH = Path(__file__).parents[1] / "data" / "detached-trio.csv"
COMPONENTS = {
    "pair": nx.path_graph(2),
    "path of 3": nx.path_graph(3),
    "path of 90": nx.path_graph(90),
    "star of 6": nx.star_graph(5),
    "star of 400": nx.star_graph(399),
    "triangle": nx.complete_graph(3),
    "clique of 7": nx.complete_graph(7),
    "clique of 60": nx.complete_graph(60),
    "cycle": nx.cycle_graph(12),
}


@pytest.fixture(scope="module")
def lesmis_model(tmp_path_factory):
    return rpdlc.train(
        rpdlc.load_graph("lesmis", weight=False), registry=tmp_path_factory.mktemp("lesmis")
    )


def add_hubs(graph, common_neighbor_count, leaf_counts):
    """Return a copy of `graph` with the hubs "a" and "b", each with its own leaves."""
    extended = graph.copy()
    for hub, leaf_count in zip("ab", leaf_counts, strict=True):
        extended.add_edges_from((hub, node) for node in list(graph)[:common_neighbor_count])
        extended.add_edges_from((hub, f"{hub}{index}") for index in range(leaf_count))
    return extended


@pytest.mark.parametrize(
    ("common_neighbor_count", "leaf_counts"),
    [(500, (4100, 4100)), (500, (30_000, 0)), (300, (1500, 9000))],
)
def test_hubs_with_many_common_neighbors_score_high(
    model, people, common_neighbor_count, leaf_counts
):
    graph = add_hubs(people, common_neighbor_count, leaf_counts)
    assert model.on(graph).score([("a", "b")])[0] > 0.8


def test_hubs_with_2000_common_neighbors_on_facebook_score_high(datasets, tmp_path):
    graph = nx.read_edgelist(datasets / "paper" / "facebook_combined.txt.gz")
    model = rpdlc.train(graph, registry=tmp_path)
    assert model.on(add_hubs(graph, 2000, (4100, 4100))).score([("a", "b")])[0] > 0.9


def test_detached_component_in_training_graph_is_not_recommended(tmp_path):
    rows = rpdlc.train(DETACHED_TRIO_PATH, registry=tmp_path).recommend().to_pylist()
    assert [row for row in rows if row["source"][0] == "u" and row["target"][0] != "u"] == []


@pytest.mark.parametrize("component_name", COMPONENTS)
def test_detached_component_added_after_training_scores_low_and_is_not_recommended(
    lesmis_model, component_name
):
    graph = nx.les_miserables_graph()
    model = lesmis_model.on(nx.union(graph, COMPONENTS[component_name]))
    assert model.score((source, target) for source in graph for target in range(2)).max() < 0.2
    rows = model.recommend(list(graph)).to_pylist()
    assert [row for row in rows if row["target"] not in graph] == []


@pytest.mark.parametrize(
    "version",
    ["v1", "v2", "v3", "v4", "v6"],
    ids=["pre-ranker", "directed with times", "attributes", "bipartite", "paper"],
)
def test_other_components_only_fill_lists_that_would_be_short(version):
    edges = pd.DataFrame(
        [(f"detached{i}", f"detached{j}") for i in range(12) for j in range(12, 24)],
        columns=["source", "target"],
    )
    stored_edges = pd.read_csv(REGISTRY / f"{version}-links.csv")
    edges = edges.assign(**{name: stored_edges[name].max() for name in stored_edges.columns[2:]})
    model = rpdlc.load_model(version, registry=REGISTRY).with_links(edges)
    sources = [f"n{node}" for node in range(1, 41)]
    detached_targets = list(edges["target"].unique())
    prefix = "item" if version == "v4" else "n"
    targets = [f"{prefix}{node}" for node in range(130, 160)] + detached_targets
    rows = model.recommend(sources, among=targets).to_pandas()
    assert len(rows) == 10 * len(sources)
    assert not rows["target"].isin(detached_targets).any()
    assert len(model.recommend(sources, among=targets[-14:])) == 10 * len(sources)


def test_features_are_clipped_to_training_range(lesmis_model):
    graph = add_hubs(nx.complete_graph(90), 90, (500, 3000))
    inputs = lesmis_model.on(graph).network_inputs([("a", "b"), ("a0", "b"), (0, "b1")])
    manifest = lesmis_model.manifest
    for input_name in ("heat_map", "summary"):
        ranges = [manifest.settings["ranges"][name] for name in manifest.features[input_name]]
        lower, upper, _ = np.float32(ranges).T
        assert ((lower <= inputs[input_name]) & (inputs[input_name] <= upper)).all()
        assert (inputs[input_name] == upper).any()


def test_expected_precision_requires_continuation_of_training_graph(model, registry, people):
    def has_precision(graph):
        models = [
            model.on(graph),
            model.on("lesmis").on(graph),
            rpdlc.load_model("v1", registry=registry, graph=graph),
        ]
        [null_count] = {bound.recommend("p3")["expected_precision"].null_count for bound in models}
        return null_count == 0

    continuation = people.copy()
    continuation.add_edges_from((f"new{index}", f"p{index}") for index in range(150))
    continuation.remove_edges_from(list(people.edges)[-40:])
    rewired = nx.relabel_nodes(nx.gnm_random_graph(540, len(people.edges), seed=0), "p{}".format)
    much_larger = nx.union(people, nx.gnm_random_graph(900, 5000, seed=0))
    assert [has_precision(graph) for graph in (people, continuation)] == [True, True]
    assert [has_precision(graph) for graph in (rewired, much_larger)] == [False, False]


def test_csr_is_built_once_for_explanations_and_once_per_fold(model, people, monkeypatch):
    build_calls = []

    def record_and_build_csr(graph):
        build_calls.append(graph.edge_count)
        return degree_sorted_csr.build_degree_sorted_csr(graph)

    monkeypatch.setenv("RPDLC_CACHE_MB", "0")
    monkeypatch.setenv("RPDLC_CACHE_DIR", "never written")
    monkeypatch.setattr(context, "build_degree_sorted_csr", record_and_build_csr)
    monkeypatch.setattr(pair_batches, "get_batch_size", lambda *_: 300)
    reloaded = rpdlc.Model.from_files(model.manifest, model.files())
    edges = list(people.edges)
    for edge in edges[:5]:
        reloaded.explain(*edge)
    assert len(build_calls) == 1
    reloaded.score(edges, hide_links=True)
    assert len(build_calls) == 11
