"""Detection of a file's format from the start of its content."""

import re
from enum import Enum

from rpdlc.adapters.files.source import Source
from rpdlc.adapters.files.text import read_head
from rpdlc.domain.errors import InputError
from rpdlc.domain.read_options import ReadOptions


class Format(Enum):
    """The formats that rpdlc reads."""

    TEXT = "delimited text"
    XLSX = "xlsx"
    PARQUET = "Parquet"
    JSON_LINES = "JSON Lines"
    JSON_ARRAY = "JSON"
    NODE_LINK = "node-link JSON"
    GML = "GML"
    XML = "XML"
    PAJEK = "Pajek"
    MATRIX_MARKET = "Matrix Market"


_UNSUPPORTED_SIGNATURES = {
    "xls": rb"\xd0\xcf\x11\xe0",
    "tar": rb".{257}ustar[\0 ]",
    "7z": rb"7z\xbc\xaf",
    "RAR": rb"Rar!\x1a",
    "pickle": rb"\x80[\x02-\x05]",
    "NumPy": rb"\x93NUMPY",
    "HDF5": rb"\x89HDF",
    "MATLAB": rb"MATLAB \d\.\d MAT",
    "R data": rb"RD[XA]\d\n|X\n\0",
    "SQLite": rb"SQLite format 3\0",
    "DuckDB": rb".{8}DUCK.\0",
    "Arrow or Feather": rb"ARROW1\0|FEA1\0",
    "ORC": rb"ORC[\0-\x08\x11]",
    "Avro": rb"Obj\x01",
    "PDF": rb"%PDF-\d",
}
_UNSUPPORTED_TEXT_PATTERNS = {
    "DOT": r'(?is)(?:/\*.*?\*/\s*|//[^\n]*\s*)*+(?:strict\s+)?(?:di)?graph\s*(?:\w+|"[^"]*")?\s*\{',
    "DIMACS": r"(?:c(?:[ \t][^\n]*)?\n\s*)*+p[ \t]+[a-z]+[ \t]+\d+[ \t]+\d+\s+[acen\d]",
    "UCINET DL": r"(?i)dl[\s,]+(?:n[rcm]?\s*=?\s*\d|format\b)",
    "GDF": r"(?i)nodedef>",
    "VNA": r"(?i)\*(?:node|tie) data",
    "LEDA": r"LEDA\.GRAPH",
    "Tulip": r"\(tlp\s",
    "HTML": r"(?i)<(?:!DOCTYPE html|html|table)\b",
    "SQL": r"(?i)(?:--[^\n]*\s*)*+(?:(?:CREATE|DROP) TABLE|INSERT INTO|BEGIN TRANSACTION)\b",
}
_UNSUPPORTED_SUFFIXES = {"TGF": "tgf", "LGL": "lgl", "METIS": "metis", "graph6": "[gsd]6"}
"""Formats whose content is indistinguishable from an edge list."""
_SUPPORTED_TEXT_PATTERNS = {
    Format.PAJEK: r"(?i)\*(?:vertices\s+\d|network\b)",
    Format.GML: r'(?:\w+\s+(?:"[^"]*"|[\d.]+)\s+){0,8}graph\s*\[\s*(?:\w+\s|\])',
    Format.XML: r"<(?:\?xml|(?:\w+:)?(?:graphml|gexf)|!--|!DOCTYPE)",
    Format.JSON_LINES: r'\{[ \t]*"(?:[^\n]*\}[ \t]*\n\s*\{|[^\n\[{]*\}\s*$)'
    r'|\[ *["\d-][^\n\[\],]*,[^\n\[\]]*\][ \t]*\n\s*\[',
    Format.NODE_LINK: r'\{\s*"[^"]*"\s*:',
    Format.JSON_ARRAY: r'\[\s*(?:\{\s*"|\[\s*["\d-])',
}
_BRACKETED_ROW_PATTERN = re.compile(
    r"\s*[(\[{]+[^()\[\]{}]+[,;\s][^()\[\]{}]+[)\]}]+(?:,.*\)\]|[,;])?\s*"
)


def detect_format(source: Source, options: ReadOptions) -> Format:
    """Return the format of `source`. Raise an `InputError` that names an unsupported one."""
    if source.path.is_dir() or source.starts_with(b"PAR1\x15"):
        return Format.PARQUET
    for name, signature in _UNSUPPORTED_SIGNATURES.items():
        if re.match(signature, source.read_first_bytes(), re.DOTALL):
            raise _build_unsupported_error(source, name)
    if source.is_zip:
        return Format.XLSX
    for name, suffix in _UNSUPPORTED_SUFFIXES.items():
        if re.search(rf"(?i)\.{suffix}(?:\.(?:gz|bz2|xz|zst))?$", source.name):
            raise _build_unsupported_error(source, name)
    head = read_head(source, options)
    if re.match(r"(?i)\s*%+ ?MatrixMarket\s", head):
        return Format.MATRIX_MARKET
    head = re.sub("\r\n?", "\n", head[:50_000])
    uncommented_head = re.sub(r"(?m)^[#%].*", "", head).lstrip()
    for name, pattern in _UNSUPPORTED_TEXT_PATTERNS.items():
        if re.match(pattern, uncommented_head):
            raise _build_unsupported_error(source, name)
    for file_format, pattern in _SUPPORTED_TEXT_PATTERNS.items():
        if re.match(pattern, uncommented_head):
            return file_format
    first_lines = uncommented_head.strip().split("\n", 5)[:5]
    # Only the last three are tested, since the lines before them may be a header.
    if all(map(_BRACKETED_ROW_PATTERN.fullmatch, first_lines[-3:])):
        raise InputError(
            f"{source.name} has its rows in brackets, which are no part of an id: take them out, "
            "and write one link a row"
        )
    return Format.TEXT


def _build_unsupported_error(source: Source, name: str) -> InputError:
    hint = "unpack it" if name in ("tar", "7z", "RAR") else "save it as CSV, Parquet or GraphML"
    return InputError(f"{source.name} is in {name} format, which rpdlc does not read: {hint}")
