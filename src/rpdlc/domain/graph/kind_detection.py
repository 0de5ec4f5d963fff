"""Detection of a graph's kind from its edge list, when the user did not specify one."""

from enum import Enum, auto
from functools import cached_property

import attrs
import numpy as np
import pyarrow as pa

from rpdlc.domain.compute.arrays import BoolArray, Float64Array, Int64Array, NodeIndices
from rpdlc.domain.errors import InputError
from rpdlc.domain.formatting import format_count
from rpdlc.domain.graph.kinds import DIRECTED, UNDIRECTED, Bipartite
from rpdlc.domain.graph.pairs import Pairs
from rpdlc.domain.graph.text_index import parse_plain_integers
from rpdlc.domain.read_options import ReadOptions

_MIN_ROW_COUNT = 30
_MIN_RECURRING_IDS = 5
"""With fewer rows, or fewer recurring ids in a column, the values are no evidence of the kind."""
_MIN_OUT_OF_RANGE_COUNT = 15
"""How many occurrences of ids above one column's maximum show that the other's range is longer.

Fewer suffice if there are also self-loops, which are rare when the columns share an id space.
"""
_MIN_RANGE_COVERAGE = 0.85
"""The fraction of its range that a column of sequential ids covers."""
_MIN_LOG_LIKELIHOOD_RATIO = 6
"""The evidence against independent id spaces that shows two columns to hold the same nodes."""


class KindHint(Enum):
    """What a file format or a header implies about the two endpoints of an edge."""

    NONE = auto()
    UNIPARTITE = auto()
    """They have the same entity type, as node1 and node2 do."""
    DIRECTED = auto()
    """They have the same entity type, and edges are directed from the first to the second."""
    AMBIGUOUS_NAMES = auto()
    """Their names differ, and may denote either two roles or two entity types."""
    BIPARTITE = auto()
    """They have different entity types, so the graph is bipartite."""


