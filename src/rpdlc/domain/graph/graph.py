"""A graph in compressed sparse row (CSR) format, with string node ids."""

import hashlib
import json
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np
import pyarrow as pa

from rpdlc.domain.compute.arrays import Array, BoolArray, Float64Array, Int64Array, NodeIndices
from rpdlc.domain.compute.columns import from_numpy
from rpdlc.domain.compute.jit import jitable, kernel
from rpdlc.domain.compute.parallel import map_parallel, split_for_threads
from rpdlc.domain.graph.attribute_columns import compute_column_digest
from rpdlc.domain.graph.events import Events
from rpdlc.domain.graph.ids import NodeIds, create_anonymous_ids
from rpdlc.domain.graph.kinds import IN, OUT, UNDIRECTED, Bipartite, Kind, create_kind
from rpdlc.domain.graph.pairs import PairRows, Pairs

if TYPE_CHECKING:
    from scipy.sparse import csr_array

    from rpdlc.domain.graph.edge_list import ReadReport


@attrs.frozen(eq=False, repr=False)
class Graph:
    """An immutable graph in compressed sparse row (CSR) format, as `load_graph` returns it.

    Node `i` has the id `ids[i]`, and its neighbors are `indices[indptr[i]:indptr[i + 1]]`, in
    ascending order. The adjacency is symmetric for every kind of graph: in a directed graph, a row
    has both successors and predecessors, and `arcs` gives the direction.

    Attributes
    ----------
    node_count, edge_count : int
        The numbers of nodes and of edges.
    kind : Kind
        The rules for pairs of nodes. `kind.name` is "undirected", "directed" or "bipartite".
    ids : NodeIds
        The id of each node, as a string.
    indptr, indices : numpy.ndarray
        The row offsets and the column indices of the adjacency matrix.
    arcs : numpy.ndarray or None
        In a directed graph, a bit mask for each element of `indices`: 1 for an edge from the row's
        node to the neighbor, 2 for an edge from the neighbor, and 3 for both.
    degrees : numpy.ndarray
        The number of neighbors of each node.
    edges : Pairs
        Each edge once, as the node indices `edges.sources` and `edges.targets`.
    weights, times : numpy.ndarray or None
        For each of `edges`, the mean weight and the first time of its input rows.
    attributes : dict of str to pyarrow.Array
        For each node attribute, a column of strings or vectors in node order.
    report : ReadReport or None
        The counts of the input rows that were read, merged and dropped.
    fingerprint : str
        A SHA-256 of the graph's contents, which does not depend on the order of the input rows.

    Examples
    --------
    >>> graph = rpdlc.load_graph([("ann", "bob"), ("bob", "cy")])
    >>> graph.ids[1], graph.degrees.tolist()
    ('bob', [1, 2, 1])
    """

    ids: NodeIds
    indptr: Int64Array
    indices: NodeIndices
    weights: Float64Array | None = None
    times: Float64Array | None = None
    attributes: Mapping[str, pa.Array] = attrs.Factory(dict)
    name: str = ""
    kind: Kind = UNDIRECTED
    arcs: Array | None = None
    report: ReadReport | None = None
    events: Events | None = None
    row_counts: NodeIndices | None = None
    """The number of rows averaged in each weight. None if all are 1, or if there are `events`."""
    id_types: tuple[str, str] = ("", "")
    """The Arrow type names of the input's source and target ids, if those were numeric."""

    @classmethod
    def from_edges(cls, ids: NodeIds, edges: Pairs, kind: Kind = UNDIRECTED) -> Graph:
        """Build a graph from `edges`, which must be valid and as `kind.deduplicate` returns."""
        undirected_edges = UNDIRECTED.deduplicate(edges) if kind.is_ordered else edges
        degrees = np.bincount(undirected_edges.sources, minlength=len(ids))
        degrees += np.bincount(undirected_edges.targets, minlength=len(ids))
        indptr = np.concatenate([[0], np.cumsum(degrees)])
        indices = np.empty(2 * len(undirected_edges), np.int32)
        _scatter_edges(
            undirected_edges.sources, undirected_edges.targets, indptr[:-1].copy(), indices
        )
        arcs = None
        if kind.is_ordered:
            arcs = np.zeros(len(indices), np.uint8)
            arcs[_find_csr_indices(indptr, indices, edges.sources, edges.targets)] |= OUT
            arcs[_find_csr_indices(indptr, indices, edges.targets, edges.sources)] |= IN
        return cls(ids, indptr, indices, kind=kind, arcs=arcs)

    def __repr__(self) -> str:
        return f"Graph(nodes={self.node_count}, edges={self.edge_count})"

    @property
    def node_count(self) -> int:
        """The number of nodes, including isolated ones."""
        return len(self.indptr) - 1

    @cached_property
    def edge_count(self) -> int:
        """The number of edges. In a directed graph, an edge and its reverse count as two."""
        return len(self.indices) // 2 if self.arcs is None else len(self.edges)

    @cached_property
    def degrees(self) -> NodeIndices:
        """The number of neighbors of each node, ignoring direction."""
        return np.diff(self.indptr).astype(np.int32)

    @cached_property
    def linked_nodes(self) -> NodeIndices:
        """The nodes that have at least one edge."""
        return np.flatnonzero(self.degrees).astype(np.int32)

    @cached_property
    def is_scorable(self) -> BoolArray:
        """A mask of the nodes that a model can score. Without attributes, those with an edge."""
        return self.degrees > 0

    @cached_property
    def scorable_nodes(self) -> NodeIndices:
        """The nodes for which `is_scorable` is true."""
        return np.flatnonzero(self.is_scorable).astype(np.int32)

    @cached_property
    def nodes_by_degree(self) -> NodeIndices:
        """All nodes by descending degree, with ties broken by id."""
        return _argsort_descending(self.degrees).astype(np.int32)

    @cached_property
    def nodes_by_popularity(self) -> tuple[NodeIndices, ...]:
        """For each side, the non-isolated nodes that it can link to, by descending in-degree."""
        in_degrees = self.kind.get_in_degrees(self)[self.linked_nodes]
        nodes = self.linked_nodes[_argsort_descending(in_degrees)]
        if self.kind.sides is None:
            return (nodes,)
        is_target = self.kind.sides[nodes]
        return nodes[is_target], nodes[~is_target]

    def rank_nodes_by(self, get_scores: Callable[[NodeIndices], Array]) -> tuple[NodeIndices, ...]:
        """Return `nodes_by_popularity`, stably sorted by descending `get_scores(nodes)`."""
        return tuple(
            nodes[np.argsort(-get_scores(nodes), kind="stable")]
            for nodes in self.nodes_by_popularity
        )

    @cached_property
    def edges(self) -> Pairs:
        """Each edge once, in its canonical orientation, sorted by source and then by target."""
        return Pairs(self.get_row_indices(), self.indices)[self.kind.get_canonical_edge_mask(self)]

    @cached_property
    def is_negative(self) -> BoolArray:
        """A mask of the `edges` with a weight below 0: known pairs, but no positive examples."""
        return np.zeros(self.edge_count, np.bool_) if self.weights is None else self.weights < 0

    @property
    def positive_subgraph(self) -> Graph:
        """The graph with all its nodes, but without the edges of negative weight."""
        # Caching `self` would create a reference cycle, so only a true subgraph is cached.
        if self.weights is not None and self.is_negative.any():
            return self._without_negative_edges
        return self

    @cached_property
    def _without_negative_edges(self) -> "Graph":  # noqa: UP037 - attrs evaluates it too early
        return self.remove_edges(self.is_negative)

    @cached_property
    def bipartite_cover(self) -> "Graph":  # noqa: UP037 - attrs evaluates it too early
        """The bipartite double cover of a directed graph: a→b joins `a` and `node_count + b`."""
        ids = create_anonymous_ids(2 * self.node_count)
        edges = Pairs(self.edges.sources, self.edges.targets + self.node_count)
        return Graph.from_edges(ids, edges, Bipartite(np.arange(len(ids)) >= self.node_count))

    @cached_property
    def components(self) -> NodeIndices:
        """The label of each node's connected component, ignoring direction."""
        from scipy.sparse.csgraph import connected_components

        # The matrix is symmetric, so its strong components are the same, and need no transpose.
        _, labels = connected_components(self.to_adjacency_matrix(), connection="strong")
        return labels.astype(np.int32)

    @cached_property
    def structure_digest(self) -> str:
        """The SHA-256 of the ids and the edges only."""
        digest = hashlib.sha256(self.ids.digest)
        digest.update(self.indptr.data)
        digest.update(self.indices.data)
        if self.arcs is not None:
            digest.update(self.arcs.data)
        return digest.hexdigest()

    @cached_property
    def fingerprint(self) -> str:
        """The SHA-256 of the structure, kind, weights, times and attributes."""
        contents: dict[str, Any] = {}
        if self.kind.name != UNDIRECTED.name:
            contents["kind"] = self.kind.name.encode()
        if self.weights is not None:
            contents["weights"] = self.weights
        if self.events is not None:
            contents["times"] = self.events.times
            contents["events"] = self.events.edge_indices
        for name, column in self.attributes.items():
            contents[f"attribute {name}"] = compute_column_digest(column)
        if not contents:
            return self.structure_digest
        digests = sorted((key, hashlib.sha256(data).hexdigest()) for key, data in contents.items())
        return hashlib.sha256(json.dumps([self.structure_digest, digests]).encode()).hexdigest()

    def get_neighbors(self, node: int) -> NodeIndices:
        """Return the neighbors of `node` in ascending order, as a view of `indices`."""
        return self.indices[self.indptr[node] : self.indptr[node + 1]]

    def find_common_neighbors(self, source: int, target: int) -> NodeIndices:
        """Return the common neighbors of two nodes, by ascending degree and then by id."""
        common_neighbors = np.intersect1d(self.get_neighbors(source), self.get_neighbors(target))
        return common_neighbors[np.argsort(self.degrees[common_neighbors], kind="stable")]

    def locate_pairs(self, rows: PairRows) -> Pairs:
        """Return the node indices of the ids in `rows`, with `UNKNOWN` for an unknown id."""
        return self.kind.locate_pairs(self.ids, rows.sources, rows.targets)

    def has_edges(self, pairs: Pairs) -> BoolArray:
        """Return whether each pair is an edge."""
        is_edge = np.empty(len(pairs), np.bool_)

        def search_chunk(rows: slice) -> None:
            chunk = pairs[rows]
            _write_edge_mask(
                self.indptr, self.indices, self.arcs, chunk.sources, chunk.targets, is_edge[rows]
            )

        map_parallel(search_chunk, split_for_threads(len(pairs), 50_000))
        return is_edge

    def has_negative_edges(self, pairs: Pairs) -> BoolArray:
        """Return whether each pair is an edge with a weight below 0."""
        if self.weights is None or not self.is_negative.any():
            return np.zeros(len(pairs), np.bool_)
        mask = self.has_edges(pairs)
        mask[mask] = self.is_negative[self.find_edge_rows(pairs[mask])]
        return mask

    def find_csr_indices(self, pairs: Pairs) -> Int64Array:
        """Return the index in `indices` of each target within its source's row, or -1."""
        return _find_csr_indices(self.indptr, self.indices, pairs.sources, pairs.targets)

    def are_non_edges(self, pairs: Pairs) -> BoolArray:
        """Return whether each pair is a non-edge: valid for the graph's kind, but not an edge."""
        return self.kind.are_valid(pairs) & ~self.has_edges(pairs)

    def sample_non_edges(
        self, count: int, rng: np.random.Generator, among: BoolArray | None = None
    ) -> Pairs:
        """Sample non-edges uniformly without replacement. See `Kind.sample_non_edges`."""
        return self.kind.sample_non_edges(self, count, rng, among)

    def are_scorable(self, pairs: Pairs) -> BoolArray:
        """Return whether both endpoints of each pair are scorable."""
        return self.is_scorable[pairs.sources] & self.is_scorable[pairs.targets]

    def find_edge_rows(self, pairs: Pairs) -> Int64Array:
        """Return the index in `edges` of each of `pairs`, which must be edges."""
        return np.searchsorted(self.edges.pack(), self.kind.compute_keys(pairs))

    def remove_edges(self, edge_rows: Array) -> Graph:
        """Return the graph without `edges[edge_rows]`, given as indices or a mask. Nodes remain."""
        is_retained = np.ones(self.edge_count, np.bool_)
        is_retained[edge_rows] = False
        events = self.events
        return attrs.evolve(
            self._select_edges(is_retained),
            weights=None if self.weights is None else self.weights[is_retained],
            times=None if self.times is None else self.times[is_retained],
            events=None if events is None else events.select(is_retained[events.edge_indices]),
            row_counts=None if self.row_counts is None else self.row_counts[is_retained],
        )

    def _select_edges(self, is_selected: BoolArray) -> Graph:
        """Return the graph of the selected edges. The caller must replace the per-edge values."""
        subgraph = Graph.from_edges(self.ids, self.edges[is_selected], self.kind)
        return attrs.evolve(
            self,
            indptr=subgraph.indptr,
            indices=subgraph.indices,
            arcs=subgraph.arcs,
            name="",
            report=None,
        )

    def drop_weights(self) -> Graph:
        """Return the graph without the weights of its edges and events."""
        if self.weights is None:
            return self
        events = None if self.events is None else attrs.evolve(self.events, weights=None)
        return attrs.evolve(self, weights=None, row_counts=None, events=events)

    def with_events(self, events: Events) -> Graph:
        """Return the graph with `events`, and the edge times and weights derived from them."""
        return attrs.evolve(
            self,
            events=events,
            times=events.get_first_times(),
            weights=events.compute_mean_weights(),
        )

    def select_until(self, timestamp: float) -> Graph:
        """Return the snapshot of a temporal graph at `timestamp`, inclusive. All nodes remain."""
        assert self.times is not None
        assert self.events is not None
        events = self.events.select(self.events.times <= timestamp)
        return self._select_edges(self.times <= timestamp).with_events(events)

    def drop_isolated_nodes(self) -> Graph:
        """Return the graph without the nodes of degree 0. The other nodes are renumbered."""
        nodes = self.linked_nodes
        first_target = self.ids.first_target
        if first_target:
            first_target = int(np.searchsorted(nodes, first_target))
        ids = NodeIds(self.ids.take(nodes), first_target)
        new_indices = np.cumsum(self.degrees > 0, dtype=np.int32) - 1
        rows = from_numpy(nodes)
        return attrs.evolve(
            self,
            ids=ids,
            indptr=np.append(self.indptr[nodes], len(self.indices)),
            indices=new_indices[self.indices],
            attributes={name: column.take(rows) for name, column in self.attributes.items()},
            kind=create_kind(self.kind.name, ids),
        )

    def remove_edge(self, source: int, target: int) -> Graph:
        """Return the graph without one edge.

        Without weights, times or direction, this only copies the CSR arrays, whereas `remove_edges`
        rebuilds them.
        """
        if any(values is not None for values in (self.weights, self.times, self.arcs)):
            return self.remove_edges(self.find_edge_rows(Pairs([source], [target])))
        csr_indices = [
            find_csr_index(self.indptr, self.indices, source, target),
            find_csr_index(self.indptr, self.indices, target, source),
        ]
        indptr = self.indptr.copy()
        indptr[source + 1 :] -= 1
        indptr[target + 1 :] -= 1
        return attrs.evolve(self, indptr=indptr, indices=np.delete(self.indices, csr_indices))

    def get_csr_weights(self) -> Float64Array:
        """Return a weight for each element of `indices`, or ones if the graph has no weights.

        Two nodes with an edge in each direction get the mean of the two weights.
        """
        if self.weights is None:
            return np.ones(len(self.indices))
        entries = Pairs(self.get_row_indices(), self.indices)
        # A direction without an edge gets an arbitrary row, which the modulo keeps in range and
        # the average ignores.
        weights_by_direction = [
            self.weights[self.find_edge_rows(pairs) % self.edge_count]
            for pairs in (entries, entries.reverse())
        ]
        if self.arcs is None:
            return weights_by_direction[0]
        has_direction = [self.arcs & OUT > 0, self.arcs & IN > 0]
        means: Float64Array = np.average(weights_by_direction, axis=0, weights=has_direction)
        return means

    def get_row_indices(self) -> NodeIndices:
        """Return the row index of each element of `indices`, as in the COO format."""
        return np.repeat(np.arange(self.node_count, dtype=np.int32), self.degrees)

    def to_adjacency_matrix(self) -> csr_array[np.float64, tuple[int, int]]:
        """Return the symmetric, unweighted adjacency matrix."""
        from scipy.sparse import csr_array

        shape = (self.node_count, self.node_count)
        return csr_array((np.ones(len(self.indices)), self.indices, self.indptr), shape)


