"""A trained network as a scorer of pairs."""

from typing import NamedTuple

import attrs
import numpy as np

from rpdlc.domain.compute.arrays import Array, ArrayDict, Float32Array, Float64Array
from rpdlc.domain.compute.rows import concatenate_rows, find_rows, map_rows, put_rows, take_rows
from rpdlc.domain.features.batching import (
    AttributionGroup,
    FeatureExtractor,
    average_logits,
    compute_oriented_logits,
    extract_oriented,
)
from rpdlc.domain.graph.pairs import Pairs
from rpdlc.domain.ports import Network


class PartialLogits(NamedTuple):
    """The network outputs that earlier stages have computed for some pairs; NaN for the others."""

    first_stage: Float32Array
    forward: Float32Array
    """Of the orientation source→target."""
    backward: Float32Array

    @classmethod
    def create_unknown(cls, pair_count: int) -> PartialLogits:
        """Return logits of which none is computed yet."""
        return cls(*(np.full(pair_count, np.nan, np.float32) for _ in cls._fields))

    @classmethod
    def concatenate(cls, parts: list[PartialLogits]) -> PartialLogits:
        """Return the rows of all `parts`, in order."""
        return cls(*map(concatenate_rows, zip(*parts, strict=True)))

    def take(self, rows: Array) -> PartialLogits:
        """Return a copy of the given rows."""
        return PartialLogits(*(take_rows(logits, rows) for logits in self))


@attrs.frozen(eq=False)
class ModelScorer:
    """Scores a pair by the mean logit of its two orientations. Safe across threads."""

    extractor: FeatureExtractor
    network: Network

    def score_pairs(self, pairs: Pairs) -> Float64Array:
        """Return the logit of each pair."""
        return map_rows(average_logits, *np.split(self.score_oriented(pairs.add_flipped()), 2))

    def score_oriented(self, pairs: Pairs) -> Float32Array:
        """Return the network's logit for the orientation source→target of each pair."""
        return compute_oriented_logits(self.extractor, self.network, pairs)

    def estimate_from_sources(self, pairs: Pairs) -> tuple[Float64Array, PartialLogits]:
        """Estimate each pair's logit without expanding its target, which is the costly part."""
        partial = PartialLogits.create_unknown(len(pairs))
        partial.forward[:] = self.score_oriented(pairs)
        return partial.forward.astype(np.float64), partial

    def complete_logits(self, pairs: Pairs, partial: PartialLogits) -> Float64Array:
        """Return what `score_pairs` would, computing only what `partial` lacks. It is modified."""
        for oriented, logits in ((pairs, partial.forward), (pairs.flip(), partial.backward)):
            rows = find_rows(np.isnan, logits)
            put_rows(logits, rows, self.score_oriented(oriented[rows]))
        return map_rows(average_logits, partial.forward, partial.backward)

    @property
    def attribution_groups(self) -> list[AttributionGroup]:
        """The features, grouped as `explain` reports them."""
        return self.extractor.attribution_groups

    def extract_features(self, pairs: Pairs) -> ArrayDict:
        """Return all features, with two rows for each pair: a→b, then b→a."""
        return extract_oriented(self.extractor, pairs.interleave_flipped())

    def build_network_inputs(self, inputs: ArrayDict) -> ArrayDict:
        """Return the inputs of `network` for those features."""
        return inputs
