"""Conversion of node and edge records, as graph formats and libraries have them, to edge lists."""

import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import attrs
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rpdlc.adapters.graphs.edge_table import add_edge_values
from rpdlc.adapters.tabular import cells
from rpdlc.adapters.tabular.object_columns import format_id, unwrap_tensor
from rpdlc.adapters.tabular.table import wrap_arrow_table
from rpdlc.domain.compute.arrays import Array, BoolArray
from rpdlc.domain.compute.columns import build_table, build_text_column, from_numpy, to_numpy
from rpdlc.domain.errors import InputError
from rpdlc.domain.formatting import format_count
from rpdlc.domain.graph.edge_list import EdgeList
from rpdlc.domain.graph.id_normalization import normalize_unicode
from rpdlc.domain.graph.kind_detection import KindHint
from rpdlc.domain.graph.kinds import Bipartite
from rpdlc.domain.read_options import ReadOptions

AttributeColumns = Mapping[str, Sequence[object]]
"""Maps each attribute's name to its value for each node, or for each edge."""
Direction = Sequence[bool] | bool | None
"""Whether all edges, or each edge, are directed; None if the input does not declare it."""
_SIDE_ATTRIBUTES = ("bipartite", "type")
_SOURCE_SIDE_VALUES = ("0", "false")
_TARGET_SIDE_VALUES = ("1", "true")


@attrs.frozen
class GraphRecords:
    """A graph as one record of attributes for each node and each edge.

    Attributes
    ----------
    name : str
        The input's name in messages.
    node_records : mapping
        The attributes of each node, by its key.
    edge_records : sequence of tuple
        The source key, target key and attributes of each edge.
    is_directed : Direction
    """

    name: str
    node_records: Mapping[Any, Mapping[str, object]]
    edge_records: Sequence[tuple[Hashable, Hashable, Mapping[str, object]]]
    is_directed: Direction

    def to_edge_list(self, options: ReadOptions, id_attributes: Sequence[str] = ()) -> EdgeList:
        """Convert with `build_named_edges`, adding any endpoint that `node_records` lacks."""
        index_by_key = {key: index for index, key in enumerate(self.node_records)}
        endpoints = [
            index_by_key.setdefault(key, len(index_by_key))
            for edge in self.edge_records
            for key in edge[:2]
        ]
        node_attributes = _to_columns([self.node_records.get(key, {}) for key in index_by_key])
        edge_attributes = _to_columns([data for *_, data in self.edge_records])
        return build_named_edges(
            self.name,
            list(index_by_key),
            node_attributes,
            np.array(endpoints, np.int64),
            edge_attributes,
            options,
            id_attributes,
            self.is_directed,
        )


def _to_columns(records: Sequence[Mapping[str, object]]) -> AttributeColumns:
    """Transpose `records` into one column for each key, with None for a missing value."""
    keys = dict.fromkeys(key for record in records for key in record)
    return {str(key): [record.get(key) for record in records] for key in keys}


def build_named_edges(
    name: str,
    node_keys: Sequence[object],
    node_attributes: AttributeColumns,
    endpoints: Array,
    edge_attributes: AttributeColumns,
    options: ReadOptions,
    id_attributes: Sequence[str],
    is_directed: Direction,
) -> EdgeList:
    """Build an edge list with text ids from edges between node indices.

    Parameters
    ----------
    name : str
        The input's name in messages.
    node_keys : sequence
        The key of each node. It is the node's id unless one of `id_attributes` is usable.
    node_attributes : AttributeColumns
    endpoints : array of int
        Indices into `node_keys`, of shape (edges, 2) or flattened.
    edge_attributes : AttributeColumns
        Weights, times and labels are detected among them as among the columns of an edge table.
    options : ReadOptions
    id_attributes : sequence of str
        Node attributes in order of preference. The first with unique values supplies the ids.
    is_directed : Direction
    """
    attributes = {key: _format_values(values) for key, values in node_attributes.items()}
    endpoints = endpoints.reshape(-1, 2)
    is_bidirectional: BoolArray | bool = False
    kind_hint = KindHint.UNIPARTITE
    if is_directed is not None:
        is_bidirectional = ~np.broadcast_to(np.array(is_directed, np.bool_), len(endpoints))
        kind_hint = KindHint.DIRECTED
    may_be_bipartite = options.kind in (None, Bipartite.name)
    is_target = _detect_sides(attributes, endpoints) if may_be_bipartite else None
    id_candidates = {key: attributes[key] for key in id_attributes if key in attributes}
    ids, id_notes = _select_ids(name, node_keys, id_candidates, is_target)
    if is_target is not None:
        # Orient every edge from the source side to the target side.
        endpoints = np.where(is_target[endpoints[:, :1]], np.fliplr(endpoints), endpoints)
        is_bidirectional = False
        kind_hint = KindHint.BIPARTITE
    sources, targets = (ids.take(from_numpy(indices)) for indices in endpoints.T)
    columns = {"source": sources, "target": targets}
    columns |= {
        key: _format_values(values) for key, values in edge_attributes.items() if key not in columns
    }
    rows = build_table(columns)
    table = wrap_arrow_table(name, rows)
    edges = add_edge_values(
        table, rows, (0, 1), sources, targets, options, kind_hint, is_bidirectional
    )
    attributes = {key: column for key, column in attributes.items() if key not in id_attributes}
    edges = attrs.evolve(edges, nodes=ids, attributes=attributes, notes=(*id_notes, *edges.notes))
    return edges if is_target is None else _assign_sides(edges, is_target)


