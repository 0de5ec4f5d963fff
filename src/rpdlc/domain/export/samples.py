"""Samples of non-edges that resemble the queries to an exported file."""

import numpy as np

from rpdlc.domain.graph import random_sampling
from rpdlc.domain.graph.graph import Graph
from rpdlc.domain.graph.pairs import Pairs


def sample_close_pairs(graph: Graph, walk_count: int, rng: np.random.Generator) -> Pairs:
    """Return the non-edges found by `walk_count` random walks of `Kind.close_path_lengths`."""
    lengths = graph.kind.close_path_lengths
    return Pairs.concatenate(
        [
            _sample_walk_endpoints(graph, walk_count // len(lengths), length, rng)
            for length in lengths
        ]
    )


def sample_mixed_pairs(graph: Graph, count: int, rng: np.random.Generator) -> Pairs:
    """Return about `count` non-edges from a mixture of samplers.

    50% are close pairs, 10% come from longer walks, 10% are sampled by degree and 30% uniformly.
    If the graph has cold-start nodes, their pairs add another 20%.
    """
    tenth = count // 10 + 1
    pairs_by_degree = Pairs(
        random_sampling.sample_nodes_by_degree(graph, tenth, rng),
        random_sampling.sample_nodes_by_degree(graph, tenth, rng),
    )
    return Pairs.concatenate(
        [
            sample_close_pairs(graph, 5 * tenth, rng),
            _sample_walk_endpoints(graph, tenth, 2 * graph.kind.short_path_length - 1, rng),
            _filter_non_edges(graph, pairs_by_degree),
            graph.sample_non_edges(3 * tenth, rng),
            _sample_cold_start_pairs(graph, 2 * tenth, rng),
        ]
    )


def find_reversed_edges(graph: Graph) -> Pairs:
    """Return the non-edges whose reverse is an edge. Only a directed graph has any."""
    if not graph.kind.is_ordered:
        return Pairs([], [])
    return _filter_non_edges(graph, graph.edges.reverse())


def _sample_cold_start_pairs(graph: Graph, count: int, rng: np.random.Generator) -> Pairs:
    """Return up to `count` non-edges of cold-start nodes, with targets uniform or by degree."""
    cold_nodes = np.flatnonzero(graph.is_scorable & (graph.degrees == 0))
    if not len(cold_nodes):
        return Pairs([], [])
    count = min(count, len(cold_nodes) * graph.node_count)
    uniform_targets = rng.choice(graph.scorable_nodes, count)
    targets_by_degree = random_sampling.sample_nodes_by_degree(graph, count, rng)
    sources = rng.choice(cold_nodes, count)
    targets = np.where(rng.random(count) < 0.5, uniform_targets, targets_by_degree)
    is_flipped = rng.random(count) < 0.5
    return _filter_non_edges(graph, Pairs(sources, targets, is_flipped).unflip())


def _sample_walk_endpoints(
    graph: Graph, walk_count: int, length: int, rng: np.random.Generator
) -> Pairs:
    """Return the non-edges among the endpoints of random walks from uniform linked nodes."""
    sources = rng.choice(graph.linked_nodes, walk_count)
    targets = sources
    for _ in range(length):
        targets = random_sampling.sample_neighbors(graph, targets, rng)
    return _filter_non_edges(graph, Pairs(sources, targets))


def _filter_non_edges(graph: Graph, pairs: Pairs) -> Pairs:
    """Return those of `pairs` that are non-edges, each in its canonical orientation."""
    return graph.kind.canonicalize(pairs[graph.are_non_edges(pairs)])
