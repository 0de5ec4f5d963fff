"""Reader of Pajek files, based on igraph."""

import html
import re
import warnings

from rpdlc.adapters.files.temporary import create_temporary_directory
from rpdlc.adapters.graph_formats.declared_nodes import check_declared_node_count
from rpdlc.adapters.graphs.objects import read_igraph
from rpdlc.adapters.graphs.records import Direction
from rpdlc.domain.errors import InputError
from rpdlc.domain.graph.edge_list import EdgeList
from rpdlc.domain.read_options import ReadOptions


def read_pajek(name: str, text: str, options: ReadOptions) -> EdgeList:
    """Parse the Pajek `text`, and merge its named relations into one graph.

    The ids are the vertex labels if those are unique, and otherwise the vertex numbers.
    """
    import igraph

    text = _normalize_sections(name, text)
    escaped_text = _escape_text(text)
    # igraph takes the direction from the last section, so any arcs make all sections directed.
    if re.search(r"(?im)^[ \t]*\*arcs", text):
        escaped_text = re.sub(r"(?im)^[ \t]*\*edges", "*arcs", escaped_text)
    with create_temporary_directory() as directory:
        path = directory / "graph"
        path.write_text(escaped_text + "\n")
        try:
            with warnings.catch_warnings(action="ignore"):
                graph = igraph.Graph.Read_Pajek(str(path))
        except (igraph.InternalError, ValueError, NotImplementedError, OverflowError) as error:
            reason = re.sub(r"^Error at \S+ | -- .*", "", _unescape_text(str(error)))
            raise InputError(f"{name} is not valid Pajek: {reason}") from error
    for key in graph.vs.attributes():
        graph.vs[key] = [
            _unescape_text(value) if isinstance(value, str) else value for value in graph.vs[key]
        ]
    graph.vs["id"] = range(1, graph.vcount() + 1)
    is_directed = _parse_edge_directions(text, graph.ecount())
    return read_igraph(name, graph, options, ("name", "id"), is_directed)


def _normalize_sections(name: str, text: str) -> str:
    """Check that `text` has one graph, and remove the sections and names that igraph misreads."""
    text = re.sub("\r\n?", "\n", text)
    # A project file also has sections for partitions and vectors, which hold no edges.
    text = re.sub(
        r"(?ims)^\s*?\*(?:partition|vector|cluster|permutation|hierarchy)\b.*?(?=^\*network|\Z)",
        "",
        text,
    )
    node_counts = re.findall(r"(?im)^[ \t]*\*vertices\s+(\d+)", text)
    if len(node_counts) != 1:
        raise InputError(f"{name} holds {len(node_counts)} graphs: save each in a file of its own")
    check_declared_node_count(name, node_counts[0], text)
    text = re.sub(r"(?im)^([ \t]*\*(?:arcs|edges|matrix)\w*).*", r"\1", text)  # relation names
    return re.sub(r"(?m)^[ \t]*$", "%", text.rstrip())  # igraph stops at a blank line


def _parse_edge_directions(text: str, edge_count: int) -> Direction:
    """Return whether each edge is in an *Arcs section, or None if the count is not `edge_count`.

    igraph has one direction for all edges, so this counts the edges in each section of `text`.
    """
    is_directed = []
    sections = re.findall(r"(?ims)^[ \t]*\*(arcs|edges)(list)?$([^*]*)", text)
    for keyword, list_suffix, body in sections:
        rows = [line.split() for line in body.split("\n") if line.lstrip()[:1].isdecimal()]
        count = sum(len(row) - 1 for row in rows) if list_suffix else len(rows)
        is_directed += [keyword.lower() == "arcs"] * count
    return is_directed if len(is_directed) == edge_count else None


def _escape_text(text: str) -> str:
    """Replace each non-ASCII or special character by its hexadecimal code point, as in ~e9~.

    igraph aborts the interpreter if its error message quotes part of a multibyte character.
    """
    return re.sub(r"[^\t\n -}]|[&\\]", lambda match: f"~{ord(match[0]):x}~", text)


def _unescape_text(text: str) -> str:
    """Invert `_escape_text`, and decode HTML entities."""
    text = re.sub("~([0-9a-f]{1,5}|10[0-9a-f]{4})~", lambda match: chr(int(match[1], 16)), text)
    return re.sub(r"&#?\w{1,8};", lambda entity: html.unescape(entity[0]), text)
