"""A builder of ONNX graphs from Python expressions. Its instances are named `op` by convention."""

from collections.abc import Callable, Mapping, Sequence
from itertools import count
from typing import Any

import attrs
import numpy as np
import onnx
from numpy.typing import DTypeLike
from onnx import helper, numpy_helper

from rpdlc.domain.compute.arrays import Array

# Both versions are old enough for onnxruntime 1.15.
IR_VERSION = 8
OPSET = 18
_CHUNK_SIZE = 512


@attrs.frozen(eq=False)
class Value:
    """A symbolic tensor in the graph of `op`. A Python number as an operand takes its dtype."""

    op: Builder
    name: str
    dtype: np.dtype[Any]

    def apply(
        self, operator: str, *operands: Value | float, output_dtype: DTypeLike | None = None
    ) -> Value:
        """Return the output of the ONNX `operator` on this tensor, followed by `operands`."""
        inputs = map(self._convert_operand, operands)
        return self.op(operator, self, *inputs, output_dtype=output_dtype)

    def __add__(self, other: Value | float) -> Value:
        return self.apply("Add", other)

    def __sub__(self, other: Value | float) -> Value:
        return self.apply("Sub", other)

    def __mul__(self, other: Value | float) -> Value:
        return self.apply("Mul", other)

    def __truediv__(self, other: Value | float) -> Value:
        """Divide elementwise. Integer division truncates toward zero."""
        return self.apply("Div", other)

    def __lt__(self, other: Value | float) -> Value:
        return self.apply("Less", other, output_dtype=bool)

    def __le__(self, other: Value | float) -> Value:
        return self.apply("LessOrEqual", other, output_dtype=bool)

    def __and__(self, other: Value) -> Value:
        return self.apply("And", other)

    def __or__(self, other: Value) -> Value:
        return self.apply("Or", other)

    def __invert__(self) -> Value:
        return self.apply("Not")

    def __getitem__(self, indices: Value) -> Value:
        """Index a vector, for which `GatherElements` is several times as fast as `Gather`."""
        return self.op("GatherElements", self, indices)

    def equals(self, other: Value | float) -> Value:
        """Return the elementwise equality with `other`."""
        return self.apply("Equal", other, output_dtype=bool)

    def astype(self, dtype: DTypeLike) -> Value:
        """Return this tensor cast to `dtype`."""
        return self.op("Cast", self, output_dtype=dtype, to=_to_tensor_type(dtype))

    def gather_rows(self, indices: Value) -> Value:
        """Return the rows at `indices`, cast to float32."""
        return self.op("Gather", self, indices).astype(np.float32)

    def to_column(self) -> Value:
        """Return this vector with the shape [N, 1]."""
        return self.op("Unsqueeze", self, [1])

    def where(self, condition: Value, other: Value | float) -> Value:
        """Return this tensor where `condition` is true, and `other` elsewhere."""
        return self.op(
            "Where", condition, self, self._convert_operand(other), output_dtype=self.dtype
        )

    def to_value_info(self, shape: Sequence[str | int] | None = None) -> onnx.ValueInfoProto:
        """Return the declaration of this tensor as a graph's input or output."""
        return helper.make_tensor_value_info(self.name, _to_tensor_type(self.dtype), shape)

    def _convert_operand(self, operand: Value | float) -> Value | Array:
        return operand if isinstance(operand, Value) else np.asarray(operand, self.dtype)


@attrs.define
class _Scope:
    """The nodes and initializers of the main graph, or of a loop's body."""

    nodes: list[onnx.NodeProto] = attrs.Factory(list)
    initializers: list[onnx.TensorProto] = attrs.Factory(list)
    constant_cache: dict[object, Value] = attrs.Factory(dict)
    """The values of `Builder.constant`, by dtype, shape and content."""


