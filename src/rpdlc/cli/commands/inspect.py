"""The `inspect` command."""

from typing import Annotated

import attrs

import rpdlc
from rpdlc.cli.command import GRAPH_FIELDS, ReadOptionGroup
from rpdlc.cli.files import read_graph
from rpdlc.cli.options import AsJson, Dataset, NodeId, NodeTable
from rpdlc.cli.terminal import format_arguments_as_flags, print_fields, print_json
from rpdlc.domain.read_options import ReadOptions


def inspect(
    dataset: Dataset,
    reading: Annotated[ReadOptions, ReadOptionGroup("the graph", extra_fields=GRAPH_FIELDS)],
    nodes: NodeTable = None,
    node_id: NodeId = None,
    as_json: AsJson = False,
) -> None:
    """Show a graph's statistics, and how its file was read."""
    inspection = rpdlc.inspect(read_graph(dataset, reading, nodes, node_id=node_id))
    if as_json:
        print_json(inspection)
        return

    fields = {**attrs.asdict(inspection), "fingerprint": inspection.fingerprint[:12]}
    fields["best_connected"] = [
        f"{name} ({degree:,})" for name, degree in inspection.best_connected.items()
    ]
    fields["notes"] = [format_arguments_as_flags(note) for note in inspection.notes]
    print_fields({name: value for name, value in fields.items() if value is not None})
