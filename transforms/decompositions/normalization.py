"""Norms and softmax in reductions and arithmetic."""

from __future__ import annotations

from irc.ir import Builder, Node, Value, ops
from irc.ir.compositions import widened
from irc.transforms.decompositions.registry import decomposition


@decomposition(ops.BatchNorm)
def batch_norm(node: Node[ops.BatchNorm], b: Builder) -> Value:
    """batch_norm(x) = x * s + (bias - mean * s), with s = scale / sqrt(variance + epsilon)"""
    x, scale, bias, mean, variance = (widened(b, value) for value in node.operands)
    factor = b.div(scale, b.emit(ops.Sqrt(), b.add(variance, node.op.epsilon)))
    trailing = range(1, x.rank - node.op.axis)
    result = b.add(b.mul(x, b.unsqueeze(factor, trailing)), b.unsqueeze(b.sub(bias, b.mul(mean, factor)), trailing))
    return b.cast(result, node.result.dtype)


@decomposition(ops.LayerNorm, ops.RmsNorm)
def norm(node: Node[ops.Norm], b: Builder) -> Value:
    """rms_norm(x) = x / sqrt(mean(x * x) + epsilon) * scale + bias, and layer_norm(x) = rms_norm(x - mean(x))."""
    x, *parameters = (widened(b, value) for value in node.operands)
    mean = ops.ReduceMean(node.op.axes, keepdims=True)
    if isinstance(node.op, ops.LayerNorm):
        x = b.sub(x, b.emit(mean, x))
    x = b.div(x, b.emit(ops.Sqrt(), b.add(b.emit(mean, b.mul(x, x)), node.op.epsilon)))
    for apply, parameter in zip((b.mul, b.add), parameters, strict=False):
        x = apply(x, parameter)
    return b.cast(x, node.result.dtype)


@decomposition(ops.Softmax, ops.LogSoftmax)
def softmax(node: Node[ops.AlongAxis], b: Builder) -> Value:
    """softmax(x) = e / sum(e), and log_softmax(x) = d - log(sum(e)), with d = x - max(x) and e = exp(d)."""
    (x,), axes = node.operands, (node.op.axis,)
    shifted = b.sub(x, b.emit(ops.ReduceMax(axes, keepdims=True), x))
    weights = b.emit(ops.Exp(), shifted)
    total = b.emit(ops.ReduceSum(axes, keepdims=True), weights)
    return b.div(weights, total) if isinstance(node.op, ops.Softmax) else b.sub(shifted, b.emit(ops.Log(), total))


@decomposition(ops.Lrn)
def lrn(node: Node[ops.Lrn], b: Builder) -> Value:
    """lrn(x) = x * (bias + alpha * s) ** -beta, with s a sum of shifted slices of the padded squares."""
    (x,), op = node.operands, node.op
    pads = [((op.size - 1) // 2, op.size // 2) if axis == op.axis else (0, 0) for axis in range(x.rank)]
    squares = b.pad(b.mul(x, x), pads)
    total = b.slice(squares, op.axis, op.size - 1)
    for start in range(op.size - 1):
        total = b.add(total, b.slice(squares, op.axis, start, start + 1 - op.size))
    return b.mul(x, b.emit(ops.Pow(), b.add(b.mul(total, op.alpha), op.bias), -op.beta))
