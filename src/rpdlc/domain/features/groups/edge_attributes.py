"""Features of the times and weights of edges.

Both attributes give each edge two values, a and b (see `WeightedEdges`), so one kernel serves both:

    attribute  a                          b                         walk weight
    times      recent: short-term usage   lasting: long-term usage  3 a + b
    weights    trust: positive magnitude  distrust: negative one    a

c(v) is `WeightedEdges.scales`. W(x, y) is the sum over the paths x–u–y of the product of the two
edges' `transition_probabilities`. Paths follow only top edges, but for the edges of s in the sums
over common neighbors. See the package's docstring for the rest of the notation.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from rpdlc.domain.compute.arrays import (
    Array,
    Float32Array,
    Int64Array,
    NodeIndices,
    build_record_dtype,
)
from rpdlc.domain.compute.jit import jitable, kernel
from rpdlc.domain.config import PipelineConfig
from rpdlc.domain.features.context import CONTEXT_TABLES
from rpdlc.domain.features.edge_signals import (
    TIME_NODE_FEATURES,
    EdgeAttributeTables,
    WeightedEdges,
)
from rpdlc.domain.features.feature_group import FeatureGroup, PairBatch
from rpdlc.domain.features.groups.structure import HEAT_MAP_COLUMN_COUNT, NO_NODE, scan_targets
from rpdlc.domain.features.source_expansion import ZERO
from rpdlc.domain.graph.graph import Graph, find_csr_index

MAX_FIRST_HOPS = 16
"""Two-hop walks start along only this many of the source's top edges."""
_PATH_RECORD = build_record_dtype(
    "a_a", "a_b", "b_a", "b_b", "walk2", "walk3_a", "walk3_b", "edge_a", "edge_b"
)
_COLUMN_RECORD = build_record_dtype(
    "a_with_source", "b_with_source", "a_with_target", "b_with_target", "first_node_feature"
)

type _Predicate = Callable[[Graph, PipelineConfig], bool]


class _PathScan(NamedTuple):
    """The results of `_scan_weighted_paths`."""

    features: Array
    """A `_PATH_RECORD` for each pair."""
    heat_maps: Array
    """[pair, heat map column] of `_COLUMN_RECORD`."""


def _is_always_applicable(graph: Graph, config: PipelineConfig) -> bool:
    return True


def _has_varied_weights(graph: Graph, config: PipelineConfig) -> bool:
    return graph.weights is not None and bool(np.ptp(graph.weights))


def _build_path_groups(
    attribute: str,
    title: str,
    log_offsets: Mapping[str, float],
    column_labels: Mapping[str, str],
    is_applicable: _Predicate = _is_always_applicable,
) -> tuple[FeatureGroup, FeatureGroup]:
    """Return the summary group and the heat map group of `attribute`: `times` or `weights`.

    `log_offsets` names the fields of `_PATH_RECORD` in order, and `column_labels` those of
    `_COLUMN_RECORD`.
    """
    table_name = CONTEXT_TABLES[attribute]

    def scan_paths(batch: PairBatch) -> _PathScan:
        graph, pairs = batch.context.graph, batch.pairs
        tables: EdgeAttributeTables = getattr(batch.context, table_name)
        features = np.empty(len(pairs), _PATH_RECORD)
        heat_maps = np.zeros((len(pairs), HEAT_MAP_COLUMN_COUNT), _COLUMN_RECORD)
        _scan_weighted_paths(
            pairs.sources,
            pairs.targets,
            batch.compute_once(scan_targets).columns,
            graph.indptr,
            graph.indices,
            tables.node_features,
            tables.edges,
            batch.workspace.edge_values,
            batch.workspace.sums,
            features,
            heat_maps,
        )
        return _PathScan(features, heat_maps)

    path_group = FeatureGroup(
        name=f"{attribute} of paths",
        input_name="summary",
        features_by_title={title: log_offsets},
        compute=lambda batch: batch.compute_once(scan_paths).features,
        requirements=(attribute,),
        is_applicable=is_applicable,
        context_table=table_name,
    )
    column_group = FeatureGroup(
        name=f"{attribute} of columns",
        input_name="heat_map",
        features_by_title={"heat map": dict.fromkeys(column_labels)},
        compute=lambda batch: batch.compute_once(scan_paths).heat_maps,
        requirements=(attribute,),
        is_applicable=is_applicable,
        context_table=table_name,
        labels=column_labels,
    )
    return path_group, column_group


