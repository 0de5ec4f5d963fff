"""The training of one network: minibatch AdamW with weight averaging and early stopping.

The examples, the batch indices and the learning rates move to the device once. A step reads its
own from a counter there, so it has no host input and can be captured as a CUDA graph.
"""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits
from torch.optim.adamw import adamw

from rpdlc.adapters.torch.cuda_graph import Step, capture_step
from rpdlc.adapters.torch.networks import (
    FLOAT32_ON_CPU,
    LocalNetwork,
    MultilayerPerceptron,
    PaperNetwork,
)
from rpdlc.adapters.torch.to_onnx import ExportableNetwork, export_to_onnx
from rpdlc.domain.compute.arrays import Array
from rpdlc.domain.config import NetworkConfig
from rpdlc.domain.manifest.manifest import CurvePoint
from rpdlc.domain.ports import TrainingResult
from rpdlc.domain.sampling.examples import Examples

CHECKPOINT_COUNT = 16
_EARLY_STOPPING_CHECKPOINTS = 5
"""Training stops after this many checkpoints without a lower validation loss."""
_SINGLE_ORIENTATION_LOSS_WEIGHT = 0.2
"""Each orientation must also rank by itself, since pre-ranking uses only one."""
_MAX_VALIDATION_ROWS = 40_000
_CPU_VALIDATION_BATCH_SIZE = 1024


