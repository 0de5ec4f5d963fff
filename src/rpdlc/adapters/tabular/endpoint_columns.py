"""Detection of the source and target columns of a table, from column names and values."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
import pyarrow as pa

from rpdlc.adapters.tabular import vocabulary
from rpdlc.adapters.tabular.column_options import select_role_column
from rpdlc.adapters.tabular.column_profiles import (
    MIN_OVERLAP,
    YEAR_RANGE,
    ColumnPairProfile,
    ColumnProfile,
    profile_columns,
)
from rpdlc.adapters.tabular.table import Table
from rpdlc.domain.errors import InputError
from rpdlc.domain.graph.ids import UNKNOWN, NodeIds
from rpdlc.domain.graph.kind_detection import KindHint
from rpdlc.domain.read_options import ReadOptions

EndpointColumns = tuple[int, int]
"""The indices of the source column and the target column."""

_MAX_PROFILED_COLUMNS = 40
_MAX_NAME_PAIRS = 20
_COMPETING_EVIDENCE = 2.5
"""A pair with this `ColumnPairProfile.evidence` counts against the other pairs."""
_CONCLUSIVE_EVIDENCE = 5
"""A pair with this `ColumnPairProfile.evidence` can be selected without support from its names."""


class EndpointDetector:
    """Proposes column pairs by name or by value, and accepts one that no other pair outranks.

    Parameters
    ----------
    table : Table
        The table of edges or pairs.
    rows : pyarrow.Table
        The rows of `table` to profile.
    options : ReadOptions
        Its `source` and `target` fix endpoints, and its `weight` and `time` exclude columns.

    Attributes
    ----------
    given : set of int
        The columns that `options` specifies as endpoints.
    twins : list of tuple of int
        The column pairs with paired names, such as source and target, that agree with `options`.
    columns : dict of int to ColumnProfile
        The profiles of the candidate columns. Empty if there is no choice to make.
    """

    def __init__(self, table: Table, rows: pa.Table, options: ReadOptions) -> None:
        self._table = table
        self._options = options
        self._source = select_role_column(table, options, "source")
        self._target = select_role_column(table, options, "target")
        value_columns = [select_role_column(table, options, role) for role in ("weight", "time")]
        self._eligible_columns = [i for i in range(len(table.names)) if i not in value_columns]
        self.specified_columns = {self._source, self._target} - {None}
        self.name_pairs = [
            indices
            for indices in vocabulary.find_paired_names(table.names)
            if self.specified_columns <= set(indices) <= set(self._eligible_columns)
        ][:_MAX_NAME_PAIRS]
        required_columns = self.specified_columns.union(*self.name_pairs)
        candidate_columns = [
            column
            for column in self._eligible_columns
            if column < _MAX_PROFILED_COLUMNS or column in required_columns
        ]
        needs_profiles = len(self.specified_columns) < 2 and len(candidate_columns) > (
            2 if self.name_pairs else 1
        )
        self.profiles = profile_columns(rows, candidate_columns) if needs_profiles else {}

    def detect(self, ids: NodeIds | None = None) -> EndpointColumns | None:
        """Return the source and target columns, or None if they are ambiguous.

        For a table of pairs, `ids` are the node ids of the graph that the pairs refer to.
        """
        if self._source is not None and self._target is not None:
            return None if self._source == self._target else (self._source, self._target)
        if len(self.profiles) < 2:  # there is no choice, or there are no values to compare
            column_pairs = combinations(self._eligible_columns[:_MAX_PROFILED_COLUMNS], 2)
            choices = [*self.name_pairs, *column_pairs]
            endpoints = next(
                (indices for indices in choices if self.specified_columns <= set(indices)), None
            )
        elif ids is None:
            endpoints = self._detect_bipartite_columns() or self._detect_edge_columns()
        else:
            endpoints = self._detect_bipartite_columns() or self._detect_pair_columns(ids)
        if endpoints and self._are_reversed(endpoints, ids):
            return endpoints[1], endpoints[0]
        return endpoints

    def build_ambiguity_error(self) -> InputError:
        """Return the error to raise if `detect` returns None."""
        table, options = self._table, self._options
        description = table.describe_columns(range(len(table.names)))
        arguments = " and ".join(map(options.format_argument, ("source", "target")))
        if len(table.names) > 2:
            return InputError(
                f"{table.name}: which of {description} hold the two ids? Name them with {arguments}"
            )
        hint = f"check {options.format_argument('delimiter')}, {arguments}"
        return InputError(f"{table.name} needs two columns of ids, and has {description}: {hint}")

    def _are_reversed(self, endpoints: EndpointColumns, ids: NodeIds | None) -> bool:
        """Return whether the target is first, by the options or else by the column names.

        A user column is the source and an item column the target, whatever their order in the file.
        """
        first, second = endpoints
        if self.specified_columns:
            return self._source == second or self._target == first
        first_name, second_name = self._table.names[first], self._table.names[second]
        may_confuse_sides = ids is None or (bool(ids.sides) and ids.sides_share_ids)
        return (
            (second, first) in self.name_pairs
            or vocabulary.are_reversed(first_name, second_name)
            or (may_confuse_sides and vocabulary.are_user_and_item(second_name, first_name))
        )

    def _detect_bipartite_columns(self) -> EndpointColumns | None:
        """Return the columns that are named as two sides, unless another pair has evidence.

        User ids and item ids overlap only by chance, so an overlap with a rating is irrelevant.
        """
        named_pairs = self._propose_by_name()
        if len(named_pairs) != 1:
            return None
        [proposal] = named_pairs
        if proposal.has_measure or proposal.is_numbered_list:
            return None
        hint = vocabulary.infer_kind_hint(*(self._table.names[i] for i in proposal.indices))
        if hint is not KindHint.BIPARTITE:
            return None
        has_competitor = any(
            pair.indices != proposal.indices and pair.evidence >= _COMPETING_EVIDENCE
            for pair in self._profile_pairs(list(self.profiles.values()))
        )
        return None if has_competitor else proposal.indices

    def _detect_edge_columns(self) -> EndpointColumns | None:
        """Return the endpoint columns from the table alone, without the ids of a graph."""
        pairs = self._profile_pairs(list(self.profiles.values()))
        if (
            len(self.profiles) == 2
            and pairs
            and (pairs[0].intersection_size or self.specified_columns)
        ):
            return pairs[0].indices
        named_pairs = self._propose_by_name()
        id_columns = _find_plausible_id_columns(pairs)
        if self.name_pairs and named_pairs and _are_disjoint_sides(named_pairs[0], id_columns):
            pairs = [pair for pair in pairs if not self._is_chance_overlap(pair, named_pairs[0])]

        # A pair that is named only by elimination also needs support from its values.
        is_only_pair = len(pairs) == 1 and not pairs[0].has_measure
        if not (self.name_pairs or is_only_pair):
            named_pairs = [
                pair for pair in named_pairs if pair.overlap or pair.profiles <= id_columns
            ]

        if named_pairs:
            proposals = named_pairs
        elif any(pair.evidence >= _CONCLUSIVE_EVIDENCE for pair in pairs):
            return _select_proposal(_propose_by_evidence(pairs), pairs)
        elif len(pairs) > 1:
            proposals = self._propose_by_elimination(pairs, id_columns)
        else:
            return None
        if not self.name_pairs:
            proposals = [pair for pair in proposals if not pair.is_numbered_list]
        return _select_proposal(proposals, pairs)

    def _is_chance_overlap(self, pair: ColumnPairProfile, named_pair: ColumnPairProfile) -> bool:
        """Return whether `pair` is an inconclusive match of `named_pair` with a weight or time."""
        other_columns = set(pair.indices) - set(named_pair.indices)
        if len(other_columns) != 1 or pair.evidence >= _CONCLUSIVE_EVIDENCE:
            return False
        return not vocabulary.may_name_ids(self._table.names[other_columns.pop()])

    def _detect_pair_columns(self, ids: NodeIds) -> EndpointColumns | None:
        """Return the columns that contain the graph's `ids`, other than by chance."""
        match_rates = {
            index: np.mean(ids.find(column.values) != UNKNOWN)
            for index, column in self.profiles.items()
        }
        max_rate = max(match_rates.values())
        matching_columns = [
            column for column in self.profiles.values() if match_rates[column.index] > max_rate / 2
        ]
        id_columns = [
            column
            for column in matching_columns
            if len(self.profiles) == 2 or not _may_match_ids_by_chance(column, len(ids))
        ]
        pairs = self._profile_pairs(id_columns)
        named_pairs = self._propose_by_name()
        proposals = [pair for pair in named_pairs if pair.profiles <= set(id_columns)]
        if pairs and proposals:
            return _select_proposal(proposals, pairs)
        if len(pairs) == 1 and (
            id_columns == matching_columns
            or min(match_rates[column.index] for column in id_columns) > 0.9 * max_rate
        ):
            return None if named_pairs and self.name_pairs else pairs[0].indices
        if pairs and named_pairs:  # the names contradict the values
            return None
        endpoints = self._detect_edge_columns()
        if endpoints is None or len(matching_columns) < 2 or self.name_pairs:
            return endpoints
        return endpoints if all(match_rates[column] for column in endpoints) else None

    def _profile_pairs(self, columns: Sequence[ColumnProfile]) -> list[ColumnPairProfile]:
        """Return the profiles of all pairs of `columns` that include the `given` columns."""
        return [
            ColumnPairProfile(left, right)
            for left, right in combinations(columns, 2)
            if self.specified_columns <= {left.index, right.index}
        ]

    def _propose_by_name(self) -> list[ColumnPairProfile]:
        """Return the pairs with paired names, or else the pair that no name rules out."""
        columns, names = self.profiles, self._table.names
        named_pairs = [
            ColumnPairProfile(columns[source], columns[target])
            for source, target in self.name_pairs
            if source in columns and target in columns
        ]
        if named_pairs:
            return named_pairs
        candidates = [
            column for column in columns.values() if vocabulary.may_name_ids(names[column.index])
        ]
        entity_columns = [
            column for column in candidates if vocabulary.is_entity_name(names[column.index])
        ]
        key_columns = [column for column in entity_columns if column.is_key]
        if len(entity_columns) == 3 and key_columns:  # id, user_id, item_id
            row_key = next((key for key in key_columns if key.is_row_number), key_columns[0])
            entity_columns.remove(row_key)
            pairs = self._profile_pairs(entity_columns)
            return [pair for pair in pairs if pair.distinct_pair_count > len(pair.left.codes) / 2]
        is_unambiguous = len(candidates) == 2 or (
            entity_columns == candidates[:2] and not key_columns
        )
        return self._profile_pairs(candidates[:2]) if is_unambiguous else []

    def _propose_by_elimination(
        self, pairs: list[ColumnPairProfile], id_columns: set[ColumnProfile]
    ) -> list[ColumnPairProfile]:
        """Return the only one of `pairs` that can be the endpoints, or an empty list.

        Its columns must have many ids in common, or else be the first two columns.
        """
        non_key_columns = {column for column in id_columns if not column.is_key}
        has_shared_key = any(pair.intersection_size and pair.right.is_key for pair in pairs)
        for pair in pairs:
            is_first = pair.indices == tuple(self.profiles)[:2]
            has_high_overlap = (
                pair.intersection_size > (0 if pair.is_text else 10) and pair.overlap >= 0.5
            )
            if (
                pair.profiles == non_key_columns
                and not pair.has_functional_dependency
                and (has_high_overlap or (is_first and not has_shared_key))
            ):
                return [pair]
            if pair.profiles == id_columns and (is_first or has_high_overlap):
                return [pair]
            is_star = pair.left.distinct_count == 1 and not pair.has_measure
            if is_first and pair.profiles >= id_columns and (pair.intersection_size or is_star):
                return [pair]
            # In a small file without a header, the third column is a weight by convention.
            if (
                is_first
                and not self._table.has_header
                and pair.overlap >= MIN_OVERLAP
                and pair.is_simple
            ):
                margin = 1 + pair.left.is_key + pair.right.is_key / 2
                has_competitor = any(
                    not competitor.self_loop_count and margin * competitor.overlap > pair.overlap
                    for competitor in pairs[1:]
                )
                return [] if has_competitor else [pair]
        return []


