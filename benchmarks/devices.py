"""Time training, `score` and `recommend` on each device and thread count.

    python -m benchmarks.devices [train] [score] [recommend] [commands]

It uses facebook and slashdot if they are in the benchmark data, and else generated graphs of their
sizes. Every job runs from a file or a graph to a file or a registry, in this process, after a
warm-up. Only `commands` includes starting the process and CUDA.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np

import rpdlc
from benchmarks import data
from rpdlc import wiring
from rpdlc.adapters.files.writers import write_table
from rpdlc.domain.compute.cores import get_core_count
from rpdlc.domain.compute.parallel import limit_threads

WORK_DIRECTORY = Path(tempfile.mkdtemp(prefix="rpdlc-devices-"))
THREAD_COUNTS = sorted({get_core_count(), *(2**n for n in range(get_core_count().bit_length()))})
PAIR_COUNT = 5_000_000
SIZES = {"facebook": (4_039, 88_234), "slashdot": (82_168, 504_230)}


@cache
def get_edge_file(name: str) -> Path:
    if data.FILES[name].exists():
        return data.FILES[name]
    print(f"{name} is absent, so a generated graph of its size stands in for it")
    return data.write_csv(data.generate_social_edges(*SIZES[name]), WORK_DIRECTORY / f"{name}.csv")


@cache
def get_graph(name: str) -> rpdlc.Graph:
    return rpdlc.load_graph(get_edge_file(name), kind="undirected")


@cache
def get_registry(name: str) -> Path:
    rpdlc.train(get_graph(name), registry=WORK_DIRECTORY / name, device="cpu")
    return WORK_DIRECTORY / name


@cache
def get_pair_file(name: str) -> Path:
    graph = get_graph(name)
    pairs = data.build_id_table(graph, data.sample_random_pairs(graph.node_count, PAIR_COUNT))
    return data.write_csv(pairs, WORK_DIRECTORY / f"{name}-pairs.csv")


def find_devices(purpose: str, open_cuda: Callable[[], object]) -> list[str]:
    try:
        open_cuda()
    except rpdlc.InputError as error:
        print(f"{purpose} on cuda is not run: {error}")
        return ["cpu"]
    return ["cpu", "cuda"]


@cache
def get_training_devices() -> list[str]:
    return find_devices("training", lambda: wiring.build_dependencies("cuda").build_trainer())


@cache
def get_scoring_devices() -> list[str]:
    registry = get_registry("facebook")
    return find_devices("scoring", lambda: rpdlc.load_model(registry=registry, device="cuda"))


def time_training(recipe: str, device: str, thread_count: int) -> tuple[rpdlc.Model, float, float]:
    """Return the model, the seconds in all, and the seconds that fitting the networks took."""
    fit_times = []

    def record_progress(stage: str, done: int, total: int) -> None:
        if stage == "Training":
            fit_times.append(time.perf_counter())

    graph, start = get_graph("facebook"), time.perf_counter()
    with limit_threads(thread_count):
        model = rpdlc.train(
            graph, recipe=recipe, device=device, registry=WORK_DIRECTORY / "trained",
            progress=record_progress,
        )  # fmt: skip
    return model, time.perf_counter() - start, fit_times[-1] - fit_times[0]


def benchmark_training() -> None:
    get_registry("facebook")  # compiles the kernels
    print("\ntrain facebook   device threads  total s    fit s      AUC  recall@10")
    for recipe in ("local", "paper"):
        for device in get_training_devices():
            if device == "cuda":
                time_training(recipe, device, THREAD_COUNTS[-1])  # loads the CUDA kernels
            # The paper's one network trains on one thread, so the middle counts add nothing.
            for count in THREAD_COUNTS if recipe == "local" else sorted({1, THREAD_COUNTS[-1]}):
                model, total, fit = time_training(recipe, device, count)
                result = model.manifest.results[recipe]
                print(
                    f"{recipe:<16} {device:<6} {count:>7} {total:>8.2f} {fit:>8.2f} "
                    f"{result.auc:>8.5f} {result.recall_at_10:>10.4f}"
                )


def benchmark_job(title: str, name: str, run_job: Callable[[rpdlc.Model], object]) -> None:
    """Print the best of a few runs, and the calling thread's fraction of the CPU time."""
    registry, devices = get_registry(name), get_scoring_devices()
    print(f"\n{title + ' ' + name:<20} device threads  seconds  speedup  on the calling thread")
    for device in devices:
        model, times = rpdlc.load_model(registry=registry, device=device), []
        run_job(model)
        for count in THREAD_COUNTS:
            runs = []
            with limit_threads(count):
                for _ in range(1 if count <= 2 else 3):
                    start = np.array([time.perf_counter(), time.thread_time(), time.process_time()])
                    run_job(model)
                    runs.append(
                        [time.perf_counter(), time.thread_time(), time.process_time()] - start
                    )
            seconds, calling_thread, process = min(runs, key=lambda run: run[0])
            times.append(seconds)
            serial = f"{calling_thread / process:.1%}" if count > 1 else ""
            speedup = times[0] / seconds
            print(f"{'':<20} {device:<6} {count:>7} {seconds:>8.2f} {speedup:>8.1f}  {serial}")


