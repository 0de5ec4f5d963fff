"""Adding edges to a graph gives the same result as loading all rows at once."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rpdlc
from rpdlc.adapters.graphs.loading import read_edge_list
from rpdlc.domain.attributes.storage import deserialize_graph, serialize_graph
from rpdlc.domain.graph.merging import build_added_graph, merge_graphs

EDGE_ROWS = st.lists(
    st.tuples(st.integers(0, 11), st.integers(0, 11), st.integers(1, 4), st.integers(0, 5)),
    min_size=1, max_size=40,
).filter(lambda rows: any(row[0] != row[1] for row in rows))  # fmt: skip
"""Rows of source, target, weight and time, of which at least one is not a self-loop."""


@pytest.mark.parametrize("kind", ["undirected", "directed", "bipartite"])
@given(EDGE_ROWS, EDGE_ROWS, st.integers(2, 4))
def test_merged_graph_equals_graph_of_all_rows(kind, initial_rows, added_rows, column_count):
    initial_rows = [row[:column_count] for row in [(0, 0, 1, 1), *initial_rows]]
    added_rows = [row[:column_count] for row in added_rows]
    time_column = "time" if column_count == 4 else None
    options = {"kind": kind, "source": 1, "target": 2, "time": time_column}
    stored_graph = deserialize_graph(serialize_graph(rpdlc.load_graph(initial_rows, **options)))
    edge_list = read_edge_list(added_rows, rpdlc.ReadOptions(**options))
    merged = merge_graphs(stored_graph, build_added_graph(stored_graph, edge_list))
    expected = rpdlc.load_graph(initial_rows + added_rows, **options)

    assert merged.structure_digest == expected.structure_digest
    if column_count == 3:
        np.testing.assert_allclose(merged.weights, expected.weights, rtol=1e-14)
    else:
        assert merged.fingerprint == expected.fingerprint


@pytest.mark.parametrize("batch_size", [10, 200], ids=["several batches", "one batch"])
def test_with_links_recommends_as_on_full_graph(scenario, batch_size):
    added_rows = scenario.later_rows[90:130]
    extended_model = scenario.model
    for start in range(0, len(added_rows), batch_size):
        extended_model = extended_model.with_links(added_rows[start : start + batch_size])
    full_graph = scenario.load_graph(pd.concat([scenario.training_rows, added_rows]))
    assert extended_model.recommend() == scenario.model.on(full_graph).recommend()
    assert extended_model.graph.node_count > scenario.model.graph.node_count


def test_commands_accept_repeated_add_and_reject_repeated_graph(cli, scenario):
    later_rows = scenario.later_rows
    added_files = {"a.csv": later_rows[:12], "b.csv": later_rows[12:], "none.csv": later_rows[:0]}
    for name, rows in added_files.items():
        rows.to_csv(name, index=False)
    pd.concat([scenario.training_rows, later_rows]).to_csv("all.csv", index=False)
    reversed_pairs = later_rows[["target", "source"]].set_axis(["source", "target"], axis=1)
    reversed_pairs[:9].to_csv("pairs.csv", index=False)
    add_options = [argument for name in added_files for argument in ("--add", name)]
    for command in (
        ["recommend"],
        ["score", "pairs.csv"],
        ["features", "pairs.csv"],
        ["explain", 1, 50],
    ):
        arguments = [*command, "--registry", scenario.registry]
        with_added_edges = cli(*arguments, *add_options)
        with_full_graph = cli(*arguments, "--graph", "all.csv")
        assert (with_added_edges.status, with_added_edges.stdout) == (0, with_full_graph.stdout)
    assert "none.csv has no links" in with_added_edges.stderr
    with_two_graphs = cli(*arguments, "--graph", "a.csv", "--graph=b.csv")
    assert with_two_graphs.status == 2
    assert "--add" in with_two_graphs.stderr.splitlines()[-1]


def test_added_edges_need_times_only_if_graph_has_times(scenario):
    model = scenario.model
    if "time" in scenario.load_options:
        with pytest.raises(rpdlc.InputError, match="has no times"):
            model.with_links([(1, 777)])
    else:
        assert model.with_links([(1, 777)]).graph.edge_count == model.graph.edge_count + 1


def test_single_headerless_row_is_added_and_attributes_are_kept(model, people, tmp_path):
    path = tmp_path / "today.csv"
    path.write_text("Zoë,Aaron\n")
    graph = people.copy()
    graph.nodes["p7"]["team"] = "red"
    extended_graph = model.on(graph).with_links(path).graph
    assert extended_graph.edge_count == people.number_of_edges() + 1
    # A model drops the attributes that it does not use, so check `merge_graphs` directly.
    merged = merge_graphs(rpdlc.load_graph(graph), rpdlc.load_graph([("Zoë", "Aaron")]))
    assert merged.attributes["team"][merged.ids.require(["p7"])[0]].as_py() == "red"


def test_bipartite_edges_may_be_reversed_if_sides_have_disjoint_ids():
    graph = rpdlc.load_graph([("ann", "tea"), ("bob", "jam")], kind="bipartite")
    edge_list = read_edge_list([("jam", "ann"), ("tea", "cy")], rpdlc.ReadOptions())
    sides = merge_graphs(graph, build_added_graph(graph, edge_list)).ids.sides
    ids_by_side = [side.text.to_pylist() for side in sides.values()]
    assert ids_by_side == [["ann", "bob", "cy"], ["jam", "tea"]]
