"""The `reproduce` command."""

from pathlib import Path
from typing import Annotated

import typer

from rpdlc.cli.files import check_file_arguments, read_graph
from rpdlc.cli.options import Device, DeviceChoice, Seed
from rpdlc.cli.terminal import open_progress_bar, print_message
from rpdlc.domain.read_options import ReadOptions


def reproduce(
    output: Annotated[
        Path,
        typer.Option(
            "--output",
            "-o",
            metavar="FOLDER",
            help="The directory for report.html and its CSV files.",
        ),
    ],
    dataset: Annotated[
        list[str] | None,
        typer.Option(
            metavar="GRAPH",
            help="A graph to run on. Repeatable.  [default: jazz, netscience, facebook]",
        ),
    ] = None,
    seed: Seed = 0,
    device: DeviceChoice = Device.AUTO,
) -> None:
    """Reproduce the paper's tables and figures.

    It trains about sixty networks, which takes ten to twenty minutes.
    """
    from rpdlc.api.training import reproduce_paper

    names = dataset or ("jazz", "netscience", "facebook")
    check_file_arguments(output / "report.html")
    graphs = [read_graph(name, ReadOptions(kind="undirected")) for name in names]
    with open_progress_bar() as progress:
        report_path = reproduce_paper(graphs, output, seed, device.value, progress)
    print_message(f"Wrote {report_path}")
