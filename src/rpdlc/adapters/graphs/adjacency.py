"""Readers of adjacency lists: a node and its neighbors in one row, or in one cell."""

from collections.abc import Iterable
from itertools import chain

import attrs
import numpy as np

from rpdlc.adapters.files.formula_escaping import unescape_formulas
from rpdlc.adapters.graphs.ignored_columns import describe_ignored_columns
from rpdlc.adapters.graphs.neighbor_lists import detect_list_separator, split_id_list
from rpdlc.adapters.tabular import cells, vocabulary
from rpdlc.adapters.tabular.column_options import select_column, select_role_column
from rpdlc.adapters.tabular.edge_ids import parse_edge_ids, require_both_ids
from rpdlc.adapters.tabular.table import Table
from rpdlc.adapters.tabular.text.blocks import DelimitedText
from rpdlc.adapters.tabular.text.layout import Layout
from rpdlc.domain.compute.columns import Column, build_text_column, from_numpy
from rpdlc.domain.errors import InputError
from rpdlc.domain.graph.edge_list import EdgeList
from rpdlc.domain.graph.kind_detection import KindHint
from rpdlc.domain.read_options import ReadOptions

_SUMMARY_NOTE = "read as an adjacency list"


def read_adjacency_table(table: Table, options: ReadOptions) -> EdgeList:
    """Read the edges from the node column of `table` to its neighbor columns.

    The node column is `options.source`, by default the first. The neighbor columns are
    `options.target`, a comma-separated list, by default all others.
    """
    node_column = select_role_column(table, options, "source") or 0
    neighbor_columns = _select_neighbor_columns(table, node_column, options)
    id_columns = [node_column, *neighbor_columns]
    rows = table.read_all()
    nodes, *neighbor_ids = (cells.as_ids(rows[column], table.locate_row) for column in id_columns)
    separators = [
        detect_list_separator(column, [nodes, *neighbor_ids]) or ";" for column in neighbor_ids
    ]
    neighbor_lists = (
        [
            neighbor
            for cell, separator in zip(row, separators, strict=True)
            for neighbor in split_id_list(cell, separator)
        ]
        for row in zip(*(column.to_pylist() for column in neighbor_ids), strict=True)
    )
    ignored_columns = [column for column in range(len(table.names)) if column not in id_columns]
    notes = (
        *table.with_id_columns_note(id_columns).notes,
        _SUMMARY_NOTE,
        *describe_ignored_columns(table, ignored_columns),
    )
    edges = _build_edge_list(table.name, nodes, neighbor_lists, table.locate_row, notes, options)
    if not (table.has_header and neighbor_columns):
        return edges
    names = [table.names[column] for column in id_columns[:2]]
    edges = attrs.evolve(edges, kind_hint=vocabulary.infer_kind_hint(*names))
    # With a header such as "user,followers", each edge runs from the neighbor to the node.
    if edges.kind_hint is KindHint.DIRECTED and vocabulary.are_reversed(*names):
        return attrs.evolve(edges, sources=edges.targets, targets=edges.sources)
    return edges


def _select_neighbor_columns(table: Table, node_column: int, options: ReadOptions) -> list[int]:
    """Return the columns that `options.target` names, or all except `node_column`."""
    if options.target is None:
        return [column for column in range(len(table.names)) if column != node_column]
    names = [options.target] if options.target in table.names else str(options.target).split(",")
    return [select_column(table, name, options.format_argument("target")) or 0 for name in names]


def read_adjacency_lines(text: DelimitedText, layout: Layout) -> EdgeList:
    """Read an adjacency list without a header, whose rows may differ in length."""
    first_line = layout.body[0][0] if layout.body else 0
    rows = [(line, row) for line, row in text.iterate_rows() if line >= first_line]
    suffix = ":" if all(row[0].endswith(":") for _, row in rows) else ""  # as in "1: 2 3"
    nodes = unescape_formulas(build_text_column([row[0].removesuffix(suffix) for _, row in rows]))
    separator = detect_list_separator(
        build_text_column([cell for _, row in rows for cell in row[1:]]), [nodes]
    )
    neighbor_lists = (
        [neighbor for cell in row[1:] for neighbor in split_id_list(cell, separator)]
        for _, row in rows
    )
    name = text.source.name

    def locate_row(row: int) -> str:
        return f"{name}, line {rows[row][0]}"

    notes = (*text.notes, _SUMMARY_NOTE)
    return _build_edge_list(name, nodes, neighbor_lists, locate_row, notes, text.options)


def _build_edge_list(
    name: str,
    nodes: Column,
    neighbor_lists: Iterable[list[str]],
    locate_row: cells.RowLocator,
    notes: tuple[str, ...],
    options: ReadOptions,
) -> EdgeList:
    """Return an edge from `nodes[i]` to each id in `neighbor_lists[i]`, keeping isolated nodes."""
    for role in ("weight", "time"):
        if getattr(options, role) not in (None, False):
            raise InputError(f"{options.format_argument(role)}: an adjacency list holds no {role}s")
    adjacency = list(neighbor_lists)
    row_indices = np.repeat(np.arange(len(adjacency)), [len(neighbors) for neighbors in adjacency])
    [nodes] = parse_edge_ids([nodes], locate_row)
    require_both_ids(nodes, nodes, locate_row, "link")
    targets = unescape_formulas(build_text_column(list(chain.from_iterable(adjacency))))
    [targets] = parse_edge_ids([targets], lambda edge: locate_row(row_indices[edge]))
    sources = nodes.take(from_numpy(row_indices))
    return EdgeList(name, sources, targets, notes=notes, source_nodes=nodes)
