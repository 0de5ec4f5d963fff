"""Loading and inspecting graphs, and computing similarity indices on them."""

import logging
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import partial

import pyarrow as pa

from rpdlc.adapters.graphs.loading import add_node_tables, read_edge_list, read_graph
from rpdlc.adapters.tabular.pair_table import open_pairs
from rpdlc.api.checks import check_argument_types
from rpdlc.api.inputs import Column, GraphLike, NodeTables, PairsLike
from rpdlc.domain.errors import InputError
from rpdlc.domain.graph.graph import Graph
from rpdlc.domain.graph.kinds import KIND_NAMES
from rpdlc.domain.graph.merging import build_added_graph
from rpdlc.domain.graph.time_scale import check_time_scale
from rpdlc.domain.manifest.manifest import Manifest
from rpdlc.domain.read_options import ReadOptions
from rpdlc.services import inspect as inspect_service
from rpdlc.services.pair_batches import PairResults, PairSource
from rpdlc.services.similarity import build_similarity_function

_logger = logging.getLogger("rpdlc")


@check_argument_types
def load_graph(
    data: GraphLike,
    *,
    source: Column = None,
    target: Column = None,
    weight: Column = None,
    time: Column = None,
    time_format: str | None = None,
    kind: str | None = None,
    label: bool | None = None,
    adjacency_list: bool | None = None,
    header: bool | None = None,
    delimiter: str | None = None,
    encoding: str | None = None,
    nodes: NodeTables = None,
    attributes: str | Sequence[str] | None = None,
    node_id: Column = None,
) -> Graph:
    """Load a graph.

    A summary goes to the `rpdlc` logger, at level INFO. It counts the merged and dropped rows,
    and names every ignored column.

    Parameters
    ----------
    data : dataset name, file, table, array, iterable of pairs, graph or sparse matrix
        A table may be from pandas or Arrow, and a graph from igraph or networkx.
    source, target, weight, time : str or int, optional
        Columns, by name or 1-based position. With `time`, a model predicts future links.
        `weight=False` ignores the weights.
    time_format : str, optional
        A strftime pattern, for ambiguous dates.
    kind : {"undirected", "directed", "bipartite"}, optional
        By default it is inferred from the format, the header, the ids and the signs of the
        weights, and is undirected if they give no indication.
    label : bool, optional
        Whether a column of only 0 and 1 is a label, so that a row with 0 is not a link.
    adjacency_list : bool, optional
        Whether a row holds a node and several neighbors. `target` may then list several columns.
    header : bool, optional
        Whether a text file starts with a header row.
    delimiter, encoding : str, optional
        The field delimiter and the character encoding of a text file.
    nodes : file, table, matrix or (ids, matrix), optional
        Node attributes, with one row per node. Listed nodes that have no link are kept. For a
        bipartite graph, {"source": ..., "target": ...} gives a table for each side.
    attributes : str or list of str, optional
        The attributes to keep. An empty list keeps none.
    node_id : str or int, optional
        The id column of `nodes`, by name or 1-based position.

    Returns
    -------
    Graph

    Raises
    ------
    InputError
        If `data` is unreadable or ambiguous.
    LimitError
        If `data` exceeds a documented size limit.

    Examples
    --------
    >>> rpdlc.load_graph([("ann", "bob"), ("bob", "ann"), ("bob", 7)])
    Graph(nodes=3, edges=2)
    """
    options = ReadOptions(
        source=source,
        target=target,
        weight=weight,
        time=time,
        time_format=time_format,
        kind=kind,
        label=label,
        adjacency_list=adjacency_list,
        attributes=normalize_attribute_names(attributes),
        node_id=node_id,
        header=header,
        delimiter=delimiter,
        encoding=encoding,
    )
    return convert_to_graph(data, options, nodes)


def normalize_attribute_names(attributes: str | Sequence[str] | None) -> tuple[str, ...] | None:
    """Return the `attributes` argument as a tuple of names. None, which selects all, stays None."""
    if attributes is None:
        return None
    return (attributes,) if isinstance(attributes, str) else tuple(attributes)


def convert_to_graph(
    data: GraphLike, options: ReadOptions | None = None, nodes: NodeTables = None
) -> Graph:
    """Return `data` as a `Graph`, with `options` and the node tables `nodes` applied.

    A `Graph` is validated against `options`. Anything else is read as by `load_graph`.
    """
    options = options or ReadOptions()
    if options.kind not in (None, *KIND_NAMES):
        choices = f"{', '.join(KIND_NAMES[:-1])} or {KIND_NAMES[-1]}"
        raise InputError(
            f"{options.format_argument('kind')} must be {choices}, not {options.kind!r}"
        )
    if isinstance(data, Graph):
        return _apply_read_options(data, options, nodes)
    graph = read_graph(data, options, nodes)
    _logger.info("%s", graph.report)
    return graph


def _apply_read_options(graph: Graph, options: ReadOptions, nodes: NodeTables) -> Graph:
    """Apply `options` and `nodes` to a loaded graph. Raise `InputError` if it must be reloaded."""
    if options.kind not in (None, graph.kind.name):
        raise InputError(
            f"the graph is {graph.kind.name}, but must be {options.kind}: "
            f"load it with {options.format_argument('kind', options.kind)}"
        )
    for role, values in (("time", graph.times), ("weight", graph.weights)):
        if getattr(options, role) not in (None, False) and values is None:
            raise InputError(f"the graph has no {role}s: give `{role}` to `load_graph`")
    if options.weight is False:
        graph = graph.drop_weights()
    if nodes is None and options.attributes is None:
        return graph
    return add_node_tables(graph, nodes, options)


