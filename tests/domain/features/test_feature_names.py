"""The feature names that a manifest can list."""

import ast
from pathlib import Path

import pytest

from rpdlc.domain.features import groups
from rpdlc.domain.features.degree_sorted_csr import NODE_FEATURE_LOG_OFFSETS
from rpdlc.domain.features.edge_signals import (
    DIRECTED_TIME_NODE_FEATURES,
    TIME_NODE_FEATURES,
    WEIGHT_NODE_FEATURES,
)
from rpdlc.domain.features.extractor import FEATURE_GROUPS
from rpdlc.domain.features.factorization import RANKS
from rpdlc.domain.features.groups.low_rank import LOW_RANK_GROUP

ENDPOINT_PREFIXES = [("source", "target"), ("greater", "lesser")]


def test_every_feature_name_is_a_string_literal_in_the_source():
    literals = {
        node.value
        for path in Path(groups.__file__).parent.glob("*.py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.Constant)
    }
    names = [name for group in FEATURE_GROUPS for name in group.log_offsets]
    assert [name for name in names if name not in literals] == []


@pytest.mark.parametrize("prefixes", ENDPOINT_PREFIXES)
@pytest.mark.parametrize(
    "node_features", [TIME_NODE_FEATURES, DIRECTED_TIME_NODE_FEATURES, WEIGHT_NODE_FEATURES]
)
def test_endpoint_feature_names_are_in_the_order_of_the_table_columns(node_features, prefixes):
    expected = [f"{prefix}_{name}" for prefix in prefixes for name in node_features]
    assert expected in [[*group.log_offsets] for group in FEATURE_GROUPS]


@pytest.mark.parametrize("prefixes", ENDPOINT_PREFIXES)
def test_endpoint_features_have_the_log_offsets_of_the_node_features(prefixes):
    log_offsets = {
        name: offset for group in FEATURE_GROUPS for name, offset in group.log_offsets.items()
    }
    for prefix in prefixes:
        for name, expected in NODE_FEATURE_LOG_OFFSETS.items():
            assert log_offsets[f"{prefix}_{name}"] == expected


def test_low_rank_feature_names_are_in_the_order_of_the_ranks():
    expected = [f"{name}_{rank}" for rank in RANKS for name in ("rebuilt", "cosine")]
    assert [*LOW_RANK_GROUP.log_offsets] == expected
