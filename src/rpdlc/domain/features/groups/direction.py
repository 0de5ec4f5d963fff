"""Features of the direction of edges, for directed graphs.

A pair is the potential edge tail→head. In the flipped orientation, the head is the source and the
tail is the target. See the package's docstring for the rest of the notation.
"""

import numpy as np

from rpdlc.domain.compute.arrays import Array, BoolArray, Int64Array, NodeIndices
from rpdlc.domain.compute.jit import kernel
from rpdlc.domain.features.feature_group import FeatureGroup, PairBatch
from rpdlc.domain.features.groups.structure import (
    HEAT_MAP_COLUMN_COUNT,
    NO_NODE,
    STRUCTURE_GROUP,
    scan_targets,
)
from rpdlc.domain.features.source_expansion import ONE
from rpdlc.domain.graph.graph import find_csr_index
from rpdlc.domain.graph.kinds import IN, OUT
from rpdlc.domain.graph.pairs import Pairs

_BINARY_SEARCH_COST = 32
"""A binary search takes about as long as a scan of this many neighbors."""


def _compute_direction_features(batch: PairBatch) -> Array:
    graph, pairs = batch.context.graph, batch.pairs
    assert graph.arcs is not None
    features = np.zeros(len(pairs), DIRECTION_GROUP.record_dtype)
    _count_directed_motifs(
        pairs.sources,
        pairs.targets,
        pairs.are_flipped,
        graph.indptr,
        graph.indices,
        graph.arcs,
        batch.context.cover.graph.degrees,
        batch.workspace.marks,
        features,
    )
    return features


def _compute_column_features(batch: PairBatch) -> Array:
    graph, pairs = batch.context.graph, batch.pairs.unflip()
    assert graph.arcs is not None
    heat_maps = np.zeros((len(pairs), HEAT_MAP_COLUMN_COUNT), COLUMN_DIRECTION_GROUP.record_dtype)
    columns = batch.compute_once(scan_targets).columns
    _write_column_directions(
        pairs.sources, pairs.targets, columns, graph.indptr, graph.indices, graph.arcs, heat_maps
    )
    return heat_maps


def _compute_cover_features(batch: PairBatch) -> Array:
    """Return the `_COVER_FEATURES`, for which a tail keeps its index and a head is offset."""
    pairs, cover = batch.pairs, batch.context.cover
    node_count = batch.context.graph.node_count
    source_offsets = pairs.are_flipped * np.int32(node_count)
    cover_sources = pairs.sources + source_offsets
    cover_targets = pairs.targets + node_count - source_offsets
    order = np.argsort(cover_sources, kind="stable")  # so that each source is expanded once
    features = np.empty(len(pairs), STRUCTURE_GROUP.record_dtype)
    with cover.borrow_workspace() as workspace:
        cover_batch = PairBatch(Pairs(cover_sources, cover_targets)[order], cover, workspace)
        features[order] = scan_targets(cover_batch).features
    return np.take(features.view(np.float32).reshape(len(pairs), -1), _COVER_COLUMNS, axis=1)


DIRECTION_GROUP = FeatureGroup(
    name="direction",
    input_name="summary",
    features_by_title={
        "the reverse link": {
            "reverse": None  # 1 if the edge head→tail exists
        },
        "directed paths": {
            "ra_onward": 1e-3,  # the sum of 1 / d(v) over the nodes v with tail→v→head
            "ra_backward": 1e-3,  # the same with tail←v←head
            "ra_both_follow": 1e-3,  # the same with tail→v←head
            "ra_both_followed": 1e-3,  # the same with tail←v→head
        },
        "degree and place of each end": {
            "seen_from_head": None,  # 1 in the flipped orientation
            "tail_out": 0.5,  # the out-degree of the tail
            "tail_in": 0.5,  # the in-degree of the tail
            "head_out": 0.5,  # the out-degree of the head
            "head_in": 0.5,  # the in-degree of the head
            # The constants shrink these two fractions toward 0.5 at low degrees.
            "tail_reciprocity": None,  # (the tail's reciprocated edges + 0.5) / (tail_in + 1)
            "head_reciprocity": None,  # (the head's reciprocated edges + 0.5) / (head_out + 1)
        },
    },
    compute=_compute_direction_features,
    requirements=("arcs",),
    context_table="cover.graph.degrees",
)
PAIR_DIRECTION_GROUP = DIRECTION_GROUP.copy_for_first_stage(
    {
        "reverse": "pair_reverse",
        "ra_onward": "pair_ra_onward",
        "ra_backward": "pair_ra_backward",
        "ra_both_follow": "pair_ra_both_follow",
        "ra_both_followed": "pair_ra_both_followed",
        "seen_from_head": "pair_seen_from_head",
        "tail_out": "pair_tail_out",
        "tail_in": "pair_tail_in",
        "head_out": "pair_head_out",
        "head_in": "pair_head_in",
        "tail_reciprocity": "pair_tail_reciprocity",
        "head_reciprocity": "pair_head_reciprocity",
    }
)

_COLUMN_LABELS = {
    "from_tail": "followed by {tail}",  # 1 if tail→z
    "to_tail": "follows {tail}",  # 1 if z→tail
    "from_head": "followed by {head}",  # 1 if head→z
    "to_head": "follows {head}",  # 1 if z→head
}
COLUMN_DIRECTION_GROUP = FeatureGroup(
    name="column direction",
    input_name="heat_map",
    features_by_title={"heat map": dict.fromkeys(_COLUMN_LABELS)},
    compute=_compute_column_features,
    requirements=("arcs",),
    labels=_COLUMN_LABELS,
)

