"""The attribute encoding, which turns columns into numbers. It is fitted once, and stored.

Each column is encoded as a matrix and weighted by how well it predicts edges. A truncated SVD of
the concatenated matrices, as in latent semantic analysis, gives each node one attribute vector.
"""

import hashlib
import io
import json
from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache
from itertools import compress
from typing import Any

import attrs
import numpy as np
import pyarrow as pa

from rpdlc.domain.attributes.column_encoders import (
    TERM_COLUMN_TYPES,
    ColumnEncoder,
    fit_column_encoder,
    normalize_rows,
)
from rpdlc.domain.attributes.encoded import MISSING, EncodedAttributes, TermMatrix, quantize_vectors
from rpdlc.domain.compute.arrays import Array, BoolArray, Float32Array
from rpdlc.domain.compute.parallel import split_into_slices
from rpdlc.domain.graph import random_sampling
from rpdlc.domain.graph.attribute_columns import ColumnType, has_value, infer_column_type
from rpdlc.domain.graph.graph import Graph
from rpdlc.domain.graph.pairs import Pairs
from rpdlc.domain.graph.top_k import select_top_k_per_source

_MAX_DIMENSION = 64
"""The most dimensions of an attribute vector."""
_STORED_NEIGHBOR_COUNT = 16
_MAX_TERMS_PER_NODE = 96
_MAX_COMPARED_COLUMNS = 16
"""The most categorical columns, and the most numeric ones, that are compared individually."""
_MAX_SVD_ENTRIES, _MAX_SVD_ROWS = 2**22, 2**15
"""The limits on the sample of nodes to which the SVD is fitted."""
_SAMPLED_WALK_COUNT = 10_000
"""The number of random walks on which a column's effect size is measured."""


