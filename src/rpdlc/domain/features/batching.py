"""Batched feature extraction and inference, shared by training and scoring.

A pair has two orientations, a→b and b→a. The network gives each a logit, and the pair's logit is
their mean. That makes scores symmetric, and lets orientations be grouped by source.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np

from rpdlc.domain.compute.arrays import Array, ArrayDict, Float32Array, Float64Array
from rpdlc.domain.compute.parallel import get_thread_count, map_parallel, split_for_threads
from rpdlc.domain.compute.rows import map_rows
from rpdlc.domain.graph.graph import Graph
from rpdlc.domain.graph.pairs import Pairs
from rpdlc.domain.ports import Network

BATCH_SIZE = 2048
"""The oriented pairs per batch: few enough for their features to stay in the CPU cache."""
MAX_UNCOMPRESSED_LOGIT = 24.0
COMPRESSED_LOGIT_RANGE = 4.0
"""The excess of a logit's magnitude over `MAX_UNCOMPRESSED_LOGIT` is compressed into this range."""


class AttributionGroup(NamedTuple):
    """Related features, whose contribution `explain` reports under one title."""

    title: str
    input_name: str
    selection: tuple[Any, ...]
    """A numpy index that selects the features from a batch of the input `input_name`."""


class FeatureExtractor(Protocol):
    """Computes a recipe's network inputs on one graph. Thread-safe."""

    @property
    def graph(self) -> Graph: ...

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """The shape of each input, for one oriented pair."""

    @property
    def node_rows(self) -> Float32Array | None:
        """Each node's half of a heat map, if a pair's input is just its endpoints' two halves."""

    def iterate_batches(self, pairs: Pairs) -> Iterator[tuple[slice, ArrayDict]]:
        """Yield consecutive slices of `pairs`, each with its inputs, oriented source→target."""

    @property
    def attribution_groups(self) -> list[AttributionGroup]:
        """The features, grouped as `explain` reports them."""

    @property
    def row_labels(self) -> list[str]:
        """The user-facing label of each row of a heat map."""

    def compute_heat_map(self, pair: Pairs) -> tuple[list[int], Float32Array]:
        """Return one oriented pair's influence nodes, and its heat map as [row, influence node]."""


def _for_each_batch(
    extractor: FeatureExtractor,
    pairs: Pairs,
    callback: Callable[[Array, ArrayDict], None],
    min_batch_size: int = 1,
) -> None:
    """Call `callback` with the row indices in `pairs` and the inputs of each batch, in parallel."""
    grouped_pairs, rows = pairs.group_by_source()

    def process_chunk(chunk: slice) -> None:
        batches = extractor.iterate_batches(grouped_pairs[chunk])
        for batch, inputs in _coalesce_batches(batches, min_batch_size):
            callback(rows[chunk][batch], inputs)

    # The cost per pair varies widely, so a large job gets many chunks to balance the load.
    chunks_per_thread = max(8, min(32, len(pairs) // (4 * BATCH_SIZE * get_thread_count())))
    min_chunk_size = max(BATCH_SIZE // 8, min(min_batch_size, len(pairs) // get_thread_count()))
    map_parallel(
        process_chunk,
        split_for_threads(len(pairs), min_chunk_size, chunks_per_thread=chunks_per_thread),
    )


def _coalesce_batches(
    batches: Iterator[tuple[slice, ArrayDict]], min_size: int
) -> Iterator[tuple[slice, ArrayDict]]:
    """Concatenate consecutive batches, so that all but the last have at least `min_size` rows."""
    for rows, inputs in batches:
        parts = [inputs]
        while rows.stop - rows.start < min_size and (next_batch := next(batches, None)):
            next_rows, next_inputs = next_batch
            rows = slice(rows.start, next_rows.stop)
            parts.append(next_inputs)
        if len(parts) > 1:
            inputs = {name: np.concatenate([part[name] for part in parts]) for name in inputs}
        yield rows, inputs


def extract_oriented(
    extractor: FeatureExtractor, pairs: Pairs, float16_input: str = ""
) -> ArrayDict:
    """Return each input as [pair, ...], for the orientation source→target.

    The input whose name is `float16_input` is float16, to save memory. The others are float32.
    """
    inputs = {
        name: np.empty((len(pairs), *shape), np.float16 if name == float16_input else np.float32)
        for name, shape in extractor.shapes.items()
    }

    def store_batch(rows: Array, batch_inputs: ArrayDict) -> None:
        for name, values in batch_inputs.items():
            inputs[name][rows] = values

    _for_each_batch(extractor, pairs, store_batch)
    return inputs


def extract_both_orientations(
    extractor: FeatureExtractor, pairs: Pairs, float16_input: str = ""
) -> ArrayDict:
    """Return each input as [pair, 2, ...]: a→b, then b→a. Otherwise as `extract_oriented`."""
    inputs = extract_oriented(extractor, pairs.interleave_flipped(), float16_input)
    return {
        name: values.reshape(len(pairs), 2, *values.shape[1:]) for name, values in inputs.items()
    }


def compute_oriented_logits(
    extractor: FeatureExtractor, network: Network, pairs: Pairs
) -> Float32Array:
    """Return the logit of `network` for each pair, in the orientation source→target."""
    logits = np.empty(len(pairs), np.float32)

    def score_batch(rows: Array, inputs: ArrayDict) -> None:
        logits[rows] = network(inputs)

    _for_each_batch(extractor, pairs, score_batch, network.preferred_batch_size)
    return logits


def average_logits(forward: Array, backward: Array) -> Float64Array:
    """Return the mean of the two orientations' logits, in float64."""
    mean: Float64Array = np.add(forward, backward, dtype=np.float64)
    mean /= 2
    return mean


def to_scores(logits: Float64Array) -> Float64Array:
    """Return the sigmoid of `logits`. Extreme logits are compressed, so that they do not tie."""
    return map_rows(_compute_compressed_sigmoid, logits)


def _compute_compressed_sigmoid(logits: Float64Array) -> Float64Array:
    scores = -logits
    extreme_rows = np.flatnonzero(np.abs(scores) > MAX_UNCOMPRESSED_LOGIT)
    excess = np.abs(scores[extreme_rows]) - MAX_UNCOMPRESSED_LOGIT
    compressed = COMPRESSED_LOGIT_RANGE * excess / (excess + COMPRESSED_LOGIT_RANGE)
    scores[extreme_rows] = np.sign(scores[extreme_rows]) * (MAX_UNCOMPRESSED_LOGIT + compressed)
    np.exp(scores, out=scores)
    scores += 1
    return np.reciprocal(scores, out=scores)
