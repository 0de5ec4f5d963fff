"""Pre-ranking: pruning each source's candidates to the finalists that the model ranks.

A pre-ranker only selects candidates, and has no part in any score.
"""

from typing import NamedTuple, Protocol

import attrs
import numpy as np

from rpdlc.domain.compute.arrays import Float32Array, Int64Array, NodeIndices
from rpdlc.domain.compute.jit import kernel
from rpdlc.domain.compute.parallel import split_into_slices
from rpdlc.domain.compute.rows import concatenate_rows, map_rows, take_rows
from rpdlc.domain.compute.runs import find_run_bounds
from rpdlc.domain.config import PreRankingConfig, RetrievalConfig
from rpdlc.domain.graph.pairs import Pairs
from rpdlc.domain.graph.top_k import select_top_k_per_source, select_top_k_unsorted
from rpdlc.domain.ports import Network
from rpdlc.domain.ranking.model_scorer import ModelScorer, PartialLogits
from rpdlc.domain.retrieval.candidate_filter import CandidateFilter
from rpdlc.domain.retrieval.retriever import Candidates

_NETWORK_BATCH_SIZE = 4096


class Finalists(NamedTuple):
    """The candidates that reach the ranking stage, with the logits computed on the way."""

    pairs: Pairs
    logits: PartialLogits


class PreRanker[Survivors](Protocol):
    """Selects finalists in two steps, so that the long candidate lists need little memory."""

    @property
    def reads_retrieval_features(self) -> bool:
        """Whether `prune_chunk` needs `Candidates.features`."""

    def prune_chunk(self, candidates: Candidates, top: int) -> Survivors:
        """Prune the candidates of a few sources. Chunks run concurrently."""

    def select_finalists(
        self, chunks: list[Survivors], top: int, candidate_filter: CandidateFilter
    ) -> Finalists:
        """Return the finalists of all chunks, grouped by source in the order of the chunks."""


@attrs.frozen(eq=False)
class SourceSidePreRanker:
    """Pre-ranks by the model's own logit for the orientation that starts at the source.

    Retrieval has just expanded that source, so this is far cheaper than the other orientation.
    """

    scorer: ModelScorer
    config: RetrievalConfig
    reads_retrieval_features = False

    def prune_chunk(self, candidates: Candidates, top: int) -> Finalists:
        estimates, logits = self.scorer.estimate_from_sources(candidates.pairs)
        node_count = self.scorer.extractor.graph.node_count
        finalist_count = max(2 * top + 5, self.config.finalist_budget // node_count)
        rows = select_top_k_per_source(candidates.pairs, estimates, finalist_count)
        return Finalists(candidates.pairs[rows], logits.take(rows))

    def select_finalists(
        self, chunks: list[Finalists], top: int, candidate_filter: CandidateFilter
    ) -> Finalists:
        return Finalists(
            Pairs.concatenate(chunk.pairs for chunk in chunks),
            PartialLogits.concatenate([chunk.logits for chunk in chunks]),
        )


@attrs.frozen(eq=False)
class DistilledPreRanker:
    """Pre-ranks by an MLP that imitates the model from the features that retrieval computes.

    This knowledge distillation (Hinton et al. 2015) costs a thirtieth of an orientation.
    """

    scorer: ModelScorer
    network: Network
    config: PreRankingConfig
    reads_retrieval_features = True

    def prune_chunk(self, candidates: Candidates, top: int) -> tuple[Pairs, Float32Array]:
        """Return the surviving pairs, and the MLP's logits for them."""
        estimates = np.empty(len(candidates.pairs), np.float32)
        batch_size = max(_NETWORK_BATCH_SIZE, self.network.preferred_batch_size)
        for rows in split_into_slices(len(estimates), batch_size):
            estimates[rows] = self.network({"candidate": candidates.features[rows]})
        survivors = select_survivors(candidates.pairs, estimates, top, self.config)
        return candidates.pairs[survivors], estimates[survivors]

    def select_finalists(
        self, chunks: list[tuple[Pairs, Float32Array]], top: int, candidate_filter: CandidateFilter
    ) -> Finalists:
        """Score the survivors from their targets, and keep the best by that and the MLP's logit.

        The MLP has seen each pair from its source, so it stands in well for that orientation.
        """
        pairs = Pairs.concatenate(pairs for pairs, _ in chunks)
        estimates = concatenate_rows([estimates for _, estimates in chunks])
        chunks.clear()
        backward = self.scorer.score_oriented(pairs.flip())
        # Filters leave candidates whose scores lie closer together, so they need more finalists.
        ratio = self.config.finalist_ratio
        if candidate_filter.is_narrow:
            ratio = self.config.narrow_segment_finalist_ratio
        elif len(candidate_filter.excluded):
            ratio = self.config.exclusion_finalist_ratio
        finalist_count = int(ratio * top) + 1
        rows = select_top_k_per_source(pairs, map_rows(np.add, estimates, backward), finalist_count)
        logits = PartialLogits.create_unknown(len(rows))
        return Finalists(pairs[rows], logits._replace(backward=take_rows(backward, rows)))


def select_survivors(
    pairs: Pairs, logits: Float32Array, top: int, config: PreRankingConfig
) -> NodeIndices:
    """Return the rows of each source's best candidates. `pairs` must be grouped by source."""
    rows, odds = np.empty(len(pairs), np.int32), np.exp(logits.clip(-80, 80))
    limits = (top, config.candidates_per_survivor, config.max_odds_ratio)
    return rows[: _select_survivors(find_run_bounds(pairs.sources), odds, *limits, rows)]


@kernel
def _select_survivors(
    bounds: Int64Array,
    odds: Float32Array,
    top: int,
    candidates_per_survivor: int,
    max_odds_ratio: float,
    survivors: NodeIndices,
) -> int:
    """Write the surviving rows of each run `bounds[i]:bounds[i + 1]`, and return their count."""
    rows, top_rows = np.arange(len(odds), dtype=np.int32), np.empty(len(odds), np.int32)
    written = 0
    for run in range(len(bounds) - 1):
        start, end = bounds[run], bounds[run + 1]
        max_count = max((end - start) // candidates_per_survivor, 2 * top + 1)
        count = select_top_k_unsorted(
            odds[start:end], rows[start:end], max_count, survivors[written:]
        )
        selected = survivors[written:][:count]
        top_count = select_top_k_unsorted(odds[selected], selected, top, top_rows)
        min_odds = odds[top_rows[:top_count]].min() / max_odds_ratio
        for row in selected:
            survivors[written] = row
            written += odds[row] >= min_odds
    return written
