"""Conversion of in-memory node tables to the forms that `node_table` reads."""

import os
from collections.abc import Iterator, Mapping
from typing import Any

import pyarrow as pa

from rpdlc.adapters.graphs.frame_keys import convert_keyed_frame
from rpdlc.adapters.tabular.data_frames import convert_frame
from rpdlc.adapters.tabular.object_columns import is_instance, unwrap_tensor
from rpdlc.adapters.tabular.table_objects import (
    convert_named_table,
    is_pyg_data,
    is_record_list,
    is_table,
)
from rpdlc.domain.compute.columns import MAX_TEXT_BYTES
from rpdlc.domain.errors import InputError, require_within_limit
from rpdlc.domain.graph.graph import Graph
from rpdlc.domain.read_options import ReadOptions

_TABLE_NAME = "the nodes"


def convert_node_tables(nodes: Any, graph: Graph, options: ReadOptions, is_new: bool) -> object:
    """Return `nodes` with each table as a path, an Arrow table, a matrix or (ids, matrix).

    A list of tables and a mapping of sides keep their structure. `is_new` is true if `graph` is
    being loaded, and false if the rows update an existing graph.
    """

    def convert_table(data: Any) -> object:
        if isinstance(data, str | os.PathLike):
            return data
        if is_pyg_data(data) and getattr(data, "x", None) is not None:
            return unwrap_tensor(data.x)
        if is_instance(data, "pandas", "Series"):
            data = data.to_frame("value" if data.name is None else data.name)
        if isinstance(data, Iterator) and not is_table(data):
            data = list(data)
        if is_instance(data, "pandas", "DataFrame"):
            table = _convert_node_frame(data, graph, options, is_new)
        elif is_table(data) or _is_record_list(data):
            table = convert_named_table(data, _TABLE_NAME)
        elif isinstance(data, tuple) and len(data) == 2:
            return tuple(map(unwrap_tensor, data))
        elif hasattr(data, "__arrow_c_stream__"):
            raise InputError(f"`nodes` takes a table with an id column, not {type(data).__name__}")
        else:
            return unwrap_tensor(data)
        return _drop_oversized_columns(table, options)

    if isinstance(nodes, Mapping):
        return {side: convert_table(data) for side, data in nodes.items()}
    if isinstance(nodes, list) and not _is_record_list(nodes):
        return [*map(convert_table, nodes)]
    return convert_table(nodes)


def _is_record_list(data: Any) -> bool:
    """Return whether `data` is a list of rows. A list of pandas series is a list of tables."""
    return is_record_list(data) and not is_instance(data[0], "pandas", "Series")


def _convert_node_frame(frame: Any, graph: Graph, options: ReadOptions, is_new: bool) -> pa.Table:
    """Convert the pandas `frame` to a table, including its index if that may be the key."""
    frame = frame.copy(deep=False)
    for index, (key, column) in enumerate([*frame.items()]):
        # A tuple is a list of tags or a vector here, unless it is the id of a node.
        first_value = next(iter(column.dropna()), None) if column.dtype == object else None
        if (
            isinstance(first_value, tuple)
            and str(first_value) not in graph.ids
            and key != options.node_id
        ):
            frame.isetitem(
                index, column.map(lambda value: [*value] if isinstance(value, tuple) else value)
            )
    if options.node_id == "index" and frame.index.names == [None]:
        frame = frame.rename_axis("index")
    if options.node_id is not None:
        return convert_frame(frame, _TABLE_NAME, index_last=True)
    return convert_keyed_frame(
        frame, _TABLE_NAME, graph.ids, attribute_names=graph.attributes, describes_graph=is_new
    )


def _drop_oversized_columns(table: pa.Table, options: ReadOptions) -> pa.Table:
    """Drop the text columns above `MAX_TEXT_BYTES`, since an attribute is a single Arrow array.

    Raise `LimitError` for such a column unless `options.attributes` excludes it.
    """
    requested = {name.casefold() for name in options.attributes or ()}
    selected = []
    for index, (name, column) in enumerate(zip(table.column_names, table.columns, strict=True)):
        size = column.nbytes if column.type == pa.string() else 0
        if options.attributes is None or name.casefold() in requested:
            subject = f"{_TABLE_NAME}: bytes in column {name!r}"
            require_within_limit(size, MAX_TEXT_BYTES, subject, "; select others with `attributes`")
        if size <= MAX_TEXT_BYTES:
            selected.append(index)
    return table.select(selected)
