"""Node features and edge values derived from timestamps or weights, computed once per graph."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rpdlc.domain.compute.arrays import (
    Array,
    ArrayDict,
    Float32Array,
    Float64Array,
    Int64Array,
    NodeIndices,
)
from rpdlc.domain.compute.jit import kernel
from rpdlc.domain.compute.parallel import map_parallel, split_for_threads
from rpdlc.domain.graph.graph import Graph
from rpdlc.domain.graph.pairs import Pairs
from rpdlc.domain.similarity.recent import compute_edge_ages

TIME_NODE_FEATURES = (
    "events_medium",  # the node's decayed event count, with a half-life of 1/50
    "events_fast",  # the same with 1/300
    "events_slow",  # the same with 1/8
    "events",  # the node's event count
    "links_fast",  # the node's decayed edge count, with a half-life of 1/300
    "links_medium",  # the same with 1/60
    "links_slow",  # the same with 1/12
    "links_slowest",  # the same with 1/3
    "age",  # the age of the node's oldest edge
    "since_link",  # the age of its newest edge
    "since_event",  # the age of its newest event
    "neighbours_events",  # the mean over its neighbors of sqrt(events_medium)
)
"""The temporal features of a node. Each is stored as log2(value + offset).

The age of an event is the fraction of all events that are later, so it has no unit. The age of an
edge is the fraction of all edges that first occur later. A decayed count is the sum of
2 ** (-age / half-life).
"""
DIRECTED_TIME_NODE_FEATURES = (
    "events_in",  # events_medium over the incoming edges
    "events_out",  # events_medium over the outgoing edges
    "links_in",  # links_medium over the incoming edges
    "links_out",  # links_medium over the outgoing edges
)
"""The columns that follow `TIME_NODE_FEATURES` in a directed graph."""
WEIGHT_NODE_FEATURES = (
    "mean_weight",  # the mean signed magnitude received, with the global mean as one more edge
    "plain_mean_weight",  # arcsinh(4 * sum of weight / median received / (edges received + 1))
    "strength",  # log2(0.1 + the total magnitude of the node's positive edges)
    "strongest",  # the largest magnitude among its positive edges
    "distrusted",  # log2(0.5 + the total magnitude of the negative edges received)
    "distrusted_share",  # negative magnitude received / (all magnitude received + 1)
    "distrust",  # log2(0.5 + the total magnitude of the node's negative edges)
)
"""The weight features of a node.

The magnitude of an edge is ln(1 + |weight| / median), with the median of the nonzero |weight|, so
it has no unit. A node receives its incoming edges in a directed graph, and otherwise all its edges.
"""
TOP_EDGE_COUNT = 32
"""Paths follow only this many edges of a node: the most recently used, or the heaviest."""


class WeightedEdges(NamedTuple):
    """Two values per undirected edge, and each node's top edges in CSR form.

    For times, the values are ln(1 + decayed event count) with a short and with a long half-life.
    For weights, they are the positive and the negative magnitude.
    """

    values: Float32Array
    """[entry of `Graph.indices`, 2]"""
    indptr: Array
    """The row bounds of `top_neighbors`, `top_values` and `transition_probabilities`."""
    top_neighbors: Array
    """The neighbors along each node's `TOP_EDGE_COUNT` top edges, best first."""
    top_values: Float32Array
    """[top edge, 2]"""
    transition_probabilities: Float32Array
    """For each top edge u–v, its symmetrically normalized weight: w * scales[u] * scales[v]."""
    scales: Float32Array
    """For each node, 1 / sqrt(weighted degree + 0.5), which discounts the paths through it."""


class EdgeAttributeTables(NamedTuple):
    """The node features and edge values that are derived from one edge attribute."""

    node_features: Float32Array
    """[node, feature]: `TIME_NODE_FEATURES` and any `DIRECTED_TIME_NODE_FEATURES`, or
    `WEIGHT_NODE_FEATURES`. The network reads them with no further scaling."""
    edges: WeightedEdges

    @classmethod
    def from_columns(
        cls, columns: ArrayDict, names: Sequence[str], edges: WeightedEdges
    ) -> EdgeAttributeTables:
        """Return the tables whose node features are `columns`, in the order of `names`."""
        return cls(np.stack([columns[name] for name in names], axis=1, dtype=np.float32), edges)

    def to_arrays(self) -> ArrayDict:
        """Return the tables as a flat mapping, for the cache."""
        return {"node_features": self.node_features, **self.edges._asdict()}

    @classmethod
    def from_arrays(cls, arrays: ArrayDict) -> EdgeAttributeTables:
        """Invert `to_arrays`."""
        edges = WeightedEdges(*(arrays[name] for name in WeightedEdges._fields))
        return cls(arrays["node_features"], edges)


