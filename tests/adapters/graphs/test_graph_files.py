"""Edge lists in the dialects that common programs export, and errors for malformed files."""

import bz2
import gzip
import io
import json
import lzma
import zipfile
from pathlib import Path

import igraph
import networkx as nx
import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from scipy import io as scipy_io

import rpdlc
from tests.graphs import build_edge_set, get_edge_id_set

EDGES = [("ann", "bob"), ("bob", "cy"), ("cy", "ann"), ("cy", "dee"), ("dee", "eve")]


@pytest.mark.parametrize(
    ("file_name", "node_count", "edge_count"),
    [
        ("paper/facebook_combined.txt.gz", 4039, 88234),
        ("paper/jazz.zip", 198, 2742),
        ("paper/netscience.zip", 1589, 2742),
        ("graphs/ca-GrQc.txt.gz", 5241, 14484),
        ("graphs/deezer_europe.csv.gz", 28281, 92752),
        ("graphs/blogcatalog.txt.gz", 10312, 333983),
        ("graphs/soc-Slashdot0902.txt.gz", 82168, 870161),
        ("graphs/CollegeMsg.txt.gz", 1899, 13838),
        ("graphs/soc-sign-bitcoinotc.csv.gz", 5881, 35592),
        ("splits/ns/graph.mtx", 1589, 2742),
    ],
)
def test_published_graphs_have_expected_sizes(datasets, file_name, node_count, edge_count):
    graph = rpdlc.load_graph(datasets / file_name)
    assert (graph.node_count, graph.edge_count) == (node_count, edge_count)


def format_edges(template, prefix="", suffix=""):
    """Format `EDGES` as lines. `template` has source {a}, target {b} and row number {n}."""
    rows = (
        template.format(a=source, b=target, n=number)
        for number, (source, target) in enumerate(EDGES, 1)
    )
    return prefix + "\n".join(rows) + "\n" + suffix


FILE_VARIANTS = {
    "R write.csv": format_edges('"{n}","{a}","{b}"', '"","from","to"\n'),
    "R write.table": format_edges('"{n}" "{a}" "{b}"', '"from" "to"\n'),
    "R without names": format_edges("{a}\t{b}", "V1\tV2\n"),
    "pandas without names": format_edges("{n},{a},{b}", ",0,1\n"),
    "pandas without a header": format_edges("{n},{a},{b}"),
    "an id column": format_edges("{n}0,{a},{b}", "id,user,friend\n"),
    "columns in another order": format_edges("{n},{b},x,{a}", "WEIGHT,TARGET,note,SOURCE\n"),
    "numbered columns": format_edges("x,{a},{b}", "kind,Person 1,Person 2\n"),
    "unknown names, numbers": format_edges("{a}|{b}|{n}", "Absender|Empfänger|Anzahl\n"),
    "unknown names, dates": format_edges("{a};{b};{n}.03.2024", "Person;Met with;Date\n"),
    "Excel's separator line": format_edges("{a};{b}", "sep=;\nsource;target\n"),
    "padded titles": format_edges(
        "{a},{b},", "Friends,,\nExported,2024-03-01,\n,,\nsource,target,\n"
    ),
    "a title over no header": format_edges("{a},{b}", "My friends\n\n"),
    "a title over spaces": format_edges("{a} {b}", "Friends export, March\nsource target\n"),
    "decimal commas and no header": format_edges("{a};{b};{n},5"),
    "CR line endings": format_edges("{a},{b}", "source,target\n").replace("\n", "\r"),
    "mixed line endings": format_edges('"{a}","{b}"', "source,target\r\n").replace("\n", "\r\n", 2),
    "comments anywhere": format_edges("{a},{b}\n# row {n}, done", "# it's \"mine\n"),
    "numpy's header": format_edges("{n},{a},{b}", "# weight,source,target\n"),
    "a header with a hash": format_edges("{a}\t{b}", "#source\ttarget\n"),
    "concatenated files": format_edges("{a},{b}", "source,target\n") * 2,
    "spaces before quotes": format_edges(' "{a}",  "{b}" ', "source, target\n"),
    "blank rows of spaces": format_edges("{a},{b}\n  \n , ", "\n\nsource,target\n"),
    "tabs and spaces mixed": format_edges("{a} {b}").replace(" ", "\t", 2),
    "a weight on some rows": format_edges("{a},{b}").replace("cy\n", "cy,2\n"),
    "an unreadable weight": format_edges("{a},{b},high", "source,target,weight\n"),
    "labels in words": format_edges("{a},{b},TRUE", "source,target,is_link\n", "ann,eve,FALSE\n"),
    "Gephi's empty labels": format_edges("{a},{b},", "Source,Target,Label\n"),
    "networkx with two attributes": format_edges("{a} {b} {{'kind': 'a, b', 'weight': {n}}}"),
    "a comma after every row": format_edges("{a},{b},", "source,target\n"),
    "psql": format_edges(" {a} | {b}", " source | target\n--------+-------\n", "(5 rows)\n"),
    "a Markdown table": format_edges("| {a} | {b} |", "| source | target |\n|---|---|\n"),
    "concatenated with BOMs": format_edges('"{a}","{b}"', '\ufeff"source","target"\r\n') * 2,
    "the key last": format_edges("{b},{a},{n}", "friend,user,id\n"),
    "double colons": format_edges("{a}::{b}::{n}"),
    "JSON Lines": format_edges('{{"n": {n}, "from": "{a}", "to": "{b}"}}'),
    "JSON Lines of arrays": format_edges('["{a}", "{b}"]'),
    "a JSON array": json.dumps(
        [{"source": source, "target": target} for source, target in EDGES], indent=1
    ),
    "a JSON array of pairs": json.dumps(EDGES),
    "bz2": bz2.compress(format_edges("{a},{b}").encode()),
    "xz": lzma.compress(format_edges("{a},{b}").encode()),
    "zstd": pa.compress(format_edges("{a},{b}").encode(), "zstd", asbytes=True),
    "UTF-16": format_edges("{a}\t{b}", "source\ttarget\n").encode("utf-16"),
    "UTF-16 big-endian": ("\ufeff" + format_edges("{a},{b}")).encode("utf-16-be"),
}


