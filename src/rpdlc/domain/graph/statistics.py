"""The statistics of a graph from which its default config is derived."""

import numpy as np

from rpdlc.domain.config import GraphStatistics
from rpdlc.domain.graph.graph import Graph


def compute_statistics(graph: Graph) -> GraphStatistics:
    """Return the statistics of a graph that has at least one edge."""
    return GraphStatistics(
        node_count=graph.node_count,
        edge_count=graph.edge_count,
        linked_node_count=len(graph.linked_nodes),
        density=graph.edge_count / (graph.edge_count + graph.kind.count_non_edges(graph)),
        mean_endpoint_degree=float(np.average(graph.degrees, weights=graph.degrees)),
        is_bipartite=graph.kind.is_bipartite,
    )
