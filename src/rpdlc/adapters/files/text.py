"""Decoding of input files as text."""

import codecs
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO

from rpdlc.adapters.files.source import Source
from rpdlc.domain.errors import InputError
from rpdlc.domain.read_options import ReadOptions

_HEAD_CHARACTERS = 2**17


@contextmanager
def open_text(source: Source, options: ReadOptions) -> Iterator[TextIO]:
    """Yield `source` as a text stream, positioned after any byte order mark.

    The default encoding is UTF-16 with its byte order mark, and otherwise UTF-8. Line endings are
    not translated, since a quoted cell may contain one. Decoding errors become `InputError`.
    """
    has_utf16_bom = source.starts_with(codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    encoding = options.encoding or ("utf-16" if has_utf16_bom else "utf-8")
    try:
        stream = source.path.open(encoding=encoding, newline="")
    except LookupError as error:
        raise InputError(
            f"{options.format_argument('encoding')}: no encoding is called {encoding!r}"
        ) from error
    with stream:
        try:
            first_characters = stream.read(4)
            if "\0" in first_characters:  # UTF-16 or UTF-32 without a byte order mark
                raise UnicodeError
            stream.seek(0)
            if first_characters.startswith("\ufeff"):
                stream.read(1)
            yield stream
        except UnicodeError as error:
            excerpt = ""
            if isinstance(error, UnicodeDecodeError):
                excerpt = f" at {error.object[max(error.start - 12, 0) : error.end + 8]!r}"
            raise InputError(
                f"{source.name} is not {encoding.upper()} text{excerpt}: name its encoding, as in "
                f"{options.format_argument('encoding', 'cp1252')}"
            ) from error


def read_text(source: Source, options: ReadOptions) -> str:
    """Return the full text of `source`."""
    with open_text(source, options) as stream:
        return stream.read()


def read_head(source: Source, options: ReadOptions) -> str:
    """Return the start of the text of `source`, up to a line ending unless the line is huge."""
    with open_text(source, options) as stream:
        return stream.read(_HEAD_CHARACTERS) + stream.readline(8 * _HEAD_CHARACTERS)
