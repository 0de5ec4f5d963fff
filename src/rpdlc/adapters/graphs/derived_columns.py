"""Detection of node attributes derived from the graph, which would leak its held-out edges."""

import re
from collections.abc import Collection, Mapping
from functools import cached_property

import attrs
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rpdlc.adapters.graphs.measures import compute_node_statistics
from rpdlc.adapters.tabular import cells, vocabulary
from rpdlc.domain.attributes import leakage
from rpdlc.domain.compute.arrays import Float64Array, NodeIndices
from rpdlc.domain.compute.columns import to_numpy
from rpdlc.domain.graph.attribute_columns import (
    ColumnType,
    has_value,
    infer_column_type,
    is_text,
    parse_numbers,
    to_matrix,
)
from rpdlc.domain.graph.graph import Graph
from rpdlc.domain.graph.pairs import Pairs

_DRAWING_NAME_PATTERN = re.compile(
    "[xyzrgbwh]|label.*|nodelabel|(?:fill|frame|border|font|line)?colou?r|size|shape|width|height"
    "|fill|font.*|style|graphics|viz.*|pos|position|layout|coords?|v[xy]|f[xy]|index|selected"
)
_PARTITION_NAME_PATTERN = re.compile(
    "(?:community|cluster|partition)(?:id|label|number)?|componentnumber|strongcompnum|bipartite"
    "|.*(?:modularity|louvain|leiden|infomap|node2vec|deepwalk).*"
)
_STATISTIC_NAME_PATTERN = re.compile(
    "(?:weighted)?(?:in|out)?degree|clustering|triangles|eccentricity|authority|hub|coreness"
    "|.*(?:centrality|pagerank|betweenness|closeness).*"
)
"""Applies to numeric columns only: a `degree` with the value PhD is a real attribute."""
_NUMERIC_TYPES = (ColumnType.NUMBER, ColumnType.INTEGER, ColumnType.KEYS)
_PARTITION_TYPES = (
    ColumnType.CATEGORY,
    ColumnType.TEXT,
    ColumnType.TAGS,
    ColumnType.NUMBER,
    ColumnType.INTEGER,
)
"""The column types that can hold community labels."""
_MAX_TESTED_DIMENSIONS = 16
_MAX_SAMPLED_NODES = 2000
"""The sample size for the rank correlation of a column with the node statistics."""


def has_layout(names: Collection[str]) -> bool:
    """Return whether the column `names` include x and y, as in the export of a drawing tool."""
    return {"x", "y"} <= {vocabulary.normalize_name(name) for name in names}


def find_derived_columns(
    graph: Graph, columns: Mapping[str, pa.Array], drawing_candidates: Collection[str]
) -> dict[str, str]:
    """Return the reason for each of `columns` whose name or values show that it is derived.

    Parameters
    ----------
    graph : Graph
    columns : mapping of str to pyarrow.Array
        Attributes with a row for each node of `graph`.
    drawing_candidates : collection of str
        The columns from a graph file or a table with a layout. Only there do names such as
        `height` and `label` describe the drawing, and not the node.
    """
    detector = _LeakageDetector(graph)
    reasons = {}
    for name, values in columns.items():
        normalized_name = vocabulary.normalize_name(name)
        if name in drawing_candidates and _DRAWING_NAME_PATTERN.fullmatch(normalized_name):
            reasons[name] = "drawing"
        elif _PARTITION_NAME_PATTERN.fullmatch(normalized_name) or (
            _STATISTIC_NAME_PATTERN.fullmatch(normalized_name) and _is_numeric(values)
        ):
            reasons[name] = "link statistic"
        elif reason := detector.detect_leakage(values):
            reasons[name] = reason
    return reasons


def _is_numeric(values: pa.Array) -> bool:
    return bool(is_text(values) and np.isfinite(parse_numbers(values)).any())


@attrs.frozen(eq=False)
class _LeakageDetector:
    """Runs the tests of `leakage` on one graph, and caches its samples and node statistics."""

    graph: Graph

    @cached_property
    def sampled_edges(self) -> Pairs:
        return leakage.sample_neighborhoods(self.graph)

    @cached_property
    def sampled_nodes(self) -> NodeIndices:
        return np.random.default_rng(0).permutation(self.graph.linked_nodes)[:_MAX_SAMPLED_NODES]

    @cached_property
    def statistics(self) -> dict[str, Float64Array]:
        return compute_node_statistics(self.graph, self.sampled_nodes)

    def detect_leakage(self, values: pa.Array) -> str | None:
        """Return the reason why `values` are derived from the edges, or None if they are not."""
        is_present = has_value(values)
        if np.count_nonzero(is_present) < leakage.MIN_TESTED_NODES:
            return None
        column_type = infer_column_type(values)
        if column_type == ColumnType.VECTOR:
            matrix = to_matrix(values)[:, :_MAX_TESTED_DIMENSIONS]
            axes = (np.where(is_present, axis.astype(np.float64), np.nan) for axis in matrix.T)
            fitted_count = sum(
                leakage.is_fitted_coordinate(axis, self.sampled_edges) for axis in axes
            )
            return "embedding of the links" if 2 * fitted_count >= matrix.shape[1] else None
        if column_type in _NUMERIC_TYPES and np.isfinite(numbers := parse_numbers(values)).any():
            statistic = leakage.find_correlated_statistic(
                numbers, self.statistics, self.sampled_nodes
            )
            if statistic:
                return f"follows the {statistic}"
            if leakage.is_fitted_coordinate(numbers, self.sampled_edges):
                return "embedding of the links"
        if column_type in _PARTITION_TYPES:
            codes = to_numpy(pc.dictionary_encode(cells.fill_nulls_with_empty(values)).indices)
            if leakage.is_fitted_partition(np.where(is_present, codes, -1), self.sampled_edges):
                return "communities of the links"
        return None
