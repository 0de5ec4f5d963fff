"""Reader of node tables and feature matrices, which it merges into a graph's attributes."""

import logging
import os
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import attrs
import numpy as np
import pyarrow as pa

from rpdlc.adapters.files.source import open_source
from rpdlc.adapters.graphs import node_columns
from rpdlc.adapters.graphs.derived_columns import find_derived_columns, has_layout
from rpdlc.adapters.graphs.node_key import (
    KEY_ROLE,
    detect_key,
    find_requested_keys,
    get_default_key,
)
from rpdlc.adapters.tabular import cells, vocabulary
from rpdlc.adapters.tabular.edge_ids import parse_edge_ids
from rpdlc.adapters.tabular.object_columns import format_id
from rpdlc.adapters.tabular.readers import read_node_table
from rpdlc.adapters.tabular.table import Table, wrap_arrow_table
from rpdlc.domain.attributes.apply_encoding import select_columns
from rpdlc.domain.attributes.encoded_graph import strip_encoded
from rpdlc.domain.compute.arrays import BoolArray, NodeIndices, find_first_true
from rpdlc.domain.compute.columns import build_table, build_text_column, from_numpy, get_chunks
from rpdlc.domain.errors import InputError
from rpdlc.domain.formatting import format_count
from rpdlc.domain.graph.attribute_columns import build_vector_column, has_value, summarize_columns
from rpdlc.domain.graph.attribute_merging import overlay_column
from rpdlc.domain.graph.edge_list import add_nodes, align_attributes
from rpdlc.domain.graph.graph import Graph
from rpdlc.domain.graph.ids import UNKNOWN
from rpdlc.domain.read_options import ReadOptions

_SIDES = ("source", "target")
_MATRIX_ATTRIBUTE = "vector"
"""The name of the attribute that holds the rows of a feature matrix."""
_IN_MEMORY_NAME = "the nodes"
"""The name of an in-memory table in messages."""


def attach_node_tables(
    graph: Graph, nodes: object, options: ReadOptions, is_new: bool = True
) -> Graph:
    """Return `graph` with the rows and nodes of `nodes`, and with only the selected attributes.

    Those are `options.attributes`, or by default all that were not derived from the edges. The
    report lists every other column. If `is_new`, the graph has just been read, so the attributes
    from its file are converted and filtered too.
    """
    if nodes is None and options.node_id is not None:
        raise InputError("`node_id` names a column of `nodes`, which is not given")
    result = _convert_graph_attributes(graph) if is_new and graph.attributes else graph
    notes = []
    roles = dict(graph.report.columns if graph.report else options.default_columns)
    drawing_candidates = set(graph.attributes)
    with ExitStack() as stack:
        tables = [
            (side, stack.enter_context(_open_node_table(data, graph, roles, options)))
            for side, data in ([] if nodes is None else _list_tables_with_sides(nodes, graph))
        ]
        keys = find_requested_keys([table for _, table in tables], options.node_id)
        for (side, table), requested_key in zip(tables, keys, strict=True):
            rows = table.read_all()
            key = detect_key(table, rows, result, roles) if requested_key is None else requested_key
            if key != get_default_key(table, result, roles)[0]:
                roles[KEY_ROLE] = table.names[key]
            names = _assign_attribute_names(table, key, options.attributes or ())
            result, merged_count = _merge_table(
                result, table, rows, key, names, side, roles, must_match=is_new
            )
            notes.append(_summarize_table(table, key, names, merged_count))
            if has_layout(table.names):
                drawing_candidates.update(table.names)

    accepted = () if is_new else graph.attributes
    result, ignored_notes = _select_attributes(
        result, options.attributes, accepted, drawing_candidates
    )
    if graph.report is None:
        for note in ignored_notes:
            logging.getLogger("rpdlc").warning("%s", note)
    if graph.report is None or result is graph:
        return result
    if added_count := result.node_count - graph.node_count:
        notes.append(f"{format_count(added_count, 'listed node')} with no link kept")
    notes += ignored_notes
    if result.attributes:
        notes.append(summarize_columns(result.attributes))
    report = attrs.evolve(
        graph.report, nodes=result.node_count, notes=(*graph.report.notes, *notes), columns=roles
    )
    return attrs.evolve(result, report=report)


