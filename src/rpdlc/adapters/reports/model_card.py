"""A version's model card."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes

from rpdlc.adapters.reports.pages import write_page
from rpdlc.adapters.reports.plots import create_figure, draw_lines, to_data_url, use_log_scale
from rpdlc.domain.formatting import format_date
from rpdlc.domain.manifest.manifest import Manifest


def write_model_card(manifest: Manifest, path: Path) -> None:
    """Write the model card of `manifest` to `path`, as a self-contained HTML page."""
    with create_figure(10, 7) as figure:
        (roc_axes, precision_axes), (loss_axes, calibration_axes) = figure.subplots(2, 2)
        _draw_roc_curves(roc_axes, manifest)
        _draw_precision_at_k(precision_axes, manifest)
        _draw_learning_curve(loss_axes, manifest)
        _draw_calibration(calibration_axes, manifest)
        figure_url = to_data_url(figure)
    # The feature ranges are training statistics with an entry per feature, not hyperparameters.
    settings = {key: value for key, value in manifest.settings.items() if key != "ranges"}
    write_page(
        "model_card.html",
        path,
        manifest=manifest,
        settings=list(_flatten_settings(settings)),
        figure_url=figure_url,
        format_date=format_date,
    )


def _flatten_settings(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """Yield each leaf of the nested `settings` as a dotted key and a formatted value."""
    for key, value in settings.items():
        if isinstance(value, Mapping):
            yield from _flatten_settings(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", _format_setting(value)


def _format_setting(value: object) -> str:
    if isinstance(value, list | tuple):
        return ", ".join(map(_format_setting, value))
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def _draw_roc_curves(axes: Axes, manifest: Manifest) -> None:
    # The first point is the origin, which a log scale cannot show.
    lines = {
        method: (curves.false_positive_rate[1:], curves.true_positive_rate[1:])
        for method, curves in manifest.curves.items()
    }
    draw_lines(axes, lines, "false positive rate", "true positive rate")
    use_log_scale(axes.xaxis)
    axes.set_title("ROC curve")


def _draw_precision_at_k(axes: Axes, manifest: Manifest) -> None:
    lines = {
        method: (range(1, len(curves.precision_at_k) + 1), curves.precision_at_k)
        for method, curves in manifest.curves.items()
    }
    draw_lines(axes, lines, "k", "share of the top k that were hidden links", marker="o")
    axes.set_title("Precision at k")


def _draw_learning_curve(axes: Axes, manifest: Manifest) -> None:
    points = manifest.learning_curve
    steps = [point.step for point in points]
    lines = {
        "training": (steps, [point.training_loss for point in points]),
        "validation": (steps, [point.validation_loss for point in points]),
    }
    draw_lines(axes, lines, "step", "cross-entropy")
    axes.set_title("Learning curve")


def _draw_calibration(axes: Axes, manifest: Manifest) -> None:
    calibration = manifest.calibration
    lines = {"fitted": (calibration.logits, calibration.precisions)}
    draw_lines(axes, lines, "log-odds of the score", "expected precision")
    if calibration.observed:
        logits, precisions = zip(*calibration.observed, strict=True)
        axes.plot(logits, precisions, "o", label="observed")
        axes.legend()
    axes.set_title("Calibration of suggestions")
