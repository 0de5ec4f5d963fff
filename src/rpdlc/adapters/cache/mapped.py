"""Cache entries as memory-mapped files, which hold arrays of any size and load without a copy.

A file has three parts: a header line with each array's dtype and shape as a Python literal, the
arrays' aligned bytes, and one CRC-32 for the header and for each chunk of each array.
"""

import ast
import math
import mmap
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from rpdlc.domain.compute.arrays import Array, ArrayDict
from rpdlc.domain.compute.parallel import map_parallel, split_into_slices

_ALIGNMENT = 64
_CHUNK_BYTES = 2**24
_MAX_HEADER_BYTES = 2**20


def write_mapped_arrays(path: Path, arrays: ArrayDict) -> None:
    """Write `arrays` to `path`, each in C order."""
    layout = {name: (_describe_dtype(array.dtype), array.shape) for name, array in arrays.items()}
    header = f"{layout!r}\n".encode()
    checksums = [zlib.crc32(header)]
    with path.open("wb") as file:
        file.write(header)
        for array in arrays.values():
            file.write(bytes(-file.tell() % _ALIGNMENT))
            # No thread pool is used: an entry may be written while the interpreter shuts down.
            for chunk in _split_into_chunks(np.ascontiguousarray(array).reshape(-1).view(np.uint8)):
                file.write(chunk)
                checksums.append(zlib.crc32(chunk))
        file.write(np.array(checksums, np.uint32).tobytes())


def read_mapped_arrays(path: Path) -> ArrayDict:
    """Map the arrays in `path` and verify them. A corrupt file can raise any exception."""
    with path.open("rb") as file:
        header = file.readline(_MAX_HEADER_BYTES)
        # Copy-on-write: numba would compile every kernel a second time for read-only arrays.
        content = np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY), np.uint8)
    arrays = {}
    chunks = []
    end = len(header)
    for name, (dtype_description, shape) in ast.literal_eval(header.decode()).items():
        dtype = np.dtype(dtype_description)
        padding = -end % _ALIGNMENT
        start = end + padding
        end = start + dtype.itemsize * math.prod(shape)
        arrays[name] = content[start:end].view(dtype).reshape(shape)
        chunks += _split_into_chunks(content[start:end])
    is_large = end > _CHUNK_BYTES
    checksums = map_parallel(zlib.crc32, chunks) if is_large else map(zlib.crc32, chunks)
    if content[end:].tobytes() != np.array([zlib.crc32(header), *checksums], np.uint32).tobytes():
        raise ValueError(f"{path}: the stored checksums do not match the content")
    return arrays


def _split_into_chunks(content: Array) -> list[memoryview]:
    return [content[chunk].data for chunk in split_into_slices(len(content), _CHUNK_BYTES)]


def _describe_dtype(dtype: np.dtype[Any]) -> object:
    """Return a literal from which `np.dtype` rebuilds `dtype`.

    Unlike a .npy header, it keeps the `aligned` flag, which is part of a numba type.
    """
    if dtype.hasobject:
        raise TypeError(f"dtype {dtype} contains Python objects, which cannot be memory-mapped")
    if dtype.subdtype:
        base_dtype, shape = dtype.subdtype
        return _describe_dtype(base_dtype), shape
    if not dtype.names or not dtype.fields:
        return dtype.str
    return {
        "names": list(dtype.names),
        "formats": [_describe_dtype(dtype[name]) for name in dtype.names],
        "offsets": [dtype.fields[name][1] for name in dtype.names],
        "itemsize": dtype.itemsize,
        "aligned": dtype.isalignedstruct,
    }
