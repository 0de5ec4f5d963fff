"""Parsing of numbers, edge weights and labels in the formats of different locales."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rpdlc.adapters.tabular.cells import (
    RowLocator,
    as_trimmed_text,
    contains_any_byte,
    filter_rows,
    is_in,
    match_pattern,
    require_valid_cells,
)
from rpdlc.adapters.tabular.vocabulary import MISSING
from rpdlc.domain.compute.arrays import BoolArray, Float64Array, find_first_true
from rpdlc.domain.compute.columns import Column, build_text_scalar, to_float64
from rpdlc.domain.graph.attribute_columns import NUMBER_PATTERN

_TRUE_VALUES = ("1", "1.0", "1,0", "true", "yes")
_FALSE_VALUES = ("0", "0.0", "0,0", "false", "no")
_MAGNITUDE_PATTERN = r"\p{Sc}?[.,]?\d[\d.,'\pZ]*(?:e[-+]?\d+)?[%\p{Sc}]?"
_NEGATIVE_PATTERN = rf"[-−–]{_MAGNITUDE_PATTERN}|\({_MAGNITUDE_PATTERN}\)|{_MAGNITUDE_PATTERN}-"
_SAMPLE_SIZE = 2000


def _as_lowercase_text(column: Column) -> Column:
    return pc.utf8_lower(as_trimmed_text(column))


def parse_numbers(column: Column) -> Float64Array:
    """Parse numbers with a decimal point or comma. Any other cell becomes NaN."""
    text = normalize_number_format(as_trimmed_text(column))
    is_number = pc.match_substring_regex(text, f"^{NUMBER_PATTERN}$")
    return to_float64(pc.if_else(is_number, text, build_text_scalar("nan")))


def normalize_number_format(text: Column) -> Column:
    """Return `text` with decimal points, and without thousands separators."""
    if contains_any_byte(text, " '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}".encode()):  # 1 250,5
        text = pc.replace_substring_regex(text, r"[\pZ'](\d{3})\b", r"\1")
    return _normalize_commas(text)


def parse_weights(column: Column, locate_row: RowLocator) -> Float64Array:
    """Parse edge weights, with 1 for a missing value. Raises `InputError` for an invalid one.

    A negative weight may have a spreadsheet's notation: −5, (5) or 5-.
    """
    values = parse_numbers(column)
    if not np.isfinite(values).all():
        text = pc.utf8_normalize(_as_lowercase_text(column), "NFKC")
        signed = pc.replace_substring_regex(text, r"^(?:[−–](.+)|\((.+)\)|(.+)-)$", r"-\1\2\3")
        values = np.where(is_in(text, MISSING), 1, parse_numbers(signed))
        require_valid_cells(
            np.isfinite(values), column, locate_row, "is not a weight such as 1234.5"
        )
    return values


def _normalize_commas(text: Column) -> Column:
    """Remove thousands commas, or replace decimal commas with points.

    One unambiguous cell determines the convention of the column. Without one, `text` is unchanged.
    """

    def has_match(pattern: str) -> bool:
        return bool(pc.any(pc.match_substring_regex(text, pattern)).as_py())

    if not contains_any_byte(text, b","):
        return text
    if has_match(r",\d{3}[.,]"):  # 1,234.5
        return pc.replace_substring(text, ",", "")
    if has_match(r"\.\d{3},"):  # 1.234,5
        return pc.replace_substring(
            pc.replace_substring_regex(text, r"\.(\d{3})\b", r"\1"), ",", "."
        )
    if has_match(r"^-?0?,|\d{4},|,(\d{0,2}|\d{4,})$"):  # 0,125 or 1234,5 or 1,5
        return pc.replace_substring(text, ",", ".")
    return text


def parse_booleans(column: Column) -> tuple[BoolArray, BoolArray, BoolArray]:
    """Return masks of the true, the false and the missing cells."""
    text = _as_lowercase_text(column)
    return is_in(text, _TRUE_VALUES), is_in(text, _FALSE_VALUES), is_in(text, MISSING)


def parse_labels(column: Column, locate_row: RowLocator, allow_missing: bool = False) -> BoolArray:
    """Parse binary labels. With `allow_missing`, a missing label is positive, not an error."""
    is_true, is_false, is_missing = parse_booleans(column)
    is_positive: BoolArray = is_true | (is_missing & allow_missing)
    require_valid_cells(
        is_positive | is_false,
        column,
        locate_row,
        "is not a label: use 1 for a link and 0 for none",
    )
    return is_positive


def measure_numeric_fraction(column: Column) -> float:
    """Return the fraction of a column's values that look like numbers, from a sample."""
    if pa.types.is_nested(column.type) or pa.types.is_temporal(column.type):
        return 0
    for step in (len(column) // _SAMPLE_SIZE + 1, 1):  # a sparse column needs all its rows
        text = pc.utf8_normalize(_as_lowercase_text(column[::step]), "NFKC")
        text = filter_rows(text, ~is_in(text, MISSING))
        if len(text):
            return float(
                match_pattern(text, rf"\+?{_MAGNITUDE_PATTERN}|{_NEGATIVE_PATTERN}").mean()
            )
    return 0


def find_negative_number(column: Column) -> int | None:
    """Return the first row with a negative number, if at least half of the values are numbers."""
    if measure_numeric_fraction(column) < 0.5:
        return None
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        return find_first_true(to_float64(column) < 0)
    text = as_trimmed_text(column)
    if not contains_any_byte(text, b"-(\xe2\xef"):  # 0xE2 and 0xEF start Unicode minus signs
        return None
    text = pc.utf8_normalize(pc.utf8_lower(text), "NFKC")
    is_nonzero = match_pattern(text, r"[^e]*[1-9].*")
    return find_first_true(match_pattern(text, _NEGATIVE_PATTERN) & is_nonzero)
