"""The paper's experiments, under its own protocol and with the test edges held out."""

import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import attrs
import numpy as np

from rpdlc.domain.compute.arrays import BoolArray
from rpdlc.domain.errors import require_within_limit
from rpdlc.domain.evaluation import metrics
from rpdlc.domain.evaluation.reproduction import (
    DISTANCES,
    HELD_OUT_PROTOCOL,
    LEAKING_PROTOCOL,
    PUBLISHED_SAMPLE_SIZES,
    PUBLISHED_STATISTICS,
    ExampleHeatMap,
    ExtractionTiming,
    ReproductionResults,
    SampleSize,
    Statistics,
    Trial,
)
from rpdlc.domain.features.batching import extract_oriented
from rpdlc.domain.features.paper_features import PaperFeatureExtractor, build_profiles
from rpdlc.domain.graph.graph import Graph
from rpdlc.domain.graph.pairs import Pairs
from rpdlc.domain.ports import Dependencies, ignore_progress
from rpdlc.domain.sampling.splits import Split, hold_out_edges
from rpdlc.domain.similarity.catalog import parse_index
from rpdlc.domain.similarity.formulas import PAPER_METRICS
from rpdlc.services.recipes.catalog import Recipe
from rpdlc.services.recipes.local import LocalRecipe
from rpdlc.services.recipes.paper import PaperRecipe
from rpdlc.services.reproduce.paper_protocol import LeakingSplit
from rpdlc.services.train import fit_model

_INFLUENCE_COUNTS = (5, 10, 20, 30)
_BASELINE_SPECS = {
    "cn": "cn",
    "aa": "aa",
    "rwr": "rwr:restart=0.001",
    "friendlink": "friendlink:length=3",
}
"""The argument of `parse_index` for each of the paper's baselines."""
_MAX_NODES = 20_000
"""The statistics need all-pairs distances."""
_TIMING_REPEATS = 5


class _Job(NamedTuple):
    """One AUC to compute: of a recipe or a baseline, on one graph and under one protocol."""

    graph_name: str
    protocol: str
    report_entries: list[tuple[str, str]]
    """Each (experiment, setting) under which the report lists the AUC."""
    compute_auc: Callable[[], float]


def reproduce(
    graphs: Sequence[Graph],
    max_distances: Sequence[int | None],
    seed: int,
    dependencies: Dependencies,
) -> ReproductionResults:
    """Run every experiment on each of `graphs`.

    `max_distances` holds, for each graph, the greatest distance within a negative sample.
    """
    findings = ReproductionResults(seed)
    silent_dependencies = attrs.evolve(dependencies, progress=ignore_progress)
    jobs: list[_Job] = []
    for graph, max_distance in zip(graphs, max_distances, strict=True):
        require_within_limit(
            graph.node_count, _MAX_NODES, f"{graph.name}: nodes, for all distances"
        )
        jobs += _generate_jobs(graph, max_distance, seed, silent_dependencies)
        _record_distance_statistics(graph, dependencies, findings)
        _record_feature_extraction(graph, seed, findings)
    for completed_count, job in enumerate(jobs):
        dependencies.progress("Reproducing", completed_count, len(jobs))
        auc = job.compute_auc()
        for experiment, setting in job.report_entries:
            findings.trials.append(Trial(job.graph_name, job.protocol, experiment, setting, auc))
    return findings


def count_within_distances(graph: Graph, pair_counts: Sequence[int]) -> list[int]:
    """Return the number of ordered pairs within each of `DISTANCES`, including self-pairs.

    `pair_counts[i]` is the number of unordered pairs at distance i + 1.
    """
    return [graph.node_count + 2 * sum(pair_counts[:distance]) for distance in DISTANCES]


def _record_distance_statistics(
    graph: Graph, dependencies: Dependencies, findings: ReproductionResults
) -> None:
    """Add the graph's size, mean distance and sample sizes to `findings`, beside the paper's."""
    pair_counts = dependencies.measures.count_pairs_by_distance(graph)
    mean_distance = float(np.average(np.arange(1, len(pair_counts) + 1), weights=pair_counts))
    findings.statistics.append(
        Statistics(
            graph.name,
            graph.node_count,
            graph.edge_count,
            graph.edge_count / graph.node_count,
            mean_distance,
            *PUBLISHED_STATISTICS.get(graph.name, ()),
        )
    )
    sizes = count_within_distances(graph, pair_counts)
    published_sizes = PUBLISHED_SAMPLE_SIZES.get(graph.name, [None] * len(DISTANCES))
    for distance, size, published_size in zip(DISTANCES, sizes, published_sizes, strict=True):
        findings.sample_sizes.append(SampleSize(graph.name, distance, size, published_size))


