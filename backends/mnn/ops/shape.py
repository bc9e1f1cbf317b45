"""Ops that read a shape, or move and select elements."""

from __future__ import annotations

import numpy as np

from irc.backends.mnn.net import EMITTERS, Graph, Operand, Pixels, Tensor
from irc.backends.mnn.tensors import FLOATS, INTEGERS
from irc.backends.mnn.transposes import may_misread, may_miswrite, unreshaped
from irc.backends.refusals import batch_axes, scalar_operand
from irc.formats import mnn
from irc.ir import Node, Op, Value, ops
from irc.transforms.decompositions.indexing import scatters_rows

_COMBINERS = {"add": "ADD", "mul": "MUL"}


@EMITTERS.register(ops.Shape)
def shape(g: Graph, node: Node[ops.Shape]) -> Tensor:
    return g.op("Shape", g.tensor(node.operands[0]))


def _flattened_pixels(g: Graph, node: Node[Op]) -> Pixels | None:
    x, sizes = node.operands[0], node.result.shape
    if len(sizes) == 2 and isinstance(sizes[1], int) and g.is_packed(x) and x.shape[1:] == (sizes[1], 1, 1):
        return Pixels(g.tensor(x), [-1, sizes[1]])
    return None


@EMITTERS.register(ops.Reshape)
def reshape(g: Graph, node: Node[ops.Reshape]) -> Tensor | Pixels:
    x, sizes = node.operands
    return _flattened_pixels(g, node) or g.reshape(x, sizes if sizes.const is None else sizes.const.tolist())


@EMITTERS.register(ops.Squeeze, ops.Unsqueeze)
def change_rank(g: Graph, node: Node[ops.Squeeze | ops.Unsqueeze]) -> Operand | Pixels:
    (x,), axes = node.operands, sorted(node.op.axes)
    if not axes:
        return x
    return _flattened_pixels(g, node) or g.op(node.op.name.title(), x, main=mnn.SqueezeParam(squeezeDims=axes))


@EMITTERS.register(ops.Transpose)
def transpose(g: Graph, node: Node[ops.Transpose]) -> Operand:
    """A product with 1 keeps the runtime from merging it with a conversion, where it would get that wrong."""
    (x,) = node.operands
    if x.rank < 2:
        return x
    source = g.binary("MUL", x, 1.0) if x.dtype.is_float and g.is_packed(unreshaped(x)) and may_misread(node) else x
    result = g.op("Permute", source, main=mnn.Permute(dims=node.op.perm))
    return g.binary("MUL", result, 1.0) if x.dtype.is_float and may_miswrite(node) else result


@EMITTERS.register(ops.Expand, ops.Tile)
def repeat(g: Graph, node: Node[ops.Expand | ops.Tile]) -> Operand:
    type_ = "BroadcastTo" if isinstance(node.op, ops.Expand) else "Tile"
    return node.operands[0] if node.operands[1].shape == (0,) else g.op(type_, *node.operands)


@EMITTERS.register(ops.Concat)
def concat(g: Graph, node: Node[ops.Concat]) -> Tensor:
    packed = 2 * sum(map(g.is_packed, node.operands)) > len(node.operands)
    return g.op("Concat", *node.operands, main=mnn.Axis(axis=node.op.axis), packed=packed)


@EMITTERS.register(
    ops.Pad, unless=lambda node: "" if node.op.mode != "constant" or node.op.may_crop(node.operands[1]) else None
)
def pad(g: Graph, node: Node[ops.Pad]) -> Operand:
    x, pads, *fill = node.operands
    if not x.rank:
        return x
    if not fill or (fill[0].const is not None and not fill[0].const.any()):
        packed = g.is_packed(x)
        return g.op("Padding", x, g.tensor(pads, packed=False), packed=packed)
    # The runtime fills with zeros around an empty tensor, and along all but the last three axes.
    pads_outer_axes = pads.contents is None or any(amount != 0 for amount in pads.contents[:-3].flat)
    if not pads_outer_axes and g.ranges.count(x, range(x.rank)).low:
        return g.op("Padding", x, pads, *fill)
    is_inside = g.op("Padding", g.op("BroadcastTo", 1, g.op("Shape", x)), pads)
    return g.op("Select", is_inside, g.op("Padding", x, pads), *fill)


