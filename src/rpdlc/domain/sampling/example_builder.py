"""Building the training examples of a graph: positives, negative samples and their features."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import attrs
import numpy as np

from rpdlc.domain.attributes.encoded_graph import EncodedGraph
from rpdlc.domain.compute.arrays import ArrayDict, BoolArray, Float64Array
from rpdlc.domain.compute.parallel import map_parallel
from rpdlc.domain.config import SamplingConfig
from rpdlc.domain.errors import InputError
from rpdlc.domain.graph.graph import Graph
from rpdlc.domain.graph.pairs import Pairs
from rpdlc.domain.graph.random_sampling import hash_to_unit_interval
from rpdlc.domain.ports import Progress
from rpdlc.domain.sampling.augmentation import add_synthetic_components
from rpdlc.domain.sampling.cold_start_folds import build_cold_start_folds, sample_cold_start_pairs
from rpdlc.domain.sampling.examples import Examples, select_validation_rows
from rpdlc.domain.sampling.folds import Fold, build_folds, has_distinct_times
from rpdlc.domain.sampling.negative_sampling import sample_labeled_pairs

type InputFunction = Callable[[Graph, Pairs], ArrayDict]
"""Computes the networks' inputs for some pairs on a graph."""


class _Sample(NamedTuple):
    """The labeled pairs of one fold, and the graph on which their features are computed."""

    graph: Graph
    pairs: Pairs
    labels: BoolArray
    offsets: Float64Array


type _Sampler = Callable[[Fold, np.random.Generator], _Sample | None]


def build_examples(
    graph: Graph,
    compute_inputs: InputFunction,
    config: SamplingConfig,
    seed: int,
    progress: Progress,
) -> Examples:
    """Return the examples of all folds. `graph` must not contain any test edge."""
    rng = np.random.default_rng(seed)
    folds = build_folds(graph, config, rng)
    sampler = partial(_sample_edge_fold, config, len(folds))
    parts = _process_folds(folds, sampler, compute_inputs, rng, progress)
    if not parts:
        raise InputError(
            "there is nothing to learn from: no positive link joins two nodes that had links before"
        )
    latest_fold_size = len(parts[0])
    examples = Examples.concatenate(parts)
    if has_distinct_times(graph):
        examples = _validate_on_latest_fold(examples, latest_fold_size, config, seed)
    else:
        examples = attrs.evolve(
            examples, validation=_select_validation_mask(examples, config, seed)
        )
    if not isinstance(graph, EncodedGraph):
        return examples

    rng = np.random.default_rng([seed, 4])
    folds = build_cold_start_folds(graph, config, rng)
    parts = _process_folds(
        folds, partial(_sample_cold_start_fold, config), compute_inputs, rng, progress
    )
    keys, validation = examples.keys, examples.validation
    parts.insert(0, examples)
    del examples  # to limit the peak memory
    examples = Examples.concatenate(parts)
    # A pair that also occurs in an edge fold stays on its side of the validation split.
    added_keys = examples.keys[len(keys) :]
    added_validation = _select_validation_mask(examples, config, seed)[len(keys) :]
    added_validation |= np.isin(added_keys, keys[validation])
    added_validation &= ~np.isin(added_keys, keys[~validation])
    return attrs.evolve(examples, validation=np.append(validation, added_validation))


def _process_folds(
    folds: Sequence[Callable[[], Fold]],
    sample_fold: _Sampler,
    compute_inputs: InputFunction,
    rng: np.random.Generator,
    progress: Progress,
) -> list[Examples]:
    """Return the examples of each usable fold, with none marked for validation yet."""
    finished_folds: list[int] = []
    fold_rngs = rng.spawn(len(folds))

    def process_fold(index: int) -> Examples | None:
        sample = sample_fold(folds[index](), fold_rngs[index])
        examples = None
        if sample is not None:
            examples = Examples(
                inputs=compute_inputs(sample.graph, sample.pairs),
                labels=sample.labels.astype(np.float32),
                offsets=sample.offsets.astype(np.float32),
                keys=sample.graph.kind.compute_keys(sample.pairs),
                validation=np.zeros(len(sample.pairs), np.bool_),
            )
        finished_folds.append(index)
        progress("Features", len(finished_folds), len(folds))
        return examples

    progress("Features", 0, len(folds))
    return [part for part in map_parallel(process_fold, range(len(folds))) if part is not None]


def _sample_edge_fold(
    config: SamplingConfig, fold_count: int, fold: Fold, rng: np.random.Generator
) -> _Sample | None:
    """Sample an edge fold, with synthetic negatives. Return None if it lacks either class."""
    if not (len(fold.held_out_edges) and fold.full_graph.kind.count_non_edges(fold.full_graph)):
        return None
    pairs, offsets = sample_labeled_pairs(
        fold.full_graph, fold.observed_graph, fold.held_out_edges, config, rng
    )
    # Each fold gets enough components for all folds together to have the same number.
    component_count = 4 * math.ceil(config.max_folds / fold_count)
    pair_count = (
        math.ceil(config.synthetic_ratio * len(fold.held_out_edges)) + config.min_synthetic_pairs
    )
    graph, synthetic_pairs = add_synthetic_components(
        fold.observed_graph, component_count, pair_count, rng
    )
    pairs = Pairs.concatenate([pairs, synthetic_pairs])
    offsets = np.append(offsets, np.full(len(synthetic_pairs), config.synthetic_logit_offset))
    return _Sample(graph, pairs, np.arange(len(pairs)) < len(fold.held_out_edges), offsets)


def _sample_cold_start_fold(
    config: SamplingConfig, fold: Fold, rng: np.random.Generator
) -> _Sample | None:
    """Sample a cold-start fold. Return None if it has no positive or no observed edge."""
    if not (len(fold.held_out_edges) and fold.observed_graph.edge_count):
        return None
    pairs, labels, offsets = sample_cold_start_pairs(
        fold.full_graph, fold.observed_graph, fold.held_out_edges, config, rng
    )
    return _Sample(fold.observed_graph, pairs, labels, offsets)


def _select_validation_mask(examples: Examples, config: SamplingConfig, seed: int) -> BoolArray:
    return select_validation_rows(
        examples.keys, examples.labels == 1, config.validation_fraction, seed
    )


def _validate_on_latest_fold(
    examples: Examples, latest_fold_size: int, config: SamplingConfig, seed: int
) -> Examples:
    """Validate on part of the first fold, and drop its positives from the overlapping others."""
    keys, is_latest = examples.keys, np.arange(len(examples)) < latest_fold_size
    validation = is_latest & (
        hash_to_unit_interval(keys, seed) < config.temporal_validation_fraction
    )
    rows = validation | ~np.isin(keys, keys[validation & (examples.labels == 1)])
    inputs = {name: examples.inputs.pop(name)[rows] for name in list(examples.inputs)}
    return Examples(
        inputs, examples.labels[rows], examples.offsets[rows], keys[rows], validation[rows]
    )
