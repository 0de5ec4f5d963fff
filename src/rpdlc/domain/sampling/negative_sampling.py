"""Hard negative sampling with a logQ correction.

Uniform negatives are mostly too easy to teach the top of a ranking, so hard negatives are added.
Each sampler's probability of any pair is known exactly. In training, the log of the pair's expected
count Q is subtracted from its logit, so the network still learns the odds against a uniform
non-edge. This is the logQ correction, as in local case-control sampling (Fithian and Hastie 2014).
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from rpdlc.domain.attributes.encoded import MISSING
from rpdlc.domain.attributes.encoded_graph import EncodedGraph
from rpdlc.domain.attributes.nearest_neighbors import select_linked_neighbors
from rpdlc.domain.compute.arrays import Array, BoolArray, Float64Array
from rpdlc.domain.config import SamplingConfig
from rpdlc.domain.graph.graph import Graph
from rpdlc.domain.graph.pairs import Pairs
from rpdlc.domain.graph.random_sampling import sample_neighbors, sample_nodes_by_degree
from rpdlc.domain.similarity import formulas
from rpdlc.domain.similarity.common_neighbors import sum_over_common_neighbors
from rpdlc.domain.similarity.paths import build_three_hop_measure

_MAX_CATEGORY_COLUMNS = 3
"""Negatives are sampled within the categories of this many columns, the most informative first."""


class NegativeSample(NamedTuple):
    """The output of one sampler, which draws with replacement."""

    pairs: Pairs
    """The draws. The caller discards those that are not non-edges."""
    compute_probability: Callable[[Pairs], Float64Array]
    """Returns the probability that a single draw gives each of any pairs."""


def sample_labeled_pairs(
    full_graph: Graph,
    observed_graph: Graph,
    held_out_edges: Pairs,
    config: SamplingConfig,
    rng: np.random.Generator,
) -> tuple[Pairs, Float64Array]:
    """Return `held_out_edges` followed by non-edges of `full_graph`, and each pair's logit offset.

    The offset is log(positive count / non-edge count) - log Q, plus any distrust penalty.
    """
    positive_count = len(held_out_edges)
    uniform = full_graph.sample_non_edges(math.ceil(config.uniform_ratio * positive_count), rng)
    samples = _sample_hard_negatives(full_graph, observed_graph, positive_count, config, rng)
    hard = Pairs.concatenate(sample.pairs for sample in samples)
    pairs = Pairs.concatenate([held_out_edges, uniform, hard[full_graph.are_non_edges(hard)]])
    non_edge_count = full_graph.kind.count_non_edges(full_graph)
    expected_counts = len(uniform) / non_edge_count + compute_expected_counts(samples, pairs)
    offsets = np.log(positive_count / non_edge_count / expected_counts)
    return pairs, offsets + compute_distrust_offsets(observed_graph, pairs, config)


def _sample_hard_negatives(
    full_graph: Graph,
    observed_graph: Graph,
    positive_count: int,
    config: SamplingConfig,
    rng: np.random.Generator,
) -> list[NegativeSample]:
    """Run each sampler that applies to the graph, with its ratio in `config`."""
    kind = full_graph.kind
    path_sampler = {2: _sample_two_hop_pairs, 3: _sample_three_hop_pairs}[kind.short_path_length]
    ratios = {path_sampler: config.short_path_ratio, _sample_pairs_by_degree: config.degree_ratio}
    if kind.is_ordered:
        ratios[_sample_reversed_edges] = config.reversed_ratio
    samples = [
        sampler(observed_graph, int(ratio * positive_count), rng)
        for sampler, ratio in ratios.items()
    ]
    attribute_count = int(config.attribute_neighbor_ratio * positive_count)
    return samples + sample_attribute_neighbor_pairs(
        observed_graph, full_graph.degrees > 0, attribute_count, rng
    )


def compute_expected_counts(samples: Sequence[NegativeSample], pairs: Pairs) -> Float64Array:
    """Return Q: the expected number of times that each of `pairs` occurs in all `samples`."""
    counts = np.zeros(len(pairs))
    for sample in samples:
        counts += len(sample.pairs) * sample.compute_probability(pairs)
    return counts


def compute_distrust_offsets(graph: Graph, pairs: Pairs, config: SamplingConfig) -> Float64Array:
    """Return `config.distrust_penalty` for each pair with a distrusted target, and otherwise 0."""
    is_distrusted = _has_distrusted_target(graph, pairs, config.min_distrust_ratings)
    return np.where(is_distrusted, config.distrust_penalty, 0.0)


def _has_distrusted_target(graph: Graph, pairs: Pairs, min_ratings: int) -> BoolArray:
    """Return whether each target has at least `min_ratings` in-edges, of negative total weight.

    It is always false in a symmetric graph, where an edge does not say which node was rated.
    """
    if graph.kind.is_symmetric or graph.weights is None:
        return np.zeros(len(pairs), np.bool_)
    in_weights = np.bincount(graph.edges.targets, graph.weights, graph.node_count)
    is_distrusted: BoolArray = (in_weights < 0) & (graph.kind.get_in_degrees(graph) >= min_ratings)
    return is_distrusted[graph.kind.canonicalize(pairs).targets]


def build_sample_from_sources(
    graph: Graph,
    is_source: BoolArray,
    sampled_pairs: Pairs,
    compute_target_probability: Callable[[Pairs], Float64Array],
    rng: np.random.Generator,
) -> NegativeSample:
    """Return `sampled_pairs` in random orientations, with their sampling probability.

    Their sources must be uniform over the nodes with `is_source`, and
    `compute_target_probability` must return P(target | source).
    """
    scale = 1 / graph.kind.direction_count / np.count_nonzero(is_source)

    def compute_probability(pairs: Pairs) -> Float64Array:
        probabilities = np.zeros(len(pairs))
        for oriented in (pairs, pairs.reverse()):
            rows = np.flatnonzero(is_source[oriented.sources])
            probabilities[rows] += scale * compute_target_probability(oriented[rows])
        return probabilities

    is_flipped = rng.random(len(sampled_pairs)) < 0.5
    oriented_pairs = Pairs(sampled_pairs.sources, sampled_pairs.targets, is_flipped).unflip()
    return NegativeSample(oriented_pairs, compute_probability)


def sample_attribute_neighbor_pairs(
    graph: Graph, is_source: BoolArray, count: int, rng: np.random.Generator
) -> list[NegativeSample]:
    """Sample `count` pairs of a source and its attribute nearest neighbor, or a neighbor of that.

    Return one sample, or none if no node with `is_source` has a linked attribute neighbor.
    """
    if not isinstance(graph, EncodedGraph) or not graph.encoded.nearest_neighbors.shape[1]:
        return []
    attribute_neighbors = select_linked_neighbors(graph, graph.encoded)
    neighbor_counts = np.count_nonzero(attribute_neighbors != MISSING, axis=1)
    is_source = is_source & (neighbor_counts > 0)
    if not is_source.any():
        return []
    # In a bipartite graph an attribute neighbor is on the source's side, so it is never the target.
    stop_probability = 0.0 if graph.kind.is_bipartite else 0.5
    inverse_degrees = formulas.compute_inverse_degree(graph.degrees)
    sources = rng.choice(np.flatnonzero(is_source), count)
    first_hops = attribute_neighbors[sources, rng.integers(neighbor_counts[sources])]
    stops_early = rng.random(count) < stop_probability
    targets = np.where(stops_early, first_hops, sample_neighbors(graph, first_hops, rng))

    def compute_target_probability(pairs: Pairs) -> Float64Array:
        probabilities = np.zeros(len(pairs))
        for neighbors in attribute_neighbors[pairs.sources].T:
            is_adjacent = graph.find_csr_indices(Pairs(pairs.targets, neighbors)) >= 0
            probabilities += (
                stop_probability * (neighbors == pairs.targets)
                + (1 - stop_probability) * is_adjacent * inverse_degrees[neighbors]
            )
        probabilities /= neighbor_counts[pairs.sources]
        return probabilities

    pairs = Pairs(sources, targets)
    return [build_sample_from_sources(graph, is_source, pairs, compute_target_probability, rng)]


def sample_category_pairs(
    graph: Graph, is_source: BoolArray, count: int, rng: np.random.Generator
) -> list[NegativeSample]:
    """Sample about `count` pairs of a source and a member of its category, or a member's neighbor.

    Return a sample for each usable categorical column. With many small categories, the other
    samplers would almost never draw two nodes of the same one.
    """
    from scipy.sparse import csr_array, diags_array

    if not isinstance(graph, EncodedGraph) or not graph.encoded.codes.size:
        return []
    transitions = graph.to_adjacency_matrix()
    if not graph.kind.is_bipartite:
        # Self-loops make the members targets too. A source weighs as a node of the mean degree.
        self_weights = np.where(is_source, graph.degrees.mean(), graph.degrees)
        transitions = transitions + diags_array(self_weights)
    columns = graph.encoded.codes.T[:_MAX_CATEGORY_COLUMNS]
    count_per_column = count // len(columns) + 1
    samples = []
    for codes in columns:
        members = np.flatnonzero((codes != MISSING) & np.isin(codes, codes[is_source]))
        # The extra last row is empty. It is the one that the code `MISSING`, -1, indexes.
        shape = (codes.max() + 2, graph.node_count)
        membership = csr_array((np.ones(len(members)), (codes[members], members)), shape)
        target_weights = membership @ transitions
        has_targets = is_source & (target_weights.sum(1)[codes] > 0)
        if has_targets.any():
            samples.append(
                _sample_by_category(
                    graph, has_targets, codes, target_weights, count_per_column, rng
                )
            )
    return samples


def _sample_by_category(
    graph: Graph,
    is_source: BoolArray,
    codes: Array,
    target_weights: Any,
    count: int,
    rng: np.random.Generator,
) -> NegativeSample:
    """Sample `count` uniform sources, each with a target by `target_weights[codes[source]]`.

    `target_weights` is a CSR [category, node] matrix. Targets come by inverse transform sampling.
    """
    target_weights.sort_indices()
    sources = rng.choice(np.flatnonzero(is_source), count)
    row_totals = target_weights.sum(1)
    row_starts = np.cumsum(row_totals) - row_totals
    thresholds = row_starts[codes[sources]] + rng.random(count) * row_totals[codes[sources]]
    entries = np.searchsorted(np.cumsum(target_weights.data)[:-1], thresholds, side="right")

    def compute_target_probability(pairs: Pairs) -> Float64Array:
        if not len(pairs):
            return np.empty(0)
        rows = codes[pairs.sources]
        return np.asarray(target_weights[rows, pairs.targets] / row_totals[rows])

    pairs = Pairs(sources, target_weights.indices[entries])
    return build_sample_from_sources(graph, is_source, pairs, compute_target_probability, rng)


def _sample_two_hop_pairs(graph: Graph, count: int, rng: np.random.Generator) -> NegativeSample:
    """Sample two neighbors of a node drawn by degree. A pair's probability is ∝ its RA index."""
    centers = sample_nodes_by_degree(graph, count, rng)
    inverse_degrees = formulas.compute_inverse_degree(graph.degrees)
    scale = 2 / graph.kind.direction_count / len(graph.indices)
    return NegativeSample(
        Pairs(sample_neighbors(graph, centers, rng), sample_neighbors(graph, centers, rng)),
        lambda pairs: scale * sum_over_common_neighbors(graph, pairs, inverse_degrees),
    )


