"""The paper's recipe, which uses the same highest-degree influence nodes for every pair."""

from typing import ClassVar

import attrs
import numpy as np

from rpdlc.domain.compute.arrays import ArrayDict, find_first_true
from rpdlc.domain.compute.columns import build_text_column
from rpdlc.domain.config import (
    PAPER_NETWORK,
    NetworkConfig,
    PipelineConfig,
    SamplingConfig,
    get_default_budget,
)
from rpdlc.domain.errors import InputError, require_within_limit
from rpdlc.domain.features.batching import FeatureExtractor, extract_oriented
from rpdlc.domain.features.context import FeatureContext
from rpdlc.domain.features.paper_features import (
    PAPER_INFLUENCE_COUNT,
    PaperFeatureExtractor,
    build_profiles,
)
from rpdlc.domain.graph import random_sampling
from rpdlc.domain.graph.distances import sample_nearby_non_edges
from rpdlc.domain.graph.graph import Graph
from rpdlc.domain.graph.ids import UNKNOWN
from rpdlc.domain.graph.pairs import Pairs, concatenate_with_labels
from rpdlc.domain.manifest.manifest import ModelConfig
from rpdlc.domain.ports import Dependencies, TrainingResult
from rpdlc.domain.sampling.examples import Examples, select_validation_rows
from rpdlc.domain.similarity.catalog import INDICES, parse_index
from rpdlc.domain.similarity.formulas import PAPER_METRICS

PAPER_EXAMPLE_COUNT = 200_000
"""The most examples of each class: about what 3,000 batches of 128 can draw."""
_MAX_PROFILE_VALUES = 200_000_000
_MAX_HEAT_MAP_CELLS = 2_000


