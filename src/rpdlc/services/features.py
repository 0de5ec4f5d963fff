"""A model's features as named columns, for training other models."""

import logging
from collections.abc import Iterable, Mapping, Sequence

import attrs
import numpy as np

from rpdlc.domain.compute.arrays import Array, ArrayDict
from rpdlc.domain.errors import InputError
from rpdlc.domain.features.batching import extract_oriented
from rpdlc.domain.features.extractor import LocalFeatureExtractor
from rpdlc.domain.features.groups.edge_attributes import WEIGHT_GROUPS
from rpdlc.domain.formatting import format_count
from rpdlc.domain.graph.pair_status import PairStatus, classify_pairs
from rpdlc.domain.graph.pairs import Pairs
from rpdlc.services.predictor import Predictor

MAX_BATCH_SIZE = 2**19
"""The most pairs in a batch of features, whose rows are much wider than those of scores."""
_STATUSES_WITH_FEATURES = [
    status.value for status in (PairStatus.OK, PairStatus.LINKED, PairStatus.ISOLATED)
]
_SIGNED_FEATURES = {name for group in WEIGHT_GROUPS for name in group.log_offsets}


@attrs.define(eq=False)
class FeatureColumns:
    """A `ColumnFunction` with a column for each feature. Call `remove_listed_links` first.

    All rows are computed on one observed graph, which lacks every edge that the rows list, like
    PyG's disjoint supervision edges. With a separate graph for each edge, only an edge's endpoints
    would lose a degree, and that difference leaks the label.

    Only the weight features read negative edges, so `cn` equals the index of that name.
    """

    _predictor: Predictor
    _include_heat_maps: bool
    _signed_predictor: Predictor = attrs.field(init=False)
    """On the observed graph."""
    _positive_predictor: Predictor = attrs.field(init=False)
    """On the observed graph without its negative edges."""

    def remove_listed_edges(self, batches: Iterable[Pairs]) -> list[str]:
        """Build the observed graph from all `batches` of a call, and return notes for the summary.

        Raises `InputError` if they list over half of the graph's edges, or every positive edge.
        """
        predictor, graph = self._predictor, self._predictor.graph
        is_listed = np.zeros(graph.edge_count, np.bool_)
        for pairs in batches:
            edges = pairs[classify_pairs(graph, pairs) == PairStatus.LINKED.value]
            if len(edges):
                is_listed[graph.find_edge_rows(edges)] = True
        listed_count = int(np.count_nonzero(is_listed))
        if 2 * listed_count > graph.edge_count:
            raise InputError(
                f"the pairs list {listed_count:,} of the graph's {graph.edge_count:,} links, and "
                "features are computed on the graph without them: list at most half "
                f"({graph.edge_count // 2:,}), such as a random tenth"
            )
        # A graph that depends on the listed edges is not worth a cache entry.
        bind_graph = predictor.with_uncached_graph if listed_count else predictor.with_graph
        self._signed_predictor = predictor
        if listed_count:
            self._signed_predictor = bind_graph(graph.remove_edges(is_listed))
        observed_graph = self._signed_predictor.graph
        if not observed_graph.positive_subgraph.edge_count:
            raise InputError(
                "features need a positive link that the pairs do not list, and the graph has none"
            )
        self._positive_predictor = self._signed_predictor
        if observed_graph.positive_subgraph is not observed_graph:
            self._positive_predictor = bind_graph(observed_graph.positive_subgraph)
        if not listed_count:
            return []
        note = (
            f"removed {format_count(listed_count, 'listed link')} of the graph's "
            f"{graph.edge_count:,} before computing features"
        )
        logging.getLogger("rpdlc").info("%s", note)
        return [note]

    def __call__(self, pairs: Pairs, statuses: Array) -> ArrayDict:
        """Return the feature columns of `pairs`, with NaN for a pair that has no features."""
        rows = np.flatnonzero(np.isin(statuses, _STATUSES_WITH_FEATURES))
        columns = self._compute_columns(pairs[rows])
        values = np.full((len(columns), len(pairs)), np.nan, np.float32)
        values[:, rows] = list(columns.values())
        return dict(zip(columns, values, strict=True))

    def _compute_columns(self, pairs: Pairs) -> ArrayDict:
        """Return the raw values, without the log scaling and clipping that a network reads."""
        names_by_input = self._predictor.model_config.features
        kind = self._predictor.graph.kind
        if not kind.is_symmetric:
            pairs = kind.canonicalize(pairs)
        if "summary" not in names_by_input:
            # This is the recipe `paper`, in which both orientations hold the same rows.
            [heat_maps] = extract_oriented(self._positive_predictor.extractor, pairs).values()
            return _split_columns(names_by_input["heat_map"], heat_maps.swapaxes(1, 2))

        input_names = ["summary", "heat_map"] if self._include_heat_maps else ["summary"]
        oriented = self._compute_inputs(
            {name: names_by_input[name] for name in input_names}, pairs.add_flipped()
        )
        columns = {name: values[: len(pairs)] for name, values in oriented.items()}
        columns |= {f"flipped_{name}": values[len(pairs) :] for name, values in oriented.items()}
        if "pair" in names_by_input:
            ordered = self._positive_predictor.context.order_by_degree(pairs)
            columns |= self._compute_inputs({"pair": names_by_input["pair"]}, ordered)
        return columns

    def _compute_inputs(
        self, names_by_input: Mapping[str, Sequence[str]], pairs: Pairs
    ) -> ArrayDict:
        """Return a column for each named feature, from the signed or the positive graph."""
        columns = _compute_features(self._positive_predictor, names_by_input, pairs)
        if self._signed_predictor is self._positive_predictor:
            return columns
        signed_names_by_input: dict[str, Sequence[str]] = {}
        for input_name, names in names_by_input.items():
            if signed_names := [name for name in names if name in _SIGNED_FEATURES]:
                # The rows of a heat map share their influence nodes, so they need the same graph.
                is_heat_map = input_name == "heat_map"
                signed_names_by_input[input_name] = names if is_heat_map else signed_names
        return columns | _compute_features(self._signed_predictor, signed_names_by_input, pairs)


def _compute_features(
    predictor: Predictor, names_by_input: Mapping[str, Sequence[str]], pairs: Pairs
) -> ArrayDict:
    """Return a column of raw values for each named feature, on the graph of `predictor`."""
    extractor = LocalFeatureExtractor(predictor.context, names_by_input, raw=True)
    inputs = extract_oriented(extractor, pairs)
    columns: ArrayDict = {}
    for input_name, names in names_by_input.items():
        columns |= _split_columns(names, inputs[input_name])
    return columns


def _split_columns(names: Sequence[str], values: Array) -> ArrayDict:
    """Split [pair, name] into columns, or [pair, influence node, name] into numbered ones."""
    if values.ndim == 2:
        return dict(zip(names, values.T, strict=True))
    return {
        f"{name}_{node_index + 1}": values[:, node_index, name_index]
        for name_index, name in enumerate(names)
        for node_index in range(values.shape[1])
    }
