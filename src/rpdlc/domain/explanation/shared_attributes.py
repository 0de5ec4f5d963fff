"""The most informative attribute value that both endpoints of a pair have."""

import numpy as np
import pyarrow as pa

from rpdlc.domain.attributes.column_encoders import TERM_COLUMN_TYPES
from rpdlc.domain.attributes.embeddings import AttributeEmbeddings
from rpdlc.domain.attributes.encoded import MISSING, EncodedAttributes
from rpdlc.domain.attributes.encoded_graph import require_encoded
from rpdlc.domain.attributes.encoding import AttributeEncoding, load_encoding
from rpdlc.domain.compute.arrays import Int64Array
from rpdlc.domain.compute.columns import build_text_column, from_numpy
from rpdlc.domain.graph.attribute_columns import ColumnType
from rpdlc.domain.graph.graph import Graph
from rpdlc.domain.graph.pairs import Pairs
from rpdlc.domain.graph.top_k import select_top_k_per_source

_MIN_LOG_ODDS = 0.1
"""A shared category is evidence only if it raises the log odds of an edge by more than this."""


def find_shared_attribute(graph: Graph, embeddings: AttributeEmbeddings, pairs: Pairs) -> pa.Array:
    """Return, for each pair, a text such as "type: company", or null.

    It names the shared category that most raises the odds of an edge, or else the shared word or
    tag with the highest weight. `graph` must be an `EncodedGraph`.
    """
    encoded = require_encoded(graph)
    encoding = load_encoding(encoded.encoding)
    texts, text_indices = _find_shared_terms(encoded, encoding, pairs)

    best_log_odds = np.full(len(pairs), _MIN_LOG_ODDS, np.float32)
    category_encoders = encoding.get_compared_encoders(ColumnType.CATEGORY)
    for encoder, codes in zip(category_encoders, encoded.codes.T, strict=True):
        source_codes = codes[pairs.sources]
        log_odds = embeddings.same_category_log_odds[source_codes]
        is_shared = (source_codes == codes[pairs.targets]) & (source_codes != MISSING)
        rows = np.flatnonzero(is_shared & (log_odds > best_log_odds))
        _, first_indices, inverse = np.unique(
            source_codes[rows], return_index=True, return_inverse=True
        )
        best_log_odds[rows] = log_odds[rows]
        text_indices[rows] = len(texts) + inverse
        # A category is shown as the node table spells it for one of its nodes.
        example_nodes = pairs.sources[rows[first_indices]]
        values = graph.attributes[encoder.name].take(from_numpy(example_nodes))
        texts += [f"{encoder.name}: {value}" for value in values.to_pylist()]
    return build_text_column(texts).take(from_numpy(text_indices, text_indices != MISSING))


def _find_shared_terms(
    encoded: EncodedAttributes, encoding: AttributeEncoding, pairs: Pairs
) -> tuple[list[str], Int64Array]:
    """Return the distinct texts of the pairs' top shared terms, and each pair's index among them.

    The index is `MISSING` for a pair with no shared term.
    """
    text_indices = np.full(len(pairs), MISSING)
    if not len(encoded.terms.entries):
        return [], text_indices
    terms = encoded.terms.to_matrix(encoded.term_count)
    products = terms[pairs.sources] * terms[pairs.targets]
    # Each entry is (the pair's row, a term's index).
    entries = Pairs(np.repeat(np.arange(len(pairs)), np.diff(products.indptr)), products.indices)
    top_entries = entries[select_top_k_per_source(entries, products.data, 1)]
    used_terms, inverse = np.unique(top_entries.targets, return_inverse=True)
    text_indices[top_entries.sources] = inverse
    term_names = [
        (encoder.name, term)
        for encoder in encoding.encoders
        if encoder.column_type in TERM_COLUMN_TYPES
        for term in encoder.vocabulary or [f"entry {index}" for index in encoder.arrays["places"]]
    ]
    return ["{}: {}".format(*term_names[term]) for term in used_terms], text_indices
