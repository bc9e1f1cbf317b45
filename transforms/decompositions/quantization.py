"""Quantisation as plain arithmetic."""

from __future__ import annotations

import functools

import numpy as np

from irc.ir import Builder, DType, Node, Value, dims, ops
from irc.ir.compositions import aligned
from irc.ir.sizes import positions
from irc.runtime.reference.quantization import EXACT_IN_FLOAT32
from irc.transforms.decompositions.registry import decomposition

_EXACT_TERMS = EXACT_IN_FLOAT32 // 255**2
"""How many products of two 8-bit differences float32 can always sum exactly."""


def _spread(b: Builder, op: ops.Quantization, parameter: Value, x: Value) -> Value:
    """A scale or zero point, made to broadcast against `x`."""
    if not op.block:
        return aligned(b, parameter, op.axis, x.rank) if parameter.rank else parameter
    return b.emit(ops.Gather(op.axis), parameter, b.emit(ops.FloorDiv(), positions(b, b.size(x, op.axis)), op.block))


def _offset(zero_points: list[Value]) -> Value | None:
    """The zero point, unless it is absent or all zero."""
    return next((point for point in zero_points if point.const is None or point.const.any()), None)


def _exact_float(qvalues: DType, floats: DType) -> DType:
    """A float type that holds both exactly."""
    return DType.of(np.result_type(qvalues.numpy, floats.numpy, np.float32))


@decomposition(ops.Quantize)
def quantize(node: Node[ops.Quantize], b: Builder) -> Value:
    """quantize(x, scale, zero) = cast(clip(round(x / scale) + zero))"""
    op, (x, scale, *zero_point) = node.op, node.operands
    qvalues = b.cast(b.div(x, _spread(b, op, scale, x)), _exact_float(op.dtype, x.dtype))
    if op.dtype.is_integer:
        qvalues = b.emit(ops.Round(), qvalues)
    if zero := _offset(zero_point):
        qvalues = b.add(qvalues, _spread(b, op, b.cast(zero, qvalues.dtype), x))
    if op.dtype.is_integer or op.saturate:
        qvalues = b.emit(ops.Clip(*op.dtype.limits), qvalues)
    return b.cast(qvalues, op.dtype)


@decomposition(ops.Dequantize)
def dequantize(node: Node[ops.Dequantize], b: Builder) -> Value:
    """dequantize(x, scale, zero) = (cast(x) - cast(zero)) * scale"""
    op, (x, scale, *zero_point) = node.op, node.operands
    if x.dtype.is_carried and x.dtype.is_integer:
        # Few targets have narrower quantised values, and weights widen to bytes when compiling.
        x, *zero_point = (b.cast(qvalues, DType.of(x.dtype.numpy)) for qvalues in (x, *zero_point))
        return b.emit(op, x, scale, *zero_point)
    wide = _exact_float(DType.INT8, scale.dtype)
    if zero := _offset(zero_point):
        exact = _exact_float(x.dtype, wide)
        x = b.sub(b.cast(x, exact), _spread(b, op, b.cast(zero, exact), x))
    return b.cast(b.mul(b.cast(x, wide), _spread(b, op, b.cast(scale, wide), x)), scale.dtype)


@decomposition(ops.DynamicQuantize)
def dynamic_quantize(node: Node[ops.DynamicQuantize], b: Builder) -> list[Value]:
    """dynamic_quantize(x) = quantize(x, (max - min) / 255, round(-min / scale))"""
    (x,) = node.operands
    axes, is_nan = tuple(range(x.rank)), b.emit(ops.IsNan(), x)
    numbers = b.where(is_nan, 0, x)
    low = b.emit(ops.Min(), b.emit(ops.ReduceMin(axes), numbers), 0)
    step = b.div(b.sub(b.emit(ops.Max(), b.emit(ops.ReduceMax(axes), numbers), 0), low), 255)
    scale = b.where(b.emit(ops.Equal(), step, 0), 1, step)
    zero_point = b.emit(ops.Quantize(DType.UINT8), b.emit(ops.Neg(), low), scale)
    return [b.emit(ops.Quantize(DType.UINT8), b.where(is_nan, low, x), scale, zero_point), scale, zero_point]


def _centred(b: Builder, qvalues: Value, zero_points: list[Value], dtype: DType) -> Value:
    zero = _offset(zero_points)
    return b.cast(qvalues, dtype) if zero is None else b.sub(b.cast(qvalues, dtype), b.cast(zero, dtype))


@decomposition(ops.MatMulInteger)
def matmul_integer(node: Node[ops.MatMulInteger], b: Builder) -> Value:
    """matmul_integer(x, y) = a sum of float products, each short enough to be exact"""
    x, y, *zero_points = node.operands
    depth = y.shape[-2]
    dtype = DType.FLOAT32 if isinstance(depth, int) else DType.INT32
    x, y = _centred(b, x, zero_points[:1], dtype), _centred(b, y, zero_points[1:], dtype)
    pairs = [(x, y)]
    if isinstance(depth, int) and depth > _EXACT_TERMS:
        spans = [(start, start + _EXACT_TERMS) for start in range(0, depth, _EXACT_TERMS)]
        pairs = [(b.slice(x, x.rank - 1, *span), b.slice(y, y.rank - 2, *span)) for span in spans]
    return functools.reduce(b.add, [b.cast(b.emit(ops.MatMul(), *pair), DType.INT32) for pair in pairs])


@decomposition(ops.ConvInteger)
def conv_integer(node: Node[ops.ConvInteger], b: Builder) -> Value:
    """conv_integer(x, w) = conv(x - x_zero, w - w_zero), in floats where the sums are short enough to be exact"""
    op, (x, weights, *zero_points) = node.op, node.operands
    window, depth, _ = op.unpack_weights(weights)
    dtype = DType.FLOAT32 if dims.at_most(dims.product(window) * depth, _EXACT_TERMS) else DType.INT32
    of_weights = zero_points[1:]
    if of_weights and of_weights[0].rank and op.layout == "channels_first":
        of_weights = [b.unsqueeze(of_weights[0], range(1, weights.rank))]
    data, filters = _centred(b, x, zero_points[:1], dtype), _centred(b, weights, of_weights, dtype)
    result = b.emit(ops.Conv(**op.attributes()), data, filters)
    # A target may convolve by a transform that is a little inexact.
    return b.cast(b.emit(ops.Round(), result), DType.INT32) if dtype.is_float else result
