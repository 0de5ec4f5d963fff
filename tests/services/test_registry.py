"""Publishing, aliasing, verifying and removing versions."""

import errno
import json
import shutil
import subprocess
import sys
from pathlib import Path

import attrs
import networkx as nx
import pytest

import rpdlc
from rpdlc import wiring
from rpdlc.adapters.stores.local import LocalStore
from rpdlc.domain.attributes.storage import serialize_graph
from rpdlc.domain.manifest.manifest import FORMAT
from rpdlc.services.registry.registry import Registry

PAIRS = [("p1", "p50")]


@pytest.fixture
def directory(registry, tmp_path):
    """A writable copy of the session's registry directory."""
    return shutil.copytree(registry, tmp_path / "registry")


@pytest.fixture
def registry_copy(directory):
    return wiring.build_registry(directory)


def republish_v1(registry):
    """Publish a copy of v1, and return the new version's name."""
    manifest = registry.manifest("v1")
    files = {name: registry.read_file(manifest, name) for name in manifest.files}
    return registry.publish(manifest, files).name


def read_all_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_reference_is_name_number_alias_or_latest(registry_copy):
    registry_copy.alias("Production", "v1")
    for reference in ("v1", "1", 1, "production"):
        assert registry_copy.manifest(reference).name == "v1"
    assert registry_copy.manifest("latest").name == "v2"


@pytest.mark.parametrize("name", ["latest", "v7", "7", "../x", "a b", ""])
def test_alias_resembling_version_or_path_is_rejected(registry_copy, name):
    with pytest.raises(rpdlc.InputError, match="cannot be an alias"):
        registry_copy.alias(name, "v1")


def test_python_api_lists_aliases_verifies_and_removes(directory):
    registry = rpdlc.open_registry(directory)
    registry.alias("production", 1)
    assert [
        (listing.version, listing.aliases, listing.manifest.recipe) for listing in registry.list()
    ] == [("v1", ("production",), "local"), ("v2", (), "paper")]
    assert registry.remove("latest") == "v2"
    assert registry.verify() == {"v1": []}


def test_stored_graph_keeps_weights(registry_copy, directory, model):
    def compute_weighted_index(graph):
        return rpdlc.similarity(graph, [("Cosette", "Fantine")], "rss")["rss"]

    graph_content = serialize_graph(rpdlc.load_graph("lesmis"))
    registry_copy.publish(model.manifest, model.files() | {"graph.arrow": graph_content})
    stored = compute_weighted_index(rpdlc.load_model(registry=directory).graph)
    original = compute_weighted_index("lesmis")
    unweighted = compute_weighted_index(nx.les_miserables_graph().edges)
    assert stored == original != unweighted


def test_aliased_version_cannot_be_removed(registry_copy):
    registry_copy.alias("production", "v2")
    with pytest.raises(rpdlc.RegistryError, match="in use as production"):
        registry_copy.remove("v2")
    registry_copy.unalias("production")
    assert registry_copy.remove("v2") == "v2"


def test_version_number_is_never_reused(registry_copy, directory):
    registry_copy.remove("v2")
    assert registry_copy.manifest("latest").name == "v1"
    assert len(list((directory / "files").iterdir())) == len(registry_copy.manifest("v1").files)
    assert republish_v1(registry_copy) == "v3"
    (directory / "versions" / "v2.json").unlink()
    assert republish_v1(registry_copy) == "v4"


def test_publisher_that_loses_race_takes_next_number(registry_copy, directory):
    class RacingStore(LocalStore):
        """Lets another publisher commit just before the first `create`."""

        concurrent_version = None

        def create(self, key, content):
            if self.concurrent_version is None:
                self.concurrent_version = republish_v1(registry_copy)
            return super().create(key, content)

    store = RacingStore(str(directory))
    assert republish_v1(Registry(store, "")) == "v4"
    assert store.concurrent_version == "v3"
    assert registry_copy.manifest("v3").token != registry_copy.manifest("v4").token


