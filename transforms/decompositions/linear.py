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
