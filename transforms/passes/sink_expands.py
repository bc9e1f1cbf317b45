"""Removal of explicit broadcasts."""

from __future__ import annotations

from irc.ir import Builder, Node, Op, Value, checks, ops
from irc.transforms.base import define_pass
from irc.transforms.match import is_unit
from irc.transforms.triggered import TriggeredPass

_BROADCASTING = (ops.Unary, ops.Binary, ops.Where, ops.Cast)


@define_pass("sink-expands")
class SinkExpands(TriggeredPass):
    """Lets elementwise ops read a tensor before it is expanded, and drops the `expand` where they broadcast anyway."""

    group = "simplify"
    triggers = (ops.Expand,)
    after = ("canonicalize",)
    before = ("rebuild-sizes",)


@SinkExpands.rule(ops.Binary, ops.Where)
def implicit_broadcast(node: Node[Op], b: Builder) -> Value | None:
    """expand(x, shape(y)) + y = x + y"""
    for index, operand in enumerate(node.operands):
        # Targets let the slope of a PReLU broadcast, but not its input.
        if (expand := operand.producer(ops.Expand)) and not (isinstance(node.op, ops.PRelu) and index == 0):
            operands = [*node.operands[:index], expand.operands[0], *node.operands[index + 1 :]]
            if checks.broadcast_shapes(*(value.shape for value in operands)) == node.result.shape:
                return b.emit(node.op, *operands)
    return None


@SinkExpands.rule(*_BROADCASTING)
def expand_last(node: Node[Op], b: Builder) -> Value | None:
    """f(expand(x, s), c) = expand(f(x, c), s), for c of one element."""
    expands = [expand for operand in node.operands if (expand := operand.private_producer(ops.Expand))]
    if len(expands) != 1 or not all(x.node is expands[0] or is_unit(x) for x in node.operands):
        return None
    small, shape = expands[0].operands
    return b.expand(b.emit(node.op, *(small if x.node is expands[0] else x for x in node.operands)), shape)