@pytest.mark.parametrize("variant", FILE_VARIANTS)
def test_file_variants_give_same_edges(read, variant):
    assert get_edge_id_set(read(FILE_VARIANTS[variant])) == build_edge_set(*EDGES)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("#py,#js\n#js,#go\n", [("#py", "#js"), ("#js", "#go")]),
        ("user1,user2\nuser2,user3\n", [("user1", "user2"), ("user2", "user3")]),
        ("node1,node2\nann,bob\n", [("ann", "bob")]),
        ("u,v\nann,bob\n", [("ann", "bob")]),
        ("0,1,9\n1,2,1\n2,3,7\n3,4,1\n", [("0", "1"), ("1", "2"), ("2", "3"), ("3", "4")]),
        ("1,2,5\n2,3,1\n3,1,2\n3,4,7\n", [("1", "2"), ("2", "3"), ("3", "1"), ("3", "4")]),
        ("% sym\n0 1 3\n1 2 1\n2 3 2\n", [("0", "1"), ("1", "2"), ("2", "3")]),
        ("a -> b\nb -> c\nc -> d\n", [("a", "b"), ("b", "c"), ("c", "d")]),
        ("id,user_id,item_id\n1,7,x\n2,7,y\n3,8,x\n", [("7", "x"), ("7", "y"), ("8", "x")]),
        (
            "1,x,4,1600000000\n1,y,3,1600000007\n2,x,4,1600000009\n"
            + "".join(f"{n},z{n},4,1600000000\n" for n in range(5, 9)),
            [("1", "x"), ("1", "y"), ("2", "x"), *((str(n), f"z{n}") for n in range(5, 9))],
        ),
        ("boss,staff,since\nann,bob,2001\nann,cy,2004\n", [("ann", "bob"), ("ann", "cy")]),
        ("sp|P1 sp|P2\nsp|P2 sp|P3\n", [("sp|P1", "sp|P2"), ("sp|P2", "sp|P3")]),
        ("#id,user,friend\n1,7,8\n2,8,9\n", [("7", "8"), ("8", "9")]),
        ("1 2\n#2 3\n3 4\n", [("1", "2"), ("3", "4")]),
        ("1 2\t0.5\n2 3\t0.5\n", [("1", "2"), ("2", "3")]),
        ("ann lee   bob li\nbob li    cy\n", [("ann lee", "bob li"), ("bob li", "cy")]),
        ("Lee, A;Li, B\nLi, B;Wu, C\n", [("Lee, A", "Li, B"), ("Li, B", "Wu, C")]),
        ("source,target\nsource,a\n", [("source", "a")]),
        ("source\ttarget\n5'11\"\tb\nb\tc\n", [("5'11\"", "b"), ("b", "c")]),
        ("1 2 1\n2 3 1\n3 1 1\n", [("1", "2"), ("2", "3"), ("3", "1")]),
        ("0,1,0\n1,0,1\n0,1,0\n", [("0", "1"), ("1", "2")]),
        ("a,b,c\n0,1,0\n1,0,1\n0,1,0\n", [("a", "b"), ("b", "c")]),
        (",0,1,2\n0,0,1,0\n1,1,0,1\n2,0,1,0\n", [("0", "1"), ("1", "2")]),
        ("Title\nname;a;b;c\nb;2,5;;1\na;;2,5;\nc;;1;\n", [("a", "b"), ("b", "c")]),
    ],
)
def test_similar_layouts_are_distinguished(read, text, expected):
    assert get_edge_id_set(read(text)) == build_edge_set(*expected)


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ('source,target\na,b\nc,"d\ne,f\n', "line 3: a quote"),
        ("source,target\na,b\n\n# note\nLee, Jr,b\n", "line 5: 3 cells"),
        ("source,target\n" + "a,b\n" * 3000 + "a,b,c,d\n", "line 3002"),
        ("a,b\nc,d\nd,e\n", "`header"),
        ("c,d\na,b\ne,f\n", "line 1: is"),
        ("user1,user2\nuser3,user4\n", "`header"),
        ("target,weight\nann,1\nbob,2\n", "two columns of ids"),
        ("0,5,6\n1,6,7\n2,7,5\n3,7,8\n", r"which of column 1 \(0, 1, 2\).*`source` and `target`"),
        ('source,target\na,5"\nb,"c\nd,e\n', "line 3: a quote"),
        ("cy\nann,bob\nbob,cy\n", "line 1"),
        ("1 2 3 4\n2 3\n3 4\n", "adjacency_list=True"),
        ("ann lee bob lee\nbob lee cy lee\n", "hold spaces"),
        ("a,b,1\nb,c,1\na,c,0\n", "line 3: does the 0"),
        (",x,y,z\na,0,1,0\nb,1,0,1\nc,1,1,0\n", "rows and columns differ"),
        ("user_id,user_name,pal_id,pal_name\n1,a,2,b\n2,b,3,c\n", "`source"),
        ("a\nb\nc\n", "two columns"),
        ("0,1,3\n1,2,1\n2,3,2\n3,4,1\n", "which of"),
        ("source,target,w\na,b,1\ntarget,source,w\nc,d,2\n", "second header"),
        ('source,target\na,b\n"c"x,d\n', "line 3: a quote"),
        ("id,user,share\n1,ann,0.5\n2,bob,0.1\n3,ann,0.2\n", "which of"),
        ("id,name\n1,ann\n2,bob\n3,cy\n", "two columns of ids"),
        ("7 12\n" + "1 2\n2 3\n" * 6, "line 1: is this the number of nodes"),
        ("[('a', 'b'), ('b', 'c')]\n", "brackets"),
        ("source,3,5,1,3,2\ntarget,5,2,3,2,1\n", "transpose"),
        ("", "no links"),
        ("source,target\n".encode("utf-16-le"), "`encoding"),
        ("a," + "b" * 2_000_000, "past the limit"),
        ("*Vertices 4000000000\n*Edges\n1 2\n", "past the limit"),
        (
            "%%MatrixMarket matrix coordinate pattern general\n3000000000 3000000000 1\n1 2\n",
            "past the limit",
        ),
        ("graph [ node [ id 0 ] é ]", "not valid GML"),
        (gzip.compress(b"1 2\n" * 1000)[:-20], "cannot be unpacked"),
    ],
    ids=lambda value: repr(value[:24]),
)
def test_ambiguous_or_malformed_file_raises_with_cause(read, text, expected_message):
    with pytest.raises(rpdlc.InputError, match=expected_message):
        read(text)


