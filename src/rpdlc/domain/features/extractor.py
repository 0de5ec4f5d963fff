"""The default recipe's feature extractor, which assembles inputs from the feature groups."""

from collections.abc import Iterator, Mapping, Sequence
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from rpdlc.domain.compute.arrays import Array, ArrayDict, Float32Array
from rpdlc.domain.compute.jit import kernel
from rpdlc.domain.compute.parallel import split_into_slices
from rpdlc.domain.config import PipelineConfig
from rpdlc.domain.errors import InputError, RegistryError
from rpdlc.domain.features.batching import BATCH_SIZE, AttributionGroup
from rpdlc.domain.features.context import FeatureContext
from rpdlc.domain.features.feature_group import FeatureGroup, PairBatch
from rpdlc.domain.features.groups.attributes import ATTRIBUTE_GROUPS
from rpdlc.domain.features.groups.direction import (
    COLUMN_DIRECTION_GROUP,
    DIRECTED_STRUCTURE_GROUP,
    DIRECTION_GROUP,
    PAIR_DIRECTION_GROUP,
)
from rpdlc.domain.features.groups.edge_attributes import TIME_GROUPS, WEIGHT_GROUPS
from rpdlc.domain.features.groups.endpoints import ENDPOINT_GROUP
from rpdlc.domain.features.groups.influence import INFLUENCE_GROUP
from rpdlc.domain.features.groups.landmarks import LANDMARK_GROUP, PAIR_LANDMARK_GROUP
from rpdlc.domain.features.groups.low_rank import LOW_RANK_GROUP
from rpdlc.domain.features.groups.pair import PAIR_GROUP
from rpdlc.domain.features.groups.sides import PAIR_SIDE_GROUP, SIDE_GROUP
from rpdlc.domain.features.groups.structure import (
    HEAT_MAP_COLUMN_COUNT,
    NO_NODE,
    STRUCTURE_GROUP,
    scan_targets,
)
from rpdlc.domain.features.scaling import apply_log_scale, clip_in_place, tile_values
from rpdlc.domain.graph.graph import Graph
from rpdlc.domain.graph.pairs import Pairs

FEATURE_GROUPS = (
    INFLUENCE_GROUP,
    STRUCTURE_GROUP,
    ENDPOINT_GROUP,
    PAIR_GROUP,
    COLUMN_DIRECTION_GROUP,
    DIRECTION_GROUP,
    PAIR_DIRECTION_GROUP,
    DIRECTED_STRUCTURE_GROUP,
    SIDE_GROUP,
    PAIR_SIDE_GROUP,
    LOW_RANK_GROUP,
    LANDMARK_GROUP,
    PAIR_LANDMARK_GROUP,
    *TIME_GROUPS,
    *WEIGHT_GROUPS,
    *ATTRIBUTE_GROUPS,
)
"""Every feature group, in the order in which a new version lists its features."""
_MISSING_REQUIREMENT_HINTS = {
    "times": "name their column with `time`",
    "weights": "name their column with `weight`, or train with `weight=False`",
}
_RA_BLENDING_INTERVAL = np.float32(2)
"""The excess of log2(RA) over its training maximum at which a pair's features are replaced."""

FeatureRanges = Mapping[str, Sequence[float]]
"""For each feature: its training minimum and maximum, and its mean over the highest-RA pairs."""


class _InputRanges(NamedTuple):
    """The `FeatureRanges` of one input, each repeated by `tile_values`."""

    minimums: Float32Array
    maximums: Float32Array
    high_ra_means: Float32Array


def select_feature_names(graph: Graph, config: PipelineConfig) -> dict[str, tuple[str, ...]]:
    """Return the feature names of each input, from the groups that apply to `graph`."""
    names: dict[str, tuple[str, ...]] = {}
    for group in FEATURE_GROUPS:
        if not group.get_missing_requirements(graph) and group.is_applicable(graph, config):
            names[group.input_name] = (*names.get(group.input_name, ()), *group.log_offsets)
    return names


