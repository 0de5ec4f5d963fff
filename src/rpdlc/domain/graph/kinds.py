"""Kinds of graph: undirected, directed and bipartite.

A `Kind` defines which pairs of nodes are valid and which are equivalent, so that other modules need
not branch on the kind.
"""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from rpdlc.domain.compute.arrays import Array, BoolArray, Int64Array, NodeIndices
from rpdlc.domain.compute.columns import Column
from rpdlc.domain.errors import InputError
from rpdlc.domain.graph.ids import NodeIds
from rpdlc.domain.graph.pairs import Pairs

if TYPE_CHECKING:
    from rpdlc.domain.graph.graph import Graph

OUT, IN = 1, 2
"""The bits of `Graph.arcs`: an edge from the row's node to the neighbor, and the reverse edge."""


class Kind(ABC):
    """The rules for the pairs of one kind of graph."""

    name: str
    baselines: tuple[str, ...]
    """The names of the similarity indices that are the strongest baselines for this kind."""
    is_ordered = False
    """Whether (a, b) and (b, a) are different pairs."""
    sides: BoolArray | None = None
    """In a bipartite graph, whether each node is on the target side."""
    direction_count = 1
    """How many different pairs two nodes form."""
    short_path_length = 2
    """The length of the shortest path, other than an edge, between the nodes of a valid pair."""
    close_path_lengths: tuple[int, ...] = (2,)
    """The lengths of the shortest walks that can end in a non-edge, ignoring direction."""
    close_pair_description = "pairs two links apart"

    def __repr__(self) -> str:
        return self.name

    @property
    def is_symmetric(self) -> bool:
        """Whether either endpoint of an edge could be its source."""
        return not self.is_ordered and not self.is_bipartite

    @property
    def is_bipartite(self) -> bool:
        """Whether the nodes have two sides, and every edge joins the two."""
        return self.sides is not None

    def get_sides(self, node_count: int) -> BoolArray:
        """Return whether each node is on the target side. With one side, none is."""
        return np.zeros(node_count, np.bool_) if self.sides is None else self.sides

    def get_partner_sides(self, node_count: int) -> BoolArray:
        """Return, for each node, the value of `get_sides` for the nodes that it can link to."""
        return self.get_sides(node_count) ^ self.is_bipartite

    def expand_equivalent(self, pairs: Pairs) -> Pairs:
        """Return `pairs` in every orientation that denotes the same pair."""
        return pairs if self.is_ordered else pairs.add_flipped()

    def compute_reciprocity(self, graph: Graph) -> float | None:
        """Return the fraction of edges whose reverse is an edge, or None without direction."""
        return None

    def describe_id_order(self, ids: NodeIds) -> str:
        """Return the sentence that tells a caller in which order to pass a pair's two ids."""
        return "The order of the two ids does not matter."

    @abstractmethod
    def canonicalize(self, pairs: Pairs) -> Pairs:
        """Return each pair in its canonical orientation, which equivalent pairs have in common."""

    @abstractmethod
    def get_canonical_edge_mask(self, graph: Graph) -> BoolArray:
        """Return which elements of `graph.indices` are an edge in its canonical orientation."""

    @abstractmethod
    def count_non_edges(self, graph: Graph) -> int:
        """Return the number of valid pairs of non-isolated nodes that are not edges."""

    @abstractmethod
    def sample_non_edges(
        self, graph: Graph, count: int, rng: np.random.Generator, among: BoolArray | None = None
    ) -> Pairs:
        """Sample `count` non-edges uniformly without replacement, or all if there are fewer.

        `among` is a mask of the eligible endpoints: by default, the non-isolated nodes.
        """

    def are_valid(self, pairs: Pairs) -> BoolArray:
        """Return whether each pair could be an edge in this kind of graph."""
        return np.not_equal(pairs.sources, pairs.targets, dtype=np.bool_)

    def locate_pairs(self, ids: NodeIds, sources: Column, targets: Column) -> Pairs:
        """Return the node indices of the ids in `sources` and `targets`, or `UNKNOWN`."""
        return Pairs(ids.find(sources), ids.find(targets))

    def get_default_sources(self, graph: Graph, side: str | None = None) -> NodeIndices:
        """Return the contiguous range of nodes that get recommendations if none are requested."""
        if side is not None:
            raise InputError(f"`side` is for bipartite graphs, and this one is {self.name}")
        return np.arange(graph.node_count, dtype=np.int32)

    def get_out_degrees(self, graph: Graph) -> Array:
        """Return, for each node, the number of edges that could be recommendations for it."""
        return np.bincount(graph.edges.sources, minlength=graph.node_count)

    def get_in_degrees(self, graph: Graph) -> Array:
        """Return the number of edges that lead to each node, which is its popularity."""
        return graph.degrees

    def extend_sides(self, new_sides: BoolArray) -> Kind:
        """Return the kind after appending nodes. If it is bipartite, they are on `new_sides`."""
        return self

    def compute_keys(self, pairs: Pairs) -> Int64Array:
        """Return an int64 key for each pair. Equivalent pairs have equal keys."""
        return self.canonicalize(pairs).pack()

    def deduplicate(self, pairs: Pairs) -> Pairs:
        """Return each pair once, in its canonical orientation, sorted by source and target."""
        keys = self.compute_keys(pairs)
        keys.sort()
        is_first = np.ones(len(pairs), np.bool_)
        is_first[1:] = keys[1:] != keys[:-1]
        return Pairs.unpack(keys)[is_first]


