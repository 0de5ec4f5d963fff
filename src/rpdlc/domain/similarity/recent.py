"""The recent-activity baseline: popularity with exponential time decay."""

import numpy as np

from rpdlc.domain.compute.arrays import Float64Array
from rpdlc.domain.errors import InputError
from rpdlc.domain.graph.graph import Graph
from rpdlc.domain.graph.pairs import Pairs
from rpdlc.domain.similarity.neighborhood_indices import Measure

_CANDIDATE_HALF_LIVES = (1 / 320, 1 / 80, 1 / 20, 1 / 5, 4 / 5)
"""The grid from which the default half-life is selected, in the unit of `compute_edge_ages`."""
_VALIDATION_FRACTION = 0.1
_VALIDATION_TOP_K = 10


def compute_edge_ages(times: Float64Array) -> Float64Array:
    """Return, for each of `times`, the fraction that are later. It is independent of their unit."""
    order = np.argsort(times)
    sorted_times = times[order]
    later_counts = np.empty(len(times))
    later_counts[order] = len(times) - np.searchsorted(sorted_times, sorted_times, side="right")
    return later_counts / len(times)


def recent_activity(graph: Graph, half_life: float | None) -> Measure:
    """Return Σ 2^(−age / half_life) over the edges to y, with ages from `compute_edge_ages`.

    If `half_life` is None, it is the candidate that best predicts the newest tenth of the edges.
    """
    if graph.times is None:
        raise InputError("recent needs times: name their column with `time`")
    if half_life is not None and half_life <= 0:
        raise InputError(f"the half_life of recent must be above 0, not {half_life:g}")
    positive_subgraph = graph.positive_subgraph
    assert positive_subgraph.times is not None
    edges = positive_subgraph.edges
    ages = compute_edge_ages(positive_subgraph.times)
    if graph.kind.is_symmetric:
        edges = edges.add_flipped()
        ages = np.tile(ages, 2)
    if half_life is None:
        half_life = max(
            _CANDIDATE_HALF_LIVES,
            key=lambda candidate: _validate_half_life(edges, ages, graph.node_count, candidate),
        )
    weights = 0.5 ** (ages / half_life)
    activity = np.bincount(edges.targets, weights, graph.node_count)
    if graph.kind.is_bipartite:
        activity += np.bincount(edges.sources, weights, graph.node_count)
    return lambda pairs: activity[pairs.targets].astype(np.float64)


def _validate_half_life(
    edges: Pairs, ages: Float64Array, node_count: int, half_life: float
) -> float:
    """Return the approximate recall@10 of the newest tenth of `edges`, summed over their sources.

    Every source gets the same recommendations: the most active targets of the older edges.
    """
    is_training = ages >= _VALIDATION_FRACTION
    sources, targets = edges.sources[is_training], edges.targets[is_training]
    activity = np.bincount(targets, 0.5 ** (ages[is_training] / half_life), node_count)
    is_known = np.bincount(np.append(sources, targets), minlength=node_count) > 0
    held_out = edges[~is_training & is_known[edges.sources] & is_known[edges.targets]]
    is_hit = np.isin(held_out.targets, np.argsort(-activity, kind="stable")[:_VALIDATION_TOP_K])
    return float(np.sum(is_hit / np.bincount(held_out.sources)[held_out.sources]))
