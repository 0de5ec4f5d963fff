"""In-memory graphs, pairs, id lists and node tables."""

import mmap
import sqlite3
import uuid
from collections import Counter, namedtuple
from contextlib import closing

import duckdb
import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch

import rpdlc
from rpdlc.domain.compute import columns
from rpdlc.domain.graph.attribute_columns import to_matrix
from tests.graphs import build_edge_set, get_edge_id_set
from tests.stores import FORMAT_1_REGISTRY

PAIRS = [(0, 9), (0, 16), (9, 16), (16, 20), (20, 25)]
WEIGHTS = [1.0, 2.0, 3.0, 4.0, 5.5]
ROWS = [(*pair, weight) for pair, weight in zip(PAIRS, WEIGHTS, strict=True)]
FRAME = pd.DataFrame(ROWS, columns=["source", "target", "weight"])[["weight", "target", "source"]]
EXPECTED_EDGES = build_edge_set(*((str(a), str(b)) for a, b in PAIRS))
RING = [(node, (node + 1) % 60) for node in range(60)]


class Data:
    """The interface of `torch_geometric.data.Data`."""

    def __init__(self, **fields):
        vars(self).update(fields)

    def __iter__(self):
        return iter(vars(self).items())

    def to_dict(self):
        return dict(self)


class HeteroData:
    edge_types = (("user", "rates", "movie"),)


class Unknown:
    pass


@pytest.fixture(scope="module")
def stored_model():
    return rpdlc.load_model("v1", registry=FORMAT_1_REGISTRY)


@pytest.fixture
def create_cursor():
    """Return a function that stores a frame in SQLite and returns a cursor over it."""
    with closing(sqlite3.connect(":memory:")) as connection:

        def execute(frame, row_factory=None):
            frame.to_sql("t", connection, index=False, if_exists="replace")
            connection.row_factory = row_factory
            return connection.execute("SELECT * FROM t")

        yield execute


def build_dict_row(cursor, row):
    return {column[0]: value for column, value in zip(cursor.description, row, strict=True)}


NAMED_TABLES = {
    "dicts": lambda frame, create_cursor: frame.to_dict("records"),
    "dict generator": lambda frame, create_cursor: iter(frame.to_dict("records")),
    "named tuples": lambda frame, create_cursor: list(frame.itertuples(index=False)),
    "named tuples with index": lambda frame, create_cursor: frame.itertuples(),
    "structured array": lambda frame, create_cursor: frame.to_records(index=False),
    "cursor": lambda frame, create_cursor: create_cursor(frame),
    "dict cursor": lambda frame, create_cursor: create_cursor(frame, build_dict_row),
    "sqlite3.Row": lambda frame, create_cursor: create_cursor(frame, sqlite3.Row).fetchall(),
    "DuckDB cursor": lambda frame, create_cursor: duckdb.connect().execute("FROM frame"),
    "DuckDB relation": lambda frame, create_cursor: duckdb.connect().from_df(frame),
    "record batch": lambda frame, create_cursor: pa.RecordBatch.from_pandas(frame),
    "Polars": lambda frame, create_cursor: pl.from_pandas(frame),
    "pandas index": lambda frame, create_cursor: frame.set_index(frame.columns[-1]),
}
WEIGHTED_PAIRS = {
    **NAMED_TABLES,
    "MultiIndex": lambda frame, create_cursor: frame.set_index(["target", "source"]),
    "grouped series": lambda frame, create_cursor: frame.groupby(["source", "target"])[
        "weight"
    ].sum(),
    "dict of columns": lambda frame, create_cursor: frame.to_dict("list"),
    "Counter": lambda frame, create_cursor: Counter(dict(zip(PAIRS, WEIGHTS, strict=True))),
    "edges with data": lambda frame, create_cursor: [(a, b, {"weight": w}) for a, b, w in ROWS],
    "tensor": lambda frame, create_cursor: torch.tensor(ROWS, requires_grad=True),
    "bfloat16 tensor": lambda frame, create_cursor: torch.tensor(ROWS, dtype=torch.bfloat16),
    "tensor rows": lambda frame, create_cursor: list(torch.tensor(ROWS)),
    "tensor scalars": lambda frame, create_cursor: [tuple(map(torch.tensor, row)) for row in ROWS],
    "Arrow scalars": lambda frame, create_cursor: [tuple(map(pa.scalar, row)) for row in ROWS],
    "big-endian array": lambda frame, create_cursor: np.array(ROWS, ">f8"),
    "PyG": lambda frame, create_cursor: Data(
        edge_index=torch.tensor(PAIRS).T, edge_weight=torch.tensor(WEIGHTS)
    ),
}


