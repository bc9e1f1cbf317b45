"""Activation fusion."""

from __future__ import annotations

from irc.ir import Builder, Node, Op, Value, ops
from irc.transforms.base import define_pass
from irc.transforms.match import linear_source
from irc.transforms.rewrite import RewritePass


@define_pass("fuse-activations")
class FuseActivations(RewritePass):
    """Moves a ReLU or ReLU6 into the convolution or dense op before it. Targets with fused activations ask for it."""

    automatic = False
    requires = ("pruned",)
    preserves = ("pruned", "layout")
    after = ("layout", "simplify")
    before = ("lower",)  # the target may refuse the fused op


@FuseActivations.rule(ops.Relu, ops.Clip)
def fuse_clamp(node: Node[Op], b: Builder) -> Value | None:
    """relu(conv(x)) = conv(x, activation="relu")"""
    source = linear_source(node.operands[0])
    if not source or node.op not in (ops.Relu(), ops.Clip(0, 6)):
        return None
    activation: ops.Activation = "relu" if isinstance(node.op, ops.Relu) else "relu6"
    return source.viewed(b, b.emit(source.node.op.replace(activation=activation), *source.node.operands))
