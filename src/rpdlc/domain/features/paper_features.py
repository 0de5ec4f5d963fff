"""The paper's features (its Algorithm 1): each node's similarity to the highest-degree nodes."""

from collections.abc import Iterator, Sequence

import attrs
import numpy as np

from rpdlc.domain.compute.arrays import ArrayDict, Float32Array, NodeIndices
from rpdlc.domain.compute.parallel import split_into_slices
from rpdlc.domain.features.batching import BATCH_SIZE, AttributionGroup
from rpdlc.domain.graph.graph import Graph
from rpdlc.domain.graph.pairs import Pairs
from rpdlc.domain.similarity.catalog import parse_index

PAPER_INFLUENCE_COUNT = 10
"""The default number of influence nodes, which the paper calls δ."""


def build_profiles(
    graph: Graph, influence_nodes: NodeIndices, metrics: Sequence[str]
) -> Float32Array:
    """Return the similarity indices `metrics` as [node, metric, influence node].

    Each metric is z-scored over all nodes and influence nodes together.
    """
    pairs = Pairs.from_product(np.arange(graph.node_count), influence_nodes)
    profiles = np.empty((graph.node_count, len(metrics), len(influence_nodes)), np.float32)
    for row, metric in enumerate(metrics):
        measure = parse_index(metric).build_raw_measure(graph)
        values = measure(pairs).reshape(graph.node_count, len(influence_nodes))
        profiles[:, row] = (values - values.mean()) / (values.std() or 1)
    return profiles


@attrs.frozen(eq=False)
class PaperFeatureExtractor:
    """The paper's `FeatureExtractor`: a heat map is the source's profile above the target's."""

    graph: Graph
    influence_nodes: NodeIndices
    metrics: Sequence[str]
    node_rows: Float32Array
    """The result of `build_profiles`."""

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {"heat_map": (2 * self.node_rows.shape[1], self.node_rows.shape[2])}

    @property
    def attribution_groups(self) -> list[AttributionGroup]:
        return [
            AttributionGroup(
                f"{metric} with the influence nodes", "heat_map", np.s_[:, row :: len(self.metrics)]
            )
            for row, metric in enumerate(self.metrics)
        ]

    @property
    def row_labels(self) -> list[str]:
        titles = [parse_index(metric).title for metric in self.metrics]
        return [
            f"{title} with {placeholder}"
            for placeholder in ("{source}", "{target}")
            for title in titles
        ]

    def iterate_batches(self, pairs: Pairs) -> Iterator[tuple[slice, ArrayDict]]:
        for rows in split_into_slices(len(pairs), BATCH_SIZE):
            profiles = (self.node_rows[pairs.sources[rows]], self.node_rows[pairs.targets[rows]])
            yield rows, {"heat_map": np.concatenate(profiles, axis=1)}

    def compute_heat_map(self, pair: Pairs) -> tuple[list[int], Float32Array]:
        [(_, inputs)] = self.iterate_batches(pair)
        return self.influence_nodes.tolist(), inputs["heat_map"][0]
