"""Node ids. They are sorted strings, so that a graph does not depend on the order of its rows."""

import hashlib
import re
from collections.abc import Sequence
from functools import cached_property

import attrs
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rpdlc.domain.compute.arrays import Array, NodeIndices, find_first_true
from rpdlc.domain.compute.columns import (
    Column,
    build_text_column,
    build_text_scalar,
    from_numpy,
    get_chunks,
    to_numpy,
)
from rpdlc.domain.compute.parallel import map_parallel, split_into_slices
from rpdlc.domain.errors import InputError
from rpdlc.domain.graph.id_normalization import normalize_integers, normalize_unicode
from rpdlc.domain.graph.text_index import UNKNOWN as UNKNOWN
from rpdlc.domain.graph.text_index import TextIndex, parse_plain_integers

_MIN_BATCH_SIZE = 2**16
_LOOKUP_CHUNK_SIZE = 2**17
_MAX_SUGGESTED_IDS = 3


@attrs.frozen(eq=False, repr=False)
class NodeIds:
    """The unique ids of a graph. A node is the index of its id in `text`."""

    text: pa.Array
    first_target: int | None = None
    """In a bipartite graph, the first node of the target side. Each side is sorted separately."""

    @classmethod
    def from_columns(cls, columns: Sequence[Column]) -> tuple[NodeIds, list[NodeIndices]]:
        """Return the unique ids in the string `columns`, and each column as node indices."""
        chunks = [chunk for column in columns for chunk in get_chunks(column)]
        ids = pa.chunked_array(chunks, pa.string())
        dictionary, codes = _encode_small_integers(ids) or cls._encode_by_hashing(ids)
        id_count = len(dictionary) - dictionary.null_count
        order = to_numpy(pc.sort_indices(dictionary))[:id_count]
        node_by_code = np.empty(len(dictionary), np.int32)
        node_by_code[order] = np.arange(id_count)
        column_ends = np.cumsum([len(column) for column in columns])[:-1]
        return cls(dictionary.take(from_numpy(order))), np.split(node_by_code[codes], column_ends)

    @classmethod
    def _encode_by_hashing(cls, ids: Column) -> tuple[pa.Array, NodeIndices]:
        """Dictionary-encode `ids`: return the unique values by first occurrence, and the codes."""
        dictionary = cls(build_text_column([]))
        codes = np.empty(len(ids), np.int32)
        start = 0
        # The batch size doubles, so that most ids need only a lookup, which runs in parallel.
        while start < len(ids):
            batch = ids.slice(start, max(start, _MIN_BATCH_SIZE))
            batch_codes = dictionary._find_exact(batch)
            new_rows = np.flatnonzero(batch_codes == UNKNOWN)
            if len(new_rows):
                encoded = pc.dictionary_encode(batch.take(from_numpy(new_rows)).combine_chunks())
                batch_codes[new_rows] = len(dictionary) + to_numpy(encoded.indices)
                dictionary = cls(pa.concat_arrays([dictionary.text, encoded.dictionary]))
            codes[start : start + len(batch)] = batch_codes
            start += len(batch)
        return dictionary.text, codes

    def __len__(self) -> int:
        return len(self.text)

    def __getitem__(self, node: int) -> str:
        return str(self.text[int(node)].as_py())

    def __contains__(self, node_id: str) -> bool:
        return bool(self.find(build_text_column([node_id]))[0] != UNKNOWN)

    @cached_property
    def digest(self) -> bytes:
        """The SHA-256 of the ids, followed by `first_target` if there are two sides."""
        suffix = b"%d" % self.first_target if self.first_target else b""
        return compute_text_digest(self.text) + suffix

    @cached_property
    def sides(self) -> dict[str, "NodeIds"]:  # noqa: UP037 - attrs evaluates it too early
        """The ids of the "source" and the "target" side. Empty unless the graph is bipartite."""
        if self.first_target is None:
            return {}
        return {
            "source": NodeIds(self.text[: self.first_target]),
            "target": NodeIds(self.text[self.first_target :]),
        }

    @cached_property
    def sides_share_ids(self) -> bool:
        """Whether some id is on both sides of a bipartite graph."""
        return bool((self.sides["source"].find(self.sides["target"].text) != UNKNOWN).any())

    @cached_property
    def _text_index(self) -> TextIndex:
        return TextIndex(self.text)

    def take(self, nodes: Array) -> pa.Array:
        """Return the ids of `nodes`."""
        return self.text.take(from_numpy(nodes))

    def find(self, ids: Column, side: str | None = None) -> NodeIndices:
        """Return the node index of each of `ids`, or `UNKNOWN`. `ids` must have no nulls.

        A bipartite graph is searched on `side`: by default the source side, then the target side.
        """
        if self.sides and side is None:
            nodes = self.find(ids, "source")
            return np.where(nodes == UNKNOWN, self.find(ids, "target"), nodes)
        if self.sides and side:
            nodes = self.sides[side].find(ids)
            if side == "target":
                nodes[nodes != UNKNOWN] += self.first_target or 0
            return nodes
        # An exact match has priority, because a stored graph may have ids that are not normalized.
        nodes = self._find_exact(ids)
        unmatched_rows = np.flatnonzero(nodes == UNKNOWN)
        if len(unmatched_rows):
            unmatched_ids = ids.take(from_numpy(unmatched_rows))
            normalized_ids = normalize_integers(normalize_unicode(unmatched_ids))
            if normalized_ids is not unmatched_ids:
                nodes[unmatched_rows] = self._find_exact(normalized_ids)
        return nodes

    def _find_exact(self, ids: Column) -> NodeIndices:
        """Return the index in `text` of each of `ids`, or `UNKNOWN`, without normalization."""
        text_index = self._text_index
        nodes = np.empty(len(ids), np.int32)
        tasks = []
        start = 0
        for chunk in get_chunks(ids):
            chunk_nodes = nodes[start : start + len(chunk)]
            for rows in split_into_slices(len(chunk), _LOOKUP_CHUNK_SIZE):
                tasks.append((chunk[rows], chunk_nodes[rows]))
            start += len(chunk)
        map_parallel(lambda task: text_index.write_indices(*task), tasks)
        return nodes

    def require(self, ids: Sequence[str], side: str | None = None) -> NodeIndices:
        """Return the node indices of `ids` as `find` does, but raise `InputError` if unknown."""
        nodes = self.find(build_text_column(ids), side)
        if (row := find_first_true(nodes == UNKNOWN)) is not None:
            scope = f"the {side} side" if side in self.sides else "the graph"
            hint = self.sides.get(side or "", self)._format_hint(ids[row])
            raise InputError(f"{scope} has no node {ids[row]!r}; {hint}")
        return nodes

    def _format_hint(self, unknown_id: str) -> str:
        """Suggest the ids that contain every word of `unknown_id`, or else show an example id."""
        matches = self.text
        for word in re.findall(r"\w+", unknown_id)[:8]:
            matches = matches.filter(pc.match_substring(matches, word[:100], ignore_case=True))
        if 0 < len(matches) <= _MAX_SUGGESTED_IDS:
            return f"did you mean {' or '.join(map(repr, matches.to_pylist()))}?"
        return f"its ids look like {self[len(self) // 2]!r}"


