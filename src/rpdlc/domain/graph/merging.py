"""Adding edges to a graph. The result equals the graph that is built from all rows at once."""

import attrs
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rpdlc.domain import limits
from rpdlc.domain.compute.arrays import Array, Float64Array, Int64Array, NodeIndices
from rpdlc.domain.compute.columns import Column, from_numpy, to_numpy
from rpdlc.domain.compute.jit import kernel
from rpdlc.domain.errors import InputError, require_within_limit
from rpdlc.domain.formatting import format_count
from rpdlc.domain.graph.edge_list import EdgeList, align_attributes, build_graph
from rpdlc.domain.graph.events import Events
from rpdlc.domain.graph.graph import Graph
from rpdlc.domain.graph.ids import UNKNOWN, NodeIds
from rpdlc.domain.graph.kinds import create_kind
from rpdlc.domain.graph.pairs import Pairs

MIN_CONTINUATION_OVERLAP = 2 / 3
"""The fraction of the larger graph's edges that two snapshots of one network have in common."""

type _CsrArrays = tuple[Int64Array, NodeIndices, Array]
"""A graph's `indptr`, `indices` and `arcs`. `arcs` is empty unless the graph is directed."""


def order_by_side(ids: NodeIds, sources: Column, targets: Column) -> tuple[Column, Column]:
    """Swap the two ids of each row that lists the target side first.

    Rows may come in either order only if the graph is bipartite and its sides share no id.
    """
    if not ids.sides or ids.sides_share_ids:
        return sources, targets

    def count_known_endpoints(source_ids: Column, target_ids: Column) -> Array:
        is_source_known = ids.find(source_ids, "source") != UNKNOWN
        is_target_known = ids.find(target_ids, "target") != UNKNOWN
        counts: Array = np.sum([is_source_known, is_target_known], axis=0)
        return counts

    is_reversed = count_known_endpoints(targets, sources) > count_known_endpoints(sources, targets)
    condition = from_numpy(is_reversed.view(np.uint8)).cast("bool")
    return pc.if_else(condition, targets, sources), pc.if_else(condition, sources, targets)


def build_added_graph(graph: Graph, edge_list: EdgeList) -> Graph | None:
    """Build a graph of `graph`'s kind from `edge_list`, or return None if that has no edge."""
    if not len(edge_list.sources):
        return None
    # In a bipartite graph, a row with two equal ids is an edge and not a self-loop.
    has_unequal_ids = pc.any(pc.not_equal(edge_list.sources, edge_list.targets)).as_py()
    if not has_unequal_ids and not graph.ids.sides:
        return None
    sources, targets = order_by_side(graph.ids, edge_list.sources, edge_list.targets)
    return build_graph(attrs.evolve(edge_list, sources=sources, targets=targets), graph.kind.name)


def map_node_indices(ids: NodeIds, query_ids: NodeIds) -> NodeIndices:
    """Return the index in `ids` of each of `query_ids`, on the same side, or `UNKNOWN`."""
    if not query_ids.sides:
        return ids.find(query_ids.text)
    return np.concatenate(
        [ids.find(side_ids.text, side) for side, side_ids in query_ids.sides.items()]
    )


def map_edges(ids: NodeIds, graph: Graph) -> Pairs:
    """Return `graph.edges` with each endpoint as its index in `ids`, or `UNKNOWN`."""
    node_map = map_node_indices(ids, graph.ids)
    return Pairs(node_map[graph.edges.sources], node_map[graph.edges.targets])


def is_continuation(later: Graph, earlier: Graph) -> bool:
    """Return whether two graphs are snapshots of one network, by `MIN_CONTINUATION_OVERLAP`."""
    smaller_count, larger_count = sorted((later.edge_count, earlier.edge_count))
    min_common_count = MIN_CONTINUATION_OVERLAP * larger_count
    if smaller_count < min_common_count or later.kind.name != earlier.kind.name:
        return False
    earlier_edges = map_edges(later.ids, earlier)
    common_count = np.count_nonzero(later.has_edges(earlier_edges[earlier_edges.are_known]))
    return bool(common_count >= min_common_count)


