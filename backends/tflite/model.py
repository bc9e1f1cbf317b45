"""Builds the tables of a TFLite model: subgraphs of operators and tensors, over shared buffers."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from irc.backends.emitters import Emitters
from irc.backends.queries import static_sizes
from irc.backends.tflite import blocks
from irc.backends.tflite.encoding import (
    Encoding,
    converted_codes,
    expected_encodings,
    quantization_table,
    shifted,
)
from irc.backends.tflite.versions import needed_version
from irc.backends.weights import Weights
from irc.formats import tflite
from irc.formats.flatbuffer import Table
from irc.ir import Array, Block, DType, Module, Node, Op, TensorType, Type, Value, ops
from irc.runtime.interpreter import evaluate
from irc.transforms.compressed import CompressedMatrix
from irc.transforms.quantized import CODE_DTYPES, Quantized

SIGNATURE = "serving_default"
EMITTERS = Emitters()
"""Each takes the `Subgraph` and a node, and returns the values that stand for the node's results."""

Operand: TypeAlias = "Value | Weights | Array | None"
"""None leaves out an optional input."""

_CLAMPS: dict[Op, str] = {ops.Relu(): "RELU", ops.Clip(0, 6): "RELU6", ops.Clip(-1, 1): "RELU_N1_TO_1"}
_MOVING_FIRST_INPUT = """
    BATCH_TO_SPACE_ND BROADCAST_TO DEPTH_TO_SPACE EXPAND_DIMS GATHER MAX_POOL_2D MIRROR_PAD PAD REDUCE_MAX REDUCE_MIN
    RESHAPE RESIZE_NEAREST_NEIGHBOR SPACE_TO_BATCH_ND SPACE_TO_DEPTH SPLIT_V SQUEEZE STRIDED_SLICE TILE
    TOPK_V2 TRANSPOSE
"""
_MOVED_INPUTS = {
    **dict.fromkeys(_MOVING_FIRST_INPUT.split(), slice(1)),
    **dict.fromkeys(("CONCATENATION", "MAXIMUM", "MINIMUM"), slice(None)),
    "PADV2": slice(0, 3, 2),
    "SELECT_V2": slice(1, 3),
}
"""The operators that only move or pick elements, and the inputs that those come from. All share one encoding."""
_INT32 = np.iinfo(np.int32)
_COMPARED_BYTES = 256


def clamp_name(op: Op) -> str | None:
    """TFLite's name for the op, both as an operator and as a fused activation."""
    return _CLAMPS.get(op) if isinstance(op, ops.Relu | ops.Clip) else None


def int32(values: Any) -> Array:
    return np.asarray(values, np.int32)


def _identity(array: Array | None) -> Hashable:
    """Equal for arrays that hold the same: small ones by their bytes, large ones by their place in memory."""
    if array is None:
        return None
    place = array.tobytes() if array.nbytes <= _COMPARED_BYTES else (array.ctypes.data, array.strides)
    return array.dtype, array.shape, place


class Model:
    """What the subgraphs share."""

    def __init__(self, integer_ops: Mapping[Node[Op], Callable[[Subgraph], Value] | None], code_dtype: DType) -> None:
        self.integer_ops = integer_ops
        """The nodes that run on integer kernels. The last of each group has the function that writes it."""
        self.code_dtype = code_dtype
        """The dtype of activations, wherever the kernels leave the choice."""
        self.subgraphs: list[Subgraph] = []
        self._versions: dict[str, int] = {}
        self._opcodes: dict[str, int] = {}
        self._buffers = [tflite.Buffer()]
        self._buffer_of: dict[Hashable, int] = {}

    def opcode(self, operator: str, version: int) -> int:
        self._versions[operator] = max(version, self._versions.get(operator, 1))
        return self._opcodes.setdefault(operator, len(self._opcodes))

    def buffer(self, array: Array) -> int:
        index = self._buffer_of.setdefault(_identity(array), len(self._buffers))
        if index == len(self._buffers):
            self._buffers.append(tflite.Buffer(data=array))
        return index

    def add_subgraph(self, name: str, block: Block, inputs: Sequence[Value], passed_on: Sequence[Value] = ()) -> int:
        """A subgraph that gives the block's results, then the inputs `passed_on`."""
        index = len(self.subgraphs)
        self.subgraphs.append(graph := Subgraph(self, f"{name}_{index}" if index else name, block, inputs))
        graph.add_block(block)
        graph.outputs += map(graph.tensor, passed_on)
        return index

    def table(self, module: Module) -> Table:
        main = self.subgraphs[self.add_subgraph("main", module.body, module.body.arguments)]
        signature = tflite.SignatureDef(
            inputs=main.name_ports(module.input_names, main.inputs),
            outputs=main.name_ports(module.output_names, main.outputs),
            signature_key=SIGNATURE,
            subgraph_index=0,
        )
        numbers = [(tflite.OPERATORS[operator], version) for operator, version in self._versions.items()]
        return tflite.Model(
            version=tflite.VERSION,
            operator_codes=[
                tflite.OperatorCode(deprecated_builtin_code=min(code, 127), version=version, builtin_code=code)
                for code, version in numbers
            ],
            subgraphs=[graph.table() for graph in self.subgraphs],
            description="irc",
            buffers=self._buffers,
            signature_defs=[signature],
        )


