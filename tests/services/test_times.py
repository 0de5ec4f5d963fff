"""Versions that are trained on edge timestamps, weights and signs."""

import numpy as np
import pandas as pd
import pytest

import rpdlc
from rpdlc.domain.config import SamplingConfig
from rpdlc.domain.sampling.folds import build_folds
from tests.graphs import generate_event_log

KIND_NAMES = ("undirected", "directed", "bipartite")


def train_on_events(events, directory, seed=0, **options):
    options = {"source": "a", "target": "b", "time": "when", "kind": "undirected"} | options
    return rpdlc.train(rpdlc.load_graph(events, **options), registry=directory, seed=seed)


def get_onnx_files(model):
    return {name: content for name, content in model.files().items() if name.endswith(".onnx")}


@pytest.fixture(scope="module")
def events():
    return generate_event_log()


@pytest.fixture(scope="module")
def temporal_model(events, tmp_path_factory):
    return train_on_events(events, tmp_path_factory.mktemp("temporal"))


def test_events_after_split_time_do_not_affect_training(events, temporal_model, tmp_path):
    split = temporal_model.manifest.split
    split_time, end_time = split.period
    past_events = events[events["when"] <= split_time]
    # Replace the later events by equally many new edges, half of them to new nodes, and by
    # repeats of past edges with different ratings.
    edge_count = split.hidden_links + split.negative_links
    past_edges = {frozenset(pair) for pair in zip(past_events["a"], past_events["b"], strict=True)}
    nodes = sorted(set(past_events["a"]))
    non_edges = [
        (u, v) for u in nodes for v in nodes if u < v and frozenset((u, v)) not in past_edges
    ]
    new_edges = non_edges[:: len(non_edges) // edge_count][: edge_count // 2]
    new_edges += [
        (f"a newcomer {index}", nodes[index % 9]) for index in range(edge_count - len(new_edges))
    ]
    new_events = pd.DataFrame(new_edges, columns=["a", "b"]).assign(rating=1.0, when=end_time + 5)
    repeated_events = past_events[::3].assign(rating=-9.0, when=end_time + 9)
    retrained = train_on_events(pd.concat([past_events, new_events, repeated_events]), tmp_path)
    assert retrained.manifest.split.period[0] <= split_time
    assert get_onnx_files(retrained) == get_onnx_files(temporal_model)
    assert retrained.manifest.settings == temporal_model.manifest.settings


def test_training_is_invariant_to_time_unit_and_row_order(events, temporal_model, tmp_path):
    reversed_in_days = events[::-1].assign(when=(events["when"] - 1.5e9) / 86_400)
    retrained = train_on_events(reversed_in_days, tmp_path)
    assert get_onnx_files(retrained) == get_onnx_files(temporal_model)
    assert retrained.recommend()["score"] == temporal_model.recommend()["score"]


def test_temporal_fold_observes_only_earlier_events(events):
    graph = rpdlc.load_graph(events, time="when", kind="undirected")
    for build_fold in build_folds(graph, SamplingConfig(), np.random.default_rng(0))[::9]:
        observed_graph, held_out_edges, _ = build_fold()
        split_time = observed_graph.events.times.max()
        past_events = events[events["when"] <= split_time]
        expected = rpdlc.load_graph(past_events, time="when", kind="undirected")
        assert observed_graph.drop_isolated_nodes().fingerprint == expected.fingerprint
        assert np.array_equal(observed_graph.weights, expected.weights)
        held_out_rows = graph.find_edge_rows(held_out_edges)
        assert (graph.times[held_out_rows] > split_time).all()
        assert (graph.weights[held_out_rows] >= 0).any()


@pytest.mark.parametrize("kind", KIND_NAMES)
def test_temporal_model_and_recency_beat_static_baselines(events, kind, tmp_path):
    results = train_on_events(events, tmp_path, kind=kind).manifest.results
    assert results["local"].auc > 0.8
    assert results["recent"].auc > results.get("popularity", results.get("ra")).auc
    assert results["local"].recall_at_10 > 1.2 * results.get("l3", results.get("ra")).recall_at_10


def test_score_uses_last_event_time(events, temporal_model, tmp_path):
    rpdlc.open_registry(tmp_path).publish(temporal_model.manifest, temporal_model.files())
    expected = temporal_model.recommend()
    events.to_csv(tmp_path / "events.csv", index=False)
    for graph in (None, tmp_path / "events.csv"):
        assert rpdlc.load_model(registry=tmp_path, graph=graph).recommend() == expected

    # New events make a rarely recommended node a frequent target. Three seeds are pooled, since
    # the variance between versions is high on so few events.
    other_models = [train_on_events(events, tmp_path / "others", seed) for seed in (1, 2)]
    count_increases, control_increases = [], []
    for model in (temporal_model, *other_models):
        target_counts = model.recommend().to_pandas().groupby("target").size()
        for node, count in target_counts.nsmallest(9).items():
            # The control repeats the same events at their original times.
            old_events = events[(events["a"] == node) | (events["b"] == node)]
            new_events = old_events.assign(when=events["when"].max() + 1)
            for added, increases in (new_events, count_increases), (old_events, control_increases):
                updated_model = model.on(pd.concat([events, *[added] * 8]))
                targets = updated_model.recommend()["target"].to_pylist()
                increases.append(targets.count(node) - count)
    assert np.median(count_increases) > max(10, np.median(control_increases))


@pytest.mark.parametrize(("column", "requirement"), [("when", "times"), ("rating", "weights")])
def test_graph_without_required_edge_attribute_is_rejected(
    events, temporal_model, column, requirement
):
    with pytest.raises(rpdlc.InputError, match=f"reads {requirement}, and the graph has none"):
        temporal_model.on(events.drop(columns=column)).recommend()


def test_negative_edge_scores_zero_and_is_never_recommended_or_cited(temporal_model, tmp_path):
    graph, split = temporal_model.graph, temporal_model.manifest.split
    edges = graph.edges[graph.is_negative]
    id_pairs = [
        (graph.ids[u], graph.ids[v]) for u, v in zip(edges.sources, edges.targets, strict=True)
    ]
    negative_edges = set(map(frozenset, id_pairs))
    rows = temporal_model.score_table(id_pairs).to_pandas()
    assert set(rows["status"]) == {"linked"}
    assert set(rows["score"]) == {0}
    for row in temporal_model.recommend().to_pylist():
        assert frozenset((row["source"], row["target"])) not in negative_edges
        for endpoint in ("source", "target"):
            assert frozenset((row[endpoint], row["via"])) not in negative_edges
    is_in_test_period = graph.times > split.period[0]
    assert split.hidden_links == np.sum(is_in_test_period & (graph.weights >= 0))
    assert split.negative_links == np.sum(is_in_test_period & (graph.weights < 0)) > 0

    from rpdlc.adapters.onnx.sessions import onnxruntime

    temporal_model.export(tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(
        tmp_path / "model.onnx", providers=["CPUExecutionProvider"]
    )
    sources, targets = np.array(id_pairs, object).T
    [scores] = session.run(["score"], {"source": sources, "target": targets})
    assert not scores.any()


def test_weights_reduce_recommendations_of_distrusted_nodes(events, tmp_path):
    mean_ratings = events.groupby("b")["rating"].mean()

    def count_distrusted_targets(**options):
        model = train_on_events(events, tmp_path, kind="directed", time=None, **options)
        return (model.recommend().to_pandas()["target"].map(mean_ratings) < 0).sum()

    assert count_distrusted_targets() < count_distrusted_targets(weight=False) / 3


def test_commands_suggest_time_option_and_report_test_period(cli, events):
    events.assign(when=pd.to_datetime(events["when"], unit="s")).to_csv("log.csv", index=False)
    inspection = cli("inspect", "--dataset", "log.csv", "--no-weight")
    assert "when holds times: with --time when" in inspection.stderr
    assert "weights from" not in inspection.stderr
    assert "is for the next 4 days" in cli("train", "--dataset", "log.csv", "--time", "when").stdout
    assert "is for the next 4 days" in cli("recommend", "--graph", "log.csv").stderr
    assert " directed  by time" in cli("models", "list").stdout


@pytest.mark.parametrize(
    "timestamps",
    [1_600_000_000 + np.arange(60)[::-1], 1990 + np.arange(60) % 30, np.arange(60) ** 2],
)
def test_unnamed_time_column_is_not_read_as_weights(tmp_path, timestamps):
    lines = [
        f"n{row % 11} n{row % 11 + 1 + row % 7} {timestamp}"
        for row, timestamp in enumerate(timestamps)
    ]
    (tmp_path / "log.txt").write_text("\n".join(lines))
    graph = rpdlc.load_graph(tmp_path / "log.txt")
    assert graph.weights is None
    assert "column 3 holds times" in str(graph.report)


def test_two_distinct_timestamps_suffice_for_training(events, tmp_path):
    model = train_on_events(events.assign(when=np.arange(len(events)) // 3600), tmp_path)
    assert model.manifest.split.period == (0, 1)
    assert model.manifest.results["local"].auc > 0.6


def test_added_rows_are_read_with_stored_column_names(temporal_model):
    rows = pd.DataFrame({"b": ["x", "y"], "rating": [0, 2], "a": ["p1", "p2"], "when": [2e9, 2e9]})
    updated_model = temporal_model.with_links(rows)
    assert updated_model.score([("p1", "x"), ("p2", "y")]).tolist() == [1, 1]
    assert updated_model.graph.times.max() == 2e9
