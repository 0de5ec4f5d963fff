"""Graph formats, errors for unsupported formats, and Parquet directories."""

import io
import json
import pickle
import tarfile

import igraph
import networkx as nx
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import rpdlc
from rpdlc.adapters.dask import Cluster
from tests.graphs import build_edge_set, get_edge_id_set, to_tuples


def write_node_link(graph, file):
    file.write(json.dumps(nx.node_link_data(graph, edges="edges")).encode())


def serialize_graph(write, graph):
    content = io.BytesIO()
    write(graph, content)
    return content.getvalue()


WRITERS = [nx.write_gml, nx.write_graphml, nx.write_gexf, write_node_link]


@pytest.mark.parametrize("write", [*WRITERS, nx.write_pajek])
def test_graph_formats_preserve_ids_isolated_nodes_and_weights(read, write):
    graph = nx.Graph()
    graph.add_weighted_edges_from([("Zoë & co", "李娜", 1e-05), ("李娜", "007", 1)])
    graph.add_nodes_from(["a~41~", "12345678901234567891"])
    actual = read(serialize_graph(write, graph))
    assert actual.ids.text.to_pylist() == sorted(graph)
    assert get_edge_id_set(actual) == build_edge_set(*graph.edges)
    assert sorted(actual.weights) == [1e-05, 1]


@pytest.mark.parametrize("write", WRITERS)
def test_node_attributes_are_read_from_graph_file(read, write):
    graph = read(serialize_graph(write, nx.karate_club_graph()))
    actual = rpdlc.similarity(graph, [(0, 1), (0, 33)], "homophily")
    assert actual["homophily"].to_pylist() == [1, 0]


@pytest.mark.parametrize("format_name", ["gml", "graphml", "pajek"])
def test_igraph_files_preserve_names_and_parallel_edges(tmp_path, format_name):
    graph = igraph.Graph.TupleList(
        [("a", "b", 1e-05), ("a", "b", 3e-05), ("b", "c", 1)], weights=True
    )
    graph.write(str(tmp_path / "graph"), format_name)
    actual = rpdlc.load_graph(tmp_path / "graph")
    assert get_edge_id_set(actual) == build_edge_set(("a", "b"), ("b", "c"))
    assert actual.weights == pytest.approx([2e-05, 1])


def format_yed_node(key, label, children=""):
    shape = f"<y:ShapeNode><y:NodeLabel>{label}<y:LabelModel/></y:NodeLabel></y:ShapeNode>"
    return f'<node id="{key}"><data key="d0">{shape}</data>{children}</node>'


YED_GROUP = (
    f'<graph id="n1:">{format_yed_node("n1::n0", "b")}{format_yed_node("n1::n1", "c")}</graph>'
)
PATH_GRAPH_FILES = {
    "yEd": '<graphml xmlns:y="y"><key id="d0" yfiles.type="nodegraphics"/><graph>'
    f"{format_yed_node('n0', 'a')}{format_yed_node('n1', 'group', YED_GROUP)}"
    '<edge source="n0" target="n1::n0"/><edge source="n1::n0" target="n1::n1"/></graph></graphml>',
    "GEXF 1.3 with nested nodes": '<gexf xmlns="http://gexf.net/1.3"><graph><nodes>'
    '<node id="1" label="a"><nodes><node id="2" label="b"/></nodes></node><node id="3" label="c"/>'
    '</nodes><edges><edge source="1" target="2"/><edge source="2" target="3"/></edges>'
    "</graph></gexf>",
    "early d3": '{"nodes": [{"name": "a"}, {"name": "b"}, {"name": "c"}],\n'
    '"links": [{"source": 0, "target": 1}, {"source": 1, "target": 2}]}',
    "Cytoscape": json.dumps(nx.cytoscape_data(nx.path_graph("abc"))),
    "a Pajek project": '*Network n\n*Vertices 3\n1 "a"\n\n2 "b"\n3 "c"\n \n*Edgeslist\n\n2 1 3\n\n'
    "*Partition p\n*Vertices 3\n1\n1\n2\n",
    "GML with comments": '# "odd\ngraph [ node [ id 1 label "a" note "x\ny" ]\n'
    'node [ id 2 label "b" ]\n'
    'node [ id 3 label "c" ] edge [ source 1 target 2 ] edge [ source 3 target 2 w NaN ] ]',
}


