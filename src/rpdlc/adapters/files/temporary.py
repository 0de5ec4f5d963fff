"""Temporary paths that contain the process id, so that a later process can delete orphans."""

import contextlib
import os
import re
import secrets
import shutil
import tempfile
import time
import zlib
from collections.abc import Iterator
from functools import cache
from pathlib import Path

_ABANDONED_AFTER_SECONDS = 7 * 24 * 3600
"""The age at which a path is deleted if its process cannot be checked, as on another machine."""


def create_temporary_path(directory: Path, prefix: str, suffix: str = "") -> Path:
    """Return an unused path in `directory`, named `{prefix}{machine}-{pid}-{token}{suffix}`.

    Paths of that form that terminated processes left in `directory` are deleted.
    """
    name_pattern = re.compile(
        rf"{re.escape(prefix)}([0-9a-f]{{8}})-([0-9]{{1,9}})-[0-9a-f]{{12}}{re.escape(suffix)}"
    )
    with contextlib.suppress(OSError), os.scandir(directory) as entries:
        for entry in entries:
            if match := name_pattern.fullmatch(entry.name):
                with contextlib.suppress(OSError):  # another user's, or already deleted
                    _delete_if_abandoned(entry, match[1], int(match[2]))
    return directory / f"{prefix}{_get_machine_id()}-{os.getpid()}-{secrets.token_hex(6)}{suffix}"


@contextlib.contextmanager
def create_temporary_directory() -> Iterator[Path]:
    """Yield a private directory in the system's temporary directory, and delete it on exit."""
    directory = create_temporary_path(Path(tempfile.gettempdir()), "rpdlc-")
    try:
        directory.mkdir(mode=0o700)
        yield directory
    finally:
        shutil.rmtree(directory, ignore_errors=True)


def _delete_if_abandoned(entry: os.DirEntry[str], machine_id: str, pid: int) -> None:
    if machine_id == _get_machine_id() and os.name == "posix":
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, 0)  # signal 0 only tests whether the process exists
            return
    elif time.time() - entry.stat(follow_symlinks=False).st_mtime < _ABANDONED_AFTER_SECONDS:
        return
    if entry.is_dir(follow_symlinks=False):
        shutil.rmtree(entry)
    else:
        Path(entry).unlink()


@cache
def _get_machine_id() -> str:
    """Return a hash of the host name, boot id and PID namespace, within which pids are unique."""
    identifiers = [os.uname().nodename if os.name == "posix" else ""]
    with contextlib.suppress(OSError):
        identifiers.append(Path("/proc/sys/kernel/random/boot_id").read_text())
        identifiers.append(str(Path("/proc/self/ns/pid").readlink()))
    return f"{zlib.crc32(repr(identifiers).encode()):08x}"
