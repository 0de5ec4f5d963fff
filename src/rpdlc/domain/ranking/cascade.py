"""A two-stage cascade with early exit (Viola and Jones 2001).

The first stage is an MLP on features that need no source expansion, so it costs a tenth of the
second stage's two orientations. Those are computed only above thresholds. A pair's score still
depends on nothing but the pair.
"""

from typing import NamedTuple

import attrs
import numpy as np

from rpdlc.domain.compute.arrays import (
    ArrayDict,
    BoolArray,
    Float32Array,
    Float64Array,
    NodeIndices,
)
from rpdlc.domain.compute.rows import find_rows, map_rows, put_rows, take_rows
from rpdlc.domain.features.batching import (
    AttributionGroup,
    FeatureExtractor,
    average_logits,
    compute_oriented_logits,
    extract_oriented,
)
from rpdlc.domain.features.context import FeatureContext
from rpdlc.domain.graph.pairs import Pairs
from rpdlc.domain.ports import Network
from rpdlc.domain.ranking.model_scorer import ModelScorer, PartialLogits

_BLENDING_INTERVAL = 0.5
"""An orientation's weight rises over this many logits, so that rounding cannot make scores jump."""
_MIN_DEGREE_OF_PASS = (64, 16, 0, 0)
"""The second stage expands nodes in passes of falling degree. The last handles what remains."""


class Thresholds(NamedTuple):
    """The logits above which the second stage computes each orientation of a pair.

    The first orientation starts at the higher-degree endpoint. The second is needed if the first
    stage's logit or the first orientation's is above `second`.
    """

    first: float
    second: float

    def compute_weights(
        self, first_stage: Float32Array, first: Float32Array
    ) -> tuple[Float32Array, Float32Array]:
        """Return the weight of each orientation. The first counts twice while it is alone."""
        total = _ramp_up(first_stage, self.first)
        second_weight = np.minimum(total, _ramp_up(np.fmax(first_stage, first), self.second))
        return 2 * total - second_weight, second_weight

    def blend_logits(
        self, first_stage: Float32Array, first: Float32Array, second: Float32Array
    ) -> Float64Array:
        """Return the pairs' logits. An orientation that has no weight may be NaN."""
        weights = self.compute_weights(first_stage, first)
        return average_logits(
            *(
                np.where(weight > 0, first_stage + weight * (logits - first_stage), first_stage)
                for weight, logits in zip(weights, (first, second), strict=True)
            )
        )


def _ramp_up(logits: Float32Array, threshold: float) -> Float32Array:
    return np.clip((logits - np.float32(threshold)) / np.float32(_BLENDING_INTERVAL), 0, 1)


def build_unblended_input(row_count: int) -> Float32Array:
    """Return the input `screen` with which the second stage gives its own logits, unblended."""
    return np.tile(np.array([0, 1], np.float32), (row_count, 1))


@attrs.frozen(eq=False)
class _UnblendedNetwork:
    """The second stage's network, with no contribution from the first stage."""

    _network: Network

    @property
    def preferred_batch_size(self) -> int:
        return self._network.preferred_batch_size

    def __call__(self, inputs: ArrayDict) -> Float32Array:
        return self._network(inputs | {"screen": build_unblended_input(len(inputs["summary"]))})


