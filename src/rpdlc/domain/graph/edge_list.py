"""Building a graph from an edge list."""

from collections.abc import Mapping

import attrs
import numpy as np
import pyarrow as pa

from rpdlc.domain import limits
from rpdlc.domain.compute.arrays import Array, BoolArray, Float64Array, Int64Array, NodeIndices
from rpdlc.domain.compute.columns import Column, from_numpy
from rpdlc.domain.errors import InputError, require_within_limit
from rpdlc.domain.formatting import format_count
from rpdlc.domain.graph.events import Events
from rpdlc.domain.graph.graph import Graph
from rpdlc.domain.graph.ids import UNKNOWN, NodeIds
from rpdlc.domain.graph.kind_detection import KindDetector, KindHint
from rpdlc.domain.graph.kinds import DIRECTED, UNDIRECTED, Bipartite, create_kind, index_nodes
from rpdlc.domain.graph.pairs import Pairs
from rpdlc.domain.table_schema import TableSchema


@attrs.frozen(eq=False)
class EdgeList:
    """The rows that a reader parsed, before ids are indexed and duplicates are merged."""

    name: str
    sources: Column
    targets: Column
    weights: Float64Array | None = None
    times: Float64Array | None = None
    nodes: Column = attrs.Factory(lambda: pa.nulls(0, pa.string()))
    """Declared node ids, which the graph includes even if they have no edge."""
    attributes: Mapping[str, pa.Array] = attrs.Factory(dict)
    """Attribute columns, aligned with `nodes`."""
    notes: tuple[str, ...] = ()
    source_nodes: Column = attrs.Factory(lambda: pa.nulls(0, pa.string()))
    target_nodes: Column = attrs.Factory(lambda: pa.nulls(0, pa.string()))
    """Declared ids whose side is known. A bipartite graph drops all other isolated nodes."""
    kind_hint: KindHint = KindHint.NONE
    is_bidirectional: BoolArray | bool = False
    """The rows that the format declares undirected. In a directed graph, each gives two edges."""
    columns: Mapping[str, str] = attrs.Factory(dict)
    """The columns of the ids, weights and times, in the form of `ReadOptions.default_columns`."""
    id_types: tuple[str, str] = ("", "")
    schema: TableSchema = attrs.Factory(TableSchema)


@attrs.frozen
class ReadReport:
    """The counts of what was read, merged and dropped. `str` gives the summary line."""

    name: str
    nodes: int
    edges: int
    rows: int
    merged: int
    """The number of rows that duplicated an edge."""
    self_loops: int
    notes: tuple[str, ...]
    kind: str = UNDIRECTED.name
    columns: Mapping[str, str] = attrs.Factory(dict)
    schema: TableSchema = attrs.Factory(TableSchema)

    def __str__(self) -> str:
        size = f"{format_count(self.nodes, 'node')} and {format_count(self.edges, 'link')}"
        clauses = [f"{self.name}: {self.kind}, {size} from {format_count(self.rows, 'row')}"]
        if self.merged:
            duplicates = "repeated or reversed" if self.kind == UNDIRECTED.name else "repeated"
            clauses.append(f"{self.merged:,} {duplicates} merged")
        if self.self_loops:
            clauses.append(f"{format_count(self.self_loops, 'self-loop')} dropped")
        return "; ".join([*clauses, *self.notes])


