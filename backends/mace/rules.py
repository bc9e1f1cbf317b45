"""Decompositions that only MACE needs, and shared ones that it wants tried first."""

from __future__ import annotations

import math

from irc.backends.mace.ops.layers import is_grouped, strides_while_dilating
from irc.ir import Builder, DType, Node, Value, ops
from irc.transforms import Rule
from irc.transforms.decompositions import indexing, long_sums, spatial


def as_power(node: Node[ops.Exp | ops.Sqrt], b: Builder) -> Value | None:
    """exp(x) = e ** x, and sqrt(x) = x ** 0.5."""
    (x,) = node.operands
    if x.dtype != DType.FLOAT32:
        return None
    return b.emit(ops.Pow(), math.e, x) if isinstance(node.op, ops.Exp) else b.emit(ops.Pow(), x, 0.5)


def softplus(node: Node[ops.Softplus], b: Builder) -> Value | None:
    """softplus(x) = -log_softmax([0, x])[0], as MACE has no other logarithm"""
    (x,) = node.operands
    if x.dtype != DType.FLOAT32 or x.static_shape is None:
        return None
    pairs = b.pad(b.reshape(x, [-1, 1]), [(0, 0), (1, 0)])
    return b.reshape(b.mul(b.slice(b.emit(ops.LogSoftmax(1), pairs), 1, 0, 1), -1), x.static_shape)


def split_groups(node: Node[ops.Conv], b: Builder) -> Value | None:
    """The shared rule, for all but depthwise convolutions."""
    return spatial.split_groups(node, b) if is_grouped(node) else None


def stride_afterwards(node: Node[ops.Conv], b: Builder) -> Value | None:
    """conv(x, strides=s, dilations=d) = slice(conv(x, dilations=d), step=s)"""
    op = node.op
    if not strides_while_dilating(op) or isinstance(op.pads, str):
        return None
    result = b.emit(op.replace(strides=(1,) * len(op.strides)), *node.operands)
    for axis, stride in zip(op.spatial_axes(result.rank), op.strides, strict=True):
        result = b.slice(result, axis, step=stride) if stride > 1 else result
    return result


RULES = (
    Rule((ops.Exp, ops.Sqrt), as_power),
    Rule((ops.Softplus,), softplus),
    Rule((ops.ReduceSum, ops.ReduceMean), long_sums.sum_in_stages),
    Rule((ops.Slice,), indexing.slice_by_gather),
    # Ahead of the shared rule that would split off a fused activation.
    Rule((ops.Conv, ops.ConvTranspose), spatial.add_height),
    Rule((ops.ConvTranspose,), spatial.conv_transpose),
    Rule((ops.Conv,), split_groups),
    Rule((ops.Conv,), stride_afterwards),
    Rule((ops.Conv,), spatial.pad_explicitly),
)