def _convert_graph_attributes(graph: Graph) -> Graph:
    """Return `graph` with the raw attributes from its file converted like a node table's."""

    def locate_node(node: int) -> str:
        return f"{graph.name}, node {graph.ids[node]!r}"

    attributes = {
        name: node_columns.to_attribute_column(name, values, locate_node)
        for name, values in graph.attributes.items()
    }
    return attrs.evolve(graph, attributes=attributes)


def _select_attributes(
    graph: Graph,
    requested: Sequence[str] | None,
    accepted: Collection[str],
    drawing_candidates: Collection[str],
) -> tuple[Graph, list[str]]:
    """Return `graph` with the `requested` attributes, and a note if any other is ignored.

    By default, derived columns are ignored. Those in `accepted` are not tested again.
    """
    if requested is not None:
        selected = node_columns.select_attributes(graph.attributes, requested)
        ignored = ", ".join(name for name in graph.attributes if name not in selected)
        notes = [f"attributes not selected, and left out: {ignored}"] if ignored else []
        return attrs.evolve(graph, attributes=selected), notes
    untested = {name: values for name, values in graph.attributes.items() if name not in accepted}
    if not (reasons := find_derived_columns(graph, untested, drawing_candidates)):
        return graph, []
    ignored = ", ".join(f"{name} ({reason})" for name, reason in reasons.items())
    note = f"drawing and link statistics left out: {ignored}; `attributes` keeps one by name"
    return select_columns(graph, graph.attributes.keys() - reasons), [note]


def _assign_attribute_names(table: Table, key: int, requested: Sequence[str]) -> dict[int, str]:
    """Map column indices to attribute names, except `key` and row numbers not in `requested`.

    A duplicate name gets a suffix, as in pandas: `tag`, `tag.1`.
    """
    requested_names = {name.casefold() for name in requested}
    data_columns = set(vocabulary.list_non_row_number_columns(table.names))
    names = {}
    counts = Counter[str]()
    for column, name in enumerate(table.names):
        if column != key and (column in data_columns or name.casefold() in requested_names):
            unique_name = name
            while counts[unique_name]:
                unique_name = f"{name}.{counts[name]}"
                if counts[unique_name]:
                    counts[name] += 1
            counts[unique_name] += 1
            names[column] = unique_name
    return names


def _summarize_table(table: Table, key: int, names: Mapping[int, str], merged_count: int) -> str:
    """Return the summary line's clause on the key, header and skipped columns of `table`."""
    clauses = [f"{table.name} has its node ids in {table.get_column_title(key)}"]
    if not table.has_header:
        clauses.append("no header")
    if merged_count:
        clauses.append(f"{format_count(merged_count, 'repeated row')} merged")
    skipped = [
        column for column in range(len(table.names)) if column != key and column not in names
    ]
    if skipped:
        clauses.append(f"row numbers left out: {', '.join(map(table.get_column_title, skipped))}")
    return ", ".join(clauses)


def _list_tables_with_sides(nodes: object, graph: Graph) -> list[tuple[str | None, object]]:
    """Return (side, table) for each table in `nodes`.

    The side is a mapping's key, the prefix of a path such as `source=users.csv`, or None.
    """
    if isinstance(nodes, Mapping):
        tables: list[tuple[str | None, object]] = list(nodes.items())
    else:
        tables = [(None, data) for data in (nodes if isinstance(nodes, list) else [nodes])]
    for index, (_, data) in enumerate(tables):
        is_missing_path = isinstance(data, str | os.PathLike) and not Path(data).exists()
        if is_missing_path and (match := re.fullmatch("(source|target)=(.+)", str(data))):
            tables[index] = (match[1], match[2])
    for side, _ in tables:
        if side is None:
            continue
        if side not in _SIDES:
            raise InputError(f"`nodes` as a mapping takes the keys source and target, not {side!r}")
        if not graph.ids.sides:
            raise InputError(f"`nodes` names the {side} side, and the graph is {graph.kind.name}")
    return tables


