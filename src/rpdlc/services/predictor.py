"""A version's networks bound to a graph, and the pipeline stages that are built from the two."""

from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import Any

import attrs
import numpy as np

from rpdlc.domain.attributes.apply_encoding import apply_attribute_encoding
from rpdlc.domain.attributes.encoded_graph import get_encoded
from rpdlc.domain.attributes.storage import deserialize_graph
from rpdlc.domain.compute.arrays import Array, ArrayDict
from rpdlc.domain.compute.jit import start_numba
from rpdlc.domain.compute.parallel import run_in_background
from rpdlc.domain.config import PipelineConfig
from rpdlc.domain.errors import RegistryError
from rpdlc.domain.features.batching import FeatureExtractor
from rpdlc.domain.features.context import STRUCTURE_ONLY_TABLES, FeatureContext
from rpdlc.domain.formatting import describe_device
from rpdlc.domain.graph.graph import Graph
from rpdlc.domain.graph.random_sampling import hash_to_unit_interval
from rpdlc.domain.manifest.calibration_curve import Calibration
from rpdlc.domain.manifest.manifest import (
    ENCODING_FILE,
    FIRST_STAGE_FILE,
    GRAPH_FILE,
    NETWORK_FILE,
    PRE_RANKER_FILE,
    Manifest,
    ModelConfig,
)
from rpdlc.domain.manifest.upgrade import upgrade_manifest
from rpdlc.domain.ports import Dependencies, DeviceNetwork, Network
from rpdlc.domain.ranking.cascade import CascadeScorer, Thresholds
from rpdlc.domain.ranking.model_scorer import ModelScorer
from rpdlc.domain.ranking.pre_ranker import DistilledPreRanker, PreRanker, SourceSidePreRanker
from rpdlc.domain.ranking.recommender import Recommender
from rpdlc.domain.retrieval.path_candidates import RETRIEVAL_FEATURES
from rpdlc.domain.retrieval.retriever import Retriever, has_retrieval_features
from rpdlc.services.recipes.catalog import RECIPES
from rpdlc.services.recipes.local import build_first_stage_extractor

_EDGE_FOLD_COUNT = 10
"""With `hide_links`, each edge is scored on the graph without its fold."""
_MAX_EDGES_TO_CACHE_ALL_FOLDS = 2**20


