"""Formatting of dates, durations, counts and devices for messages."""

from datetime import UTC, datetime

UNIX_TIME_RANGES = {unit: (3e8 * unit, 2.2e9 * unit) for unit in (1, 1e3, 1e6, 1e9)}
"""By ticks per second (s, ms, µs, ns), the range of the Unix timestamps from 1979 to 2039."""
_SECONDS_PER_UNIT = {"day": 86_400, "hour": 3_600, "minute": 60, "second": 1}


def _infer_ticks_per_second(timestamp: float) -> float | None:
    """Return the resolution at which `timestamp` is a plausible Unix time, or None."""
    for ticks_per_second, (minimum, maximum) in UNIX_TIME_RANGES.items():
        if minimum <= timestamp <= maximum:
            return ticks_per_second
    return None


def format_date(timestamp: float) -> str:
    """Format `timestamp` as a UTC date if it is a plausible Unix time, and otherwise as a number.

    >>> format_date(1.1e12), format_date(2019.0)
    ('2004-11-09', '2019')
    """
    ticks_per_second = _infer_ticks_per_second(timestamp)
    if ticks_per_second is None:
        return f"{timestamp:.10g}"
    return f"{datetime.fromtimestamp(timestamp / ticks_per_second, UTC):%Y-%m-%d}"


def format_duration(start: float, end: float) -> str:
    """Format the time from `start` to `end`, in the largest unit that it contains twice.

    >>> format_duration(1.1e9, 1.1e9 + 10**6), format_duration(4, 6.5)
    ('12 days', '2.5 units of the times')
    """
    duration = end - start
    ticks_per_second = _infer_ticks_per_second(start)
    if ticks_per_second is None:
        return f"{duration:,.10g} {'unit' if duration == 1 else 'units'} of the times"
    seconds = duration / ticks_per_second
    unit = next((name for name, size in _SECONDS_PER_UNIT.items() if seconds >= 2 * size), "second")
    return format_count(round(seconds / _SECONDS_PER_UNIT[unit]), unit)


def format_count(count: int, noun: str) -> str:
    """Format `count` with thousands separators, followed by `noun` in the singular or plural.

    >>> format_count(1, "link"), format_count(1200, "link")
    ('1 link', '1,200 links')
    """
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def describe_device(device: str, gpu_skipped_because: str = "") -> str:
    """Return a phrase that names `device`, with any reason why the GPU was not used.

    >>> describe_device("cpu", "the job is too small")
    'on the CPU (the GPU was not used: the job is too small)'
    """
    reason = f" (the GPU was not used: {gpu_skipped_because})" if gpu_skipped_because else ""
    return f"on the {'GPU' if device == 'cuda' else 'CPU'}{reason}"