def _argsort_descending(counts: Array) -> Array:
    """Return the indices that sort non-negative `counts` stably in descending order."""
    # numpy uses radix sort for 16-bit integers, which is several times faster.
    keys = (-counts).astype(np.int16) if counts.max(initial=0) < 2**15 else -counts
    return np.argsort(keys, kind="stable")


@kernel
def _scatter_edges(
    sources: NodeIndices, targets: NodeIndices, cursors: Int64Array, indices: NodeIndices
) -> None:
    """Write each edge to the rows of both endpoints. `cursors` starts as `indptr[:-1]`."""
    for edge in range(len(sources)):
        source, target = sources[edge], targets[edge]
        indices[cursors[source]] = target
        cursors[source] += 1
        indices[cursors[target]] = source
        cursors[target] += 1


@jitable
def find_csr_index(indptr: Int64Array, indices: NodeIndices, node: int, neighbor: int) -> int:
    """Return the CSR index of `neighbor` in `node`'s row, or -1, by branchless binary search."""
    low = indptr[node]
    size = indptr[node + 1] - low
    while size > 1:
        half = size >> 1
        low += half * (indices[low + half] <= neighbor)
        size -= half
    return int(low) if size > 0 and indices[low] == neighbor else -1


@kernel
def _find_csr_indices(
    indptr: Int64Array, indices: NodeIndices, sources: NodeIndices, targets: NodeIndices
) -> Int64Array:
    """Return `find_edge_index` for each pair."""
    csr_indices = np.empty(len(sources), np.int64)
    for row in range(len(sources)):
        csr_indices[row] = find_csr_index(indptr, indices, sources[row], targets[row])
    return csr_indices


@jitable
def has_edge(
    indptr: Int64Array, indices: NodeIndices, arcs: Array | None, source: int, target: int
) -> bool:
    """Return whether there is an edge from `source` to `target`, by searching the shorter row."""
    is_source_shorter = indptr[source + 1] - indptr[source] < indptr[target + 1] - indptr[target]
    node = source if is_source_shorter else target
    neighbor = source ^ target ^ node  # the other endpoint, without a branch
    csr_index = find_csr_index(indptr, indices, node, neighbor)
    if arcs is None:
        return csr_index >= 0
    return csr_index >= 0 and bool(arcs[csr_index] & (OUT if is_source_shorter else IN))


@kernel
def _write_edge_mask(
    indptr: Int64Array,
    indices: NodeIndices,
    arcs: Array | None,
    sources: NodeIndices,
    targets: NodeIndices,
    is_edge: BoolArray,
) -> None:
    """Write to `is_edge` whether each pair is an edge."""
    for row in range(len(sources)):
        is_edge[row] = has_edge(indptr, indices, arcs, sources[row], targets[row])
