"""The recommendation pipeline: retrieval, filters, pre-ranking, ranking and top-k selection."""

from typing import Any

import attrs
import numpy as np

from rpdlc.domain.compute.arrays import Float64Array, Int64Array, NodeIndices
from rpdlc.domain.compute.parallel import get_thread_count, map_parallel
from rpdlc.domain.graph.pairs import Pairs
from rpdlc.domain.ranking.model_scorer import ModelScorer
from rpdlc.domain.ranking.pre_ranker import PreRanker
from rpdlc.domain.ranking.scorer import RankedPairs
from rpdlc.domain.retrieval.candidate_filter import NO_FILTER, CandidateFilter
from rpdlc.domain.retrieval.retriever import Retriever

_MIN_CHUNK_CANDIDATES, _MAX_CHUNK_CANDIDATES = 2**13, 2**17
_MAX_CHUNK_CANDIDATES_WITH_FEATURES = 2**14
"""Their features must stay in the CPU's cache."""


@attrs.frozen(eq=False)
class Recommender:
    """A version's stages on one graph, whatever its kind. It implements `Scorer`."""

    retriever: Retriever
    pre_ranker: PreRanker[Any]
    ranker: ModelScorer

    def score_pairs(self, pairs: Pairs) -> Float64Array:
        """Return the logit of each pair."""
        return self.ranker.score_pairs(pairs)

    def recommend(
        self, sources: NodeIndices, top: int, candidate_filter: CandidateFilter = NO_FILTER
    ) -> RankedPairs:
        """Return the `top` best allowed non-neighbors of each distinct source.

        The retriever applies `candidate_filter` while it searches, so that no list comes up short.
        """
        counts = self.retriever.count_candidates(sources, top, candidate_filter)
        with_features = self.pre_ranker.reads_retrieval_features
        retrieve = (
            self.retriever.retrieve_with_features if with_features else self.retriever.retrieve
        )

        def retrieve_and_prune(rows: slice) -> object:
            retrieved = retrieve(sources[rows], counts[rows], candidate_filter)
            candidates = self.retriever.filter_candidates(retrieved, top)
            return self.pre_ranker.prune_chunk(candidates, top)

        chunks = map_parallel(retrieve_and_prune, _split_by_count(counts, with_features))
        pairs, partial_logits = self.pre_ranker.select_finalists(chunks, top, candidate_filter)
        del chunks
        return RankedPairs.select_top_k(
            pairs, self.ranker.complete_logits(pairs, partial_logits), top
        )


def _split_by_count(counts: Int64Array, with_features: bool) -> list[slice]:
    """Split the sources into one or more chunks with about equally many candidates."""
    max_size = _MAX_CHUNK_CANDIDATES_WITH_FEATURES if with_features else _MAX_CHUNK_CANDIDATES
    size = np.clip(counts.sum() // (8 * get_thread_count()), _MIN_CHUNK_CANDIDATES, max_size)
    starts = (np.flatnonzero(np.diff(np.cumsum(counts) // size)) + 1).tolist()
    return [*map(slice, [0, *starts], [*starts, len(counts)], strict=True)]
