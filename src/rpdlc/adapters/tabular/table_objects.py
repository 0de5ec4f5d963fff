"""Conversion of in-memory tables, cursors, arrays and iterables of rows to Arrow tables."""

import reprlib
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from typing import Any

import numpy as np
import pyarrow as pa

from rpdlc.adapters.tabular.arrow_types import normalize_table
from rpdlc.adapters.tabular.data_frames import convert_columns, convert_frame, has_labeled_index
from rpdlc.adapters.tabular.object_columns import convert_column, unwrap_tensor
from rpdlc.adapters.tabular.object_columns import is_instance as is_instance
from rpdlc.adapters.tabular.table import Table, wrap_arrow_table
from rpdlc.domain.errors import InputError
from rpdlc.domain.read_options import ReadOptions

_POSITIONAL_NAMES = ("source", "target", "weight", "time")
_POSITIONAL_ROW_TYPES = (Sequence, Set, Iterator, np.ndarray, pa.Array)


def is_table(data: Any) -> bool:
    """Return whether `data` is a frame, Arrow table, cursor or structured array."""
    data_type = type(data)
    is_arrow = hasattr(data_type, "__arrow_c_stream__")
    return (
        is_instance(data, "pandas", "DataFrame")
        or (is_arrow and (hasattr(data_type, "columns") or hasattr(data_type, "schema")))
        or _is_cursor(data)
        or (isinstance(data, np.ndarray) and data.dtype.names is not None)
    )


def is_pyg_data(data: object) -> bool:
    """Return whether `data` has the interface of a PyTorch Geometric graph."""
    is_frame = is_instance(data, "pandas", "DataFrame") or is_instance(data, "pandas", "Series")
    return not is_frame and (hasattr(data, "edge_index") or hasattr(data, "edge_types"))


def is_named_row(row: object) -> bool:
    """Return whether `row` names its fields, as a dict, named tuple or `sqlite3.Row` does."""
    if isinstance(row, Mapping) or hasattr(row, "_fields"):
        return True
    return hasattr(row, "keys") and not is_table(row) and not is_pyg_data(row)


def is_record_list(data: object) -> bool:
    """Return whether `data` is a list or tuple of named rows."""
    return isinstance(data, list | tuple) and bool(data) and is_named_row(data[0])


def is_pair_collection(value: Any) -> bool:
    """Return whether `value` holds many pairs, as opposed to being one pair."""
    is_matrix = getattr(value, "ndim", 1) == 2
    return is_table(value) or is_pyg_data(value) or is_matrix or is_record_list(value)


def _is_cursor(data: object) -> bool:
    return hasattr(type(data), "fetchall") and hasattr(data, "description")


def convert_named_table(data: Any, name: str) -> pa.Table:
    """Return an object for which `is_table` holds, or a list of named rows, as a table."""
    if is_instance(data, "pandas", "DataFrame"):
        return convert_frame(data, name)
    if is_instance(data, "polars", "DataFrame"):
        return convert_columns(data.to_dict().items(), name)
    if hasattr(data, "__arrow_c_stream__"):
        try:
            return normalize_table(pa.table(data))
        except (pa.ArrowException, TypeError) as error:
            raise InputError(f"{name}: cannot read {type(data).__name__}: {error}") from error
    if isinstance(data, np.ndarray):
        return convert_columns(((key, data[key]) for key in data.dtype.names or ()), name)
    if not _is_cursor(data):
        return _convert_named_rows(data, name)
    rows = data.fetchall() if data.description else None
    if rows is None:
        raise InputError(f"{name}: the {type(data).__name__} has no result set; execute a query")
    if rows and isinstance(rows[0], Mapping):
        return _convert_named_rows(rows, name)
    keys = [column[0] for column in data.description]
    return convert_columns(zip(keys, _transpose_rows(rows, len(keys), name), strict=True), name)


