"""The mapping between a table's columns and the options that name them."""

from rpdlc.adapters.tabular.column_names import parse_column_name
from rpdlc.adapters.tabular.table import Table
from rpdlc.domain.read_options import ReadOptions


def select_column(table: Table, requested: str | int | None, argument: str) -> int | None:
    """Return the index of the column that an option names. A name may omit its `:type`."""
    if isinstance(requested, str):
        key = requested.strip().casefold()
        if all(name.strip().casefold() != key for name in table.names):
            typed_names = (
                name for name in table.names if parse_column_name(name).untyped.casefold() == key
            )
            requested = next(typed_names, requested)
    return table.resolve_column(requested, argument)


def select_role_column(table: Table, options: ReadOptions, role: str) -> int | None:
    """Return the index of the column that the option `role`, such as "time", names."""
    return select_column(table, getattr(options, role), options.format_argument(role))


def format_column_option(table: Table, options: ReadOptions, role: str, column: int) -> str:
    """Format the option that selects `column` as `role`: by its name if that is unique."""
    name = table.names[column]
    is_unique = table.has_header and name.strip() and table.names.count(name) == 1
    return options.format_argument(role, name if is_unique else column + 1)