def _encode_small_integers(ids: Column) -> tuple[pa.Array, NodeIndices] | None:
    """Dictionary-encode `ids` without hashing, by using each id's integer value as its code.

    The dictionary is null at unused codes. Return None for a short column, or unless all ids are
    plain integers below `len(ids)`.
    """
    if len(ids) < _MIN_BATCH_SIZE or parse_plain_integers(get_chunks(ids[:100])[0]) is None:
        return None
    parsed_chunks = map_parallel(parse_plain_integers, get_chunks(ids))
    if any(chunk is None for chunk in parsed_chunks):
        return None
    codes = np.concatenate([chunk for chunk in parsed_chunks if chunk is not None])
    dictionary_size = int(codes.max()) + 1
    if dictionary_size > len(codes):
        return None
    is_used = np.zeros(dictionary_size, np.bool_)
    is_used[codes] = True
    return from_numpy(np.arange(dictionary_size), is_used).cast(pa.string()), codes


def compute_text_digest(text: pa.Array) -> bytes:
    """Return the SHA-256 of a string column. A null counts as an empty string."""
    if text.null_count:
        text = pc.coalesce(text, build_text_scalar(""))
    lengths = to_numpy(pc.binary_length(text))
    first_offset = np.frombuffer(text.buffers()[1], np.int32)[text.offset]
    data = text.buffers()[2].slice(first_offset, int(lengths.sum()))
    return hashlib.sha256(lengths.tobytes() + data.to_pybytes()).digest()


def create_anonymous_ids(count: int) -> NodeIds:
    """Return `count` null ids, as placeholders for an internal graph."""
    return NodeIds(pa.nulls(count, pa.string()))
