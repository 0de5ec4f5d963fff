"""Candidate generation by popularity, the fallback for a source with no other evidence."""

import numpy as np

from rpdlc.domain.compute.arrays import Array, NodeIndices
from rpdlc.domain.compute.runs import number_within_runs
from rpdlc.domain.graph.graph import Graph
from rpdlc.domain.graph.pairs import Pairs
from rpdlc.domain.retrieval.candidate_filter import NO_FILTER, CandidateFilter


def generate_popular_candidates(
    graph: Graph,
    sources: NodeIndices,
    counts: Array | int,
    rankings: tuple[NodeIndices, ...] | None = None,
    candidate_filter: CandidateFilter = NO_FILTER,
) -> Pairs:
    """Return up to `counts` allowed targets for each source, the most popular first.

    The pairs may include edges. `rankings` has the ranked targets for the sources of each side, and
    defaults to `graph.nodes_by_popularity`.
    """
    rankings = tuple(map(candidate_filter.filter_targets, rankings or graph.nodes_by_popularity))
    source_sides = graph.kind.get_sides(graph.node_count)[sources].astype(np.int8)
    requested_counts = np.broadcast_to(counts, len(sources))
    ranking_lengths = np.array([len(nodes) for nodes in rankings])
    # Take a longer prefix of the ranking, so that enough remain after the excluded pairs.
    prefix_lengths = np.minimum(
        requested_counts + candidate_filter.count_excluded(sources), ranking_lengths[source_sides]
    )
    source_rows = np.repeat(np.arange(len(sources)), prefix_lengths)
    ranking_starts = (np.cumsum(ranking_lengths) - ranking_lengths)[source_sides]
    target_indices = ranking_starts[source_rows] + number_within_runs(source_rows)
    pairs = Pairs(sources[source_rows], np.concatenate(rankings)[target_indices])

    selected = np.flatnonzero(candidate_filter.are_allowed(pairs))
    ranks = number_within_runs(source_rows[selected])
    return pairs[selected[ranks < requested_counts[source_rows[selected]]]]
