"""Features from the low-rank factors of the adjacency matrix, which capture global structure."""

from collections.abc import Sequence

import numpy as np

from rpdlc.domain.compute.arrays import Array, NodeIndices, build_record_dtype
from rpdlc.domain.compute.jit import kernel
from rpdlc.domain.features.factorization import FACTOR_NORM, RANKS, LowRankFactors
from rpdlc.domain.features.feature_group import FeatureGroup, PairBatch

_SYMLOG_SCALE = 100
"""A reconstruction x is stored as sign(x) * ln(1 + this * |x|), so it is linear below 0.01."""
_RANK_RECORD = build_record_dtype("reconstruction", "cosine")
_HIGHER_RANK_RECONSTRUCTIONS = ("rebuilt_16", "rebuilt_64", "rebuilt_128", "rebuilt_256")


def _compute_low_rank_features(batch: PairBatch) -> Array:
    graph = batch.context.graph
    pairs = graph.kind.canonicalize(batch.pairs)
    features = np.empty((len(pairs), len(RANKS)), _RANK_RECORD)
    _reconstruct_entries(
        pairs.sources, pairs.targets, batch.context.factors, graph.degrees, features
    )
    return features


LOW_RANK_GROUP = FeatureGroup(
    name="low rank",
    input_name="summary",
    features_by_title={
        # One `_RANK_RECORD` for each rank k in `RANKS`. With u and v the left and right factors of
        # the pair in canonical order, truncated to k entries:
        #   rebuilt_k  the reconstructed entry (u · v) * (d(s) d(t)) ** 0.25; see `_SYMLOG_SCALE`
        #   cosine_k   the cosine of u and v
        "the whole graph's pattern": {
            "rebuilt_4": None,
            "cosine_4": None,
            "rebuilt_16": None,
            "cosine_16": None,
            "rebuilt_64": None,
            "cosine_64": None,
            "rebuilt_128": None,
            "cosine_128": None,
            "rebuilt_256": None,
            "cosine_256": None,
        }
    },
    compute=_compute_low_rank_features,
    is_applicable=lambda _, config: config.use_low_rank,
    context_table="factors",
)


def get_reconstructions(summaries: Array, names: Sequence[str]) -> Array:
    """Return each pair's reconstructed adjacency entry, averaged over the ranks from 16 up.

    `summaries` is [pair, feature], with the features `names`. If they include no reconstruction,
    the result is 0.
    """
    columns = [names.index(name) for name in _HIGHER_RANK_RECONSTRUCTIONS if name in names]
    logs = summaries[:, columns]
    sums: Array = (np.sign(logs) * np.expm1(np.abs(logs))).sum(1)
    return sums / (_SYMLOG_SCALE * max(len(columns), 1))


@kernel
def _reconstruct_entries(
    sources: NodeIndices,
    targets: NodeIndices,
    factors: LowRankFactors,
    degrees: NodeIndices,
    features: Array,
) -> None:
    """Write a `_RANK_RECORD` to `features[pair, index in RANKS]`."""
    vectors, norms = factors.vectors, factors.norms
    for row in range(len(sources)):
        left, right = factors.source_rows[sources[row]], factors.target_rows[targets[row]]
        dequantization_scale = norms[left, -1] * norms[right, -1] / FACTOR_NORM**2
        degree_product = float(degrees[sources[row]]) * degrees[targets[row]]
        entry_scale = _SYMLOG_SCALE * np.sqrt(np.sqrt(degree_product))
        dot_product = np.int32(0)
        start = 0
        for index in range(len(RANKS)):
            for axis in range(np.uint64(start), np.uint64(min(RANKS[index], vectors.shape[1]))):
                dot_product = np.int32(dot_product + vectors[left, axis] * vectors[right, axis])
            start = RANKS[index]
            entry = dot_product * dequantization_scale * entry_scale
            output = features[row, index]
            output.reconstruction = np.sign(entry) * np.log(np.float32(1 + abs(entry)))
            output.cosine = (
                dot_product * dequantization_scale / (norms[left, index] * norms[right, index])
            )
