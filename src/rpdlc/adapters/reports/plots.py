"""Figures without pyplot's global state. Users' text is drawn literally, never parsed as TeX."""

import base64
import io
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.axis import Axis, XAxis
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager

COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#555555")
_FALLBACK_FONTS = (
    "Noto Sans CJK JP", "WenQuanYi Micro Hei", "Arial Unicode MS", "Microsoft YaHei",
)  # fmt: skip
"""For node ids in scripts that matplotlib's default font lacks."""


@contextmanager
def create_figure(width: float, height: float) -> Iterator[Figure]:
    """Yield a figure of `width` by `height` inches. Render it inside the block, for the style."""
    installed_fonts = fontManager.get_font_names()
    fallback_fonts = [font for font in _FALLBACK_FONTS if font in installed_fonts]
    style = {
        "text.parse_math": False,
        "text.usetex": False,
        "font.family": ["DejaVu Sans", *fallback_fonts],
        "font.size": 9,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.prop_cycle": f"cycler('color', {list(COLORS)})",
        "legend.frameon": False,
    }
    with mpl.rc_context(style), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield Figure((width, height), dpi=130, layout="constrained")


def render_figure(figure: Figure, file_format: str = "png") -> bytes:
    """Return `figure` as the content of a file in `file_format`."""
    content = io.BytesIO()
    figure.savefig(content, format=file_format)
    return content.getvalue()


def to_data_url(figure: Figure) -> str:
    """Return `figure` as a PNG data URL, for the `src` of an HTML image."""
    return "data:image/png;base64," + base64.b64encode(render_figure(figure)).decode()


def draw_lines(
    axes: Axes,
    lines: Mapping[str, tuple[Sequence[float], Sequence[float]]],
    x_label: str,
    y_label: str,
    marker: str = "",
) -> None:
    """Plot `lines`, which maps each label to its x and y values. Several lines get a legend."""
    for label, (x_values, y_values) in lines.items():
        axes.plot(x_values, y_values, label=label, marker=marker, markersize=4)
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.grid(alpha=0.25)
    if len(lines) > 1:
        axes.legend()


def use_log_scale(axis: Axis) -> None:
    """Give `axis` a log scale with plain numbers as tick labels, since the defaults are TeX."""
    if isinstance(axis, XAxis):
        axis.axes.set_xscale("log")
    else:
        axis.axes.set_yscale("log")
    axis.set_major_formatter("{x:,.10g}")
    axis.set_minor_formatter("")
