"""Elementwise ops, as formulas."""

from __future__ import annotations

from irc.backends.program.scalars import Apply
from irc.backends.program.strided import Formula, StridedBuilder, broadcast_shape
from irc.ir import Node, Op


def elementwise(p: StridedBuilder, node: Node[Op]) -> Formula:
    """A library registers this for the ops that its printer can write on scalars."""
    shape = p.fit(node.result, broadcast_shape(*map(p.shape, node.operands)))
    return Formula(shape, Apply(node.op, tuple(p.fused_elements(node, shape)), node.result.dtype))