_COVER_FEATURES = {
    "arc_paths3": "paths3",
    "arc_walks3": "walks3",
    "arc_l3": "l3",
    "arc_best_likeness": "best_likeness",
    "arc_mean_likeness": "mean_likeness",
    "arc_vote_share": "vote_share",
    "arc_sharp_vote_share": "sharp_vote_share",
    "arc_walk": "walk",
    "arc_near_neighbour_share": "near_neighbour_share",
    "arc_source_votes": "source_votes",
}
"""Each feature is the given one of `STRUCTURE_GROUP`, computed on `Graph.bipartite_cover`.

A three-hop path there is tail→u←v→head, so v shares an out-neighbor with the tail.
"""
_COVER_COLUMNS = [[*STRUCTURE_GROUP.log_offsets].index(name) for name in _COVER_FEATURES.values()]
DIRECTED_STRUCTURE_GROUP = FeatureGroup(
    name="directed structure",
    input_name="summary",
    features_by_title={
        "those who follow alike": {
            name: STRUCTURE_GROUP.log_offsets[structure_name]
            for name, structure_name in _COVER_FEATURES.items()
        }
    },
    compute=_compute_cover_features,
    requirements=("arcs",),
    context_table="cover.csr",
)


@kernel
def _count_directed_motifs(
    sources: NodeIndices,
    targets: NodeIndices,
    is_flipped: BoolArray,
    indptr: Int64Array,
    indices: NodeIndices,
    arcs: Array,
    cover_degrees: NodeIndices,
    marks: Array,
    features: Array,
) -> None:
    """Write a record of `DIRECTION_GROUP` for each pair to `features`, which must be zero on entry.

    `cover_degrees` holds all out-degrees, then all in-degrees. `marks` temporarily holds the `arcs`
    bits of the source's edges.
    """
    node_count = len(indptr) - 1
    for row in range(len(sources)):
        source, target, pair = sources[row], targets[row], features[row]
        source_start, source_end = indptr[source], indptr[source + 1]
        target_start, target_end = indptr[target], indptr[target + 1]
        if row == 0 or sources[row - 1] != source:
            for edge_index in range(source_start, source_end):
                marks[np.uint32(indices[edge_index])] = arcs[edge_index]
        # Scan the target's row, unless it is cheaper to search it for each neighbor of the source.
        use_search = (source_end - source_start) * _BINARY_SEARCH_COST < target_end - target_start
        start = source_start if use_search else target_start
        end = source_end if use_search else target_end
        for index in range(start, end):
            node = np.uint32(indices[np.uint64(index)])
            if not marks[node]:
                continue
            target_edge = (
                find_csr_index(indptr, indices, target, int(node)) if use_search else index
            )
            if target_edge >= 0:
                tail_arcs = arcs[target_edge] if is_flipped[row] else marks[node]
                head_arcs = marks[node] if is_flipped[row] else arcs[target_edge]
                weight = ONE / np.float32(indptr[node + 1] - indptr[node])
                pair.ra_onward += weight * (tail_arcs & OUT > 0 and head_arcs & IN > 0)
                pair.ra_backward += weight * (tail_arcs & IN > 0 and head_arcs & OUT > 0)
                pair.ra_both_follow += weight * (tail_arcs & OUT > 0 and head_arcs & OUT > 0)
                pair.ra_both_followed += weight * (tail_arcs & IN > 0 and head_arcs & IN > 0)
        pair.reverse = marks[target] != 0
        pair.seen_from_head = is_flipped[row]
        if row + 1 == len(sources) or sources[row + 1] != source:
            for edge_index in range(source_start, source_end):
                marks[np.uint32(indices[edge_index])] = 0

        tail, head = (target, source) if is_flipped[row] else (source, target)
        pair.tail_out, pair.tail_in = cover_degrees[tail], cover_degrees[node_count + tail]
        pair.head_out, pair.head_in = cover_degrees[head], cover_degrees[node_count + head]
        tail_reciprocated = pair.tail_out + pair.tail_in - (indptr[tail + 1] - indptr[tail])
        head_reciprocated = pair.head_out + pair.head_in - (indptr[head + 1] - indptr[head])
        pair.tail_reciprocity = (tail_reciprocated + 0.5) / (pair.tail_in + 1)
        pair.head_reciprocity = (head_reciprocated + 0.5) / (pair.head_out + 1)


@kernel
def _write_column_directions(
    tails: NodeIndices,
    heads: NodeIndices,
    columns: Array,
    indptr: Int64Array,
    indices: NodeIndices,
    arcs: Array,
    heat_maps: Array,
) -> None:
    """Write the edge directions of each node in `columns` to `heat_maps`, which must be zero."""
    for row in range(len(tails)):
        for column_index in range(HEAT_MAP_COLUMN_COUNT):
            node, output = columns[row, column_index].node, heat_maps[row, column_index]
            if node == NO_NODE:
                break
            tail_edge = find_csr_index(indptr, indices, tails[row], node)
            if tail_edge >= 0:
                output.from_tail = arcs[tail_edge] & OUT > 0
                output.to_tail = arcs[tail_edge] & IN > 0
            head_edge = find_csr_index(indptr, indices, heads[row], node)
            if head_edge >= 0:
                output.from_head = arcs[head_edge] & OUT > 0
                output.to_head = arcs[head_edge] & IN > 0
