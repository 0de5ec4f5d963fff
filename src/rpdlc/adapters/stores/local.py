"""A registry store in a local or mounted directory."""

import os
import stat
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from rpdlc.adapters.files.atomic import create_temporary_sibling, flush_to_disk
from rpdlc.adapters.files.sharing import replace_file, retry_while_in_use
from rpdlc.domain.errors import RegistryError

_LOCK_TIMEOUT_SECONDS = 10.0
"""The wait after which a lock file counts as stale. Its holder only renames one file."""


class LocalStore:
    """A `Store` with one file per key, accessible to all who can write to its root directory."""

    def __init__(self, url: str) -> None:
        self._root = _parse_directory(url).expanduser().absolute()
        if self._root.is_file():
            raise RegistryError(f"the registry at {url} is a file: name a folder")

    def read(self, key: str) -> bytes:
        path = self._root / key
        if sys.platform == "win32":  # opening fails while another process replaces the file
            return retry_while_in_use(path, path.read_bytes)
        return path.read_bytes()

    def list(self, directory: str) -> list[str]:
        try:
            with os.scandir(self._root / directory) as entries:
                return [
                    entry.name
                    for entry in entries
                    if not entry.name.startswith(".") and not entry.is_dir()
                ]
        except FileNotFoundError:
            return []

    def put(self, key: str, content: bytes) -> None:
        with self._write_temporary_file(key, content) as (temporary_path, path):
            replace_file(temporary_path, path)

    def create(self, key: str, content: bytes) -> bool:
        with self._write_temporary_file(key, content) as (temporary_path, path):
            try:
                os.link(temporary_path, path)  # unlike a rename, it fails if `path` exists
            except FileExistsError:
                return False
            except OSError:  # file systems without hard links raise various error codes
                return _rename_if_absent(temporary_path, path)
        return True

    def delete(self, key: str) -> None:
        path = self._root / key
        retry_while_in_use(path, lambda: path.unlink(missing_ok=True))

    @contextmanager
    def _write_temporary_file(self, key: str, content: bytes) -> Iterator[tuple[Path, Path]]:
        """Write `content` to a temporary file, and yield its path and the final path of `key`."""
        path = self._root / key
        with suppress(FileExistsError):
            path.parent.mkdir(parents=True)
            self._inherit_permissions(path.parent, 0o7077)
        with create_temporary_sibling(path) as temporary_path:
            try:
                temporary_path.write_bytes(content)
                flush_to_disk(temporary_path)
                self._inherit_permissions(temporary_path, 0o066)
                yield temporary_path, path
            except OSError as error:  # report the directory, not the temporary path
                if not error.errno:
                    raise
                raise OSError(error.errno, error.strerror, str(path.parent)) from error

    def _inherit_permissions(self, path: Path, mode_mask: int) -> None:
        """Give `path` the root directory's group and its mode bits in `mode_mask`.

        This overrides the umask, and only applies if the root directory is group-writable.
        """
        root_stat = self._root.stat()
        if os.name != "posix" or not root_stat.st_mode & stat.S_IWGRP:
            return
        # A sticky directory such as /tmp is world-writable, but its files are private.
        is_public = root_stat.st_mode & (stat.S_IWOTH | stat.S_ISVTX) == stat.S_IWOTH
        inherited_mode = root_stat.st_mode & mode_mask & (0o7777 if is_public else 0o7770)
        with suppress(OSError):  # the user is not in that group, or the file system has no owners
            os.chown(path, -1, root_stat.st_gid)
        path_stat = path.stat()
        if path_stat.st_gid == root_stat.st_gid or is_public:
            with suppress(OSError):
                path.chmod(stat.S_IMODE(path_stat.st_mode) | inherited_mode)


def _parse_directory(url: str) -> Path:
    """Return the path in a plain path or URL. file:///srv/a is absolute, and file://a relative."""
    if not url.lower().startswith("file://"):
        return Path(url)
    from urllib.parse import quote
    from urllib.request import url2pathname

    path = url[len("file://") :]
    if path.lower().startswith("localhost/"):
        path = path[len("localhost") :]
    if not path:
        raise RegistryError(f"the registry at {url} names no folder: add its path")
    # Unquoted, `#` and `?` would end the path.
    quoted_path = quote(os.fsencode(path), "/%:\\")
    # The empty authority keeps two leading slashes in the path from starting a host name.
    authority = "//" if path.startswith("/") else ""
    return Path(url2pathname(authority + quoted_path))


def _rename_if_absent(temporary_path: Path, path: Path) -> bool:
    """Rename `temporary_path` to `path` unless that exists, and return whether it was renamed.

    It is the fallback for `os.link`: an exclusively created lock file guards the rename.
    """
    start_time = time.monotonic()
    while not os.path.lexists(path):
        # A lock that outlasts the timeout was left by a killed process, so the next name is used.
        lock_index = int((time.monotonic() - start_time) / _LOCK_TIMEOUT_SECONDS)
        lock_path = path.with_name(f".{path.name}.claim{lock_index}")
        try:
            lock_path.touch(exist_ok=False)
        except FileExistsError:
            time.sleep(0.01)
            continue
        try:
            if os.path.lexists(path):
                return False
            temporary_path.rename(path)
            return True
        finally:
            lock_path.unlink(missing_ok=True)
    return False