class LocalFeatureExtractor:
    """Computes named features on one graph. A group runs only if it has a requested feature."""

    node_rows = None

    def __init__(
        self,
        context: FeatureContext,
        names: Mapping[str, Sequence[str]],
        ranges: FeatureRanges | None = None,
        raw: bool = False,
    ) -> None:
        """Prepare to compute `names`, which maps each input to its feature names, in order.

        With `ranges`, features are clipped to their training ranges. With `raw`, they are not
        log-scaled. Raises `RegistryError` for an unknown name, and `InputError` if the graph lacks
        data that a feature requires.
        """
        self.graph = context.graph
        self._context = context
        self._selections = _select_groups(names)
        for selection in self._selections:
            _check_requirements(selection.group, self.graph)
            # Compute the table now, so that the worker threads do not each compute it.
            attrgetter(selection.group.context_table)(context)

        self.shapes: dict[str, tuple[int, ...]] = {
            input_name: (len(feature_names),) for input_name, feature_names in names.items()
        }
        if "heat_map" in names:
            self.shapes["heat_map"] = (HEAT_MAP_COLUMN_COUNT, len(names["heat_map"]))
        self.attribution_groups = [
            group for selection in self._selections for group in selection.attribution_groups
        ]
        self.row_labels = _get_row_labels(names.get("heat_map", ()))
        self._log_offsets = {} if raw else _tile_log_offsets(names)
        self._ranges = _tile_ranges(names, ranges) if ranges else {}
        self._ra_columns = [
            (input_name, feature_names.index(name))
            for input_name, feature_names in names.items()
            for name in ("ra", "pair_ra")
            if name in feature_names
        ]

    def iterate_batches(self, pairs: Pairs) -> Iterator[tuple[slice, ArrayDict]]:
        for rows, batch in self._split_into_batches(pairs):
            yield rows, self._compute_inputs(batch)

    def compute_heat_map(self, pair: Pairs) -> tuple[list[int], Float32Array]:
        # The comprehension finishes each batch while its workspace is still borrowed.
        [(nodes, values)] = [
            (
                batch.compute_once(scan_targets).columns[0]["node"],
                self._compute_inputs(batch)["heat_map"][0],
            )
            for _, batch in self._split_into_batches(pair)
        ]
        is_present = nodes != NO_NODE
        return nodes[is_present].tolist(), values[is_present].T

    def _split_into_batches(self, pairs: Pairs) -> Iterator[tuple[slice, PairBatch]]:
        batch_size = BATCH_SIZE if "heat_map" in self.shapes else 2 * BATCH_SIZE
        with self._context.borrow_workspace() as workspace:
            for rows in split_into_slices(len(pairs), batch_size):
                yield rows, PairBatch(pairs[rows], self._context, workspace)

    def _compute_inputs(self, batch: PairBatch) -> ArrayDict:
        inputs: ArrayDict = {}
        for selection in self._selections:
            group = selection.group
            input_name = group.input_name
            values = group.compute(batch).view(np.float32).reshape(-1, len(group.log_offsets))
            shape = (len(batch.pairs), *self.shapes[input_name])
            if selection.is_entire_input:
                inputs[input_name] = values.reshape(shape)
                continue
            if input_name not in inputs:
                inputs[input_name] = np.empty(shape, np.float32)
            output = inputs[input_name].reshape(-1, shape[-1])
            _copy_columns(values, selection.group_columns, selection.input_columns, output)
        for input_name, log_offsets in self._log_offsets.items():
            apply_log_scale(inputs[input_name].reshape(-1), log_offsets)
        if self._ranges:
            self._clip_to_training_ranges(inputs)
        return inputs

    def _clip_to_training_ranges(self, inputs: ArrayDict) -> None:
        """Clip `inputs` in place, and blend pairs of out-of-range RA toward the high-RA means.

        Clipping alone would give such a pair a combination of features that never occurs in
        training, and so an arbitrary score.
        """
        ra_excess = np.zeros(0, np.float32)
        for input_name, column in self._ra_columns:
            max_ra = self._ranges[input_name].maximums[column]
            ra_excess = (inputs[input_name][:, column] - max_ra) / _RA_BLENDING_INTERVAL
        rows = np.flatnonzero(ra_excess > 0)
        for input_name, (minimums, maximums, high_ra_means) in self._ranges.items():
            values = inputs[input_name]
            clip_in_place(values.reshape(-1), minimums, maximums)
            if len(rows):
                weights = np.minimum(ra_excess[rows], 1).reshape(-1, *[1] * (values.ndim - 1))
                values[rows] += weights * (high_ra_means[: values.shape[-1]] - values[rows])


