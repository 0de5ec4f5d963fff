"""New rows are read with the schema of a version's training table, or are refused."""

from pathlib import Path

import attrs
import numpy as np
import pandas as pd
import pytest

import rpdlc
from rpdlc.api.graphs import load_graph_for_version, read_added_edges
from rpdlc.services.train import summarize_graph

FORMAT_2 = Path(__file__).parents[1] / "compatibility" / "data" / "format-2"
HISTORY = pd.DataFrame({"source": [*"abcdefgh"], "target": [*"bcdefgha"]})
NEW_ROWS = pd.DataFrame({"source": [*"abc"], "target": [*"cde"]})
DAYS = np.arange(8) * 30
DATES = [str(day) for day in np.datetime64("2024-01-01") + DAYS]


@pytest.fixture(scope="module")
def released_model():
    """A version without a schema. It has weights from `rating` and Unix times from `when`."""
    return rpdlc.load_model("v2", registry=FORMAT_2)


@pytest.fixture
def read_new_rows(released_model):
    """Read rows as a version that was trained on `history` would, without training one."""

    def read_rows(history, rows, options=None, **history_options):
        graph = rpdlc.load_graph(history, **history_options)
        manifest = attrs.evolve(released_model.manifest, graph=summarize_graph(graph))
        return read_added_edges(manifest, attrs.evolve(graph, report=None), rows, options)

    return read_rows


def test_schema_is_stored_in_version(scenario):
    schema = scenario.model.manifest.graph.schema
    assert schema.names == tuple(scenario.training_rows.columns)
    assert schema.time_type == ("numbers" if "time" in scenario.load_options else None)


@pytest.mark.parametrize(
    ("history_times", "new_times"),
    [
        (DATES, [1.73e12] * 3),
        (DATES, [2025] * 3),
        (DATES, [20250101] * 3),
        (DATES, ["2024-09-01", "2099-12-31", "2024-09-02"]),
        (1.7e12 + DAYS, [1.73e9] * 3),
        (1.7e12 + DAYS, [1.73e12, 1.73e9, 1.73e12]),
        (DAYS, ["1970-01-01 00:04"] * 3),
        (DAYS, [24 * 211] * 3),
        (DAYS * 1000, [211] * 3),
        (20240101 + DAYS // 30, ["2024-09-01"] * 3),
    ],
)
def test_times_on_another_scale_are_refused(read_new_rows, history_times, new_times):
    with pytest.raises(rpdlc.InputError, match=r"\) do not fit the graph|row 2: .* another unit"):
        read_new_rows(HISTORY.assign(t=history_times), NEW_ROWS.assign(t=new_times), time="t")


@pytest.mark.parametrize(
    ("history_times", "new_time"),
    [(DATES, "31/12/2024"), (DATES, 1.73e9), (DATES, "2001-05-05"), (DAYS, 900), (DAYS, 100)],
)
def test_times_on_same_scale_are_read(read_new_rows, history_times, new_time):
    history, rows = HISTORY.assign(t=history_times), NEW_ROWS.assign(t=new_time)
    assert len(read_new_rows(history, rows, time="t").times) == 3


def test_renamed_weight_column_is_refused_with_both_schemas(read_new_rows):
    history, rows = HISTORY.assign(rating=DAYS), NEW_ROWS.assign(stars=[3, 4, 5])
    expected = r"'target', 'rating'\], and this one has \['source', 'target', 'stars'\]"
    with pytest.raises(rpdlc.InputError, match=f"{expected}.*`weight='stars'`"):
        read_new_rows(history, rows)
    graph = read_new_rows(history, rows, rpdlc.ReadOptions(weight="stars"))
    assert graph.weights.tolist() == [3, 4, 5]


def test_column_that_version_ignored_stays_ignored(read_new_rows):
    history = HISTORY.assign(trust=DAYS, count=2, latitude=-3.5, label=[0, 1] * 4)
    rows = NEW_ROWS.assign(count=7, latitude=-1.0, label=[0, 1, 0])
    graph = read_new_rows(history, rows, weight="trust", label=False)
    assert (graph.edge_count, graph.weights) == (3, None)
    assert "ignored: count, latitude, label" in graph.report.notes


def test_new_negative_column_is_refused_by_unweighted_version(read_new_rows):
    rows = NEW_ROWS.assign(rating=[1, -10, 2])
    with pytest.raises(rpdlc.InputError, match=r"row 2: rating holds negative.*version's table"):
        read_new_rows(HISTORY, rows)
    with pytest.raises(rpdlc.InputError, match="reads no weights, and the graph has negative"):
        read_new_rows(HISTORY, rpdlc.load_graph(rows))
    for edges in (rows, rpdlc.load_graph(rows)):
        assert read_new_rows(HISTORY.assign(rating=-DAYS), edges, weight=False).weights is None


@pytest.mark.parametrize(
    ("history_ratings", "expected_count"), [([0, 1] * 4, 1), (1, 1), (DAYS, 3)]
)
def test_zero_ratings_are_interpreted_as_in_training(
    read_new_rows, history_ratings, expected_count
):
    history, rows = HISTORY.assign(rating=history_ratings), NEW_ROWS.assign(rating=[0, 1, 0])
    assert read_new_rows(history, rows).edge_count == expected_count


def test_renamed_label_column_is_refused_as_ambiguous(read_new_rows):
    with pytest.raises(rpdlc.InputError, match="0 in outcome"):
        read_new_rows(HISTORY.assign(label=[0, 1] * 4), NEW_ROWS.assign(outcome=0, note="x"))


def test_file_without_header_uses_stored_positions(read_new_rows, tmp_path):
    history, rows = tmp_path / "history.csv", tmp_path / "rows.csv"
    HISTORY.to_csv(history, header=False, index=False)
    rows.write_text("a,c\n")
    graph = read_new_rows(history, rows, source=2, target=1, kind="directed")
    assert graph.ids[graph.edges.sources[0]] == "c"


@pytest.mark.parametrize(
    ("columns", "expected_error"),
    [
        ({"rating": 1, "when": 1.7e12}, "milliseconds since 1970 .* do not fit the graph's"),
        ({"stars": 2, "when": 1.7e9}, "lacks the weight column.*'rating'"),
        ({"rating": ["1", "high", "2"], "when": 1.7e9}, "row 2: 'high'.*weights from 'rating'"),
    ],
)
def test_version_without_schema_refuses_mismatched_rows(released_model, columns, expected_error):
    assert released_model.manifest.graph.schema is None
    rows = NEW_ROWS.assign(**columns)
    with pytest.raises(rpdlc.InputError, match=expected_error):
        released_model.with_links(rows)
    with pytest.raises(rpdlc.InputError, match=expected_error):
        rpdlc.backtest(rows, released_model)


def test_replacement_graph_needs_weights_but_may_change_time_unit(released_model):
    with pytest.raises(rpdlc.InputError, match="lacks the weight column"):
        load_graph_for_version(released_model.manifest, HISTORY.assign(stars=3, when=DAYS))
    model = released_model.on(HISTORY.assign(rating=3, when=DAYS))
    assert model.with_links(NEW_ROWS.assign(rating=2, when=220)).graph.times.max() == 220
    with pytest.raises(rpdlc.InputError, match="numbers from 0 to 210"):
        model.with_links(NEW_ROWS.assign(rating=2, when=1.7e9))
