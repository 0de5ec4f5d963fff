"""Reader of Matrix Market files, based on scipy."""

import io
import re

import attrs

from rpdlc.adapters.graph_formats.declared_nodes import check_declared_node_count
from rpdlc.adapters.graphs.objects import read_sparse_matrix
from rpdlc.domain.errors import InputError
from rpdlc.domain.formatting import format_count
from rpdlc.domain.graph.edge_list import EdgeList
from rpdlc.domain.read_options import ReadOptions

_NUMBER_PATTERN = r"-?(?:(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|(?i:nan|inf(?:inity)?))"
_FORTRAN_EXPONENT_PATTERN = re.compile(r"(?<=[\d.])(?:[DdQq](?=[-+]?\d)|(?=[-+]\d))")
"""The D of 1.5D+02, or the position of the letter that Fortran omits in 1.5+100."""


def read_matrix_market(name: str, text: str, options: ReadOptions) -> EdgeList:
    """Parse the Matrix Market `text` as an adjacency matrix. The ids count from 1."""
    from scipy.io import mmread
    from scipy.sparse import coo_array

    text = re.sub(r"(?i)^\s*%+ ?MatrixMarket", "%%MatrixMarket", re.sub("\r\n?", "\n", text))
    size_line = re.search(r"(?m)^[ \t]*(\d+)[ \t]+(\d+)(?:[ \t]+(\d+))?", text)
    if size_line is None or "\0" in text:
        raise InputError(f"{name} is not valid Matrix Market: it has no line with the matrix size")
    row_count, column_count, entry_count = size_line.groups()
    check_declared_node_count(name, row_count, text)
    check_declared_node_count(name, column_count, text)
    # A dense matrix declares no entry count, and may store only one triangle.
    min_entry_count = (
        int(entry_count[:30]) if entry_count else int(row_count) * int(column_count) // 2
    )
    if min_entry_count > len(text):
        raise InputError(f"{name} declares more entries than it holds")
    header = text[: size_line.end()]
    entry_lines = _normalize_numbers(text[size_line.end() :])
    notes = _validate_entries(name, header, entry_lines, is_coordinate=entry_count is not None)
    # With the field type integer, scipy would truncate a value such as 1.5 or 1e2.
    text = re.sub(r"(?i)\A(.*?\s)(?:unsigned-)?integer\b", r"\1real", header) + entry_lines
    try:
        matrix = coo_array(mmread(io.BytesIO(text.encode() + b"\n"), spmatrix=False))
    except (ValueError, OverflowError, RuntimeError) as error:
        raise InputError(f"{name} is not valid Matrix Market: {error}") from error
    is_symmetric = "general" not in text[: text.find("\n")].lower()
    if is_symmetric:  # drop the upper triangle, which scipy has filled in
        is_lower = matrix.row >= matrix.col
        matrix = coo_array(
            (matrix.data[is_lower], (matrix.row[is_lower], matrix.col[is_lower])), matrix.shape
        )
    edges = read_sparse_matrix(name, matrix, options, first_id=1)
    return attrs.evolve(edges, is_bidirectional=is_symmetric, notes=(*edges.notes, *notes))


def _normalize_numbers(text: str) -> str:
    """Rewrite Fortran exponents and leading plus signs in the notation that scipy parses."""
    return re.sub(r"(?<=\s)\+", "", _FORTRAN_EXPONENT_PATTERN.sub("e", text))


def _validate_entries(
    name: str, header: str, entry_lines: str, is_coordinate: bool
) -> tuple[str, ...]:
    """Raise `InputError` for a malformed entry, and return a note if entries have extra fields.

    scipy parses the longest numeric prefix of a value and skips the rest of the line.
    """
    banner = header.partition("\n")[0].lower()
    value_count = 0 if "pattern" in banner else 2 if "complex" in banner else 1
    fields = [r"\d+"] * (2 if is_coordinate else 0) + [_NUMBER_PATTERN] * value_count
    entry_pattern = r"[ \t]+".join(fields)
    notes: tuple[str, ...] = ()
    irregular_line_pattern = rf"(?m)^(?![ \t]*+(?:{entry_pattern})?[ \t]*(?:%.*)?$).+"
    for line in re.finditer(irregular_line_pattern, entry_lines):
        if not re.match(rf"[ \t]*{entry_pattern}[ \t]", line[0]) or not is_coordinate:
            line_number = (header + entry_lines[: line.start()]).count("\n") + 1
            expected = format_count(value_count, "number")
            if is_coordinate:
                expected = f"2 indices and {expected}"
            raise InputError(
                f"{name}, line {line_number}: expected {expected}, got {line[0].strip()[:60]!r}"
            )
        notes = (f"fields after the first {len(fields)} ignored: the header declares no more",)
    return notes
