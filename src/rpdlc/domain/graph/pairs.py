"""Pairs of nodes: as node indices in a graph, and as ids in a user's table."""

from collections.abc import Iterable, Mapping
from typing import Self

import attrs
import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from rpdlc.domain.compute.arrays import Array, BoolArray, Int64Array, NodeIndices
from rpdlc.domain.compute.columns import Column
from rpdlc.domain.compute.jit import kernel
from rpdlc.domain.compute.parallel import map_parallel, split_for_threads
from rpdlc.domain.compute.rows import concatenate_rows, find_rows, map_rows, take_rows
from rpdlc.domain.compute.runs import split_between_runs
from rpdlc.domain.compute.sorting import argsort_nodes


def _to_node_indices(values: ArrayLike) -> NodeIndices:
    return np.ascontiguousarray(values, dtype=np.int32)


@attrs.frozen(eq=False)
class Pairs:
    """Two arrays of node indices, of equal length.

    `reverse` gives different pairs in a directed graph. `flip` gives the same pairs in their other
    orientation, from target to source, and records that in `flipped`.
    """

    sources: NodeIndices = attrs.field(converter=_to_node_indices)
    targets: NodeIndices = attrs.field(converter=_to_node_indices)
    flipped: BoolArray | None = None
    """A mask of the pairs whose endpoints are swapped relative to the query. None if none is."""

    @classmethod
    def unpack(cls, keys: Int64Array) -> Self:
        """Return the pairs whose `pack` gives `keys`."""
        sources = np.right_shift(keys, 32, out=np.empty(len(keys), np.int32), casting="unsafe")
        return cls(sources, keys.astype(np.int32))

    @classmethod
    def concatenate(cls, batches: Iterable[Pairs]) -> Self:
        """Concatenate one or more `batches`. The result has a `flipped` mask if any of them has."""
        batches = list(batches)
        flipped = None
        if any(batch.flipped is not None for batch in batches):
            flipped = concatenate_rows([batch.are_flipped for batch in batches])
        sources = concatenate_rows([batch.sources for batch in batches])
        targets = concatenate_rows([batch.targets for batch in batches])
        return cls(sources, targets, flipped)

    @classmethod
    def from_product(cls, sources: Array, targets: Array) -> Self:
        """Return the Cartesian product of `sources` and `targets`, grouped by source."""
        return cls(np.repeat(sources, len(targets)), np.tile(targets, len(sources)))

    def __len__(self) -> int:
        return len(self.sources)

    def __getitem__(self, rows: slice | Array) -> Pairs:
        if isinstance(rows, slice):
            flipped = None if self.flipped is None else self.flipped[rows]
            return Pairs(self.sources[rows], self.targets[rows], flipped)
        indices = np.asarray(rows)
        if indices.dtype == np.bool_:
            assert len(indices) == len(self)
            indices = find_rows(np.asarray, indices)
        flipped = None if self.flipped is None else take_rows(self.flipped, indices)
        return Pairs(take_rows(self.sources, indices), take_rows(self.targets, indices), flipped)

    @property
    def are_known(self) -> BoolArray:
        """Whether neither endpoint of each pair is `UNKNOWN`, the only negative node index."""
        return (self.sources | self.targets) >= 0

    def pack(self) -> Int64Array:
        """Return `source << 32 | target` for each pair, which sorts by source, then by target."""
        keys: Int64Array = self.sources.astype(np.int64)
        keys <<= 32
        keys |= self.targets
        return keys

    def reverse(self) -> Pairs:
        """Return the pairs with sources and targets swapped, and no `flipped` mask."""
        return Pairs(self.targets, self.sources)

    def add_flipped(self) -> Pairs:
        """Return all pairs, followed by all pairs flipped."""
        return Pairs.concatenate([self, self.flip()])

    def flip(self) -> Pairs:
        """Return the pairs in their other orientation, with `flipped` inverted."""
        return Pairs(self.targets, self.sources, ~self.are_flipped)

    @property
    def are_flipped(self) -> BoolArray:
        """`flipped`, or an all-false mask if that is None."""
        return np.zeros(len(self), np.bool_) if self.flipped is None else self.flipped

    def unflip(self) -> Pairs:
        """Return the pairs in the orientation of the query, with no `flipped` mask."""
        if self.flipped is None:
            return self
        xor_mask = (self.sources ^ self.targets) * self.flipped  # a branchless conditional swap
        return Pairs(self.sources ^ xor_mask, self.targets ^ xor_mask)

    def interleave_flipped(self) -> Pairs:
        """Return each pair, directly followed by its flipped orientation."""
        sources = np.stack([self.sources, self.targets], axis=1).ravel()
        targets = np.stack([self.targets, self.sources], axis=1).ravel()
        return Pairs(sources, targets, np.tile([False, True], len(self)))

    def group_by_source(self) -> tuple[Pairs, Array]:
        """Return the pairs sorted stably by source, and the original row of each."""
        if map_rows(np.greater_equal, self.sources[1:], self.sources[:-1]).all():
            return self, np.arange(len(self), dtype=np.uint32)
        order = argsort_nodes(self.sources)
        return self[order], order

    def find_unique(self) -> tuple[Pairs, Array]:
        """Return the unique pairs, sorted by source, and each row's index among those.

        Pairs that differ in `flipped` are different.
        """
        grouped, order = self.group_by_source()
        is_first = np.empty(len(self), np.bool_)
        unique_indices = np.empty(len(self), np.uint32)
        inverse = np.empty(len(self), np.uint32)
        chunks = split_between_runs(
            grouped.sources, split_for_threads(len(self), 2**16, chunks_per_thread=1)
        )

        def index_chunk(rows: slice) -> int:
            chunk = grouped[rows]
            return _index_unique_pairs(
                chunk.sources, chunk.targets, chunk.flipped, is_first[rows], unique_indices[rows]
            )

        chunk_offsets = np.cumsum([0, *map_parallel(index_chunk, chunks)], dtype=np.uint32)

        def write_inverse(chunk_index: int) -> None:
            rows = chunks[chunk_index]
            unique_indices[rows] += chunk_offsets[chunk_index]
            inverse[order[rows]] = unique_indices[rows]

        map_parallel(write_inverse, range(len(chunks)))
        unique_pairs = grouped if chunk_offsets[-1] == len(self) else grouped[is_first]
        return unique_pairs, inverse


