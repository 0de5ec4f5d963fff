"""Measure the exported ONNX file: python -m benchmarks.export [GRAPH]...

Each model trains on 90% of a graph's edges, and the AUC is measured on the other 10%. Close pairs
are sampled by short random walks from uniform nodes.
"""

import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

import rpdlc
from benchmarks import data
from benchmarks.harness import print_row
from benchmarks.timing import call_timed
from rpdlc.adapters.onnx.sessions import onnxruntime
from rpdlc.domain.evaluation import metrics
from rpdlc.domain.export.samples import sample_close_pairs
from rpdlc.domain.graph.pairs import Pairs
from rpdlc.domain.sampling.splits import Split, hold_out_edges

DEFAULT_GRAPHS = ("slashdot", "blogcatalog", "facebook", "deezer", "grqc")
COLUMN_NAMES = (
    "graph", "MB", "close: mean error", "exact", "error where inexact", "AUC", "exported AUC",
    "exact top 10", "export, s", "open, s", "close pairs/s",
)  # fmt: skip
WALK_COUNT = 200_000


class ScoreComparison(NamedTuple):
    """The scores of the same pairs from a model and from its exported file."""

    model_scores: np.ndarray
    exported_scores: np.ndarray
    is_exact: np.ndarray
    """Whether the file reports each score as exact, as opposed to approximated."""
    exported_seconds: float


def measure_export(model: rpdlc.Model, split: Split, path: Path) -> list[str]:
    """Export `model`, which was trained on `split`, and return its values for `COLUMN_NAMES`."""
    report, export_seconds = call_timed(model.export, path)
    session, open_seconds = call_timed(
        onnxruntime.InferenceSession, path, providers=["CPUExecutionProvider"]
    )

    def compare_scores(pairs: Pairs) -> ScoreComparison:
        table = data.build_id_table(split.training_graph, pairs)
        inputs = {name: np.array(table[name].to_pylist(), object) for name in table.column_names}
        (scores, is_exact), seconds = call_timed(session.run, ["score", "exact"], inputs)
        return ScoreComparison(model.score(table), scores, is_exact, seconds)

    test = compare_scores(split.test_pairs)
    close_pairs = sample_close_pairs(split.training_graph, WALK_COUNT, np.random.default_rng(11))
    close = compare_scores(close_pairs)
    errors = np.abs(close.exported_scores - close.model_scores)
    return [
        f"{report.bytes / 1e6:.1f}",
        f"{errors.mean():.4f}",
        f"{close.is_exact.mean():.1%}",
        "" if close.is_exact.all() else f"{errors[~close.is_exact].mean():.4f}",
        f"{100 * metrics.compute_auc(split.labels, test.model_scores):.2f}",
        f"{100 * metrics.compute_auc(split.labels, test.exported_scores):.2f}",
        f"{report.exact_share_of_top_10:.1%}",
        f"{export_seconds:.1f}",
        f"{open_seconds:.2f}",
        f"{len(errors) / close.exported_seconds:,.0f}",
    ]


def benchmark_export(graph_names: list[str]) -> None:
    """Print the size, accuracy and speed of the exported file of each graph."""
    print_row(*COLUMN_NAMES)
    for name in graph_names or DEFAULT_GRAPHS:
        split = hold_out_edges(data.load_graph(name), 7)
        with tempfile.TemporaryDirectory() as directory:
            model = rpdlc.train(split.training_graph, registry=directory)
            print_row(name, *measure_export(model, split, Path(directory, "model.onnx")))


if __name__ == "__main__":
    benchmark_export(sys.argv[1:])
