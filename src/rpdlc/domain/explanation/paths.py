"""The most informative three-hop path between the endpoints of each pair."""

import numpy as np

from rpdlc.domain.compute.arrays import Array, Int64Array, NodeIndices
from rpdlc.domain.compute.jit import kernel
from rpdlc.domain.compute.parallel import map_parallel, split_for_threads
from rpdlc.domain.graph.graph import Graph
from rpdlc.domain.graph.pairs import Pairs

_MAX_EDGES = 4096
"""The most second hops that are followed from a source, and edges that are scanned at a target."""


def find_three_hop_paths(graph: Graph, pairs: Pairs) -> Pairs:
    """Return (a, b) of the path source-a-b-target that minimizes degree(a) · degree(b), or -1.

    The search has a budget, so it may miss paths through hubs. It is fastest if the rows of each
    source are contiguous.
    """
    first_nodes, second_nodes = np.full((2, len(pairs)), -1, np.int32)

    def search_chunk(rows: slice) -> None:
        _search_three_hop_paths(
            graph.indptr,
            graph.indices.view(np.uint32),
            graph.degrees,
            pairs.sources[rows],
            pairs.targets[rows],
            np.full(graph.node_count, -1, np.int32),
            first_nodes[rows],
            second_nodes[rows],
        )

    map_parallel(search_chunk, split_for_threads(len(pairs), 5_000, chunks_per_thread=2))
    return Pairs(first_nodes, second_nodes)


@kernel
def _search_three_hop_paths(
    indptr: Int64Array,
    indices: Array,
    degrees: NodeIndices,
    sources: NodeIndices,
    targets: NodeIndices,
    predecessors: Array,
    first_nodes: NodeIndices,
    second_nodes: NodeIndices,
) -> None:
    """Write the inner nodes of each pair's best path to `first_nodes` and `second_nodes`.

    This is a meet-in-the-middle search. `predecessors`, initially -1, gets the lowest-degree
    neighbor of the source that leads to each node. Then the target's neighbors are looked up in it.
    """
    reached, reached_count = np.empty(_MAX_EDGES + 1, np.uint32), np.uint64(0)
    for row in range(len(sources)):
        source, target = sources[row], targets[row]
        if row == 0 or sources[row - 1] != source:
            for node in reached[:reached_count]:
                predecessors[node] = -1
            neighbors = indices[indptr[source] : indptr[source + 1]]
            reached_count, budget = np.uint64(0), _MAX_EDGES
            for neighbor in neighbors[np.argsort(degrees[neighbors], kind="mergesort")]:
                budget -= degrees[neighbor]
                if budget < 0:
                    break
                for node in indices[indptr[neighbor] : indptr[neighbor + 1]]:
                    is_new, reached[reached_count] = predecessors[node] < 0, node  # branchless
                    predecessors[node] += is_new * (neighbor + 1)
                    reached_count += np.uint64(is_new)
        min_cost = np.inf
        for node in indices[indptr[target] : indptr[target + 1]][:_MAX_EDGES]:
            neighbor = predecessors[node]
            if neighbor >= 0 and neighbor != target and node != source:
                cost = float(degrees[neighbor]) * degrees[node]
                if cost < min_cost:
                    min_cost, first_nodes[row], second_nodes[row] = cost, neighbor, node
