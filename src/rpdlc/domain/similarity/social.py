"""Similarity indices from social theory."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rpdlc.domain.compute.arrays import Array, Float64Array
from rpdlc.domain.compute.columns import to_numpy
from rpdlc.domain.errors import InputError
from rpdlc.domain.graph.attribute_columns import is_text
from rpdlc.domain.graph.graph import Graph
from rpdlc.domain.graph.pairs import Pairs
from rpdlc.domain.similarity.common_neighbors import sum_over_common_neighbors
from rpdlc.domain.similarity.neighborhood_indices import Measure


def weak_ties(graph: Graph, beta: float) -> Measure:
    """Return Σ (k(z) / (n − 1))^beta over the common neighbors z (after Liu et al. 2013)."""
    weights = (np.maximum(graph.degrees, 1) / (graph.node_count - 1)) ** beta
    return lambda pairs: sum_over_common_neighbors(graph, pairs, weights)


def structural_balance(graph: Graph) -> Measure:
    """Return Σ sign w(x, z) × sign w(z, y) over the common neighbors z.

    It is positive if a positive edge would close mostly balanced triangles (after Cartwright and
    Harary 1956).
    """
    if graph.weights is None:
        raise InputError("balance needs signed weights: name their column with `weight`")
    ones = np.ones(graph.node_count)
    signs = np.sign(graph.get_csr_weights())
    return lambda pairs: sum_over_common_neighbors(graph, pairs, ones, signs)


def homophily(graph: Graph) -> Measure:
    """Return the fraction of the attributes in which x and y agree (after McPherson et al. 2001).

    Vector attributes are ignored, and a missing value agrees with nothing.
    """
    code_columns = [
        _encode_labels(values) for values in graph.attributes.values() if is_text(values)
    ]
    if not code_columns:
        raise InputError("homophily needs node attributes: use GML or GraphML, or give `nodes`")

    def score_pairs(pairs: Pairs) -> Float64Array:
        match_counts = np.zeros(len(pairs))
        for codes in code_columns:
            source_codes = codes[pairs.sources]
            match_counts += (source_codes == codes[pairs.targets]) & (source_codes >= 0)
        return match_counts / len(code_columns)

    return score_pairs


def _encode_labels(values: pa.Array) -> Array:
    """Return one code for each distinct string in `values`, and -1 for a null or empty one."""
    text = values.fill_null("")
    is_missing = to_numpy(pc.binary_length(text)) == 0
    return np.where(is_missing, -1, to_numpy(text.dictionary_encode().indices))
