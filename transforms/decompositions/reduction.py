"""Reductions and running totals with fewer options."""

from __future__ import annotations

import numpy as np

from irc.ir import Builder, DType, Node, Value, dims, ops
from irc.ir.compositions import flipped
from irc.ir.sizes import size_of
from irc.runtime.interpreter import evaluate
from irc.transforms.decompositions.registry import decomposition


def reduces_nothing(node: Node[ops.Reduce]) -> str | None:
    """Refuses a reduction over no axes or an empty one, which runtimes get wrong."""
    return None if node.op.axes and all(node.operands[0].shape[axis] != 0 for axis in node.op.axes) else ""


@decomposition(ops.Reduce)
def over_nothing(node: Node[ops.Reduce], b: Builder) -> Value | None:
    """reduce(x, axes=[]) = x, and the reduction of an empty axis is the same number everywhere."""
    op, (x,) = node.op, node.operands
    if not op.axes:
        return x
    if reduces_nothing(node) is None:
        return None
    with np.errstate(all="ignore"):
        (neutral,) = evaluate(type(op)((0,)), [np.zeros(0, x.dtype.numpy)])
    sizes = [1 if axis in op.axes else b.size(x, axis) for axis in range(x.rank) if op.keepdims or axis not in op.axes]
    return b.expand(b.const(neutral, x.dtype), sizes)


def _sum_dtype(x: Value, axes: tuple[int, ...]) -> DType:
    if not x.dtype.is_integer or x.dtype.numpy.itemsize == 8:
        return DType.FLOAT32 if x.dtype == DType.FLOAT16 else x.dtype
    largest = dims.product(x.shape[axis] for axis in axes) * int(max(map(abs, x.dtype.limits)))
    return DType.INT32 if dims.at_most(largest, int(DType.INT32.limits[1])) else DType.INT64


@decomposition(ops.ReduceMean)
def mean(node: Node[ops.ReduceMean], b: Builder) -> Value:
    """reduce_mean(x) = reduce_sum(x) / count, summed in a dtype that holds the sum"""
    op, (x,) = node.op, node.operands
    x = b.cast(x, _sum_dtype(x, op.axes))
    total, count = b.emit(ops.ReduceSum(op.axes, op.keepdims), x), b.cast(size_of(b, x, *op.axes), x.dtype)
    return b.cast(b.emit(ops.TruncDiv() if x.dtype.is_integer else ops.Div(), total, count), node.result.dtype)


@decomposition(ops.ArgReduce)
def first_extreme(node: Node[ops.ArgReduce], b: Builder) -> Value | None:
    """argmax(x, last=true) = size - 1 - argmax(flip(x)), and argmax(x, keepdims=true) = unsqueeze(argmax(x))."""
    op, (x,) = node.op, node.operands
    if op.last:
        from_end = b.emit(op.replace(last=False), flipped(b, x, op.axis))
        return b.sub(b.sub(size_of(b, x, op.axis), 1), from_end)
    return b.unsqueeze(b.emit(op.replace(keepdims=False), x), [op.axis]) if op.keepdims else None


def extreme_by_equality(node: Node[ops.ArgReduce], b: Builder) -> Value:
    """argmax(x) = argmax(x == reduce_max(x)), for integers that a target can only compare"""
    op, (x,) = node.op, node.operands
    reduce = ops.ReduceMax if isinstance(op, ops.ArgMax) else ops.ReduceMin
    is_extreme = b.emit(ops.Equal(), x, b.emit(reduce((op.axis,), keepdims=True), x))
    return b.emit(ops.ArgMax(op.axis, op.keepdims, op.last), b.cast(is_extreme, DType.INT32))


def last_running_total(node: Node[ops.ReduceSum | ops.ReduceProd], b: Builder) -> Value | None:
    """reduce_sum(x) = cumsum(x)[-1], and likewise a product, for targets whose reductions round integers"""
    op, (x,) = node.op, node.operands
    if not x.dtype.is_integer:
        return None
    running, neutral = (ops.CumSum, 0) if isinstance(op, ops.ReduceSum) else (ops.CumProd, 1)
    for axis in op.axes:
        if not dims.at_most(1, x.shape[axis]):
            x = b.pad(x, [(int(other == axis), 0) for other in range(x.rank)], neutral)
        x = b.emit(ops.Gather(axis), b.emit(running(axis), x), np.array([-1], np.int64))
    return x if op.keepdims else b.squeeze(x, op.axes)


def _delayed(b: Builder, op: ops.Cumulative, x: Value, count: int) -> Value:
    """`x` moved `count` places the way that the totals run, behind the total of nothing."""
    pair = (0, count) if op.reverse else (count, 0)
    pads = [pair if axis == op.axis else (0, 0) for axis in range(x.rank)]
    padded = b.pad(x, pads, 1 if isinstance(op, ops.CumProd) else None)
    return b.slice(padded, op.axis, count) if op.reverse else b.slice(padded, op.axis, 0, -count)


@decomposition(ops.Cumulative)
def inclusive_forward_total(node: Node[ops.Cumulative], b: Builder) -> Value | None:
    """cumsum(x, exclusive=true) = cumsum(delay(x, 1)), and cumsum(x, reverse=true) = flip(cumsum(flip(x)))."""
    op, (x,) = node.op, node.operands
    if op.exclusive:
        return b.emit(op.replace(exclusive=False), _delayed(b, op, x, 1))
    if op.reverse:
        return flipped(b, b.emit(op.replace(reverse=False), flipped(b, x, op.axis)), op.axis)
    return None


@decomposition(ops.Cumulative)
def total_by_doubling(node: Node[ops.Cumulative], b: Builder) -> Value | None:
    """cumsum(x) = x after x += delay(x, d) for d = 1, 2, 4 and so on, along a static axis"""
    op, (x,) = node.op, node.operands
    size = x.shape[op.axis]
    if op.exclusive or not isinstance(size, int):
        return None
    for power in range(max(size - 1, 0).bit_length()):
        x = b.emit(ops.Mul() if isinstance(op, ops.CumProd) else ops.Add(), x, _delayed(b, op, x, 2**power))
    return x


@decomposition(ops.CumProd)
def product_in_a_loop(node: Node[ops.CumProd], b: Builder) -> Value | None:
    """cumprod(x) = x after x *= delay(x, d) for d = 1, 2, 4 and so on, along a dynamic axis"""
    op, (x,) = node.op, node.operands
    if op.exclusive or op.reverse:
        return None
    # Behind a row of ones, which is what a delay reads before the start.
    x = b.pad(x, [(int(axis == op.axis), 0) for axis in range(x.rank)], 1)
    size = b.cast(size_of(b, x, op.axis), DType.INT32)
    places = b.emit(ops.Range(), 0, size, 1)

    def double(distance: Value, totals: Value) -> list[Value]:
        delayed = b.emit(ops.Gather(op.axis), totals, b.emit(ops.Max(), b.sub(places, distance), 0))
        return [b.add(distance, distance), b.mul(totals, delayed)]

    _, x = b.while_([b.const(1, DType.INT32), x], lambda distance, _: b.emit(ops.Less(), distance, size), double)
    return b.slice(x, op.axis, 1)
