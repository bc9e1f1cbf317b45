"""Rearrangements in terms of reshapes, slices and gathers."""

from __future__ import annotations

import itertools

import numpy as np

from irc.ir import Builder, DType, Node, Value, ops
from irc.transforms.decompositions.registry import decomposition


def _element(b: Builder, tensor: Value, *position: int) -> Value:
    """One element of a tensor of sizes, as an int64 scalar."""
    known = None if tensor.contents is None else tensor.contents[position]
    if isinstance(known, int):
        return b.const(known, DType.INT64)
    for index in position:
        tensor = b.emit(ops.Gather(), tensor, np.int64(index))
    return b.cast(tensor, DType.INT64)


@decomposition(ops.Identity)
def identity(node: Node[ops.Identity], b: Builder) -> Value:
    """identity(x) = x"""
    return node.operands[0]


@decomposition(ops.Squeeze)
def squeeze(node: Node[ops.Squeeze], b: Builder) -> Value:
    """squeeze(x) = reshape(x)"""
    (x,) = node.operands
    return b.reshape(x, [b.size(x, axis) for axis in range(x.rank) if axis not in node.op.axes])


@decomposition(ops.Unsqueeze)
def unsqueeze(node: Node[ops.Unsqueeze], b: Builder) -> Value:
    """unsqueeze(x) = reshape(x)"""
    (x,), old_axes = node.operands, itertools.count()
    return b.reshape(x, [1 if axis in node.op.axes else b.size(x, next(old_axes)) for axis in range(node.result.rank)])


@decomposition(ops.Split)
def split(node: Node[ops.Split], b: Builder) -> list[Value]:
    """split(x) = a slice per part"""
    x, sizes = node.operands
    lengths = [_element(b, sizes, index) for index in range(len(node.results))]
    bounds = itertools.accumulate(lengths, b.add, initial=b.const(0, DType.INT64))
    return [b.slice(x, node.op.axis, start, stop) for start, stop in itertools.pairwise(bounds)]


@decomposition(ops.Pad)
def crop_first(node: Node[ops.Pad], b: Builder) -> Value | None:
    """pad(x, p) = pad(slice(x), max(p, 0)), where an amount may be negative"""
    x, pads, *fill = node.operands
    if not node.op.may_crop(pads):
        return None
    amounts = b.cast(pads, DType.INT64)
    crops = b.emit(ops.Max(), b.emit(ops.Neg(), amounts), 0)
    before, after = (b.emit(ops.Gather(1), crops, side) for side in (0, 1))
    stops = b.emit(ops.Max(), b.sub(b.shape(x), after), 0)
    cropped = b.emit(ops.Slice(tuple(range(x.rank)), (1,) * x.rank), x, before, stops)
    # A crop that exceeds its axis goes on into the other side's padding.
    left = b.add(b.emit(ops.Gather(1), amounts, np.array([1, 0])), b.unsqueeze(b.shape(x), [1]))
    return b.emit(node.op, cropped, b.emit(ops.Max(), b.add(amounts, b.emit(ops.Min(), left, 0)), 0), *fill)


@decomposition(ops.Pad)
def pad_by_gather(node: Node[ops.Pad], b: Builder) -> Value | None:
    """pad(x) = gather(x, the position that each result element copies), axis by axis"""
    x, pads = node.operands[:2]
    if node.op.mode == "constant" or node.op.may_crop(pads):
        return None
    for axis in range(x.rank):
        if pads.contents is None or pads.contents[axis].tolist() != [0, 0]:
            size, (before, after) = _element(b, b.shape(x), axis), (_element(b, pads, axis, side) for side in (0, 1))
            positions = b.emit(ops.Range(), b.emit(ops.Neg(), before), b.add(size, after), 1)
            x = b.emit(ops.Gather(axis), x, _fold_into(b, positions, size, node.op.mode))
    return x


def _fold_into(b: Builder, positions: Value, size: Value, mode: str) -> Value:
    if mode == "edge":
        return b.emit(ops.Min(), b.emit(ops.Max(), positions, 0), b.sub(size, 1))
    if mode == "wrap":
        return b.emit(ops.Mod(), positions, size)
    twice = b.add(size, size)
    period = twice if mode == "symmetric" else b.emit(ops.Max(), b.sub(twice, 2), 1)
    phase = b.emit(ops.Mod(), positions, period)
    return b.emit(ops.Min(), phase, b.sub(b.sub(twice, 1 if mode == "symmetric" else 2), phase))
