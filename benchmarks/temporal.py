"""Measure times, weights and signs: python -m benchmarks.temporal [SECTION[:GRAPH,...]]...

Runs are distributed over one process per core. `RPDLC_BENCHMARK_OTHER` is the path of the checkout
to compare with, which must be release 0.2.0 or later. Both checkouts get the same options.
"""

import io
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import rpdlc
from benchmarks import data
from benchmarks.harness import SEEDS, map_in_processes, map_over_grid, print_row, run_sections
from rpdlc import wiring
from rpdlc.domain.compute.columns import to_numpy
from rpdlc.domain.evaluation.evaluator import TOP_K, Evaluator
from rpdlc.domain.features.extractor import FEATURE_GROUPS
from rpdlc.domain.graph.pairs import Pairs
from rpdlc.domain.ranking.scorer import RankedPairs
from rpdlc.domain.sampling.splits import hold_out_edges
from rpdlc.services.recipes.local import LocalRecipe
from rpdlc.services.train import fit_model


class EventLog(NamedTuple):
    """A file of timestamped edges."""

    path: Path
    time_column: int
    """Counted from 1, as by `--time`."""


EVENT_LOGS = {
    "collegemsg": EventLog(data.FILES["collegemsg"], 3),
    "bitcoin": EventLog(data.FILES["bitcoin"], 4),
    **{
        name: EventLog(data.DATA_DIRECTORY / f"timed/{name}.csv.gz", 3)
        for name in ("email-eu", "mathoverflow", "facebook-wall")
    },
}
BASELINES = ("recent", "ra", "l3", "popularity")


def _load_event_log(graph_name: str, **options: Any) -> rpdlc.Graph:
    """Load a graph as undirected and with times, unless `options` override that."""
    path, time_column = EVENT_LOGS[graph_name]
    options = {"time": time_column, "kind": "undirected", **options}
    return rpdlc.load_graph(path, **options)


def _get_dataset_options(graph_name: str) -> list[object]:
    """Return the command-line equivalent of `_load_event_log(graph_name)`."""
    path, time_column = EVENT_LOGS[graph_name]
    return ["--dataset", path, "--time", time_column, "--kind", "undirected"]


def _run_other_checkout(*arguments: object) -> bytes:
    """Run `rpdlc ARGUMENTS` from the other checkout, and return its standard output."""
    source_directory = Path(os.environ["RPDLC_BENCHMARK_OTHER"], "src")
    return subprocess.run(
        [sys.executable, "-m", "rpdlc", *map(str, arguments)],
        env=os.environ | {"PYTHONPATH": str(source_directory)},
        capture_output=True,
        check=True,
    ).stdout


def _evaluate_temporal_split(graph_name: str, seed: int) -> list:
    """Return the recall@10 of the model, then of each of `BASELINES`."""
    results = rpdlc.evaluate(_load_event_log(graph_name), ["local", *BASELINES], seed=seed).results
    return [result.recall_at_10 for result in results.values()]


def benchmark_temporal_splits(graph_names: list[str]) -> None:
    """Print the recall@10 of the latest edges, for the model and the baselines."""
    graph_names = graph_names or list(EVENT_LOGS)
    print_row("graph", "recall@10", *BASELINES, "ratio to the best")
    means = map_over_grid(_evaluate_temporal_split, graph_names, SEEDS).mean(1)
    for name, (recall, *baseline_recalls) in zip(graph_names, means, strict=True):
        print_row(name, recall, *baseline_recalls, f"{recall / max(baseline_recalls):.2f}")


def _evaluate_other_checkout(graph_name: str, seed: int) -> float:
    options = [*_get_dataset_options(graph_name), "--seed", seed, "--method", "local", "--json"]
    report = json.loads(_run_other_checkout("evaluate", *options))
    return report["results"]["local"]["recall_at_10"]


