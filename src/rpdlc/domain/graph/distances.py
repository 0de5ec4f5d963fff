"""Shortest paths and distance tests by bidirectional breadth-first search (BFS).

Distances are numbers of edges, and ignore direction.
"""

from typing import NamedTuple

import numpy as np

from rpdlc.domain.compute.arrays import Array, BoolArray, Int64Array, NodeIndices
from rpdlc.domain.compute.jit import kernel
from rpdlc.domain.compute.parallel import map_parallel, split_for_threads
from rpdlc.domain.graph.graph import Graph
from rpdlc.domain.graph.pairs import Pairs

_MAX_SAMPLING_ROUNDS = 200


def sample_nearby_non_edges(
    graph: Graph, max_distance: int | None, count: int, rng: np.random.Generator
) -> Pairs:
    """Sample `count` ordered non-edges within `max_distance`, uniformly and with replacement.

    With `max_distance` None, any non-edge inside a connected component qualifies. This is rejection
    sampling from the components' pairs, so that the qualifying pairs are never enumerated. If the
    acceptance rate is very low, the result has fewer than `count` pairs.
    """
    component_sizes = np.bincount(graph.components)
    component_starts = np.cumsum(component_sizes) - component_sizes
    nodes_by_component = np.argsort(graph.components, kind="stable")
    pair_counts = component_sizes.astype(np.float64) ** 2
    batches: list[Pairs] = []
    while sum(map(len, batches)) < count and len(batches) < _MAX_SAMPLING_ROUNDS:
        components = rng.choice(len(component_sizes), count, p=pair_counts / pair_counts.sum())
        offsets = rng.integers(component_sizes[components], size=(2, count))
        pairs = Pairs(*nodes_by_component[component_starts[components] + offsets])
        pairs = pairs[graph.are_non_edges(pairs)]
        if max_distance is not None:
            pairs = pairs[are_within_distance(graph, pairs, max_distance)]
        batches.append(pairs)
    return Pairs.concatenate(batches)[:count]


def are_within_distance(graph: Graph, pairs: Pairs, max_distance: int) -> BoolArray:
    """Return whether each pair, of two different nodes, is at most `max_distance` edges apart."""
    return find_path_midpoints(graph, pairs, max_distance) >= 0


def find_path_midpoints(graph: Graph, pairs: Pairs, max_distance: int) -> NodeIndices:
    """Return a node on a shortest path of each pair, or -1 beyond `max_distance`.

    The node is an interior node of the path if the path has one.
    """
    midpoints = np.empty(len(pairs), np.int32)

    def search_chunk(rows: slice) -> None:
        _write_midpoints(
            graph.indptr,
            graph.indices,
            pairs.sources[rows],
            pairs.targets[rows],
            max_distance,
            _BfsWorkspace.allocate(graph.node_count),
            midpoints[rows],
        )

    map_parallel(search_chunk, split_for_threads(len(pairs), 5_000))
    return midpoints


def find_shortest_path(graph: Graph, source: int, target: int) -> list[int]:
    """Return the nodes on a shortest path from `source` to `target`, or [] if there is no path."""
    workspace = _BfsWorkspace.allocate(graph.node_count)
    meeting_edge = _run_bidirectional_bfs(
        graph.indptr, graph.indices, source, target, graph.node_count, workspace
    )
    if meeting_edge[0] < 0:
        return []
    path_to_source = _trace_parents(workspace.parents, int(meeting_edge[0]), source)
    path_to_target = _trace_parents(workspace.parents, int(meeting_edge[1]), target)
    return [*reversed(path_to_source), *path_to_target]


def _trace_parents(parents: Array, node: int, root: int) -> list[int]:
    """Return the path from `node` to the `root` of its BFS tree."""
    path = [node]
    while path[-1] != root:
        path.append(int(parents[path[-1]]))
    return path


class _BfsWorkspace(NamedTuple):
    """The reusable buffers of a bidirectional BFS. Side 0 starts at the source, 1 at the target."""

    visited_by: Array
    """For each node, 1 + the side that has visited it, or 0. All 0 between searches."""
    parents: Array
    queues: Array
    """Shape (2, node_count): one FIFO queue per side."""

    @classmethod
    def allocate(cls, node_count: int) -> _BfsWorkspace:
        return cls(
            visited_by=np.zeros(node_count, np.int8),
            parents=np.empty(node_count, np.int32),
            queues=np.empty((2, node_count), np.int32),
        )


@kernel
def _write_midpoints(
    indptr: Int64Array,
    indices: NodeIndices,
    sources: NodeIndices,
    targets: NodeIndices,
    max_distance: int,
    workspace: _BfsWorkspace,
    midpoints: NodeIndices,
) -> None:
    """Write to `midpoints` the node at which each pair's two searches meet, or -1."""
    for row in range(len(sources)):
        meeting_edge = _run_bidirectional_bfs(
            indptr, indices, int(sources[row]), int(targets[row]), max_distance, workspace
        )
        midpoints[row] = meeting_edge[1] if meeting_edge[0] == sources[row] else meeting_edge[0]


@kernel
def _run_bidirectional_bfs(
    indptr: Int64Array,
    indices: NodeIndices,
    source: int,
    target: int,
    max_distance: int,
    workspace: _BfsWorkspace,
) -> Int64Array:
    """Search from `source` and `target`, always expanding the frontier with the lower degree sum.

    Return the edge at which the searches meet, with the node on the source's side first, or
    (-1, -1) if they do not meet within `max_distance`.
    """
    visited_by, parents, queues = workspace
    state = np.full((4, 2), -1)  # one allocation for four arrays that are indexed by side
    heads, tails, frontier_degrees, meeting_edge = state[0], state[1], state[2], state[3]
    for side, root in enumerate((source, target)):
        queues[side, 0] = root
        visited_by[root] = side + 1
        heads[side], tails[side] = 0, 1
        frontier_degrees[side] = indptr[root + 1] - indptr[root]
    remaining_hops = max_distance
    while (
        meeting_edge[0] < 0 and remaining_hops > 0 and frontier_degrees[0] and frontier_degrees[1]
    ):
        side = int(frontier_degrees[1] < frontier_degrees[0])
        remaining_hops -= 1
        frontier_end = tails[side]
        frontier_degrees[side] = 0
        while meeting_edge[0] < 0 and heads[side] < frontier_end:
            node = queues[side, heads[side]]
            heads[side] += 1
            for neighbor in indices[indptr[node] : indptr[node + 1]]:
                if visited_by[neighbor] == 0:
                    queues[side, tails[side]] = neighbor
                    visited_by[neighbor] = side + 1
                    parents[neighbor] = node
                    tails[side] += 1
                    frontier_degrees[side] += indptr[neighbor + 1] - indptr[neighbor]
                elif visited_by[neighbor] != side + 1:
                    meeting_edge[side], meeting_edge[1 - side] = node, neighbor
                    break
    for side in range(2):
        for visited_node in queues[side, : tails[side]]:
            visited_by[visited_node] = 0
    result: Int64Array = meeting_edge
    return result
