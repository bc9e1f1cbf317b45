"""Builds the tables of a TFLite model: a subgraph for each block, and the signature."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from irc.backends.emitters import Emitters
from irc.backends.tflite import blocks
from irc.backends.tflite.encoding import (
    Encoding,
    declared_encodings,
    expected_encodings,
)
from irc.backends.tflite.operators import Operators, SharedTables
from irc.backends.weights import Weights
from irc.formats import tflite
from irc.formats.flatbuffer import Table
from irc.ir import Array, Block, DType, Module, Node, Op, TensorType, Value, ops

SIGNATURE = "serving_default"
EMITTERS = Emitters()
"""Each takes the `Subgraph` and a node, and returns the values that stand for the node's results."""

_CLAMPS: dict[Op, str] = {ops.Relu(): "RELU", ops.Clip(0, 6): "RELU6", ops.Clip(-1, 1): "RELU_N1_TO_1"}
_INT32 = np.iinfo(np.int32)


def clamp_name(op: Op) -> str | None:
    """TFLite's name for the op, both as an operator and as a fused activation."""
    return _CLAMPS.get(op) if isinstance(op, ops.Relu | ops.Clip) else None


def int32(values: Any) -> Array:
    return np.asarray(values, np.int32)


class Model:
    """A file under construction."""

    def __init__(self, integer_ops: Mapping[Node[Op], Callable[[Subgraph], Value] | None], qvalue_dtype: DType) -> None:
        self.integer_ops = integer_ops
        """The nodes that run on integer kernels. The last of each group has the function that writes it."""
        self.qvalue_dtype = qvalue_dtype
        """The dtype of activations, wherever the kernels leave the choice."""
        self.shared = SharedTables()
        self.subgraphs: list[Subgraph] = []

    def add_subgraph(self, name: str, block: Block, inputs: Sequence[Value], passed_on: Sequence[Value] = ()) -> int:
        """A subgraph that gives the block's results, then the inputs `passed_on`."""
        index = len(self.subgraphs)
        self.subgraphs.append(graph := Subgraph(self, f"{name}_{index}", inputs, expected_encodings(block)))
        graph.add_block(block)
        graph.outputs += map(graph.tensor, passed_on)
        return index

    def table(self, module: Module) -> Table:
        inputs, encodings = module.body.arguments, expected_encodings(module.body)
        declared = zip(inputs, declared_encodings(module, "input"), strict=True)
        encodings |= {x: encoding for x, encoding in declared if encoding}
        self.subgraphs.append(main := Subgraph(self, "main", inputs, encodings))
        main.add_block(module.body, declared_encodings(module, "output"))
        signature = tflite.SignatureDef(
            inputs=main.name_ports(module.input_names, main.inputs),
            outputs=main.name_ports(module.output_names, main.outputs),
            signature_key=SIGNATURE,
            subgraph_index=0,
        )
        return tflite.Model(
            version=tflite.VERSION,
            operator_codes=self.shared.operator_codes(),
            subgraphs=[graph.table() for graph in self.subgraphs],
            description="irc",
            buffers=self.shared.buffers,
            signature_defs=[signature],
        )


class Subgraph(Operators):
    """One subgraph under construction."""

    def __init__(self, model: Model, name: str, inputs: Sequence[Value], encodings: Mapping[Value, Encoding]) -> None:
        super().__init__(model.shared, model.qvalue_dtype if model.integer_ops else None)
        self.model, self._name = model, name
        self._fused: set[Node[Op]] = set()
        self.inputs = [self._define_qvalues(value, encodings.get(value)) for value in inputs]
        self.outputs: list[int] = []

    def add_block(self, block: Block, declared: Sequence[Encoding | None] = ()) -> None:
        """`declared` are the encodings that its results must state."""
        for node in block:
            # Weights and conversions to float are written when an operator asks for them.
            if Weights.made_by(node) or isinstance(node.op, ops.Dequantize) or blocks.is_absorbed(node):
                continue
            self._results = node.results
            if node in self.model.integer_ops:
                if write := self.model.integer_ops[node]:
                    self._index[node.result] = self._stored(write(self))
                continue
            given = node.operands if node in self._fused else EMITTERS[node](self, node)
            for result, value in zip(node.results, [given] if isinstance(given, Value) else given, strict=True):
                self._index[result] = self._stored(value)
        for value, encoding in itertools.zip_longest(block.results, declared):
            result = self.qvalues(value, encoding) if encoding else value
            # Each output needs a tensor of its own, which an operator writes.
            index = self.tensor(result)
            self.outputs.append(index if index in self._computed else self.tensor(self._copy(result)))
            self._computed.remove(self.outputs[-1])

    def _copy(self, x: Value) -> Value:
        if x.dtype == DType.UINT64:  # which the runtime cannot cast
            return self.op("RESHAPE", x, self.shape(x), out=x)
        encoding = self.encoding(x)
        return self.op("CAST", x, out=x, encoding=encoding and encoding.with_dtype(x.dtype))

    def name_ports(self, names: Sequence[str], indices: Sequence[int]) -> list[Table]:
        for name, index in zip(names, indices, strict=True):
            self._tensors[index].values["name"] = name
        return [tflite.TensorMap(name=name, tensor_index=index) for name, index in zip(names, indices, strict=True)]

    def table(self) -> Table:
        return tflite.SubGraph(
            tensors=self._tensors, inputs=self.inputs, outputs=self.outputs, operators=self._operators, name=self._name
        )

    def fuse_activation(self, node: Node[Op]) -> int:
        """The node's own activation, or else the clamp that alone reads it, which then needs no operator."""
        own = getattr(node.op, "activation", "none").upper()
        if own == "NONE" and node.result.dtype == DType.FLOAT32 and len(node.result.uses) == 1:
            (reader,) = node.result.users
            if reader.block is node.block and (name := clamp_name(reader.op)):
                self._fused.add(reader)
                return tflite.ACTIVATIONS[name]
        return tflite.ACTIVATIONS[own]

    def cast(self, x: Value, dtype: DType) -> Value:
        return x if x.dtype == dtype else self.op("CAST", x, out=TensorType(dtype, x.shape))

    def with_nans(self, result: Value, x: Value) -> Value:
        """`result`, but NaN where `x` is. The runtime's minima and maxima skip a NaN."""
        is_nan = self.op("NOT_EQUAL", x, x, out=TensorType(DType.BOOL, x.shape))
        return self.op("SELECT_V2", is_nan, x, result, out=result)

    def sizes(self, x: Value) -> Value | Array:
        """Sizes or bounds as int32. Those beyond its range are as good as its limits."""
        if x.const is not None:
            return int32(x.const.clip(-_INT32.max, _INT32.max))
        return self.cast(x, DType.INT32)

    def shape(self, x: Value) -> Value | Array:
        if x.static_shape is not None:
            return int32(x.static_shape)
        return self.op("SHAPE", x, out=TensorType(DType.INT32, [x.rank]), out_type=tflite.TENSOR_TYPES[DType.INT32])

    def transposed(self, x: Value, perm: Sequence[int]) -> Value | Weights:
        """Weights in the axis order that an operator wants."""
        if weights := Weights.of(x):
            return weights.transposed(perm)
        return self.op("TRANSPOSE", x, int32(perm), out=ops.Transpose(tuple(perm)).infer(x))
