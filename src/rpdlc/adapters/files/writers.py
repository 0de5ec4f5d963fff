"""Writing of tables as CSV, TSV or Parquet."""

import gzip
from collections.abc import Iterable
from io import BufferedIOBase
from pathlib import Path
from typing import IO

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.csv import WriteOptions, write_csv

from rpdlc.adapters.files.atomic import replace_atomically
from rpdlc.adapters.files.formula_escaping import escape_formulas
from rpdlc.adapters.tabular import cells
from rpdlc.domain.compute.arrays import Float64Array
from rpdlc.domain.compute.columns import (
    Column,
    build_text_column,
    build_text_scalar,
    from_numpy,
    to_float64,
)
from rpdlc.domain.compute.parallel import (
    consume_in_background,
    get_thread_count,
    map_streaming,
    split_into_slices,
)
from rpdlc.domain.errors import InputError
from rpdlc.domain.graph.id_normalization import get_string_bytes

_DELIMITERS = {".csv": ",", ".txt": ",", "": ",", ".tsv": "\t", ".tab": "\t"}
_SPECIAL_BYTES = b'",;\t\r\n#%'
"""A cell that contains none of these needs no quotes."""
_PARQUET_SUFFIXES = (".parquet", ".pq")


def check_table_path(path: Path) -> None:
    """Raise `InputError` if `path` is a directory, or its suffix is not a table format's."""
    is_text = Path(path.name.lower().removesuffix(".gz")).suffix in _DELIMITERS
    is_parquet = path.suffix.lower() in _PARQUET_SUFFIXES
    if path.is_dir() or not (is_text or is_parquet):
        raise InputError(f"cannot write {path}: name a .csv, .tsv or .parquet file")


def write_table(batches: Iterable[pa.Table], path: Path) -> None:
    """Write one or more `batches` to `path` atomically, in the format that its suffix names."""
    check_table_path(path)
    name = path.name.lower()
    with replace_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        if name.endswith(_PARQUET_SUFFIXES):
            _write_parquet(batches, file)
        elif name.endswith(".gz"):
            with gzip.GzipFile("", "wb", compresslevel=4, fileobj=file) as gzip_file:
                write_text(batches, gzip_file, _DELIMITERS[Path(name.removesuffix(".gz")).suffix])
        else:
            write_text(batches, file, _DELIMITERS[Path(name).suffix])


def _write_parquet(batches: Iterable[pa.Table], file: IO[bytes]) -> None:
    import pyarrow.parquet as pq

    batch_iterator = iter(batches)
    first_batch = next(batch_iterator)
    with pq.ParquetWriter(file, first_batch.schema, use_dictionary=["status"]) as writer:
        writer.write_table(first_batch)
        del first_batch  # release its memory before the next batch is computed
        consume_in_background(writer.write_table, batch_iterator)


def write_text(
    batches: Iterable[pa.Table], file: IO[bytes] | BufferedIOBase, delimiter: str = ","
) -> None:
    """Write `batches` to `file` as delimited UTF-8 text, with a header line."""

    def write_batch(indexed_batch: tuple[int, pa.Table]) -> None:
        batch_index, batch = indexed_batch
        if batch_index == 0:
            header = [build_text_column([name]) for name in batch.column_names]
            file.writelines(_format_lines(header, delimiter))
        chunk_size = min(max(len(batch) // get_thread_count() + 1, 2**11), 2**16)
        chunks = [batch[rows].columns for rows in split_into_slices(len(batch), chunk_size)]
        for buffers in map_streaming(lambda columns: _format_lines(columns, delimiter), chunks):
            file.writelines(buffers)

    consume_in_background(write_batch, enumerate(batches))


def _format_lines(columns: list[Column], delimiter: str) -> list[pa.Buffer]:
    """Return the rows of `columns` as buffers of delimited lines."""
    text_columns = [_format_cells(column) for column in columns]
    if not any(cells.contains_any_byte(text, _SPECIAL_BYTES) for text in text_columns):
        table = pa.table(text_columns, [""] * len(text_columns))
        sink = pa.BufferOutputStream()
        options = WriteOptions(include_header=False, delimiter=delimiter, quoting_style="none")
        write_csv(table, sink, options)
        return [sink.getvalue()]
    # Arrow's writer quotes every string or none, so minimal quoting needs a join.
    terminators = [delimiter] * (len(columns) - 1) + ["\n"]
    parts = []
    for text, terminator in zip(text_columns, terminators, strict=True):
        parts += [_quote_cells(text), build_text_scalar(terminator)]
    lines = pc.binary_join_element_wise(*parts, build_text_scalar(""), null_handling="replace")
    return list(get_string_bytes(lines))


def _format_cells(column: Column) -> Column:
    """Return `column` as strings, with spreadsheet formulas escaped."""
    if column.type == pa.float64():
        values = to_float64(column)
        if not np.isinf(values).any():
            return _format_floats(values)
    text = cells.as_text(column)
    is_number = pa.types.is_floating(column.type) or pa.types.is_integer(column.type)
    return text if is_number else escape_formulas(text)


def _quote_cells(text: Column) -> Column:
    """Return `text` with quotes around the cells that a reader could misparse.

    Some spreadsheets split at a semicolon or a tab, and a leading # or % would start a comment.
    """
    if not cells.contains_any_byte(text, _SPECIAL_BYTES):
        return text
    needs_quotes = pc.match_substring_regex(text, '[",;\t\r\n]|^[#%]')
    quote = build_text_scalar('"')
    quoted = pc.binary_join_element_wise(
        quote, pc.replace_substring(text, '"', '""'), quote, build_text_scalar("")
    )
    return pc.if_else(needs_quotes, quoted, text)


def _format_floats(values: Float64Array) -> Column:
    """Return the shortest string that round-trips each finite value, and null for NaN.

    The strings are slices of orjson's output, since Arrow's cast takes three times as long.
    """
    json_array = orjson.dumps(values, option=orjson.OPT_SERIALIZE_NUMPY)
    commas = np.flatnonzero(np.frombuffer(json_array, np.uint8) == ord(","))
    # The strings at even indices are the numbers, and those at odd indices are the separators.
    offsets = np.empty(2 * len(commas) + 2, np.int32)
    offsets[0] = len("[")
    offsets[1:-1:2] = commas
    offsets[2::2] = commas + 1
    offsets[-1] = len(json_array) - len("]")
    number_ends = offsets[1::2]
    number_ends[(values == np.rint(values)) & (np.abs(values) < 1e16)] -= len(".0")
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(json_array)]
    strings = pa.Array.from_buffers(pa.string(), len(offsets) - 1, buffers)
    return strings.take(from_numpy(2 * np.arange(len(values)), ~np.isnan(values)))
