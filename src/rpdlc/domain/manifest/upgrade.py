"""Defaults for the settings that versions from earlier releases lack."""

import attrs

from rpdlc.domain.config import PipelineConfig, get_default_budget
from rpdlc.domain.manifest.manifest import Manifest

_IMPLIED_BUDGET = {
    "two_hops_per_link": 0,
    "total": 2**62,
    "sampled": False,
    "beyond_greater": 0,
    "beyond_lesser": 192,
    "ties_by_neighbours": False,
}
"""By manifest key, the `TraversalBudget` of the releases that did not store these fields."""


def upgrade_manifest(manifest: Manifest) -> Manifest:
    """Return a manifest whose settings hold a complete `PipelineConfig`. Nothing is written.

    The other fields that an earlier release did not store affect no score, and take the defaults
    of `PipelineConfig`.
    """
    settings = dict(manifest.settings)
    if "work" in settings:
        settings["work"] = _IMPLIED_BUDGET | settings["work"]
    else:  # the recipe "paper", which needs a budget only for retrieval
        budget = get_default_budget(manifest.graph.nodes)
        settings["work"] = PipelineConfig(budget=budget).to_settings()["work"]
    if "screen_threshold" in settings:
        settings.setdefault("second_threshold", settings["screen_threshold"])
    return attrs.evolve(manifest, settings=settings)
