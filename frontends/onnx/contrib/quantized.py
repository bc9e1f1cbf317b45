"""What ONNX Runtime's quantiser writes: QLinear ops and dynamically quantised layers."""

from __future__ import annotations

import math
from collections.abc import Sequence

from irc.frontends.onnx.contrib.table import biased, contrib, require_defaults, standard
from irc.frontends.onnx.lowering import SourceNode
from irc.frontends.onnx.ops.pooling import window_sums
from irc.frontends.onnx.ops.quantization import is_static_layer, real
from irc.ir import Builder, DType, Value, ops

_POOL_ATTRIBUTES = ("auto_pad", "ceil_mode", "count_include_pad", "kernel_shape", "pads", "strides", "channels_last")


def _real(b: Builder, node: SourceNode, index: int) -> Value:
    """The input at `index`, by the scale and zero point that follow it."""
    return standard(b, "DequantizeLinear", *node.inputs[index : index + 3])


def _qvalues(b: Builder, node: SourceNode, x: Value, index: int, dtype: DType) -> Value:
    """`x` by the scale at `index` and the zero point after it."""
    return standard(b, "QuantizeLinear", x, node.input(index), node.optional(index + 1) or b.const(0, dtype))


@contrib("QuantizeLinear", "DequantizeLinear", inputs=3, attributes=["axis"])
def conversion(b: Builder, node: SourceNode) -> Value:
    return standard(b, node.op.rpartition(".")[2], *node.inputs, **node.attributes)


@contrib("QLinearAdd", "QLinearMul", inputs=8)
def binary(b: Builder, node: SourceNode) -> Value:
    result = standard(b, node.op.partition("QLinear")[2], _real(b, node, 0), _real(b, node, 3))
    return _qvalues(b, node, result, 6, node.input().dtype)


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
    return _qvalues(b, node, result, 3, node.input().dtype)


@contrib("QLinearSoftmax", inputs=5, attributes=["axis", "opset"])
def softmax(b: Builder, node: SourceNode) -> Value:
    result = standard(b, "Softmax", _real(b, node, 0), opset=node["opset"], axis=node.get("axis", -1))
    return _qvalues(b, node, result, 3, node.input().dtype)


@contrib("QLinearConcat", inputs=None, attributes=["axis"])
def concat(b: Builder, node: SourceNode) -> Value:
    parts = [_real(b, node, index) for index in range(2, len(node.inputs), 3)]
    return _qvalues(b, node, standard(b, "Concat", *parts, axis=node["axis"]), 0, node.input(2).dtype)


@contrib("QGemm", inputs=9, attributes=["alpha", "transA", "transB"])
def gemm(b: Builder, node: SourceNode) -> Value:
    x = b.transpose(node.input(0), (1, 0)) if node.get("transA") else node.input(0)
    y = b.transpose(node.input(3), (1, 0)) if node.get("transB") else node.input(3)
    bias, result_scale = node.optional(6), node.optional(7)
    is_plain = node.get("alpha", 1.0) == 1 and (not bias or bias.shape == y.shape[1:])
    if is_plain and result_scale and is_static_layer(x, node.inputs[1:], [node.input(1), result_scale]):
        operands = [real(b, x, node.input(1), node.optional(2)), real(b, y, node.input(4), node.optional(5), axis=1)]
        if bias:
            operands.append(real(b, bias, b.mul(node.input(1), node.input(4))))
        return _qvalues(b, node, b.emit(ops.Dense(), *operands), 7, x.dtype)
    sums = biased(b, standard(b, "MatMulInteger", x, y, node.optional(2), node.optional(5)), bias)
    result = b.mul(b.cast(sums, DType.FLOAT32), b.mul(b.mul(node.input(1), node.input(4)), node.get("alpha", 1.0)))
    return _qvalues(b, node, result, 7, x.dtype) if result_scale else result


def _scaled_product(b: Builder, operands: Sequence[Value | None], x_scale: Value, y_scale: Value) -> Value:
    return b.mul(b.cast(standard(b, "MatMulInteger", *operands), y_scale.dtype), b.mul(x_scale, y_scale))


@contrib("MatMulIntegerToFloat", inputs=7)
def matmul_integer_to_float(b: Builder, node: SourceNode) -> Value:
    product = _scaled_product(b, [*node.inputs[:2], *node.inputs[4:6]], node.input(2), node.input(3))
    return biased(b, product, node.optional(6))


def dynamic_product(b: Builder, x: Value, weights: Value, scale: Value, zero_point: Value | None) -> Value:
    """`x`, quantised over its own range, times quantised weights."""
    qvalues, x_scale, x_zero = b.emit_all(ops.DynamicQuantize(), x)
    return _scaled_product(b, [qvalues, weights, x_zero, zero_point], x_scale, scale)


@contrib("DynamicQuantizeMatMul", inputs=5)
def dynamic_quantize_matmul(b: Builder, node: SourceNode) -> Value:
    product = dynamic_product(b, node.input(0), node.input(1), node.input(2), node.optional(3))
    return biased(b, product, node.optional(4))
