"""Global similarity indices, which sum over walks of every length."""

from typing import Any

import numpy as np

from rpdlc.domain.compute.arrays import Float64Array
from rpdlc.domain.compute.parallel import map_parallel, split_into_slices
from rpdlc.domain.errors import InputError, require_within_limit
from rpdlc.domain.graph.graph import Graph
from rpdlc.domain.graph.pairs import Pairs
from rpdlc.domain.similarity import formulas
from rpdlc.domain.similarity.inverse import SparseInverse
from rpdlc.domain.similarity.neighborhood_indices import Measure

MAX_SIMRANK_NODES = 6_000
_SIMRANK_TOLERANCE = 1e-6


def katz(graph: Graph, beta: float | None) -> Measure:
    """Return the Katz index, Σ beta^l A^l over l ≥ 1, which is (I − beta A)⁻¹ − I (Katz 1953).

    The series converges if `beta` is below 1 / the spectral radius of A. None means half of that.
    """
    from scipy.sparse.linalg import eigsh

    adjacency = graph.to_adjacency_matrix()
    ones = np.ones(graph.node_count)
    spectral_radius = 1.0
    if graph.edge_count:
        spectral_radius = float(eigsh(adjacency, 1, which="LA", v0=ones + graph.degrees)[0][0])
    if beta is None:
        beta = 0.5 / spectral_radius
    if not 0 < beta * spectral_radius < 1:
        raise InputError(
            f"katz: beta must lie between 0 and {1 / spectral_radius:.4g} on this graph, "
            f"not {beta:g}"
        )
    inverse = SparseInverse(_build_diagonal(ones) - beta * adjacency, "katz")
    return lambda pairs: inverse.get_entries(pairs) - (pairs.sources == pairs.targets)


def random_walk_with_restart(graph: Graph, restart: float) -> Measure:
    """Return q(x, y) + q(y, x), where q(x, ·) is the personalized PageRank of x (Pan et al. 2004).

    With D the diagonal matrix of the degrees, q(x, y) = restart k(y) (D − (1 − restart) A)⁻¹[x, y].
    """
    _require_fraction("rwr: restart", restart)
    degrees = np.maximum(graph.degrees, 1).astype(np.float64)
    matrix = _build_diagonal(degrees) - (1 - restart) * graph.to_adjacency_matrix()
    inverse = SparseInverse(matrix, "rwr")
    return lambda pairs: (
        restart * (degrees[pairs.sources] + degrees[pairs.targets]) * inverse.get_entries(pairs)
    )


def hitting_time(graph: Graph) -> Measure:
    """Return the expected number of steps of a random walk from x to y (Fouss et al. 2007)."""
    laplacian = _GroundedLaplacian(graph, "ht")
    return lambda pairs: laplacian.compute_hitting_times(
        pairs, laplacian.inverse.get_entries(pairs)
    )


def commute_time(graph: Graph) -> Measure:
    """Return the sum of the hitting times from x to y and from y to x (Liu and Lü 2010)."""
    laplacian = _GroundedLaplacian(graph, "act")

    def score_pairs(pairs: Pairs) -> Float64Array:
        entries = laplacian.inverse.get_entries(pairs)  # the inverse is symmetric
        forward = laplacian.compute_hitting_times(pairs, entries)
        backward = laplacian.compute_hitting_times(pairs.reverse(), entries)
        return forward + backward

    return score_pairs


class _GroundedLaplacian:
    """The Laplacian D − A, made invertible by grounding one node of each component."""

    def __init__(self, graph: Graph, index_name: str) -> None:
        degrees = graph.degrees.astype(np.float64)
        _, first_ranks = np.unique(graph.components[graph.nodes_by_degree], return_index=True)
        diagonal = degrees.copy()
        diagonal[graph.nodes_by_degree[first_ranks]] += 1  # each component's highest-degree node
        matrix = _build_diagonal(diagonal) - graph.to_adjacency_matrix()
        self.inverse = SparseInverse(matrix, index_name)
        self._components = graph.components
        self._volumes = np.bincount(graph.components, degrees)
        self._potentials = self.inverse.solve(degrees[:, None])[:, 0]

    def compute_hitting_times(self, pairs: Pairs, entries: Float64Array) -> Float64Array:
        """Return the hitting time from each source to its target, or inf if there is no path.

        With G the inverse, it is volume × (G[y, y] − G[x, y]) + (G k)[x] − (G k)[y], where the
        volume is the sum of the component's degrees. `entries` holds G[x, y] for `pairs`.
        """
        components = self._components[pairs.targets]
        times = self._volumes[components] * (self.inverse.get_diagonal(pairs.targets) - entries)
        times += self._potentials[pairs.sources] - self._potentials[pairs.targets]
        return np.where(self._components[pairs.sources] == components, times, np.inf)


def simrank(graph: Graph, decay: float) -> Measure:
    """Return SimRank (Jeh and Widom 2002), by fixed-point iteration on the dense matrix S.

    With P the transition matrix, an iteration sets S to decay × P S Pᵀ and its diagonal to 1. It
    stops when no entry changes by `_SIMRANK_TOLERANCE`.
    """
    _require_fraction("simrank: decay", decay)
    require_within_limit(graph.node_count, MAX_SIMRANK_NODES, "simrank: nodes", "; use rwr")
    inverse_degrees = _build_diagonal(formulas.compute_inverse_degree(graph.degrees))
    transitions = (inverse_degrees @ graph.to_adjacency_matrix()).tocsr()
    similarities = np.eye(graph.node_count)
    intermediate = np.empty((graph.node_count, graph.node_count))
    chunks = split_into_slices(graph.node_count, 64)

    def compute_intermediate(chunk: slice) -> None:
        intermediate[chunk] = (transitions @ similarities[:, chunk]).T

    def update_similarities(chunk: slice) -> float:
        updated = decay * (transitions @ intermediate[:, chunk])
        np.fill_diagonal(updated[chunk], 1)
        max_change = float(np.abs(updated - similarities[:, chunk]).max())
        similarities[:, chunk] = updated
        return max_change

    while True:
        map_parallel(compute_intermediate, chunks)
        if max(map_parallel(update_similarities, chunks)) < _SIMRANK_TOLERANCE:
            return lambda pairs: similarities[pairs.sources, pairs.targets]


def _build_diagonal(values: Float64Array) -> Any:
    from scipy.sparse import diags_array

    return diags_array(values)


def _require_fraction(name: str, value: float) -> None:
    if not 0 < value < 1:
        raise InputError(f"{name} must lie between 0 and 1, not {value:g}")
