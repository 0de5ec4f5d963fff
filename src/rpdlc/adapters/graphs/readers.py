"""Reader of graph files, which detects the format and dispatches on it."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

import attrs

from rpdlc.adapters.files.formats import Format, detect_format
from rpdlc.adapters.files.source import open_source
from rpdlc.adapters.files.text import read_text
from rpdlc.adapters.graph_formats.gml import read_gml
from rpdlc.adapters.graph_formats.matrix_market import read_matrix_market
from rpdlc.adapters.graph_formats.node_link import read_node_link
from rpdlc.adapters.graph_formats.pajek import read_pajek
from rpdlc.adapters.graph_formats.xml_graphs import read_xml
from rpdlc.adapters.graphs.adjacency import read_adjacency_lines
from rpdlc.adapters.graphs.edge_table import read_edge_table
from rpdlc.adapters.graphs.matrix import read_matrix, reject_transposed
from rpdlc.adapters.graphs.objects import require_bipartite
from rpdlc.adapters.tabular.readers import open_delimited_text, read_table
from rpdlc.adapters.tabular.text.blocks import DelimitedText, Row
from rpdlc.adapters.tabular.text.dialect import SPACES
from rpdlc.adapters.tabular.text.layout import Layout, LayoutDetector
from rpdlc.adapters.tabular.text.rows import read_text_table
from rpdlc.adapters.tabular.vocabulary import is_number_or_date
from rpdlc.domain.errors import InputError
from rpdlc.domain.graph.edge_list import EdgeList
from rpdlc.domain.graph.kind_detection import KindHint
from rpdlc.domain.read_options import ReadOptions

_GRAPH_READERS = {
    Format.GML: read_gml,
    Format.MATRIX_MARKET: read_matrix_market,
    Format.NODE_LINK: read_node_link,
    Format.PAJEK: read_pajek,
    Format.XML: read_xml,
}
_KIND_HINTS_BY_KEYWORD = {
    **dict.fromkeys(["bip", "bipartite"], KindHint.BIPARTITE),
    **dict.fromkeys(["asym", "directed"], KindHint.DIRECTED),
    **dict.fromkeys(["sym", "undirected"], KindHint.UNIPARTITE),
}


def read_edges(
    location: str | Path, options: ReadOptions, is_id: Callable[[str], bool] = lambda _: False
) -> EdgeList:
    """Read the edges in the file at `location`, in any supported format.

    `is_id` returns whether a cell is an id of the graph to which the edges will be added.
    """
    with open_source(location) as source:
        file_format = detect_format(source, options)
        if file_format in _GRAPH_READERS:
            return _GRAPH_READERS[file_format](source.name, read_text(source, options), options)
        if file_format in (Format.TEXT, Format.XLSX):
            text = attrs.evolve(open_delimited_text(source, options, file_format), is_id=is_id)
            return _read_delimited_edges(text, options)
        return read_edge_table(read_table(source, options), options)


def _read_delimited_edges(text: DelimitedText, options: ReadOptions) -> EdgeList:
    """Read the edges of `text`, and the kind that KONECT and SNAP declare in a leading comment."""
    comments = "\n".join(text.leading_comments)
    konect_match = re.search(r"(?m)^\s*%\s*(bip|sym|asym)\b", comments)
    has_default_endpoints = options.source is None and options.target is None
    if (konect_match or text.dialect.has_dicts) and has_default_endpoints:
        # KONECT and networkx edge lists have the endpoints in their first two columns.
        options = attrs.evolve(options, source=1, target=2)
    match = konect_match or re.search(
        r"(?im)^\s*[#%]+\s*(directed|undirected|bipartite)\b", comments
    )
    keyword = match[1].lower() if match else ""
    if keyword == "bip":
        require_bipartite(text.source.name, "numbers each of its two sides from 1", options)
    edges = _read_delimited_rows(text, options)
    if not keyword or (edges.kind_hint is KindHint.BIPARTITE and not konect_match):
        return edges
    kind_hint = _KIND_HINTS_BY_KEYWORD[keyword]
    return attrs.evolve(
        edges, kind_hint=kind_hint, is_bidirectional=kind_hint is KindHint.UNIPARTITE
    )


def _read_delimited_rows(text: DelimitedText, options: ReadOptions) -> EdgeList:
    """Read the rows of `text` as an adjacency matrix, an adjacency list or an edge table."""
    first_rows = text.read_first_rows()
    has_column_option = any(
        option is not None for option in (options.source, options.target, options.time)
    )
    if not has_column_option and not options.adjacency_list:
        if edges := read_matrix(text, first_rows):
            return edges
        reject_transposed(text.source.name, first_rows)
    layout = LayoutDetector(text, first_rows).detect()
    if text.dialect.has_dicts and not layout.header:
        text = attrs.evolve(text, dict_keys=text.find_dict_keys())
        header = ["source", "target", *text.dict_keys]
        layout = Layout(layout.title_count, header, text.read_first_rows()[layout.title_count :])
    if not has_column_option and not layout.header:
        if options.adjacency_list:
            return read_adjacency_lines(text, layout)
        if text.dialect.delimiter == SPACES:
            _reject_unquoted_full_names(text.source.name, layout.body)
    return read_edge_table(read_text_table(text, layout), options)


def _reject_unquoted_full_names(name: str, rows: Sequence[Row]) -> None:
    """Raise if `rows` look like `ann lee bob lee`: two ids that were split at their spaces."""
    name_rows = [row for _, row in rows if len(row) == 4 and not any(map(is_number_or_date, row))]
    source_first, source_last, target_first, target_last = (
        {row[column] for row in name_rows} for column in range(4)
    )
    if source_first & target_first and source_last & target_last and not source_first & source_last:
        raise InputError(
            f"{name}, line {rows[0][0]}: the ids seem to hold spaces, which are also the "
            "delimiter; put quotes around each id, or a tab between them"
        )
