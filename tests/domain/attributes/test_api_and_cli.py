import json

import pandas as pd
import pytest

import rpdlc

NEW_NODE = pd.DataFrame({"id": ["new"], "team": ["Team 3"]})


def test_cold_start_recommendations_respect_filters_and_attributes_survive_added_edges(
    attribute_registry,
):
    model = rpdlc.load_model(registry=attribute_registry, nodes=NEW_NODE)
    rows = model.recommend("new", top=8).to_pydict()
    assert {*rows["target"]} <= {"listed", *(f"p{person}" for person in range(3, 400, 20))}
    assert all(rows["score"])
    with_exclusion = model.recommend("new", top=8, exclude=[("new", rows["target"][0])])
    assert with_exclusion["target"].to_pylist()[:7] == rows["target"][1:]
    targets = model.recommend("new", among=["p4", "p23", "p5"])["target"].to_pylist()
    assert (targets[0], len(targets)) == ("p23", 3)
    scores = model.with_links([("p1", "stranger")]).score([("new", "p3"), ("new", "p4")])
    assert scores[0] > scores[1]


def test_version_stores_only_selected_attributes(cli, edge_table, node_table, tmp_path):
    for name, table in zip(
        ("links", "nodes", "new"), (edge_table, node_table, NEW_NODE), strict=True
    ):
        table.to_csv(f"{name}.csv", index=False)
    outcome = cli(
        "train", "--dataset", "links.csv", "--nodes", "nodes.csv", "--attribute", "team", "--json"
    )
    assert "attributes team as categories" in outcome.stderr
    results = json.loads(outcome.stdout)["newcomers"]["results"]
    assert list(results) == ["local", "popularity", "similarity"]
    model = rpdlc.load_model(registry=tmp_path / "registry")
    assert list(model.graph.attributes) == list(model.manifest.settings["attributes"]) == ["team"]
    assert "both have team: Team 3" in cli("explain", "new", "p3", "--nodes", "new.csv").stdout


def test_attributes_can_be_selected_on_loaded_graph(edge_table, node_table):
    graph = rpdlc.load_graph(edge_table, nodes=node_table)
    assert not rpdlc.load_graph(graph, attributes=[]).attributes
    with pytest.raises(rpdlc.InputError, match="no attribute 'age'"):
        rpdlc.evaluate(graph, "ra", attributes="age")