@attrs.frozen(eq=False)
class CascadeScorer(ModelScorer):
    """A `ModelScorer` behind a first stage, which is final for pairs that are clearly no edge."""

    context: FeatureContext
    first_stage_features: FeatureExtractor
    first_stage_network: Network
    thresholds: Thresholds

    def score_pairs(self, pairs: Pairs) -> Float64Array:
        unique_pairs, inverse = self.context.order_by_degree(pairs).find_unique()
        logits = self._run_second_stage(unique_pairs, self._run_first_stage(unique_pairs))
        return take_rows(logits, inverse)

    def score_oriented(self, pairs: Pairs) -> Float32Array:
        return compute_oriented_logits(self.extractor, _UnblendedNetwork(self.network), pairs)

    def estimate_from_sources(self, pairs: Pairs) -> tuple[Float64Array, PartialLogits]:
        partial = PartialLogits.create_unknown(len(pairs))
        first_stage, forward, _ = partial
        first_stage[:] = self._run_first_stage(self.context.order_by_degree(pairs))
        rows = np.flatnonzero(first_stage > self.thresholds.first)
        forward[rows] = self.score_oriented(pairs[rows])
        return self.thresholds.blend_logits(first_stage, forward, forward), partial

    def complete_logits(self, pairs: Pairs, partial: PartialLogits) -> Float64Array:
        ordered = self.context.order_by_degree(pairs)
        rows = find_rows(np.isnan, partial.first_stage)
        put_rows(partial.first_stage, rows, self._run_first_stage(ordered[rows]))
        is_forward_first = map_rows(np.equal, ordered.sources, pairs.sources)
        first = map_rows(np.where, is_forward_first, partial.forward, partial.backward)
        second = map_rows(np.where, is_forward_first, partial.backward, partial.forward)
        return self._run_second_stage(ordered, partial.first_stage, (first, second))

    @property
    def attribution_groups(self) -> list[AttributionGroup]:
        return self.extractor.attribution_groups + self.first_stage_features.attribution_groups

    def extract_features(self, pairs: Pairs) -> ArrayDict:
        oriented = pairs.interleave_flipped()
        ordered = self.context.order_by_degree(oriented)
        return {
            **super().extract_features(pairs),
            **extract_oriented(self.first_stage_features, ordered),
            "is_first_orientation": ordered.sources == oriented.sources,
        }

    def build_network_inputs(self, inputs: ArrayDict) -> ArrayDict:
        """Replace the first stage's features by its logit and the blending weight."""
        second_stage_inputs = {name: inputs[name] for name in self.extractor.shapes}
        first_stage = self.first_stage_network(
            {name: inputs[name] for name in self.first_stage_features.shapes}
        )
        is_first = inputs["is_first_orientation"]
        first = _UnblendedNetwork(self.network)(second_stage_inputs)[is_first].repeat(2)
        weights = np.where(is_first, *self.thresholds.compute_weights(first_stage, first))
        return second_stage_inputs | {"screen": np.stack([first_stage, weights], axis=1)}

    def _run_first_stage(self, ordered: Pairs) -> Float32Array:
        """Return the first stage's logits for pairs that start at their higher-degree endpoint."""
        return compute_oriented_logits(self.first_stage_features, self.first_stage_network, ordered)

    def _run_second_stage(
        self,
        ordered: Pairs,
        first_stage: Float32Array,
        known: tuple[Float32Array, Float32Array] | None = None,
    ) -> Float64Array:
        """Return the final logits. `known` holds both orientations' logits, with NaN if missing."""
        rows = find_rows(lambda logits: logits > self.thresholds.first, first_stage)
        passed = take_rows(first_stage, rows)
        if known is None:
            first, second = np.full((2, len(rows)), np.nan, np.float32)
        else:
            first, second = (take_rows(logits, rows) for logits in known)
        self._fill_orientations(ordered[rows], passed, first, second)
        logits = map_rows(lambda values: values.astype(np.float64), first_stage)
        put_rows(logits, rows, map_rows(self.thresholds.blend_logits, passed, first, second))
        return logits

    def _fill_orientations(
        self, ordered: Pairs, first_stage: Float32Array, first: Float32Array, second: Float32Array
    ) -> None:
        """Compute, in place, the entries of `first` and `second` that are needed and NaN.

        Nodes are expanded by falling degree. Most first orientations are then known before the
        target's pass, so that one expansion of a node serves all the orientations that start there.
        """
        degrees = self.extractor.graph.degrees

        def run_pass(min_degree: int) -> None:
            def needs_first(sources: NodeIndices, first: Float32Array) -> BoolArray:
                return np.logical_and(np.isnan(first), degrees[sources] >= min_degree)

            def needs_second(
                targets: NodeIndices,
                first_stage: Float32Array,
                first: Float32Array,
                second: Float32Array,
            ) -> BoolArray:
                is_needed = np.isnan(second) & (
                    np.fmax(first_stage, first) > self.thresholds.second
                )
                return np.logical_and(is_needed, degrees[targets] >= min_degree)

            first_rows = find_rows(needs_first, ordered.sources, first)
            second_rows = find_rows(needs_second, ordered.targets, first_stage, first, second)
            if len(first_rows) or len(second_rows):
                oriented = Pairs.concatenate([ordered[first_rows], ordered[second_rows].flip()])
                logits = self.score_oriented(oriented)
                put_rows(first, first_rows, logits[: len(first_rows)])
                put_rows(second, second_rows, logits[len(first_rows) :])

        for min_degree in _MIN_DEGREE_OF_PASS:
            run_pass(min_degree)
