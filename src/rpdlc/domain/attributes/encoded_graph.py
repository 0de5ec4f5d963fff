"""A graph together with its attributes as one version has encoded them."""

from functools import cached_property
from typing import Any

import attrs

from rpdlc.domain.attributes.encoded import EncodedAttributes
from rpdlc.domain.compute.arrays import BoolArray
from rpdlc.domain.graph.graph import Graph


@attrs.frozen(eq=False, repr=False)
class EncodedGraph(Graph):
    """A `Graph` on which a version that reads attributes scores. Its subgraphs are encoded too."""

    encoded: EncodedAttributes = attrs.field(kw_only=True)

    @cached_property
    def is_scorable(self) -> BoolArray:
        """Which nodes have an edge, or attributes that the version reads."""
        return (self.degrees > 0) | self.encoded.has_attributes


def get_encoded(graph: Graph) -> EncodedAttributes | None:
    """Return the encoded attributes of `graph`, if a version has encoded it."""
    return graph.encoded if isinstance(graph, EncodedGraph) else None


def require_encoded(graph: Graph) -> EncodedAttributes:
    """Return the encoded attributes of a graph that is known to have them."""
    assert isinstance(graph, EncodedGraph)
    return graph.encoded


def attach_encoded(graph: Graph, encoded: EncodedAttributes) -> EncodedGraph:
    """Return `graph` with `encoded` in place of any encoded attributes that it has."""
    return EncodedGraph(*_get_graph_fields(graph), encoded=encoded)


def strip_encoded(graph: Graph) -> Graph:
    """Return `graph` as a plain `Graph`, on which only the nodes with an edge are scorable."""
    return Graph(*_get_graph_fields(graph)) if isinstance(graph, EncodedGraph) else graph


def _get_graph_fields(graph: Graph) -> list[Any]:
    return [getattr(graph, field.name) for field in attrs.fields(Graph)]
