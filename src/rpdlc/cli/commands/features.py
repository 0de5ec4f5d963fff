"""The `features` command."""

from typing import Annotated

import typer

from rpdlc.cli.command import EDGE_ROW_FIELDS, GRAPH_AND_ADD_INPUTS, ReadOptionGroup
from rpdlc.cli.files import (
    check_file_arguments,
    load_model,
    open_progress_for_output,
    write_pair_results,
)
from rpdlc.cli.options import (
    AddedEdges,
    Device,
    NodeId,
    NodeTable,
    PairFile,
    Reference,
    RegistryLocation,
    ReplacementGraph,
    TableOutput,
)
from rpdlc.cli.terminal import print_message
from rpdlc.domain.read_options import ReadOptions


def features(
    pairs: PairFile,
    reading: Annotated[ReadOptions, ReadOptionGroup("PAIRS")],
    graph_reading: Annotated[
        ReadOptions,
        ReadOptionGroup(GRAPH_AND_ADD_INPUTS, prefix="graph_", extra_fields=EDGE_ROW_FIELDS),
    ],
    output: TableOutput = None,
    model: Reference = "latest",
    heat_maps: Annotated[
        bool, typer.Option("--heat-maps", help="Add a column for each cell of the heat maps.")
    ] = False,
    add: AddedEdges = None,
    nodes: NodeTable = None,
    node_id: NodeId = None,
    graph: ReplacementGraph = None,
    registry: RegistryLocation = None,
) -> None:
    """Write the model's input features, one row per pair.

    All rows are computed on the same graph, without the links in PAIRS.
    PAIRS may contain at most half of the graph's links.

    \b
    Example:
      rpdlc features pairs.csv -o features.parquet
    """
    check_file_arguments(output, pairs, graph, *add or (), *nodes or ())
    with open_progress_for_output(output) as progress:
        loaded_model = load_model(
            model, registry, Device.CPU, progress, graph, graph_reading, add, nodes, node_id
        )
        batches = loaded_model.feature_batches(
            pairs, heat_maps=heat_maps, options=reading, text_ids=True
        )
        summary = write_pair_results(batches, output, progress, "Computing features")
    print_message(summary)
