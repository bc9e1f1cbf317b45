"""Decompositions that only MNN needs, and shared ones that it wants tried first."""

from __future__ import annotations

from irc.backends.mnn.net import EMITTERS
from irc.backends.mnn.ops.shape import counts_from_zero
from irc.ir import Builder, DType, Node, Op, TensorType, Value, ops
from irc.ir.sizes import size_of
from irc.transforms import Rule
from irc.transforms.decompositions import indexing, long_sums, spatial
from irc.transforms.decompositions.reduction import reduces_nothing


def guard(node: Node[ops.Guard], b: Builder) -> Value | None:
    """guard(x, c) = gather([x], zeros(2 - c) as a scalar), whose reshape fails. The message is lost."""
    x, condition = node.operands
    if not isinstance(x.type, TensorType):
        return None
    zeros = b.expand(b.const(0, DType.INT32), [b.sub(2, b.cast(condition, DType.INT32))])
    return b.emit(ops.Gather(), b.unsqueeze(x, [0]), b.reshape(zeros, []))


def range_from_zero(node: Node[ops.Range], b: Builder) -> Value | None:
    """range(a, z, s) = a + range(0, count, 1) * s, for integers. The runtime would work out the count in float32."""
    start, stop, step = node.operands
    if not start.dtype.is_integer or counts_from_zero(node):
        return None
    if step.const == 1:
        return b.add(b.emit(ops.Range(), 0, b.sub(b.emit(ops.Max(), start, stop), start), 1), start)
    # The bounds are divided one by one, since their difference may overflow.
    is_rising = b.emit(ops.Greater(), step, 0)
    first, last = (b.emit(ops.Mod(), bound, step) for bound in (start, stop))
    has_rest = b.where(is_rising, b.emit(ops.Greater(), last, first), b.emit(ops.Less(), last, first))
    whole = b.sub(b.emit(ops.FloorDiv(), stop, step), b.emit(ops.FloorDiv(), start, step))
    runs_forward = b.emit(ops.Equal(), is_rising, b.emit(ops.Less(), start, stop))
    count = b.where(runs_forward, b.add(whole, b.cast(has_rest, start.dtype)), 0)
    return b.add(b.mul(b.emit(ops.Range(), 0, count, 1), step), start)


def integer_mean(node: Node[ops.ReduceMean], b: Builder) -> Value | None:
    """reduce_mean(x) = the sum of the quotients by the count, plus the mean of the remainders, all within int32"""
    op, (x,) = node.op, node.operands
    if not x.dtype.is_integer or reduces_nothing(node) is not None:
        return None
    x, count = b.cast(x, DType.INT32), b.cast(size_of(b, x, *op.axes), DType.INT32)
    total, remainders = ops.ReduceSum(op.axes, keepdims=True), b.emit(ops.Mod(), x, count)
    # The sum of many remainders would overflow, but not that of their distances from a rough mean.
    rough = b.cast(b.emit(op.replace(keepdims=True), b.cast(remainders, DType.FLOAT32)), DType.INT32)
    rest = b.emit(total, b.sub(remainders, rough))
    quotients = b.emit(total, b.emit(ops.FloorDiv(), x, count))
    floor = b.add(b.add(quotients, rough), b.emit(ops.FloorDiv(), rest, count))
    is_inexact = b.emit(ops.NotEqual(), b.emit(ops.Mod(), rest, count), 0)
    rounds_up = b.emit(ops.And(), is_inexact, b.emit(ops.Less(), floor, 0))
    mean = b.add(floor, b.cast(rounds_up, DType.INT32))
    return b.cast(mean if op.keepdims else b.squeeze(mean, op.axes), node.result.dtype)


def dense_of_vector(node: Node[ops.Dense], b: Builder) -> Value | None:
    """dense(x, w) = squeeze(dense(unsqueeze(x), w)), which keeps a quantised layer whole."""
    x, *parameters = node.operands
    return b.squeeze(b.emit(node.op, b.unsqueeze(x, [0]), *parameters), [0]) if x.rank == 1 else None


RULES = (
    Rule((ops.Guard,), guard),
    Rule((Op,), EMITTERS.widen),
    Rule((ops.ReduceMean,), integer_mean),
    Rule((ops.ReduceSum, ops.ReduceMean), long_sums.sum_in_stages),
    Rule((ops.Dense,), dense_of_vector),
    Rule((ops.Range,), range_from_zero),
    Rule((ops.Slice,), indexing.slice_by_gather),
    # Ahead of the shared rule that would split off a fused activation.
    Rule((ops.Conv, ops.ConvTranspose), spatial.add_height),
    Rule((ops.Conv,), spatial.pad_explicitly),
    Rule((ops.ConvTranspose,), spatial.conv_transpose),
)
