"""The registry under races, failing stores and edited manifests."""

import errno
import itertools
import json
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import rpdlc
from rpdlc.adapters.stores.local import LocalStore
from rpdlc.services import train
from rpdlc.services.registry import version_log
from rpdlc.services.registry.registry import Registry
from tests.compatibility.replay import REGISTRY
from tests.stores import (
    FORMAT_1_REGISTRY,
    intercept_store_calls,
    publish_v1_copy,
    try_registry_action,
)


@pytest.fixture
def directory(tmp_path):
    """v1 (aliased as production) and v3 are `local`, and v2 is `paper`."""
    return shutil.copytree(FORMAT_1_REGISTRY, tmp_path / "registry")


@pytest.fixture
def registry_copy(directory):
    return rpdlc.open_registry(directory)


@pytest.fixture
def zero_alias_timeout(monkeypatch):
    monkeypatch.setattr(version_log, "ALIAS_TIMEOUT_SECONDS", 0)


class KilledError(BaseException):
    """Simulates a killed process, which makes no further call to the store."""


def build_failure_hook(first_failing_step, error):
    """Return a store hook that raises `error` on every call from `first_failing_step` on."""

    def fail_from_step(step, method, key):
        if step >= first_failing_step:
            raise error

    return fail_from_step


def build_read_denial_hook(*keys):
    """Return a store hook that raises `PermissionError` when one of `keys` is read."""

    def deny_read(step, method, key):
        if method == "read" and key in keys:
            raise PermissionError(errno.EACCES, "Permission denied", key)

    return deny_read


def list_tokens(directory):
    return {path.name.partition(".")[0] for path in (directory / "files").iterdir()}


def edit_manifest(directory, version, mutate_fields):
    path = directory / "versions" / f"{version}.json"
    fields = json.loads(path.read_text())
    mutate_fields(fields)
    path.write_text(json.dumps(fields))


def run_race(registry, version, paused_operation, pause_step):
    """Alias and remove `version`, running one operation within `pause_step` of the other.

    Returns whether each operation succeeded. If `paused_operation` has too few steps, the other
    never runs and has no entry.
    """
    arguments = {"alias": ("production", version), "remove": (version,)}
    [concurrent_operation] = arguments.keys() - {paused_operation}
    outcomes = {}

    def run_operation(target_registry, operation):
        outcomes[operation] = try_registry_action(
            getattr(target_registry, operation), *arguments[operation]
        )

    def interleave_operation(step, method, key):
        if step == pause_step:
            run_operation(registry, concurrent_operation)

    run_operation(intercept_store_calls(registry, interleave_operation), paused_operation)
    return outcomes


@pytest.mark.parametrize("paused_operation", ["alias", "remove"])
def test_exactly_one_of_alias_and_remove_succeeds_in_every_interleaving(
    registry_copy, zero_alias_timeout, paused_operation
):
    alias_outcomes = set()
    for pause_step in itertools.count():
        registry_copy.alias("production", "v1")
        version = publish_v1_copy(registry_copy)
        outcomes = run_race(registry_copy, version, paused_operation, pause_step)
        if len(outcomes) == 1:
            break
        assert outcomes["alias"] != outcomes["remove"]
        assert registry_copy.manifest("production").name == (version if outcomes["alias"] else "v1")
        assert not any(registry_copy.verify().values())
        alias_outcomes.add(outcomes["alias"])
    assert alias_outcomes == {True, False}


def test_remove_waits_for_alias_write_in_progress(registry_copy):
    removals = []
    with ThreadPoolExecutor(1) as pool:

        def start_removal(step, method, key):
            if method == "put":
                removals.append(pool.submit(try_registry_action, registry_copy.remove, "v2"))
                time.sleep(0.1)

        intercept_store_calls(registry_copy, start_removal).alias("production", "v2")
    assert [removal.result() for removal in removals] == [False]


def test_killed_alias_write_blocks_no_later_operation(registry_copy, zero_alias_timeout):
    for kill_step in itertools.count():
        version = publish_v1_copy(registry_copy)
        failing_registry = intercept_store_calls(
            registry_copy, build_failure_hook(kill_step, KilledError())
        )
        try:
            failing_registry.alias("production", version)
            break
        except KilledError:
            assert registry_copy.manifest("production").name in ("v1", version)
            registry_copy.alias("production", "v1")
            assert registry_copy.remove(version) == version
    assert kill_step > 3