class Undirected(Kind):
    """A pair is two different nodes, in either order. Canonically, the smaller index is first."""

    name = "undirected"
    baselines = ("cn", "aa", "ra")

    def canonicalize(self, pairs: Pairs) -> Pairs:
        endpoints = (pairs.sources, pairs.targets)
        return Pairs(np.minimum(*endpoints), np.maximum(*endpoints))

    def get_canonical_edge_mask(self, graph: Graph) -> BoolArray:
        return graph.get_row_indices() < graph.indices

    def get_out_degrees(self, graph: Graph) -> Array:
        return graph.degrees

    def count_non_edges(self, graph: Graph) -> int:
        node_count = len(graph.linked_nodes)
        return node_count * (node_count - 1) // 2 - graph.edge_count

    def sample_non_edges(
        self, graph: Graph, count: int, rng: np.random.Generator, among: BoolArray | None = None
    ) -> Pairs:
        among = graph.degrees > 0 if among is None else among
        nodes = np.flatnonzero(among)
        node_ranks = np.cumsum(among) - 1
        # Pairs are numbered row by row in the strict upper triangle of `nodes` × `nodes`.
        row_starts = np.concatenate([[0], np.cumsum(np.arange(len(nodes) - 1, -1, -1))])
        edges = graph.edges[among[graph.edges.sources] & among[graph.edges.targets]]
        edge_rows, edge_columns = node_ranks[edges.sources], node_ranks[edges.targets]
        excluded = row_starts[edge_rows] + (edge_columns - edge_rows - 1)
        flat_indices = _sample_integers_excluding(int(row_starts[-1]), excluded, count, rng)
        rows = np.searchsorted(row_starts, flat_indices, side="right") - 1
        columns = flat_indices - row_starts[rows] + rows + 1
        return Pairs(nodes[rows], nodes[columns])


class Directed(Kind):
    """A pair is directed from its source to its target, and its reverse is a different pair."""

    name = "directed"
    baselines = ("follow_back", "popularity", "ra")
    is_ordered = True
    direction_count = 2
    close_path_lengths = (1, 2)
    close_pair_description = "reversed links and pairs two links apart"

    def compute_reciprocity(self, graph: Graph) -> float:
        return 2 - len(graph.indices) / graph.edge_count

    def describe_id_order(self, ids: NodeIds) -> str:
        return "The order of the two ids matters: a pair is a link from its source to its target."

    def canonicalize(self, pairs: Pairs) -> Pairs:
        return pairs.unflip()

    def get_canonical_edge_mask(self, graph: Graph) -> BoolArray:
        assert graph.arcs is not None
        return (graph.arcs & OUT).astype(np.bool_)

    def get_in_degrees(self, graph: Graph) -> Array:
        return np.bincount(graph.edges.targets, minlength=graph.node_count)

    def count_non_edges(self, graph: Graph) -> int:
        node_count = len(graph.linked_nodes)
        return node_count * (node_count - 1) - graph.edge_count

    def sample_non_edges(
        self, graph: Graph, count: int, rng: np.random.Generator, among: BoolArray | None = None
    ) -> Pairs:
        among = graph.degrees > 0 if among is None else among
        self_loops = Pairs(np.arange(graph.node_count), np.arange(graph.node_count))
        excluded = Pairs.concatenate([graph.edges, self_loops])
        return _sample_pairs_excluding(among, among, excluded, count, rng)


