"""Activation fusion."""

from __future__ import annotations

import attrs

from irc.ir import Builder, Node, Op, Value, ops
from irc.transforms.base import define_pass
from irc.transforms.rewrite import RewritePass


@define_pass("fuse-activations")
class FuseActivations(RewritePass):
    """Moves a ReLU or ReLU6 into the convolution or dense op before it. Targets with fused activations ask for it."""

    automatic = False
    requires = ("pruned",)


@FuseActivations.rule(ops.Relu, ops.Clip)
def fuse_clamp(node: Node[Op], b: Builder) -> Value | None:
    """relu(conv(x)) = conv(x, activation="relu")"""
    (x,) = node.operands
    if not x.dtype.is_float:
        return None
    linear: Node[ops.Convolution | ops.Dense] | None = x.private_producer(ops.Convolution) or x.private_producer(
        ops.Dense
    )
    if not linear or linear.op.activation != "none" or (isinstance(node.op, ops.Clip) and node.op != ops.Clip(0, 6)):
        return None
    activation: ops.Activation = "relu" if isinstance(node.op, ops.Relu) else "relu6"
    return b.emit(attrs.evolve(linear.op, activation=activation), *linear.operands)
