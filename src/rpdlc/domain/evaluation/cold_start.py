"""Cold-start evaluation, on nodes that have attributes and no edge in the training graph."""

from functools import cached_property

import attrs
import numpy as np

from rpdlc.domain.attributes.encoded_graph import require_encoded
from rpdlc.domain.compute.arrays import Array, BoolArray, Float64Array, NodeIndices
from rpdlc.domain.compute.parallel import map_parallel, split_into_slices
from rpdlc.domain.evaluation.evaluator import TOP_K, Evaluator
from rpdlc.domain.graph import random_sampling
from rpdlc.domain.graph.attribute_columns import has_value, infer_column_type
from rpdlc.domain.graph.graph import Graph
from rpdlc.domain.graph.pairs import Pairs
from rpdlc.domain.manifest.calibration_curve import Calibration
from rpdlc.domain.manifest.manifest import ColdStartResults, Curves, Result
from rpdlc.domain.ranking.calibration import fit_calibration
from rpdlc.domain.ranking.scorer import RankedPairs, Scorer
from rpdlc.domain.sampling.cold_start_folds import (
    build_endpoint_mask,
    build_node_mask,
    find_cold_start_eligible_nodes,
    has_endpoint_in,
    isolate_nodes,
)
from rpdlc.domain.sampling.splits import MAX_TEST_EDGES, MIN_PAIR_COUNT, Split

_NODE_FRACTION = 0.05
_MAX_NODES = 500
_MAX_EDGE_FRACTION = 0.2
"""The largest fraction of the training edges that is held out with the cold-start nodes."""
_MAX_UNINFORMATIVE_EDGE_FRACTION = 0.02
"""The same with uninformative attributes, which cannot make up for the lost edges."""
_MIN_UNINFORMATIVE_EDGE_LIMIT = 300
"""That fraction never limits the held-out edges to fewer than this."""
_MAX_REJECTION_ROUNDS = 10
_TARGETS_PER_CHUNK = 4096


def select_cold_start_nodes(split: Split, seed: int, is_informative: bool = True) -> NodeIndices:
    """Return the cold-start test nodes, all of whose edges must be withheld from training.

    In a temporal split, they are nodes whose first edge follows the cutoff. In a random split they
    are random nodes: a subset of those, if the attributes turn out not to be `is_informative`.
    """
    graph, rng = split.training_graph, np.random.default_rng([seed, 5])
    value_masks = [
        has_value(values)
        for values in graph.attributes.values()
        if infer_column_type(values).is_used
    ]
    if not value_masks or split.summary.kind == "given":
        return np.empty(0, np.int32)
    has_attributes = np.any(value_masks, 0)
    if split.summary.period is not None:
        has_later_edge = build_endpoint_mask(graph, split.held_out_edges)
        is_cold = has_attributes & has_later_edge & (graph.degrees == 0)
        nodes = np.flatnonzero(is_cold).astype(np.int32)
        return random_sampling.subsample(_MAX_NODES, nodes, rng)

    nodes = rng.permutation(find_cold_start_eligible_nodes(graph, has_attributes))
    nodes = nodes[: min(round(_NODE_FRACTION * len(nodes)), _MAX_NODES)]
    max_edges = min(_MAX_EDGE_FRACTION * graph.edge_count, graph.edge_count - MIN_PAIR_COUNT)
    nodes = nodes[graph.degrees[nodes] <= max_edges / 2]
    if not is_informative:
        uninformative_limit = max(
            _MAX_UNINFORMATIVE_EDGE_FRACTION * graph.edge_count, _MIN_UNINFORMATIVE_EDGE_LIMIT
        )
        max_edges = min(max_edges, uninformative_limit)
    return np.sort(nodes[np.cumsum(graph.degrees[nodes]) <= max_edges])


def build_cold_start_split(split: Split, nodes: NodeIndices, seed: int) -> Split | None:
    """Return the split that holds out every edge of `nodes`, or None if it has no test pair.

    Each negative is a test edge with one endpoint corrupted, and its cold-start endpoint kept. The
    replacement is a cold-start node only if the original is, so that degree 0 does not leak labels.
    """
    graph, rng = split.training_graph, np.random.default_rng([seed, 6])
    kind, is_cold = graph.kind, build_node_mask(graph, nodes)
    training_graph = isolate_nodes(graph, nodes)
    all_edges = kind.deduplicate(Pairs.concatenate([graph.edges, split.held_out_edges]))
    full_graph = Graph.from_edges(graph.ids, all_edges, kind)

    positive_edges = kind.deduplicate(
        Pairs.concatenate([graph.positive_subgraph.edges, split.held_out_edges])
    )
    cold_edges = positive_edges[has_endpoint_in(positive_edges, is_cold)]
    is_orphaned = ~is_cold & (training_graph.degrees == 0)
    held_out_edges = cold_edges[~has_endpoint_in(cold_edges, is_orphaned)]
    test_rows = random_sampling.subsample(MAX_TEST_EDGES, np.arange(len(held_out_edges)), rng)
    test_edges = held_out_edges[test_rows]

    strata = is_cold + 2 * is_orphaned + 4 * kind.get_sides(graph.node_count)
    corrupted = _corrupt_edges(full_graph, test_edges, is_cold, strata, rng)
    is_non_edge = full_graph.are_non_edges(corrupted)
    if not is_non_edge.any():
        return None
    return Split.from_pairs(
        "newcomers",
        training_graph,
        held_out_edges,
        test_edges[is_non_edge],
        corrupted[is_non_edge],
        untestable_count=len(cold_edges) - len(held_out_edges),
    )