def benchmark_other_checkout(graph_names: list[str]) -> None:
    """Print the other checkout's recall@10, to compare with the section `next_links`."""
    graph_names = graph_names or list(EVENT_LOGS)
    means = map_over_grid(_evaluate_other_checkout, graph_names, SEEDS).mean(1)
    for name, (recall,) in zip(graph_names, means, strict=True):
        print_row(name, recall)


class DistrustSetup(NamedTuple):
    """How the bitcoin ratings are read, and which checkout trains on them."""

    kind: str
    use_times: bool = False
    use_weights: bool = True
    use_other_checkout: bool = False


DISTRUST_SETUPS = {
    "undirected, by time, other": DistrustSetup(
        "undirected", use_times=True, use_other_checkout=True
    ),
    "undirected, by time": DistrustSetup("undirected", use_times=True),
    "undirected, random, no weights": DistrustSetup("undirected", use_weights=False),
    "undirected, random": DistrustSetup("undirected"),
    "directed, random, no weights": DistrustSetup("directed", use_weights=False),
    "directed, random": DistrustSetup("directed"),
}


def _recommend_with_other_checkout(
    ratings: pd.DataFrame, training_graph: rpdlc.Graph, seed: int
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Train on bitcoin, and return the recommendations on all ratings and on `training_graph`."""
    assert training_graph.events is not None
    training_ratings = ratings[ratings["time"] <= training_graph.events.times.max()]
    with tempfile.TemporaryDirectory() as directory:
        # The model requires times and weights, so this file keeps the original's columns.
        training_file = Path(directory, "training.csv")
        training_ratings.to_csv(training_file, header=False, index=False)
        registry_option = ["--registry", Path(directory, "registry")]

        def read_recommendations(*options: object) -> pd.DataFrame:
            output = _run_other_checkout("recommend", *options, *registry_option)
            return pd.read_csv(io.BytesIO(output), dtype=str)

        dataset_options = _get_dataset_options("bitcoin")
        _run_other_checkout("train", *dataset_options, "--seed", seed, *registry_option)
        return read_recommendations(), read_recommendations("--graph", training_file)


def _evaluate_distrust(setup: DistrustSetup, seed: int) -> tuple[int, int, float]:
    """Return how many recommendations are distrusted nodes, how many rank first, and recall@10.

    A node is distrusted if it has at least 5 ratings, with a negative mean. Setups with the same
    `kind` and `use_times` are tested on the same positive edges.
    """
    bitcoin = EVENT_LOGS["bitcoin"]
    ratings = pd.read_csv(bitcoin.path, names=["rater", "rated", "rating", "time"])
    received = ratings.groupby("rated")["rating"].agg(["mean", "size"])
    distrusted_ids = received.index[(received["mean"] < 0) & (received["size"] >= 5)].astype(str)
    options = {"time": bitcoin.time_column if setup.use_times else None, "kind": setup.kind}
    evaluator = Evaluator(hold_out_edges(_load_event_log("bitcoin", **options), seed), seed)
    training_graph = evaluator.split.training_graph
    if setup.use_other_checkout:
        full_lists, training_lists = _recommend_with_other_checkout(ratings, training_graph, seed)
    else:
        graph = _load_event_log("bitcoin", weight=None if setup.use_weights else False, **options)
        with tempfile.TemporaryDirectory() as registry:
            model = rpdlc.train(graph, seed=seed, registry=registry)
            full_lists = model.recommend().to_pandas()
            training_lists = model.on(training_graph).recommend().to_pandas()
    pairs = Pairs(
        training_graph.ids.require(training_lists["source"].tolist()),
        training_graph.ids.require(training_lists["target"].tolist()),
    )
    recall = evaluator.compute_recall(RankedPairs(pairs, np.zeros(len(pairs))))
    is_distrusted = full_lists["target"].isin(distrusted_ids)
    is_first = full_lists["rank"].astype(int) == 1
    return int(is_distrusted.sum()), int(is_distrusted[is_first].sum()), recall


def benchmark_distrust(_: list[str]) -> None:
    """Print how often each of `DISTRUST_SETUPS` recommends a node with negative ratings."""
    print_row("bitcoin", "distrusted recommendations", "at rank 1", "recall@10")
    arguments = [(setup, 0) for setup in DISTRUST_SETUPS.values()]
    results = map_in_processes(_evaluate_distrust, arguments)
    for setup_name, result in zip(DISTRUST_SETUPS, results, strict=True):
        print_row(setup_name, *result)


def _evaluate_calibration(graph_name: str, seed: int) -> tuple[float, float]:
    """Train on the first 90% of a log. Return the top decile's expected and observed precision."""
    graph = _load_event_log(graph_name)
    training_graph = hold_out_edges(graph, seed).training_graph.drop_isolated_nodes()
    with tempfile.TemporaryDirectory() as registry:
        model = rpdlc.train(training_graph, seed=seed, registry=registry)
    recommendations = model.recommend()
    is_hit = graph.positive_subgraph.has_edges(data.locate_pairs(graph, recommendations))
    top_rows = np.argsort(-to_numpy(recommendations["score"]))[: len(recommendations) // 10]
    expected_precision = to_numpy(recommendations["expected_precision"])
    return float(expected_precision[top_rows].mean()), float(is_hit[top_rows].mean())


def benchmark_calibration(graph_names: list[str]) -> None:
    """Compare `expected_precision` with the precision on future edges."""
    graph_names = graph_names or list(EVENT_LOGS)
    print_row("graph", "top decile: expected", "observed", "ratio")
    means = map_over_grid(_evaluate_calibration, graph_names, [0]).mean(1)
    for name, (expected, observed) in zip(graph_names, means, strict=True):
        print_row(name, expected, observed, f"{expected / observed:.2f}")


def _select_features(*, requirement: str = "", input_name: str = "") -> frozenset[str]:
    """Return the features of the groups with this requirement or network input.

    `present` is never returned, so that an ablated heat map still has one row.
    """
    feature_names = frozenset(
        name
        for group in FEATURE_GROUPS
        if requirement in group.requirements or group.input_name == input_name
        for name in group.log_offsets
    )
    if not feature_names:
        raise ValueError(f"no feature group has {requirement=} or {input_name=}")
    return feature_names - {"present"}


ABLATIONS: dict[str, frozenset[str]] = {
    "everything": frozenset(),
    "no time inputs": _select_features(requirement="times"),
    "a blank heat map": _select_features(input_name="heat_map"),
    "no weight inputs": _select_features(requirement="weights"),
}
"""The features that each variant excludes."""


def _evaluate_ablation(ablation_name: str, graph_name: str) -> float:
    """Return recall@10, or NaN if the ablation removes weights from an unweighted graph."""
    split = hold_out_edges(_load_event_log(graph_name), 0)
    if ablation_name == "no weight inputs" and split.training_graph.weights is None:
        return np.nan
    recipe = LocalRecipe(excluded_features=ABLATIONS[ablation_name])
    predictor, _ = fit_model(split, recipe, 0, wiring.build_dependencies())
    evaluator = Evaluator(split, 0)
    return evaluator.compute_recall(predictor.recommender.recommend(evaluator.nodes, TOP_K))


def benchmark_ablations(graph_names: list[str]) -> None:
    """Print the recall@10 of each of `ABLATIONS` on each graph."""
    graph_names = graph_names or list(EVENT_LOGS)
    print_row("recall@10", *graph_names)
    recalls = map_over_grid(_evaluate_ablation, list(ABLATIONS), graph_names)[..., 0]
    for ablation_name, row in zip(ABLATIONS, recalls, strict=True):
        print_row(ablation_name, *row)


SECTIONS = {
    "next_links": benchmark_temporal_splits,
    "other": benchmark_other_checkout,
    "distrust": benchmark_distrust,
    "precision": benchmark_calibration,
    "ablation": benchmark_ablations,
}

if __name__ == "__main__":
    run_sections(SECTIONS, default_names=[name for name in SECTIONS if name != "other"])