def merge_graphs(base: Graph, added: Graph) -> Graph:
    """Return the union of two graphs of one kind.

    The non-null attribute values of `added` override those of `base`. The result has the report of
    `added`, with a note on the numbers of new edges and nodes.
    """
    ids, base_node_map, added_node_map = _merge_ids(base.ids, added.ids)
    require_within_limit(len(ids), limits.MAX_NODES, f"{added.name}: nodes")
    kind = create_kind(base.kind.name, ids)
    added_edges = Pairs(added_node_map[added.edges.sources], added_node_map[added.edges.targets])
    reindexed_added = Graph.from_edges(ids, kind.deduplicate(added_edges), kind)
    indptr, indices, arcs = _merge_adjacency(base, base_node_map, reindexed_added)

    attributes: dict[str, pa.Array] = {}
    for graph, node_map in ((base, base_node_map), (added, added_node_map)):
        if graph.attributes:
            for name, column in align_attributes(graph.attributes, node_map, len(ids)).items():
                attributes[name] = pc.coalesce(column, attributes.get(name, column))

    is_new = _are_edges_new(base, added)
    report = added.report
    if report is not None:
        new_edges = format_count(int(is_new.sum()), "link")
        new_nodes = format_count(len(ids) - len(base.ids), "node")
        report = attrs.evolve(report, notes=(f"added {new_edges} and {new_nodes}", *report.notes))
    merged = attrs.evolve(
        base,
        ids=ids,
        indptr=indptr,
        indices=indices,
        arcs=arcs if kind.is_ordered else None,
        kind=kind,
        attributes=attributes,
        report=report,
    )
    if base.events is None and base.weights is None and added.weights is None:
        return merged
    added_rows = merged.find_edge_rows(added_edges)
    base_rows = np.delete(np.arange(merged.edge_count, dtype=np.int32), added_rows[is_new])
    if base.events is None:
        return _merge_weights(merged, base, base_rows, added, added_rows)
    return _merge_events(merged, base, base_rows, added, added_rows)


def _merge_ids(base_ids: NodeIds, added_ids: NodeIds) -> tuple[NodeIds, NodeIndices, NodeIndices]:
    """Return the union of the ids, and the index in it of each of `base_ids` and `added_ids`."""
    base_count = len(base_ids)
    added_indices = map_node_indices(base_ids, added_ids)
    new_nodes = np.flatnonzero(added_indices == UNKNOWN)
    if not len(new_nodes):
        return base_ids, np.arange(base_count, dtype=np.int32), added_indices
    unsorted_ids = pa.concat_arrays([base_ids.text, added_ids.take(new_nodes)])
    added_indices[new_nodes] = base_count + np.arange(len(new_nodes))
    order = to_numpy(pc.sort_indices(unsorted_ids))
    first_target = None
    if base_ids.first_target is not None and added_ids.first_target is not None:
        is_target = np.append(
            np.arange(base_count) >= base_ids.first_target, new_nodes >= added_ids.first_target
        )
        order = order[np.argsort(is_target[order], kind="stable")]
        first_target = int(np.count_nonzero(~is_target))
    ranks = np.empty(len(unsorted_ids), np.int32)
    ranks[order] = np.arange(len(unsorted_ids))
    merged_ids = NodeIds(unsorted_ids.take(from_numpy(order)), first_target)
    return merged_ids, ranks[:base_count], ranks[added_indices]


def _are_edges_new(base: Graph, added: Graph) -> Array:
    """Return a mask of the `added.edges` that `base` does not have."""
    edges = map_edges(base.ids, added)
    is_known = edges.are_known
    is_new = ~is_known
    is_new[is_known] = ~base.has_edges(edges[is_known])
    return is_new


def _merge_weights(
    merged: Graph, base: Graph, base_rows: Array, added: Graph, added_rows: Array
) -> Graph:
    """Return `merged` with the mean weight of each edge's input rows. The default weight is 1.

    `base_rows` and `added_rows` are the indices in `merged.edges` of the two graphs' edges.
    """
    weights = np.ones(merged.edge_count)
    row_counts = np.zeros(merged.edge_count, np.int32)
    weights[base_rows] = 1 if base.weights is None else base.weights
    row_counts[base_rows] = 1 if base.row_counts is None else base.row_counts
    added_weights = np.ones(added.edge_count) if added.weights is None else added.weights
    added_counts = 1 if added.row_counts is None else added.row_counts
    base_counts = row_counts[added_rows]
    total_counts = base_counts + added_counts
    means = (weights[added_rows] * base_counts + added_weights * added_counts) / total_counts
    weights[added_rows] = np.where(base_counts, means, added_weights)
    row_counts[added_rows] = total_counts
    has_duplicates = row_counts.max() > 1
    return attrs.evolve(merged, weights=weights, row_counts=row_counts if has_duplicates else None)


