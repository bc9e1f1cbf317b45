"""Folding of transposes into dense weights."""

from __future__ import annotations

from irc.ir import Builder, Node, Value, dims, ops
from irc.transforms.base import Numerics, define_pass
from irc.transforms.match import is_rewritable
from irc.transforms.rewrite import RewritePass


@define_pass("fold-transposes")
class FoldTransposes(RewritePass):
    """Reorders the weights of a dense op instead of the features that are flattened for it."""

    numerics = Numerics.REASSOCIATING
    group = "simplify"
    requires = ("pruned",)
    after = ("cancel-transposes",)


@FoldTransposes.rule(ops.Dense)
def transpose_into_weights(node: Node[ops.Dense], b: Builder) -> Value | None:
    """dense(flatten(transpose(x)), w) = dense(flatten(x), w with its rows reordered)"""
    features, weights, *bias = node.operands
    flatten = features.private_producer(ops.Reshape)
    transpose = flatten.operands[0].private_producer(ops.Transpose) if flatten else None
    if not flatten or not transpose or weights.const is None or not is_rewritable(weights):
        return None
    perm, shape = transpose.op.perm, transpose.result.shape
    first = next((axis for axis, source in enumerate(perm) if axis != source), len(perm))
    moved, (rows, columns) = shape[first:], weights.const.shape
    count = dims.product(moved)
    if not isinstance(count, int) or not count or not rows or rows % count:
        return None
    order = [0, *(axis - first + 1 for axis in transpose.op.inverse[first:]), len(moved) + 1]
    blocks = weights.const.reshape(rows // count, *(size for size in moved if isinstance(size, int)), columns)
    reordered = b.const(blocks.transpose(order).reshape(rows, columns))
    reordered.name = weights.name
    return b.emit(node.op, b.emit(flatten.op, transpose.operands[0], flatten.operands[1]), reordered, *bias)
