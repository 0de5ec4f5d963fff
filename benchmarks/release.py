"""Time this checkout against another: python -m benchmarks.release OTHER_CHECKOUT [SECTION]...

The other checkout must be release 0.2.0 or later. Both get the same options, and each has its own
registries and cache.
"""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np

from benchmarks import data
from benchmarks.harness import require_known_sections
from benchmarks.timing import REPOSITORY_ROOT, time_command
from benchmarks.workspace import (
    EXPORT_FILE,
    OUTPUT_FILE,
    PAIR_FILE,
    WORK_DIRECTORY,
    get_social_edge_file,
)

LARGE_NODE_COUNT = 1_000_000
LARGE_EDGE_COUNT = 10_000_000

_LOAD_GRAPH_SCRIPT = """
import rpdlc, sys, timeit
print(min(timeit.repeat(lambda: rpdlc.load_graph(sys.argv[1]), number=1, repeat=3)))
"""


def _get_checkouts() -> dict[str, Path]:
    return {"other": Path(sys.argv[1]).absolute(), "this": REPOSITORY_ROOT}


def _get_registry(graph_name: str, checkout_name: str) -> Path:
    return WORK_DIRECTORY / f"{graph_name}.{checkout_name}"


def _compare_command(
    label: str,
    graph_name: str | None,
    *arguments: object,
    run_count: int = 1,
    clear_cache: bool = False,
) -> None:
    """Time a command in both checkouts, with their registries for `graph_name` if it is set."""
    checkouts = _get_checkouts()
    durations: dict[str, list[float]] = {name: [] for name in checkouts}
    for _ in range(run_count):  # the runs are interleaved, since the machine's speed drifts
        for name, checkout in checkouts.items():
            options = ["--registry", _get_registry(graph_name, name)] if graph_name else []
            environment = {
                "PYTHONPATH": str(checkout / "src"),
                "RPDLC_CACHE_DIR": str(WORK_DIRECTORY / f"cache.{name}"),
            }
            if clear_cache:
                time_command(f"{name}: cache clear", "cache", "clear", environment=environment)
            durations[name].append(
                time_command(f"{name}: {label}", *arguments, *options, environment=environment)
            )
    speedup = min(durations["other"]) / min(durations["this"])
    print(f"     {label}: {speedup:.2f} times as fast", flush=True)


def _compare_training(graph_name: str, dataset: object) -> None:
    arguments = ["train", "--dataset", dataset, "--kind", "undirected"]
    _compare_command(f"{graph_name}: train", graph_name, *arguments, clear_cache=True)


def _train_if_missing(graph_name: str, dataset: object) -> None:
    if not all(_get_registry(graph_name, name).exists() for name in _get_checkouts()):
        _compare_training(graph_name, dataset)


def _compare_scoring(
    graph_name: str, description: str, pairs: np.ndarray, *options: str, run_count: int = 1
) -> None:
    arguments = ["score", data.write_csv(pairs, PAIR_FILE), "-o", OUTPUT_FILE, *options]
    label = f"{graph_name}: score {description}"
    _compare_command(label, graph_name, *arguments, run_count=run_count)


def benchmark_facebook() -> None:
    """Compare training and scoring on facebook."""
    _train_if_missing("lesmis", "lesmis")  # compiles the kernels
    _compare_training("facebook", data.FILES["facebook"])
    for description, pair_count, run_count in (("10 pairs", 10, 4), ("5M pairs", 5_000_000, 2)):
        pairs = data.sample_random_pairs(data.FACEBOOK_NODE_COUNT, pair_count)
        _compare_scoring("facebook", description, pairs, run_count=run_count)


def benchmark_slashdot() -> None:
    """Compare recommending for one node and for all nodes of slashdot."""
    _train_if_missing("slashdot", data.FILES["slashdot"])
    _compare_command("slashdot: one node", "slashdot", "recommend", "--node", "10", run_count=2)
    _compare_command(
        "slashdot: recommend, all", "slashdot", "recommend", "-o", OUTPUT_FILE, run_count=2
    )


def benchmark_additional_graphs() -> None:
    """Compare scoring random and close pairs on mathoverflow and facebook-wall."""
    for name in ("mathoverflow", "facebook-wall"):
        graph = data.load_graph(name)
        # The file's ids are node indices, so that the sampled pairs need no conversion.
        edge_file = data.write_csv(data.to_array(graph.edges), WORK_DIRECTORY / "links.csv")
        _train_if_missing(name, edge_file)
        random_pairs = data.sample_random_pairs(graph.node_count, 5_000_000)
        _compare_scoring(name, "5M random pairs", random_pairs)
        _compare_scoring(name, "5M close pairs", data.sample_close_pairs(graph, 5_000_000))


def benchmark_export() -> None:
    """Compare exporting the model of slashdot."""
    _train_if_missing("slashdot", data.FILES["slashdot"])
    _compare_command("slashdot: export", "slashdot", "export", "-o", EXPORT_FILE)


def benchmark_loading() -> None:
    """Compare `load_graph` and `inspect` on the large graph."""
    edge_file = get_social_edge_file(LARGE_EDGE_COUNT)
    for name, checkout in _get_checkouts().items():
        seconds = subprocess.check_output(
            [sys.executable, "-c", _LOAD_GRAPH_SCRIPT, edge_file],
            env=os.environ | {"PYTHONPATH": str(checkout / "src")},
        )
        print(f"API  {name}: 10M links: load_graph {float(seconds):.2f} s", flush=True)
    arguments = ["inspect", "--dataset", edge_file, "--kind", "undirected"]
    _compare_command("10M links: inspect", None, *arguments)


def benchmark_large_graph() -> None:
    """Compare training on the large graph, and scoring non-edges."""
    _train_if_missing("large", get_social_edge_file(LARGE_EDGE_COUNT))
    ten_pairs = data.sample_random_pairs(LARGE_NODE_COUNT, 10)
    _compare_scoring("large", "10 pairs", ten_pairs, run_count=3)
    uniform_pairs = data.sample_random_pairs(LARGE_NODE_COUNT, 10**6)
    _compare_scoring("large", "1M scattered pairs", uniform_pairs)
    grouped_pairs = data.sample_random_pairs(LARGE_NODE_COUNT, 10**6, source_count=1000)
    _compare_scoring("large", "1M pairs on 1,000 sources", grouped_pairs, run_count=3)


def benchmark_existing_edges() -> None:
    """Compare explaining and scoring edges of the large graph, which must first be removed."""
    edge_file = get_social_edge_file(LARGE_EDGE_COUNT)
    _train_if_missing("large", edge_file)
    edges = np.loadtxt(edge_file, np.int64, delimiter=",", skiprows=1, max_rows=10**5)
    _compare_scoring("large", "10 pairs", data.sample_random_pairs(LARGE_NODE_COUNT, 10))
    _compare_command("large: explain a link", "large", "explain", *edges[0])
    _compare_scoring("large", "100,000 links, hidden", edges, "--hide-links")


SECTIONS = {
    "facebook": benchmark_facebook,
    "slashdot": benchmark_slashdot,
    "further": benchmark_additional_graphs,
    "export": benchmark_export,
    "loading": benchmark_loading,
    "large": benchmark_large_graph,
    "links": benchmark_existing_edges,
}

if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit("usage: python -m benchmarks.release OTHER_CHECKOUT [SECTION]...")
    requested_names = sys.argv[2:] or list(SECTIONS)
    require_known_sections(requested_names, SECTIONS)
    WORK_DIRECTORY.mkdir(parents=True, exist_ok=True)
    for section_name, run_section in SECTIONS.items():
        if section_name in requested_names:
            run_section()
