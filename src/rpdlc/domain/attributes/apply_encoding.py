"""Apply a version's attribute encoding to a graph, encoding only the rows that changed."""

from collections.abc import Collection, Mapping

import attrs
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rpdlc.domain.attributes.encoded import MISSING, EncodedAttributes
from rpdlc.domain.attributes.encoded_graph import (
    attach_encoded,
    get_encoded,
    require_encoded,
    strip_encoded,
)
from rpdlc.domain.attributes.encoding import AttributeEncoding, compute_encoding_key, load_encoding
from rpdlc.domain.attributes.nearest_neighbors import (
    find_searchable_nodes,
    search_nearest_neighbors,
)
from rpdlc.domain.compute.arrays import Array, BoolArray, NodeIndices
from rpdlc.domain.compute.columns import from_numpy, to_numpy
from rpdlc.domain.graph.attribute_columns import has_value, is_text
from rpdlc.domain.graph.attribute_merging import overlay_column
from rpdlc.domain.graph.graph import Graph
from rpdlc.domain.graph.ids import UNKNOWN
from rpdlc.domain.graph.merging import map_node_indices

_MAX_UNSEARCHED_FRACTION = 0.03
"""If a larger fraction of the searchable nodes is new, the kNN search is redone for all nodes."""


def apply_attribute_encoding(content: bytes | None, graph: Graph, reference: Graph) -> Graph:
    """Return `graph` with its attributes encoded as a version reads them.

    The result has only the columns that the version reads, so no other column is ever stored.

    Parameters
    ----------
    content : bytes or None
        The version's serialized `AttributeEncoding`; None if the version reads no attributes.
    graph : Graph
    reference : Graph
        A graph that the version has already encoded. It supplies the attribute values that `graph`
        lacks, and the encoded rows of the nodes whose values are unchanged.
    """
    if content is None:
        return select_columns(strip_encoded(graph), ())
    existing = get_encoded(graph)
    if not existing or len(existing) != graph.node_count:
        existing = None
    if existing is not None and existing.encoding is content:
        return graph
    key = compute_encoding_key(content)
    encoding = load_encoding(content)
    graph = select_columns(graph, encoding.column_names)
    if existing is not None and existing.key == key:
        return attach_encoded(graph, attrs.evolve(existing, encoding=content))

    reference_indices = _map_to_reference(graph, reference)
    columns, is_changed = _merge_columns(graph, reference, reference_indices, encoding.column_names)
    changed_nodes = np.flatnonzero(is_changed)

    encoded = require_encoded(reference)
    rows = reference_indices.copy()
    if len(changed_nodes):
        rows[changed_nodes] = len(encoded) + np.arange(len(changed_nodes))
        encoded = encoded.concatenate(_encode_nodes(encoding, key, columns, changed_nodes))
    if len(changed_nodes) or graph.ids is not reference.ids:
        encoded = _remap_neighbors(encoded.take(rows), reference_indices, reference.node_count)

    is_searchable = find_searchable_nodes(graph, encoded)
    unsearched_count = np.count_nonzero(is_searchable & ~encoded.was_searched)
    if unsearched_count > _MAX_UNSEARCHED_FRACTION * np.count_nonzero(is_searchable):
        encoded = search_nearest_neighbors(graph, encoded)
    elif len(changed_nodes):
        encoded = search_nearest_neighbors(graph, encoded, is_changed)
    return attach_encoded(
        attrs.evolve(graph, attributes=columns), attrs.evolve(encoded, encoding=content)
    )


def select_columns(graph: Graph, names: Collection[str]) -> Graph:
    """Return `graph` without the attributes that are not in `names`; itself if there are none."""
    selected = {name: values for name, values in graph.attributes.items() if name in names}
    is_unchanged = len(selected) == len(graph.attributes)
    return graph if is_unchanged else attrs.evolve(graph, attributes=selected)


def _map_to_reference(graph: Graph, reference: Graph) -> NodeIndices:
    """Return the index in `reference` of each node of `graph`, or `UNKNOWN`."""
    if graph.ids is reference.ids:
        return np.arange(graph.node_count, dtype=np.int32)
    return map_node_indices(reference.ids, graph.ids)


def _merge_columns(
    graph: Graph, reference: Graph, reference_indices: NodeIndices, names: Collection[str]
) -> tuple[dict[str, pa.Array], BoolArray]:
    """Return the columns `names`, with the values of `graph` overriding those of `reference`.

    The second result is the mask of the nodes that are new or may have a changed value.
    """
    columns = dict(graph.attributes)
    is_changed = reference_indices == UNKNOWN
    for name in names:
        old_values = reference.attributes[name]
        if graph.ids is not reference.ids:
            indices = from_numpy(reference_indices, reference_indices != UNKNOWN)
            old_values = old_values.take(indices)
        new_values = graph.attributes.get(name)
        if new_values is None or new_values is old_values:
            columns[name] = old_values
        else:
            is_changed |= _find_changed_values(new_values, old_values)
            columns[name] = overlay_column(name, old_values, new_values)
    return columns, is_changed


def _find_changed_values(new_values: pa.Array, old_values: pa.Array) -> BoolArray:
    """Return the mask of the non-null `new_values` that may differ from `old_values`.

    Vector columns are compared as a whole, so one changed vector marks every non-null row.
    """
    is_changed = to_numpy(new_values.is_valid())
    rows = np.flatnonzero(is_changed & to_numpy(old_values.is_valid()))
    indices = from_numpy(rows)
    new_common, old_common = new_values.take(indices), old_values.take(indices)
    if is_text(new_values) and is_text(old_values):
        is_changed[rows] = to_numpy(pc.not_equal(new_common, old_common))
    elif new_common.equals(old_common):
        is_changed[rows] = False
    return is_changed


def _encode_nodes(
    encoding: AttributeEncoding, key: str, columns: Mapping[str, pa.Array], nodes: Array
) -> EncodedAttributes:
    """Encode the rows `nodes` of `columns`. If they have no value, scikit-learn is not imported."""
    has_attributes = np.any([has_value(columns[name]) for name in encoding.column_names], 0)
    selected = {name: columns[name].take(from_numpy(nodes)) for name in encoding.column_names}
    matrices = None if has_attributes[nodes].any() else encoding.build_empty_matrices(len(nodes))
    return encoding.encode(selected, key, matrices)


def _remap_neighbors(
    encoded: EncodedAttributes, reference_indices: NodeIndices, reference_node_count: int
) -> EncodedAttributes:
    """Translate `encoded.nearest_neighbors` from the reference's node indices to the graph's."""
    # The extra last entry maps MISSING, which is the index -1, to itself.
    new_indices = np.full(reference_node_count + 1, MISSING, np.int32)
    is_in_reference = reference_indices != UNKNOWN
    new_indices[reference_indices[is_in_reference]] = np.flatnonzero(is_in_reference)
    return attrs.evolve(encoded, nearest_neighbors=new_indices[encoded.nearest_neighbors])