def _convert_named_rows(rows: Sequence[Any], name: str) -> pa.Table:
    """Return `rows` as a table. A field may first occur in any row, and is null where absent."""
    records = []
    for number, row in enumerate(rows, 1):
        if isinstance(row, Mapping):
            records.append(row)
        elif is_named_row(row):
            keys = row._fields if hasattr(row, "_fields") else [*row.keys()]
            records.append(dict(zip(keys, row, strict=True)))
            if len(records[-1]) < len(keys):
                raise InputError(f"{name}, row {number}: duplicate field names in {keys}")
        else:
            raise _build_row_error(name, number, "named fields, as in row 1", row)
    keys = dict.fromkeys(key for record in records for key in record)
    return convert_columns(((key, [record.get(key) for record in records]) for key in keys), name)


def read_pair_object(data: Any, name: str, options: ReadOptions) -> Table:
    """Return in-memory pairs or edges as a table. Raises `InputError` for an unsupported type."""
    if is_instance(data, "pandas", "Series") and _is_keyed_series(data):
        data = data.to_frame("weight" if data.name is None else data.name)
    if is_instance(data, "pandas", "DataFrame"):
        # Column positions in `options` do not count the index.
        columns = (options.source, options.target, options.weight, options.time)
        has_positions = any(str(column).isdecimal() for column in columns)
        return wrap_arrow_table(name, convert_frame(data, name, index_last=has_positions))
    if is_table(data):
        return wrap_arrow_table(name, convert_named_table(data, name))
    return wrap_arrow_table(name, _convert_unnamed_pairs(data, name))


def _is_keyed_series(series: Any) -> bool:
    """Return whether the index has an endpoint of each pair, as after `groupby` or `set_index`."""
    has_rows = len(series) > 0 and isinstance(series.iloc[0], tuple | list | Mapping | np.ndarray)
    return has_labeled_index(series) and not has_rows


def _convert_unnamed_pairs(data: Any, name: str) -> pa.Table:
    type_name = type(data).__name__
    if is_pyg_data(data):
        if getattr(data, "edge_label_index", None) is not None:
            raise InputError(
                f"{name}: the {type_name} has two sets of pairs; pass edge_index.T or "
                "edge_label_index.T"
            )
        return _convert_positional_columns([*get_edge_index(data, name)], name)
    if is_instance(data, "torch", "Tensor") and data.ndim == 2 and len(data) == 2 < data.shape[1]:
        raise InputError(f"{name}: expected a Tensor of shape [N, 2]; transpose an edge index")
    if is_instance(data, "networkx.classes.reportviews", "OutMultiEdgeView"):
        data = data()  # without the edge keys, which are not weights
    data = unwrap_tensor(data)
    if isinstance(data, np.ndarray) and data.ndim == 2:
        return _convert_positional_columns([*data.T], name)
    if isinstance(data, Mapping) and not isinstance(data, Set):  # networkx's views are both
        return _convert_mapping(data, name)
    is_iterable = isinstance(data, Iterable) and not isinstance(data, bytes)
    if not is_iterable or getattr(data, "ndim", 1) != 1 or is_instance(data, "networkx", "Graph"):
        raise InputError(
            f"{name}: cannot read the type {type_name}; pass a table, an [N, 2] array, or an "
            "iterable of pairs or dicts"
        )
    return _convert_rows(list(data), name)


def get_edge_index(data: Any, name: str) -> Any:
    """Return the `edge_index` of a PyTorch Geometric graph as an integer array of shape [2, E]."""
    edge_index = unwrap_tensor(getattr(data, "edge_index", None))
    is_matrix = isinstance(edge_index, np.ndarray) and edge_index.ndim == 2
    if not is_matrix or len(edge_index) != 2 or edge_index.dtype.kind not in "iu":
        raise InputError(
            f"{name}: the {type(data).__name__} has no integer edge_index of shape [2, E]; for a "
            "heterogeneous graph, pass edge_index.T of one edge type, or call to_homogeneous()"
        )
    return edge_index


