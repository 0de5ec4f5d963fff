"""The header, delimiter and key of a node table, and the report on its ignored columns."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rpdlc
from rpdlc.adapters.graphs.loading import add_node_tables
from rpdlc.domain.graph.attribute_columns import (
    has_value,
    infer_column_type,
    parse_numbers,
    to_matrix,
)

CASES = Path(__file__).parents[2] / "data" / "cases"
NAMED_EDGES = [("ann", "bob"), ("bob", "cy"), ("cy", "Di Lee")]


def load_case(name, **options):
    return rpdlc.load_graph(CASES / "links.csv", nodes=CASES / name, **options)


def get_values(graph, name, *ids):
    return graph.attributes[name].take(graph.ids.require(list(ids))).to_pylist()


def inspect_case(cli, name):
    arguments = ("--dataset", CASES / "links.csv", "--nodes", CASES / name)
    result = cli("inspect", *arguments, "--json").json
    assert (result["nodes"], result["edges"]) == (30, 95)
    return "; ".join(result["notes"])


def test_headerless_case_keeps_its_first_row(cli):
    notes = inspect_case(cli, "nodes-no-header.content")
    assert "no header" in notes
    assert "column22 as categories" in notes
    graph = load_case("nodes-no-header.content")
    assert to_matrix(graph.attributes["column*"]).shape == (30, 20)
    assert all(has_value(values).all() for values in graph.attributes.values())
    assert get_values(graph, "column22", "1") == ["Methods"]


def test_pipe_lists_case_is_read_as_tags(cli):
    assert "features as tags" in inspect_case(cli, "nodes-pipe-lists.csv")


def test_short_rows_case_has_missing_values(cli):
    assert "roles as tags, country as categories" in inspect_case(cli, "nodes-short-rows.tsv")
    graph = load_case("nodes-short-rows.tsv", attributes=["roles", "degree"])
    assert get_values(graph, "roles", "4") == ["100,201"]
    assert get_values(graph, "degree", "4", "5") == ["", "2"]


def test_key_last_case_selects_the_column_with_the_graph_ids(cli):
    assert "node ids in new_id" in inspect_case(cli, "nodes-key-last.csv")
    assert get_values(load_case("nodes-key-last.csv"), "days", "2") == ["1200"]


def test_repeated_row_case_is_merged(cli):
    assert "1 repeated row merged" in inspect_case(cli, "nodes-repeated-row.csv")


@pytest.mark.parametrize(
    ("text", "name", "expected"),
    [
        ("ann,red\nbob,blue\n", "column2", "red"),
        ("zed,red\nann,red\nbob,blue\n", "column2", "red"),
        ("zed,team1\nann,team2\n", "column2", "team2"),
        ("ann 31\nbob 40\n", "column2", "31"),
        ("Staff list\n\nann,31\nbob,40\n", "column2", "31"),
        ("# id age\nann 31\nbob 40\n", "age", "31"),
        ("Staff list\nid,name\nann,Ann Lee\nbob,Bob Ray\n", "name", "Ann Lee"),
        ("who,color\nann,red\nbob,blue\n", "color", "red"),
        ("who,2020,2021\nann,5,6\nbob,7,8\n", "2020", "5"),
        ("0,1\nann,red\nbob,blue\n", "1", "red"),
        (",age\nann,31\nbob,40\ncy,50\n", "age", "31"),
        ('"age" "town"\n"ann" 31 "x"\n"bob" 40 "y"\n', "age", "31"),
        ("id,age,town\nann,31\nbob,40\ncy,50,x\n", "age", "31"),
        ("id,tags\nann,a;b;c\nbob,a;d;e\n", "tags", "a;b;c"),
        ("id;tags\nann;a,b,c\nbob;a,d,e\n", "tags", "a,b,c"),
        ("ann,a|b\nbob,a|c\n", "column2", "a|b"),
        ("tags,id\na|b|c,ann\na|d|e,bob\n", "tags", "a|b|c"),
        ("id,tag,tag\nann,a,b\nbob,c,d\n", "tag.1", "b"),
    ],
)
def test_header_and_delimiter_are_detected(tmp_path, text, name, expected):
    path = tmp_path / "nodes.txt"
    path.write_text(text)
    graph = rpdlc.load_graph(NAMED_EDGES, nodes=path)
    assert get_values(graph, name, "ann") == [expected]
    assert graph.node_count == 4 + ("zed" in text)


@pytest.mark.parametrize("text", ["id\nDi Lee\nann\nzed\n", "Di Lee\nann\nzed\n"])
def test_single_column_lists_nodes(tmp_path, text):
    path = tmp_path / "nodes.txt"
    path.write_text(text)
    graph = rpdlc.load_graph(NAMED_EDGES, nodes=path)
    assert (graph.node_count, graph.attributes) == (5, {})


@pytest.mark.parametrize("text", ["id,column2\n99,1|2|3\n", "99,1|2|3\n98,1|2\n"])
def test_new_nodes_need_no_id_of_the_graph(tmp_path, text):
    path = tmp_path / "nodes.csv"
    path.write_text(text)
    graph = add_node_tables(rpdlc.load_graph([(1, 2), (2, 3)]), path)
    assert get_values(graph, "column2", "99") == ["1|2|3"]


def test_ambiguous_first_row_raises_error_with_two_valid_hints(tmp_path):
    path = tmp_path / "nodes.csv"
    path.write_text("zed,31\nann,40\nbob,50\n")
    with pytest.raises(rpdlc.InputError, match=r"line 1: .*`node_id='zed'`.*`node_id=1`"):
        rpdlc.load_graph(NAMED_EDGES, nodes=path)
    assert rpdlc.load_graph(NAMED_EDGES, nodes=path, node_id="zed").node_count == 4
    assert rpdlc.load_graph(NAMED_EDGES, nodes=path, node_id=1).node_count == 5


def test_ambiguous_key_column_requires_node_id():
    ids = np.arange(1, 31)
    nodes = pa.table({"id": ids + 500, "first": ids, "second": ids[::-1], "age": ids + 100})
    with pytest.raises(rpdlc.InputError, match=r"could be in .*first.*second.*`node_id`"):
        rpdlc.load_graph(CASES / "links.csv", nodes=nodes)
    for node_id in ("Second", 3):
        graph = rpdlc.load_graph(CASES / "links.csv", nodes=nodes, node_id=node_id)
        assert get_values(graph, "age", "30") == ["101"]


def test_unnamed_integer_index_is_the_key_if_it_has_the_ids():
    nodes = pd.DataFrame({"age": [40, 50, 60] * 10}, index=np.arange(30, 0, -1))
    graph = rpdlc.load_graph(CASES / "links.csv", nodes=nodes)
    assert (graph.node_count, get_values(graph, "age", "30", "1")) == (30, ["40", "60"])


def test_node_id_may_name_the_key_of_one_side():
    users = pa.table({"age": [30, 40], "account": [1, 2]})
    items = pa.table({"id": [1, 2], "genre": ["folk", "jazz"]})
    edges = pa.table({"user": [1, 1, 2], "item": [1, 2, 2]})
    graph = rpdlc.load_graph(edges, nodes={"source": users, "target": items}, node_id="account")
    assert graph.attributes["age"].to_pylist() == ["30", "40", None, None]


@pytest.mark.parametrize(
    ("nodes", "message"),
    [(None, "`nodes`, which is not given"), (pa.table({"id": ["ann"]}), "has no column 'key'")],
)
def test_invalid_node_id_is_rejected(nodes, message):
    with pytest.raises(rpdlc.InputError, match=message):
        rpdlc.load_graph(NAMED_EDGES, nodes=nodes, node_id="key")


def test_distinct_integers_are_numbers_when_named():
    incomes = np.random.default_rng(0).permutation(30) * 1013 + 20_000
    nodes = pa.table({"id": np.arange(1, 31), "income": incomes})
    default = rpdlc.load_graph(CASES / "links.csv", nodes=nodes)
    assert "income passed over (unique keys)" in str(default.report)
    named = rpdlc.load_graph(default, attributes="income")
    assert infer_column_type(named.attributes["income"]) == "numbers"
    assert sorted(parse_numbers(named.attributes["income"])) == sorted(incomes)


VALUE_GENERATORS = [
    lambda n: f"group{n % 3}",
    lambda n: f"user{n}@example.org",
    lambda n: n * 0.37,
    lambda n: n + 1000,
    lambda n: "constant",
]
COLUMN_NAMES = st.sampled_from(["x", "y", "index", "Unnamed: 0", "degree", "Label", "row"])


@settings(max_examples=30, derandomize=True, deadline=None)
@given(
    st.dictionaries(
        COLUMN_NAMES | st.from_regex("[a-z]{5,8}", fullmatch=True),
        st.sampled_from(VALUE_GENERATORS),
        max_size=20,
    ),
    st.booleans(),
)
def test_every_column_is_used_or_reported_as_ignored(generators, selects_none):
    ids = range(1, 31)
    columns = {name: [generate(n) for n in ids] for name, generate in generators.items()}
    nodes = pa.table({"id": ids, **columns})
    attributes = [] if selects_none else None
    graph = rpdlc.load_graph(CASES / "links.csv", nodes=nodes, attributes=attributes)
    notes = graph.report.notes
    ignored = [part for note in notes for part in note.partition("left out: ")[2].split(", ")]
    for name in columns:
        if name not in graph.attributes:
            assert name in [part.partition(" (")[0] for part in ignored]
        elif not infer_column_type(graph.attributes[name]).is_used:
            assert f"{name} passed over" in notes[-1]