class _GroupSelection:
    """The requested features of one group, with their columns in its records and in its input."""

    def __init__(self, group: FeatureGroup, requested_names: Sequence[str]) -> None:
        group_names = [*group.log_offsets]
        input_column_of = {
            name: column for column, name in enumerate(requested_names) if name in group.log_offsets
        }
        self.group = group
        self.group_columns = np.array([*map(group_names.index, input_column_of)], np.uint64)
        self.input_columns = np.array([*input_column_of.values()], np.uint64)
        self.is_entire_input = [*requested_names] == group_names
        self.attribution_groups: list[AttributionGroup] = []
        for title, names in group.features_by_title.items():
            columns = [input_column_of[name] for name in names if name in input_column_of]
            if columns:
                self.attribution_groups.append(
                    AttributionGroup(title, group.input_name, (..., columns))
                )


def _select_groups(names: Mapping[str, Sequence[str]]) -> list[_GroupSelection]:
    """Return a selection for each group that has one of `names`, which must all be known."""
    known = {(group.input_name, name) for group in FEATURE_GROUPS for name in group.log_offsets}
    for input_name, feature_names in names.items():
        for name in feature_names:
            if (input_name, name) not in known:
                raise RegistryError(
                    f"this version reads {name!r}, which only a newer rpdlc has: upgrade rpdlc"
                )
    selections = [
        _GroupSelection(group, names.get(group.input_name, ())) for group in FEATURE_GROUPS
    ]
    return [selection for selection in selections if len(selection.input_columns)]


def _check_requirements(group: FeatureGroup, graph: Graph) -> None:
    if missing := group.get_missing_requirements(graph):
        hint = _MISSING_REQUIREMENT_HINTS.get(missing[0], "use another graph")
        raise InputError(f"this version reads {missing[0]}, and the graph has none: {hint}")


def _get_row_labels(heat_map_names: Sequence[str]) -> list[str]:
    labels = {name: label for group in FEATURE_GROUPS for name, label in group.labels.items()}
    return [labels.get(name, name.replace("_", " ")) for name in heat_map_names]


def _tile_log_offsets(names: Mapping[str, Sequence[str]]) -> dict[str, Float32Array]:
    """Return the argument of `apply_log_scale` for each input that has a log-scaled feature."""
    log_offset_of = {
        (group.input_name, name): offset or 0
        for group in FEATURE_GROUPS
        for name, offset in group.log_offsets.items()
    }
    tiled_offsets = {}
    for input_name, feature_names in names.items():
        offsets = [log_offset_of[input_name, name] for name in feature_names]
        if any(offsets):
            tiled_offsets[input_name] = tile_values(offsets)
    return tiled_offsets


def _tile_ranges(
    names: Mapping[str, Sequence[str]], ranges: FeatureRanges
) -> dict[str, _InputRanges]:
    tiled_ranges = {}
    for input_name, feature_names in names.items():
        columns = zip(*(ranges[name] for name in feature_names), strict=True)
        tiled_ranges[input_name] = _InputRanges(*map(tile_values, columns))
    return tiled_ranges


@kernel
def _copy_columns(values: Array, columns: Array, output_columns: Array, output: Array) -> None:
    """Set `output[:, output_columns] = values[:, columns]`."""
    for row in range(len(values)):
        for index in range(len(columns)):
            output[row, output_columns[index]] = values[row, columns[index]]
