"""Statistical tests for node attributes that were computed from the graph's own edges.

Such a column has seen the held-out edges, so it inflates every test metric. A real attribute
precedes the edges: given a node's value, the values of its neighbors are independent draws, or
positively correlated ones. A community label or a layout was optimized for each node's actual
neighbors, so it fits them better than independent draws allow. The tests measure that excess fit,
and not homophily, so they accept a real attribute however strongly it predicts edges.
"""

from collections.abc import Mapping

import numpy as np

from rpdlc.domain.compute.arrays import Array, Float64Array, NodeIndices
from rpdlc.domain.graph.graph import Graph
from rpdlc.domain.graph.pairs import Pairs

_MAX_SAMPLED_EDGES = 200_000
_PERMUTATION_COUNT = 4
_MIN_Z_SCORE, _MAX_MISMATCH_RATIO = 3.0, 0.75
_MIN_EXPECTED_MISMATCHES, _MIN_EXPECTED_MISMATCH_RATE = 16, 0.015
"""With fewer, the communities are so distinct that no single edge decides a label."""
_MIN_EMBEDDED_NODES, _MIN_ASSORTATIVITY, _MAX_DISPERSION = 100, 0.1, 0.5
_MIN_DISTINCT_VALUES, _MIN_RANK_CORRELATION = 4, 0.9
MIN_TESTED_NODES = 30
"""No test is significant on a column with fewer values."""


def sample_neighborhoods(graph: Graph) -> Pairs:
    """Return (node, neighbor) for every neighbor of a seeded sample of the linked nodes."""
    nodes = np.random.default_rng(0).permutation(graph.linked_nodes)
    sample_size = np.searchsorted(np.cumsum(graph.degrees[nodes]), _MAX_SAMPLED_EDGES) + 1
    nodes = np.sort(nodes[:sample_size])
    degrees = graph.degrees[nodes]
    shifts = np.repeat(graph.indptr[nodes] - (np.cumsum(degrees) - degrees), degrees)
    return Pairs(np.repeat(nodes, degrees), graph.indices[shifts + np.arange(len(shifts))])


def is_fitted_partition(labels: Array, edges: Pairs) -> bool:
    """Return whether `labels` are the output of community detection, by a permutation test.

    The statistic is the number of mismatches: nodes that have more neighbors with some other label
    than with their own. The null distribution shuffles the neighbors among the nodes of each
    label, which preserves the degrees and the mixing matrix. A hub exhausts its own group, so real
    labels mix by degree. The excess fit must therefore also hold among nodes of similar degree.

    Parameters
    ----------
    labels : numpy.ndarray
        A non-negative code for each node, or -1 for a missing value.
    edges : Pairs
        The result of `sample_neighborhoods`.
    """
    edges = edges[(labels[edges.sources] >= 0) & (labels[edges.targets] >= 0)]
    nodes, rows, degrees = np.unique(edges.sources, return_inverse=True, return_counts=True)
    source_labels, target_labels = labels[edges.sources], labels[edges.targets]
    if not (source_labels == target_labels).any():
        return False

    def count_mismatches(neighbor_labels: Array) -> int:
        keys, counts = np.unique(Pairs(rows, neighbor_labels).pack(), return_counts=True)
        max_counts = np.zeros(len(nodes), np.int64)
        np.maximum.at(max_counts, Pairs.unpack(keys).sources, counts)
        return int((np.bincount(rows, neighbor_labels == source_labels) < max_counts).sum())

    def estimate_null_mismatches(strata: Array) -> float:
        """Return the mean count with the neighbors shuffled within each stratum of edges."""
        rng, shuffled = np.random.default_rng(0), np.empty_like(target_labels)
        sorted_rows, counts = np.argsort(strata, kind="stable"), []
        for _ in range(_PERMUTATION_COUNT):
            shuffled[sorted_rows] = target_labels[np.argsort(strata + rng.random(len(rows)))]
            counts.append(count_mismatches(shuffled))
        return float(np.mean(counts))

    observed, expected = count_mismatches(target_labels), estimate_null_mismatches(source_labels)
    degree_bins = (2 * np.log2(degrees[rows])).astype(np.int64)
    degree_strata = source_labels * (degree_bins.max() + 1) + degree_bins
    return bool(
        expected >= max(_MIN_EXPECTED_MISMATCHES, _MIN_EXPECTED_MISMATCH_RATE * len(nodes))
        and observed <= expected - _MIN_Z_SCORE * np.sqrt(expected)
        and observed <= _MAX_MISMATCH_RATIO * min(expected, estimate_null_mismatches(degree_strata))
    )


def is_fitted_coordinate(values: Float64Array, edges: Pairs) -> bool:
    """Return whether `values`, with NaN for a missing one, are an axis of a layout or embedding.

    A neighbor's value is regressed on the node's. For independent neighbors, the square of the sum
    of a node's residuals is on average the sum of their squares. In a layout they cancel, since
    each node lies at the centroid of its neighbors.
    """
    edges = edges[np.isfinite(values[edges.sources] + values[edges.targets])]
    edges = edges[np.bincount(edges.sources)[edges.sources] > 1]
    _, rows, degrees = np.unique(edges.sources, return_inverse=True, return_counts=True)
    if len(degrees) < _MIN_EMBEDDED_NODES:
        return False
    scale = np.nanmax(np.abs(values)) or 1.0  # squares must not overflow
    sources, targets = values[edges.sources] / scale, values[edges.targets] / scale
    sources, targets = sources - sources.mean(), targets - targets.mean()
    if sources @ targets <= _MIN_ASSORTATIVITY * (sources @ sources):
        return False
    residuals = targets - sources * (sources @ targets) / (sources @ sources)
    observed = (np.bincount(rows, residuals) ** 2 / degrees).sum()
    expected = (np.bincount(rows, residuals**2) / degrees).sum()
    return bool(observed < _MAX_DISPERSION * expected and expected > 1e-12)


def find_correlated_statistic(
    values: Float64Array, statistics: Mapping[str, Float64Array], nodes: NodeIndices
) -> str | None:
    """Return the name of the first statistic that `values` follow by Spearman's correlation.

    `values` has an entry for each node of the graph, and each statistic one for each of `nodes`.
    NaN is a missing value in both.
    """
    for name, statistic in statistics.items():
        columns = np.stack([values[nodes], statistic])
        columns = columns[:, np.isfinite(columns).all(0)]
        if columns.shape[1] < MIN_TESTED_NODES:
            continue
        ranks = []
        for column in columns:
            _, codes, counts = np.unique(column, return_inverse=True, return_counts=True)
            if len(counts) >= _MIN_DISTINCT_VALUES:
                ranks.append((np.cumsum(counts) - counts / 2)[codes])
        if len(ranks) == 2 and abs(np.corrcoef(ranks[0], ranks[1])[0, 1]) >= _MIN_RANK_CORRELATION:
            return name
    return None