def build_graph(edge_list: EdgeList, kind_name: str | None = UNDIRECTED.name) -> Graph:
    """Build a graph of the kind `kind_name`, or of the detected kind if that is None.

    Self-loops are dropped. The rows of one pair merge into one edge, which has their mean weight
    and their first time.
    """
    name = edge_list.name
    row_count = len(edge_list.sources)
    require_within_limit(row_count, limits.MAX_EDGE_ROWS, f"{name}: rows")
    ids, (sources, targets, declared_nodes, source_nodes, target_nodes) = NodeIds.from_columns(
        [
            edge_list.sources,
            edge_list.targets,
            edge_list.nodes,
            edge_list.source_nodes,
            edge_list.target_nodes,
        ]
    )
    pairs = Pairs(sources, targets)
    notes = edge_list.notes

    side_masks = (
        _build_node_mask(len(ids), sources, source_nodes),
        _build_node_mask(len(ids), targets, target_nodes),
    )
    detector = KindDetector(name, edge_list.kind_hint, ids.text, pairs, side_masks)
    if kind_name == Bipartite.name or (kind_name is None and detector.is_bipartite()):
        kind_name = Bipartite.name
        ids, pairs, declared_nodes = _reindex_by_side(
            edge_list, ids, pairs, declared_nodes, side_masks
        )
        if dropped_count := int(np.count_nonzero(declared_nodes == UNKNOWN)):
            note = f"{format_count(dropped_count, 'node')} with no link and no side dropped"
            notes = (note, *notes)
    kind = create_kind(kind_name or UNDIRECTED.name, ids)
    require_within_limit(len(ids), limits.MAX_NODES, f"{name}: nodes")

    is_valid = kind.are_valid(pairs)
    pairs = pairs[is_valid]
    if not len(pairs):
        raise InputError(f"{name} has no links")
    self_loop_count = row_count - len(pairs)
    if self_loop_count:
        is_used = _build_node_mask(
            len(ids), pairs.sources, pairs.targets, declared_nodes, source_nodes, target_nodes
        )
        if dropped_count := int(np.count_nonzero(~is_used)):
            notes = (f"{format_count(dropped_count, 'node')} with only a self-loop dropped", *notes)
            ids, pairs, declared_nodes = _select_nodes(is_used, ids, pairs, declared_nodes)

    edges = kind.deduplicate(pairs)
    is_bidirectional = np.broadcast_to(edge_list.is_bidirectional, row_count)[is_valid]
    if kind_name is None and not is_bidirectional.all():
        arcs, undirected_edge_count = pairs, len(edges)
        if is_bidirectional.any():
            arcs = pairs[~is_bidirectional]
            undirected_edge_count = len(kind.deduplicate(arcs))
        arc_weights = None
        if edge_list.weights is not None:
            arc_weights = edge_list.weights[is_valid][~is_bidirectional]
        is_directed, direction_notes = detector.detect_direction(
            arcs, undirected_edge_count, arc_weights
        )
        notes = (*notes, *direction_notes)
        if is_directed:
            kind = DIRECTED
            edges = kind.deduplicate(pairs)

    input_rows: Array = is_valid  # selects the row of `edge_list` for each of `pairs`
    if kind.is_ordered and is_bidirectional.any():
        pairs = Pairs.concatenate([pairs, pairs[is_bidirectional].reverse()])
        edges = kind.deduplicate(pairs)
        valid_rows = np.flatnonzero(is_valid)
        input_rows = np.concatenate([valid_rows, valid_rows[is_bidirectional]])

    report = ReadReport(
        name=name,
        nodes=len(ids),
        edges=len(edges),
        rows=row_count,
        merged=len(pairs) - len(edges),
        self_loops=self_loop_count,
        notes=notes,
        kind=kind.name,
        columns=edge_list.columns,
        schema=edge_list.schema,
    )
    graph = attrs.evolve(
        Graph.from_edges(ids, edges, kind),
        name=name,
        attributes=align_attributes(edge_list.attributes, declared_nodes, len(ids)),
        report=report,
        id_types=edge_list.id_types,
    )
    weights = None if edge_list.weights is None else edge_list.weights[input_rows]
    times = None if edge_list.times is None else edge_list.times[input_rows]
    return _attach_weights_and_times(graph, pairs, weights, times)


def _build_node_mask(node_count: int, *node_arrays: NodeIndices) -> BoolArray:
    """Return a mask of the nodes that occur in any of `node_arrays`."""
    mask = np.zeros(node_count, np.bool_)
    for nodes in node_arrays:
        mask[nodes] = True
    return mask


def _reindex_by_side(
    edge_list: EdgeList,
    ids: NodeIds,
    pairs: Pairs,
    declared_nodes: NodeIndices,
    side_masks: tuple[BoolArray, BoolArray],
) -> tuple[NodeIds, Pairs, NodeIndices]:
    """Return `ids`, `pairs` and `declared_nodes`, with a separate index range for each side.

    An id that is in both `side_masks` becomes two nodes. A declared node in neither is `UNKNOWN`.
    """
    is_source, is_target = side_masks
    if np.any(edge_list.is_bidirectional) and (is_source & is_target).any():
        raise InputError(
            f"{edge_list.name} does not divide its nodes into two sides: give each node an "
            "attribute 'bipartite' of 0 or 1, such that every link joins a 0 to a 1"
        )
    is_node = np.concatenate(side_masks)
    new_indices = np.where(is_node, np.cumsum(is_node) - 1, UNKNOWN).astype(np.int32)
    source_indices, target_indices = np.split(new_indices, 2)
    first_target = int(np.count_nonzero(is_source))
    return (
        NodeIds(ids.take(np.flatnonzero(is_node) % len(ids)), first_target),
        Pairs(source_indices[pairs.sources], target_indices[pairs.targets]),
        np.where(is_source, source_indices, target_indices)[declared_nodes],
    )


