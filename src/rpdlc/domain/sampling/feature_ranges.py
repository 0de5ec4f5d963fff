"""The range of each feature in the training set, outside which a network extrapolates."""

from collections.abc import Mapping, Sequence

import numpy as np

from rpdlc.domain.compute.arrays import Array, ArrayDict, BoolArray

_MAX_SAMPLED_EXAMPLES = 30_000
_COMPONENT_FEATURE_SUFFIXES = ("same_component", "component_size")
"""Synthetic examples may exceed the real ones' range in these features, which they are to teach."""


def compute_feature_ranges(
    inputs: ArrayDict, feature_names: Mapping[str, Sequence[str]], is_synthetic: BoolArray
) -> dict[str, list[float]]:
    """Return [minimum, maximum, mean over the top 0.2% of examples by RA] for each feature.

    `feature_names` names the last axis of each of `inputs`. Without the feature `ra`, the mean is
    over all examples. Those with `is_synthetic` only widen the ranges of the component features.
    """
    real_rows = np.flatnonzero(~is_synthetic)[:: len(is_synthetic) // _MAX_SAMPLED_EXAMPLES + 1]
    top_rows = real_rows
    if "ra" in feature_names["summary"]:
        ra_values = inputs["summary"][real_rows, 0, feature_names["summary"].index("ra")]
        top_rows = real_rows[np.argsort(-ra_values, kind="stable")[: len(real_rows) // 500 + 1]]

    ranges: dict[str, list[float]] = {}
    for input_name, values in inputs.items():
        names = feature_names[input_name]
        bounds = _compute_bounds(values[real_rows])
        synthetic_values = values[is_synthetic].reshape(-1, len(names))
        widened_bounds = _compute_bounds(np.concatenate([bounds, synthetic_values]))
        is_component_feature = [name.endswith(_COMPONENT_FEATURE_SUFFIXES) for name in names]
        bounds[:, is_component_feature] = widened_bounds[:, is_component_feature]
        means = values[top_rows].reshape(-1, len(names)).mean(0, dtype=np.float64).clip(*bounds)
        ranges |= zip(names, np.vstack([bounds, means]).T.tolist(), strict=True)
    return ranges


def clip_synthetic_features(
    inputs: ArrayDict, feature_names: Mapping[str, Sequence[str]], is_synthetic: BoolArray
) -> None:
    """Clip the synthetic examples' features, in place, to `compute_feature_ranges`.

    A synthetic negative that was an outlier in another feature, as a star is by its degree, would
    teach the network that no such node gains edges.
    """
    ranges = compute_feature_ranges(inputs, feature_names, is_synthetic)
    for input_name, values in inputs.items():
        input_ranges = np.array([ranges[name] for name in feature_names[input_name]], np.float32)
        minimums, maximums, _ = input_ranges.T
        values[is_synthetic] = values[is_synthetic].clip(minimums, maximums)


def _compute_bounds(values: Array) -> Array:
    """Return [2, feature]: the minimum and the maximum over all axes but the last."""
    values_by_feature = values.reshape(-1, values.shape[-1]).astype(np.float32).T.copy()
    return np.stack([values_by_feature.min(1), values_by_feature.max(1)])
