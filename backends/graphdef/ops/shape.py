"""Constants, shapes and rearrangements."""

from __future__ import annotations

import numpy as np

from irc.backends.emitters import dtypes
from irc.backends.graphdef.graph import EMITTERS, Graph, Tensor
from irc.backends.queries import is_worth_expanding, static_sizes
from irc.backends.refusals import rank_above
from irc.ir import DType, Node, dims, ops
from irc.ir.constant import compact


@EMITTERS.register(ops.Constant)
def constant(g: Graph, node: Node[ops.Constant]) -> Tensor:
    array, stored = node.op.value, compact(node.op.value)
    if stored.size > 1 and is_worth_expanding(array):
        return g.add("BroadcastTo", g.const(stored, node.op.dtype), array.shape)
    return g.const(array, node.op.dtype)


@EMITTERS.register(ops.Shape)
def shape(g: Graph, node: Node[ops.Shape]) -> Tensor:
    return g.shape(node.operands[0])


@EMITTERS.register(ops.Reshape)
def reshape(g: Graph, node: Node[ops.Reshape]) -> Tensor:
    x, sizes = node.operands
    target = static_sizes(node.result.shape)
    is_unambiguous = -1 not in target or (target.count(-1) == 1 and 0 not in target)
    return g.add("Reshape", x, g.const(target, DType.INT64) if is_unambiguous else g.integers(sizes))


@EMITTERS.register(ops.Squeeze)
def squeeze(g: Graph, node: Node[ops.Squeeze]) -> Tensor:
    (x,) = node.operands
    return g.add("Squeeze", x, squeeze_dims=node.op.axes) if node.op.axes else g.tensor(x)


@EMITTERS.register(ops.Unsqueeze)
def unsqueeze(g: Graph, node: Node[ops.Unsqueeze]) -> Tensor:
    x = g.tensor(node.operands[0])
    for axis in sorted(node.op.axes):
        x = g.add("ExpandDims", x, axis)
    return x


@EMITTERS.register(ops.Transpose, unless=rank_above(8))
def transpose(g: Graph, node: Node[ops.Transpose]) -> Tensor:
    return g.transpose(node.operands[0], node.op.perm)


@EMITTERS.register(ops.Expand, unless=rank_above(5))
def expand(g: Graph, node: Node[ops.Expand]) -> Tensor:
    (x, sizes), result = node.operands, node.result
    if result.static_shape is not None:
        return g.add("BroadcastTo", x, g.const(result.static_shape, DType.INT64))
    if not x.rank or (sizes.contents is not None and tuple(sizes.contents) == result.shape):
        return g.add("BroadcastTo", x, g.integers(sizes))
    return g.add("BroadcastTo", x, g.add("BroadcastArgs", g.shape(x), g.cast(sizes, DType.INT64)))


@EMITTERS.register(ops.Tile)
def tile(g: Graph, node: Node[ops.Tile]) -> Tensor:
    x, repeats = node.operands
    return g.add("Tile", x, g.integers(repeats))


@EMITTERS.register(ops.Concat)
def concat(g: Graph, node: Node[ops.Concat]) -> Tensor:
    return g.add("ConcatV2", *node.operands, node.op.axis) if node.operands[1:] else g.tensor(node.operands[0])


@EMITTERS.register(ops.Split)
def split(g: Graph, node: Node[ops.Split]) -> list[Tensor]:
    x, sizes = node.operands
    return g.add_all("SplitV", x, g.integers(sizes), node.op.axis, num_split=len(node.results))


def _unusual_padding(node: Node[ops.Pad]) -> str | None:
    (x, pads), mode = node.operands[:2], node.op.mode
    if node.op.may_crop(pads) or mode in ("edge", "wrap"):
        return ""
    if mode == "constant":
        return rank_above(6)(node)
    if pads.const is None or x.rank > 5:
        return ""
    # The kernel mirrors only once, and fails on a dynamic axis that turns out too short.
    needs = (int(pair.max()) + (mode == "reflect") if pair.any() else 0 for pair in pads.const)
    return "" if any(dims.at_most(need, size) is False for need, size in zip(needs, x.shape, strict=True)) else None


@EMITTERS.register(ops.Pad, unless=_unusual_padding)
def pad(g: Graph, node: Node[ops.Pad]) -> Tensor:
    x, pads, *fill = node.operands
    if node.op.mode != "constant":
        return g.add("MirrorPad", x, g.integers(pads), mode=node.op.mode.upper())
    return g.add("PadV2" if fill else "Pad", x, g.integers(pads), *fill)


@EMITTERS.register(ops.Range, dtypes=dtypes("float32 float64 int32 int64"))
def range_(g: Graph, node: Node[ops.Range]) -> Tensor:
    """TensorFlow fails on a stop that lies behind the start, so the stop is clamped."""
    start, stop, step = node.operands
    ahead, behind = g.add("Maximum", start, stop), g.add("Minimum", start, stop)
    if step.const is not None:
        return g.add("Range", start, ahead if step.const > 0 else behind, step)
    rises = g.add("Greater", step, np.zeros((), step.dtype.numpy))
    return g.add("Range", start, g.add("SelectV2", rises, ahead, behind), step)


@EMITTERS.register(ops.Random)
def random(g: Graph, node: Node[ops.Random]) -> Tensor:
    g.is_stateful = True
    name = "RandomUniform" if node.op.distribution == "uniform" else "RandomStandardNormal"
    return g.add(name, g.integers(node.operands[0]), dtype=node.op.dtype)