@attrs.frozen(eq=False)
class PairRows:
    """The rows of a user's table of pairs, with the ids as strings."""

    sources: Column
    targets: Column
    other_columns: pa.Table
    """The input's other columns, which are passed through to the output."""
    original_ids: tuple[Column, ...] = ()
    """The two id columns before their conversion to strings."""

    def __len__(self) -> int:
        return len(self.sources)

    def build_output_table(self, result_columns: Mapping[str, Column]) -> pa.Table:
        """Return a table of the ids, the `result_columns` and the `other_columns`.

        An input column whose name collides with an earlier one, ignoring case, becomes `input_*`.
        """
        names = ["source", "target", *result_columns]
        for name in self.other_columns.column_names:
            name = name or "index"
            while name.lower() in map(str.lower, names):
                name = f"input_{name}"
            names.append(name)
        columns = [
            self.sources,
            self.targets,
            *result_columns.values(),
            *self.other_columns.columns,
        ]
        return pa.Table.from_arrays(columns, names)


def concatenate_with_labels(edges: Pairs, non_edges: Pairs) -> tuple[Pairs, BoolArray]:
    """Return `edges` followed by `non_edges`, and labels that are true for the edges."""
    pairs = Pairs.concatenate([edges, non_edges])
    return pairs, np.arange(len(pairs)) < len(edges)


@kernel
def _index_unique_pairs(
    sources: NodeIndices,
    targets: NodeIndices,
    flipped: BoolArray | None,
    is_first: BoolArray,
    unique_indices: Array,
) -> int:
    """Number the unique pairs, which are grouped by source, and return their count.

    Write to `is_first` whether each row is its pair's first occurrence, and to `unique_indices` the
    pair's number.
    """
    orientation_count = 1 if flipped is None else 2
    # The unique count just after each key's last insertion. An entry of at most `source_start`
    # belongs to an earlier source, so the table never has to be cleared.
    count_by_key = np.zeros(
        orientation_count * (targets.max() + 1) if len(targets) else 0, np.uint32
    )
    unique_count = source_start = 0
    for row in range(len(sources)):
        source_start = unique_count if sources[row] != sources[row - 1] else source_start
        key = orientation_count * targets[row]
        if flipped is not None:
            key += flipped[row]
        is_first[row] = is_new = count_by_key[key] <= source_start
        unique_count += is_new
        count_by_key[key] = unique_count if is_new else count_by_key[key]
        unique_indices[row] = count_by_key[key] - 1
    return unique_count