@pytest.mark.parametrize("reference", ["v4", "latest"])
def test_removal_that_fails_at_any_step_can_be_retried(registry_copy, directory, reference):
    expected_tokens = list_tokens(directory)
    unfinished_count = 0
    for failing_step in itertools.count():
        (directory / "versions" / "v4.json").unlink(missing_ok=True)
        publish_v1_copy(registry_copy)
        hook = build_failure_hook(failing_step, OSError("no response"))
        try:
            intercept_store_calls(registry_copy, hook).remove(reference)
            break
        except OSError, rpdlc.RegistryError:
            if registry_copy.verify()["v4"] == ["v4 is half removed: remove it again"]:
                unfinished_count += 1
            assert not any(registry_copy.verify("latest").values())
            assert registry_copy.remove(reference) == "v4"
        assert list_tokens(directory) == expected_tokens
        assert list(registry_copy.verify()) == ["v1", "v2", "v3"]
    assert unfinished_count > 1


@pytest.mark.parametrize("content", ["", '{"format": 1', "[]", "a copy of v1"])
def test_removing_corrupt_version_deletes_only_its_files(registry_copy, directory, content):
    expected_tokens = {registry_copy.manifest(version).token for version in ("v1", "v3")}
    if content == "a copy of v1":
        content = (directory / "versions" / "v1.json").read_text()
    (directory / "versions" / "v2.json").write_text(content)
    registry_copy.remove("v2")
    assert list_tokens(directory) == expected_tokens
    assert registry_copy.verify() == {"v1": [], "v3": []}


def test_removing_corrupt_version_keeps_files_of_pending_and_other_corrupt_versions(
    registry_copy, directory
):
    v2_path = directory / "versions" / "v2.json"
    v3_path = directory / "versions" / "v3.json"
    v3_backup = v3_path.read_bytes()
    v2_path.write_text("")
    v3_path.write_text("")
    registry_copy.remove("v2")
    v3_path.write_bytes(v3_backup)
    v2_path.write_text("")

    def remove_before_commit(step, method, key):
        if method == "create":
            registry_copy.remove("v2")

    publish_v1_copy(intercept_store_calls(registry_copy, remove_before_commit))
    assert registry_copy.verify() == {"v1": [], "v3": [], "v4": []}


def test_files_of_killed_publisher_are_deleted_after_one_day(registry_copy, directory, monkeypatch):
    is_killed = False

    def kill_at_commit(step, method, key):
        nonlocal is_killed
        if is_killed or method == "create":
            is_killed = True
            raise OSError("killed")

    with pytest.raises(OSError, match="killed"):
        publish_v1_copy(intercept_store_calls(registry_copy, kill_at_commit))
    publish_v1_copy(registry_copy)
    assert len(list_tokens(directory)) == 5
    next_day = time.time() + 25 * 3600
    monkeypatch.setattr(time, "time", lambda: next_day)
    publish_v1_copy(registry_copy)
    assert list_tokens(directory) == {listing.manifest.token for listing in registry_copy.list()}


def test_unreadable_manifest_or_alias_does_not_affect_others(registry_copy):
    registry_copy.alias("staging", "v3")
    registry = intercept_store_calls(
        registry_copy, build_read_denial_hook("versions/v2.json", "aliases/staging")
    )
    is_readable = [(listing.version, bool(listing.manifest)) for listing in registry.list()]
    assert is_readable == [("v1", True), ("v2", False), ("v3", True)]
    faults = {name: messages for name, messages in registry.verify().items() if messages}
    assert faults.keys() == {"v2", "staging"}
    assert all("Permission denied" in message for [message] in faults.values())
    assert registry.manifest("production").name == "v1"
    with pytest.raises(rpdlc.RegistryError, match="v3 may be in use as staging"):
        registry.remove("v3")


def test_list_command_warns_about_unreadable_entries(cli, directory):
    edit_manifest(directory, "v2", lambda fields: fields["results"].pop("paper"))
    (directory / "aliases" / "staging").write_bytes(b"\xff")
    outcome = cli("models", "list", "--json")
    assert [row["version"] for row in outcome.json] == ["v1", "v3"]
    assert "v2.json" in outcome.stderr
    assert "alias staging" in outcome.stderr


def test_loading_by_alias_or_number_only_reads(registry_copy):
    called_methods = set()
    registry = intercept_store_calls(
        registry_copy, lambda step, method, key: called_methods.add(method)
    )
    for reference in ("Production", "v1"):
        registry.read_file(registry.manifest(reference), "network.onnx")
    assert called_methods == {"read"}


