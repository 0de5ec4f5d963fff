"""Detection of a graph's kind from its format, its header and its ids."""

import json
import re

import igraph
import networkx as nx
import numpy as np
import pyarrow as pa
import pytest
from scipy import sparse

import rpdlc
from tests.graphs import to_tuples

DIRECTED_EDGES = {("a", "b"), ("b", "a"), ("b", "c")}
DIRECTED_ROWS = "a,b\nb,a\nb,c\n"
WRITERS = {
    "gml": lambda graph: "\n".join(nx.generate_gml(graph)),
    "graphml": lambda graph: "\n".join(nx.generate_graphml(graph)),
    "gexf": lambda graph: "\n".join(nx.generate_gexf(graph)),
    "json": lambda graph: json.dumps(nx.node_link_data(graph, edges="links")),
}


def get_edge_ids(graph):
    return {(graph.ids[source], graph.ids[target]) for source, target in to_tuples(graph.edges)}


def generate_ratings(user_count, item_count, row_count):
    """Return up to `row_count` distinct (user, item) rows with 1-based ids and skewed degrees."""
    rng = np.random.default_rng(0)
    popularities = (rng.lognormal(size=size) for size in (user_count, item_count))
    columns = [
        rng.choice(len(popularity), row_count, p=popularity / popularity.sum()) + 1
        for popularity in popularities
    ]
    return rng.permutation(np.unique(np.column_stack(columns), axis=0))


def format_rows(rows, header="", template="{},{}"):
    return header + "".join(template.format(*row) + "\n" for row in rows)


@pytest.fixture(params=[*WRITERS, "networkx", "igraph"])
def round_trip(request, read):
    """Return a function that loads a networkx graph through each format and library."""

    def load_graph(graph, **options):
        if request.param in WRITERS:
            return read(WRITERS[request.param](graph), **options)
        if request.param == "igraph":
            graph = igraph.Graph.from_networkx(graph, vertex_attr_hashable="name")
        return rpdlc.load_graph(graph, **options)

    return load_graph


def test_declared_direction_determines_kind(round_trip):
    graph = round_trip(nx.DiGraph(sorted(DIRECTED_EDGES)))
    assert (graph.kind.name, get_edge_ids(graph)) == ("directed", DIRECTED_EDGES)
    assert round_trip(nx.DiGraph(sorted(DIRECTED_EDGES)), kind="undirected").edge_count == 2
    assert round_trip(nx.DiGraph(["ab", "ba"])).kind.name == "undirected"
    non_reciprocal = round_trip(nx.DiGraph(["ab", "bc"]))
    assert non_reciprocal.kind.name == "undirected"
    assert "`kind='directed'`" in str(non_reciprocal.report)


def test_undirected_edges_become_reciprocal_in_directed_graph(round_trip):
    graph = round_trip(
        nx.Graph([("a", "b", {"weight": 2}), ("b", "c", {"weight": 3})]), kind="directed"
    )
    assert (get_edge_ids(graph), graph.weights.tolist()) == (
        {*DIRECTED_EDGES, ("c", "b")},
        [2, 2, 3, 3],
    )


def test_bipartite_attribute_determines_sides_for_any_edge_orientation(round_trip):
    graph = nx.Graph()
    graph.add_nodes_from("xz", bipartite=1)
    graph.add_nodes_from("ab", bipartite=0)
    graph.add_edges_from(["xa", "bx"])
    actual = round_trip(graph)
    assert get_edge_ids(actual) == {("a", "x"), ("b", "x")}
    assert rpdlc.inspect(actual).sides == {"source": 2, "target": 2}
    graph.add_edge("a", "b")
    assert round_trip(graph).kind.name == "undirected"
    with pytest.raises(rpdlc.InputError, match="two sides"):
        round_trip(graph, kind="bipartite")


PAJEK_VERTICES = '*Vertices 3\n1 "a"\n2 "b"\n3 "c"\n'