@attrs.frozen(eq=False)
class AttributeEncoding:
    """The column encoders, and the projection of their matrices to one attribute vector."""

    encoders: Sequence[ColumnEncoder]
    """By descending weight. The `arrays` of each have three further entries.

    `weight` is 0 if the column does not predict edges. `axes` is the column's block of the
    projection matrix, and `centre` is the mean of the column's projected rows.
    """
    neighbor_count: int
    """How many nearest neighbors each node stores.

    It is 0 if no column is informative, or if most vectors are duplicates, as with one category.
    """

    @cached_property
    def content(self) -> bytes:
        """The serialized encoding: a .npz file whose array `columns` holds JSON."""
        columns = [
            [encoder.name, encoder.column_type, encoder.vocabulary] for encoder in self.encoders
        ]
        arrays: dict[str, Any] = {
            f"{index}.{name}": array
            for index, encoder in enumerate(self.encoders)
            for name, array in encoder.arrays.items()
        }
        header = np.frombuffer(json.dumps(columns).encode(), np.uint8)
        buffer = io.BytesIO()
        np.savez(buffer, columns=header, look_alikes=self.neighbor_count, **arrays)
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes) -> AttributeEncoding:
        """Deserialize an encoding from its `content`."""
        with np.load(io.BytesIO(content), allow_pickle=False) as file:
            arrays = dict(file)
        columns = json.loads(arrays["columns"].tobytes())
        encoders = []
        for index, (name, column_type, vocabulary) in enumerate(columns):
            prefix = f"{index}."
            encoder_arrays = {
                key.removeprefix(prefix): array
                for key, array in arrays.items()
                if key.startswith(prefix)
            }
            encoders.append(
                ColumnEncoder(name, ColumnType(column_type), vocabulary, encoder_arrays)
            )
        return cls(encoders, int(arrays["look_alikes"]))

    @property
    def is_informative(self) -> bool:
        """Whether any column predicts edges."""
        return any(encoder.arrays["weight"] for encoder in self.encoders)

    @property
    def column_names(self) -> list[str]:
        """The distinct names of the encoded columns. A column of integers can have two encoders."""
        return list(dict.fromkeys(encoder.name for encoder in self.encoders))

    def get_compared_encoders(self, column_type: ColumnType) -> list[ColumnEncoder]:
        """Return the encoder of each column of `EncodedAttributes.codes` or of its `quantiles`.

        `column_type` is `CATEGORY` for the former and `NUMBER` for the latter.
        """
        informative = [
            encoder
            for encoder in self.encoders
            if encoder.column_type == column_type and encoder.arrays["weight"]
        ]
        return informative[:_MAX_COMPARED_COLUMNS]

    def build_empty_matrices(self, row_count: int) -> list[Any]:
        """Return each encoder's matrix for `row_count` missing values, without scikit-learn."""
        from scipy.sparse import csr_array

        shapes = ((row_count, len(encoder.arrays["axes"])) for encoder in self.encoders)
        return [csr_array(shape, dtype=np.float32) for shape in shapes]

    def encode(
        self, columns: Mapping[str, pa.Array], key: str, matrices: Sequence[Any] | None = None
    ) -> EncodedAttributes:
        """Encode each row of `columns` independently. The nearest neighbors are all `MISSING`.

        `key` is this encoding's key. `matrices` holds the result of each encoder's
        `encode_matrix`, if the caller already has them.
        """
        if not matrices:
            matrices = [encoder.encode_matrix(columns[encoder.name]) for encoder in self.encoders]
        row_count = matrices[0].shape[0]
        has_attributes = np.zeros(row_count, np.bool_)
        for name in self.column_names:
            has_attributes |= has_value(columns[name])
        term_matrices = [
            matrix * encoder.arrays["weight"]
            for encoder, matrix in zip(self.encoders, matrices, strict=True)
            if encoder.column_type in TERM_COLUMN_TYPES and encoder.arrays["weight"]
        ]
        return EncodedAttributes(
            key,
            has_attributes=has_attributes,
            vectors=self._project_matrices(matrices, row_count),
            codes=self._encode_categories(columns, row_count),
            quantiles=self._encode_quantiles(columns, row_count),
            terms=_build_term_matrix(term_matrices, row_count),
            nearest_neighbors=np.full((row_count, self.neighbor_count), MISSING, np.int32),
            was_searched=np.zeros(row_count, np.bool_),
        )

    def _project_matrices(self, matrices: Sequence[Any], row_count: int) -> Array:
        """Return the quantized sum of the centered projections. A missing value adds nothing."""
        dimension = len(self.encoders[0].arrays["centre"])
        vectors = np.empty((row_count, dimension), np.int8)
        for rows in split_into_slices(row_count, 2**16):
            total = np.zeros((rows.stop - rows.start, dimension), np.float32)
            for encoder, matrix in zip(self.encoders, matrices, strict=True):
                chunk = matrix[rows]
                total += chunk @ encoder.arrays["axes"]
                total -= _find_nonempty_rows(chunk)[:, None] * encoder.arrays["centre"]
            vectors[rows] = quantize_vectors(total)
        return vectors

    def _encode_categories(self, columns: Mapping[str, pa.Array], row_count: int) -> Array:
        """Return `EncodedAttributes.codes`. Each column gets a disjoint range of codes."""
        encoders = self.get_compared_encoders(ColumnType.CATEGORY)
        codes = np.empty((row_count, len(encoders)), np.int32)
        code_offset = 0
        for index, encoder in enumerate(encoders):
            column_codes = encoder.encode_categories(columns[encoder.name])
            codes[:, index] = np.where(column_codes == MISSING, MISSING, column_codes + code_offset)
            code_offset += len(encoder.vocabulary)
        return codes

    def _encode_quantiles(self, columns: Mapping[str, pa.Array], row_count: int) -> Array:
        """Return `EncodedAttributes.quantiles`."""
        encoders = self.get_compared_encoders(ColumnType.NUMBER)
        quantiles = np.empty((row_count, len(encoders)), np.int8)
        for index, encoder in enumerate(encoders):
            quantiles[:, index] = encoder.encode_quantiles(columns[encoder.name])
        return quantiles


@lru_cache(1)
def load_encoding(content: bytes) -> AttributeEncoding:
    """Return `AttributeEncoding.from_bytes(content)`, cached because each batch requests it."""
    return AttributeEncoding.from_bytes(content)


def compute_encoding_key(content: bytes) -> str:
    """Return the `EncodedAttributes.key` of the rows that the serialized encoding produces."""
    return hashlib.sha256(content).hexdigest()


