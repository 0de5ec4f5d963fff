"""The `similarity` command."""

from typing import Annotated

import typer

from rpdlc.cli.command import GRAPH_FIELDS, ReadOptionGroup
from rpdlc.cli.files import (
    check_file_arguments,
    open_progress_for_output,
    read_graph,
    write_pair_results,
)
from rpdlc.cli.options import Dataset, NodeId, NodeTable, PairFile, TableOutput, split_list_option
from rpdlc.cli.terminal import print_message
from rpdlc.domain.read_options import ReadOptions


def similarity(
    pairs: PairFile,
    dataset: Dataset,
    metric: Annotated[
        list[str], typer.Option(metavar="NAME", help="An index from `rpdlc metrics`. Repeatable.")
    ],
    reading: Annotated[ReadOptions, ReadOptionGroup("PAIRS")],
    graph_reading: Annotated[
        ReadOptions, ReadOptionGroup("the graph", prefix="graph_", extra_fields=GRAPH_FIELDS)
    ],
    output: TableOutput = None,
    nodes: NodeTable = None,
    node_id: NodeId = None,
) -> None:
    """Compute similarity indices for pairs, without a model.

    \b
    Example:
      rpdlc similarity pairs.csv --dataset lesmis --metric aa --metric katz:beta=0.01
    """
    from rpdlc.api.graphs import compute_similarity_batches

    check_file_arguments(output, pairs, dataset, *nodes or ())
    graph = read_graph(dataset, graph_reading, nodes, node_id=node_id)
    with open_progress_for_output(output) as progress:
        batches = compute_similarity_batches(graph, pairs, split_list_option(metric), reading)
        summary = write_pair_results(batches, output, progress)
    print_message(summary)
