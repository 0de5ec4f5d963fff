"""Measure node attributes and cold start: python -m benchmarks.attributes [SECTION[:NAME,...]]...

Each metric is a mean over 3 seeds, or over the first `RPDLC_BENCHMARK_SEEDS` of them. `speed` and
`million` measure time, so they run in this process. The others use one process per core.
"""

import os
import resource
import tempfile
import time
from collections.abc import Callable, Iterable
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

import rpdlc
from benchmarks import data
from benchmarks.harness import SEEDS, compute_hits_at_k, map_in_processes, print_row, run_sections
from benchmarks.timing import call_timed
from rpdlc import wiring
from rpdlc.adapters.graphs.loading import add_node_tables
from rpdlc.domain.compute.parallel import limit_threads
from rpdlc.domain.evaluation import metrics
from rpdlc.domain.graph.pairs import Pairs
from rpdlc.domain.ranking.scorer import Scorer
from rpdlc.domain.sampling.splits import build_given_split
from rpdlc.services.recipes.local import LocalRecipe
from rpdlc.services.train import fit_model

ATTRIBUTE_DIRECTORY = data.DATA_DIRECTORY / "attributes"


def _average_over_seeds(evaluate: Callable[..., list], *arguments: object) -> list[float]:
    """Return the mean of each metric that `evaluate(*arguments, seed)` returns."""
    seeds = SEEDS[: int(os.environ.get("RPDLC_BENCHMARK_SEEDS", len(SEEDS)))]
    if len(seeds) == 1:
        with limit_threads(1):
            results = [evaluate(*arguments, seeds[0])]
    else:
        results = map_in_processes(evaluate, [(*arguments, seed) for seed in seeds])
    return np.array(results, dtype=float).mean(0).tolist()


def _read_table(name: str) -> pd.DataFrame:
    return pd.read_csv(ATTRIBUTE_DIRECTORY / f"{name}.csv.gz")


def _load_undirected(edges: Any, nodes: Any = None) -> rpdlc.Graph:
    return rpdlc.load_graph(edges, kind="undirected", nodes=nodes)


def _locate_rows(graph: rpdlc.Graph, rows: pd.DataFrame) -> Pairs:
    sources = graph.ids.require(rows["source"].astype(str).tolist())
    targets = graph.ids.require(rows["target"].astype(str).tolist())
    return Pairs(sources, targets)


def _train_scorer(graph: rpdlc.Graph, test_pairs: Pairs, labels: np.ndarray, seed: int) -> Scorer:
    """Train on every edge that is not in `test_pairs`, as `evaluate --test` does."""
    split = build_given_split(graph, test_pairs, labels)
    predictor, _ = fit_model(split, LocalRecipe(), seed, wiring.build_dependencies())
    return predictor.recommender


def _load_citeseer(protocol: str) -> rpdlc.Graph:
    edges = _read_table(f"citeseer/{protocol}-train")
    return _load_undirected(edges, ATTRIBUTE_DIRECTORY / "citeseer/nodes.csv.gz")


def _evaluate_heart_protocol(partition: str, seed: int) -> list[float]:
    """Return MRR and Hits@20 against the hard negatives of HeaRT (Li et al. 2023)."""
    graph = _load_citeseer("heart")
    rows = _read_table(f"citeseer/heart-{partition}")
    pairs = _locate_rows(graph, rows)
    labels = rows["label"].to_numpy() == 1
    scorer = _train_scorer(graph, pairs, labels, seed)
    positive_scores = scorer.score_pairs(pairs)[labels, None]
    hard_negatives = _locate_rows(graph, _read_table(f"citeseer/heart-{partition}-hard"))
    negative_scores = scorer.score_pairs(hard_negatives).reshape(labels.sum(), -1)
    # A tie counts as the mean of the optimistic and the pessimistic rank.
    optimistic_ranks = 1 + (negative_scores > positive_scores).sum(1)
    pessimistic_ranks = 1 + (negative_scores >= positive_scores).sum(1)
    ranks = (optimistic_ranks + pessimistic_ranks) / 2
    return [np.mean(1 / ranks), np.mean(ranks <= 20)]


