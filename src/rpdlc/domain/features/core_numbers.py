"""k-core decomposition: of a whole graph, and incrementally after an edge is removed."""

import numpy as np

from rpdlc.domain.compute.arrays import Int64Array, NodeIndices
from rpdlc.domain.compute.jit import kernel


@kernel
def compute_core_numbers(
    indptr: Int64Array, indices: NodeIndices, degrees: NodeIndices
) -> NodeIndices:
    """Return each node's core number, by repeatedly removing the nodes of minimum degree."""
    remaining_count = len(degrees)
    remaining_degrees = degrees.copy()
    cores = np.empty(remaining_count, np.int32)
    remaining = np.empty(remaining_count, np.uint32)
    queue = np.empty(remaining_count + 1, np.uint32)
    for node in range(remaining_count):
        remaining[node] = node
    while remaining_count:
        core = remaining_degrees[remaining[0]]
        head, tail = 0, 0
        for node in remaining[:remaining_count]:
            core = min(core, remaining_degrees[node])
        # Each append is branchless: write the entry, then advance only if it qualifies.
        for node in remaining[:remaining_count]:
            queue[tail] = node
            tail += remaining_degrees[node] == core
        while head < tail:
            node = queue[head]
            head += 1
            cores[node] = core
            for edge_index in range(np.uint64(indptr[node]), np.uint64(indptr[node + 1])):
                queue[np.uint64(tail)] = neighbor = np.uint32(indices[edge_index])
                remaining_degrees[neighbor] -= 1
                tail += remaining_degrees[neighbor] == core
        next_count = 0
        for node in remaining[:remaining_count]:
            remaining[next_count] = node
            next_count += remaining_degrees[node] > core
        remaining_count = next_count
    return cores


@kernel
def update_core_numbers(
    indptr: Int64Array, indices: NodeIndices, changed_nodes: NodeIndices, cores: NodeIndices
) -> None:
    """Lower the upper bounds in `cores` to the core numbers, starting from `changed_nodes`.

    A core number is the h-index of the neighbors' core numbers (Montresor et al. 2013). A node's
    `support` counts its neighbors whose core number is at least its own. The node is queued again
    only when that count falls below its core number.
    """
    capacity = len(cores) + 1
    queue = np.empty(capacity, np.int32)  # a ring buffer
    is_queued = np.zeros(capacity, np.bool_)
    support = np.zeros(capacity, np.int32)
    histogram = np.empty(capacity, np.int32)
    head, tail = 0, 0
    for node in changed_nodes:
        queue[tail] = node
        is_queued[node] = True
        tail += 1
    while head != tail:
        node = queue[head]
        head = (head + 1) % capacity
        neighbors = indices[indptr[node] : indptr[node + 1]]
        old_core = cores[node]
        histogram[: old_core + 1] = 0
        for neighbor in neighbors:
            histogram[min(cores[neighbor], old_core)] += 1
        core = old_core
        supporter_count = histogram[old_core]
        while supporter_count < core:
            core -= 1
            supporter_count += histogram[core]
        cores[node] = core
        support[node] = supporter_count
        is_queued[node] = False
        if core == old_core:
            continue
        for neighbor in neighbors:
            if core < cores[neighbor] <= old_core:
                support[neighbor] -= 1
                if support[neighbor] < cores[neighbor] and not is_queued[neighbor]:
                    queue[tail] = neighbor
                    is_queued[neighbor] = True
                    tail = (tail + 1) % capacity
