"""Cold-start training examples, from folds in which some nodes have all their edges held out."""

from collections.abc import Callable
from functools import partial

import numpy as np

from rpdlc.domain.attributes.encoded_graph import EncodedGraph
from rpdlc.domain.compute.arrays import BoolArray, Float64Array, NodeIndices
from rpdlc.domain.compute.runs import number_within_runs
from rpdlc.domain.config import SamplingConfig
from rpdlc.domain.graph.graph import Graph
from rpdlc.domain.graph.pairs import Pairs
from rpdlc.domain.sampling.folds import Fold, has_distinct_times, select_fold_periods
from rpdlc.domain.sampling.negative_sampling import (
    NegativeSample,
    build_sample_from_sources,
    compute_distrust_offsets,
    compute_expected_counts,
    sample_attribute_neighbor_pairs,
    sample_category_pairs,
)


def find_cold_start_eligible_nodes(graph: Graph, has_attributes: BoolArray) -> NodeIndices:
    """Return the nodes that can simulate a cold start: those with attributes and an edge."""
    return np.flatnonzero(has_attributes & (graph.degrees > 0)).astype(np.int32)


def isolate_nodes(graph: Graph, nodes: NodeIndices) -> Graph:
    """Return `graph` without the edges of `nodes`. The nodes themselves remain."""
    is_incident = has_endpoint_in(graph.edges, build_node_mask(graph, nodes))
    return graph.remove_edges(np.flatnonzero(is_incident))


def build_node_mask(graph: Graph, nodes: NodeIndices) -> BoolArray:
    """Return whether each node of `graph` occurs in `nodes`."""
    return np.bincount(nodes, minlength=graph.node_count) > 0


def build_endpoint_mask(graph: Graph, pairs: Pairs) -> BoolArray:
    """Return whether each node of `graph` is an endpoint of any of `pairs`."""
    return build_node_mask(graph, np.concatenate([pairs.sources, pairs.targets]))


def has_endpoint_in(pairs: Pairs, node_mask: BoolArray) -> BoolArray:
    """Return whether `node_mask` is true for either endpoint of each pair."""
    has_endpoint: BoolArray = node_mask[pairs.sources] | node_mask[pairs.targets]
    return has_endpoint