def _build_endpoint_groups(
    requirements: tuple[str, ...],
    title: str,
    source_names: Sequence[tuple[str, str]],
    target_names: Sequence[tuple[str, str]],
    start_column: int = 0,
    is_applicable: _Predicate = _is_always_applicable,
) -> tuple[FeatureGroup, FeatureGroup]:
    """Return the groups of both stages that copy node features of the attribute `requirements[0]`.

    `source_names` and `target_names` have an entry for each column of `node_features` from
    `start_column` on: the feature's name in the input `summary`, and its name in the input `pair`.
    """
    table_name = CONTEXT_TABLES[requirements[0]]
    names = [*source_names, *target_names]

    def copy_node_features(batch: PairBatch) -> Array:
        pairs = batch.pairs
        tables: EdgeAttributeTables = getattr(batch.context, table_name)
        features = np.empty((len(pairs), len(names)), np.float32)
        _copy_rows(pairs.sources, pairs.targets, tables.node_features, start_column, features)
        return features

    group = FeatureGroup(
        name=f"{' and '.join(requirements)} of endpoints",
        input_name="summary",
        features_by_title={title: {summary_name: None for summary_name, _ in names}},
        compute=copy_node_features,
        requirements=requirements,
        is_applicable=is_applicable,
        context_table=table_name,
    )
    return group, group.copy_for_first_stage(dict(names))