@pytest.mark.parametrize(
    "text",
    [
        "follower,followee\n" + DIRECTED_ROWS,
        "followee_id,follower_id\nb,a\na,b\nc,b\n",
        "user,follower\nb,a\na,b\nc,b\n",
        "recipient,note,sender\nb,,a\na,,b\nc,,b\n",
        "Source,Target,Type\na,b,Directed\nb,a,Directed\nb,c,Directed\n",
        "% asym unweighted\na b\nb a\nb c\n",
        "# Directed graph: x.txt\na b\nb a\nb c\n",
        ",a,b,c\na,0,1,0\nb,1,0,1\nc,0,0,0\n",
        PAJEK_VERTICES + "*Arcs\n1 2\n2 1\n2 3\n",
        PAJEK_VERTICES + "*Arcslist\n1 2\n2 1 3\n",
        PAJEK_VERTICES + "*Matrix\n0 1 0\n1 0 1\n0 0 0\n",
    ],
)
def test_text_with_direction_hint_is_directed(read, text):
    graph = read(text)
    assert (graph.kind.name, get_edge_ids(graph)) == ("directed", DIRECTED_EDGES)


@pytest.mark.parametrize(
    "text",
    [
        PAJEK_VERTICES + "*Arcs\n1 2\n2 1\n2 3\n*Edges\n1 3\n",
        PAJEK_VERTICES + "*Edges\n1 3\n*Arcs\n1 2\n2 1\n2 3\n",
        "Source,Target,Type\na,c,Undirected\n" + DIRECTED_ROWS.replace("\n", ",Directed\n"),
        '<graphml><graph edgedefault="directed"><edge source="a" target="c" directed="false"/>'
        + format_rows(DIRECTED_EDGES, template='<edge source="{}" target="{}"/>')
        + "</graph></graphml>",
    ],
)
def test_undirected_edges_in_mixed_graph_become_reciprocal(read, text):
    assert get_edge_ids(read(text)) == {*DIRECTED_EDGES, ("a", "c"), ("c", "a")}


def test_partial_reciprocity_without_hint_is_undirected_and_reported(read):
    summary = str(read("source,target\n" + DIRECTED_ROWS).report)
    assert "undirected, 3 nodes and 2 links" in summary
    assert "1 link listed both ways and 1 one way: `kind='directed'`" in summary
    assert "kind" not in str(read("source,target\n" + DIRECTED_ROWS, kind="undirected").report)


@pytest.mark.parametrize(
    "text",
    [
        "user,item\n1,1\n1,2\n2,3\n",
        "movieId,userId\n1,1\n2,1\n3,2\n",
        "customer_id,product_id,label\n1,1,1\n1,2,1\n2,3,1\n2,1,0\n",
        "% bip unweighted\n% 3 2 3\n1 1\n1 2\n2 3\n",
        "%%MatrixMarket matrix coordinate pattern general\n2 3 3\n1 1\n1 2\n2 3\n",
    ],
)
def test_sides_have_separate_id_namespaces(read, text):
    graph = read(text)
    assert get_edge_ids(graph) == {("1", "1"), ("1", "2"), ("2", "3")}
    assert rpdlc.inspect(graph).sides == {"source": 2, "target": 3}


def test_isolated_nodes_keep_their_side(read):
    expected_sides = {"source": 2, "target": 2}
    assert rpdlc.inspect(read("user,item,label\n1,1,1\n2,2,0\n")).sides == expected_sides
    assert (
        rpdlc.inspect(read('user,items\n1,"1;2"\n2,\n', adjacency_list=True)).sides
        == expected_sides
    )
    assert rpdlc.inspect(read("*Vertices 4 2\n*Edges\n3 1\n")).sides == expected_sides
    assert rpdlc.inspect(igraph.Graph.Bipartite([1, 0, 0, 1], [(0, 1)])).sides == expected_sides
    assert rpdlc.inspect(sparse.eye(2, 4)).sides == {"source": 2, "target": 4}


def test_separately_numbered_sides_reject_other_kinds(read):
    with pytest.raises(rpdlc.InputError, match="cannot be undirected"):
        read("% bip\n1 1\n1 2\n", kind="undirected")
    with pytest.raises(rpdlc.InputError, match="not square"):
        rpdlc.load_graph(sparse.eye(2, 4), kind="directed")


