"""The unused columns of an edge table: each is listed in the summary, or raises an error."""

from collections.abc import Sequence

import pyarrow as pa

from rpdlc.adapters.tabular import cells
from rpdlc.adapters.tabular.column_options import format_column_option
from rpdlc.adapters.tabular.table import Table
from rpdlc.adapters.tabular.weights_and_labels import find_negative_number
from rpdlc.domain.errors import InputError
from rpdlc.domain.read_options import ReadOptions


def describe_ignored_columns(table: Table, columns: Sequence[int]) -> list[str]:
    """Return the summary line's note on the ignored `columns`, or no note if there are none."""
    return [f"ignored: {', '.join(map(table.get_column_title, columns))}"] if columns else []


def format_both_schemas(table: Table, options: ReadOptions) -> str:
    """Format the column names of the version's table and of `table` for an error message."""
    if options.schema and options.schema.names:
        expected_names = list(options.schema.names)
    else:
        expected_names = [
            name for role, name in options.default_columns.items() if name and role != "time_format"
        ]
    return f"the version's table had {expected_names}, and this one has {table.names}"


def check_negative_values(
    table: Table, rows: pa.Table, ignored_columns: Sequence[int], options: ReadOptions
) -> None:
    """Raise if one of `ignored_columns` has a negative number.

    Ignoring a negative rating would turn it into a positive edge. The check is skipped if
    `options.weight` is set, and for the columns that the version's table had.
    """
    schema = options.schema
    is_unweighted_version = schema is not None and options.weight is False
    if options.weight is not None and not is_unweighted_version:
        return
    for column in ignored_columns:
        if schema and table.names[column] in schema.names:
            continue
        if (row := find_negative_number(rows[column])) is None:
            continue
        value = cells.as_trimmed_text(rows[column][row : row + 1])[0].as_py()
        weight_option = format_column_option(table, options, "weight", column)
        if schema or options.default_columns:
            hint = (
                f"Say {weight_option} if so, or remove the column: "
                f"{format_both_schemas(table, options)}"
            )
        else:
            hint = (
                f"Say {weight_option} if so; if not, name another column with "
                f"{options.format_argument('weight')}, or say "
                f"{options.format_argument('weight', False)}"
            )
        raise InputError(
            f"{table.locate_row(row)}: {table.get_column_title(column)} holds negative numbers, "
            f"such as {value}, and would be ignored. Do they mark negative links? {hint}"
        )
