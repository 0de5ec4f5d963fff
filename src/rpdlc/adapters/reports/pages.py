"""Rendering of self-contained HTML pages from Jinja templates, with every value escaped."""

from pathlib import Path

import jinja2

from rpdlc.adapters.files.atomic import write_atomically


def write_page(template_name: str, path: Path, **variables: object) -> None:
    """Render the file `template_name` in `templates/` with `variables`, and write it to `path`."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__), autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.filters.update(count=_format_count, fixed=_format_fixed, percent=_format_percent)
    html = environment.get_template(template_name).render(variables)
    write_atomically(path, html.encode(errors="replace"))


def _format_count(value: int | None) -> str:
    return "–" if value is None else f"{value:,}"


def _format_fixed(value: float | None, digits: int = 4) -> str:
    return "–" if value is None else f"{value:.{digits}f}"


def _format_percent(fraction: float) -> str:
    digits = 1 if fraction < 0.1 else 0
    return f"{100 * fraction:.{digits}f}%"
