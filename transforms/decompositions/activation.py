"""Activations in plain arithmetic."""

from __future__ import annotations

import math

from irc.ir import Builder, DType, Node, Value, ops
from irc.runtime.reference.elementwise import ERFC_DOUBLE, ERFC_SINGLE
from irc.transforms.decompositions.registry import decomposition


@decomposition(ops.Convolution, ops.Dense)
def unfuse_activation(node: Node[ops.Convolution | ops.Dense], b: Builder) -> Value | None:
    """conv(x, activation="relu") = relu(conv(x))"""
    if node.op.activation == "none":
        return None
    linear = b.emit(node.op.replace(activation="none"), *node.operands)
    return b.emit(ops.Relu() if node.op.activation == "relu" else ops.Clip(0, 6), linear)


@decomposition(ops.Relu)
def relu(node: Node[ops.Relu], b: Builder) -> Value:
    """relu(x) = max(x, 0)"""
    return b.emit(ops.Max(), node.operands[0], 0)


@decomposition(ops.Clip)
def clip(node: Node[ops.Clip], b: Builder) -> Value:
    """clip(x, low, high) = min(max(x, low), high)"""
    (x,) = node.operands
    x = x if node.op.low == -math.inf else b.emit(ops.Max(), x, node.op.low)
    return x if node.op.high == math.inf else b.emit(ops.Min(), x, node.op.high)


@decomposition(ops.LeakyRelu, ops.PRelu)
def leaky(node: Node[ops.LeakyRelu | ops.PRelu], b: Builder) -> Value:
    """prelu(x, a) = relu(x) + a * min(x, 0)"""
    x = node.operands[0]
    slope = node.op.alpha if isinstance(node.op, ops.LeakyRelu) else node.operands[1]
    return b.add(b.emit(ops.Relu(), x), b.mul(b.emit(ops.Min(), x, 0), slope))


@decomposition(ops.Elu)
def elu(node: Node[ops.Elu], b: Builder) -> Value:
    """elu(x) = relu(x) + alpha * expm1(min(x, 0))"""
    (x,) = node.operands
    return b.add(b.emit(ops.Relu(), x), b.mul(b.emit(ops.Expm1(), b.emit(ops.Min(), x, 0)), node.op.alpha))


@decomposition(ops.HardSigmoid)
def hard_sigmoid(node: Node[ops.HardSigmoid], b: Builder) -> Value:
    """hard_sigmoid(x) = clip(alpha * x + beta, 0, 1)"""
    return b.emit(ops.Clip(0, 1), b.add(b.mul(node.operands[0], node.op.alpha), node.op.beta))


@decomposition(ops.Silu, ops.HardSwish)
def gated(node: Node[ops.Silu | ops.HardSwish], b: Builder) -> Value:
    """silu(x) = x * sigmoid(x), and hard_swish(x) = x * hard_sigmoid(x)."""
    (x,) = node.operands
    return b.mul(x, b.emit(ops.Sigmoid() if isinstance(node.op, ops.Silu) else ops.HardSigmoid(1 / 6, 0.5), x))


@decomposition(ops.Softplus)
def softplus(node: Node[ops.Softplus], b: Builder) -> Value:
    """softplus(x) = relu(x) + log1p(exp(-|x|))"""
    (x,) = node.operands
    tail = b.emit(ops.Exp(), b.emit(ops.Neg(), b.emit(ops.Abs(), x)))
    return b.add(b.emit(ops.Relu(), x), b.emit(ops.Log1p(), tail))


@decomposition(ops.Gelu)
def gelu(node: Node[ops.Gelu], b: Builder) -> Value:
    """gelu(x) = x * (erf(x / sqrt(2)) + 1) / 2"""
    (x,) = node.operands
    if node.op.approximate:
        cubic = b.add(x, b.mul(b.mul(b.mul(x, x), x), 0.044715))
        gate = b.emit(ops.Tanh(), b.mul(cubic, math.sqrt(2 / math.pi)))
    else:
        gate = b.emit(ops.Erf(), b.div(x, math.sqrt(2)))
    return b.mul(b.mul(x, b.add(gate, 1)), 0.5)


@decomposition(ops.Erfc)
def erfc(node: Node[ops.Erfc], b: Builder) -> Value:
    """erfc(x) = t * exp(p(2 * t - 1) - x * x), for t = 2 / (2 + x) and a polynomial p; and erfc(-x) = 2 - erfc(x)"""
    dtype = node.result.dtype
    x = b.cast(node.operands[0], DType.FLOAT64 if dtype == DType.FLOAT64 else DType.FLOAT32)
    t = b.div(2, b.add(b.emit(ops.Abs(), x), 2))
    centred = b.sub(b.mul(t, 2), 1)
    first, *rest = ERFC_DOUBLE if dtype == DType.FLOAT64 else ERFC_SINGLE
    series = b.const(first, x.dtype)
    for coefficient in rest:
        series = b.add(b.mul(centred, series), coefficient)
    tail = b.mul(t, b.emit(ops.Exp(), b.sub(series, b.mul(x, x))))
    return b.cast(b.where(b.emit(ops.Less(), x, 0), b.sub(2, tail), tail), dtype)
