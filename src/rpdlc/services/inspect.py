"""Summary statistics of a loaded graph."""

import attrs
import numpy as np

from rpdlc.domain.graph.edge_list import ReadReport
from rpdlc.domain.graph.graph import Graph

_REPORTED_HUB_COUNT = 5


@attrs.frozen(repr=False)
class Inspection:
    """A graph's summary statistics, and what was merged or dropped as it was read.

    Attributes
    ----------
    kind : str
        "undirected", "directed" or "bipartite".
    reciprocity : float or None
        In a directed graph, the fraction of links whose reverse is also a link.
    sides : dict or None
        In a bipartite graph, the number of nodes on the source and the target side.
    nodes, edges, isolated_nodes, components : int
        The number of each.
    largest_component : int
        The number of nodes in the largest connected component.
    rows, merged, self_loops : int
        The number of rows read, of those merged into another row's link, and of self-loops dropped.
    degree : dict
        The min, median, mean and max.
    best_connected : dict
        The five ids of highest degree, and their degrees. An id that both sides use is prefixed
        with its side.
    has_weights, has_times : bool
        Whether the links have weights, and timestamps.
    attributes, notes : tuple of str
        The names of the node attributes, and the reader's notes on how it parsed the input.
    fingerprint : str
        A hash of the graph's contents.

    Examples
    --------
    >>> rpdlc.inspect("lesmis").best_connected["Valjean"]
    36
    """

    kind: str
    nodes: int
    edges: int
    reciprocity: float | None
    sides: dict[str, int] | None
    rows: int
    merged: int
    self_loops: int
    isolated_nodes: int
    components: int
    largest_component: int
    degree: dict[str, float]
    best_connected: dict[str, int]
    has_weights: bool
    has_times: bool
    attributes: tuple[str, ...]
    notes: tuple[str, ...]
    fingerprint: str

    def __repr__(self) -> str:
        return f"Inspection({self.kind}, nodes={self.nodes}, edges={self.edges})"


def inspect(graph: Graph) -> Inspection:
    """Return the summary statistics of `graph`. With no read report, each edge counts as a row."""
    report = graph.report or ReadReport("", 0, 0, graph.edge_count, 0, 0, ())
    component_sizes = np.bincount(graph.components)
    degrees = graph.degrees
    hubs = graph.nodes_by_degree[:_REPORTED_HUB_COUNT]
    return Inspection(
        kind=graph.kind.name,
        nodes=graph.node_count,
        edges=graph.edge_count,
        reciprocity=graph.kind.compute_reciprocity(graph),
        sides={side: len(ids) for side, ids in graph.ids.sides.items()} or None,
        rows=report.rows,
        merged=report.merged,
        self_loops=report.self_loops,
        isolated_nodes=int(np.count_nonzero(degrees == 0)),
        components=len(component_sizes),
        largest_component=int(component_sizes.max()),
        degree={
            "min": int(degrees.min()),
            "median": float(np.median(degrees)),
            "mean": float(degrees.mean()),
            "max": int(degrees.max()),
        },
        best_connected={_format_node_id(graph, node): int(degrees[node]) for node in hubs},
        has_weights=graph.weights is not None,
        has_times=graph.times is not None,
        attributes=tuple(graph.attributes),
        notes=report.notes,
        fingerprint=graph.fingerprint,
    )


def _format_node_id(graph: Graph, node: int) -> str:
    """Return the id of `node`, prefixed with its side if both sides use that id."""
    node_id = graph.ids[node]
    ids_by_side = graph.ids.sides
    if not ids_by_side or not all(node_id in side_ids for side_ids in ids_by_side.values()):
        return node_id
    side = "source" if node < len(ids_by_side["source"]) else "target"
    return f"{side} {node_id}"
