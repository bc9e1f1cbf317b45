"""Reductions, running totals and rankings."""

from __future__ import annotations

from irc.frontends.lowering import normalise_axis, static_axis, static_ints
from irc.frontends.segments import SEGMENT_REDUCTIONS, reduce_sorted_segments, reduce_unsorted_segments
from irc.frontends.tflite.lowering import SourceNode, lowering, on_quantized
from irc.ir import Builder, DType, Value, ops
from irc.ir.sizes import as_size

_REDUCTIONS: dict[str, type[ops.Reduce]] = {
    "MEAN": ops.ReduceMean,
    "REDUCE_ALL": ops.ReduceMin,
    "REDUCE_ANY": ops.ReduceMax,
    "REDUCE_MAX": ops.ReduceMax,
    "REDUCE_MIN": ops.ReduceMin,
    "REDUCE_PROD": ops.ReduceProd,
    "SUM": ops.ReduceSum,
}


@lowering(*_REDUCTIONS)
def reduce(b: Builder, node: SourceNode, x: Value, axes: Value) -> Value:
    """A scalar stays as it is, whatever the axes."""
    chosen = {normalise_axis(axis, x.rank) for axis in static_ints(axes, "the axes") if x.rank}
    return b.emit(_REDUCTIONS[node.op](tuple(sorted(chosen)), node["keep_dims"]), x) if chosen else x


@on_quantized("ARG_MAX", "ARG_MIN")
def arg_extreme(b: Builder, node: SourceNode, x: Value, axis: Value) -> Value:
    kind = ops.ArgMax if node.op == "ARG_MAX" else ops.ArgMin
    x = b.cast(x, DType.INT32) if x.dtype == DType.BOOL else x
    return b.cast(b.emit(kind(static_axis(axis, x.rank)), x), node.dtype)


@lowering("CUMSUM")
def cumsum(b: Builder, node: SourceNode, x: Value, axis: Value) -> Value:
    return b.emit(ops.CumSum(static_axis(axis, x.rank), node["exclusive"], node["reverse"]), x)


@on_quantized("TOPK_V2")
def top_k(b: Builder, node: SourceNode, x: Value, k: Value) -> list[Value]:
    values, indices = b.emit_all(ops.TopK(x.rank - 1), x, as_size(b, k))
    return [values, b.cast(indices, node.output_dtype(1))]


@lowering("SEGMENT_SUM")
def segment_sum(b: Builder, node: SourceNode, x: Value, ids: Value) -> Value:
    return reduce_sorted_segments(b, "Sum", x, ids, None)


@lowering(*(f"UNSORTED_SEGMENT_{kind.upper()}" for kind in SEGMENT_REDUCTIONS))
def unsorted_segments(b: Builder, node: SourceNode, x: Value, ids: Value, count: Value) -> Value:
    return reduce_unsorted_segments(b, node.op.removeprefix("UNSORTED_SEGMENT_").title(), x, ids, count)
