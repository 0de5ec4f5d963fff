"""Conversion of pandas and Polars data frames to Arrow tables."""

from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from rpdlc.adapters.tabular.object_columns import convert_column, is_instance
from rpdlc.domain.errors import InputError


def convert_columns(columns: Any, name: str) -> pa.Table:
    """Return an iterable of (column name, values) as a table. Names may repeat."""
    named_columns = [(str(key), values) for key, values in columns]
    arrays = [convert_column(values, f"{name}, column {key!r}") for key, values in named_columns]
    lengths = {len(array) for array in arrays}
    if len(lengths) > 1:
        raise InputError(f"{name}: expected columns of equal length, got {sorted(lengths)}")
    return pa.Table.from_arrays(arrays, [key for key, _ in named_columns])


def has_labeled_index(frame: Any) -> bool:
    """Return whether a pandas index holds data. An unnamed integer index may be row numbers."""
    index = frame.index
    return any(level is not None for level in index.names) or (
        len(index) > 0 and index.inferred_type != "integer"
    )


def get_index_columns(frame: Any, default_name: str) -> Mapping[str, Any]:
    """Return the levels of a pandas index by name, except those that are columns too."""
    index = frame.index
    levels = {}
    for level, level_name in enumerate(index.names):
        if level_name is None:
            level_name = default_name if index.nlevels == 1 else f"level_{level}"
        levels[str(level_name)] = index.get_level_values(level).to_series()
    return {key: values for key, values in levels.items() if key not in frame.columns}


def convert_frame(frame: Any, name: str, index_last: bool = False) -> pa.Table:
    """Return a pandas frame as a table. A labeled index becomes the first columns, or the last."""
    levels = get_index_columns(frame, "index").items() if has_labeled_index(frame) else ()
    columns = [*frame.items(), *levels] if index_last else [*levels, *frame.items()]
    return convert_columns(columns, name)


def reject_adjacency_frame(data: Any) -> None:
    """Raise `InputError` for a square pandas frame with the same labels on both axes."""
    if not is_instance(data, "pandas", "DataFrame") or data.shape[0] != data.shape[1]:
        return
    # Up to 4 rows with default labels may be (source, target, weight, time).
    if (has_labeled_index(data) or len(data) > 4) and {*data.index} == {*data.columns}:
        raise InputError(
            "the DataFrame is an adjacency matrix, not an edge list: pass "
            "networkx.from_pandas_adjacency(frame)"
        )
