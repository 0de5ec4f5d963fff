"""Section dispatch, process pools and table output for the benchmark scripts."""

import multiprocessing
import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from typing import Any

import numpy as np

SEEDS = (0, 1, 2)
THREAD_VARIABLES = ("RPDLC_THREADS", "OPENBLAS_NUM_THREADS")

type Section = Callable[[list[str]], None]
"""Runs one benchmark on the named graphs, or on its default graphs if the list is empty."""


def run_sections(sections: Mapping[str, Section], default_names: Iterable[str] = ()) -> None:
    """Run each `SECTION[:NAME,...]` on the command line.

    With no arguments, run the sections in `default_names`, or all of them if that is empty.
    """
    # No model is trained twice, so the feature cache would only add time.
    os.environ.update(RPDLC_CACHE_MB="0", ORT_DISABLE_TELEMETRY="1")
    requests = [argument.partition(":") for argument in sys.argv[1:] or default_names or sections]
    require_known_sections([section_name for section_name, _, _ in requests], sections)
    for section_name, _, graph_names in requests:
        print(f"\n{section_name}")
        sections[section_name](graph_names.split(",") if graph_names else [])


def require_known_sections(names: Iterable[str], sections: Mapping[str, object]) -> None:
    """Exit with a message if one of `names` is not a key of `sections`."""
    for name in names:
        if name not in sections:
            sys.exit(f"unknown section {name!r}; expected one of {', '.join(sections)}")


def map_in_processes[T](function: Callable[..., T], arguments: Iterable[tuple]) -> list[T]:
    """Call `function` on each tuple of `arguments`, in one single-threaded process per core."""
    original_environment = dict(os.environ)
    # OpenBLAS reads its variable on import, so the workers must inherit it.
    os.environ.update(dict.fromkeys(THREAD_VARIABLES, "1"))
    try:
        with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
            return list(pool.map(function, *zip(*arguments, strict=True)))
    finally:
        for name in THREAD_VARIABLES:
            if name in original_environment:
                os.environ[name] = original_environment[name]
            else:
                del os.environ[name]


def map_over_grid(function: Callable[..., Any], rows: Sequence, columns: Sequence) -> np.ndarray:
    """Call `function(row, column)` in parallel. The result's shape is (rows, columns, metrics)."""
    results = map_in_processes(function, product(rows, columns))
    return np.array(results, dtype=float).reshape(len(rows), len(columns), -1)


def print_row(*values: object) -> None:
    """Print a row of a Markdown table, with floats as percentages."""
    cells = [f"{100 * value:.2f}" if isinstance(value, float) else str(value) for value in values]
    print("|", " | ".join(cells), "|", flush=True)


def compute_hits_at_k(labels: np.ndarray, scores: np.ndarray, k: int) -> float:
    """Return the fraction of the positives that score above the k-th highest negative."""
    return float(np.mean(scores[labels] > np.sort(scores[~labels])[-k]))
