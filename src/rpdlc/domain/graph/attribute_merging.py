"""Updating an attribute column with the non-null values of another."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rpdlc.domain.compute.columns import from_numpy, to_numpy
from rpdlc.domain.errors import InputError
from rpdlc.domain.graph.attribute_columns import build_vector_column, has_value, is_text, to_matrix

_MIN_VECTOR_LENGTH = 32
"""Shorter lists of integers are converted to tags when they update a string column."""


def overlay_column(name: str, base: pa.Array, update: pa.Array) -> pa.Array:
    """Return the values of `update`, and those of `base` where `update` is null.

    The result has the type of `base`. Raises `InputError`, which cites the attribute's `name`, if
    `update` cannot be cast to that type.
    """
    is_updated = to_numpy(update.is_valid())
    if update.type != base.type:
        update = _cast_to_base_type(name, base, update)
    new_values = update.take(from_numpy(np.flatnonzero(is_updated)))
    rows = np.arange(len(base))
    rows[is_updated] = len(base) + np.arange(len(new_values))
    return pa.concat_arrays([base, new_values]).take(from_numpy(rows))


def _cast_to_base_type(name: str, base: pa.Array, update: pa.Array) -> pa.Array:
    """Cast `update` to the type of `base`.

    The values decide whether vectors are stored sparse, so two tables may differ in that.
    """
    from scipy.sparse import csr_array

    if not has_value(update).any():
        return pa.nulls(len(update), base.type)
    if is_text(base) and pa.types.is_fixed_size_list(update.type):
        # Lists of integer codes were read as vectors if they all happen to have the same length.
        if update.type.list_size < _MIN_VECTOR_LENGTH and not (to_matrix(update) % 1).any():
            codes = update.cast(pa.list_(pa.int64())).cast(pa.list_(pa.string()))
            return pc.binary_join(codes, "; ")
    elif not is_text(base) and not is_text(update):
        matrix = to_matrix(update)
        if pa.types.is_map(base.type):
            return build_vector_column(csr_array(matrix), has_value(update))
        if pa.types.is_map(update.type) and matrix.shape[1] <= base.type.list_size:
            matrix.resize((len(update), base.type.list_size))
            return pa.FixedSizeListArray.from_arrays(
                from_numpy(matrix.toarray()), type=base.type, mask=update.is_null()
            )
    raise InputError(
        f"the attribute {name!r} holds {_describe_type(base)}, "
        f"and is given {_describe_type(update)}"
    )


def _describe_type(values: pa.Array) -> str:
    if is_text(values):
        return "text or single numbers"
    is_sparse = pa.types.is_map(values.type)
    return "sparse vectors" if is_sparse else f"vectors of {values.type.list_size} numbers"
