"""The adjacency in CSR form with rows sorted by degree, plus triangle counts and node features.

It is computed once per graph, and ignores the direction of edges.
"""

from typing import NamedTuple

import numpy as np

from rpdlc.domain.compute.arrays import (
    Array,
    Float32Array,
    Int64Array,
    NodeIndices,
    build_record_dtype,
)
from rpdlc.domain.compute.jit import jitable, kernel
from rpdlc.domain.compute.parallel import map_parallel, run_in_background, split_for_threads
from rpdlc.domain.features.core_numbers import compute_core_numbers, update_core_numbers
from rpdlc.domain.graph.distances import find_shortest_path
from rpdlc.domain.graph.graph import Graph
from rpdlc.domain.similarity import formulas

NODE_FEATURE_LOG_OFFSETS = {
    "degree": 0.5,  # d, the number of neighbors
    "clustering": 0.05,  # the local clustering coefficient, 2 * triangles / (d * (d - 1))
    "neighbour_degree": 0.5,  # the mean degree of the neighbors
    "core": 0.5,  # the k-core number
    "component_size": 0.5,  # the number of nodes in the connected component
}
"""The structural features of a node, each with its log offset (see `FeatureGroup`)."""
NODE_FEATURES = tuple(NODE_FEATURE_LOG_OFFSETS)
_NODE_RECORD = build_record_dtype(
    *NODE_FEATURES, "inverse_degree", "inverse_sqrt_degree", "adamic_adar_weight"
)
"""A node's features, and its weights as a common neighbor: 1 / d, 1 / sqrt(d) and 1 / ln(d)."""


class DegreeSortedCsr(NamedTuple):
    """A graph as the feature kernels read it. Unsigned indices avoid numba's wraparound check."""

    indptr: Array
    indices: Array
    """Each node's neighbors by ascending degree, so a budget truncates the least informative."""
    triangle_counts: Float32Array
    """For each entry of `indices`, the number of triangles that contain the edge."""
    nodes: Array
    """A `_NODE_RECORD` for each node."""
    components: NodeIndices
    """The label of each node's connected component."""


def build_degree_sorted_csr(graph: Graph) -> DegreeSortedCsr:
    """Return the degree-sorted CSR of `graph`."""
    ascending_nodes = graph.nodes_by_degree[::-1].copy()
    indices = np.empty(len(graph.indices), np.uint32)
    forward_starts = np.empty(graph.node_count, np.int64)
    triangle_counts = np.zeros(len(indices), np.float32)
    cores = graph.degrees.copy()

    def compute_cores_and_components() -> None:
        cores[:] = compute_core_numbers(graph.indptr, graph.indices, graph.degrees)
        _ = graph.components  # fills the cached property

    with run_in_background(compute_cores_and_components):
        _sort_rows_by_degree(graph.indptr, graph.indices, ascending_nodes, indices, forward_starts)
        _count_triangles(graph.indptr, indices, forward_starts, ascending_nodes, triangle_counts)
    nodes = np.empty(graph.node_count, _NODE_RECORD)
    csr = DegreeSortedCsr(
        graph.indptr.astype(np.uint32), indices, triangle_counts, nodes, graph.components
    )
    _write_node_records(csr, graph, cores, slice(None))
    return csr


