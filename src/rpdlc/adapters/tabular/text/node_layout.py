"""Detection of the header of a node table, in which each id occurs once."""

from collections.abc import Collection, Sequence
from itertools import pairwise

from rpdlc.adapters.tabular import vocabulary
from rpdlc.adapters.tabular.table import generate_column_names
from rpdlc.adapters.tabular.text.blocks import DelimitedText, Row
from rpdlc.adapters.tabular.text.layout import MAX_INSPECTED_COLUMNS, Layout, LayoutDetector
from rpdlc.domain.errors import InputError


def detect_node_layout(text: DelimitedText, known_names: Collection[str]) -> Layout:
    """Return the title rows, the optional header and the body of a node table.

    Parameters
    ----------
    text : DelimitedText
        With `is_id` set, and with `options.header` true.
    known_names : collection of str
        Column names that the graph or the options mention.

    Raises
    ------
    InputError
        If the first row could be a header or a node.
    """
    rows = text.read_first_rows()
    if not rows:
        return Layout(0, None, rows)
    start = _count_titles(text, rows)
    if _is_header(text, rows[start:], known_names):
        return Layout(start, rows[start][1], rows[start + 1 :])
    # numpy and SNAP write the column names in the last comment.
    comments = [comment.lstrip("#% \t") for comment in text.leading_comments[-1:]]
    for names in text.dialect.split_lines(comments):
        if len(names) == len(rows[start][1]) and _has_known_name(names, known_names):
            return Layout(start, names, rows[start:])
    return Layout(start, None, rows[start:])


def _count_titles(text: DelimitedText, rows: Sequence[Row]) -> int:
    """Count title rows as in an edge table, but stop at a row with an id or the full width."""
    title_count = LayoutDetector(text, rows).detect().title_count
    width = max(len(cells) for _, cells in rows[title_count:])
    for index, (_, cells) in enumerate(rows[:title_count]):
        if text.is_id(cells[0]) or (len(cells) == width and all(cells[1:])):
            return index
    return title_count


def _has_known_name(cells: Sequence[str], known_names: Collection[str]) -> bool:
    names = {name.casefold() for name in known_names if not vocabulary.is_number_or_date(name)}
    return vocabulary.find_node_id_column(cells) is not None or any(
        cell.casefold() in names for cell in cells
    )


def _is_header(text: DelimitedText, rows: Sequence[Row], known_names: Collection[str]) -> bool:
    """Return whether the first of `rows` is a header. The strongest evidence is tested first."""
    line_number, first_row = rows[0]
    body = [cells for _, cells in rows[1:] if cells != first_row]
    cells = first_row[:MAX_INSPECTED_COLUMNS]
    columns = [[row[i] for row in body if i < len(row)] for i in range(len(cells))]
    cells_with_columns = [
        (cell, column)
        for cell, column in zip(cells, columns, strict=True)
        if cell.lower() not in vocabulary.MISSING
    ]
    if _has_known_name(cells[:1], known_names):
        return True
    if text.is_id(cells[0]) and cells[0] not in columns[0]:
        return False
    if (
        not cells[0]
        or _has_known_name(first_row, known_names)
        or cells == [*map(str, range(max(len(cells), 2)))]  # pandas numbers unnamed columns
        or any(
            not vocabulary.is_number_or_date(cell) and vocabulary.are_all_numbers_or_dates(column)
            for cell, column in cells_with_columns
        )
    ):
        return True
    if vocabulary.is_number_or_date(cells[0]):
        return False
    if vocabulary.is_entity_name(cells[0]) or (len(cells) > 2 and _are_consecutive(cells[1:])):
        return True
    if (
        not body
        or generate_column_names(len(cells))[-1] in known_names  # an earlier table had no header
        or any(_resembles_column(cell, column) for cell, column in cells_with_columns)
        or any(text.is_id(cell) for cell in cells if not vocabulary.is_number_or_date(cell))
    ):
        return False
    if not any(map(vocabulary.is_number_or_date, cells)):
        return True
    if str(text.options.node_id).isdecimal():
        return False
    raise InputError(
        f"{text.source.name}, line {line_number}: is {cells[:4]} a header or a node? Say "
        f"{text.options.format_argument('node_id', cells[0])} for a header, or "
        f"{text.options.format_argument('node_id', 1)} for a node"
    )


def _are_consecutive(cells: Sequence[str]) -> bool:
    """Return whether `cells` are consecutive integers, such as years or indices."""
    if not all(cell.isdecimal() and len(cell) < 10 for cell in cells):
        return False
    return all(int(second) == int(first) + 1 for first, second in pairwise(cells))


def _resembles_column(cell: str, column: Sequence[str]) -> bool:
    """Return whether `cell` is in `column`, or differs from a cell only in digits, as p1 and p2."""
    stem = _remove_digits(cell)
    if vocabulary.is_number_or_date(cell) or stem == cell:
        return cell in column
    return stem in map(_remove_digits, column)


def _remove_digits(cell: str) -> str:
    return "".join(character for character in cell if not character.isdigit())