def test_disjoint_id_columns_are_bipartite_with_enough_ids(read):
    rows = generate_ratings(20, 20, 100)
    assert read(format_rows(rows, "from,to\n", "u{},m{}")).kind.name == "bipartite"
    assert read(format_rows(rows[:8], "from,to\n", "u{},m{}")).kind.name == "undirected"
    assert rpdlc.load_graph([(0, leaf) for leaf in range(1, 99)]).kind.name == "undirected"


@pytest.mark.parametrize(
    "shape", [(943, 1682, 30_000), (60, 100, 900), (300, 120, 3000), (12, 9, 90)]
)
@pytest.mark.parametrize("header", ["", "source,target\n", "pupil,lesson\n"])
def test_overlapping_id_ranges_of_two_sides_require_kind_option(read, shape, header):
    rows = generate_ratings(*shape)
    with pytest.raises(rpdlc.InputError, match="`kind='bipartite'`"):
        read(format_rows(rows, header))
    graph = read(format_rows(rows, header), kind="bipartite")
    assert (graph.node_count, graph.edge_count) == (
        sum(len({*column}) for column in rows.T),
        len(rows),
    )


@pytest.mark.parametrize(
    "graph",
    [
        nx.barabasi_albert_graph(300, 2, seed=1),
        nx.gnm_random_graph(200, 2000, seed=1, directed=True),
        nx.scale_free_graph(300, seed=1),
        nx.balanced_tree(3, 4),
    ],
)
def test_single_id_range_is_undirected(read, graph):
    assert read(format_rows(graph.edges())).kind.name == "undirected"


def test_different_column_names_with_one_node_set_are_accepted(read):
    rows = nx.gnm_random_graph(100, 1500, seed=1, directed=True).edges
    assert read(format_rows(rows, "winner,loser\n")).node_count == 100


def test_published_edge_lists_have_expected_kinds(datasets):
    expected_kinds = {
        "bipartite/lastfm/train.csv.gz": "bipartite",
        "directed/cora-ml/train-0.csv.gz": "undirected",
        "attributes/citeseer/cold-train.csv.gz": "undirected",
        "timed/mathoverflow.csv.gz": "undirected",
    }
    assert {file: rpdlc.inspect(datasets / file).kind for file in expected_kinds} == expected_kinds


def test_pair_columns_are_ordered_by_name(read):
    def are_linked(graph, **columns):
        actual = rpdlc.similarity(graph, pa.table(columns), "pa")
        return [status == "linked" for status in actual["status"].to_pylist()]

    follow_graph, rating_graph = (
        read("follower,followee\n" + DIRECTED_ROWS),
        read("user,item\n1,1\n1,2\n2,3\n"),
    )
    assert are_linked(follow_graph, followee=["c", "b"], follower=["b", "c"]) == [True, False]
    assert are_linked(follow_graph, target=["c", "b"], x=[None] * 2, source=["b", "c"]) == [
        True,
        False,
    ]
    assert are_linked(rating_graph, item=[2, 1], user=[1, 2]) == [True, False]
    rows = generate_ratings(20, 60, 300)
    with pytest.raises(rpdlc.InputError, match="lesson seems to hold ids of the graph's target"):
        are_linked(rpdlc.load_graph(rows, kind="bipartite"), lesson=rows[:, 1], pupil=rows[:, 0])


def test_node_table_requires_side_for_id_on_both_sides(read, tmp_path):
    nodes = tmp_path / "nodes.csv"
    nodes.write_text("id,tag\n1,old\n")
    with pytest.raises(rpdlc.InputError, match="both sides"):
        read("user,item\n1,1\n1,2\n", nodes=nodes)
    nodes.write_text("id,side,tag\n1,target,new\n1,source,old\n")
    attributes = read("user,item\n1,1\n1,2\n", nodes=nodes).attributes
    assert {name: tags.to_pylist() for name, tags in attributes.items()} == {
        "tag": ["old", "new", None]
    }


def test_invalid_or_conflicting_kind_raises():
    with pytest.raises(rpdlc.InputError, match="`kind` must be undirected, directed or bipartite"):
        rpdlc.inspect("lesmis", kind="mixed")
    with pytest.raises(rpdlc.InputError, match=re.escape("load it with `kind='directed'`")):
        rpdlc.evaluate(rpdlc.load_graph("lesmis"), kind="directed")
