"""Combinations of graph kinds and attributes, with `--add`, an ONNX export and a Dask cluster."""

import numpy as np
import pandas as pd
import pytest

from rpdlc.adapters.onnx.sessions import onnxruntime
from tests.clusters import start_loopback_cluster
from tests.graphs import build_node_table, generate_event_log

TRAIN_OPTIONS = {
    "directed with times and signs": ["--kind", "directed", "--time", "when"],
    "bipartite with attributes": ["--kind", "bipartite", "--nodes", "nodes.csv", "--no-weight"],
    "all combined": ["--kind", "directed", "--time", "when", "--nodes", "nodes.csv"],
}


@pytest.fixture(scope="module")
def scheduler():
    with start_loopback_cluster(1) as cluster:
        yield cluster.scheduler_address


@pytest.mark.parametrize("case", TRAIN_OPTIONS)
def test_all_scoring_paths_agree(cli, scheduler, case):
    events = generate_event_log(rows=1500).rename(columns={"a": "source", "b": "target"})
    if "bipartite" in case:
        events["target"] = events["target"].str.replace("p", "q")
    events.to_csv("all.csv", index=False)
    events[:1400].to_csv("old.csv", index=False)
    events[1400:].to_csv("new.csv", index=False)
    nodes = build_node_table(events[["source", "target"]].to_numpy())
    if "bipartite" in case:
        nodes["side"] = np.where(nodes["id"].str[0] == "p", "source", "target")
    nodes.to_csv("nodes.csv", index=False)
    assert cli("train", "--dataset", "old.csv", *TRAIN_OPTIONS[case]).status == 0

    options_by_path = {"added": ["--add", "new.csv"], "replaced": ["--graph", "all.csv"]}
    options_by_path["cluster"] = [*options_by_path["added"], "--scheduler", scheduler]
    for name, options in options_by_path.items():
        outcome = cli("recommend", "--top", "3", *options, "-o", f"{name}.parquet")
        assert outcome.status == 0, outcome.stderr
    added, replaced, on_cluster = (pd.read_parquet(f"{name}.parquet") for name in options_by_path)
    assert added["reason"].str.len().min() > 0
    pd.testing.assert_frame_equal(added, replaced, atol=1e-5)
    pd.testing.assert_frame_equal(added, on_cluster, atol=1e-5)

    pairs = pd.concat([added, events])[["source", "target"]]
    pairs.to_csv("pairs.csv", index=False)
    for command in ("score pairs.csv -o scores.csv", "export -o model.onnx", "backtest new.csv"):
        assert cli(*command.split()).status == 0
    pairs[: len(added) + 100].to_csv("some-pairs.csv", index=False)
    assert cli("features", "some-pairs.csv", "-o", "features.csv").status == 0
    session = onnxruntime.InferenceSession("model.onnx", providers=["CPUExecutionProvider"])
    inputs = {column: pairs[column].to_numpy(object) for column in pairs}
    [exported_scores] = session.run(["score"], inputs)
    np.testing.assert_allclose(exported_scores, pd.read_csv("scores.csv")["score"], atol=1e-5)
