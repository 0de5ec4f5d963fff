"""Storage of the versions' files, and garbage collection of those that no manifest references."""

import contextlib
import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager

import attrs

from rpdlc.domain.ports import Store

_PENDING_MARKER_PATTERN = re.compile(r"pending-([0-9]+)")
"""An empty file that protects a version's files until its manifest exists, named by Unix time."""
_ABANDONED_AFTER_SECONDS = 24 * 3600
_FILE_NAME_PATTERN = re.compile(r"([0-9a-f]{24})\.(.+)")
_MANIFEST_TOKEN_PATTERN = re.compile(rb'"token"\s*:\s*"([0-9a-f]{24})"')


def get_file_key(token: str, name: str) -> str:
    """Return the store key of the file `name` of the version whose random prefix is `token`."""
    return f"files/{token}.{name}"


@attrs.frozen
class StoredFiles:
    """A store's directory `files`, in which each file name starts with its version's token."""

    store: Store

    @contextmanager
    def write_pending(self, token: str, files: Mapping[str, bytes]) -> Iterator[None]:
        """Write `files`, and protect them from garbage collection while the block commits them."""
        marker_key = get_file_key(token, f"pending-{int(time.time())}")
        self.store.put(marker_key, b"")
        for name, content in files.items():
            self.store.put(get_file_key(token, name), content)
        yield
        with contextlib.suppress(OSError):  # publishing must not need permission to delete
            self.store.delete(marker_key)

    def delete(self, token: str) -> None:
        """Delete every file with this `token`."""
        names = [name for name in self.store.list("files") if name.startswith(f"{token}.")]
        # The marker goes last, so that `collect_garbage` can finish an interrupted deletion.
        for name in sorted(names, key=lambda name: bool(_PENDING_MARKER_PATTERN.search(name))):
            self.store.delete(f"files/{name}")

    def collect_garbage(
        self, read_manifests: Callable[[], Iterable[bytes]], include_unmarked: bool = False
    ) -> None:
        """Delete the files that no manifest references and whose pending marker is a day old.

        `include_unmarked` also deletes unreferenced files without a marker, which is the only way
        to find those of a corrupt manifest. Nothing is deleted if a manifest's token is unreadable.
        """
        # Read files, then markers, then manifests: a live publisher shows in one of the last two.
        orphan_tokens = {token for token, _ in self._list_files()} if include_unmarked else set()
        for token, name in self._list_files():
            if marker := _PENDING_MARKER_PATTERN.fullmatch(name):
                if time.time() - int(marker[1]) > _ABANDONED_AFTER_SECONDS:
                    orphan_tokens.add(token)
                else:
                    orphan_tokens.discard(token)
        if not orphan_tokens:
            return
        for content in read_manifests():
            match = _MANIFEST_TOKEN_PATTERN.search(content)
            if match is None:
                return
            orphan_tokens.discard(match[1].decode())
        for token in orphan_tokens:
            self.delete(token)

    def _list_files(self) -> list[tuple[str, str]]:
        """Return the token and the name of each file."""
        matches = map(_FILE_NAME_PATTERN.fullmatch, self.store.list("files"))
        return [(match[1], match[2]) for match in matches if match]
