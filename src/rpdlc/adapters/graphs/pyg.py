"""PyTorch Geometric `Data` objects, read through their attributes without importing torch."""

from typing import Any

import attrs
import numpy as np
import pyarrow as pa

from rpdlc.adapters.graphs.edge_table import add_edge_values
from rpdlc.adapters.tabular import cells
from rpdlc.adapters.tabular.data_frames import convert_columns
from rpdlc.adapters.tabular.object_columns import unwrap_tensor
from rpdlc.adapters.tabular.table import wrap_arrow_table
from rpdlc.adapters.tabular.table_objects import get_edge_index
from rpdlc.domain import limits
from rpdlc.domain.compute.columns import from_numpy
from rpdlc.domain.errors import InputError, require_within_limit
from rpdlc.domain.graph.attribute_columns import build_vector_column
from rpdlc.domain.graph.edge_list import EdgeList
from rpdlc.domain.graph.kind_detection import KindHint
from rpdlc.domain.read_options import ReadOptions

_GRAPH_NAME = "the PyG graph"
_STRUCTURE_FIELDS = ("edge_index", "num_nodes", "x", "src", "dst")
_FEATURE_ATTRIBUTE = "vector"
"""The attribute name of `x`. A matrix passed as `nodes` has the same, and so updates it."""


def read_pyg_graph(data: Any, options: ReadOptions) -> EdgeList:
    """Read `edge_index`, the scalar edge attributes, and `x` as node features. Ids count from 0."""
    edge_index = get_edge_index(data, _GRAPH_NAME)
    node_count = max(getattr(data, "num_nodes", None) or 0, int(edge_index.max(initial=-1)) + 1)
    require_within_limit(node_count, limits.MAX_NODES, f"{_GRAPH_NAME}: nodes")
    if edge_index.min(initial=0) < 0:
        raise InputError(f"{_GRAPH_NAME}: edge_index has the negative index {edge_index.min()}")
    ids = cells.as_text(from_numpy(np.arange(node_count)))
    sources, targets = (ids.take(from_numpy(indices)) for indices in edge_index)
    columns, ignored_fields = _select_edge_attributes(data, edge_index.shape[1], node_count)
    rows = convert_columns(
        [("source", sources), ("target", targets), *columns.items()], _GRAPH_NAME
    )
    edges = add_edge_values(
        wrap_arrow_table(_GRAPH_NAME, rows),
        rows,
        (0, 1),
        sources,
        targets,
        options,
        KindHint.DIRECTED,
        is_bidirectional=False,
    )
    notes = (f"fields ignored: {', '.join(ignored_fields)}",) if ignored_fields else ()
    features = unwrap_tensor(getattr(data, "x", None))
    attributes = {}
    if features is not None:
        attributes[_FEATURE_ATTRIBUTE] = _convert_node_features(features, node_count)
    return attrs.evolve(edges, nodes=ids, attributes=attributes, notes=(*edges.notes, *notes))


def _select_edge_attributes(
    data: Any, edge_count: int, node_count: int
) -> tuple[dict[str, Any], list[str]]:
    """Return the fields that have one scalar per edge, and the names of the other fields."""
    columns, ignored_fields = {}, []
    for key, field in (data.to_dict() if hasattr(data, "to_dict") else vars(data)).items():
        if key in _STRUCTURE_FIELDS or field is None:
            continue
        values = unwrap_tensor(field)
        has_edge_shape = getattr(values, "shape", None) in ((edge_count,), (edge_count, 1))
        # As in PyG, the name decides if the shape also fits nodes. edge_label has its own index.
        is_edge_level = edge_count != node_count or "edge" in key
        if has_edge_shape and is_edge_level and not key.endswith("edge_label"):
            columns[key] = values.reshape(-1)
        else:
            ignored_fields.append(key)
    return columns, ignored_fields


def _convert_node_features(features: Any, node_count: int) -> pa.Array:
    """Convert `x`, dense or sparse and of shape (nodes, F) or (nodes,), to a vector column."""
    if not hasattr(features, "shape") or features.shape[:1] != (node_count,) or features.ndim > 2:
        actual = getattr(features, "shape", type(features).__name__)
        raise InputError(f"{_GRAPH_NAME}: expected x of shape [{node_count}, F], got {actual}")
    matrix = features.reshape(node_count, -1)
    if hasattr(matrix, "tocsr") and not np.isfinite(matrix.data).all():
        raise InputError(f"{_GRAPH_NAME}: the sparse x has a value that is not finite")
    if hasattr(matrix, "tocsr") or np.isfinite(matrix).all():
        return build_vector_column(matrix)
    # Dense rows are validated with the graph's other attributes, where NaN is a missing value.
    return pa.FixedSizeListArray.from_arrays(from_numpy(matrix), matrix.shape[1])
