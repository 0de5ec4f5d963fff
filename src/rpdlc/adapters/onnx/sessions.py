"""Opening onnxruntime sessions, with telemetry off."""

import os
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # it is read on import

import onnxruntime as onnxruntime
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument as InvalidArgument

CPU_PROVIDER, CUDA_PROVIDER = "CPUExecutionProvider", "CUDAExecutionProvider"


def open_session(model: bytes, allow_cuda: bool = False) -> Any:
    """Open a single-threaded session. Callers run it from their own threads."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    if not allow_cuda:
        return onnxruntime.InferenceSession(model, options, [CPU_PROVIDER])
    onnxruntime.set_default_logger_severity(4)
    # TF32 would move the GPU's scores away from the CPU's.
    cuda_options = {"use_tf32": 0, "cudnn_conv_algo_search": "HEURISTIC"}
    providers = [(CUDA_PROVIDER, cuda_options), CPU_PROVIDER]
    return onnxruntime.InferenceSession(model, options, providers, enable_fallback=False)
