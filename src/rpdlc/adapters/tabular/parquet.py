"""A `Table` over a Parquet file, or over a directory of Parquet files."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import unquote

import attrs
import pyarrow as pa
import pyarrow.parquet as pq

from rpdlc.adapters.files.source import Source
from rpdlc.adapters.tabular import cells
from rpdlc.adapters.tabular.arrow_types import normalize_column
from rpdlc.adapters.tabular.table import Table, build_typed_table
from rpdlc.domain.compute.columns import build_text_scalar
from rpdlc.domain.errors import InputError

_METADATA_GLOB_BY_TABLE_FORMAT = {
    "Delta": "_delta_log",
    "Iceberg": "metadata/*.metadata.json*",
    "Hudi": ".hoodie",
}


@attrs.frozen
class Fragment:
    """One file of a Parquet dataset."""

    path: Path
    partition: Mapping[str, str]
    """The file's Hive partition values by column, from directory names such as year=2024."""
    schema: pa.Schema
    """The schema of the entire dataset, including the partition columns."""

    def add_partition_columns(self, rows: pa.Table) -> pa.Table:
        """Return `rows` of this file with the columns and types of `schema`."""

        def build_column(field: pa.Field) -> pa.ChunkedArray:
            if field.name not in rows.column_names:
                return pa.repeat(build_text_scalar(self.partition.get(field.name, "")), len(rows))
            column = rows[field.name]
            if column.type == field.type:
                return column
            return cells.as_ids(normalize_column(column), lambda _: str(self.path))

        rows = rows.replace_schema_metadata()
        if rows.schema == self.schema:
            return rows
        columns = [build_column(field) for field in self.schema]
        return pa.Table.from_arrays(columns, schema=self.schema)


def _list_data_files(path: Path) -> list[Path]:
    """Return the data files at `path` in natural order, with part.2 before part.10."""
    if not path.is_dir():
        return [path]
    files = [file for file in path.rglob("*") if _is_data_file(file, path)]
    if not files:
        raise InputError(f"{path} is a directory with no Parquet files: name a file")
    _reject_table_formats(path, files)
    return sorted(
        files, key=lambda file: re.sub(r"\d+", lambda match: match[0].zfill(20), str(file))
    )


def _is_data_file(file: Path, root: Path) -> bool:
    """Return whether `file` is Parquet, and not hidden or temporary output below `root`."""
    is_hidden = any(re.match(r"\.|_[^=]*$", part) for part in file.relative_to(root).parts)
    if is_hidden or not file.is_file():
        return False
    if file.suffix:
        return file.suffix.lower() in (".parquet", ".parq", ".pq")
    return Source(file.name, file, root).starts_with(b"PAR1")  # Hive writes no suffix


def _reject_table_formats(path: Path, files: list[Path]) -> None:
    """Raise `InputError` if one of `files` is inside a Delta, Iceberg or Hudi table."""
    for directory in {parent for file in files for parent in file.absolute().parents}:
        for table_format, metadata_glob in _METADATA_GLOB_BY_TABLE_FORMAT.items():
            if any(directory.glob(metadata_glob)):
                raise InputError(
                    f"{path} belongs to a table in {table_format} format, whose files hold deleted "
                    "rows too: export the table as plain Parquet"
                )


@contextmanager
def open_parquet(path: Path, name: str) -> Iterator[pq.ParquetFile]:
    """Open a Parquet file. A read error inside the context becomes an `InputError` about `name`."""
    try:
        with pa.OSFile(str(path)) as handle, pq.ParquetFile(handle) as file:
            yield file
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise InputError(f"{name} is not readable Parquet: {error}") from error


def list_parquet_fragments(path: Path, name: str) -> list[Fragment]:
    """Return the files of the dataset at `path`. A column with inconsistent types becomes text."""
    files = _list_data_files(path)
    schemas = []
    for file in files:
        with open_parquet(file, str(file) if path.is_dir() else name) as parquet_file:
            schemas.append(parquet_file.schema_arrow)
        if sorted(schemas[-1].names) != sorted(schemas[0].names):
            raise InputError(f"{file} has other columns than {files[0]}")
    if not path.is_dir():
        return [Fragment(path, {}, schemas[0].remove_metadata())]
    if len(set(schemas[0].names)) < len(schemas[0]):
        raise InputError(f"{files[0]} has duplicate column names: {schemas[0].names[:12]}")
    partitions = _parse_partitions(path, files)
    dataset_schema = _merge_schemas(schemas, partitions)
    return [
        Fragment(file, partition, dataset_schema)
        for file, partition in zip(files, partitions, strict=True)
    ]


def _merge_schemas(schemas: list[pa.Schema], partitions: list[dict[str, str]]) -> pa.Schema:
    """Return the files' columns, followed by a string column for each other partition key."""
    column_types = {}
    for name in schemas[0].names:
        types = {schema.field(name).type for schema in schemas}
        column_types[name] = types.pop() if len(types) == 1 else pa.string()
    for partition in partitions:
        for key in partition:
            column_types.setdefault(key, pa.string())
    return pa.schema(list(column_types.items()))


def _parse_partitions(root: Path, files: list[Path]) -> list[dict[str, str]]:
    """Return the Hive partition values of each file as strings, so that 007 stays 007."""
    directory_names = (part for file in files for part in file.relative_to(root).parts[:-1])
    keys = dict.fromkeys(unquote(name.partition("=")[0]) for name in directory_names if "=" in name)
    if not keys:  # avoid pyarrow.dataset, which imports pandas
        return [{} for _ in files]
    import pyarrow.dataset as ds

    schema = pa.schema([(key, pa.string()) for key in keys])
    dataset = ds.dataset(
        [file.absolute().as_posix() for file in files],
        schema,
        partitioning=ds.partitioning(schema, flavor="hive"),
        partition_base_dir=root.absolute().as_posix(),
    )
    partitions = (
        ds.get_partition_keys(fragment.partition_expression) for fragment in dataset.get_fragments()
    )
    return [{key: partition.get(key) or "" for key in keys} for partition in partitions]


def read_parquet_table(source: Source) -> Table:
    """Return the table in `source`, which is a Parquet file or a directory of them."""
    fragments = list_parquet_fragments(source.path, source.name)

    def iterate_chunks(row_count: int) -> Iterator[pa.Table]:
        for fragment in fragments:
            with open_parquet(fragment.path, source.name) as file:
                for batch in file.iter_batches(row_count):
                    batch.validate(full=True)
                    yield fragment.add_partition_columns(pa.Table.from_batches([batch]))

    return build_typed_table(source.name, fragments[0].schema, iterate_chunks)
