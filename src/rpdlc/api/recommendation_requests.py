"""Parsing the arguments of `Model.recommend` into a request, and the batches of its result."""

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import attrs
import numpy as np
import pyarrow as pa

from rpdlc.adapters.graphs.id_list import read_ids
from rpdlc.adapters.tabular.pair_table import is_pair_source, open_pairs
from rpdlc.api.inputs import ExclusionsLike, NodesLike
from rpdlc.domain.compute.arrays import NodeIndices
from rpdlc.domain.errors import InputError
from rpdlc.domain.formatting import format_count
from rpdlc.domain.graph.graph import Graph
from rpdlc.domain.graph.id_types import (
    TEXT,
    IdList,
    get_number_type,
    is_string_type,
    select_lossless_type,
)
from rpdlc.domain.graph.pairs import Pairs
from rpdlc.domain.read_options import ReadOptions
from rpdlc.domain.retrieval.candidate_filter import CandidateFilter
from rpdlc.services.recommend import (
    RecommendationRequest,
    resolve_segment_nodes,
    resolve_source_nodes,
)

_DEFAULT_TOP = 10
_ARGUMENT_DESCRIPTIONS = {"nodes": "the nodes to recommend for", "among": "`among`"}
"""What messages call each list of ids."""
_EXCLUSION_BATCH_SIZE = 2**22


@attrs.frozen(eq=False, repr=False)
class Recommendations:
    """An iterable of Arrow tables of recommendations, which are computed lazily.

    Attributes
    ----------
    request : RecommendationRequest
        The parsed arguments.
    unknown : dict of str to int
        The number of ids in `nodes` and in `among`, and of pairs in `exclude`, that are not in
        the graph.
    notes : tuple of str
        A summary line for each list that was passed in those arguments, in that order.
    """

    request: RecommendationRequest
    unknown: dict[str, int]
    notes: tuple[str, ...]
    _compute_batches: Callable[[RecommendationRequest], Iterator[pa.Table]]
    _id_types: dict[str, str]
    """The type to cast each id column to. A column that is not listed stays text."""

    def __iter__(self) -> Iterator[pa.Table]:
        for table in self._compute_batches(self.request):
            for name, id_type in self._id_types.items():
                if id_type != TEXT:
                    index = table.column_names.index(name)
                    table = table.set_column(index, name, table[name].cast(id_type))
            yield table