def test_decompression_bomb_is_rejected(read):
    with pytest.raises(rpdlc.LimitError, match="unpacks"):
        read(gzip.compress(b"\n" * 2**24) * 12)


def test_node_attributes_are_read_from_node_table(read, tmp_path):
    (tmp_path / "nodes.csv").write_text("town;Id\nOslo;ann\nOslo;eve\nRome;bob\nRome;stranger\n")
    graph = read(format_edges("{a},{b}"), nodes=tmp_path / "nodes.csv")
    actual = rpdlc.similarity(graph, [("ann", "eve"), ("ann", "bob"), ("cy", "dee")], "homophily")
    assert actual["homophily"].to_pylist() == [1, 0, 0]


def test_matrix_market_ids_are_one_based(read):
    content = io.BytesIO()
    scipy_io.mmwrite(content, nx.to_scipy_sparse_array(nx.path_graph(3)))
    assert get_edge_id_set(read(content.getvalue())) == build_edge_set(("1", "2"), ("2", "3"))


def test_readme_in_zip_is_skipped(read):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr("README.txt", "about")
        archive.writestr("data/edges.csv", format_edges("{a},{b}"))
    assert get_edge_id_set(read(content.getvalue())) == build_edge_set(*EDGES)


def build_workbook(rows, distant_cell=None):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    if distant_cell:
        book.active[distant_cell] = "x"
    content = io.BytesIO()
    book.save(content)
    return content.getvalue()


