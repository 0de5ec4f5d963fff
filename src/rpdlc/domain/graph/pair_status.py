"""The status of a pair: whether it can be scored, and if not, why."""

from collections import Counter
from enum import IntEnum

import numpy as np
import pyarrow as pa

from rpdlc.domain.compute.arrays import Array, BoolArray, Int64Array, NodeIndices
from rpdlc.domain.compute.columns import build_text_column, from_numpy
from rpdlc.domain.compute.jit import kernel, prefetch
from rpdlc.domain.compute.parallel import map_parallel, split_for_threads
from rpdlc.domain.graph.graph import Graph, has_edge
from rpdlc.domain.graph.pairs import Pairs

_PREFETCH_DISTANCE = 8


class PairStatus(IntEnum):
    """The classification of a pair by the graph alone, before any model scores it."""

    OK = 0
    LINKED = 1
    UNKNOWN = 2
    ISOLATED = 3
    SELF = 4
    SAME_SIDE = 5

    @property
    def label(self) -> str:
        """The value in the output's `status` column."""
        return self.name.lower()


_STATUS_LABELS = build_text_column([status.label for status in PairStatus])


def classify_pairs(graph: Graph, pairs: Pairs) -> Array:
    """Return the `PairStatus` value of each pair, as uint8."""
    statuses = np.empty(len(pairs), np.uint8)

    def classify_chunk(rows: slice) -> None:
        chunk = pairs[rows]
        _write_statuses(
            graph.indptr,
            graph.indices,
            graph.arcs,
            graph.is_scorable,
            chunk.sources,
            chunk.targets,
            graph.kind.are_valid(chunk),
            statuses[rows],
        )

    map_parallel(classify_chunk, split_for_threads(len(pairs), 50_000))
    return statuses


def build_status_column(statuses: Array) -> pa.ChunkedArray:
    """Return the label of each `PairStatus` value in `statuses`."""
    chunks = split_for_threads(len(statuses), 2**16, chunks_per_thread=1)
    labels = map_parallel(lambda rows: _STATUS_LABELS.take(from_numpy(statuses[rows])), chunks)
    return pa.chunked_array(labels, _STATUS_LABELS.type)


def count_statuses(statuses: Array) -> Counter[str]:
    """Return the number of pairs by label, for the values that occur in `statuses`."""
    counts: Counter[str] = Counter()
    for status in PairStatus:
        if count := int(np.count_nonzero(statuses == status.value)):
            counts[status.label] = count
    return counts


@kernel
def _write_statuses(
    indptr: Int64Array,
    indices: NodeIndices,
    arcs: Array | None,
    is_scorable: BoolArray,
    sources: NodeIndices,
    targets: NodeIndices,
    is_valid: BoolArray,
    statuses: Array,
) -> None:
    """Write each pair's status to `statuses`. A negative node index is an unknown id."""
    for row in range(len(sources)):
        source, target = sources[row], targets[row]
        if row + _PREFETCH_DISTANCE < len(sources):
            for endpoint in (sources[row + _PREFETCH_DISTANCE], targets[row + _PREFETCH_DISTANCE]):
                prefetch(indices, indptr[max(endpoint, 0)])
        if source < 0 or target < 0:
            statuses[row] = PairStatus.UNKNOWN.value
        elif not is_valid[row]:
            statuses[row] = (
                PairStatus.SELF.value if source == target else PairStatus.SAME_SIDE.value
            )
        elif not (is_scorable[source] and is_scorable[target]):
            statuses[row] = PairStatus.ISOLATED.value
        else:
            statuses[row] = has_edge(indptr, indices, arcs, source, target)  # LINKED or OK
