"""A version stores only the attribute columns that its model reads."""

import pandas as pd
import pytest

import rpdlc
from rpdlc.domain.attributes.encoding import fit_encoding
from rpdlc.domain.attributes.storage import deserialize_graph
from rpdlc.domain.manifest.manifest import GRAPH_FILE


def read_stored_columns(registry):
    [path] = registry.rglob(f"*.{GRAPH_FILE}")
    return list(deserialize_graph(path.read_bytes()).attributes)


def test_email_addresses_are_in_no_stored_file(attribute_model, attribute_registry):
    assert read_stored_columns(attribute_registry) == ["team", "height", "bio"]
    assert list(attribute_model.manifest.settings["attributes"]) == ["team", "height", "bio"]
    paths = [path for path in attribute_registry.rglob("*") if path.is_file()]
    assert not any(b"example.org" in path.read_bytes() for path in paths)


def test_paper_recipe_stores_no_attribute(cli, edge_table, node_table, tmp_path):
    three_teams = [f"p{person}" for person in range(400) if person % 20 < 3]
    edge_table[edge_table.isin(three_teams).all(axis=1)].to_csv("links.csv", index=False)
    node_table.to_csv("nodes.csv", index=False)
    outcome = cli("train", "--dataset", "links.csv", "--nodes", "nodes.csv", "--recipe", "paper")
    assert "v1 does not read or store team, height, bio, email" in outcome.stderr
    assert read_stored_columns(tmp_path / "registry") == []


@pytest.mark.parametrize("other_column", ["team", "height"])
def test_addresses_with_some_duplicates_are_not_encoded(edge_table, node_table, other_column):
    emails = node_table["email"].where(node_table.index % 7 > 0, "none@example.org")
    graph = rpdlc.load_graph(
        edge_table, nodes=node_table[["id", other_column]].assign(email=emails)
    )
    assert fit_encoding(graph)[0].column_names == [other_column]


def test_later_table_is_read_with_the_key_of_training(cli, edge_table, node_table, tmp_path):
    edge_table.to_csv("links.csv", index=False)
    table = pd.DataFrame({"id": node_table.index + 900, "login": node_table["id"]})
    incomes = node_table.index % 20 * 5000 + node_table.index
    table.assign(income=incomes).to_csv("nodes.csv", index=False)
    options = ("--nodes", "nodes.csv", "--node-id", "login", "--attribute", "income")
    assert cli("train", "--dataset", "links.csv", *options).status == 0
    assert read_stored_columns(tmp_path / "registry") == ["income"]

    (tmp_path / "new.csv").write_text("id,login,income\n77,new,15100\n")
    assert cli("explain", "new", "p3", "--nodes", "new.csv", "--json").json["score"] > 0
    rows = pd.DataFrame({"id": [77], "name": ["new"], "income": [15100]})
    model = rpdlc.load_model(registry=tmp_path / "registry", nodes=rows, node_id="name")
    assert model.score([("new", "p3")])[0] > 0
    rows.to_csv("renamed.csv", index=False)
    options = ("--nodes", "renamed.csv", "--node-id", "name")
    assert len(cli("recommend", "--node", "new", *options).rows) == 10
