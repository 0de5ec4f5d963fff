"""Reader of GraphML and GEXF. It uses ElementTree, as the graph libraries drop nested nodes."""

import re
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from rpdlc.adapters.graphs.records import Direction, GraphRecords
from rpdlc.domain.errors import InputError
from rpdlc.domain.graph.edge_list import EdgeList
from rpdlc.domain.read_options import ReadOptions

_YED_LABEL_TAG = "NodeLabel"
"""The element with the label that yEd displays on a node."""


def read_xml(name: str, text: str, options: ReadOptions) -> EdgeList:
    """Parse the single graph in the GraphML or GEXF `text`, including nodes in nested groups."""
    root = _parse_document(name, text)
    reader = _GraphMLAttributeReader(root) if root.tag == "graphml" else _GexfAttributeReader(root)
    try:
        nodes = {node.attrib["id"]: reader.read_attributes(node) for node in root.iter("node")}
        edges = [
            (edge.attrib["source"], edge.attrib["target"], reader.read_attributes(edge))
            for edge in root.iter("edge")
        ]
    except KeyError as error:
        raise InputError(f"{name} has a node or an edge without its {error}") from error
    id_attributes: tuple[str, ...] = ()
    if root.tag == "gexf":
        id_attributes = ("label",)
    elif all(re.fullmatch(r"n\d+(?:::n\d+)*", node) for node in nodes):
        # igraph and yEd generate the ids n0, n1, ..., and store the user's names as attributes.
        id_attributes = ("name", _YED_LABEL_TAG)
    records = GraphRecords(name, nodes, edges, _parse_edge_directions(root))
    return records.to_edge_list(options, id_attributes)


def _parse_document(name: str, text: str) -> Element:
    """Return the root of `text` without namespaces, and check that it has one supported graph."""
    if "<!ENTITY" in text:
        raise InputError(f"{name} is XML with entities of its own, which rpdlc does not expand")
    try:
        root = ElementTree.fromstring(text.lstrip())
    except (ElementTree.ParseError, ValueError) as error:
        raise InputError(f"{name} is not valid XML: {error}") from error
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    if root.tag not in ("graphml", "gexf"):
        raise InputError(f"{name} is XML of the kind <{root.tag}>, and not GraphML or GEXF")
    if (graph_count := len(root.findall("graph"))) > 1:
        raise InputError(f"{name} holds {graph_count} graphs: save each in a file of its own")
    if root.find(".//hyperedge") is not None:
        raise InputError(f"{name} holds hyperedges: write each as links between two nodes")
    return root


def _parse_edge_directions(root: Element) -> Direction:
    """Return whether each edge is directed, or None if the file declares no direction.

    An edge's `directed` (GraphML) or `type` (GEXF) overrides its graph's `edgedefault` (GraphML)
    or `defaultedgetype` (GEXF).
    """
    declared_by_edge = {
        edge: edge.get("directed")
        or edge.get("type")
        or graph.get("edgedefault", graph.get("defaultedgetype"))
        for graph in root.iter("graph")
        for edge in (*graph.findall("edge"), *graph.findall("edges/edge"))
    }
    values = [(declared_by_edge.get(edge) or "").lower() for edge in root.iter("edge")]
    return [value in ("directed", "true", "1") for value in values] if any(values) else None


class _GraphMLAttributeReader:
    """Reads the attributes that the <key> elements of a GraphML file declare."""

    def __init__(self, root: Element) -> None:
        keys = [key for key in root.iter("key") if "yfiles.type" not in key.attrib]
        self._names_by_id = {
            key.get("id"): key.get("attr.name") or key.get("id", "") for key in keys
        }
        self._defaults_by_tag = {
            tag: {
                self._names_by_id[key.get("id")]: default
                for key in keys
                if key.get("for", "all") in (tag, "all") and (default := key.findtext("default"))
            }
            for tag in ("node", "edge")
        }

    def read_attributes(self, element: Element) -> dict[str, str]:
        """Return the attributes of the node or edge `element` by name, including defaults."""
        attributes = dict(self._defaults_by_tag[element.tag])
        for data in element.findall("data"):
            if len(data) and (label := data.findtext(f".//{_YED_LABEL_TAG}")):
                attributes[_YED_LABEL_TAG] = label
            elif data.get("key") in self._names_by_id:
                attributes[self._names_by_id[data.get("key")]] = data.text or ""
        return attributes


class _GexfAttributeReader:
    """Reads the attributes that the <attributes> elements of a GEXF file declare."""

    def __init__(self, root: Element) -> None:
        self._declarations = {
            (group.get("class"), declaration.get("id")): declaration
            for group in root.iter("attributes")
            for declaration in group
        }

    def read_attributes(self, element: Element) -> dict[str, str]:
        """Return the attributes of the node or edge `element` by name, including defaults."""
        values_by_id = {
            child.get("for", child.get("id")): child.get("value")
            for child in element.findall("attvalues/*")
        }
        attributes = {
            key: value
            for key, value in element.items()
            if key not in ("id", "source", "target", "pid")
        }
        for (tag, attribute_id), declaration in self._declarations.items():
            if tag != element.tag:
                continue
            if value := values_by_id.get(attribute_id) or declaration.findtext("default"):
                attributes[declaration.get("title") or attribute_id or ""] = value
        return attributes