@pytest.mark.parametrize("input_type", WEIGHTED_PAIRS)
def test_graph_keeps_edges_and_weights(input_type, create_cursor):
    graph = rpdlc.load_graph(WEIGHTED_PAIRS[input_type](FRAME, create_cursor))
    assert get_edge_id_set(graph) == EXPECTED_EDGES
    assert sorted(graph.weights) == WEIGHTS


@pytest.mark.parametrize("input_type", WEIGHTED_PAIRS)
def test_pairs_keep_order_and_direction(input_type, create_cursor, stored_model):
    rows = stored_model.score_table(WEIGHTED_PAIRS[input_type](FRAME, create_cursor))
    assert [(row["source"], row["target"]) for row in rows.to_pylist()] == PAIRS


@pytest.mark.parametrize("input_type", NAMED_TABLES)
@pytest.mark.parametrize("is_in_list", [False, True])
def test_exclude_removes_the_pairs(input_type, is_in_list, create_cursor, stored_model):
    first, second = stored_model.recommend(0, top=2)["target"].to_pylist()
    table = NAMED_TABLES[input_type](
        pd.DataFrame({"target": [first], "source": [0]}, [-1]), create_cursor
    )
    is_lazy = input_type in ("dict generator", "named tuples with index")
    exclude = [list(table) if is_lazy else table] if is_in_list else table
    assert stored_model.recommend(0, top=1, exclude=exclude)["target"].to_pylist() == [second]


def test_with_links_reads_dicts(stored_model):
    actual = stored_model.with_links([{"source": 0, "target": "new"}]).graph
    assert get_edge_id_set(actual) - get_edge_id_set(stored_model.graph) == build_edge_set(
        ("0", "new")
    )


@pytest.mark.parametrize("input_type", NAMED_TABLES)
def test_id_list_uses_the_id_column(input_type, create_cursor, stored_model):
    nodes = NAMED_TABLES[input_type](pd.DataFrame({"age": [20, 21], "id": [3, 5]}), create_cursor)
    assert stored_model.recommend(nodes, top=1)["source"].to_pylist() == [3, 5]


@pytest.mark.parametrize(
    "nodes",
    [
        torch.tensor([3, 5]),
        list(torch.tensor([3, 5])),
        [(3,), (5,)],
        pl.Series([3, 5]),
        pl.Series([3, 5], dtype=pl.Int128),
        pd.Index([3, 5]),
        pd.DataFrame({"target": [3, 5]}, index=[7, 8]),
        pd.DataFrame({"share": [0.5, 0.1]}, index=[3, 5]),
        pd.DataFrame({"age": [20, 21]}, index=pd.Index([3, 5], name="user")),
    ],
    ids=lambda nodes: type(nodes).__name__,
)
def test_id_list_keeps_integers(nodes, stored_model):
    assert stored_model.recommend(nodes, top=1)["source"].to_pylist() == [3, 5]


def test_tensor_scalar_is_one_id(stored_model):
    assert stored_model.recommend(torch.tensor(3)) == stored_model.recommend(3)
    assert stored_model.explain(*torch.tensor([0, 9])) == stored_model.explain("0", "9")


def get_attribute(graph, name, ids):
    return graph.attributes[name].take(graph.ids.require([*map(str, ids)])).to_pylist()


@pytest.mark.parametrize("input_type", NAMED_TABLES)
def test_node_table_uses_the_id_column(input_type, create_cursor):
    nodes = NAMED_TABLES[input_type](pd.DataFrame({"age": [20, 21], "id": [3, 5]}), create_cursor)
    graph = rpdlc.load_graph(RING, nodes=nodes)
    assert (graph.node_count, get_attribute(graph, "age", [3, 5])) == (60, ["20", "21"])


AGES = pd.DataFrame({"age": np.arange(60) + 20})


@pytest.mark.parametrize(
    "nodes",
    [
        AGES,
        AGES["age"],
        AGES.sample(frac=1, random_state=0),
        AGES.loc[[50, 51, 3, 5, 55]],
        AGES.assign(team="a")[["team", "age"]],
        AGES.rename(index=str),
        AGES.rename_axis("member").loc[[5, 3]],
        AGES.assign(user=AGES.index)[["user", "age"]].set_axis(AGES.index[::-1]),
    ],
    ids=range(8),
)
def test_node_rows_align_with_the_index_or_the_key_column(nodes):
    graph = rpdlc.load_graph(RING, nodes=nodes)
    assert (graph.node_count, get_attribute(graph, "age", [3, 5])) == (60, ["23", "25"])


