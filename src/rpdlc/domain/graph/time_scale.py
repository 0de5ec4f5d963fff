"""Validation that the times of added edges have the type and unit of the graph's times."""

import numpy as np

from rpdlc.domain.compute.arrays import Float64Array
from rpdlc.domain.errors import InputError
from rpdlc.domain.formatting import UNIX_TIME_RANGES, format_date
from rpdlc.domain.graph.graph import Graph
from rpdlc.domain.table_schema import TableSchema, TimeType

_UNIT_NAMES = {1: "seconds", 1e3: "milliseconds", 1e6: "microseconds", 1e9: "nanoseconds"}
_MAX_GAP_IN_SPANS = 20
"""The maximum distance of new times from the graph's time range, in lengths of that range.

Times in hours that are added to a graph in days give 23.
"""
_OLDEST_FRACTION = 1 / 50
"""New times that all lie in this initial fraction of the range have a coarser unit.

An example is times in minutes that are added to a graph in seconds.
"""


def find_epoch_unit(times: Float64Array) -> float | None:
    """Return the ticks per second of the Unix clock that all `times` fit, or None."""
    min_time, max_time = times.min(), times.max()
    for unit, (start, end) in UNIX_TIME_RANGES.items():
        if start <= min_time <= max_time <= end:
            return unit
    return None


def check_time_scale(graph: Graph, schema: TableSchema | None, added: Graph) -> None:
    """Raise `InputError` if the times of `added` differ in type or unit from those of `graph`.

    `schema` is the model version's. It gives the time type if `graph` has no read report.
    """
    if graph.events is None or added.events is None:
        return
    times, new_times = graph.events.times, added.events.times
    schema = graph.report.schema if graph.report else schema
    time_type = schema.time_type if schema else None
    new_type = added.report.schema.time_type if added.report else None
    if not _have_same_scale(times, time_type, new_times, new_type):
        raise InputError(
            f"{added.name}: its times ({_format_range(new_times, new_type)}) do not fit the "
            f"graph's ({_format_range(times, time_type)}). Write them in the graph's form and "
            "unit, or give a whole graph in theirs as `graph`"
        )


def _have_same_scale(
    times: Float64Array,
    time_type: TimeType | None,
    new_times: Float64Array,
    new_type: TimeType | None,
) -> bool:
    """Return whether `new_times` plausibly have the same type and unit as `times`."""
    unit = find_epoch_unit(times)
    if unit is not None and unit == find_epoch_unit(new_times):
        return True
    if time_type and new_type and time_type != new_type:
        return False
    are_dates = new_type == "dates" and (time_type == "dates" or unit == 1)
    if unit is not None and not are_dates:
        return False
    start, end = times.min(), times.max()
    max_gap = _MAX_GAP_IN_SPANS * ((end - start) or 1)
    is_within_gap = start - max_gap <= new_times.min() and new_times.max() <= end + max_gap
    has_coarser_unit = new_times.max() < start + _OLDEST_FRACTION * (end - start)
    return bool(is_within_gap and (are_dates or not has_coarser_unit))


def _format_range(times: Float64Array, time_type: TimeType | None) -> str:
    start, end = float(times.min()), float(times.max())
    if time_type == "dates":
        start_date, end_date = np.array([start, end]).astype("M8[s]").astype("M8[D]")
        return f"dates from {start_date} to {end_date}"
    numbers = f"{start:.19g} to {end:.19g}" if end > 1e15 else f"{start:.15g} to {end:.15g}"
    if (unit := find_epoch_unit(times)) is None:
        return f"numbers from {numbers}"
    dates = f"{format_date(start)} to {format_date(end)}"
    return f"{_UNIT_NAMES[unit]} since 1970 from {numbers}, or {dates}"
