"""Protection of existing files, and cleanup of temporary files after a command is terminated."""

import io
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from subprocess import PIPE

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rpdlc
from rpdlc.adapters.files.atomic import write_atomically
from rpdlc.adapters.files.temporary import create_temporary_directory
from rpdlc.adapters.files.writers import write_text
from tests.running import RPDLC_COMMAND
from tests.stores import FORMAT_1_REGISTRY

OUTPUT_FILE_BY_COMMAND = {
    "score registry/scores.csv -o": "out.csv",
    "recommend -o": "out.parquet",
    "explain 0 1 -o": "why.png",
    "export -o": "model.onnx",
    "export --network -o": "network.onnx",
    "models show --report": "card.html",
}
needs_signals = pytest.mark.skipif(sys.platform == "win32", reason="needs signals")


@pytest.fixture
def cli_with_registry(cli):
    shutil.copytree(FORMAT_1_REGISTRY, "registry")
    return cli


@pytest.mark.parametrize(("command", "file_name"), OUTPUT_FILE_BY_COMMAND.items())
def test_read_only_file_is_not_overwritten(cli_with_registry, command, file_name):
    Path(file_name).write_text("original")
    Path(file_name).chmod(0o444)
    assert f"{file_name}: it is read-only" in cli_with_registry(*command.split(), file_name).error
    assert Path(file_name).read_text() == "original"


@pytest.mark.parametrize(("command", "file_name"), OUTPUT_FILE_BY_COMMAND.items())
def test_command_does_not_overwrite_registry_file(cli_with_registry, command, file_name):
    shutil.copytree(FORMAT_1_REGISTRY, "other")
    Path(file_name).symlink_to("registry/versions/v1.json")
    for path in (file_name, "registry/aliases/production", "other/versions/v4.json"):
        assert "belongs to a registry" in cli_with_registry(*command.split(), path).error
    assert cli_with_registry("models", "verify").status == 0


def test_api_does_not_overwrite_registry_file(cli_with_registry):
    model = rpdlc.load_model("v1")
    with pytest.raises(rpdlc.InputError, match="belongs to a registry"):
        model.export_network(f"registry/files/{model.manifest.token}.graph.arrow")
    model.export_network("registry/files/unrelated.onnx")
    assert not any(rpdlc.open_registry().verify().values())


def start_command_on_open_pipe(temporary_directory, sighup_handler=signal.SIG_DFL):
    """Start a command, and wait until it has a temporary copy of its unfinished standard input."""
    process = subprocess.Popen(
        [*RPDLC_COMMAND, "inspect", "--dataset", "-"], stdin=PIPE, stdout=PIPE, stderr=PIPE,
        env={**os.environ, "TMPDIR": str(temporary_directory)},
        preexec_fn=lambda: signal.signal(signal.SIGHUP, sighup_handler),
    )  # fmt: skip
    process.stdin.write(b"ann,bob\nbob,cy\n")
    process.stdin.flush()
    while not list(temporary_directory.glob("*/piped")) and process.poll() is None:
        time.sleep(0.01)
    return process


@needs_signals
def test_sighup_removes_temporary_copy_of_input(tmp_path):
    with start_command_on_open_pipe(tmp_path) as process:
        process.send_signal(signal.SIGHUP)
        assert (process.wait(), process.stderr.read()) == (129, b"")
    assert not list(tmp_path.iterdir())


@needs_signals
def test_next_run_removes_temporary_files_of_killed_process(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with start_command_on_open_pipe(tmp_path, sighup_handler=signal.SIG_IGN) as process:
        process.send_signal(signal.SIGHUP)  # Ignored, as under nohup.
        unrelated_directory = tmp_path / "rpdlc-registry"
        unrelated_directory.mkdir()
        rpdlc.load_graph(FORMAT_1_REGISTRY / "scores.csv", source="source", target="target")
        assert len(list(tmp_path.glob("*/piped"))) == 1
        process.kill()
    assert process.returncode == -signal.SIGKILL
    rpdlc.load_graph(FORMAT_1_REGISTRY / "scores.csv", source="source", target="target")
    assert list(tmp_path.iterdir()) == [unrelated_directory]


@needs_signals
def test_next_write_removes_partial_file_of_killed_process(tmp_path):
    code = (
        "import os, pathlib, sys; from rpdlc.adapters.files.atomic import replace_atomically\n"
        "with replace_atomically(pathlib.Path(sys.argv[1])): os._exit(0)"
    )
    subprocess.run([sys.executable, "-c", code, tmp_path / "out.csv"], check=True)
    assert len(list(tmp_path.glob(".*.partial"))) == 1
    write_atomically(tmp_path / "out.csv", b"")
    assert list(tmp_path.iterdir()) == [tmp_path / "out.csv"]


def test_temporary_directory_of_other_host_is_removed_only_when_old(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    old, new = (tmp_path / f"rpdlc-00000000-999999999-{digit * 12}" for digit in "01")
    old.mkdir()
    new.mkdir()
    os.utime(old, (0, 0))
    with create_temporary_directory():
        assert (old.exists(), new.exists()) == (False, True)


@given(st.lists(st.none() | st.floats(allow_nan=False) | st.integers(-9, 9).map(float), min_size=1))
def test_written_floats_round_trip_exactly(values):
    file = io.BytesIO()
    write_text([pa.table({"a": pa.array(values, pa.float64()), "b": ["x"] * len(values)})], file)
    cells = [line.split(",")[0] for line in file.getvalue().decode().splitlines()[1:]]
    assert [float(cell) if cell else None for cell in cells] == values
    assert not any(cell.endswith(".0") for cell in cells)
