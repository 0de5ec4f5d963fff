"""The retrieval stage: it merges the candidate generators that a graph's data allows."""

import math
import threading
from functools import cached_property
from typing import NamedTuple

import attrs
import numpy as np

from rpdlc.domain.attributes.encoded_graph import EncodedGraph
from rpdlc.domain.compute.arrays import Array, Float32Array, Int64Array, NodeIndices
from rpdlc.domain.config import PipelineConfig
from rpdlc.domain.features.context import FeatureContext
from rpdlc.domain.graph.graph import Graph
from rpdlc.domain.graph.pairs import Pairs
from rpdlc.domain.retrieval.attribute_candidates import (
    AttributeCandidateIndex,
    add_attribute_candidates,
    build_attribute_candidate_index,
)
from rpdlc.domain.retrieval.candidate_filter import NO_FILTER, CandidateFilter
from rpdlc.domain.retrieval.component_filter import filter_by_component
from rpdlc.domain.retrieval.path_candidates import (
    SearchLimits,
    generate_path_candidates,
    generate_path_candidates_with_features,
)
from rpdlc.domain.retrieval.temporal_candidates import generate_temporal_candidates


class Candidates(NamedTuple):
    """Non-edges that pass the filter, grouped by source in the order of the request."""

    pairs: Pairs
    features: Float32Array = np.empty((0, 0), np.float32)
    """[pair, feature] of `RETRIEVAL_FEATURES`, if they were requested."""


def has_retrieval_features(graph: Graph) -> bool:
    """Return whether all candidates come from undirected paths, whose search yields features."""
    return not graph.kind.is_ordered and graph.times is None and not isinstance(graph, EncodedGraph)


@attrs.frozen(eq=False)
class Retriever:
    """Retrieves candidates by paths, by recent activity and by attributes. It is thread-safe."""

    _context: FeatureContext
    _config: PipelineConfig
    _lock: threading.Lock = attrs.field(factory=threading.Lock, init=False)

    def count_candidates(
        self, sources: NodeIndices, top: int, candidate_filter: CandidateFilter = NO_FILTER
    ) -> Int64Array:
        """Return the list length for each source: longer for a high degree or a small graph."""
        graph, config = self._context.graph, self._config.retrieval
        counts_per_result = np.clip(
            3 * graph.degrees[sources] // 2 + 2,
            config.min_candidates_per_result,
            config.max_candidates_per_result,
        )
        counts_by_degree = math.isqrt(10 * top) * counts_per_result
        count_by_budget = min(
            config.candidate_budget // graph.node_count, config.max_budget_candidates
        )
        min_count = max(config.min_candidates_per_result * top, count_by_budget)
        counts: Int64Array = np.maximum(counts_by_degree, min_count, dtype=np.int64)
        # The generators' outputs overlap, so covering all nodes takes more than `node_count`.
        counts = np.minimum(counts, 2 * graph.node_count)
        # In a narrow segment fewer candidates are close, and distant ones exit the cascade early.
        return counts + counts // 2 if candidate_filter.is_narrow else counts

    def retrieve(
        self,
        sources: NodeIndices,
        counts: Int64Array,
        candidate_filter: CandidateFilter = NO_FILTER,
    ) -> Candidates:
        """Return about `counts` candidates for each distinct source."""
        self._build_indexes()
        context, graph, config = self._context, self._context.graph, self._config.retrieval
        limits = SearchLimits(
            context.budget, config.three_hop_edges_per_candidate, config.max_three_hop_edges
        )
        path_counts = counts
        tables: list[Array] = []
        if graph.times is not None:
            tables.append(
                generate_temporal_candidates(context, sources, counts // 2, candidate_filter)
            )
            path_counts = path_counts - path_counts // 4
        if graph.kind.is_ordered:  # a third come from the nodes that follow the same targets
            cover_filter = candidate_filter.map_to_cover(graph.node_count)
            cover_table = generate_path_candidates(
                context.cover, sources, path_counts // 3, limits, cover_filter
            )
            tables.append(cover_table - graph.node_count)
            path_counts = path_counts - path_counts // 3
        tables.append(
            generate_path_candidates(context, sources, path_counts, limits, candidate_filter)
        )
        pairs = _flatten_table(sources, _merge_tables(sources, tables))
        if isinstance(graph, EncodedGraph):
            is_linked = graph.degrees[sources] > 0
            ratios = np.where(
                is_linked, config.attribute_candidate_ratio, config.cold_start_candidate_ratio
            )
            added_counts = np.ceil(ratios * counts).astype(np.int64)
            pairs = add_attribute_candidates(
                graph, self._attribute_index, pairs, sources, added_counts, candidate_filter
            )
        return Candidates(pairs)

    def retrieve_with_features(
        self,
        sources: NodeIndices,
        counts: Int64Array,
        candidate_filter: CandidateFilter = NO_FILTER,
    ) -> Candidates:
        """Return longer lists for a distilled pre-ranker. Requires `has_retrieval_features`."""
        self._build_indexes()
        config = self._config.pre_ranking
        limits = SearchLimits(
            self._context.budget._replace(total_edges=config.total_edges),
            config.three_hop_edges_per_candidate,
            self._config.retrieval.max_three_hop_edges,
        )
        table, features = generate_path_candidates_with_features(
            self._context, sources, config.list_length_factor * counts, limits, candidate_filter
        )
        return Candidates(_flatten_table(sources, table), features)

    @cached_property
    def _attribute_index(self) -> AttributeCandidateIndex:
        return build_attribute_candidate_index(
            self._context.graph, self._context.attribute_embeddings
        )

    def filter_candidates(self, candidates: Candidates, top: int) -> Candidates:
        """Drop the candidates in other components, unless a list of length `top` needs them."""
        pairs, features = candidates
        is_eligible = filter_by_component(self._context, pairs, top)
        if is_eligible.all():
            return candidates
        return Candidates(pairs[is_eligible], features[is_eligible] if len(features) else features)

    def _build_indexes(self) -> None:
        """Compute the lazy tables under a lock, or every thread would compute them."""
        context, graph = self._context, self._context.graph
        with self._lock:
            _: object = context.csr
            _ = graph.nodes_by_popularity
            if graph.times is not None:
                _ = context.nodes_by_activity
            if graph.kind.is_ordered:
                _ = context.cover.csr
            if isinstance(graph, EncodedGraph):
                _ = self._attribute_index


def _merge_tables(sources: NodeIndices, tables: list[Array]) -> Array:
    """Join [source, candidate] tables, replacing duplicates and the source itself by -1."""
    if len(tables) == 1:
        return tables[0]
    merged = np.sort(np.hstack(tables))
    merged[:, 1:][merged[:, 1:] == merged[:, :-1]] = -1
    return np.where(merged == sources[:, None], -1, merged)


def _flatten_table(sources: NodeIndices, table: Array) -> Pairs:
    """Return the entries of a [source, candidate] table that are not negative padding."""
    is_candidate = table >= 0
    return Pairs(np.repeat(sources, is_candidate.sum(1)), table[is_candidate])
