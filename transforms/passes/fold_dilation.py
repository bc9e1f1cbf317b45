"""Folding of space-to-batch into a convolution's dilation."""

from __future__ import annotations

import attrs

from irc.ir import Builder, Dim, Node, Value, dims, ops
from irc.transforms.base import Numerics, define_pass
from irc.transforms.periodic import constant_value
from irc.transforms.rewrite import RewritePass


@define_pass("fold-dilation")
class FoldDilation(RewritePass):
    """Turns a convolution between `space_to_batch` and `batch_to_space` into a dilated one, as TensorFlow meant it.

    The padding that only rounded the input up to whole blocks goes too, with the cropping that undid it.
    """

    numerics = Numerics.REASSOCIATING
    group = "simplify"
    requires = ("pruned",)
    after = ("fold-affine",)
    before = ("fold-padding",)


@attrs.frozen
class _Convolution:
    """A convolution of stride 1. TensorFlow runs one over a line as one over an image, with `added` axes of size 1."""

    node: Node[ops.Conv]
    x: Value
    added: tuple[int, ...]
    pads: ops.Pads

    @property
    def axes(self) -> list[int]:
        """For each axis of `x`, the axis that the convolution knows it as."""
        return [axis for axis in range(self.node.result.rank) if axis not in self.added]

    def emit(self, b: Builder, op: ops.Conv, x: Value) -> Value:
        return b.squeeze(b.emit(op, b.unsqueeze(x, self.added), *self.node.operands[1:]), self.added)


def _convolution(result: Value) -> _Convolution | None:
    squeeze = result.private_producer(ops.Squeeze)
    added = squeeze.op.axes if squeeze else ()
    conv = (squeeze.operands[0] if squeeze else result).private_producer(ops.Conv)
    if not conv or set(conv.op.strides) != {1} or isinstance(pads := conv.op.pads, str) or 0 in added:
        return None
    if not added:
        return _Convolution(conv, conv.operands[0], (), pads)
    unsqueeze = conv.operands[0].producer(ops.Unsqueeze)
    return _Convolution(conv, unsqueeze.operands[0], added, pads) if unsqueeze and unsqueeze.op.axes == added else None


@FoldDilation.rule(ops.BatchToSpace)
def dilated_conv(node: Node[ops.BatchToSpace], b: Builder) -> Value | None:
    """batch_to_space(conv(space_to_batch(x, block))) = conv(x, dilations=block)"""
    conv = _convolution(node.operands[0])
    if not conv or not (split := conv.x.producer(ops.SpaceToBatch)) or split.op.block != node.op.block:
        return None
    op, rank = conv.node.op, conv.node.result.rank
    block = dict(zip(conv.axes[1:], split.op.block, strict=False))
    if block.get(op.channel_axis(rank), 1) != 1:
        return None
    factors = [block.get(axis, 1) for axis in op.spatial_axes(rank)]
    dilated = op.replace(
        dilations=tuple(dilation * k for dilation, k in zip(op.dilations, factors, strict=True)),
        pads=tuple((before * k, after * k) for (before, after), k in zip(conv.pads, factors, strict=True)),
    )
    return conv.emit(b, dilated, split.operands[0])


def _cropped(size: Dim, stop: Dim) -> Dim:
    """How many elements a slice drops at the end, given that a computed `stop` counts from the start."""
    return size - stop if not isinstance(stop, int) or 0 <= stop < ops.END else max(-stop, 0)


@FoldDilation.rule(ops.Slice)
def crop_undoes_padding(node: Node[ops.Slice], b: Builder) -> Value | None:
    """conv(pad(x, p))[c:-d] = conv(pad(x, p - (c, d))), if that leaves constant amounts."""
    result, starts, stops = node.operands
    conv = _convolution(result)
    pad = conv.x.producer(ops.Pad) if conv else None
    if not conv or not pad or pad.op.mode != "constant" or len(pad.operands) > 2 or set(node.op.steps) != {1}:
        return None
    amounts, firsts, lasts = (x.contents for x in (pad.operands[1], starts, stops))
    if amounts is None or firsts is None or lasts is None or None in [*amounts.flat, *firsts, *lasts]:
        return None
    pads = amounts.tolist()
    for axis, start, stop in zip(node.op.axes, firsts, lasts, strict=True):
        before, after = pads[axis]
        left = constant_value(after - _cropped(result.shape[axis], stop))
        if conv.axes[axis] not in conv.node.op.spatial_axes(conv.node.result.rank) or left is None:
            return None
        if not dims.at_most(0, start) or not dims.at_most(left, after):
            return None
        pads[axis] = before - start, left
    if not all(isinstance(amount, int) and amount >= 0 for pair in pads for amount in pair):
        return None
    if any(dims.at_most(1, size) is False for size in node.result.shape):
        return None
    return conv.emit(b, conv.node.op, b.pad(pad.operands[0], pads))
