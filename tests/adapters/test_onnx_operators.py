"""The operators of an exported file, tested without a trained model."""

import subprocess
import sys
from itertools import combinations

import networkx as nx
import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings

import rpdlc
from rpdlc.adapters.onnx.builder import Builder
from rpdlc.adapters.onnx.embedded import build_onnx, compute_student_inputs, run_onnx
from rpdlc.adapters.onnx.pair_features import MAX_NEIGHBORS
from rpdlc.domain.config import get_default_budget
from rpdlc.domain.export.exported_model import EmbeddedModel, ExportedModel, Student
from rpdlc.domain.export.student_features import StudentNodeFeatures, compute_student_node_features
from rpdlc.domain.features.batching import to_scores
from rpdlc.domain.features.context import FeatureContext
from rpdlc.domain.graph.pairs import Pairs
from tests.graphs import small_graphs, to_pairs

METADATA = {"rpdlc.contract": ""}
NO_STORED_PAIRS = (Pairs([], []), np.empty(0, np.float32))


def load_with_node_features(nx_graph: nx.Graph) -> tuple[rpdlc.Graph, StudentNodeFeatures]:
    graph = rpdlc.load_graph(nx_graph)
    return graph, compute_student_node_features(
        FeatureContext(graph, get_default_budget(1)), np.random.default_rng(0)
    )


def locate_pairs(graph: rpdlc.Graph, pairs: list[tuple]) -> Pairs:
    return Pairs(*(graph.ids.require([str(pair[column]) for pair in pairs]) for column in (0, 1)))


def build_passthrough_network() -> bytes:
    """Return a network whose logit is the first feature of each row."""
    op = Builder()
    logit = op("Gather", op("Flatten", op.input("features", np.float32)), 0, axis=1)
    return op.model({"logit": logit}).SerializeToString()


def score_exported(exported: ExportedModel, pairs: list[tuple]) -> tuple[np.ndarray, np.ndarray]:
    ids = (pa.array([str(pair[column]) for pair in pairs]) for column in (0, 1))
    return run_onnx(build_onnx(exported), *ids)


@settings(max_examples=15)
@given(small_graphs())
def test_common_neighbor_features_match_networkx(nx_graph):
    pairs = list(combinations([node for node in nx_graph if nx_graph.degree[node]], 2))
    features = compute_student_inputs(*load_with_node_features(nx_graph), to_pairs(pairs))
    assert np.isfinite(features).all()
    for (source, target), sums in zip(pairs, np.exp(features[:, :5]), strict=True):
        common_neighbors = nx.common_neighbors(nx_graph, source, target)
        [(_, _, resource_allocation)] = nx.resource_allocation_index(nx_graph, [(source, target)])
        triangle_counts = [
            sum(len(nx.common_neighbors(nx_graph, endpoint, node)) for node in common_neighbors)
            for endpoint in sorted((source, target), key=nx_graph.degree)
        ]
        assert sums[:2] - [0.5, 1e-3] == pytest.approx(
            [len(common_neighbors), resource_allocation], abs=1e-5
        )
        assert sums[3:] - 0.5 == pytest.approx(triangle_counts, rel=0.06, abs=1e-5)


def test_sampled_common_neighbor_counts_of_hubs_are_unbiased():
    """Each hub has every k-th follower, which would bias a systematic sample without jitter."""
    hubs = range(30)
    followers = range(10_000, 10_000 + 20 * MAX_NEIGHBORS)
    nx_graph = nx.Graph(
        (hub, follower) for hub in hubs for follower in followers[hub // 5 :: hub % 5 + 2]
    )
    pairs = list(combinations(hubs, 2))
    expected = np.array([len(nx.common_neighbors(nx_graph, *pair)) for pair in pairs])
    graph, node_features = load_with_node_features(nx_graph)
    features = compute_student_inputs(graph, node_features, locate_pairs(graph, pairs))
    estimated = np.exp(features[:, 0]) - 0.5
    assert min(nx_graph.degree[hub] for hub in hubs) > 3 * MAX_NEIGHBORS
    assert estimated[expected == 0] == pytest.approx(0, abs=1e-5)
    ratios = estimated[expected > 0] / expected[expected > 0]
    assert ratios.mean() == pytest.approx(1, abs=0.015)
    assert np.quantile(np.abs(ratios - 1), 0.9) < 0.15


@pytest.mark.parametrize("logit_source", ["stored", "network"])
def test_extreme_logits_are_compressed_as_in_to_scores(logit_source):
    logits = np.array([-1e6, -800, -30, -24, 0, 3, 24, 25, 40, 800, 1e6], np.float32)
    graph = rpdlc.load_graph([(10, leaf) for leaf in range(11, 11 + 2 * len(logits))])
    pairs = [(leaf, leaf + 1) for leaf in range(11, 11 + 2 * len(logits), 2)]
    if logit_source == "stored":
        exported = ExportedModel(graph, locate_pairs(graph, pairs), logits, None, METADATA)
    else:
        rows = np.append(np.float32(0), logits.repeat(2))[:, None, None]
        embedded_model = EmbeddedModel(rows, build_passthrough_network())
        exported = ExportedModel(graph, *NO_STORED_PAIRS, embedded_model, METADATA)
    *scores, edge_score = score_exported(exported, [*pairs, (10, 11)])[0]
    assert scores == pytest.approx(to_scores(logits.astype(np.float64)), rel=1e-14, abs=0)
    assert (np.diff([0, *scores, 1]) > 0).all()
    assert edge_score == 1


_PEAK_MEMORY_GROWTH_SCRIPT = """
import re, sys, onnxruntime
def read_peak_kilobytes():
    return int(re.search(r"VmHWM:\\s+(\\d+)", open("/proc/self/status").read())[1])
session = onnxruntime.InferenceSession(sys.argv[1], providers=["CPUExecutionProvider"])
before = read_peak_kilobytes()
session.run(None, {"source": ["0"] * 8_000, "target": ["1"] * 8_000})
print(read_peak_kilobytes() - before)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
def test_large_batch_of_hub_pairs_has_bounded_memory(tmp_path):
    """Without chunking, the search for four million neighbors would take hundreds of MB."""
    graph, node_features = load_with_node_features(nx.complete_bipartite_graph(2, 1_000))
    student = Student(node_features, build_passthrough_network())
    path = tmp_path / "hubs.onnx"
    path.write_bytes(build_onnx(ExportedModel(graph, *NO_STORED_PAIRS, student, METADATA)))
    command = [sys.executable, "-c", _PEAK_MEMORY_GROWTH_SCRIPT, path]
    kilobytes = int(subprocess.run(command, capture_output=True, check=True).stdout)
    assert kilobytes < 60_000
