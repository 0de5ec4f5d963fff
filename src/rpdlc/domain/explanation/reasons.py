"""The `reason` text of each recommendation: the most direct evidence for it in the graph."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rpdlc.domain.attributes.encoded_graph import EncodedGraph
from rpdlc.domain.compute.arrays import Array, BoolArray, Int64Array, NodeIndices
from rpdlc.domain.compute.columns import build_text_column, build_text_scalar, from_numpy, to_numpy
from rpdlc.domain.explanation.paths import find_three_hop_paths
from rpdlc.domain.explanation.shared_attributes import find_shared_attribute
from rpdlc.domain.features.context import FeatureContext
from rpdlc.domain.graph.distances import find_path_midpoints
from rpdlc.domain.graph.graph import Graph
from rpdlc.domain.graph.pairs import Pairs
from rpdlc.domain.similarity.common_neighbors import find_lowest_degree_common_neighbor
from rpdlc.domain.similarity.neighborhood_indices import common_neighbors

_MAX_ACTIVE_NODES = 30
"""Recent activity is a reason only for this many nodes of a side, and for at most 10% of them."""
_MAX_PATH_LENGTH = 8

type _Evidence = tuple[BoolArray, pa.Array]
"""The mask of the rows that have one type of evidence, and the text for each of those rows."""


class Reasons:
    """The evidence for some pairs. Negative edges are never evidence.

    Attributes
    ----------
    mutual : the number of common neighbors of each pair
    via : the common neighbor with the lowest degree, or -1
    """

    def __init__(self, context: FeatureContext, pairs: Pairs) -> None:
        self._context = context
        self._pairs = pairs
        self._graph: Graph = context.graph.positive_subgraph
        self.common_neighbor_counts: Int64Array = common_neighbors(self._graph)(pairs).astype(
            np.int64
        )
        self.lowest_degree_common_neighbors: NodeIndices = np.full(len(pairs), -1, np.int32)
        has_common = self.common_neighbor_counts > 0
        self.lowest_degree_common_neighbors[has_common] = find_lowest_degree_common_neighbor(
            self._graph, pairs[has_common]
        )

    def format_text(self) -> pa.Array:
        """Return, for each pair, the text of the highest-priority type of evidence that it has."""
        describers_by_priority: tuple[Callable[[Int64Array], _Evidence], ...] = (
            self._describe_reverse_edge,
            self._describe_common_neighbors,
            self._describe_recent_activity,
            self._describe_three_hop_path,
            self._describe_shared_attribute,
            self._describe_longer_path,
            self._describe_popularity,
        )
        remaining_rows = np.arange(len(self._pairs))
        text_indices = np.empty(len(self._pairs), np.int64)
        text_chunks = [build_text_column([])]
        for describe in describers_by_priority:
            if not len(remaining_rows):
                break
            has_evidence, texts = describe(remaining_rows)
            first_index = sum(map(len, text_chunks))
            text_indices[remaining_rows[has_evidence]] = first_index + np.arange(len(texts))
            text_chunks.append(texts)
            remaining_rows = remaining_rows[~has_evidence]
        return pa.concat_arrays(text_chunks).take(from_numpy(text_indices))

    def _describe_reverse_edge(self, rows: Int64Array) -> _Evidence:
        pairs, has_evidence = self._pairs[rows], np.zeros(len(rows), np.bool_)
        if self._graph.kind.is_ordered:
            has_evidence = self._graph.has_edges(pairs.reverse())
        target_ids = self._get_ids(pairs.targets[has_evidence])
        return has_evidence, _join_texts("already followed by ", target_ids)

    def _describe_common_neighbors(self, rows: Int64Array) -> _Evidence:
        has_evidence = self.common_neighbor_counts[rows] > 0
        unnamed_counts = self.common_neighbor_counts[rows[has_evidence]] - 1
        suffixes_by_count = ["", " and 1 other"]
        suffixes_by_count += [
            f" and {count:,} others" for count in range(2, 1 + unnamed_counts.max(initial=0))
        ]
        suffixes = build_text_column(suffixes_by_count).take(from_numpy(unnamed_counts))
        neighbor_ids = self._get_ids(self.lowest_degree_common_neighbors[rows[has_evidence]])
        return has_evidence, _join_texts("both are linked to ", neighbor_ids, suffixes)

    def _describe_recent_activity(self, rows: Int64Array) -> _Evidence:
        targets, has_evidence = self._pairs.targets[rows], np.zeros(len(rows), np.bool_)
        if self._graph.times is not None:
            active_nodes = [
                nodes[: min(_MAX_ACTIVE_NODES, len(nodes) // 10)]
                for nodes in self._context.nodes_by_activity
            ]
            has_evidence = np.isin(targets, np.concatenate(active_nodes))
        target_ids = self._get_ids(targets[has_evidence])
        return has_evidence, _join_texts("recent activity of ", target_ids)

    def _describe_three_hop_path(self, rows: Int64Array) -> _Evidence:
        inner_nodes = find_three_hop_paths(self._graph, self._pairs[rows])
        has_evidence = inner_nodes.sources >= 0
        first_ids = self._get_ids(inner_nodes.sources[has_evidence])
        second_ids = self._get_ids(inner_nodes.targets[has_evidence])
        return has_evidence, _join_texts("a path through ", first_ids, " and then ", second_ids)

    def _describe_shared_attribute(self, rows: Int64Array) -> _Evidence:
        if not isinstance(self._context.graph, EncodedGraph):
            return np.zeros(len(rows), np.bool_), build_text_column([])
        attributes = find_shared_attribute(
            self._context.graph, self._context.attribute_embeddings, self._pairs[rows]
        )
        return to_numpy(attributes.is_valid()), _join_texts("both have ", attributes.drop_null())

    def _describe_longer_path(self, rows: Int64Array) -> _Evidence:
        midpoints = find_path_midpoints(self._graph, self._pairs[rows], _MAX_PATH_LENGTH)
        has_evidence = midpoints >= 0
        midpoint_ids = self._get_ids(midpoints[has_evidence])
        return has_evidence, _join_texts("a path of several links, by way of ", midpoint_ids)

    def _describe_popularity(self, rows: Int64Array) -> _Evidence:
        targets = self._pairs.targets[rows]
        in_degrees = self._graph.kind.get_in_degrees(self._graph)[targets]
        degree_texts = from_numpy(in_degrees).cast(pa.string())
        texts = _join_texts(
            "popularity of ", self._get_ids(targets), " (links: ", degree_texts, ")"
        )
        return np.ones(len(rows), np.bool_), texts

    def _get_ids(self, nodes: Array) -> pa.Array:
        return self._graph.ids.take(nodes)


def _join_texts(*parts: str | pa.Array) -> pa.Array:
    """Concatenate `parts` element by element. A `str` is broadcast to every row."""
    arguments = (build_text_scalar(part) if isinstance(part, str) else part for part in parts)
    separator = build_text_scalar("")
    return pc.binary_join_element_wise(*arguments, separator)