@attrs.frozen(eq=False, repr=False)
class Predictor:
    """Lazily builds a version's pipeline stages on one graph. It is thread-safe."""

    model_config: ModelConfig
    networks: Mapping[str, bytes]
    """The version's ONNX files and any attribute encoding, by file name."""
    graph: Graph
    dependencies: Dependencies
    _open_networks: dict[bytes, DeviceNetwork] = attrs.Factory(dict)
    """By ONNX file content. Predictors that derive from this one share the dict."""
    _context: FeatureContext | None = None
    """Overrides the default `context`, whose tables are cached on disk."""
    _fold_predictors: dict[int, Predictor | None] = attrs.field(factory=dict, init=False)
    """The cache of `remove_fold`. None marks a fold that was requested but not retained."""

    @classmethod
    def from_manifest(
        cls,
        manifest: Manifest,
        read_file: Callable[[str], bytes],
        dependencies: Dependencies,
        graph: Graph | None = None,
    ) -> Predictor:
        """Load a version on `graph`, or on its stored graph if that is None.

        `read_file` returns the content of one of the version's files by name. With a `graph`, the
        stored one is read only for its attributes. Raises `RegistryError` if it cannot be parsed.
        """
        base_graph = graph
        if base_graph is None or ENCODING_FILE in manifest.files:
            try:
                with run_in_background(start_numba):
                    base_graph = deserialize_graph(read_file(GRAPH_FILE))
                    # Compute the cache key of its tables while numba starts.
                    _ = base_graph.structure_digest
            except (ValueError, KeyError) as error:
                message = f"{manifest.name}: {GRAPH_FILE} holds no graph: {error}"
                raise RegistryError(message) from error
        networks = {name: read_file(name) for name in manifest.files if name != GRAPH_FILE}
        model_config = upgrade_manifest(manifest).model_config
        return cls(model_config, networks, base_graph, dependencies).with_graph(graph or base_graph)

    def with_graph(self, graph: Graph) -> Predictor:
        """Return a predictor on `graph`. Attributes that it lacks come from `self.graph`."""
        graph = apply_attribute_encoding(self.networks.get(ENCODING_FILE), graph, self.graph)
        return Predictor(
            self.model_config, self.networks, graph, self.dependencies, self._open_networks
        )

    def with_uncached_graph(self, graph: Graph) -> Predictor:
        """Return a predictor on a single-use `graph`, whose tables bypass the disk cache."""
        predictor = self.with_graph(graph)
        return attrs.evolve(predictor, context=FeatureContext(predictor.graph, self.context.budget))

    def remove_edge(self, source: int, target: int) -> Predictor:
        """Return a predictor on the graph without one edge. Tables are updated, not rebuilt."""
        context = self.context.remove_edge(source, target)
        return attrs.evolve(self.with_graph(context.graph), context=context)

    @cached_property
    def edge_folds(self) -> Array:
        """The fold of each of `graph.edges`. It is a hash, so it depends only on the graph."""
        hashes = hash_to_unit_interval(self.graph.edges.pack(), seed=0)
        return (hashes * _EDGE_FOLD_COUNT).astype(np.int8)

    def remove_fold(self, fold: int) -> Predictor:
        """Return a predictor on the graph without the edges of `fold`, and cache it.

        All folds of a large graph take much memory, so each is cached only on its second request.
        """
        predictor = self._fold_predictors.get(fold)
        if predictor is None:
            predictor = self.with_graph(self.graph.remove_edges(self.edge_folds == fold))
        is_small = self.graph.edge_count <= _MAX_EDGES_TO_CACHE_ALL_FOLDS
        should_cache = is_small or fold in self._fold_predictors
        self._fold_predictors[fold] = predictor if should_cache else None
        return predictor

    @cached_property
    def config(self) -> PipelineConfig:
        """The pipeline config that the version stores."""
        return PipelineConfig.from_settings(self.model_config.settings)

    @cached_property
    def context(self) -> FeatureContext:
        """The graph's derived tables, which all stages share."""
        if self._context is not None:
            return self._context
        load_table = partial(_load_or_compute_table, self.dependencies, self.graph)
        return FeatureContext(self.graph, self.config.budget, load_table)

    @cached_property
    def extractor(self) -> FeatureExtractor:
        """The extractor of the main network's inputs."""
        name = self.model_config.recipe
        if name not in RECIPES:
            raise RegistryError(f"the recipe {name!r} is from a newer rpdlc: upgrade rpdlc")
        return RECIPES[name].build_extractor(self.model_config, self.context, self.dependencies)

    @cached_property
    def retriever(self) -> Retriever:
        """The candidate generation stage."""
        return Retriever(self.context, self.config)

    @cached_property
    def ranker(self) -> ModelScorer:
        """The ranking stage: a cascade if the version has a first-stage network."""
        network = self._open_network(NETWORK_FILE)
        if FIRST_STAGE_FILE not in self.networks:
            return ModelScorer(self.extractor, network)
        return CascadeScorer(
            self.extractor,
            network,
            self.context,
            build_first_stage_extractor(self.context, self.model_config),
            self._open_network(FIRST_STAGE_FILE),
            Thresholds(self.config.first_threshold, self.config.second_threshold),
        )

    @cached_property
    def recommender(self) -> Recommender:
        """The full pipeline: retrieval, pre-ranking and ranking."""
        return Recommender(self.retriever, self._build_pre_ranker(), self.ranker)

    def describe_device(self) -> str:
        """Return a description of the device on which the open networks run."""
        networks = list(self._open_networks.values())
        if any(network.device == "cuda" for network in networks):
            return describe_device("cuda")
        return describe_device("cpu", networks[0].gpu_skipped_because if networks else "")

    def _build_pre_ranker(self) -> PreRanker[Any]:
        """Return the distilled pre-ranker if its features and its training graph's size match."""
        settings = self.model_config.settings.get("pre_ranker", {})
        config = self.config.pre_ranking
        has_same_features = settings.get("inputs") == list(RETRIEVAL_FEATURES)
        if has_same_features and has_retrieval_features(self.graph):
            size_ratio = self.graph.edge_count / settings["links"]
            if 1 / config.max_size_ratio <= size_ratio <= config.max_size_ratio:
                return DistilledPreRanker(self.ranker, self._open_network(PRE_RANKER_FILE), config)
        return SourceSidePreRanker(self.ranker, self.config.retrieval)

    def _open_network(self, file_name: str) -> Network:
        content = self.networks[file_name]
        if content not in self._open_networks:
            self._open_networks[content] = self.dependencies.open_network(content)
        return self._open_networks[content]


def _load_or_compute_table(
    dependencies: Dependencies, graph: Graph, name: str, compute_table: Callable[[], ArrayDict]
) -> ArrayDict:
    """Return the table `name` of `graph` from the disk cache, and compute it on a miss.

    With its first two arguments bound, this is a `TableLoader`. As a method of `Predictor` it would
    form a reference cycle, and so keep large tables alive after their predictor.
    """

    def compute_with_progress() -> ArrayDict:
        dependencies.progress("Graph tables", 0, 0)
        return compute_table()

    key = {"derived": name, "graph": graph.structure_digest}
    if name not in STRUCTURE_ONLY_TABLES:
        encoded = get_encoded(graph)
        key |= {"all": graph.fingerprint, "encoded": encoded.digest if encoded else ""}
    return dependencies.cache.load_or_compute_tables(key, compute_with_progress)


@attrs.frozen(eq=False)
class EvaluatedVersion:
    """A registered version under evaluation."""

    name: str
    predictor: Predictor
    calibration: Calibration
    stored_graph: Graph
    """The version's stored graph, whose edges must not be test edges."""
