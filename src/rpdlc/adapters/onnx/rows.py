"""Lookups in compressed sparse row (CSR) structures, as ONNX operators."""

import numpy as np

from rpdlc.adapters.onnx.builder import Builder, Value
from rpdlc.domain.compute.arrays import Int64Array, NodeIndices
from rpdlc.domain.graph.graph import Graph
from rpdlc.domain.graph.kinds import IN, OUT


class SortedCsr:
    """A CSR structure with one row per node and ascending `indices` within each row.

    A CSR index is an index into `indices`.
    """

    def __init__(self, op: Builder, indptr: Int64Array, indices: NodeIndices) -> None:
        self._indptr = op.add_table(indptr.astype(np.int32))
        self.indices = op.add_table(indices)
        self._search_depth = int(np.diff(indptr).max() - 1).bit_length()

    def get_row_spans(self, nodes: Value) -> tuple[Value, Value]:
        """Return the first CSR index and the length of each node's row."""
        start = self._indptr[nodes]
        return start, self._indptr[nodes + 1] - start

    def search_spans(self, start: Value, length: Value, targets: Value) -> tuple[Value, Value]:
        """Return whether each span contains its target, and if so the target's CSR index.

        It is a branchless binary search, unrolled for the longest row. An empty span reads the
        entry before it, where the index -1 wraps around to the last entry.
        """
        last = start + length - 1
        csr_index = start
        for power in reversed(range(self._search_depth)):
            probe = (csr_index + 2**power).apply("Min", last)
            csr_index += (self.indices[probe] <= targets).astype(np.int32) * 2**power
        csr_index = csr_index.apply("Min", last)
        return self.indices[csr_index].equals(targets) & (start <= last), csr_index

    def find_pairs(self, sources: Value, targets: Value) -> tuple[Value, Value]:
        """Return whether each source's row contains its target, and if so the CSR index."""
        return self.search_spans(*self.get_row_spans(sources), targets)


class EdgeLookup(SortedCsr):
    """A graph's symmetric adjacency, with the direction of each edge if the graph is directed."""

    def __init__(self, op: Builder, graph: Graph) -> None:
        super().__init__(op, graph.indptr, graph.indices)
        self.graph = graph
        self._arcs = None if graph.arcs is None else op.add_table(graph.arcs)

    def get_directions(self, csr_indices: Value) -> tuple[Value, Value]:
        """Return whether each entry is an out-neighbor, and an in-neighbor, of its row's node.

        The graph must be directed.
        """
        assert self._arcs is not None
        arcs = self._arcs[csr_indices].astype(np.int32)
        return ~arcs.equals(IN), ~arcs.equals(OUT)

    def has_edges(self, sources: Value, targets: Value) -> Value:
        """Return whether each pair is an edge, from source to target if the graph is directed."""
        is_adjacent, csr_indices = self.find_pairs(sources, targets)
        if self._arcs is None:
            return is_adjacent
        is_outgoing, _ = self.get_directions(csr_indices)
        return is_adjacent & is_outgoing
