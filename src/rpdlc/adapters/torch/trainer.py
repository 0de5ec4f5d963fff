"""The `Trainer` port on torch: device selection, and concurrent training of several networks."""

import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext

import attrs
import torch

from rpdlc.adapters.cuda import has_cuda_driver, summarize_error
from rpdlc.adapters.torch.training_run import CHECKPOINT_COUNT, TrainingRun
from rpdlc.domain.compute.parallel import map_parallel
from rpdlc.domain.errors import InputError
from rpdlc.domain.ports import Progress, TrainingResult, TrainingTask

MIN_STEPS_FOR_CUDA = 1400
"""With "auto", a shorter training stays on the CPU, where it ends before CUDA could start."""

_process_lock = threading.Lock()  # torch's generators and thread count are process-wide


class TorchTrainer:
    """Trains networks on "cpu", on "cuda", or with "auto" on whichever finishes first.

    With "auto", a CUDA failure moves the training to the CPU. With "cuda", it raises
    `InputError`, from the constructor if a trial run fails.
    """

    def __init__(self, device: str) -> None:
        self._device = device
        if device == "cuda":
            with self._handle_cuda_failure([]):
                run_cuda_trial()

    def fit(
        self, tasks: Sequence[TrainingTask], seed: int, progress: Progress
    ) -> list[TrainingResult]:
        """Train one network for each task, concurrently."""
        step_count = max(config.count_steps(len(examples)) for config, examples in tasks)
        reasons: list[str] = []
        if self._device == "auto" and has_cuda_driver() and step_count < MIN_STEPS_FOR_CUDA:
            reasons.append("the job is too small to repay starting CUDA")
        elif self._device == "cuda" or (self._device == "auto" and has_cuda_driver()):
            with self._handle_cuda_failure(reasons):
                run_cuda_trial()
                return train_networks(tasks, seed, "cuda", progress)
        results = train_networks(tasks, seed, "cpu", progress)
        if not reasons:
            return results
        reason = {"gpu_skipped_because": reasons[0]}
        return [attrs.evolve(result, settings={**result.settings, **reason}) for result in results]

    @contextmanager
    def _handle_cuda_failure(self, reasons: list[str]) -> Iterator[None]:
        """Raise `InputError` if "cuda" was requested, and else append the cause to `reasons`."""
        try:
            yield
        except (RuntimeError, AssertionError) as error:  # a CPU-only build raises the second
            reason = f"torch cannot use CUDA here ({summarize_error(error)})"
            if self._device == "cuda":
                raise InputError(f"{reason}: use `device='cpu'` or auto") from error
            reasons.append(reason)


def run_cuda_trial() -> None:
    """Run a kernel. `is_available` also counts GPUs for which this torch build has no kernels."""
    with warnings.catch_warnings(action="ignore"):
        if not torch.cuda.is_available():
            raise RuntimeError("no CUDA device is found")
        # A kernel reports its failure only when its result is read.
        torch.ones(1, device="cuda").item()


def train_networks(
    tasks: Sequence[TrainingTask], seed: int, device: str, progress: Progress
) -> list[TrainingResult]:
    """Train on `device`, and leave the caller's torch generators and settings as they were."""
    is_cuda = device == "cuda"
    with (
        _process_lock,
        torch.random.fork_rng([torch.cuda.current_device()] if is_cuda else []),
        torch.backends.cudnn.flags(enabled=True, deterministic=True) if is_cuda else nullcontext(),
        _use_one_thread(),
    ):
        progress("Training", 0, CHECKPOINT_COUNT)
        runs = [TrainingRun(config, examples, seed, device) for config, examples in tasks]
        for checkpoint in range(CHECKPOINT_COUNT):
            progress("Training", checkpoint, CHECKPOINT_COUNT)
            active_runs = [run for run in runs if not run.has_stopped]
            map_parallel(TrainingRun.train_to_next_checkpoint, active_runs)
        results = [run.export_result() for run in runs]
        progress("Training", CHECKPOINT_COUNT, CHECKPOINT_COUNT)
        return results


@contextmanager
def _use_one_thread() -> Iterator[None]:
    """Disable intra-op parallelism, so that a seed gives the same model on any core count."""
    thread_count = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(thread_count)