class TrainingRun:
    """One network's training, which advances from one checkpoint to the next."""

    def __init__(self, config: NetworkConfig, examples: Examples, seed: int, device: str) -> None:
        # torch.manual_seed would also seed every other GPU, which nothing restores.
        torch.default_generator.manual_seed(seed)
        if device == "cuda":
            torch.cuda.manual_seed(seed)
        self._config, self._device = config, device
        # Each run has its own stream, so that the small kernels of several runs overlap.
        self._stream = torch.cuda.Stream() if device == "cuda" else None
        self._curve, self._best_checkpoint = list[CurvePoint](), 0
        with self._enter_thread():
            self._data = _DeviceExamples(examples, device)
            self._network = _build_network(config, examples).to(device)
            self._averaged_network = copy.deepcopy(self._network).eval()
            self._weights = list[Tensor](self._network.parameters())
            self._averaged_weights = [w.detach() for w in self._averaged_network.parameters()]
            self._best_weights = [weight.clone() for weight in self._averaged_weights]
            self._optimizer = _AdamW(self._weights, config.weight_decay)

            training_rows = torch.from_numpy(np.flatnonzero(~examples.validation)).to(device)
            self._step_count = config.count_steps(len(training_rows))
            # Drawn on the CPU, so that every device trains on the same batches.
            shape = (self._step_count, config.batch_size)
            indices = torch.randint(len(training_rows), shape, device="cpu")
            self._batches = training_rows[indices.to(device)]
            self._rates = _build_rate_schedule(config, self._step_count).to(device)
            self._step_index = torch.zeros(1, dtype=torch.int64, device=device)
            self._loss_sum = torch.zeros((), dtype=torch.float32, device=device)

            self._step: Step | None = None
            if device == "cuda":
                state = [*self._weights, *self._averaged_weights, *self._optimizer.state]
                self._step = capture_step(
                    self._take_step, [*state, self._step_index, self._loss_sum]
                )

    @property
    def has_stopped(self) -> bool:
        """Whether the validation loss has stopped improving."""
        return len(self._curve) - self._best_checkpoint > _EARLY_STOPPING_CHECKPOINTS

    def train_to_next_checkpoint(self) -> None:
        """Take the next steps, and keep the averaged weights if their validation loss is lowest."""
        checkpoint, curve = len(self._curve), self._curve
        start = curve[-1].step if curve else 0
        stop = -(-self._step_count * (checkpoint + 1) // CHECKPOINT_COUNT)
        take_step = self._step or self._take_step
        with self._enter_thread():
            self._loss_sum.zero_()
            for _ in range(start, stop):
                take_step()
            loss = self._data.compute_validation_loss(self._averaged_network)
            curve.append(CurvePoint(stop, float(self._loss_sum) / (stop - start), loss))
            is_best = loss <= curve[self._best_checkpoint].validation_loss
            if is_best or self._config.max_epochs is None:
                torch._foreach_copy_(self._best_weights, self._averaged_weights)
                self._best_checkpoint = checkpoint

    def export_result(self) -> TrainingResult:
        """Export the best checkpoint to ONNX. The run cannot continue afterwards."""
        with self._enter_thread():
            torch._foreach_copy_(self._averaged_weights, self._best_weights)
            sample = {name: values[:256, 0].float() for name, values in self._data.inputs.items()}
            network = export_to_onnx(self._averaged_network, sample)
        self._step = None  # it may be a bound method, and the cycle would keep the examples
        settings = {
            "learning_rate": self._config.learning_rate,
            "batch": self._config.batch_size,
            "steps": self._curve[-1].step,
        }
        return TrainingResult(network, tuple(self._curve), self._device, settings)

    def _take_step(self) -> None:
        rows = self._batches.index_select(0, self._step_index)[0]
        learning_rate, averaging_rate = self._rates.index_select(0, self._step_index)[0]
        logits, labels = self._data.compute_logits(self._network, rows)
        loss = binary_cross_entropy_with_logits(logits.mean(1), labels)
        objective = loss
        if logits.shape[1] > 1:
            single_loss = binary_cross_entropy_with_logits(
                logits, labels[:, None].expand_as(logits)
            )
            objective = loss.add(single_loss, alpha=_SINGLE_ORIENTATION_LOSS_WEIGHT)
        gradients = torch.autograd.grad(objective, self._weights)
        with torch.no_grad():
            self._optimizer.apply_gradients(gradients, learning_rate)
            # With a tensor as its weight, _foreach_lerp_ would launch a kernel for each layer.
            differences = torch._foreach_sub(self._weights, self._averaged_weights)
            torch._foreach_mul_(differences, averaging_rate)
            torch._foreach_add_(self._averaged_weights, differences)
            self._loss_sum += loss
            self._step_index += 1

    @contextmanager
    def _enter_thread(self) -> Iterator[None]:
        """Apply the settings that torch keeps for each thread, whatever the caller's are."""
        torch.set_flush_denormal(True)  # vanishing gradients would take the CPU's slow path
        try:
            with (
                torch.inference_mode(False),
                torch.enable_grad(),
                torch.autocast(self._device, enabled=False),
                torch.cuda.stream(self._stream) if self._stream else nullcontext(),
            ):
                yield
        finally:
            torch.set_flush_denormal(False)


def _build_network(config: NetworkConfig, examples: Examples) -> ExportableNetwork:
    inputs = {name: torch.from_numpy(values) for name, values in examples.inputs.items()}
    match config.architecture:
        case "paper":
            return PaperNetwork(inputs, hidden_sizes=config.hidden_sizes)
        case "local":
            return LocalNetwork(
                inputs, hidden_sizes=config.hidden_sizes, ridge=config.whitening_ridge
            )
        case "mlp":
            return MultilayerPerceptron(
                inputs,
                hidden_sizes=config.hidden_sizes,
                ridge=config.whitening_ridge,
                clip_inputs=config.clip_inputs,
            )


def _build_rate_schedule(config: NetworkConfig, step_count: int) -> Tensor:
    """Return [step, 2]: the learning rate, and the step's weight in the moving average."""
    if config.max_epochs is None:
        return torch.tensor([config.learning_rate, 1], **FLOAT32_ON_CPU).repeat(step_count, 1)
    steps = torch.arange(1, step_count + 1, **FLOAT32_ON_CPU)
    linear_warmup = 10 * steps / step_count
    cosine_decay = (1 + (np.pi * steps / step_count).cos()) / 2
    learning_rates = config.learning_rate * torch.minimum(linear_warmup, cosine_decay)
    return torch.stack([learning_rates, (1 / steps).clamp(min=10 / step_count)], dim=1)


class _DeviceExamples:
    """The examples as tensors on one device."""

    def __init__(self, examples: Examples, device: str) -> None:
        def move_to_device(values: Array) -> Tensor:
            return torch.from_numpy(values).to(device)

        self.inputs = {name: move_to_device(values) for name, values in examples.inputs.items()}
        self._labels = move_to_device(examples.labels)
        self._offsets = move_to_device(examples.offsets)
        rows = move_to_device(examples.validation_rows)
        rows = rows[:: len(rows) // _MAX_VALIDATION_ROWS + 1]
        batch_size = _CPU_VALIDATION_BATCH_SIZE if device == "cpu" else _MAX_VALIDATION_ROWS
        self._validation_batches = rows.split(batch_size) if len(rows) else ()

    def compute_logits(self, network: nn.Module, rows: Tensor) -> tuple[Tensor, Tensor]:
        """Return the logits [row, orientation] with their offsets added, and the labels."""
        inputs = {
            name: values.index_select(0, rows).flatten(0, 1).float()
            for name, values in self.inputs.items()
        }
        logits = network(**inputs).view(len(rows), -1)
        offsets, labels = self._offsets.index_select(0, rows), self._labels.index_select(0, rows)
        return logits + offsets[:, None], labels

    def compute_validation_loss(self, network: nn.Module) -> float:
        total = 0.0
        with torch.no_grad():
            for rows in self._validation_batches:
                logits, labels = self.compute_logits(network, rows)
                total += float(binary_cross_entropy_with_logits(logits.mean(1), labels)) * len(rows)
        return total / max(sum(map(len, self._validation_batches)), 1)


class _AdamW:
    """The state for torch's functional AdamW.

    torch.optim.AdamW would import torch._dynamo, which adds over a second to every training.
    """

    def __init__(self, weights: Sequence[Tensor], weight_decay: float) -> None:
        self._weights, self._weight_decay = list(weights), weight_decay
        self._first_moments = [torch.zeros_like(weight) for weight in weights]
        self._second_moments = [torch.zeros_like(weight) for weight in weights]
        self._steps = [weight.new_zeros(()) for weight in weights]

    @property
    def state(self) -> list[Tensor]:
        return [*self._first_moments, *self._second_moments, *self._steps]

    def apply_gradients(self, gradients: Sequence[Tensor], learning_rate: Tensor) -> None:
        # The fused kernel requires each gradient to have the strides of its weight.
        aligned_gradients = [
            gradient
            if gradient.stride() == weight.stride()
            else torch.empty_like(weight).copy_(gradient)
            for weight, gradient in zip(self._weights, gradients, strict=True)
        ]
        adamw(
            self._weights, aligned_gradients, self._first_moments, self._second_moments, [],
            self._steps, fused=True, capturable=learning_rate.is_cuda, amsgrad=False, beta1=0.9,
            beta2=0.999, lr=learning_rate, weight_decay=self._weight_decay, eps=1e-8,
            maximize=False,
        )  # fmt: skip