@check_argument_types
def inspect(graph: GraphLike, *, kind: str | None = None) -> inspect_service.Inspection:
    """Return a graph's statistics, and counts of the rows that were merged or dropped on loading.

    Parameters
    ----------
    graph : Graph, or anything that `load_graph` accepts
    kind : {"undirected", "directed", "bipartite"}, optional
        As in `load_graph`.

    Returns
    -------
    Inspection

    Raises
    ------
    InputError
        If `graph` cannot be read.

    Examples
    --------
    >>> inspection = rpdlc.inspect([("a", "b"), ("b", "a"), ("c", "d")])
    >>> inspection.edges, inspection.merged, inspection.components
    (2, 1, 2)
    """
    return inspect_service.inspect(convert_to_graph(graph, ReadOptions(kind=kind)))


@check_argument_types
def similarity(
    graph: GraphLike,
    pairs: PairsLike,
    metrics: str | Sequence[str],
    *,
    kind: str | None = None,
    source: Column = None,
    target: Column = None,
) -> pa.Table:
    """Compute similarity indices, such as Adamic-Adar or Katz, for pairs. No model is needed.

    Parameters
    ----------
    graph : Graph, or anything that `load_graph` accepts
    pairs : file, table, array or iterable of pairs
    metrics : str or list of str
        Names of indices, each with optional parameters, as in "katz:beta=0.01".
    kind : {"undirected", "directed", "bipartite"}, optional
        As in `load_graph`.
    source, target : str or int, optional
        The id columns of `pairs`, by name or 1-based position.

    Returns
    -------
    pyarrow.Table
        `source`, `target`, a column for each metric, `status`, then the other columns of `pairs`.

    Raises
    ------
    InputError
        If an index is unknown, or needs weights or attributes that the graph lacks.

    Examples
    --------
    >>> rpdlc.similarity([("x", "m"), ("m", "y")], [("x", "y")], "jc")["jc"].to_pylist()
    [1.0]
    """
    options = ReadOptions(source=source, target=target)
    graph = convert_to_graph(graph, ReadOptions(kind=kind))
    return pa.concat_tables(
        compute_similarity_batches(graph, pairs, metrics, options, streaming=False, text_ids=False)
    )


def compute_similarity_batches(
    graph: Graph,
    pairs: PairsLike,
    metrics: str | Sequence[str],
    options: ReadOptions,
    streaming: bool = True,
    text_ids: bool = True,
) -> PairResults:
    """Return the rows of `similarity` as lazily computed batches.

    `options`, `streaming` and `text_ids` are as in `Model.score_batches`.
    """
    metric_names = [metrics] if isinstance(metrics, str) else metrics
    compute_columns = build_similarity_function(graph, metric_names)
    pair_opener = build_pair_opener(graph, pairs, options)
    return PairResults(graph, pair_opener, compute_columns, streaming, text_ids)


def build_pair_opener(
    graph: Graph, pairs: PairsLike, options: ReadOptions | None
) -> Callable[[], AbstractContextManager[PairSource]]:
    """Build a function that opens `pairs`, so that no file is opened before iteration starts."""
    return partial(open_pairs, pairs, options or ReadOptions(), graph.ids)


def load_graph_for_version(
    manifest: Manifest, graph: GraphLike, options: ReadOptions | None = None
) -> Graph:
    """Load `graph` with the kind and the columns that `manifest` records.

    Raise `InputError` for another kind, since a network can score only the kind it was trained on.
    """
    options = options or ReadOptions()
    expected_kind = manifest.graph.kind
    actual_kind = graph.kind.name if isinstance(graph, Graph) else options.kind
    if actual_kind not in (None, expected_kind):
        raise InputError(
            f"{manifest.name} is for {expected_kind} graphs, not {actual_kind} ones: load the "
            f"graph with {options.format_argument('kind', expected_kind)}, or train on it"
        )
    if isinstance(graph, Graph) and options.weight is None:
        _check_negative_edges(manifest, graph)
    return convert_to_graph(graph, manifest.graph.get_read_options(options))


def _check_negative_edges(manifest: Manifest, graph: Graph) -> None:
    """Raise `InputError` if an unweighted version would treat negative edges as positive.

    That is allowed if the training table had the same weight column, which was then ignored too.
    """
    schema = manifest.graph.schema
    if schema is None or "weight" in manifest.graph.columns or not graph.is_negative.any():
        return
    if graph.report is None or graph.report.columns.get("weight") not in schema.names:
        raise InputError(
            f"{manifest.name} reads no weights, and the graph has negative links, which would "
            "count as positive: remove them, or load the graph with `weight=False`"
        )


def read_added_edges(
    manifest: Manifest, graph: Graph, edges: GraphLike, options: ReadOptions | None
) -> Graph | None:
    """Read `edges`, which extend `graph`, with the kind and the columns that `manifest` records.

    Return None if there are no edges. Raise `InputError` if their columns do not match the
    version's, or their times are on another scale than those of `graph`.
    """
    added_graph: Graph | None
    if isinstance(edges, Graph):
        added_graph = load_graph_for_version(manifest, edges, options)
    else:
        read_options = manifest.graph.get_read_options(options or ReadOptions())
        edge_list = read_edge_list(edges, read_options, graph.ids)
        added_graph = build_added_graph(graph, edge_list)
        _logger.info("%s", added_graph.report if added_graph else f"{edge_list.name} has no links")
    if added_graph is not None:
        check_time_scale(graph, manifest.graph.schema, added_graph)
    return added_graph
