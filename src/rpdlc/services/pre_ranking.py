"""Training of a version's pre-ranker by knowledge distillation from its ranker's logits."""

import attrs
import numpy as np

from rpdlc.domain.compute.arrays import Array, Float32Array, Float64Array, NodeIndices
from rpdlc.domain.compute.parallel import map_parallel, split_for_threads
from rpdlc.domain.compute.runs import find_run_bounds
from rpdlc.domain.evaluation.evaluator import TOP_K
from rpdlc.domain.features.batching import to_scores
from rpdlc.domain.graph.graph import Graph
from rpdlc.domain.graph.pairs import Pairs
from rpdlc.domain.graph.random_sampling import hash_to_unit_interval, sample_nodes_by_degree
from rpdlc.domain.graph.top_k import select_top_k_per_source
from rpdlc.domain.manifest.manifest import PRE_RANKER_FILE
from rpdlc.domain.ranking.pre_ranker import select_survivors
from rpdlc.domain.retrieval.candidate_filter import NO_FILTER, CandidateFilter
from rpdlc.domain.retrieval.path_candidates import RETRIEVAL_FEATURES
from rpdlc.domain.retrieval.retriever import Candidates, has_retrieval_features
from rpdlc.domain.sampling.examples import Examples
from rpdlc.services.predictor import Predictor

_RANDOM_STREAM = 5
"""Separates this module's random draws from others that use the version's seed."""


def distill_pre_ranker(predictor: Predictor, seed: int) -> Predictor:
    """Return `predictor` with a distilled pre-ranker.

    It is returned unchanged if pre-ranking is disabled or unsupported on its graph, or if the
    pre-ranker retains less than `min_retained_odds` on the validation sources.
    """
    graph, dependencies = predictor.graph, predictor.dependencies
    config = predictor.config.pre_ranking
    if not (config.is_enabled and has_retrieval_features(graph)):
        return predictor
    pairs, features = _sample_candidates(predictor, np.random.default_rng([seed, _RANDOM_STREAM]))
    logits = predictor.recommender.score_pairs(pairs)
    top_rows = select_top_k_per_source(pairs, logits, TOP_K)
    kth_logits = np.full(graph.node_count, np.inf)
    np.minimum.at(kth_logits, pairs.sources[top_rows], logits[top_rows])
    # Labels are relative to each source's k-th logit, so the loss is steepest at the cutoff.
    offsets = -kth_logits[pairs.sources].astype(np.float32)
    labels = to_scores(logits + offsets).astype(np.float32)
    source_hashes = hash_to_unit_interval(pairs.sources.astype(np.int64), seed)
    is_validation = source_hashes < config.validation_fraction
    inputs = {"candidate": features[:, None]}
    examples = Examples(inputs, labels, offsets, pairs.pack(), is_validation)
    trainer = dependencies.build_trainer()
    [result] = trainer.fit([(config.network, examples)], seed, dependencies.progress)

    validation_pairs = pairs[is_validation]
    estimates = dependencies.open_network(result.network)({"candidate": features[is_validation]})
    survivors = select_survivors(validation_pairs, estimates, TOP_K, config)
    retained = _compute_retained_odds(graph, validation_pairs, logits[is_validation], survivors)
    if retained < config.min_retained_odds:
        return predictor
    pre_ranker_settings = {"links": graph.edge_count, "inputs": list(RETRIEVAL_FEATURES)}
    settings = {**predictor.model_config.settings, "pre_ranker": pre_ranker_settings}
    return attrs.evolve(
        predictor,
        model_config=attrs.evolve(predictor.model_config, settings=settings),
        networks={**predictor.networks, PRE_RANKER_FILE: result.network},
        context=predictor.context,
    )


def _sample_candidates(
    predictor: Predictor, rng: np.random.Generator
) -> tuple[Pairs, Float32Array]:
    """Return the candidates of random sources, and their retrieval features.

    Half of the sources are drawn uniformly, and half in proportion to degree. Some retrieve only
    from a random segment of the targets, as a request with `among` does.
    """
    graph, retriever, config = predictor.graph, predictor.retriever, predictor.config.pre_ranking
    sample_size = config.training_sources // 2
    sampled_sources = np.union1d(
        rng.choice(graph.linked_nodes, sample_size), sample_nodes_by_degree(graph, sample_size, rng)
    )
    segment_sources, unfiltered_sources = np.split(
        rng.permutation(sampled_sources).astype(np.int32), [config.segment_sources]
    )
    segment_filter = CandidateFilter(rng.random(graph.node_count) < config.segment_fraction)

    def retrieve_chunk(chunk: tuple[NodeIndices, CandidateFilter]) -> Candidates:
        sources, candidate_filter = chunk
        counts = retriever.count_candidates(sources, TOP_K)
        return retriever.retrieve_with_features(sources, counts, candidate_filter)

    groups = ((segment_sources, segment_filter), (unfiltered_sources, NO_FILTER))
    chunks = [
        (sources[rows], candidate_filter)
        for sources, candidate_filter in groups
        for rows in split_for_threads(len(sources), 64)
    ]
    pairs, features = zip(*map_parallel(retrieve_chunk, chunks), strict=True)
    return Pairs.concatenate(pairs), np.concatenate(features)


def _compute_retained_odds(
    graph: Graph, pairs: Pairs, logits: Float64Array, survivors: NodeIndices
) -> float:
    """Return the mean over sources of: top-k odds among the rows `survivors` / among all rows.

    A source's top-k odds are the sum of exp(logit) over its `TOP_K` highest `logits`. `pairs` must
    be grouped by source.
    """
    sources = pairs.sources[find_run_bounds(pairs.sources)[:-1]]

    def sum_top_odds(rows: Array) -> Float64Array:
        top_rows = rows[select_top_k_per_source(pairs[rows], logits[rows], TOP_K)]
        # Without the cap, one nearly certain pair would outweigh its source's other pairs.
        odds = np.exp(np.minimum(logits[top_rows], np.log(graph.node_count)))
        sums: Array = np.bincount(pairs.sources[top_rows], odds)[sources]
        return sums

    return float(np.mean(sum_top_odds(survivors) / sum_top_odds(np.arange(len(pairs)))))
