"""Reductions, running totals and rankings."""

from __future__ import annotations

import math

from irc.frontends.lowering import normalise_axis, static_axis, static_ints
from irc.frontends.tensorflow.lowering import INPUT_RANKS, SourceNode, lowering
from irc.ir import Builder, DType, Value, checks, ops
from irc.ir.sizes import as_indices

_REDUCTIONS: dict[str, type[ops.Reduce]] = {
    "All": ops.ReduceMin,
    "Any": ops.ReduceMax,
    "Max": ops.ReduceMax,
    "Mean": ops.ReduceMean,
    "Min": ops.ReduceMin,
    "Prod": ops.ReduceProd,
    "Sum": ops.ReduceSum,
}

INPUT_RANKS.update(InTopK={0: 2, 1: 1}, InTopKV2={0: 2, 1: 1})


def _reduce(b: Builder, node: SourceNode, kind: type[ops.Reduce], x: Value, axes: Value) -> Value:
    chosen = tuple(sorted({normalise_axis(axis, x.rank) for axis in static_ints(axes, "the axes")}))
    return b.emit(kind(chosen, node.flag("keep_dims", False)), x) if chosen else x


@lowering(*_REDUCTIONS)
def reduce(b: Builder, node: SourceNode, x: Value, axes: Value) -> Value:
    return _reduce(b, node, _REDUCTIONS[node.op], x, axes)


@lowering("EuclideanNorm")
def euclidean_norm(b: Builder, node: SourceNode, x: Value, axes: Value) -> Value:
    checks.common_dtype(x, kinds=checks.FLOAT)
    return b.emit(ops.Sqrt(), _reduce(b, node, ops.ReduceSum, b.mul(x, x), axes))


@lowering("L2Loss")
def l2_loss(b: Builder, node: SourceNode, x: Value) -> Value:
    return b.div(b.emit(ops.ReduceSum(tuple(range(x.rank))), b.mul(x, x)), 2)


@lowering("ArgMax", "ArgMin")
def arg_extreme(b: Builder, node: SourceNode, x: Value, axis: Value) -> Value:
    kind = ops.ArgMax if node.op == "ArgMax" else ops.ArgMin
    return b.cast(b.emit(kind(static_axis(axis, x.rank)), x), node.dtype("output_type", DType.INT64))


@lowering("Cumsum", "Cumprod")
def running_total(b: Builder, node: SourceNode, x: Value, axis: Value) -> Value:
    kind = ops.CumSum if node.op == "Cumsum" else ops.CumProd
    return b.emit(kind(static_axis(axis, x.rank), node.flag("exclusive", False), node.flag("reverse", False)), x)


@lowering("TopK", "TopKV2")
def top_k(b: Builder, node: SourceNode, x: Value, k: Value | None = None) -> list[Value]:
    """Always sorted, which `sorted=false` permits."""
    values, indices = b.emit_all(ops.TopK(x.rank - 1), x, as_indices(b, k or b.const(node.integer("k"))))
    return [values, b.cast(indices, node.dtype("index_type", DType.INT32))]


@lowering("InTopK", "InTopKV2")
def in_top_k(b: Builder, node: SourceNode, scores: Value, targets: Value, k: Value | None = None) -> Value:
    """Whether fewer than `k` scores beat the target's. A target out of range, or a score not finite, gives false."""
    checks.check_rank(scores, 2, "the predictions")
    targets = b.cast(targets, DType.INT64)
    inside = b.emit(ops.Mod(), targets, b.size(scores, 1))
    own = b.emit(ops.Gather(1, batch_dims=1), scores, b.unsqueeze(inside, [1]))
    better = b.emit(ops.ReduceSum((1,)), b.cast(b.emit(ops.Greater(), scores, own), DType.INT64))
    ranked = b.emit(ops.Less(), better, b.cast(k, DType.INT64) if k else node.integer("k"))
    finite = b.emit(ops.ReduceMin((1,)), b.emit(ops.Less(), b.emit(ops.Abs(), scores), math.inf))
    return b.emit(ops.And(), b.emit(ops.And(), ranked, finite), b.emit(ops.Equal(), inside, targets))
