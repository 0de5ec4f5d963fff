"""Conversion of node table columns to the text and vector columns of `Graph.attributes`."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rpdlc.adapters.tabular import cells, vocabulary
from rpdlc.adapters.tabular.times import rewrite_year_first
from rpdlc.adapters.tabular.weights_and_labels import normalize_number_format
from rpdlc.domain.compute.arrays import Array, BoolArray, find_first_true
from rpdlc.domain.compute.columns import Column, from_numpy, get_chunks, to_float64, to_numpy
from rpdlc.domain.errors import InputError
from rpdlc.domain.graph.attribute_columns import (
    NUMBER_PATTERN,
    build_vector_column,
    has_value,
    is_text,
    mark_as_quantity,
    parse_numbers,
)
from rpdlc.domain.read_options import YEAR_LAST_PATTERN, ReadOptions

_NUMBERED_NAME_PATTERN = re.compile(r"(.*?)\d+")
_MIN_BUNDLED_COLUMNS = 16
_MIN_MATCH_FRACTION = 0.95
"""A column is numeric, or holds dates, if more than this fraction of its sample does."""
_LIST_TYPES = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)


def to_attribute_column(name: str, column: Column, locate_row: cells.RowLocator) -> pa.Array:
    """Convert the `column` of attribute `name` to text or vectors.

    Lists of numbers with equal lengths become vectors. Other lists become tags, joined by "; ".
    """
    chunks = get_chunks(column)
    values = (
        chunks[0] if len(chunks) == 1 else pa.concat_arrays([pa.nulls(0, column.type), *chunks])
    )
    if pa.types.is_map(values.type) and values.type == pa.map_(pa.int32(), pa.float32()):
        return values  # already a column of sparse vectors
    if pa.types.is_floating(values.type):
        # `as_ids` rejects floats that may have been rounded, but an attribute has no such limit.
        numbers = to_float64(values)
        if (np.abs(numbers) >= 2.0**11).any():
            return cells.as_trimmed_text(from_numpy(numbers, ~np.isnan(numbers)))
    if not isinstance(values.type, _LIST_TYPES):
        values = cells.as_ids(values, locate_row)
        is_present = has_value(values)
        if not is_present.any() or not cells.match_pattern(values[:1000], r"(?s)\[.*\]|").all():
            return _normalize_numbers_and_dates(values, locate_row)
        if not (cells.match_pattern(values, r"(?s)\[.*\]") == is_present).all():
            return values
        values = _parse_list_literals(values)
    return _convert_list_column(name, values, locate_row)


def _convert_list_column(name: str, lists: pa.Array, locate_row: cells.RowLocator) -> pa.Array:
    """Convert `lists` to vectors if they are numeric and equally long, and otherwise to tags."""
    lengths = np.nan_to_num(to_float64(pc.list_value_length(lists))).astype(np.int64)
    is_present = lengths > 0
    items = lists.flatten()
    if is_text(items) and len(items):
        float_pattern = f"{NUMBER_PATTERN}|(?i:nan|-?inf\\w*)"
        if cells.match_pattern(cells.fill_nulls_with_empty(items), float_pattern).all():
            items = from_numpy(parse_numbers(items))
    dimension = int(lengths[is_present.argmax()]) if len(lengths) else 0
    if pa.types.is_floating(items.type) or pa.types.is_integer(items.type):
        numbers = to_float64(items) if items.null_count else to_numpy(items)
        ragged_row = find_first_true(is_present & (lengths != dimension))
        if ragged_row is None and dimension:
            matrix = _scatter_rows(numbers.reshape(-1, dimension), is_present)
            return sanitize_vectors(name, matrix, locate_row, is_present)
        if ragged_row is not None and (numbers % 1 != 0).any():
            raise InputError(
                f"{locate_row(ragged_row)}: {name!r} holds {lengths[ragged_row]} numbers, "
                f"and other rows {dimension}"
            )
    tags = pa.LargeListArray.from_arrays(
        from_numpy(np.append(0, np.cumsum(lengths))), cells.as_ids(items, locate_row)
    )
    return pc.binary_join(tags, "; ")


def _normalize_numbers_and_dates(text: pa.Array, locate_row: cells.RowLocator) -> pa.Array:
    """Rewrite localized numbers and dates in standard notation, as for edge weights and times."""
    sample = cells.filter_rows(text, has_value(text))[:1000]
    sample = cells.filter_rows(sample, ~cells.is_in(pc.utf8_lower(sample), vocabulary.MISSING))
    if not len(sample):
        return text
    if (
        cells.match_pattern(normalize_number_format(sample), NUMBER_PATTERN).mean()
        > _MIN_MATCH_FRACTION
    ):
        return normalize_number_format(text)
    if cells.match_pattern(sample, f"{YEAR_LAST_PATTERN}.*").mean() > _MIN_MATCH_FRACTION:
        with suppress(InputError):  # dates with an ambiguous day and month stay text
            dates = rewrite_year_first(text, locate_row, ReadOptions())
            for _ in ("month", "day"):  # zero-pad one field in each pass
                dates = pc.replace_substring_regex(dates, r"^(\d{4}(?:-\d\d)?)-(\d)\b", r"\1-0\2")
            return dates
    return text


def sanitize_vectors(
    name: str, matrix: Array, locate_row: cells.RowLocator, is_present: BoolArray | None = None
) -> pa.Array:
    """Convert `matrix`, of shape (rows, dimension), to the vector column of attribute `name`.

    A row is missing if it is all NaN or `is_present` is false for it. Any other NaN becomes 0.

    Raises
    ------
    InputError
        If a value is infinite, or a float with a magnitude of 1e18 or more.
    """
    if matrix.dtype.kind == "f" and matrix.itemsize > 2:
        is_finite = np.abs(matrix) < 1e18
    else:
        is_finite = np.isfinite(matrix)
    if is_finite.all():
        mask = None if is_present is None or is_present.all() else is_present
        return build_vector_column(matrix, mask)
    if (row := find_first_true((~is_finite & ~np.isnan(matrix)).sum(1) > 0)) is not None:
        raise InputError(
            f"{locate_row(row)}: {name!r} holds a number that is infinite, or too large"
        )
    has_vector = is_finite.sum(1) > 0
    if is_present is not None:
        has_vector &= is_present
    return build_vector_column(np.nan_to_num(matrix), has_vector)


def bundle_vector_columns(
    columns: Mapping[str, pa.Array], locate_row: cells.RowLocator
) -> dict[str, pa.Array]:
    """Merge each series of 16 or more numeric columns, such as f0, f1, ..., into a vector f*."""
    names_by_prefix: dict[str, list[str]] = {}
    for name, values in columns.items():
        if (match := _NUMBERED_NAME_PATTERN.fullmatch(name)) and is_text(values):
            names_by_prefix.setdefault(match[1], []).append(name)
    result = dict(columns)
    for prefix, names in names_by_prefix.items():
        if len(names) < _MIN_BUNDLED_COLUMNS:
            continue
        numeric_columns = {}  # a table without a header may have a text column in the series
        for name in sorted(names, key=lambda name: int(name[len(prefix) :])):
            numbers = parse_numbers(columns[name]).astype(np.float32)
            non_numbers = cells.filter_rows(columns[name], np.isnan(numbers))
            if cells.is_in(pc.utf8_lower(non_numbers), vocabulary.MISSING).all():
                numeric_columns[name] = numbers
        if len(numeric_columns) >= _MIN_BUNDLED_COLUMNS:
            result = {
                name: values for name, values in result.items() if name not in numeric_columns
            }
            matrix = np.stack([*numeric_columns.values()], 1)
            result[f"{prefix}*"] = sanitize_vectors(f"{prefix}*", matrix, locate_row)
    return result


def select_attributes(
    columns: Mapping[str, pa.Array], requested: Sequence[str]
) -> dict[str, pa.Array]:
    """Return the `requested` columns, matching their names exactly or else case-insensitively.

    The columns are marked as quantities, so that distinct integers are not treated as keys.
    """
    lookup = {name.casefold(): name for name in columns} | {name: name for name in columns}
    names = [lookup.get(name) or lookup.get(name.casefold()) for name in requested]
    if None in names:
        unknown_name = requested[names.index(None)]
        available = f"only {list(columns)[:12]}" if columns else "nor any other"
        raise InputError(f"`attributes`: the nodes have no attribute {unknown_name!r}, {available}")
    return {name: mark_as_quantity(values) for name, values in columns.items() if name in names}


def _parse_list_literals(text: pa.Array) -> pa.Array:
    """Parse cells such as [0.5, 1] or ["go", "chess"], as JSON, Python and NumPy write lists."""
    content = pc.utf8_trim_whitespace(pc.utf8_slice_codeunits(text, 1, -1))
    is_quoted = cells.contains_any_byte(content, b"\"'")
    separator_pattern = r"""["']\s*,?\s*["']""" if is_quoted else r"\s*,\s*|\s+"
    lists = pc.split_pattern_regex(content, separator_pattern)
    items = pc.utf8_trim(lists.flatten(), "\"'")
    is_nonempty = has_value(items)
    offsets = np.append(0, np.cumsum(is_nonempty))[to_numpy(lists.offsets)]
    return pa.LargeListArray.from_arrays(from_numpy(offsets), cells.filter_rows(items, is_nonempty))


def _scatter_rows(rows: Array, is_present: BoolArray) -> Array:
    """Return a matrix with `rows` where `is_present` is true, and zeros elsewhere."""
    if is_present.all():
        return rows
    matrix = np.zeros((len(is_present), rows.shape[1]), rows.dtype)
    matrix[is_present] = rows
    return matrix
