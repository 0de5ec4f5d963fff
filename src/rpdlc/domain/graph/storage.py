"""Serialization of a graph as an Arrow record batch with one row per node.

The column names and metadata keys are part of the registry format.
"""

import numpy as np
import pyarrow as pa

from rpdlc.domain.compute.arrays import Array, NodeIndices
from rpdlc.domain.compute.columns import from_numpy, to_numpy
from rpdlc.domain.graph.events import Events
from rpdlc.domain.graph.graph import Graph
from rpdlc.domain.graph.ids import NodeIds
from rpdlc.domain.graph.kinds import UNDIRECTED, create_kind

_ADJACENCY_COLUMN = "neighbours"
_ATTRIBUTE_PREFIX = "attribute:"


def graph_to_batch(graph: Graph) -> pa.RecordBatch:
    """Return `graph` as a record batch. An edge's weights and times are in its source's row."""
    columns = {
        "id": graph.ids.text,
        _ADJACENCY_COLUMN: _build_list_column(graph.indptr, graph.indices),
    }
    if graph.arcs is not None:
        columns["arcs"] = _build_list_column(graph.indptr, graph.arcs)
    columns |= _build_edge_value_columns(graph)
    columns |= {_ATTRIBUTE_PREFIX + name: column for name, column in graph.attributes.items()}
    metadata = {"kind": graph.kind.name, "first_target": str(graph.ids.first_target or "")}
    if any(graph.id_types):
        metadata["id_types"] = ",".join(graph.id_types)
    return pa.RecordBatch.from_arrays(list(columns.values()), list(columns), metadata=metadata)


def _build_edge_value_columns(graph: Graph) -> dict[str, pa.Array]:
    """Return the columns of the graph's events, or else those of its edge weights."""
    events = graph.events
    if events is None and graph.weights is None:
        return {}
    edge_offsets = np.searchsorted(graph.edges.sources, np.arange(graph.node_count + 1))
    columns = {}
    if events is not None:
        event_offsets = np.append(events.starts, len(events))[edge_offsets]
        columns["event_counts"] = _build_list_column(edge_offsets, events.counts)
        columns["times"] = _build_list_column(event_offsets, events.times)
        if events.weights is not None:
            columns["weights"] = _build_list_column(event_offsets, events.weights)
    elif graph.weights is not None:
        columns["weights"] = _build_list_column(edge_offsets, graph.weights)
        if graph.row_counts is not None:
            columns["row_counts"] = _build_list_column(edge_offsets, graph.row_counts)
    return columns


def _build_list_column(offsets: Array, values: Array) -> pa.Array:
    return pa.LargeListArray.from_arrays(from_numpy(offsets), from_numpy(values))


def graph_from_batch(batch: pa.RecordBatch) -> Graph:
    """Return the graph in `batch`, which may have any registry format.

    Raises `ValueError` or `KeyError` if `batch` is not a valid graph.
    """
    batch.validate(full=True)
    adjacency = batch[_ADJACENCY_COLUMN]
    column_names = batch.schema.names
    metadata = batch.schema.metadata or {}

    def read_list_values(name: str) -> Array | None:
        return to_numpy(batch[name].values) if name in column_names else None

    ids = NodeIds(batch["id"], int(metadata.get(b"first_target") or 0) or None)
    source_type, target_type = metadata.get(b"id_types", b",").decode().split(",")
    graph = Graph(
        ids,
        to_numpy(adjacency.offsets),
        _view_as_node_indices(adjacency.values),
        weights=read_list_values("weights"),
        arcs=read_list_values("arcs"),
        row_counts=read_list_values("row_counts"),
        id_types=(source_type, target_type),
        attributes={
            name.removeprefix(_ATTRIBUTE_PREFIX): batch[name]
            for name in column_names
            if name.startswith(_ATTRIBUTE_PREFIX)
        },
        kind=create_kind(metadata.get(b"kind", b"").decode() or UNDIRECTED.name, ids),
    )
    times = read_list_values("times")
    event_counts = read_list_values("event_counts")
    _validate_arrays(graph, times, event_counts)
    if times is None:
        return graph
    repeats = 1 if event_counts is None else event_counts
    edge_indices = np.repeat(np.arange(graph.edge_count, dtype=np.int32), repeats)
    return graph.with_events(Events(edge_indices, times, graph.weights))


def _validate_arrays(graph: Graph, times: Array | None, event_counts: Array | None) -> None:
    """Raise `ValueError` if the arrays are inconsistent, because kernels do not check bounds."""
    if not 0 <= graph.indices.min() <= graph.indices.max() < graph.node_count:
        raise ValueError(
            f"expected node indices from 0 to {graph.node_count - 1} in {_ADJACENCY_COLUMN!r}, "
            f"got {graph.indices.min()} to {graph.indices.max()}"
        )
    arc_count = 0 if graph.arcs is None else len(graph.arcs)
    if graph.kind.is_ordered and arc_count != len(graph.indices):
        raise ValueError(f"expected {len(graph.indices)} values in 'arcs', got {arc_count}")
    if event_counts is not None and (
        len(event_counts) != graph.edge_count or event_counts.min() < 1
    ):
        raise ValueError(f"expected {graph.edge_count} positive values in 'event_counts'")
    expected_count = graph.edge_count if event_counts is None else event_counts.sum()
    columns = {"weights": graph.weights, "times": times, "row_counts": graph.row_counts}
    for name, values in columns.items():
        if values is not None and len(values) != expected_count:
            raise ValueError(f"expected {expected_count} values in {name!r}, got {len(values)}")


def _view_as_node_indices(array: pa.Array) -> NodeIndices:
    """Return a view of `array` if it is mutable: a copy would take longer than decompression."""
    if array.type != pa.int32():
        raise ValueError(f"expected int32 values in {_ADJACENCY_COLUMN!r}, got {array.type}")
    data = array.buffers()[1]
    values = np.frombuffer(data, np.int32, len(array), 4 * array.offset)
    return values if data.is_mutable else values.copy()
