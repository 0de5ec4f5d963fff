"""The `explain` command."""

from pathlib import Path
from typing import Annotated

import typer

from rpdlc.cli.command import EDGE_ROW_FIELDS, GRAPH_AND_ADD_INPUTS, ReadOptionGroup
from rpdlc.cli.files import check_file_arguments, load_model
from rpdlc.cli.options import (
    AddedEdges,
    AsJson,
    Device,
    DeviceChoice,
    NodeId,
    NodeTable,
    Reference,
    RegistryLocation,
    ReplacementGraph,
)
from rpdlc.cli.terminal import align_columns, open_progress_bar, print_json, print_lines, wrap_text
from rpdlc.domain.explanation.explanation import Explanation
from rpdlc.domain.read_options import ReadOptions


def explain(
    source: Annotated[str, typer.Argument(metavar="A")],
    target: Annotated[str, typer.Argument(metavar="B")],
    reading: Annotated[
        ReadOptions, ReadOptionGroup(GRAPH_AND_ADD_INPUTS, extra_fields=EDGE_ROW_FIELDS)
    ],
    model: Reference = "latest",
    add: AddedEdges = None,
    nodes: NodeTable = None,
    node_id: NodeId = None,
    graph: ReplacementGraph = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="Plot the paths and heat maps to a .png, .svg or .pdf file.",
        ),
    ] = None,
    device: DeviceChoice = Device.AUTO,
    registry: RegistryLocation = None,
    as_json: AsJson = False,
) -> None:
    """Explain the score of the pair of nodes A and B.

    \b
    Example:
      rpdlc explain Cosette Enjolras -o why.png
    """
    from rpdlc.adapters.reports.explanation import draw_explanation

    check_file_arguments(output, graph, *add or (), *nodes or ())
    with open_progress_bar() as progress:
        loaded_model = load_model(
            model, registry, device, progress, graph, reading, add, nodes, node_id
        )
        explanation = loaded_model.explain(source, target)
    if output is not None:
        draw_explanation(explanation, output)
    if as_json:
        print_json(explanation)
    else:
        print_lines(_format_explanation(explanation))


def _format_explanation(explanation: Explanation) -> list[str]:
    """Return the summary sentence, the pair's statistics, and the table of feature attributions."""
    source_degree, target_degree = explanation.degrees
    indices = ", ".join(f"{name} {value:.4g}" for name, value in explanation.indices.items())
    details = [
        f"Links: {explanation.source} has {source_degree}, "
        f"{explanation.target} has {target_degree}",
        _describe_connection(explanation),
        f"Indices: {indices}",
    ]
    lines = [*wrap_text(explanation.sentence), ""]
    for detail in details:
        lines.extend(wrap_text(detail))
    if not explanation.effects:
        return lines
    header = ["what the model reads", "score without it", "log-odds"]
    rows = [
        [effect.inputs, f"{effect.score_without:.4f}", f"{effect.logit_change:+.2f}"]
        for effect in explanation.effects
    ]
    return [*lines, "", *align_columns(header, rows, right_aligned=(1, 2))]


def _describe_connection(explanation: Explanation) -> str:
    """Return a sentence that lists the pair's common neighbors, or else a shortest path."""
    if explanation.mutual:
        # An id may itself contain a comma, as in "Curie, Marie".
        separator = "; " if any("," in name for name in explanation.mutual) else ", "
        names = separator.join(explanation.mutual)
        if omitted_count := explanation.mutual_count - len(explanation.mutual):
            names += f" and {omitted_count} more"
        return f"Mutual neighbours ({explanation.mutual_count}), most telling first: {names}"
    if explanation.path:
        return f"No mutual neighbour. A shortest path: {' - '.join(explanation.path)}"
    return "No mutual neighbour. No path joins them."
