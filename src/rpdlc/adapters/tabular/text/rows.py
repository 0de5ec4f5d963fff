"""A `Table` over delimited text, parsed block by block with Arrow's CSV reader."""

import csv
from collections.abc import Iterator, Sequence
from itertools import islice
from statistics import mode

import attrs
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.csv import ConvertOptions, InvalidRow, ParseOptions, ReadOptions, read_csv

from rpdlc.adapters.files.formula_escaping import unescape_formulas
from rpdlc.adapters.tabular import vocabulary
from rpdlc.adapters.tabular.cells import filter_rows, is_empty, is_in, trim_text
from rpdlc.adapters.tabular.table import Table, generate_column_names, rebatch_tables
from rpdlc.adapters.tabular.text.blocks import LINE_END, DelimitedText, Row
from rpdlc.adapters.tabular.text.layout import Layout
from rpdlc.domain import limits
from rpdlc.domain.compute.arrays import BoolArray
from rpdlc.domain.compute.columns import build_text_column, build_text_scalar, from_numpy
from rpdlc.domain.compute.parallel import map_streaming
from rpdlc.domain.errors import InputError, require_within_limit
from rpdlc.domain.formatting import format_count


def read_text_table(text: DelimitedText, layout: Layout) -> Table:
    """Return the rows of `text` below the header of `layout`, as a table of string columns."""
    header = layout.header
    body = [row for _, row in layout.body if row != header]
    overflow_count = _count_overflow_cells(header, body) if header else 0
    names = _get_column_names(header, body, has_overflow=overflow_count > 0)
    width = max(len(names), mode([*map(len, body), 0]))
    require_within_limit(width, limits.MAX_COLUMNS, f"{text.source.name}: columns")
    reader = _BodyReader(text, layout, names, width, has_overflow=overflow_count > 0)
    if overflow_count:
        last_index = len(names) - 1
        body = [[*row[:last_index], text.dialect.separator.join(row[last_index:])] for row in body]
    sample_columns = [unescape_formulas(column) for column in _build_columns(body, len(names))]
    return Table(
        name=text.source.name,
        has_header=bool(header),
        sample=pa.Table.from_arrays(sample_columns, names),
        iterate_batches=reader.iterate_batches,
        locate_row=reader.locate_row,
        layout_notes=(*text.notes, *_describe_layout(layout, overflow_count)),
        count_comments=lambda: text.comment_count,
    )


def _describe_layout(layout: Layout, overflow_count: int) -> Iterator[str]:
    """Yield the summary's notes on the title rows, the header and the overflow cells."""
    if layout.title_count:
        yield f"{format_count(layout.title_count, 'title row')} skipped"
    if layout.header:
        yield f"header {', '.join(layout.header[:6])}"
        if overflow_count:
            cell_count = format_count(overflow_count, "cell")
            yield f"{cell_count} past the header in each row joined to {layout.header[-1]}"


def _get_column_names(
    header: list[str] | None, body: Sequence[list[str]], has_overflow: bool
) -> list[str]:
    """Return the names from `header`, or generated names, without unused trailing columns."""
    used_width = max((max(i for i, cell in enumerate(row) if cell) + 1 for row in body), default=2)
    if header:
        names = list(header)
        if not has_overflow and _has_row_names(header, body):
            names.insert(0, "")
        while len(names) > max(used_width, 2) and not names[-1]:
            names.pop()
    else:
        names = generate_column_names(used_width)
    unescaped_names: list[str] = unescape_formulas(build_text_column(names)).to_pylist()
    return unescaped_names


def _has_row_names(header: list[str], body: Sequence[list[str]]) -> bool:
    """Return whether each row starts with a unique extra cell, as R's write.table writes it."""
    row_names = {row[0] for row in body if len(row) == len(header) + 1 and row[-1]}
    return len(row_names) == len(body) > 0


def _count_overflow_cells(header: list[str], body: Sequence[list[str]]) -> int:
    """Count the cells by which an unquoted list of numbers in the last column exceeds the header.

    An unquoted delimiter in an id gives long rows too, so the ids may be followed only by values.
    """
    widths = set(map(len, body))
    if (
        len(header) < 3
        or len(widths) != 1
        or len(body) < 2
        or vocabulary.is_common_column_name(header[-1])
    ):
        return 0
    count = widths.pop() - len(header)
    if count <= 0 or not header[-1] or not all(row[-1] for row in body):
        return 0
    # One extra cell may come from a decimal comma in the third column, or from R's row names.
    if count == 1 and (len(header) == 3 or len({row[0] for row in body}) == len(body)):
        return 0
    return (
        count
        if vocabulary.are_all_numbers_or_dates(cell for row in body for cell in row[2:])
        else 0
    )


def _build_columns(rows: Sequence[list[str]], width: int) -> list[pa.Array]:
    """Transpose `rows` to `width` string columns. Short rows are padded with empty cells."""
    return [
        build_text_column([row[index] if index < len(row) else "" for row in rows])
        for index in range(width)
    ]


def _find_empty_rows(rows: pa.Table) -> BoolArray:
    """Return a mask of the rows that contain only whitespace."""
    is_empty_row = is_empty(trim_text(rows[0]))
    if is_empty_row.any():
        is_empty_row = np.all([is_empty(trim_text(column)) for column in rows.columns], axis=0)
    return is_empty_row


