"""Column encoders, which turn one attribute column into a matrix with a row for each node."""

import re
from typing import Any

import attrs
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rpdlc.domain.attributes.encoded import MISSING, QUANTILE_COUNT
from rpdlc.domain.compute.arrays import Array, ArrayDict
from rpdlc.domain.compute.columns import build_text_column, from_numpy, to_numpy
from rpdlc.domain.errors import InputError
from rpdlc.domain.graph.attribute_columns import (
    TAG_SEPARATORS,
    ColumnType,
    has_value,
    is_text,
    normalize_text,
    parse_numbers,
    to_matrix,
)
from rpdlc.domain.read_options import YEAR_LAST_PATTERN

TERM_COLUMN_TYPES = (ColumnType.TEXT, ColumnType.TAGS, ColumnType.SPARSE)
"""The column types that are encoded as TF-IDF weights of terms."""
_MAX_TERM_COUNT = 2**15
_MAX_CATEGORY_COUNT = 2**20
_MAX_ONE_HOT_WIDTH = 2**10
"""Only this many of the most frequent categories get a column in the one-hot matrix."""
_KNOT_COUNT = 8
"""A number is interpolated between two of this many knots, so close numbers get similar rows."""


@attrs.frozen(eq=False)
class ColumnEncoder:
    """The fitted encoder of one column, which is part of an `AttributeEncoding`."""

    name: str
    column_type: ColumnType
    vocabulary: list[str]
    """The categories by descending frequency, or the words or tags."""
    arrays: ArrayDict
    """The fitted parameters, under their stored names.

    `idf` is each term's inverse document frequency, `places` the selected columns of a sparse
    matrix, `cuts` the quantile boundaries of numbers, and `mean` the mean of dense vectors.
    """

    def encode_categories(self, values: pa.Array) -> Array:
        """Return the index in `vocabulary` of each of `values`, or `MISSING`."""
        normalized = normalize_text(self._require_text(values))
        codes = pc.index_in(normalized, build_text_column(self.vocabulary))
        return to_numpy(pc.coalesce(codes, from_numpy(np.array([MISSING], np.int32))[0]))

    def encode_quantiles(self, values: pa.Array) -> Array:
        """Return the quantile bin of each of `values`, or `MISSING`.

        A value that equals several boundaries gets the middle one of their bins.
        """
        numbers = parse_numbers(self._require_text(values))
        # If any value parses, the reader has already inferred the order of day and month.
        if np.isnan(numbers).all():
            ambiguous_dates = values.filter(pc.match_substring_regex(values, YEAR_LAST_PATTERN))
            if len(ambiguous_dates):
                raise InputError(
                    f"the attribute {self.name!r}: {ambiguous_dates[0].as_py()!r} can be read two "
                    "ways; write dates with the year first, as in 2024-01-31"
                )
        boundaries = self.arrays["cuts"]
        first_bins = np.searchsorted(boundaries, numbers)
        last_bins = np.searchsorted(boundaries, numbers, "right")
        return np.where(np.isnan(numbers), MISSING, (first_bins + last_bins) // 2).astype(np.int8)

    def encode_matrix(self, values: pa.Array) -> Any:
        """Return a matrix with a unit-norm row for each of `values`, or zeros for a missing one.

        The matrix is dense for a column of dense vectors, and CSR for every other type.
        """
        if self.column_type == ColumnType.CATEGORY:
            return self._encode_one_hot(values)
        if self.column_type == ColumnType.NUMBER:
            return self._encode_piecewise_linear(values)
        if self.column_type in (ColumnType.TEXT, ColumnType.TAGS):
            vectorizer = _build_vectorizer(self.column_type, vocabulary=self.vocabulary)
            documents = normalize_text(self._require_text(values)).to_pylist()
            return self.apply_tf_idf(vectorizer.transform(documents))
        if is_text(values):
            raise InputError(
                f"the attribute {self.name!r} must hold vectors, as it did in training"
            )
        if self.column_type == ColumnType.SPARSE:
            return self.apply_tf_idf(_select_columns(to_matrix(values), self.arrays["places"]))
        return self._encode_dense_vectors(values)

    def apply_tf_idf(self, counts: Any) -> Any:
        """Return the unit-norm rows of sign(c) × log(1 + |c|) × idf, for each c in `counts`."""
        from scipy.sparse import csr_array

        matrix = csr_array(counts, dtype=np.float32)
        term_frequencies = np.sign(matrix.data) * np.log1p(np.abs(matrix.data))
        matrix.data = term_frequencies * self.arrays["idf"][matrix.indices]
        return normalize_rows(matrix)

    def _encode_one_hot(self, values: pa.Array) -> Any:
        codes = self.encode_categories(values)
        width = min(len(self.vocabulary), _MAX_ONE_HOT_WIDTH)
        has_column = (codes != MISSING) & (codes < width)
        return _build_csr(codes[:, None], has_column[:, None], width)

    def _encode_piecewise_linear(self, values: pa.Array) -> Any:
        quantiles = self.encode_quantiles(values)
        positions = np.maximum(quantiles, 0) * ((_KNOT_COUNT - 1) / QUANTILE_COUNT)
        lower_knots, fractions = np.divmod(positions, 1)
        knots = np.stack([lower_knots, lower_knots + 1], 1)
        weights = np.stack([1 - fractions, fractions], 1) * (quantiles != MISSING)[:, None]
        return normalize_rows(_build_csr(knots, weights, _KNOT_COUNT))

    def _encode_dense_vectors(self, values: pa.Array) -> Any:
        """Return the vectors minus the training mean. Narrower sparse vectors are zero-padded."""
        vectors = to_matrix(values)
        mean = self.arrays["mean"]
        if not isinstance(vectors, np.ndarray) and vectors.shape[1] <= len(mean):
            vectors = _select_columns(vectors, np.arange(len(mean))).toarray()
        if vectors.shape[1] != len(mean):
            raise InputError(
                f"the attribute {self.name!r} has vectors of {vectors.shape[1]} numbers, and had "
                f"{len(mean)} in training"
            )
        centered = vectors - mean
        centered[~has_value(values)] = 0
        return normalize_rows(centered)

    def _require_text(self, values: pa.Array) -> pa.Array:
        if not is_text(values):
            raise InputError(
                f"the attribute {self.name!r} holds vectors, and held {self.column_type} "
                "in training"
            )
        return values


def fit_column_encoder(
    name: str, column_type: ColumnType, values: pa.Array
) -> tuple[ColumnEncoder, Any] | None:
    """Fit an encoder to the column `values`, and return it with the column's encoded matrix.

    Return None for a column of terms in which no two nodes have a term in common.
    """
    if column_type in TERM_COLUMN_TYPES:
        return _fit_term_encoder(name, column_type, values)
    vocabulary: list[str] = []
    arrays: ArrayDict = {}
    if column_type == ColumnType.CATEGORY:
        present_values = values.take(from_numpy(np.flatnonzero(has_value(values))))
        value_counts = pc.value_counts(normalize_text(present_values))
        order = np.argsort(-to_numpy(value_counts.field("counts")), kind="stable")
        categories = value_counts.field("values").take(from_numpy(order[:_MAX_CATEGORY_COUNT]))
        vocabulary = categories.to_pylist()
    elif column_type == ColumnType.NUMBER:
        levels = np.arange(1, QUANTILE_COUNT) / QUANTILE_COUNT
        arrays["cuts"] = np.nanquantile(parse_numbers(values), levels)
    else:
        total = to_matrix(values).sum(0, dtype=np.float64)
        arrays["mean"] = (total / has_value(values).sum()).astype(np.float32)
    encoder = ColumnEncoder(name, column_type, vocabulary, arrays)
    return encoder, encoder.encode_matrix(values)


def _fit_term_encoder(
    name: str, column_type: ColumnType, values: pa.Array
) -> tuple[ColumnEncoder, Any] | None:
    """Select the most frequent terms, with idf = log((2 + rows) / (1 + rows with the term))."""
    vocabulary: list[str] = []
    arrays: ArrayDict = {}
    if column_type == ColumnType.SPARSE:
        counts = to_matrix(values)
        columns, frequencies = np.unique(counts.indices, return_counts=True)
        most_frequent = np.argsort(-frequencies, kind="stable")[:_MAX_TERM_COUNT]
        arrays["places"] = np.sort(columns[most_frequent])
        counts = _select_columns(counts, arrays["places"])
    else:
        vectorizer = _build_vectorizer(column_type, min_df=2, max_features=_MAX_TERM_COUNT)
        try:
            counts = vectorizer.fit_transform(normalize_text(values).to_pylist())
        except ValueError:  # no term reaches min_df
            return None
        vocabulary = vectorizer.get_feature_names_out().tolist()
    if not counts.nnz:
        return None
    document_frequencies = np.bincount(counts.indices, minlength=counts.shape[1])
    document_count = has_value(values).sum()
    arrays["idf"] = np.log((2 + document_count) / (1 + document_frequencies)).astype(np.float32)
    encoder = ColumnEncoder(name, column_type, vocabulary, arrays)
    return encoder, encoder.apply_tf_idf(counts)


def normalize_rows(matrix: Any) -> Any:
    """Scale each row of a dense or CSR `matrix` to unit L2 norm, in place, and return it."""
    if isinstance(matrix, np.ndarray):
        squared_norms = np.einsum("ij,ij->i", matrix, matrix, dtype=np.float64)
        matrix /= np.maximum(np.sqrt(squared_norms), 1e-30).astype(np.float32)[:, None]
        return matrix
    row_indices = np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))
    norms = np.sqrt(np.bincount(row_indices, np.square(matrix.data, dtype=np.float64)))
    matrix.data /= np.maximum(norms, 1e-30)[row_indices]
    return matrix


