"""Reader of edge tables: two columns of ids, and optional weights, times and labels."""

import attrs
import pyarrow as pa
import pyarrow.compute as pc

from rpdlc.adapters.graphs.adjacency import read_adjacency_table
from rpdlc.adapters.graphs.edge_labels import read_labels
from rpdlc.adapters.graphs.edge_values import EdgeValueReader
from rpdlc.adapters.graphs.ignored_columns import check_negative_values, describe_ignored_columns
from rpdlc.adapters.graphs.neighbor_lists import reject_extra_neighbor_columns, reject_list_cells
from rpdlc.adapters.tabular import cells, vocabulary
from rpdlc.adapters.tabular.edge_ids import parse_edge_ids, require_both_ids
from rpdlc.adapters.tabular.endpoint_columns import EndpointColumns, EndpointDetector
from rpdlc.adapters.tabular.table import SAMPLE_ROWS, Table
from rpdlc.domain.compute.arrays import BoolArray
from rpdlc.domain.compute.columns import Column
from rpdlc.domain.errors import InputError
from rpdlc.domain.formatting import format_count
from rpdlc.domain.graph.edge_list import EdgeList
from rpdlc.domain.graph.id_types import get_number_type
from rpdlc.domain.graph.kind_detection import KindHint
from rpdlc.domain.read_options import ReadOptions
from rpdlc.domain.table_schema import TableSchema


def read_edge_table(table: Table, options: ReadOptions) -> EdgeList:
    """Read one edge from each row of `table`, detecting any column that `options` does not name.

    Raises
    ------
    InputError
        If the id columns are ambiguous, or the table looks like a matrix or an adjacency list.
    """
    if options.adjacency_list:
        return read_adjacency_table(table, options)
    rows = table.read_all()
    options = _apply_stored_endpoints(table, options)
    if options.source is None and options.target is None:
        _reject_biadjacency_matrix(table, rows)
    detector = EndpointDetector(table, rows, options)
    endpoint_columns = detector.detect()
    if options.adjacency_list is None and not detector.specified_columns:
        reject_extra_neighbor_columns(table, detector.profiles, endpoint_columns, options)
    if endpoint_columns is None:
        raise detector.build_ambiguity_error()

    sources, targets = parse_edge_ids(
        [rows[column] for column in endpoint_columns], table.locate_row
    )
    if not (detector.specified_columns or endpoint_columns in detector.name_pairs):
        _reject_fractional_ids(table, endpoint_columns, sources, targets, options)
    if options.adjacency_list is None:
        reject_list_cells(table, endpoint_columns, [sources, targets], options)
    require_both_ids(sources, targets, table.locate_row, "link")
    if not table.has_header and options.header is None:
        _reject_size_line(table, sources, targets, options)

    kind_hint, is_bidirectional, direction_column = _read_direction(table, rows, endpoint_columns)
    edges = add_edge_values(
        table.with_id_columns_note(endpoint_columns),
        rows,
        endpoint_columns,
        sources,
        targets,
        options,
        kind_hint,
        is_bidirectional,
        direction_column,
    )
    source_column, target_column = endpoint_columns
    columns = dict(edges.columns)
    if table.has_header:
        columns |= {"source": table.names[source_column], "target": table.names[target_column]}
    source_type, target_type = (get_number_type(rows[column].type) for column in endpoint_columns)
    return attrs.evolve(edges, id_types=(source_type, target_type), columns=columns)


def _apply_stored_endpoints(table: Table, options: ReadOptions) -> ReadOptions:
    """Select the id columns of the version's table, if `table` has them and `options` has none."""
    if options.source is not None or options.target is not None:
        return options
    schema = options.schema
    if table.has_header:
        names = [options.default_columns.get("source"), options.default_columns.get("target")]
    elif schema and schema.endpoints and list(schema.names) == table.names:
        names = list(schema.endpoints)
    else:
        return options
    columns = range(len(table.names))
    source, target = (vocabulary.find_column_by_name(name, table.names, columns) for name in names)
    if source is None or target is None:
        return options
    return attrs.evolve(options, source=table.names[source], target=table.names[target])


