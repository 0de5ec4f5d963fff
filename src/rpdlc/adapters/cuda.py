"""What the torch and onnxruntime adapters both need to know of CUDA."""

import ctypes
import sys
from functools import cache


@cache
def has_cuda_driver() -> bool:
    """Return whether the NVIDIA driver's library loads. This does not initialize CUDA."""
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True


def summarize_error(error: BaseException) -> str:
    """Return the first line of a CUDA error, whose other lines are debugging advice."""
    return str(error).strip().partition("\n")[0]