def _split_tags(text: str) -> list[str]:
    return [tag for tag in re.split(TAG_SEPARATORS, text) if tag]


def _build_vectorizer(column_type: ColumnType, **options: Any) -> Any:
    from sklearn.feature_extraction.text import CountVectorizer

    if column_type == ColumnType.TAGS:
        options["analyzer"] = _split_tags
    else:
        options["token_pattern"] = r"\w+"
    return CountVectorizer(lowercase=False, dtype=np.float32, **options)


def _build_csr(columns: Array, values: Array, width: int) -> Any:
    """Return a CSR matrix of the non-zero `values`. Both arrays have the shape [row, entry]."""
    from scipy.sparse import csr_array

    is_nonzero = values != 0
    data = values[is_nonzero].astype(np.float32)
    indices = columns[is_nonzero].astype(np.int32)
    indptr = np.append(0, np.cumsum(is_nonzero.sum(1)))
    return csr_array((data, indices, indptr), (len(columns), width))


def _select_columns(matrix: Any, columns: Array) -> Any:
    """Return the sorted `columns` of `matrix` as CSR. A column beyond its width is empty."""
    from scipy.sparse import csr_array

    matrix = csr_array(matrix)
    new_indices = np.searchsorted(columns, matrix.indices)
    is_selected = np.append(columns, MISSING)[new_indices] == matrix.indices
    indptr = np.append(0, np.cumsum(is_selected))[matrix.indptr]
    return csr_array(
        (matrix.data[is_selected], new_indices[is_selected], indptr),
        (matrix.shape[0], len(columns)),
    )
