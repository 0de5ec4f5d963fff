"""Measure the weekly job: python -m benchmarks.serving [SECTION[:GRAPH[/KIND],...]]...

`limits` and `overall` compare with brute force, `times` with an unfiltered `recommend`, and `add`
with loading the merged graph. Each graph is trained on once, with 10% of its edges held out.
With RPDLC_THREADS=1, the times are CPU times.
"""

import os
import tempfile
import time
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

import rpdlc
from benchmarks import data
from benchmarks.harness import print_row, run_sections
from benchmarks.timing import measure_seconds
from rpdlc.adapters.graphs.loading import read_edge_list
from rpdlc.domain.graph.pairs import Pairs
from rpdlc.domain.ranking.scorer import RankedPairs
from rpdlc.domain.sampling.splits import hold_out_edges

_TEMPORARY_DIRECTORY = tempfile.TemporaryDirectory()  # removed when the process exits
WORK_DIRECTORY = Path(_TEMPORARY_DIRECTORY.name)
CLOCK = time.process_time if os.environ.get("RPDLC_THREADS") == "1" else time.perf_counter

DEFAULT_GRAPHS = ("grqc", "collegemsg/directed", "slashdot")
SEGMENT_FRACTION = 0.03
TARGET_FRACTIONS = {"none": 1, "3% segment": SEGMENT_FRACTION, "30% segment": 0.3, "exclusions": 1}
"""The fraction of the nodes that each filter allows as targets."""
EXCLUSION_COUNT = 1_000_000
ADDED_EDGE_COUNT = 1_000
GLOBAL_TOP_K = 1_000
MAX_EVALUATED_SOURCES = 4_000
MAX_BRUTE_FORCE_PAIRS = 36_000_000
_BRUTE_FORCE_CHUNK_PAIRS = 4_000_000
_NO_KEYS = np.empty(0, np.int64)


@cache
def _train_model(name: str) -> tuple[rpdlc.Model, Pairs]:
    """Return a model for `GRAPH[/KIND]`, and the held-out edges between nodes that it knows."""
    graph_name, _, kind = name.partition("/")
    graph = rpdlc.load_graph(data.FILES[graph_name], kind=kind or "undirected", weight=False)
    split = hold_out_edges(graph, 0)
    training_graph = split.training_graph.drop_isolated_nodes()
    held_out_edges = split.held_out_edges[split.training_graph.are_scorable(split.held_out_edges)]
    model = rpdlc.train(training_graph, registry=WORK_DIRECTORY)
    return model, data.locate_pairs(training_graph, data.build_id_table(graph, held_out_edges))


def _sample_segment(graph: rpdlc.Graph, fraction: float) -> np.ndarray:
    nodes = graph.nodes_by_popularity[0]
    size = int(fraction * len(nodes))
    return np.sort(np.random.default_rng(0).choice(nodes, size, replace=False))


def _recommend_by_brute_force(
    model: rpdlc.Model, sources: np.ndarray, targets: np.ndarray, excluded_keys: np.ndarray, k: int
) -> RankedPairs:
    """Score every non-edge in sources × targets, and return the top `k` of each source."""
    graph = model.graph
    chunk_count = len(sources) * len(targets) // _BRUTE_FORCE_CHUNK_PAIRS + 1
    results = []
    for chunk in np.array_split(sources, chunk_count):
        pairs = Pairs.from_product(chunk, targets)
        is_excluded = np.isin(graph.kind.compute_keys(pairs), excluded_keys)
        pairs = pairs[graph.are_non_edges(pairs) & ~is_excluded]
        scores = model.score(data.build_id_table(graph, pairs))
        results.append(RankedPairs.select_top_k(pairs, scores, k))
    return RankedPairs.concatenate(results)


def _compute_recall(recommended: Pairs, expected: Pairs, source_count: int) -> float:
    """Return the mean recall over the `source_count` distinct sources of `expected`."""
    expected_counts = np.bincount(expected.sources)
    hit_sources = recommended.sources[np.isin(recommended.pack(), expected.pack())]
    return np.sum(1 / expected_counts[hit_sources]) / source_count