def _merge_events(
    merged: Graph, base: Graph, base_rows: Array, added: Graph, added_rows: Array
) -> Graph:
    """Return `merged` with the events of both graphs. Only the edges of `added` are sorted again.

    `base_rows` and `added_rows` are the indices in `merged.edges` of the two graphs' edges.
    """
    base_events, added_events = base.events, added.events
    assert base_events is not None
    if added_events is None:
        raise InputError(
            f"{added.name} has no times, and the graph has: name their column with `time`"
        )
    base_edge_indices = base_rows[base_events.edge_indices]
    is_edge_added = np.zeros(merged.edge_count, np.bool_)
    is_edge_added[added_rows] = True
    needs_sorting = is_edge_added[base_edge_indices]
    base_weights, added_weights = (
        np.ones(len(events)) if events.weights is None else events.weights
        for events in (base_events, added_events)
    )
    sorted_events = Events.from_rows(
        np.append(base_edge_indices[needs_sorting], added_rows[added_events.edge_indices]),
        np.append(base_events.times[needs_sorting], added_events.times),
        np.append(base_weights[needs_sorting], added_weights),
    )
    insertion_points = np.searchsorted(
        base_edge_indices[~needs_sorting], sorted_events.edge_indices
    )

    def merge_values(base_values: Array, sorted_values: Float64Array | NodeIndices | None) -> Array:
        assert sorted_values is not None
        return np.insert(base_values[~needs_sorting], insertion_points, sorted_values)

    has_weights = base_events.weights is not None or added_events.weights is not None
    events = Events(
        edge_indices=merge_values(base_edge_indices, sorted_events.edge_indices),
        times=merge_values(base_events.times, sorted_events.times),
        weights=merge_values(base_weights, sorted_events.weights) if has_weights else None,
    )
    return merged.with_events(events)


def _merge_adjacency(base: Graph, base_node_map: NodeIndices, added: Graph) -> _CsrArrays:
    """Return the CSR arrays of the union. `base_node_map` maps `base`'s nodes to `added`'s."""
    capacity = len(base.indices) + len(added.indices)
    indptr = np.zeros(added.node_count + 1, np.int64)
    indices = np.empty(capacity, np.int32)
    arcs = np.empty(capacity if added.kind.is_ordered else 0, np.uint8)
    _merge_csr_rows(
        base_node_map, _get_csr_arrays(base), _get_csr_arrays(added), indptr, indices, arcs
    )
    return indptr, indices[: indptr[-1]], arcs[: indptr[-1]]


def _get_csr_arrays(graph: Graph) -> _CsrArrays:
    arcs = np.zeros(0, np.uint8) if graph.arcs is None else graph.arcs
    return graph.indptr, graph.indices, arcs


@kernel
def _merge_csr_rows(
    base_node_map: NodeIndices,
    base: _CsrArrays,
    added: _CsrArrays,
    indptr: Int64Array,
    indices: NodeIndices,
    arcs: Array,
) -> None:
    """Write the union of two graphs to `indptr`, `indices` and `arcs`, by merging sorted rows.

    `added` uses the output's node indices. The ascending `base_node_map` converts those of `base`.
    """
    base_indptr, base_indices, base_arcs = base
    added_indptr, added_indices, added_arcs = added
    base_node, size = 0, 0
    sentinel = len(indptr)  # follows each row of `added`, and is greater than every node index
    for node in range(len(indptr) - 1):
        base_index = base_end = 0
        if base_node < len(base_node_map) and base_node_map[base_node] == node:
            base_index, base_end = base_indptr[base_node], base_indptr[base_node + 1]
            base_node += 1
        if added_indptr[node] == added_indptr[node + 1]:  # most rows are only renumbered
            for offset in range(np.uint64(base_end - base_index)):
                write_index, read_index = np.uint64(size) + offset, np.uint64(base_index) + offset
                indices[write_index] = base_node_map[np.uint32(base_indices[read_index])]
                if len(arcs):
                    arcs[write_index] = base_arcs[read_index]
            size, base_index = size + base_end - base_index, base_end
        for added_index in range(added_indptr[node], added_indptr[node + 1] + 1):
            added_neighbor = (
                added_indices[added_index] if added_index < added_indptr[node + 1] else sentinel
            )
            base_arc_bits = 0
            while base_index < base_end:
                base_neighbor = base_node_map[base_indices[base_index]]
                if base_neighbor > added_neighbor:
                    break
                if len(arcs):
                    arcs[size] = base_arcs[base_index]
                    base_arc_bits = base_arcs[base_index] if base_neighbor == added_neighbor else 0
                indices[size] = base_neighbor
                size += base_neighbor != added_neighbor  # a duplicate is overwritten below
                base_index += 1
            if added_neighbor != sentinel:
                if len(arcs):
                    arcs[size] = base_arc_bits | added_arcs[added_index]
                indices[size] = added_neighbor
                size += 1
        indptr[node + 1] = size
