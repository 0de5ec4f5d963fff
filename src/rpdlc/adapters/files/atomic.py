"""Atomic file writes, which never overwrite a read-only file or a registry's file."""

import errno
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from rpdlc.adapters.files.sharing import replace_file
from rpdlc.adapters.files.temporary import create_temporary_path
from rpdlc.adapters.files.urls import require_local_path
from rpdlc.domain.errors import InputError

PARTIAL_SUFFIX = ".partial"
_REGISTRY_KEY_PATTERN = re.compile(
    r"versions/v[0-9]+\.json|files/[0-9a-f]{24}\..+|aliases/[\w-]+|turns/v[0-9]+\.[0-9]+",
    re.IGNORECASE,
)


@contextmanager
def create_temporary_sibling(path: Path) -> Iterator[Path]:
    """Yield an unused hidden path in the directory of `path`, and delete its file on exit."""
    temporary_path = create_temporary_path(path.parent, ".", PARTIAL_SUFFIX)
    try:
        yield temporary_path
    finally:
        with suppress(OSError):  # it was renamed, or never created
            temporary_path.unlink()


def flush_to_disk(path: Path) -> None:
    """Call `fsync` on the file at `path`, if its file system supports that."""
    with path.open("rb+") as file:
        try:
            os.fsync(file.fileno())
        except OSError as error:
            if error.errno not in (errno.EINVAL, errno.ENOTSUP):
                raise


def check_output(path: Path) -> None:
    """Raise `InputError` or `OSError` unless `path` is a valid output. Nothing is written."""
    require_local_path(path, "write to a local file, then upload it")
    target = Path(os.path.realpath(path))
    if path.exists() and not path.is_file():
        return
    if _is_registry_file(path.absolute()) or _is_registry_file(target):
        raise InputError(f"cannot write {path}: it belongs to a registry; name another file")
    # A rename needs only the directory's permission, and root passes `os.access`, so the file's
    # mode bits are checked too.
    if target.exists() and not (target.stat().st_mode & 0o222 and os.access(target, os.W_OK)):
        raise InputError(f"cannot write {path}: it is read-only; name another file")
    directory = next(parent for parent in target.parents if parent.exists())
    if not directory.is_dir():
        raise _build_write_error(path, errno.ENOTDIR)
    if not os.access(directory, os.W_OK | os.X_OK):
        raise _build_write_error(path, errno.EACCES)


@contextmanager
def replace_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write to, which replaces `path` only if the block succeeds."""
    if path.exists() and not path.is_file():  # a device or a pipe cannot be replaced
        yield path
        return
    check_output(path)
    target = Path(os.path.realpath(path))
    with create_temporary_sibling(target) as temporary_path:
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            temporary_path.touch()
        except OSError as error:  # report `path`, not the temporary path
            raise _build_write_error(path, error.errno or errno.EIO) from error
        with suppress(OSError):  # the file is new, or its file system has no mode bits
            shutil.copymode(target, temporary_path)
        yield temporary_path
        flush_to_disk(temporary_path)
        replace_file(temporary_path, target)


def write_atomically(path: Path, content: bytes) -> None:
    """Create or replace the file at `path` with `content`, atomically."""
    with replace_atomically(path) as temporary_path:
        temporary_path.write_bytes(content)


def _is_registry_file(path: Path) -> bool:
    """Return whether the absolute `path` is that of a key in an existing local registry."""
    if not _REGISTRY_KEY_PATTERN.fullmatch(f"{path.parent.name}/{path.name}"):
        return False
    return any((path.parent.parent / "versions").glob("v*.json"))


def _build_write_error(path: Path, error_number: int) -> OSError:
    message = f"cannot be written ({os.strerror(error_number)}): name another path"
    return OSError(error_number, message, str(path))