@contextmanager
def _open_node_table(
    data: Any, graph: Graph, roles: Mapping[str, str], options: ReadOptions
) -> Iterator[Table]:
    """Open `data` as a table. It is a path, an Arrow table, a matrix or (ids, matrix)."""
    if isinstance(data, str | os.PathLike):
        file_options = ReadOptions(
            header=True, node_id=options.node_id, encoding=options.encoding, prefix=options.prefix
        )
        known_names = {*graph.attributes, *roles.values(), *(options.attributes or ())}
        if options.node_id is not None:
            known_names.add(str(options.node_id))
        with open_source(os.fspath(data)) as source:
            yield read_node_table(source, file_options, graph.ids.__contains__, known_names - {""})
    elif hasattr(data, "__arrow_c_stream__"):
        yield wrap_arrow_table(_IN_MEMORY_NAME, pa.table(data))
    else:
        ids, matrix = data if isinstance(data, tuple) and len(data) == 2 else (None, data)
        yield wrap_arrow_table(_IN_MEMORY_NAME, _convert_feature_matrix(ids, matrix))


def _convert_feature_matrix(ids: Sequence[object] | None, matrix: Any) -> pa.Table:
    """Return a table of `ids` and the rows of `matrix`. If `ids` is None, row i has the id i."""
    is_sparse = hasattr(matrix, "tocsr")
    if not (is_sparse or isinstance(matrix, np.ndarray)):
        raise InputError(
            f"`nodes` takes a file, a table, a matrix or (ids, matrix), not {type(matrix).__name__}"
        )
    if matrix.ndim != 2 or not all(matrix.shape) or matrix.dtype.kind not in "biuf":
        raise InputError(
            f"`nodes` as a matrix needs a row of numbers for each node, "
            f"not {matrix.shape} of {matrix.dtype}"
        )
    if ids is None:
        keys = from_numpy(np.arange(matrix.shape[0]))
    else:
        keys = build_text_column([*map(format_id, ids)])
    if len(keys) != matrix.shape[0]:
        raise InputError(f"`nodes` has {len(keys):,} ids for {matrix.shape[0]:,} rows")
    if not is_sparse:
        vectors = node_columns.sanitize_vectors(
            _MATRIX_ATTRIBUTE, np.asarray(matrix), lambda row: f"{_IN_MEMORY_NAME}, row {row + 1}"
        )
    elif np.isfinite(matrix.tocsr().data).all():
        vectors = build_vector_column(matrix)
    else:
        raise InputError("`nodes` as a sparse matrix must hold finite numbers only")
    return build_table({"id": keys, _MATRIX_ATTRIBUTE: vectors})


def _merge_table(
    graph: Graph,
    table: Table,
    rows: pa.Table,
    key: int,
    attribute_names: Mapping[int, str],
    side: str | None,
    roles: Mapping[str, str],
    must_match: bool,
) -> tuple[Graph, int]:
    """Return `graph` with the `rows` of `table`, and the number of duplicate rows that were merged.

    `roles` gives the edge table's column names. In a bipartite graph, a `key` column that has the
    name of an endpoint column implies that side. If `must_match`, some id must be in `graph`.
    """
    [id_column] = parse_edge_ids([rows[key]], table.locate_row)
    row_ids = pa.concat_arrays([build_text_column([]), *get_chunks(id_column)])
    key_name = table.names[key]
    if (row := find_first_true(cells.is_empty(row_ids))) is not None:
        raise InputError(f"{table.locate_row(row)}: the id in column {key_name!r} is empty")
    columns = {
        name: node_columns.to_attribute_column(name, rows[column], table.locate_row)
        for column, name in attribute_names.items()
    }
    if graph.ids.sides and side is None and "side" not in map(vocabulary.normalize_name, columns):
        side = _find_side_by_key_name(key_name, roles)
    if graph.ids.sides and side is None:
        is_target = _infer_row_sides(graph, table, row_ids, columns)
    else:
        is_target = np.full(len(row_ids), side == "target")
    columns = node_columns.bundle_vector_columns(columns, table.locate_row)

    is_unknown = _find_nodes(graph, row_ids, is_target) == UNKNOWN
    if must_match and is_unknown.all():
        raise InputError(
            f"{table.name}: no id in column {key_name!r} is in the graph, whose ids look "
            f"like {graph.ids[graph.nodes_by_degree[0]]!r}; name another column with `node_id`"
        )
    if is_unknown.any():
        new_sources = cells.filter_rows(row_ids, is_unknown & ~is_target)
        new_targets = cells.filter_rows(row_ids, is_unknown & is_target)
        graph = add_nodes(graph, new_sources, new_targets)
    nodes = _find_nodes(graph, row_ids, is_target)
    duplicate_count = _check_duplicate_rows(graph, table, key_name, nodes, columns)
    attributes = dict(graph.attributes)
    for name, values in align_attributes(columns, nodes, graph.node_count).items():
        attributes[name] = (
            overlay_column(name, attributes[name], values) if name in attributes else values
        )
    return attrs.evolve(strip_encoded(graph), attributes=attributes), duplicate_count


