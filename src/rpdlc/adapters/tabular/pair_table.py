"""Reading of node pairs from a file or an in-memory table, in batches or with labels."""

import os
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from pathlib import Path

import attrs
import pyarrow as pa

from rpdlc.adapters.files.source import open_source
from rpdlc.adapters.files.urls import is_url
from rpdlc.adapters.tabular import cells, vocabulary
from rpdlc.adapters.tabular.edge_ids import parse_edge_ids, require_both_ids
from rpdlc.adapters.tabular.endpoint_columns import EndpointDetector
from rpdlc.adapters.tabular.readers import read_table
from rpdlc.adapters.tabular.table import Table
from rpdlc.adapters.tabular.table_objects import is_pair_collection, read_pair_object
from rpdlc.adapters.tabular.weights_and_labels import parse_labels
from rpdlc.domain.compute.arrays import BoolArray
from rpdlc.domain.compute.columns import Column
from rpdlc.domain.compute.parallel import map_parallel
from rpdlc.domain.errors import InputError
from rpdlc.domain.graph.ids import UNKNOWN, NodeIds
from rpdlc.domain.graph.pairs import PairRows
from rpdlc.domain.read_options import ReadOptions

_MAX_SERIAL_ROWS = 50_000
"""In a larger batch, the two id columns are converted in parallel."""


@attrs.frozen
class PairTable:
    """A table, and the indices of its source and target columns."""

    table: Table
    endpoint_columns: tuple[int, int]

    @classmethod
    def from_table(cls, table: Table, options: ReadOptions, ids: NodeIds) -> PairTable:
        """Detect the columns of `table` that contain the graph's `ids`, or raise `InputError`."""
        # The numeric rank and score columns would make the detection ambiguous.
        if _is_recommendation_output(table, options):
            return cls(table.with_id_columns_note((0, 1)), (0, 1))
        detector = EndpointDetector(table, table.sample, options)
        endpoint_columns = detector.detect(ids)
        if endpoint_columns is None:
            raise detector.build_ambiguity_error()
        if (
            ids.sides
            and ids.sides_share_ids
            and not (detector.specified_columns or detector.name_pairs)
        ):
            _reject_swapped_sides(table, endpoint_columns, ids, options)
        return cls(table.with_id_columns_note(endpoint_columns), endpoint_columns)

    def orient_for_side(self, side: str | None, options: ReadOptions) -> PairTable:
        """Swap the columns of recommendations for `side` "target", which have its ids first."""
        is_reversed = side == "target" and _is_recommendation_output(self.table, options)
        return PairTable(self.table, (1, 0)) if is_reversed else self

    @property
    def description_lines(self) -> list[str]:
        """The table's name and notes, for a summary."""
        return [self.table.name, *self.table.notes]

    def iterate_batches(self, batch_size: int) -> Generator[PairRows]:
        """Yield the pairs in batches of at most `batch_size` rows."""
        row_offset = 0
        for rows in self.table.iterate_batches(batch_size):
            yield self.split_rows(rows, row_offset)
            row_offset += len(rows)

    def split_rows(self, rows: pa.Table, row_offset: int = 0) -> PairRows:
        """Split `rows` into ids and other columns. `row_offset` is their start in the table."""

        def locate_row(row_index: int) -> str:
            return self.table.locate_row(row_offset + row_index)

        def convert_ids(column: int) -> Column:
            return cells.as_ids(rows[column], locate_row)

        map_columns = map_parallel if len(rows) > _MAX_SERIAL_ROWS else map
        sources, targets = map_columns(convert_ids, self.endpoint_columns)
        other_columns = [i for i in range(rows.num_columns) if i not in self.endpoint_columns]
        original_ids = (*map(rows.column, self.endpoint_columns),)
        return PairRows(sources, targets, rows.select(other_columns), original_ids)

    def read_labeled(self) -> tuple[PairRows, BoolArray]:
        """Return all pairs and their labels, from a label column or else the only other column."""
        table = self.table
        rows = table.read_all()
        other_columns = [i for i in range(len(table.names)) if i not in self.endpoint_columns]
        label_column = vocabulary.find_column(vocabulary.LABEL, table.names)
        if label_column is None:
            if len(other_columns) != 1:
                raise InputError(
                    f"{table.name} needs a column called label: 1 for a link, 0 for none"
                )
            label_column = other_columns[0]
        labels = parse_labels(rows[label_column], table.locate_row)
        # Test pairs may add nodes to the graph, so their ids are validated like those of edges.
        sources, targets = parse_edge_ids(
            [rows[column] for column in self.endpoint_columns], table.locate_row
        )
        require_both_ids(sources, targets, table.locate_row, "pair")
        return PairRows(sources, targets, rows.select(other_columns)), labels


def _is_recommendation_output(table: Table, options: ReadOptions) -> bool:
    """Return whether `table` is the output of `recommend`, and no option selects its columns."""
    is_output = table.names[:4] == ["source", "target", "rank", "score"]
    return is_output and options.source is None and options.target is None


def _reject_swapped_sides(
    table: Table, endpoint_columns: tuple[int, int], ids: NodeIds, options: ReadOptions
) -> None:
    """Raise `InputError` if the columns match the sides of `ids` much better when swapped.

    If both sides have an id such as 1, swapped columns would be scored as different pairs.
    """

    def count_unknown_ids(*columns: Column) -> int:
        return sum(
            int((ids.find(column, side) == UNKNOWN).sum())
            for column, side in zip(columns, ids.sides, strict=True)
        )

    first, second = (cells.as_trimmed_text(table.sample[column]) for column in endpoint_columns)
    if count_unknown_ids(first, second) >= 5 * (count_unknown_ids(second, first) + 1):
        first_title, second_title = map(table.get_column_title, endpoint_columns)
        raise InputError(
            f"{table.name}: {first_title} seems to hold ids of the graph's target side, "
            f"and {second_title} of its source side: name the columns with "
            f"{options.format_argument('source')} and {options.format_argument('target')}"
        )


@contextmanager
def open_pairs(pairs: object, options: ReadOptions, ids: NodeIds) -> Iterator[PairTable]:
    """Open pairs in a file or in memory. `ids` are those of the graph that they refer to."""
    if isinstance(pairs, str | os.PathLike):
        with open_source(os.fspath(pairs)) as source:
            yield PairTable.from_table(read_table(source, options, ids.__contains__), options, ids)
    else:
        yield PairTable.from_table(read_pair_object(pairs, "the pairs", options), options, ids)


def is_pair_source(value: object) -> bool:
    """Return whether `value` is a file or table of pairs, as opposed to a single pair."""
    if isinstance(value, str):
        return is_url(value) or Path(value).exists()
    return isinstance(value, os.PathLike) or is_pair_collection(value)
