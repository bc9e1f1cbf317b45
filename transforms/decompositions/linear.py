"""Dense layers as matrix products."""

from __future__ import annotations

from irc.ir import Builder, Node, Value, ops
from irc.transforms.decompositions.registry import decomposition


@decomposition(ops.Dense)
def dense(node: Node[ops.Dense], b: Builder) -> Value | None:
    """dense(x, w, b) = matmul(x, w) + b"""
    if node.op.activation != "none":
        return None
    x, weights, *bias = node.operands
    row_axis = [0] if x.rank == 1 else []
    product = b.squeeze(b.emit(ops.MatMul(), b.unsqueeze(x, row_axis), weights), row_axis)
    return b.add(product, bias[0]) if bias else product


@decomposition(ops.MatMul)
def empty_product(node: Node[ops.MatMul], b: Builder) -> Value | None:
    """matmul(x, y) = the row sums of x times the column sums of y, all 0, where the summed axis is empty"""
    x, y = node.operands
    if x.shape[-1] != 0:
        return None
    return b.mul(*(b.emit(ops.ReduceSum((z.rank - back,), keepdims=True), z) for z, back in ((x, 1), (y, 2))))
