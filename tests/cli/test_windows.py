"""Windows file sharing and pipe errors, simulated with mocks."""

import errno
import io
import sys
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
import pytest

from rpdlc.adapters.cache.file_cache import FileCache, wait_for_writes
from rpdlc.adapters.files import sharing, writers
from rpdlc.adapters.files.atomic import write_atomically
from rpdlc.adapters.stores.local import LocalStore
from tests.stores import FORMAT_1_REGISTRY


@pytest.fixture
def lock_file(monkeypatch):
    """Return a function that makes a `Path` method fail as on an open file on Windows."""

    def patch_method(method_name, path, failure_count=sys.maxsize):
        method, failures = getattr(Path, method_name), iter(range(failure_count))

        def call_or_deny(*paths, **options):
            if path in paths and next(failures, None) is not None:
                raise PermissionError(errno.EACCES, "Access is denied")
            return method(*paths, **options)

        monkeypatch.setattr(Path, method_name, call_or_deny)

    return patch_method


def add_cache_entry(cache, key):
    previous = {*cache.directory.glob("*")}
    cache.load_or_compute_tables({"key": key}, lambda: {"values": np.zeros(1000)})
    wait_for_writes()
    [path] = {*cache.directory.glob("*")} - previous
    return path


def test_clear_skips_and_reports_a_mapped_entry(cli, lock_file, tmp_path, monkeypatch):
    monkeypatch.setenv("RPDLC_CACHE_DIR", str(tmp_path))
    entries = [add_cache_entry(FileCache(tmp_path), key) for key in range(3)]
    lock_file("unlink", entries[1])
    outcome = cli("cache", "clear")
    assert (outcome.status, outcome.stderr) == (
        0,
        "Cleared the cache; entries in use and kept: 1\n",
    )
    assert [*tmp_path.iterdir()] == [entries[1]]


def test_eviction_continues_past_a_mapped_entry(lock_file, tmp_path):
    mapped = [add_cache_entry(FileCache(tmp_path), key) for key in range(3)][-1]
    lock_file("unlink", mapped)
    newest = add_cache_entry(FileCache(tmp_path, max_bytes=9000), 3)
    assert {*tmp_path.iterdir()} == {mapped, newest}


def test_store_retries_while_a_file_is_open(lock_file, tmp_path, monkeypatch):
    store = LocalStore(str(tmp_path))
    store.put("aliases/production", b"v1")
    for method_name in ("replace", "read_bytes", "unlink"):
        lock_file(method_name, tmp_path / "aliases/production", failure_count=2)
    store.put("aliases/production", b"v2")
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        assert store.read("aliases/production") == b"v2"
    store.delete("aliases/production")
    assert store.list("aliases") == []


def test_output_is_replaced_once_its_reader_closes_it(lock_file, tmp_path):
    (path := tmp_path / "out.csv").write_text("old")
    lock_file("replace", path, failure_count=2)
    write_atomically(path, b"new")
    assert path.read_text() == "new"


def test_output_that_stays_open_is_named_and_unchanged(cli, lock_file, tmp_path, monkeypatch):
    monkeypatch.setattr(sharing, "_TIMEOUT_SECONDS", 0.05)
    (path := tmp_path / "out.csv").write_text("old")
    lock_file("replace", path)
    error = cli("recommend", "--node", 0, "--registry", FORMAT_1_REGISTRY, "-o", path).error
    assert f"{path}: access denied: close any program" in error
    assert ([*tmp_path.iterdir()], path.read_text()) == ([path], "old")


def raise_einval(*_):
    raise OSError(errno.EINVAL, "Invalid argument")


class ClosedPipe(io.FileIO):
    write = raise_einval


@pytest.mark.parametrize("command", ["recommend --node 0", "models list", "models list --json"])
def test_einval_from_stdout_is_a_closed_pipe(cli, command):
    with (
        io.TextIOWrapper(ClosedPipe("pipe", "w"), write_through=True) as stdout,
        redirect_stdout(stdout),
    ):
        outcome = cli(*command.split(), "--registry", FORMAT_1_REGISTRY)
    assert (outcome.status, outcome.stderr) == (0, "")


def test_einval_from_another_file_is_an_error(cli, monkeypatch):
    monkeypatch.setattr(writers, "write_text", raise_einval)
    outcome = cli("recommend", "--node", 0, "--registry", FORMAT_1_REGISTRY, "-o", "out.csv")
    assert outcome.error == "error: Invalid argument"
