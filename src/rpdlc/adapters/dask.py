"""Resumable Dask jobs, which write one Parquet file per part to an output directory."""

import json
import pkgutil
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import attrs
import pyarrow as pa
import pyarrow.parquet as pq

from rpdlc.adapters.files.atomic import PARTIAL_SUFFIX, replace_atomically, write_atomically
from rpdlc.adapters.files.urls import require_local_path
from rpdlc.adapters.tabular.parquet import Fragment, list_parquet_fragments, open_parquet
from rpdlc.domain.errors import InputError, MissingExtraError, RpdlcError
from rpdlc.domain.ports import Progress

try:
    import distributed
except ImportError as error:
    raise MissingExtraError("`scheduler`", "dask") from error

_JOB_FILE = "_job.json"
_SUCCESS_FILE = "_SUCCESS"
_COUNTS_METADATA_KEY = b"rpdlc.counts"


@attrs.frozen
class InputPart:
    """Consecutive row groups of one Parquet file."""

    fragment: Fragment
    row_groups: tuple[int, ...]

    @property
    def path(self) -> Path:
        """The path of the Parquet file."""
        return self.fragment.path

    def get_file_signature(self) -> tuple[int, int]:
        """Return the file's size and modification time, which detect a changed input."""
        file_stat = self.path.stat()
        return file_stat.st_size, file_stat.st_mtime_ns

    def read(self) -> pa.Table:
        """Return the rows of `row_groups`, with the fragment's partition columns."""
        with open_parquet(self.path, str(self.path)) as file:
            return self.fragment.add_partition_columns(file.read_row_groups(self.row_groups))


PartFunction = Callable[[Any, Any], tuple[pa.Table, Counter[str]]]
"""Maps the job's shared input and one part to the part's output rows and summary counts."""
MergeFunction = Callable[[Iterable[pa.Table]], pa.Table]
"""Reduces the output rows of all parts to one table."""


@attrs.frozen
class Cluster:
    """A Dask scheduler's address, and the directory that a job's parts are written to."""

    scheduler: str
    output_directory: Path
    progress: Progress

    @staticmethod
    def split_input(location: Path, target_row_count: int) -> list[InputPart]:
        """Split a Parquet file or dataset into parts of about `target_row_count` rows.

        A part consists of complete row groups of one file. An empty file gives one empty part.
        """
        require_local_path(location, "use a path that all machines share")
        parts = []
        for fragment in list_parquet_fragments(location.absolute(), f"{location}, for a cluster,"):
            with open_parquet(fragment.path, str(fragment.path)) as file:
                row_groups: list[int] = []
                row_count = 0
                for row_group in range(file.num_row_groups):
                    row_groups.append(row_group)
                    row_count += file.metadata.row_group(row_group).num_rows
                    if row_count >= target_row_count:
                        parts.append(InputPart(fragment, tuple(row_groups)))
                        row_groups = []
                        row_count = 0
                if row_groups or not file.num_row_groups:
                    parts.append(InputPart(fragment, tuple(row_groups)))
        return parts

    def run(
        self,
        identity: Mapping[str, object],
        process_part: PartFunction,
        shared_input: object,
        parts: Sequence[Any],
        merge: MergeFunction | None = None,
    ) -> Counter[str]:
        """Write `part-N.parquet` for each part that lacks one, and return all parts' total counts.

        Workers call `process_part(shared_input, part)`. `identity` describes the job: only a run
        with an equal one can resume in `output_directory`. With `merge`, the parts' file names
        start with an underscore, which Parquet readers skip, and its result is the only part.
        """
        prefix = "_part" if merge else "part"
        paths = [
            self.output_directory / f"{prefix}-{index:06}.parquet" for index in range(len(parts))
        ]
        with _connect_client(self.scheduler) as client:
            _require_package(client, self.scheduler)
            _claim_directory(self.output_directory, {**identity, "parts": len(parts)})
            # Unlike scattered data, a task's result can be recomputed if its worker dies.
            shared_future = client.submit(_return_argument, shared_input)
            futures = [
                client.submit(_write_part, process_part, shared_future, part, path, pure=False)
                for part, path in zip(parts, paths, strict=True)
                if not path.exists()
            ]
            self._wait_for_parts(client, futures, len(parts))
        # Workers that died leave temporary files.
        for temporary_path in self.output_directory.glob(f".*{PARTIAL_SUFFIX}"):
            with suppress(OSError):  # Windows cannot delete a file that a worker still has open
                temporary_path.unlink()
        if merge:
            merged_path = self.output_directory / "part-000000.parquet"
            with replace_atomically(merged_path) as temporary_path:
                pq.write_table(merge(pq.ParquetFile(path).read() for path in paths), temporary_path)
        return sum(map(_read_counts, paths), Counter())

    def mark_done(self) -> None:
        """Write the `_SUCCESS` marker to `output_directory`."""
        write_atomically(self.output_directory / _SUCCESS_FILE, b"")

    def _wait_for_parts(
        self, client: distributed.Client, futures: Sequence[Any], part_count: int
    ) -> None:
        """Wait for `futures` and report progress. The other parts were done by an earlier run."""
        done_count = part_count - len(futures)
        self.progress("Parts", done_count, part_count)
        try:
            for future in distributed.as_completed(futures, loop=client.loop):
                future.result()
                done_count += 1
                self.progress("Parts", done_count, part_count)
        except (distributed.KilledWorker, distributed.CancelledError) as error:
            raise RpdlcError(
                f"the cluster lost the job ({type(error).__name__}): run it again to resume"
            ) from error


