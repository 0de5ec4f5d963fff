"""Entry points that read a graph from a dataset name, a file or an in-memory object."""

import os
from pathlib import Path

import attrs

from rpdlc.adapters.directories import get_data_directory
from rpdlc.adapters.graphs import node_table, objects, readers
from rpdlc.adapters.graphs.datasets import DATASETS, read_dataset
from rpdlc.adapters.graphs.node_objects import convert_node_tables
from rpdlc.domain.errors import InputError
from rpdlc.domain.graph.edge_list import EdgeList, build_graph
from rpdlc.domain.graph.graph import Graph
from rpdlc.domain.graph.ids import NodeIds
from rpdlc.domain.read_options import ReadOptions


def read_graph(data: object, options: ReadOptions, nodes: object = None) -> Graph:
    """Return the graph of `data`, with the attributes of any node tables in `nodes`."""
    kind = options.kind or ("undirected" if isinstance(data, str) and data in DATASETS else None)
    graph = build_graph(read_edge_list(data, options), kind)
    tables = convert_node_tables(nodes, graph, options, is_new=True)
    return node_table.attach_node_tables(graph, tables, options)


def read_edge_list(data: object, options: ReadOptions, ids: NodeIds | None = None) -> EdgeList:
    """Return the edges of `data`: a dataset name, a path or an in-memory object.

    A dataset name takes precedence over a file name: `./jazz` is the file. `ids` are those of a
    graph to which the edges will be added.
    """
    if not isinstance(data, str | os.PathLike):
        edges = objects.read_graph_object(data, options)
    elif isinstance(data, str) and data in DATASETS:
        edges = read_dataset(data, get_data_directory(), options)
    elif str(data).isidentifier() and not Path(data).exists():
        raise InputError(f"{data}: no such file or dataset; the datasets are {', '.join(DATASETS)}")
    else:
        edges = readers.read_edges(os.fspath(data), options, lambda cell: cell in (ids or ()))
    return attrs.evolve(edges, weights=None) if options.weight is False else edges


def add_node_tables(graph: Graph, nodes: object, options: ReadOptions | None = None) -> Graph:
    """Return `graph` with the attribute rows of `nodes`, and their nodes, added or replaced."""
    options = options or ReadOptions()
    tables = convert_node_tables(nodes, graph, options, is_new=False)
    return node_table.attach_node_tables(graph, tables, options, is_new=False)
