"""The directory in which the timing scripts keep their registries and generated files.

Set `RPDLC_BENCHMARK_WORK` to reuse them between runs.
"""

import os
import tempfile
from functools import cache
from pathlib import Path

import rpdlc
from benchmarks import data
from benchmarks.timing import time_command

WORK_DIRECTORY = Path(
    os.environ.get("RPDLC_BENCHMARK_WORK") or tempfile.mkdtemp(prefix="rpdlc-benchmark-")
)
PAIR_FILE = WORK_DIRECTORY / "pairs.csv"
OUTPUT_FILE = WORK_DIRECTORY / "out.csv"
EXPORT_FILE = WORK_DIRECTORY / "model.onnx"


def prepare_workspace() -> None:
    """Create the directory, put the cache in it, and compile the numba kernels.

    Compiling happens once per installation, so no timing should include it.
    """
    WORK_DIRECTORY.mkdir(parents=True, exist_ok=True)
    os.environ["RPDLC_CACHE_DIR"] = str(WORK_DIRECTORY / "cache")
    print(f"Working in {WORK_DIRECTORY}")
    if not get_registry("lesmis").exists():
        train_if_missing("lesmis", "lesmis")
        time_command("lesmis: recommend", "recommend", *get_registry_option("lesmis"))
        time_random_pair_scoring("lesmis", "10 pairs", 10)


def get_registry(name: str) -> Path:
    return WORK_DIRECTORY / f"{name}.registry"


def get_registry_option(name: str) -> list[object]:
    return ["--registry", get_registry(name)]


def train_if_missing(
    name: str, dataset: object, kind: str = "undirected", *options: object
) -> None:
    """Time `rpdlc train` with an empty cache, unless the registry `name` exists."""
    if get_registry(name).exists():
        return
    time_command("cache clear", "cache", "clear")
    arguments = ["--dataset", dataset, "--kind", kind, *options, *get_registry_option(name)]
    time_command(f"{name}: train, empty cache", "train", *arguments)


@cache
def load_model(name: str) -> rpdlc.Model:
    """Load the model in the registry `name`. A missing one is trained on the graph of that name."""
    if not get_registry(name).exists():
        train_if_missing(name, data.ALL_FILES[name])
    return rpdlc.load_model(registry=get_registry(name))


def time_scoring(name: str, description: str, pair_count: int, run_count: int = 1) -> float:
    """Time `rpdlc score` on `PAIR_FILE`, which has `pair_count` rows, with the registry `name`."""
    arguments = ["score", PAIR_FILE, "-o", OUTPUT_FILE, *get_registry_option(name)]
    label = f"{name}: score {description}"
    return time_command(label, *arguments, item_count=pair_count, run_count=run_count)


def time_random_pair_scoring(
    name: str,
    description: str,
    pair_count: int,
    *,
    run_count: int = 1,
    source_count: int | None = None,
    repeat_count: int = 1,
) -> None:
    """Time `rpdlc score` on a file with `repeat_count` copies of `pair_count` random pairs."""
    graph = load_model(name).graph
    pairs = data.sample_random_pairs(graph.node_count, pair_count, source_count)
    data.write_csv(data.build_id_table(graph, pairs), PAIR_FILE, repeat_count)
    time_scoring(name, description, pair_count * repeat_count, run_count)


def get_social_edge_file(edge_count: int) -> Path:
    """Return a CSV file of a synthetic graph with mean degree 20, generating it on first use."""
    path = WORK_DIRECTORY / f"social-{edge_count}.csv"
    if not path.exists():
        data.write_csv(data.generate_social_edges(edge_count // 10, edge_count), path)
    return path
