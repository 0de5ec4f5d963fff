import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import rpdlc
from rpdlc.domain.config import GraphStatistics, PipelineConfig, get_default_config
from tests.training import build_local_recipe, train_recipe


def get_config(node_count, edge_count):
    statistics = GraphStatistics(
        node_count=node_count, edge_count=edge_count, linked_node_count=node_count
    )
    return get_default_config(statistics)


@given(st.integers(2, 50_000_000), st.integers(1, 500_000_000))
def test_config_survives_a_manifest(node_count, edge_count):
    config = get_config(node_count, edge_count)
    assert PipelineConfig.from_settings(json.loads(json.dumps(config.to_settings()))) == config


@given(st.integers(100, 5_000_000), st.integers(100, 50_000_000))
def test_one_more_edge_barely_changes_the_schedule_and_the_thresholds(node_count, edge_count):
    before, after = get_config(node_count, edge_count), get_config(node_count, edge_count + 1)
    assert before.first_threshold <= before.second_threshold
    assert after.first_threshold == pytest.approx(before.first_threshold, abs=0.05)
    assert after.second_threshold == pytest.approx(before.second_threshold, abs=0.05)
    for name in ("learning_rate", "batch_size", "max_steps", "weight_decay", "whitening_ridge"):
        assert getattr(after.network, name) == pytest.approx(
            getattr(before.network, name), rel=0.02
        )


def test_version_stores_its_config_and_is_scored_by_it(tmp_path):
    recipe = build_local_recipe(first_threshold=-7.0, retrieval={"finalist_budget": 123})
    train_recipe("lesmis", recipe, tmp_path)
    model = rpdlc.load_model(registry=tmp_path)
    assert model.manifest.settings["screen_threshold"] == -7
    assert model._predictor.ranker.thresholds.first == -7
    assert model._predictor.recommender.pre_ranker.config.finalist_budget == 123
