"""Encoded node attributes: the numeric arrays that a version reads, with a row for each node."""

import hashlib
from functools import cached_property
from typing import Any, NamedTuple

import attrs
import numpy as np

from rpdlc.domain.compute.arrays import Array, BoolArray, Float32Array, Int64Array

VECTOR_NORM = 127
"""The L2 norm of a quantized vector. Its entries are int8, so dot products are exact and fast."""
QUANTILE_COUNT = 32
"""A numeric value is encoded as one of this many quantile bins."""
MISSING = -1
"""The sentinel for a missing category code, quantile bin or nearest neighbor."""

_ROW_ARRAY_FIELDS = (
    "has_attributes", "vectors", "codes", "quantiles", "nearest_neighbors", "was_searched",
)  # fmt: skip


class TermMatrix(NamedTuple):
    """The quantized TF-IDF weights of each node's terms, as CSR rows of norm `VECTOR_NORM`."""

    indptr: Int64Array
    entries: Array
    """Each is an int32: the term's index in the upper 24 bits, its int8 weight in the lower 8."""

    @classmethod
    def from_matrix(cls, matrix: Any) -> TermMatrix:
        """Quantize and pack a CSR `matrix` whose rows have unit norm."""
        weights = np.rint(matrix.data * VECTOR_NORM).astype(np.int8).view(np.uint8)
        return cls(matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32) << 8 | weights)

    def to_matrix(self, width: int) -> Any:
        """Return a CSR matrix with `width` columns. This is the inverse of `from_matrix`."""
        from scipy.sparse import csr_array

        weights = self.entries.astype(np.int8) / np.float32(VECTOR_NORM)
        return csr_array((weights, self.entries >> 8, self.indptr), (len(self.indptr) - 1, width))


@attrs.frozen(eq=False)
class EncodedAttributes:
    """The output of an `AttributeEncoding` for each node, and the node's nearest neighbors."""

    key: str
    """The SHA-256 of the serialized encoding."""
    has_attributes: BoolArray
    """Whether each node has a value in any encoded column."""
    vectors: Array
    """[node, dimension]: the int8 attribute vector, of norm `VECTOR_NORM` or 0."""
    codes: Array
    """[node, categorical column]: a category code that is unique across columns, or `MISSING`."""
    quantiles: Array
    """[node, numeric column]: a bin below `QUANTILE_COUNT`, or `MISSING`."""
    terms: TermMatrix
    nearest_neighbors: Array
    """[node, rank]: the nearest neighbors by attributes, nearest first, padded with `MISSING`."""
    was_searched: BoolArray
    """Whether each node was a candidate in the last full search for `nearest_neighbors`."""
    encoding: bytes = b""
    """The serialized encoding, once `apply_attribute_encoding` has bound the rows to a version."""
    is_informative: bool = True
    """False in training if no column predicts edges. The model then has no attribute features."""

    def __len__(self) -> int:
        return len(self.has_attributes)

    @cached_property
    def term_count(self) -> int:
        """One more than the largest term index in `terms`."""
        return (int(self.terms.entries.max(initial=0)) >> 8) + 1

    @cached_property
    def digest(self) -> str:
        """The SHA-256 of `key` and of all arrays."""
        digest = hashlib.sha256(self.key.encode())
        for array in (*self.get_row_arrays().values(), *self.terms):
            digest.update(array.ravel().data)
        return digest.hexdigest()

    def get_row_arrays(self) -> dict[str, Any]:
        """Return, by field name, the arrays that have a row of fixed size for each node."""
        return {name: getattr(self, name) for name in _ROW_ARRAY_FIELDS}

    def take(self, nodes: Array) -> EncodedAttributes:
        """Return the rows `nodes`. The node indices in `nearest_neighbors` are not remapped."""
        terms = TermMatrix.from_matrix(self.terms.to_matrix(self.term_count)[nodes])
        arrays = {name: array[nodes] for name, array in self.get_row_arrays().items()}
        return EncodedAttributes(self.key, terms=terms, **arrays)

    def concatenate(self, other: EncodedAttributes) -> EncodedAttributes:
        """Return these rows followed by the rows of `other`."""
        indptr = np.append(self.terms.indptr, self.terms.indptr[-1] + other.terms.indptr[1:])
        entries = np.concatenate([self.terms.entries, other.terms.entries])
        other_arrays = other.get_row_arrays()
        arrays: dict[str, Any] = {
            name: np.concatenate([array, other_arrays[name]])
            for name, array in self.get_row_arrays().items()
        }
        return EncodedAttributes(self.key, terms=TermMatrix(indptr, entries), **arrays)

    def pad_to(self, node_count: int) -> EncodedAttributes:
        """Append copies of random rows until there are `node_count`.

        The added rows are for synthetic nodes, which their attributes then do not identify.
        """
        added_count = node_count - len(self)
        if added_count == 0:
            return self
        copied_nodes = np.random.default_rng(added_count).integers(len(self), size=added_count)
        return self.concatenate(self.take(copied_nodes))


def quantize_vectors(vectors: Float32Array) -> Array:
    """Return each row scaled to `VECTOR_NORM` as int8. A row of norm up to 1e-5 becomes zeros."""
    norms = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    scales = np.where(norms > 1e-5, VECTOR_NORM / np.maximum(norms, 1e-5), 0).astype(np.float32)
    quantized: Array = np.rint(vectors * scales[:, None]).astype(np.int8)
    return quantized
