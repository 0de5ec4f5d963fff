"""The top-k pairs of a whole graph, found by iterative deepening of its nodes' lists."""

from collections.abc import Callable

import numpy as np

from rpdlc.domain.compute.arrays import Array, Int64Array, NodeIndices
from rpdlc.domain.compute.parallel import split_into_slices
from rpdlc.domain.graph.graph import Graph
from rpdlc.domain.graph.pairs import Pairs
from rpdlc.domain.ranking.scorer import RankedPairs

_PAIRS_PER_BATCH = 2**20
_INITIAL_LIST_LENGTH = 4
_LIST_GROWTH_FACTOR = 4
_LIST_LENGTH_PER_TOP_PAIR = 3
"""A node that is in n of the top pairs needs a list of this many times n entries."""
_MIN_EXTENDED_LIST_LENGTH = 16
"""The shortest list for a node that is in any of the top pairs."""


def find_global_top_k(
    graph: Graph,
    recommend: Callable[[NodeIndices, int], RankedPairs],
    sources: NodeIndices,
    count: int,
    progress: Callable[[int, int], None],
) -> RankedPairs:
    """Return the `count` best unique pairs among the recommendations for `sources`, best first.

    `recommend(sources, top)` first gives every source a short list. The sources that are in the
    current top pairs then get longer ones, until each list extends well below the `count`-th score.
    `progress` receives the number of finished sources and their total, in each round.
    """
    top_pairs = RankedPairs.concatenate([])
    computed_lengths = np.zeros(graph.node_count, np.int64)
    required_lengths = np.full(len(sources), _INITIAL_LIST_LENGTH)
    length = _INITIAL_LIST_LENGTH
    while len(pending := sources[required_lengths > computed_lengths[sources]]):
        for rows in split_into_slices(len(pending), max(1, _PAIRS_PER_BATCH // length)):
            progress(rows.start, len(pending))
            merged = RankedPairs.concatenate([top_pairs, recommend(pending[rows], length)])
            selected = select_top_unique_pairs(graph, merged.pairs, merged.scores, count)
            top_pairs = RankedPairs(merged.pairs[selected], merged.scores[selected])
        computed_lengths[pending] = length
        length = min(length * _LIST_GROWTH_FACTOR, graph.node_count)
        required_lengths = _compute_required_lengths(graph, top_pairs.pairs, sources)
    return top_pairs


def _compute_required_lengths(graph: Graph, top_pairs: Pairs, sources: NodeIndices) -> Int64Array:
    """Return the list length that each source needs: 0 if it is in none of `top_pairs`."""
    oriented = graph.kind.expand_equivalent(top_pairs)
    pair_counts = np.bincount(oriented.sources, minlength=graph.node_count)[sources]
    lengths = np.maximum(_LIST_LENGTH_PER_TOP_PAIR * pair_counts, _MIN_EXTENDED_LIST_LENGTH)
    return np.where(pair_counts > 0, np.minimum(lengths, graph.node_count), 0)


def select_top_unique_pairs(graph: Graph, pairs: Pairs, scores: Array, count: int) -> Int64Array:
    """Return the rows of the `count` best unique pairs, best first. Ties go to the lower ids."""
    keys = graph.kind.compute_keys(pairs)
    order = np.lexsort((pairs.sources, keys))
    unique_rows: Int64Array = order[np.diff(keys[order], prepend=-1) != 0]
    return unique_rows[np.argsort(-scores[unique_rows], kind="stable")[:count]]
