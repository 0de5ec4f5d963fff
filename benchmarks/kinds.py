"""Measure directed, bipartite and dense graphs: python -m benchmarks.kinds [SECTION[:GRAPH,...]]...

`directed` and `cora` use one process per core. The others run in this process, on all cores.
"""

import os
import tempfile
from collections.abc import Callable
from itertools import product

import numpy as np
import pandas as pd
from scipy import sparse

import rpdlc
from benchmarks import data
from benchmarks.harness import (
    SEEDS,
    compute_hits_at_k,
    map_in_processes,
    map_over_grid,
    print_row,
    run_sections,
)
from benchmarks.timing import call_timed

RECOMMENDATION_COUNT = 20
_SIDE_COLUMNS = ("user", "item")


def _evaluate_directed(graph_name: str, seed: int) -> list:
    """Return the recall@10 of the model and the baseline, then their AUC against reversed edges."""
    graph = rpdlc.load_graph(data.FILES[graph_name], kind="directed", weight=False)
    results = rpdlc.evaluate(graph, ["local", "follow_back"], seed=seed).results
    model, baseline = results["local"], results["follow_back"]
    return [
        model.recall_at_10,
        baseline.recall_at_10,
        model.auc_against_reversed,
        baseline.auc_against_reversed,
    ]


def benchmark_directed(graph_names: list[str]) -> None:
    """Compare the model with the `follow_back` baseline."""
    graph_names = graph_names or ["slashdot", "collegemsg", "bitcoin"]
    means = map_over_grid(_evaluate_directed, graph_names, SEEDS).mean(1)
    print_row("graph", "recall@10", "baseline", "AUC against reversed", "baseline", "ratio")
    for name, (recall, baseline_recall, *aucs) in zip(graph_names, means, strict=True):
        print_row(name, recall, baseline_recall, *aucs, f"{recall / baseline_recall:.3f}")


def _evaluate_published_split(train_file: str, test_file: str, kind: str, k: int) -> float:
    """Return Hits@k. Both paths are relative to the data directory."""
    test_rows = pd.read_csv(data.DATA_DIRECTORY / test_file)
    graph = rpdlc.load_graph(data.DATA_DIRECTORY / train_file, kind=kind)
    with tempfile.TemporaryDirectory() as registry:
        model = rpdlc.train(graph, registry=registry)
    scores = np.nan_to_num(model.score(test_rows))
    return compute_hits_at_k(test_rows["label"].to_numpy() == 1, scores, k)


def benchmark_cora(_: list[str]) -> None:
    """Print the mean Hits@100 over the ten published splits of directed Cora-ML."""
    directory = "directed/cora-ml"
    arguments = [
        (f"{directory}/train-{number}.csv.gz", f"{directory}/test-{number}.csv.gz", "directed", 100)
        for number in range(10)
    ]
    hit_rates = map_in_processes(_evaluate_published_split, arguments)
    print_row("cora-ml, Hits@100", float(np.mean(hit_rates)))


def benchmark_ddi(_: list[str]) -> None:
    """Print Hits@20 on the published split of ogbl-ddi."""
    hit_rate = _evaluate_published_split(
        "dense/ogbl-ddi/train.csv.gz", "dense/ogbl-ddi/test.csv.gz", "undirected", 20
    )
    print_row("ogbl-ddi, Hits@20", hit_rate)


def _build_interaction_matrix(rows: pd.DataFrame, shape: tuple[int, int]) -> sparse.csr_matrix:
    return sparse.csr_matrix((np.ones(len(rows), np.float32), (rows["user"], rows["item"])), shape)


def _compute_recall(users: np.ndarray, items: np.ndarray, expected: sparse.csr_matrix) -> float:
    """Return the mean recall of the pairs (users, items), over the nonempty rows of `expected`."""
    hit_counts = np.bincount(users, np.asarray(expected[users, items]).ravel(), expected.shape[0])
    expected_counts = np.diff(expected.indptr)
    has_items = expected_counts > 0
    return float(np.mean(hit_counts[has_items] / expected_counts[has_items]))


def _recommend_with_als(
    interactions: sparse.csr_matrix, factor_count: int, alpha: float
) -> np.ndarray:
    """Return each user's top items by implicit ALS (Hu, Koren and Volinsky 2008)."""
    from implicit.als import AlternatingLeastSquares

    model = AlternatingLeastSquares(factor_count, 0.1, alpha, random_state=0)
    model.fit(interactions, show_progress=False)
    items, _ = model.recommend(np.arange(interactions.shape[0]), interactions, RECOMMENDATION_COUNT)
    return items


def _recommend_with_ease(interactions: sparse.csr_matrix, ridge: float) -> np.ndarray:
    """Return each user's top items by EASE (Steck 2019)."""
    gram_matrix = (interactions.T @ interactions).toarray()
    inverse = np.linalg.inv(gram_matrix + ridge * np.eye(interactions.shape[1]))
    item_weights = -inverse / inverse.diagonal()
    scores = np.where(interactions.toarray() > 0, -np.inf, interactions @ item_weights)
    return np.argsort(-scores)[:, :RECOMMENDATION_COUNT]