TIME_GROUPS = (
    *_build_path_groups(
        "times",
        title="recent paths",
        log_offsets={
            # These four are sums over the common neighbors v.
            "time_recent_recent": 1e-3,  # a(s, v) a(v, t) c(v) ** 2
            "time_recent_lasting": 1e-3,  # a(s, v) b(v, t) c(v) ** 2
            "time_lasting_recent": 1e-3,  # b(s, v) a(v, t) c(v) ** 2
            "time_lasting_lasting": 1e-3,  # b(s, v) b(v, t) c(v) ** 2
            "time_walk2": 1e-4,  # W(s, t)
            "time_walk3_recent": 1e-5,  # the sum of W(s, v) c(v) a(v, t) over v in N(t)
            "time_walk3_lasting": 1e-5,  # the sum of W(s, v) c(v) b(v, t) over v in N(t)
            "time_own_recent": 1e-2,  # a(s, t), which is nonzero if the reverse edge exists
            "time_own_lasting": 1e-2,  # b(s, t)
        },
        column_labels={
            "recent_with_source": "recent tie with {source}",  # sqrt(a(s, z))
            "lasting_with_source": "lasting tie with {source}",  # sqrt(b(s, z))
            "recent_with_target": "recent tie with {target}",  # sqrt(a(t, z))
            "lasting_with_target": "lasting tie with {target}",  # sqrt(b(t, z))
            "activity": "own activity",  # the node feature `events_medium` of z
        },
    ),
    # `TIME_NODE_FEATURES` of each endpoint, which has the exact definitions.
    *_build_endpoint_groups(
        ("times",),
        title="recent activity of each end",
        source_names=[
            ("source_events_medium", "greater_events_medium"),  # decayed events, half-life 1/50
            ("source_events_fast", "greater_events_fast"),  # decayed events, half-life 1/300
            ("source_events_slow", "greater_events_slow"),  # decayed events, half-life 1/8
            ("source_events", "greater_events"),  # the number of events
            ("source_links_fast", "greater_links_fast"),  # decayed edges, half-life 1/300
            ("source_links_medium", "greater_links_medium"),  # decayed edges, half-life 1/60
            ("source_links_slow", "greater_links_slow"),  # decayed edges, half-life 1/12
            ("source_links_slowest", "greater_links_slowest"),  # decayed edges, half-life 1/3
            ("source_age", "greater_age"),  # the age of the oldest edge
            ("source_since_link", "greater_since_link"),  # the age of the newest edge
            ("source_since_event", "greater_since_event"),  # the age of the newest event
            # The mean over the neighbors of sqrt(events_medium)
            ("source_neighbours_events", "greater_neighbours_events"),
        ],
        target_names=[  # the same, of the target
            ("target_events_medium", "lesser_events_medium"),
            ("target_events_fast", "lesser_events_fast"),
            ("target_events_slow", "lesser_events_slow"),
            ("target_events", "lesser_events"),
            ("target_links_fast", "lesser_links_fast"),
            ("target_links_medium", "lesser_links_medium"),
            ("target_links_slow", "lesser_links_slow"),
            ("target_links_slowest", "lesser_links_slowest"),
            ("target_age", "lesser_age"),
            ("target_since_link", "lesser_since_link"),
            ("target_since_event", "lesser_since_event"),
            ("target_neighbours_events", "lesser_neighbours_events"),
        ],
    ),
    # `DIRECTED_TIME_NODE_FEATURES` of each endpoint.
    *_build_endpoint_groups(
        ("times", "arcs"),
        title="recent activity of each end",
        source_names=[
            ("source_events_in", "greater_events_in"),  # events_medium over incoming edges
            ("source_events_out", "greater_events_out"),  # events_medium over outgoing edges
            ("source_links_in", "greater_links_in"),  # links_medium over incoming edges
            ("source_links_out", "greater_links_out"),  # links_medium over outgoing edges
        ],
        target_names=[  # the same, of the target
            ("target_events_in", "lesser_events_in"),
            ("target_events_out", "lesser_events_out"),
            ("target_links_in", "lesser_links_in"),
            ("target_links_out", "lesser_links_out"),
        ],
        start_column=len(TIME_NODE_FEATURES),
    ),
)
WEIGHT_GROUPS = (
    *_build_path_groups(
        "weights",
        title="strength and balance of paths",
        log_offsets={
            # These four are sums over the common neighbors v.
            "weight_trust_trust": 1e-3,  # a(s, v) a(v, t) c(v) ** 2
            "weight_trust_distrust": 1e-3,  # a(s, v) b(v, t) c(v) ** 2
            "weight_distrust_trust": 1e-3,  # b(s, v) a(v, t) c(v) ** 2
            "weight_distrust_distrust": 1e-3,  # b(s, v) b(v, t) c(v) ** 2
            "weight_walk2": 1e-4,  # W(s, t)
            "weight_walk3_trust": 1e-5,  # the sum of W(s, v) c(v) a(v, t) over v in N(t)
            "weight_walk3_distrust": 1e-5,  # the sum of W(s, v) c(v) b(v, t) over v in N(t)
            "weight_own_trust": 1e-2,  # a(s, t), which is nonzero if the reverse edge exists
            "weight_own_distrust": 1e-2,  # b(s, t)
        },
        column_labels={
            "trust_with_source": "strong tie with {source}",  # sqrt(a(s, z))
            "distrust_with_source": "negative tie with {source}",  # sqrt(b(s, z))
            "trust_with_target": "strong tie with {target}",  # sqrt(a(t, z))
            "distrust_with_target": "negative tie with {target}",  # sqrt(b(t, z))
            "standing": "own mean weight",  # the node feature `mean_weight` of z
        },
        is_applicable=_has_varied_weights,
    ),
    # `WEIGHT_NODE_FEATURES` of each endpoint, which has the exact definitions.
    *_build_endpoint_groups(
        ("weights",),
        title="weights of each end",
        source_names=[
            ("source_mean_weight", "greater_mean_weight"),  # the mean signed magnitude received
            ("source_plain_mean_weight", "greater_plain_mean_weight"),  # the mean weight received
            ("source_strength", "greater_strength"),  # the total positive magnitude
            ("source_strongest", "greater_strongest"),  # the largest positive magnitude
            ("source_distrusted", "greater_distrusted"),  # the negative magnitude received
            ("source_distrusted_share", "greater_distrusted_share"),  # that, / all received
            ("source_distrust", "greater_distrust"),  # the total negative magnitude
        ],
        target_names=[  # the same, of the target
            ("target_mean_weight", "lesser_mean_weight"),
            ("target_plain_mean_weight", "lesser_plain_mean_weight"),
            ("target_strength", "lesser_strength"),
            ("target_strongest", "lesser_strongest"),
            ("target_distrusted", "lesser_distrusted"),
            ("target_distrusted_share", "lesser_distrusted_share"),
            ("target_distrust", "lesser_distrust"),
        ],
        is_applicable=_has_varied_weights,
    ),
)


