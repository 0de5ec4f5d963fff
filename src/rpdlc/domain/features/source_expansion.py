"""Single-source expansion: two-hop path counts, distances and personalized PageRank.

One expansion serves all the pairs of its source. Each traversal has a budget, counted in edges,
that depends only on the version. So a hub has a bounded cost, and a pair's score never depends on
the other pairs in its batch.
"""

from typing import NamedTuple

import numpy as np

from rpdlc.domain.compute.arrays import Array, Int64Array, build_record_dtype
from rpdlc.domain.compute.jit import add_to_fields, jitable, kernel, prefetch
from rpdlc.domain.config import TraversalBudget
from rpdlc.domain.features.degree_sorted_csr import DegreeSortedCsr
from rpdlc.domain.similarity import formulas

RESTART_PROBABILITY = np.float32(0.15)
_PUSH_TOLERANCE = np.float32(1e-4)
"""PageRank is pushed from a node while its residual exceeds this times its degree."""
ZERO, ONE = np.float32(0), np.float32(1)
"""With Python literals, numba would promote float32 arithmetic to float64."""
UNKNOWN_DISTANCE = 64
"""The distance of a node that the breadth-first search did not reach."""
_CACHE_LINE_BYTES = 64

_ACCUMULATOR_RECORD = build_record_dtype(
    "cn",  # the number of common neighbors with the source
    "ra",  # the sum of 1 / degree over them: the resource allocation index (RA)
    "inverse_sqrt_degree_sum",  # the sum of 1 / sqrt(degree) over them
    "jaccard",  # the Jaccard similarity to the source
    "pagerank",  # the unnormalized personalized PageRank, from walks of two hops or more
    "residual",  # the part of that PageRank that has not been pushed to the neighbors yet
    "degree",  # constant
    "inverse_degree",  # constant: 1 / degree
)
"""The expansion's values for one node, in half a cache line. `add_to_fields` needs this order."""
_TOTALS_RECORD = build_record_dtype(
    "max_ra",  # the highest RA of a non-neighbor
    "knn_weight_sum",  # the sum of Jaccard ** 2 over the other nodes: the total user-kNN weight
    "sharp_knn_weight_sum",  # the sum of Jaccard ** 6
    "bfs_depth",  # 1 + the distance of the last node that BFS expanded, and at least 2
)
"""The expansion's aggregates over all nodes."""
SOURCE, TWO_HOP_COUNT, REACHED_COUNT = range(3)
"""The indices in `SourceWorkspace.state` of the source (-1 for none), of the number of nodes that
were reached within two hops, and of the number of all reached nodes."""


class SourceWorkspace(NamedTuple):
    """One thread's buffers, which hold the expansion of its latest source."""

    distances: Array
    """Each node's distance: 0 if unreached, -1 for the source. int16, so that scans are fast."""
    accumulators: Array
    """An `_ACCUMULATOR_RECORD` for each node."""
    reached: Array
    """The reached nodes in order of discovery: the source, its neighbors, and then the others."""
    queue: Array
    """The PageRank push queue. Other kernels use it as a buffer between expansions."""
    totals: Array
    """One `_TOTALS_RECORD`."""
    state: Int64Array

    @classmethod
    def allocate(cls, csr: DegreeSortedCsr, budget: TraversalBudget) -> SourceWorkspace:
        """Return a workspace for `csr` that holds no expansion."""
        node_count = len(csr.nodes)
        # Aligned manually, so that no accumulator straddles two cache lines.
        byte_count = _ACCUMULATOR_RECORD.itemsize * node_count
        buffer = np.zeros(byte_count + _CACHE_LINE_BYTES, np.uint8)
        padding = -buffer.ctypes.data % _CACHE_LINE_BYTES
        accumulators = buffer[padding : padding + byte_count].view(_ACCUMULATOR_RECORD)
        _copy_degrees(csr.nodes, accumulators)
        return cls(
            distances=np.zeros(node_count, np.int16),
            accumulators=accumulators,
            reached=np.empty(node_count + 1, np.uint32),
            queue=np.empty(node_count + budget.pagerank_edges + 1, np.uint32),
            totals=np.zeros(1, _TOTALS_RECORD),
            state=np.array([-1, 0, 0]),
        )


