"""The stored registries cover every feature name. A new feature needs a new stored version."""

from pathlib import Path

import rpdlc
from rpdlc.domain.features.extractor import FEATURE_GROUPS
from rpdlc.services.recipes.catalog import RECIPES

MANIFESTS = [
    listing.manifest
    for directory in sorted(Path(__file__).parent.glob("data/*/versions"))
    for listing in rpdlc.open_registry(directory.parent).list()
]


def test_every_feature_name_is_in_a_stored_version():
    stored_features = {
        (input_name, name)
        for manifest in MANIFESTS
        for input_name, names in manifest.features.items()
        for name in names
    }
    defined_features = {
        (group.input_name, name) for group in FEATURE_GROUPS for name in group.log_offsets
    }
    assert defined_features - stored_features == set()


def test_every_recipe_and_cascade_stage_is_in_a_stored_version():
    assert {manifest.recipe for manifest in MANIFESTS} == set(RECIPES)
    assert any("pre_ranker.onnx" in manifest.files for manifest in MANIFESTS)
    assert any(
        settings["second_threshold"] > settings["screen_threshold"]
        for settings in (manifest.settings for manifest in MANIFESTS)
        if "second_threshold" in settings
    )
