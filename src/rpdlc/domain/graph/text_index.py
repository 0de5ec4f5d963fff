"""A hash table from string to index, with open addressing and linear probing.

Arrow's `index_in` rebuilds its table on every call, so looking up one pair in a large graph would
take a thousand times as long (`python -m benchmarks.speed ids`). This table is built once. A lookup
computes the keys of a batch first, so that the CPU can load many slots concurrently.
"""

import numpy as np
import pyarrow as pa

from rpdlc.domain.compute.arrays import Array, NodeIndices
from rpdlc.domain.compute.jit import jitable, kernel, prefetch

UNKNOWN = -1
"""The index of a string that is not in the table."""
_MAX_INLINE_BYTES = 7
"""A string of up to this length is packed into its key. A longer one is hashed, then compared."""
_BATCH_SIZE = 256
_PREFETCH_DISTANCE = 8


class TextIndex:
    """Maps each of `unique_strings` to its index."""

    def __init__(self, unique_strings: pa.Array) -> None:
        self._buffers = _get_buffers(unique_strings)
        capacity = 2 << (len(unique_strings) + 1).bit_length()  # a load factor below 1/2
        self._slots = np.zeros((capacity, 2), np.uint64)  # each slot is (key, index)
        _insert_strings(*self._buffers, self._slots)

    def write_indices(self, queries: pa.Array, indices: NodeIndices) -> None:
        """Write to `indices` the index of each of `queries`, or `UNKNOWN`."""
        _look_up_strings(*_get_buffers(queries), *self._buffers, self._slots, indices)


def parse_plain_integers(strings: pa.Array) -> NodeIndices | None:
    """Return the integer values of `strings`, or None unless all are plain.

    A plain integer has one to nine digits, with no sign and no leading zero: "007" is not plain.
    """
    values = np.empty(len(strings), np.int32)
    return values if _parse_digits(*_get_buffers(strings), values) else None


@kernel
def _parse_digits(offsets: Array, data: Array, values: NodeIndices) -> bool:
    """Write each string's value to `values`, and return whether all are plain integers."""
    for row in range(len(values)):
        start, end, value = offsets[row], offsets[row + 1], 0
        if not 0 < end - start <= 9 or (data[start] == ord("0") and end - start > 1):
            return False
        for byte_index in range(start, end):
            digit = np.int64(data[byte_index]) - ord("0")
            if not 0 <= digit <= 9:
                return False
            value = 10 * value + int(digit)
        values[row] = value
    return True


def _get_buffers(strings: pa.Array) -> tuple[Array, Array]:
    """Return the offsets and the bytes of `strings`.

    Both are always read-only, so that numba compiles each kernel for only one signature.
    """
    _, offset_buffer, data_buffer = strings.buffers()
    offsets = np.frombuffer(offset_buffer or bytes(4), np.uint32)
    offsets = offsets[strings.offset : strings.offset + len(strings) + 1]
    data = np.frombuffer(data_buffer or b"", np.uint8)
    offsets.flags.writeable = data.flags.writeable = False
    return offsets, data


@jitable
def _compute_key(offsets: Array, data: Array, row: int) -> np.uint64:
    """Return the 64-bit key of the string at `row`. It is never 0, which marks an empty slot."""
    start, end = offsets[row], offsets[row + 1]
    key = np.uint64(1)
    if end - start <= _MAX_INLINE_BYTES:
        for byte_index in range(start, end):
            key = key << np.uint64(8) | np.uint64(data[byte_index])
        return key
    for byte_index in range(start, end):
        key = (key ^ np.uint64(data[byte_index])) * np.uint64(0x100000001B3)  # FNV-1a
    return key | np.uint64(1 << 63)


@jitable
def _compute_home_slot(key: np.uint64, capacity: int) -> int:
    """Return `key`'s first slot to probe, by Fibonacci hashing. `capacity` is a power of 2."""
    mixed = (key ^ key >> np.uint64(29)) * np.uint64(0x9E3779B97F4A7C15)
    return int(np.int64(mixed >> np.uint64(32))) & (capacity - 1)


@kernel
def _insert_strings(offsets: Array, data: Array, slots: Array) -> None:
    """Write each string's key and index to the first empty slot, probing from its home slot."""
    for row in range(len(offsets) - 1):
        if row + _PREFETCH_DISTANCE + 1 < len(offsets):
            upcoming_key = _compute_key(offsets, data, row + _PREFETCH_DISTANCE)
            prefetch(slots, 2 * _compute_home_slot(upcoming_key, len(slots)))
        key = _compute_key(offsets, data, row)
        slot = _compute_home_slot(key, len(slots))
        while slots[slot, 0]:
            slot = (slot + 1) & (len(slots) - 1)
        slots[slot, 0], slots[slot, 1] = key, row


@kernel
def _look_up_strings(
    query_offsets: Array,
    query_data: Array,
    stored_offsets: Array,
    stored_data: Array,
    slots: Array,
    indices: NodeIndices,
) -> None:
    """Write to `indices` the index of each query among the stored strings, or `UNKNOWN`."""
    query_keys = np.empty(_BATCH_SIZE, np.uint64)
    home_slot_keys = np.empty(_BATCH_SIZE, np.uint64)
    for batch_start in range(0, len(indices), _BATCH_SIZE):
        batch_size = min(_BATCH_SIZE, len(indices) - batch_start)
        for query in range(batch_size):
            query_keys[query] = _compute_key(query_offsets, query_data, batch_start + query)
        for query in range(batch_size):
            home_slot_keys[query] = slots[_compute_home_slot(query_keys[query], len(slots)), 0]
        for query in range(batch_size):
            row, key, slot_key = batch_start + query, query_keys[query], home_slot_keys[query]
            slot, start = _compute_home_slot(key, len(slots)), query_offsets[row]
            length = query_offsets[row + 1] - start
            indices[row] = UNKNOWN
            while slot_key:
                if slot_key == key:
                    index, is_equal = np.int64(slots[slot, 1]), True
                    if length > _MAX_INLINE_BYTES:
                        is_equal = stored_offsets[index + 1] - stored_offsets[index] == length
                        for byte_index in range(length if is_equal else np.uint64(0)):
                            is_equal &= (
                                query_data[start + byte_index]
                                == stored_data[stored_offsets[index] + byte_index]
                            )
                    if is_equal:
                        indices[row] = index
                        break
                slot = (slot + 1) & (len(slots) - 1)
                slot_key = slots[slot, 0]
