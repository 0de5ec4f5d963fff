"""An LRU cache in a directory. Entries are immutable and renamed atomically, so it has no lock."""

import contextlib
import hashlib
import json
import logging
import os
import re
import shutil
import threading
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import attrs

from rpdlc.adapters.cache import mapped
from rpdlc.adapters.files.atomic import create_temporary_sibling
from rpdlc.domain.compute.arrays import ArrayDict
from rpdlc.domain.compute.source_digest import compute_source_digest

if TYPE_CHECKING:
    from rpdlc.domain.graph.ids import NodeIds

DEFAULT_MAX_BYTES = 2 * 10**9
_CACHE_FILE_PATTERN = re.compile(r"[0-9a-f]{40}\.(duckdb|arrays|npy)|\.[0-9a-f-]{16,}\.partial")
"""The names of entries and their temporary files. No other file is ever deleted."""
_writer_threads: dict[Path, threading.Thread] = {}


@attrs.frozen
class CacheInfo:
    """The cache's directory, entry count, size and size limit.

    The field names are the JSON keys of `rpdlc cache info`.
    """

    folder: Path
    entries: int
    bytes: int
    cap: int


@attrs.frozen
class FileCache:
    """A `Cache` that stores features as DuckDB files, and per-graph tables as mapped arrays."""

    directory: Path
    max_bytes: int = DEFAULT_MAX_BYTES
    keeps_oversized: bool = False
    """Whether to keep, beyond `max_bytes`, the most recent entry that exceeds it by itself."""

    def load_or_compute_features(
        self,
        key: Mapping[str, object],
        columns: Mapping[str, Sequence[str]],
        ids: NodeIds,
        compute: Callable[[], ArrayDict],
    ) -> ArrayDict:
        """Return the arrays for `key`. On a miss, call `compute` and store a DuckDB file."""
        # DuckDB is slow to import, and `load_or_compute_tables` does not need it.
        from rpdlc.adapters.cache import database

        path = self._get_entry_path(key, ".duckdb")
        write = partial(database.write_database, columns, ids.text)
        return self._load_or_compute(path, compute, database.read_database, write)

    def load_or_compute_tables(
        self, key: Mapping[str, object], compute: Callable[[], ArrayDict]
    ) -> ArrayDict:
        """Return the memory-mapped arrays for `key`. On a miss, call `compute` and store them."""
        path = self._get_entry_path(key, ".arrays")
        return self._load_or_compute(
            path, compute, mapped.read_mapped_arrays, mapped.write_mapped_arrays
        )

    def get_info(self) -> CacheInfo:
        """Return the cache's usage, after this process's pending writes have finished."""
        wait_for_writes()
        file_stats = self._stat_files()
        total_bytes = sum(file_stat.st_size for file_stat in file_stats.values())
        return CacheInfo(self.directory, len(file_stats), total_bytes, self.max_bytes)

    def clear(self) -> int:
        """Delete all entries that are not in use, and return the count of those that are."""
        wait_for_writes()
        return sum(not _delete_unless_in_use(path) for path in self._stat_files())

    def _get_entry_path(self, key: Mapping[str, object], suffix: str) -> Path:
        # Another release may compute other arrays, or name their fields differently.
        serialized_key = json.dumps([compute_source_digest(), key], sort_keys=True)
        return self.directory / (hashlib.sha256(serialized_key.encode()).hexdigest()[:40] + suffix)

    def _load_or_compute(
        self,
        path: Path,
        compute: Callable[[], ArrayDict],
        read: Callable[[Path], ArrayDict],
        write: Callable[[Path, ArrayDict], None],
    ) -> ArrayDict:
        wait_for_writes(path)
        # A corrupt entry can raise any exception, and every one is handled as a cache miss.
        with contextlib.suppress(Exception):
            with contextlib.suppress(PermissionError):
                os.utime(path)  # eviction orders entries by modification time
            return read(path)
        arrays = compute()

        def store_entry() -> None:
            with contextlib.suppress(Exception), create_temporary_sibling(path) as temporary_path:
                write(temporary_path, arrays)
                temporary_path.replace(path)
                self._evict_entries()

        if self._can_store(sum(values.nbytes for values in arrays.values())):
            # The write overlaps with training, which leaves a core idle.
            writer_thread = threading.Thread(target=store_entry)
            writer_thread.start()
            _writer_threads[path] = writer_thread
        return arrays

    def _can_store(self, byte_count: int) -> bool:
        """Return whether an entry fits. Warn if it is too large, since each run recomputes it."""
        try:
            self.directory.mkdir(parents=True, exist_ok=True)
            if byte_count <= self.max_bytes:
                return True
            if self.keeps_oversized and 2 * byte_count <= shutil.disk_usage(self.directory).free:
                return True
        except OSError:
            return False
        if self.max_bytes:
            hint = "free some disk space" if self.keeps_oversized else "raise RPDLC_CACHE_MB"
            logging.getLogger("rpdlc").warning(
                "%s MB do not fit the cache, so every run computes them again: %s",
                f"{byte_count / 1e6:,.0f}",
                hint,
            )
        return False

    def _stat_files(self) -> dict[Path, os.stat_result]:
        file_stats = {}
        for path in self.directory.glob("*"):
            if _CACHE_FILE_PATTERN.fullmatch(path.name):
                with contextlib.suppress(FileNotFoundError):
                    file_stats[path] = path.stat()
        return file_stats

    def _evict_entries(self) -> None:
        """Delete the least recently used entries that exceed `max_bytes`."""
        max_oversized_count = 1 if self.keeps_oversized else 0
        oversized_count = 0
        total_bytes = 0
        newest_first = sorted(self._stat_files().items(), key=lambda item: -item[1].st_mtime)
        for path, file_stat in newest_first:
            if path.name.startswith("."):  # a temporary file, which may still be written
                continue
            if file_stat.st_size > self.max_bytes:
                oversized_count += 1
                should_evict = oversized_count > max_oversized_count
            else:
                total_bytes += file_stat.st_size
                should_evict = total_bytes > self.max_bytes
            if should_evict:
                _delete_unless_in_use(path)


def _delete_unless_in_use(path: Path) -> bool:
    """Delete an entry. Return False if a process has it mapped or open, which Windows protects."""
    try:
        path.unlink(missing_ok=True)
    except PermissionError:
        if not os.access(path.parent, os.W_OK):
            raise
        return False
    return True


def wait_for_writes(entry_path: Path | None = None) -> None:
    """Wait for this process's pending write to `entry_path`, or by default for all of them."""
    for path, writer_thread in _writer_threads.copy().items():
        if entry_path in (None, path) or not writer_thread.is_alive():
            writer_thread.join()
            _writer_threads.pop(path, None)
