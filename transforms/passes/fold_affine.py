"""Folding of per-channel scales and shifts into the weights and bias before them."""

from __future__ import annotations

import numpy as np

from irc.ir import Array, Builder, Node, Op, Value, ops
from irc.runtime.folding import DEFAULT_BUDGET
from irc.transforms.base import Numerics, define_pass
from irc.transforms.match import per_channel, with_constant
from irc.transforms.rewrite import RewritePass


@define_pass("fold-affine")
class FoldAffine(RewritePass):
    """Folds a batch norm, scale or bias into the convolution or dense op that it follows."""

    numerics = Numerics.REASSOCIATING
    group = "simplify"
    requires = ("pruned",)
    after = ("canonicalize",)


def _linear_producer(x: Value) -> tuple[Node[Op], int] | None:
    """The linear op that only this reader sees, and the axis of its output channels."""
    node: Node[ops.Convolution | ops.Dense] | None = x.private_producer(ops.Convolution) or x.private_producer(
        ops.Dense
    )
    if not node or node.op.activation != "none" or not x.dtype.is_float:
        return None
    if len(node.operands) > 2 and node.operands[2].const is None:
        return None
    return node, node.op.channel_axis(x.rank) if isinstance(node.op, ops.Convolution) else x.rank - 1


def _scale_outputs(op: Op, weights: Array, scale: Array) -> Array:
    if not isinstance(op, ops.Convolution):
        factors = scale
    elif isinstance(op, ops.Conv):
        factors = scale if op.layout == "channels_last" else scale.reshape(-1, *[1] * (weights.ndim - 1))
    else:
        # These weights are [in, out / groups]: the group of an input channel selects its outputs' scales.
        inputs = weights.shape[-1 if op.layout == "channels_last" else 0]
        factors = scale.reshape(op.groups, -1).repeat(inputs // op.groups, 0)
        factors = (
            factors.T if op.layout == "channels_last" else factors.reshape(*factors.shape, *[1] * (weights.ndim - 2))
        )
    scaled: Array = weights * factors.astype(np.promote_types(weights.dtype, np.float32))
    return scaled.astype(weights.dtype, copy=False)


def _absorb(b: Builder, linear: Node[Op], scale: Array | None, shift: Array | None) -> Value | None:
    """linear(x) * scale + shift as one op, unless that would overflow or duplicate large shared weights."""
    x, weights, *rest = linear.operands
    bias = rest[0].const if rest else None
    with np.errstate(all="ignore"):
        if scale is not None:
            if weights.const is None or (len(weights.uses) > 1 and weights.const.nbytes > DEFAULT_BUDGET):
                return None
            scaled = _scale_outputs(linear.op, weights.const, scale)
            if not np.isfinite(scaled).all():
                return None
            name, weights = weights.name, b.const(scaled)
            weights.name = name
            bias = None if bias is None else bias * scale
        if shift is not None:
            bias = shift if bias is None else bias + shift
        if bias is None:
            return b.emit(linear.op, x, weights)
        bias = bias.astype(x.dtype.numpy)
    return b.emit(linear.op, x, weights, bias) if np.isfinite(bias).all() else None


@FoldAffine.rule(ops.Add, ops.Sub, ops.Mul, ops.Div)
def fold_arithmetic(node: Node[Op], b: Builder) -> Value | None:
    """conv(x, w, b) * s + t = conv(x, w * s, b * s + t)"""
    if not (operands := with_constant(node)) or not (found := _linear_producer(operands[0])):
        return None
    (x, constant), (linear, axis) = operands, found
    if (vector := per_channel(constant, x, axis)) is None:
        return None
    vector = vector.astype(np.float64)
    match node.op:
        case ops.Add():
            return _absorb(b, linear, None, vector)
        case ops.Sub():
            return _absorb(b, linear, None, -vector)
        case ops.Mul():
            return _absorb(b, linear, vector, None)
    return _absorb(b, linear, 1 / vector, None) if vector.all() else None


@FoldAffine.rule(ops.BatchNorm)
def fold_batch_norm(node: Node[ops.BatchNorm], b: Builder) -> Value | None:
    """batch_norm(conv(x, w, b)) = conv(x, w * s, (b - mean) * s + bias), with s = scale / sqrt(variance + epsilon)"""
    x, *parameters = node.operands
    vectors = [value.const.astype(np.float64) for value in parameters if value.const is not None]
    found = _linear_producer(x)
    if len(vectors) < 4 or not found or found[1] != node.op.axis:
        return None
    scale, bias, mean, variance = vectors
    with np.errstate(all="ignore"):
        factor = scale / np.sqrt(variance + node.op.epsilon)
        return _absorb(b, found[0], factor, bias - mean * factor)