@kernel
def _copy_rows(
    sources: NodeIndices,
    targets: NodeIndices,
    node_features: Float32Array,
    start_column: int,
    output: Float32Array,
) -> None:
    """Fill each row of `output` with the source's columns from `start_column`, then the target's.

    Each endpoint gets half of the row.
    """
    width, start = np.uint64(output.shape[1] // 2), np.uint64(start_column)
    for row in range(len(sources)):
        source, target = np.uint32(sources[row]), np.uint32(targets[row])
        for column in range(width):
            output[row, column] = node_features[source, start + column]
            output[row, width + column] = node_features[target, start + column]


@jitable
def accumulate_two_hop_walks(
    source: int, edges: WeightedEdges, sums: Float32Array, multiplier: np.float32
) -> None:
    """Add W(source, x) to `sums[x]` if `multiplier` is 1. If it is 0, reset those entries."""
    start = edges.indptr[source]
    end = np.uint32(min(edges.indptr[source + 1], start + MAX_FIRST_HOPS))
    for first_edge in range(start, end):
        middle, mass = edges.top_neighbors[first_edge], edges.transition_probabilities[first_edge]
        for second_edge in range(edges.indptr[middle], edges.indptr[middle + 1]):
            node = edges.top_neighbors[second_edge]
            probability = edges.transition_probabilities[second_edge]
            sums[node] = multiplier * (sums[node] + mass * probability)


@kernel
def _scan_weighted_paths(
    sources: NodeIndices,
    targets: NodeIndices,
    columns: Array,
    indptr: Int64Array,
    indices: NodeIndices,
    node_features: Float32Array,
    edges: WeightedEdges,
    source_values: Float32Array,
    walk_sums: Float32Array,
    features: Array,
    heat_maps: Array,
) -> None:
    """Write `features`, and `heat_maps`, which must be zero on entry, from each target's top edges.

    The buffers `source_values` and `walk_sums` temporarily hold (a, b)(s, x) and W(s, x) for each
    node x. They are rebuilt whenever the source changes.
    """
    for row in range(len(sources)):
        source, target, pair = sources[row], targets[row], features[row]
        if row == 0 or sources[row - 1] != source:
            for edge_index in range(indptr[source], indptr[source + 1]):
                source_values[indices[edge_index], 0] = edges.values[edge_index, 0]
                source_values[indices[edge_index], 1] = edges.values[edge_index, 1]
            accumulate_two_hop_walks(source, edges, walk_sums, np.float32(1))
        a_a = a_b = b_a = b_b = walk3_a = walk3_b = ZERO
        for top_edge in range(edges.indptr[target], edges.indptr[target + 1]):
            node = edges.top_neighbors[top_edge]
            scale = edges.scales[node]
            target_a = edges.top_values[top_edge, 0] * scale
            target_b = edges.top_values[top_edge, 1] * scale
            source_a = source_values[node, 0] * scale
            source_b = source_values[node, 1] * scale
            a_a += source_a * target_a
            a_b += source_a * target_b
            b_a += source_b * target_a
            b_b += source_b * target_b
            walk3_a += walk_sums[node] * target_a
            walk3_b += walk_sums[node] * target_b
        pair.a_a, pair.a_b, pair.b_a, pair.b_b = a_a, a_b, b_a, b_b
        pair.walk2, pair.walk3_a, pair.walk3_b = walk_sums[target], walk3_a, walk3_b
        pair.edge_a, pair.edge_b = source_values[target, 0], source_values[target, 1]
        for column_index in range(HEAT_MAP_COLUMN_COUNT):
            node, output = columns[row, column_index].node, heat_maps[row, column_index]
            if node == NO_NODE:
                break
            target_edge = find_csr_index(indptr, indices, target, node)
            output.first_node_feature = node_features[node, 0]
            output.a_with_source = np.sqrt(source_values[node, 0])
            output.b_with_source = np.sqrt(source_values[node, 1])
            output.a_with_target = np.sqrt(edges.values[target_edge, 0])
            output.b_with_target = np.sqrt(edges.values[target_edge, 1])
        if row + 1 == len(sources) or sources[row + 1] != source:
            for edge_index in range(indptr[source], indptr[source + 1]):
                source_values[indices[edge_index], 0] = source_values[indices[edge_index], 1] = ZERO
            accumulate_two_hop_walks(source, edges, walk_sums, ZERO)
