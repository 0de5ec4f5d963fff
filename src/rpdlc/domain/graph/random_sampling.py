"""Random sampling of nodes and rows, and a hash for deterministic sampling by key."""

import numpy as np

from rpdlc.domain.compute.arrays import Array, Int64Array, NodeIndices
from rpdlc.domain.graph.graph import Graph


def sample_nodes_by_degree(graph: Graph, count: int, rng: np.random.Generator) -> NodeIndices:
    """Sample `count` nodes with replacement, with probability proportional to degree."""
    return graph.indices[rng.integers(len(graph.indices), size=count)]


def sample_neighbors(graph: Graph, nodes: NodeIndices, rng: np.random.Generator) -> NodeIndices:
    """Sample one neighbor of each of `nodes` uniformly. No node may be isolated."""
    csr_indices: Int64Array = graph.indptr[nodes] + rng.integers(graph.degrees[nodes])
    return graph.indices[csr_indices]


def subsample(max_count: int, values: Array, rng: np.random.Generator) -> Array:
    """Sample at most `max_count` of `values` uniformly without replacement, preserving order."""
    if len(values) <= max_count:
        return values
    return values[np.sort(rng.choice(len(values), max_count, replace=False))]


def hash_to_unit_interval(keys: Int64Array, seed: int) -> Array:
    """Return a pseudorandom number in [0, 1) for each key, determined by the key and `seed`.

    This is the mixing function of SplitMix64 (Steele, Lea and Flood 2014), without its last
    xorshift.
    """
    hashes = keys.astype(np.uint64) + np.uint64((seed + 1) * 0x9E3779B97F4A7C15 % 2**64)
    for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        hashes = (hashes ^ hashes >> np.uint64(shift)) * np.uint64(multiplier)
    return (hashes >> np.uint64(11)) / 2**53
