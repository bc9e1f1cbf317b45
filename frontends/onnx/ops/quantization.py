"""Quantisation, and the integer and QLinear products."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from irc.frontends.onnx.lowering import LOWERINGS, SourceNode
from irc.frontends.onnx.ops.common import moves_data, stated_dtype
from irc.frontends.onnx.ops.linear import as_matrices
from irc.frontends.onnx.ops.windows import window_attributes
from irc.ir import Builder, DType, Value, ops
from irc.ir.compositions import aligned


def _single(b: Builder, parameter: Value) -> Value:
    """A vector of one element stands for a scalar."""
    return b.reshape(parameter, []) if parameter.shape == (1,) else parameter


def _computable(dtype: DType) -> DType:
    return dtype if dtype.is_float and not dtype.is_carried else DType.FLOAT32


def _parameters(b: Builder, node: SourceNode, dtype: DType) -> tuple[dict[str, Any], list[Value]]:
    """The attributes of `quantize` or `dequantize`, then its scale as `dtype` and any zero point."""
    block, zero_point = node.get("block_size", 0), node.optional(2)
    operands = [b.cast(node.input(1), dtype), *([zero_point] if zero_point else [])]
    if not block or not operands[0].rank:
        operands = [_single(b, operand) for operand in operands]
    return {"axis": node.axis(1), "block": block} if operands[0].rank else {}, operands


@moves_data("QuantizeLinear")
def quantize_linear(b: Builder, node: SourceNode) -> Value:
    precision = stated_dtype(node, "precision", node.input(1).dtype)
    zero_point = node.optional(2)
    qvalues = zero_point.dtype if zero_point else stated_dtype(node, "output_dtype", DType.UINT8)
    options, operands = _parameters(b, node, _computable(precision))
    op = ops.Quantize(qvalues, saturate=not qvalues.startswith("float8") or node.get("saturate", 1), **options)
    return b.emit(op, b.cast(node.input(), _computable(precision)), *operands)


@moves_data("DequantizeLinear")
def dequantize_linear(b: Builder, node: SourceNode) -> Value:
    dtype = stated_dtype(node, "output_dtype", node.input(1).dtype)
    options, operands = _parameters(b, node, _computable(dtype))
    result = b.emit(ops.Dequantize(**options), node.input(), *operands)
    return b.cast(result, dtype) if dtype == DType.BFLOAT16 else result


@LOWERINGS.register("DynamicQuantizeLinear")
def dynamic_quantize_linear(b: Builder, node: SourceNode) -> list[Value]:
    return b.emit_all(ops.DynamicQuantize(), node.input())


def _zero_points(b: Builder, data: Value, first: Value | None, second: Value | None) -> list[Value]:
    if second is None:
        return [] if first is None else [_single(b, first)]
    return [b.const(0, data.dtype) if first is None else _single(b, first), _single(b, second)]


def _per_row(b: Builder, parameter: Value) -> Value:
    """A vector of the left operand's parameters runs down its rows."""
    parameter = _single(b, parameter)
    return b.unsqueeze(parameter, [1]) if parameter.rank == 1 else parameter


@LOWERINGS.register("MatMulInteger")
def matmul_integer(b: Builder, node: SourceNode) -> Value:
    x, y, added = as_matrices(b, node.input(0), node.input(1))
    x_zero = node.optional(2)
    zero_points = _zero_points(b, x, x_zero and _per_row(b, x_zero), node.optional(3))
    return b.squeeze(b.emit(ops.MatMulInteger(), x, y, *zero_points), added)


def _requantize(b: Builder, node: SourceNode, sums: Value, x_scale: Value, y_scale: Value) -> Value:
    """Scale exact sums by one float32 multiplier, as integer runtimes do, to a QLinear op's quantised result."""
    x_scale, y_scale, result_scale = (b.cast(scale, DType.FLOAT32) for scale in (x_scale, y_scale, node.input(6)))
    scaled = b.mul(b.cast(sums, DType.FLOAT32), b.div(b.mul(x_scale, y_scale), _single(b, result_scale)))
    zero_point = _single(b, node.input(7))
    return b.emit(ops.Quantize(zero_point.dtype), scaled, b.const(1, DType.FLOAT32), zero_point)


