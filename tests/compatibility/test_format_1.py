"""A released registry must keep its scores. If this fails, fix the code, not the data.

All versions were trained on one generated graph. v1 is `local`, v2 is `paper`, and v3 is `local`
with a traversal budget small enough to truncate the traversals.
"""

from pathlib import Path

import numpy as np
import pytest

import rpdlc
from rpdlc import wiring

REGISTRY = Path(__file__).parent / "data" / "format-1"


def test_registry_verifies():
    registry = wiring.build_registry(REGISTRY)
    assert registry.verify() == {"v1": [], "v2": [], "v3": []}
    assert registry.aliases() == {"production": 1}


@pytest.mark.parametrize("version", ["v1", "v2", "v3"])
def test_scores_match_release(version):
    expected = np.genfromtxt(REGISTRY / "scores.csv", delimiter=",", names=True)[version]
    model = rpdlc.load_model(version, registry=REGISTRY)
    np.testing.assert_allclose(model.score(REGISTRY / "scores.csv"), expected, rtol=0, atol=1e-5)
    assert len(model.recommend("0")) == 10
