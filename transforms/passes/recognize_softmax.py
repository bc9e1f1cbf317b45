"""Recognition of softmax."""

from __future__ import annotations

from irc.ir import Builder, Node, Op, Value, ops
from irc.transforms.base import Numerics, define_pass
from irc.transforms.triggered import TriggeredPass


@define_pass("recognize-softmax")
class RecognizeSoftmax(TriggeredPass):
    """Finds softmax and log-softmax written with exponentials and a sum."""

    numerics = Numerics.REASSOCIATING
    group = "simplify"
    triggers = (ops.ReduceSum, ops.ReduceMax)
    requires = ("pruned",)
    after = ("cse",)


def _sum_of_exponentials(total: Value) -> tuple[Node[ops.Exp], int] | None:
    """For `reduce_sum(exp(x))` over one kept axis, the `exp` and the axis."""
    reduction = total.private_producer(ops.ReduceSum)
    if not reduction or not reduction.op.keepdims or len(reduction.op.axes) != 1 or not total.dtype.is_float:
        return None
    exponential = reduction.operands[0].producer(ops.Exp)
    return (exponential, reduction.op.axes[0]) if exponential else None


@RecognizeSoftmax.rule(ops.Div, ops.Mul)
def softmax(node: Node[Op], b: Builder) -> Value | None:
    """exp(x) / sum(exp(x)) = softmax(x)"""
    weights, total = node.operands
    if isinstance(node.op, ops.Mul):
        if weights.producer(ops.Reciprocal):
            weights, total = total, weights
        if not (reciprocal := total.private_producer(ops.Reciprocal)):
            return None
        total = reciprocal.operands[0]
    found = _sum_of_exponentials(total)
    if not found or found[0].result is not weights or len(weights.uses) != 2:
        return None
    return b.emit(ops.Softmax(found[1]), *found[0].operands)


@RecognizeSoftmax.rule(ops.Sub)
def log_softmax(node: Node[ops.Sub], b: Builder) -> Value | None:
    """x - log(sum(exp(x))) = log_softmax(x)"""
    x, normaliser = node.operands
    logarithm = normaliser.private_producer(ops.Log)
    found = _sum_of_exponentials(logarithm.operands[0]) if logarithm else None
    return b.emit(ops.LogSoftmax(found[1]), x) if found and found[0].operands[0] is x else None


@RecognizeSoftmax.rule(ops.Softmax, ops.LogSoftmax)
def drop_stabiliser(node: Node[ops.AlongAxis], b: Builder) -> Value | None:
    """softmax(x - max(x)) = softmax(x)"""
    if not (shift := node.operands[0].producer(ops.Sub)):
        return None
    x, peak = shift.operands
    maximum = peak.producer(ops.ReduceMax)
    if not maximum or maximum.operands[0] is not x or maximum.op != ops.ReduceMax((node.op.axis,), keepdims=True):
        return None
    return b.emit(node.op, x)