@attrs.frozen
class PaperRecipe:
    """The published `Recipe`. A training edge stays in the graph from which its features come.

    Attributes
    ----------
    influence : int
        The number of influence nodes, which are the nodes of highest degree.
    max_distance : int or None
        The greatest distance between the endpoints of a negative sample.
    metrics : tuple of str
        The similarity indices between a node and each influence node, which form its profile.
    network : NetworkConfig
        The architecture and the optimizer's schedule.
    """

    name: ClassVar[str] = "paper"
    options: ClassVar[tuple[str, ...]] = ("influence", "max_distance", "metrics")
    reads_attributes: ClassVar[bool] = False

    influence: int = PAPER_INFLUENCE_COUNT
    max_distance: int | None = None
    metrics: tuple[str, ...] = PAPER_METRICS
    network: NetworkConfig = PAPER_NETWORK

    def __attrs_post_init__(self) -> None:
        if self.influence < 1:
            raise InputError(f"`influence` must be 1 or more, not {self.influence}")
        if self.max_distance is not None and self.max_distance < 2:
            raise InputError(f"`max_distance` must be 2 or more, not {self.max_distance}")
        choices = [name for name, index in INDICES.items() if index.family == "neighbours"]
        for metric in self.metrics:
            if parse_index(metric).name not in choices:
                raise InputError(
                    f"the paper's recipe takes neighbour indices ({', '.join(choices)}), "
                    f"not {metric!r}"
                )
        cell_count = 2 * len(self.metrics) * self.influence
        require_within_limit(
            cell_count, _MAX_HEAT_MAP_CELLS, "cells in a heat map", "; lower `influence`"
        )

    def build_model_config(self, graph: Graph) -> ModelConfig:
        """Return the heat map's row names, and settings that hold the influence nodes' ids."""
        require_within_limit(self.influence, graph.node_count, "`influence`", ", the graph's nodes")
        value_count = graph.node_count * self.influence * len(self.metrics)
        require_within_limit(value_count, _MAX_PROFILE_VALUES, "nodes × `influence` × metrics")
        row_names = tuple(
            f"{metric}_of_{endpoint}"
            for endpoint in ("source", "target")
            for metric in self.metrics
        )
        config = PipelineConfig(budget=get_default_budget(graph.node_count), network=self.network)
        pipeline_settings = config.to_settings()
        settings = {
            **{key: pipeline_settings[key] for key in ("work", "network", "retrieval")},
            "influence": [graph.ids[node] for node in graph.nodes_by_degree[: self.influence]],
            "metrics": list(self.metrics),
            "max_distance": self.max_distance,
        }
        return ModelConfig(self.name, {"heat_map": row_names}, settings)

    @staticmethod
    def build_extractor(
        model_config: ModelConfig, context: FeatureContext, dependencies: Dependencies
    ) -> PaperFeatureExtractor:
        """Return the extractor of heat maps. Raises `InputError` if an influence node is absent."""
        return _build_paper_extractor(model_config, context.graph, dependencies)

    def build_examples(
        self, model_config: ModelConfig, graph: Graph, seed: int, dependencies: Dependencies
    ) -> Examples:
        """Return positive edges in both orientations, and non-edges within `max_distance`."""
        rng = np.random.default_rng(seed)
        positive_rows = np.flatnonzero(~graph.is_negative)
        edges = graph.edges[random_sampling.subsample(PAPER_EXAMPLE_COUNT // 2, positive_rows, rng)]
        non_edges = sample_nearby_non_edges(graph, self.max_distance, PAPER_EXAMPLE_COUNT, rng)
        if not len(non_edges):
            raise InputError(
                "no unlinked pair is joined by a path within `max_distance`: use `recipe='local'`"
            )
        extractor = _build_paper_extractor(model_config, graph, dependencies)
        return build_oriented_examples(extractor, edges.add_flipped(), non_edges, seed)

    def train(
        self,
        model_config: ModelConfig,
        examples: Examples,
        graph: Graph,
        seed: int,
        dependencies: Dependencies,
    ) -> tuple[TrainingResult, dict[str, bytes]]:
        """Train the paper's network, which is the version's only one."""
        trainer = dependencies.build_trainer()
        [result] = trainer.fit([(self.network, examples)], seed, dependencies.progress)
        return result, {}


def build_oriented_examples(
    extractor: FeatureExtractor, edges: Pairs, non_edges: Pairs, seed: int
) -> Examples:
    """Return examples of one orientation each, as in the paper.

    The logit offset, log(len(edges) / len(non_edges)), corrects for the class imbalance.
    """
    pairs, labels = concatenate_with_labels(edges, non_edges)
    keys = extractor.graph.kind.compute_keys(pairs)
    return Examples(
        {name: values[:, None] for name, values in extract_oriented(extractor, pairs).items()},
        labels.astype(np.float32),
        np.full(len(pairs), np.log(len(edges) / len(non_edges)), np.float32),
        keys,
        select_validation_rows(keys, labels, SamplingConfig().validation_fraction, seed),
    )


def _build_paper_extractor(
    model_config: ModelConfig, graph: Graph, dependencies: Dependencies
) -> PaperFeatureExtractor:
    """Return the extractor on `graph`, with the node profiles from the cache if it holds them."""
    influence_ids = model_config.settings["influence"]
    metrics = model_config.settings["metrics"]
    influence_nodes = graph.ids.find(build_text_column(influence_ids))
    missing_index = find_first_true(influence_nodes == UNKNOWN)
    if missing_index is not None:
        raise InputError(
            f"this model needs the influence node {influence_ids[missing_index]!r}, which the "
            "graph lacks: train on this graph"
        )

    def compute_profiles() -> ArrayDict:
        profiles = build_profiles(graph, influence_nodes, metrics).swapaxes(1, 2)
        return {"node": np.arange(graph.node_count, dtype=np.int32), "profiles": profiles}

    cache_key = {"profiles": metrics, "influence": influence_ids, "graph": graph.structure_digest}
    arrays = dependencies.cache.load_or_compute_features(
        cache_key, {"profiles": metrics}, graph.ids, compute_profiles
    )
    profiles = arrays["profiles"].swapaxes(1, 2).copy()
    return PaperFeatureExtractor(graph, influence_nodes, metrics, profiles)
