import networkx as nx
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy import sparse

import rpdlc
from rpdlc.adapters.graphs.loading import add_node_tables, read_graph
from rpdlc.domain.attributes.storage import deserialize_graph, serialize_graph
from rpdlc.domain.graph.attribute_columns import infer_column_type, parse_numbers, to_matrix

RING = [(n, (n + 1) % 60) for n in range(60)]
VECTORS = np.random.default_rng(0).standard_normal((60, 20)).astype(np.float32)
RATINGS = pd.DataFrame({"user": [1, 1, 2], "item": [1, 2, 2]})


def get_vectors_in_id_order(graph, name):
    rows = to_matrix(graph.attributes[name])[graph.ids.require([*map(str, range(60))])]
    return rows if isinstance(rows, np.ndarray) else rows.toarray()


@pytest.mark.parametrize(
    ("generate_value", "expected_type"),
    [
        (lambda n: ["New York", "Paris", None][n % 3], "categories"),
        (lambda n: n % 2 == 0, "categories"),
        (lambda n: n / 7, "numbers"),
        (lambda n: n * 1e17 + 0.5 if n else 0.5, "numbers"),
        (lambda n: "NA" if n == 3 else str(n / 7), "numbers"),
        (lambda n: f"2020-{n % 12 + 1:02}-{n % 28 + 1:02}", "numbers"),
        (lambda n: 2000 + n % 5, "numbers and categories"),
        (lambda n: f"tag {n % 7}; tag {n % 11}", "tags"),
        (lambda n: [f"tag {n % 7}", "x", "y"][: n % 4], "tags"),
        (lambda n: f"I like w{n % 7} and also w{n}", "text"),
        (lambda n: [n / 2, 1.0], "vectors"),
        (lambda n: f"[{n / 2}, 1e-3]", "vectors"),
        (lambda n: f"user{n}@example.org", "unique keys"),
        (lambda n: f"Person {n}", "unique keys"),
        (lambda n: 5000 + 3 * n, "unique keys"),
        (lambda n: "same", "one value"),
    ],
)
def test_column_type_is_inferred_from_values_and_reported(generate_value, expected_type):
    nodes = pd.DataFrame({"id": range(60), "value": [generate_value(n) for n in range(60)]})
    graph = rpdlc.load_graph(RING, nodes=nodes)
    column_type = infer_column_type(graph.attributes["value"])
    assert column_type == expected_type
    if column_type.is_used:
        assert f"value as {expected_type}" in str(graph.report)
    else:
        assert f"value passed over ({expected_type})" in str(graph.report)


def test_vectors_match_across_input_formats_and_serialization(tmp_path):
    table = pa.table({"id": range(60), "vector": VECTORS.tolist()})
    pq.write_table(table, tmp_path / "nodes.parquet", row_group_size=25)
    table.to_pandas().to_json(tmp_path / "nodes.jsonl", orient="records", lines=True)
    networkx_graph = nx.Graph(RING)
    nx.set_node_attributes(networkx_graph, dict(enumerate(VECTORS)), "vector")
    sources = [
        VECTORS,
        sparse.coo_array(VECTORS),
        (range(59, -1, -1), VECTORS[::-1]),
        table,
        table.to_pandas().set_index("id"),
        tmp_path / "nodes.parquet",
        tmp_path / "nodes.jsonl",
    ]
    graphs = [rpdlc.load_graph(RING, nodes=source) for source in sources]
    for graph in [*graphs, rpdlc.load_graph(networkx_graph)]:
        stored = deserialize_graph(serialize_graph(graph))
        assert get_vectors_in_id_order(stored, "vector") == pytest.approx(VECTORS, abs=1e-6)
        assert stored.fingerprint == graph.fingerprint
    from_columns = rpdlc.load_graph(RING, nodes=pd.DataFrame(VECTORS).add_prefix("f"))
    assert get_vectors_in_id_order(from_columns, "f*") == pytest.approx(VECTORS)


def test_listed_nodes_are_retained_and_later_rows_override_earlier_ones():
    graph = rpdlc.load_graph([("a", "b")], nodes=pa.table({"id": [*"abc"], "x": [*"pqr"]}))
    assert "3 nodes" in str(graph.report)
    assert "1 listed node with no link kept" in str(graph.report)
    extended = add_node_tables(graph, pa.table({"id": ["d", "b"], "x": ["s", None]}))
    assert extended.attributes["x"].to_pylist() == ["p", "", "r", "s"]
    with_tags = add_node_tables(extended, pa.table({"id": ["a"], "x": [[7, 12]]}))
    assert with_tags.attributes["x"][0].as_py() == "7; 12"
    with pytest.raises(rpdlc.InputError, match=r"'x' holds text .* is given vectors of 2 numbers"):
        add_node_tables(extended, pa.table({"id": ["a"], "x": [[0.5, 1]]}))


