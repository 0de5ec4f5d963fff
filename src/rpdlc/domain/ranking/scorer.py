"""The interface that similarity indices and trained models share, and its result type."""

from typing import Protocol

import attrs
import numpy as np

from rpdlc.domain.compute.arrays import Float64Array, NodeIndices
from rpdlc.domain.compute.rows import take_rows
from rpdlc.domain.graph.pairs import Pairs
from rpdlc.domain.graph.top_k import select_top_k_per_source


@attrs.frozen(eq=False)
class RankedPairs:
    """Recommendations, grouped by source in the order of the request, each by descending score."""

    pairs: Pairs
    scores: Float64Array

    @classmethod
    def select_top_k(cls, pairs: Pairs, scores: Float64Array, top: int) -> RankedPairs:
        """Return the `top` highest-scoring pairs of each source, whose rows must be contiguous."""
        rows = select_top_k_per_source(pairs, scores, top)
        return cls(pairs[rows], take_rows(scores, rows))

    def restrict_to_sources(self, sources: NodeIndices) -> RankedPairs:
        """Return the rows whose source is in `sources`, in their current order."""
        is_selected = np.isin(self.pairs.sources, sources)
        return RankedPairs(self.pairs[is_selected], self.scores[is_selected])

    @classmethod
    def concatenate(cls, parts: list[RankedPairs]) -> RankedPairs:
        """Return the rows of all `parts`, which may be an empty list."""
        parts = parts or [cls(Pairs([], []), np.empty(0))]
        return cls(
            Pairs.concatenate(part.pairs for part in parts),
            np.concatenate([part.scores for part in parts]),
        )


class Scorer(Protocol):
    """Scores and ranks the non-edges of one graph. Implementations are thread-safe."""

    def score_pairs(self, pairs: Pairs) -> Float64Array:
        """Return a score for each pair, which is higher where an edge is more likely."""

    def recommend(self, sources: NodeIndices, top: int) -> RankedPairs:
        """Return the `top` best non-neighbors of each source. Sources are distinct and linked."""
