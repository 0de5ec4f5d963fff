"""Parsing of time columns. An ambiguous or unsupported value is an error, never a guess."""

import math
import re
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rpdlc.adapters.tabular.cells import (
    RowLocator,
    as_trimmed_text,
    contains_any_byte,
    is_in,
    match_pattern,
    require_valid_cells,
)
from rpdlc.adapters.tabular.placeholder_times import check_placeholders
from rpdlc.adapters.tabular.vocabulary import MISSING
from rpdlc.adapters.tabular.weights_and_labels import parse_numbers
from rpdlc.domain.compute.arrays import Float64Array, find_first_true
from rpdlc.domain.compute.columns import Column, to_float64, to_numpy
from rpdlc.domain.errors import InputError
from rpdlc.domain.read_options import YEAR_LAST_PATTERN, ReadOptions
from rpdlc.domain.table_schema import TimeType

_ZONE = r"(?: ?(?:Z|UTC|GMT|(?:UTC|GMT)?[-+]\d\d(?::?\d\d)?))?"
_MINUTES = r":\d\d(?::\d\d(?:\.\d+)?)?"
_TIME_OF_DAY = rf"(?:\d\d?{_MINUTES}|(?:0?[1-9]|1[0-2]){_MINUTES} ?[AP]M){_ZONE}"
# DuckDB's casts ignore unknown suffixes such as PM or PST, so each cell must match this pattern.
_TIMESTAMP = rf"\d{{4}}-\d\d?-\d\d?(?:[ T]{_TIME_OF_DAY})?"
_EPOCH_SECONDS_SQL = r"""
    SELECT CASE
        WHEN regexp_matches(cell, ':.*[-+]') THEN epoch(try_cast(cell AS TIMESTAMPTZ))
        ELSE epoch(try_cast(cell AS TIMESTAMP))
    END FROM cells
"""
_TICKS_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}


def parse_times(
    column: Column, locate_row: RowLocator, options: ReadOptions
) -> tuple[Float64Array, TimeType]:
    """Return the times in `column`, and whether they are "numbers" or "dates".

    Numbers are unchanged, and dates become Unix seconds. A date without a time zone is in UTC.
    Raises `InputError` for a missing, invalid or ambiguous time, and for a placeholder.
    """
    argument = options.format_argument("time_format")
    time_type: TimeType = "dates"
    if pa.types.is_timestamp(column.type):
        times = to_float64(column.cast(pa.int64())) / _TICKS_PER_SECOND[column.type.unit]
        message = "is not a time"
    else:
        text = as_trimmed_text(column)
        if options.time_format is not None:
            times = _parse_with_format(text, options.time_format, argument)
            message = f"does not fit {options.format_argument('time_format', options.time_format)}"
        elif np.isfinite(parse_numbers(text[:100])).any() and not _are_packed_dates(text[:2000]):
            times = parse_numbers(text)
            time_type = "numbers"
            message = "is not a number, as the other times are"
        else:
            dates = rewrite_year_first(pc.utf8_upper(text), locate_row, options)
            times = _parse_year_first_dates(dates)
            message = (
                "is not a number, or a date such as 2024-01-31 14:30 with no zone but UTC or an "
                f"offset such as -08:00; give its strftime pattern in {argument}"
            )
    is_valid = np.isfinite(times)
    if (row := find_first_true(~is_valid)) is not None:
        if is_in(pc.utf8_lower(as_trimmed_text(column[row : row + 1])), (*MISSING, "nat"))[0]:
            raise InputError(
                f"{locate_row(row)} has no time: give the link's time, or remove the row"
            )
        require_valid_cells(is_valid, column, locate_row, message)
    check_placeholders(times, time_type == "dates", column, locate_row)
    return times, time_type


def _are_packed_dates(text: Column) -> bool:
    """Return whether all cells are DDMMYYYY or MMDDYYYY, whose numeric order is not temporal."""
    return bool(match_pattern(text, r"[0-3]?\d[0-3]\d(?:19|20)\d\d").all())


def _parse_with_format(text: Column, time_format: str, argument: str) -> Float64Array:
    """Return Unix seconds by `strptime`, or NaN. `argument` names the option in errors."""
    if ("%p" in time_format) != ("%I" in time_format):  # strptime would ignore the PM
        raise InputError(
            f"{argument}: write a 12-hour clock with both %I and %p, got {time_format!r}"
        )
    if "%Z" in time_format:  # strptime would ignore the zone
        raise InputError(f"{argument}: time zone names (%Z) are ambiguous; use offsets, and %z")
    time_format, weekday_suffix = _add_weekday(time_format)

    def parse_cell(cell: str) -> float:
        try:
            timestamp = datetime.strptime(cell + weekday_suffix, time_format)
        except ValueError, re.error:
            return math.nan
        return timestamp.replace(tzinfo=timestamp.tzinfo or UTC).timestamp()

    distinct_cells = pc.unique(text)
    seconds = np.array([parse_cell(cell) for cell in distinct_cells.to_pylist()])
    return np.asarray(seconds[to_numpy(pc.index_in(text, distinct_cells))])


