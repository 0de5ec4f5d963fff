"""The options for reading a user's file."""

from collections.abc import Mapping

import attrs

from rpdlc.domain.table_schema import TableSchema

_GRAPH_ONLY_OPTIONS = (
    "kind", "weight", "time", "time_format", "label", "adjacency_list", "attributes", "node_id",
)  # fmt: skip

YEAR_LAST_PATTERN = r"^(\d\d?)[-/.] ?(\d\d?)[-/.] ?(\d{4})\b"
"""Matches a date in day-month-year or month-day-year order."""


@attrs.frozen(kw_only=True)
class ReadOptions:
    """The options for reading a table. An option that is None is inferred from the file.

    Parameters
    ----------
    source, target, weight, time : str or int, optional
        Columns, by name in any letter case, or by position from 1. `weight=False` reads no weights.
    header, label, adjacency_list : bool, optional
    kind, delimiter, encoding, time_format : str, optional
    attributes : tuple of str, optional
    node_id : str or int, optional
        As in `load_graph`.

    Examples
    --------
    >>> rpdlc.ReadOptions(source="follower", header=True).source
    'follower'
    """

    source: str | int | None = None
    target: str | int | None = None
    weight: str | int | None = None
    time: str | int | None = None
    time_format: str | None = None
    kind: str | None = None
    label: bool | None = None
    adjacency_list: bool | None = None
    attributes: tuple[str, ...] | None = None
    node_id: str | int | None = None
    header: bool | None = None
    delimiter: str | None = None
    encoding: str | None = None
    prefix: str = attrs.field(default="", repr=False)
    """The prefix of these options' names in a command that reads two files."""
    default_columns: Mapping[str, str] = attrs.field(factory=dict, repr=False, eq=False)
    """The columns and `time_format` of a version's own graph, for a table that has them too."""
    schema: TableSchema | None = attrs.field(default=None, repr=False, eq=False)
    """The schema of a version's own table, if the version stored one."""

    def get_option_name(self, option: str) -> str:
        """Return `option` with `prefix`, unless it is an option that only a graph has."""
        return option if option in _GRAPH_ONLY_OPTIONS else self.prefix + option

    def format_argument(self, option: str, value: object = None) -> str:
        """Format `option` for a message, as `name`, or as `name=value` to suggest a `value`."""
        name = self.get_option_name(option)
        return f"`{name}`" if value is None else f"`{name}={value!r}`"
