"""Normalization of the endpoint ids of edges, and detection of missing or rounded ids."""

import numpy as np
import pyarrow.compute as pc

from rpdlc.adapters.tabular import cells, vocabulary
from rpdlc.adapters.tabular.cells import RowLocator, match_pattern
from rpdlc.domain.compute.arrays import find_first_true
from rpdlc.domain.compute.columns import Column, get_chunks, to_numpy
from rpdlc.domain.errors import InputError
from rpdlc.domain.graph.id_normalization import (
    SCIENTIFIC_NOTATION_PATTERN,
    get_string_bytes,
    get_string_offsets,
    normalize_integers,
    normalize_unicode,
)

_MISSING_ID_PATTERN = (
    r"(?i)na|nan|nat|n/a|<na>|null|none|nil|\\N|-?inf|[-?.]|#[a-z/0]+[!?]?|(grand )?total"
)
"""Null markers, spreadsheet errors and summary row labels. They are invalid among numeric ids."""
_INEXACT_FLOAT_PATTERN = r"-?\d{17,}[.,]0+|9\d{15}[.,]0+"
"""Integers of about 2**53 or more that were formatted as floats."""
_MISSING_ID_MESSAGE = "is no id among numbers; fill in the id, or remove the row"
_ROUNDED_ID_MESSAGE = (
    "is an id that a spreadsheet or a float has rounded; export the ids again, as text"
)


def parse_edge_ids(columns: list[Column], locate_row: RowLocator) -> list[Column]:
    """Return `columns` as normalized id strings, with '' for a missing value.

    Raises `InputError` for a rounded id, and for a null marker such as NA among numeric ids.
    """
    id_columns = [normalize_unicode(cells.as_ids(column, locate_row)) for column in columns]
    # If 1.5 is an id, then 2.0 is an id too, and differs from 2.
    if any(map(_has_fractional_ids, id_columns)):
        return id_columns
    return [_normalize_numeric_ids(ids, locate_row) for ids in id_columns]


def require_both_ids(sources: Column, targets: Column, locate_row: RowLocator, noun: str) -> None:
    """Raise `InputError` for the first row with an empty id. `noun` is "link" or "pair"."""
    if (row := find_first_true(cells.is_empty(sources) | cells.is_empty(targets))) is not None:
        raise InputError(f"{locate_row(row)}: a {noun} needs two ids, and one is missing")


def _has_fractional_ids(ids: Column) -> bool:
    return (
        cells.contains_any_byte(ids, b".,")
        and _is_numeric_column(ids)
        and bool(match_pattern(ids, r"\d+[.,]\d*[1-9]\d*").any())
    )


def _is_numeric_column(ids: Column) -> bool:
    """Return whether `ids` has numbers, and otherwise only empty cells and null markers."""
    pattern = f"|{vocabulary.NUMBER_PATTERN}|{_MISSING_ID_PATTERN}"
    return bool(
        match_pattern(ids[:100], pattern).all()  # an early exit for most text columns
        and match_pattern(ids, pattern).all()
        and match_pattern(ids[:10_000], vocabulary.NUMBER_PATTERN).any()
    )


def _has_significant_leading_zeros(ids: Column) -> bool:
    """Return whether two `ids` differ only in leading zeros, as 007 and 7 do."""
    distinct_ids = pc.unique(ids)
    return len(pc.unique(pc.utf8_ltrim(distinct_ids, "0"))) < len(distinct_ids)


def _has_only_digits(ids: Column) -> bool:
    buffers = (np.frombuffer(buffer, np.uint8) for buffer in get_string_bytes(ids))
    zero, nine = ord("0"), ord("9")
    return all(
        zero <= data.min(initial=zero) and data.max(initial=zero) <= nine for data in buffers
    )


def _normalize_numeric_ids(ids: Column, locate_row: RowLocator) -> Column:
    """Rewrite ids such as 2.0 as integers in a numeric column. Reject missing and rounded ids."""
    if not _has_only_digits(ids):
        if _is_numeric_column(ids):
            is_missing = match_pattern(ids, _MISSING_ID_PATTERN)
            # A column with both 007 and 7 was never stored as numbers, so NA is a valid id in it.
            if is_missing.any() and not _has_significant_leading_zeros(ids):
                cells.require_valid_cells(~is_missing, ids, locate_row, _MISSING_ID_MESSAGE)
            is_inexact = match_pattern(ids, _INEXACT_FLOAT_PATTERN)
            cells.require_valid_cells(~is_inexact, ids, locate_row, _ROUNDED_ID_MESSAGE)
            ids = normalize_integers(ids)
        if cells.contains_any_byte(ids, b"+"):
            has_exponent = match_pattern(ids, SCIENTIFIC_NOTATION_PATTERN)
            cells.require_valid_cells(~has_exponent, ids, locate_row, _ROUNDED_ID_MESSAGE)
    _reject_zero_filled_ids(ids, locate_row)
    return ids


def _reject_zero_filled_ids(ids: Column, locate_row: RowLocator) -> None:
    """Raise `InputError` if all long ids have zeros after digit 15, as a spreadsheet writes."""
    max_length = max(
        (np.diff(get_string_offsets(chunk)).max(initial=0) for chunk in get_chunks(ids)), default=0
    )
    if max_length > 16 and match_pattern(ids[:100], r"\d+").any():
        is_long = to_numpy(pc.binary_length(ids)) > 16
        is_zero_filled = match_pattern(ids, r"\d{15}00+")
        if (is_zero_filled == is_long).all() and len(
            pc.unique(cells.filter_rows(ids, is_long))
        ) > 2:
            cells.require_valid_cells(~is_long, ids, locate_row, _ROUNDED_ID_MESSAGE)
