"""Cache entries as DuckDB files, whose table `features` has one typed column per feature."""

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from rpdlc.adapters import duckdb_connection
from rpdlc.domain.compute.arrays import Array, ArrayDict
from rpdlc.domain.compute.columns import build_table, from_numpy, to_numpy
from rpdlc.domain.compute.parallel import split_into_slices

_ROW_GROUP_SIZE = 8192
"""It is small because DuckDB buffers a row group in memory until it is full."""
# The file becomes an entry only when it is renamed, so it needs no write-ahead log.
_ATTACH_OPTIONS = f"RECOVERY_MODE no_wal_writes, ROW_GROUP_SIZE {_ROW_GROUP_SIZE}"


def write_database(
    column_names: Mapping[str, Sequence[str]], ids: pa.Array, path: Path, arrays: ArrayDict
) -> None:
    """Write `arrays`, which have equal row counts, to a new DuckDB file at `path`.

    An array that is a key of `column_names` gets one column per entry of its last axis. Besides
    `features`, the file has the tables `nodes`, which maps node indices to `ids`, and `layout`,
    which holds the dtypes and shapes for `read_database`.
    """
    row_count = len(next(iter(arrays.values())))

    def iterate_batches() -> Iterator[pa.RecordBatch]:
        for rows in split_into_slices(row_count, _ROW_GROUP_SIZE):
            chunk = {name: values[rows] for name, values in arrays.items()}
            columns = _split_into_columns(chunk, column_names)
            arrow_columns = {name: _to_arrow_column(values) for name, values in columns.items()}
            yield from build_table(arrow_columns).to_batches()

    first_batch = next(iterate_batches())
    features = pa.RecordBatchReader.from_batches(first_batch.schema, iterate_batches())
    # DuckDB needs memory for a few row groups, and some blocks for each column.
    memory_limit_mb = 64 + first_batch.num_columns + (4 * first_batch.nbytes + ids.nbytes) // 10**6
    nodes = build_table({"node": from_numpy(np.arange(len(ids), dtype=np.int32)), "id": ids})
    layout = {name: (values.dtype.str, values.shape) for name, values in arrays.items()}
    layout_literal = duckdb_connection.quote_literal(json.dumps([layout, column_names]))
    path_literal = duckdb_connection.quote_literal(str(path))
    with duckdb_connection.connect() as database:
        database.execute(f"ATTACH {path_literal} AS entry ({_ATTACH_OPTIONS})")
        database.execute("SET force_compression = 'uncompressed'; SET threads = 1")
        # Without a limit, DuckDB keeps every written block in memory.
        database.execute(f"SET memory_limit = '{memory_limit_mb}MB'")
        database.from_arrow(features).create("entry.features")
        database.from_arrow(nodes).create("entry.nodes")
        database.execute(f"CREATE TABLE entry.layout AS SELECT {layout_literal}")
        database.execute("CHECKPOINT entry")


def read_database(path: Path) -> ArrayDict:
    """Return the arrays that `write_database` stored. A corrupt file can raise any exception."""
    with duckdb_connection.connect(path, read_only=True) as database:
        # Without a limit, DuckDB keeps every block that it has read in memory.
        database.execute("SET memory_limit = '256MB'")
        layout, column_names = json.loads(database.execute("FROM layout").fetchall()[0][0])
        arrays = {name: np.empty(shape, dtype) for name, (dtype, shape) in layout.items()}
        column_views = _split_into_columns(arrays, column_names).values()
        row_count = 0
        for batch in database.table("features").to_arrow_reader(_ROW_GROUP_SIZE):
            rows = slice(row_count, row_count + len(batch))
            for view, column in zip(column_views, batch.columns, strict=True):
                while pa.types.is_fixed_size_list(column.type):
                    column = column.flatten()
                view[rows] = to_numpy(column).reshape(-1, *view.shape[1:])
            row_count += len(batch)
    for name, values in arrays.items():
        if len(values) != row_count:
            raise ValueError(f"{path}: expected {len(values)} rows of {name}, got {row_count}")
    return arrays


def _split_into_columns(arrays: ArrayDict, column_names: Mapping[str, Sequence[str]]) -> ArrayDict:
    """Return views of `arrays`, with those in `column_names` split along their last axis."""
    columns: ArrayDict = {}
    for array_name, values in arrays.items():
        if names := column_names.get(array_name):
            columns |= {name: values[..., index] for index, name in enumerate(names)}
        else:
            columns[array_name] = values
    return columns


def _to_arrow_column(values: Array) -> pa.Array:
    """Return `values` as a column with one level of fixed-size lists per axis after the first."""
    if values.dtype == np.bool_:
        return from_numpy(values.view(np.uint8)).cast(pa.bool_())
    column = from_numpy(values.astype(np.float32) if values.dtype == np.float16 else values)
    for size in reversed(values.shape[1:]):
        column = pa.FixedSizeListArray.from_arrays(column, size)
    return column
