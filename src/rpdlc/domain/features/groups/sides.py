"""The feature that distinguishes the two orientations of a pair in a bipartite graph."""

import numpy as np

from rpdlc.domain.compute.arrays import Array
from rpdlc.domain.features.feature_group import FeatureGroup, PairBatch


def _compute_side_feature(batch: PairBatch) -> Array:
    canonical_pairs = batch.context.graph.kind.canonicalize(batch.pairs)
    starts_on_target_side: Array = canonical_pairs.sources != batch.pairs.sources
    return starts_on_target_side.astype(np.float32).view(SIDE_GROUP.record_dtype)


SIDE_GROUP = FeatureGroup(
    name="side",
    input_name="summary",
    features_by_title={
        "degree and place of each end": {
            "from_target_side": None  # 1 if the orientation starts on the graph's target side
        }
    },
    compute=_compute_side_feature,
    is_applicable=lambda graph, _: graph.kind.is_bipartite,
)
PAIR_SIDE_GROUP = SIDE_GROUP.copy_for_first_stage({"from_target_side": "pair_from_target_side"})
