"""A `Table` of string columns over JSON Lines, or over a JSON array of rows."""

import json
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any

import attrs
import pyarrow as pa

from rpdlc.adapters.files.formats import Format
from rpdlc.adapters.files.source import Source
from rpdlc.adapters.files.text import open_text, read_text
from rpdlc.adapters.tabular.table import Table, build_typed_table, generate_column_names
from rpdlc.domain import limits
from rpdlc.domain.compute.columns import build_text_column
from rpdlc.domain.errors import InputError, require_within_limit
from rpdlc.domain.read_options import ReadOptions

# Numbers stay text, so that no id is rounded to a float.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str)
_MAX_CHUNK_ROWS = 2**16


def parse_json(text: str, name: str, first_line: int = 1) -> Any:
    """Parse `text`, with numbers as strings. `name` and `first_line` locate it in errors."""
    try:
        return _DECODER.decode(text)
    except json.JSONDecodeError as error:
        line = first_line + error.lineno - 1
        raise InputError(f"{name}, line {line}: not valid JSON: {error.msg}") from error
    except RecursionError as error:
        raise InputError(f"{name}: the JSON is nested too deeply") from error


def format_json_value(value: object) -> str:
    """Return a parsed JSON `value` as the text of a cell, with '' for null."""
    if isinstance(value, str):
        return value
    return "" if value is None else json.dumps(value, ensure_ascii=False)


def read_json_table(source: Source, options: ReadOptions, file_format: Format) -> Table:
    """Return the table in `source`. Each row is an object, or an array of unnamed values."""
    if file_format is Format.JSON_ARRAY:
        rows = parse_json(read_text(source, options), source.name)
        return _build_table(source.name, lambda: enumerate(rows, 1), "row")

    def iterate_lines() -> Iterator[tuple[int, Any]]:
        with open_text(source, options) as stream:
            for line_number, line in enumerate(stream, 1):
                if content := line.strip("\ufeff \t\r\n"):
                    yield line_number, parse_json(content, source.name, line_number)

    return _build_table(source.name, iterate_lines, "line")


def _build_table(
    name: str, enumerate_rows: Callable[[], Iterable[tuple[int, Any]]], unit: str
) -> Table:
    """Return a table of the (number, row) pairs from `enumerate_rows`.

    `unit` is what the numbers count in error messages: "line" or "row".
    """

    def iterate_records() -> Iterator[dict[str, Any]]:
        for number, row in enumerate_rows():
            if isinstance(row, dict):
                yield row
            elif isinstance(row, list):
                yield dict(zip(generate_column_names(len(row)), row, strict=True))
            else:
                raise InputError(f"{name}, {unit} {number}: a row is a JSON object or array")

    # A key may first occur in any row.
    keys = dict.fromkeys(key for record in iterate_records() for key in record)
    names = list(keys) or generate_column_names(2)
    require_within_limit(len(names), limits.MAX_COLUMNS, f"{name}: columns")
    schema = pa.schema([(key, pa.string()) for key in build_text_column(names).to_pylist()])

    def iterate_chunks(row_count: int) -> Iterator[pa.Table]:
        records = iterate_records()
        while chunk := list(islice(records, min(row_count, _MAX_CHUNK_ROWS))):
            columns = [
                build_text_column([format_json_value(record.get(key)) for record in chunk])
                for key in names
            ]
            yield pa.Table.from_arrays(columns, schema=schema)

    def locate_row(row_index: int) -> str:
        number, _ = next(islice(enumerate_rows(), int(row_index), None))
        return f"{name}, {unit} {number}"

    table = build_typed_table(name, schema, iterate_chunks)
    has_header = names != generate_column_names(len(names))
    return attrs.evolve(table, locate_row=locate_row, has_header=has_header)
