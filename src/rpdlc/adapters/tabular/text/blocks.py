"""Normalization of a delimited text file to blocks of complete rows in plain CSV.

A block that is plain CSV already is passed through without a copy.
"""

import csv
import io
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import attrs
import numpy as np

from rpdlc.adapters.files.source import Source
from rpdlc.adapters.files.text import open_text
from rpdlc.adapters.tabular.table import SAMPLE_ROWS
from rpdlc.adapters.tabular.text.dialect import (
    COMMENT_PATTERN,
    HORIZONTAL_RULE_PATTERN,
    SPACES,
    WIDE_SPACES,
    Dialect,
)
from rpdlc.domain import limits
from rpdlc.domain.errors import InputError, LimitError, require_within_limit
from rpdlc.domain.read_options import ReadOptions

Row = tuple[int, list[str]]
"""The 1-based number of the line on which a row starts, and the row's cells."""
LINE_END = re.compile(b"\r\n?|\n")

_BLOCK_CHARACTERS = limits.MAX_LINE_CHARACTERS
"""With this block size, only the first line of a block can exceed the line length limit."""
_MAX_SAMPLE_CELLS = 200_000
_MAX_DICT_KEYS = 1000
_BOM = "\ufeff".encode()
_QUOTED_CELL_PLACEHOLDER = b"\xff"
"""This byte never occurs in UTF-8."""


class _NormalizedBlock(NamedTuple):
    """The result of `DelimitedText._normalize_block`."""

    content: bytes
    comment_count: int = 0
    unclosed_byte_count: int = 0
    """The length of the input's suffix that belongs to a row with an unclosed quote."""


