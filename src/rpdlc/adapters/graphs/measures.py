"""Graph-level measures and node statistics, computed with igraph."""

from typing import Any

import numpy as np

from rpdlc.domain.compute.arrays import Float64Array, NodeIndices
from rpdlc.domain.graph.graph import Graph

_MAX_IGRAPH_EDGES = 2_000_000
"""Above this, building the igraph graph would dominate the time to read a node table."""


class IgraphMeasures:
    """The implementation of the port `GraphMeasures` with igraph."""

    def count_pairs_by_distance(self, graph: Graph) -> list[int]:
        """Return the number of unordered pairs at distance 1, 2, 3, ..., ignoring direction."""
        histogram = _to_igraph(graph).path_length_hist(directed=False)
        return [int(count) for _, _, count in histogram.bins()]


def compute_node_statistics(graph: Graph, nodes: NodeIndices) -> dict[str, Float64Array]:
    """Return common structural statistics by name, each with a value for each of `nodes`."""
    node_count = graph.node_count
    sources, targets = graph.edges.sources, graph.edges.targets

    def sum_over_edges(source_values: Any, target_values: Any) -> Any:
        """Return each node's sum of the values that its incident edges have for it."""
        source_sums = np.bincount(sources, source_values, node_count)
        return source_sums + np.bincount(targets, target_values, node_count)

    statistics = {
        "degree": graph.degrees,
        "neighbors' degrees": sum_over_edges(graph.degrees[targets], graph.degrees[sources]),
    }
    if graph.kind.is_ordered:
        statistics["out-degree"] = np.bincount(sources, minlength=node_count)
        statistics["in-degree"] = np.bincount(targets, minlength=node_count)
    if graph.weights is not None:
        statistics["weighted degree"] = sum_over_edges(graph.weights, graph.weights)
    statistics = {name: values[nodes] for name, values in statistics.items()}
    if graph.edge_count <= _MAX_IGRAPH_EDGES:
        simple_graph = _to_igraph(graph).simplify()
        degrees = graph.degrees[nodes].astype(np.float64)
        clustering = np.array(
            simple_graph.transitivity_local_undirected(nodes.tolist(), mode="zero")
        )
        statistics["PageRank"] = simple_graph.pagerank(nodes.tolist())
        statistics["core number"] = np.array(simple_graph.coreness())[nodes]
        statistics["clustering coefficient"] = clustering
        statistics["triangle count"] = np.rint(clustering * degrees * (degrees - 1) / 2)
    return {name: np.asarray(values, np.float64) for name, values in statistics.items()}


def _to_igraph(graph: Graph) -> Any:
    import igraph

    # Pass an iterator, because igraph would convert an array into a list of lists.
    endpoints = zip(graph.edges.sources.data, graph.edges.targets.data, strict=True)
    return igraph.Graph(graph.node_count, endpoints)
