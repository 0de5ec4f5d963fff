"""Normalization of ids that have several textual forms.

Each function first scans the column's raw bytes, so that plain ASCII ids skip the per-value pass.
"""

import re
import unicodedata
from collections.abc import Iterator
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rpdlc.domain.compute.arrays import Array
from rpdlc.domain.compute.columns import Column, build_text_column, get_chunks

SCIENTIFIC_NOTATION_PATTERN = r"-?\d(?:[.,]\d+)?[eE]\+\d\d\d?"
"""A regular expression for scientific notation with a positive exponent, such as 1.5e+07."""

_INVISIBLE_CHARACTERS = "\xad\u200b\u200e\u200f\u202a-\u202e\u2060\ufeff"
_NO_BREAK_SPACES = "\xa0\u2007\u202f"
_REPLACED_CHARACTER_PATTERN = re.compile(f"[{_INVISIBLE_CHARACTERS}{_NO_BREAK_SPACES}]")


def get_string_offsets(chunk: pa.Array) -> Array:
    """Return the `len(chunk) + 1` byte offsets of a `string` array's values in its data buffer."""
    offsets = np.frombuffer(chunk.buffers()[1] or bytes(4), np.int32)
    return offsets[chunk.offset : chunk.offset + len(chunk) + 1]


def get_string_bytes(text: Column) -> Iterator[pa.Buffer]:
    """Yield the concatenated bytes of the values of each chunk of `text`, without copying."""
    for chunk in get_chunks(text):
        if len(chunk) and (data := chunk.buffers()[2]) is not None:
            offsets = get_string_offsets(chunk)
            yield data[offsets[0] : offsets[-1]]


def contains_any_byte(text: Column, characters: bytes) -> bool:
    """Return whether any value of `text` contains any byte of `characters`."""
    return any(
        character in data for data in map(bytes, get_string_bytes(text)) for character in characters
    )


def normalize_unicode(text: Column) -> Column:
    """Return `text` in NFC, with no-break spaces made plain and invisible characters removed.

    If nothing needs to change, the result is `text` itself.

    >>> normalize_unicode(build_text_column(["Jose\\u0301\\xa0Li\\u200b"])).to_pylist()
    ['José Li']
    """
    if all(map(_is_normalized, get_string_bytes(text))):
        return text
    text = pc.replace_substring_regex(text, f"[{_INVISIBLE_CHARACTERS}]", "")
    text = pc.replace_substring_regex(text, f"[{_NO_BREAK_SPACES}]", " ")
    return pc.utf8_normalize(pc.utf8_trim_whitespace(text), "NFC")


def _is_normalized(data: pa.Buffer) -> bool:
    is_ascii = np.frombuffer(data, np.int8).min(initial=0) >= 0
    if is_ascii:
        return True
    text = str(data, errors="replace")
    return unicodedata.is_normalized("NFC", text) and not _REPLACED_CHARACTER_PATTERN.search(text)


def normalize_integers(text: Column) -> Column:
    """Rewrite integers that were formatted as floats as plain digits, unless digits were lost.

    >>> ids = build_text_column(["2.0", "1e+05", "4.20e+01", "1.23E+18", "1.000"])
    >>> normalize_integers(ids).to_pylist()
    ['2', '100000', '42', '1.23E+18', '1.000']
    """
    if contains_any_byte(text, b".,"):
        # Exactly three zeros are left alone: they may follow a thousands separator.
        text = pc.replace_substring_regex(text, r"^(-?\d{1,16})[.,](?:00?|0000+)$", r"\1")
    if not contains_any_byte(text, b"+"):
        return text
    unique_values = pc.unique(text)
    expanded = build_text_column([_expand_exponent(value) for value in unique_values.to_pylist()])
    return expanded.take(pc.index_in(text, unique_values))


def _expand_exponent(value: str) -> str:
    """Return the digits of an exact integer in scientific notation, and any other `value` as is."""
    if not re.fullmatch(SCIENTIFIC_NOTATION_PATTERN, value, re.ASCII):
        return value
    number = Decimal(value.replace(",", "."))
    # numpy writes every digit in the mantissa, and R writes 100000 as 1e+05.
    is_exact = len(number.as_tuple().digits) > number.adjusted() or value[1] == "e"
    return str(int(number)) if is_exact and abs(number) < 2**53 and number == int(number) else value