@attrs.frozen
class _BodyReader:
    """Reads the rows of `text` below its header."""

    text: DelimitedText
    layout: Layout
    names: Sequence[str]
    width: int
    """The most common cell count of a row. It may include unnamed empty cells at the end."""
    has_overflow: bool
    """Whether the cells beyond the header belong to the last column."""

    def iterate_batches(self, batch_size: int) -> Iterator[pa.Table]:
        tables = map_streaming(self._parse_block, self._iterate_body_blocks())
        schema = pa.schema([(name, pa.string()) for name in self.names])
        return rebatch_tables(tables, batch_size, schema)

    def locate_row(self, row_index: int) -> str:
        rows = islice(self._iterate_body_rows(), int(row_index), None)
        line_number = next((line_number for line_number, _ in rows), "?")
        return f"{self.text.source.name}, line {line_number}"

    def _iterate_body_rows(self) -> Iterator[Row]:
        first_line_number = self.layout.body[0][0]
        for line_number, cells in self.text.iterate_rows():
            if line_number >= first_line_number and cells != self.layout.header:
                yield line_number, cells

    def _iterate_body_blocks(self) -> Iterator[bytes]:
        lines_to_skip = self.layout.body[0][0] - 1 if self.layout.body else np.inf
        for block in self.text.iterate_blocks():
            start = 0
            while lines_to_skip and (line_end := LINE_END.search(block, start)):
                start = line_end.end()
                lines_to_skip -= 1
            if not lines_to_skip and start < len(block):
                yield block[start:]

    def _parse_block(self, block: bytes) -> pa.Table:
        """Return the rows of `block`, without empty rows and repeated headers."""
        rows = self._read_cells(block)
        is_skipped = _find_empty_rows(rows)
        is_skipped[self._find_repeated_headers(block, rows)] = True
        columns = filter_rows(rows, ~is_skipped).columns
        if b"'" in block:
            columns = [unescape_formulas(column) for column in columns]
        return pa.Table.from_arrays(columns, self.names)

    def _find_repeated_headers(self, block: bytes, rows: pa.Table) -> list[int]:
        """Return the indices of the `rows` that repeat the header, as in concatenated files.

        Raises `InputError` for a row that has the header's names in another order.
        """
        header = [name for name in self.layout.header or () if name]
        if not header:
            return []
        first_name = header[0].encode()
        if first_name[:1] not in block or first_name not in block:  # the one-byte search is faster
            return []
        is_candidate = np.all(
            [is_in(trim_text(column), ["", *header]) for column in rows.columns], axis=0
        )
        header_indices = []
        for index in np.flatnonzero(is_candidate):
            cells = (column[index].as_py().strip() for column in rows.columns)
            names = [cell for cell in cells if cell]
            if names == header:
                header_indices.append(int(index))
            elif sorted(names) == sorted(header):
                raise InputError(
                    f"{self.text.source.name} has a second header, {names}: give the joined files "
                    "the same columns"
                )
        return header_indices

    def _read_cells(self, block: bytes) -> pa.Table:
        """Parse `block` into one string column for each of `names`.

        Arrow accepts only rows with `width` cells. The csv module parses the ragged rows, which
        are then padded and merged back in their original order.
        """
        ragged_lines: dict[int, str] = {}

        def collect_ragged_row(row: InvalidRow) -> str:
            ragged_lines[row.number - 1] = row.text
            return "skip"

        keys = generate_column_names(self.width)
        separator = self.text.dialect.separator
        rows = read_csv(
            pa.py_buffer(block),
            ReadOptions(column_names=keys, use_threads=False, block_size=len(block) + 1),
            ParseOptions(delimiter=separator, invalid_row_handler=collect_ragged_row),
            ConvertOptions(column_types=dict.fromkeys(keys, pa.string()), check_utf8=False),
        )
        ragged_rows = list(csv.reader(ragged_lines.values(), delimiter=separator))
        self._reject_extra_cells(rows, ragged_rows)
        if ragged_lines:
            ragged_indices = list(ragged_lines)
            regular_indices = np.delete(np.arange(len(rows) + len(ragged_indices)), ragged_indices)
            padded_rows = pa.Table.from_arrays(_build_columns(ragged_rows, self.width), keys)
            order = np.argsort(np.concatenate([regular_indices, ragged_indices]))
            rows = pa.concat_tables([rows, padded_rows]).take(from_numpy(order))
        if self.has_overflow:
            last_index = len(self.names) - 1
            joined = pc.binary_join_element_wise(
                *rows.columns[last_index:], build_text_scalar(separator)
            )
            rows = rows.set_column(last_index, keys[last_index], pc.utf8_rtrim(joined, separator))
        return rows.select(range(len(self.names)))

    def _reject_extra_cells(self, rows: pa.Table, ragged_rows: Sequence[list[str]]) -> None:
        """Raise `InputError` if a row has a non-empty cell after the last column."""
        max_width = self.width if self.has_overflow else len(self.names)
        are_extra_columns_empty = all(
            is_empty(trim_text(column)).all() for column in rows.columns[max_width:]
        )
        if are_extra_columns_empty and not any(
            "".join(row[max_width:]).strip() for row in ragged_rows
        ):
            return
        line_number, cells = next(
            (number, cells) for number, cells in self._iterate_body_rows() if any(cells[max_width:])
        )
        raise InputError(
            f"{self.text.source.name}, line {line_number}: {len(cells)} cells where the table has "
            f"{max_width}; write one link a row, and quote a cell that holds the delimiter"
        )