def is_static_layer(x: Value, parameters: Sequence[Value | None], activation_scales: Sequence[Value]) -> bool:
    """Whether a QLinear product has the canonical form: 8-bit values, constant parameters, one scale per activation.

    Any other is lowered to exact integer sums.
    """
    is_constant = all(parameter.const is not None for parameter in parameters if parameter)
    is_per_tensor = all(scale.shape in ((), (1,)) and scale.dtype == DType.FLOAT32 for scale in activation_scales)
    return x.dtype in (DType.INT8, DType.UINT8) and is_constant and is_per_tensor


def real(b: Builder, qvalues: Value, scale: Value, zero_point: Value | None = None, axis: int = 0) -> Value:
    """`dequantize`, by one scale or by a vector of them along `axis`."""
    scale, zero_point = _single(b, scale), zero_point and _single(b, zero_point)
    if zero_point and zero_point.shape != scale.shape:
        scale, zero_point = b.expand(scale, b.shape(zero_point)), b.expand(zero_point, b.shape(scale))
    return b.emit(ops.Dequantize(axis=axis if scale.rank else 0), qvalues, scale, *filter(None, [zero_point]))


def _result_qvalues(b: Builder, node: SourceNode, y: Value) -> Value:
    return b.emit(ops.Quantize(node.input(7).dtype), y, _single(b, node.input(6)), _single(b, node.input(7)))


@LOWERINGS.register("QLinearMatMul")
def qlinear_matmul(b: Builder, node: SourceNode) -> Value:
    x, y, added = as_matrices(b, node.input(0), node.input(3))
    parameters = [node.input(index) for index in (1, 2, 4, 5, 6, 7)]
    is_plain = y.dtype.is_integer and all(parameter.rank <= 1 for parameter in parameters)
    if is_plain and is_static_layer(x, parameters, [node.input(1), node.input(6)]):
        factors = real(b, x, node.input(1), node.input(2)), real(b, y, node.input(4), node.input(5), y.rank - 1)
        return b.squeeze(_result_qvalues(b, node, b.emit(ops.MatMul(), *factors)), added)
    zero_points = _per_row(b, node.input(2)), _single(b, node.input(5))
    if x.dtype.is_integer and y.dtype.is_integer:
        sums = b.emit(ops.MatMulInteger(), x, y, *zero_points)
    else:
        pairs = zip((x, y), zero_points, strict=True)
        sums = b.emit(ops.MatMul(), *(b.sub(*(b.cast(part, DType.FLOAT32) for part in pair)) for pair in pairs))
    return b.squeeze(_requantize(b, node, sums, _per_row(b, node.input(1)), _single(b, node.input(4))), added)


def _convolve(b: Builder, node: SourceNode, x: Value, weights: Value, zero_points: list[Value]) -> Value:
    op = ops.ConvInteger(groups=node.get("group", 1), **window_attributes(node, x.shape[2:], weights.shape[2:]))
    return b.emit(op, x, weights, *zero_points)


@LOWERINGS.register("ConvInteger")
def conv_integer(b: Builder, node: SourceNode) -> Value:
    x = node.input()
    return _convolve(b, node, x, node.input(1), _zero_points(b, x, node.optional(2), node.optional(3)))


@LOWERINGS.register("QLinearConv")
def qlinear_conv(b: Builder, node: SourceNode) -> Value:
    def per_channel(parameter: Value) -> Value:
        return aligned(b, parameter, 1, x.rank) if parameter.rank else parameter

    x, weights, bias = node.input(), node.input(3), node.optional(8)
    if is_static_layer(x, node.inputs[1:], [node.input(1), node.input(6)]):
        operands = [real(b, x, node.input(1), node.input(2)), real(b, weights, node.input(4), node.input(5))]
        if bias:
            operands.append(real(b, bias, b.mul(node.input(1), node.input(4))))
        op = ops.Conv(groups=node.get("group", 1), **window_attributes(node, x.shape[2:], weights.shape[2:]))
        return _result_qvalues(b, node, b.emit(op, *operands))
    sums = _convolve(b, node, x, weights, _zero_points(b, x, node.input(2), node.input(5)))
    if bias:
        sums = b.add(sums, per_channel(bias))
    return _requantize(b, node, sums, _single(b, node.input(1)), per_channel(_single(b, node.input(4))))
