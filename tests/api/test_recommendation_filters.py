"""The arguments that restrict `recommend`: `nodes`, `among`, `exclude`, `overall` and `side`."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import rpdlc
from rpdlc.api import cluster as cluster_module
from tests.clusters import start_loopback_cluster


def get_pairs(rows):
    return list(zip(rows["source"], rows["target"], strict=True))


@pytest.mark.parametrize("id_stride", [1, 3, 30])
def test_filtered_recommendations_match_brute_force(scenario, id_stride):
    previous = scenario.model.recommend()
    among = [*range(0, 120, id_stride)]
    actual = scenario.model.recommend(top=5, among=among, exclude=previous).to_pandas()
    excluded_pairs = set(scenario.get_canonical_pairs(previous.to_pandas()))
    candidates = scenario.score_all_candidates()
    is_allowed = [pair not in excluded_pairs for pair in scenario.get_canonical_pairs(candidates)]
    candidates = candidates[is_allowed].query("target in @among")
    expected = candidates.groupby("source").head(5)
    assert set(get_pairs(actual)) <= set(get_pairs(candidates))
    assert actual["source"].value_counts().to_dict() == expected["source"].value_counts().to_dict()
    assert len(set(get_pairs(actual)) & set(get_pairs(expected))) >= 0.97 * len(expected)


@pytest.mark.parametrize("pair_count", [1, 300, 10**6])
def test_global_top_k_matches_brute_force(scenario, pair_count):
    actual = scenario.model.recommend(overall=pair_count).to_pandas()
    ranked_pairs = scenario.get_canonical_pairs(scenario.score_all_candidates())
    expected = [*dict.fromkeys(ranked_pairs)][:pair_count]
    assert actual["rank"].tolist() == [*range(1, len(expected) + 1)]
    assert actual["score"].is_monotonic_decreasing
    assert len(set(scenario.get_canonical_pairs(actual)) & set(expected)) >= 0.99 * len(expected)


def test_isolated_node_gets_most_popular_allowed_targets(model, people):
    among = [f"p{number}" for number in range(40)]
    ids_by_degree = sorted(among, key=lambda node_id: (-people.degree[node_id], node_id))
    exclude = [(node_id, "alone") for node_id in ids_by_degree[:3]]
    recommendations = model.recommend("alone", top=4, among=among, exclude=exclude)
    assert recommendations["target"].to_pylist() == ids_by_degree[3:7]
    assert len(model.recommend(among=[])) == 0


def test_unknown_ids_are_counted_and_all_unknown_is_error(model):
    batches = model.recommend_batches(
        ["p1", "nobody", "p1"], among={"p70", "x", "y"}, exclude=[("p1", "z"), ("p2", "p3")]
    )
    assert get_pairs(pa.concat_tables(batches).to_pydict()) == [("p1", "p70")]
    assert batches.unknown == {"nodes": 1, "among": 2, "exclude": 1}
    with pytest.raises(rpdlc.InputError, match=r"`among`: all 2 ids are unknown; .* no node 'x'"):
        model.recommend(among=["x", "y"])


@pytest.mark.parametrize(
    "text",
    [
        "gone\nZoë\np5\n",
        'user_id\n"Zoë"\ngone\np5',
        "\ufeffid,age\r\nZoë,30\r\ngone,31\r\np5,32\r\n",
        "plan\tmember\ngold\tZoë\ngold\tgone\nfree\tp5\n",
        "# this week\nZoë\n\nGone, Long\np5\n",
    ],
)
def test_id_file_layout_is_detected(cli, registry, text):
    Path("ids.txt").write_bytes(text.encode())
    outcome = cli("recommend", "--for", "ids.txt", "--top", 1, "--model", 1, "--registry", registry)
    assert [row["source"] for row in outcome.rows] == ["Zoë", "p5"]
    assert "ids.txt: 3 ids (1 unknown)" in outcome.stderr


def test_output_files_can_be_excluded_from_next_run(cli, scenario):
    arguments = ["recommend", "--registry", scenario.registry, "--top", 3]
    assert cli(*arguments, "-o", "one.csv").status == 0
    assert cli(*arguments, "--exclude", "one.csv", "-o", "two.parquet").status == 0
    third_rows = cli(*arguments, "--exclude", "one.csv", "--exclude", "two.parquet").rows
    runs = [
        pd.read_csv("one.csv", dtype=str),
        pd.read_parquet("two.parquet"),
        pd.DataFrame(third_rows),
    ]
    pairs_by_run = [set(scenario.get_canonical_pairs(rows)) for rows in runs]
    assert len(set.union(*pairs_by_run)) == sum(map(len, pairs_by_run))
    assert len({len(rows) for rows in runs}) == 1
    assert "also an input" in cli(*arguments, "--exclude", "one.csv", "-o", "one.csv").error


def test_cluster_applies_filters_and_merges_global_top_k(cli, registry, model, monkeypatch):
    monkeypatch.setattr(cluster_module, "_RECOMMENDATIONS_PER_PART", 2000)
    Path("among.txt").write_text("\n".join(f"p{number}" for number in range(0, 540, 2)))
    Path("today.csv").write_text("source,target\np1,new\n")
    pq.write_table(model.recommend(top=2), "old.parquet")
    base_arguments = ["recommend", "--registry", registry, "--model", 1, "--among", "among.txt"]
    arguments = [*base_arguments, "--exclude", "old.parquet", "--add", "today.csv"]
    exact_columns = ["source", "target", "rank"]
    with start_loopback_cluster(1) as cluster:
        scheduler = ["--scheduler", cluster.scheduler_address]
        for directory, options in {"per-node": [], "overall": ["--overall", 50]}.items():
            assert cli(*arguments, *options, *scheduler, "-o", directory).status == 0
            assert cli(*arguments, *options, "-o", "local.parquet").status == 0
            actual, expected = pq.read_table(directory), pq.read_table("local.parquet")
            assert actual.select(exact_columns) == expected.select(exact_columns)
            np.testing.assert_allclose(actual["score"], expected["score"], atol=1e-6)
        different_job = cli(*base_arguments, *scheduler, "-o", "per-node")
    assert "something other than this job" in different_job.error


def test_help_lists_read_options_last(cli):
    help_text = cli("recommend", "--help").stdout
    fragments = ("Options:", "--top K", "--among", "Reading", "--delimiter")
    offsets = [help_text.index(fragment) for fragment in fragments]
    assert offsets == sorted(offsets)


def test_filters_apply_to_target_side_recommendations(scenario):
    side = "target" if scenario.kind == "bipartite" else None
    model, among = scenario.model, range(60)
    top_two = model.recommend(top=2, among=among, side=side)
    top_four = model.recommend(top=4, among=among, side=side).to_pydict()
    next_two = model.recommend(top=2, among=among, exclude=top_two, side=side).to_pydict()
    assert not {*get_pairs(top_two.to_pydict())} & {*get_pairs(next_two)}
    assert max(next_two["target"]) < 60
    if side:
        assert {*get_pairs(next_two)} < {*get_pairs(top_four)}