def _record_feature_extraction(graph: Graph, seed: int, findings: ReproductionResults) -> None:
    """Add to `findings`, for each influence count, the profiles' build time and two heat maps."""
    rng = np.random.default_rng(seed)
    edge = graph.edges[rng.integers(graph.edge_count, size=1)]
    pairs = Pairs.concatenate([edge, graph.sample_non_edges(1, rng)])
    for influence_count in _INFLUENCE_COUNTS:
        influence_nodes = graph.nodes_by_degree[:influence_count]
        durations = []
        for _ in range(_TIMING_REPEATS):
            start_time = time.perf_counter()
            profiles = build_profiles(graph, influence_nodes, PAPER_METRICS)
            durations.append(time.perf_counter() - start_time)
        findings.extractions.append(ExtractionTiming(graph.name, influence_count, min(durations)))
        extractor = PaperFeatureExtractor(graph, influence_nodes, PAPER_METRICS, profiles)
        heat_maps = extract_oriented(extractor, pairs)["heat_map"]
        for label, heat_map in zip(("link", "non-link"), heat_maps, strict=True):
            example = ExampleHeatMap(graph.name, influence_count, label, heat_map.tolist())
            findings.example_maps.append(example)


def _build_paper_variants(max_distance: int | None) -> dict[PaperRecipe, list[tuple[str, str]]]:
    """Return each distinct variant of the paper's recipe, with its report entries."""
    default = PaperRecipe(max_distance=max_distance)
    variants = {default: [("method", "paper"), ("metric", "all five")]}
    for influence_count in _INFLUENCE_COUNTS:
        report_entries = variants.setdefault(attrs.evolve(default, influence=influence_count), [])
        report_entries.append(("influence", str(influence_count)))
    for metric in PAPER_METRICS:
        variants[attrs.evolve(default, metrics=(metric,))] = [("metric", metric)]
    return variants


def _generate_jobs(
    graph: Graph, max_distance: int | None, seed: int, dependencies: Dependencies
) -> Iterator[_Job]:
    """Yield the jobs for one graph. The recipe `local` runs only with held-out edges."""
    split = hold_out_edges(graph, seed)
    leaking_split = LeakingSplit.from_graph(graph, max_distance, seed)
    create_held_out_job = partial(_Job, graph.name, HELD_OUT_PROTOCOL)
    create_leaking_job = partial(_Job, graph.name, LEAKING_PROTOCOL)

    for recipe, report_entries in _build_paper_variants(max_distance).items():
        yield create_held_out_job(
            report_entries, partial(_compute_held_out_auc, split, recipe, seed, dependencies)
        )
        yield create_leaking_job(
            report_entries, partial(leaking_split.compute_auc, recipe, seed, dependencies)
        )
    yield create_held_out_job(
        [("method", "local")],
        partial(_compute_held_out_auc, split, LocalRecipe(), seed, dependencies),
    )
    for name, spec in _BASELINE_SPECS.items():
        report_entries = [("method", name)]
        compute_auc = partial(_compute_index_auc, spec)
        yield create_held_out_job(
            report_entries,
            partial(compute_auc, split.training_graph, split.test_pairs, split.labels),
        )
        yield create_leaking_job(
            report_entries,
            partial(compute_auc, graph, leaking_split.test_pairs, leaking_split.labels),
        )


def _compute_held_out_auc(
    split: Split, recipe: Recipe, seed: int, dependencies: Dependencies
) -> float:
    predictor, _ = fit_model(split, recipe, seed, dependencies)
    return metrics.compute_auc(split.labels, predictor.recommender.score_pairs(split.test_pairs))


def _compute_index_auc(spec: str, graph: Graph, pairs: Pairs, labels: BoolArray) -> float:
    return metrics.compute_auc(labels, parse_index(spec).build_raw_measure(graph)(pairs))
