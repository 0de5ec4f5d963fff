"""An onnxruntime session on CUDA, which runs only batches of a few fixed sizes.

cuDNN plans a convolution again, under a lock, whenever its input shape changes. So each batch
size has its own session, and inputs are split and padded to fit.
"""

import contextlib
import io
import time
from collections.abc import Callable

import numpy as np

from rpdlc.adapters.cuda import has_cuda_driver
from rpdlc.adapters.onnx.sessions import CUDA_PROVIDER, onnxruntime, open_session
from rpdlc.domain.compute.arrays import ArrayDict, Float32Array
from rpdlc.domain.compute.parallel import split_into_slices

SMALL_BATCH_SIZE, LARGE_BATCH_SIZE = 2**11, 2**15


class CudaSession:
    """A network on CUDA. The constructor raises unless a trial run gives the CPU's logits."""

    def __init__(self, model: bytes, run_on_cpu: Callable[[ArrayDict], Float32Array]) -> None:
        if CUDA_PROVIDER not in onnxruntime.get_available_providers():
            raise RuntimeError("this onnxruntime build has no CUDA provider")
        # The GPU build lists CUDA even without a driver, and prints errors when asked for it.
        if not has_cuda_driver():
            raise RuntimeError("no CUDA device is found")
        loader_errors = load_cuda_libraries()
        self._sessions = {
            size: open_session(model, allow_cuda=True)
            for size in (SMALL_BATCH_SIZE, LARGE_BATCH_SIZE)
        }
        # Without its libraries, onnxruntime falls back to the CPU and does not raise.
        if any(CUDA_PROVIDER not in s.get_providers() for s in self._sessions.values()):
            raise RuntimeError(loader_errors or "its CUDA provider does not start")

        rng = np.random.default_rng(0)
        trial = {
            entry.name: rng.random([LARGE_BATCH_SIZE, *entry.shape[1:]], np.float32)
            for entry in self._sessions[LARGE_BATCH_SIZE].get_inputs()
        }
        self.run(trial)  # cuDNN loads and plans in the first run
        start = time.perf_counter()
        actual = self.run(trial)
        cuda_end = time.perf_counter()
        expected = [
            run_on_cpu({name: values[rows] for name, values in trial.items()})
            for rows in split_into_slices(LARGE_BATCH_SIZE, SMALL_BATCH_SIZE)
        ]
        self.speedup = (time.perf_counter() - cuda_end) / (cuda_end - start)
        """How many times as fast as one CPU thread the trial ran, transfers included."""
        if not np.allclose(actual, np.concatenate(expected), rtol=1e-3, atol=1e-3):
            raise RuntimeError("a trial run disagrees with the CPU")

    def run(self, inputs: ArrayDict) -> Float32Array:
        """Return the logit of each row of `inputs`."""
        row_count = len(next(iter(inputs.values())))
        batch_size = LARGE_BATCH_SIZE if row_count > LARGE_BATCH_SIZE // 4 else SMALL_BATCH_SIZE
        logits = np.empty(row_count, np.float32)
        for rows in split_into_slices(row_count, batch_size):
            batch = {name: _pad_rows(values[rows], batch_size) for name, values in inputs.items()}
            [batch_logits] = self._sessions[batch_size].run(["logit"], batch)
            logits[rows] = batch_logits[: rows.stop - rows.start]
        return logits


def load_cuda_libraries() -> str:
    """Load the CUDA and cuDNN libraries from their wheels, and return the failures as text."""
    with contextlib.redirect_stdout(io.StringIO()) as output:  # failures are printed, not raised
        onnxruntime.preload_dlls()
    return "; ".join(line for line in output.getvalue().splitlines() if "Failed" in line)


def _pad_rows(values: Float32Array, row_count: int) -> Float32Array:
    if len(values) == row_count:
        return values
    return np.pad(values, [(0, row_count - len(values)), *[(0, 0)] * (values.ndim - 1)])