def _read_direction(
    table: Table, rows: pa.Table, endpoint_columns: EndpointColumns
) -> tuple[KindHint, BoolArray | bool, int | None]:
    """Return the kind hint, the rows that Gephi's column Type marks undirected, and its index."""
    if not table.has_header:
        return KindHint.NONE, False, None
    kind_hint = vocabulary.infer_kind_hint(*(table.names[column] for column in endpoint_columns))
    type_column = vocabulary.find_column_by_name("type", table.names, range(len(table.names)))
    if kind_hint is KindHint.BIPARTITE or type_column is None:
        return kind_hint, False, None
    sample = cells.as_trimmed_text(table.sample[type_column])
    if not cells.match_pattern(sample, "(?i)(un)?directed").all():
        return kind_hint, False, None
    is_undirected = cells.match_pattern(cells.as_trimmed_text(rows[type_column]), "(?i)undirected")
    return KindHint.DIRECTED, is_undirected, type_column


def _reject_fractional_ids(
    table: Table,
    endpoint_columns: EndpointColumns,
    sources: Column,
    targets: Column,
    options: ReadOptions,
) -> None:
    """Raise for an id column of fractions, unless its name or the other endpoint confirms them."""
    names = [table.names[column] for column in endpoint_columns]
    if table.has_header and vocabulary.infer_kind_hint(*names) is KindHint.BIPARTITE:
        return
    source_column, target_column = endpoint_columns
    for column, ids, opposite_ids in (
        (source_column, sources, targets),
        (target_column, targets, sources),
    ):
        if table.has_header and vocabulary.is_entity_name(table.names[column]):
            continue
        sample = pc.unique(ids[:SAMPLE_ROWS])
        is_fraction = cells.match_pattern(sample, r"[-+]?\d*[.,]\d*[1-9]\d*")
        if 2 * is_fraction.sum() <= len(sample):
            continue
        fractions = cells.filter_rows(sample, is_fraction)
        if not pc.any(pc.is_in(opposite_ids, fractions)).as_py():
            raise InputError(
                f"{table.name}: {table.get_column_title(column)} holds fractions, such as "
                f"{fractions[0]}, and no ids. Write a matrix of ratings as one link a row, or name "
                f"the two columns of ids with {options.format_argument('source')} and "
                f"{options.format_argument('target')}"
            )


def _reject_size_line(table: Table, sources: Column, targets: Column, options: ReadOptions) -> None:
    """Raise if the first row may be the node count and edge count, as some edge lists start."""
    edge_count_text = str(len(sources) - 1)
    if len(sources) < 10 or targets[0].as_py() != edge_count_text:
        return
    if not sources[0].as_py().isdecimal():
        return
    occurrence_count = sum(
        int(cells.is_in(ids, [edge_count_text]).sum()) for ids in (sources, targets)
    )
    if occurrence_count == 1:
        raise InputError(
            f"{table.locate_row(0)}: is this the number of nodes and links? Say "
            f"{options.format_argument('header', True)} to skip it, or "
            f"{options.format_argument('header', False)} if it is a link"
        )


def _reject_biadjacency_matrix(table: Table, rows: pa.Table) -> None:
    """Raise if the columns after the first are all binary, as in a matrix with row labels."""
    if min(rows.shape) <= 2 or vocabulary.find_paired_names(table.names):
        return
    is_binary = all(
        cells.match_pattern(cells.as_trimmed_text(column), r"[01](\.0)?|").all()
        for subset in (table.sample, rows)  # the sample rejects most tables without a full scan
        for column in subset.columns[1:20]
    )
    if is_binary:
        raise InputError(
            f"{table.name} looks like a matrix whose rows and columns differ: name the same "
            "nodes along both, or list one link a row"
        )


