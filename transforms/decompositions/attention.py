"""Attention as two matrix products around a softmax."""

from __future__ import annotations

from irc.ir import Builder, Node, Value, ops
from irc.ir.compositions import transpose_matrices
from irc.transforms.decompositions.registry import decomposition


@decomposition(ops.Attention)
def attention(node: Node[ops.Attention], b: Builder) -> Value:
    """attention(q, k, v, mask) = softmax(scale * q @ k.T + mask) @ v"""
    query, key, value, *mask = node.operands
    if node.op.scale != 1:
        query = b.mul(query, node.op.scale)
    scores = b.emit(ops.MatMul(), query, transpose_matrices(b, key))
    if mask:
        scores = b.add(scores, mask[0])
    weights = b.emit(ops.Softmax(scores.rank - 1), scores)
    if node.op.zero_nan_rows:
        weights = b.where(b.emit(ops.IsNan(), weights), 0, weights)
    return b.emit(ops.MatMul(), weights, value)
