"""A released registry must keep its scores. If this fails, fix the code, not the data.

On generated graphs, v1 is undirected and weighted; v2 is directed, with times and signs; v3 is
bipartite, with attributes; and v4 is dense enough for the low-rank features.
"""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import rpdlc

REGISTRY = Path(__file__).parent / "data" / "format-2"
VERSIONS = ("v1", "v2", "v3", "v4")


def test_registry_verifies():
    assert rpdlc.open_registry(REGISTRY).verify() == {version: [] for version in VERSIONS}


@pytest.mark.parametrize("version", VERSIONS)
def test_scores_match_release(version):
    rows = pd.read_csv(REGISTRY / "scores.csv").query("version == @version")
    model = rpdlc.load_model(version, registry=REGISTRY)
    if version == "v3":
        model = model.with_nodes(REGISTRY / "newcomers.csv")
    # A factorization rounds differently on another processor.
    tolerance = 5e-3 if version == "v4" else 1e-4
    actual = model.score(rows[["source", "target"]])
    np.testing.assert_allclose(actual, rows["score"], rtol=0, atol=tolerance, equal_nan=False)
    assert len(model.recommend(rows["source"].iloc[0])) == 10
