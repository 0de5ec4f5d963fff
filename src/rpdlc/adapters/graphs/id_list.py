"""Reader of node lists: a file or table with an id in each row, or any iterable of ids."""

import os
import re
from collections.abc import Iterable
from typing import Any

import attrs
import numpy as np

from rpdlc.adapters.files.formats import Format, detect_format
from rpdlc.adapters.files.formula_escaping import unescape_formulas
from rpdlc.adapters.files.source import Source, open_source
from rpdlc.adapters.files.text import read_head
from rpdlc.adapters.graphs.frame_keys import convert_keyed_frame
from rpdlc.adapters.tabular import cells, vocabulary
from rpdlc.adapters.tabular.object_columns import convert_column, is_instance, unwrap_tensor
from rpdlc.adapters.tabular.readers import read_table
from rpdlc.adapters.tabular.table import Table, wrap_arrow_table
from rpdlc.adapters.tabular.table_objects import (
    convert_named_table,
    is_pyg_data,
    is_record_list,
    is_table,
)
from rpdlc.adapters.tabular.text.blocks import DelimitedText
from rpdlc.adapters.tabular.text.dialect import Dialect
from rpdlc.adapters.tabular.text.layout import Layout
from rpdlc.adapters.tabular.text.rows import read_text_table
from rpdlc.domain.compute.columns import Column, build_text_column
from rpdlc.domain.errors import InputError
from rpdlc.domain.graph.id_types import TEXT, IdList, get_number_type
from rpdlc.domain.graph.ids import UNKNOWN, NodeIds
from rpdlc.domain.read_options import ReadOptions

_SINGLE_COLUMN_DIALECT = Dialect("\x1f")
"""Its delimiter, the ASCII unit separator, does not occur in ids, so each line is one cell."""
_SAMPLE_LINE_COUNT = 200
_DELIMITER_PATTERN = r"[,;|\t]"


def read_ids(data: Any, name: str, options: ReadOptions, ids: NodeIds) -> IdList:
    """Read a list of node ids.

    Parameters
    ----------
    data : path-like, id, iterable or table
        An `os.PathLike` is a file, and a `str` is a single id.
    name : str
        The name of in-memory `data` in error messages.
    options : ReadOptions
    ids : NodeIds
        The graph's ids, which identify the id column of a table.
    """
    if isinstance(data, os.PathLike):
        with open_source(os.fspath(data)) as source:
            table = _read_id_file(source, options, ids)
            column = table.read_all()[_select_id_column(table, ids)]
            text = cells.as_ids(column, table.locate_row)
            return IdList(table.name, text, get_number_type(column.type))
    column = _convert_ids(unwrap_tensor(data), name, ids)
    text = cells.as_ids(column, lambda row: f"{name}, id {row + 1}")
    return IdList(name, text, get_number_type(column.type) or TEXT)


def _convert_ids(data: Any, name: str, ids: NodeIds) -> Column:
    """Return the ids in `data`: one id, a flat collection, a table or an iterable of records."""
    if not is_table(data):
        if is_pyg_data(data) or getattr(data, "ndim", 1) > 1:
            shape = f" of shape {data.shape}" if hasattr(data, "shape") else ""
            raise InputError(
                f"{name}: expected a flat list of ids, got {type(data).__name__}{shape}"
            )
        if isinstance(data, str | bytes) or not isinstance(data, Iterable):
            data = [data]
        elif not hasattr(data, "dtype") and not hasattr(data, "type"):  # not an array or a series
            data = [_unwrap_single_value(row) for row in data]
        if not is_record_list(data):
            return convert_column(data, name, holds_ids=True)
    if is_instance(data, "pandas", "DataFrame"):
        rows = convert_keyed_frame(data, name, ids, allows_duplicates=True)
    else:
        rows = convert_named_table(data, name)
    return rows[_select_id_column(wrap_arrow_table(name, rows), ids)]


def _unwrap_single_value(row: Any) -> Any:
    """Return the value of a one-column row, as from `cursor.fetchall()`, or else `row` itself."""
    return row[0] if isinstance(row, tuple | list) and len(row) == 1 else row


def _read_id_file(source: Source, options: ReadOptions, ids: NodeIds) -> Table:
    """Read `source` as a table, or as one id per line, which may contain spaces and commas."""
    if detect_format(source, options) is Format.TEXT:
        head = read_head(source, options).splitlines()[:_SAMPLE_LINE_COUNT]
        lines = [line.strip().strip('"') for line in head if not line.startswith(("# ", "% "))]
        has_id_line = (ids.find(unescape_formulas(build_text_column(lines))) != UNKNOWN).any()
        if has_id_line or not any(re.search(_DELIMITER_PATTERN, line) for line in lines):
            return _read_single_column(source, options, ids)
        first_row = re.split(_DELIMITER_PATTERN, next(filter(None, lines)))
        has_header = not any(cell.strip(' "') in ids for cell in first_row)
        options = attrs.evolve(options, header=has_header)
    return read_table(source, options, ids.__contains__)


def _read_single_column(source: Source, options: ReadOptions, ids: NodeIds) -> Table:
    """Read each line of `source` as one cell, and detect whether the first is a header."""
    text = DelimitedText(source, options, _SINGLE_COLUMN_DIALECT, is_id=ids.__contains__)
    rows = text.read_first_rows()
    values = [row[0] for _, row in rows]
    if rows and _is_header(values[0], values[1:], ids):
        return read_text_table(text, Layout(0, rows[0][1], rows[1:]))
    return read_text_table(text, Layout(0, None, rows))


def _is_header(first_value: str, later_values: list[str], ids: NodeIds) -> bool:
    """Return whether `first_value` is no id, and is a known column name or text above numbers."""
    if first_value in ids:
        return False
    if vocabulary.is_entity_name(first_value) or vocabulary.is_common_column_name(first_value):
        return True
    return vocabulary.are_all_numbers(later_values) and not vocabulary.is_number(first_value)


def _select_id_column(table: Table, ids: NodeIds) -> int:
    """Return the column named id or node, or else the only one that holds the graph's `ids`."""
    if (named_column := vocabulary.find_node_id_column(table.names)) is not None:
        return named_column
    columns = vocabulary.list_non_row_number_columns(table.names)
    match_counts = {
        column: np.count_nonzero(ids.find(cells.as_trimmed_text(table.sample[column])) != UNKNOWN)
        for column in columns
    }
    if not any(match_counts.values()):
        return columns[0] if columns else 0
    max_count = max(match_counts.values())
    matching = [column for column in columns if 2 * match_counts[column] > max_count]
    entity_columns = [
        column for column in matching if vocabulary.is_entity_name(table.names[column])
    ]
    candidates = entity_columns or matching
    if len(candidates) > 1:
        raise InputError(
            f"{table.name}: which of {table.describe_columns(candidates)} holds the ids? "
            "Call that column id, or leave the others out"
        )
    return candidates[0]
