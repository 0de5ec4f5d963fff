"""Conversion of Arrow columns to text or ids, and vectorized predicates on their cells."""

from collections.abc import Callable, Sequence
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rpdlc.domain.compute.arrays import BoolArray, find_first_true
from rpdlc.domain.compute.columns import (
    Column,
    build_text_column,
    build_text_scalar,
    from_numpy,
    get_chunks,
    take_arrow_rows,
    to_float64,
    to_numpy,
)
from rpdlc.domain.errors import InputError
from rpdlc.domain.graph.id_normalization import contains_any_byte as contains_any_byte
from rpdlc.domain.graph.id_normalization import get_string_bytes, get_string_offsets

RowLocator = Callable[[int], str]
"""Maps a 0-based row index to its location in an error message, such as "a.csv, line 3"."""

_SIGNIFICAND_BITS = {16: 11, 32: 24, 64: 53}
"""The precision of each floating-point type, by bit width."""


def trim_text(text: Column) -> Column:
    """Return `text` without leading and trailing Unicode whitespace in its cells."""
    # As signed bytes, ASCII whitespace and all non-ASCII bytes are less than "!".
    if all(
        np.frombuffer(buffer, np.int8).min(initial=127) > ord(" ")
        for buffer in get_string_bytes(text)
    ):
        return text
    return pc.utf8_trim_whitespace(text)


def as_text(column: Column) -> Column:
    """Return `column` as strings. Bytes that are not printable UTF-8 become hexadecimal digits."""
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    is_binary = "binary" in str(column.type) or isinstance(column.type, pa.BaseExtensionType)
    if not (is_binary or pa.types.is_nested(column.type) or pa.types.is_interval(column.type)):
        text = column.cast(pa.string())
        # Arrow formats some decimals in scientific notation.
        if not (pa.types.is_decimal(column.type) and contains_any_byte(text, b"E")):
            return text
    return build_text_column([format_cell(cell) for cell in column.to_pylist()])


def format_cell(cell: object) -> str:
    """Return the text of a Python value: '' for None, and hexadecimal for unprintable bytes."""
    if cell is None:
        return ""
    if isinstance(cell, bytes):
        text = cell.decode(errors="surrogateescape")
        return text if text.isprintable() else cell.hex()
    return format(cell, "f") if isinstance(cell, Decimal) else str(cell)


def fill_nulls_with_empty(text: Column) -> Column:
    """Return `text` with '' for each null."""
    return pc.coalesce(text, build_text_scalar("")) if text.null_count else text


def as_trimmed_text(column: Column) -> Column:
    """Return `column` as trimmed strings, with '' for each null."""
    return trim_text(fill_nulls_with_empty(as_text(column)))


def as_ids(column: Column, locate_row: RowLocator) -> Column:
    """Return `column` as trimmed id strings, with '' for a missing value.

    An integral float or decimal loses its fractional part. Raises `InputError` for a float that is
    too large to represent an integer exactly.
    """
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if pa.types.is_decimal(column.type):
        column = pc.replace_substring_regex(as_text(column), r"\.0+$", "")
    elif pa.types.is_floating(column.type):
        values = to_float64(column)
        exact_integer_limit = 2.0 ** _SIGNIFICAND_BITS[column.type.bit_width]
        if (row := find_first_true(np.abs(values) >= exact_integer_limit)) is not None:
            raise InputError(
                f"{locate_row(row)}: the id {values[row]:.0f} is stored as a float, which may "
                "have lost its last digits; store ids as text or integers"
            )
        is_integer = values == np.floor(values)
        integers = from_numpy(np.where(is_integer, values, 0).astype(np.int64), is_integer)
        column = pc.coalesce(as_text(integers), as_text(from_numpy(values, ~np.isnan(values))))
    return as_trimmed_text(column)


def is_empty(text: Column) -> BoolArray:
    """Return a mask of the cells of length 0."""
    masks = (offsets[1:] == offsets[:-1] for offsets in map(get_string_offsets, get_chunks(text)))
    return np.concatenate([np.empty(0, np.bool_), *masks])


def is_in(text: Column, values: Sequence[str]) -> BoolArray:
    """Return a mask of the cells that equal one of `values`."""
    return to_numpy(pc.is_in(text, build_text_column(values)))


def match_pattern(text: Column, pattern: str) -> BoolArray:
    """Return a mask of the cells that fully match the RE2 `pattern`."""
    return to_numpy(pc.match_substring_regex(text, f"^(?:{pattern})$"))


def filter_rows(rows: pa.Table | Column, mask: BoolArray) -> pa.Table | Column:
    """Return the `rows` where `mask` is true, without a copy if it is true for all."""
    return rows if mask.all() else take_arrow_rows(rows, np.flatnonzero(mask))


def require_valid_cells(
    is_valid: BoolArray, column: Column, locate_row: RowLocator, message: str
) -> None:
    """Raise `InputError` for the first invalid cell, as "<location>: <value> <message>"."""
    if (row := find_first_true(~is_valid)) is not None:
        value = as_trimmed_text(column[row : row + 1])[0].as_py()
        raise InputError(f"{locate_row(row)}: {value!r} {message}")