def add_edge_values(
    table: Table,
    rows: pa.Table,
    endpoint_columns: EndpointColumns,
    sources: Column,
    targets: Column,
    options: ReadOptions,
    kind_hint: KindHint,
    is_bidirectional: BoolArray | bool,
    direction_column: int | None = None,
) -> EdgeList:
    """Return the edges with their weights and times, without the rows labeled as non-edges.

    Every column of `table` is either used or listed as ignored in the result's notes.

    Parameters
    ----------
    table : Table
    rows : pyarrow.Table
        All rows of `table`.
    endpoint_columns : EndpointColumns
        The indices of the columns from which `sources` and `targets` were parsed.
    sources, targets : Column
        The ids of each row's endpoints.
    options : ReadOptions
    kind_hint : KindHint
    is_bidirectional : bool or array of bool
        Whether the input marks all rows, or each row, as undirected.
    direction_column : int, optional
        The index of the column from which `is_bidirectional` was parsed.
    """
    value_reader = EdgeValueReader(table, rows, options)
    assigned = (*endpoint_columns, direction_column)
    unassigned = [column for column in range(rows.num_columns) if column not in assigned]
    time_column = value_reader.find_time_column(unassigned)
    unassigned = [column for column in unassigned if column != time_column]
    labels = read_labels(table, rows, unassigned, value_reader, options)
    label_column = labels.column if labels else None
    # The label column is also the weight column only if an option or the version requires weights.
    is_weighted = options.weight not in (None, False) or "weight" in options.default_columns
    weight_column = value_reader.find_weight_column(
        [column for column in unassigned if is_weighted or column != label_column]
    )
    weights = value_reader.read_weights(weight_column)
    times = value_reader.read_times(time_column, unassigned)
    used_columns = (label_column, None if weights is None else weight_column)
    ignored_columns = [column for column in unassigned if column not in used_columns]
    value_reader.check_missing_weights(ignored_columns)
    check_negative_values(table, rows, ignored_columns, options)

    notes = [*table.notes, *value_reader.notes]
    if direction_column is not None:
        notes.append(f"directions from {table.get_column_title(direction_column)}")
    edges = EdgeList(
        table.name,
        sources,
        targets,
        weights,
        times,
        kind_hint=kind_hint,
        is_bidirectional=is_bidirectional,
        columns=value_reader.columns_by_role,
    )
    if labels is not None:
        notes.append(f"labels from {table.get_column_title(labels.column)}")
        if non_edge_count := int(labels.is_non_edge.sum()):
            notes.append(f"{format_count(non_edge_count, 'row')} with label 0 left out")
            edges = _drop_non_edges(edges, labels.is_non_edge)
    notes += describe_ignored_columns(table, ignored_columns)
    schema = TableSchema(
        names=tuple(table.names),
        endpoints=tuple(table.names[column] for column in endpoint_columns),
        label=None if label_column is None else table.names[label_column],
        ignored=tuple(table.names[column] for column in ignored_columns),
        time_type=value_reader.time_type,
        has_unit_weights=weights is not None and bool((weights == 1).all()),
    )
    return attrs.evolve(edges, notes=tuple(notes), schema=schema)


def _drop_non_edges(edges: EdgeList, is_non_edge: BoolArray) -> EdgeList:
    """Drop the rows in the mask `is_non_edge`, and keep their endpoints as nodes."""
    is_edge = ~is_non_edge
    is_bidirectional = edges.is_bidirectional
    if not isinstance(is_bidirectional, bool):
        is_bidirectional = is_bidirectional[is_edge]
    return attrs.evolve(
        edges,
        sources=cells.filter_rows(edges.sources, is_edge),
        targets=cells.filter_rows(edges.targets, is_edge),
        weights=None if edges.weights is None else edges.weights[is_edge],
        times=None if edges.times is None else edges.times[is_edge],
        source_nodes=cells.filter_rows(edges.sources, is_non_edge),
        target_nodes=cells.filter_rows(edges.targets, is_non_edge),
        is_bidirectional=is_bidirectional,
    )
