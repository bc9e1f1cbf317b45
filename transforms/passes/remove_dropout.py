"""Removal of dropout that keeps everything."""

from __future__ import annotations

from irc.ir import Builder, Node, Op, Value, ops
from irc.transforms.base import define_pass
from irc.transforms.match import broadcasts_into, uniform_value, with_constant
from irc.transforms.rewrite import RewritePass


@define_pass("remove-dropout")
class RemoveDropout(RewritePass):
    """Replaces the random mask of a dropout whose rate is zero by ones, which other passes then remove."""

    group = "simplify"
    after = ("canonicalize",)
    before = ("sink-expands",)


def _draw_and_number(node: Node[Op] | None) -> tuple[Value, float] | None:
    """For `op(random(shape), c)` with a uniform draw, the shape and c."""
    if not node or not (operands := with_constant(node)):
        return None
    noise, constant = operands
    draw = noise.producer(ops.Random)
    if not draw or draw.op.distribution != "uniform" or not broadcasts_into(constant, noise):
        return None
    return None if (number := uniform_value(constant)) is None else (draw.operands[0], number)


@RemoveDropout.rule(ops.Floor)
def keeps_all(node: Node[ops.Floor], b: Builder) -> Value | None:
    """floor(random(s) + 1) = expand(1, s)"""
    found = _draw_and_number(node.operands[0].producer(ops.Add))
    return b.expand(b.const(1, node.result.dtype), found[0]) if found and found[1] == 1 else None


@RemoveDropout.rule(ops.GreaterEqual, ops.Less)
def constant_comparison(node: Node[Op], b: Builder) -> Value | None:
    """(random(s) >= 0) = (random(s) < 1) = expand(true, s)"""
    found = _draw_and_number(node)
    if not found or 0 < found[1] < 1:
        return None
    shape, threshold = found
    return b.expand(b.const((threshold <= 0) == isinstance(node.op, ops.GreaterEqual)), shape)