class Bipartite(Kind):
    """A pair is a node of the source side and one of the target side, canonically in that order.

    Each side has its own id space.
    """

    name = "bipartite"
    baselines = ("popularity", "l3")
    sides: BoolArray
    short_path_length = 3
    close_path_lengths = (3,)
    close_pair_description = "pairs three links apart"

    def __init__(self, sides: BoolArray) -> None:
        self.sides = sides

    def describe_id_order(self, ids: NodeIds) -> str:
        if ids.sides_share_ids:
            return (
                "Each side has its own ids: source is looked up on the source side and target on "
                "the target side, so the same id in both names two nodes."
            )
        return "The order of the two ids does not matter, and two nodes of one side score 0."

    def canonicalize(self, pairs: Pairs) -> Pairs:
        return Pairs(pairs.sources, pairs.targets, flipped=self.sides[pairs.sources]).unflip()

    def get_canonical_edge_mask(self, graph: Graph) -> BoolArray:
        return self.sides[graph.indices]

    def are_valid(self, pairs: Pairs) -> BoolArray:
        return np.not_equal(self.sides[pairs.sources], self.sides[pairs.targets], dtype=np.bool_)

    def locate_pairs(self, ids: NodeIds, sources: Column, targets: Column) -> Pairs:
        if not ids.sides_share_ids:  # each id determines its side, so either order is accepted
            return super().locate_pairs(ids, sources, targets)
        return Pairs(ids.find(sources, "source"), ids.find(targets, "target"))

    def get_default_sources(self, graph: Graph, side: str | None = None) -> NodeIndices:
        if side not in (None, "source", "target"):
            raise InputError(f"`side` must be source or target, not {side!r}")
        return np.flatnonzero(self.sides == (side == "target")).astype(np.int32)

    def extend_sides(self, new_sides: BoolArray) -> Kind:
        return Bipartite(np.concatenate([self.sides, new_sides]))

    def count_non_edges(self, graph: Graph) -> int:
        target_count = int(np.count_nonzero(self.sides[graph.linked_nodes]))
        source_count = len(graph.linked_nodes) - target_count
        return source_count * target_count - graph.edge_count

    def sample_non_edges(
        self, graph: Graph, count: int, rng: np.random.Generator, among: BoolArray | None = None
    ) -> Pairs:
        among = graph.degrees > 0 if among is None else among
        is_source, is_target = among & ~self.sides, among & self.sides
        return _sample_pairs_excluding(is_source, is_target, graph.edges, count, rng)


def _sample_pairs_excluding(
    is_source: BoolArray,
    is_target: BoolArray,
    excluded: Pairs,
    count: int,
    rng: np.random.Generator,
) -> Pairs:
    """Sample uniformly without replacement from sources × targets, minus the `excluded` pairs."""
    sources, targets = np.flatnonzero(is_source), np.flatnonzero(is_target)
    excluded = excluded[is_source[excluded.sources] & is_target[excluded.targets]]
    excluded_rows = (np.cumsum(is_source) - 1)[excluded.sources]
    excluded_columns = (np.cumsum(is_target) - 1)[excluded.targets]
    excluded_indices = np.sort(excluded_rows * len(targets) + excluded_columns)
    pair_count = len(sources) * len(targets)
    flat_indices = _sample_integers_excluding(pair_count, excluded_indices, count, rng)
    return Pairs(sources[flat_indices // len(targets)], targets[flat_indices % len(targets)])


def _sample_integers_excluding(
    stop: int, excluded: Int64Array, count: int, rng: np.random.Generator
) -> Int64Array:
    """Sample up to `count` of `range(stop)` without replacement, minus the ascending `excluded`.

    Ranks among the remaining integers are sampled and mapped to their values. Nothing is rejected,
    so a nearly complete graph costs no more than a sparse one.
    """
    available_count = stop - len(excluded)
    ranks = rng.choice(available_count, min(count, available_count), replace=False)
    return ranks + np.searchsorted(excluded - np.arange(len(excluded)), ranks, side="right")


UNDIRECTED = Undirected()
DIRECTED = Directed()
KIND_NAMES = (Undirected.name, Directed.name, Bipartite.name)


def create_kind(kind_name: str, ids: NodeIds) -> Kind:
    """Return the kind `kind_name` for a graph with `ids`. An unknown name raises `KeyError`."""
    if kind_name == Bipartite.name:
        return Bipartite(np.arange(len(ids)) >= (ids.first_target or 0))
    return {kind.name: kind for kind in (UNDIRECTED, DIRECTED)}[kind_name]


def index_nodes(
    kind_name: str, source_columns: list[Column], target_columns: list[Column]
) -> tuple[NodeIds, list[NodeIndices]]:
    """Return the unique ids in the columns, and each column as node indices, sources first.

    If `kind_name` is bipartite, source and target columns are indexed as separate id spaces.
    """
    if kind_name != Bipartite.name:
        return NodeIds.from_columns([*source_columns, *target_columns])
    source_ids, source_nodes = NodeIds.from_columns(source_columns)
    target_ids, target_nodes = NodeIds.from_columns(target_columns)
    first_target = len(source_ids)
    ids = NodeIds(pa.concat_arrays([source_ids.text, target_ids.text]), first_target)
    return ids, [*source_nodes, *(nodes + np.int32(first_target) for nodes in target_nodes)]
