"""The figure of an explanation: the paths between the endpoints, and two heat maps."""

import re
import textwrap
from itertools import pairwise
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.patches import FancyArrowPatch

from rpdlc.adapters.files.atomic import write_atomically
from rpdlc.adapters.reports.plots import COLORS, create_figure, render_figure
from rpdlc.domain.compute.arrays import Float64Array
from rpdlc.domain.errors import InputError
from rpdlc.domain.explanation.explanation import Explanation, HeatMap

type _Point = tuple[float, float]

_FILE_FORMATS = ("png", "svg", "pdf")
_COLOR_SCALE = ScalarMappable(Normalize(0, 1), "Blues")
_EDGE_COLOR = "#999999"


def draw_explanation(explanation: Explanation, path: Path) -> None:
    """Write the figure of `explanation` to `path`, as PNG, SVG or PDF according to its suffix."""
    file_format = path.suffix.lower().lstrip(".")
    if file_format not in _FILE_FORMATS:
        raise InputError(f"cannot draw {path}: name a .png, .svg or .pdf file")
    heat_maps = explanation.heat_maps
    if not heat_maps:
        raise InputError("there is no heat map to draw: one of the two has no other link")
    with create_figure(15, 2.6 + 0.21 * len(heat_maps[0].rows)) as figure:
        path_axes, *heat_map_axes = figure.subplots(1, 3, width_ratios=[2, 1, 1])
        _draw_paths(path_axes, explanation)
        for axes, heat_map in zip(heat_map_axes, heat_maps, strict=True):
            _draw_heat_map(axes, heat_map, _normalize_values(heat_map, heat_maps))
        colorbar = figure.colorbar(
            _COLOR_SCALE, ax=heat_map_axes, shrink=0.6, aspect=30, ticks=[0, 1]
        )
        range_origin = "in training" if heat_maps[0].ranges else "here"
        colorbar.set_ticklabels([f"lowest\n{range_origin}", f"highest\n{range_origin}"])
        title = textwrap.fill(_replace_unprintable(explanation.sentence)[:400], 150)
        figure.suptitle(title, fontsize=12)
        write_atomically(path, render_figure(figure, file_format))


def _replace_unprintable(text: str) -> str:
    return "".join(character if character.isprintable() else "?" for character in text)


def _format_label(text: str, max_length: int = 18) -> str:
    if len(text) > max_length:
        text = text[: max_length - 1] + "…"
    return _replace_unprintable(text)


def _draw_paths(axes: Axes, explanation: Explanation) -> None:
    """Draw the source at (0, 0), the target at (1, 0), and each path at a separate height."""
    path_count = len(explanation.paths)
    omitted_count = explanation.mutual_count - path_count
    title = "Who connects them" if path_count else "Nobody connects them"
    if omitted_count > 0:
        title += f" ({omitted_count:,} more are not drawn)"
    axes.set_title(title)
    axes.set(xlim=(-0.15, 1.15), ylim=(-1.1, 1.1))
    axes.set_axis_off()

    heights = (path_count - 1 - 2 * np.arange(path_count)) / max(path_count - 1, 4)
    for nodes, height in zip(explanation.paths, heights.tolist(), strict=True):
        # A long path zigzags, so that its labels do not overlap.
        amplitude = 0.12 if len(nodes) > 4 else 0.0
        hop_count = len(nodes) - 1
        inner_points = [
            (hop / hop_count, height + amplitude * (-1) ** hop) for hop in range(1, hop_count)
        ]
        points = [(0.0, 0.0), *inner_points, (1.0, 0.0)]
        for edge, (start, end) in zip(pairwise(nodes), pairwise(points), strict=True):
            _draw_edge(axes, explanation, edge, start, end)
        for node, point in zip(nodes[1:-1], inner_points, strict=True):
            _draw_node(axes, node, point, is_endpoint=False)
    reverse_edge = (explanation.target, explanation.source)
    if reverse_edge in explanation.one_way:  # it is routed below all paths
        _draw_edge(axes, explanation, reverse_edge, (1, -1.05), (0, -1.05))
        axes.plot([0, 0, np.nan, 1, 1], [0, -1.05, 0, 0, -1.05], color=_EDGE_COLOR, linewidth=1)
    _draw_node(axes, explanation.source, (0, 0), is_endpoint=True)
    _draw_node(axes, explanation.target, (1, 0), is_endpoint=True)


def _draw_node(axes: Axes, node_id: str, point: _Point, is_endpoint: bool) -> None:
    fill_color = COLORS[0] if is_endpoint else "#e8f1f8"
    text_color = "white" if is_endpoint else "black"
    box = {"boxstyle": "round,pad=0.4", "fc": fill_color, "ec": "none"}
    axes.text(*point, _format_label(node_id), ha="center", va="center", color=text_color, bbox=box)


def _draw_edge(
    axes: Axes, explanation: Explanation, edge: tuple[str, str], start: _Point, end: _Point
) -> None:
    """Draw `edge` from `start` to `end`, with an arrowhead at its midpoint if it is one-way."""
    axes.plot(*zip(start, end, strict=True), color=_EDGE_COLOR, linewidth=1, zorder=1)
    source, target = edge
    if (target, source) in explanation.one_way:
        start, end = end, start
    elif edge not in explanation.one_way:
        return
    tail, head = (np.add(start, fraction * np.subtract(end, start)) for fraction in (0.5, 0.55))
    arrow = FancyArrowPatch(tuple(tail), tuple(head), arrowstyle="-|>", mutation_scale=14)
    arrow.set(color=COLORS[-1])
    axes.add_patch(arrow)


def _normalize_values(heat_map: HeatMap, all_heat_maps: tuple[HeatMap, ...]) -> Float64Array:
    """Return the values of `heat_map`, min-max scaled by each row's range in training.

    Without those ranges, all rows use the range of `all_heat_maps`, extended to include [0, 1].
    """
    values = np.array(heat_map.values).reshape(len(heat_map.rows), -1)
    all_values = [0, 1, *(value for item in all_heat_maps for row in item.values for value in row)]
    ranges = np.array(heat_map.ranges or [(min(all_values), max(all_values))])
    lower, upper = ranges[:, :1], ranges[:, 1:]
    normalized: Float64Array = (values - lower) / np.maximum(upper - lower, 1e-9)
    return normalized


def _draw_heat_map(axes: Axes, heat_map: HeatMap, normalized_values: Float64Array) -> None:
    labels = {
        "source": _format_label(heat_map.source, 12),
        "target": _format_label(heat_map.target, 12),
    }
    axes.set_title(f"Seen from {labels['source']}")
    if not heat_map.columns:
        message = f"Empty: no neighbour of\n{labels['target']} is near {labels['source']}"
        axes.text(0.5, 0.5, message, ha="center")
        axes.set_axis_off()
        return
    axes.imshow(normalized_values, cmap=_COLOR_SCALE.cmap, vmin=0, vmax=1, aspect="auto")
    row_labels = [
        re.sub("{(source|target)}", lambda match: labels[match[1]], template)
        for template in heat_map.labels
    ]
    axes.set_yticks(range(len(row_labels)), row_labels)
    column_labels = [_format_label(column) for column in heat_map.columns]
    axes.set_xticks(range(len(column_labels)), column_labels, rotation=50, ha="right")