def _add_weekday(time_format: str) -> tuple[str, str]:
    """Return the format, and a suffix for each cell, that parse a week as its first day.

    strptime ignores a week number without a weekday.
    """
    directives = set(re.findall("%(.)", time_format))
    if "V" in directives:  # an ISO week belongs to an ISO year
        time_format = time_format.replace("%Y", "%G")
    if directives.isdisjoint("UVW") or not directives.isdisjoint("aAuwdj"):
        return time_format, ""
    return f"{time_format} %w", " 0" if "U" in directives else " 1"


def rewrite_year_first(text: Column, locate_row: RowLocator, options: ReadOptions) -> Column:
    """Return the dates in `text` as year-month-day.

    For dates with the year last, any day above 12 determines the day-month order of the column.
    Raises `InputError` if that order is inconsistent, or is undetermined and affects a date.
    """
    # 0xE2 is the first byte of the narrow no-break space that may precede PM.
    if contains_any_byte(text, b"/.,\xe2"):
        text = pc.replace_substring_regex(text, r"^(\d{4})[/.](\d\d?)[/.]", r"\1-\2-")
        text = pc.replace_substring_regex(text, r",?\pZ+", " ")
    is_year_last = match_pattern(text, f"{YEAR_LAST_PATTERN}.*")
    if not is_year_last.any():
        return text
    fields = pc.extract_regex(text, r"^(?P<first>\d\d?)\D+(?P<second>\d\d?)")
    first_field, second_field = (
        np.where(is_year_last, to_float64(pc.struct_field(fields, [index])), 0) for index in (0, 1)
    )
    is_day_first = (first_field > 12).any()
    if is_day_first:
        message = "has its month first, but other dates have their day first"
        require_valid_cells(second_field <= 12, text, locate_row, message)
    elif not (second_field > 12).any():
        example = text[int(is_year_last.argmax())].as_py()
        day_first, month_first = (
            options.format_argument("time_format", _infer_time_format(example, order))
            for order in ("dm", "md")
        )
        message = f"can be read two ways: say {day_first} or {month_first}"
        require_valid_cells(first_field == second_field, text, locate_row, message)
    replacement = r"\3-\2-\1" if is_day_first else r"\3-\1-\2"
    return pc.replace_substring_regex(text, YEAR_LAST_PATTERN, replacement)


def _infer_time_format(example: str, order: str) -> str:
    """Return the strftime format of the year-last date `example`. `order` is "dm" or "md"."""
    hour_directive = "I" if example.endswith(("AM", "PM")) else "H"
    directives = iter(f"{order}Y{hour_directive}MSf")

    def get_directive(match: re.Match[str]) -> str:
        return f"%{next(directives, 'f')}" if match[0].isdigit() else "%p"

    example = re.sub(r"(:\d\d(?:\.\d+)? ?)(?:Z|[-+][\d:]+)$", r"\1%z", example)
    return re.sub(r"\d+|[AP]M$", get_directive, example)


def _parse_year_first_dates(text: Column) -> Float64Array:
    """Return the Unix seconds of the uppercase cells that match `_TIMESTAMP`, and otherwise NaN."""
    from rpdlc.adapters import duckdb_connection

    is_valid = match_pattern(text, _TIMESTAMP)
    correction_seconds = np.zeros(len(text))
    if contains_any_byte(text, b"MUZ"):  # AM, PM, GMT, UTC or Z
        # A 12-hour clock: PM adds 12 hours, and hour 12 means hour 0.
        is_pm = match_pattern(text, ".*PM.*")
        is_hour_12 = match_pattern(text, r".*[ T]12:.*[AP]M.*")
        correction_seconds = 12 * 3600.0 * (is_pm.astype(int) - is_hour_12)
        text = pc.replace_substring_regex(text, " ?(?:[AP]M|UTC|GMT|Z)", "")
    if (
        contains_any_byte(text, b" +")
        and match_pattern(text, r".*(?: |[ T]\d\d?:\d\d)[-+].*").any()
    ):
        # DuckDB expects a UTC offset directly after the seconds.
        text = pc.replace_substring_regex(text, r" ([-+])", r"\1")
        text = pc.replace_substring_regex(text, r"([ T]\d\d?:\d\d)([-+])", r"\1:00\2")
    with duckdb_connection.connect() as connection:
        connection.register("cells", pa.Table.from_arrays([text], ["cell"]))
        seconds = to_float64(connection.sql(_EPOCH_SECONDS_SQL).to_arrow_table()[0])
    return np.where(is_valid, seconds + correction_seconds, np.nan)