def remove_edge_from_csr(
    csr: DegreeSortedCsr, reduced_graph: Graph, source: int, target: int
) -> DegreeSortedCsr:
    """Return the CSR of `reduced_graph`, which is the graph of `csr` without source–target.

    Only the rows and node records that the edge affects are recomputed.
    """
    edge_indices = [
        find_sorted_edge_index(csr, source, target),
        find_sorted_edge_index(csr, target, source),
    ]
    common_neighbors = reduced_graph.find_common_neighbors(source, target)
    is_still_connected = len(common_neighbors) or find_shortest_path(reduced_graph, source, target)
    updated = DegreeSortedCsr(
        reduced_graph.indptr.astype(np.uint32),
        np.delete(csr.indices, edge_indices),
        np.delete(csr.triangle_counts, edge_indices),
        csr.nodes.copy(),
        csr.components if is_still_connected else reduced_graph.components,
    )
    endpoints = np.array([source, target], np.int32)
    _remove_triangles(updated, endpoints, common_neighbors)
    affected_nodes = np.unique(
        np.concatenate([endpoints, *map(reduced_graph.get_neighbors, endpoints)])
    )
    _restore_row_order(updated, reduced_graph.degrees, affected_nodes)
    cores = csr.nodes["core"].astype(np.int32)
    update_core_numbers(reduced_graph.indptr, reduced_graph.indices, endpoints, cores)
    _write_node_records(updated, reduced_graph, cores, affected_nodes)
    return updated


def _write_node_records(
    csr: DegreeSortedCsr, graph: Graph, cores: NodeIndices, selection: NodeIndices | slice
) -> None:
    """Write `core` and `component_size` of all nodes, and the other fields of `selection`."""
    nodes = csr.nodes
    degrees = graph.degrees[selection].astype(np.float64)
    rows = np.arange(graph.node_count, dtype=np.int32)[selection]
    chunks = split_for_threads(len(rows), 2**14, chunks_per_thread=1)
    triangle_sums, neighbor_degree_sums = np.hstack(
        map_parallel(lambda chunk: _compute_row_sums(csr, graph.degrees, rows[chunk]), chunks)
    )
    inverse_degrees = formulas.compute_inverse_degree(degrees)
    nodes["core"] = cores
    nodes["component_size"] = np.bincount(csr.components)[csr.components]
    nodes["degree"][selection] = degrees
    nodes["clustering"][selection] = triangle_sums / np.maximum(degrees * (degrees - 1), 1)
    nodes["neighbour_degree"][selection] = neighbor_degree_sums * inverse_degrees
    nodes["inverse_degree"][selection] = inverse_degrees
    nodes["inverse_sqrt_degree"][selection] = np.sqrt(inverse_degrees)
    nodes["adamic_adar_weight"][selection] = formulas.compute_adamic_adar_weight(degrees)


@kernel
def _compute_row_sums(csr: DegreeSortedCsr, degrees: NodeIndices, rows: NodeIndices) -> Array:
    """Return [2, row]: each row's sum of `triangle_counts`, and its sum of neighbor degrees."""
    indptr, indices, triangle_counts = csr.indptr, csr.indices, csr.triangle_counts
    sums = np.zeros((2, len(rows)))
    for index, node in enumerate(rows):
        triangle_sum = degree_sum = 0
        for edge_index in range(indptr[node], indptr[node + 1]):
            triangle_sum += int(triangle_counts[edge_index])
            degree_sum += degrees[indices[edge_index]]
        sums[0, index] = triangle_sum
        sums[1, index] = degree_sum
    return sums


@kernel
def _remove_triangles(
    csr: DegreeSortedCsr, endpoints: NodeIndices, common_neighbors: NodeIndices
) -> None:
    """Subtract the triangle that the edge between `endpoints` formed with each common neighbor."""
    for node in common_neighbors:
        for endpoint in endpoints:
            csr.triangle_counts[find_sorted_edge_index(csr, node, endpoint)] -= 1
            csr.triangle_counts[find_sorted_edge_index(csr, endpoint, node)] -= 1


@jitable
def _sorts_before(degree: float, node: int, other_degree: float, other_node: int) -> bool:
    """Return whether `node` precedes `other_node`: by ascending degree, then descending index."""
    return (degree < other_degree) | ((degree == other_degree) & (node > other_node))


