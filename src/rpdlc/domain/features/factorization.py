"""Low-rank factors of the adjacency matrix, by randomized SVD (Halko et al. 2011)."""

from typing import Any, NamedTuple

import numpy as np

from rpdlc.domain.compute.arrays import Array, Float32Array
from rpdlc.domain.graph.graph import Graph

RANKS = (4, 16, 64, 128, 256)
"""The ranks at which the features truncate the factors."""
FACTOR_NORM = 2**15 - 1
"""The norm of a factor after quantization to int16."""
_DEGREE_EXPONENT = 0.25
_POWER_ITERATIONS = 2
_EPSILON = np.float32(1e-12)
_MAX_OPERATIONS = 2**30
"""Bounds the rank times the entries that one iteration reads. A larger graph gets a lower rank."""


class LowRankFactors(NamedTuple):
    """The left and right factors, whose dot products reconstruct the normalized adjacency."""

    vectors: Array
    """[row, axis]: the left factors, then the right factors. Each has the norm `FACTOR_NORM`, in
    int16, so that the compiler vectorizes their dot products."""
    norms: Float32Array
    """[row, index in `RANKS`]: the norm of the unquantized factor, truncated to that rank."""
    source_rows: Array
    """The row of each node's left factor."""
    target_rows: Array
    """The row of each node's right factor."""


def factorize_graph(graph: Graph) -> LowRankFactors:
    """Return the factors of the matrix with (out-degree * in-degree) ** -0.25 for each edge."""
    from scipy.sparse import csr_array

    edges = graph.edges.add_flipped() if graph.kind.is_symmetric else graph.edges
    node_rows, row_count = _renumber_nodes(edges.sources, graph.node_count)
    node_columns, column_count = _renumber_nodes(edges.targets, graph.node_count)
    rows, columns = node_rows[edges.sources], node_columns[edges.targets]
    degree_products = np.bincount(rows)[rows] * np.bincount(columns)[columns]
    entries = np.power(degree_products, -_DEGREE_EXPONENT).astype(np.float32)
    # The extra row and column are empty. Nodes without an edge map to them.
    matrix = csr_array((entries, (rows, columns)), (row_count + 1, column_count + 1))

    max_rank_by_cost = _MAX_OPERATIONS // (len(edges) + 32 * (row_count + column_count))
    max_rank_by_shape = min(row_count, column_count) // 4
    rank = max(1, min(RANKS[-1], max(max_rank_by_cost, RANKS[0]), max_rank_by_shape))
    is_dense = matrix.nnz * 25 > row_count * column_count
    vectors = _compute_randomized_svd(matrix.toarray() if is_dense else matrix, rank)

    norms = np.stack([np.linalg.norm(vectors[:, :end], axis=1) for end in RANKS], 1) + _EPSILON
    vectors *= FACTOR_NORM / norms[:, -1:]
    quantized = np.rint(vectors).astype(np.int16)
    return LowRankFactors(quantized, norms, node_rows, node_columns + (row_count + 1))


def _compute_randomized_svd(matrix: Any, rank: int) -> Float32Array:
    """Return the rows of U above the rows of V @ S, for `matrix` ≈ U @ S @ V.T at `rank`."""
    transpose = matrix.T if isinstance(matrix, np.ndarray) else matrix.T.tocsr()
    oversampled_rank = rank + rank // 4
    rng = np.random.default_rng(0)
    basis = rng.standard_normal((matrix.shape[1], oversampled_rank), np.float32)
    for _ in range(_POWER_ITERATIONS):
        basis = transpose @ _orthonormalize_columns(matrix @ basis)
    left = _orthonormalize_columns(matrix @ basis)
    right = transpose @ left
    _, eigenvectors = np.linalg.eigh((right.T @ right).astype(np.float64))
    top_axes = eigenvectors[:, ::-1][:, :rank].astype(np.float32)
    return np.concatenate([left @ top_axes, right @ top_axes])


def _renumber_nodes(nodes: Array, node_count: int) -> tuple[Array, int]:
    """Return consecutive indices for the distinct `nodes`, and their count.

    The array has an entry for every node of the graph. Those not in `nodes` get the count.
    """
    is_present = np.bincount(nodes, minlength=node_count) > 0
    count = int(np.count_nonzero(is_present))
    return np.where(is_present, np.cumsum(is_present) - 1, count).astype(np.uint32), count


def _orthonormalize_columns(vectors: Float32Array) -> Float32Array:
    """Return orthonormal columns with the span of `vectors`. Negligible directions become zero."""
    eigenvalues, eigenvectors = np.linalg.eigh(vectors.T.astype(np.float64) @ vectors)
    is_significant = eigenvalues > 1e-13 * eigenvalues[-1]
    scales = is_significant / np.sqrt(np.maximum(eigenvalues, 1e-300))
    orthonormal: Float32Array = vectors @ (eigenvectors * scales).astype(np.float32)
    return orthonormal