@attrs.define
class DelimitedText:
    """A text file and its dialect. Normalization preserves the line numbers."""

    source: Source
    options: ReadOptions
    dialect: Dialect
    leading_comments: Sequence[str] = ()
    """The comment lines above the first row."""
    notes: tuple[str, ...] = ()
    is_id: Callable[[str], bool] = lambda _: False
    """Whether a cell is a node id of the graph. A line that starts with one is not a comment."""
    comment_count: int = 0
    """The number of comment lines that the last complete `iterate_blocks` pass skipped."""
    dict_keys: Sequence[str] = ("weight",)
    """With `dialect.has_dicts`, the keys whose values become cells."""

    def iterate_blocks(self) -> Iterator[bytes]:
        """Yield blocks of complete rows, as UTF-8 CSV delimited by `dialect.separator`.

        Raises `LimitError` for a line that is too long, and `InputError` for an unclosed quote.
        """
        pending = b""
        offset = 0
        comment_count = 0
        with open_text(self.source, self.options) as stream:
            while True:
                chunk = stream.read(_BLOCK_CHARACTERS).encode()
                text = pending + chunk
                if not text:
                    break
                self._check_first_line_length(text, offset)
                is_eof = not chunk
                end = len(text) if is_eof else (text.rfind(b"\n") + 1 or text.rfind(b"\r") + 1)
                block = self._normalize_block(text[:end])
                unclosed_count = block.unclosed_byte_count
                pending = text[end - unclosed_count :]
                offset += end - unclosed_count
                comment_count += block.comment_count
                if unclosed_count and (is_eof or unclosed_count > 4 * limits.MAX_LINE_CHARACTERS):
                    raise InputError(
                        f"{self._locate_offset(offset)}: a quote opens a cell and does not close "
                        "it; double any quote inside a quoted cell"
                    )
                yield block.content
        self.comment_count = comment_count

    def iterate_rows(self) -> Iterator[Row]:
        """Yield the non-empty rows, trimmed. This is slow: use it for samples and for errors."""
        lines = (
            line
            for block in self.iterate_blocks()
            for line in io.StringIO(block.decode(), newline="")
        )
        reader = csv.reader(lines, delimiter=self.dialect.separator)
        line_number = 1
        for cells in reader:
            trimmed_cells = [cell.strip() for cell in cells]
            if any(trimmed_cells):
                yield line_number, trimmed_cells
            line_number = reader.line_num + 1

    def read_first_rows(self) -> list[Row]:
        """Return the sample of rows from which the layout is detected."""
        rows = []
        cell_count = 0
        for line_number, cells in islice(self.iterate_rows(), SAMPLE_ROWS):
            rows.append((line_number, cells))
            cell_count += len(cells)
            if cell_count > _MAX_SAMPLE_CELLS:
                break
        return rows

    def find_dict_keys(self) -> list[str]:
        """Return the keys of the dicts that end the rows, with `weight` first."""
        keys: dict[str, None] = {}
        with open_text(self.source, self.options) as stream:
            while lines := stream.readlines(_BLOCK_CHARACTERS):
                keys |= dict.fromkeys(re.findall(r"(?:\{|, )'([^'\r\n]+)': ", "".join(lines)))
        require_within_limit(len(keys), _MAX_DICT_KEYS, f"{self.source.name}: link attributes")
        return sorted(keys, key=lambda key: key != "weight")

    def _check_first_line_length(self, text: bytes, offset: int) -> None:
        line_end = LINE_END.search(text)
        first_line = text[: line_end.start()] if line_end else text
        if len(first_line.decode()) > limits.MAX_LINE_CHARACTERS:
            limit = f"{limits.MAX_LINE_CHARACTERS:,} characters"
            raise LimitError(f"{self._locate_offset(offset)}: past the limit of {limit}")

    def _locate_offset(self, offset: int) -> str:
        """Return the file name and line number of a byte `offset` in the UTF-8 text."""
        with open_text(self.source, self.options) as stream:
            prefix = stream.read(offset).encode()[:offset]
        return f"{self.source.name}, line {len(prefix.splitlines()) + 1}"

    def _normalize_block(self, text: bytes) -> _NormalizedBlock:
        """Remove comments, horizontal rules and byte order marks, and normalize the delimiters."""
        dialect = self.dialect
        # The substring tests are much faster than the searches that they guard.
        has_comment = (b"#" in text or b"%" in text) and re.search(rb"[#%](?<![^\r\n][#%])", text)
        if not (has_comment or dialect.has_horizontal_rules or (b"\xef" in text and _BOM in text)):
            if b'"' not in text or dialect.has_dicts:
                return _NormalizedBlock(self._normalize_delimiters(text))
            is_csv = dialect.delimiter == dialect.separator != SPACES and not dialect.is_padded
            if is_csv and _has_valid_quoting(text, dialect.separator):
                return _NormalizedBlock(text)
        return self._normalize_tokenized_block(text)

    def _normalize_tokenized_block(self, text: bytes) -> _NormalizedBlock:
        """Normalize `text` by the slow path, which leaves the content of quoted cells intact."""
        # The tokens have odd indices, and the text between them has even indices.
        segments = re.split(self._build_token_pattern(), text)
        tokens = [segment.lstrip(b" ") for segment in segments[1::2]]
        if b'"' in tokens:  # an unclosed quote: keep only the rows above it
            last_index = 2 * tokens.index(b'"')
            while last_index and not LINE_END.search(segments[last_index]):
                last_index -= 2
            last_segment = segments[last_index]
            end = max(last_segment.rfind(b"\r"), last_segment.rfind(b"\n")) + 1
            segments = [*segments[:last_index], last_segment[:end]]
            tokens = tokens[: last_index // 2]
        unclosed_byte_count = len(text) - sum(map(len, segments))

        comment_count = 0
        for index, token in enumerate(tokens):
            if token.startswith((b"#", b"%")):
                first_cell = token.decode().split(self.dialect.delimiter)[0].strip()
                if self.is_id(first_cell):
                    continue
                comment_count += 1
            segments[2 * index + 1] = _QUOTED_CELL_PLACEHOLDER if token.startswith(b'"') else b""

        unquoted = self._normalize_delimiters(b"".join(segments)).split(_QUOTED_CELL_PLACEHOLDER)
        quoted = [*(token for token in tokens if token.startswith(b'"')), b""]
        content = b"".join(map(bytes.__add__, unquoted, quoted, strict=True))
        return _NormalizedBlock(content, comment_count, unclosed_byte_count)

    def _build_token_pattern(self) -> bytes:
        """Return a regex that captures skipped lines, byte order marks and quoted cells.

        Concatenated files have byte order marks after the first line. An unclosed quote is
        captured alone.
        """
        dialect = self.dialect
        bom = _BOM.decode()
        skipped_line = r"[#%][^\r\n]*" if dialect.is_numeric else COMMENT_PATTERN
        if dialect.has_horizontal_rules:  # database shells also print a row count
            skipped_line += rf"|{HORIZONTAL_RULE_PATTERN}|\(\d+ rows?[ a-z]*\)"
        pattern = rf"(?:(?<![^\r\n])|(?<={bom}))(?:{skipped_line}|{bom})"
        if not dialect.has_dicts:
            is_space_delimited = dialect.delimiter in (SPACES, WIDE_SPACES)
            boundary = (" \t" if is_space_delimited else re.escape(dialect.delimiter)) + r"\r\n"
            padding = "" if is_space_delimited else " *+"
            quoted_cell = rf'{padding}"(?:[^"]*+(?:""[^"]*+)*+"(?= *(?![^{boundary}])))?'
            pattern += rf"|(?:(?<![^{boundary}])|(?<={bom})){quoted_cell}"
        return f"({pattern})".encode()

    def _normalize_delimiters(self, text: bytes) -> bytes:
        """Return `text`, which has no quoted cells, with one separator between adjacent cells."""
        delimiter = self.dialect.delimiter.encode()
        separator = self.dialect.separator.encode()
        if self.dialect.has_dicts:
            text = _expand_dicts(text, self.dict_keys)
        if self.dialect.delimiter == WIDE_SPACES:
            return re.sub(b"  +", separator, re.sub(rb"(?<![^\r\n]) +", b"", text))
        if self.dialect.delimiter == SPACES:
            return _collapse_whitespace(text)
        if self.dialect.is_padded:
            text = text.replace(delimiter + b" ", delimiter)
        return text if delimiter == separator else text.replace(delimiter, separator)


def _collapse_whitespace(text: bytes) -> bytes:
    """Replace each run of spaces and tabs with one space, and trim each line."""
    text = text.replace(b"\t", b" ")
    is_whitespace = np.frombuffer(text, np.uint8) <= ord(" ")
    if (is_whitespace[1:] & is_whitespace[:-1]).any():
        text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        while b"  " in text:
            text = text.replace(b"  ", b" ")
        text = text.replace(b"\n ", b"\n").replace(b" \n", b"\n")
    return text.strip(b" ")


def _expand_dicts(text: bytes, keys: Sequence[str]) -> bytes:
    """Replace the dict at the end of each row with a quoted cell for each of `keys`."""
    # Two groups for each key: a string's content, or any other value.
    value = r"""(?:(?:[\w.]+\()?'([^'"\r\n]*)'|(?:np\.\w+\()?([^,)}"\s]+))"""
    lookaheads = "".join(rf"(?=(?:[^\r\n]*?'{re.escape(key)}': {value})?)" for key in keys)
    replacement = "".join(rf' "\g<{2 * i + 1}>\g<{2 * i + 2}>"' for i in range(len(keys)))
    return re.sub(rf" \{{{lookaheads}[^\r\n]*".encode(), replacement.encode(), text)


def _has_valid_quoting(text: bytes, separator: str) -> bool:
    """Return whether each quote opens a cell, closes it or is doubled.

    Arrow's CSV reader does not report invalid quoting.
    """
    data = np.frombuffer(b"\n" + text + b"\n", np.uint8)
    quote_indices = np.flatnonzero(data == ord('"'))
    before_opening = data[quote_indices[::2] - 1]
    after_closing = data[quote_indices[1::2] + 1]
    adjacent_bytes = np.concatenate([before_opening, after_closing]).tobytes()
    invalid_bytes = adjacent_bytes.translate(None, f'{separator}\r\n"'.encode())
    return len(quote_indices) % 2 == 0 and not invalid_bytes
