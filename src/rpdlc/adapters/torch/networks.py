"""The network architectures. Each maps one oriented pair to a logit, and normalizes its inputs."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from rpdlc.adapters.onnx.builder import Value
from rpdlc.adapters.torch.to_onnx import ExportableNetwork, get_weights, to_numpy, write_layers

FLOAT32_ON_CPU: dict[str, Any] = {"dtype": torch.float32, "device": "cpu"}
"""Passed to every tensor factory, so that the caller's default dtype and device have no effect."""
_MAX_SAMPLE_ROWS = 60_000


class _WhitenedLinear(nn.Linear):
    """A linear layer with ZCA whitening (Bell and Sejnowski 1997) folded into its weights.

    Many features are highly correlated, which slows gradient descent. The folding costs nothing
    at inference, where the weights are constants.
    """

    mean: Tensor
    transform: Tensor

    def __init__(
        self,
        sample: Tensor,
        output_size: int,
        *,
        std_epsilon: float,
        ridge: float | None,
        passthrough_size: int = 0,
    ) -> None:
        """Estimate the transform from `sample`. With `ridge=None`, it only standardizes.

        `passthrough_size` further inputs follow those of `sample`, and are not transformed.
        """
        super().__init__(sample.shape[1] + passthrough_size, output_size, **FLOAT32_ON_CPU)
        mean, scale = sample.mean(0), 1 / (sample.std(0, correction=0) + std_epsilon)
        transform = scale.diag()
        if ridge is not None:
            standardized = (sample - mean).mul_(scale)
            eigenvalues, eigenvectors = torch.linalg.eigh(
                standardized.T @ standardized / len(sample)
            )
            # The ridge keeps whitening from amplifying noise.
            gains = ((1 + ridge) / (eigenvalues + ridge)).sqrt()
            transform = eigenvectors * gains @ eigenvectors.T * scale
        identity = torch.eye(passthrough_size, **FLOAT32_ON_CPU)
        self.register_buffer("mean", functional.pad(mean, (0, passthrough_size)))
        self.register_buffer("transform", torch.block_diag(transform, identity))

    def fold_weights(self) -> tuple[Tensor, Tensor]:
        """Return the weight and bias of the equivalent plain linear layer."""
        weight = self.weight @ self.transform
        return weight, self.bias.addmv(weight, self.mean, alpha=-1)

    def forward(self, input: Tensor) -> Tensor:
        return functional.linear(input, *self.fold_weights())


