"""Download and checksum verification of the built-in datasets."""

import gzip
import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

import rpdlc
from rpdlc.adapters.graphs.datasets import DATASETS, Dataset, fetch_dataset

CONTENT = b"1 2\n2 3\n"


@pytest.fixture
def dataset_server(tmp_path, monkeypatch):
    """Serve a compressed edge list from a local HTTP server."""
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    server_directory = tmp_path / "served"
    server_directory.mkdir()
    (server_directory / "toy.txt.gz").write_bytes(gzip.compress(CONTENT))
    with HTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=server_directory)
    ) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def build_dataset(server, content=CONTENT):
    return Dataset(
        "",
        "",
        f"http://127.0.0.1:{server.server_port}/toy.txt.gz",
        hashlib.sha256(content).hexdigest(),
    )


def test_dataset_is_downloaded_once(dataset_server, tmp_path):
    first_path = fetch_dataset(build_dataset(dataset_server), tmp_path / "data")
    (tmp_path / "served" / "toy.txt.gz").unlink()
    assert fetch_dataset(build_dataset(dataset_server), tmp_path / "data") == first_path
    assert gzip.decompress(first_path.read_bytes()) == CONTENT


def test_download_with_wrong_checksum_is_deleted(dataset_server, tmp_path):
    with pytest.raises(rpdlc.InputError, match="did not give the published file"):
        fetch_dataset(build_dataset(dataset_server, b"other"), tmp_path / "data")
    assert not list((tmp_path / "data").iterdir())


def test_download_error_names_expected_path(dataset_server, tmp_path):
    dataset_server.shutdown()
    dataset_server.server_close()
    with pytest.raises(rpdlc.InputError, match="cannot download") as error:
        fetch_dataset(build_dataset(dataset_server), tmp_path / "data")
    assert str(tmp_path / "data" / "toy.txt.gz") in str(error.value)


@pytest.mark.parametrize(
    ("name", "expected_edge_count"), [("facebook", 88234), ("jazz", 2742), ("netscience", 2742)]
)
def test_published_files_match_checksums(datasets, monkeypatch, name, expected_edge_count):
    monkeypatch.setenv("RPDLC_DATA_DIR", str(datasets / "paper"))
    # A missing file would be downloaded.
    assert (datasets / "paper" / DATASETS[name].file_name).exists()
    assert rpdlc.load_graph(name).edge_count == expected_edge_count
