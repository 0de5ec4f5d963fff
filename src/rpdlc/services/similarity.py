"""Classic similarity indices of pairs, which need no training."""

from collections.abc import Sequence

import numpy as np

from rpdlc.domain.compute.arrays import Array, Float64Array
from rpdlc.domain.errors import InputError
from rpdlc.domain.graph.graph import Graph
from rpdlc.domain.graph.pair_status import PairStatus
from rpdlc.domain.graph.pairs import Pairs
from rpdlc.domain.similarity.catalog import parse_index
from rpdlc.services.pair_batches import ColumnFunction


def build_similarity_function(graph: Graph, metrics: Sequence[str]) -> ColumnFunction:
    """Return the function that computes a column for each index named in `metrics`.

    A pair with an unknown id, or of a node with itself, gets NaN.
    """
    if not metrics:
        raise InputError("name an index in `metrics`, such as cn, aa or ra")
    indices = {metric.lower(): parse_index(metric) for metric in metrics}
    measures = {name: index.build_measure(graph) for name, index in indices.items()}

    def compute_columns(pairs: Pairs, statuses: Array) -> dict[str, Float64Array]:
        is_valid = (statuses != PairStatus.UNKNOWN.value) & (statuses != PairStatus.SELF.value)
        valid_pairs = pairs[is_valid]
        columns = {name: np.full(len(pairs), np.nan) for name in measures}
        for name, measure in measures.items():
            columns[name][is_valid] = measure(valid_pairs)
        return columns

    return compute_columns
