"""Reader of node-link JSON, as networkx, d3, graphology and Cytoscape write it."""

from typing import Any

from rpdlc.adapters.graphs.records import Direction, GraphRecords
from rpdlc.adapters.tabular.json_rows import format_json_value, parse_json
from rpdlc.domain.errors import InputError
from rpdlc.domain.graph.edge_list import EdgeList
from rpdlc.domain.read_options import ReadOptions

_ID_KEYS = ("id", "key", "name", "label")
_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}
_IS_DIRECTED_BY_TYPE = {"directed": True, "mixed": True, "undirected": False}
"""graphology's `options.type`. In a mixed graph, an undirected edge has `undirected: true`."""


def read_node_link(name: str, text: str, options: ReadOptions) -> EdgeList:
    """Parse node-link JSON. The endpoints are node ids or, as in early d3, indices into `nodes`."""
    document = parse_json(text, name)
    default_direction = _parse_graph_direction(document)
    if isinstance(document.get("elements"), dict):  # Cytoscape
        document = document["elements"]
    edge_arrays = [document[key] for key in ("links", "edges") if key in document]
    node_array = document.get("nodes", [])
    if not edge_arrays or not all(isinstance(array, list) for array in [*edge_arrays, node_array]):
        raise InputError(f"{name} is JSON, but not a list of rows, nor of nodes and links or edges")
    nodes = [_parse_fields(node, ("id",)) for node in node_array]
    edges = _parse_edges(name, [edge for array in edge_arrays for edge in array])
    is_directed = _parse_edge_directions([fields for *_, fields in edges], default_direction)
    endpoints = {endpoint for edge in edges for endpoint in edge[:2]}
    for key in _ID_KEYS:
        if not all(key in node for node in nodes):
            continue
        if not nodes or endpoints <= {node[key] for node in nodes}:
            nodes_by_id = {node.pop(key): node for node in nodes}
            return GraphRecords(name, nodes_by_id, edges, is_directed).to_edge_list(options)
    nodes_by_index = {str(index): node for index, node in enumerate(nodes)}
    if unknown_indices := endpoints - nodes_by_index.keys():
        unknown_ids = endpoints - {node.get("id") for node in nodes}
        example = min(unknown_ids or unknown_indices)
        raise InputError(f"{name}: a link names the node {example!r}, which is not listed")
    return GraphRecords(name, nodes_by_index, edges, is_directed).to_edge_list(options, _ID_KEYS)


def _parse_edges(name: str, items: list[Any]) -> list[tuple[str, str, dict[str, str]]]:
    """Return the source, the target and the other fields of each edge in `items`."""
    edges = []
    for number, item in enumerate(items, 1):
        fields = _parse_fields(item, ("source", "target", "weight"))
        source = fields.pop("source", "") or fields.pop("from", "")
        target = fields.pop("target", "") or fields.pop("to", "")
        if not (source and target):
            raise InputError(f"{name}, link {number}: it needs a source and a target")
        edges.append((source, target, fields))
    return edges


def _parse_graph_direction(document: dict[str, Any]) -> bool | None:
    """Return the graph's default direction, or None if `document` does not declare one."""
    if isinstance(options := document.get("options"), dict) and "directed" not in document:
        return _IS_DIRECTED_BY_TYPE.get(format_json_value(options.get("type")))
    return _BOOLEANS.get(format_json_value(document.get("directed")).lower())


def _parse_edge_directions(edges: list[dict[str, str]], default: bool | None) -> Direction:
    """Remove the flags `directed` and `undirected` from `edges`, and return each direction."""
    flags = []
    for edge in edges:
        is_directed, is_undirected = (
            _BOOLEANS.get(edge.pop(key, "").lower()) for key in ("directed", "undirected")
        )
        flags.append(is_directed if is_undirected is None else not is_undirected)
    if default is None:
        if all(flag is None for flag in flags):
            return None
        default = True not in flags  # writers flag only the edges that differ from the default
    return [default if flag is None else flag for flag in flags]


def _parse_fields(item: Any, positional_keys: tuple[str, ...]) -> dict[str, str]:
    """Return the fields of the node or edge `item` as text.

    `positional_keys` name the values of an `item` that is a scalar or an array. An endpoint that
    d3 has replaced by its node object is reduced to that node's id.
    """
    if not isinstance(item, dict):
        is_edge_array = isinstance(item, list) and len(positional_keys) > 1
        item = dict(zip(positional_keys, item if is_edge_array else [item], strict=False))
    for wrapper in ("data", "attributes"):
        if isinstance(item.get(wrapper), dict):
            item = item.pop(wrapper) | item
    return {
        key: format_json_value(value.get("id", value) if isinstance(value, dict) else value)
        for key, value in item.items()
    }
