"""Normalization of Arrow columns to the types that the readers' kernels support."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rpdlc.adapters.tabular import cells
from rpdlc.domain.compute.columns import (
    Column,
    get_chunks,
    split_by_size,
    split_large_text,
    to_float64,
)


def normalize_table(table: pa.Table) -> pa.Table:
    """Return `table` with `normalize_column` applied to each column."""
    columns = [normalize_column(column) for column in table.columns]
    if [column.type for column in columns] == table.schema.types:
        return table
    return pa.Table.from_arrays(columns, table.column_names)


def normalize_column(column: Column) -> Column:
    """Return `column` with its text as `string`, in chunks that each decode to under 2 GB.

    pandas exports text as one `large_string` chunk, and Polars as `string_view`. The result's type
    depends on the input's type alone, so all batches of a file have one schema.
    """
    if pa.types.is_run_end_encoded(column.type):
        column = pc.run_end_decode(column)
    data_type = _normalize_type(column.type)
    if data_type == column.type:
        return column
    chunks = (part for chunk in get_chunks(column) for part in _convert_chunk(chunk, data_type))
    return pa.chunked_array([*chunks], data_type)


def _normalize_type(data_type: pa.DataType) -> pa.DataType:
    if pa.types.is_large_string(data_type) or pa.types.is_string_view(data_type):
        return pa.string()
    if pa.types.is_dictionary(data_type):
        value_type = data_type.value_type
        if pa.types.is_primitive(value_type) or pa.types.is_decimal(value_type):
            return data_type
        return pa.dictionary(data_type.index_type, pa.string(), data_type.ordered)
    if pa.types.is_large_list(data_type) and pa.types.is_dictionary(data_type.value_type):
        return pa.large_list(_normalize_type(data_type.value_type))
    return data_type


def _convert_chunk(chunk: pa.Array, data_type: pa.DataType) -> Iterator[pa.Array]:
    if data_type == pa.string():
        yield from split_large_text(chunk.cast(pa.large_string()))
    elif pa.types.is_dictionary(data_type):
        values = cells.as_text(chunk.dictionary)
        encoded = pa.DictionaryArray.from_arrays(chunk.indices, values, ordered=data_type.ordered)
        lengths = np.nan_to_num(to_float64(pc.binary_length(values).take(chunk.indices)))
        for start, stop in split_by_size(np.append(0, np.cumsum(lengths))):
            yield encoded[start:stop]
    else:
        yield chunk.cast(data_type)