def test_ambiguous_index_is_rejected_with_working_hints():
    nodes = pd.DataFrame({"age": [30, 40], "height": [1.5, 1.6]}, index=[3, 5])
    with pytest.raises(rpdlc.InputError, match="unnamed index or its column 'age'"):
        rpdlc.load_graph(RING, nodes=nodes)
    for indexed_nodes, ids in (
        (nodes.rename_axis("id"), [3, 5]),
        (nodes.set_index("age"), [30, 40]),
    ):
        assert get_attribute(rpdlc.load_graph(RING, nodes=indexed_nodes), "height", ids) == [
            "1.5",
            "1.6",
        ]


def test_column_positions_do_not_count_the_index():
    frame = pd.DataFrame(PAIRS, index=[*"abcde"], columns=["p", "q"])
    assert get_edge_id_set(rpdlc.load_graph(frame, source=1, target=2)) == EXPECTED_EDGES


def test_pyg_graph_keeps_isolated_nodes_direction_and_features():
    features = torch.arange(8.0).reshape(4, 2)
    edge_index = torch.tensor([[0, 1, 1], [1, 0, 2]])
    data = Data(edge_index=edge_index, x=features, y=torch.zeros(4), num_nodes=4)
    graph = rpdlc.load_graph(data)
    assert (graph.kind.name, graph.node_count, graph.edge_count) == ("directed", 4, 3)
    assert "fields ignored: y" in str(graph.report)
    for nodes in (data, features, features.to_sparse(), (torch.arange(4), features)):
        graph_with_nodes = rpdlc.load_graph([(0, 1), (2, 3)], nodes=nodes)
        for actual in (graph.attributes["vector"], graph_with_nodes.attributes["vector"]):
            np.testing.assert_array_equal(to_matrix(actual) @ np.eye(2), features)


def test_sparse_tensor_is_an_adjacency_matrix():
    adjacency = torch.sparse_coo_tensor(torch.tensor(PAIRS).T, WEIGHTS, check_invariants=True)
    square = adjacency.sparse_resize_((26, 26), 2, 0)
    assert get_edge_id_set(rpdlc.load_graph(square)) == EXPECTED_EDGES


def test_networkx_attributes_may_be_tensors():
    graph = nx.Graph()
    graph.add_weighted_edges_from((a, b, torch.tensor(weight)) for a, b, weight in ROWS)
    assert sorted(rpdlc.load_graph(graph).weights) == WEIGHTS


def test_multigraph_edge_keys_are_not_weights():
    assert rpdlc.load_graph(nx.MultiGraph(PAIRS * 2).edges).weights is None


@pytest.mark.parametrize("dtype", [pl.Categorical, pl.Enum([*"abc"]), pl.String])
def test_polars_text_types(dtype, tmp_path):
    frame = pl.DataFrame({"source": [*"ab"], "target": [*"bc"]}).cast(dtype)
    nodes = pl.DataFrame({"id": [*"ab"], "team": ["c", None]}).cast(dtype)
    nodes = nodes.with_columns(tags=pl.Series([["a", "b"], ["c"]], dtype=pl.List(dtype)))
    path = tmp_path / "edges.parquet"
    frame.write_parquet(path)
    for data in (frame, path, pa.table(frame)):
        graph = rpdlc.load_graph(data, nodes=nodes)
        assert get_edge_id_set(graph) == build_edge_set("ab", "bc")
        assert get_attribute(graph, "team", "ab") == ["c", ""]
        assert get_attribute(graph, "tags", "ab") == ["a; b", "c"]
        assert rpdlc.similarity(graph, data, "cn")["source"].to_pylist() == [*"ab"]


def test_polars_objects_are_read_by_value():
    ids = [uuid.UUID(int=number) for number in range(3)]
    frame = pl.DataFrame(
        {
            "source": pl.Series(ids[:2], dtype=pl.Object),
            "target": pl.Series(ids[1:], dtype=pl.Object),
        }
    )
    assert rpdlc.load_graph(frame).ids.text.to_pylist() == [*map(str, ids)]


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (pd.cut([5, 15, np.nan], [0, 10, 20]), ["(0, 10]", "(10, 20]", ""]),
        (pd.PeriodIndex(["2020-01", "2020-02", None], freq="M"), ["2020-01", "2020-02", ""]),
        (pd.Categorical([1, "a", None]), ["1", "a", ""]),
        (pd.arrays.SparseArray([0, 0, 7]), ["0", "0", "7"]),
    ],
    ids=["cut", "period", "mixed categories", "sparse"],
)
def test_pandas_extension_columns_keep_their_values(column, expected):
    graph = rpdlc.load_graph(RING, nodes=pd.DataFrame({"id": [0, 1, 2], "bin": column}))
    assert get_attribute(graph, "bin", [0, 1, 2]) == expected
    frame = pd.DataFrame({"source": [0, 1, 2], "target": [1, 2, 3], "bin": column})
    assert rpdlc.load_graph(frame).edge_count == 3
    assert [*map(str, rpdlc.similarity(graph, frame, "cn")["bin"].to_pylist())] == expected