def fit_encoding(graph: Graph) -> tuple[AttributeEncoding, EncodedAttributes] | None:
    """Fit an encoding to the attributes of `graph`, and return it with the encoded attributes.

    Return None if no column can be encoded. The edges of `graph` determine the column weights, so
    it must contain no held-out edge.
    """
    fitted = _fit_column_encoders(graph.attributes)
    if not fitted:
        return None
    rng = np.random.default_rng(0)
    effect_sizes = np.array(
        [_measure_effect_size(graph, matrix, rng) for _, matrix in fitted], np.float32
    )
    is_informative = bool(effect_sizes.any())

    # The vocabulary of a column is stored, so one that identifies nodes needs a non-zero weight.
    is_selected = [
        bool(effect_size)
        or not _identifies_nodes(encoder, graph.attributes[encoder.name], is_informative)
        for effect_size, (encoder, _) in zip(effect_sizes, fitted, strict=True)
    ]
    fitted = list(compress(fitted, is_selected))
    if not fitted:
        return None
    effect_sizes = effect_sizes[is_selected]
    if is_informative:
        weights = np.sqrt(effect_sizes / effect_sizes.max())
    else:
        weights = np.ones_like(effect_sizes)
    order = np.argsort(-weights, kind="stable")
    weights = weights[order]
    encoders = [fitted[index][0] for index in order]
    matrices = [fitted[index][1] for index in order]

    sample_rows = _sample_svd_rows(matrices, weights, rng)
    if not len(sample_rows):
        return None
    samples = [matrix[sample_rows] for matrix in matrices]
    encoders = _add_projections(encoders, samples, weights, is_informative)

    encoding = AttributeEncoding(encoders, _STORED_NEIGHBOR_COUNT)
    encoded = encoding.encode(graph.attributes, "", matrices)
    distinct_count = len({vector.tobytes() for vector in encoded.vectors[sample_rows]})
    if not is_informative or 2 * distinct_count < len(sample_rows):
        encoding = AttributeEncoding(encoders, neighbor_count=0)
    return encoding, attrs.evolve(
        encoded,
        key=compute_encoding_key(encoding.content),
        nearest_neighbors=encoded.nearest_neighbors[:, : encoding.neighbor_count].copy(),
        is_informative=is_informative,
    )


def _fit_column_encoders(columns: Mapping[str, pa.Array]) -> list[tuple[ColumnEncoder, Any]]:
    """Return (encoder, matrix) for each usable column. Integers are numbers and categories."""
    fitted = []
    for name, values in columns.items():
        column_types = [infer_column_type(values)]
        if column_types == [ColumnType.INTEGER]:
            column_types = [ColumnType.NUMBER, ColumnType.CATEGORY]
        for column_type in column_types:
            if column_type.is_used and (result := fit_column_encoder(name, column_type, values)):
                fitted.append(result)
    return fitted


def _identifies_nodes(encoder: ColumnEncoder, values: pa.Array, is_informative: bool) -> bool:
    """Return whether most of `values` are distinct strings, as e-mail or postal addresses are.

    Text and tags are exempt unless `is_informative`, since without an informative column all
    columns contribute to the attribute vector.
    """
    checked_types = [ColumnType.CATEGORY]
    if is_informative:
        checked_types += [ColumnType.TEXT, ColumnType.TAGS]
    if encoder.column_type not in checked_types:
        return False
    return 2 * len(values.unique()) > int(has_value(values).sum())


def _find_nonempty_rows(matrix: Any) -> BoolArray:
    """Return the mask of the rows of a dense or CSR `matrix` that have any entry."""
    is_dense = isinstance(matrix, np.ndarray)
    is_nonempty: BoolArray = matrix.any(1) if is_dense else np.diff(matrix.indptr) > 0
    return is_nonempty


def _measure_effect_size(graph: Graph, matrix: Any, rng: np.random.Generator) -> float:
    """Return how well the cosine of the rows of `matrix` separates close pairs from random pairs.

    This is the absolute value of Cohen's d between the endpoints of random walks and the same
    endpoints shuffled, for walks of one or of two hops, whichever gives more. It is capped at 3
    and reduced by 5 / √(sample size), which covers the sampling error, and is at least 0.
    """
    sources = random_sampling.sample_nodes_by_degree(graph, _SAMPLED_WALK_COUNT, rng)
    has_row = _find_nonempty_rows(matrix)
    targets = sources
    max_effect_size = 0.0
    for _ in range(2):
        targets = random_sampling.sample_neighbors(graph, targets, rng)
        is_usable = has_row[sources] & has_row[targets] & (sources != targets)
        sample_size = min(int(is_usable.sum()), graph.edge_count)
        if sample_size < 10:
            continue
        source_rows = matrix[sources[is_usable]]
        shuffled_targets = rng.permutation(targets[is_usable])
        close_cosines = (source_rows * matrix[targets[is_usable]]).sum(1)
        random_cosines = (source_rows * matrix[shuffled_targets]).sum(1)
        # The cosine of a node with itself is always 1.
        random_cosines = random_cosines[shuffled_targets != sources[is_usable]]
        if not len(random_cosines):
            continue
        pooled_deviation = np.sqrt((close_cosines.var() + random_cosines.var()) / 2 + 1e-6)
        effect_size = abs(close_cosines.mean() - random_cosines.mean()) / pooled_deviation
        max_effect_size = max(max_effect_size, min(float(effect_size), 3.0) - 5 / sample_size**0.5)
    return max_effect_size