def _convert_mapping(data: Mapping[Any, Any], name: str) -> pa.Table:
    """Convert {(source, target): weight}, or columns that include source and target.

    Columns with other names cannot be distinguished from an adjacency list.
    """
    if all(isinstance(key, tuple) for key in data):
        has_values = any(value is not None for value in data.values())
        return _convert_rows([(*key, data[key]) if has_values else key for key in data], name)
    columns = {key: unwrap_tensor(values) for key, values in data.items()}
    are_columns = all(
        isinstance(values, Iterable) and not isinstance(values, str | bytes | Mapping)
        for values in columns.values()
    )
    if are_columns and {"source", "target"} <= {str(key).casefold() for key in data}:
        return convert_columns(columns.items(), name)
    raise InputError(
        f"{name}: a {type(data).__name__} with the keys {reprlib.repr([*data])} is ambiguous; pass "
        "pyarrow.table(data) for columns, networkx.Graph(data) for neighbors, or [data] for one row"
    )


def _convert_rows(rows: list[Any], name: str) -> pa.Table:
    if not set(map(type, rows)) <= {tuple, list}:
        rows = [*map(unwrap_tensor, rows)]
        if is_named_row(rows[0]):
            _reject_node_objects(rows[0], name)
            return _convert_named_rows(rows, name)
        for number, row in enumerate(rows, 1):
            if isinstance(row, str | bytes) or not isinstance(row, _POSITIONAL_ROW_TYPES):
                raise _build_row_error(name, number, "a pair such as ('a', 'b')", row)
        rows = [*map(tuple, rows)]
    columns = _transpose_rows(rows, len(rows[0]) if rows else 2, name)
    if len(columns) == 3 and all(isinstance(value, Mapping) for value in columns[2]):
        # networkx's edges(data=True)
        endpoints = _convert_positional_columns(columns[:2], name)
        attributes = _convert_named_rows(columns[2], name)
        return pa.Table.from_arrays(
            endpoints.columns + attributes.columns, endpoints.column_names + attributes.column_names
        )
    return _convert_positional_columns(columns, name)


def _reject_node_objects(first_row: object, name: str) -> None:
    """Raise `InputError` if an endpoint in `first_row` is a node object, as in d3, not an id."""
    if not isinstance(first_row, Mapping):
        return
    for key in ("source", "target"):
        if isinstance(endpoint := first_row.get(key), Mapping):
            raise _build_row_error(name, 1, f"an id under {key!r}", endpoint)


def _transpose_rows(rows: Sequence[Any], column_count: int, name: str) -> list[Any]:
    if set(map(len, rows)) - {column_count}:
        index = next(index for index, row in enumerate(rows) if len(row) != column_count)
        raise _build_row_error(name, index + 1, f"{column_count} values, as in row 1", rows[index])
    return list(zip(*rows, strict=True)) or [()] * column_count


def _convert_positional_columns(columns: Sequence[Any], name: str) -> pa.Table:
    if not 2 <= len(columns) <= len(_POSITIONAL_NAMES):
        raise InputError(
            f"{name}: rows need two ids, and at most a weight and a time, not {len(columns)} "
            "values; transpose an edge index, and pass a matrix as scipy.sparse"
        )
    # With `adjacency_list`, the second column holds lists of neighbors.
    has_lists = len(columns[1]) > 0 and isinstance(columns[1][0], list | set)
    arrays = [
        convert_column(values, name, holds_ids=index == 0 or (index == 1 and not has_lists))
        for index, values in enumerate(columns)
    ]
    return pa.Table.from_arrays(arrays, _POSITIONAL_NAMES[: len(arrays)])


def _build_row_error(name: str, number: int, expected: str, row: object) -> InputError:
    actual = f"{type(row).__name__} {' '.join(reprlib.repr(row).split())}"
    return InputError(f"{name}, row {number}: expected {expected}, got {actual}")
