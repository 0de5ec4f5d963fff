"""The `evaluate` command."""

from typing import Annotated

import typer

import rpdlc
from rpdlc.cli.command import GRAPH_FIELDS, ReadOptionGroup
from rpdlc.cli.files import check_file_arguments, read_graph
from rpdlc.cli.metric_tables import (
    format_cold_start_results,
    format_evaluation,
    format_rank_metrics,
)
from rpdlc.cli.options import (
    AsJson,
    Attributes,
    Dataset,
    Device,
    DeviceChoice,
    Influence,
    MaxDistance,
    NoAttributes,
    NodeId,
    NodeTable,
    PaperMetrics,
    Seed,
    split_list_option,
)
from rpdlc.cli.terminal import open_progress_bar, print_json, print_lines, print_message
from rpdlc.domain.read_options import ReadOptions


def evaluate(
    dataset: Dataset,
    reading: Annotated[ReadOptions, ReadOptionGroup("the graph", extra_fields=GRAPH_FIELDS)],
    test_reading: Annotated[ReadOptions, ReadOptionGroup("--test", prefix="test_")],
    method: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="A recipe or an index. Repeatable.  [default: local and the baselines]",
        ),
    ] = None,
    test: Annotated[
        str | None,
        typer.Option(metavar="PAIRS", help="Test on these rows of source, target and label."),
    ] = None,
    repeats: Annotated[
        int, typer.Option(min=1, metavar="N", help="The number of runs to average over.")
    ] = 1,
    seed: Seed = 0,
    device: DeviceChoice = Device.AUTO,
    influence: Influence = None,
    max_distance: MaxDistance = None,
    metric: PaperMetrics = None,
    nodes: NodeTable = None,
    node_id: NodeId = None,
    attribute: Attributes = None,
    no_attributes: NoAttributes = False,
    as_json: AsJson = False,
) -> None:
    """Compare recipes and similarity indices on the same split.

    \b
    Example:
      rpdlc evaluate --dataset jazz --method local --method katz --repeats 3
    """
    if test is not None and reading.time is not None:
        raise typer.BadParameter("--test and --time both select the test links: give only one")
    check_file_arguments(None, dataset, test)
    graph = read_graph(dataset, reading, nodes, attribute, no_attributes, node_id)
    with open_progress_bar() as progress:
        evaluation = rpdlc.evaluate(
            graph, split_list_option(method) or None, test=test, test_options=test_reading,
            repeats=repeats, seed=seed, device=device.value,
            influence=influence, max_distance=max_distance, metrics=split_list_option(metric),
            progress=progress,
        )  # fmt: skip
    if added_count := evaluation.added_nodes:
        print_message(
            f"{test}: ids that the graph lacks, taken as nodes with no links: {added_count:,}"
        )
    if as_json:
        print_json(evaluation)
    else:
        results, deviations = evaluation.results, evaluation.spread
        print_lines(format_evaluation(evaluation.splits[0], results, deviations, repeats))
        print_lines(["", *format_rank_metrics(results, deviations)])
        print_lines(format_cold_start_results(evaluation.newcomers))