def test_integer_ids_from_typed_sources_match_csv_ids(read):
    frame = pd.DataFrame({"source": [1, 2], "target": [2.0, 30.0]}, index=[5, 9])
    rows = [[1, 2.0], [2, "30"]]
    graphs = [
        read(frame.to_parquet()),
        read(build_workbook([["My export"], [], ["From", "To"], *rows])),
        *map(rpdlc.load_graph, [frame, frame.to_numpy(), rows, iter(rows)]),
        rpdlc.load_graph(nx.Graph([(1, 2), (2, 30)])),
        rpdlc.load_graph(igraph.Graph.TupleList([(1, 2), (2, 30)])),
    ]
    assert {graph.fingerprint for graph in graphs} == {read("1,2\n2,30\n").fingerprint}


def test_sparse_matrix_preserves_isolated_nodes():
    graph = nx.path_graph(3)
    graph.add_node(3)
    assert (
        rpdlc.load_graph(nx.to_scipy_sparse_array(graph)).structure_digest
        == rpdlc.load_graph(graph).structure_digest
    )


def test_float_ids_that_may_be_rounded_are_rejected(read):
    with pytest.raises(rpdlc.InputError, match=r"row 1.*float"):
        rpdlc.load_graph(np.array([[1234567890123456781, 2]], float))
    with pytest.raises(rpdlc.InputError, match=r"row 1.*digits"):
        read(build_workbook([[1234567890123456781, 2]]))


def test_sheet_with_distant_cell_exceeds_limit(read):
    with pytest.raises(rpdlc.LimitError, match="column BZ and row 1048576"):
        rpdlc.load_graph(Path(__file__).parents[2] / "data" / "stray-cell.xlsx")
    with pytest.raises(rpdlc.LimitError):
        read(build_workbook([[1, 2]], distant_cell="XFD1048576"))


def test_first_row_is_data_if_its_id_recurs_after_sample(read):
    text = "person,friend\n" + "".join(f"a{row},b{row}\n" for row in range(3000))
    assert [read(text).edge_count, read(text + "a1,friend").edge_count] == [3000, 3002]


def test_explicit_header_with_unknown_names_may_follow_title(read):
    graph = read(format_edges("{a},{b}", "Export, März\n\nKunde,Gast\n"), header=True)
    assert get_edge_id_set(graph) == build_edge_set(*EDGES)


@pytest.mark.parametrize(
    "cells",
    [
        ("1250.5", "2"),
        ("1250,5", "2"),
        ("1,250.5", "2"),
        ("1.250,5", "2,0"),
        ("1\u202f250,5", "2"),
        ("1'250.5", "2"),
    ],
)
def test_weights_are_read_with_either_decimal_separator(read, cells):
    assert read("from;to;weight\na;b;{}\nb;c;{}\n".format(*cells)).weights.tolist() == [1250.5, 2]


def test_ambiguous_weight_is_ignored_unless_requested(read):
    text = "from;to;weight\na;b;1,250\nb;c;2\n"
    graph = read(text)
    assert graph.weights is None
    assert "weight left out" in str(graph.report)
    assert "weights from" not in str(graph.report)
    with pytest.raises(rpdlc.InputError, match="line 2"):
        read(text, weight="weight")
