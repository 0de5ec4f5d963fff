"""A candidate filter that keeps recommendations within the source's connected component."""

import numpy as np

from rpdlc.domain.attributes.encoded_graph import get_encoded
from rpdlc.domain.compute.arrays import BoolArray
from rpdlc.domain.compute.runs import find_run_bounds
from rpdlc.domain.features.context import FeatureContext
from rpdlc.domain.graph.pairs import Pairs


def filter_by_component(context: FeatureContext, candidates: Pairs, top: int) -> BoolArray:
    """Return the mask of `candidates` to rank. The rows of each source must be contiguous.

    A score across components is an extrapolation, unless both endpoints have attributes that the
    version reads. Such a candidate is kept only if its source has fewer than `top` others.
    """
    sources, targets = candidates.sources, candidates.targets
    components, encoded = context.csr.components, get_encoded(context.graph)
    has_evidence: BoolArray = components.take(sources) == components.take(targets)
    if encoded is not None:
        has_evidence |= encoded.has_attributes.take(sources) & encoded.has_attributes.take(targets)
    if has_evidence.all():
        return has_evidence
    bounds = find_run_bounds(sources)
    evidence_counts = np.add.reduceat(has_evidence, bounds[:-1], dtype=np.int64)
    return has_evidence | np.repeat(evidence_counts < top, np.diff(bounds))
