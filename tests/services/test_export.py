"""Exported ONNX files of undirected graphs."""

import json
import os
import shutil
import subprocess
import sys
from collections import Counter
from itertools import combinations
from pathlib import Path

import networkx as nx
import numpy as np
import onnx
import pyarrow as pa
import pytest
from scipy.special import expit

import rpdlc
from rpdlc.adapters.onnx.embedded import run_onnx
from rpdlc.adapters.onnx.runtime import open_network

EXAMPLES_DIRECTORY = Path(__file__).parents[2] / "examples"
FORMAT_1 = Path(__file__).parents[1] / "compatibility" / "data" / "format-1"
MAX_MEGABYTES = {"local": 0.225, "paper": 0.4}
"""By recipe. With `local`, so few scores fit that the student scores most close pairs."""


@pytest.fixture(scope="module")
def exported(model_of_each_recipe, tmp_path_factory):
    """The path of the exported file, and its report."""
    path = tmp_path_factory.mktemp("export") / "model.onnx"
    return path, model_of_each_recipe.export(
        path, max_mb=MAX_MEGABYTES[model_of_each_recipe.manifest.recipe]
    )


def run_exported_file(path, pairs):
    """Return the outputs `score` and `exact` for `pairs`."""
    sources = pa.array([source for source, _ in pairs], pa.string())
    targets = pa.array([target for _, target in pairs], pa.string())
    return run_onnx(path.read_bytes(), sources, targets)


def compute_two_hop_distribution(graph: nx.Graph) -> tuple[list[tuple], np.ndarray]:
    """Return every pair at distance 2, and its probability under a two-step random walk."""
    weights = Counter()
    for source in graph:
        for neighbor in graph[source]:
            for target in set(graph[neighbor]) - {source, *graph[source]}:
                weights[source, target] += 1 / (graph.degree[source] * graph.degree[neighbor])
    return list(weights), np.array(list(weights.values())) / weights.total()


def test_file_approximates_model_within_size_budget(model_of_each_recipe, exported, people):
    path, report = exported
    recipe = model_of_each_recipe.manifest.recipe
    sources = [*list(people)[::20], "Zoë", "alone", "nobody"]
    pairs = [(source, target) for source in sources for target in people]
    scores, is_exact = run_exported_file(path, pairs)
    expected = model_of_each_recipe.score(pairs)
    assert report.bytes == path.stat().st_size <= MAX_MEGABYTES[recipe] * 1e6
    assert np.array_equal(np.isnan(scores), np.isnan(expected))
    assert np.array_equal(scores == 1, expected == 1)
    assert scores[is_exact] == pytest.approx(expected[is_exact], abs=1e-5)
    swapped_scores, _ = run_exported_file(path, [(target, source) for source, target in pairs])
    assert np.array_equal(scores, swapped_scores, equal_nan=True)
    is_estimated = ~is_exact & ~np.isnan(expected)
    if recipe == "paper":
        assert not is_estimated.any()
    else:
        assert np.corrcoef(scores[is_estimated], expected[is_estimated])[0, 1] > 0.95
        assert np.abs(scores - expected)[is_estimated].mean() < 0.025
        assert report.exact_share_of_top_10 > 4 * report.exact_share_of_random_pairs > 0


def test_error_on_close_pairs_is_small_and_reported(model_of_each_recipe, exported, people):
    path, report = exported
    pairs, probabilities = compute_two_hop_distribution(people)
    scores, is_exact = run_exported_file(path, pairs)
    expected = model_of_each_recipe.score(pairs)
    errors = np.abs(scores - expected)
    mean_error = errors @ probabilities
    exact_fraction = is_exact @ probabilities
    assert report.mean_error_on_close_pairs == pytest.approx(mean_error, rel=0.1, abs=1e-6)
    assert report.exact_share_of_close_pairs == pytest.approx(exact_fraction, abs=0.02)
    if model_of_each_recipe.manifest.recipe == "local":
        assert exact_fraction < 0.5
        assert np.average(errors[~is_exact], weights=probabilities[~is_exact]) < 0.02
        assert np.corrcoef(scores[~is_exact], expected[~is_exact])[0, 1] > 0.99


def test_score_is_independent_of_batch(exported, people):
    path, _ = exported
    pairs, _ = compute_two_hop_distribution(people)
    scores, _ = run_exported_file(path, pairs)
    for rows in (slice(1), slice(511), slice(512), slice(7, 1031), slice(None, None, -3)):
        batch_scores, _ = run_exported_file(path, pairs[rows])
        assert batch_scores == pytest.approx(scores[rows], abs=1e-6)


