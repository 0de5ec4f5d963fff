"""The HTML report of `reproduce`, and its data as CSV files."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import attrs
import numpy as np
import pyarrow as pa
from matplotlib.axes import Axes

from rpdlc.adapters.files.writers import write_table
from rpdlc.adapters.reports.pages import write_page
from rpdlc.adapters.reports.plots import COLORS, create_figure, draw_lines, to_data_url
from rpdlc.domain.evaluation.reproduction import (
    HELD_OUT_PROTOCOL,
    LEAKING_PROTOCOL,
    ReproductionResults,
)

_PROTOCOLS = (HELD_OUT_PROTOCOL, LEAKING_PROTOCOL)


def write_reproduction(findings: ReproductionResults, output_directory: Path) -> Path:
    """Write `report.html` and its CSV files to `output_directory`, and return the report's path."""
    _write_csv_files(findings, output_directory)
    figure_urls = {
        "sample_sizes": _render_panels(findings, _draw_sample_sizes),
        "extraction": _render_panels(findings, _draw_extraction_times),
        "influence": _render_panels(findings, _draw_auc_by_influence),
        "heat_maps": _render_heat_maps(findings),
        "methods": _render_panels(findings, partial(_draw_auc_by_setting, experiment="method")),
        "metrics": _render_panels(findings, partial(_draw_auc_by_setting, experiment="metric")),
    }
    method_aucs = {
        (trial.graph, trial.protocol, trial.setting): trial.auc
        for trial in findings.trials
        if trial.experiment == "method"
    }
    path = output_directory / "report.html"
    write_page(
        "reproduction.html",
        path,
        findings=findings,
        figure_urls=figure_urls,
        auc=method_aucs,
        held_out=HELD_OUT_PROTOCOL,
        leaking=LEAKING_PROTOCOL,
    )
    return path


def _write_csv_files(findings: ReproductionResults, output_directory: Path) -> None:
    tables: dict[str, Sequence[Any]] = {
        "statistics": findings.statistics,
        "sample_sizes": findings.sample_sizes,
        "extraction_times": findings.extractions,
        "auc": findings.trials,
    }
    records = {name: [attrs.asdict(row) for row in rows] for name, rows in tables.items()}
    records["heat_maps"] = [
        {
            "graph": heat_map.graph,
            "influence": heat_map.influence,
            "pair": heat_map.pair,
            "row": row,
            "column": column,
            "value": value,
        }
        for heat_map in findings.example_maps
        for (row, column), value in np.ndenumerate(heat_map.values)
    ]
    for name, rows in records.items():
        write_table([pa.Table.from_pylist(rows)], output_directory / f"{name}.csv")


def _render_panels(
    findings: ReproductionResults, draw_panel: Callable[[Axes, ReproductionResults, str], None]
) -> str:
    """Return the data URL of a figure with one panel per graph and a shared legend."""
    graph_names = [row.graph for row in findings.statistics]
    with create_figure(max(3.5 * len(graph_names), 7), 3.5) as figure:
        [panels] = figure.subplots(1, len(graph_names), squeeze=False)
        for axes, graph_name in zip(panels, graph_names, strict=True):
            draw_panel(axes, findings, graph_name)
            axes.set_title(graph_name)
            if legend := axes.get_legend():
                legend.remove()
        handles, labels = panels[-1].get_legend_handles_labels()
        if len(handles) > 1:
            figure.legend(handles, labels, loc="outside lower center", ncols=3)
        return to_data_url(figure)


def _draw_sample_sizes(axes: Axes, findings: ReproductionResults, graph_name: str) -> None:
    rows = [row for row in findings.sample_sizes if row.graph == graph_name]
    line = ([row.distance for row in rows], [row.pairs for row in rows])
    draw_lines(axes, {"": line}, "distance limit", "ordered pairs", "o")
    axes.yaxis.set_major_formatter("{x:,.0f}")


def _draw_extraction_times(axes: Axes, findings: ReproductionResults, graph_name: str) -> None:
    rows = [row for row in findings.extractions if row.graph == graph_name]
    line = ([row.influence for row in rows], [1000 * row.seconds for row in rows])
    draw_lines(axes, {"": line}, "influence nodes δ", "milliseconds for all profiles", "o")
    axes.set_ylim(bottom=0)


def _get_aucs_by_setting(
    findings: ReproductionResults, graph_name: str, protocol: str, experiment: str
) -> dict[str, float]:
    return {
        trial.setting: trial.auc
        for trial in findings.trials
        if (trial.graph, trial.protocol, trial.experiment) == (graph_name, protocol, experiment)
    }


def _draw_reference_line(
    findings: ReproductionResults, graph_name: str, draw_line: Callable[..., object]
) -> None:
    """Mark the local recipe's held-out AUC with `draw_line`, which is `axhline` or `axvline`."""
    auc = _get_aucs_by_setting(findings, graph_name, HELD_OUT_PROTOCOL, "method")["local"]
    draw_line(auc, color=COLORS[2], linestyle="--", label="local recipe, held out")


def _draw_auc_by_influence(axes: Axes, findings: ReproductionResults, graph_name: str) -> None:
    lines = {}
    for protocol in _PROTOCOLS:
        aucs = _get_aucs_by_setting(findings, graph_name, protocol, "influence")
        points = sorted((int(setting), auc) for setting, auc in aucs.items())
        lines[protocol] = ([count for count, _ in points], [auc for _, auc in points])
    draw_lines(axes, lines, "influence nodes δ", "AUC", "o")
    _draw_reference_line(findings, graph_name, axes.axhline)


def _draw_auc_by_setting(
    axes: Axes, findings: ReproductionResults, graph_name: str, experiment: str
) -> None:
    settings = list(_get_aucs_by_setting(findings, graph_name, LEAKING_PROTOCOL, experiment))
    for protocol, marker in zip(_PROTOCOLS, ("o", "D"), strict=True):
        aucs = _get_aucs_by_setting(findings, graph_name, protocol, experiment)
        axes.plot([aucs[name] for name in settings], settings, marker, label=protocol, alpha=0.85)
    _draw_reference_line(findings, graph_name, axes.axvline)
    axes.invert_yaxis()
    axes.set_xlabel("AUC")
    axes.grid(alpha=0.25)


def _render_heat_maps(findings: ReproductionResults) -> str:
    """Return the data URL of a grid with a row per example pair, and a column per value of δ."""
    heat_maps = findings.example_maps
    influence_counts = sorted({heat_map.influence for heat_map in heat_maps})
    row_keys = list(dict.fromkeys((heat_map.graph, heat_map.pair) for heat_map in heat_maps))
    with create_figure(10.5, 0.6 + 1.2 * len(row_keys)) as figure:
        grid = figure.subplots(
            len(row_keys), len(influence_counts), width_ratios=influence_counts, squeeze=False
        )
        for heat_map in heat_maps:
            row = row_keys.index((heat_map.graph, heat_map.pair))
            column = influence_counts.index(heat_map.influence)
            axes = grid[row, column]
            image = axes.imshow(heat_map.values, cmap="RdBu_r", vmin=-3, vmax=3, aspect="auto")
            axes.set(xticks=[], yticks=[])
            grid[0, column].set_title(f"δ = {heat_map.influence}")
            grid[row, 0].set_ylabel(f"{heat_map.graph[-16:]}\n{heat_map.pair}")
        figure.colorbar(image, ax=grid, shrink=0.5, label="z-score")
        return to_data_url(figure)
