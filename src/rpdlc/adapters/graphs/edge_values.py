"""Detection and parsing of the time column and the weight column of an edge table."""

from collections.abc import Sequence

import attrs
import numpy as np
import pyarrow as pa

from rpdlc.adapters.graphs.ignored_columns import format_both_schemas
from rpdlc.adapters.tabular import cells, vocabulary
from rpdlc.adapters.tabular.column_options import format_column_option, select_role_column
from rpdlc.adapters.tabular.table import Table
from rpdlc.adapters.tabular.times import parse_times
from rpdlc.adapters.tabular.weights_and_labels import (
    measure_numeric_fraction,
    parse_numbers,
    parse_weights,
)
from rpdlc.domain.compute.arrays import Float64Array
from rpdlc.domain.compute.columns import take_arrow_rows
from rpdlc.domain.errors import InputError
from rpdlc.domain.formatting import UNIX_TIME_RANGES
from rpdlc.domain.read_options import ReadOptions
from rpdlc.domain.table_schema import TimeType

_SMALL_SAMPLE_SIZE = 30
"""Up to this many weights may all be negative, or increase monotonically, by chance."""
_YEAR_RANGE = (1900, 2100)
_YYYYMMDD_RANGE = (19000101, 21001231)


@attrs.define
class EdgeValueReader:
    """Reads the times and weights of an edge table, and records which columns it used.

    Attributes
    ----------
    notes : list of str
        Clauses for the summary line.
    columns_by_role : dict of str to str
        The names of the `time` and `weight` columns that were read, and the `time_format`.
    time_type : TimeType or None
        The type of the parsed times, if there are any.
    """

    _table: Table
    _rows: pa.Table
    _options: ReadOptions
    notes: list[str] = attrs.Factory(list)
    columns_by_role: dict[str, str] = attrs.Factory(dict)
    time_type: TimeType | None = None

    def find_time_column(self, candidates: Sequence[int]) -> int | None:
        """Return the column that the option `time` names, or the version's among `candidates`.

        If the version's time column was renamed, the only new column that holds times replaces it.
        """
        table, options = self._table, self._options
        column = select_role_column(table, options, "time")
        if column is None and "time" in options.default_columns:
            stored_name = options.default_columns["time"]
            column = vocabulary.find_column_by_name(stored_name, table.names, candidates)
            if column is None:
                time_columns = [*filter(self.contains_times, self._list_new_columns(candidates))]
                column = time_columns[0] if len(time_columns) == 1 else None
        if column is None and options.time_format is not None:
            raise InputError(
                f"{options.format_argument('time_format')} needs {options.format_argument('time')}"
            )
        return column

    def read_times(self, column: int | None, candidates: Sequence[int]) -> Float64Array | None:
        """Parse the time `column`. If it is None, add a note on any of `candidates` with times."""
        table, options = self._table, self._options
        if column is None:
            if not options.default_columns:
                self._note_unused_times(candidates)
            return None
        time_format = options.time_format or options.default_columns.get("time_format")
        self.columns_by_role["time"] = table.names[column]
        if time_format:
            self.columns_by_role["time_format"] = time_format
        self.notes.append(f"times from {table.get_column_title(column)}")
        options = attrs.evolve(options, time_format=time_format)
        times, self.time_type = parse_times(self._rows[column], table.locate_row, options)
        return times

    def _note_unused_times(self, candidates: Sequence[int]) -> None:
        """Add a note that suggests the option `time` for the first of `candidates` with times."""
        for column in candidates:
            if column != self.requested_weight_column and self.contains_times(column):
                self.notes.append(
                    f"{self._table.get_column_title(column)} holds times: with "
                    f"{format_column_option(self._table, self._options, 'time', column)} "
                    "a model learns from them, and predicts the next links"
                )
                return

    @property
    def requested_weight_column(self) -> int | None:
        """The index of the column that the option `weight` names."""
        return select_role_column(self._table, self._options, "weight")

    def find_weight_column(self, candidates: Sequence[int]) -> int | None:
        """Return the one of `candidates` that the options, version or header name as weights.

        Without a header, it is the third column, if that is numeric and holds no times.
        """
        table = self._table
        if (column := self.requested_weight_column) is not None:
            return column if column in candidates else None
        stored_name = self._options.default_columns.get("weight")
        column = vocabulary.find_column_by_name(stored_name, table.names, candidates)
        if column is not None:
            return column
        if table.has_header:
            column = vocabulary.find_column_among(
                vocabulary.WEIGHT, table.names, self._list_new_columns(candidates)
            )
        elif (
            candidates
            and candidates[0] == 2
            and vocabulary.are_all_numbers(table.sample[2].to_pylist())
        ):
            column = 2
        return None if column is None or self.contains_times(column) else column

    def read_weights(self, column: int | None) -> Float64Array | None:
        """Parse the weight `column`.

        Unless the options or the version require weights, a column that is invalid or has no
        positive value is ignored with a note, and the result is None.
        """
        table, options = self._table, self._options
        if column is None or options.weight is False:
            return None
        is_required = options.weight is not None or "weight" in options.default_columns
        try:
            weights = parse_weights(self._rows[column], table.locate_row)
        except InputError as error:
            if options.weight is not None:
                raise
            if is_required:
                raise InputError(f"{error}, and {self._describe_expected_weights()}") from error
            self.notes.append(f"{table.get_column_title(column)} left out ({error})")
            return None
        if not is_required and len(weights) > _SMALL_SAMPLE_SIZE and weights.max() <= 0:
            self.notes.append(f"{table.get_column_title(column)} left out (no value is above 0)")
            return None
        self.columns_by_role["weight"] = table.names[column]
        self.notes.append(f"weights from {table.get_column_title(column)}")
        return weights

    def check_missing_weights(self, ignored_columns: Sequence[int]) -> None:
        """Raise if the version's weight column is missing and a new numeric column may be it."""
        table, options = self._table, self._options
        if (
            "weight" not in options.default_columns
            or "weight" in self.columns_by_role
            or options.weight is False
        ):
            return
        candidates = {*vocabulary.list_non_row_number_columns(table.names)} & {*ignored_columns}
        for column in self._list_new_columns(sorted(candidates)):
            if measure_numeric_fraction(self._rows[column]) and not self.contains_times(column):
                raise InputError(
                    f"{table.name} lacks the weight column: {self._describe_expected_weights()}; "
                    f"{format_both_schemas(table, options)}. If {table.get_column_title(column)} "
                    "holds the weights, say "
                    f"{format_column_option(table, options, 'weight', column)}; if not, remove it"
                )
        self.notes.append("no weight column")

    def _describe_expected_weights(self) -> str:
        name = self._options.default_columns["weight"]
        return "the version reads weights" + (f" from {name!r}" if name else "")

    def _list_new_columns(self, columns: Sequence[int]) -> list[int]:
        """Return `columns` without those that were ignored in the version's table."""
        ignored_names = self._options.schema.ignored if self._options.schema else ()
        return [column for column in columns if self._table.names[column] not in ignored_names]

    def contains_times(self, column: int) -> bool:
        """Return whether `column` appears to hold times, judging by up to 2,000 evenly spaced rows.

        Times are dates, Unix timestamps, or numbers under a time's name. Without a header, years,
        YYYYMMDD integers and monotonically increasing numbers are times too.
        """
        table, values = self._table, self._rows[column]
        if pa.types.is_temporal(values.type):
            return not pa.types.is_duration(values.type)
        if pa.types.is_nested(values.type):
            return False
        sample_rows = np.arange(0, len(values), len(values) // 2000 + 1)
        sample = cells.as_trimmed_text(take_arrow_rows(values, sample_rows))
        if not len(sample):
            return False
        if cells.match_pattern(sample, vocabulary.DATE_PATTERN).mean() > 0.9:
            return True
        numbers = parse_numbers(sample)
        if not np.isfinite(numbers).all():
            return False
        if table.has_header and vocabulary.has_role(vocabulary.TIME, table.names[column]):
            return True
        time_ranges = [
            *UNIX_TIME_RANGES.values(),
            *(() if table.has_header else (_YEAR_RANGE, _YYYYMMDD_RANGE)),
        ]
        if any(low <= numbers.min() and numbers.max() <= high for low, high in time_ranges):
            return True
        if table.has_header:
            return False
        differences = np.diff(numbers)
        return bool((differences >= 0).all() and np.count_nonzero(differences) > _SMALL_SAMPLE_SIZE)
