"""The file cache and its two entry formats."""

import io
import subprocess
import sys
from types import SimpleNamespace

import attrs
import numpy as np
import pyarrow as pa
import pytest

from rpdlc import wiring
from rpdlc.adapters.cache import database, file_cache, mapped
from rpdlc.adapters.cache.file_cache import FileCache, wait_for_writes
from rpdlc.domain.compute.arrays import build_record_dtype
from rpdlc.domain.compute.columns import build_text_column
from rpdlc.domain.features.extractor import FEATURE_GROUPS
from rpdlc.domain.graph.ids import NodeIds

ARRAYS = {
    "float32": np.arange(600_000, dtype=np.float32).reshape(-1, 2, 3),
    "float16": np.ones((100_000, 2, 8, 2), np.float16),
    "bool": np.arange(100_000) % 3 == 0,
}
COLUMN_NAMES = {"float32": ["cn", "aa", "ra"], "float16": ["present", "mutual"]}


class CountingCompute:
    """A `compute` callback that returns `ARRAYS` and counts its calls."""

    call_count = 0

    def __call__(self):
        self.call_count += 1
        return ARRAYS


def load_and_check(directory, entry_type, compute, key=1, max_bytes=10**9):
    """Load an entry through the cache, and assert that it equals `ARRAYS`."""
    cache = FileCache(directory, max_bytes)
    if entry_type == "features":
        ids = NodeIds(build_text_column(["ann"]))
        loaded = cache.load_or_compute_features({"key": key}, COLUMN_NAMES, ids, compute)
    else:
        loaded = cache.load_or_compute_tables({"key": key}, compute)
    wait_for_writes()
    assert loaded.keys() == ARRAYS.keys()
    for name, values in ARRAYS.items():
        np.testing.assert_array_equal(loaded[name], values, strict=True)


@pytest.fixture(params=["features", "tables"])
def entry_type(request):
    return request.param


def test_entry_is_computed_once_per_key(tmp_path, entry_type):
    compute = CountingCompute()
    for key in (1, 1, 2, 1):
        load_and_check(tmp_path / "it's [new]", entry_type, compute, key)
    assert compute.call_count == 2


def test_entry_of_other_source_code_is_not_reused(tmp_path, entry_type, monkeypatch):
    compute = CountingCompute()
    load_and_check(tmp_path, entry_type, compute)
    monkeypatch.setattr(file_cache, "compute_source_digest", lambda: "another release")
    load_and_check(tmp_path, entry_type, compute)
    assert compute.call_count == 2


