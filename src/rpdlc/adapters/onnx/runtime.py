"""The `Network` port on onnxruntime: running networks on the CPU or on CUDA."""

import threading
import time

from rpdlc.adapters.cuda import has_cuda_driver, summarize_error
from rpdlc.adapters.onnx.cuda_session import LARGE_BATCH_SIZE, CudaSession
from rpdlc.adapters.onnx.sessions import InvalidArgument, open_session
from rpdlc.domain.compute.arrays import ArrayDict, Float32Array
from rpdlc.domain.compute.parallel import get_thread_count
from rpdlc.domain.errors import InputError, RegistryError

CPU_SECONDS_BEFORE_CUDA = 5.0
"""With "auto", a network moves to CUDA once each thread has spent this long running it on the CPU.

The length of a streamed job is unknown, so CUDA starts only after the CPU has cost several times
what starting takes. Small jobs never start it.
"""
_THREADS_PER_SPEEDUP = 4
"""Networks take under a quarter of each thread's time, so a GPU that is as fast as one thread
keeps up with four."""


class OnnxNetwork:
    """A network on "cpu", on "cuda", or with "auto" on CUDA where that is faster.

    With "auto", a CUDA failure moves the work to the CPU. With "cuda", it raises `InputError`,
    from the constructor if a trial run fails.

    Attributes
    ----------
    gpu_skipped_because : str
        Why the network runs on the CPU though there is a GPU; empty if it does not.
    """

    def __init__(self, model: bytes, device: str) -> None:
        self._model, self._requested_device = model, device
        self._cpu_session, self._cpu_seconds = open_session(model), 0.0
        self._cuda_session: CudaSession | None = None
        self._thread_count, self._cuda_attempt = get_thread_count(), threading.Lock()
        self._may_start_cuda = device == "auto" and has_cuda_driver()
        self.gpu_skipped_because = ""
        if self._may_start_cuda:
            self.gpu_skipped_because = "the job is too small to repay starting CUDA"
        if device == "cuda":
            self._start_cuda()

    @property
    def device(self) -> str:
        """Where the network runs now: "cpu" or "cuda"."""
        return "cuda" if self._cuda_session else "cpu"

    @property
    def preferred_batch_size(self) -> int:
        """The row count that callers should collect for one call."""
        return LARGE_BATCH_SIZE if self._cuda_session else 1

    def __call__(self, inputs: ArrayDict) -> Float32Array:
        if session := self._cuda_session:
            try:
                return session.run(inputs)
            except Exception as error:  # such as another process taking the GPU's memory
                self._handle_cuda_failure(error)
        start = time.perf_counter()
        logits = self._run_on_cpu(inputs)
        self._cpu_seconds += time.perf_counter() - start
        is_large_job = self._cpu_seconds >= CPU_SECONDS_BEFORE_CUDA * self._thread_count
        # One thread makes the one attempt, while the others continue on the CPU.
        if self._may_start_cuda and is_large_job and self._cuda_attempt.acquire(blocking=False):
            self._start_cuda()
        return logits

    def _start_cuda(self) -> None:
        try:
            session = CudaSession(self._model, self._run_on_cpu)
        except Exception as error:  # onnxruntime's errors share no narrower base class
            self._handle_cuda_failure(error)
            return
        min_speedup = max(1, self._thread_count / _THREADS_PER_SPEEDUP)
        if self._requested_device == "auto" and session.speedup < min_speedup:
            self.gpu_skipped_because = "the CPU was faster in a trial run"
        else:
            self._cuda_session, self.gpu_skipped_because = session, ""

    def _handle_cuda_failure(self, error: Exception) -> None:
        reason = f"onnxruntime cannot use CUDA here ({summarize_error(error)})"
        if self._requested_device == "cuda":
            raise InputError(f"{reason}: use `device='cpu'` or auto") from error
        self._cuda_session, self.gpu_skipped_because = None, reason

    def _run_on_cpu(self, inputs: ArrayDict) -> Float32Array:
        # A single row would use another matrix product kernel, which rounds differently.
        row_count = len(next(iter(inputs.values())))
        if row_count == 1:
            inputs = {name: values.repeat(2, axis=0) for name, values in inputs.items()}
        try:
            logits: Float32Array = self._cpu_session.run(["logit"], inputs)[0]
        except InvalidArgument as error:
            raise RegistryError(
                "this version's network does not take the inputs that its manifest describes: "
                "restore the manifest, or train again"
            ) from error
        return logits[:row_count]


def open_network(model: bytes, device: str = "cpu") -> OnnxNetwork:
    """Open a serialized network on "cpu", "cuda" or "auto"."""
    return OnnxNetwork(model, device)