def build_cold_start_folds(
    graph: Graph, config: SamplingConfig, rng: np.random.Generator
) -> list[Callable[[], Fold]]:
    """Return a factory for each cold-start fold of an encoded `graph`.

    With times, a fold's cold-start nodes are those whose first edge follows its cutoff. Otherwise
    the folds have disjoint random sets of nodes.
    """
    assert isinstance(graph, EncodedGraph)
    has_attributes = graph.encoded.has_attributes
    nodes = rng.permutation(find_cold_start_eligible_nodes(graph, has_attributes))
    fold_size = int(np.clip(config.cold_start_fraction * len(nodes), 1, config.cold_start_nodes))
    fold_count = min(config.max_cold_start_folds, round(config.cold_start_nodes / fold_size))

    def build_random_fold(cold_nodes: NodeIndices) -> Fold:
        observed_graph = isolate_nodes(graph, cold_nodes)
        return _build_fold(graph, observed_graph, build_node_mask(graph, cold_nodes))

    def build_temporal_fold(cutoff: float, end_time: float) -> Fold:
        observed_graph = graph.select_until(cutoff)
        is_cold = has_attributes & (observed_graph.degrees == 0)
        return _build_fold(graph.select_until(end_time), observed_graph, is_cold)

    folds: list[Callable[[], Fold]]
    if has_distinct_times(graph):
        periods = select_fold_periods(graph, fold_count // 2 + 1, config)
        folds = [partial(build_temporal_fold, *period) for period in periods]
    else:
        folds = [
            partial(build_random_fold, nodes[start : start + fold_size])
            for start in range(0, fold_count * fold_size, fold_size)
        ]
    # With uninformative attributes, there is only popularity to learn.
    return folds if graph.encoded.is_informative else folds[: len(folds) // 4 + 1]


def _build_fold(full_graph: Graph, observed_graph: Graph, is_cold: BoolArray) -> Fold:
    """Hold out the cold-start nodes' positive edges, except those to another isolated node."""
    edges = full_graph.positive_subgraph.edges
    is_orphaned = ~is_cold & (observed_graph.degrees == 0)
    is_held_out = has_endpoint_in(edges, is_cold) & ~has_endpoint_in(edges, is_orphaned)
    return Fold(observed_graph, edges[is_held_out], full_graph)


def sample_cold_start_pairs(
    full_graph: Graph,
    observed_graph: Graph,
    held_out_edges: Pairs,
    config: SamplingConfig,
    rng: np.random.Generator,
) -> tuple[Pairs, BoolArray, Float64Array]:
    """Return a cold-start fold's positives and then its negatives, their labels and logit offsets.

    The offsets hold the logQ correction, as in `negative_sampling.sample_labeled_pairs`.
    """
    degrees, kind = observed_graph.degrees, full_graph.kind
    is_cold = build_endpoint_mask(full_graph, held_out_edges) & (degrees == 0)
    is_known = is_cold | (degrees > 0)
    positives = _sample_positives(held_out_edges, is_cold, config, rng)

    def count_negatives(ratio: float) -> int:
        return int(ratio * len(positives))

    def sample_by_weight(weights: Float64Array, ratio: float) -> NegativeSample:
        count = count_negatives(ratio) + 1
        return _sample_weighted_targets(observed_graph, is_cold, weights, count, rng)

    neighbor_count = count_negatives(config.cold_start_attribute_neighbor_ratio)
    category_count = count_negatives(config.cold_start_category_ratio)
    samples = [
        sample_by_weight(is_known.astype(np.float64), config.cold_start_uniform_ratio),
        sample_by_weight(degrees.astype(np.float64) ** 1.5, config.cold_start_degree_ratio),
        *sample_attribute_neighbor_pairs(observed_graph, is_cold, neighbor_count, rng),
        *sample_category_pairs(observed_graph, is_cold, category_count, rng),
    ]
    sampled_pairs = Pairs.concatenate(sample.pairs for sample in samples)
    pairs = Pairs.concatenate([positives, sampled_pairs[full_graph.are_non_edges(sampled_pairs)]])

    # The reference distribution is uniform over the cold-start nodes' pairs, not over all pairs.
    # Otherwise those nodes would dominate every list: all their edges are missing, and only 10% of
    # any other node's.
    known_counts_by_side = np.bincount(kind.get_sides(full_graph.node_count), is_known)
    partner_sides = kind.get_partner_sides(full_graph.node_count)[is_cold].astype(int)
    cold_pair_count = known_counts_by_side[partner_sides].sum() * kind.direction_count
    offsets = np.log(len(positives) / cold_pair_count / compute_expected_counts(samples, pairs))
    offsets = offsets + compute_distrust_offsets(observed_graph, pairs, config)
    return pairs, np.arange(len(pairs)) < len(positives), offsets


def _sample_positives(
    held_out_edges: Pairs, is_cold: BoolArray, config: SamplingConfig, rng: np.random.Generator
) -> Pairs:
    """Return up to `config.positives_per_cold_start_node` random edges of each cold-start node."""
    shuffled = held_out_edges[rng.permutation(len(held_out_edges))]
    cold_endpoints = np.where(is_cold[shuffled.sources], shuffled.sources, shuffled.targets)
    order = np.argsort(cold_endpoints, kind="stable")
    max_per_node = config.positives_per_cold_start_node
    rows = np.sort(order[number_within_runs(cold_endpoints[order]) < max_per_node])
    return shuffled[rows[: max_per_node * config.cold_start_nodes]]


def _sample_weighted_targets(
    graph: Graph, is_source: BoolArray, weights: Float64Array, count: int, rng: np.random.Generator
) -> NegativeSample:
    """Sample `count` uniform sources, each with a target of its partner side by `weights`."""
    sides = graph.kind.get_sides(graph.node_count)
    probabilities = weights / np.bincount(sides, weights)[sides.astype(int)]
    sources = rng.choice(np.flatnonzero(is_source), count)
    target_sides = graph.kind.get_partner_sides(graph.node_count)[sources]
    targets = np.empty(count, int)
    for side in np.unique(target_sides):
        needs_side, side_nodes = target_sides == side, np.flatnonzero(sides == side)
        targets[needs_side] = rng.choice(
            side_nodes, np.count_nonzero(needs_side), p=probabilities[side_nodes]
        )
    return build_sample_from_sources(
        graph, is_source, Pairs(sources, targets), lambda pairs: probabilities[pairs.targets], rng
    )