@pytest.mark.parametrize("variant", PATH_GRAPH_FILES)
def test_third_party_files_preserve_all_edges(read, variant):
    assert get_edge_id_set(read(PATH_GRAPH_FILES[variant])) == build_edge_set(
        ("a", "b"), ("b", "c")
    )


def build_tar_archive():
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w:bz2") as archive:
        archive.addfile(tarfile.TarInfo("edges.csv"))
    return content.getvalue()


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        ("<graphml><graph/><graph/></graphml>", "2 graphs"),
        ("graph [ node [ id 1 ] ]\ngraph [ node [ id 2 ] ]", "more than one graph"),
        ("*Network a\n*Vertices 2\n*Edges\n1 2\n*Network b\n*Vertices 2\n", "2 graphs"),
        ("<graphml><graph><hyperedge/></graph></graphml>", "hyperedges"),
        ('{"nodes": [{"id": "a"}], "links": [{"source": "a", "target": "b"}]}', "'b'"),
        ('graph [\n node [ id 0 label "a ]\n\n]\n', "not valid GML"),
        ('{"source": 1, "target": 2}\n{"source": 1,\n', "line 2: not valid JSON"),
        ('// made by hand\nstrict digraph "G" {\n a -> b\n}', "DOT"),
        ("c a comment\np edge 2 1\ne 1 2\n", "DIMACS"),
        ("nodedef>name VARCHAR\na\n", "GDF"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "xls"),
        (pickle.dumps([(1, 2)]), "pickle"),
        (build_tar_archive(), "tar"),
    ],
    ids=lambda value: repr(value[:16]),
)
def test_unsupported_or_malformed_file_raises_with_cause(read, content, expected_message):
    with pytest.raises(rpdlc.InputError, match=expected_message):
        read(content)


def write_parquet(path, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path)


def test_parquet_directory_reads_partitions_as_text_and_skips_temporary_files(tmp_path):
    write_parquet(tmp_path / "source=007" / "part-0.parquet", target=[7])
    write_parquet(tmp_path / "source=a%20b" / "000000_0", target=["007"])
    for temporary_name in (
        "_temporary/source=x/p.parquet",
        "source=x/p.parquet.tmp",
        ".x/p.parquet",
    ):
        write_parquet(tmp_path / temporary_name, target=["y"])
    (tmp_path / "README").write_text("about")
    assert get_edge_id_set(rpdlc.load_graph(tmp_path)) == build_edge_set(
        ("007", "7"), ("a b", "007")
    )
    worker_input = pa.concat_tables(part.read() for part in Cluster.split_input(tmp_path, 10))
    assert worker_input.to_pydict() == {"target": ["7", "007"], "source": ["007", "a b"]}


def test_parquet_files_with_different_types_keep_ids_distinct(tmp_path):
    write_parquet(tmp_path / "0.parquet", source=[7], target=[8.0])
    write_parquet(tmp_path / "1.parquet", target=["8"], source=["007"])
    assert get_edge_id_set(rpdlc.load_graph(tmp_path)) == build_edge_set(("7", "8"), ("007", "8"))


@pytest.mark.parametrize("subdirectory", ["", "table", "table/data"])
@pytest.mark.parametrize(
    ("log_file", "format_name"),
    [("_delta_log/0.json", "Delta"), ("metadata/v1.metadata.json", "Iceberg")],
)
def test_lakehouse_table_is_rejected_at_any_directory_level(
    tmp_path, subdirectory, log_file, format_name
):
    write_parquet(tmp_path / "table" / "data" / "0.parquet", source=[1], target=[2])
    path = tmp_path / "table" / log_file
    path.parent.mkdir()
    path.touch()
    with pytest.raises(rpdlc.InputError, match=format_name):
        rpdlc.load_graph(tmp_path / subdirectory)


