"""Data augmentation: small synthetic components, whose pairs with other components are negatives.

In a fold, a small component is usually the result of holding out an edge. From folds alone, a
network would learn that every disconnected component is about to join the giant one, however few
such components it had seen.
"""

from itertools import cycle, islice

import attrs
import numpy as np

from rpdlc.domain.compute.arrays import BoolArray, Int64Array, NodeIndices
from rpdlc.domain.graph.graph import Graph
from rpdlc.domain.graph.ids import create_anonymous_ids
from rpdlc.domain.graph.pairs import Pairs

_TOPOLOGIES = ("clique", "path", "star", "tree")


def add_synthetic_components(
    graph: Graph, component_count: int, pair_count: int, rng: np.random.Generator
) -> tuple[Graph, Pairs]:
    """Return `graph` with `component_count` more components, and about `pair_count` non-edges.

    Each non-edge joins a synthetic component and any other. The new nodes follow those of `graph`.
    """
    edges, sides, node_bounds = _generate_components(graph, component_count, rng)
    kind = graph.kind.extend_sides(sides)
    if kind.is_ordered:
        edges = _orient_randomly(edges, rng)
    edges = kind.deduplicate(edges[kind.are_valid(edges)])
    augmented = Graph.from_edges(
        create_anonymous_ids(int(node_bounds[-1])), Pairs.concatenate([graph.edges, edges]), kind
    )
    augmented = _resample_edge_attributes(graph, augmented, rng)
    return augmented, _sample_cross_component_pairs(augmented, node_bounds, pair_count, rng)


def _generate_components(
    graph: Graph, component_count: int, rng: np.random.Generator
) -> tuple[Pairs, BoolArray, Int64Array]:
    """Return the new edges, each new node's side, and the bounds of each component's nodes."""
    # Stars get as large as the graph's hubs, so that the components span each feature's range.
    max_star_size = int(np.clip(2 * graph.degrees.max(), 48, 4000))
    max_sizes = {"clique": 32, "path": 100, "star": max_star_size, "tree": 100}
    edges, sides, node_bounds = [], [], [graph.node_count]
    for number, topology in enumerate(islice(cycle(_TOPOLOGIES), component_count), 1):
        size = int(2 * (max_sizes[topology] / 2) ** rng.random() ** 2)
        children = np.arange(1, size)
        # A spanning tree of the component, which gives the sides in a bipartite graph.
        parents = {
            "clique": children - 1,
            "path": children - 1,
            "star": np.zeros_like(children),
            "tree": rng.integers(children),
        }[topology]
        sources, targets = np.triu_indices(size, 1) if topology == "clique" else (parents, children)
        edges.append(Pairs(sources + node_bounds[-1], targets + node_bounds[-1]))
        root_side = number // len(_TOPOLOGIES) % 2 == 0  # so that each topology has both
        sides.append(_compute_depth_parity(parents) ^ root_side)
        node_bounds.append(node_bounds[-1] + size)
    return Pairs.concatenate(edges), np.concatenate(sides), np.array(node_bounds)


def _compute_depth_parity(parents: Int64Array) -> BoolArray:
    """Return whether each node of a tree has odd depth. Node i's parent is `parents[i - 1]` < i."""
    is_odd = np.zeros(len(parents) + 1, np.bool_)
    for node, parent in enumerate(parents, 1):
        is_odd[node] = not is_odd[parent]
    return is_odd


def _orient_randomly(edges: Pairs, rng: np.random.Generator) -> Pairs:
    """Return each edge as the forward arc, the backward arc or both, with equal probability."""
    outcomes = rng.integers(3, size=len(edges))
    arcs = edges.add_flipped()[np.concatenate([outcomes != 0, outcomes != 1])]
    return Pairs(arcs.sources, arcs.targets)


def _resample_edge_attributes(graph: Graph, augmented: Graph, rng: np.random.Generator) -> Graph:
    """Give each synthetic edge the first time and the weight of a random edge of `graph`."""
    if graph.weights is None and graph.events is None:
        return augmented
    real_count, total_count = graph.edge_count, augmented.edge_count
    template_edges = rng.integers(real_count, size=total_count - real_count)
    events = graph.events
    if events is None:
        assert graph.weights is not None
        weights = np.append(graph.weights, graph.weights[template_edges])
        return attrs.evolve(augmented, weights=weights)
    synthetic_edges = np.arange(real_count, total_count, dtype=np.int32)
    edge_indices = np.append(events.edge_indices, synthetic_edges)
    event_rows = np.append(np.arange(len(events)), events.starts[template_edges])
    return augmented.with_events(attrs.evolve(events[event_rows], edge_indices=edge_indices))


def _sample_cross_component_pairs(
    graph: Graph, node_bounds: Int64Array, count: int, rng: np.random.Generator
) -> Pairs:
    """Return up to `count` valid pairs of a synthetic node and a node of another component."""

    def sample_nodes(starts: Int64Array, stops: Int64Array) -> NodeIndices:
        """Return a node of each range: uniform, or with probability 0.5 proportional to degree."""
        by_degree = graph.indices[rng.integers(graph.indptr[starts], graph.indptr[stops])]
        return np.where(rng.random(count) < 0.5, by_degree, rng.integers(starts, stops))

    components = rng.integers(len(node_bounds) - 1, size=count)
    sources = sample_nodes(np.zeros(count, np.int64), np.full(count, graph.node_count))
    targets = sample_nodes(node_bounds[components], node_bounds[components + 1])
    pairs = Pairs(sources, targets)
    if graph.kind.is_ordered:
        pairs = attrs.evolve(pairs, flipped=rng.random(count) < 0.5).unflip()
    is_disconnected = graph.components[pairs.sources] != graph.components[pairs.targets]
    return pairs[is_disconnected & graph.are_scorable(pairs) & graph.kind.are_valid(pairs)]