MANIFEST_MUTATIONS = {
    "reordered": lambda fields: fields["features"]["heat_map"].reverse(),
    "no input": lambda fields: fields["features"].pop("heat_map"),
    "no settings": lambda fields: fields["settings"].clear(),
    "no network": lambda fields: fields["files"].pop("network.onnx"),
    "short calibration": lambda fields: fields["calibration"]["logits"].pop(),
}


@pytest.mark.parametrize(
    ("version", "mutate_fields"),
    [
        *(
            pytest.param(version, mutate_fields, id=f"{version} {name}")
            for version in ("v1", "v2", "v4")
            for name, mutate_fields in MANIFEST_MUTATIONS.items()
        ),
        ("v1", lambda fields: fields["settings"]["work"].pop("scan")),
        ("v1", lambda fields: fields["settings"]["work"].update(scan="many")),
        ("v2", lambda fields: fields["settings"].pop("influence")),
        ("v2", lambda fields: fields["settings"]["metrics"].reverse()),
        ("v4", lambda fields: fields["settings"]["work"].update(scan=5)),
    ],
)
def test_edited_manifest_fails_to_verify_and_load(registry_copy, directory, version, mutate_fields):
    publish_v1_copy(registry_copy)  # v4 has a checksum, and the others have none
    edit_manifest(directory, version, mutate_fields)
    assert [name for name, faults in registry_copy.verify().items() if faults] == [version]
    with pytest.raises(rpdlc.RegistryError, match=rf"{version}\.json .* damaged"):
        rpdlc.load_model(version, registry=directory)


@pytest.mark.parametrize("format_number", [2, 1, 0])
@pytest.mark.parametrize("version", ["v3", "v6"], ids=["local", "paper"])
def test_manifest_with_deleted_checksum_is_rejected(tmp_path, version, format_number):
    registry = rpdlc.open_registry(tmp_path)
    registry.publish_from(rpdlc.open_registry(REGISTRY), version)
    assert registry.verify() == {"v1": []}
    edit_manifest(tmp_path, "v1", lambda fields: fields.pop("checksum"))
    edit_manifest(tmp_path, "v1", lambda fields: fields.update(format=format_number))
    assert "checksum is missing" in registry.verify()["v1"][0]
    with pytest.raises(rpdlc.RegistryError, match="checksum is missing"):
        rpdlc.load_model(registry=tmp_path)


def test_reformatted_manifest_still_verifies(registry_copy, directory):
    path = directory / "versions" / f"{publish_v1_copy(registry_copy)}.json"
    path.write_text(json.dumps(json.loads(path.read_text()), sort_keys=True))
    assert registry_copy.verify("v4") == {"v4": []}


def test_input_shape_mismatch_raises_registry_error(directory):
    edit_manifest(directory, "v2", lambda fields: fields["settings"]["influence"].pop())
    with pytest.raises(rpdlc.RegistryError, match="does not take the inputs"):
        rpdlc.load_model("v2", registry=directory).score(FORMAT_1_REGISTRY / "scores.csv")


@pytest.mark.parametrize("method", ["put", "create", "list"])
def test_train_checks_registry_before_fitting(tmp_path, monkeypatch, method):
    def deny_access(*_):
        raise PermissionError(errno.EACCES, "Permission denied")

    monkeypatch.setattr(LocalStore, method, deny_access)
    monkeypatch.setattr(train, "fit_model", lambda *_: pytest.fail("training began"))
    with pytest.raises(rpdlc.RegistryError, match=r"cannot be written \(Permission denied\)"):
        rpdlc.train("lesmis", registry=tmp_path)
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_store_whose_create_overwrites_is_rejected(tmp_path):
    class OverwritingStore(LocalStore):
        def create(self, key, content):
            self.put(key, content)
            return True

    with pytest.raises(rpdlc.RegistryError, match="overwrite"):
        Registry(OverwritingStore(str(tmp_path)), "").check_writable()


def test_publishing_needs_no_delete_permission(registry_copy):
    def deny_delete(step, method, key):
        if method == "delete":
            raise PermissionError(key)

    intercept_store_calls(registry_copy, deny_delete).check_writable()
    assert publish_v1_copy(intercept_store_calls(registry_copy, deny_delete)) == "v4"
    assert registry_copy.verify() == {"v1": [], "v2": [], "v3": [], "v4": []}
