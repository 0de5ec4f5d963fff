"""The `recommend` command."""

from pathlib import Path
from typing import Annotated

import typer

import rpdlc
from rpdlc.cli.command import EDGE_ROW_FIELDS, GRAPH_AND_ADD_INPUTS, ReadOptionGroup
from rpdlc.cli.files import (
    check_file_arguments,
    load_model,
    open_progress_for_output,
    require_output_directory,
    write_output,
)
from rpdlc.cli.options import (
    FILTER_PANEL,
    AddedEdges,
    Device,
    DeviceChoice,
    NodeId,
    NodeTable,
    Reference,
    RegistryLocation,
    ReplacementGraph,
    Scheduler,
    TableOutput,
)
from rpdlc.cli.terminal import print_message
from rpdlc.domain.read_options import ReadOptions


def recommend(
    exclude_reading: Annotated[ReadOptions, ReadOptionGroup("--exclude", prefix="exclude_")],
    reading: Annotated[
        ReadOptions, ReadOptionGroup(GRAPH_AND_ADD_INPUTS, extra_fields=EDGE_ROW_FIELDS)
    ],
    model: Reference = "latest",
    top: Annotated[
        int | None,
        typer.Option(min=1, metavar="K", help="Recommendations per node.  [default: 10]"),
    ] = None,
    overall: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="Write the N best distinct pairs in total instead."),
    ] = None,
    output: TableOutput = None,
    node: Annotated[
        list[str] | None,
        typer.Option(
            metavar="ID",
            help="Recommend for this node. Repeatable.  [default: every node]",
            rich_help_panel=FILTER_PANEL,
        ),
    ] = None,
    advised: Annotated[
        Path | None,
        typer.Option(
            "--for",
            metavar="IDS",
            help="Recommend for the nodes in this file.",
            rich_help_panel=FILTER_PANEL,
        ),
    ] = None,
    among: Annotated[
        Path | None,
        typer.Option(
            metavar="IDS",
            help="Recommend only the nodes in this file.",
            rich_help_panel=FILTER_PANEL,
        ),
    ] = None,
    exclude: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="PAIRS",
            help="Never recommend the pairs in this file. Repeatable.",
            rich_help_panel=FILTER_PANEL,
        ),
    ] = None,
    side: Annotated[
        str | None,
        typer.Option(
            metavar="source|target",
            help="In a bipartite graph, the side to recommend for.  [default: source]",
            rich_help_panel=FILTER_PANEL,
        ),
    ] = None,
    add: AddedEdges = None,
    nodes: NodeTable = None,
    node_id: NodeId = None,
    graph: ReplacementGraph = None,
    scheduler: Scheduler = None,
    device: DeviceChoice = Device.AUTO,
    registry: RegistryLocation = None,
) -> None:
    """Recommend new links for each node, with reasons.

    \b
    Examples:
      rpdlc recommend --node Cosette --top 5
      rpdlc recommend --add today.csv --exclude last-week.parquet -o this-week.parquet
      rpdlc recommend --overall 100
    """
    from rpdlc.api.cluster import ClusterJob

    if node and advised:
        raise typer.BadParameter("--node and --for both select the source nodes: give only one")
    if top and overall:
        raise typer.BadParameter(
            "--top is a limit per node, and --overall a limit for all nodes: give only one"
        )
    check_file_arguments(output, graph, advised, among, *add or (), *nodes or (), *exclude or ())
    with open_progress_for_output(output) as progress:
        # With a scheduler, `device` applies to the workers, and this process needs no GPU.
        local_device = device if scheduler is None else Device.CPU
        loaded_model = load_model(
            model, registry, local_device, progress, graph, reading, add, nodes, node_id
        )
        batches = loaded_model.recommend_batches(
            advised or node, top=top, among=among, exclude=exclude, overall=overall, side=side,
            options=exclude_reading, encoding=reading.encoding, text_ids=True,
        )  # fmt: skip
        if scheduler is None:
            write_output(batches, output)
        else:
            job = ClusterJob(
                loaded_model, scheduler, require_output_directory(output), progress, device.value
            )
            job.recommend(batches.request)
    notes = batches.notes
    if node and not batches.unknown["nodes"]:
        notes = notes[1:]  # The first note would only count the --node options.
    for note in notes:
        print_message(note)
    _print_calibration_note(loaded_model)
    device_note = "" if scheduler else f", ranked {loaded_model.describe_device()}"
    if output is not None:
        print_message(f"Wrote {output}{device_note}")
    elif "GPU" in device_note:
        print_message(f"Ranked {loaded_model.describe_device()}.")


def _print_calibration_note(model: rpdlc.Model) -> None:
    """Print why `expected_precision` is null, or else the period that it applies to, if any."""
    if not model.calibration.logits:
        print_message(
            f"No expected_precision: the graph in use does not continue that of {model.version}."
        )
    elif period := model.manifest.split.next_period:
        print_message(f"expected_precision is for {period}.")