@attrs.define(eq=False)
class RequestReader:
    """Reads the arguments of one `recommend` call, and records their id types and unknown ids."""

    _graph: Graph
    _side: str | None
    _encoding: str | None
    unknown_counts: dict[str, int] = attrs.Factory(lambda: {"nodes": 0, "among": 0, "exclude": 0})
    notes: list[str] = attrs.Factory(list)
    _argument_id_types: dict[str, str] = attrs.Factory(dict)
    """The type of the ids in each argument that was read, or "" if it implies none."""

    def read_request(
        self,
        nodes: NodesLike,
        top: int | None,
        overall: int | None,
        among: NodesLike,
        exclude: ExclusionsLike,
        options: ReadOptions,
    ) -> RecommendationRequest:
        """Resolve the arguments of `Model.recommend_batches` to node indices and a filter."""
        if top is not None and overall is not None:
            raise InputError(
                "`top` is a limit per node, and `overall` a limit for all nodes: give only one"
            )
        # This also validates `side`, so it runs even if `nodes` is given.
        sources = self._graph.kind.get_default_sources(self._graph, self._side)
        if nodes is not None:
            sources = self._read_nodes("nodes", nodes, resolve_source_nodes)
        targets = None
        if among is not None:
            segment = Path(among) if isinstance(among, str) else among
            targets = self._read_nodes("among", segment, resolve_segment_nodes)
        exclusions = [self._read_exclusions(table, options) for table in _list_tables(exclude)]
        candidate_filter = CandidateFilter.from_limits(
            self._graph, targets, Pairs.concatenate([Pairs([], []), *exclusions])
        )
        return RecommendationRequest(
            sources, _DEFAULT_TOP if top is None else top, overall, candidate_filter
        )

    def get_id_types(
        self, request: RecommendationRequest, find_id_type: Callable[[str | None, str], str]
    ) -> dict[str, str]:
        """Return the output type of the columns `source`, `target` and `via`.

        Ids keep the type that they had in the call's arguments, or else when the graph was loaded.
        `find_id_type(side, preferred_type)` returns a type that can represent every id of `side`,
        or of the whole graph if `side` is None.
        """
        sides, preferred_types = self._get_sides_and_preferred_types(request)
        among_type = self._argument_id_types.get("among")
        target_type = find_id_type(sides[1], among_type or preferred_types[1])
        if nodes_type := self._argument_id_types.get("nodes"):
            source_type = select_lossless_type(self._graph.ids.take(request.nodes), nodes_type)
        else:
            source_type = find_id_type(sides[0], preferred_types[0])
        via_type = find_id_type(None, target_type)
        return {"source": source_type, "target": target_type, "via": via_type}

    def _get_sides_and_preferred_types(
        self, request: RecommendationRequest
    ) -> tuple[Sequence[str | None], Sequence[str]]:
        """Return the side, and the preferred id type, of the columns `source` and `target`.

        A side is None if the column can hold any node of the graph.
        """
        graph = self._graph
        argument_type = next(filter(None, self._argument_id_types.values()), "")
        if not graph.kind.is_bipartite:
            return [None, None], [argument_type or graph.id_types[0]] * 2

        # The two sides may have different types, so the types at loading take precedence.
        preferred_types = [*graph.id_types] if any(graph.id_types) else [argument_type] * 2
        is_on_target_side = graph.kind.get_sides(graph.node_count)[request.nodes]
        if not is_on_target_side.any():
            return ["source", "target"], preferred_types
        if is_on_target_side.all():
            return ["target", "source"], [*reversed(preferred_types)]
        return [None, None], preferred_types

    def _read_nodes(
        self,
        argument: str,
        data: NodesLike,
        resolve_nodes: Callable[[Graph, IdList, str | None], tuple[NodeIndices, int]],
    ) -> NodeIndices:
        """Return the known nodes in `data`, which is the value of the argument `argument`."""
        options = ReadOptions(encoding=self._encoding)
        id_list = read_ids(data, _ARGUMENT_DESCRIPTIONS[argument], options, self._graph.ids)
        nodes, unknown_count = resolve_nodes(self._graph, id_list, self._side)
        self._argument_id_types[argument] = id_list.type if len(id_list.text) else ""
        contents = format_count(len(nodes) + unknown_count, "id")
        self._record_summary(argument, f"{id_list.name}: {contents}", unknown_count)
        return nodes

    def _read_exclusions(self, data: object, options: ReadOptions) -> Pairs:
        """Return the pairs of known nodes in `data`, which is one table or file of `exclude`."""
        graph = self._graph
        with open_pairs(data, options, graph.ids) as unoriented_table:
            pair_table = unoriented_table.orient_for_side(self._side, options)
            pairs = Pairs.concatenate(
                map(graph.locate_pairs, pair_table.iterate_batches(_EXCLUSION_BATCH_SIZE))
            )
            column_type = pair_table.table.sample[pair_table.endpoint_columns[0]].type
            table_name = pair_table.description_lines[0]
        # Text in a file, such as a CSV file, does not imply that the caller's ids are text.
        is_text_from_file = isinstance(data, str | os.PathLike) and is_string_type(column_type)
        if len(pairs) and not is_text_from_file:
            self._argument_id_types.setdefault("exclude", get_number_type(column_type) or TEXT)
        is_known = pairs.are_known
        unknown_count = len(pairs) - int(np.count_nonzero(is_known))
        summary = f"{table_name}: {format_count(len(pairs), 'pair')} to exclude"
        self._record_summary("exclude", summary, unknown_count)
        return pairs[is_known]

    def _record_summary(self, argument: str, summary: str, unknown_count: int) -> None:
        self.unknown_counts[argument] += unknown_count
        self.notes.append(f"{summary} ({unknown_count:,} unknown)" if unknown_count else summary)


def _list_tables(exclude: ExclusionsLike) -> list[object]:
    """Return the tables and files in `exclude`, which is either a list of them or a single one."""
    if exclude is None:
        return []
    if isinstance(exclude, list | tuple) and any(map(is_pair_source, exclude[:8])):
        return [*exclude]
    return [exclude]
