"""Folding of space-to-batch into a convolution's dilation."""

from __future__ import annotations

from irc.ir import Builder, Node, Value, ops
from irc.transforms.base import Numerics, define_pass
from irc.transforms.rewrite import RewritePass


@define_pass("fold-dilation")
class FoldDilation(RewritePass):
    """Turns a convolution between `space_to_batch` and `batch_to_space` into a dilated one, as TensorFlow meant it.

    `fold-padding` then absorbs the padding before it and the cropping after it.
    """

    numerics = Numerics.REASSOCIATING
    group = "simplify"
    requires = ("pruned",)
    after = ("fold-affine",)
    before = ("fold-padding",)


@FoldDilation.rule(ops.BatchToSpace)
def dilated_conv(node: Node[ops.BatchToSpace], b: Builder) -> Value | None:
    """batch_to_space(conv(space_to_batch(x, block))) = conv(x, dilations=block)"""
    (result,) = node.operands
    # TensorFlow runs a convolution over one axis as one over two, between an unsqueeze and a squeeze.
    squeeze = result.private_producer(ops.Squeeze)
    added = squeeze.op.axes if squeeze else ()
    conv = (squeeze.operands[0] if squeeze else result).private_producer(ops.Conv)
    if not conv or set(conv.op.strides) != {1} or isinstance(pads := conv.op.pads, str) or 0 in added:
        return None
    op, (phases, *parameters) = conv.op, conv.operands
    if added:
        unsqueeze = phases.producer(ops.Unsqueeze)
        if not unsqueeze or unsqueeze.op.axes != added:
            return None
        phases = unsqueeze.operands[0]
    split = phases.producer(ops.SpaceToBatch)
    if not split or split.op.block != node.op.block:
        return None
    rank, steps = conv.result.rank, iter((1, *split.op.block))
    block = [1 if axis in added else next(steps, 1) for axis in range(rank)]
    if block[op.channel_axis(rank)] != 1:
        return None
    factors = [block[axis] for axis in op.spatial_axes(rank)]
    dilated = op.replace(
        dilations=tuple(dilation * k for dilation, k in zip(op.dilations, factors, strict=True)),
        pads=tuple((before * k, after * k) for (before, after), k in zip(pads, factors, strict=True)),
    )
    return b.squeeze(b.emit(dilated, b.unsqueeze(split.operands[0], added), *parameters), added)