def _evaluate_filter(
    model: rpdlc.Model, held_out_edges: Pairs, filter_name: str
) -> tuple[int, float, float]:
    """Return the number of sources, and their recall@10 by `recommend` and by brute force."""
    graph, kind = model.graph, model.graph.kind
    targets = _sample_segment(graph, TARGET_FRACTIONS[filter_name])
    expected = held_out_edges.add_flipped() if kind.is_symmetric else held_out_edges
    expected = expected[np.isin(expected.targets, targets)]
    sources = np.random.default_rng(1).permutation(np.unique(expected.sources))
    sources = sources[:MAX_EVALUATED_SOURCES]
    if filter_name == "exclusions":
        options = {"exclude": model.recommend(graph.ids.take(sources))}
        excluded_keys = kind.compute_keys(data.locate_pairs(graph, options["exclude"]))
        expected = expected[~np.isin(kind.compute_keys(expected), excluded_keys)]
        sources = sources[np.isin(sources, expected.sources)]
    else:
        options = {"among": graph.ids.take(targets)}
        excluded_keys = _NO_KEYS
    expected = expected[np.isin(expected.sources, sources)]
    recommendations = model.recommend(graph.ids.take(sources), **options)
    recommended = data.locate_pairs(graph, recommendations)

    # An edge that scores below its source's whole list cannot be in the exact top 10 either, so
    # brute force can skip most sources.
    min_scores = np.ones(graph.node_count)
    np.minimum.at(min_scores, recommended.sources, recommendations["score"].to_numpy())
    expected_scores = model.score(data.build_id_table(graph, expected))
    may_be_in_top_k = expected_scores >= min_scores[expected.sources] - 1e-6
    remaining_sources = np.unique(expected.sources[may_be_in_top_k])
    exact = _recommend_by_brute_force(model, remaining_sources, targets, excluded_keys, 10)
    return (
        len(sources),
        _compute_recall(recommended, expected, len(sources)),
        _compute_recall(exact.pairs, expected, len(sources)),
    )


def benchmark_filter_recall(names: list[str]) -> None:
    """Print recall@10 of the held-out edges that pass each filter.

    The `exclusions` filter excludes the model's own previous recommendations.
    """
    print_row("graph", "filter", "nodes", "recall@10", "by brute force", "difference")
    for name in names or DEFAULT_GRAPHS:
        for filter_name in TARGET_FRACTIONS:
            source_count, recall, exact_recall = _evaluate_filter(*_train_model(name), filter_name)
            print_row(name, filter_name, source_count, recall, exact_recall, exact_recall - recall)


def benchmark_global_top_k(names: list[str]) -> None:
    """Print the recall of `overall` against brute force. A large graph's sources are sampled."""
    print_row("graph", "sources", f"recall of the exact top {GLOBAL_TOP_K:,}")
    for name in names or DEFAULT_GRAPHS:
        model, _ = _train_model(name)
        graph, kind = model.graph, model.graph.kind
        targets = graph.nodes_by_popularity[0]
        sources = np.intersect1d(kind.get_default_sources(graph), graph.linked_nodes)
        max_sources = MAX_BRUTE_FORCE_PAIRS // len(targets)
        sources = np.random.default_rng(0).permutation(sources)[:max_sources]
        exact = _recommend_by_brute_force(model, sources, targets, _NO_KEYS, GLOBAL_TOP_K)
        # An undirected pair may appear in both orientations.
        keys = kind.compute_keys(exact.pairs)[np.argsort(-exact.scores)[: 2 * GLOBAL_TOP_K]]
        expected_keys = list(dict.fromkeys(keys.tolist()))[:GLOBAL_TOP_K]
        recommendations = model.recommend(graph.ids.take(sources), overall=GLOBAL_TOP_K)
        actual_keys = kind.compute_keys(data.locate_pairs(graph, recommendations))
        print_row(name, len(sources), float(np.isin(expected_keys, actual_keys).mean()))


def _write_exclusion_file(model: rpdlc.Model) -> Path:
    """Write the model's recommendations, padded with random pairs to `EXCLUSION_COUNT` rows."""
    previous = model.recommend().select(["source", "target"])[:EXCLUSION_COUNT]
    padding = data.sample_random_pairs(model.graph.node_count, EXCLUSION_COUNT - len(previous))
    rows = pa.concat_tables([previous, data.build_id_table(model.graph, padding)])
    return data.write_csv(rows, WORK_DIRECTORY / "exclusions.csv")


