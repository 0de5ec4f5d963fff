"""The contract that every store must satisfy."""

import errno
import os
import secrets
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import boto3
import pytest

import rpdlc
from rpdlc import wiring
from rpdlc.adapters.stores import local
from rpdlc.adapters.stores.plugins import open_store
from tests.s3_servers import run_s3_server
from tests.stores import publish_v1_copy, try_registry_action


@pytest.fixture(scope="module")
def s3_endpoint(tmp_path_factory):
    with run_s3_server(tmp_path_factory.mktemp("s3")) as endpoint:
        yield endpoint


@pytest.fixture
def no_hard_links(monkeypatch):
    def raise_not_supported(*_):
        raise OSError(errno.ENOTSUP, "Operation not supported")

    monkeypatch.setattr(os, "link", raise_not_supported)


@pytest.fixture(params=["file", "no_hard_links", "s3"])
def url(request, tmp_path, monkeypatch):
    if request.param == "no_hard_links":
        request.getfixturevalue("no_hard_links")
    if request.param != "s3":
        return (tmp_path / "a registry").as_uri()
    environment = {
        "AWS_ENDPOINT_URL": request.getfixturevalue("s3_endpoint"),
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "NO_PROXY": "127.0.0.1",
    }
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("AWS_PROFILE", raising=False)
    bucket = f"bucket-{secrets.token_hex(4)}"
    boto3.session.Session().client("s3").create_bucket(Bucket=bucket)
    return f"s3://{bucket}/team/models"


def test_put_replaces_existing_content(url):
    store = open_store(url)
    store.put("files/a", b"old")
    store.put("files/a", b"\0new")
    assert open_store(url).read("files/a") == b"\0new"


def test_read_of_missing_key_raises(url):
    with pytest.raises(FileNotFoundError):
        open_store(url).read("files/a")


def test_list_returns_only_direct_children(url):
    store = open_store(url)
    assert store.list("files") == []
    for key in ("files/a", "files/b", "files/deeper/c", "files2/d"):
        store.put(key, b"")
    assert sorted(store.list("files")) == ["a", "b"]


def test_delete_is_idempotent(url):
    store = open_store(url)
    store.put("files/a", b"")
    store.delete("files/a")
    store.delete("files/a")
    assert store.list("files") == []


def test_exactly_one_concurrent_create_succeeds(url):
    store = open_store(url)
    for key in (f"versions/{index}" for index in range(5)):
        with ThreadPoolExecutor(8) as pool:
            was_created = list(
                pool.map(store.create, [key] * 8, [bytes([byte]) for byte in range(8)])
            )
        assert sum(was_created) == 1
        assert store.read(key) == bytes([was_created.index(True)])


PUBLISH_SCRIPT = """
import sys
from rpdlc import wiring
source, target = wiring.build_registry(sys.argv[1]), wiring.build_registry(sys.argv[2])
manifest = source.manifest("v1")
files = {name: source.read_file(manifest, name) for name in manifest.files}
print(flush=True)
input()
print(target.publish(manifest, files).name)
"""


@pytest.mark.parametrize("url", ["file", "s3"], indirect=True)
def test_concurrent_publishers_get_distinct_complete_versions(url, registry, model):
    command = [sys.executable, "-c", PUBLISH_SCRIPT, registry, url]
    processes = [
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        for _ in range(8)
    ]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        print(file=process.stdin, flush=True)
    names = sorted(process.communicate()[0].strip() for process in processes)
    assert wiring.build_registry(url).verify() == {name: [] for name in names}
    assert names == [f"v{version}" for version in range(1, 9)]
    assert rpdlc.load_model(registry=url).score([("p1", "p50")]) == model.score([("p1", "p50")])


def test_unknown_scheme_error_lists_known_schemes():
    with pytest.raises(rpdlc.RegistryError, match=r"gopher://.*file://.*s3://"):
        open_store("gopher://host")


def test_check_writable_leaves_no_files(url):
    registry = rpdlc.open_registry(url)
    registry.check_writable()
    assert registry.store.list("files") == registry.store.list("versions") == []


