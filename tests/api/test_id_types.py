"""The types of the ids in results, and the errors for arguments of a wrong type."""

import igraph
import networkx as nx
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import rpdlc

KARATE_EDGES = list(nx.karate_club_graph().edges)


def get_id_types(table):
    return [str(table[name].type) for name in ("source", "target")]


def test_stored_version_keeps_integer_ids(scenario):
    rows = scenario.model.recommend().to_pandas()
    assert len(rows.merge(scenario.training_rows.drop_duplicates("source"), on="source")) > 0
    assert rows["target"].isin([rows["target"][0]]).any()
    assert get_id_types(scenario.model.recommend()) == ["int64", "int64"]
    assert get_id_types(scenario.model.recommend("1"))[0] == "string"
    assert scenario.model.explain(1, 50).target == 50


@pytest.mark.parametrize(
    "graph",
    [
        KARATE_EDGES,
        np.array(KARATE_EDGES),
        nx.Graph(KARATE_EDGES),
        igraph.Graph(KARATE_EDGES),
        nx.to_scipy_sparse_array(nx.Graph(KARATE_EDGES)),
    ],
)
def test_output_ids_have_type_of_loaded_graph(model, graph):
    rows = model.on(graph).recommend()
    assert {*get_id_types(rows), str(rows["via"].type)} == {"int64"}


@pytest.mark.parametrize(
    ("nodes", "expected_type"),
    [
        (3, "int64"),
        (np.array([3], np.int32), "int32"),
        (pd.Series([3.0]), "double"),
        (pa.array([3], pa.uint8()), "uint8"),
        (pd.DataFrame({"id": [3]}), "int64"),
        (pd.Series([3], dtype="category"), "int64"),
        (["3"], "string"),
    ],
)
def test_output_ids_have_type_of_nodes_argument(model, nodes, expected_type):
    text_model = model.on([(str(source), str(target)) for source, target in KARATE_EDGES])
    assert get_id_types(text_model.recommend(nodes)) == [expected_type] * 2


def test_id_type_widens_to_keep_ids_exact(model):
    large_id_model = model.on([*KARATE_EDGES, (3, 300), (300, 4000)])
    rows = large_id_model.recommend(np.array([3], np.int8), top=99)
    assert get_id_types(rows) == ["int8", "int64"]
    assert 4000 in rows["target"].to_pylist()
    zero_padded_rows = model.on([*KARATE_EDGES, (2, "007")]).recommend(3, top=99)
    assert {"007", "9"} < {*zero_padded_rows["target"].to_pylist()}


def test_pair_columns_keep_types_and_command_writes_text(model, cli, scenario):
    pairs = pd.DataFrame({"a": pd.array([1, None, 999], "Int32"), "b": ["2", "3", "4"]})
    tables = [
        scenario.model.score_table(pairs),
        scenario.model.features(pairs),
        rpdlc.similarity(KARATE_EDGES, pairs, "cn"),
    ]
    for table in tables:
        assert get_id_types(table) == ["int32", "string"]
        assert table["source"].to_pylist() == [1, None, 999]
    assert cli("recommend", "--registry", scenario.registry, "-o", "out.parquet").status == 0
    assert pd.read_parquet("out.parquet")["source"][0] == "0"


@pytest.mark.parametrize(
    "call",
    [
        lambda model: model.recommend("p1", top="3"),
        lambda model: model.recommend("p1", top=2.5),
        lambda model: model.recommend(overall=0),
        lambda model: model.recommend(top=3, overall=3),
        lambda model: model.recommend(np.zeros((2, 2))),
        lambda model: model.recommend(model),
        lambda model: model.recommend(exclude=["p1", "p2"]),
        lambda model: model.recommend(exclude=5),
        lambda model: model.score(None),
        lambda model: model.score(np.array(3)),
        lambda model: model.score(pd.Series(["p1", "p2"])),
        lambda model: model.score(pa.chunked_array([["p1", "p2"]])),
        lambda model: model.score([("p1", "p2")], hide_links="no"),
        lambda model: model.explain(["p1"], None),
        lambda model: model.with_links(model),
        lambda model: model.on(None),
        lambda model: model.export(None),
        lambda model: model.export("model.onnx", max_mb="5"),
        lambda model: rpdlc.load_model(model),
        lambda model: rpdlc.load_model(registry=5),
        lambda model: rpdlc.train(KARATE_EDGES, seed="1"),
        lambda model: rpdlc.train(KARATE_EDGES, progress=True),
        lambda model: rpdlc.evaluate(KARATE_EDGES, [5]),
        lambda model: rpdlc.similarity(KARATE_EDGES, [(1, 2)], None),
        lambda model: rpdlc.backtest(model, model),
        lambda model: rpdlc.backtest(KARATE_EDGES, [None]),
    ],
)
def test_invalid_argument_raises_input_error(model, call):
    with pytest.raises(rpdlc.InputError):
        call(model)