def _propose_by_evidence(pairs: list[ColumnPairProfile]) -> list[ColumnPairProfile]:
    """Return the conclusive pair that has no competitor, or is the only simple graph among them."""
    competitors = [pair for pair in pairs if pair.evidence >= _COMPETING_EVIDENCE]
    return [
        pair
        for pair in pairs
        if pair.evidence >= _CONCLUSIVE_EVIDENCE
        and all(
            competitor is pair or (pair.is_simple and not competitor.is_simple)
            for competitor in competitors
        )
    ]


def _find_plausible_id_columns(pairs: list[ColumnPairProfile]) -> set[ColumnProfile]:
    """Return the columns of `pairs` that are not measures, times or of low cardinality.

    With three or more non-key columns, a cardinality is low up to half of the second highest.
    """
    columns = {
        column
        for pair in pairs
        for column in pair.profiles
        if not column.is_measure and (pair.overlap >= MIN_OVERLAP or not column.is_unix_time)
    }
    cardinalities = sorted(column.distinct_count for column in columns if not column.is_key)
    threshold = cardinalities[-2] / 2 if len(cardinalities) > 2 else 1
    return {column for column in columns if column.distinct_count > threshold}


def _are_disjoint_sides(pair: ColumnPairProfile, id_columns: set[ColumnProfile]) -> bool:
    """Return whether the columns have disjoint, repeated ids, as in a bipartite graph."""
    has_key = pair.left.is_key or pair.right.is_key
    return not pair.intersection_size and pair.profiles <= id_columns and not has_key


