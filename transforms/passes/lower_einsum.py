"""Einstein summation as matrix products."""

from __future__ import annotations

from irc.ir import Builder, Node, Value, ops
from irc.transforms.base import Numerics, define_pass
from irc.transforms.decompositions.einsum import einsum
from irc.transforms.rewrite import RewritePass


@define_pass("lower-einsum")
class LowerEinsum(RewritePass):
    """Writes an einsum of two floats as a matrix product, in which other passes see dense layers and attention."""

    numerics = Numerics.REASSOCIATING
    before = ("simplify",)


@LowerEinsum.rule(ops.Einsum)
def contraction(node: Node[ops.Einsum], b: Builder) -> Value | None:
    """einsum("bik,bjk->bij", x, y) = matmul(x, transpose(y))"""
    inputs, output = node.op.equation.split("->")
    if len(node.operands) != 2 or not node.result.dtype.is_float:
        return None
    left, right = inputs.split(",")
    plain = len(set(left)) == len(left) and len(set(right)) == len(right)
    return einsum(node, b) if plain and set(left) & set(right) - set(output) else None
