"""Ops on many axes as ops on few, for runtimes that limit the rank. A target lists those that it needs."""

from __future__ import annotations

import functools
import itertools

import numpy as np

from irc.ir import Builder, DType, Node, Op, Value, ops
from irc.ir.sizes import size_of
from irc.transforms.rewrite import RuleFunction


def has_rank_above(node: Node[Op], limit: int) -> bool:
    return any(value.rank > limit for value in (*node.operands, *node.results))


def above_rank(limit: int, function: RuleFunction) -> RuleFunction:
    """The rule, for nodes with more axes than the limit alone."""
    return functools.wraps(function)(lambda node, b: function(node, b) if has_rank_above(node, limit) else None)


def _around(b: Builder, x: Value, axis: int) -> Value:
    """`x` as [before, axis, after]."""
    return b.reshape(x, [size_of(b, x, *range(axis)), b.size(x, axis), size_of(b, x, *range(axis + 1, x.rank))])


def _restored(b: Builder, rows: Value, like: Value, axis: int) -> Value:
    """The inverse of `_around`, after an op that may have changed the size of the axis."""
    return b.reshape(rows, [b.size(rows, 1) if other == axis else b.size(like, other) for other in range(like.rank)])


def _runs(perm: tuple[int, ...]) -> list[list[int]]:
    """The axes of a transpose's result, in groups that were neighbours before it too."""
    groups = itertools.groupby(enumerate(perm), lambda pair: pair[1] - pair[0])
    return [[axis for _, axis in group] for _, group in groups]


def transpose(node: Node[ops.Transpose], b: Builder) -> Value:
    """transpose(x) = reshape(transpose(reshape(x))) with each run of axes as one, after a move that makes a run"""
    (x,), perm = node.operands, node.op.perm
    runs = _runs(perm)
    if len(runs) == x.rank:
        moved = [axis for axis in range(x.rank) if axis != perm[1]]
        moved.insert(moved.index(perm[0]) + 1, perm[1])
        return b.transpose(b.transpose(x, moved), map(moved.index, perm))
    sources = sorted(runs)
    merged = b.reshape(x, [size_of(b, x, *run) for run in sources])
    return b.reshape(b.transpose(merged, map(sources.index, runs)), [b.size(x, axis) for axis in perm])


def pad(node: Node[ops.Pad], b: Builder) -> Value | None:
    """pad(x) = reshape(pad(x as [before, axis, after])), axis by axis"""
    x, pads, *fill = node.operands
    if node.op.mode != "constant" or node.op.may_crop(pads):
        return None
    for axis in range(x.rank):
        if pads.contents is not None and pads.contents[axis].tolist() == [0, 0]:
            continue
        rows = _around(b, x, axis)
        amounts = [b.emit(ops.Gather(), b.emit(ops.Gather(), pads, np.int64(axis)), np.int64(side)) for side in (0, 1)]
        # The clamp shows that nothing is cropped.
        padded = b.emit(node.op, rows, b.emit(ops.Max(), b.reshape(b.sizes([0, 0, *amounts, 0, 0]), [3, 2]), 0), *fill)
        x = _restored(b, padded, x, axis)
    return x


def matmul(node: Node[ops.MatMul], b: Builder) -> Value:
    """matmul(x, y) = reshape(matmul(x, y with the batch axes broadcast, and as one))"""
    x, y = node.operands
    batches = [b.slice(b.shape(operand), 0, 0, -2) for operand in (y, x)]
    x, y = (b.expand(z, b.concat([batch, b.sizes([1, 1])], 0)) for z, batch in zip((x, y), batches, strict=True))
    count, batch = size_of(b, x, *range(x.rank - 2)), [b.size(x, axis) for axis in range(x.rank - 2)]
    product = b.emit(node.op, *(b.reshape(z, [count, b.size(z, -2), b.size(z, -1)]) for z in (x, y)))
    return b.reshape(product, [*batch, b.size(x, -2), b.size(y, -1)])


def concat(node: Node[ops.Concat], b: Builder) -> Value:
    """concat(parts) = reshape(concat(parts as [before, axis, after]))"""
    parts, axis = node.operands, node.op.axis
    return _restored(b, b.concat([_around(b, part, axis) for part in parts], 1), parts[0], axis)


def reduce(node: Node[ops.Reduce], b: Builder) -> Value:
    """reduce(x) = reshape(reduce(x as [kept, reduced]))"""
    op, (x,) = node.op, node.operands
    kept = [axis for axis in range(x.rank) if axis not in op.axes]
    rows = b.reshape(b.transpose(x, [*kept, *op.axes]), [size_of(b, x, *kept), size_of(b, x, *op.axes)])
    result = b.reshape(b.emit(type(op)((1,)), rows), [b.size(x, axis) for axis in kept])
    return b.unsqueeze(result, op.axes if op.keepdims else ())


def along_last_axis(node: Node[ops.AlongAxis | ops.Dense], b: Builder) -> Value | None:
    """f(x) = reshape(f(x as rows)), for an op that treats each row by itself"""
    op, (x, *others) = node.op, node.operands
    last = x.rank - 1
    if isinstance(op, ops.AlongAxis):
        if op.axis != last:
            return None
        op = op.replace(axis=1)
    rows = b.reshape(x, [size_of(b, x, *range(last)), b.size(x, last)])
    return _restored(b, b.emit(op, rows, *others), x, last)


def expand(node: Node[ops.Expand], b: Builder) -> Value:
    """expand(x) = gather(x, 0 for each copy), axis by axis"""
    x, sizes = node.operands
    x, (count,) = b.unsqueeze(x, range(node.result.rank - x.rank)), sizes.static_shape or ()
    for slot, axis in enumerate(range(x.rank - count, x.rank)):
        if x.shape[axis] == node.result.shape[axis]:
            continue
        wanted, size = b.cast(b.emit(ops.Gather(), sizes, np.int64(slot)), DType.INT64), size_of(b, x, axis)
        positions = b.emit(ops.Range(), 0, b.where(b.emit(ops.Equal(), wanted, 1), size, wanted), 1)
        x = b.emit(ops.Gather(axis), x, b.emit(ops.Min(), positions, b.sub(size, 1)))
    return x