@pytest.mark.parametrize("state", ["hidden", "veryHidden"])
@pytest.mark.parametrize("title", ["Old", "Edges"])
def test_visible_sheet_precedes_hidden_one(read, state, title):
    workbook = openpyxl.Workbook()
    workbook.active.title = title
    workbook.active.sheet_state = state
    for sheet, row in (
        (workbook.active, ["x", "y"]),
        (workbook.create_sheet("Data"), ["ann", "bob"]),
    ):
        sheet.append(["source", "target"])
        sheet.append(row)
    workbook.active = 1
    content = io.BytesIO()
    workbook.save(content)
    graph = read(content.getvalue())
    assert get_edge_id_set(graph) == build_edge_set(("ann", "bob"))
    assert "sheet Data" in str(graph.report)


@pytest.mark.parametrize(
    "edges", ["*Edges\n1 3\n2 3\n4 2\n", "*Arcs\n1 3\n2 3\n2 4\n", "*Matrix\n1 0\n1 1\n"]
)
def test_two_mode_pajek_keeps_labels_shared_by_both_modes(read, edges):
    graph = read('*Vertices 4 2\n1 "1"\n2 "2"\n3 "2"\n4 "1"\n' + edges)
    actual = {(graph.ids[source], graph.ids[target]) for source, target in to_tuples(graph.edges)}
    assert (graph.kind.name, actual) == ("bipartite", {("1", "2"), ("2", "2"), ("2", "1")})


def test_duplicate_labels_in_one_mode_do_not_rename_the_other(read):
    graph = read('*Vertices 4 2\n1 "ann"\n2 "ann"\n3 "Up"\n4 "Jaws"\n*Edges\n1 3\n2 4\n')
    assert get_edge_id_set(graph) == build_edge_set(("1", "Up"), ("2", "Jaws"))
    assert "'name' not used as id" in str(graph.report)


def format_matrix_market(field, value):
    return f"%%MatrixMarket matrix coordinate {field} general\n% 1.5D+02\n3 3 1\n1 2 {value}\n"


@pytest.mark.parametrize("field", ["real", "integer"])
@pytest.mark.parametrize(
    "value", ["1.5D+02", "1.5d2", "15000.D-2", "1.5Q+02", "1.5+002", "+1.5e+2"]
)
def test_matrix_market_reads_fortran_numbers(read, field, value):
    assert read(format_matrix_market(field, value)).weights.tolist() == [150]


@pytest.mark.parametrize("value", ["1,5", "1.5x", "0x10", "1/2", "1.5e", ""])
def test_matrix_market_rejects_partly_numeric_value(read, value):
    with pytest.raises(rpdlc.InputError, match="line 4: expected 2 indices and 1 number"):
        read(format_matrix_market("real", value))


def test_matrix_market_reports_undeclared_fields(read):
    assert "after the first 2 ignored" in str(read(format_matrix_market("pattern", 7)).report)


@pytest.mark.parametrize(
    ("options", "last_edge", "expected"),
    [
        ({"type": "directed"}, {}, ("directed", 4)),
        ({"type": "mixed"}, {}, ("directed", 4)),
        ({"type": "mixed"}, {"undirected": True}, ("directed", 5)),
        ({}, {"undirected": True}, ("directed", 5)),
        ({"type": "directed"}, {"directed": False}, ("directed", 5)),
        ({"type": "undirected"}, {}, ("undirected", 3)),
    ],
)
def test_graphology_flags_determine_direction(read, options, last_edge, expected):
    edges = [{"source": source, "target": target} for source, target in ("ab", "ba", "ac", "bc")]
    edges[-1] |= last_edge
    document = {"options": options, "nodes": [{"key": key} for key in "abc"], "edges": edges}
    graph = read(json.dumps(document))
    assert (graph.kind.name, graph.edge_count) == expected
