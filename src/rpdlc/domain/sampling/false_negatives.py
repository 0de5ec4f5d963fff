"""A logit offset against false negatives, for a graph whose adjacency matrix is nearly low-rank.

There, a negative sample with a high low-rank reconstruction is usually a missing edge. Its label
teaches the network to distinguish the really missing edges from a fold's randomly held-out ones,
and to rank the former lower. The offset makes the reconstruction dominate the learned logit.
"""

from collections.abc import Sequence

import numpy as np

from rpdlc.domain.compute.arrays import Array, BoolArray, Float32Array
from rpdlc.domain.features.groups.low_rank import get_reconstructions

_MEDIAN_RECONSTRUCTION_RAMP = (0.3, 0.5)
"""The offset's weight rises from 0 to 1 as the positives' median reconstruction crosses this."""
_MIN_RECONSTRUCTION = 0.1


def compute_false_negative_offsets(
    summaries: Array, names: Sequence[str], labels: BoolArray, slope: float
) -> Float32Array:
    """Return -weight · `slope` · max(reconstruction - 0.1, 0), to add to each example's offset.

    The learned logit compensates, and so rises with the reconstruction. `summaries` is
    [example, feature], and `names` has its feature names.
    """
    reconstructions = get_reconstructions(summaries, names)
    weight = np.interp(np.median(reconstructions[labels]), _MEDIAN_RECONSTRUCTION_RAMP, (0, 1))
    logit_gains: Array = weight * slope * np.maximum(reconstructions - _MIN_RECONSTRUCTION, 0)
    return -logit_gains.astype(np.float32)
