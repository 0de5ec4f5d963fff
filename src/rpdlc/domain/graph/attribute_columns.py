"""Node attribute columns: their Arrow representations, and type inference from their values.

A column has one of three Arrow types: string, fixed-size list of floats (rows of a dense matrix),
or map from column index to float (rows of a sparse matrix). A null marks a node that the node
table did not list, and an empty string marks a missing value.
"""

import hashlib
from collections.abc import Mapping
from enum import StrEnum
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rpdlc.domain.compute.arrays import Array, BoolArray, Float64Array
from rpdlc.domain.compute.columns import (
    build_text_column,
    build_text_scalar,
    from_numpy,
    to_float64,
    to_numpy,
)
from rpdlc.domain.graph.ids import compute_text_digest

NUMBER_PATTERN = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
TAG_SEPARATORS = r"\s*[;|,]\s*"
_DATE_PATTERN = r"^\d{4}-(?:0[1-9]|1[0-2])-\d\d(?:[ Tt]\d|$)"
_DATE_FIELDS = ((365.25, 0, 4), (30.4, 5, 7), (0.99, 8, 10))
"""(days per unit, start, stop) of the year, the month and the day in an ISO date."""
_MISSING_VALUE_MARKERS = ("na", "n/a", "nan", "null", "none", "unknown", "-", "?")
_MAX_SAMPLE_SIZE = 20_000
"""The number of values from which a column's type is inferred."""
_MAX_TOKENIZED_VALUES = 2000
"""The number of unique values that are split into tags and words to tell those types apart."""
_MAX_NON_NUMERIC_FRACTION = 0.02
_MAX_SUMMARIZED_COLUMNS = 12
_MIN_SPARSE_WIDTH = 64
"""A numpy matrix with fewer columns is always stored dense."""


class ColumnType(StrEnum):
    """The inferred type of an attribute column, which selects its encoder."""

    CATEGORY = "categories"
    NUMBER = "numbers"
    INTEGER = "numbers and categories"
    TAGS = "tags"
    TEXT = "text"
    VECTOR = "vectors"
    SPARSE = "sparse vectors"
    KEYS = "unique keys"
    CONSTANT = "one value"

    @property
    def is_used(self) -> bool:
        """Whether a model uses a column of this type."""
        return self not in (ColumnType.KEYS, ColumnType.CONSTANT)


def is_text(values: pa.Array) -> bool:
    """Return whether `values` is a string column, as opposed to a column of vectors."""
    return bool(pa.types.is_string(values.type))


def has_value(values: pa.Array) -> BoolArray:
    """Return a mask of the `values` that are neither null nor an empty string."""
    if not is_text(values):
        return to_numpy(values.is_valid())
    return to_numpy(pc.binary_length(pc.coalesce(values, build_text_scalar("")))) > 0


def normalize_text(text: pa.Array) -> pa.Array:
    """Return `text` in lowercase and trimmed, with an empty string for each null."""
    return pc.utf8_trim_whitespace(pc.utf8_lower(pc.coalesce(text, build_text_scalar(""))))


def parse_numbers(text: pa.Array) -> Float64Array:
    """Parse each value as a finite number, or an ISO date as an approximate day count, else NaN."""
    text = normalize_text(text)
    numbers = np.full(len(text), np.nan)
    number_rows = np.flatnonzero(to_numpy(pc.match_substring_regex(text, f"^{NUMBER_PATTERN}$")))
    numbers[number_rows] = to_float64(text.take(from_numpy(number_rows)))
    if len(number_rows) < len(text):
        date_rows = np.flatnonzero(to_numpy(pc.match_substring_regex(text, _DATE_PATTERN)))
        dates = text.take(from_numpy(date_rows))
        numbers[date_rows] = sum(
            days_per_unit * to_float64(pc.utf8_slice_codeunits(dates, start, stop))
            for days_per_unit, start, stop in _DATE_FIELDS
        )
    return np.where(np.isfinite(numbers), numbers, np.nan)


def infer_column_type(values: pa.Array) -> ColumnType:
    """Infer a column's type from an evenly spaced sample of its non-missing `values`.

    >>> infer_column_type(build_text_column(["red", "blue", "", "red"])).value
    'categories'
    """
    rows = np.flatnonzero(has_value(values))
    value_count = len(rows)
    if not value_count:
        return ColumnType.CONSTANT
    if not is_text(values):
        return ColumnType.SPARSE if pa.types.is_map(values.type) else ColumnType.VECTOR
    unique_count = len(values.take(from_numpy(rows)).unique())
    if unique_count == 1:
        return ColumnType.CONSTANT
    stride = value_count // _MAX_SAMPLE_SIZE + 1
    sample = normalize_text(values.take(from_numpy(rows[::stride])))
    numeric_type = _infer_numeric_type(sample, unique_count, value_count)
    return numeric_type or _infer_string_type(sample, unique_count, value_count)


def _infer_numeric_type(sample: pa.Array, unique_count: int, value_count: int) -> ColumnType | None:
    """Return the type of a column of numbers, or None if `sample` is not numeric.

    `unique_count` and `value_count` refer to the full column.
    """
    is_missing = pc.is_in(sample, build_text_column(_MISSING_VALUE_MARKERS))
    numbers = parse_numbers(sample.filter(pc.invert(is_missing)))
    if not len(numbers) or np.isnan(numbers).mean() > _MAX_NON_NUMERIC_FRACTION:
        return None
    if (numbers % 1 > 0).any():
        return ColumnType.NUMBER
    if unique_count == value_count:
        # Keys are never written with two decimal places, although pandas may write them with one.
        has_decimals = to_numpy(pc.match_substring(sample, ".00")).any()
        return ColumnType.NUMBER if has_decimals else ColumnType.KEYS
    # Integers that repeat often may be category codes, so they are encoded both ways.
    return ColumnType.INTEGER if 3 * unique_count <= value_count else ColumnType.NUMBER


