"""Features that compare the landmark positional encodings of the two endpoints."""

import numpy as np

from rpdlc.domain.compute.arrays import Array, NodeIndices
from rpdlc.domain.compute.jit import kernel, prefetch
from rpdlc.domain.features.feature_group import FeatureGroup, PairBatch
from rpdlc.domain.features.landmark_encoding import (
    LANDMARK_COUNT,
    LEVELS_PER_DOUBLING,
    LandmarkEncoding,
)
from rpdlc.domain.features.source_expansion import ZERO

_DOUBLINGS_PER_LEVEL = np.float32(1 / LEVELS_PER_DOUBLING)
_INVERSE_COUNT = np.float32(1 / LANDMARK_COUNT)


def _compute_landmark_features(batch: PairBatch) -> Array:
    pairs = batch.pairs
    features = np.empty(len(pairs), LANDMARK_GROUP.record_dtype)
    _compare_encodings(pairs.sources, pairs.targets, batch.context.landmark_encoding, features)
    return features


LANDMARK_GROUP = FeatureGroup(
    name="landmarks",
    input_name="summary",
    features_by_title={
        # x and y are the levels of the source and the target, divided by `LEVELS_PER_DOUBLING`.
        "position in the whole graph": {
            "mean_landmark_gap": 0.03,  # the mean of |x - y| over the landmarks
            "largest_landmark_gap": 0.07,  # the maximum of |x - y|
            "landmark_unlikeness": 0.01,  # 1 - the Pearson correlation; 0 if x or y is constant
            "source_landmark_contrast": 0.01,  # the standard deviation of x
            "target_landmark_contrast": 0.01,  # the standard deviation of y
        }
    },
    compute=_compute_landmark_features,
    is_applicable=lambda _, config: config.use_landmarks,
    context_table="landmark_encoding",
)
PAIR_LANDMARK_GROUP = LANDMARK_GROUP.copy_for_first_stage(
    {
        "mean_landmark_gap": "pair_mean_landmark_gap",
        "largest_landmark_gap": "pair_largest_landmark_gap",
        "landmark_unlikeness": "pair_landmark_unlikeness",
        "source_landmark_contrast": "pair_source_landmark_contrast",
        "target_landmark_contrast": "pair_target_landmark_contrast",
    }
)


@kernel
def _compare_encodings(
    sources: NodeIndices, targets: NodeIndices, encoding: LandmarkEncoding, features: Array
) -> None:
    """Write a record of `LANDMARK_GROUP` to `features` for each pair."""
    levels, standard_deviations = encoding
    for row in range(len(sources)):
        prefetch(levels, LANDMARK_COUNT * targets[min(row + 8, len(sources) - 1)])
        source, target, pair = np.uint32(sources[row]), np.uint32(targets[row]), features[row]
        # Narrow integer types, so that the compiler vectorizes the loop.
        absolute_sum, signed_sum = np.int16(0), np.int16(0)
        squared_sum, max_difference = np.int32(0), np.uint8(0)
        for landmark in range(np.uint64(levels.shape[1])):
            source_level, target_level = levels[source, landmark], levels[target, landmark]
            difference = np.uint8(max(source_level, target_level) - min(source_level, target_level))
            absolute_sum = np.int16(absolute_sum + difference)
            signed_sum = np.int16(signed_sum + np.int16(source_level) - np.int16(target_level))
            squared_sum = np.int32(squared_sum + np.int32(difference) * np.int32(difference))
            max_difference = max(max_difference, difference)
        scaled_variance = np.float32(LANDMARK_COUNT * squared_sum - signed_sum * signed_sum)
        variance = scaled_variance * _INVERSE_COUNT * _INVERSE_COUNT
        source_std, target_std = standard_deviations[source], standard_deviations[target]
        pair.mean_landmark_gap = absolute_sum * _INVERSE_COUNT * _DOUBLINGS_PER_LEVEL
        pair.largest_landmark_gap = max_difference * _DOUBLINGS_PER_LEVEL
        # 1 - corr(x, y) = (var(x - y) - (std(x) - std(y)) ** 2) / (2 std(x) std(y))
        numerator = max(variance - (source_std - target_std) * (source_std - target_std), ZERO)
        std_product = source_std * target_std
        pair.landmark_unlikeness = numerator / max(std_product + std_product, _INVERSE_COUNT)
        pair.source_landmark_contrast = source_std * _DOUBLINGS_PER_LEVEL
        pair.target_landmark_contrast = target_std * _DOUBLINGS_PER_LEVEL
