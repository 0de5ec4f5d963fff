"""Detection of the label column of an edge table, in which 0 marks a row as a non-edge."""

from collections.abc import Sequence
from typing import NamedTuple

import pyarrow as pa

from rpdlc.adapters.graphs.edge_values import EdgeValueReader
from rpdlc.adapters.tabular import vocabulary
from rpdlc.adapters.tabular.table import Table
from rpdlc.adapters.tabular.weights_and_labels import parse_booleans, parse_labels
from rpdlc.domain.compute.arrays import BoolArray
from rpdlc.domain.errors import InputError
from rpdlc.domain.formatting import format_count
from rpdlc.domain.read_options import ReadOptions

_MAX_NON_EDGE_FRACTION = 0.75
"""The largest fraction of rows that a label column may drop without the option `label`."""


class EdgeLabels(NamedTuple):
    """The index of the label column, and the mask of the rows that it marks as non-edges."""

    column: int
    is_non_edge: BoolArray


def read_labels(
    table: Table,
    rows: pa.Table,
    unassigned_columns: Sequence[int],
    value_reader: EdgeValueReader,
    options: ReadOptions,
) -> EdgeLabels | None:
    """Find and parse the label among `unassigned_columns`, or return None if there is none.

    The label is the column with a label's name, or a weight column with only 0 and 1.

    Raises
    ------
    InputError
        If `options.label` is true and no column can be the label. Also if `options.label` is unset
        and the only candidate has 0 and 1 under another name, or would drop most rows.
    """
    if options.label is False:
        return None
    schema = options.schema
    stored_column = vocabulary.find_column_by_name(
        schema.label if schema else None, table.names, unassigned_columns
    )
    if stored_column is not None:
        is_edge = parse_labels(rows[stored_column], table.locate_row, allow_missing=True)
        return EdgeLabels(stored_column, ~is_edge)

    weight_column = value_reader.find_weight_column(unassigned_columns)
    label_column = None
    if table.has_header:
        label_column = vocabulary.find_column_among(
            vocabulary.LABEL, table.names, unassigned_columns
        )
    if label_column == value_reader.requested_weight_column:
        label_column = None
    named_candidates = [
        column
        for column in (label_column, weight_column)
        if column is not None and table.has_header
    ]
    unnamed_candidates = _list_unnamed_candidates(
        table, rows, unassigned_columns, value_reader, options
    )
    candidates = list(dict.fromkeys([*named_candidates, *unnamed_candidates]))
    if options.label:
        return _read_required_labels(table, rows, candidates, options)

    # A version that read a column as weights, or ignored it, does the same in added rows.
    is_weighted_version = "weight" in options.default_columns
    keeps_weights = is_weighted_version and not (schema and schema.has_unit_weights)
    for column in candidates:
        if column == weight_column and keeps_weights:
            continue
        if schema and table.names[column] in schema.ignored:
            continue
        if (masks := _parse_binary_column(table, rows, column)) is None:
            continue
        is_true, is_false = masks
        # An all-zero column is a label only if the version's table had a label, or weights here.
        is_expected = (schema and schema.label) or (column == weight_column and is_weighted_version)
        if column != label_column and not (is_false.any() and (is_true.any() or is_expected)):
            continue
        if column in named_candidates and is_false.sum() <= _MAX_NON_EDGE_FRACTION * len(rows):
            return EdgeLabels(column, is_false)
        raise _build_ambiguity_error(table, column, is_false, options)
    return None


def _read_required_labels(
    table: Table, rows: pa.Table, candidates: Sequence[int], options: ReadOptions
) -> EdgeLabels:
    """Parse the first binary column of `candidates`, or else the first, for `label=True`."""
    if not candidates:
        raise InputError(
            f"{options.format_argument('label', True)}: {table.name} has no label column"
        )
    binary_columns = (
        column for column in candidates if _parse_binary_column(table, rows, column) is not None
    )
    column = next(binary_columns, candidates[0])
    return EdgeLabels(column, ~parse_labels(rows[column], table.locate_row))


def _build_ambiguity_error(
    table: Table, column: int, is_false: BoolArray, options: ReadOptions
) -> InputError:
    """Return the error that asks whether the rows in `is_false` are non-edges."""
    return InputError(
        f"{table.locate_row(int(is_false.argmax()))}: does the 0 in "
        f"{table.get_column_title(column)} say that there is no link? That would leave out "
        f"{int(is_false.sum()):,} of {format_count(len(is_false), 'row')}. Say "
        f"{options.format_argument('label', True)} if so, or "
        f"{options.format_argument('label', False)} to keep them all"
    )


def _list_unnamed_candidates(
    table: Table,
    rows: pa.Table,
    unassigned_columns: Sequence[int],
    value_reader: EdgeValueReader,
    options: ReadOptions,
) -> list[int]:
    """List the columns that may be the label although they lack a label's name."""
    schema = options.schema
    if schema and schema.label:  # the version's label column may have been renamed
        return [column for column in unassigned_columns if table.names[column] not in schema.names]
    if not table.has_header:
        return [2] if 2 in unassigned_columns else []
    candidates = [
        column
        for column in vocabulary.list_non_row_number_columns(table.names)
        if column in unassigned_columns and not value_reader.contains_times(column)
    ]
    # In a table of two rows, the values 0 and 1 may be row numbers.
    return candidates if len(candidates) == 1 and len(rows) > 2 else []


def _parse_binary_column(
    table: Table, rows: pa.Table, column: int
) -> tuple[BoolArray, BoolArray] | None:
    """Return the masks of the true and the false rows, or None if `column` has another value."""
    for subset in (table.sample, rows):  # the sample rejects most columns without a full scan
        is_true, is_false, is_missing = parse_booleans(subset[column])
        if not (is_true | is_false | is_missing).all():
            return None
    return is_true, is_false
