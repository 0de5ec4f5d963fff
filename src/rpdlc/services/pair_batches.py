"""Batch processing of a stream of pairs, with one output row for each input row."""

from collections import Counter
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing
from typing import Protocol

import attrs
import numpy as np
import pyarrow as pa

from rpdlc.domain.compute.arrays import Array
from rpdlc.domain.compute.columns import build_nullable_column
from rpdlc.domain.compute.parallel import prefetch_items
from rpdlc.domain.errors import InputError
from rpdlc.domain.formatting import format_count
from rpdlc.domain.graph.graph import Graph
from rpdlc.domain.graph.id_types import is_string_type
from rpdlc.domain.graph.pair_status import (
    PairStatus,
    build_status_column,
    classify_pairs,
    count_statuses,
)
from rpdlc.domain.graph.pairs import PairRows, Pairs

ColumnFunction = Callable[[Pairs, Array], Mapping[str, Array]]
"""Maps pairs and their statuses to output columns, with NaN for null. It may edit the statuses."""


class PairSource(Protocol):
    """A user's table of pairs, open for reading."""

    @property
    def description_lines(self) -> Sequence[str]:
        """The table's name, followed by any notes on how it was read."""

    def iterate_batches(self, size: int) -> Generator[PairRows]:
        """Yield the rows from the first, in batches of about `size`."""


def get_batch_size(graph: Graph, streaming: bool = True) -> int:
    """Return the number of pairs in a batch.

    Large batches amortize each source's expansion over many pairs, and memory bounds their size.
    A caller that is not `streaming` holds all results in memory anyway, and gets larger ones.
    """
    if graph.node_count < 5_000:
        return 2**20
    return 3 * 2**21 if streaming else 2**23


@attrs.define(eq=False)
class PairResults:
    """The results for a table of pairs, computed lazily in batches.

    Iteration yields Arrow tables, with one output row for each input row. Afterward, `counts`
    holds the number of pairs with each status, and `str` returns a one-line summary.
    """

    _graph: Graph = attrs.field(repr=False)
    _open_source: Callable[[], AbstractContextManager[PairSource]] = attrs.field(repr=False)
    _compute_columns: ColumnFunction = attrs.field(repr=False)
    _streaming: bool = attrs.field(repr=False)
    """Whether the next batch is read in the background while the current one is processed."""
    _text_ids: bool = attrs.field(default=False, repr=False)
    """Whether ids are returned as text rather than in their input types."""
    _prepare: Callable[[Iterator[Pairs]], Sequence[str]] | None = attrs.field(
        default=None, repr=False
    )
    """Receives every batch of pairs in a first pass, and returns notes for the summary."""
    _max_batch_size: int = attrs.field(default=2**62, repr=False)
    counts: Counter[str] = attrs.field(factory=Counter, init=False)
    _description_lines: Sequence[str] = attrs.field(default=("",), init=False, repr=False)

    def __iter__(self) -> Iterator[pa.Table]:
        self.counts.clear()
        with self._open_source() as source:
            batch_size = min(self._max_batch_size, get_batch_size(self._graph, self._streaming))
            notes: Sequence[str] = ()
            if self._prepare is not None:
                first_pass = map(self._graph.locate_pairs, source.iterate_batches(batch_size))
                notes = self._prepare(first_pass)
            open_batches = prefetch_items if self._streaming else closing
            with open_batches(source.iterate_batches(batch_size)) as batches:
                if self._streaming:
                    # Load the graph's tables and the kernels while the first batch is read.
                    self._compute_columns(Pairs([], []), np.empty(0, np.uint8))
                yield from map(self._process_batch, batches)
            # The description counts comment lines, so it is complete only after the last batch.
            self._description_lines = [*source.description_lines, *notes]

    def __str__(self) -> str:
        name, *notes = self._description_lines
        return "; ".join([f"{name}: {format_status_counts(self.counts)}", *notes])

    def iterate_if_any_known(self) -> Iterator[pa.Table]:
        """Yield the same tables, but raise `InputError` if every pair has an unknown id.

        While that holds, the newest table is buffered, so an input of one batch yields nothing.
        """
        buffered: list[pa.Table] = []
        for table in self:
            buffered.append(table)
            max_buffered = 1 if _are_all_unknown(self.counts) else 0
            while len(buffered) > max_buffered:
                yield buffered.pop(0)
        require_any_known_pair(self._graph, self.counts)

    def _process_batch(self, rows: PairRows) -> pa.Table:
        """Return the output table for `rows`, and add their statuses to `counts`."""
        pairs = self._graph.locate_pairs(rows)
        statuses = classify_pairs(self._graph, pairs)
        columns = {
            name: build_nullable_column(values)
            for name, values in self._compute_columns(pairs, statuses).items()
        }
        self.counts.update(count_statuses(statuses))
        table = rows.build_output_table({**columns, "status": build_status_column(statuses)})
        if not self._text_ids:
            for index, ids in enumerate(rows.original_ids):
                if not (is_string_type(ids.type) or pa.types.is_null(ids.type)):
                    table = table.set_column(index, table.column_names[index], ids)
        return table


def format_status_counts(counts: Counter[str]) -> str:
    """Format the number of pairs by status, such as "3 pairs (2 ok, 1 linked)"."""
    total = format_count(counts.total(), "pair")
    breakdown = ", ".join(f"{count:,} {status}" for status, count in counts.most_common())
    return f"{total} ({breakdown})" if breakdown else total


def require_any_known_pair(graph: Graph, counts: Counter[str]) -> None:
    """Raise `InputError` if the only status in `counts` is `unknown`."""
    if _are_all_unknown(counts):
        raise InputError(
            "every pair has an id that the graph lacks; "
            f"its ids look like {graph.ids[graph.nodes_by_degree[0]]!r}: "
            "check the model or graph, and `source` and `target`"
        )


def _are_all_unknown(counts: Counter[str]) -> bool:
    return counts.keys() == {PairStatus.UNKNOWN.label}