class Subgraph:
    """One subgraph under construction. Tensors that the module lacks are values that no node defines.

    A value of uint8 codes may be stored as int8, or the reverse. It is converted for an operator that would notice.
    """

    def __init__(self, model: Model, name: str, block: Block, inputs: Sequence[Value]) -> None:
        self.model, self._name = model, name
        self._tensors: list[Table] = []
        self._operators: list[Table] = []
        self._index: dict[Hashable, int] = {}
        self._fused: set[Node[Op]] = set()
        self._computed: set[int] = set()
        self._results: Sequence[Value] = ()
        self._encodings: dict[int, Encoding] = {}
        expected = expected_encodings(block)
        self.inputs = [self._define_codes(value, expected.get(value)) for value in inputs]
        self.outputs: list[int] = []

    def add_block(self, block: Block) -> None:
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
        for result in block.results:
            # Each output needs a tensor of its own, which an operator writes.
            index = self.tensor(result)
            self.outputs.append(index if index in self._computed else self.tensor(self._copy(result)))
            self._computed.remove(self.outputs[-1])

    def _copy(self, x: Value) -> Value:
        if x.dtype == DType.UINT64:  # which the runtime cannot cast
            return self.op("RESHAPE", x, self.shape(x), out=x)
        if encoding := self.encoding(x):
            return self.op("QUANTIZE", x, out=x, encoding=encoding.with_dtype(x.dtype))
        return self.op("CAST", x, out=x)

    def name_ports(self, names: Sequence[str], indices: Sequence[int]) -> list[Table]:
        for name, index in zip(names, indices, strict=True):
            self._tensors[index].values["name"] = name
        return [tflite.TensorMap(name=name, tensor_index=index) for name, index in zip(names, indices, strict=True)]

    def table(self) -> Table:
        return tflite.SubGraph(
            tensors=self._tensors, inputs=self.inputs, outputs=self.outputs, operators=self._operators, name=self._name
        )

    def op(self, operator: str, *inputs: Operand, out: Value | Type | None = None, **options: Any) -> Value:
        """Add an operator whose one result is typed like `out`, by default like that of the current node."""
        type_ = out.type if isinstance(out, Value) else out or self._results[0].type
        return self.op_all(operator, *inputs, out=[type_], **options)[0]

    def op_all(
        self,
        operator: str,
        *inputs: Operand,
        out: Sequence[Type] | None = None,
        encoding: Encoding | None = None,
        **options: Any,
    ) -> list[Value]:
        """`encoding` is that of the results that hold codes. By default they have that of the codes that were moved."""
        moved = range(len(inputs))[_MOVED_INPUTS.get(operator, slice(0))]
        encoding = encoding or self._shared_encoding([inputs[position] for position in moved])
        operands = [
            self.tensor(self.codes(operand, encoding) if encoding and position in moved else operand)
            for position, operand in enumerate(inputs)
        ]
        name = self._results[0].name if self._results else ""
        types = [result.type for result in self._results] if out is None else out
        results = [Value(type_, name=name) for type_ in types]
        outputs = [self._define_codes(result, encoding if result.dtype in CODE_DTYPES else None) for result in results]
        self._computed.update(outputs)
        given = [self._tensors[index] for index in operands if index >= 0]
        version = needed_version(operator, given, self._tensors[outputs[0]], options)
        self._operators.append(
            tflite.Operator(
                opcode_index=self.model.opcode(operator, version),
                inputs=operands,
                outputs=outputs,
                builtin_options=tflite.OPTIONS[operator](**options) if operator in tflite.OPTIONS else None,
            )
        )
        return results

    def _shared_encoding(self, moved: Sequence[Operand]) -> Encoding | None:
        """TFLite Micro moves no uint8, so such an input is converted before the first move."""
        first = next(filter(None, map(self.encoding, moved)), None)
        return first.with_dtype(self.model.code_dtype) if first and self.model.integer_ops else first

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

    def encoding(self, x: Operand) -> Encoding | None:
        """That of the tensor in which computed codes are stored."""
        return self._encodings.get(self._index.get(x, -1)) if isinstance(x, Value) else None

    def codes(self, x: Operand, encoding: Encoding) -> Value:
        """A tensor of that encoding with the codes of `x`, which are shifted by 128 if their dtype is the other one."""
        if isinstance(x, Value) and x not in self._index:
            x = Weights.of(x)
        if not isinstance(x, Value):
            assert x is not None
            return self._constant_codes(x.stored if isinstance(x, Weights) else x, encoding)
        index = self._index[x]
        if (index, encoding) not in self._index:
            stored = self._encodings.get(index)
            relabelled = encoding.with_dtype(stored.dtype if stored else x.dtype)
            result = self._handle(index, TensorType(relabelled.dtype, x.shape))
            if stored != relabelled:
                result = self.op("CAST", result, out=result, encoding=relabelled)
            if relabelled != encoding:
                result = self.op("QUANTIZE", result, out=result, encoding=encoding)
            self._index[index, encoding] = self._index[result]
        return self._handle(self._index[index, encoding], TensorType(encoding.dtype, x.shape))

    def stored_codes(self, tensor: Quantized) -> Value:
        """The codes, for an operator that takes int8 and uint8 alike."""
        stored = self.encoding(tensor.codes)
        return self.codes(tensor.codes, Encoding.of(tensor).with_dtype(stored.dtype if stored else tensor.dtype))

    def quantized_constant(self, codes: Array, quantization: Table) -> Value:
        value = Value(TensorType(DType.of(codes.dtype), codes.shape))
        self._define(value, self.model.buffer(codes), quantization)
        return value

    def block_weights(self, matrix: CompressedMatrix) -> Value:
        """The rows as int4. Their scales are a tensor of their own."""
        type_ = TensorType(DType.INT8, (matrix.rows, matrix.depth))
        if matrix not in self._index:
            scales = self.tensor(matrix.scales().astype(np.float16))
            details = tflite.BlockwiseQuantization(scales=scales, zero_points=-1, block_size=matrix.block)
            buffer = self.model.buffer(blocks.signed_nibbles(matrix))
            index = self._index[matrix] = self._define(
                Value(type_), buffer, tflite.QuantizationParameters(details=details)
            )
            self._tensors[index].values["type"] = tflite.STORAGE_TYPES[DType.INT4]
        return self._handle(self._index[matrix], type_)

    def _constant_codes(self, codes: Array, encoding: Encoding) -> Value:
        value = self.quantized_constant(shifted(codes, encoding.dtype), encoding.table())
        self._encodings[self._index[value]] = encoding
        return value

    def _handle(self, index: int, type_: Type) -> Value:
        value = Value(type_)
        self._index[value] = index
        return value

    def tensor(self, operand: Operand) -> int:
        """The tensor that holds the operand in its own dtype."""
        stored = self.encoding(operand)
        if stored and isinstance(operand, Value) and stored.dtype != operand.dtype:
            operand = self.codes(operand, stored.with_dtype(operand.dtype))
        return self._stored(operand)

    def _stored(self, operand: Operand) -> int:
        if operand is None:
            return -1
        if isinstance(operand, Value):
            if operand not in self._index:
                self._index[operand] = self._stored(Weights.of(operand) or self._dequantized(operand))
            return self._index[operand]
        weights = operand if isinstance(operand, Weights) else Weights.plain(operand)
        key = weights.dtype, *map(_identity, (weights.stored, weights.scale, weights.zero_point))
        if key not in self._index:
            self._index[key] = self._constant(weights)
        return self._index[key]

    def _dequantized(self, x: Value) -> Operand:
        assert x.node
        if tensor := converted_codes(x.node):
            return self.op("DEQUANTIZE", self.stored_codes(tensor), out=x)
        (bias,) = evaluate(x.node.op, [operand.const for operand in x.node.operands])
        return np.asarray(bias)

    def _constant(self, weights: Weights) -> int:
        array, quantization = weights.stored, None
        if weights.scale is not None and weights.zero_point is not None:
            # XNNPACK refuses a file with a scale that is zero or subnormal. Such a channel is stored as zeros.
            is_dead = weights.scale < np.finfo(np.float32).tiny
            array = np.where(is_dead, weights.zero_point, array) if is_dead.any() else array
            scale = np.where(is_dead, np.float32(1), weights.scale)
            quantization = quantization_table(scale, weights.zero_point, weights.channel_axis)
        stored = Value(TensorType(DType.of(array.dtype), array.shape))
        index = self._define(stored, self.model.buffer(array), quantization)
        if not weights.is_compressed:
            return index
        index = self.tensor(self.op("DEQUANTIZE", stored, out=TensorType(weights.dtype, array.shape)))
        self._computed.remove(index)  # runtimes treat it as a constant
        return index

    def _define_codes(self, value: Value, encoding: Encoding | None) -> int:
        index = self._define(value, quantization=encoding.table() if encoding else None)
        if encoding:
            self._encodings[index] = encoding
            self._tensors[index].values["type"] = tflite.TENSOR_TYPES[encoding.dtype]
        return index

    def _define(self, value: Value, buffer: int = 0, quantization: Table | None = None) -> int:
        index = self._index[value] = len(self._tensors)
        self._tensors.append(
            tflite.Tensor(
                shape=static_sizes(value.shape, 1),
                type=tflite.TENSOR_TYPES[value.dtype],
                buffer=buffer,
                name=f"{value.name}#{index}",
                quantization=quantization,
                shape_signature=static_sizes(value.shape) if value.static_shape is None else None,
                has_rank=True,
            )
        )
        return index
