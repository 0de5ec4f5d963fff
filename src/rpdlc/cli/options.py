"""The annotated types of the options and arguments that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer


class Device(StrEnum):
    """The values of `--device`."""

    AUTO = "auto"
    CPU = "cpu"
    CUDA = "cuda"


# Section headings in `--help`, for the less common options.
FILTER_PANEL = "Filters"
_GRAPH_UPDATE_PANEL = "Updating the graph"
_PAPER_PANEL = "The paper's recipe"
_ENVIRONMENT_PANEL = "Environment"

_DATASET_HELP = "A file, - for standard input, or a name from `rpdlc datasets`."

Dataset = Annotated[str, typer.Option(metavar="GRAPH", help=_DATASET_HELP)]
ReplacementGraph = Annotated[
    str | None,
    typer.Option(
        "--graph",
        metavar="GRAPH",
        help="Use this graph instead of the stored one.",
        rich_help_panel=_GRAPH_UPDATE_PANEL,
    ),
]
AddedEdges = Annotated[
    list[str] | None,
    typer.Option(
        "--add",
        metavar="LINKS",
        help="Add these links to the graph. Repeatable.",
        rich_help_panel=_GRAPH_UPDATE_PANEL,
    ),
]
PairFile = Annotated[
    str, typer.Argument(metavar="PAIRS", help="A table of pairs, or - for standard input.")
]
Reference = Annotated[
    str, typer.Option("--model", metavar="REF", help="The version: v3, 3, an alias or latest.")
]
RegistryLocation = Annotated[
    str | None,
    typer.Option(
        "--registry",
        metavar="LOCATION",
        help="A directory or a URL.  [default: $RPDLC_REGISTRY, or ./registry]",
        rich_help_panel=_ENVIRONMENT_PANEL,
    ),
]
TableOutput = Annotated[
    Path | None,
    typer.Option(
        "--output",
        "-o",
        metavar="FILE",
        help="A .csv, .tsv or .parquet file.  [default: standard output]",
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Seed = Annotated[
    int,
    typer.Option(
        min=0, max=2**32 - 1, metavar="N", help="The random seed for the split and for training."
    ),
]
DeviceChoice = Annotated[
    Device,
    typer.Option(
        help="The device for the network; auto uses CUDA if it is usable.",
        rich_help_panel=_ENVIRONMENT_PANEL,
    ),
]
NodeTable = Annotated[
    list[str] | None,
    typer.Option(
        "--nodes",
        metavar="TABLE",
        help="Node attributes, one row per node. If bipartite: source=FILE, target=FILE.",
    ),
]
NodeId = Annotated[
    str | None,
    typer.Option(
        "--node-id", metavar="COLUMN", help="The column of ids in --nodes, by name or position."
    ),
]
Attributes = Annotated[
    list[str] | None,
    typer.Option("--attribute", metavar="NAME", help="Keep only this attribute. Repeatable."),
]
NoAttributes = Annotated[bool, typer.Option("--no-attributes", help="Ignore all attributes.")]
Scheduler = Annotated[
    str | None,
    typer.Option(
        metavar="ADDRESS",
        help="Run on this Dask scheduler; -o is then a directory of Parquet parts.",
        rich_help_panel=_ENVIRONMENT_PANEL,
    ),
]
Influence = Annotated[
    int | None,
    typer.Option(
        min=1,
        metavar="N",
        help="The number of influence nodes.  [default: 10]",
        rich_help_panel=_PAPER_PANEL,
    ),
]
MaxDistance = Annotated[
    int | None,
    typer.Option(
        min=2,
        metavar="N",
        help="Train on pairs at most N links apart.",
        rich_help_panel=_PAPER_PANEL,
    ),
]
PaperMetrics = Annotated[
    list[str] | None,
    typer.Option(
        "--metric",
        metavar="NAME",
        help="A neighborhood index. Repeatable.  [default: jc, hd, hp, si, lhn]",
        rich_help_panel=_PAPER_PANEL,
    ),
]


def split_list_option(values: list[str] | None) -> list[str]:
    """Return the names in a repeatable option's `values`, splitting each value at commas."""
    return [name.strip() for value in values or () for name in value.split(",")]
