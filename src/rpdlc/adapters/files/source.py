"""Input files, decompressed and on disk, so that they can be read more than once."""

import bz2
import gzip
import lzma
import re
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from io import BufferedIOBase
from pathlib import Path, PurePosixPath
from typing import IO, Any

import attrs
import pyarrow as pa

from rpdlc.adapters.files.temporary import create_temporary_directory
from rpdlc.adapters.files.urls import require_local_path
from rpdlc.domain import limits
from rpdlc.domain.errors import InputError, LimitError, require_within_limit

STDIN = "-"
_GRAPH_SUFFIXES = {".gml", ".graphml", ".net", ".paj", ".mtx", ".gexf"}
_CORRUPT_ARCHIVE_ERRORS = (
    zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError, UnicodeError,
)  # fmt: skip
_DECOMPRESSORS: dict[bytes, Callable[[Path], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9](?:1AY&SY|\x17rE8P)": bz2.open,
    rb"\xfd7zXZ": lzma.open,
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": lambda path: pa.input_stream(path, "zstd"),
}
"""The function that opens each compression format, by the pattern of its signature."""


@attrs.frozen
class Source:
    """An input file or directory."""

    name: str
    """The name that messages use. `path` may be a temporary copy."""
    path: Path
    temporary_directory: Path
    """A directory that is deleted when `open_source` exits."""

    def read_first_bytes(self) -> bytes:
        """Return the first 512 bytes, which contain the signature of any known format."""
        with self.path.open("rb") as file:
            return file.read(512)

    def starts_with(self, *prefixes: bytes) -> bool:
        """Return whether the content starts with any of `prefixes`."""
        return self.read_first_bytes().startswith(prefixes)

    @property
    def is_zip(self) -> bool:
        """Whether the file is a zip archive."""
        return self.starts_with(b"PK\x03\x04", b"PK\x05\x06")


@contextmanager
def open_source(location: str | Path) -> Iterator[Source]:
    """Yield the file, directory or pipe at `location` as a `Source`. `STDIN` is standard input.

    Pipes are copied and compressed files are decompressed, both to a temporary file. The only zip
    archive that stays compressed is an xlsx workbook.
    """
    require_local_path(location, "download the file first")
    with create_temporary_directory() as temporary_directory:
        path = Path(location)
        source = Source(str(location), path, temporary_directory)
        if str(location) == STDIN:
            source = attrs.evolve(source, name="standard input")
            source = _copy_stream(sys.stdin.buffer, source, "piped")
        elif not path.exists():
            raise InputError(f"{location}: no such file")
        elif not path.is_file() and not path.is_dir():
            with path.open("rb") as pipe:
                source = _copy_stream(pipe, source, "piped")
        try:
            if not source.path.is_dir():
                source = _decompress_source(source)
        except (*_CORRUPT_ARCHIVE_ERRORS, OSError) as error:
            if getattr(error, "errno", None):  # a file system error, not a corrupt archive
                raise
            raise InputError(f"{source.name}: the archive cannot be unpacked: {error}") from error
        yield source


def _decompress_source(source: Source) -> Source:
    """Return a decompressed copy of `source`, or `source` if it is uncompressed or a workbook."""
    compressed_size = source.path.stat().st_size
    for signature, open_compressed in _DECOMPRESSORS.items():
        if re.match(signature, source.read_first_bytes()):
            with open_compressed(source.path) as stream:
                return _copy_stream(stream, source, "unpacked", compressed_size)
    if not source.is_zip:
        return source
    with zipfile.ZipFile(source.path) as archive:
        declared_size = sum(member.file_size for member in archive.infolist())
        _check_decompressed_size(source, declared_size, compressed_size)
        member_names = archive.namelist()
        if "xl/workbook.bin" in member_names or "content.xml" in member_names:
            raise InputError(f"{source.name} is an ODS or xlsb workbook: save it as xlsx or CSV")
        if "xl/workbook.xml" in member_names:
            return source
        with archive.open(_select_member(source.name, member_names)) as stream:
            return _copy_stream(stream, source, "unpacked", compressed_size)


def _select_member(archive_name: str, member_names: list[str]) -> str:
    """Return an archive's only graph file, or else its only data file."""
    files = list(filter(_is_data_file, member_names))
    graph_files = [file for file in files if PurePosixPath(file.lower()).suffix in _GRAPH_SUFFIXES]
    candidates = graph_files or files
    if len(candidates) != 1:
        raise InputError(
            f"{archive_name} holds {len(files)} files {files[:4]}: unpack it and name one"
        )
    return candidates[0]


def _is_data_file(member_name: str) -> bool:
    """Return False for a directory, macOS metadata, a hidden file or a README."""
    if member_name.endswith("/") or member_name.startswith("__MACOSX"):
        return False
    return not PurePosixPath(member_name.lower()).name.startswith((".", "readme"))


def _copy_stream(
    stream: IO[bytes] | BufferedIOBase,
    source: Source,
    file_name: str,
    compressed_size: int = sys.maxsize,
) -> Source:
    """Copy `stream` to the temporary file `file_name`, and return `source` with that path."""
    path = source.temporary_directory / file_name
    with path.open("wb") as file:
        while block := stream.read(2**22):
            file.write(block)
            _check_decompressed_size(source, file.tell(), compressed_size)
    return attrs.evolve(source, path=path)


def _check_decompressed_size(source: Source, size: int, compressed_size: int) -> None:
    """Raise `LimitError` if `size`, or its ratio to `compressed_size`, is over the limit."""
    require_within_limit(size, limits.MAX_DECOMPRESSED_BYTES, f"{source.name}: unpacked bytes")
    if size > max(limits.RATIO_EXEMPT_BYTES, limits.MAX_COMPRESSION_RATIO * compressed_size):
        raise LimitError(
            f"{source.name} unpacks to over {limits.MAX_COMPRESSION_RATIO} times its size, "
            "which is past the limit; if it is genuine, unpack it first"
        )
