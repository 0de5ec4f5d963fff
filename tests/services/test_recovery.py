"""A trained model survives a full disk. Training is replaced by a stored version."""

import errno
import shlex
from pathlib import Path

import numpy as np
import pytest

import rpdlc
from rpdlc import wiring
from rpdlc.adapters.stores.local import LocalStore
from rpdlc.api import recovery
from rpdlc.services import train
from tests.stores import FORMAT_1_REGISTRY

PAIRS_PATH = FORMAT_1_REGISTRY / "scores.csv"


@pytest.fixture
def stored_model(monkeypatch):
    model = rpdlc.load_model("v1", registry=FORMAT_1_REGISTRY)

    def publish_stored_version(graph, recipe, seed, registry, *_):
        return registry.publish(model.manifest, model.files()), model._predictor

    monkeypatch.setattr(train, "train", publish_stored_version)
    return model


@pytest.fixture
def fallback_directories(tmp_path, monkeypatch):
    directories = [tmp_path / "first", tmp_path / "second"]
    for directory in directories:
        directory.mkdir()
    monkeypatch.setattr(recovery, "_FALLBACK_DIRECTORIES", directories)
    monkeypatch.setenv("RPDLC_CACHE_DIR", str(tmp_path / "cache"))
    return directories


def fail_writes(monkeypatch, should_fail, error_number=errno.ENOSPC):
    """Fail the write of a version's last file in each store for which `should_fail(root)`."""
    original_put = LocalStore.put

    def put_or_fail(store, key, content):
        if key.endswith("graph.arrow") and should_fail(store._root):
            raise OSError(error_number, "Write failed")
        original_put(store, key, content)

    monkeypatch.setattr(LocalStore, "put", put_or_fail)


@pytest.mark.parametrize("error_number", [errno.ENOSPC, errno.EIO])
def test_command_in_error_message_publishes_saved_model(
    cli, stored_model, fallback_directories, monkeypatch, error_number
):
    first, second = fallback_directories
    with monkeypatch.context() as patch:
        fail_writes(patch, lambda root: root.parent != second, error_number)
        message = cli("train", "--dataset", "lesmis", "--registry", "my models").error
    assert list(first.iterdir()) == list(Path("my models/files").iterdir()) == []
    assert cli(*shlex.split(message.partition("run rpdlc ")[2])).status == 0
    published = rpdlc.load_model("v1", registry="my models")
    np.testing.assert_array_equal(published.score(PAIRS_PATH), stored_model.score(PAIRS_PATH))


def test_error_holds_model_when_no_directory_is_writable(
    stored_model, fallback_directories, tmp_path, monkeypatch
):
    with monkeypatch.context() as patch:
        fail_writes(patch, lambda _: True)
        with pytest.raises(rpdlc.UnpublishedModelError, match="no fallback directory") as raised:
            rpdlc.train("lesmis", registry=tmp_path / "registry")
    assert raised.value.fallback_registry is None
    rpdlc.open_registry(tmp_path / "registry").publish(raised.value.manifest, raised.value.files)
    published = rpdlc.load_model(registry=tmp_path / "registry")
    np.testing.assert_array_equal(published.score(PAIRS_PATH), stored_model.score(PAIRS_PATH))


def test_cache_that_filled_the_disk_is_cleared(
    stored_model, fallback_directories, tmp_path, monkeypatch
):
    rpdlc.load_model("v1", registry=FORMAT_1_REGISTRY).score(PAIRS_PATH)
    assert wiring.build_cache().get_info().entries > 0
    fail_writes(monkeypatch, lambda _: wiring.build_cache().get_info().entries > 0)
    assert rpdlc.train("lesmis", registry=tmp_path / "registry").version == "v1"
    assert rpdlc.open_registry(tmp_path / "registry").verify() == {"v1": []}
