"""Training and evaluation: absence of leakage, caching, determinism and accuracy."""

import subprocess

import duckdb
import networkx as nx
import numpy as np
import onnx
import pytest

import rpdlc
from rpdlc import wiring
from rpdlc.domain.evaluation.evaluator import Evaluator
from rpdlc.domain.graph.pairs import Pairs
from rpdlc.domain.ports import TrainingResult
from rpdlc.domain.ranking.index_scorer import IndexScorer
from rpdlc.domain.sampling.splits import build_given_split, hold_out_edges
from rpdlc.domain.similarity.catalog import INDICES
from rpdlc.services.recipes.local import LocalRecipe
from rpdlc.services.recipes.paper import PaperRecipe
from rpdlc.services.train import fit_model
from tests.graphs import to_tuples
from tests.running import RPDLC_COMMAND
from tests.training import build_local_recipe, compute_held_out_auc


def capture_examples(split, recipe):
    """Return the examples that `fit_model` passes to `recipe.train`, without training."""
    captured = []

    def record_examples(self, model_config, examples, *_):
        captured.append(examples)
        return TrainingResult(b"", (), "cpu", {}), {}

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(type(recipe), "train", record_examples)
        fit_model(split, recipe, 0, wiring.build_dependencies())
    return captured[0]


def build_split_with_random_test_edges(training_graph, seed):
    """Return a split of `training_graph` plus 2,000 held-out edges that depend on `seed`."""
    test_pairs = training_graph.sample_non_edges(4000, np.random.default_rng(seed))
    edges = Pairs.concatenate([training_graph.edges, test_pairs[:2000]])
    full_graph = rpdlc.Graph.from_edges(training_graph.ids, training_graph.kind.deduplicate(edges))
    return build_given_split(full_graph, test_pairs, np.arange(4000) < 2000)


@pytest.mark.parametrize("recipe", [LocalRecipe(), PaperRecipe()], ids=["local", "paper"])
def test_training_examples_are_independent_of_test_edges(people, monkeypatch, recipe):
    monkeypatch.setenv("RPDLC_CACHE_MB", "0")
    monkeypatch.setenv("RPDLC_CACHE_DIR", "never written")
    splits = [build_split_with_random_test_edges(rpdlc.load_graph(people), seed) for seed in (1, 2)]
    first, second = (capture_examples(split, recipe) for split in splits)
    for name, values in first.to_arrays().items():
        assert np.array_equal(values, second.to_arrays()[name]), name
    test_keys = splits[0].test_pairs.pack()
    assert not np.isin(first.keys[first.labels == 1], test_keys).any()
    assert not np.isin(first.keys[first.validation_rows], test_keys).any()


def test_retraining_reads_features_from_cache(people, monkeypatch):
    split = hold_out_edges(rpdlc.load_graph(people), 5)
    computed = capture_examples(split, LocalRecipe())
    monkeypatch.delattr("rpdlc.services.recipes.local.build_examples")
    cached = capture_examples(split, LocalRecipe())
    assert np.array_equal(cached.inputs["summary"], computed.inputs["summary"])


@pytest.mark.parametrize(("node_count", "mean_degree"), [(700, 30), (6000, 2.6)])
def test_auc_on_uniform_random_graph_is_at_chance(node_count, mean_degree):
    graph = nx.gnm_random_graph(node_count, int(node_count * mean_degree / 2), seed=0)
    recipe = build_local_recipe(sampling={"max_positives": 8000})
    assert compute_held_out_auc(rpdlc.load_graph(graph), recipe) == pytest.approx(0.5, abs=0.04)


def test_temporal_training_holds_out_newest_edges_and_stores_timestamps(people, tmp_path):
    timestamps = np.random.default_rng(0).permutation(len(people.edges))
    rows = [(u, v, 1, int(time)) for (u, v), time in zip(people.edges, timestamps, strict=True)]
    graph = rpdlc.load_graph(rows, time="time")
    manifest = rpdlc.train(graph, registry=tmp_path).manifest
    assert (manifest.split.kind, manifest.split.hidden_links) == ("newest", round(len(rows) / 10))
    assert manifest.results["local"].auc > manifest.results["ra"].auc > 0.8
    assert np.array_equal(rpdlc.load_model(registry=tmp_path).graph.times, graph.times)

    examples = capture_examples(hold_out_edges(graph, 0), LocalRecipe())
    positives = Pairs.unpack(examples.keys[examples.labels == 1])
    first_test_time = len(rows) - manifest.split.hidden_links
    assert graph.times[graph.find_edge_rows(positives)].max() < first_test_time


