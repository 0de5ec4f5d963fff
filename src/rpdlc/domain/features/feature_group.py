"""Groups of named features, and the batch of oriented pairs that they are computed for.

Stored versions list their features by name. The meaning and the log offset of a name therefore
never change, though new names may be added. Every name is a string literal in `groups/`.
"""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import attrs
import numpy as np

from rpdlc.domain.compute.arrays import Array, build_record_dtype
from rpdlc.domain.config import PipelineConfig
from rpdlc.domain.features.context import FeatureContext, ThreadWorkspace
from rpdlc.domain.graph.graph import Graph
from rpdlc.domain.graph.pairs import Pairs


@attrs.frozen(eq=False)
class PairBatch:
    """A batch of non-edges, oriented source→target, with everything that a group may read."""

    pairs: Pairs
    context: FeatureContext
    workspace: ThreadWorkspace
    _results: dict[object, Any] = attrs.field(factory=dict, init=False)

    def compute_once[T](self, function: Callable[[PairBatch], T]) -> T:
        """Return `function(self)`, memoized so that several groups can share it."""
        if function not in self._results:
            self._results[function] = function(self)
        result: T = self._results[function]
        return result


@attrs.frozen(eq=False)
class FeatureGroup:
    """A set of features that are computed together."""

    name: str
    input_name: str
    """The network input that holds the features: `summary` or `heat_map` for the second stage, or
    `pair` for the first stage."""
    features_by_title: Mapping[str, Mapping[str, float | None]]
    """Each feature's name and log offset, under the title that `explain` prints for it.

    The network reads log2(value + offset), so differences far below the offset vanish. With None,
    it reads the value itself.
    """
    compute: Callable[[PairBatch], Array]
    """Returns one float32 per feature, in order, for each pair or for each heat map column."""
    requirements: tuple[str, ...] = ()
    """The attributes that the graph must have: `arcs`, `weights`, `times` or `encoded`."""
    is_applicable: Callable[[Graph, PipelineConfig], bool] = lambda graph, config: True
    """Whether a new version should use the group, on a graph that meets `requirements`."""
    context_table: str = "csr"
    """The attribute path in `FeatureContext` that `compute` reads, for loading it in advance."""
    labels: Mapping[str, str] = attrs.Factory(dict)
    """The user-facing label of each heat map feature, as in `HeatMap.labels`."""

    def get_missing_requirements(self, graph: Graph) -> list[str]:
        """Return the entries of `requirements` that are absent or empty in `graph`."""
        arrays = {name: getattr(graph, name, None) for name in self.requirements}
        return [name for name, values in arrays.items() if values is None or not len(values)]

    def copy_for_first_stage(self, new_names: Mapping[str, str]) -> FeatureGroup:
        """Return a group with the same features for the input `pair`, renamed by `new_names`."""
        features_by_title = {
            title: {new_names[name]: offset for name, offset in features.items()}
            for title, features in self.features_by_title.items()
        }
        return attrs.evolve(
            self, name=f"pair {self.name}", input_name="pair", features_by_title=features_by_title
        )

    @cached_property
    def log_offsets(self) -> dict[str, float | None]:
        """The log offset of each feature, in the order in which `compute` returns them."""
        return {
            name: offset
            for features in self.features_by_title.values()
            for name, offset in features.items()
        }

    @cached_property
    def record_dtype(self) -> np.dtype[np.void]:
        """A record with a float32 field for each feature, which a kernel writes by name."""
        return build_record_dtype(*self.log_offsets)
