"""Sample statistics of columns and of column pairs, for detecting the endpoint columns."""

from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rpdlc.adapters.tabular import cells, vocabulary
from rpdlc.adapters.tabular.weights_and_labels import parse_numbers
from rpdlc.domain.compute.arrays import Array
from rpdlc.domain.compute.columns import Column, get_chunks, take_arrow_rows, to_numpy
from rpdlc.domain.formatting import UNIX_TIME_RANGES
from rpdlc.domain.graph.id_normalization import normalize_integers, normalize_unicode

YEAR_RANGE = (1900, 2100)
"""A column whose numbers are all in this range is assumed to contain years."""
MIN_OVERLAP = 0.3
"""The `ColumnPairProfile.overlap` from which two columns may have one id space."""

_MIN_TEXT_OVERLAP = 0.05
_MAX_SAMPLE_CELLS = 300_000
_MAX_PARSED_VALUES = 2000
_MEASURE_PATTERN = rf"(?i){vocabulary.DATE_PATTERN}|-\d+|[-+]?\d*[.,]\d+(?:e-\d+)?|true|false"


class ColumnProfile:
    """Statistics of a sample of one column.

    Parameters
    ----------
    index : int
        The column's index in its table.
    text : Column
        The sampled cells.
    codes : array of int
        The dictionary code of each cell, or -1 for a missing value. All columns of a table use one
        dictionary.
    dictionary_size : int
        The number of codes.
    sample_fraction : float
        The fraction of the table's rows in the sample.

    Attributes
    ----------
    filled : Column
        The cells that are not missing.
    counts : array of int
        The frequency of each code.
    distinct : int
        The number of distinct values.
    is_key : bool
        Whether each row has a unique value.
    coverage : float
        The estimated fraction of the column's values that occur in the sample: the Good–Turing
        estimate 1 - singletons / cells (Good 1953), but at least `sample_fraction`.
    numbers : array of float
        The finite numbers in a subsample of `filled`.
    is_words : bool
        Whether the column is text: under 90% of its values are numbers.
    is_ascending : bool
        Whether the column is numeric and non-decreasing.
    is_row_number : bool
        Whether the column is an ascending key.
    is_measure : bool
        Whether the values are fractions, signed numbers, dates, booleans or years, and so not ids.
    is_unix_time : bool
        Whether all numbers are plausible Unix times in one unit.
    """

    def __init__(
        self, index: int, text: Column, codes: Array, dictionary_size: int, sample_fraction: float
    ) -> None:
        self.index = index
        self.codes = codes
        self.values = cells.filter_rows(text, codes >= 0)
        self.counts = np.bincount(codes[codes >= 0], minlength=dictionary_size)
        self.distinct_count = int(np.count_nonzero(self.counts))
        self.is_key = self.distinct_count == len(codes)
        singleton_count = int((self.counts == 1).sum())
        self.coverage = max(sample_fraction, 1 - singleton_count / len(self.values))

        subsample = self.values[:: len(self.values) // _MAX_PARSED_VALUES + 1]
        values = parse_numbers(subsample)
        self.numbers = values[np.isfinite(values)]
        self.is_text = len(self.numbers) < 0.9 * len(subsample)
        self.is_ascending = not self.is_text and bool((np.diff(self.numbers) >= 0).all())
        self.is_row_number = self.is_key and self.is_ascending and len(codes) > 2
        measure_fraction = float(cells.match_pattern(subsample, _MEASURE_PATTERN).mean())
        measure_threshold = 0.9 if self.is_text else 0.02
        self.is_measure = measure_fraction > measure_threshold or self.is_in_range(*YEAR_RANGE)
        self.is_unix_time = any(
            self.is_in_range(low, high) for low, high in UNIX_TIME_RANGES.values()
        )

    def is_in_range(self, low: float, high: float) -> bool:
        """Return whether the column is numeric, with all `numbers` in [`low`, `high`]."""
        return not self.is_text and bool(low <= self.numbers.min() and self.numbers.max() <= high)


def profile_columns(rows: pa.Table, columns: list[int]) -> dict[int, ColumnProfile]:
    """Return the profiles of the non-empty `columns` by index, from a uniform sample of `rows`."""
    sample = rows.select(columns)
    sample_size = min(len(rows), _MAX_SAMPLE_CELLS // len(columns))
    if sample_size < len(rows):
        row_indices = np.random.default_rng(0).choice(len(rows), sample_size, replace=False)
        sample = take_arrow_rows(sample, np.sort(row_indices))
    texts = [
        normalize_integers(normalize_unicode(cells.as_trimmed_text(column)))
        for column in sample.columns
    ]
    values = pa.chunked_array([chunk for text in texts for chunk in get_chunks(text)], pa.string())
    encoded = pc.dictionary_encode(pa.concat_arrays([pa.nulls(0, pa.string()), *values.chunks]))
    is_missing = cells.is_in(pc.utf8_lower(encoded.dictionary), vocabulary.MISSING)
    code_matrix = to_numpy(encoded.indices).astype(np.int64).reshape(len(columns), sample_size)
    code_matrix = np.where(is_missing[code_matrix], -1, code_matrix)
    return {
        column: ColumnProfile(column, text, codes, len(is_missing), sample_size / len(rows))
        for column, text, codes in zip(columns, texts, code_matrix, strict=True)
        if (codes >= 0).any()
    }


class ColumnPairProfile:
    """Statistics of the graph that results if columns `left` and `right` are the endpoints.

    Attributes
    ----------
    indices : tuple of int
        The indices of `left` and `right`.
    is_numbered_list : bool
        Whether the columns are row numbers and text, as in a node table.
    loops : int
        The number of self-loops in the sample.
    shared : float
        The estimated number of distinct values that occur in both columns.
    overlap : float
        The overlap coefficient of the value sets for two text columns. Otherwise their Jaccard
        similarity, which is stricter, because unrelated numbers coincide by chance.
    """

    def __init__(self, left: ColumnProfile, right: ColumnProfile) -> None:
        self.left = left
        self.right = right
        self.indices = (left.index, right.index)
        self.is_text = left.is_text and right.is_text
        self.has_measure = left.is_measure or right.is_measure
        self.is_numbered_list = left.is_row_number and right.is_text
        self.self_loop_count = int(((left.codes == right.codes) & (left.codes >= 0)).sum())
        cardinalities = [column.distinct_count / column.coverage for column in (left, right)]
        sample_intersection = int(np.count_nonzero(left.counts * right.counts))
        self.intersection_size = min(
            sample_intersection / (left.coverage * right.coverage), *cardinalities
        )
        denominator = (
            min(cardinalities) if self.is_text else sum(cardinalities) - self.intersection_size
        )
        self.overlap = self.intersection_size / denominator

    @property
    def profiles(self) -> set[ColumnProfile]:
        """The set of `left` and `right`."""
        return {self.left, self.right}

    @cached_property
    def distinct_pair_count(self) -> int:
        """The number of distinct ordered pairs of values."""
        return len(np.unique(self.left.codes << 32 | self.right.codes + 1))

    @cached_property
    def is_simple(self) -> bool:
        """Whether there is no self-loop, and all edges occur once, or once in each direction."""
        low, high = np.sort([self.left.codes, self.right.codes], axis=0)
        edge_count = len(np.unique(low << 32 | high + 1))
        row_count = len(low)
        return (
            not self.self_loop_count
            and self.distinct_pair_count == row_count
            and row_count in (edge_count, 2 * edge_count)
        )

    @property
    def has_functional_dependency(self) -> bool:
        """Whether one column determines the other, as a key does."""
        return self.distinct_pair_count == max(self.left.distinct_count, self.right.distinct_count)

    @cached_property
    def evidence(self) -> float:
        """The approximate log odds that the columns have one id space, against independence.

        Independent numeric columns overlap too, but they have self-loops and duplicate rows at the
        rate of chance. The evidence is the number of these that are expected but absent.
        """
        if self.has_measure or self.overlap < (_MIN_TEXT_OVERLAP if self.is_text else MIN_OVERLAP):
            return 0
        if self.is_text:
            return (
                np.inf
                if self.self_loop_count
                <= 0.1 * self.distinct_pair_count + self.intersection_size / 10
                else 0
            )
        left_counts, right_counts = self.left.counts, self.right.counts
        row_count = len(self.left.codes)
        expected_loops = int(left_counts @ right_counts) * self.distinct_pair_count / row_count**2
        if self.has_functional_dependency or 4 * self.self_loop_count > expected_loops:
            return 0
        left_collisions = int(left_counts @ (left_counts - 1))
        right_collisions = int(right_counts @ (right_counts - 1))
        expected_duplicates = left_collisions * right_collisions / (row_count - 1) ** 2
        duplicate_evidence = expected_duplicates * (1 + self.overlap) / 2 if self.is_simple else 0
        return expected_loops + duplicate_evidence + self.intersection_size / 20
