"""The file `graph.arrow`: a graph, with any encoded attributes as further columns."""

from typing import Any

import numpy as np
import pyarrow as pa

from rpdlc.domain.attributes.encoded import MISSING, QUANTILE_COUNT, EncodedAttributes, TermMatrix
from rpdlc.domain.attributes.encoded_graph import attach_encoded, get_encoded
from rpdlc.domain.compute.arrays import Array
from rpdlc.domain.compute.columns import from_numpy, to_numpy
from rpdlc.domain.graph.graph import Graph
from rpdlc.domain.graph.storage import graph_from_batch, graph_to_batch

_PREFIX = "encoded:"
_COLUMN_NAMES = {
    "has_attributes": "described",
    "vectors": "vectors",
    "codes": "codes",
    "quantiles": "ranks",
    "nearest_neighbors": "alike",
    "was_searched": "searched",
    "terms": "terms",
}
"""The stored column of each field of `EncodedAttributes`."""


def serialize_graph(graph: Graph) -> bytes:
    """Serialize `graph` as an Arrow file with a row for each node."""
    batch = graph_to_batch(graph)
    if (encoded := get_encoded(graph)) is not None:
        for name, column in _build_encoded_columns(encoded).items():
            batch = batch.append_column(name, column)
        batch = batch.replace_schema_metadata({**batch.schema.metadata, b"encoding": encoded.key})
    sink = pa.BufferOutputStream()
    options = pa.ipc.IpcWriteOptions(compression="zstd")
    with pa.ipc.new_file(sink, batch.schema, options=options) as writer:
        writer.write_batch(batch)
    return bytes(sink.getvalue())


def deserialize_graph(content: bytes) -> Graph:
    """Read a graph of any registry format. Raises `ValueError` or `KeyError` for anything else."""
    batch = pa.ipc.open_file(content).get_batch(0)
    graph = graph_from_batch(batch)
    key = (batch.schema.metadata or {}).get(b"encoding")
    if key is None:
        return graph
    return attach_encoded(graph, _read_encoded_columns(batch, key.decode()))


def _build_encoded_columns(encoded: EncodedAttributes) -> dict[str, pa.Array]:
    """Return each array of `encoded`, by its stored name, as a column with a list for each node."""

    def build_list_column(offsets: Array, values: Array) -> pa.Array:
        return pa.LargeListArray.from_arrays(from_numpy(offsets), from_numpy(values))

    row_bounds = np.arange(len(encoded) + 1)
    columns = {}
    for name, array in encoded.get_row_arrays().items():
        values = array.view(np.uint8) if array.dtype == np.bool_ else array
        columns[name] = build_list_column(row_bounds * array[0].size, values)
    columns["terms"] = build_list_column(encoded.terms.indptr, encoded.terms.entries)
    return {_PREFIX + _COLUMN_NAMES[name]: column for name, column in columns.items()}


def _read_encoded_columns(batch: pa.RecordBatch, key: str) -> EncodedAttributes:
    """Invert `_build_encoded_columns`. Raises `ValueError` or `KeyError` if `batch` is corrupt."""

    def read_values(name: str) -> Array:
        return to_numpy(batch[_PREFIX + _COLUMN_NAMES[name]].values)

    node_count = len(batch)
    matrices: dict[str, Any] = {
        name: read_values(name).reshape(node_count, -1)
        for name in ("vectors", "codes", "quantiles", "nearest_neighbors")
    }
    masks: dict[str, Any] = {
        name: read_values(name).reshape(node_count).view(np.bool_)
        for name in ("has_attributes", "was_searched")
    }
    terms = TermMatrix(to_numpy(batch[_PREFIX + "terms"].offsets), read_values("terms"))

    # Kernels use these values as indices without bounds checks.
    upper_bounds = {"codes": 2**31, "quantiles": QUANTILE_COUNT, "nearest_neighbors": node_count}
    for name, upper_bound in upper_bounds.items():
        minimum, maximum = int(matrices[name].min(initial=0)), int(matrices[name].max(initial=0))
        if minimum < MISSING or maximum >= upper_bound:
            raise ValueError(
                f"the encoded {name} are out of range: expected {MISSING} to {upper_bound - 1}, "
                f"got {minimum} to {maximum}"
            )
    if terms.entries.min(initial=0) < 0:
        raise ValueError("the encoded terms are out of range: a term index is negative")
    return EncodedAttributes(key, terms=terms, **matrices, **masks)
