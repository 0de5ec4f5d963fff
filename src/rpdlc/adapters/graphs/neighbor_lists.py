"""Detection of several neighbors in one row or cell, which an edge table reader would lose."""

import re
from collections.abc import Mapping, Sequence

import pyarrow.compute as pc

from rpdlc.adapters.tabular import cells, vocabulary
from rpdlc.adapters.tabular.column_names import parse_column_name
from rpdlc.adapters.tabular.column_profiles import ColumnPairProfile, ColumnProfile
from rpdlc.adapters.tabular.endpoint_columns import EndpointColumns
from rpdlc.adapters.tabular.table import Table
from rpdlc.domain.compute.columns import Column, build_text_column
from rpdlc.domain.errors import InputError
from rpdlc.domain.read_options import ReadOptions

_SEPARATORS = ";|,\n "
_BRACKETED_LIST_PATTERN = re.compile(r"(?s)\[(.*)\]|\{(.*)\}")
_LIST_ITEM_PATTERN = re.compile(r"""'([^']*)'|"([^"]*)"|([^,\s][^,]*)""")


def reject_extra_neighbor_columns(
    table: Table,
    profiles: Mapping[int, ColumnProfile],
    endpoint_columns: EndpointColumns | None,
    options: ReadOptions,
) -> None:
    """Raise if a third column holds the same ids as `endpoint_columns`, as in an adjacency list.

    `profiles` maps column indices to their profiles. If `endpoint_columns` is None, the first two
    of them are the endpoints.
    """
    endpoint_indices = endpoint_columns or list(profiles)[:2]
    endpoints = [profiles[column] for column in endpoint_indices if column in profiles]
    if len(endpoints) < 2:
        return
    if (
        endpoint_columns is None
        and table.has_header
        and not ColumnPairProfile(*endpoints).intersection_size
    ):
        return
    extra_profiles = [
        profile
        for profile in profiles.values()
        if profile not in endpoints
        and _is_neighbor_column(table, profile, endpoints, endpoint_columns)
    ]
    if not extra_profiles:
        return
    id_columns = sorted(profile.index for profile in [*endpoints, *extra_profiles])
    hint = options.format_argument("adjacency_list", True)
    if table.has_header and len(id_columns) < len(profiles):
        node_name, *neighbor_names = (
            table.names[column] or str(column + 1) for column in id_columns
        )
        hint += f" {options.format_argument('source', node_name)}"
        hint += f" {options.format_argument('target', ','.join(neighbor_names))}"
    raise InputError(
        f"{table.name}: more than two columns may hold ids: {table.describe_columns(id_columns)}. "
        f"If a row lists a node and several neighbours, say {hint}; if it is one link, name its "
        "two ends"
    )


def _is_neighbor_column(
    table: Table,
    profile: ColumnProfile,
    endpoints: list[ColumnProfile],
    endpoint_columns: EndpointColumns | None,
) -> bool:
    """Return whether the column of `profile` appears to hold the same ids as `endpoints`."""
    source, target = endpoints
    if profile.index == 0 and cells.match_pattern(profile.values[:100], ".+:").all():
        return True  # as in "1: 2 3"
    if profile.is_measure or profile.is_text != target.is_text:
        return False
    if not table.has_header and len(profile.values) < len(target.values):
        return True  # the rows differ in length
    name = table.names[profile.index]
    source_name, target_name = table.names[source.index], table.names[target.index]
    if table.has_header and _strip_numbers(name) in map(_strip_numbers, (source_name, target_name)):
        # Numbered columns, as in "friend1,friend2".
        return not profile.is_key or endpoint_columns is None or profile.index > endpoint_columns[1]
    pair_profiles = [ColumnPairProfile(endpoint, profile) for endpoint in endpoints]
    overlaps = [pair.overlap for pair in pair_profiles]
    overlap = min(overlaps) if endpoint_columns is None else max(overlaps)
    self_loop_count = sum(pair.self_loop_count for pair in pair_profiles)
    if profile.is_text:
        return overlap >= 0.3 and 2 * self_loop_count < len(profile.values)
    # Numbers that are not ids overlap with integer ids too, but sometimes equal an id in their row.
    min_overlap = 0.75 if profile.is_key else 0.5
    has_overlap = min(source.distinct_count, profile.distinct_count) > 4 and overlap >= min_overlap
    is_row_number = profile.is_key and vocabulary.normalize_name(source_name) == "source"
    return (
        has_overlap and not self_loop_count and vocabulary.may_name_ids(name) and not is_row_number
    )


