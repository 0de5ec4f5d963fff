"""Tokenization of column names, on which all matching of names is based."""

import re
from functools import lru_cache

import attrs

_MAX_NAME_LENGTH = 100
"""Header detection also parses data cells, which may be very long."""
_TYPE_SUFFIX = re.compile(
    r"(?i)(?<=.):\s*(?:u?int(?:eger)?\d*|long|short|byte|float\d*|double|decimal|number|"
    r"bool(?:ean)?|char|str(?:ing)?|text|token|(?:local)?(?:date|time|datetime)|duration|point)"
    r"(?:_seq|\[\]|\(\w*\)|\{.*\})?\s*$"
)
_NEO4J_ID = re.compile(r"(.*):((?:START_|END_)?ID)(?:\((.*)\))?(?:\{.*\})?\s*")
_QUALIFIER_OR_UNIT = re.compile(r"^[^(\[]*[.:]|[(\[].*")
_CAMEL_CASE_BOUNDARY = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")


@attrs.frozen
class ColumnName:
    """A header name, split into lowercase words.

    Attributes
    ----------
    untyped : str
        The name as written, without the type of `name:type`.
    words : tuple of str
        Its words and numbers. Those of a Neo4j id column are the keyword's, such as start and id.
    local_words : tuple of str
        The same, without the qualifier of `r.weight` or the unit of `weight (kg)`.
    id_space : str
        The `Person` of Neo4j's `:START_ID(Person)`; empty for any other name.
    """

    untyped: str
    words: tuple[str, ...]
    local_words: tuple[str, ...]
    id_space: str = ""


def parse_column_name(name: str) -> ColumnName:
    """Split a name at punctuation, digits and camelCase boundaries.

    >>> parse_column_name("r.bookRating:float").local_words
    ('book', 'rating')
    """
    return _parse_short_name(name[:_MAX_NAME_LENGTH].strip())


@lru_cache(maxsize=4096)
def _parse_short_name(name: str) -> ColumnName:
    if match := _NEO4J_ID.fullmatch(name):
        words = _split_words(match[2])
        return ColumnName(match[1] or f":{match[2]}", words, words, match[3] or "")
    untyped = _TYPE_SUFFIX.sub("", name)
    words = _split_words(untyped)
    return ColumnName(untyped, words, _split_words(_QUALIFIER_OR_UNIT.sub("", untyped)) or words)


def _split_words(text: str) -> tuple[str, ...]:
    return tuple(re.findall(r"[^\W\d_]+|\d+", _CAMEL_CASE_BOUNDARY.sub(" ", text).lower()))
