"""Entries of the inverse of a sparse, symmetric, positive definite matrix."""

from collections.abc import Callable
from typing import Any

import numpy as np

from rpdlc.domain.compute.arrays import Float64Array
from rpdlc.domain.compute.parallel import map_parallel, split_into_slices
from rpdlc.domain.errors import LimitError, require_within_limit
from rpdlc.domain.graph.pairs import Pairs

MAX_OPERATIONS = 5 * 10**9
"""The limit on solves × non-zero entries for one batch of pairs: some minutes on two cores."""
_MAX_FACTORIZED_SIZE = 6_000
_MAX_ITERATIONS = 5_000
_SQUARED_TOLERANCE = 1e-22
"""Conjugate gradients stop when the squared preconditioned residual has fallen by this factor."""
_COLUMNS_PER_SOLVE = 32


class SparseInverse:
    """The inverse of `matrix`, whose columns are computed on demand.

    Up to `_MAX_FACTORIZED_SIZE` rows it uses a sparse LU factorization, and above that conjugate
    gradients. `index_name` is the similarity index that error messages name.
    """

    solve: Callable[[Float64Array], Float64Array]
    """Takes B, of the shape [node, column], and returns X such that `matrix` @ X = B."""

    def __init__(self, matrix: Any, index_name: str) -> None:
        from scipy.sparse.linalg import splu

        self._matrix = matrix.tocsr()
        self._index_name = index_name
        self._diagonal = np.full(matrix.shape[0], np.nan)  # NaN until the column is solved for
        if matrix.shape[0] <= _MAX_FACTORIZED_SIZE:
            self.solve = splu(
                matrix.tocsc(),
                "MMD_AT_PLUS_A",
                diag_pivot_thresh=0,
                options={"SymmetricMode": True},
            ).solve
        else:
            self.solve = self._solve_by_conjugate_gradients

    def get_entries(self, pairs: Pairs) -> Float64Array:
        """Return the inverse's entry for each of `pairs`, with one solve per distinct source."""
        grouped, order = pairs.group_by_source()
        sources, starts = np.unique(grouped.sources, return_index=True)
        require_within_limit(
            len(sources) * self._matrix.nnz,
            MAX_OPERATIONS,
            f"{self._index_name}: distinct nodes asked about × graph size",
            "; ask about fewer nodes, or use lp or l3",
        )
        row_bounds = np.append(starts, len(pairs))
        entries = np.empty(len(pairs))

        def solve_chunk(chunk: slice) -> None:
            nodes = sources[chunk]
            unit_vectors = np.zeros((len(self._diagonal), len(nodes)))
            unit_vectors[nodes, np.arange(len(nodes))] = 1
            columns = self.solve(unit_vectors)
            self._diagonal[nodes] = columns[nodes, np.arange(len(nodes))]
            rows = slice(row_bounds[chunk.start], row_bounds[chunk.stop])
            column_indices = np.searchsorted(nodes, grouped.sources[rows])
            entries[order[rows]] = columns[grouped.targets[rows], column_indices]

        map_parallel(solve_chunk, split_into_slices(len(sources), _COLUMNS_PER_SOLVE))
        return entries

    def get_diagonal(self, nodes: Any) -> Float64Array:
        """Return the inverse's diagonal at `nodes`, solving only for the uncached entries."""
        uncached = np.unique(nodes[np.isnan(self._diagonal[nodes])])
        self.get_entries(Pairs(uncached, uncached))
        diagonal: Float64Array = self._diagonal[nodes]
        return diagonal

    def _solve_by_conjugate_gradients(self, right_hand_sides: Float64Array) -> Float64Array:
        """Run Jacobi-preconditioned conjugate gradients (Hestenes and Stiefel 1952).

        All columns of `right_hand_sides` advance together, which scipy's `cg` does not offer.
        """
        preconditioner = 1 / self._matrix.diagonal()[:, None]
        solution = np.zeros_like(right_hand_sides)
        residual = right_hand_sides.copy()
        direction = preconditioner * residual
        error = np.einsum("ij,ij->j", residual, direction)
        tolerance = _SQUARED_TOLERANCE * error
        for _ in range(_MAX_ITERATIONS):
            is_active = error > tolerance
            if not is_active.any():
                return solution
            product = self._matrix @ direction
            curvature = np.einsum("ij,ij->j", direction, product)
            step_size = np.divide(error, curvature, out=np.zeros_like(error), where=is_active)
            solution += step_size * direction
            residual -= step_size * product
            preconditioned = preconditioner * residual
            previous_error = error
            error = np.einsum("ij,ij->j", residual, preconditioned)
            direction *= np.divide(error, previous_error, out=np.zeros_like(error), where=is_active)
            direction += preconditioned
        raise LimitError(
            f"{self._index_name} does not converge within {_MAX_ITERATIONS:,} iterations on this "
            "graph"
        )
