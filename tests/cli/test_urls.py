"""A URL is refused wherever a local path is expected."""

from pathlib import Path

import pytest

import rpdlc
from rpdlc.adapters.files.urls import is_url
from tests.stores import FORMAT_1_REGISTRY

URL = "store://bucket/key"
"""No library handles this scheme, so a regression cannot open a connection."""
SCHEDULER = "--scheduler inproc://unused"


@pytest.fixture
def run_command(cli, monkeypatch):
    monkeypatch.setenv("RPDLC_REGISTRY", str(FORMAT_1_REGISTRY))
    return lambda command: cli(*command.split())


@pytest.mark.parametrize(
    "command",
    [
        f"recommend -o {URL}.csv",
        f"score - -o {URL}.parquet",
        f"features - -o {URL}.csv",
        f"export -o {URL}.onnx",
        f"explain 0 1 -o {URL}.png",
        f"models show --report {URL}.html",
        f"reproduce --dataset lesmis -o {URL}",
        f"recommend {SCHEDULER} -o {URL}",
        f"score {URL} {SCHEDULER} -o out",
        f"score {URL}.csv",
        f"inspect --dataset {URL}",
        f"inspect --dataset lesmis --nodes {URL}",
        f"evaluate --dataset lesmis --test {URL}",
        f"backtest {URL}",
        *(f"recommend --{flag} {URL}" for flag in ("for", "among", "exclude", "add", "graph")),
    ],
)
def test_command_refuses_url(run_command, command):
    assert "got a URL with the scheme store://" in run_command(command).error
    assert [*Path().iterdir()] == []


@pytest.mark.parametrize(
    ("variable", "command"),
    [("RPDLC_CACHE_DIR", "recommend"), ("RPDLC_DATA_DIR", "datasets")],
)
def test_directory_variable_refuses_url(run_command, monkeypatch, variable, command):
    monkeypatch.setenv(variable, URL)
    assert f"set {variable} to a local directory" in run_command(command).error


@pytest.mark.parametrize("location", [URL, Path(URL)])
def test_api_refuses_url(location, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = rpdlc.load_model("v1", registry=FORMAT_1_REGISTRY)
    for call in (
        rpdlc.load_graph,
        model.score,
        model.with_nodes,
        model.export_network,
        lambda url: model.recommend(among=url),
        lambda url: model.recommend(exclude=[url]),
    ):
        with pytest.raises(rpdlc.InputError, match="got a URL"):
            call(location)
    assert [*tmp_path.iterdir()] == []


def test_registry_url_in_a_path_object_is_refused():
    with pytest.raises(rpdlc.RegistryError, match="pass the URL as a str"):
        rpdlc.open_registry(Path(URL))


def test_is_url_distinguishes_urls_from_paths():
    urls = ["s3://b/k", "dbfs:/k", "file:///k", "s3:\\b\\k", "zip::S3://b", "git+ssh://h"]
    paths = ["C:/k", "C:\\k", "C://k", "12:30/k", "a:b.csv", "/tmp/s3:/k", "./s3:/k", "-"]
    assert [*filter(is_url, urls + paths)] == urls
