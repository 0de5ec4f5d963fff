"""Events: the timestamped rows of a temporal graph. One edge may have many."""

from functools import cached_property

import attrs
import numpy as np

from rpdlc.domain.compute.arrays import Array, BoolArray, Float64Array, Int64Array, NodeIndices


@attrs.frozen(eq=False)
class Events:
    """All events, sorted by edge, then by time, then by weight. Each edge has at least one."""

    edge_indices: NodeIndices
    """The index of each event's edge in `Graph.edges`."""
    times: Float64Array
    weights: Float64Array | None = None

    @classmethod
    def from_rows(
        cls, edge_indices: Array, times: Float64Array, weights: Float64Array | None
    ) -> Events:
        """Return the sorted events of rows that are in any order."""
        order = np.argsort(edge_indices, kind="stable")
        # Only the events of edges that have several need the slower sort by all three keys.
        counts = np.bincount(edge_indices)
        repeated = np.flatnonzero(np.repeat(counts > 1, counts))
        rows = order[repeated]
        keys = [values[rows] for values in (weights, times, edge_indices) if values is not None]
        order[repeated] = rows[np.lexsort(keys)]
        return cls(edge_indices.astype(np.int32), times, weights)[order]

    def __len__(self) -> int:
        return len(self.edge_indices)

    def __getitem__(self, rows: Array) -> Events:
        weights = None if self.weights is None else self.weights[rows]
        return Events(self.edge_indices[rows], self.times[rows], weights)

    @cached_property
    def starts(self) -> Int64Array:
        """The index of each edge's first event."""
        return np.flatnonzero(np.diff(self.edge_indices, prepend=-1))

    @cached_property
    def counts(self) -> Int64Array:
        """The number of events of each edge."""
        return np.diff(self.starts, append=len(self))

    def select(self, is_selected: BoolArray) -> Events:
        """Return the selected events, with the edges that remain renumbered from 0."""
        selected = self[is_selected]
        is_edge_start = np.diff(selected.edge_indices, prepend=-1) != 0
        edge_indices = np.cumsum(is_edge_start, dtype=np.int32) - np.int32(1)
        return attrs.evolve(selected, edge_indices=edge_indices)

    def get_first_times(self) -> Float64Array:
        """Return the time of each edge's first event."""
        return self.times[self.starts]

    def compute_mean_weights(self) -> Float64Array | None:
        """Return the mean weight of each edge's events, or None without weights."""
        if self.weights is None:
            return None
        means: Float64Array = np.add.reduceat(self.weights, self.starts) / self.counts
        return means