@kernel
def _copy_degrees(nodes: Array, accumulators: Array) -> None:
    """Copy the two constant fields from `nodes` to `accumulators`, in one pass."""
    for node in range(len(nodes)):
        accumulators[node].degree = nodes[node].degree
        accumulators[node].inverse_degree = nodes[node].inverse_degree


@kernel
def expand_source(
    source: int, csr: DegreeSortedCsr, budget: TraversalBudget, workspace: SourceWorkspace
) -> None:
    """Replace the expansion in `workspace` with that of `source`."""
    distances, reached = workspace.distances, workspace.reached
    accumulators = workspace.accumulators
    for node in reached[: workspace.state[REACHED_COUNT]]:
        distances[node] = 0
        accumulator = accumulators[node]
        accumulator.cn = accumulator.ra = accumulator.inverse_sqrt_degree_sum = ZERO
        accumulator.jaccard = accumulator.pagerank = accumulator.residual = ZERO
    reached[0] = source
    distances[source] = -1
    one_hop_count = 1  # includes the source
    for node in csr.indices[csr.indptr[source] : csr.indptr[source + 1]]:
        reached[one_hop_count] = node
        distances[node] = 1
        prefetch(accumulators, node)
        prefetch(csr.indptr, node)
        prefetch(csr.nodes, node)
        one_hop_count += 1

    max_edges = budget.two_hop_edges + budget.two_hop_edges_per_degree * (one_hop_count - 1)
    two_hop_count, edge_count = _count_two_hop_paths(csr, max_edges, workspace, one_hop_count)
    queue_length = _initialize_similarity_and_pagerank(workspace, one_hop_count, two_hop_count)
    remaining_edges = budget.total_edges - edge_count
    reached_count = _run_bounded_bfs(
        csr, min(budget.bfs_edges, remaining_edges), workspace, one_hop_count, two_hop_count
    )
    reached_count = _push_pagerank(
        csr, min(budget.pagerank_edges, remaining_edges), workspace, queue_length, reached_count
    )
    workspace.state[SOURCE] = source
    workspace.state[TWO_HOP_COUNT] = two_hop_count
    workspace.state[REACHED_COUNT] = reached_count


@jitable
def _visit_node(
    node: int, distance: int, distances: Array, reached: Array, reached_count: int
) -> int:
    """Append `node` to `reached` at `distance` if it is new, and return the new `reached_count`.

    It is branchless, since the branch would be mispredicted half the time.
    """
    is_new = distances[node] == 0
    reached[np.uint64(reached_count)] = node
    distances[node] += is_new * distance
    return reached_count + int(is_new)


@jitable
def _prefetch_rows(indptr: Array, indices: Array, queue: Array, head: int, tail: int) -> None:
    """Prefetch the CSR rows of the next nodes in `queue`. On a large graph each is a cache miss."""
    prefetch(indptr, queue[min(head + 4, tail - 1)])
    start = indptr[queue[min(head + 1, tail - 1)]]
    prefetch(indices, start)
    prefetch(indices, start + 16)


@kernel
def _count_two_hop_paths(
    csr: DegreeSortedCsr, max_edges: int, workspace: SourceWorkspace, one_hop_count: int
) -> tuple[int, int]:
    """Accumulate the two-hop paths from the source, through its neighbors by ascending degree.

    Returns the number of nodes reached so far, and the number of edges traversed.
    """
    indptr, indices = csr.indptr, csr.indices
    distances, reached = workspace.distances, workspace.reached
    accumulators = workspace.accumulators
    reached_count = one_hop_count
    edge_count = 0
    for index in range(1, one_hop_count):
        middle = reached[index]
        prefetch(indices, indptr[reached[min(index + 2, one_hop_count - 1)]])
        if edge_count + int(accumulators[middle].degree) > max_edges:
            break
        edge_count += int(accumulators[middle].degree)
        inverse_degree = accumulators[middle].inverse_degree
        inverse_sqrt_degree = csr.nodes[middle].inverse_sqrt_degree
        for edge_index in range(indptr[middle], indptr[middle + 1]):
            node = indices[edge_index]
            reached_count = _visit_node(node, 2, distances, reached, reached_count)
            add_to_fields(accumulators[node], (ONE, inverse_degree, inverse_sqrt_degree, ZERO))
    return reached_count, edge_count


