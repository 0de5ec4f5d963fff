"""Capturing a training step as a CUDA graph.

An eager step launches about a hundred small kernels, and the launches take longer than the
kernels. A captured step is one launch.
"""

import logging
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

type Step = Callable[[], object]

_COMPARED_STEPS = 2
"""More than one, so that a capture that freezes the step counter or the dropout mask is caught."""


def capture_step(eager_step: Step, state: Sequence[Tensor]) -> Step:
    """Return a CUDA graph's replay of `eager_step` if it gives equal results, else `eager_step`.

    `state` lists every tensor that the step modifies. It and the CUDA generator are restored
    before returning. The current stream must not be the default stream.
    """
    initial_state, generator_state = [t.detach().clone() for t in state], torch.cuda.get_rng_state()

    def run_and_restore(step: Step) -> list[Tensor]:
        for _ in range(_COMPARED_STEPS):
            step()
        final_state = [tensor.detach().clone() for tensor in state]
        restore_state()
        return final_state

    def restore_state() -> None:
        with torch.no_grad():
            torch._foreach_copy_([*state], initial_state)
        torch.cuda.set_rng_state(generator_state)

    expected = run_and_restore(eager_step)  # also the warm-up that capturing requires
    try:
        replay = _record_graph(eager_step)
        restore_state()
        if not _are_close(run_and_restore(replay), expected):
            raise RuntimeError("a captured step differs from an eager step")
    except RuntimeError as error:
        logging.getLogger("rpdlc").info("training without a CUDA graph: %s", error)
        restore_state()
        return eager_step
    return replay


def _record_graph(step: Step) -> Step:
    # torch.cuda.graph would also empty the caller's allocator cache.
    graph = torch.cuda.CUDAGraph()
    graph.capture_begin(capture_error_mode="thread_local")
    try:
        step()
    finally:
        graph.capture_end()
    return graph.replay


def _are_close(actual: Sequence[Tensor], expected: Sequence[Tensor]) -> bool:
    left, right = (torch.cat([t.flatten().float() for t in side]) for side in (actual, expected))
    return torch.allclose(left, right, rtol=1e-4, atol=1e-7)
