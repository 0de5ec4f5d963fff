"""Exporting a trained network to ONNX, and verifying that the two agree.

torch's exporter takes longer than training on a small graph, so each network writes its own graph.
"""

from abc import ABC, abstractmethod

import numpy as np
import torch
from torch import Tensor, nn

from rpdlc.adapters.onnx.builder import Builder, Value
from rpdlc.adapters.onnx.runtime import open_network
from rpdlc.domain.compute.arrays import Array
from rpdlc.domain.errors import RpdlcError


class ExportableNetwork(nn.Module, ABC):
    """A network that can write its forward pass as ONNX operators."""

    @abstractmethod
    def write_onnx(self, inputs: dict[str, Value]) -> Value:
        """Return the logit of each row of `inputs`, with shape [row, 1]."""


def export_to_onnx(network: ExportableNetwork, sample: dict[str, Tensor]) -> bytes:
    """Serialize `network`. Raises `RpdlcError` if the ONNX logits of `sample` differ from its."""
    network, op = network.cpu().eval(), Builder()
    sample = {name: values.cpu() for name, values in sample.items()}
    inputs = {name: op.input(name, np.float32, rows.shape[1:]) for name, rows in sample.items()}
    model = op.model({"logit": op("Squeeze", network.write_onnx(inputs), [1])})
    content = bytes(model.SerializeToString())
    with torch.no_grad():
        expected = network(**sample).numpy()
    actual = open_network(content)({name: values.numpy() for name, values in sample.items()})
    if not np.allclose(actual, expected, rtol=1e-4, atol=1e-3):
        raise RpdlcError("the ONNX network disagrees with the trained one, so nothing was saved")
    return content


def to_numpy(values: Tensor) -> Array:
    """Return a CPU tensor as a contiguous array."""
    return values.detach().contiguous().numpy()


def write_layers(layers: nn.Sequential, value: Value) -> Value:
    """Apply the inference-mode ONNX equivalent of each layer to `value`."""
    op = value.op
    for layer in layers:
        match layer:
            case nn.Linear():
                value = op("Gemm", value, *get_weights(layer), transB=1)
            case nn.Conv2d():
                value = op("Conv", value, *get_weights(layer), pads=[*layer.padding] * 2)
            case nn.MaxPool2d():
                size = [layer.kernel_size] * 2
                value = op("MaxPool", value, kernel_shape=size, strides=size, ceil_mode=1)
            case nn.ReLU() | nn.SELU() | nn.Flatten():
                value = op(type(layer).__name__.capitalize(), value)
            case _:
                assert isinstance(layer, nn.Dropout), layer
    return value


def get_weights(layer: nn.Linear | nn.Conv2d) -> list[Array]:
    """Return a layer's weight and bias, with any input normalization folded in."""
    fold_weights = getattr(layer, "fold_weights", lambda: (layer.weight, layer.bias))
    return [to_numpy(tensor) for tensor in fold_weights() if tensor is not None]
