"""The `Scorer` of a similarity index, such as Adamic-Adar, which serves as a baseline."""

from typing import Any

import numpy as np

from rpdlc.domain.compute.arrays import Array, BoolArray, Float64Array, NodeIndices
from rpdlc.domain.compute.parallel import map_parallel
from rpdlc.domain.graph.graph import Graph
from rpdlc.domain.graph.pairs import Pairs
from rpdlc.domain.ranking.scorer import RankedPairs
from rpdlc.domain.retrieval.popular_candidates import generate_popular_candidates
from rpdlc.domain.similarity.catalog import SimilarityIndex

_CANDIDATES_PER_CHUNK = 2**20
_MAX_EXPANDED_DEGREE = 20_000
"""The search for candidates does not pass through a hub of higher degree.

Nodes that only such a hub connects to a source would rank last, and would dominate the cost.
"""


class IndexScorer:
    """Ranks pairs by a similarity index. The candidates are all nodes within its `max_hops`."""

    def __init__(self, index: SimilarityIndex, graph: Graph) -> None:
        self._index = index
        self._graph = graph
        self._measure = index.build_measure(graph)

    def score_pairs(self, pairs: Pairs) -> Float64Array:
        """Return the index of each pair, negated if a lower value means more similar."""
        values = self._measure(pairs)
        return -values if self._index.is_lower_better else values

    def recommend(self, sources: NodeIndices, top: int) -> RankedPairs:
        """Return the `top` best non-neighbors of each distinct source."""
        graph, max_hops = self._graph, self._index.max_hops
        linked_nodes, adjacency = graph.linked_nodes, graph.to_adjacency_matrix()
        expanded_degrees = np.where(graph.degrees > _MAX_EXPANDED_DEGREE, 0, graph.degrees)
        chunks = self._split_sources(sources, adjacency, expanded_degrees)
        rankings = self._rank_targets() if max_hops == 0 else None

        def generate_candidates(chunk: NodeIndices) -> Pairs:
            if max_hops is None:
                return Pairs.from_product(chunk, linked_nodes)
            # Popular nodes pad a list that would be too short. With no hops they are all of it,
            # and must make up for those that are neighbors already.
            counts = 4 * top + (graph.degrees[chunk] if max_hops == 0 else np.zeros_like(chunk))
            popular = generate_popular_candidates(graph, chunk, counts, rankings)
            return _add_nodes_within_hops(popular, chunk, adjacency, expanded_degrees > 0, max_hops)

        def rank_chunk(chunk: NodeIndices) -> RankedPairs:
            pairs = generate_candidates(chunk)
            pairs = pairs[graph.are_non_edges(pairs)]
            return RankedPairs.select_top_k(pairs, self.score_pairs(pairs), top)

        return RankedPairs.concatenate(map_parallel(rank_chunk, chunks))

    def _split_sources(
        self, sources: NodeIndices, adjacency: Any, expanded_degrees: Array
    ) -> list[NodeIndices]:
        """Split `sources` into chunks with an estimated `_CANDIDATES_PER_CHUNK` candidates."""
        counts = np.full(len(sources), len(self._graph.linked_nodes))
        if self._index.max_hops == 0:
            counts = np.minimum(counts, adjacency[sources] @ np.ones_like(expanded_degrees))
        elif self._index.max_hops == 2:
            counts = np.minimum(counts, adjacency[sources] @ (expanded_degrees + 1))
        chunk_starts = np.flatnonzero(np.diff(np.cumsum(counts) // _CANDIDATES_PER_CHUNK)) + 1
        return np.split(sources, chunk_starts)

    def _rank_targets(self) -> tuple[NodeIndices, ...]:
        """Return `Graph.nodes_by_popularity`, reordered by an index that reads only the target."""
        return self._graph.rank_nodes_by(lambda nodes: self.score_pairs(Pairs(nodes, nodes)))


def _add_nodes_within_hops(
    candidates: Pairs, sources: NodeIndices, adjacency: Any, is_expanded: BoolArray, max_hops: int
) -> Pairs:
    """Return the union of `candidates` and each source's nodes within `max_hops`, or one hop.

    Paths pass only through nodes with `is_expanded`. The result is grouped in `sources`' order.
    """
    from scipy.sparse import csr_array

    order = np.argsort(sources)
    rows = order[np.searchsorted(sources, candidates.sources, sorter=order)]
    shape = (len(sources), adjacency.shape[1])
    reached = csr_array((np.ones(len(candidates)), (rows, candidates.targets)), shape)
    frontier = adjacency[sources]
    reached = reached + frontier
    for _ in range(1, max_hops):
        frontier = frontier.multiply(is_expanded).tocsr()
        frontier.eliminate_zeros()
        frontier = frontier @ adjacency
        reached = reached + frontier
    return Pairs(np.repeat(sources, np.diff(reached.indptr)), reached.indices)
