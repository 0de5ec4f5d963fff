"""Training with a config other than the default, which keeps tests quick or forces a size rule."""

import attrs
import numpy as np

import rpdlc
from rpdlc import wiring
from rpdlc.domain.config import PipelineConfig, get_default_config
from rpdlc.domain.evaluation import metrics
from rpdlc.domain.features.extractor import select_feature_names
from rpdlc.domain.graph.statistics import compute_statistics
from rpdlc.domain.retrieval.retriever import Retriever
from rpdlc.domain.sampling.splits import hold_out_edges
from rpdlc.services.recipes.local import LocalRecipe
from rpdlc.services.train import fit_model, train


def build_local_recipe(**changes):
    """Return the default recipe with changed config fields. A dict changes a nested config."""

    def adjust_config(config):
        fields = {
            name: attrs.evolve(getattr(config, name), **value) if isinstance(value, dict) else value
            for name, value in changes.items()
        }
        return attrs.evolve(config, **fields)

    return LocalRecipe(adjust_config=adjust_config)


def train_recipe(graph, recipe, registry):
    """Register a version of `recipe`, and return it as loaded from the registry."""
    graph = graph if isinstance(graph, rpdlc.Graph) else rpdlc.load_graph(graph)
    manifest, _ = train(
        graph, recipe, 0, wiring.build_registry(registry), wiring.build_dependencies("cpu"), {}
    )
    return rpdlc.load_model(manifest.name, registry=registry)


def compute_held_out_auc(graph, recipe):
    split = hold_out_edges(graph, 0)
    predictor, _ = fit_model(split, recipe, 0, wiring.build_dependencies("cpu"))
    return metrics.compute_auc(split.labels, predictor.recommender.score_pairs(split.test_pairs))


def get_config(graph):
    return get_default_config(compute_statistics(graph))


def get_feature_names(graph):
    return select_feature_names(graph, get_config(graph))


def retrieve_candidates(context, sources, count):
    retriever = Retriever(context, PipelineConfig(budget=context.budget))
    return retriever.retrieve(sources, np.full(len(sources), count)).pairs