def test_cached_examples_are_queryable_by_feature_name(people, tmp_path, monkeypatch):
    monkeypatch.setenv("RPDLC_CACHE_DIR", str(tmp_path))
    split = hold_out_edges(rpdlc.load_graph(people), 0)
    examples = capture_examples(split, LocalRecipe())
    assert wiring.build_cache().get_info().entries == 1
    with duckdb.connect(next(tmp_path.iterdir()), read_only=True) as database:
        schema = database.execute("DESCRIBE features").fetchall()
        positives = database.execute(
            "SELECT a.id, b.id FROM features JOIN nodes a ON a.node = node_a "
            "JOIN nodes b ON b.node = node_b WHERE label = 1"
        ).fetchall()
    column_types = {name: column_type for name, column_type, *_ in schema}
    assert (column_types["paths3"], column_types["mutual"]) == ("FLOAT[2]", "FLOAT[8][2]")
    assert len(positives) == examples.labels.sum()
    assert all(people.has_edge(*pair) for pair in positives)


def test_model_beats_baselines(model):
    results = model.manifest.results
    assert results["local"].auc > max(results[name].auc for name in ("cn", "aa", "ra"))
    assert results["local"].recall_at_10 > results["ra"].recall_at_10


def test_paper_recipe_reduces_loss_with_published_hyperparameters(registry):
    manifest = wiring.build_registry(registry).manifest("v2")
    expected = {"steps": 3000, "batch": 128, "learning_rate": 0.001}
    assert {key: manifest.settings[key] for key in expected} == expected
    assert manifest.learning_curve[-1].validation_loss < manifest.learning_curve[0].validation_loss


def test_concurrent_trainings_with_shared_cache_and_seed_produce_identical_files(
    people, model, tmp_path, monkeypatch
):
    monkeypatch.setenv("RPDLC_CACHE_DIR", str(tmp_path / "cache"))
    graph_path = tmp_path / "people.graphml"
    nx.write_graphml(people, graph_path)
    command = [
        *RPDLC_COMMAND,
        "train",
        "--dataset",
        graph_path,
        "--device",
        "cpu",
        "--registry",
        tmp_path,
    ]
    processes = []
    for thread_count in ("1", "3"):
        monkeypatch.setenv("RPDLC_THREADS", thread_count)
        processes.append(subprocess.Popen(command, stdout=subprocess.DEVNULL))
    assert [process.wait() for process in processes] == [0, 0]
    file_hashes = [listing.manifest.files for listing in rpdlc.open_registry(tmp_path).list()]
    assert file_hashes == [model.manifest.files] * 2


def test_stored_network_has_two_convolutions_and_no_source_paths(model_of_each_recipe, tmp_path):
    path = tmp_path / "network.onnx"
    model_of_each_recipe.export_network(path)
    assert sum(node.op_type == "Conv" for node in onnx.load(path).graph.node) == 2
    assert b".py" not in path.read_bytes()


def test_recall_and_precision_at_10_match_exhaustive_ranking(people):
    split = hold_out_edges(rpdlc.load_graph(people), 0)
    training_graph = nx.Graph(to_tuples(split.training_graph.edges))
    held_out_graph = nx.Graph(to_tuples(split.held_out_edges)).subgraph(training_graph)
    recalls, hit_counts = [], []
    for source in held_out_graph:
        relevant_targets = set(held_out_graph[source])
        if not relevant_targets:
            continue
        ranking = sorted(
            nx.non_neighbors(training_graph, source),
            key=lambda target: (-len(training_graph[target]), target),
        )
        hit_count = len(set(ranking[:10]) & relevant_targets)
        hit_counts.append(hit_count)
        recalls.append(hit_count / len(relevant_targets))
    scorer = IndexScorer(INDICES["pa"], split.training_graph)
    result, _ = Evaluator(split, 0).evaluate_scorer(scorer)
    assert result.recall_at_10 == pytest.approx(np.mean(recalls))
    assert result.precision_at_10 == pytest.approx(np.mean(hit_counts) / 10)


def test_evaluate_aggregates_repeats_and_ranks_low_commute_time_first(people):
    evaluation = rpdlc.evaluate(people, ["ra", "act"], repeats=3)
    aucs = [run["ra"].auc for run in evaluation.runs]
    assert evaluation.results["ra"].auc == pytest.approx(np.mean(aucs))
    assert evaluation.spread["ra"].auc == pytest.approx(np.std(aucs, ddof=1))
    assert evaluation.results["act"].auc > 0.6


@pytest.mark.parametrize(("name", "min_auc"), [("jazz", 0.97), ("netscience", 0.98)])
def test_auc_on_small_paper_graphs_exceeds_minimum(datasets, name, min_auc):
    results = rpdlc.evaluate(datasets / "paper" / f"{name}.zip", ["local", "ra"]).results
    assert results["local"].auc > max(min_auc, results["ra"].auc)
