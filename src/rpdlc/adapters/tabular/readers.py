"""Entry points that read a `Table` from a file in any supported format."""

import re
from collections.abc import Callable, Collection

import attrs

from rpdlc.adapters.files.formats import Format, detect_format
from rpdlc.adapters.files.source import Source
from rpdlc.adapters.files.text import read_head
from rpdlc.adapters.tabular.json_rows import read_json_table
from rpdlc.adapters.tabular.table import Table
from rpdlc.adapters.tabular.text.blocks import DelimitedText
from rpdlc.adapters.tabular.text.dialect import Dialect, detect_dialect
from rpdlc.adapters.tabular.text.layout import LayoutDetector
from rpdlc.adapters.tabular.text.node_layout import detect_node_layout
from rpdlc.adapters.tabular.text.rows import read_text_table
from rpdlc.domain.errors import InputError
from rpdlc.domain.read_options import ReadOptions


def read_table(
    source: Source, options: ReadOptions, is_id: Callable[[str], bool] = lambda _: False
) -> Table:
    """Return the table in `source`. Raises `InputError` for a graph format such as GraphML.

    `is_id` tests whether a cell is an id of the graph, which distinguishes a pair from a header.
    """
    file_format = detect_format(source, options)
    match file_format:
        case Format.PARQUET:
            from rpdlc.adapters.tabular.parquet import read_parquet_table

            return read_parquet_table(source)
        case Format.JSON_LINES | Format.JSON_ARRAY:
            return read_json_table(source, options, file_format)
        case Format.TEXT | Format.XLSX:
            text = attrs.evolve(open_delimited_text(source, options, file_format), is_id=is_id)
            return read_text_table(text, LayoutDetector(text, text.read_first_rows()).detect())
    raise InputError(f"{source.name} is a graph in {file_format.value}, and a table is needed here")


def read_node_table(
    source: Source, options: ReadOptions, is_id: Callable[[str], bool], known_names: Collection[str]
) -> Table:
    """Read a table with a row for each node, with or without a header.

    `is_id` tests whether a cell is an id of the graph, and `known_names` are column names that the
    graph or the options mention. Both are evidence for the delimiter and the header.
    """
    file_format = detect_format(source, options)
    if file_format not in (Format.TEXT, Format.XLSX):
        return read_table(source, options)
    text = attrs.evolve(open_delimited_text(source, options, file_format, is_id), is_id=is_id)
    return read_text_table(text, detect_node_layout(text, known_names))


def open_delimited_text(
    source: Source,
    options: ReadOptions,
    file_format: Format,
    is_node_id: Callable[[str], bool] | None = None,
) -> DelimitedText:
    """Open a text file, or a sheet converted to CSV. `is_node_id` is as in `detect_dialect`."""
    if file_format is Format.XLSX:
        from rpdlc.adapters.tabular.workbook import convert_sheet_to_csv

        sheet, notes = convert_sheet_to_csv(source)
        return DelimitedText(sheet, attrs.evolve(options, encoding=None), Dialect(","), notes=notes)
    head = read_head(source, options)
    leading_comments = re.match(r"\s*(?:[#%][^\r\n]*\s*)*", head)
    comments = leading_comments[0].strip().splitlines() if leading_comments else []
    return DelimitedText(source, options, detect_dialect(head, options, is_node_id), comments)
