"""Measure accuracy: python -m benchmarks.accuracy [SECTION[:GRAPH,...]]...

Runs are distributed over one process per core.
"""

import os
import tempfile
from itertools import product

import numpy as np

import rpdlc
from benchmarks import data
from benchmarks.harness import SEEDS, map_in_processes, map_over_grid, print_row, run_sections
from rpdlc import wiring
from rpdlc.domain.compute.columns import to_numpy
from rpdlc.domain.evaluation import metrics
from rpdlc.domain.evaluation.evaluator import TOP_K, Evaluator
from rpdlc.domain.features.extractor import FEATURE_GROUPS
from rpdlc.domain.graph.pairs import concatenate_with_labels
from rpdlc.domain.ranking.index_scorer import IndexScorer
from rpdlc.domain.sampling.splits import hold_out_edges
from rpdlc.domain.similarity.catalog import INDICES
from rpdlc.services.recipes.local import LocalRecipe
from rpdlc.services.train import fit_model

_MAX_NODES_BY_INDEX = {"katz": 6000, "ht": 6000, "act": 6000, "rwr": 6000, "simrank": 2500}
"""These indices need a linear solve for each node, which takes minutes on a larger graph."""


def _evaluate_fixed_split(graph_name: str, split_number: int) -> list[float]:
    """Return the AUC of the model and of resource allocation (RA)."""
    test_file = data.DATA_DIRECTORY / f"splits/{graph_name}/test-{split_number:02}.csv"
    results = rpdlc.evaluate(data.load_graph(graph_name), ["local", "ra"], test=test_file).results
    return [results["local"].auc, results["ra"].auc]


def benchmark_fixed_splits(graph_names: list[str]) -> None:
    """Print the AUC on the ten fixed splits. Hyperparameters were tuned on splits 1 to 5 only."""
    graph_names = graph_names or list(data.SEAL_PUBLISHED_AUC)
    aucs = map_over_grid(_evaluate_fixed_split, graph_names, range(1, 11))
    model_aucs, ra_aucs = aucs[..., 0], aucs[..., 1]
    seal_aucs = np.array([data.SEAL_PUBLISHED_AUC[name] for name in graph_names]) / 100
    columns = [model_aucs.mean(1), model_aucs[:, 5:].mean(1), seal_aucs, ra_aucs.mean(1)]
    print_row("graph", "rpdlc", "splits 6-10", "SEAL", "RA")
    for row in zip(graph_names, *columns, strict=True):
        print_row(*row)
    print_row("mean", *(column.mean() for column in columns))


def _evaluate_held_out(graph_name: str, seed: int) -> list:
    """Return the AUC of the model and of RA, then their recall@10."""
    results = rpdlc.evaluate(data.load_graph(graph_name), ["local", "ra"], seed=seed).results
    model, baseline = results["local"], results["ra"]
    return [model.auc, baseline.auc, model.recall_at_10, baseline.recall_at_10]


def benchmark_held_out_edges(graph_names: list[str]) -> None:
    """Print the metrics of `rpdlc evaluate --repeats 3` for each graph."""
    graph_names = graph_names or list(data.FILES)
    means = map_over_grid(_evaluate_held_out, graph_names, SEEDS).mean(1)
    print_row("graph", "AUC", "RA AUC", "recall@10", "RA recall@10", "ratio")
    for name, (auc, ra_auc, recall, ra_recall) in zip(graph_names, means, strict=True):
        print_row(name, auc, ra_auc, recall, ra_recall, f"{recall / ra_recall:.3f}")


def _find_best_index(graph_name: str) -> tuple[str, float]:
    """Return the name and the mean recall@10 of the best similarity index."""
    graph = data.load_graph(graph_name)
    recalls: dict[str, list[float]] = {}
    for seed in SEEDS:
        evaluator = Evaluator(hold_out_edges(graph, seed), seed)
        for index in INDICES.values():
            if graph.node_count > _MAX_NODES_BY_INDEX.get(index.name, np.inf):
                continue
            try:
                scorer = IndexScorer(index, evaluator.split.training_graph)
                recommendations = scorer.recommend(evaluator.nodes, TOP_K)
            except rpdlc.InputError:  # the index requires weights or attributes
                continue
            recalls.setdefault(index.name, []).append(evaluator.compute_recall(recommendations))
    best_name = max(recalls, key=lambda name: np.mean(recalls[name]))
    return best_name, float(np.mean(recalls[best_name]))


def benchmark_best_index(graph_names: list[str]) -> None:
    """Print the similarity index with the highest recall@10, on the splits of `held_out`."""
    graph_names = graph_names or list(data.FILES)
    results = map_in_processes(_find_best_index, zip(graph_names))
    for graph_name, (index_name, recall) in zip(graph_names, results, strict=True):
        print_row(graph_name, index_name, recall)