def benchmark_scoring() -> None:
    for name in SIZES:

        def score_file(model: rpdlc.Model, name: str = name) -> None:
            batches = model.score_batches(get_pair_file(name), text_ids=True)
            write_table(batches, WORK_DIRECTORY / "scores.csv")

        benchmark_job("score", name, score_file)
    graph, registry = get_graph("facebook"), get_registry("facebook")
    pairs = data.build_id_table(graph, data.sample_close_pairs(graph, 200_000))
    scores = [
        rpdlc.load_model(registry=registry, device=d).score(pairs) for d in get_scoring_devices()
    ]
    difference = f"{np.ptp(scores, axis=0).max():.2g}" if len(scores) > 1 else "not measured"
    print(f"largest score difference between devices: {difference}")


def benchmark_recommending() -> None:
    def recommend_for_all(model: rpdlc.Model) -> None:
        write_table(model.recommend_batches(text_ids=True), WORK_DIRECTORY / "recommendations.csv")

    for name in SIZES:
        benchmark_job("recommend", name, recommend_for_all)


def benchmark_commands() -> None:
    """Compare "auto" with each device, with the start of the process and of CUDA included."""
    print("\ncommand              device  seconds  last line")
    registry = ["--registry", WORK_DIRECTORY / "commands"]
    devices = [*get_training_devices(), "auto"]
    pairs, output = get_pair_file("facebook"), WORK_DIRECTORY / "scores.csv"
    jobs = {
        "train lesmis": (["train", "--dataset", "lesmis"], ["cpu", "auto"]),
        "train facebook": (["train", "--dataset", get_edge_file("facebook")], devices),
        "score facebook": (["score", pairs, "-o", output], [*get_scoring_devices(), "auto"]),
    }
    for title, (arguments, job_devices) in jobs.items():
        for device in job_devices:
            command = [sys.executable, "-m", "rpdlc", *arguments, *registry, "--device", device]
            start = time.perf_counter()
            result = subprocess.run(command, capture_output=True, text=True, check=True)
            seconds, last_line = time.perf_counter() - start, (result.stdout or result.stderr)
            summary = last_line.strip().splitlines()[-1].split("; ")[-1]
            print(f"{title:<20} {device:<6} {seconds:>8.2f}  {summary}")


SECTIONS = {
    "train": benchmark_training,
    "score": benchmark_scoring,
    "recommend": benchmark_recommending,
    "commands": benchmark_commands,
}

if __name__ == "__main__":
    sys.stdout.reconfigure(line_buffering=True)
    os.environ["RPDLC_CACHE_MB"] = "0"  # every training computes its own features
    os.environ["RPDLC_CACHE_DIR"] = str(WORK_DIRECTORY / "cache")
    try:
        for section in sys.argv[1:] or SECTIONS:
            SECTIONS[section]()
    finally:
        shutil.rmtree(WORK_DIRECTORY)
