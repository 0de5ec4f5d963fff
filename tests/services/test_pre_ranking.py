"""Retrieval features, and recommendation with a distilled pre-ranker."""

import attrs
import networkx as nx
import numpy as np
import pytest

import rpdlc
from rpdlc.adapters.onnx.runtime import open_network
from rpdlc.domain.config import PipelineConfig, get_default_budget
from rpdlc.domain.features.context import FeatureContext
from rpdlc.domain.ranking.pre_ranker import DistilledPreRanker
from rpdlc.domain.retrieval.path_candidates import RETRIEVAL_FEATURES
from rpdlc.domain.retrieval.retriever import Retriever
from tests.graphs import invert_log_scale, to_tuples
from tests.training import build_local_recipe, train_recipe

POWER_LAW_GRAPH = nx.powerlaw_cluster_graph(2500, 2, 0.6, seed=0)


@pytest.fixture(scope="module")
def pre_ranked_model(tmp_path_factory):
    """A version with a distilled pre-ranker, which by default only a large graph gets."""
    recipe = build_local_recipe(pre_ranking={"is_enabled": True})
    return train_recipe(POWER_LAW_GRAPH, recipe, tmp_path_factory.mktemp("pre_ranked"))


def uses_distilled_pre_ranker(model):
    return isinstance(model._predictor.recommender.pre_ranker, DistilledPreRanker)


def override_settings(model, **settings):
    manifest = attrs.evolve(model.manifest, settings={**model.manifest.settings, **settings})
    return rpdlc.Model.from_files(manifest, model.files())


def test_retrieval_features_match_networkx():
    reference = nx.convert_node_labels_to_integers(nx.karate_club_graph())
    graph = rpdlc.load_graph(list(reference.edges))
    context = FeatureContext(graph, get_default_budget(34))
    retriever = Retriever(context, PipelineConfig(budget=context.budget))
    pairs, log_features = retriever.retrieve_with_features(graph.linked_nodes, np.full(34, 200))
    features = invert_log_scale(log_features.T, RETRIEVAL_FEATURES, RETRIEVAL_FEATURES)
    id_pairs = [(int(graph.ids[u]), int(graph.ids[v])) for u, v in to_tuples(pairs)]
    path_counts = np.linalg.matrix_power(nx.to_numpy_array(reference, weight=None), 3)
    assert len(id_pairs) == 34 * 33 - 2 * 78
    expected_ra = [value for *_, value in nx.resource_allocation_index(reference, id_pairs)]
    expected_degrees = [reference.degree[target] for _, target in id_pairs]
    assert features["ra"] == pytest.approx(expected_ra, abs=1e-5)
    assert features["paths3"] == pytest.approx([path_counts[pair] for pair in id_pairs], abs=1e-3)
    assert features["target_degree"] == pytest.approx(expected_degrees, abs=1e-3)


@pytest.mark.parametrize("filter_name", ["none", "among", "exclude"])
def test_pre_ranked_top_k_approximates_exhaustive_scoring(pre_ranked_model, filter_name):
    model = pre_ranked_model
    assert "pre_ranker.onnx" in model.manifest.files
    sources = range(0, 2500, 50)
    targets = range(0, 2500, 7 if filter_name == "among" else 1)
    exclusions = model.recommend(sources).to_pandas().head(500 if filter_name == "exclude" else 0)
    excluded_pairs = set(
        map(frozenset, zip(exclusions["source"], exclusions["target"], strict=True))
    )
    rows = model.recommend(sources, among=targets, exclude=exclusions).to_pandas()
    retained_odds = []
    for source, source_rows in rows.groupby("source"):
        candidates = [
            target
            for target in targets
            if target != source
            and target not in POWER_LAW_GRAPH[source]
            and frozenset((source, target)) not in excluded_pairs
        ]
        candidate_scores = model.score((source, target) for target in candidates)
        score_by_target = dict(zip(candidates, candidate_scores, strict=True))
        scores = source_rows["score"]
        expected = [score_by_target[target] for target in source_rows["target"]]
        assert scores.tolist() == pytest.approx(expected, abs=1e-6)
        top_odds = np.sort([score / (1 - score) for score in candidate_scores])[-10:]
        retained_odds.append((scores / (1 - scores)).sum() / top_odds.sum())
    assert len(rows) == 500
    assert np.mean(retained_odds) > 0.95


def test_recommendations_are_independent_of_other_sources(pre_ranked_model):
    all_rows = pre_ranked_model.recommend().to_pandas()
    expected = all_rows[all_rows["source"] == 77]
    actual = pre_ranked_model.recommend(77).to_pandas()
    assert actual["target"].tolist() == expected["target"].tolist()
    assert actual["score"].tolist() == pytest.approx(expected["score"].tolist(), abs=1e-6)


def test_pre_ranker_is_skipped_on_graph_of_different_size(pre_ranked_model):
    assert uses_distilled_pre_ranker(pre_ranked_model.with_links([(0, 2499)]))
    assert not uses_distilled_pre_ranker(pre_ranked_model.on(POWER_LAW_GRAPH.subgraph(range(500))))


def test_pre_ranker_with_different_features_is_skipped(pre_ranked_model):
    settings = pre_ranked_model.manifest.settings["pre_ranker"]
    model = override_settings(
        pre_ranked_model, pre_ranker={**settings, "inputs": list(reversed(RETRIEVAL_FEATURES))}
    )
    assert not uses_distilled_pre_ranker(model)
    assert len(model.recommend(77)) == 10


@pytest.mark.parametrize(("first", "second"), [(-9.0, -9.0), (0.0, 2.0), (1.0, 9.0)])
def test_recommendation_scores_match_pair_scores_at_any_thresholds(pre_ranked_model, first, second):
    model = override_settings(pre_ranked_model, screen_threshold=first, second_threshold=second)
    rows = model.recommend(range(0, 2500, 10))
    assert rows["score"].to_numpy() == pytest.approx(model.score(rows), abs=1e-6)
    # The graph has hubs, so every pass of the cascade's second stage runs.
    assert model.graph.degrees.max() > 64
    pairs = list(zip(rows["source"].to_pylist(), rows["target"].to_pylist(), strict=True))
    logits = open_network(model.files()["network.onnx"])(model.network_inputs(pairs))
    expected = 1 / (1 + np.exp(-logits.reshape(-1, 2).mean(axis=1)))
    assert model.score(pairs) == pytest.approx(expected, abs=1e-5)
