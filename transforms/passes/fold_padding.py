"""Folding of explicit padding into the window op that reads it."""

from __future__ import annotations

import math

from irc.ir import Builder, Node, Value, ops
from irc.transforms.base import define_pass
from irc.transforms.match import is_rectified, uniform_value
from irc.transforms.quantized import dequantized, quantized
from irc.transforms.rewrite import RewritePass


@define_pass("fold-padding")
class FoldPadding(RewritePass):
    """Folds constant padding of the spatial axes into a convolution or pool that would pad with the same value."""

    group = "simplify"
    after = ("canonicalize",)


def _merged_pads(op: ops.Windowed, x: Value, fills: tuple[float, ...]) -> tuple[Value, ops.Pads] | None:
    pad = x.producer(ops.Pad)
    if not pad or pad.op.mode != "constant" or isinstance(op.pads, str):
        return None
    source, amounts, *fill = pad.operands
    if amounts.const is None or (uniform_value(fill[0]) if fill else 0) not in fills or (amounts.const < 0).any():
        return None
    if amounts.const[[0, op.channel_axis(x.rank)]].any():
        return None
    return source, tuple(map(tuple, (amounts.const[op.spatial_axes(x.rank)] + op.pads).tolist()))


def _pool_over(b: Builder, op: ops.Pool, merged: tuple[Value, ops.Pads] | None) -> Value | None:
    # An overhanging window treats padding differently from data, and runtimes refuse windows of padding alone.
    if not merged or op.ceil_mode or any(max(pair) >= size for pair, size in zip(merged[1], op.window, strict=True)):
        return None
    return b.emit(op.replace(pads=merged[1]), merged[0]) if max(op.dilations) == 1 else None


@FoldPadding.rule(ops.Conv)
def pad_into_conv(node: Node[ops.Conv], b: Builder) -> Value | None:
    """conv(pad(x, p, 0)) = conv(x, pads=p)"""
    x, *parameters = node.operands
    merged = _merged_pads(node.op, x, (0,))
    return b.emit(node.op.replace(pads=merged[1]), merged[0], *parameters) if merged else None


@FoldPadding.rule(ops.MaxPool)
def pad_into_max_pool(node: Node[ops.MaxPool], b: Builder) -> Value | None:
    """max_pool(pad(x, p, -inf)) = max_pool(x, pads=p). Zeros will do only where x cannot be negative."""
    (x,) = node.operands
    source = pad.operands[0] if (pad := x.producer(ops.Pad)) else x
    return _pool_over(b, node.op, _merged_pads(node.op, x, (-math.inf, 0) if is_rectified(source) else (-math.inf,)))


@FoldPadding.rule(ops.Conv, ops.MaxPool)
def pad_through_qvalues(node: Node[ops.Conv | ops.MaxPool], b: Builder) -> Value | None:
    """conv(dequantize(quantize(pad(x, p, 0)))) = conv(dequantize(quantize(x)), pads=p), and so for a pad of q."""
    x, *parameters = node.operands
    if not (tensor := dequantized(x)) or tensor.axis is not None or not (dequantize := x.node):
        return None
    neutral = int(tensor.zero_point) if isinstance(node.op, ops.Conv) else tensor.limits[0]
    quantize, stored = tensor.qvalues.private_producer(ops.Quantize), quantized(tensor.qvalues)
    if quantize and stored:
        fills = tuple(fill for fill in (0, -math.inf) if stored.qvalue_of(fill) == neutral)
        merged = _merged_pads(node.op, quantize.operands[0], fills)
        merged = merged and (b.emit(quantize.op, merged[0], *quantize.operands[1:]), merged[1])
    else:
        merged = _merged_pads(node.op, tensor.qvalues, (neutral,))
    if not merged:
        return None
    source = b.emit(dequantize.op, merged[0], *dequantize.operands[1:])
    if isinstance(node.op, ops.MaxPool):
        return _pool_over(b, node.op, (source, merged[1]))
    return b.emit(node.op.replace(pads=merged[1]), source, *parameters)


@FoldPadding.rule(ops.AvgPool)
def pad_into_avg_pool(node: Node[ops.AvgPool], b: Builder) -> Value | None:
    """avg_pool(pad(x, p, 0)) = avg_pool(x, pads=p, count_pads=true)"""
    if not node.op.count_pads and any(map(any, node.op.pads)):
        return None
    return _pool_over(b, node.op.replace(count_pads=True), _merged_pads(node.op, node.operands[0], (0,)))


@FoldPadding.rule(ops.Unsqueeze)
def pad_after_unsqueeze(node: Node[ops.Unsqueeze], b: Builder) -> Value | None:
    """unsqueeze(pad(x, p)) = pad(unsqueeze(x), p), which lets a convolution that follows absorb the padding."""
    pad = node.operands[0].private_producer(ops.Pad)
    if not pad or (amounts := pad.operands[1].const) is None or pad.op.mode != "constant":
        return None
    if not all(isinstance(user.op, ops.Conv) for user in node.result.users):
        return None
    pairs = iter(amounts.tolist())
    widened = [(0, 0) if axis in node.op.axes else next(pairs) for axis in range(node.result.rank)]
    return b.pad(b.unsqueeze(pad.operands[0], node.op.axes), widened, *pad.operands[2:])
