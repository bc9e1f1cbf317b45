"""What ONNX Runtime's quantiser writes: QLinear ops, dynamically quantised layers and block-quantised weights."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from irc.frontends.lowering import Unsupported, static_array
from irc.frontends.onnx.contrib.table import biased, contrib, require_defaults, standard
from irc.frontends.onnx.lowering import SourceNode
from irc.frontends.onnx.ops.pooling import window_sums
from irc.ir import Array, Builder, DType, Value, ops

_POOL_ATTRIBUTES = ("auto_pad", "ceil_mode", "count_include_pad", "kernel_shape", "pads", "strides", "channels_last")


def _real(b: Builder, node: SourceNode, index: int) -> Value:
    """The input at `index`, by the scale and zero point that follow it."""
    return standard(b, "DequantizeLinear", *node.inputs[index : index + 3])


def _codes(b: Builder, node: SourceNode, x: Value, index: int, dtype: DType) -> Value:
    """`x` by the scale at `index` and the zero point after it."""
    return standard(b, "QuantizeLinear", x, node.input(index), node.optional(index + 1) or b.const(0, dtype))


@contrib("QuantizeLinear", "DequantizeLinear", inputs=3, attributes=["axis"])
def conversion(b: Builder, node: SourceNode) -> Value:
    return standard(b, node.op.rpartition(".")[2], *node.inputs, **node.attributes)


@contrib("QLinearAdd", "QLinearMul", inputs=8)
def binary(b: Builder, node: SourceNode) -> Value:
    result = standard(b, node.op.partition("QLinear")[2], _real(b, node, 0), _real(b, node, 3))
    return _codes(b, node, result, 6, node.input().dtype)


@contrib("QLinearSigmoid", "QLinearLeakyRelu", inputs=5, attributes=["alpha"])
@contrib("QLinearAveragePool", "QLinearGlobalAveragePool", inputs=5, attributes=_POOL_ATTRIBUTES)
def unary(b: Builder, node: SourceNode) -> Value:
    require_defaults(node, channels_last=0)
    x = _real(b, node, 0)
    if node.get("count_include_pad"):
        # Unlike AveragePool, it also counts what overhangs the padding.
        result = b.div(window_sums(b, node, x), math.prod(node["kernel_shape"]))
    else:
        result = standard(b, node.op.partition("QLinear")[2], x, **node.attributes)
    return _codes(b, node, result, 3, node.input().dtype)


@contrib("QLinearSoftmax", inputs=5, attributes=["axis", "opset"])
def softmax(b: Builder, node: SourceNode) -> Value:
    result = standard(b, "Softmax", _real(b, node, 0), opset=node["opset"], axis=node.get("axis", -1))
    return _codes(b, node, result, 3, node.input().dtype)


@contrib("QLinearConcat", inputs=None, attributes=["axis"])
def concat(b: Builder, node: SourceNode) -> Value:
    parts = [_real(b, node, index) for index in range(2, len(node.inputs), 3)]
    return _codes(b, node, standard(b, "Concat", *parts, axis=node["axis"]), 0, node.input(2).dtype)


@contrib("QGemm", inputs=9, attributes=["alpha", "transA", "transB"])
def gemm(b: Builder, node: SourceNode) -> Value:
    x = b.transpose(node.input(0), (1, 0)) if node.get("transA") else node.input(0)
    y = b.transpose(node.input(3), (1, 0)) if node.get("transB") else node.input(3)
    sums = biased(b, standard(b, "MatMulInteger", x, y, node.optional(2), node.optional(5)), node.optional(6))
    result = b.mul(b.cast(sums, DType.FLOAT32), b.mul(b.mul(node.input(1), node.input(4)), node.get("alpha", 1.0)))
    return _codes(b, node, result, 7, x.dtype) if node.optional(7) else result


def _scaled_product(b: Builder, operands: Sequence[Value | None], x_scale: Value, y_scale: Value) -> Value:
    return b.mul(b.cast(standard(b, "MatMulInteger", *operands), y_scale.dtype), b.mul(x_scale, y_scale))


@contrib("MatMulIntegerToFloat", inputs=7)
def matmul_integer_to_float(b: Builder, node: SourceNode) -> Value:
    product = _scaled_product(b, [*node.inputs[:2], *node.inputs[4:6]], node.input(2), node.input(3))
    return biased(b, product, node.optional(6))


def dynamic_product(b: Builder, x: Value, weights: Value, scale: Value, zero_point: Value | None) -> Value:
    """`x`, quantised over its own range, times quantised weights."""
    codes, x_scale, x_zero = b.emit_all(ops.DynamicQuantize(), x)
    return _scaled_product(b, [codes, weights, x_zero, zero_point], x_scale, scale)


@contrib("DynamicQuantizeMatMul", inputs=5)
def dynamic_quantize_matmul(b: Builder, node: SourceNode) -> Value:
    product = dynamic_product(b, node.input(0), node.input(1), node.input(2), node.optional(3))
    return biased(b, product, node.optional(4))


def _unpack(packed: Array, rows: int, columns: int, bits: int) -> Array:
    """Each row starts on a byte, whose low bits come first."""
    shifts = np.arange(0, 8, bits, dtype=np.uint8)
    codes: Array = (packed.reshape(rows, -1, 1) >> shifts) & np.uint8(2**bits - 1)
    return np.ascontiguousarray(codes.reshape(rows, -1)[:, :columns].T)


@contrib("MatMulNBits", inputs=6, attributes=["K", "N", "bits", "block_size", "accuracy_level"])
def matmul_n_bits(b: Builder, node: SourceNode) -> Value:
    """`accuracy_level` only permits a runtime to round the input."""
    depth, width, bits, block = node["K"], node["N"], node.get("bits", 4), node["block_size"]
    zero_points, blocks = node.optional(3), -(-depth // block)
    if bits not in (2, 4, 8) or node.optional(4) or (zero_points and zero_points.dtype != DType.UINT8):
        raise Unsupported("irc lowers it only for 2, 4 or 8 bits, with packed zero points and without g_idx")
    codes = _unpack(static_array(node.input(1), "the weights"), width, depth, bits)
    if zero_points:
        zeros = _unpack(static_array(zero_points, "the zero points"), width, blocks, bits)
    else:
        zeros = np.broadcast_to(np.uint8(2 ** (bits - 1)), (blocks, width))
    scales = b.transpose(b.reshape(node.input(2), [width, blocks]), (1, 0))
    weights = b.emit(ops.Dequantize(axis=0, block=block), codes, scales, zeros)
    return biased(b, standard(b, "MatMul", node.input(), weights), node.optional(5))
