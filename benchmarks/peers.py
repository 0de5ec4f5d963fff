"""The same jobs in scipy, igraph and NetworKit, each in the fastest form that we measured.

An `index_name` is `aa` for Adamic-Adar or `jc` for Jaccard. The `recommend_` functions select the
top 10 of each source and discard them, since only their time is of interest.
"""

from collections.abc import Callable
from itertools import pairwise

import igraph
import networkit
import numpy as np
from scipy import sparse

import rpdlc
from benchmarks import data

_CHUNK_SIZE = 10_000  # the fastest of the sizes tried, and several times as fast as one call

type PairScorer = Callable[[np.ndarray], object]
"""Scores an array of node indices of shape (count, 2)."""


def _to_scipy(graph: rpdlc.Graph) -> sparse.csr_matrix:
    ones = np.ones(len(graph.indices), np.bool_)
    return sparse.csr_matrix((ones, graph.indices, graph.indptr.astype(np.int32)))


def _to_igraph(graph: rpdlc.Graph) -> igraph.Graph:
    return igraph.Graph(graph.node_count, data.to_array(graph.edges))


def _to_networkit(graph: rpdlc.Graph) -> networkit.Graph:
    result = networkit.Graph(graph.node_count)
    result.addEdges((graph.edges.sources.astype(np.uint64), graph.edges.targets.astype(np.uint64)))
    result.sortEdges()
    return result


def build_scipy_scorer(graph: rpdlc.Graph, index_name: str) -> PairScorer:
    """Return a scorer that multiplies the adjacency rows of the two endpoints elementwise."""
    adjacency, degrees = _to_scipy(graph), graph.degrees
    weights = 1 / np.log(np.maximum(degrees, 2)) if index_name == "aa" else np.ones(len(degrees))

    def score_chunk(sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        sums = adjacency[sources].multiply(adjacency[targets]) @ weights
        return sums if index_name == "aa" else sums / (degrees[sources] + degrees[targets] - sums)

    def score_pairs(pairs: np.ndarray) -> list[np.ndarray]:
        starts = range(0, len(pairs), _CHUNK_SIZE)
        return [score_chunk(*pairs[start : start + _CHUNK_SIZE].T) for start in starts]

    return score_pairs


def build_igraph_jaccard_scorer(graph: rpdlc.Graph) -> PairScorer:
    """Return a Jaccard scorer. igraph cannot compute Adamic-Adar for a list of pairs."""
    igraph_graph = _to_igraph(graph)
    return lambda pairs: igraph_graph.similarity_jaccard(pairs=pairs.tolist(), loops=False)


def build_networkit_scorer(graph: rpdlc.Graph, index_name: str) -> PairScorer:
    """Return a scorer that uses NetworKit's link predictor for `index_name`."""
    index_class = {
        "aa": networkit.linkprediction.AdamicAdarIndex,
        "jc": networkit.linkprediction.JaccardIndex,
    }[index_name]
    networkit_graph = _to_networkit(graph)
    return lambda pairs: index_class(networkit_graph).runOn(pairs.tolist())


def recommend_with_scipy(graph: rpdlc.Graph, sources: np.ndarray) -> None:
    """Rank by resource allocation, as a sparse matrix product."""
    adjacency = _to_scipy(graph).astype(np.float32)
    transitions = sparse.diags(1 / np.maximum(graph.degrees, 1), dtype=np.float32) @ adjacency
    for chunk in np.array_split(sources, len(sources) // 500 + 1):
        scores = adjacency[chunk] @ transitions
        scores = scores - scores.multiply(adjacency[chunk])
        for start, end in pairwise(scores.indptr):
            if end - start > 11:  # the top 10 and the source itself
                scores.indices[start:end][np.argpartition(-scores.data[start:end], 11)[:11]]


def recommend_with_igraph(graph: rpdlc.Graph, sources: np.ndarray) -> None:
    """Rank by Adamic-Adar, which igraph returns as dense rows."""
    igraph_graph = _to_igraph(graph)
    for source in sources.tolist():
        scores = np.array(igraph_graph.similarity_inverse_log_weighted([source])[0])
        scores[graph.get_neighbors(source)] = 0
        np.argpartition(-scores, 10)


def recommend_with_networkit(graph: rpdlc.Graph, sources: np.ndarray) -> None:
    """Rank the nodes at distance 2 by resource allocation."""
    networkit_graph = _to_networkit(graph)
    finder = networkit.linkprediction.MissingLinksFinder(networkit_graph)
    index = networkit.linkprediction.ResourceAllocationIndex(networkit_graph)
    for source in sources.tolist():
        predictions = index.runOn(finder.findFromNode(source, 2))
        sorted(predictions, key=lambda prediction: -prediction[1])[:10]
