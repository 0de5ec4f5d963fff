"""Detection of the title rows and the header in a table of edges or pairs."""

import re
from collections import Counter
from collections.abc import Sequence
from statistics import mode
from typing import NamedTuple

from rpdlc.adapters.tabular import vocabulary
from rpdlc.adapters.tabular.text.blocks import DelimitedText, Row
from rpdlc.adapters.tabular.vocabulary import MISSING, is_common_column_name, is_number_or_date
from rpdlc.domain.errors import InputError

MAX_INSPECTED_COLUMNS = 64
"""Header detection ignores the columns after these."""
_MAX_TITLE_ROWS = 20


class Layout(NamedTuple):
    """The first rows of a file, split into title rows, an optional header and the body."""

    title_count: int
    """The number of title rows."""
    header: list[str] | None
    body: Sequence[Row]


class LayoutDetector:
    """Classifies each of the first `rows` as a title, header or edge, from the rows below it."""

    def __init__(self, text: DelimitedText, rows: Sequence[Row]) -> None:
        self._text = text
        self._rows = rows
        self._row_cells = [cells for _, cells in rows]
        # In a tie, the later rows determine the width: they are less likely to be titles.
        self._width = mode([*map(len, reversed(self._row_cells)), 2])

    def detect(self) -> Layout:
        """Return the layout. Raises `InputError` if the first row may be a header or an edge."""
        options = self._text.options
        rows = self._rows
        search_end = min(len(rows), _MAX_TITLE_ROWS)
        data_index = next(filter(self._is_data, range(search_end)), search_end)
        header_index = next(filter(self._is_header, range(data_index)), None)
        if header_index is not None and options.header is not False:
            return Layout(header_index, self._row_cells[header_index], rows[header_index + 1 :])
        start = next((i for i in range(search_end) if i == data_index or not self._is_title(i)), 0)
        if rows and options.header:
            return Layout(start, self._row_cells[start], rows[start + 1 :])
        if rows and options.header is None:
            line_number, cells = rows[start]
            if line_number > 1 and (names := self._find_header_in_comment(len(cells))):
                return Layout(start, names, rows[start:])
            if start != data_index and len(cells) > 1 and not self._has_recurring_id(cells):
                raise InputError(
                    f"{self._text.source.name}, line {line_number}: is {cells[:4]} a header or a "
                    f"pair? Say {options.format_argument('header', True)} or "
                    f"{options.format_argument('header', False)}"
                )
        return Layout(start, None, rows[start:])

    def _find_header_in_comment(self, width: int) -> list[str] | None:
        """Return `width` column names from the last leading comment, as numpy and SNAP write it."""
        comments = [comment.lstrip("#% \t") for comment in self._text.leading_comments[-1:]]
        for names in self._text.dialect.split_lines(comments):
            if len(names) == width and _are_known_column_names(names):
                return names
        return None

    def _is_title(self, index: int) -> bool:
        """Return whether row `index` has a single value, or differs in shape from the table."""
        cells = self._row_cells[index]
        lines = [line_number for line_number, _ in self._rows[index : index + 3]]
        precedes_blank_line = len(lines) == 3 and lines[0] + 1 < lines[1] == lines[2] - 1
        if sum(map(bool, cells)) < 2 or (precedes_blank_line and self._text.options.header):
            return not self._text.options.adjacency_list
        return len(cells) != self._width and (
            precedes_blank_line or self._has_only_values_below(index, 0)
        )

    def _is_data(self, index: int) -> bool:
        """Return whether row `index` has numbers like those below, or words that recur as ids."""
        cells = self._row_cells[index]
        counts_below = self._count_cells_below(index)
        words = [
            cell for cell in cells[:MAX_INSPECTED_COLUMNS] if cell and not is_number_or_date(cell)
        ]
        recurring_count = sum(word in counts_below or self._text.is_id(word) for word in words)
        if self._has_column_names(index):  # a single node named Target does not rule out a header
            return recurring_count > 1 and not self._has_only_values_below(index, 0)
        if _are_default_pandas_names(cells):
            return bool(cells[0]) and (
                self._has_only_values_below(index, 0)
                or cells[1 % len(cells)] in counts_below
                or not counts_below
            )
        continues_value_column = any(
            is_number_or_date(cell) and self._has_only_values_below(index, column)
            for column, cell in enumerate(cells[:8])
        )
        return (
            bool(recurring_count)
            or vocabulary.are_all_numbers(cells)
            or (continues_value_column and len(cells) == self._width)
        )

    def _count_cells_below(self, index: int) -> Counter[str]:
        """Count the cell values below row `index`, except in its duplicates and in a header."""
        cells = self._row_cells[index]
        # In concatenated files, a header may recur with its names in another order.
        normalize = sorted if vocabulary.find_paired_names(cells) else list
        rows = (row for row in self._row_cells[index + 1 :] if normalize(row) != normalize(cells))
        counts = Counter(cell for row in rows for cell in row)
        if index + 1 < len(self._row_cells) and self._has_column_names(index + 1):
            counts -= Counter(self._row_cells[index + 1])  # a title may mention a column name
        return counts

    def _is_header(self, index: int) -> bool:
        """Return whether row `index` has words above numbers, column names or an unnamed index."""
        cells = self._row_cells[index]
        matches_width = sum(map(bool, cells)) > 1 and self._width - len(cells) in (0, 1)
        named_columns = [
            column
            for column, cell in enumerate(cells[:MAX_INSPECTED_COLUMNS])
            if cell.lower() not in MISSING
        ]
        if (
            matches_width
            and not any(map(is_number_or_date, cells))
            and any(self._has_only_values_below(index, column) for column in named_columns)
        ):
            return True
        if self._has_column_names(index):
            return bool(vocabulary.find_paired_names(cells)) or not self._has_recurring_id(cells)
        return matches_width and len(cells) > 2 and not cells[0] and all(cells[1:])

    def _has_column_names(self, index: int) -> bool:
        """Return whether row `index` has a column name from the options, or known column names."""
        cells = self._row_cells[index]
        options = self._text.options
        requested_names = {str(name).lower() for name in (options.source, options.target) if name}
        if requested_names & {cell.lower() for cell in cells if not is_number_or_date(cell)}:
            return True
        has_valid_width = len(cells) <= self._width or all(
            map(is_common_column_name, filter(None, cells[:8]))
        )
        # user1 and user2 are ids if user3 occurs too, and so are a and b if c does.
        templates = {
            _get_id_template(cell)
            for row in self._row_cells[:50]
            if row != cells
            for cell in row[:2]
        }
        resembles_ids = all(_get_id_template(cell) in templates - {cell} for cell in cells[:2])
        return has_valid_width and not resembles_ids and _are_known_column_names(cells)

    def _has_only_values_below(self, index: int, column: int) -> bool:
        """Return whether `column` has only numbers or dates below row `index`."""
        rows = (row for row in self._row_cells[index + 1 :] if row != self._row_cells[index])
        return vocabulary.are_all_numbers_or_dates(row[column] for row in rows if column < len(row))

    def _has_recurring_id(self, cells: list[str]) -> bool:
        """Return whether one of the first two `cells` occurs in another row of the entire file."""
        ids = set(cells[:2]) - {""}
        separator = re.escape(self._text.dialect.separator)
        patterns = [rf'{re.escape(cell)}"? *(?![^{separator}\r\n])'.encode() for cell in ids]
        # A column name usually occurs once in the raw bytes, which avoids the slow row iterator.
        match_count = sum(
            len(re.findall(pattern, block))
            for block in self._text.iterate_blocks()
            for pattern in patterns
        )
        if match_count <= len(ids):
            return False
        other_rows = (row for _, row in self._text.iterate_rows() if row != cells)
        return not all(map(ids.isdisjoint, other_rows))


def _are_default_pandas_names(cells: list[str]) -> bool:
    """Return whether `cells` are 0, 1, 2, ..., optionally after the empty name of an index."""
    name_count = len(cells) if cells[0] else len(cells) - 1
    return [cell for cell in cells if cell] == [str(number) for number in range(name_count)]


def _are_known_column_names(cells: list[str]) -> bool:
    names = [cell for cell in cells[:MAX_INSPECTED_COLUMNS] if cell]
    return (
        bool(vocabulary.find_paired_names(names)) or sum(map(is_common_column_name, names[:2])) == 2
    )


def _get_id_template(cell: str) -> str:
    """Return the template that ids such as a and b, or user1 and user2, have in common."""
    return "<letter>" if re.fullmatch(r"[^\W\d]", cell) else re.sub(r"\d+", "<number>", cell)
