"""Reader of GML files, based on networkx."""

import re

from rpdlc.adapters.graphs.records import GraphRecords
from rpdlc.domain.errors import InputError
from rpdlc.domain.graph.edge_list import EdgeList
from rpdlc.domain.read_options import ReadOptions

_PARSE_ERRORS = (ValueError, TypeError, AttributeError, LookupError, RecursionError)
"""The exceptions that networkx raises for malformed input, besides `NetworkXError`."""
_TOKEN_PATTERN = re.compile(
    r'(?P<text>"[^"]*")|(?P<comment>#.*)|(?P<graph>\bgraph\s*\[)'
    r"|(?<![\w.])(?P<mantissa>\d+)(?=[eE][-+]?\d)|(?<=[\s+-])(?P<special>NaN|Inf)\b"
)


def read_gml(name: str, text: str, options: ReadOptions) -> EdgeList:
    """Parse the GML `text`. The ids are the first unique attribute of `label`, `name` and `id`."""
    import networkx

    text = _TOKEN_PATTERN.sub(_rewrite_token, re.sub("\r\n?", "\n", text))
    try:
        graph = networkx.parse_gml(text.split("\n"), label=None)
    except (networkx.NetworkXError, *_PARSE_ERRORS) as error:
        raise InputError(f"{name} is not valid GML with one graph: {str(error)[:200]}") from error
    nodes = {node: {**data, "id": node} for node, data in graph.nodes.items()}
    records = GraphRecords(name, nodes, list(graph.edges(data=True)), graph.is_directed())
    return records.to_edge_list(options, ("label", "name", "id"))


def _rewrite_token(token: re.Match[str]) -> str:
    """Rewrite a match of `_TOKEN_PATTERN` for networkx, and remove a comment.

    networkx rejects parallel edges and multiline strings, and parses 1e-05 as 1.
    """
    match token.lastgroup:
        case "text":
            return token[0].replace("\n", "&#10;")
        case "graph":
            return f"{token[0]} multigraph 1 "
        case "mantissa":
            return f"{token[0]}."
        case "special":
            return token[0].upper()
    return ""
