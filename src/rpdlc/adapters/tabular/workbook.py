"""Conversion of an xlsx sheet to CSV, so that the reader for delimited text can parse it."""

import csv
import re
import zipfile
from typing import Any

import attrs

from rpdlc.adapters.files.source import Source
from rpdlc.domain import limits
from rpdlc.domain.errors import InputError, LimitError, RpdlcError, require_within_limit
from rpdlc.domain.formatting import format_count

_EXACT_INTEGER_LIMIT = 1e15
"""A spreadsheet stores 15 significant digits."""


def convert_sheet_to_csv(source: Source) -> tuple[Source, tuple[str, ...]]:
    """Return a temporary CSV file, and a note with the sheet's name if there are several sheets."""
    try:
        _check_sheet_sizes(source)
        sheet_name, rows, has_other_sheets = _read_sheet(source)
    except KeyboardInterrupt, SystemExit, RpdlcError:
        raise
    except BaseException as error:  # a panic in the Rust reader does not derive from Exception
        raise InputError(f"{source.name} is not a readable workbook: {error}") from error
    path = source.temporary_directory / "sheet"
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n", quoting=csv.QUOTE_ALL)
        for row_number, row in enumerate(rows, 1):
            if any(cell != "" for cell in row):
                writer.writerow([_format_cell(cell, source.name, row_number) for cell in row])
            else:
                writer.writerow([])
    notes = (f"sheet {sheet_name}",) if has_other_sheets else ()
    return attrs.evolve(source, path=path), notes


def _read_sheet(source: Source) -> tuple[str, list[list[Any]], bool]:
    """Return the name and rows of the first non-empty sheet, and whether there are other sheets.

    Visible sheets precede hidden ones. Within each group, those named for edges, links or pairs
    come first.
    """
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    with source.path.open("rb") as file:
        workbook = CalamineWorkbook.from_filelike(file)
    hidden_names = {
        metadata.name
        for metadata in workbook.sheets_metadata
        if metadata.visible != SheetVisibleEnum.Visible
    }
    sheet_names = sorted(
        workbook.sheet_names,
        key=lambda name: (name in hidden_names, not re.search("(?i)edge|link|pair", name)),
    )
    for name in sheet_names:
        sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
        if sheet.start is not None:
            # Empty rows keep the CSV's line numbers equal to the sheet's row numbers.
            leading_rows: list[list[Any]] = [[]] * sheet.start[0]
            title = f"{name} (hidden)" if name in hidden_names else name
            return title, leading_rows + sheet.to_python(), len(sheet_names) > 1
    return "", [], False


def _check_sheet_sizes(source: Source) -> None:
    """Raise `LimitError` if the used range of a sheet is too large or too sparse.

    The reader allocates the entire range, so one distant cell could exhaust the memory.
    """
    with zipfile.ZipFile(source.path) as archive:
        for name in filter(re.compile(r"xl/worksheets/[^/]*$").match, archive.namelist()):
            xml = archive.read(name)
            value_count = len(re.findall(rb"<(?:\w+:)?(?:v|is)[ >]", xml))
            last_column, last_row = _find_last_cell(xml)
            # Column letters are digits in bijective base 26, and `& 31` maps A and a to 1.
            width = sum(
                (letter & 31) * 26**power for power, letter in enumerate(reversed(last_column))
            )
            cell_count = width * last_row
            if cell_count > max(
                limits.SPARSITY_EXEMPT_CELLS, limits.MAX_SHEET_SPARSITY * value_count
            ):
                raise LimitError(
                    f"{source.name}: a sheet with {format_count(value_count, 'value')} reaches to "
                    f"column {last_column.decode()} and row {last_row}, which is past the limit; "
                    "delete the stray cells far from the table"
                )
            require_within_limit(
                cell_count, limits.MAX_SHEET_CELLS, f"{source.name}: cells in a sheet"
            )


def _find_last_cell(xml: bytes) -> tuple[bytes, int]:
    """Return the letters of the last used column, and the number of the last used row."""
    # Empty cell and row elements have only formatting, and the reader does not allocate them.
    xml = re.sub(rb"<(?:\w+:)?(?:c|row)\b[^<>]*/>", b"", xml)
    xml = re.sub(rb"<(?:\w+:)?row\b[^<>]*>\s*</(?:\w+:)?row>", b"", xml)
    columns = set(re.findall(rb"""\sr=["']([A-Za-z]+)\d""", xml))
    last_column = max(columns, key=lambda letters: (len(letters), letters), default=b"A")
    last_row = max(map(int, re.findall(rb"""\sr=["'][A-Za-z]*(\d+)""", xml)), default=0)
    return last_column, last_row


def _format_cell(cell: object, name: str, row_number: int) -> str:
    """Return the text of `cell`. Raises `InputError` for an integer that may have been rounded."""
    if isinstance(cell, float) and cell.is_integer():
        if abs(cell) >= _EXACT_INTEGER_LIMIT:
            raise InputError(
                f"{name}, row {row_number}: the number {cell:.0f} has more digits than a "
                "spreadsheet keeps; store long ids as text"
            )
        return str(int(cell))
    return str(cell)