class Builder:
    """Collects the nodes of one ONNX model, and generates unique names for their outputs."""

    def __init__(self) -> None:
        self._scopes = [_Scope()]
        self._value_ids = count()
        self._inputs: list[onnx.ValueInfoProto] = []

    def __call__(
        self, operator: str, *inputs: Any, output_dtype: DTypeLike | None = None, **attributes: Any
    ) -> Value:
        """Add a node and return its output, whose dtype defaults to that of the first input.

        An input that is not a `Value` becomes a constant.
        """
        values = [value if isinstance(value, Value) else self.constant(value) for value in inputs]
        output = self._create_value(values[0].dtype if output_dtype is None else output_dtype)
        self._add_node(operator, values, [output], **attributes)
        return output

    def input(self, name: str, dtype: DTypeLike, row_shape: Sequence[int] = ()) -> Value:
        """Add a model input of shape [N, *row_shape], where N is the batch size."""
        value = Value(self, name, np.dtype(dtype))
        self._inputs.append(value.to_value_info(["N", *row_shape]))
        return value

    def constant(self, value: Any) -> Value:
        """Add a small array to the current scope, where a runtime can constant-fold it."""
        array = np.asarray(value)
        scope = self._scopes[-1]
        key = (array.dtype, array.shape, array.tobytes())
        if key not in scope.constant_cache:
            scope.constant_cache[key] = self._add_initializer(array, scope)
        return scope.constant_cache[key]

    def add_table(self, array: Array) -> Value:
        """Add a large array to the main graph, since a runtime copies a loop's body on loading."""
        return self._add_initializer(array, self._scopes[0])

    def inline_network(self, network: bytes, network_input: Value) -> Value:
        """Add the nodes of the serialized `network`, which has one input, and return its output."""
        graph = onnx.compose.add_prefix_graph(onnx.load_from_string(network).graph, "network_")
        renamed_input = Value(self, graph.input[0].name, network_input.dtype)
        self._add_node("Identity", [network_input], [renamed_input])
        self._scopes[-1].nodes.extend(graph.node)
        self._scopes[-1].initializers.extend(graph.initializer)
        return Value(self, graph.output[0].name, np.dtype(np.float32))

    def map_chunks(
        self, body: Callable[..., Sequence[Value]], columns: Sequence[Value], pad_value: int
    ) -> list[Value]:
        """Return `body(*columns)`, computed by a `Loop` over chunks of rows to bound its memory.

        The `columns` are vectors of one length. They are padded with `pad_value`, so that all
        chunks have one size, which is between 1 and `_CHUNK_SIZE`.
        """
        row_count = self("Shape", columns[0], output_dtype=np.int64)
        chunk_count = row_count / _CHUNK_SIZE + 1
        chunk_size = row_count / chunk_count + 1
        padding = self("Concat", [0], chunk_count * chunk_size - row_count, axis=0)
        chunked_shape = self("Concat", chunk_count, chunk_size, axis=0)
        padded_columns = [
            self("Pad", column, padding, np.asarray(pad_value, column.dtype)) for column in columns
        ]
        chunked_columns = [self("Reshape", column, chunked_shape) for column in padded_columns]

        def concatenate_chunks(chunked: Value) -> Value:
            row_shape = self("Shape", chunked, output_dtype=np.int64, start=2)
            padded = self("Reshape", chunked, self("Concat", [-1], row_shape, axis=0))
            return self("Slice", padded, [0], row_count)

        chunked_outputs = self._add_loop(body, chunked_columns, chunk_count)
        return [concatenate_chunks(output) for output in chunked_outputs]

    def model(self, outputs: Mapping[str, Value], shape: Sequence[str] = ("N",)) -> onnx.ModelProto:
        """Return the model with these `outputs`, all of `shape`. The builder cannot be reused."""
        named_outputs = [Value(self, name, value.dtype) for name, value in outputs.items()]
        for value, named_output in zip(outputs.values(), named_outputs, strict=True):
            self._add_node("Identity", [value], [named_output])
        opsets = [helper.make_opsetid("", OPSET), helper.make_opsetid("ai.onnx.ml", 3)]
        model = onnx.ModelProto(ir_version=IR_VERSION, opset_import=opsets, producer_name="rpdlc")
        # The graph is filled in place, since `make_model` would copy the tables again.
        [scope] = self._scopes
        graph = model.graph
        graph.name = "rpdlc"
        graph.node.extend(scope.nodes)
        graph.input.extend(self._inputs)
        graph.output.extend(value.to_value_info(shape) for value in named_outputs)
        while scope.initializers:
            graph.initializer.append(scope.initializers.pop())
        return model

    def _add_loop(
        self, body: Callable[..., Sequence[Value]], inputs: Sequence[Value], trip_count: Value
    ) -> list[Value]:
        """Add a `Loop` that maps `body` over the first axis of `inputs`, and stacks its outputs."""
        self._scopes.append(_Scope())
        iteration = self._create_value(np.int64)
        condition = self._create_value(bool)
        results = body(*(self("Gather", value, iteration) for value in inputs))
        body_outputs = [self("Identity", value).to_value_info() for value in (condition, *results)]
        body_inputs = [iteration.to_value_info([]), condition.to_value_info([])]
        scope = self._scopes.pop()
        graph = helper.make_graph(
            scope.nodes, "chunk", body_inputs, body_outputs, scope.initializers
        )
        outputs = [self._create_value(result.dtype) for result in results]
        self._add_node(
            "Loop", [self("Squeeze", trip_count), self.constant(True)], outputs, body=graph
        )
        return outputs

    def _create_value(self, dtype: DTypeLike) -> Value:
        return Value(self, f"v{next(self._value_ids)}", np.dtype(dtype))

    def _add_initializer(self, array: Array, scope: _Scope) -> Value:
        value = self._create_value(array.dtype)
        scope.initializers.append(numpy_helper.from_array(array, value.name))
        return value

    def _add_node(
        self, operator: str, inputs: Sequence[Value], outputs: Sequence[Value], **attributes: Any
    ) -> None:
        input_names = [value.name for value in inputs]
        output_names = [value.name for value in outputs]
        node = helper.make_node(operator, input_names, output_names, **attributes)
        self._scopes[-1].nodes.append(node)


def _to_tensor_type(dtype: DTypeLike) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
