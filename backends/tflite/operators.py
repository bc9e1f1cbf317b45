"""The operators of a subgraph, and the tensors that hold their operands: weights, floats and quantised values."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any, TypeAlias

import numpy as np

from irc.backends.queries import static_sizes
from irc.backends.tflite import blocks
from irc.backends.tflite.encoding import (
    Encoding,
    converted_qvalues,
    quantization_table,
    shifted,
)
from irc.backends.tflite.versions import needed_version
from irc.backends.weights import Weights
from irc.formats import tflite
from irc.formats.flatbuffer import Table
from irc.ir import Array, DType, TensorType, Type, Value
from irc.runtime.interpreter import evaluate
from irc.transforms.compressed import CompressedMatrix
from irc.transforms.quantized import QVALUE_DTYPES, Quantized

Operand: TypeAlias = "Value | Weights | Array | None"
"""None leaves out an optional input."""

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
# Shapes and axes recur as new arrays, and fit in this. Reading every weight to find its duplicates would be slow.
_COMPARED_BYTES = 256


def _identity(array: Array | None) -> Hashable:
    """Equal for arrays that hold the same: small ones by their bytes, large ones by their place in memory."""
    if array is None:
        return None
    place = array.tobytes() if array.nbytes <= _COMPARED_BYTES else (array.ctypes.data, array.strides)
    return array.dtype, array.shape, place


class SharedTables:
    """The operator codes and buffers of all subgraphs."""

    def __init__(self) -> None:
        self._versions: dict[str, int] = {}
        self._opcodes: dict[str, int] = {}
        self.buffers = [tflite.Buffer()]
        self._buffer_of: dict[Hashable, int] = {}

    def opcode(self, operator: str, version: int) -> int:
        self._versions[operator] = max(version, self._versions.get(operator, 1))
        return self._opcodes.setdefault(operator, len(self._opcodes))

    def buffer(self, array: Array) -> int:
        index = self._buffer_of.setdefault(_identity(array), len(self.buffers))
        if index == len(self.buffers):
            self.buffers.append(tflite.Buffer(data=array))
        return index

    def operator_codes(self) -> list[Table]:
        numbers = [(tflite.OPERATORS[operator], version) for operator, version in self._versions.items()]
        return [
            tflite.OperatorCode(deprecated_builtin_code=min(code, 127), version=version, builtin_code=code)
            for code, version in numbers
        ]


class Operators:
    """Operators in order. Tensors that the module lacks are values that no node defines.

    A uint8 tensor may be stored as int8, or the reverse. It is converted for an operator that would notice.
    """

    def __init__(self, shared: SharedTables, moved_dtype: DType | None) -> None:
        self._shared = shared
        self._moved_dtype = moved_dtype
        """What quantised values are converted to before they are moved, since TFLite Micro moves no uint8."""
        self._tensors: list[Table] = []
        self._operators: list[Table] = []
        self._index: dict[Hashable, int] = {}
        self._encodings: dict[int, Encoding] = {}
        self._computed: set[int] = set()
        self._results: Sequence[Value] = ()
        """Those of the node that is being written."""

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
        """`encoding` is that of the quantised results. By default they have that of the operands that were moved."""
        moved = range(len(inputs))[_MOVED_INPUTS.get(operator, slice(0))]
        encoding = encoding or self._shared_encoding([inputs[position] for position in moved])
        operands = [
            self.tensor(self.qvalues(operand, encoding) if encoding and position in moved else operand)
            for position, operand in enumerate(inputs)
        ]
        name = self._results[0].name if self._results else ""
        types = [result.type for result in self._results] if out is None else out
        results = [Value(type_, name=name) for type_ in types]
        outputs = [self._define_qvalues(results[0], encoding)]
        outputs += [
            self._define_qvalues(other, encoding if other.dtype == results[0].dtype else None) for other in results[1:]
        ]
        self._computed.update(outputs)
        given = [self._tensors[index] for index in operands if index >= 0]
        version = needed_version(operator, given, self._tensors[outputs[0]], options)
        self._operators.append(
            tflite.Operator(
                opcode_index=self._shared.opcode(operator, version),
                inputs=operands,
                outputs=outputs,
                builtin_options=tflite.OPTIONS[operator](**options) if operator in tflite.OPTIONS else None,
            )
        )
        return results

    def _shared_encoding(self, moved: Sequence[Operand]) -> Encoding | None:
        first = next(filter(None, map(self.encoding, moved)), None)
        if first and first.dtype in QVALUE_DTYPES and self._moved_dtype:
            return first.with_dtype(self._moved_dtype)
        return first

    def encoding(self, x: Operand) -> Encoding | None:
        """That of the tensor in which computed quantised values are stored."""
        return self._encodings.get(self._index.get(x, -1)) if isinstance(x, Value) else None

    def qvalues(self, x: Operand, encoding: Encoding) -> Value:
        """A tensor of that encoding with the quantised values of `x`, shifted by 128 if they have the other dtype."""
        if isinstance(x, Value) and x not in self._index:
            x = Weights.of(x)
        if not isinstance(x, Value):
            assert x is not None
            return self._constant_qvalues(x.stored if isinstance(x, Weights) else x, encoding)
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

    def stored_qvalues(self, tensor: Quantized) -> Value:
        """The quantised values, for an operator that takes int8 and uint8 alike."""
        stored = self.encoding(tensor.qvalues)
        return self.qvalues(tensor.qvalues, Encoding.of(tensor).with_dtype(stored.dtype if stored else tensor.dtype))

    def quantized_constant(self, qvalues: Array, quantization: Table) -> Value:
        value = Value(TensorType(DType.of(qvalues.dtype), qvalues.shape))
        self._define(value, self._shared.buffer(qvalues), quantization)
        return value

    def block_weights(self, matrix: CompressedMatrix) -> Value:
        """The rows as int4. Their scales are a tensor of their own."""
        type_ = TensorType(DType.INT8, (matrix.rows, matrix.depth))
        if matrix not in self._index:
            scales = self.tensor(matrix.scales().astype(np.float16))
            details = tflite.BlockwiseQuantization(scales=scales, zero_points=-1, block_size=matrix.block)
            buffer = self._shared.buffer(blocks.signed_nibbles(matrix))
            index = self._index[matrix] = self._define(
                Value(type_), buffer, tflite.QuantizationParameters(details=details)
            )
            self._tensors[index].values["type"] = tflite.STORAGE_TYPES[DType.INT4]
        return self._handle(self._index[matrix], type_)

    def _constant_qvalues(self, qvalues: Array, encoding: Encoding) -> Value:
        value = self.quantized_constant(shifted(qvalues, encoding.dtype), encoding.table())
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
            operand = self.qvalues(operand, stored.with_dtype(operand.dtype))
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
        if tensor := converted_qvalues(x.node):
            return self.op("DEQUANTIZE", self.stored_qvalues(tensor), out=x)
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
        index = self._define(stored, self._shared.buffer(array), quantization)
        if not weights.is_compressed:
            return index
        index = self.tensor(self.op("DEQUANTIZE", stored, out=TensorType(weights.dtype, array.shape)))
        self._computed.remove(index)  # runtimes treat it as a constant
        return index

    def _define_qvalues(self, value: Value, encoding: Encoding | None) -> int:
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
