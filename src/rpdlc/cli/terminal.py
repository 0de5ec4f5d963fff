"""Terminal output. Control characters in users' text are escaped, so that none is interpreted."""

import json
import re
import shutil
import sys
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rpdlc.domain.ports import Progress

_UNSAFE_CHARACTER = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
"""Control characters, bidirectional overrides and isolates, and lone surrogates."""
_ARGUMENT_OR_QUOTED_TEXT = re.compile(r"`(?P<name>[a-z_]+)(?:=(?P<value>[^`]+))?`|(?<!\w)'[^']*'")
_SINGULAR_FLAGS = {"metrics": "metric", "methods": "method", "attributes": "attribute"}
"""The flag for each list argument of the API. It is singular, because it is repeated."""
_FIELD_VALUE_WIDTH = 60


def escape_control_characters(text: object) -> str:
    """Return `str(text)`, with Python escapes for the characters that a terminal would act on."""
    return _UNSAFE_CHARACTER.sub(lambda match: ascii(match[0])[1:-1], str(text))


def format_arguments_as_flags(message: object) -> str:
    """Rewrite the API arguments in `message` as flags: `max_mb=5` becomes --max-mb 5."""
    return _ARGUMENT_OR_QUOTED_TEXT.sub(_format_flag, str(message))


def _format_flag(match: re.Match[str]) -> str:
    name, value = match["name"], match["value"]
    if name is None:  # Quoted text is user data. It is matched only so that it stays unchanged.
        return match[0]
    flag = _SINGULAR_FLAGS.get(name, name).replace("_", "-")
    if value in (None, "True"):
        return f"--{flag}"
    if value == "False":
        return f"--no-{flag}"
    unquoted_value = re.sub(r"^'([\w.]+)'$", r"\1", value)
    return f"--{flag} {unquoted_value}"


def wrap_text(text: object) -> list[str]:
    """Wrap `text` to the terminal's width, at spaces only, so that paths and flags stay intact."""
    return textwrap.wrap(
        escape_control_characters(text),
        shutil.get_terminal_size().columns,
        subsequent_indent="  ",
        break_long_words=False,
        break_on_hyphens=False,
    )


def print_message(message: object) -> None:
    """Print a status or error message to standard error, wrapped only if that is a terminal."""
    text = format_arguments_as_flags(message)
    lines = wrap_text(text) if sys.stderr.isatty() else [escape_control_characters(text)]
    print(*lines, sep="\n", file=sys.stderr)


def print_line(line: object = "") -> None:
    """Print a line of the result to standard output, escaping what its encoding lacks."""
    encoding = sys.stdout.encoding or "utf-8"
    print(escape_control_characters(line).encode(encoding, "backslashreplace").decode(encoding))


def print_lines(lines: Iterable[str]) -> None:
    """Print each of `lines` with `print_line`."""
    for line in lines:
        print_line(line)


def print_json(value: object) -> None:
    """Print `value`, which may contain attrs instances, as JSON to standard output."""
    import cattrs

    print(json.dumps(cattrs.unstructure(value), indent=2, default=str))


def align_columns(
    header: Sequence[str], rows: Iterable[Sequence[object]], right_aligned: Sequence[int] = ()
) -> list[str]:
    """Return the lines of a plain table. No cell is truncated, so that an id can be copied.

    `header` may be empty. `right_aligned` holds the indices of the columns to align right.
    """
    from rich.cells import cell_len

    all_rows = [header, *rows] if header else rows
    table = [[escape_control_characters(cell) for cell in row] for row in all_rows]
    widths = [max(map(cell_len, column)) for column in zip(*table, strict=True)]

    def pad_cell(column: int, cell: str) -> str:
        padding = " " * (widths[column] - cell_len(cell))
        return padding + cell if column in right_aligned else cell + padding

    return [
        "  ".join(pad_cell(column, cell) for column, cell in enumerate(row)).rstrip()
        for row in table
    ]


def print_table(
    header: Sequence[str], rows: Iterable[Sequence[object]], right_aligned: Sequence[int] = ()
) -> None:
    """Print the table that `align_columns` formats."""
    print_lines(align_columns(header, rows, right_aligned))


@contextmanager
def open_progress_bar(is_enabled: bool = True) -> Iterator[Progress]:
    """Yield a progress callback that draws a transient bar, if standard error is a terminal."""
    if not (is_enabled and sys.stderr.isatty()):
        yield lambda *_: None
        return
    from rich import progress as rich_progress
    from rich.console import Console

    columns = (
        rich_progress.SpinnerColumn(),
        rich_progress.TextColumn("{task.description}", markup=False),
        rich_progress.BarColumn(),
        rich_progress.TaskProgressColumn(),
        rich_progress.TimeElapsedColumn(),
    )
    with rich_progress.Progress(
        *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
    ) as bar:
        task = bar.add_task("Starting", total=None)

        def report_progress(stage: str, completed: int, total: int) -> None:
            bar.tasks[0].total = total or None
            # All stages share one task, and at 100% rich would stop its spinner and its clock.
            bar.update(task, description=stage, completed=min(completed, 0.99 * total))

        yield report_progress


def print_fields(fields: Mapping[str, object]) -> None:
    """Print a two-column table of names and values. A value may span several lines."""
    rows = [
        [name.replace("_", " ") if line_index == 0 else "", line]
        for name, value in fields.items()
        for line_index, line in enumerate(_format_field_value(value))
    ]
    print_table([], rows)


def _format_field_value(value: object) -> list[str]:
    match value:
        case dict():
            return [", ".join(f"{key} {round(number, 2):,}" for key, number in value.items())]
        case tuple() | list():
            return list(value) or ["none"]
        case bool():
            return ["yes" if value else "no"]
        case float():
            return [f"{value:.4g}"]
        case int():
            return [f"{value:,}"]
    return textwrap.wrap(str(value), _FIELD_VALUE_WIDTH)