@kernel
def _initialize_similarity_and_pagerank(
    workspace: SourceWorkspace, one_hop_count: int, two_hop_count: int
) -> int:
    """Write the Jaccard similarity and initial PageRank of the nodes within two hops.

    The initial PageRank is the probability of a two-hop walk, RA / degree of the source. Also
    writes `totals`. Returns the length of the push queue.
    """
    accumulators, reached, queue = workspace.accumulators, workspace.reached, workspace.queue
    source = accumulators[reached[0]]
    queue[0] = reached[0]
    source_degree, source_inverse_degree = source.degree, source.inverse_degree
    source.pagerank = source.residual = source.ra * source_inverse_degree
    max_ra = weight_sum = sharp_weight_sum = ZERO
    tail = np.uint64(source.pagerank > _PUSH_TOLERANCE * source_degree)
    for index in range(1, two_hop_count):
        # All loads precede all stores, so that the CPU can overlap iterations.
        accumulator, node = accumulators[reached[index]], reached[index]
        common_count, ra, degree = accumulator.cn, accumulator.ra, accumulator.degree
        jaccard = formulas.jaccard(common_count, source_degree, degree)
        pagerank = ra * source_inverse_degree
        accumulator.jaccard = jaccard
        accumulator.pagerank = accumulator.residual = pagerank
        queue[tail] = node
        tail += np.uint64(pagerank > _PUSH_TOLERANCE * degree)
        max_ra = max(max_ra, ra) if index >= one_hop_count else ZERO
        knn_weight = jaccard * jaccard
        weight_sum += knn_weight
        sharp_weight_sum += knn_weight * knn_weight * knn_weight
    totals = workspace.totals[0]
    totals.max_ra = max_ra
    totals.knn_weight_sum = weight_sum
    totals.sharp_knn_weight_sum = sharp_weight_sum
    return int(np.int64(tail))


@kernel
def _run_bounded_bfs(
    csr: DegreeSortedCsr,
    remaining_edges: int,
    workspace: SourceWorkspace,
    head: int,
    reached_count: int,
) -> int:
    """Continue a breadth-first search from `reached[head]`, the first node at distance 2.

    Writes the distances of further nodes, and returns the new `reached_count`.
    """
    indptr, indices = csr.indptr, csr.indices
    distances, reached = workspace.distances, workspace.reached
    distance = 2
    while head < reached_count:
        node = reached[head]
        head += 1
        _prefetch_rows(indptr, indices, reached, head, reached_count)
        remaining_edges -= int(workspace.accumulators[node].degree)
        if remaining_edges < 0:
            break
        distance = distances[node] + 1
        for edge_index in range(indptr[node], indptr[node + 1]):
            reached_count = _visit_node(
                indices[edge_index], distance, distances, reached, reached_count
            )
    workspace.totals[0].bfs_depth = distance
    return reached_count


@kernel
def _push_pagerank(
    csr: DegreeSortedCsr,
    remaining_edges: int,
    workspace: SourceWorkspace,
    tail: int,
    reached_count: int,
) -> int:
    """Approximate personalized PageRank by forward push (Andersen, Chung and Lang 2006).

    It starts from the two-hop distribution and the nodes in `queue[:tail]`. Each `pagerank`
    ends as the expected number of visits from the second hop on, before the walk restarts. Returns
    the new `reached_count`.
    """
    indptr, indices = csr.indptr, csr.indices
    distances, reached = workspace.distances, workspace.reached
    accumulators, queue = workspace.accumulators, workspace.queue
    head = 0
    while head < tail and remaining_edges > 0:
        node = queue[head]
        head += 1
        _prefetch_rows(indptr, indices, queue, head, tail)
        if accumulators[node].degree > remaining_edges:
            continue
        remaining_edges -= int(accumulators[node].degree)
        mass = (
            (ONE - RESTART_PROBABILITY)
            * accumulators[node].residual
            * accumulators[node].inverse_degree
        )
        accumulators[node].residual = ZERO
        for edge_index in range(indptr[node], indptr[node + 1]):
            neighbor = indices[edge_index]
            reached_count = _visit_node(
                neighbor, UNKNOWN_DISTANCE, distances, reached, reached_count
            )
            accumulator = accumulators[neighbor]
            old_residual = accumulator.residual
            threshold = _PUSH_TOLERANCE * accumulator.degree
            accumulator.residual = old_residual + mass
            accumulator.pagerank += mass
            queue[np.uint64(tail)] = neighbor
            tail += (old_residual <= threshold) & (old_residual + mass > threshold)
    return reached_count