def _select_proposal(
    proposals: list[ColumnPairProfile], pairs: list[ColumnPairProfile]
) -> EndpointColumns | None:
    """Return the first of `proposals` that none of `pairs` outranks, or None if ambiguous."""
    non_key_columns = {column for column in _find_plausible_id_columns(pairs) if not column.is_key}
    remaining = [
        proposal
        for proposal in proposals
        if not any(_outranks(competitor, proposal, non_key_columns) for competitor in pairs)
    ]
    remaining = [proposal for proposal in remaining if proposal.evidence] or remaining
    if not remaining:
        return None
    # Several proposals may remain if they give the same graph, as source_id and source_name do.
    selected = remaining[0]
    if any(proposal.distinct_pair_count > selected.distinct_pair_count for proposal in remaining):
        return None
    return selected.indices


def _outranks(
    competitor: ColumnPairProfile, proposal: ColumnPairProfile, non_key_columns: set[ColumnProfile]
) -> bool:
    """Return whether the values support `competitor` more than `proposal`.

    `non_key_columns` are the plausible id columns with repeated values.
    """
    is_competing = competitor.evidence >= _COMPETING_EVIDENCE
    if proposal.evidence:
        margin = 0.75 if competitor.is_simple and not proposal.is_simple else 2
        return is_competing and competitor.intersection_size > margin * proposal.intersection_size
    if (
        competitor.has_measure
        or competitor.overlap < MIN_OVERLAP
        or competitor.self_loop_count > competitor.distinct_pair_count / 8 + 1
    ):
        return False
    if (
        proposal.has_measure
        or proposal.self_loop_count > proposal.distinct_pair_count / 2
        or is_competing
    ):
        return set(competitor.indices) != set(proposal.indices)
    if proposal.profiles <= non_key_columns:
        overlap_threshold = max(0.75, 2 * proposal.overlap)
    else:  # keys and low-cardinality columns are easier to outrank
        overlap_threshold = 1.2 * proposal.overlap
    return (
        competitor.intersection_size > 5
        and competitor.overlap > overlap_threshold
        and not competitor.profiles.isdisjoint(non_key_columns)
    )


def _may_match_ids_by_chance(column: ColumnProfile, node_count: int) -> bool:
    """Return whether `column` resembles labels, row numbers, ratings or years.

    These values are valid ids too, in a graph whose ids are small integers.
    """
    row_count = len(column.codes)
    is_year = column.is_in_range(*YEAR_RANGE)
    if column.is_in_range(0, 1) and column.index > 1:
        return True
    if column.is_row_number or (column.is_key and not column.is_text and row_count > 8):
        return bool(np.ptp(column.numbers) < 2 * row_count) or is_year
    is_rating = column.is_in_range(0, 100) and 2 * column.distinct_count <= min(
        row_count, node_count
    )
    return not column.is_ascending and (is_rating or (row_count > 5 and is_year))