def _sample_svd_rows(matrices: list[Any], weights: Float32Array, rng: np.random.Generator) -> Array:
    """Return a sample of the nodes that have an entry in some matrix of non-zero weight."""
    row_masks = [
        _find_nonempty_rows(matrix)
        for matrix, weight in zip(matrices, weights, strict=True)
        if weight
    ]
    nodes = np.flatnonzero(np.any(row_masks, 0))
    if not len(nodes):
        return nodes
    entries_per_row = sum(matrix.size for matrix in matrices) // len(nodes) + 1
    max_rows = min(_MAX_SVD_ROWS, _MAX_SVD_ENTRIES // entries_per_row + _MAX_DIMENSION)
    return random_sampling.subsample(max_rows, nodes, rng)


def _add_projections(
    encoders: list[ColumnEncoder], samples: list[Any], weights: Float32Array, is_informative: bool
) -> list[ColumnEncoder]:
    """Return `encoders` with the arrays `weight`, `axes` and `centre`, fitted to `samples`."""
    projections = _fit_projections(samples, weights)
    completed = []
    for encoder, sample, weight, projection in zip(
        encoders, samples, weights, projections, strict=True
    ):
        center = (sample @ projection).sum(0) / max(int(_find_nonempty_rows(sample).sum()), 1)
        arrays = {
            **encoder.arrays,
            "weight": weight * is_informative,
            "axes": projection,
            "centre": center,
        }
        completed.append(attrs.evolve(encoder, arrays=arrays))
    return completed


def _fit_projections(samples: list[Any], weights: Float32Array) -> list[Float32Array]:
    """Return each column's block of the projection matrix, times the column's weight.

    The projection is onto the leading right singular vectors of the weighted, concatenated
    `samples`, by randomized SVD (Halko, Martinsson and Tropp 2011). It is the identity if they
    have at most `_MAX_DIMENSION` columns. Its width is padded with zeros to a multiple of 32.
    """
    from scipy.sparse import csr_array, hstack

    widths = [sample.shape[1] for sample in samples]
    projection: Array
    if sum(widths) <= _MAX_DIMENSION:
        projection = np.eye(sum(widths), dtype=np.float32)
    else:
        from sklearn.utils.extmath import randomized_svd

        weighted = [
            csr_array(sample) * weight for sample, weight in zip(samples, weights, strict=True)
        ]
        stacked = hstack(weighted, format="csr")
        operand = stacked.toarray() if 8 * stacked.nnz > np.prod(stacked.shape) else stacked
        projection = randomized_svd(operand, _MAX_DIMENSION, n_iter=2, random_state=0)[2].T
    projection = np.pad(projection.astype(np.float32), ((0, 0), (0, -projection.shape[1] % 32)))
    blocks = np.split(projection, np.cumsum(widths)[:-1])
    return [block * weight for block, weight in zip(blocks, weights, strict=True)]


def _build_term_matrix(matrices: list[Any], row_count: int) -> TermMatrix:
    """Concatenate `matrices`, and keep each row's `_MAX_TERMS_PER_NODE` largest weights."""
    from scipy.sparse import csr_array, hstack

    terms: Any = hstack(matrices, format="csr") if matrices else csr_array((row_count, 1))
    row_lengths = np.diff(terms.indptr)
    if row_lengths.max(initial=0) > _MAX_TERMS_PER_NODE:
        row_indices = np.repeat(np.arange(row_count), row_lengths)
        selected = select_top_k_per_source(
            Pairs(row_indices, terms.indices), np.abs(terms.data), _MAX_TERMS_PER_NODE
        )
        coordinates = (row_indices[selected], terms.indices[selected])
        terms = csr_array((terms.data[selected], coordinates), terms.shape)
    terms.sort_indices()
    return TermMatrix.from_matrix(normalize_rows(terms))
