"""Zero-copy conversions between numpy and Arrow.

pyarrow's converters import pandas if it is installed, which takes longer than scoring a small file.
"""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rpdlc.domain.compute.arrays import Array, BoolArray, Float64Array
from rpdlc.domain.errors import require_within_limit

type Column = pa.Array | pa.ChunkedArray

MAX_TEXT_BYTES = 2**31 - 1
"""The capacity of one `string` array, whose offsets are int32."""
_CHUNK_BYTES = 2**28
"""The chunk size of a split text column, with headroom for kernels that lengthen the values."""


def get_chunks(column: Column) -> list[pa.Array]:
    """Return the chunks of a chunked array, or a plain array as the only chunk."""
    return list(column.chunks) if isinstance(column, pa.ChunkedArray) else [column]


def take_arrow_rows(data: pa.Table | Column, indices: Array) -> pa.Table | Column:
    """Return the rows of `data` at the ascending `indices`, taken from each chunk separately.

    Arrow's `take` concatenates the chunks first, which fails past `MAX_TEXT_BYTES`.
    """
    if isinstance(data, pa.Table):
        columns = [take_arrow_rows(column, indices) for column in data.columns]
        return pa.Table.from_arrays(columns, schema=data.schema)
    if isinstance(data, pa.Array):
        return data.take(from_numpy(indices))
    chunk_starts = np.cumsum([0, *map(len, data.chunks)])
    bounds = np.searchsorted(indices, chunk_starts)
    chunks = [
        chunk.take(from_numpy(indices[bounds[index] : bounds[index + 1]] - chunk_starts[index]))
        for index, chunk in enumerate(data.chunks)
    ]
    return pa.chunked_array(chunks, data.type)


def to_numpy(column: Column) -> Array:
    """Convert a numeric or boolean `column` without nulls to a writable array."""
    if isinstance(column, pa.ChunkedArray):
        column = pa.concat_arrays([pa.nulls(0, column.type), *column.chunks])
    if pa.types.is_boolean(column.type):
        return to_numpy(column.cast(pa.uint8())).view(np.bool_)
    values = np.from_dlpack(column)
    return values if values.flags.writeable else values.copy()


def from_numpy(values: Array, is_valid: BoolArray | None = None) -> pa.Array:
    """Convert numeric `values`, flattened, to an array that is null where `is_valid` is false."""
    validity = None if is_valid is None else pa.py_buffer(np.packbits(is_valid, bitorder="little"))
    data = pa.py_buffer(np.ascontiguousarray(values))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), values.size, [validity, data])


def build_nullable_column(values: Array) -> pa.Array:
    """Convert float `values` to an Arrow array in which NaN becomes null."""
    return from_numpy(values, ~np.isnan(values))


def build_text_column(strings: Sequence[str]) -> pa.Array:
    """Return a `string` array, or a chunked one if `strings` exceed `MAX_TEXT_BYTES`."""
    encoded = [string.encode(errors="backslashreplace") for string in strings]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int64)
    data = pa.py_buffer(b"".join(encoded))
    if offsets[-1] <= MAX_TEXT_BYTES:
        return _build_text_array(offsets, data)
    return pa.chunked_array(
        _build_text_array(offsets[start : stop + 1], data) for start, stop in split_by_size(offsets)
    )


def split_large_text(array: pa.Array) -> Iterator[pa.Array]:
    """Yield a `large_string` array as `string` arrays that share its data buffer.

    Arrow's cast fails for any slice whose bytes start past `MAX_TEXT_BYTES`.
    """
    if not len(array):
        return
    _, offset_buffer, data = array.buffers()
    offsets = np.frombuffer(offset_buffer, np.int64, len(array) + 1, 8 * array.offset)
    for start, stop in split_by_size(offsets):
        validity = array[start:stop].is_valid().buffers()[1] if array.null_count else None
        yield _build_text_array(offsets[start : stop + 1], data or pa.py_buffer(b""), validity)


def split_by_size(offsets: Array) -> Iterator[tuple[int, int]]:
    """Yield (start, stop) row ranges of at most `_CHUNK_BYTES`, or of one longer row."""
    start = 0
    while start < len(offsets) - 1:
        stop = int(np.searchsorted(offsets, offsets[start] + _CHUNK_BYTES, "right")) - 1
        stop = max(stop, start + 1)
        yield start, stop
        start = stop


def _build_text_array(
    offsets: Array, data: pa.Buffer, validity: pa.Buffer | None = None
) -> pa.Array:
    start, stop = int(offsets[0]), int(offsets[-1])
    require_within_limit(stop - start, MAX_TEXT_BYTES, "bytes in one text value")
    buffers = [validity, pa.py_buffer((offsets - start).astype(np.int32)), data[start:stop]]
    return pa.Array.from_buffers(pa.string(), len(offsets) - 1, buffers)


def build_table(columns: Mapping[str, Column]) -> pa.Table:
    """Return a table of `columns`, keyed by column name."""
    return pa.Table.from_arrays(list(columns.values()), list(columns))


def build_text_scalar(text: str) -> pa.Scalar:
    """Return `text` as a `string` scalar."""
    return build_text_column([text])[0]


def to_float64(column: Column) -> Float64Array:
    """Convert a numeric `column` to float64, with NaN for each null."""
    nan_scalar = from_numpy(np.array([np.nan]))[0]
    return to_numpy(pc.coalesce(column.cast(pa.float64(), safe=False), nan_scalar))
