"""Edge tables in tests/data/cases, as `inspect` reads them."""

from pathlib import Path

import pytest

import rpdlc

CASES_DIRECTORY = Path(__file__).parents[2] / "data" / "cases"


@pytest.mark.parametrize(
    ("arguments", "expected_parts"),
    [
        ("recbole-label.inter", ["bipartite", "and 60 links", "40 rows with label 0 left out"]),
        ("recbole-rating.inter --time timestamp", ["bipartite, 49 nodes and 90 links"]),
        ("neo4j-id-space.csv", ["undirected, 30 nodes", "weights from weight:int"]),
        ("ratings-shard.txt --kind bipartite", ["bipartite, 127 nodes and 334 links"]),
        ("book-rating.csv", ["bipartite, 52 nodes and 100 links", "weights from Book-Rating"]),
        ("zero-one-rating.csv", ["and 60 links", "labels from rating; 40 rows with label 0"]),
        (
            "jodie.csv --time timestamp",
            [
                "bipartite, 52 nodes and 100 links",
                "3 cells past the header in each row",
                "ignored: state_label, comma_separated_list_of_features",
            ],
        ),
        (
            "camel-case-ends.csv",
            ["bipartite, 85 nodes and 130 links", "ids from sourceNodeId and targetNodeId"],
        ),
        ("start-and-end.csv", ["undirected, 28 nodes"]),
        ("follows-and-blocks.csv", ["ignored: :TYPE"]),
    ],
)
def test_summary_matches_expected(cli, arguments, expected_parts):
    file_name, *options = arguments.split()
    result = cli("inspect", "--dataset", CASES_DIRECTORY / file_name, *options)
    assert result.status == 0
    assert [part for part in expected_parts if part not in result.stderr] == []


@pytest.mark.parametrize(
    ("arguments", "expected_error"),
    [
        ("ratings-shard.txt", "Say --kind bipartite"),
        ("trust-column.csv", "Say --weight trust"),
        ("rating-matrix.csv", "column 2 holds fractions, such as -2.78, and no ids"),
        ("empty-time.csv --time day --time-format %d.%m.%Y", "line 9 has no time"),
    ],
)
def test_error_names_cause(cli, arguments, expected_error):
    file_name, *options = arguments.split()
    assert (
        expected_error in cli("inspect", "--dataset", CASES_DIRECTORY / file_name, *options).error
    )


def test_typed_rating_column_gives_negative_edges():
    graph = rpdlc.load_graph(CASES_DIRECTORY / "recbole-rating.inter", time="timestamp")
    assert graph.is_negative.sum() == 37


def test_suggested_weight_option_gives_negative_edge():
    graph = rpdlc.load_graph(CASES_DIRECTORY / "trust-column.csv", weight="trust")
    negative_edges = graph.edges[graph.is_negative]
    assert graph.ids.take(negative_edges.sources).to_pylist() == ["ann"]
    assert graph.ids.take(negative_edges.targets).to_pylist() == ["cy"]


def test_added_times_in_another_unit_raise_with_both_ranges(cli):
    history = CASES_DIRECTORY / "history-milliseconds.csv"
    assert cli("train", "--dataset", history, "--time", "timestamp").status == 0
    assert cli("recommend", "--add", CASES_DIRECTORY / "later-milliseconds.csv").rows
    for command in (["recommend", "--add"], ["backtest"]):
        error = cli(*command, CASES_DIRECTORY / "later-iso-dates.csv").error
        assert "dates from 2021-07-05" in error
        assert "milliseconds since 1970 from 1600046928000" in error