def build_time_tables(graph: Graph) -> EdgeAttributeTables:
    """Return the temporal node features and edge values of `graph`, which must have times."""
    assert graph.events is not None
    assert graph.times is not None
    events = graph.events
    aggregator = _EdgeAggregator(graph)
    edge_ages = compute_edge_ages(graph.times)
    event_ages = edge_ages if len(events) == graph.edge_count else compute_edge_ages(events.times)
    last_event_ages = event_ages[events.starts + events.counts - 1]

    def decay_events(half_life: float) -> Float64Array:
        """Return each edge's decayed event count."""
        return np.bincount(events.edge_indices, np.exp2(-event_ages / half_life)).astype(np.float64)

    def decay_edges(half_life: float) -> Float64Array:
        """Return each edge's decay factor, by the age of its first event."""
        return np.exp2(-edge_ages / half_life)

    recent_events = decay_events(1 / 50)
    recent_edges = decay_edges(1 / 60)
    node_events = aggregator.sum_incident(recent_events)
    neighbor_events = graph.to_adjacency_matrix() @ np.sqrt(node_events)
    columns = {
        "events_medium": _compute_log(node_events, 0.03),
        "events_fast": _compute_log(aggregator.sum_incident(decay_events(1 / 300)), 0.03),
        "events_slow": _compute_log(aggregator.sum_incident(decay_events(1 / 8)), 0.03),
        "events": _compute_log(aggregator.sum_incident(events.counts), 0.5),
        "links_fast": _compute_log(aggregator.sum_incident(decay_edges(1 / 300)), 0.03),
        "links_medium": _compute_log(aggregator.sum_incident(recent_edges), 0.03),
        "links_slow": _compute_log(aggregator.sum_incident(decay_edges(1 / 12)), 0.03),
        "links_slowest": _compute_log(aggregator.sum_incident(decay_edges(1 / 3)), 0.03),
        "age": _compute_log(aggregator.reduce_incident(np.maximum, edge_ages, 0), 1e-3),
        "since_link": _compute_log(aggregator.reduce_incident(np.minimum, edge_ages, 1), 3e-4),
        "since_event": _compute_log(
            aggregator.reduce_incident(np.minimum, last_event_ages, 1), 3e-4
        ),
        "neighbours_events": _compute_log(neighbor_events / np.maximum(graph.degrees, 1), 0.03),
    }
    names = [*TIME_NODE_FEATURES]
    if graph.kind.is_ordered:
        names += DIRECTED_TIME_NODE_FEATURES
        columns |= {
            "events_in": _compute_log(aggregator.sum_incoming(recent_events), 0.03),
            "events_out": _compute_log(aggregator.sum_outgoing(recent_events), 0.03),
            "links_in": _compute_log(aggregator.sum_incoming(recent_edges), 0.03),
            "links_out": _compute_log(aggregator.sum_outgoing(recent_edges), 0.03),
        }
    short_term = np.log1p(recent_events)
    long_term = np.log1p(decay_events(1 / 5))
    edges = _build_weighted_edges(graph, short_term, long_term, 3 * short_term + long_term)
    return EdgeAttributeTables.from_columns(columns, names, edges)


def build_weight_tables(graph: Graph) -> EdgeAttributeTables:
    """Return the weight node features and edge values of `graph`, which must have weights."""
    assert graph.weights is not None
    aggregator = _EdgeAggregator(graph)
    absolute_weights = np.abs(graph.weights)
    median = np.median(absolute_weights[absolute_weights > 0]) if absolute_weights.any() else 1
    magnitudes = np.log1p(absolute_weights / median)
    positive = magnitudes * ~graph.is_negative
    negative = magnitudes * graph.is_negative
    signed = positive - negative
    # In a directed graph, the ratings that a node receives say more than those that it gives.
    sum_received = aggregator.sum_incoming if graph.kind.is_ordered else aggregator.sum_incident
    edge_counts = sum_received(np.ones(graph.edge_count))
    columns = {
        "mean_weight": (sum_received(signed) + np.mean(signed)) / (edge_counts + 1),
        "plain_mean_weight": np.arcsinh(
            4 * sum_received(graph.weights / median) / (edge_counts + 1)
        ),
        "strength": _compute_log(aggregator.sum_incident(positive), 0.1),
        "strongest": aggregator.reduce_incident(np.maximum, positive, 0),
        "distrusted": _compute_log(sum_received(negative), 0.5),
        "distrusted_share": sum_received(negative) / (sum_received(magnitudes) + 1),
        "distrust": _compute_log(aggregator.sum_incident(negative), 0.5),
    }
    edges = _build_weighted_edges(
        graph, positive, negative, walk_weights=positive, priorities=positive + 2 * negative
    )
    return EdgeAttributeTables.from_columns(columns, WEIGHT_NODE_FEATURES, edges)