def _evaluate_calibration(graph_name: str) -> tuple[float, float, float]:
    """Train on 90% of the edges as a complete graph, and test the calibration on the other 10%.

    Return the largest error of any score decile, and the top decile's expected and observed
    precision.
    """
    graph = data.load_graph(graph_name)
    training_graph = hold_out_edges(graph, 7).training_graph
    with tempfile.TemporaryDirectory() as registry:
        model = rpdlc.train(training_graph, registry=registry)
    stride = graph.node_count // 10_000 + 1
    source_ids = graph.ids.take(training_graph.linked_nodes[::stride])
    recommendations = model.recommend(source_ids.to_pylist())
    is_hit = graph.has_edges(data.locate_pairs(graph, recommendations))
    expected_precision = to_numpy(recommendations["expected_precision"])
    deciles = np.array_split(np.argsort(to_numpy(recommendations["score"])), 10)
    expected = np.array([expected_precision[rows].mean() for rows in deciles])
    observed = np.array([is_hit[rows].mean() for rows in deciles])
    return np.abs(expected - observed).max(), expected[-1], observed[-1]


def benchmark_calibration(graph_names: list[str]) -> None:
    """Compare `expected_precision` with the precision on edges that training never saw."""
    graph_names = graph_names or ["slashdot", "facebook", "grqc", "yeast"]
    print_row("graph", "largest decile error", "top decile: expected / observed")
    results = map_in_processes(_evaluate_calibration, zip(graph_names))
    for name, (max_error, expected, observed) in zip(graph_names, results, strict=True):
        print_row(name, f"{max_error:.3f}", f"{expected:.3f} / {observed:.3f}")


def _evaluate_random_graph(node_count: int, mean_degree: float, seed: int) -> float:
    edge_count = int(node_count * mean_degree / 2)
    edges = np.random.default_rng(seed).integers(node_count, size=(edge_count, 2))
    return rpdlc.evaluate(edges, "local", seed=seed).results["local"].auc


def benchmark_leakage(_: list[str]) -> None:
    """Print the AUC on uniform random graphs. A value well above 50 indicates label leakage."""
    for node_count, mean_degree in ((2000, 30), (10_000, 2.6)):
        aucs = map_in_processes(_evaluate_random_graph, product([node_count], [mean_degree], SEEDS))
        print_row(f"{node_count} nodes, mean degree {mean_degree}", float(np.mean(aucs)))


def _build_ablated_recipe(input_names: set[str], retained_features: set[str]) -> LocalRecipe:
    """Return a recipe whose network inputs `input_names` have only `retained_features`."""
    feature_names = frozenset(
        name
        for group in FEATURE_GROUPS
        if group.input_name in input_names
        for name in group.log_offsets
    )
    if unknown_names := retained_features - feature_names:
        raise ValueError(f"retained_features has unknown names: {sorted(unknown_names)}")
    return LocalRecipe(excluded_features=feature_names - retained_features)


_DEGREE_FEATURES = {"source_degree", "target_degree", "greater_degree", "lesser_degree"}
ABLATIONS = {
    "everything": LocalRecipe(),
    "a blank heat map": _build_ablated_recipe({"heat_map"}, {"present"}),
    "the heat map and the two degrees alone": _build_ablated_recipe(
        {"summary", "pair"}, _DEGREE_FEATURES
    ),
}


def _evaluate_ablation(ablation_name: str, graph_name: str) -> list:
    """Return the AUC and recall@10."""
    split = hold_out_edges(data.load_graph(graph_name), 0)
    predictor, _ = fit_model(split, ABLATIONS[ablation_name], 0, wiring.build_dependencies())
    result, _ = Evaluator(split, 0).evaluate_scorer(predictor.recommender)
    return [result.auc, result.recall_at_10]


def benchmark_ablations(graph_names: list[str]) -> None:
    """Print the metrics of each recipe in `ABLATIONS`, averaged over the graphs."""
    graph_names = graph_names or ["facebook", "pb", "yeast", "grqc", "power", "celegans"]
    means = map_over_grid(_evaluate_ablation, list(ABLATIONS), graph_names).mean(1)
    print_row("inputs", "mean AUC", "mean recall@10")
    for ablation_name, (auc, recall) in zip(ABLATIONS, means, strict=True):
        print_row(ablation_name, auc, recall)


def benchmark_seal(_: list[str]) -> None:
    """Verify that the SEAL implementation that `benchmarks.speed` times reaches a plausible AUC."""
    import torch

    from benchmarks.seal import Seal

    split = hold_out_edges(data.load_graph("usair"), 0)
    edges = split.training_graph.edges
    non_edges = split.training_graph.sample_non_edges(len(edges), np.random.default_rng(0))
    pairs, labels = concatenate_with_labels(edges, non_edges)
    torch.manual_seed(0)
    seal = Seal(split.training_graph)
    seal.fit(data.to_array(pairs), labels, epoch_count=10)
    seal_auc = metrics.compute_auc(split.labels, seal.score_pairs(data.to_array(split.test_pairs)))
    print_row("usair, seed 0: SEAL", seal_auc, "rpdlc", _evaluate_held_out("usair", 0)[0])


SECTIONS = {
    "splits": benchmark_fixed_splits,
    "held_out": benchmark_held_out_edges,
    "best_index": benchmark_best_index,
    "unseen": benchmark_calibration,
    "leak": benchmark_leakage,
    "ablation": benchmark_ablations,
    "seal": benchmark_seal,
}

if __name__ == "__main__":
    os.environ["RPDLC_THREADS"] = "1"  # for `seal`, which runs in this process
    run_sections(SECTIONS)
