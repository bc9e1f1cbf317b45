"""The scale and zero point that TFLite states on a tensor, where the IR states them on the ops around it."""

from __future__ import annotations

import attrs
import numpy as np

from irc.formats import tflite
from irc.formats.flatbuffer import Table
from irc.ir import Array, Block, DType, Module, Node, Op, Value, ops
from irc.transforms.quantized import QVALUE_DTYPES, Quantized, dequantized, quantized

_SIGN_OFFSET = 128
# XNNPACK refuses a file with a subnormal scale. Within this range, those of weights and biases stay normal too.
_LEAST_SCALE, _GREATEST_SCALE = 2.0**-40, 2.0**40
_ZERO_POINTS = {DType.INT8: range(-128, 128), DType.UINT8: range(256), DType.INT16: range(1)}


@attrs.frozen
class Encoding:
    """Quantised values of `dtype` that stand for `(q - zero_point) * scale`."""

    dtype: DType
    scale: float
    zero_point: int

    @classmethod
    def of(cls, tensor: Quantized) -> Encoding:
        return cls(tensor.dtype, float(tensor.scale), int(tensor.zero_point))

    def with_dtype(self, dtype: DType) -> Encoding:
        """For the same numbers as int8 or uint8."""
        return Encoding(dtype, self.scale, self.zero_point + _offset(dtype) - _offset(self.dtype))

    def table(self) -> Table:
        return quantization_table(np.float32(self.scale), self.zero_point)


def _offset(dtype: DType) -> int:
    return _SIGN_OFFSET if dtype == DType.UINT8 else 0


def shifted(qvalues: Array, dtype: DType) -> Array:
    """The quantised values that go with `Encoding.with_dtype`."""
    if qvalues.dtype == dtype.numpy:
        return qvalues
    return np.asarray(qvalues.view(np.uint8) ^ np.uint8(_SIGN_OFFSET)).view(dtype.numpy)


def quantization_table(scale: Array | np.float32, zero_point: Array | int, axis: int = 0) -> Table:
    zero_points = np.broadcast_to(zero_point, np.shape(scale)).ravel().astype(np.int64)
    return tflite.QuantizationParameters(scale=np.ravel(scale), zero_point=zero_points, quantized_dimension=axis)


def is_encodable(tensor: Quantized) -> bool:
    """Whether the integer kernels can take it as an activation."""
    return tensor.axis is None and bool(_LEAST_SCALE <= tensor.scale <= _GREATEST_SCALE)


def converted_qvalues(node: Node[Op]) -> Quantized | None:
    """The quantised side of a `quantize` or `dequantize` that TFLite has an operator for."""
    read = quantized if isinstance(node.op, ops.Quantize) else dequantized
    tensor = read(node.result) if isinstance(node.op, ops.Quantization) else None
    return tensor if tensor and is_encodable(tensor) else None


def declared_encodings(module: Module, side: str) -> list[Encoding | None]:
    """Those that a TFLite source gave its inputs or outputs, in order."""
    ports = module.inputs if side == "input" else module.outputs
    return [_parsed(module.metadata.get(tflite.port_key(side, name), ""), x.dtype) for name, x in ports.items()]


def _parsed(text: str, dtype: DType) -> Encoding | None:
    """None also for one that would make a runtime refuse the file."""
    try:
        scale, zero_point = text.split()
        encoding = Encoding(dtype, float(scale), int(zero_point))
    except ValueError:
        return None
    is_sound = encoding.zero_point in _ZERO_POINTS.get(dtype, ()) and _LEAST_SCALE <= encoding.scale <= _GREATEST_SCALE
    return encoding if is_sound else None


def expected_encodings(block: Block) -> dict[Value, Encoding]:
    """For quantised values that no `quantize` makes, such as inputs: how the first `dequantize` reads them."""
    expected: dict[Value, Encoding] = {}
    for node in reversed(list(block.walk())):
        if isinstance(node.op, ops.Dequantize) and (tensor := converted_qvalues(node)):
            expected[tensor.qvalues] = Encoding.of(tensor)
        elif encoding := next(filter(None, map(expected.get, node.results)), None):
            for operand in node.operands:
                if operand.dtype in QVALUE_DTYPES and operand.dtype == encoding.dtype:
                    expected.setdefault(operand, encoding)
    return expected
