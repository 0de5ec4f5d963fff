"""Selection of the key: the column of a node table that holds the node ids."""

from collections.abc import Mapping, Sequence

import pyarrow as pa

from rpdlc.adapters.tabular import cells, vocabulary
from rpdlc.adapters.tabular.table import Table
from rpdlc.domain.errors import InputError
from rpdlc.domain.graph.graph import Graph
from rpdlc.domain.graph.id_normalization import normalize_unicode
from rpdlc.domain.graph.ids import UNKNOWN

KEY_ROLE = "node_id"
"""The entry of `ReadReport.columns` for a key that `get_default_key` would not select."""
_MIN_DISTINCT_FRACTION = 0.9
"""A key may have a few repeated rows."""
_MAX_ACCIDENTAL_OVERLAP = 0.1
"""A column with at most this fraction of the best column's matches has them by chance."""


def find_requested_keys(tables: Sequence[Table], node_id: str | int | None) -> list[int | None]:
    """Return the column that `node_id` names in each of `tables`, or None where there is none.

    The tables of two sides may name their keys differently, so one match is enough.

    Raises
    ------
    InputError
        If `node_id` is given and no table has that column.
    """
    keys: list[int | None] = []
    errors = []
    for table in tables:
        try:
            keys.append(table.resolve_column(node_id, "`node_id`"))
        except InputError as error:
            keys.append(None)
            errors.append(error)
    if errors and len(errors) == len(tables):
        raise errors[0]
    return keys


def get_default_key(table: Table, graph: Graph, roles: Mapping[str, str]) -> tuple[int, bool]:
    """Return the key that the header suggests, and whether it was identified by its name.

    `roles` maps a role, such as source or `KEY_ROLE`, to its column name in the graph's input.
    """
    if roles.get(KEY_ROLE) in table.names:
        return table.names.index(roles[KEY_ROLE]), True
    if (column := vocabulary.find_node_id_column(table.names)) is not None:
        return column, True
    columns = vocabulary.list_non_row_number_columns(table.names)
    # pandas and R write an index of text ids without a name.
    if 0 not in columns:
        sample = cells.as_trimmed_text(table.sample[0])
        if not cells.match_pattern(sample, r"\d*").all():
            return 0, False
    new_columns = (column for column in columns if table.names[column] not in graph.attributes)
    return next(new_columns, 0), False


def detect_key(table: Table, rows: pa.Table, graph: Graph, roles: Mapping[str, str]) -> int:
    """Return the default key, unless another column holds the graph's ids and it does not.

    Raises
    ------
    InputError
        If several columns could be the key.
    """
    default_column, is_named = get_default_key(table, graph, roles)

    def get_distinct_values(column: int) -> pa.Array:
        if pa.types.is_nested(rows[column].type):
            return pa.nulls(0, pa.string())
        return normalize_unicode(cells.as_trimmed_text(rows[column]).unique())

    def count_graph_ids(values: pa.Array) -> int:
        return int((graph.ids.find(values) != UNKNOWN).sum())

    def is_unique(values: pa.Array) -> bool:
        return len(values) >= _MIN_DISTINCT_FRACTION * len(rows)

    default_values = get_distinct_values(default_column)
    default_count = count_graph_ids(default_values)
    if 2 * default_count >= len(rows):
        return default_column
    # A table of a few new nodes has no ids of the graph, and a column of ages may have some.
    min_side_size = min(map(len, graph.ids.sides.values() or [graph.ids]))
    min_count = max(2 * default_count + 1, min_side_size / 2)
    data_columns = vocabulary.list_non_row_number_columns(table.names)
    counts = {
        column: count
        for column in (data_columns if is_named else range(len(table.names)))
        if table.names[column] not in graph.attributes
        and is_unique(values := get_distinct_values(column))
        and (count := count_graph_ids(values)) >= min_count
    }
    if not counts:
        return default_column
    max_count = max(counts.values())
    best_columns = [
        column for column, count in counts.items() if count >= _MIN_DISTINCT_FRACTION * max_count
    ]
    best_columns = [
        column for column in best_columns if vocabulary.is_entity_name(table.names[column])
    ] or best_columns
    is_default_unrelated = default_count <= _MAX_ACCIDENTAL_OVERLAP * max_count
    if is_named and not is_default_unrelated:
        return default_column
    # Row numbers equal the ids of any graph that numbers its nodes, so they are weak evidence.
    has_fractions = cells.match_pattern(default_values, r"-?\d*[.,]\d*[1-9]\d*").any()
    is_weak_evidence = (
        best_columns[0] not in data_columns and is_unique(default_values) and not has_fractions
    )
    if len(best_columns) == 1 and is_default_unrelated and not is_weak_evidence:
        return best_columns[0]
    candidates = table.describe_columns([default_column, *best_columns])
    raise InputError(
        f"{table.name}: the node ids could be in {candidates}; name their column with `node_id`"
    )
