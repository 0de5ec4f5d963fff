"""Validation of an exported file against the model from which it was built."""

import numpy as np

from rpdlc.domain.compute.arrays import Array, Float64Array
from rpdlc.domain.errors import RpdlcError
from rpdlc.domain.export.exported_model import ExportedModel, Exporter
from rpdlc.domain.export.report import ExportReport
from rpdlc.domain.export.samples import sample_close_pairs
from rpdlc.domain.features.batching import to_scores
from rpdlc.domain.graph import random_sampling
from rpdlc.domain.graph.pairs import Pairs
from rpdlc.services.predictor import Predictor

_SOURCE_COUNT = 1_000
_TOP_K = 10
_SAMPLE_SIZE = 20_000
_SEED = 2**32
"""Above any version's seed, so that the samples are independent of the student's examples."""
_EXACT_SCORE_TOLERANCE = 1e-3


def check_export(
    predictor: Predictor, exported: ExportedModel, content: bytes, exporter: Exporter
) -> ExportReport:
    """Run the ONNX file `content`, and report how closely it follows `predictor`.

    The two are compared on recommendations, on close non-edges and on uniform non-edges. Raises
    `RpdlcError` if the file returns NaN, or if a score that it marks as exact differs.
    """
    predictor.dependencies.progress("Checking the file", 0, 0)
    graph = predictor.graph
    rng = np.random.default_rng(_SEED)
    sources = random_sampling.subsample(_SOURCE_COUNT, graph.scorable_nodes, rng)
    samples = [
        predictor.recommender.recommend(sources, _TOP_K).pairs,
        sample_close_pairs(graph, _SAMPLE_SIZE, rng),
        graph.sample_non_edges(_SAMPLE_SIZE, rng, graph.is_scorable),
    ]
    pairs = graph.kind.canonicalize(Pairs.concatenate(samples))
    sample_indices = np.repeat(range(len(samples)), [len(sample) for sample in samples])
    is_recommended, is_close, is_random = (sample_indices == index for index in range(len(samples)))

    expected = to_scores(predictor.recommender.score_pairs(pairs))
    actual, is_exact = exporter.run_onnx(
        content, graph.ids.take(pairs.sources), graph.ids.take(pairs.targets)
    )
    errors = np.abs(actual - expected)
    max_exact_error = float(errors[is_exact].max(initial=0))
    nan_count = np.count_nonzero(np.isnan(errors))
    if max_exact_error > _EXACT_SCORE_TOLERANCE or nan_count:
        raise RpdlcError(
            "the exported file disagrees with the model (largest error of an exact score: "
            f"{max_exact_error:.2g}; NaN scores: {nan_count:,}), so nothing was written"
        )
    return ExportReport(
        bytes=len(content),
        stored_pairs=len(exported.stored_pairs),
        exact_share_of_top_10=1 - _compute_mean(~is_exact[is_recommended]),
        exact_share_of_random_pairs=1 - _compute_mean(~is_exact[is_random]),
        largest_exact_error=max_exact_error,
        mean_error=_compute_mean(errors[is_random]),
        rank_correlation=_compute_rank_correlation(actual[is_random], expected[is_random]),
        exact_share_of_close_pairs=1 - _compute_mean(~is_exact[is_close]),
        mean_error_on_close_pairs=_compute_mean(errors[is_close]),
        close_pairs=graph.kind.close_pair_description,
    )


def _compute_mean(values: Array) -> float:
    """Return the mean, or 0 if `values` is empty: disjoint cliques have no close non-edge."""
    return float(values.sum() / max(len(values), 1))


def _compute_rank_correlation(actual: Float64Array, expected: Float64Array) -> float:
    """Return Spearman's correlation: 1 if `expected` is constant, else 0 if `actual` is."""
    from scipy.stats import spearmanr

    if len(np.unique(expected)) < 2:
        return 1.0
    return float(spearmanr(actual, expected).statistic) if np.ptp(actual) else 0.0
