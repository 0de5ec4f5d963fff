"""Hypothesis settings, and the fixtures that all test packages share."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path

import networkx as nx
import pytest
from hypothesis import HealthCheck, settings

import rpdlc
from tests.running import CommandResult, run_in_process

settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=int(os.environ.get("RPDLC_TEST_EXAMPLES", 40)),
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def _isolated_directories(tmp_path_factory: pytest.TempPathFactory) -> Iterator[None]:
    """Redirect the registry, cache and data directories, so that no test touches the user's."""
    with pytest.MonkeyPatch.context() as patch:
        for variable in ("RPDLC_REGISTRY", "RPDLC_CACHE_DIR", "RPDLC_DATA_DIR"):
            patch.setenv(variable, str(tmp_path_factory.mktemp(variable)))
        patch.setenv("ORT_DISABLE_TELEMETRY", "1")
        yield


@pytest.fixture(scope="session")
def datasets() -> Path:
    """Return the directory of the published graphs, or skip the test if it is missing."""
    directory = Path(__file__).parents[2] / "shared" / "datasets"
    if not directory.is_dir():
        pytest.skip("the published graphs are not in ../shared/datasets")
    return directory


@pytest.fixture(scope="session")
def people() -> nx.Graph:
    """Return a relaxed caveman graph, plus a two-node component and an isolated node."""
    graph = nx.relaxed_caveman_graph(60, 9, 0.15, seed=1)
    graph.remove_edges_from([*nx.selfloop_edges(graph), *list(graph.edges)[::3]])
    graph = nx.relabel_nodes(graph, lambda node: f"p{node}")
    graph.add_edge("Zoë", "=1+1")
    graph.add_node("alone")
    return graph


@pytest.fixture(scope="session")
def registry(
    tmp_path_factory: pytest.TempPathFactory, people: nx.Graph, _isolated_directories: None
) -> Path:
    """Return a registry for read-only use: v1 is `local` and v2 is `paper`, both on `people`."""
    directory = tmp_path_factory.mktemp("registry")
    rpdlc.train(people, registry=directory, device="cpu")
    rpdlc.train(
        people, registry=directory, device="cpu", recipe="paper", influence=6, metrics=["jc", "ra"]
    )
    return directory


@pytest.fixture(scope="session")
def model(registry: Path) -> rpdlc.Model:
    """Return the `local` model of `people`."""
    return rpdlc.load_model("v1", registry=registry)


@pytest.fixture(scope="session", params=["v1", "v2"], ids=["local", "paper"])
def model_of_each_recipe(request: pytest.FixtureRequest, registry: Path) -> rpdlc.Model:
    """Parametrize a test over the models of both recipes."""
    return rpdlc.load_model(request.param, registry=registry)


@pytest.fixture
def cli(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch, capfd: pytest.CaptureFixture[str]
) -> Callable[..., CommandResult]:
    """Return a function that runs the CLI in-process, with an empty directory and registry."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("RPDLC_REGISTRY")
    return lambda *arguments: run_in_process(arguments, capfd)
