"""The `backtest` command."""

from typing import Annotated

import attrs
import typer

import rpdlc
from rpdlc.cli.command import EDGE_ROW_FIELDS, ReadOptionGroup
from rpdlc.cli.files import check_file_arguments, print_logged_summaries
from rpdlc.cli.metric_tables import format_rank_metrics, format_results
from rpdlc.cli.options import AsJson, Device, DeviceChoice, RegistryLocation, split_list_option
from rpdlc.cli.terminal import align_columns, open_progress_bar, print_json, print_lines, wrap_text
from rpdlc.domain.formatting import format_count
from rpdlc.domain.read_options import ReadOptions


def backtest(
    later: Annotated[
        str,
        typer.Argument(metavar="LATER", help="The later links, or - for standard input."),
    ],
    reading: Annotated[ReadOptions, ReadOptionGroup("LATER", extra_fields=EDGE_ROW_FIELDS)],
    graph_reading: Annotated[ReadOptions, ReadOptionGroup("--graph", prefix="graph_")],
    model: Annotated[
        list[str] | None,
        typer.Option(metavar="REF", help="v3, 3 or an alias. Repeatable.  [default: latest]"),
    ] = None,
    graph: Annotated[
        str | None,
        typer.Option(
            "--graph",
            metavar="GRAPH",
            help="Run all methods on this graph.  [default: the newest version's]",
        ),
    ] = None,
    as_json: AsJson = False,
    seed: Annotated[
        int, typer.Option(min=0, max=2**32 - 1, metavar="N", help="The random seed for sampling.")
    ] = 0,
    device: DeviceChoice = Device.AUTO,
    registry: RegistryLocation = None,
) -> None:
    """Compare versions on links that appeared after training.

    \b
    Example:
      rpdlc backtest this-week.csv --model production --model latest
    """
    check_file_arguments(None, later, graph)
    # Options such as --time and --weight have no prefix, and apply to both files.
    common_fields = {field: getattr(reading, field) for field in EDGE_ROW_FIELDS}
    graph_options = attrs.evolve(graph_reading, **common_fields)
    references = split_list_option(model) or "latest"
    with print_logged_summaries(), open_progress_bar() as progress:
        report = rpdlc.backtest(
            later, references, graph=graph, registry=registry, options=reading,
            graph_options=graph_options, seed=seed, device=device.value, progress=progress,
        )  # fmt: skip
    if as_json:
        print_json(report)
    else:
        print_lines(_format_backtest(report))


def _format_backtest(report: rpdlc.Backtest) -> list[str]:
    """Return the verdicts, the description of the test set, and the tables of metrics."""
    return [
        *(line for comparison in report.comparisons for line in wrap_text(comparison.verdict)),
        "",
        *(line for sentence in _describe_test_set(report) for line in wrap_text(sentence)),
        "",
        *format_results(report.results),
        "",
        *format_rank_metrics(report.results),
        "",
        *_format_precision_table(report),
        *wrap_text(
            "Expected precision is for a time in which the graph gains about 11% more links."
        ),
    ]


def _describe_test_set(report: rpdlc.Backtest) -> list[str]:
    from rpdlc.domain.sampling.backtest_split import describe_untested

    split = report.split
    growth = split.hidden_links / split.visible_links
    sentences = [
        f"All ran on {report.graph}, with {format_count(split.visible_links, 'link')}.",
        f"Tested: {format_count(split.hidden_links, 'later link')}, which is "
        f"{growth:.1%} more, at {format_count(report.nodes, 'node')}.",
    ]
    if untested := describe_untested(report.untested):
        sentences.append(f"Not tested: {untested}.")
    return sentences


def _format_precision_table(report: rpdlc.Backtest) -> list[str]:
    """Return the table of expected and observed precision, by version and band."""
    rows = [
        [
            version,
            f"{band} ({precision.suggestions:,})",
            "-" if precision.expected is None else f"{precision.expected:.4f}",
            f"{precision.observed:.4f}",
        ]
        for version, precision_by_band in report.precision.items()
        for band, precision in precision_by_band.items()
    ]
    header = ("version", "suggestions", "expected precision", "observed")
    return align_columns(header, rows, right_aligned=(2, 3))