def test_text_past_2_gb_is_read(tmp_path):
    """The buffer is a sparse file, of which only the last page is touched."""
    with (tmp_path / "text").open("w+b") as file:
        file.seek(2**31)
        file.write(b"abbc")
        file.flush()
        content = pa.py_buffer(mmap.mmap(file.fileno(), 0))
    offsets = pa.py_buffer(np.arange(5, dtype=np.int64) + 2**31)
    text = pa.Array.from_buffers(pa.large_string(), 4, [None, offsets, content])
    table = pa.table({"source": text[:2], "target": text[2:]})
    assert get_edge_id_set(rpdlc.load_graph(table)) == build_edge_set("ab", "bc")


@pytest.mark.parametrize("dtype", ["str", "category", object])
def test_text_is_split_into_chunks(dtype, monkeypatch):
    monkeypatch.setattr(columns, "_CHUNK_BYTES", 5)
    names = ["ann", "a long name", "bo", "", "cy"]
    frame = pd.DataFrame({"source": names, "target": ["bo", "cy", None, "ann", "ann"]}, dtype=dtype)
    rows = rpdlc.similarity([("ann", "bo"), ("bo", "cy")], frame, "cn").to_pydict()
    assert (rows["source"], rows["cn"]) == (names, [0, None, None, None, 1])


def test_take_arrow_rows_matches_arrow():
    table = pa.table({"text": pa.chunked_array([[*"abc"], [], ["d", None], ["f"]]), "n": range(6)})
    for indices in ([0, 2, 3, 4], [5], []):
        assert columns.take_arrow_rows(table, np.array(indices, int)) == table.take(
            np.array(indices, int)
        )


def test_text_column_never_overflows_its_offsets(monkeypatch):
    monkeypatch.setattr(columns, "MAX_TEXT_BYTES", 8)
    monkeypatch.setattr(columns, "_CHUNK_BYTES", 6)
    chunks = columns.build_text_column(["abc"] * 3).chunks
    assert [chunk.to_pylist() for chunk in chunks] == [["abc"] * 2, ["abc"]]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (Unknown(), "the type Unknown"),
        (pl.LazyFrame({"source": [1], "target": [2]}), "the type LazyFrame"),
        ([Unknown()], "row 1: .* got Unknown"),
        ([(1, 2), (2, Unknown())], "row 2: .* got Unknown"),
        ([({"id": 1}, {"id": 2})], "row 1: .* got dict"),
        ([{"source": 1, "target": Unknown()}], "column 'target', row 1: .* got Unknown"),
        ([{"source": 1, "target": 2}, (2, 3)], "row 2: expected named fields"),
        ([(2, 3), {"source": 1, "target": 2}], "row 2: .* got dict"),
        ([{"source": {"id": 1}, "target": {"id": 2}}], "an id under 'source', got dict"),
        ([FRAME, FRAME], "row 1: .* got DataFrame"),
        ([Data(edge_index=torch.tensor(PAIRS).T, num_nodes=26)], "row 1: .* got Data"),
        ([(1, 2), (2, 3, 4)], "row 2: expected 2 values"),
        ({"ab": ["cd", "ef"], "cd": ["ef", "gh"]}, "dict with the keys"),
        ({"source": 1, "target": 2}, r"\[data\] for one row"),
        ({"source": [1], "target": [2, 3]}, "equal length"),
        (torch.tensor([[0, 1, 2], [1, 2, 3]]), "transpose an edge index"),
        (HeteroData(), "HeteroData has no integer edge_index"),
        (duckdb.connect(), "no result set"),
        ([namedtuple("Row", "a b")(1, 2), 5], "row 2: .* got int"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_unsupported_input_is_rejected_with_description(data, message, stored_model):
    for read_input in (rpdlc.load_graph, stored_model.score):
        with pytest.raises(rpdlc.InputError, match=message):
            read_input(data)


@pytest.mark.parametrize("data", [Unknown(), [Unknown()], Data(edge_index=torch.zeros(2, 2))])
def test_unsupported_nodes_are_rejected_with_type_name(data, stored_model):
    for read_input in (stored_model.recommend, stored_model.with_nodes):
        with pytest.raises(rpdlc.InputError, match=r"Unknown|Data"):
            read_input(data)


def test_adjacency_frame_is_rejected():
    with pytest.raises(rpdlc.InputError, match="adjacency matrix"):
        rpdlc.load_graph(nx.to_pandas_adjacency(nx.les_miserables_graph()))