def counts_from_zero(node: Node[Op]) -> bool:
    start, _, step = node.operands
    return bool(start.const == 0 and step.const == 1)


@EMITTERS.register(ops.Range, dtypes=INTEGERS, unless=lambda node: None if counts_from_zero(node) else "")
def range_(g: Graph, node: Node[ops.Range]) -> Tensor:
    stop = node.operands[1]
    return g.counting(stop, g.ranges[stop].high)


def _plain_bounds(node: Node[ops.Slice]) -> list[tuple[int, int]] | None:
    """Forward bounds that the runtime reads as Python does. It wraps others, or counts one element in none."""
    x, starts, stops = node.operands
    if starts.const is None or stops.const is None or min(node.op.steps, default=0) < 1:
        return None
    bounds = []
    ranges = zip(node.op.axes, starts.const.tolist(), stops.const.tolist(), node.op.steps, strict=True)
    for axis, start, stop, step in ranges:
        if isinstance(size := x.shape[axis], int):
            start, stop, _ = slice(start, stop).indices(size)
            if start >= stop:
                return None
        elif start < 0 or stop < 0 or step > 1:
            return None
        bounds.append((start, min(stop, np.iinfo(np.int32).max)))
    return bounds


@EMITTERS.register(ops.Slice, unless=lambda node: None if _plain_bounds(node) else "")
def slice_(g: Graph, node: Node[ops.Slice]) -> Tensor:
    x, (starts, stops) = node.operands[0], np.transpose(_plain_bounds(node) or [])
    vectors = starts, stops, np.array(node.op.axes), np.array(node.op.steps)
    return g.op("StridedSlice", x, *vectors, main=mnn.StridedSliceParam(fromType=1), packed=g.is_packed(x))


def _from_start(g: Graph, indices: Value, x: Value, axis: int) -> Operand:
    """Indices that are never negative: for those the runtime would give zeros."""
    known, size = indices.const, x.shape[axis]
    if known is not None and isinstance(size, int):
        return np.where(known < 0, known + size, known)
    if g.ranges[indices].low >= 0:
        return indices
    signs = g.binary("RIGHTSHIFT", indices, 31)
    return g.binary("ADD", indices, g.binary("BITWISE_AND", signs, g.size(x, axis)))


@EMITTERS.register(ops.Gather, unless=batch_axes)
def gather(g: Graph, node: Node[ops.Gather]) -> Tensor:
    (x, indices), axis = node.operands, node.op.axis
    return g.op("GatherV2", x, _from_start(g, indices, x, axis), axis)


def _unfit_scatter(node: Node[ops.ScatterND]) -> str | None:
    if node.op.reduction != "none" and (node.op.reduction not in _COMBINERS or node.result.dtype not in FLOATS):
        return "updates are combined only by adding or multiplying floats"
    return None if scatters_rows(node) else ""


@EMITTERS.register(ops.ScatterND, unless=_unfit_scatter)
def scatter_rows(g: Graph, node: Node[ops.ScatterND]) -> Tensor:
    (x, indices, updates), combiner = node.operands, _COMBINERS.get(node.op.reduction)
    main = mnn.BinaryOp(opType=mnn.BINARY_OPS[combiner]) if combiner else None
    return g.op("ScatterNd", _from_start(g, indices, x, 0), updates, g.op("Shape", x), x, main=main)


@EMITTERS.register(ops.NonZero, unless=scalar_operand)
def nonzero(g: Graph, node: Node[ops.NonZero]) -> Tensor:
    """The runtime counts what is above zero, and only with this parameter does it count at all."""
    (x,) = node.operands
    return g.op("Where", g.binary("NOTEQUAL", x, 0.0 if x.dtype.is_float else 0), main=mnn.Extra())