def _select_nodes(
    is_selected: BoolArray, ids: NodeIds, pairs: Pairs, declared_nodes: NodeIndices
) -> tuple[NodeIds, Pairs, NodeIndices]:
    """Return `ids`, `pairs` and `declared_nodes`, reindexed to the selected nodes."""
    new_indices = (np.cumsum(is_selected) - 1).astype(np.int32)
    return (
        NodeIds(ids.take(np.flatnonzero(is_selected))),
        Pairs(new_indices[pairs.sources], new_indices[pairs.targets]),
        new_indices[declared_nodes],
    )


def _attach_weights_and_times(
    graph: Graph, pairs: Pairs, weights: Float64Array | None, times: Float64Array | None
) -> Graph:
    """Return `graph` with the `weights` and `times` of `pairs`, which cover every edge."""
    if weights is None and times is None:
        return graph
    keys = graph.kind.compute_keys(pairs)
    order = np.argsort(keys)
    is_run_start = np.diff(keys[order], prepend=-1) != 0
    weights = None if weights is None else weights[order]
    if times is not None:
        edge_indices = np.cumsum(is_run_start) - 1
        return graph.with_events(Events.from_rows(edge_indices, times[order], weights))
    assert weights is not None
    run_starts = np.flatnonzero(is_run_start)
    row_counts = None
    if not is_run_start.all():
        row_counts = np.diff(run_starts, append=len(pairs)).astype(np.int32)
    mean_weights = _compute_run_means(weights, run_starts)
    return attrs.evolve(graph, weights=mean_weights, row_counts=row_counts)


def _compute_run_means(values: Float64Array, run_starts: Int64Array) -> Float64Array:
    """Return the mean of each run of `values`, which is modified.

    Runs of three or more are sorted in place first, or rounding would depend on the row order.
    """
    run_lengths = np.diff(run_starts, append=len(values))
    rows = np.flatnonzero(np.repeat(run_lengths > 2, run_lengths))
    run_indices = np.searchsorted(run_starts, rows, "right")
    values[rows] = values[rows][np.lexsort((values[rows], run_indices))]
    means: Float64Array = np.add.reduceat(values, run_starts) / run_lengths
    return means


def add_nodes(graph: Graph, sources: Column, targets: Column) -> Graph:
    """Return `graph` with the new ids in `sources` and `targets` as isolated nodes.

    The order of `graph.edges` is preserved.
    """
    first_target = graph.ids.first_target or 0
    ids, (old_sources, _, old_targets, _) = index_nodes(
        graph.kind.name,
        [graph.ids.text[:first_target], sources],
        [graph.ids.text[first_target:], targets],
    )
    new_indices = np.concatenate([old_sources, old_targets])
    edges = Pairs(new_indices[graph.edges.sources], new_indices[graph.edges.targets])
    return attrs.evolve(
        Graph.from_edges(ids, edges, create_kind(graph.kind.name, ids)),
        weights=graph.weights,
        times=graph.times,
        events=graph.events,
        attributes=align_attributes(graph.attributes, new_indices, len(ids)),
        name=graph.name,
        row_counts=graph.row_counts,
        id_types=graph.id_types,
    )


def align_attributes(
    columns: Mapping[str, pa.Array], nodes: NodeIndices, node_count: int
) -> dict[str, pa.Array]:
    """Reorder `columns`, whose row `i` belongs to `nodes[i]`, by node index.

    Nodes that are not in `nodes` get a null, and rows whose node is `UNKNOWN` are dropped.
    """
    row_by_node = np.full(node_count, -1)
    row_by_node[nodes[nodes >= 0]] = np.flatnonzero(nodes >= 0)
    rows = from_numpy(row_by_node, row_by_node >= 0)
    return {name: column.take(rows) for name, column in columns.items()}
