"""Local similarity indices, which use only a pair's endpoints and their common neighbors."""

from collections.abc import Callable

import numpy as np

from rpdlc.domain.compute.arrays import Float64Array
from rpdlc.domain.compute.parallel import map_parallel, split_into_slices
from rpdlc.domain.graph.graph import Graph
from rpdlc.domain.graph.pairs import Pairs
from rpdlc.domain.similarity import formulas
from rpdlc.domain.similarity.common_neighbors import sum_over_common_neighbors

type Measure = Callable[[Pairs], Float64Array]
"""A similarity index that is bound to one graph. It returns a value for each pair."""


def common_neighbors(graph: Graph) -> Measure:
    """Return the common neighbors index, |Γ(x) ∩ Γ(y)| (Newman 2001)."""
    ones = np.ones(graph.node_count)
    return lambda pairs: sum_over_common_neighbors(graph, pairs, ones)


def adamic_adar(graph: Graph) -> Measure:
    """Return Σ 1 / ln k(z) over the common neighbors z (Adamic and Adar 2003)."""
    weights = formulas.compute_adamic_adar_weight(graph.degrees)
    return lambda pairs: sum_over_common_neighbors(graph, pairs, weights)


def resource_allocation(graph: Graph) -> Measure:
    """Return Σ 1 / k(z) over the common neighbors z (Zhou, Lü and Zhang 2009)."""
    weights = formulas.compute_inverse_degree(graph.degrees)
    return lambda pairs: sum_over_common_neighbors(graph, pairs, weights)


def preferential_attachment(graph: Graph) -> Measure:
    """Return the preferential attachment index, k(x) k(y) (Barabási et al. 2002)."""
    degrees = graph.degrees.astype(np.float64)
    return lambda pairs: degrees[pairs.sources] * degrees[pairs.targets]


def popularity(graph: Graph) -> Measure:
    """Return the popularity baseline, which is the in-degree of y."""
    in_degrees = graph.kind.get_in_degrees(graph).astype(np.float64)
    return lambda pairs: in_degrees[pairs.targets]


def follow_back(graph: Graph) -> Measure:
    """Return A(y, x) + RA / (1 + RA): reciprocating pairs first, with ties broken by RA."""
    compute_resource_allocation = resource_allocation(graph)

    def score_pairs(pairs: Pairs) -> Float64Array:
        values = compute_resource_allocation(pairs)
        return graph.has_edges(pairs.reverse()) + values / (1 + values)

    return score_pairs


def build_normalized_measure(formula: Callable[..., Float64Array]) -> Callable[..., Measure]:
    """Return the `SimilarityIndex.prepare` of `formula(cn, k(x), k(y), **parameters)`."""

    def build_measure(graph: Graph, **parameters: float) -> Measure:
        count_common_neighbors = common_neighbors(graph)
        degrees = np.maximum(graph.degrees, 1).astype(np.float64)

        def score_pairs(pairs: Pairs) -> Float64Array:
            values = count_common_neighbors(pairs)

            def normalize_chunk(rows: slice) -> None:
                source_degrees = degrees.take(pairs.sources[rows])
                target_degrees = degrees.take(pairs.targets[rows])
                values[rows] = formula(values[rows], source_degrees, target_degrees, **parameters)

            map_parallel(normalize_chunk, split_into_slices(len(pairs), 2**16))
            return values

        return score_pairs

    return build_measure