def test_commit_with_lost_response_is_not_repeated(registry_copy, directory):
    class LostResponseStore(LocalStore):
        """Reports a successful `create` as a conflict, as a retried request would."""

        def create(self, key, content):
            return not super().create(key, content)

    assert republish_v1(Registry(LostResponseStore(str(directory)), "")) == "v3"
    assert registry_copy.verify() == {"v1": [], "v2": [], "v3": []}


@pytest.mark.parametrize("successful_write_count", range(3))
def test_full_disk_leaves_registry_unchanged(
    registry_copy, directory, monkeypatch, successful_write_count
):
    expected_files = read_all_files(directory)
    write_bytes = Path.write_bytes
    remaining_writes = iter(range(successful_write_count))

    def write_until_full(path, content):
        if next(remaining_writes, None) is None:
            write_bytes(path, content[:10])
            raise OSError(errno.ENOSPC, "No space left on device")
        write_bytes(path, content)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", write_until_full)
        with pytest.raises(OSError, match="No space"):
            republish_v1(registry_copy)
    assert read_all_files(directory) == expected_files


KILLED_PUBLISHER_SCRIPT = """
import itertools, os, sys
from rpdlc import wiring
registry = wiring.build_registry(sys.argv[1])
manifest = registry.manifest("v1")
files = {name: registry.read_file(manifest, name) for name in manifest.files}
for kill_step in itertools.count():
    if os.fork() == 0:
        steps = itertools.count()
        def kill_at_step(event, _):
            if event in ("open", "os.rename", "os.link", "os.remove") and next(steps) == kill_step:
                os.kill(os.getpid(), 9)
        sys.addaudithook(kill_at_step)
        registry.publish(manifest, files)
        os._exit(0)
    if os.wait()[1] == 0:
        break
print(kill_step)
"""
"""Kills a forked publisher at each file operation in turn, and prints the number of kills."""


@pytest.mark.skipif(sys.platform == "win32", reason="needs fork")
def test_kill_at_any_step_of_publishing_leaves_only_complete_versions(
    registry_copy, directory, model
):
    process = subprocess.run(
        [sys.executable, "-c", KILLED_PUBLISHER_SCRIPT, directory], capture_output=True, check=True
    )
    assert int(process.stdout) >= 9
    assert not any(registry_copy.verify().values())
    for reference in ("v1", "latest", republish_v1(registry_copy)):
        assert rpdlc.load_model(reference, registry=directory).score(PAIRS) == model.score(PAIRS)


@pytest.mark.parametrize("name", ["network.onnx", "graph.arrow"])
def test_modified_file_is_rejected_by_name(registry_copy, directory, name):
    with (directory / "files" / f"{registry_copy.manifest('v1').token}.{name}").open("ab") as file:
        file.write(b"!")
    with pytest.raises(rpdlc.RegistryError, match=f"v1: {name} was changed"):
        rpdlc.load_model("v1", registry=directory)
    assert [len(faults) for faults in registry_copy.verify().values()] == [1, 0]


def test_newer_format_is_rejected_without_affecting_other_versions(registry_copy, directory):
    fields = {"format": FORMAT + 1, "anything": "else"}
    (directory / "versions" / "v3.json").write_text(json.dumps(fields))
    with pytest.raises(rpdlc.RegistryError, match=r"newer rpdlc.*upgrade"):
        registry_copy.manifest("latest")
    assert registry_copy.manifest("v2").recipe == "paper"
    assert republish_v1(registry_copy) == "v4"


def test_unknown_feature_name_is_rejected(registry_copy, directory):
    manifest = registry_copy.manifest("v1")
    files = {name: registry_copy.read_file(manifest, name) for name in manifest.files}
    features = {**manifest.features, "summary": ("novel",)}
    registry_copy.publish(attrs.evolve(manifest, features=features), files)
    with pytest.raises(rpdlc.RegistryError, match=r"'novel'.*upgrade"):
        rpdlc.load_model(registry=directory).score(PAIRS)


def test_corrupt_manifest_is_reported_and_removable(registry_copy, directory):
    (directory / "versions" / "v2.json").write_text('{"format": 1')
    with pytest.raises(rpdlc.RegistryError, match=r"v2\.json .* damaged"):
        registry_copy.manifest("v2")
    registry_copy.remove("v2")
    assert registry_copy.verify() == {"v1": []}
