"""Readers of in-memory graphs: igraph, networkx, PyG, sparse matrices and edge tables."""

from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from rpdlc.adapters.graphs.edge_table import read_edge_table
from rpdlc.adapters.graphs.pyg import read_pyg_graph
from rpdlc.adapters.graphs.records import Direction, GraphRecords, build_named_edges
from rpdlc.adapters.tabular import cells
from rpdlc.adapters.tabular.data_frames import reject_adjacency_frame
from rpdlc.adapters.tabular.object_columns import (
    are_integers,
    is_instance,
    is_sparse_tensor,
    unwrap_tensor,
)
from rpdlc.adapters.tabular.table_objects import is_pyg_data, read_pair_object
from rpdlc.domain import limits
from rpdlc.domain.compute.columns import from_numpy
from rpdlc.domain.errors import InputError, require_within_limit
from rpdlc.domain.graph.edge_list import EdgeList
from rpdlc.domain.graph.id_types import INTEGER
from rpdlc.domain.graph.kind_detection import KindHint
from rpdlc.domain.graph.kinds import Bipartite
from rpdlc.domain.read_options import ReadOptions

_IGRAPH_ID_ATTRIBUTES = ("name", "label")


def read_graph_object(data: Any, options: ReadOptions) -> EdgeList:
    """Read the in-memory graph `data`, and record whether its ids are integers."""
    if is_sparse_tensor(data):
        data = unwrap_tensor(data)
    if is_instance(data, "igraph", "Graph"):
        edges = read_igraph("the igraph graph", data, options, _IGRAPH_ID_ATTRIBUTES)
        has_integer_ids = all(
            are_integers(data.vs[key])
            for key in _IGRAPH_ID_ATTRIBUTES
            if key in data.vs.attributes()
        )
    elif is_instance(data, "networkx", "Graph"):
        edges = read_networkx("the networkx graph", data, options)
        has_integer_ids = are_integers(data.nodes)
    elif is_pyg_data(data):
        edges = read_pyg_graph(data, options)
        has_integer_ids = True
    elif hasattr(data, "tocoo"):
        edges = read_sparse_matrix("the matrix", data.tocoo(), options, first_id=0)
        has_integer_ids = True
    else:
        reject_adjacency_frame(data)
        return read_edge_table(read_pair_object(data, "the edge list", options), options)
    return attrs.evolve(edges, id_types=(INTEGER, INTEGER)) if has_integer_ids else edges


def require_bipartite(name: str, reason: str, options: ReadOptions) -> None:
    """Raise if `options.kind` would merge two sides that the input `name` numbers separately.

    `reason` is the message's clause on why the input is bipartite.
    """
    if options.kind not in (None, Bipartite.name):
        raise InputError(f"{name} {reason}, so it is bipartite, and cannot be {options.kind}")


def read_sparse_matrix(name: str, matrix: Any, options: ReadOptions, first_id: int) -> EdgeList:
    """Read an edge from row to column for each nonzero entry of the COO `matrix`.

    The ids count from `first_id`. Unless `matrix` is square, the graph is bipartite.
    """
    if len(matrix.shape) != 2:
        raise InputError(f"{name} is {matrix.shape}: it needs rows and columns")
    if options.time is not None:
        raise InputError(f"{options.format_argument('time')}: {name} holds no times")
    is_bipartite = matrix.shape[0] != matrix.shape[1]
    if is_bipartite:
        require_bipartite(name, f"is {matrix.shape}, not square", options)
    require_within_limit(max(matrix.shape), limits.MAX_NODES, f"{name}: nodes")
    ids = cells.as_text(from_numpy(np.arange(max(matrix.shape)) + first_id))
    is_edge = (matrix.data != 0) & ~np.isnan(matrix.data)
    return EdgeList(
        name,
        ids.take(from_numpy(matrix.row[is_edge])),
        ids.take(from_numpy(matrix.col[is_edge])),
        matrix.data[is_edge].real.astype(np.float64),
        source_nodes=ids[: matrix.shape[0]],
        target_nodes=ids[: matrix.shape[1]],
        kind_hint=KindHint.BIPARTITE if is_bipartite else KindHint.DIRECTED,
    )


def read_igraph(
    name: str,
    graph: Any,
    options: ReadOptions,
    id_attributes: Sequence[str],
    is_directed: Direction = None,
) -> EdgeList:
    """Read the igraph `graph`. `is_directed` overrides its direction, for all edges or for each.

    The ids are the first of `id_attributes` with unique values, or else the vertex indices.
    """
    node_attributes = {key: graph.vs[key] for key in graph.vs.attributes()}
    edge_attributes = {key: graph.es[key] for key in graph.es.attributes()}
    return build_named_edges(
        name,
        range(graph.vcount()),
        node_attributes,
        np.array(graph.get_edgelist(), np.int64),
        edge_attributes,
        options,
        id_attributes,
        graph.is_directed() if is_directed is None else is_directed,
    )


def read_networkx(name: str, graph: Any, options: ReadOptions) -> EdgeList:
    """Read the networkx `graph`, with its node keys as ids."""
    records = GraphRecords(name, graph.nodes, list(graph.edges(data=True)), graph.is_directed())
    return records.to_edge_list(options)
