"""A graph with its lazily computed tables, which feature extraction and retrieval both read."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property

import attrs
import numpy as np

from rpdlc.domain.attributes.embeddings import AttributeEmbeddings, compute_attribute_embeddings
from rpdlc.domain.compute.arrays import Array, ArrayDict, NodeIndices, build_record_dtype
from rpdlc.domain.config import TraversalBudget
from rpdlc.domain.features.degree_sorted_csr import (
    DegreeSortedCsr,
    build_degree_sorted_csr,
    remove_edge_from_csr,
)
from rpdlc.domain.features.edge_signals import (
    TIME_NODE_FEATURES,
    EdgeAttributeTables,
    build_time_tables,
    build_weight_tables,
)
from rpdlc.domain.features.factorization import LowRankFactors, factorize_graph
from rpdlc.domain.features.landmark_encoding import LandmarkEncoding, compute_landmark_encoding
from rpdlc.domain.features.source_expansion import SourceWorkspace
from rpdlc.domain.graph.graph import Graph
from rpdlc.domain.graph.pairs import Pairs
from rpdlc.domain.similarity.common_neighbors import order_by_degree

CONTEXT_TABLES = {"times": "time_tables", "weights": "weight_tables"}
"""The property of `FeatureContext` that is derived from each edge attribute of a `Graph`."""
STRUCTURE_ONLY_TABLES = ("tables", "cover tables", "factors", "positions")
"""The cache names of the tables that do not depend on weights, times or node attributes."""
_ACTIVITY_FEATURES = ("links_fast", "links_medium", "links_slow")
"""The entries of `TIME_NODE_FEATURES` whose sum ranks nodes by recent activity."""

TableLoader = Callable[[str, Callable[[], ArrayDict]], ArrayDict]
"""Takes a table's cache name and a function that computes it. Returns it, from a cache or anew."""


@attrs.frozen(eq=False)
class ThreadWorkspace:
    """One thread's buffers, each with an entry per node and allocated on first use.

    All but `expansion` are zero between kernel calls: a kernel must reset the entries it writes.
    """

    _csr: DegreeSortedCsr
    _budget: TraversalBudget

    @cached_property
    def expansion(self) -> SourceWorkspace:
        """The expansion of the latest source."""
        return SourceWorkspace.allocate(self._csr, self._budget)

    @cached_property
    def marks(self) -> Array:
        """One uint8 per node."""
        return np.zeros(len(self._csr.nodes), np.uint8)

    @cached_property
    def sums(self) -> Array:
        """One float32 per node."""
        return np.zeros(len(self._csr.nodes), np.float32)

    @cached_property
    def paths(self) -> Array:
        """One record per node, of sums over the three-hop paths that end there."""
        dtype = build_record_dtype("l3", "paths3", "knn_score", "sharp_knn_score")
        return np.zeros(len(self._csr.nodes), dtype)

    @cached_property
    def edge_values(self) -> Array:
        """[node, 2] of float32, for the two values of the edge from a source to each node."""
        return np.zeros((len(self._csr.nodes), 2), np.float32)


@attrs.frozen(eq=False)
class FeatureContext:
    """A graph, its traversal budget, and the tables derived from it, each computed on first use."""

    graph: Graph
    budget: TraversalBudget
    _load_table: TableLoader = lambda _, compute: compute()
    _origin: tuple[FeatureContext, int, int] | None = None
    """In the result of `remove_edge`: the original context, and the removed edge's endpoints."""
    _idle_workspaces: list[ThreadWorkspace] = attrs.field(factory=list, init=False)

    @cached_property
    def csr(self) -> DegreeSortedCsr:
        """The undirected adjacency, with triangle counts and node features."""
        if self._origin is None:
            arrays = self._load_table(
                "tables", lambda: build_degree_sorted_csr(self.graph)._asdict()
            )
            return DegreeSortedCsr(**arrays)
        original, source, target = self._origin
        if len(self.graph.indices) == len(original.graph.indices):
            return original.csr  # the reverse edge remains, so the adjacency is unchanged
        return remove_edge_from_csr(original.csr, self.graph, source, target)

    @cached_property
    def cover(self) -> "FeatureContext":  # noqa: UP037 - attrs evaluates it before the class exists
        """The context of a directed graph's `bipartite_cover`."""
        if self._origin is not None:
            original, source, target = self._origin
            return original.cover.remove_edge(source, self.graph.node_count + target)
        load_table = self._load_table  # capturing `self` would create a reference cycle
        return FeatureContext(
            self.graph.bipartite_cover,
            self.budget,
            lambda name, compute: load_table(f"cover {name}", compute),
        )

    @cached_property
    def factors(self) -> LowRankFactors:
        """The truncated SVD of the normalized adjacency matrix."""
        arrays = self._load_table("factors", lambda: factorize_graph(self.graph)._asdict())
        return LowRankFactors(**arrays)

    @cached_property
    def landmark_encoding(self) -> LandmarkEncoding:
        """The nodes' landmark positional encoding."""
        arrays = self._load_table(
            "positions", lambda: compute_landmark_encoding(self.csr)._asdict()
        )
        return LandmarkEncoding(**arrays)

    @cached_property
    def time_tables(self) -> EdgeAttributeTables:
        """The node features and edge values that are derived from timestamps."""
        arrays = self._load_table("times", lambda: build_time_tables(self.graph).to_arrays())
        return EdgeAttributeTables.from_arrays(arrays)

    @cached_property
    def nodes_by_activity(self) -> tuple[NodeIndices, ...]:
        """Like `Graph.nodes_by_popularity`, but ranked by time-decayed degree."""
        columns = [TIME_NODE_FEATURES.index(name) for name in _ACTIVITY_FEATURES]
        activity = self.time_tables.node_features[:, columns].sum(1)
        return self.graph.rank_nodes_by(activity.take)

    @cached_property
    def weight_tables(self) -> EdgeAttributeTables:
        """The node features and edge values that are derived from weights."""
        arrays = self._load_table("weights", lambda: build_weight_tables(self.graph).to_arrays())
        return EdgeAttributeTables.from_arrays(arrays)

    @cached_property
    def attribute_embeddings(self) -> AttributeEmbeddings:
        """The tables that are derived from node attributes."""
        arrays = self._load_table(
            "surroundings", lambda: compute_attribute_embeddings(self.graph)._asdict()
        )
        return AttributeEmbeddings(**arrays)

    def order_by_degree(self, pairs: Pairs) -> Pairs:
        """Return each pair with its higher-degree endpoint as the source.

        Ties go to the higher mean neighbor degree if `budget` says so, and then to the lower index.
        """
        tie_breaker = None
        if self.budget.breaks_ties_by_neighbor_degree:
            tie_breaker = self.csr.nodes["neighbour_degree"]
        return order_by_degree(self.graph, pairs, tie_breaker)

    def remove_edge(self, source: int, target: int) -> FeatureContext:
        """Return the context of the graph without one edge. Its `csr` is updated incrementally."""
        graph = self.graph.remove_edge(source, target)
        return FeatureContext(graph, self.budget, origin=(self, source, target))

    @contextmanager
    def borrow_workspace(self) -> Iterator[ThreadWorkspace]:
        """Yield a workspace from a pool, since allocating one costs O(node count).

        After an exception its buffers may be dirty, so it is not returned to the pool.
        """
        try:
            workspace = self._idle_workspaces.pop()
        except IndexError:
            workspace = ThreadWorkspace(self.csr, self.budget)
        yield workspace
        self._idle_workspaces.append(workspace)
