"""Sinking of the transposes that a change of layout leaves behind."""

from __future__ import annotations

from irc.ir import Builder, Node, Op, Value, ops
from irc.transforms.base import define_pass
from irc.transforms.permute import emit_permuted, transposed
from irc.transforms.rewrite import RewritePass


@define_pass("sink-transposes")
class SinkTransposes(RewritePass):
    """Moves a transpose behind the activations and constant arithmetic that follow it.

    Those can then fuse into the op before them, and the transpose can fold into the weights after it.
    """

    automatic = False
    requires = ("pruned",)
    after = ("layout",)
    before = ("simplify", "fuse-activations", "lower")


@SinkTransposes.rule(ops.Unary, ops.Binary)
def sink(node: Node[Op], b: Builder) -> Value | None:
    """f(transpose(x), c) = transpose(f(x, c transposed back))"""
    x, *rest = node.operands
    transpose = x.private_producer(ops.Transpose)
    if not transpose or x.shape != node.result.shape or any(other.const is None for other in rest):
        return None
    back = transpose.op.inverse
    (result,) = emit_permuted(b, node, [*transpose.operands, *(transposed(b, other, back) for other in rest)], back)
    return b.emit(transpose.op, result)