def _infer_string_type(sample: pa.Array, unique_count: int, value_count: int) -> ColumnType:
    """Return the type of a non-numeric column, from the tags and words per value of `sample`."""
    unique_values = sample.unique()[:_MAX_TOKENIZED_VALUES]
    tags = pc.split_pattern_regex(unique_values, TAG_SEPARATORS).flatten()
    words = pc.utf8_split_whitespace(unique_values).flatten()
    is_list_of_short_items = len(tags) > 1.1 * len(unique_values) and len(words) < 2.5 * len(tags)
    if is_list_of_short_items and len(tags.unique()) < 0.7 * len(tags):
        return ColumnType.TAGS
    if len(words) >= 3 * len(unique_values) and 4 * unique_count > value_count:
        return ColumnType.TEXT
    if unique_count >= 0.98 * value_count:
        return ColumnType.KEYS
    do_values_share_words = len(words.unique()) < len(unique_values) < len(words)
    return ColumnType.TEXT if do_values_share_words else ColumnType.CATEGORY


def mark_as_quantity(values: pa.Array) -> pa.Array:
    """Append ".00" to unique integers, so that `infer_column_type` gives `NUMBER` and not `KEYS`.

    The marker is part of the values, so it survives every split, merge and stored copy of a graph.
    """
    if infer_column_type(values) != ColumnType.KEYS:
        return values
    marked = pc.replace_substring_regex(values, r"^([-+]?\d+)$", r"\1.00")
    return marked if infer_column_type(marked) == ColumnType.NUMBER else values


def summarize_columns(attributes: Mapping[str, pa.Array]) -> str:
    """Return the summary line's clause on the type of each column. It names every unused column."""
    used, unused = [], []
    for name, values in attributes.items():
        column_type = infer_column_type(values)
        if column_type.is_used:
            used.append(f"{name} as {column_type}")
        else:
            unused.append(f"{name} passed over ({column_type})")
    omitted_count = len(used) - _MAX_SUMMARIZED_COLUMNS
    if omitted_count > 0:
        used[_MAX_SUMMARIZED_COLUMNS:] = [f"{omitted_count} more that are read"]
    return f"attributes {', '.join(used + unused)}"


def build_vector_column(matrix: Any, is_valid: BoolArray | None = None) -> pa.Array:
    """Return the rows of a numpy or scipy `matrix` as a column, null where `is_valid` is false.

    The column is sparse if `matrix` is a scipy matrix, or is wide, non-negative and at least three
    quarters zeros.
    """
    from scipy.sparse import csr_array

    null_mask = None
    if is_valid is not None:
        null_mask = from_numpy((~is_valid).view(np.uint8)).cast(pa.bool_())
    if isinstance(matrix, np.ndarray):
        width = matrix.shape[1]
        is_dense = (
            width < _MIN_SPARSE_WIDTH
            or 4 * np.count_nonzero(matrix) > matrix.size
            or matrix.min() < 0
        )
        matrix = matrix.astype(np.float32, copy=False)
        if is_dense:
            return pa.FixedSizeListArray.from_arrays(from_numpy(matrix), width, mask=null_mask)
    csr = csr_array(matrix, dtype=np.float32, copy=True)
    csr.sum_duplicates()
    csr.eliminate_zeros()
    indptr = from_numpy(csr.indptr.astype(np.int32))
    indices = from_numpy(csr.indices.astype(np.int32))
    return pa.MapArray.from_arrays(indptr, indices, from_numpy(csr.data), mask=null_mask)


def to_matrix(values: pa.Array) -> Any:
    """Return a vector column as a numpy or CSR matrix, with a zero row for each null.

    This inverts `build_vector_column`. The result may be read-only.
    """
    from scipy.sparse import csr_array

    if pa.types.is_map(values.type):
        indptr = to_numpy(values.offsets)
        indices = to_numpy(values.keys)
        data = to_numpy(values.items)
        entries = slice(indptr[0], indptr[-1])  # `keys` and `items` ignore a slice of `values`
        shape = (len(values), int(indices.max(initial=0)) + 1)
        return csr_array((data[entries], indices[entries], indptr - indptr[0]), shape)
    valid_rows: Array = np.from_dlpack(values.flatten()).reshape(-1, values.type.list_size)
    if not values.null_count:
        return valid_rows
    matrix = np.zeros((len(values), valid_rows.shape[1]), np.float32)
    matrix[has_value(values)] = valid_rows
    return matrix


def compute_column_digest(values: pa.Array) -> bytes:
    """Return the SHA-256 of a column of strings, dense vectors or sparse vectors."""
    if is_text(values):
        return compute_text_digest(values)
    matrix = to_matrix(values)
    is_dense = isinstance(matrix, np.ndarray)
    arrays = [matrix] if is_dense else [matrix.indptr, matrix.indices, matrix.data]
    digest = hashlib.sha256(has_value(values).data)
    for array in arrays:
        digest.update(np.ascontiguousarray(array).data)
    return digest.digest()
