"""Detection of values that stand for an unknown time, such as 9999-12-31 or 0."""

import numpy as np

from rpdlc.adapters.tabular.cells import RowLocator, require_valid_cells
from rpdlc.domain.compute.arrays import BoolArray, Float64Array
from rpdlc.domain.compute.columns import Column
from rpdlc.domain.formatting import UNIX_TIME_RANGES
from rpdlc.domain.graph.time_scale import find_epoch_unit

_DAY_SECONDS = 86_400
_YEAR_SECONDS = 365.2425 * _DAY_SECONDS
_MIN_SECONDS = (2 - 1970) * _YEAR_SECONDS
_MAX_SECONDS = (2500 - 1970) * _YEAR_SECONDS
_MIN_DISTINCT_TIMES = 8
"""Fewer times have no typical range to compare an outlier with."""
_MAX_OUTLIERS = 3
"""The number of distinct values at each extreme that the typical range excludes."""
_PLACEHOLDER_MESSAGE = (
    "is a placeholder, or too far from the other times to be real: give the link's time, or "
    "remove the row"
)


def check_placeholders(
    times: Float64Array, are_dates: bool, column: Column, locate_row: RowLocator
) -> None:
    """Raise `InputError` for the first placeholder in `times`, which were parsed from `column`."""
    if not len(times):
        return
    distinct = np.unique(times)
    unit = 1 if are_dates else find_epoch_unit(distinct[[len(distinct) // 2]])
    if unit is None:
        is_placeholder = _find_sentinel_numbers(distinct)
    else:
        if not are_dates:
            _check_single_unit(times, unit, column, locate_row)
        is_placeholder = _find_placeholder_dates(distinct / unit, are_dates)
    is_valid = ~np.isin(times, distinct[is_placeholder])
    require_valid_cells(is_valid, column, locate_row, _PLACEHOLDER_MESSAGE)


def _check_single_unit(
    times: Float64Array, unit: float, column: Column, locate_row: RowLocator
) -> None:
    in_range = {
        ticks: (low <= times) & (times <= high) for ticks, (low, high) in UNIX_TIME_RANGES.items()
    }
    if np.any(list(in_range.values()), axis=0).all():
        message = "is a Unix time in another unit than the other times: use one unit"
        require_valid_cells(in_range[unit], column, locate_row, message)


def _get_typical_times(distinct: Float64Array) -> Float64Array:
    if len(distinct) < _MIN_DISTINCT_TIMES:
        return distinct
    outlier_count = min(_MAX_OUTLIERS, len(distinct) // 4)
    return distinct[outlier_count:-outlier_count]


def _measure_gaps(distinct: Float64Array, typical: Float64Array) -> Float64Array:
    """Return the distance of each time from the range of `typical`, negative inside it."""
    gaps: Float64Array = np.maximum(typical[0] - distinct, distinct - typical[-1])
    return gaps


def _find_placeholder_dates(seconds: Float64Array, are_dates: bool) -> BoolArray:
    """Mark impossible dates, far outliers, and nearer outliers that fall on a year's boundary."""
    typical = _get_typical_times(seconds)
    gaps = _measure_gaps(seconds, typical)
    span = typical[-1] - typical[0]
    is_placeholder: BoolArray = gaps > max(10 * span, 100 * _YEAR_SECONDS)
    if _is_year_boundary(typical).mean() < 0.5:  # else the dates have the resolution of a year
        is_placeholder |= _is_year_boundary(seconds) & (gaps > max(span / 2, 10 * _YEAR_SECONDS))
    if are_dates or len(typical) < len(seconds):
        is_placeholder |= (seconds < _MIN_SECONDS) | (seconds > _MAX_SECONDS)
    return is_placeholder


def _is_year_boundary(seconds: Float64Array) -> BoolArray:
    """Mark 30 December to 2 January, which covers time zones and Excel's day 0."""
    is_boundary: BoolArray = (seconds + 3 * _DAY_SECONDS) % _YEAR_SECONDS < 5.5 * _DAY_SECONDS
    return is_boundary


def _find_sentinel_numbers(distinct: Float64Array) -> BoolArray:
    """Mark far outliers that are 0, -1 or start with 999, as 99991231 does among packed dates."""
    typical = _get_typical_times(distinct)
    is_outlier: BoolArray = _measure_gaps(distinct, typical) > 10 * (typical[-1] - typical[0])
    is_outlier[is_outlier] = [
        value in (0, -1) or f"{abs(value):.0f}".startswith("999") for value in distinct[is_outlier]
    ]
    return is_outlier