def _sample_rows(values: Tensor) -> Tensor:
    """Return a strided sample of the vectors along the last axis of `values`."""
    rows = values.reshape(-1, values.shape[-1])
    # An odd stride alternates between the two orientations of a pair, and between columns.
    return rows[:: len(rows) // _MAX_SAMPLE_ROWS * 2 + 1].float()


def _build_mlp(first_layer: nn.Linear, hidden_sizes: Sequence[int]) -> nn.Sequential:
    layers: list[nn.Module] = [first_layer]
    for input_size, output_size in pairwise([first_layer.out_features, *hidden_sizes, 1]):
        layers += [nn.ReLU(inplace=True), nn.Linear(input_size, output_size, **FLOAT32_ON_CPU)]
    return nn.Sequential(*layers)


class MultilayerPerceptron(ExportableNetwork):
    """An MLP on one input: the cascade's first stage, the pre-ranker and the export's student."""

    bounds: Tensor | None

    def __init__(
        self,
        inputs: dict[str, Tensor],
        *,
        hidden_sizes: Sequence[int],
        ridge: float | None,
        clip_inputs: bool = False,
    ) -> None:
        """With `clip_inputs`, the network clips each feature to its range in `inputs`."""
        super().__init__()
        [values] = inputs.values()
        first_layer = _WhitenedLinear(
            _sample_rows(values), hidden_sizes[0], std_epsilon=0.1, ridge=ridge
        )
        self.layers = _build_mlp(first_layer, hidden_sizes[1:])
        bounds = torch.stack(values.flatten(0, 1).float().aminmax(dim=0)) if clip_inputs else None
        self.register_buffer("bounds", bounds)

    def forward(self, **inputs: Tensor) -> Tensor:
        [values] = inputs.values()
        if self.bounds is not None:
            values = values.clamp(self.bounds[0], self.bounds[1])
        logits: Tensor = self.layers(values)
        return logits.squeeze(1)

    def write_onnx(self, inputs: dict[str, Value]) -> Value:
        [value] = inputs.values()
        if self.bounds is not None:
            lower, upper = to_numpy(self.bounds)
            value = value.op("Min", value.op("Max", value, lower), upper)
        return write_layers(self.layers, value)


class LocalNetwork(ExportableNetwork):
    """Two 1 × 1 convolutions over the heat map's columns, mean pooling, and an MLP head.

    The head also reads the summary. The input `screen` holds the first stage's logit and a
    blending weight. The head does not read that logit, which on a small graph would pass on the
    first stage's overfitting.
    """

    CHANNELS = 16  # one AVX-512 register, so that onnxruntime convolves without reordering

    def __init__(
        self, inputs: dict[str, Tensor], *, hidden_sizes: Sequence[int], ridge: float | None
    ) -> None:
        super().__init__()
        heat_map, summary = _sample_rows(inputs["heat_map"]), _sample_rows(inputs["summary"])
        self.column_count = inputs["heat_map"].shape[-2]
        self.first_convolution = _WhitenedLinear(
            heat_map, self.CHANNELS, std_epsilon=0.01, ridge=ridge
        )
        self.second_convolution = nn.Linear(self.CHANNELS, self.CHANNELS, **FLOAT32_ON_CPU)
        first_layer = _WhitenedLinear(
            summary, hidden_sizes[0], std_epsilon=0.1, ridge=ridge, passthrough_size=self.CHANNELS
        )
        self.head = _build_mlp(first_layer, hidden_sizes[1:])

    def forward(self, heat_map: Tensor, summary: Tensor, screen: Tensor) -> Tensor:
        logits: Tensor = self.head(torch.cat([summary, self._convolve(heat_map)], dim=1))
        return torch.lerp(screen[:, 0], logits.squeeze(1), screen[:, 1])

    def write_onnx(self, inputs: dict[str, Value]) -> Value:
        heat_map, summary, screen = inputs["heat_map"], inputs["summary"], inputs["screen"]
        op = heat_map.op
        # onnxruntime convolves fastest with the batch as the height of one image.
        image = op("Transpose", op("Unsqueeze", heat_map, [0]), perm=[0, 3, 1, 2])
        for weight, bias in map(get_weights, (self.first_convolution, self.second_convolution)):
            image = op("Relu", op("Conv", image, weight[:, :, None, None], bias))
        pooled = op("AveragePool", image, kernel_shape=[1, self.column_count])
        pooled = op("Reshape", op("Transpose", pooled, perm=[0, 2, 3, 1]), [-1, self.CHANNELS])
        first_stage_logit, blend_weight = (
            op("Slice", screen, [index], [index + 1], [1]) for index in (0, 1)
        )
        logit = write_layers(self.head, op("Concat", summary, pooled, axis=1))
        return first_stage_logit + blend_weight * (logit - first_stage_logit)

    def _convolve(self, heat_map: Tensor) -> Tensor:
        """Run the 1 × 1 convolutions as matrix products, which are faster in torch."""
        hidden = self.first_convolution(heat_map.flatten(0, 1)).relu_()
        channels: Tensor = self.second_convolution(hidden).relu_()
        return channels.view(len(heat_map), -1, self.CHANNELS).sum(1) / self.column_count


class PaperNetwork(ExportableNetwork):
    """3 × 3 convolutions, max pooling, SELU and dropout 0.5. The paper gives no layer sizes."""

    def __init__(self, inputs: dict[str, Tensor], *, hidden_sizes: Sequence[int]) -> None:
        super().__init__()
        height, width = (-(-size // 4) for size in inputs["heat_map"].shape[-2:])
        first_size, second_size = hidden_sizes
        # SELU is monotonic, so pooling before it gives the same result for a quarter of the work.
        self.layers = nn.Sequential(
            nn.Conv2d(1, 8, 3, padding=1, **FLOAT32_ON_CPU),
            nn.MaxPool2d(2, ceil_mode=True),
            nn.SELU(),
            nn.Conv2d(8, 16, 3, padding=1, **FLOAT32_ON_CPU),
            nn.MaxPool2d(2, ceil_mode=True),
            nn.SELU(),
            nn.Flatten(),
            nn.Linear(16 * height * width, first_size, **FLOAT32_ON_CPU),
            nn.SELU(),
            nn.Linear(first_size, second_size, **FLOAT32_ON_CPU),
            nn.SELU(),
            nn.Dropout(0.5),
            nn.Linear(second_size, 1, **FLOAT32_ON_CPU),
        ).to(memory_format=torch.channels_last)

    def forward(self, heat_map: Tensor) -> Tensor:
        logits: Tensor = self.layers(heat_map.unsqueeze(1))
        return logits.squeeze(1)

    def write_onnx(self, inputs: dict[str, Value]) -> Value:
        heat_map = inputs["heat_map"]
        return write_layers(self.layers, heat_map.op("Unsqueeze", heat_map, [1]))
