"""Folding of transposes into dense weights."""

from __future__ import annotations

import attrs

from irc.ir import Builder, Node, Value, dims, ops
from irc.transforms.base import Numerics, define_pass
from irc.transforms.match import is_rewritable
from irc.transforms.quantized_weights import QuantizedWeights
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
    """dense(flatten(transpose(x)), w) = dense(flatten(x), w with its rows reordered), quantised or not."""
    features, weights, *bias = node.operands
    dequantize = features.private_producer(ops.Dequantize)
    if dequantize and not dequantize.operands[1].rank:
        features = dequantize.operands[0]
    flatten = features.private_producer(ops.Reshape)
    transpose = flatten.operands[0].private_producer(ops.Transpose) if flatten else None
    stored = QuantizedWeights.of(weights)
    matrix = weights.node.operands[0] if stored and stored.axis != 0 and weights.node else weights
    if not flatten or not transpose or matrix.const is None or not is_rewritable(matrix):
        return None
    perm, shape = transpose.op.perm, transpose.result.shape
    first = next((axis for axis, source in enumerate(perm) if axis != source), len(perm))
    moved, (rows, columns) = shape[first:], matrix.const.shape
    count = dims.product(moved)
    if not isinstance(count, int) or not count or not rows or rows % count:
        return None
    order = [0, *(axis - first + 1 for axis in transpose.op.inverse[first:]), len(moved) + 1]
    blocks = matrix.const.reshape(rows // count, *(size for size in moved if isinstance(size, int)), columns)
    array = blocks.transpose(order).reshape(rows, columns)
    reordered = attrs.evolve(stored, qvalues=array).emit(b) if stored else b.const(array)
    reordered.name = weights.name
    features = b.emit(flatten.op, transpose.operands[0], flatten.operands[1])
    if dequantize:
        features = b.emit(dequantize.op, features, *dequantize.operands[1:])
    return b.emit(node.op, features, reordered, *bias)