def _select_ids(
    name: str,
    node_keys: Sequence[object],
    id_candidates: Mapping[str, pa.Array],
    is_target: BoolArray | None,
) -> tuple[pa.Array, tuple[str, ...]]:
    """Return each node's id, and a note for each attribute in `id_candidates` that was skipped.

    The sides of a bipartite graph are separate namespaces, so each selects its ids independently.
    """
    if is_target is None:
        is_target = np.zeros(len(node_keys), np.bool_)
    ids_by_side = []
    notes = []
    for indices in (np.flatnonzero(~is_target), np.flatnonzero(is_target)):
        for key, column in id_candidates.items():
            ids = normalize_unicode(cells.trim_text(column.take(from_numpy(indices))))
            if _are_valid_ids(ids):
                break
            notes.append(f"node attribute {key!r} not used as id: it has duplicate or empty values")
        else:
            ids = build_text_column([format_id(node_keys[index]) for index in indices.tolist()])
            if not _are_valid_ids(ids):
                raise InputError(
                    f"{name} has ids that are empty, or the same as text, such as 1 and '1'"
                )
        ids_by_side.append(normalize_unicode(ids))
    node_order = np.argsort(np.argsort(is_target, kind="stable"))
    return pa.concat_arrays(ids_by_side).take(from_numpy(node_order)), tuple(dict.fromkeys(notes))


def _assign_sides(edges: EdgeList, is_target: BoolArray) -> EdgeList:
    """Return `edges` with each of `edges.nodes` on the side that `is_target` gives."""
    source_nodes = cells.filter_rows(edges.nodes, ~is_target)
    target_nodes = cells.filter_rows(edges.nodes, is_target)
    # `EdgeList.attributes` is keyed by id, and an id on both sides resolves to the source side.
    is_selected = ~(is_target & to_numpy(pc.is_in(edges.nodes, source_nodes)))
    notes = edges.notes
    if not is_selected.all() and edges.attributes.keys() - {*_SIDE_ATTRIBUTES}:
        count_text = format_count(int(np.count_nonzero(~is_selected)), "target node")
        notes += (f"attributes ignored for {count_text} with the id of a source node: use `nodes`",)
    return attrs.evolve(
        edges,
        source_nodes=source_nodes,
        target_nodes=target_nodes,
        nodes=cells.filter_rows(edges.nodes, is_selected),
        attributes={
            key: cells.filter_rows(values, is_selected) for key, values in edges.attributes.items()
        },
        notes=notes,
    )


def _detect_sides(attributes: Mapping[str, pa.Array], endpoints: Array) -> BoolArray | None:
    """Return whether each node is on the target side, by networkx's `bipartite` or igraph's `type`.

    Return None unless one of these attributes has two values, and every edge joins the two.
    """
    for key in _SIDE_ATTRIBUTES:
        values = [value.lower() for value in attributes.get(key, build_text_column([])).to_pylist()]
        unique_values = list(dict.fromkeys(values))
        is_boolean = {*unique_values} <= {*_SOURCE_SIDE_VALUES, *_TARGET_SIDE_VALUES}
        if len(unique_values) == 2 and all(unique_values) and (is_boolean or key == "bipartite"):
            is_target = np.isin(values, _TARGET_SIDE_VALUES if is_boolean else unique_values[1:])
            if (is_target[endpoints[:, 0]] != is_target[endpoints[:, 1]]).all():
                return is_target
    return None


def _are_valid_ids(ids: pa.Array) -> bool:
    """Return whether `ids` are unique and not empty."""
    return len(ids.unique()) == len(ids) and not cells.is_empty(ids).any()


def _format_values(values: Sequence[object]) -> pa.Array:
    """Convert attribute `values` to a text column, in which None and NaN are empty."""

    def format_value(value: object) -> str:
        if isinstance(value, float):
            return "" if math.isnan(value) else str(int(value) if value.is_integer() else value)
        if isinstance(value, np.ndarray):  # `str` would truncate a long array
            return str(value.tolist())
        return "" if value is None else str(value)

    return build_text_column([format_value(unwrap_tensor(value)) for value in values])