@pytest.mark.parametrize("corruption", ["truncated", "emptied", "bit_flipped"])
def test_corrupt_entry_is_recomputed_once(tmp_path, entry_type, corruption):
    compute = CountingCompute()
    load_and_check(tmp_path, entry_type, compute)
    [entry] = tmp_path.iterdir()
    content = bytearray(entry.read_bytes())
    value_offset = content.index(ARRAYS["float32"][50_000, 0, 0].tobytes())
    if corruption == "truncated":
        del content[len(content) // 2 :]
    elif corruption == "emptied":
        content.clear()
    else:
        content[value_offset] ^= 1
    entry.write_bytes(content)
    load_and_check(tmp_path, entry_type, compute)
    load_and_check(tmp_path, entry_type, compute)
    assert compute.call_count == 2


def test_locked_entry_is_recomputed(tmp_path):
    load_and_check(tmp_path, "features", CountingCompute())
    script = (
        "import duckdb, sys; database = duckdb.connect(sys.argv[1]); print(flush=True); input()"
    )
    with subprocess.Popen(
        [sys.executable, "-c", script, *tmp_path.iterdir()],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as lock_holder:
        lock_holder.stdout.readline()
        load_and_check(tmp_path, "features", compute := CountingCompute())
        lock_holder.communicate(b"\n")
    assert compute.call_count == 1


def test_unwritable_cache_returns_computed_arrays(tmp_path, entry_type):
    (tmp_path / "file").touch()
    load_and_check(tmp_path / "file" / "cache", entry_type, compute := CountingCompute())
    assert compute.call_count == 1


def test_eviction_removes_oldest_entries_and_clear_keeps_other_files(tmp_path):
    (tmp_path / "unrelated.npy").touch()
    compute = CountingCompute()
    cache = FileCache(tmp_path)
    for key in (1, 2, 3, 3):
        load_and_check(tmp_path, "tables", compute, key, max_bytes=18_500_000)
    assert (compute.call_count, cache.get_info().entries) == (3, 2)
    cache.clear()
    assert [path.name for path in tmp_path.iterdir()] == ["unrelated.npy"]


def test_mapped_arrays_keep_dtypes_and_shapes(tmp_path):
    nested_dtype = np.dtype(
        [("flag", "u1"), ("pair", build_record_dtype("a", "b"), (2,))], align=True
    )
    arrays = {
        "odd_length": np.arange(3, dtype=np.uint8),
        "records": np.ones((5, 2), nested_dtype),
        "empty": np.empty((0, 4), build_record_dtype("degree")),
        "scalar": np.array(7.5),
        "transposed": np.arange(6).reshape(2, 3).T,
    }
    mapped.write_mapped_arrays(tmp_path / "entry", arrays)
    loaded = mapped.read_mapped_arrays(tmp_path / "entry")
    assert list(loaded) == list(arrays)
    for name, values in loaded.items():
        np.testing.assert_array_equal(values, arrays[name], strict=True)
        assert values.dtype.isalignedstruct == arrays[name].dtype.isalignedstruct
        assert values.flags.writeable & values.flags.aligned & values.flags.c_contiguous


def test_arrays_over_two_gigabytes_are_mapped(tmp_path):
    class SparseFile(io.FileIO):
        """A file that seeks over all-zero chunks, so that the test needs little disk space."""

        def write(self, content):
            if np.frombuffer(content, np.uint8).max(initial=0):
                return super().write(content)
            return self.seek(len(content), io.SEEK_CUR)

    large = np.zeros(2**29 + 1, np.uint32)
    large[-1] = 7
    fake_path = SimpleNamespace(open=lambda mode: SparseFile(tmp_path / "entry", mode))
    mapped.write_mapped_arrays(fake_path, {"large": large, "after": np.arange(3)})
    loaded = mapped.read_mapped_arrays(tmp_path / "entry")
    assert (len(loaded["large"]), loaded["large"][-1]) == (len(large), 7)
    assert loaded["after"].tolist() == [0, 1, 2]


def test_default_cache_keeps_only_the_latest_oversized_entry(tmp_path, monkeypatch):
    monkeypatch.delenv("RPDLC_CACHE_MB", raising=False)
    cache = attrs.evolve(wiring.build_cache(), directory=tmp_path, max_bytes=10**6)
    compute = CountingCompute()
    cache.load_or_compute_tables({"key": "small"}, lambda: {"small": np.arange(3)})
    for key in (1, 1, 2, 2):
        cache.load_or_compute_tables({"key": key}, compute)
        wait_for_writes()
    assert (compute.call_count, cache.get_info().entries) == (2, 2)


def test_explicit_size_limit_skips_oversized_entry_and_warns(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("RPDLC_CACHE_MB", "1")
    cache = attrs.evolve(wiring.build_cache(), directory=tmp_path)
    cache.load_or_compute_tables({}, CountingCompute())
    assert cache.get_info().entries == 0
    assert "raise RPDLC_CACHE_MB" in caplog.text


def test_database_round_trips_all_features(tmp_path):
    column_names = {}
    for group in FEATURE_GROUPS:
        column_names.setdefault(group.input_name, []).extend(group.log_offsets)
    shapes = {"heat_map": (2, 8), "summary": (2,), "pair": (1,)}
    arrays = {
        input_name: np.ones((30_000, *shapes[input_name], len(names)), np.float32)
        for input_name, names in column_names.items()
    }
    database.write_database(column_names, pa.array(["a"]), tmp_path / "wide.duckdb", arrays)
    assert (database.read_database(tmp_path / "wide.duckdb")["summary"] == 1).all()
