"""Recommendation: each node's top-k targets, with their scores, expected precision and reasons."""

import hashlib
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice

import attrs
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rpdlc.domain.compute.arrays import Int64Array, NodeIndices
from rpdlc.domain.compute.columns import build_nullable_column, build_table, from_numpy, to_float64
from rpdlc.domain.compute.parallel import get_thread_count, map_streaming, split_into_slices
from rpdlc.domain.compute.runs import find_indices, number_within_runs, split_between_runs
from rpdlc.domain.errors import InputError
from rpdlc.domain.explanation.reasons import Reasons
from rpdlc.domain.features.batching import to_scores
from rpdlc.domain.graph.graph import Graph
from rpdlc.domain.graph.id_types import IdList
from rpdlc.domain.graph.ids import UNKNOWN
from rpdlc.domain.manifest.calibration_curve import Calibration
from rpdlc.domain.ranking.global_top_k import find_global_top_k, select_top_unique_pairs
from rpdlc.domain.ranking.scorer import RankedPairs
from rpdlc.domain.retrieval.candidate_filter import NO_FILTER, CandidateFilter
from rpdlc.domain.retrieval.popular_candidates import generate_popular_candidates
from rpdlc.services.predictor import Predictor

_ROWS_PER_BATCH = 2**20
_ROWS_PER_FORMATTED_CHUNK = 2**14


