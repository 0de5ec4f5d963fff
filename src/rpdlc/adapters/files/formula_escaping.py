"""Escaping of cells that a spreadsheet would evaluate as formulas (CSV injection)."""

import pyarrow.compute as pc

from rpdlc.adapters.tabular.cells import contains_any_byte
from rpdlc.domain.compute.columns import Column

# A leading apostrophe makes a spreadsheet treat a formula as text. A formula that already has one
# gets another, so that unescaping can always remove exactly one.
_FORMULA_PATTERN = r"^'*\s*[-=+@]"
_HARMLESS_PATTERN = r"^'*\s*(@[\pL\pN_.@-]*|[-+][\d ().-]*|[-+][\d.,]+([eE][-+]?\d+)?)$"
"""Handles, phone numbers and signed numbers, which start like formulas but stay unescaped."""


def _is_formula(text: Column) -> Column:
    is_harmless = pc.match_substring_regex(text, _HARMLESS_PATTERN)
    return pc.and_not(pc.match_substring_regex(text, _FORMULA_PATTERN), is_harmless)


def escape_formulas(text: Column) -> Column:
    """Return `text` with an apostrophe before each cell that is a formula."""
    if not contains_any_byte(text, b"=+-@"):
        return text
    return pc.if_else(_is_formula(text), pc.utf8_replace_slice(text, 0, 0, "'"), text)


def unescape_formulas(text: Column) -> Column:
    """Return `text` without the apostrophes that `escape_formulas` added."""
    if not contains_any_byte(text, b"'"):
        return text
    is_escaped = pc.and_(pc.starts_with(text, "'"), _is_formula(text))
    return pc.if_else(is_escaped, pc.utf8_slice_codeunits(text, 1), text)