def _read_bipartite_split(graph_name: str) -> list[pd.DataFrame]:
    """Return the training and test tables. `dense` is a subgraph of Gowalla."""
    if graph_name == "dense":
        return _extract_dense_subgraph(_read_bipartite_split("gowalla"))
    directory = data.DATA_DIRECTORY / "bipartite" / graph_name
    return [pd.read_csv(directory / f"{partition}.csv.gz") for partition in ("train", "test")]


def _extract_dense_subgraph(tables: list[pd.DataFrame]) -> list[pd.DataFrame]:
    """Drop the least active 5% of each side until `tables[0]` has 4% density, and renumber."""
    while len(tables[0]) < 0.04 * tables[0].nunique().prod():
        side_degrees = [tables[0][side].value_counts() for side in _SIDE_COLUMNS]
        users, items = (degrees.index[: int(0.95 * len(degrees))] for degrees in side_degrees)
        tables = [rows[rows["user"].isin(users) & rows["item"].isin(items)] for rows in tables]
    side_ids = {side: pd.Index(np.unique(pd.concat(tables)[side])) for side in _SIDE_COLUMNS}
    return [
        pd.DataFrame({side: ids.get_indexer(rows[side]) for side, ids in side_ids.items()})
        for rows in tables
    ]


def _evaluate_model(training_rows: pd.DataFrame, expected: sparse.csr_matrix) -> tuple[float, str]:
    """Return rpdlc's recall, and its seconds for training and for recommending."""
    with tempfile.TemporaryDirectory() as registry:
        model = rpdlc.train(rpdlc.load_graph(training_rows, kind="bipartite"), registry=registry)
    recommendations, seconds = call_timed(model.recommend, top=RECOMMENDATION_COUNT)
    users = recommendations["source"].cast("int64").to_numpy()
    items = recommendations["target"].cast("int64").to_numpy()
    recall = _compute_recall(users, items, expected)
    return recall, f"{model.manifest.training_seconds:.0f} + {seconds:.1f}"


def _evaluate_baseline(
    recommend: Callable[..., np.ndarray],
    parameter_grid: list[tuple],
    training_rows: pd.DataFrame,
    expected: sparse.csr_matrix,
) -> tuple[tuple, float, float]:
    """Tune on 10% of `training_rows`, refit on all, and return (parameters, recall, seconds)."""
    shape = expected.shape
    users = np.repeat(np.arange(shape[0]), RECOMMENDATION_COUNT)
    is_validation = np.random.default_rng(0).random(len(training_rows)) < 0.1
    tuning_matrix = _build_interaction_matrix(training_rows[~is_validation], shape)
    validation_matrix = _build_interaction_matrix(training_rows[is_validation], shape)

    def compute_validation_recall(parameters: tuple) -> float:
        items = recommend(tuning_matrix, *parameters)
        return _compute_recall(users, items.ravel(), validation_matrix)

    best_parameters = max(parameter_grid, key=compute_validation_recall)
    items, seconds = call_timed(
        lambda: recommend(_build_interaction_matrix(training_rows, shape), *best_parameters)
    )
    return best_parameters, _compute_recall(users, items.ravel(), expected), seconds


_BASELINES: dict[str, tuple[Callable[..., np.ndarray], list[tuple]]] = {
    "ALS": (_recommend_with_als, list(product((32, 128), (5, 30)))),
    "EASE": (_recommend_with_ease, [(30,), (100,), (300,), (1000,)]),
}
"""The function and the hyperparameter grid of each baseline."""


def benchmark_bipartite(graph_names: list[str]) -> None:
    """Print recall@20 over all users, for rpdlc and a tuned collaborative filtering baseline."""
    print_row("graph", "method", "recall@20", "seconds")
    for name in graph_names or ["lastfm", "dense", "gowalla"]:
        training_rows, test_rows = _read_bipartite_split(name)
        shape = tuple(pd.concat([training_rows, test_rows]).max() + 1)
        expected = _build_interaction_matrix(test_rows, shape)
        print_row(name, "rpdlc", *_evaluate_model(training_rows, expected))

        baseline_name = "EASE" if name == "dense" else "ALS"
        parameters, recall, seconds = _evaluate_baseline(
            *_BASELINES[baseline_name], training_rows, expected
        )
        print_row(name, f"{baseline_name} {parameters}", recall, f"{seconds:.1f}")


SECTIONS = {
    "directed": benchmark_directed,
    "cora": benchmark_cora,
    "ddi": benchmark_ddi,
    "bipartite": benchmark_bipartite,
}

if __name__ == "__main__":
    os.environ.pop("RPDLC_THREADS", None)
    run_sections(SECTIONS)
