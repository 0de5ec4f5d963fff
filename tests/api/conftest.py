"""A trained model for each kind of graph, with its training rows and the rows that came later."""

from pathlib import Path

import attrs
import numpy as np
import pandas as pd
import pytest

import rpdlc

NODE_COUNT = 120
COMMUNITY_SIZE = 12
TRAINING_ROW_COUNT = 600


@attrs.frozen
class Scenario:
    """A model trained on `training_rows`, which `load_options` were used to load."""

    model: rpdlc.Model
    registry: Path
    training_rows: pd.DataFrame
    later_rows: pd.DataFrame
    load_options: dict

    @property
    def kind(self):
        return self.load_options["kind"]

    def canonicalize_pair(self, source, target):
        if self.kind == "undirected":
            return min(source, target), max(source, target)
        return source, target

    def get_canonical_pairs(self, rows):
        pairs = zip(rows["source"], rows["target"], strict=True)
        return [self.canonicalize_pair(source, target) for source, target in pairs]

    def load_graph(self, rows):
        return rpdlc.load_graph(rows, **self.load_options)

    def score_all_candidates(self):
        """Score every non-edge by brute force. Sort by descending score, then by target id."""
        sources, targets = self.training_rows["source"], self.training_rows["target"]
        if self.kind != "bipartite":
            sources = targets = pd.concat([sources, targets])
        pairs = pd.merge(
            pd.Series(sources.unique(), name="source"),
            pd.Series(targets.unique(), name="target"),
            how="cross",
        )
        rows = self.model.score_table(pairs).to_pandas().query("status == 'ok'")
        rows = rows.assign(target_text=rows["target"].astype(str))
        return rows.sort_values(["score", "target_text"], ascending=[False, True])


def generate_community_rows(row_count, seed):
    """Generate weighted edges, with duplicates, on integer ids. Most stay within a community."""
    rng = np.random.default_rng(seed)
    sources = rng.integers(NODE_COUNT, size=row_count)
    community_starts = sources // COMMUNITY_SIZE * COMMUNITY_SIZE
    community_targets = community_starts + rng.integers(COMMUNITY_SIZE, size=row_count)
    is_within_community = rng.random(row_count) < 0.85
    uniform_targets = rng.integers(NODE_COUNT, size=row_count)
    targets = np.where(is_within_community, community_targets, uniform_targets)
    weights = rng.choice([-3.0, 1, 2, 4, 5], row_count)
    return pd.DataFrame({"source": sources, "target": targets, "weight": weights})


@pytest.fixture(scope="package", params=["undirected", "directed", "bipartite"])
def scenario(request, tmp_path_factory, _isolated_directories):
    """The undirected graph has signed weights, and the directed one has times as well."""
    rows = generate_community_rows(760, seed=0)
    rows.loc[[700, 710, 720], "source"] = [1000, 1000, 5000]  # Ids that training does not see.
    load_options = {"kind": request.param}
    if request.param == "directed":
        rows["day"] = np.arange(len(rows)) // 3
        load_options["time"] = "day"
    elif request.param == "bipartite":
        rows = rows.drop(columns="weight")
    training_rows, later_rows = rows[:TRAINING_ROW_COUNT], rows[TRAINING_ROW_COUNT:]
    registry = tmp_path_factory.mktemp("registry")
    rpdlc.train(rpdlc.load_graph(training_rows, **load_options), registry=registry, device="cpu")
    model = rpdlc.load_model(registry=registry)
    return Scenario(model, registry, training_rows, later_rows, load_options)