@jitable
def find_sorted_edge_index(csr: DegreeSortedCsr, node: int, neighbor: int) -> int:
    """Return the index in `csr.indices` of `neighbor` in the row of `node`, or -1 if absent."""
    low, high = np.int64(csr.indptr[node]), np.int64(csr.indptr[node + 1])
    end = high
    degree = csr.nodes[neighbor]["degree"]
    while low < high:
        middle = (low + high) >> 1
        pivot = csr.indices[middle]
        if _sorts_before(csr.nodes[pivot]["degree"], pivot, degree, neighbor):
            low = middle + 1
        else:
            high = middle
    return int(low) if low < end and csr.indices[low] == neighbor else -1


@kernel
def _restore_row_order(csr: DegreeSortedCsr, degrees: NodeIndices, rows: NodeIndices) -> None:
    """Sort each of `rows` by the new `degrees`."""
    indptr, indices, triangle_counts = csr.indptr, csr.indices, csr.triangle_counts
    for row in rows:
        _sort_row(indices, triangle_counts, int(np.int64(indptr[row])), indptr[row + 1], degrees)


@jitable
def _sort_row(
    indices: Array, triangle_counts: Float32Array, start: int, end: int, degrees: NodeIndices
) -> None:
    """Sort the entries `start:end` by insertion sort, since they are nearly sorted."""
    for edge_index in range(start + 1, end):
        node = indices[edge_index]
        triangle_count = triangle_counts[edge_index]
        index = edge_index
        while index > start:
            previous = indices[index - 1]
            if not _sorts_before(degrees[node], node, degrees[previous], previous):
                break
            indices[index] = previous
            triangle_counts[index] = triangle_counts[index - 1]
            index -= 1
        indices[index] = node
        triangle_counts[index] = triangle_count


@kernel
def _sort_rows_by_degree(
    indptr: Int64Array,
    indices: NodeIndices,
    ascending_nodes: NodeIndices,
    sorted_indices: Array,
    forward_starts: Int64Array,
) -> None:
    """Write each row of `indices` to `sorted_indices`, in the order of `ascending_nodes`.

    `forward_starts[node]` gets the CSR index of the first neighbor that follows `node` in that
    order. The matrix is symmetric, so transposing it sorts its rows in linear time.
    """
    cursors = indptr[:-1].copy()
    for node in ascending_nodes:
        forward_starts[node] = cursors[node]
        for neighbor in indices[indptr[node] : indptr[node + 1]]:
            sorted_indices[cursors[neighbor]] = node
            cursors[neighbor] += 1


@kernel
def _count_triangles(
    indptr: Int64Array,
    indices: Array,
    forward_starts: Int64Array,
    ascending_nodes: NodeIndices,
    triangle_counts: Float32Array,
) -> None:
    """Write the triangle count of each edge to `triangle_counts`, which must be zero on entry.

    This is the forward algorithm (Schank and Wagner 2005): each triangle is found once, from its
    lowest-degree node, so that hubs cost little.
    """
    edge_marks = np.zeros(len(ascending_nodes), np.uint32)  # 1 + the index of the edge from `node`
    for node in range(len(ascending_nodes)):
        start, end = forward_starts[node], indptr[node + 1]
        for first_edge in range(start, end):
            edge_marks[indices[first_edge]] = first_edge + 1
        for first_edge in range(start, end):
            middle = indices[first_edge]
            for second_edge in range(forward_starts[middle], indptr[middle + 1]):
                closing_mark = edge_marks[indices[second_edge]]
                if closing_mark:
                    triangle_counts[first_edge] += 1
                    triangle_counts[second_edge] += 1
                    triangle_counts[closing_mark - 1] += 1
        for first_edge in range(start, end):
            edge_marks[indices[first_edge]] = 0
    # Copy the count of each forward edge to its reverse entry.
    cursors = indptr[:-1].copy()
    for node in ascending_nodes:
        for edge_index in range(forward_starts[node], indptr[node + 1]):
            triangle_counts[cursors[indices[edge_index]]] = triangle_counts[edge_index]
            cursors[indices[edge_index]] += 1
