"""Time each command and its Python equivalent: python -m benchmarks.commands [small] [large]

Neither graph was used for tuning. 5% of the edges are held out as the input of `backtest`.
"""

import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

import rpdlc
from benchmarks import data
from benchmarks.harness import require_known_sections
from benchmarks.timing import time_call, time_command
from benchmarks.workspace import EXPORT_FILE, OUTPUT_FILE, WORK_DIRECTORY, prepare_workspace

SCORED_PAIR_COUNT = 1_000_000
FEATURE_PAIR_COUNT = 100_000


def _time_commands(graph_name: str, edges: np.ndarray) -> None:
    def write_rows(file_stem: str, rows: np.ndarray) -> Path:
        return data.write_csv(rows, WORK_DIRECTORY / f"{file_stem}.csv")

    def time_job(
        job_name: str, arguments: list[object], api_call: Callable[[], object], run_count: int = 2
    ) -> None:
        time_command(f"{graph_name}: {job_name}", *arguments, run_count=run_count)
        time_call(f"API  {graph_name}: {job_name}", api_call, run_count=run_count)

    edges = np.random.default_rng(0).permutation(edges)
    node_count = edges.max() + 1
    held_out_count = len(edges) // 20
    edge_file = write_rows("links", edges[held_out_count:])
    backtest_file = write_rows("later", edges[:held_out_count])
    added_edge_file = write_rows("new", edges[:200])
    pair_file = write_rows("pairs", data.sample_random_pairs(node_count, SCORED_PAIR_COUNT))
    feature_pair_file = write_rows(
        "feature-pairs", data.sample_random_pairs(node_count, FEATURE_PAIR_COUNT)
    )
    source, target = edges[-1].tolist()
    registry = WORK_DIRECTORY / f"{graph_name}.commands"
    registry_option = ["--registry", registry]
    dataset_option = ["--dataset", edge_file]
    output_option = ["-o", OUTPUT_FILE]

    time_job("inspect", ["inspect", *dataset_option], lambda: rpdlc.inspect(edge_file))
    time_job(
        "similarity, aa",
        ["similarity", pair_file, *dataset_option, "--metric", "aa", *output_option],
        lambda: rpdlc.similarity(edge_file, pair_file, "aa"),
    )
    time_job(
        "evaluate, ra",
        ["evaluate", *dataset_option, "--method", "ra"],
        lambda: rpdlc.evaluate(edge_file, "ra"),
    )
    time_job(
        "train",
        ["train", *dataset_option, *registry_option],
        # A different seed keeps this call from reusing the command's cached features.
        lambda: rpdlc.train(edge_file, seed=1, registry=registry),
        run_count=1,
    )

    model = rpdlc.load_model(registry=registry)
    time_job(
        "models list",
        ["models", "list", *registry_option],
        lambda: rpdlc.open_registry(registry).list(),
    )
    time_job(
        "score",
        ["score", pair_file, *output_option, *registry_option],
        lambda: model.score(pair_file),
    )
    time_job(
        "recommend, one node",
        ["recommend", "--node", source, *registry_option],
        lambda: model.recommend(source),
    )
    time_job(
        "the same, with --add",
        ["recommend", "--node", source, "--add", added_edge_file, *registry_option],
        lambda: model.with_links(added_edge_file).recommend(source),
    )
    time_job(
        "recommend, all",
        ["recommend", *output_option, *registry_option],
        model.recommend,
        run_count=1,
    )
    time_job(
        "explain a link",
        ["explain", source, target, *registry_option],
        lambda: model.explain(source, target),
    )
    time_job(
        "features",
        ["features", feature_pair_file, "-o", WORK_DIRECTORY / "out.parquet", *registry_option],
        lambda: model.features(feature_pair_file),
        run_count=1,
    )
    time_job(
        "backtest",
        ["backtest", backtest_file, *registry_option],
        lambda: rpdlc.backtest(backtest_file, model),
        run_count=1,
    )
    time_job(
        "export",
        ["export", "-o", EXPORT_FILE, *registry_option],
        lambda: model.export(EXPORT_FILE),
        run_count=1,
    )


def benchmark_small_graph() -> None:
    """Time the commands on Cora."""
    edge_table = pd.read_csv(data.DATA_DIRECTORY / "attributes/cora/edges.csv.gz")
    _time_commands("small", edge_table.to_numpy())


def benchmark_large_graph() -> None:
    """Time the commands on a synthetic graph with 2M edges."""
    _time_commands("large", data.generate_social_edges(200_000, 2_000_000, seed=1))


SECTIONS = {"small": benchmark_small_graph, "large": benchmark_large_graph}

if __name__ == "__main__":
    require_known_sections(sys.argv[1:], SECTIONS)
    prepare_workspace()
    for section_name in sys.argv[1:] or SECTIONS:
        SECTIONS[section_name]()
