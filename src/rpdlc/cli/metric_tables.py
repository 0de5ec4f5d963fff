"""Formatting of evaluation splits and held-out metrics as lines of text."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from rpdlc.cli.terminal import align_columns
from rpdlc.domain.formatting import format_count, format_date, format_duration

if TYPE_CHECKING:
    from rpdlc.domain.manifest.manifest import ColdStartResults, Result, SplitSummary

_MAIN_METRIC_TITLES = {
    "auc": "AUC",
    "ap": "AP",
    "recall_at_10": "recall@10",
    "precision_at_10": "precision@10",
    "auc_against_reversed": "AUC, reversed",
}
_RANK_METRIC_TITLES = {
    "mrr": "MRR",
    "hits_at_20": "Hits@20",
    "hits_at_50": "Hits@50",
    "hits_at_100": "Hits@100",
}
_SPLIT_DESCRIPTIONS = {"random": "at random", "newest": "as the newest", "given": "as listed"}


def format_evaluation(
    split: SplitSummary,
    results: Mapping[str, Result],
    deviations: Mapping[str, Result] | None = None,
    run_count: int = 1,
) -> list[str]:
    """Return a description of `split`, followed by the table of the main metrics.

    `results` and `deviations` hold each method's mean and standard deviation over `run_count` runs.
    """
    lines = [
        f"Split: {split.visible_links:,} links visible, "
        f"{split.hidden_links:,} hidden {_SPLIT_DESCRIPTIONS[split.kind]}.",
        f"Test: {split.test_links:,} links and {split.test_non_links:,} non-links; "
        f"{split.left_out:,} left out (an end has no visible link).",
    ]
    if split.negative_links:
        lines.append(f"Negative links, hidden too and not tested: {split.negative_links:,}.")
    if split.period:
        start, end = split.period
        lines.append(
            f"The test period runs from {format_date(start)} to {format_date(end)}: "
            f"{format_duration(start, end)}."
        )
    if run_count > 1:
        lines.append(
            f"That is the first of {run_count} runs; below are their mean and standard deviation."
        )
    return [*lines, "", *format_results(results, deviations)]


def format_cold_start_results(cold_start: ColdStartResults | None) -> list[str]:
    """Return the section on the metrics of cold-start nodes, or no lines without such results."""
    if cold_start is None:
        return []
    nodes = format_count(cold_start.nodes, "node")
    test_edges = format_count(cold_start.test_links, "test link")
    title = f"Newcomers: {nodes} with attributes and no visible link; {test_edges}."
    return ["", title, "", *format_results(cold_start.results)]


def format_results(
    results: Mapping[str, Result], deviations: Mapping[str, Result] | None = None
) -> list[str]:
    """Return the table of each method's AUC, AP, recall@10 and precision@10."""
    return _format_metric_table(_MAIN_METRIC_TITLES, results, deviations)


def format_rank_metrics(
    results: Mapping[str, Result], deviations: Mapping[str, Result] | None = None
) -> list[str]:
    """Return the table of MRR and Hits@k, which rank each test edge among all test non-edges."""
    return _format_metric_table(_RANK_METRIC_TITLES, results, deviations)


def _format_metric_table(
    titles: Mapping[str, str],
    results: Mapping[str, Result],
    deviations: Mapping[str, Result] | None,
) -> list[str]:
    """Return a table with a row per method, and a column per `Result` field in `titles`."""
    is_directed = any(result.auc_against_reversed is not None for result in results.values())
    metrics = [metric for metric in titles if is_directed or metric != "auc_against_reversed"]
    rows = []
    for method, result in results.items():
        row = [method]
        for metric in metrics:
            deviation = getattr(deviations[method], metric) if deviations else None
            row.append(_format_metric(getattr(result, metric), deviation))
        rows.append(row)
    header = ["method", *(titles[metric] for metric in metrics)]
    return align_columns(header, rows, right_aligned=range(1, len(header)))


def _format_metric(mean: float | None, deviation: float | None) -> str:
    if mean is None:
        return "-"
    return f"{mean:.4f}" if deviation is None else f"{mean:.4f} ±{deviation:.4f}"