def _evaluate_deal_protocol(partition: str, seed: int) -> list[float]:
    """Return AUC and average precision on the inductive split of DEAL (Hao et al. 2020)."""
    graph = _load_citeseer("cold")
    rows = _read_table(f"citeseer/cold-{partition}")
    rows = rows[rows["source"] != rows["target"]]
    pairs = _locate_rows(graph, rows)
    labels = rows["label"].to_numpy() == 1
    scores = _train_scorer(graph, pairs, labels, seed).score_pairs(pairs)
    return [metrics.compute_auc(labels, scores), metrics.compute_average_precision(labels, scores)]


def benchmark_citeseer(partitions: list[str]) -> None:
    """Print the test metrics. `citeseer:valid` uses the validation files, which tuning used."""
    for partition in partitions or ["test"]:
        heart_metrics = _average_over_seeds(_evaluate_heart_protocol, partition)
        print_row(f"HeaRT, {partition}: MRR, Hits@20", *heart_metrics)
        deal_metrics = _average_over_seeds(_evaluate_deal_protocol, partition)
        print_row(f"DEAL, {partition}: AUC, AP", *deal_metrics)


def _evaluate_hits(graph_name: str, partition: str, use_attributes: bool, seed: int) -> list[float]:
    """Return Hits@50 on a random 70/10/20 split into training, validation and test edges."""
    node_file = ATTRIBUTE_DIRECTORY / graph_name / "nodes.csv.gz" if use_attributes else None
    graph = _load_undirected(_read_table(f"{graph_name}/edges"), node_file)
    rng = np.random.default_rng(seed)
    boundaries = [graph.edge_count // 10, 3 * graph.edge_count // 10]
    validation_rows, test_rows, _ = np.split(rng.permutation(graph.edge_count), boundaries)
    positives = graph.edges[validation_rows if partition == "valid" else test_rows]
    pairs = Pairs.concatenate([positives, graph.sample_non_edges(len(positives), rng)])
    labels = np.arange(len(pairs)) < len(positives)
    training_graph = graph.remove_edges(np.append(validation_rows, test_rows))
    scores = _train_scorer(training_graph, pairs, labels, seed).score_pairs(pairs)
    return [compute_hits_at_k(labels, scores, 50)]


def benchmark_hits(arguments: list[str]) -> None:
    """Print Hits@50 with and without attributes.

    Besides graph names, `arguments` may hold `valid`, which selects the validation edges, and
    `only`, which skips the run without attributes.
    """
    partition = "valid" if "valid" in arguments else "test"
    attribute_settings = [True] if "only" in arguments else [True, False]
    graph_names = [argument for argument in arguments if argument not in ("valid", "only")]
    print_row("graph", f"Hits@50, {partition}", "without attributes")
    for name in graph_names or ["coauthor-cs", "amazon-photo"]:
        hit_rates = [
            _average_over_seeds(_evaluate_hits, name, partition, use_attributes)[0]
            for use_attributes in attribute_settings
        ]
        print_row(name, *hit_rates)


def _generate_staff_tables(seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the edge and node tables of a synthetic company with 6,000 employees.

    Edges lie within a team, within an office or anywhere, and their endpoints are drawn by Pareto
    weights. The columns `role` and `diet` are uninformative.
    """
    rng = np.random.default_rng(seed)
    node_count = 6_000
    category_counts = {"team": 150, "office": 12, "role": 6, "diet": 4}
    nodes = pd.DataFrame(
        {name: rng.integers(count, size=node_count) for name, count in category_counts.items()}
    )
    weights = np.minimum(rng.pareto(1.5, node_count) + 1, 60)
    single_group = np.zeros(node_count, int)
    edges = []
    for groups, edges_per_member in ((nodes["team"], 3), (nodes["office"], 2), (single_group, 1)):
        for members in nodes.groupby(groups).indices.values():
            probabilities = weights[members] / weights[members].sum()
            edges.append(rng.choice(members, (edges_per_member * len(members), 2), p=probabilities))
    edge_table = pd.DataFrame(np.concatenate(edges), columns=["source", "target"])
    node_table = nodes.apply(lambda column: column.name + column.astype(str)).rename_axis("id")
    return edge_table, node_table.reset_index()


def _compute_mean_recall(expected_sets: pd.Series, lists: Iterable[Iterable[int]]) -> float:
    recalls = [
        len(expected.intersection(recommended)) / len(expected)
        for expected, recommended in zip(expected_sets, lists, strict=True)
    ]
    return float(np.mean(recalls))


def _evaluate_cold_start(graph_name: str, seed: int) -> list[float]:
    """Hold out 10% of the nodes, and add their attributes to the trained model.

    Return their recall@10 from the model, from the most popular nodes that share a column's value,
    and from the most popular nodes overall.
    """
    if graph_name == "staff":
        edge_table, nodes = _generate_staff_tables(seed)
    else:
        edge_table, nodes = _read_table(f"{graph_name}/edges"), _read_table(f"{graph_name}/nodes")
    edges = np.unique(np.sort(edge_table.to_numpy(), axis=1), axis=0)
    edges = edges[edges[:, 0] != edges[:, 1]]
    is_cold_start = np.random.default_rng(seed).random(len(nodes)) < 0.1
    is_held_out = is_cold_start[edges].any(1)
    training_edges = edges[~is_held_out]
    with tempfile.TemporaryDirectory() as registry:
        training_graph = _load_undirected(training_edges, nodes[~is_cold_start])
        model = rpdlc.train(training_graph, seed=seed, registry=registry)

    held_out_pairs = np.concatenate([edges[is_held_out], edges[is_held_out, ::-1]])
    expected_sets = pd.Series(held_out_pairs[:, 1]).groupby(held_out_pairs[:, 0]).agg(set)
    expected_sets = expected_sets[is_cold_start[expected_sets.index]]

    predictor = model._predictor.with_graph(add_node_tables(model.graph, nodes[is_cold_start]))
    sources = predictor.graph.ids.require(expected_sets.index.astype(str).tolist())
    targets = predictor.recommender.recommend(sources, 10).pairs.targets
    model_lists = predictor.graph.ids.take(targets).cast("int64").to_numpy().reshape(-1, 10)

    degrees = np.bincount(training_edges.ravel(), minlength=len(nodes))
    nodes_by_degree = nodes.iloc[np.argsort(-degrees, kind="stable")]
    group_recalls = []
    for column in nodes.columns[1:]:
        list_by_value = nodes_by_degree.groupby(column)["id"].agg(lambda ids: list(ids[:10]))
        group_lists = list_by_value[nodes[column][expected_sets.index]]
        group_recalls.append(_compute_mean_recall(expected_sets, group_lists))
    popularity_lists = [nodes_by_degree["id"][:10]] * len(expected_sets)
    return [
        _compute_mean_recall(expected_sets, model_lists),
        max(group_recalls),
        _compute_mean_recall(expected_sets, popularity_lists),
    ]


def benchmark_cold_start(graph_names: list[str]) -> None:
    """Print cold-start recall@10. The group baseline uses the column with the best test recall."""
    print_row("graph", "recall@10", "popularity within the group", "popularity")
    for name in graph_names or ["facebook-pages", "staff"]:
        print_row(name, *_average_over_seeds(_evaluate_cold_start, name))


def _add_random_attributes(graph: rpdlc.Graph, seed: int) -> rpdlc.Graph:
    """Add a category, a number and a text column, all independent of the edges."""
    rng = np.random.default_rng(seed)
    word_numbers = rng.integers(2000, size=(graph.node_count, 20))
    columns = {
        "id": graph.ids.text.to_pylist(),
        "group": rng.choice(list("abcdefgh"), graph.node_count),
        "age": rng.integers(18, 80, graph.node_count),
        "words": [" ".join(f"w{number}" for number in row) for row in word_numbers],
    }
    return add_node_tables(graph, pd.DataFrame(columns))


def _evaluate_random_attributes(graph_name: str, seed: int) -> list:
    """Return recall@10 with random attributes, and without attributes."""
    base_graph = data.load_graph(graph_name)
    return [
        rpdlc.evaluate(graph, "local", seed=seed).results["local"].recall_at_10
        for graph in (_add_random_attributes(base_graph, seed), base_graph)
    ]


def _evaluate_random_graph(seed: int) -> list[float]:
    """Return the AUC and the cold-start AUC on a random graph with random attributes."""
    graph = _add_random_attributes(rpdlc.load_graph(nx.gnm_random_graph(5_000, 20_000, seed)), seed)
    with tempfile.TemporaryDirectory() as registry:
        manifest = rpdlc.train(graph, seed=seed, registry=registry).manifest
    assert manifest.newcomers is not None
    return [manifest.results["local"].auc, manifest.newcomers.results["local"].auc]


def benchmark_random_attributes(graph_names: list[str]) -> None:
    """Print what uninformative attributes cost. The graph `random` tests for label leakage."""
    print_row("graph", "recall@10 with random attributes", "without")
    for name in graph_names or ["grqc", "pb", "random"]:
        if name == "random":
            aucs = _average_over_seeds(_evaluate_random_graph)
            print_row("a random graph: AUC, cold-start AUC", *aucs)
        else:
            print_row(name, *_average_over_seeds(_evaluate_random_attributes, name))


def _measure_throughput(model: rpdlc.Model, pairs: np.ndarray) -> float:
    """Return the pairs scored per second, after a warm-up call."""
    table = data.build_id_table(model.graph, pairs)
    model.score(table[:1000])
    _, seconds = call_timed(model.score, table)
    return len(pairs) / seconds


def benchmark_speed(_: list[str]) -> None:
    """Time training and scoring on coauthor-cs. The training time includes reading the files."""
    cora_node_file = ATTRIBUTE_DIRECTORY / "cora/nodes.csv.gz"
    warm_up_graph = _load_undirected(_read_table("cora/edges")[:500], cora_node_file)
    rpdlc.evaluate(warm_up_graph, "local")  # compiles the kernels
    print_row("attributes", "training seconds", "CPU seconds", "random pairs/s", "close pairs/s")
    edge_file = ATTRIBUTE_DIRECTORY / "coauthor-cs/edges.csv.gz"
    node_files = {"with": ATTRIBUTE_DIRECTORY / "coauthor-cs/nodes.csv.gz", "without": None}
    for label, node_file in node_files.items():
        start, cpu_start = time.perf_counter(), time.process_time()
        with tempfile.TemporaryDirectory() as registry:
            model = rpdlc.train(_load_undirected(edge_file, node_file), registry=registry)
        seconds, cpu_seconds = time.perf_counter() - start, time.process_time() - cpu_start
        random_pairs = data.sample_random_pairs(model.graph.node_count, 10**6)
        close_pairs = data.sample_close_pairs(model.graph, 300_000)
        rates = [
            f"{_measure_throughput(model, pairs):,.0f}" for pairs in (random_pairs, close_pairs)
        ]
        print_row(label, f"{seconds:.1f}", f"{cpu_seconds:.1f}", *rates)


def benchmark_million_nodes(_: list[str]) -> None:
    """Time training on a million nodes with 64-dimensional vectors.

    Run this section alone: the peak RSS is that of the process, including the input arrays.
    """
    vectors = np.random.default_rng(0).standard_normal((10**6, 64), np.float32)
    edges = data.generate_social_edges(10**6, 5 * 10**6)
    start = time.perf_counter()
    with tempfile.TemporaryDirectory() as registry:
        rpdlc.train(_load_undirected(edges, vectors), registry=registry)
    seconds = time.perf_counter() - start
    peak_gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    print_row("1M nodes, 5M links", f"{seconds:.0f} s", f"{peak_gigabytes:.2f} GB at the peak")


SECTIONS = {
    "citeseer": benchmark_citeseer,
    "hits": benchmark_hits,
    "newcomers": benchmark_cold_start,
    "noise": benchmark_random_attributes,
    "speed": benchmark_speed,
    "million": benchmark_million_nodes,
}

if __name__ == "__main__":
    run_sections(SECTIONS, default_names=[name for name in SECTIONS if name != "million"])
