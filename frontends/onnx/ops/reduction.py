"""Reductions and running totals."""

from __future__ import annotations

from irc.frontends.lowering import normalise_axis, static_array
from irc.frontends.onnx.lowering import LOWERINGS, SourceNode
from irc.frontends.onnx.ops.common import at_least_float32, natural_axes
from irc.ir import Builder, Value, ops
from irc.ir.ops.reduction import Reduce

_PLAIN: dict[str, type[Reduce]] = {
    "ReduceSum": ops.ReduceSum,
    "ReduceMean": ops.ReduceMean,
    "ReduceProd": ops.ReduceProd,
    "ReduceMax": ops.ReduceMax,
    "ReduceMin": ops.ReduceMin,
}


def _axes_and_keepdims(node: SourceNode) -> tuple[tuple[int, ...], bool]:
    rank = node.input().rank
    axes = node.ints("axes", 1) or range(0 if node.get("noop_with_empty_axes") else rank)
    return tuple(sorted(set(natural_axes(axes, rank)))), bool(node.get("keepdims", 1))


@LOWERINGS.register(*_PLAIN)
def reduce(b: Builder, node: SourceNode) -> Value:
    return b.emit(_PLAIN[node.op](*_axes_and_keepdims(node)), node.input())


# ONNX gives the composite reductions a body only from opset 18, and that of ReduceLogSumExp overflows.
@LOWERINGS.register("ReduceL1", "ReduceSumSquare")
def reduce_magnitudes(b: Builder, node: SourceNode) -> Value:
    x = node.input()
    return b.emit(
        ops.ReduceSum(*_axes_and_keepdims(node)), b.emit(ops.Abs(), x) if node.op == "ReduceL1" else b.mul(x, x)
    )


@LOWERINGS.register("ReduceL2")
def reduce_l2(b: Builder, node: SourceNode) -> Value:
    x = at_least_float32(b, node.input())
    return b.cast(b.emit(ops.Sqrt(), b.emit(ops.ReduceSum(*_axes_and_keepdims(node)), b.mul(x, x))), node.input().dtype)


@LOWERINGS.register("ReduceLogSum")
def reduce_log_sum(b: Builder, node: SourceNode) -> Value:
    total = b.emit(ops.ReduceSum(*_axes_and_keepdims(node)), at_least_float32(b, node.input()))
    return b.cast(b.emit(ops.Log(), total), node.input().dtype)


@LOWERINGS.register("ReduceLogSumExp")
def reduce_log_sum_exp(b: Builder, node: SourceNode) -> Value:
    x, (axes, keepdims) = at_least_float32(b, node.input()), _axes_and_keepdims(node)
    peak = b.emit(ops.ReduceMax(axes, keepdims=True), x)
    peak = b.where(b.emit(ops.IsInf(), peak), 0, peak)
    total = b.emit(ops.ReduceSum(axes, keepdims=True), b.emit(ops.Exp(), b.sub(x, peak)))
    result = b.squeeze(b.add(b.emit(ops.Log(), total), peak), () if keepdims else axes)
    return b.cast(result, node.input().dtype)


@LOWERINGS.register("ArgMax", "ArgMin")
def arg_reduce(b: Builder, node: SourceNode) -> Value:
    op = ops.ArgMax if node.op == "ArgMax" else ops.ArgMin
    return b.emit(op(node.axis(0), node.get("keepdims", 1), node.get("select_last_index", 0)), node.input())


@LOWERINGS.register("CumSum", "CumProd")
def cumulative(b: Builder, node: SourceNode) -> Value:
    x, op = node.input(), ops.CumSum if node.op == "CumSum" else ops.CumProd
    axis = normalise_axis(static_array(node.input(1), "axis").item(), x.rank)
    return b.emit(op(axis, node.get("exclusive", 0), node.get("reverse", 0)), x)