def _compute_log(values: Array, offset: float) -> Array:
    logs: Array = np.log2(values + offset)
    return logs


class _EdgeAggregator:
    """Aggregates arrays with one value per edge into arrays with one value per node."""

    def __init__(self, graph: Graph) -> None:
        self._edges = graph.edges
        self._node_count = graph.node_count

    def sum_outgoing(self, values: Array) -> Array:
        return np.bincount(self._edges.sources, values, self._node_count)

    def sum_incoming(self, values: Array) -> Array:
        return np.bincount(self._edges.targets, values, self._node_count)

    def sum_incident(self, values: Array) -> Array:
        sums: Array = self.sum_outgoing(values) + self.sum_incoming(values)
        return sums

    def reduce_incident(
        self, ufunc: np.ufunc, values: Float64Array, initial: float
    ) -> Float64Array:
        result = np.full(self._node_count, float(initial))
        for endpoints in (self._edges.sources, self._edges.targets):
            ufunc.at(result, endpoints, values)
        return result


def _build_weighted_edges(
    graph: Graph,
    first_values: Float64Array,
    second_values: Float64Array,
    walk_weights: Float64Array,
    priorities: Float64Array | None = None,
) -> WeightedEdges:
    """Return the `WeightedEdges` for arrays with one entry per edge of `graph.edges`.

    The values of two reciprocal directed edges are summed. A node's top edges are those with the
    highest `priorities`, which default to `walk_weights`.
    """
    csr_indices = graph.find_csr_indices(Pairs.concatenate([graph.edges, graph.edges.reverse()]))

    def to_csr_order(edge_values: Float64Array) -> Float32Array:
        sums = np.bincount(csr_indices, np.tile(edge_values, 2), len(graph.indices))
        return sums.astype(np.float32)

    values = np.stack([to_csr_order(first_values), to_csr_order(second_values)], axis=1)
    csr_weights = to_csr_order(walk_weights)
    keys = csr_weights if priorities is None else to_csr_order(priorities)
    weighted_degrees = _EdgeAggregator(graph).sum_incident(walk_weights)
    scales = (1 / np.sqrt(weighted_degrees + 0.5)).astype(np.float32)

    top_indptr = np.append(0, np.cumsum(np.minimum(graph.degrees, TOP_EDGE_COUNT)))
    top_edges = np.empty(top_indptr[-1], np.int64)

    def select_chunk(nodes: slice) -> None:
        _select_top_edges(nodes.start, nodes.stop, graph.indptr, keys, top_indptr, top_edges)

    map_parallel(select_chunk, split_for_threads(graph.node_count, 10_000))
    top_neighbors: NodeIndices = graph.indices[top_edges]
    row_scales = np.repeat(scales, np.diff(top_indptr))
    return WeightedEdges(
        values=values,
        indptr=top_indptr.astype(np.uint32),
        top_neighbors=top_neighbors.view(np.uint32),
        top_values=values[top_edges],
        transition_probabilities=csr_weights[top_edges] * scales[top_neighbors] * row_scales,
        scales=scales,
    )


@kernel
def _select_top_edges(
    start_node: int,
    end_node: int,
    indptr: Int64Array,
    keys: Float32Array,
    top_indptr: Int64Array,
    top_edges: Int64Array,
) -> None:
    """Write each node's CSR indices with the highest `keys` to `top_edges`, by insertion sort."""
    for node in range(start_node, end_node):
        start = top_indptr[node]
        count = 0
        for edge_index in range(indptr[node], indptr[node + 1]):
            if count == TOP_EDGE_COUNT and keys[edge_index] <= keys[top_edges[start + count - 1]]:
                continue
            count = min(count + 1, TOP_EDGE_COUNT)
            index = start + count - 1
            while index > start and keys[top_edges[index - 1]] < keys[edge_index]:
                top_edges[index] = top_edges[index - 1]
                index -= 1
            top_edges[index] = edge_index