def _sample_three_hop_pairs(graph: Graph, count: int, rng: np.random.Generator) -> NegativeSample:
    """Sample a neighbor of each endpoint of a uniform edge."""
    middle_edges = graph.edges[rng.integers(graph.edge_count, size=count)]
    sources = sample_neighbors(graph, middle_edges.targets, rng)
    targets = sample_neighbors(graph, middle_edges.sources, rng)
    sum_over_paths = build_three_hop_measure(graph, formulas.compute_inverse_degree(graph.degrees))
    return NegativeSample(
        Pairs(sources, targets), lambda pairs: sum_over_paths(pairs) / graph.edge_count
    )


def _sample_pairs_by_degree(graph: Graph, count: int, rng: np.random.Generator) -> NegativeSample:
    """Sample the source of one uniform edge and the target of another (configuration model)."""
    out_degrees, in_degrees = graph.kind.get_out_degrees(graph), graph.kind.get_in_degrees(graph)
    if graph.kind.is_symmetric:
        sources = sample_nodes_by_degree(graph, count, rng)
        targets = sample_nodes_by_degree(graph, count, rng)
        scale = 0.5 / graph.edge_count**2
    else:
        source_rows, target_rows = rng.integers(graph.edge_count, size=(2, count))
        sources, targets = graph.edges.sources[source_rows], graph.edges.targets[target_rows]
        scale = 1 / graph.edge_count**2
    return NegativeSample(
        Pairs(sources, targets),
        lambda pairs: scale * out_degrees[pairs.sources] * in_degrees[pairs.targets],
    )


def _sample_reversed_edges(graph: Graph, count: int, rng: np.random.Generator) -> NegativeSample:
    """Sample the reverse of a uniform edge of a directed graph."""
    return NegativeSample(
        graph.edges[rng.integers(graph.edge_count, size=count)].reverse(),
        lambda pairs: graph.has_edges(pairs.reverse()) / graph.edge_count,
    )
