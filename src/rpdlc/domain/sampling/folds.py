"""Training folds, each of which holds out some edges as its positives.

To prevent leakage, a positive is never in the graph on which its features are computed. With times,
neither is any later edge.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from rpdlc.domain.attributes.encoded_graph import strip_encoded
from rpdlc.domain.compute.arrays import BoolArray, Int64Array
from rpdlc.domain.config import SamplingConfig
from rpdlc.domain.graph.graph import Graph
from rpdlc.domain.graph.pairs import Pairs


class Fold(NamedTuple):
    """One link prediction task on a training graph."""

    observed_graph: Graph
    """The graph on which features are computed."""
    held_out_edges: Pairs
    """The positives."""
    full_graph: Graph
    """The graph whose non-edges are the negatives."""


def has_distinct_times(graph: Graph) -> bool:
    """Return whether the edges of `graph` have at least two different timestamps."""
    return graph.times is not None and bool(np.ptp(graph.times))


def build_folds(
    graph: Graph, config: SamplingConfig, rng: np.random.Generator
) -> list[Callable[[], Fold]]:
    """Return a factory for each fold.

    With times they are rolling-origin splits, the latest first. Otherwise they are a repeated
    k-fold partition of the edges, with k = `config.folds_per_round`.
    """
    folds_per_round = config.folds_per_round
    fold_size = int(np.clip(graph.edge_count // folds_per_round, 1, config.max_positives))
    fold_count = min(config.max_folds, round(config.max_positives / fold_size))
    if has_distinct_times(graph):
        return [
            partial(_build_temporal_fold, graph, cutoff, end_time, config.max_positives)
            for cutoff, end_time in select_fold_periods(graph, fold_count, config)
        ]
    permutations = [
        rng.permutation(graph.edge_count) for _ in range(0, fold_count, folds_per_round)
    ]
    folds: list[Callable[[], Fold]] = []
    for fold_index in range(fold_count):
        round_index, index_in_round = divmod(fold_index, folds_per_round)
        start = index_in_round * fold_size
        edge_rows = permutations[round_index][start : start + fold_size]
        folds.append(partial(_build_random_fold, graph, edge_rows))
    return folds


def select_fold_periods(
    graph: Graph, count: int, config: SamplingConfig
) -> list[tuple[float, float]]:
    """Return up to 2 · `count` - 1 overlapping periods (cutoff, end time), the latest first.

    A period holds about 1 / `config.folds_per_round` of the edges that exist at its end.
    """
    assert graph.times is not None
    folds_per_round = config.folds_per_round
    timestamps, edge_counts = np.unique(graph.times, return_counts=True)
    last_index = len(timestamps) - 1
    cumulative_fractions = np.cumsum(edge_counts) / graph.edge_count
    cutoff_fractions = np.linspace(
        1 - 1 / folds_per_round,
        config.earliest_cutoff_fraction,
        min(config.max_folds, 2 * count - 1),
    )
    start_indices = np.searchsorted(cumulative_fractions, cutoff_fractions, side="right")
    cutoff_indices = np.unique(start_indices.clip(1, last_index) - 1)
    end_fractions = cumulative_fractions[cutoff_indices] * folds_per_round / (folds_per_round - 1)
    end_indices = np.searchsorted(cumulative_fractions, end_fractions)
    end_indices = end_indices.clip(cutoff_indices + 1, last_index)
    end_indices[-1] = last_index
    cutoffs, end_times = timestamps[cutoff_indices].tolist(), timestamps[end_indices].tolist()
    return list(zip(cutoffs, end_times, strict=True))[::-1]


def _build_random_fold(graph: Graph, edge_rows: Int64Array) -> Fold:
    """Remove the edges at `edge_rows`. Those that are not negative edges are the positives."""
    positive_rows = edge_rows[~graph.is_negative[edge_rows]]
    return Fold(graph.remove_edges(edge_rows), graph.edges[positive_rows], graph)


def _build_temporal_fold(graph: Graph, cutoff: float, end_time: float, max_positives: int) -> Fold:
    """Hold out the edges in (`cutoff`, `end_time`] whose endpoints have an edge at `cutoff`."""
    observed_graph, end_graph = graph.select_until(cutoff), graph.select_until(end_time)
    assert end_graph.times is not None
    is_scorable: BoolArray = strip_encoded(observed_graph).are_scorable(end_graph.edges)
    positives = end_graph.edges[(end_graph.times > cutoff) & is_scorable & ~end_graph.is_negative]
    stride = len(positives) // max_positives + 1
    full_graph = Graph.from_edges(graph.ids, end_graph.edges[is_scorable], graph.kind)
    return Fold(observed_graph, positives[::stride], full_graph)
