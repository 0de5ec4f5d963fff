"""The `score` command."""

from pathlib import Path
from typing import Annotated

import typer

from rpdlc.cli.command import EDGE_ROW_FIELDS, GRAPH_AND_ADD_INPUTS, ReadOptionGroup
from rpdlc.cli.files import (
    check_file_arguments,
    load_model,
    open_progress_for_output,
    require_output_directory,
    write_pair_results,
)
from rpdlc.cli.options import (
    AddedEdges,
    Device,
    DeviceChoice,
    NodeId,
    NodeTable,
    PairFile,
    Reference,
    RegistryLocation,
    ReplacementGraph,
    Scheduler,
    TableOutput,
)
from rpdlc.cli.terminal import print_message
from rpdlc.domain.read_options import ReadOptions


def score(
    pairs: PairFile,
    reading: Annotated[ReadOptions, ReadOptionGroup("PAIRS")],
    graph_reading: Annotated[
        ReadOptions,
        ReadOptionGroup(GRAPH_AND_ADD_INPUTS, prefix="graph_", extra_fields=EDGE_ROW_FIELDS),
    ],
    model: Reference = "latest",
    add: AddedEdges = None,
    nodes: NodeTable = None,
    node_id: NodeId = None,
    graph: ReplacementGraph = None,
    output: TableOutput = None,
    hide_links: Annotated[
        bool, typer.Option("--hide-links", help="Score existing links as if they were missing.")
    ] = False,
    scheduler: Scheduler = None,
    device: DeviceChoice = Device.AUTO,
    registry: RegistryLocation = None,
) -> None:
    """Score pairs, with one output row per input row.

    \b
    Examples:
      rpdlc score pairs.csv -o scores.csv
      rpdlc score pairs.csv --model production --add today.csv
    """
    from rpdlc.api.cluster import ClusterJob

    check_file_arguments(output, pairs, graph, *add or (), *nodes or ())
    with open_progress_for_output(output) as progress:
        # With a scheduler, `device` applies to the workers, and this process needs no GPU.
        local_device = device if scheduler is None else Device.CPU
        loaded_model = load_model(
            model, registry, local_device, progress, graph, graph_reading, add, nodes, node_id
        )
        if scheduler is None:
            batches = loaded_model.score_batches(
                pairs, hide_links=hide_links, options=reading, text_ids=True
            )
            summary = write_pair_results(batches, output, progress)
            summary += f"; scored {loaded_model.describe_device()}"
        else:
            job = ClusterJob(
                loaded_model, scheduler, require_output_directory(output), progress, device.value
            )
            summary = job.score(Path(pairs), reading, hide_links)
    print_message(summary)