def test_visual_attributes_are_ignored_unless_selected(tmp_path):
    with_layout = nx.Graph(RING)
    for node, data in with_layout.nodes.items():
        data.update(x=node / 3, r=node % 9, label=f"L{node}", club="ab"[node % 2])
    path = tmp_path / "layout.graphml"
    nx.write_graphml(with_layout, path)
    assert list(rpdlc.load_graph(path).attributes) == ["club"]
    assert list(read_graph(path, rpdlc.ReadOptions(attributes=("X",))).attributes) == ["x"]
    with pytest.raises(rpdlc.InputError, match="no attribute 'clubs', only"):
        read_graph(path, rpdlc.ReadOptions(attributes=("clubs",)))


def test_bipartite_row_gets_its_side_from_its_columns(tmp_path):
    (tmp_path / "items.csv").write_text("item,genre\n1,folk\n3,jazz\n")
    users = pd.DataFrame({"user": [1, 2], "age": [30, 40]})
    graph = rpdlc.load_graph(RATINGS, nodes={"source": users, "target": tmp_path / "items.csv"})
    graph = add_node_tables(graph, pd.DataFrame({"user": [3], "age": [50]}))
    assert graph.ids.text.to_pylist() == [*"123123"]
    assert graph.attributes["age"].to_pylist() == ["30", "40", "50", None, None, None]
    assert graph.attributes["genre"].to_pylist() == [None, None, None, "folk", None, "jazz"]
    named = rpdlc.load_graph(RATINGS, nodes=[f"target={tmp_path / 'items.csv'}"])
    assert named.attributes["genre"].to_pylist() == [None, None, "folk", None, "jazz"]


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        (pa.table({"id": [1, 1], "x": [1, 2]}), "row 2: '1' is listed twice"),
        (pa.table({"id": ["1", ""], "x": [1, 2]}), "row 2: the id in column 'id' is empty"),
        (pa.table({"id": ["x"], "x": [1]}), "no id in column 'id' is in the graph"),
        (pa.table({"id": [1, 2], "x": [[0.5], [1.0, 2.0]]}), "row 2: 'x' holds 2 numbers"),
        (np.array([[1.0], [np.inf]]), "row 2: 'vector' holds a number that is infinite"),
        (np.zeros(60), "needs a row of numbers for each node"),
        (([1, 2], VECTORS), "2 ids for 60 rows"),
        ({"source": VECTORS}, "the graph is undirected"),
        (7, "not int"),
    ],
)
def test_invalid_node_table_error_names_cause_and_row(nodes, message):
    with pytest.raises(rpdlc.InputError, match=message):
        rpdlc.load_graph(RING, nodes=nodes)


def test_table_keyed_by_endpoint_column_name_belongs_to_that_side():
    ratings = pd.DataFrame({"userId": [1, 1, 2], "movieId": [1, 2, 2]})
    movies = pd.DataFrame({"movie_id": [1, 2], "genre": ["war", "comedy"]})
    graph = rpdlc.load_graph(ratings, nodes=movies)
    assert graph.attributes["genre"].to_pylist() == [None, None, "war", "comedy"]


def test_decimal_commas_are_parsed():
    heights = pa.table({"id": [1, 2, 3], "height": ["1,78", "1,6", "2"]})
    graph = rpdlc.load_graph([(1, 2), (2, 3)], kind="undirected", nodes=heights)
    assert "height as numbers" in str(graph.report)
    assert parse_numbers(graph.attributes["height"]).tolist() == [1.78, 1.6, 2]


@pytest.mark.parametrize(
    ("raw_values", "expected"),
    [
        (["1.234,5", "7", "n/a"], ["1234.5", "7", "n/a"]),
        (["31/1/2020", "2/3/2021", ""], ["2020-01-31", "2021-03-02", ""]),
        (["1/31/2020", "2/3/2021", ""], ["2020-01-31", "2021-02-03", ""]),
        (["1/2/2020", "2/3/2021", ""], ["1/2/2020", "2/3/2021", ""]),
        (["Rome, 1,5", "Oslo", "7"], ["Rome, 1,5", "Oslo", "7"]),
    ],
)
def test_localized_numbers_and_dates_are_normalized(raw_values, expected):
    graph = rpdlc.load_graph(RING, nodes=pa.table({"id": [0, 1, 2], "value": raw_values}))
    assert (
        graph.attributes["value"].take(graph.ids.require(["0", "1", "2"])).to_pylist() == expected
    )


def test_totals_row_is_rejected():
    with pytest.raises(rpdlc.InputError, match="row 3: 'Total' is no id among numbers"):
        rpdlc.load_graph(RING, nodes=pa.table({"id": ["0", "1", "Total"], "age": [20, 30, 50]}))


def test_long_networkx_array_attribute_is_not_truncated():
    ring = nx.Graph(RING)
    vectors = np.random.default_rng(0).standard_normal((60, 1200))
    nx.set_node_attributes(ring, dict(enumerate(vectors)), "embedding")
    assert get_vectors_in_id_order(rpdlc.load_graph(ring), "embedding") == pytest.approx(
        vectors, abs=1e-6
    )
