"""The input types that the API accepts for graphs, pairs and nodes."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Protocol

from rpdlc.domain.compute.arrays import Array
from rpdlc.domain.graph.graph import Graph


class ArrowTable(Protocol):
    """A table that exports an Arrow stream, as those of pyarrow, pandas, polars and DuckDB do."""

    def __arrow_c_stream__(self) -> object: ...


class SparseMatrix(Protocol):
    """A scipy.sparse matrix or array."""

    def tocoo(self) -> object: ...


class IgraphGraph(Protocol):
    """An igraph graph."""

    def get_edgelist(self) -> object: ...


class NetworkxGraph(Protocol):
    """A networkx graph."""

    def adjacency(self) -> object: ...


class Cursor(Protocol):
    """A DB-API cursor on which a query was executed."""

    def fetchall(self) -> object: ...


class PygData(Protocol):
    """A PyTorch Geometric `Data` object."""

    @property
    def edge_index(self) -> object: ...


type TableLike = ArrowTable | Cursor | Iterable[Mapping[str, object]]
"""An in-memory table with named columns."""
type Location = str | os.PathLike[str]
type Column = str | int | None
"""A column name or a 1-based position. With None, the reader detects the column."""
type PairsLike = Location | TableLike | PygData | Iterable[Sequence[object]]
"""A file, a table, an [N, 2] array, or any iterable of (source, target)."""
type GraphLike = Graph | PairsLike | SparseMatrix | IgraphGraph | NetworkxGraph
"""A `Graph`, or anything that `load_graph` accepts."""
type NodesLike = Location | int | TableLike | Iterable[object] | None
"""One id, an iterable or table of ids, or the `pathlib.Path` of a file of ids."""
type ExclusionsLike = PairsLike | Sequence[Location | TableLike] | None
"""Pairs, or a list of files and tables of pairs."""
type NodeTable = (
    Location | TableLike | PygData | SparseMatrix | Array | tuple[Iterable[object], object]
)
"""A file, a table, a matrix, or (ids, matrix), with a row for each node."""
type NodeTables = NodeTable | Sequence[NodeTable] | Mapping[str, NodeTable] | None
"""A `NodeTable`, a list of them, or a mapping from the side "source" or "target" to one."""
