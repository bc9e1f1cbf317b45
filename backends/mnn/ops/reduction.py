"""Reductions, running totals and softmax."""

from __future__ import annotations

import numpy as np

from irc.backends.emitters import dtypes
from irc.backends.mnn.net import EMITTERS, Graph, Operand, Pixels, Tensor
from irc.backends.mnn.tensors import FLOATS, NUMBERS, data_type
from irc.backends.refusals import last_index_or_kept_axis
from irc.formats import mnn
from irc.ir import DType, Node, Op, Value, ops
from irc.transforms.decompositions.long_sums import MAX_TERMS, is_long_sum
from irc.transforms.decompositions.reduction import reduces_nothing
from irc.transforms.ranges import Interval

_OPERATIONS: dict[type[Op], str] = {
    ops.ReduceSum: "SUM",
    ops.ReduceMean: "MEAN",
    ops.ReduceProd: "PROD",
    ops.ReduceMax: "MAXIMUM",
    ops.ReduceMin: "MINIMUM",
}


def _reduced(g: Graph, op: ops.Reduce, data: Operand, like: Value) -> Tensor:
    """Reduce `data`, which has the type of `like`.

    Over an axis that turns out empty, the runtime gets only a sum or a product right, and only one axis at a time.
    """
    operation, axes = _OPERATIONS[type(op)], sorted(op.axes)
    if g.ranges.count(like, axes).low:
        code, dtype = mnn.REDUCTIONS[operation], data_type(like.dtype)
        main = mnn.ReductionParam(operation=code, dim=axes, keepDims=op.keepdims, dType=dtype)
        return g.op("Reduction", data, main=main)
    for axis in reversed(axes):
        if isinstance(op, ops.ReduceMax | ops.ReduceMin) and not g.ranges.count(like, [axis]).low:
            # A sum has the shape of one slice, even where there is none.
            shape = g.op("Shape", g.reduce("SUM", data, axis, like.dtype))
            limits = Interval.of(like.dtype)
            neutral = np.array(limits.low if isinstance(op, ops.ReduceMax) else limits.high)
            data = g.concat([data, g.op("BroadcastTo", neutral, shape)], axis)
        data = g.reduce(operation, data, axis, like.dtype, op.keepdims)
    return g.tensor(data)


def _mean_by_sum(g: Graph, op: ops.Reduce, x: Value) -> Tensor:
    """`MEAN` adds term by term even along the last axis, and cannot take an empty one."""
    sizes = g.op("GatherV2", g.op("Shape", x), np.array(op.axes), 0)
    count = g.reduce("PROD", sizes, 0, DType.INT32, keepdims=False)
    total = _reduced(g, ops.ReduceSum(op.axes, op.keepdims), x, x)
    return g.binary("REALDIV", total, g.cast(count, DType.FLOAT32))


def _mean_by_pooling(g: Graph, op: ops.Reduce, x: Value) -> Tensor | Pixels | None:
    """A mean over the sides of a packed image, which stays packed."""
    if not g.is_packed(x) or not set(op.axes) <= {2, 3}:
        return None
    channels, average = x.shape[1], mnn.POOL_TYPES["AVEPOOL"]
    if len(op.axes) == 2 and isinstance(channels, int):
        pooled = g.op("Pooling", x, main=mnn.Pool(isGlobal=True, type=average), packed=True)
        return pooled if op.keepdims else Pixels(pooled, [-1, channels])
    height, width = (x.shape[axis] if axis in op.axes else 1 for axis in (2, 3))
    if not op.keepdims or not isinstance(height, int) or not isinstance(width, int):
        return None
    main = mnn.Pool(kernelY=height, kernelX=width, strideY=1, strideX=1, type=average, ceilModel=False)
    return g.op("Pooling", x, main=main, packed=True)


def _unfit_sum(node: Node[ops.Reduce]) -> str | None:
    return "" if is_long_sum(node) else reduces_nothing(node)


def _is_innermost(x: Value, axis: int) -> bool:
    return all(size == 1 for size in x.shape[axis + 1 :])


@EMITTERS.register(ops.ReduceMean, dtypes=FLOATS, unless=_unfit_sum)
@EMITTERS.register(ops.ReduceSum, ops.ReduceProd, dtypes=NUMBERS, unless=_unfit_sum)
@EMITTERS.register(ops.ReduceMax, ops.ReduceMin, dtypes=NUMBERS | dtypes("bool"), unless=reduces_nothing)
def reduce(g: Graph, node: Node[ops.Reduce]) -> Tensor | Pixels:
    op, (x,) = node.op, node.operands
    if isinstance(op, ops.ReduceMean):
        if not g.ranges.count(x, op.axes).within(Interval(1, MAX_TERMS)):
            return _mean_by_sum(g, op, x)
        if pooled := _mean_by_pooling(g, op, x):
            return pooled
    result = _reduced(g, op, x, x)
    if isinstance(op, ops.ReduceMax | ops.ReduceMin) and x.dtype.is_float and not g.is_packed(x):
        return g.binary("ADD", result, _reduced(g, ops.ReduceSum(op.axes, op.keepdims), g.nans(x), x))
    return result


@EMITTERS.register(ops.ArgMax, ops.ArgMin, dtypes=NUMBERS, unless=last_index_or_kept_axis)
def arg_reduce(g: Graph, node: Node[ops.ArgReduce]) -> Tensor:
    (x,), largest = node.operands, isinstance(node.op, ops.ArgMax)
    data: Value | Tensor = x
    if not x.dtype.is_float:
        # The kernel reads floats, which hold few integers exactly. They do hold where the extreme is.
        extreme = g.reduce("MAXIMUM" if largest else "MINIMUM", x, node.op.axis, x.dtype)
        data, largest = g.cast(g.binary("EQUAL", x, extreme), DType.FLOAT32), True
    return g.op("ArgMax" if largest else "ArgMin", data, main=mnn.ArgMax(outMaxVal=0, topK=1, axis=node.op.axis))


@EMITTERS.register(ops.CumSum, dtypes=NUMBERS, unless=lambda node: "" if node.op.exclusive or node.op.reverse else None)
def cumsum(g: Graph, node: Node[ops.CumSum]) -> Tensor:
    return g.op("CumSum", *node.operands, node.op.axis, main=mnn.CumSum(exclusive=False, reverse=False))


@EMITTERS.register(ops.Softmax, dtypes=FLOATS)
def softmax(g: Graph, node: Node[ops.Softmax]) -> Tensor:
    """The runtime leaves out the shift by the maximum on some inner axes, and its `exp` drops NaN."""
    (x,), axis = node.operands, node.op.axis
    peaks = _reduced(g, ops.ReduceMax((axis,), keepdims=True), x, x)
    shifted = x if _is_innermost(x, axis) else g.binary("SUB", x, peaks)
    result = g.op("Softmax", shifted, main=mnn.Axis(axis=axis))
    # A row gives NaN if it holds one, or if its maximum is infinite, as when a mask covers all of it.
    spoiled = g.binary("ADD", g.nans(g.reduce("SUM", x, axis, x.dtype)), g.binary("SUB", peaks, peaks))
    return g.binary("ADD", result, spoiled)