def test_exactly_one_of_concurrent_alias_and_remove_succeeds(url):
    registry, second_client = rpdlc.open_registry(url), rpdlc.open_registry(url)
    expected_name = publish_v1_copy(registry)
    registry.alias("prod", expected_name)
    with ThreadPoolExecutor(2) as pool:
        for _ in range(10):
            name = publish_v1_copy(registry)
            aliased = pool.submit(try_registry_action, registry.alias, "prod", name)
            removed = pool.submit(try_registry_action, second_client.remove, name)
            assert aliased.result() != removed.result()
            if aliased.result():
                expected_name = name
            assert registry.manifest("prod").name == expected_name
    assert not any(registry.verify().values())


def test_stale_lock_file_is_skipped(tmp_path, no_hard_links, monkeypatch):
    monkeypatch.setattr(local, "_LOCK_TIMEOUT_SECONDS", 0.05)
    (tmp_path / "versions").mkdir()
    (tmp_path / "versions" / ".v1.json.claim0").touch()
    assert publish_v1_copy(rpdlc.open_registry(tmp_path)) == "v1"


@pytest.mark.parametrize(
    ("url", "directory"),
    [
        ("file://registry", "registry"),
        ("file://./team/a%20b#1", "team/a b#1"),
        ("file:///{}/Zoë?", "Zoë?"),
        ("file://localhost{}/registry", "registry"),
        ("FILE://{}/registry", "registry"),
    ],
)
def test_file_url_resolves_to_its_full_path(tmp_path, monkeypatch, url, directory):
    monkeypatch.chdir(tmp_path)
    open_store(url.format(tmp_path.as_uri().removeprefix("file://"))).put("files/a", b"")
    assert (tmp_path / directory / "files" / "a").exists()


GROUP_ID = 54_320
requires_root = pytest.mark.skipif(
    os.name != "posix" or os.geteuid(), reason="only root can switch users"
)


@contextmanager
def switch_user(user_id):
    """Run as a member of `GROUP_ID` who has a private primary group and the umask 077."""
    original_groups = os.getgroups()
    original_gid = os.getegid()
    original_umask = os.umask(0o077)
    try:
        os.setgroups([GROUP_ID])
        os.setegid(user_id)
        os.seteuid(user_id)
        yield
    finally:
        os.seteuid(0)
        os.setegid(original_gid)
        os.setgroups(original_groups)
        os.umask(original_umask)


@pytest.fixture
def group_directory():
    with tempfile.TemporaryDirectory() as directory:  # tmp_path is private to its owner
        os.chown(directory, 0, GROUP_ID)
        yield Path(directory)


@requires_root
@pytest.mark.parametrize("mode", [0o770, 0o2775, 0o777], ids=oct)
def test_group_writable_registry_is_shared_by_two_users(group_directory, tmp_path, mode):
    group_directory.chmod(mode)
    registry, source = rpdlc.open_registry(group_directory), rpdlc.open_registry(tmp_path)
    manifest = source.manifest(publish_v1_copy(source))
    files = {name: source.read_file(manifest, name) for name in manifest.files}
    for user_id in (GROUP_ID + 1, GROUP_ID + 2):
        with switch_user(user_id):
            registry.check_writable()
            registry.alias("prod", registry.publish(manifest, files).name)
    with switch_user(GROUP_ID + 2):
        registry.remove("v1")
    with switch_user(GROUP_ID + 1):
        assert (registry.verify(), registry.aliases()) == ({"v2": []}, {"prod": 2})
    assert all(path.stat().st_mode & 7 <= mode & 7 for path in group_directory.rglob("*"))


@requires_root
def test_check_writable_rejects_another_users_registry(group_directory):
    group_directory.chmod(0o755)
    registry = rpdlc.open_registry(group_directory)
    with switch_user(GROUP_ID + 1), pytest.raises(rpdlc.RegistryError, match="Permission denied"):
        registry.check_writable()