def benchmark_filter_speed(names: list[str]) -> None:
    """Time recommending for every node, with each filter and with none."""
    print_row("graph", "job", "seconds", "ratio to plain")
    for name in names or ["slashdot"]:
        model, _ = _train_model(name)
        segment_ids = model.graph.ids.take(_sample_segment(model.graph, SEGMENT_FRACTION))
        segment_file = WORK_DIRECTORY / "among.txt"
        segment_file.write_text("\n".join(segment_ids.to_pylist()))
        options_by_job: dict[str, dict[str, Any]] = {
            "plain": {},
            "1M exclusions": {"exclude": _write_exclusion_file(model)},
            "3% segment": {"among": segment_file},
            f"overall {GLOBAL_TOP_K:,}": {"overall": GLOBAL_TOP_K},
        }
        min_seconds = dict.fromkeys(options_by_job, np.inf)
        for _ in range(2):  # the runs are interleaved, since the machine's speed drifts
            for job, options in options_by_job.items():
                seconds = measure_seconds(partial(model.recommend, **options), clock=CLOCK)
                min_seconds[job] = min(min_seconds[job], seconds)
        for job, seconds in min_seconds.items():
            print_row(name, job, f"{seconds:.2f}", f"{seconds / min_seconds['plain']:.2f}")


def _sample_added_edges(graph: rpdlc.Graph, held_out_edges: Pairs) -> pa.Table:
    """Sample `ADDED_EDGE_COUNT` held-out edges, and give every tenth a source with a new id."""
    rows = np.random.default_rng(0).permutation(len(held_out_edges))[:ADDED_EDGE_COUNT]
    table = data.build_id_table(graph, held_out_edges[rows])
    source_ids = table["source"].to_pylist()
    for row in range(0, len(source_ids), 10):
        source_ids[row] = str(10**8 + row)
    return table.set_column(0, "source", pa.array(source_ids))


def _read_training_rows(name: str, graph: rpdlc.Graph) -> pa.Table:
    """Return the rows of the published file that are edges of `graph`, including duplicates."""
    edge_list = read_edge_list(data.FILES[name.partition("/")[0]], rpdlc.ReadOptions())
    pairs = graph.kind.locate_pairs(graph.ids, edge_list.sources, edge_list.targets)
    pairs = pairs[pairs.are_known]
    return data.build_id_table(graph, pairs[~graph.are_non_edges(pairs)])


def _time_edge_addition(name: str, model: rpdlc.Model, held_out_edges: Pairs) -> None:
    graph = model.graph
    added_edges = _sample_added_edges(graph, held_out_edges)
    added_edge_file = data.write_csv(added_edges, WORK_DIRECTORY / "new.csv")
    merged_edges = pa.concat_tables([_read_training_rows(name, graph), added_edges])
    merged_file = data.write_csv(merged_edges, WORK_DIRECTORY / "all.csv")
    methods: dict[str, Callable[[], rpdlc.Model]] = {
        "the merged graph": lambda: rpdlc.load_model(
            model.version, registry=WORK_DIRECTORY, graph=merged_file
        ),
        "with_links, a file": lambda: model.with_links(added_edge_file),
        "with_links, a table": lambda: model.with_links(added_edges),
    }
    pairs = data.build_id_table(graph, data.sample_close_pairs(graph, 20_000))

    def score_first_pair(build_model: Callable[[], rpdlc.Model]) -> None:
        build_model().score(pairs[:1])

    method_scores = [build_model().score(pairs) for build_model in methods.values()]
    durations = [
        measure_seconds(partial(score_first_pair, build_model), run_count=7, clock=CLOCK)
        for build_model in methods.values()
    ]
    for method, seconds, scores in zip(methods, durations, method_scores, strict=True):
        ratio = seconds / durations[0]
        max_difference = np.nanmax(np.abs(scores - method_scores[0]))
        print_row(name, method, f"{seconds:.3f}", f"{ratio:.3f}", f"{max_difference:.1e}")


def benchmark_edge_addition(names: list[str]) -> None:
    """Time `with_links` against loading the merged graph from CSV, each up to the first score."""
    print_row("graph", "method", "seconds", "ratio to loading", "largest score difference")
    for name in names or ["slashdot", "slashdot/directed"]:
        _time_edge_addition(name, *_train_model(name))


SECTIONS = {
    "limits": benchmark_filter_recall,
    "overall": benchmark_global_top_k,
    "times": benchmark_filter_speed,
    "add": benchmark_edge_addition,
}

if __name__ == "__main__":
    run_sections(SECTIONS)
