"""JSON serialization of a manifest, with integrity checks against edits after training."""

import hashlib
import json
import re
from collections.abc import Mapping
from typing import Any

import cattrs

from rpdlc.domain.manifest.manifest import GRAPH_FILE, NETWORK_FILE, Manifest

_CHECKSUM_FIELDS = ("recipe", "features", "settings", "calibration", "files")
"""The fields that scores and recommendations depend on."""
_FILE_NAME_PATTERN = re.compile(r"\w[\w.]*")
_STRUCTURING_ERRORS = (
    ValueError,
    LookupError,
    TypeError,
    AttributeError,
    cattrs.BaseValidationError,
)

# Format 1 has no checksum, but its default recipe always had these features and budget keys.
_FORMAT_1_FEATURES = {
    "heat_map": (
        "jc_with_source", "hd_with_source", "hp_with_source", "si_with_source", "lhn_with_source",
        "jc_with_target", "hd_with_target", "hp_with_target", "si_with_target", "lhn_with_target",
        "present", "mutual", "resource", "root_resource", "ra_with_source", "walk_from_source",
    ),
    "summary": (
        "cn", "aa", "ra", "jc", "paths3", "walks3", "l3", "best_likeness", "mean_likeness",
        "vote_share", "sharp_vote_share", "shared_likeness", "mutual_likeness",
        "mutual_ties_to_source", "mutual_ties_to_target", "walk", "walk_to_neighbours", "distance",
        "same_component", "near_neighbour_share", "source_best_ra", "source_votes",
        "source_sharp_votes", "source_horizon", "source_degree", "source_clustering",
        "source_neighbour_degree", "source_core", "source_component_size", "target_degree",
        "target_clustering", "target_neighbour_degree", "target_core", "target_component_size",
    ),
}  # fmt: skip
_FORMAT_1_BUDGET_KEYS = ("two_hops", "search", "walk", "scan")


class CorruptManifestError(ValueError):
    """A manifest is malformed or was modified. The message is a clause that the caller embeds."""


def serialize_manifest(manifest: Manifest) -> bytes:
    """Return `manifest` as JSON, with a checksum of the fields that its scores depend on."""
    fields = cattrs.unstructure(manifest)
    return json.dumps({**fields, "checksum": _compute_checksum(fields)}, indent=1).encode()


def parse_manifest_fields(content: bytes) -> dict[str, Any]:
    """Parse `content` as a JSON object. Raises `CorruptManifestError` for anything else."""
    try:
        fields = json.loads(content)
    except ValueError, RecursionError:
        fields = None
    if not isinstance(fields, dict):
        raise CorruptManifestError("it is no JSON object")
    return fields


def build_manifest(fields: Mapping[str, Any], version: int) -> Manifest:
    """Build and validate a manifest from its parsed `fields`.

    Raises `CorruptManifestError` if they are malformed, were modified after training, or belong to
    a version number other than `version`.
    """
    try:
        manifest = cattrs.structure(fields, Manifest)
    except _STRUCTURING_ERRORS as error:
        raise CorruptManifestError("a field is missing, or has the wrong type") from error
    _require_valid("format" in fields, "it names no format")
    _require_valid(manifest.version == version, f"it describes {manifest.name}")
    # The registry reads and deletes the files that a manifest names, so prevent path traversal.
    file_names = (manifest.token, *manifest.files)
    _require_valid(
        all(map(_FILE_NAME_PATTERN.fullmatch, file_names)), "it names a file outside the registry"
    )
    if "checksum" in fields:
        _require_valid(
            fields["checksum"] == _compute_checksum(fields),
            "its inputs, settings, calibration or files changed after training",
        )
    else:
        # `graph.kind` came with format 2, so it identifies a manifest whose `format` was edited.
        is_format_1 = manifest.format == 1 and "kind" not in fields["graph"]
        _require_valid(is_format_1, "its checksum is missing")
        _validate_format_1(manifest)
    _require_valid(manifest.recipe in manifest.results, "it has no results for its recipe")
    return manifest


def _compute_checksum(fields: Mapping[str, Any]) -> str:
    """Return the SHA-256 of a canonical JSON form of the `_CHECKSUM_FIELDS`."""
    # A JSON formatter may sort keys and write 1.0 as 1. Neither must change the checksum.
    serialized = json.dumps([fields.get(name) for name in _CHECKSUM_FIELDS])
    values = json.loads(serialized, parse_int=float)
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


def _validate_format_1(manifest: Manifest) -> None:
    """Check a manifest without a checksum against the values that format 1 always wrote."""
    settings = manifest.settings
    if manifest.recipe == "paper":
        for name in ("influence", "metrics"):
            values = settings.get(name)
            _require_valid(
                isinstance(values, list) and {type(value) for value in values} == {str},
                f"the setting {name!r} is missing, or is no list of names",
            )
        expected_features = {
            "heat_map": tuple(
                f"{metric}_of_{endpoint}"
                for endpoint in ("source", "target")
                for metric in settings["metrics"]
            )
        }
    else:
        budget = settings.get("work")
        _require_valid(
            isinstance(budget, dict)
            and budget.keys() == set(_FORMAT_1_BUDGET_KEYS)
            and all(type(limit) is int and 0 < limit < 2**31 for limit in budget.values()),
            f"the setting 'work' must hold the limits {', '.join(_FORMAT_1_BUDGET_KEYS)}",
        )
        expected_features = _FORMAT_1_FEATURES
    _require_valid(
        manifest.features == expected_features,
        "its inputs were changed or reordered after training",
    )
    _require_valid(
        manifest.files.keys() == {NETWORK_FILE, GRAPH_FILE}, "its list of files was changed"
    )
    calibration = manifest.calibration
    _require_valid(
        len(calibration.logits) == len(calibration.precisions) > 0, "its calibration was changed"
    )


def _require_valid(condition: bool, message: str) -> None:
    if not condition:
        raise CorruptManifestError(message)