@attrs.frozen(eq=False)
class KindDetector:
    """Combines a `hint` with statistics of `pairs`, both of whose columns index the same `ids`."""

    name: str
    hint: KindHint
    ids: pa.Array
    pairs: Pairs
    side_masks: tuple[BoolArray, BoolArray]
    """Masks of the ids that are in the source column, and of those in the target column."""

    def is_bipartite(self) -> bool:
        """Return whether the two columns are the sides of a bipartite graph.

        Raises `InputError` if they have integer ids in common, but may be separate id spaces.
        """
        if self.hint is KindHint.BIPARTITE:
            return True
        if not self._is_in_both_columns.any():
            return len(self.pairs) >= _MIN_ROW_COUNT and self._has_recurring_ids()
        if self._may_have_two_id_spaces() and not self._has_evidence_of_one_id_space():
            shared_id = self.ids[int(self._is_in_both_columns.argmax())].as_py()
            raise InputError(
                f"{self.name}: is {shared_id} in one column the same node as {shared_id} in the "
                f"other? Say {_format_kind_option(Bipartite.name)} if they are two kinds of thing, "
                f"such as users and items, and else {_format_kind_option(UNDIRECTED.name)} or "
                f"{_format_kind_option(DIRECTED.name)}"
            )
        return False

    def detect_direction(
        self, arcs: Pairs, undirected_edge_count: int, weights: Float64Array | None
    ) -> tuple[bool, tuple[str, ...]]:
        """Return whether the graph is directed, and notes for the summary line.

        `arcs` are the rows that may have a direction, and `weights` are theirs. Ignoring direction,
        they form `undirected_edge_count` edges.
        """
        reciprocal_count = 0
        if len(arcs) > undirected_edge_count:
            reciprocal_count = len(DIRECTED.deduplicate(arcs)) - undirected_edge_count
        one_way_count = undirected_edge_count - reciprocal_count
        if reciprocal_count and weights is not None and (is_negative := weights < 0).any():
            # Merging the two directions would average a negative rating with its reverse.
            reverse_keys = DIRECTED.compute_keys(arcs[is_negative].reverse())
            if (
                one_way_count
                or np.isin(reverse_keys, DIRECTED.compute_keys(arcs[~is_negative])).any()
            ):
                return True, ("signed links keep their direction",)
        has_direction_hint = self.hint is KindHint.DIRECTED
        if not one_way_count or not (reciprocal_count or has_direction_hint):
            return False, ()
        if reciprocal_count and has_direction_hint:
            return True, ()
        note = (
            f"{format_count(reciprocal_count, 'link')} listed both ways and {one_way_count:,} one "
            f"way: {_format_kind_option(DIRECTED.name)} keeps the direction"
        )
        return False, (note,)

    @cached_property
    def _is_in_both_columns(self) -> BoolArray:
        return self.side_masks[0] & self.side_masks[1]

    @cached_property
    def _occurrence_counts(self) -> list[Int64Array]:
        """For the source column and the target column, how often each id occurs."""
        columns = (self.pairs.sources, self.pairs.targets)
        return [np.bincount(column, minlength=len(self.ids)) for column in columns]

    @cached_property
    def _integer_ids(self) -> NodeIndices | None:
        """The integer value of each id, or None unless all are plain integers."""
        return parse_plain_integers(self.ids)

    @cached_property
    def _self_loop_count(self) -> int:
        """The number of ids that have a self-loop."""
        return len(np.unique(self.pairs.sources[self.pairs.sources == self.pairs.targets]))

    def _has_recurring_ids(self) -> bool:
        """Return whether each column has `_MIN_RECURRING_IDS` ids that occur more than once."""
        return all(
            np.count_nonzero(counts > 1) >= _MIN_RECURRING_IDS for counts in self._occurrence_counts
        )

    def _may_have_two_id_spaces(self) -> bool:
        """Return whether the columns may be numbered independently, as users and items are."""
        if self.hint not in (KindHint.NONE, KindHint.AMBIGUOUS_NAMES):
            return False
        if self.hint is KindHint.AMBIGUOUS_NAMES:
            shared_nodes = np.flatnonzero(self._is_in_both_columns)[:100]
            return all(self.ids[int(node)].as_py().isdecimal() for node in shared_nodes)
        if len(self.pairs) < _MIN_ROW_COUNT or (integer_ids := self._integer_ids) is None:
            return False
        return self._is_shard(integer_ids) or self._has_unequal_id_ranges(integer_ids)

    def _is_shard(self, integer_ids: NodeIndices) -> bool:
        """Return whether most rows of one column lie outside the other column's range of ids.

        That holds for a shard of a ratings file, whose user ids need not start at 0 or 1.
        """
        if not self._has_recurring_ids():
            return False
        opposite_counts = reversed(self._occurrence_counts)
        for side_mask, counts in zip(self.side_masks, opposite_counts, strict=True):
            side_ids = integer_ids[side_mask]
            is_outside = (integer_ids < side_ids.min()) | (integer_ids > side_ids.max())
            if 2 * counts[is_outside].sum() > len(self.pairs):
                return True
        return False

    def _has_unequal_id_ranges(self, integer_ids: NodeIndices) -> bool:
        """Return whether the columns are sequential ids from 0 or 1, up to different maxima."""
        short_range, long_range = sorted(
            (integer_ids[mask] for mask in self.side_masks), key=np.max
        )
        # With one id space, these ids would occur in both columns.
        is_out_of_range = integer_ids > short_range.max()
        if not is_out_of_range.any():
            return False
        out_of_range_count = sum(
            counts[is_out_of_range].sum() for counts in self._occurrence_counts
        )
        is_range_longer = out_of_range_count >= _MIN_OUT_OF_RANGE_COUNT or (
            out_of_range_count > 5 and is_out_of_range.sum() > 1 and self._self_loop_count > 1
        )
        if not is_range_longer:
            return False
        is_sequential = [
            values.min() <= 1 and len(values) >= _MIN_RANGE_COVERAGE * values.max()
            for values in (short_range, long_range)
        ]
        if all(is_sequential):
            return True
        # An item catalog may have gaps in its ids. Then the self-loops that independent id spaces
        # produce by chance are required as further evidence.
        return (
            any(is_sequential)
            and self._self_loop_count > 0
            and bool(long_range.max() > 1.1 * short_range.max())
        )

    def _has_evidence_of_one_id_space(self) -> bool:
        """Return whether the rows deviate from the null hypothesis of independent id spaces.

        Under that hypothesis, self-loops, reciprocal rows and rows with source < target occur only
        at their chance rates.
        """
        if self._are_endpoints_sorted():
            return True
        arcs = DIRECTED.deduplicate(self.pairs)
        out_degrees = np.bincount(arcs.sources, minlength=len(self.ids))
        in_degrees = np.bincount(arcs.targets, minlength=len(self.ids))
        self_loop_rates = out_degrees * in_degrees / len(arcs)  # in the configuration model
        expected_self_loop_count = np.minimum(self_loop_rates, 1).sum()
        expected_reciprocal_count = self_loop_rates.sum() ** 2 / 2
        reciprocal_count = len(arcs) - len(UNDIRECTED.deduplicate(arcs))
        return (
            _is_poisson_outlier(self._self_loop_count, expected_self_loop_count)
            or (
                reciprocal_count > expected_reciprocal_count
                and _is_poisson_outlier(reciprocal_count, expected_reciprocal_count)
            )
            or 2 * reciprocal_count >= 0.9 * len(arcs)
        )

    def _are_endpoints_sorted(self) -> bool:
        """Return whether the smaller id is always in the same column, although the two overlap."""
        pairs = self.pairs[self.pairs.sources != self.pairs.targets]
        integer_ids = self._integer_ids
        if integer_ids is None or len(pairs) < _MIN_ROW_COUNT:
            return False
        is_source, is_target = self.side_masks
        is_reversible = is_target[pairs.sources] & is_source[pairs.targets]
        is_ascending = integer_ids[pairs.sources] < integer_ids[pairs.targets]
        return bool(is_reversible.any() and (is_ascending.all() or not is_ascending.any()))


def _is_poisson_outlier(observed: int, expected: float) -> bool:
    """Return whether `observed` differs from the Poisson mean `expected` significantly and 4-fold.

    Skewed degrees bias `expected`, so a smaller factor does not count, however significant it is.
    """
    log_likelihood_ratio = (
        expected - observed + observed * np.log(max(observed, 1) / max(expected, 1e-9))
    )
    is_close = expected / 4 < observed < expected * 4
    return bool(log_likelihood_ratio >= _MIN_LOG_LIKELIHOOD_RATIO and not is_close)


def _format_kind_option(kind_name: str) -> str:
    return ReadOptions().format_argument("kind", kind_name)
