"""The caller's filter on candidates: an allowlist of targets and a denylist of pairs."""

from functools import cached_property

import attrs
import numpy as np

from rpdlc.domain.compute.arrays import Array, BoolArray, Int64Array, NodeIndices
from rpdlc.domain.compute.jit import kernel
from rpdlc.domain.graph.graph import Graph
from rpdlc.domain.graph.pairs import Pairs


@attrs.frozen(eq=False)
class CandidateFilter:
    """The pairs of one graph that may be recommended. The default allows all."""

    targets: BoolArray = attrs.Factory(lambda: np.zeros(0, np.bool_))
    """Whether each node is an allowed target. It is empty if all are."""
    excluded: Int64Array = attrs.Factory(lambda: np.zeros(0, np.int64))
    """The sorted `Pairs.pack` keys of the excluded pairs, in every equivalent orientation."""

    @classmethod
    def from_limits(
        cls, graph: Graph, among: NodeIndices | None, excluded: Pairs
    ) -> CandidateFilter:
        """Return the filter that allows the targets `among` (None for all), except `excluded`."""
        targets = np.zeros(0 if among is None else graph.node_count, np.bool_)
        if among is not None:
            targets[among] = True
        return cls(targets, np.sort(graph.kind.expand_equivalent(excluded).pack()))

    @cached_property
    def is_narrow(self) -> bool:
        """Whether fewer than 10% of the nodes are allowed targets."""
        return bool(10 * np.count_nonzero(self.targets) < len(self.targets))

    def are_allowed(self, pairs: Pairs) -> BoolArray:
        """Return whether each pair's target may be recommended to its source."""
        keys, excluded = pairs.pack(), self.excluded
        is_allowed: BoolArray = excluded.searchsorted(keys) == excluded.searchsorted(keys, "right")
        return is_allowed & self.targets[pairs.targets] if len(self.targets) else is_allowed

    def filter_targets(self, nodes: NodeIndices) -> NodeIndices:
        """Return those of `nodes` that are allowed targets, in the same order."""
        return nodes[self.targets[nodes]] if len(self.targets) else nodes

    def get_popular_targets(self, graph: Graph) -> list[NodeIndices]:
        """Return the allowed targets in `graph.nodes_by_popularity`, cached across batches."""
        cache = self._popular_targets_by_graph
        if len(self.targets) and graph not in cache:
            cache[graph] = [self.filter_targets(nodes) for nodes in graph.nodes_by_popularity]
        return cache.get(graph, list(graph.nodes_by_popularity))

    def count_excluded(self, sources: NodeIndices) -> Int64Array:
        """Return the number of excluded pairs of each source."""
        min_keys = sources.astype(np.int64) << 32
        return self.excluded.searchsorted(min_keys + 2**32) - self.excluded.searchsorted(min_keys)

    def restrict_to_sources(self, sources: NodeIndices) -> CandidateFilter:
        """Return this filter with only the excluded pairs whose source is in `sources`."""
        return CandidateFilter(self.targets, self.excluded[np.isin(self.excluded >> 32, sources)])

    def map_to_cover(self, node_count: int) -> CandidateFilter:
        """Return this filter on `Graph.bipartite_cover`, where target t is `t + node_count`."""
        cache = self._cover_filters_by_node_count
        if node_count not in cache:
            cache[node_count] = CandidateFilter(
                np.tile(self.targets, 2), self.excluded + node_count
            )
        return cache[node_count]

    @cached_property
    def _popular_targets_by_graph(self) -> dict[Graph, list[NodeIndices]]:
        return {}

    # The annotation is quoted because attrs evaluates it before the class exists.
    @cached_property
    def _cover_filters_by_node_count(self) -> dict[int, "CandidateFilter"]:  # noqa: UP037
        return {}


NO_FILTER = CandidateFilter()


@kernel
def mark_excluded(excluded: Int64Array, source: int, marks: Array, value: bool) -> None:
    """Set `marks[target] = value` for each pair of `source` in `CandidateFilter.excluded`."""
    min_key, row, end = np.int64(source) << 32, 0, len(excluded)
    while row < end:  # a binary search, since numba takes seconds to compile `searchsorted`
        middle = (row + end) >> 1
        row, end = (middle + 1, end) if excluded[middle] < min_key else (row, middle)
    while row < len(excluded) and excluded[row] >> 32 == source:
        marks[excluded[row] - min_key] = value
        row += 1