def _strip_numbers(name: str) -> list[str]:
    """Return the words of the column `name` that are not numbers."""
    return [word for word in parse_column_name(name).words if not word.isdecimal()]


def reject_list_cells(
    table: Table, endpoint_columns: Sequence[int], ids: Sequence[Column], options: ReadOptions
) -> None:
    """Raise for the first cell that lists several ids, which would be read as a single id.

    `ids` holds the parsed source column and target column.
    """
    separators = [detect_list_separator(column, ids) for column in ids]
    if not any(separators):
        return
    list_side = 1 if separators[1] else 0
    hint = f"say {options.format_argument('adjacency_list', True)}"
    if all(separators):
        hint = "write one link a row"
    elif tuple(endpoint_columns) != (0, 1) or len(table.names) > 2 or list_side == 0:
        node_column, list_column = endpoint_columns[1 - list_side], endpoint_columns[list_side]
        for role, column in (("source", node_column), ("target", list_column)):
            hint += f" {options.format_argument(role, table.names[column] or column + 1)}"
    is_list = cells.match_pattern(ids[list_side], rf"(?s)\[.*\]|.*[{separators[list_side]}].*")
    single_id_option = options.format_argument("adjacency_list", False)
    message = f"lists several ids in one cell: {hint}; or, if it is one id, {single_id_option}"
    cells.require_valid_cells(~is_list, ids[list_side], table.locate_row, message)


def detect_list_separator(column: Column, id_columns: Sequence[Column]) -> str | None:
    """Return the separator within the cells of `column`, or None if they are not lists of ids.

    A character is the separator if most sampled cells that contain it split into ids: values of
    `id_columns`, email addresses or integers.
    """
    if not cells.contains_any_byte(column, f"{_SEPARATORS}[".encode()):
        return None
    if cells.match_pattern(column[:1000], r"(?s)\[.*\]|").all():
        return ","
    for separator in _SEPARATORS:
        if not cells.contains_any_byte(column, separator.encode()):
            continue
        sample = pc.unique(column.filter(pc.match_substring(column, separator))[:5000]).to_pylist()
        item_lists = [split_id_list(cell, separator) for cell in sample]
        all_items = build_text_column([item for items in item_lists for item in items])
        known_ids = {
            node_id
            for ids in id_columns
            for node_id in pc.unique(ids.filter(pc.is_in(ids, all_items))).to_pylist()
        }
        # Names often contain commas and spaces, so these separators need every item to be an id.
        quantifier = all if separator in ", " else any
        id_pattern = r"\S+@\S+" if separator == " " else r"\S+@\S+|\d+"
        is_list = [
            (len(items) > 1 and quantifier(item in known_ids for item in items))
            or (len(items) > 1 and all(re.fullmatch(id_pattern, item) for item in items))
            or (separator == "," and bool(_BRACKETED_LIST_PATTERN.fullmatch(cell)))
            for cell, items in zip(sample, item_lists, strict=True)
        ]
        if 2 * sum(is_list) > len(is_list):
            return separator
    return None


def split_id_list(cell: str, separator: str | None) -> list[str]:
    """Split `cell` into ids at `separator`. A comma-separated list may have brackets and quotes."""
    if separator == "," and (match := _BRACKETED_LIST_PATTERN.fullmatch(cell)):
        content = match[1] or match[2] or ""
        return ["".join(groups).strip() for groups in _LIST_ITEM_PATTERN.findall(content)]
    items = cell.split(separator) if separator else [cell]
    return [item.strip() for item in items if item.strip()]