def _find_side_by_key_name(key_name: str, roles: Mapping[str, str]) -> str | None:
    """Return the side whose column in the edge table is named `key_name`, if there is one."""
    normalized_name = vocabulary.normalize_name(key_name)
    for side in _SIDES:
        if side in roles and vocabulary.normalize_name(roles[side]) == normalized_name:
            return side
    return None


def _find_nodes(graph: Graph, row_ids: pa.Array, is_target: BoolArray) -> NodeIndices:
    """Return the node index of each of `row_ids` on the side `is_target` gives, or `UNKNOWN`."""
    if not graph.ids.sides:
        return graph.ids.find(row_ids)
    return np.where(is_target, graph.ids.find(row_ids, "target"), graph.ids.find(row_ids, "source"))


def _check_duplicate_rows(
    graph: Graph, table: Table, key_name: str, nodes: NodeIndices, columns: Mapping[str, pa.Array]
) -> int:
    """Return the number of rows that repeat one of `nodes`, and raise if their values differ."""
    _, first_rows, inverse = np.unique(nodes, return_index=True, return_inverse=True)
    duplicate_rows = np.flatnonzero(first_rows[inverse] != np.arange(len(nodes)))
    for row in duplicate_rows.tolist():
        first_row = int(first_rows[inverse[row]])
        for name, values in columns.items():
            if not values[row].equals(values[first_row]):
                raise InputError(
                    f"{table.locate_row(row)}: {graph.ids[nodes[row]]!r} is listed twice in column "
                    f"{key_name!r}, with different values of {name!r}; remove one row, or "
                    "name another key with `node_id`"
                )
    return len(duplicate_rows)


def _infer_row_sides(
    graph: Graph, table: Table, row_ids: pa.Array, columns: dict[str, pa.Array]
) -> BoolArray:
    """Return whether each row is on the target side of the bipartite `graph`.

    In order of precedence, the evidence is a column `side`, which is removed from `columns`; the
    only side that has these attributes, if the ids do not show the side; and the side of each id.
    An unknown id gets the side of the known ids, if they have only one.
    """
    side_column = next(
        (name for name in columns if vocabulary.normalize_name(name) == "side"), None
    )
    if side_column:
        sides = cells.as_text(columns.pop(side_column))
        cells.require_valid_cells(
            cells.is_in(sides, _SIDES), sides, table.locate_row, "is not source or target"
        )
        return cells.is_in(sides, ["target"])
    is_source: BoolArray = graph.ids.find(row_ids, "source") != UNKNOWN
    is_target: BoolArray = graph.ids.find(row_ids, "target") != UNKNOWN
    is_known = is_source | is_target
    node_sides = graph.kind.get_sides(graph.node_count)
    sides_by_attribute = [
        node_sides[has_value(graph.attributes[name])]
        for name in columns
        if name in graph.attributes
    ]
    attribute_sides = np.concatenate([np.empty(0, np.bool_), *sides_by_attribute])
    is_one_sided = len(attribute_sides) > 0 and attribute_sides.all() == attribute_sides.any()
    if is_one_sided and (graph.ids.sides_share_ids or not is_known.any()):
        return np.full(len(row_ids), attribute_sides[0])
    hint = "add a column 'side' that says source or target, or name the table's side with `nodes`"
    cells.require_valid_cells(
        ~(is_source & is_target),
        row_ids,
        table.locate_row,
        f"is on both sides of the graph: {hint}",
    )
    if is_source.any() != is_target.any():
        return np.full(len(row_ids), is_target.any())
    cells.require_valid_cells(
        is_known, row_ids, table.locate_row, f"has no link that shows its side: {hint}"
    )
    return is_target
