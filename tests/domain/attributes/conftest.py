import numpy as np
import pandas as pd
import pytest

import rpdlc


@pytest.fixture(scope="session")
def edge_table():
    """900 edges among 400 people in 20 teams. All but the first 100 are within a team."""
    return _generate_tables()[0]


@pytest.fixture(scope="session")
def node_table():
    """Attributes for `edge_table`: `team` and `bio` predict edges, `height` and `email` do not."""
    return _generate_tables()[1]


@pytest.fixture(scope="session")
def attribute_registry(edge_table, node_table, tmp_path_factory):
    """A registry with one version. `listed` is in team 3 with no edge; `blank` has no attribute."""
    isolated_nodes = pd.DataFrame({"id": ["listed", "blank"], "team": ["Team 3", None]})
    directory = tmp_path_factory.mktemp("attributes")
    graph = rpdlc.load_graph(edge_table, nodes=pd.concat([node_table, isolated_nodes]))
    rpdlc.train(graph, registry=directory, device="cpu")
    return directory


@pytest.fixture(scope="session")
def attribute_model(attribute_registry):
    return rpdlc.load_model(registry=attribute_registry)


def _generate_tables():
    rng = np.random.default_rng(0)
    people = np.arange(400)
    edges = rng.integers(400, size=(900, 2))
    edges[100:, 1] = edges[100:, 1] // 20 * 20 + edges[100:, 0] % 20
    names = np.array([f"p{person}" for person in people])
    team_words = [
        [f"t{person % 20}x{word}" for word in rng.integers(9, size=2)] for person in people
    ]
    nodes = {
        "id": names,
        "team": [f"Team {person % 20}" for person in people],
        "height": np.where(people % 7, rng.normal(170, 9, 400), np.nan),
        "bio": [
            " ".join([*words, *(f"w{word}" for word in rng.integers(60, size=5))])
            for words in team_words
        ],
        "email": [f"{name}@example.org" for name in names],
    }
    return pd.DataFrame(names[edges], columns=["source", "target"]), pd.DataFrame(nodes)