def _connect_client(address: str) -> distributed.Client:
    try:
        return distributed.Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise RpdlcError(f"no Dask scheduler answers at {address}: check the address") from error


def _require_package(client: distributed.Client, address: str) -> None:
    """Raise `RpdlcError` unless the scheduler and the workers, which unpickle tasks, have rpdlc."""
    # A standard library function, which a process without rpdlc can unpickle.
    probe = (pkgutil.resolve_name, "rpdlc:__name__")
    hint = "install the same release of rpdlc on the scheduler and on every worker"
    try:
        client.run_on_scheduler(*probe)
    except ImportError as error:
        raise RpdlcError(f"the Dask scheduler at {address} cannot import rpdlc: {hint}") from error
    for worker, result in client.run(*probe, on_error="return").items():
        if isinstance(result, ImportError):
            raise RpdlcError(f"the Dask worker at {worker} cannot import rpdlc: {hint}")


def _claim_directory(directory: Path, identity: Mapping[str, object]) -> None:
    """Record `identity` in an empty `directory`, or check that it equals the recorded one."""
    job_path = directory / _JOB_FILE
    content = json.dumps(identity, indent=1, sort_keys=True, default=str).encode()
    if job_path.exists() and job_path.read_bytes() == content:
        (directory / _SUCCESS_FILE).unlink(missing_ok=True)
    elif directory.is_file() or any(directory.glob("[!.]*")):
        raise InputError(f"{directory} holds something other than this job: name a new folder")
    else:
        write_atomically(job_path, content)


def _return_argument(value: object) -> object:
    return value


def _write_part(process_part: PartFunction, shared_input: object, part: object, path: Path) -> None:
    """Process `part` and write it to `path`. It is idempotent, since Dask may run a task twice."""
    if not (path.parent / _JOB_FILE).exists():
        raise InputError(
            f"a worker cannot see {path.parent}: name a folder that all machines share"
        )
    table, counts = process_part(shared_input, part)
    with (
        replace_atomically(path) as temporary_path,
        pq.ParquetWriter(temporary_path, table.schema, use_dictionary=["status"]) as writer,
    ):
        writer.write_table(table)
        writer.add_key_value_metadata({_COUNTS_METADATA_KEY: json.dumps(counts)})


def _read_counts(path: Path) -> Counter[str]:
    return Counter(json.loads(pq.read_metadata(path).metadata[_COUNTS_METADATA_KEY]))
