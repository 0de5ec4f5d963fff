"""Compact node and edge features, from which a student approximates a model's longer walks."""

import attrs
import numpy as np

from rpdlc.domain.attributes.embeddings import AttributeEmbeddings
from rpdlc.domain.attributes.encoded_graph import get_encoded
from rpdlc.domain.compute.arrays import Array, Float32Array, Float64Array, NodeIndices
from rpdlc.domain.compute.parallel import split_into_slices
from rpdlc.domain.features.context import CONTEXT_TABLES, FeatureContext
from rpdlc.domain.features.degree_sorted_csr import NODE_FEATURES
from rpdlc.domain.features.edge_signals import (
    DIRECTED_TIME_NODE_FEATURES,
    TIME_NODE_FEATURES,
    WEIGHT_NODE_FEATURES,
)
from rpdlc.domain.graph.graph import Graph
from rpdlc.domain.graph.pairs import Pairs
from rpdlc.domain.similarity import formulas
from rpdlc.domain.similarity.neighborhood_indices import common_neighbors

TRIANGLE_COUNT_BY_CODE = np.expm1(np.arange(256, dtype=np.float32) / 18)
"""The triangle count for each byte of `StudentNodeFeatures.triangles`, in steps of about 6%."""
_EMBEDDING_RANK = 32
_SUBSPACE_ITERATIONS = 8
_EXTRA_FEATURE_COUNT = 4
"""The number of node features that `compute_student_node_features` adds to `NODE_FEATURES`."""
_DIRECTED_FEATURE_COUNT = 6
_FEATURES_BY_EDGE_ATTRIBUTE = {
    "times": TIME_NODE_FEATURES + DIRECTED_TIME_NODE_FEATURES,
    "weights": WEIGHT_NODE_FEATURES,
}