def _corrupt_edges(
    graph: Graph, edges: Pairs, is_cold: BoolArray, strata: Array, rng: np.random.Generator
) -> Pairs:
    """Keep a cold-start endpoint of each edge, and resample the other within its value of `strata`.

    This is rejection sampling with a bounded number of rounds, so some results may still be edges.
    """
    keeps_source = is_cold[edges.sources]
    anchors = np.where(keeps_source, edges.sources, edges.targets)
    replacements = np.where(keeps_source, edges.targets, edges.sources)
    row_strata = strata[replacements]
    for _ in range(_MAX_REJECTION_ROUNDS):
        is_rejected = ~graph.are_non_edges(Pairs(anchors, replacements, ~keeps_source).unflip())
        for stratum in np.unique(row_strata[is_rejected]):
            rows = np.flatnonzero(is_rejected & (row_strata == stratum))
            replacements[rows] = rng.choice(np.flatnonzero(strata == stratum), len(rows))
    return Pairs(anchors, replacements, ~keeps_source).unflip()


def evaluate_cold_start(
    split: Split, name: str, scorer: Scorer, seed: int
) -> tuple[ColdStartResults, Calibration]:
    """Return the results of `scorer`, under `name`, and of two baselines, and its calibration.

    `split` comes from `build_cold_start_split`, and its training graph must be encoded.
    """
    graph, evaluator = split.training_graph, _ColdStartEvaluator(split, seed)
    (model_result, _), calibration = evaluator.evaluate_and_calibrate(scorer)
    results = {name: model_result}
    for baseline_name, uses_attributes in (("popularity", False), ("similarity", True)):
        baseline = _ColdStartBaseline(graph, uses_attributes)
        results[baseline_name], _ = evaluator.evaluate_scorer(baseline)
    is_cold = build_endpoint_mask(graph, split.held_out_edges) & (graph.degrees == 0)
    cold_start_results = ColdStartResults(
        nodes=int(np.count_nonzero(is_cold)), test_links=split.summary.test_links, results=results
    )
    return cold_start_results, calibration


@attrs.frozen(eq=False)
class _ColdStartEvaluator(Evaluator):
    """Evaluates the recommendations for the cold-start nodes only."""

    @cached_property
    def nodes(self) -> NodeIndices:
        has_held_out_edge = self.held_out_graph.kind.get_out_degrees(self.held_out_graph) > 0
        is_cold = self.split.training_graph.degrees == 0
        return np.flatnonzero(has_held_out_edge & is_cold).astype(np.int32)

    def evaluate_and_calibrate(self, scorer: Scorer) -> tuple[tuple[Result, Curves], Calibration]:
        """Calibrate to the uncorrected hit rate, since all edges of `nodes` are held out."""
        recommendations = scorer.recommend(self.nodes, TOP_K)
        is_hit = self.find_hits(recommendations)
        calibration = fit_calibration(recommendations.scores, is_hit, is_complete=True)
        return self._compute_metrics(scorer, recommendations), calibration

    def _compute_auc_against_reversed(self, scorer: Scorer, positive_scores: Float64Array) -> None:
        """Return None, since a cold-start node has no edge to reciprocate."""


@attrs.frozen(eq=False)
class _ColdStartBaseline:
    """A `Scorer` by popularity, or by the attributes' cosine similarity and then by popularity."""

    graph: Graph
    uses_attributes: bool

    def score_pairs(self, pairs: Pairs) -> Float64Array:
        source_degrees = self.graph.kind.get_out_degrees(self.graph)[pairs.sources]
        scores = _squash_degrees(source_degrees + self._in_degrees[pairs.targets])
        if self.uses_attributes:
            vectors = require_encoded(self.graph).vectors
            source_vectors = vectors[pairs.sources].astype(np.float64)
            scores += (source_vectors * vectors[pairs.targets].astype(np.float64)).sum(1)
        return scores

    def recommend(self, sources: NodeIndices, top: int) -> RankedPairs:
        """Return the `top` best targets of each of the sorted `sources`, by brute force."""
        graph, vectors = self.graph, require_encoded(self.graph).vectors
        source_vectors = vectors[sources].astype(np.float32)
        if self.uses_attributes:
            candidates = graph.scorable_nodes
        else:
            candidates = np.concatenate([nodes[:top] for nodes in graph.nodes_by_popularity])

        def rank_chunk(rows: slice) -> RankedPairs:
            targets = candidates[rows]
            scores = np.tile(_squash_degrees(self._in_degrees[targets]), (len(sources), 1))
            if self.uses_attributes:
                scores += source_vectors @ vectors[targets].astype(np.float32).T
            pairs, flat_scores = Pairs.from_product(sources, targets), scores.ravel()
            flat_scores[~graph.kind.are_valid(pairs)] = -np.inf
            return RankedPairs.select_top_k(pairs, flat_scores, top)

        chunks = split_into_slices(len(candidates), _TARGETS_PER_CHUNK)
        merged = RankedPairs.concatenate(map_parallel(rank_chunk, chunks))
        rows = np.flatnonzero(merged.scores > -np.inf)
        rows = rows[np.argsort(merged.pairs.sources[rows], kind="stable")]
        return RankedPairs.select_top_k(merged.pairs[rows], merged.scores[rows], top)

    @cached_property
    def _in_degrees(self) -> Array:
        return self.graph.kind.get_in_degrees(self.graph)


def _squash_degrees(degrees: Array) -> Float64Array:
    """Return d / (d + 1). It is below 1, so it only breaks ties between integer dot products."""
    squashed: Float64Array = degrees / (degrees + 1.0)
    return squashed