@pytest.mark.parametrize("version", ["v1", "v2"], ids=["local", "paper"])
def test_all_scores_are_exact_for_small_format_1_version(version, tmp_path):
    model = rpdlc.load_model(version, registry=FORMAT_1)
    model.export(tmp_path / "model.onnx")
    pairs = list(combinations(model.graph.ids.take(model.graph.linked_nodes[::3]).to_pylist(), 2))
    scores, is_exact = run_exported_file(tmp_path / "model.onnx", pairs)
    assert is_exact.all()
    assert scores == pytest.approx(model.score(pairs), abs=1e-5)


def test_report_handles_graph_without_close_pairs(registry, tmp_path):
    cliques = nx.disjoint_union_all([nx.complete_graph(4)] * 3)
    report = rpdlc.load_model("v1", registry=registry, graph=cliques).export(tmp_path / "m.onnx")
    assert (report.stored_pairs, report.mean_error_on_close_pairs) == (48, 0)


def test_export_command_prints_error_on_close_pairs(cli):
    outcome = cli("export", "--registry", FORMAT_1, "--model", "v1", "-o", "model.onnx")
    assert "On pairs two links apart: mean error 0.0000" in outcome.stdout


def test_empty_batch_returns_no_rows(exported):
    path, _ = exported
    assert [len(column) for column in run_exported_file(path, [])] == [0, 0]


def test_file_is_standard_onnx_with_metadata(model_of_each_recipe, exported):
    path, _ = exported
    onnx_model = onnx.load(path)
    onnx.checker.check_model(onnx_model, full_check=True)
    metadata = {entry.key: entry.value for entry in onnx_model.metadata_props}
    opsets = {(opset.domain, opset.version) for opset in onnx_model.opset_import}
    assert onnx_model.ir_version == 8
    assert opsets == {("", 18), ("ai.onnx.ml", 3)}
    assert metadata["rpdlc.version"] == model_of_each_recipe.version
    assert "NaN" in metadata["rpdlc.contract"]
    assert os.fsencode(Path(rpdlc.__file__).parent) not in path.read_bytes()


def test_insufficient_size_budget_reports_minimum(model, tmp_path):
    with pytest.raises(rpdlc.InputError, match="MB at least"):
        model.export(tmp_path / "model.onnx", max_mb=0.01)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "program", [[sys.executable, "score.py"], ["node", "score.mjs"]], ids=["python", "node"]
)
def test_example_programs_print_scores_of_file(exported, program):
    has_node = shutil.which("node") and (EXAMPLES_DIRECTORY / "node_modules").exists()
    if program[0] == "node" and not os.environ.get("CI") and not has_node:
        pytest.skip("needs Node.js, and `npm install --ignore-scripts` in examples/")
    path, _ = exported
    pairs = [("p1", "p2"), ("p1", "p300"), ("Zoë", "p7"), ("p1", "nobody")]
    command = [*program, path, *(node_id for pair in pairs for node_id in pair)]
    output = subprocess.run(command, cwd=EXAMPLES_DIRECTORY, capture_output=True, check=True).stdout
    rows = [json.loads(line) for line in output.splitlines()]
    scores, is_exact = run_exported_file(path, pairs)
    assert [row["score"] for row in rows] == pytest.approx([*scores[:3], None], abs=1e-6)
    assert [row["exact"] for row in rows] == is_exact.tolist()


def test_exported_network_reproduces_scores_from_network_inputs(model_of_each_recipe, tmp_path):
    pairs = [("p1", "p300"), ("Zoë", "p7"), ("p20", "p200")]
    model_of_each_recipe.export_network(tmp_path / "network.onnx")
    network = open_network((tmp_path / "network.onnx").read_bytes())
    logits = network(model_of_each_recipe.network_inputs(pairs)).reshape(-1, 2).mean(axis=1)
    assert expit(logits) == pytest.approx(model_of_each_recipe.score(pairs), abs=1e-6)
    with pytest.raises(rpdlc.InputError, match=r"row 2: .* unknown"):
        model_of_each_recipe.network_inputs([pairs[0], ("p1", "nobody")])


@pytest.mark.parametrize("version", ["v1", "v2"], ids=["local", "paper"])
def test_exported_format_1_network_has_portable_ir_version_and_opset(version, tmp_path):
    rpdlc.load_model(version, registry=FORMAT_1).export_network(tmp_path / "network.onnx")
    network = onnx.load(tmp_path / "network.onnx")
    onnx.checker.check_model(network, full_check=True)
    assert network.ir_version == 8
    assert [(opset.domain, opset.version) for opset in network.opset_import] == [("", 18)]