@attrs.frozen(eq=False)
class StudentNodeFeatures:
    """The precomputed tables that an exported file holds in addition to the edges."""

    embeddings: Array
    """float16 [node, dimension]: spectral embeddings of unit norm."""
    signs: Float32Array
    """The sign of each dimension's eigenvalue: 1 if it is assortative, -1 if disassortative."""
    node_features: Array
    """float16 [node, feature], log-scaled."""
    components: NodeIndices
    triangles: Array
    """For each entry of `Graph.indices`, the edge's triangle count, as an index of `TRIANGLES`."""
    directed_embeddings: Array | None = None
    """In a directed graph, those of `Graph.bipartite_cover`: nodes as sources, then as targets."""
    attributes: AttributeEmbeddings | None = None
    """None unless the model reads node attributes."""

    @staticmethod
    def estimate_bytes(graph: Graph) -> int:
        """Return the approximate size of these tables for `graph` in an exported file."""
        feature_count = len(NODE_FEATURES) + _EXTRA_FEATURE_COUNT
        bytes_per_node = 2 * (_EMBEDDING_RANK + feature_count) + 4
        if graph.kind.is_ordered:
            bytes_per_node += 2 * (2 * _EMBEDDING_RANK + _DIRECTED_FEATURE_COUNT)
        for edge_attribute, feature_names in _FEATURES_BY_EDGE_ATTRIBUTE.items():
            if getattr(graph, edge_attribute) is not None:
                bytes_per_node += 2 * len(feature_names)
        if (encoded := get_encoded(graph)) is not None:
            bytes_per_node += 5 * encoded.vectors.shape[1]
            bytes_per_node += 2 * (feature_count + _DIRECTED_FEATURE_COUNT) + 8
            bytes_per_node += encoded.codes[0].nbytes + encoded.quantiles[0].nbytes
            bytes_per_node += 8 * (int(encoded.codes.max(initial=0)) // graph.node_count + 1)
        triangle_bytes = 0 if graph.kind.is_bipartite else len(graph.indices)
        return bytes_per_node * graph.node_count + triangle_bytes


def compute_student_node_features(
    context: FeatureContext, rng: np.random.Generator
) -> StudentNodeFeatures:
    """Return the tables for `context.graph`, reusing the node features that `context` has."""
    graph, csr = context.graph, context.csr
    embeddings, norms, signs = _compute_spectral_embeddings(graph, rng)
    row_indices, degrees = graph.get_row_indices(), np.maximum(graph.degrees, 1).astype(np.float32)
    triangle_counts = np.zeros(len(row_indices), np.float32)
    if not graph.kind.is_bipartite:
        triangle_counts[:] = common_neighbors(graph)(Pairs(row_indices, graph.indices))
    jaccard = formulas.jaccard(triangle_counts, degrees[row_indices], degrees[graph.indices])

    def sum_over_neighbors(edge_values: Array) -> Float64Array:
        return np.bincount(row_indices, edge_values, graph.node_count).astype(np.float64)

    # Each constant is a log offset.
    features = [
        *(csr.nodes[name] + 0.05 for name in NODE_FEATURES),
        norms,
        sum_over_neighbors((1 / degrees)[graph.indices]) + 1e-6,
        sum_over_neighbors(jaccard) / degrees + 1e-3,
        sum_over_neighbors(jaccard * jaccard) + 1e-5,
    ]
    directed_embeddings = None
    if graph.kind.is_ordered:
        cover = graph.bipartite_cover
        directed_embeddings, directed_norms, _ = _compute_spectral_embeddings(cover, rng)
        out_in_degrees = cover.degrees.reshape(2, -1)
        reciprocities = (out_in_degrees.sum(0) - graph.degrees + 0.5) / (out_in_degrees + 1)
        features += [*(out_in_degrees + 0.5), *reciprocities]
        features += [*(directed_norms.reshape(2, -1) + 1e-4)]
    edge_attribute_features = [
        getattr(context, CONTEXT_TABLES[edge_attribute]).node_features
        for edge_attribute in _FEATURES_BY_EDGE_ATTRIBUTE
        if getattr(graph, edge_attribute) is not None
    ]
    log_features = np.hstack([np.log(np.stack(features, axis=1)), *edge_attribute_features])
    triangle_bin_edges = (TRIANGLE_COUNT_BY_CODE[1:] + TRIANGLE_COUNT_BY_CODE[:-1]) / 2
    return StudentNodeFeatures(
        embeddings,
        signs,
        log_features.astype(np.float16),
        csr.components,
        np.searchsorted(triangle_bin_edges, triangle_counts).astype(np.uint8),
        directed_embeddings,
    )


def _compute_spectral_embeddings(
    graph: Graph, rng: np.random.Generator
) -> tuple[Array, Float32Array, Float32Array]:
    """Return unit vectors, their norms, and signs: Σ sign · x · y approximates three-hop paths.

    The middle hop is a low-rank approximation of the regularized, normalized adjacency matrix, by
    randomized subspace iteration (Halko, Martinsson and Tropp 2011). A bipartite graph's
    eigenvalues come in pairs ±λ, so its singular vectors replace the eigenvectors.
    """
    # Adding the mean degree keeps the eigenvectors from localizing on small peripheral clusters.
    scale = (1 / np.sqrt(graph.degrees + graph.degrees.mean())).astype(np.float32)[:, None]
    adjacency, sides = graph.to_adjacency_matrix().astype(np.float32), graph.kind.sides
    product = rng.standard_normal((graph.node_count, _EMBEDDING_RANK), np.float32)
    if sides is not None:
        product[sides] = 0  # from here on, `basis` and `product` are nonzero on opposite sides
    for _ in range(_SUBSPACE_ITERATIONS):
        basis = _orthonormalize_columns(product)
        product = adjacency @ np.multiply(basis, scale, out=product)
        product *= scale
    if sides is None:
        spectrum, rotation = np.linalg.eigh(basis.T @ product)
    else:
        squared_spectrum, rotation = np.linalg.eigh(product.T @ product)
        spectrum = np.sqrt(np.maximum(squared_spectrum, 1e-6 * squared_spectrum[-1]))
        basis += product @ (rotation / spectrum @ rotation.T)
    basis /= np.sqrt(np.maximum(graph.degrees, 1), dtype=np.float32)[:, None]
    embeddings = adjacency @ (basis @ (rotation * np.sqrt(np.abs(spectrum))))
    norms = np.linalg.norm(embeddings, axis=1) + 1e-9
    return (embeddings / norms[:, None]).astype(np.float16), norms, np.sign(spectrum)


def _orthonormalize_columns(matrix: Float32Array) -> Float32Array:
    """Return an orthonormal basis of the column space, by whitening with the Gram matrix.

    For a tall matrix, that is much faster than a QR decomposition.
    """
    blocks = (matrix[rows].astype(np.float64) for rows in split_into_slices(len(matrix), 4096))
    eigenvalues, eigenvectors = np.linalg.eigh(sum(block.T @ block for block in blocks))
    whitening = eigenvectors / np.sqrt(np.maximum(eigenvalues, 1e-9 * eigenvalues[-1]))
    basis: Float32Array = matrix @ whitening.astype(np.float32)
    return basis
