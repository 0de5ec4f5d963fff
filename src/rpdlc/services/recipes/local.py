"""The default recipe: per-pair influence nodes, and examples from folds of held-out edges."""

from collections.abc import Callable
from typing import ClassVar

import attrs
import numpy as np

from rpdlc.domain.attributes.encoded_graph import EncodedGraph, attach_encoded
from rpdlc.domain.compute.arrays import ArrayDict, BoolArray
from rpdlc.domain.config import PipelineConfig, get_default_config
from rpdlc.domain.features.batching import (
    FeatureExtractor,
    extract_both_orientations,
    extract_oriented,
)
from rpdlc.domain.features.context import FeatureContext
from rpdlc.domain.features.extractor import LocalFeatureExtractor, select_feature_names
from rpdlc.domain.graph.attribute_columns import infer_column_type
from rpdlc.domain.graph.graph import Graph
from rpdlc.domain.graph.pairs import Pairs
from rpdlc.domain.graph.statistics import compute_statistics
from rpdlc.domain.manifest.manifest import FIRST_STAGE_FILE, ModelConfig
from rpdlc.domain.ports import Dependencies, TrainingResult
from rpdlc.domain.ranking.cascade import build_unblended_input
from rpdlc.domain.sampling.example_builder import build_examples
from rpdlc.domain.sampling.examples import Examples
from rpdlc.domain.sampling.false_negatives import compute_false_negative_offsets
from rpdlc.domain.sampling.feature_ranges import clip_synthetic_features, compute_feature_ranges


@attrs.frozen
class LocalRecipe:
    """The default `Recipe`, which trains a two-stage cascade.

    Attributes
    ----------
    excluded_features : frozenset of str
        Features to leave out, for an ablation.
    adjust_config : callable
        Maps the graph's default config to the one to use.
    """

    name: ClassVar[str] = "local"
    options: ClassVar[tuple[str, ...]] = ()
    reads_attributes: ClassVar[bool] = True

    excluded_features: frozenset[str] = frozenset()
    adjust_config: Callable[[PipelineConfig], PipelineConfig] = lambda config: config

    def build_model_config(self, graph: Graph) -> ModelConfig:
        """Return the features that apply to `graph`, and the config for its statistics."""
        config = self.adjust_config(get_default_config(compute_statistics(graph)))
        features = {
            input_name: tuple(name for name in names if name not in self.excluded_features)
            for input_name, names in select_feature_names(graph, config).items()
        }
        settings = config.to_settings()
        if isinstance(graph, EncodedGraph):
            settings["attributes"] = {
                name: str(infer_column_type(column)) for name, column in graph.attributes.items()
            }
        return ModelConfig(self.name, features, settings)

    @staticmethod
    def build_extractor(
        model_config: ModelConfig, context: FeatureContext, dependencies: Dependencies
    ) -> FeatureExtractor:
        """Return the extractor of the second stage's inputs."""
        return _build_second_stage_extractor(context, model_config)

    def build_examples(
        self, model_config: ModelConfig, graph: Graph, seed: int, dependencies: Dependencies
    ) -> Examples:
        """Return examples with the inputs of both stages, from the cache if it holds them."""
        config = PipelineConfig.from_settings(model_config.settings)

        def compute_inputs(fold_graph: Graph, pairs: Pairs) -> ArrayDict:
            if isinstance(graph, EncodedGraph):
                # A fold may have synthetic components, whose nodes need rows too.
                fold_graph = attach_encoded(fold_graph, graph.encoded.pad_to(fold_graph.node_count))
            context = FeatureContext(fold_graph, config.budget)
            second_stage = _build_second_stage_extractor(context, model_config)
            first_stage = build_first_stage_extractor(context, model_config)
            pair_input = extract_oriented(first_stage, context.order_by_degree(pairs))["pair"]
            inputs = extract_both_orientations(second_stage, pairs, float16_input="heat_map")
            return inputs | {"pair": pair_input[:, None]}

        def compute_examples() -> ArrayDict:
            examples = build_examples(
                graph, compute_inputs, config.sampling, seed, dependencies.progress
            )
            is_synthetic = _get_synthetic_mask(examples, graph)
            clip_synthetic_features(examples.inputs, model_config.features, is_synthetic)
            return examples.to_arrays()

        cache_key = {
            "examples": [model_config.features, config.budget, attrs.asdict(config.sampling)],
            "graph": graph.fingerprint,
            "seed": seed,
        }
        arrays = dependencies.cache.load_or_compute_features(
            cache_key, model_config.features, graph.ids, compute_examples
        )
        return Examples.from_arrays(arrays)

    def train(
        self,
        model_config: ModelConfig,
        examples: Examples,
        graph: Graph,
        seed: int,
        dependencies: Dependencies,
    ) -> tuple[TrainingResult, dict[str, bytes]]:
        """Train both stages of the cascade, concurrently and on the same examples."""
        config = PipelineConfig.from_settings(model_config.settings)
        inputs = dict(examples.inputs)
        false_negative_offsets = compute_false_negative_offsets(
            inputs["summary"][:, 0],
            model_config.features["summary"],
            examples.labels == 1,
            config.sampling.false_negative_slope,
        )
        examples = attrs.evolve(examples, offsets=examples.offsets + false_negative_offsets)
        is_synthetic = _get_synthetic_mask(examples, graph)
        ranges = compute_feature_ranges(inputs, model_config.features, is_synthetic)
        first_stage_examples = attrs.evolve(examples, inputs={"pair": inputs.pop("pair")})
        # The second stage's ONNX input `screen` carries the first stage's logit and blend weight.
        inputs["screen"] = build_unblended_input(2 * len(examples)).reshape(len(examples), 2, -1)
        tasks = [
            (config.network, attrs.evolve(examples, inputs=inputs)),
            (config.first_stage_network, first_stage_examples),
        ]
        trainer = dependencies.build_trainer()
        second_stage, first_stage = trainer.fit(tasks, seed, dependencies.progress)
        result = attrs.evolve(second_stage, settings={**second_stage.settings, "ranges": ranges})
        return result, {FIRST_STAGE_FILE: first_stage.network}


def build_first_stage_extractor(
    context: FeatureContext, model_config: ModelConfig
) -> FeatureExtractor:
    """Return the extractor of the input `pair`, which the cascade's first stage reads."""
    names_by_input = {"pair": model_config.features["pair"]}
    return LocalFeatureExtractor(context, names_by_input, model_config.settings.get("ranges"))


def _build_second_stage_extractor(
    context: FeatureContext, model_config: ModelConfig
) -> FeatureExtractor:
    names_by_input = {
        input_name: names
        for input_name, names in model_config.features.items()
        if input_name != "pair"
    }
    return LocalFeatureExtractor(context, names_by_input, model_config.settings.get("ranges"))


def _get_synthetic_mask(examples: Examples, graph: Graph) -> BoolArray:
    """Return which examples have an endpoint in a synthetic component."""
    pairs = Pairs.unpack(examples.keys)
    return np.greater_equal(
        np.maximum(pairs.sources, pairs.targets), graph.node_count, dtype=np.bool_
    )
