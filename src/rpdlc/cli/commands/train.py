"""The `train` command."""

from typing import Annotated

import typer

import rpdlc
from rpdlc.cli.command import GRAPH_FIELDS, ReadOptionGroup
from rpdlc.cli.files import print_logged_summaries, read_graph
from rpdlc.cli.metric_tables import format_cold_start_results, format_evaluation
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
    RegistryLocation,
    Seed,
    split_list_option,
)
from rpdlc.cli.terminal import open_progress_bar, print_json, print_line, print_lines
from rpdlc.domain.formatting import describe_device
from rpdlc.domain.read_options import ReadOptions


def train(
    dataset: Dataset,
    reading: Annotated[ReadOptions, ReadOptionGroup("the graph", extra_fields=GRAPH_FIELDS)],
    recipe: Annotated[
        str, typer.Option(metavar="NAME", help="local, or paper for the published method.")
    ] = "local",
    nodes: NodeTable = None,
    node_id: NodeId = None,
    attribute: Attributes = None,
    no_attributes: NoAttributes = False,
    seed: Seed = 0,
    device: DeviceChoice = Device.AUTO,
    influence: Influence = None,
    max_distance: MaxDistance = None,
    metric: PaperMetrics = None,
    registry: RegistryLocation = None,
    as_json: AsJson = False,
) -> None:
    """Train, evaluate on held-out links, and register a version.

    \b
    Examples:
      rpdlc train --dataset friends.csv
      rpdlc train --dataset messages.csv --time sent
    """
    from rpdlc.api.training import RECIPES

    if recipe not in RECIPES:
        raise typer.BadParameter(f"choose from {', '.join(RECIPES)}", param_hint="--recipe")
    graph = read_graph(dataset, reading, nodes, attribute, no_attributes, node_id)
    with print_logged_summaries(), open_progress_bar() as progress:
        manifest = rpdlc.train(
            graph, recipe=recipe, seed=seed, device=device.value, registry=registry,
            influence=influence, max_distance=max_distance, metrics=split_list_option(metric),
            progress=progress,
        ).manifest  # fmt: skip
    if as_json:
        print_json(
            {
                "version": manifest.name,
                "results": manifest.results,
                "split": manifest.split,
                "graph": manifest.graph,
                "newcomers": manifest.newcomers,
            }
        )
        return
    print_lines(format_evaluation(manifest.split, manifest.results))
    print_lines(format_cold_start_results(manifest.newcomers))
    print_line()
    if period := manifest.split.next_period:
        print_line(f"expected_precision is for {period}.")
    device_used = describe_device(manifest.device, manifest.settings.get("gpu_skipped_because", ""))
    print_line(
        f"Registered {manifest.name}, trained {device_used} in {manifest.training_seconds:.0f} s."
    )
