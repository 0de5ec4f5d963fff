"""The `export` command."""

from pathlib import Path
from typing import Annotated

import typer

import rpdlc
from rpdlc.cli.files import check_file_arguments, load_model
from rpdlc.cli.options import AsJson, Device, DeviceChoice, Reference, RegistryLocation
from rpdlc.cli.terminal import open_progress_bar, print_json, print_line, print_message


def export(
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="The .onnx file to write.")
    ],
    model: Reference = "latest",
    max_mb: Annotated[
        float | None,
        typer.Option(
            metavar="MB",
            help="The maximum file size.  [default: 100, or twice the graph's size if larger]",
        ),
    ] = None,
    network: Annotated[
        bool, typer.Option("--network", help="Write only the CNN, whose inputs are heat maps.")
    ] = False,
    device: DeviceChoice = Device.AUTO,
    registry: RegistryLocation = None,
    as_json: AsJson = False,
) -> None:
    """Write an ONNX model that maps node ids to scores.

    \b
    Example:
      rpdlc export --model production -o model.onnx
    """
    check_file_arguments(output)
    with open_progress_bar() as progress:
        loaded_model = load_model(model, registry, device, progress)
        if network:
            loaded_model.export_network(output)
            print_message(f"Wrote the bare network of {loaded_model.version} to {output}")
            return
        report = loaded_model.export(output, max_mb=max_mb)
    print_message(f"Wrote {loaded_model.version} to {output}")
    contents = "its ids and links"
    if "attributes" in loaded_model.manifest.settings:
        contents += ", and numbers that reveal its nodes' attributes"
    print_message(f"The file is fixed to this graph, and contains {contents}.")
    if as_json:
        print_json(report)
    else:
        _print_export_report(report)


def _print_export_report(report: rpdlc.ExportReport) -> None:
    print_line(f"Size: {report.bytes / 1e6:.1f} MB, with {report.stored_pairs:,} stored scores")
    print_line(
        f"Exact: {report.exact_share_of_top_10:.1%} of top-10 suggestions, "
        f"{report.exact_share_of_close_pairs:.1%} of {report.close_pairs}, "
        f"{report.exact_share_of_random_pairs:.1%} of random non-links"
    )
    print_line(f"On {report.close_pairs}: mean error {report.mean_error_on_close_pairs:.4f}")
    print_line(
        f"On random non-links: mean error {report.mean_error:.4f}, "
        f"rank correlation {report.rank_correlation:.3f}"
    )