@attrs.frozen(eq=False)
class RecommendationRequest:
    """A request for the `top` targets of each of `nodes`.

    If `overall` is set, it is instead for that many highest-scoring pairs across all `nodes`.
    """

    nodes: NodeIndices
    top: int
    overall: int | None = None
    candidate_filter: CandidateFilter = NO_FILTER

    def __attrs_post_init__(self) -> None:
        for name, count in (("top", self.top), ("overall", self.overall)):
            if count is not None and count < 1:
                raise InputError(f"`{name}` must be 1 or more, not {count}")

    def split_nodes(self, rows_per_batch: int = _ROWS_PER_BATCH) -> list[NodeIndices]:
        """Split `nodes` into one or more batches, each with about `rows_per_batch` output rows."""
        slices = split_into_slices(len(self.nodes), max(1, rows_per_batch // self.top))
        return [self.nodes[rows] for rows in slices] or [self.nodes]

    def restrict_to_nodes(self, nodes: NodeIndices) -> RecommendationRequest:
        """Return the same request for a subset of its nodes."""
        return attrs.evolve(
            self, nodes=nodes, candidate_filter=self.candidate_filter.restrict_to_sources(nodes)
        )

    def compute_digest(self) -> str:
        """Return the SHA-256 of all fields, in hexadecimal."""
        arrays = (self.nodes, self.candidate_filter.targets, self.candidate_filter.excluded)
        digest = hashlib.sha256(repr((self.top, self.overall, *map(len, arrays))).encode())
        for values in arrays:
            digest.update(values.tobytes())
        return digest.hexdigest()


def resolve_source_nodes(graph: Graph, ids: IdList, side: str | None) -> tuple[NodeIndices, int]:
    """Return the distinct source nodes that `ids` names, in order, and the number of unknown ids.

    `side` is their side in a bipartite graph. It defaults to "source" if the sides share ids.
    """
    if side is None and graph.ids.sides and graph.ids.sides_share_ids:
        side = "source"
    return _resolve_nodes(graph, ids, side)


def resolve_segment_nodes(graph: Graph, ids: IdList, side: str | None) -> tuple[NodeIndices, int]:
    """Return the distinct target nodes that `ids` names, in order, and the number of unknown ids.

    `side` is the side of the request's sources, so `ids` are looked up on the opposite side.
    """
    opposite_side = None
    if graph.ids.sides and (side or graph.ids.sides_share_ids):
        opposite_side = "source" if side == "target" else "target"
    return _resolve_nodes(graph, ids, opposite_side)


def _resolve_nodes(graph: Graph, ids: IdList, side: str | None) -> tuple[NodeIndices, int]:
    """Look up `ids` on `side`. Raises `InputError` if there are some, and all are unknown."""
    unique_ids = pc.unique(ids.text)
    nodes = graph.ids.find(unique_ids, side)
    known_nodes = nodes[nodes != UNKNOWN]
    if len(unique_ids) and not len(known_nodes):
        try:
            graph.ids.require([unique_ids[0].as_py()], side)
        except InputError as error:
            message = str(error)
            if len(unique_ids) > 1:
                message = f"{ids.name}: all {len(unique_ids):,} ids are unknown; {message}"
            raise InputError(message) from error
    _, first_indices = np.unique(known_nodes, return_index=True)
    return known_nodes[np.sort(first_indices)], len(nodes) - len(known_nodes)


def recommend(
    predictor: Predictor, calibration: Calibration, request: RecommendationRequest
) -> Iterator[pa.Table]:
    """Yield the output tables for `request`, in the order of its nodes or of the global rank."""
    graph = predictor.graph
    progress = partial(predictor.dependencies.progress, "Recommending")
    if request.overall is not None:
        recommender = predictor.recommender

        def recommend_filtered(sources: NodeIndices, top: int) -> RankedPairs:
            return recommender.recommend(sources, top, request.candidate_filter)

        sources = request.nodes[graph.is_scorable[request.nodes]]
        ranked = find_global_top_k(graph, recommend_filtered, sources, request.overall, progress)
        yield _build_output_table(predictor, calibration, ranked, np.arange(len(ranked.pairs)))
        return
    top = min(request.top, graph.node_count)
    completed_count = 0
    for sources in request.split_nodes():
        progress(completed_count, len(request.nodes))
        ranked = _recommend_batch(predictor, sources, top, request.candidate_filter)
        yield from _format_recommendations(predictor, calibration, ranked)
        completed_count += len(sources)


def merge_global_top_k(
    graph: Graph, request: RecommendationRequest, tables: Iterable[pa.Table]
) -> pa.Table:
    """Merge one or more `tables`, each the global top k of a partition of `request.nodes`."""
    assert request.overall is not None
    kind = graph.kind
    is_for_target_side = kind.is_bipartite and kind.get_sides(graph.node_count)[request.nodes].all()
    merged = None
    for table in tables:
        rows = table if merged is None else pa.concat_tables([merged, table])
        if is_for_target_side:
            pairs = kind.locate_pairs(graph.ids, rows["target"], rows["source"])
        else:
            pairs = kind.locate_pairs(graph.ids, rows["source"], rows["target"])
        top_rows = select_top_unique_pairs(graph, pairs, to_float64(rows["score"]), request.overall)
        merged = rows.take(from_numpy(top_rows))
    assert merged is not None
    ranks = from_numpy(np.arange(len(merged)) + 1)
    return merged.set_column(merged.column_names.index("rank"), "rank", ranks)


def _recommend_batch(
    predictor: Predictor, sources: NodeIndices, top: int, candidate_filter: CandidateFilter
) -> RankedPairs:
    """Return the `top` targets of each source, in the order of `sources`."""
    graph = predictor.graph
    is_scorable = graph.is_scorable[sources]
    if is_scorable.all():
        return predictor.recommender.recommend(sources, top, candidate_filter)
    ranked = RankedPairs.concatenate(
        [
            predictor.recommender.recommend(sources[is_scorable], top, candidate_filter),
            _recommend_popular(graph, sources[~is_scorable], top, candidate_filter),
        ]
    )
    order = np.argsort(find_indices(sources, ranked.pairs.sources), kind="stable")
    return RankedPairs(ranked.pairs[order], ranked.scores[order])


def _recommend_popular(
    graph: Graph, sources: NodeIndices, top: int, candidate_filter: CandidateFilter
) -> RankedPairs:
    """Return the most popular targets, with NaN scores: the fallback for unscorable `sources`."""
    pairs = generate_popular_candidates(graph, sources, top, candidate_filter=candidate_filter)
    return RankedPairs(pairs, np.full(len(pairs), np.nan))


def _format_recommendations(
    predictor: Predictor, calibration: Calibration, ranked: RankedPairs
) -> Iterator[pa.Table]:
    """Yield the output rows in tables of bounded size that split no source's list."""

    def format_chunk(rows: slice) -> pa.Table:
        chunk = RankedPairs(ranked.pairs[rows], ranked.scores[rows])
        zero_based_ranks = number_within_runs(chunk.pairs.sources)
        return _build_output_table(predictor, calibration, chunk, zero_based_ranks)

    # Chunks grow with the graph, since the reasons for each take a pass over all nodes.
    max_size = max(_ROWS_PER_FORMATTED_CHUNK, predictor.graph.node_count // 6)
    size = int(np.clip(len(ranked.pairs) // get_thread_count() + 1, max_size // 8, max_size))
    chunks = split_between_runs(ranked.pairs.sources, split_into_slices(len(ranked.pairs), size))
    tables = map_streaming(format_chunk, chunks or [slice(0)])
    # One chunk per thread gives a writer enough rows to use all of its threads.
    while group := list(islice(tables, get_thread_count())):
        yield pa.concat_tables(group)


def _build_output_table(
    predictor: Predictor,
    calibration: Calibration,
    ranked: RankedPairs,
    zero_based_ranks: Int64Array,
) -> pa.Table:
    """Return the output columns of `ranked`. A NaN logit gives a null score and precision."""
    graph, pairs, logits = predictor.graph, ranked.pairs, ranked.scores
    reasons = Reasons(predictor.context, pairs)
    precisions = calibration.apply_by_degree(logits, graph.degrees[pairs.sources])
    columns = {
        "source": graph.ids.take(pairs.sources),
        "target": graph.ids.take(pairs.targets),
        "rank": from_numpy(zero_based_ranks + 1),
        "score": build_nullable_column(to_scores(logits)),
        "expected_precision": from_numpy(precisions, ~np.isnan(logits + precisions)),
        "mutual": from_numpy(reasons.common_neighbor_counts),
        "via": graph.ids.text.take(
            from_numpy(
                reasons.lowest_degree_common_neighbors, reasons.lowest_degree_common_neighbors >= 0
            )
        ),
        "reason": reasons.format_text(),
    }
    return build_table(columns)
