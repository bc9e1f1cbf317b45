"""Slicing, gathering, scattering, masking and searching."""

from __future__ import annotations

from typing import Any, get_args

from irc.frontends.onnx.lowering import LOWERINGS, SourceNode
from irc.frontends.onnx.ops.common import moves_data, natural_axes, scalar, size_vector
from irc.ir import Builder, Dim, DType, Value, checks, ops
from irc.ir.compositions import aligned, filled, reverse_rows
from irc.ir.ops.indexing import Reduction
from irc.ir.sizes import as_size, positions, size_of

_FAR = (10**9, 2**31 - 1)
"""How Paddle and tf2onnx say "to the end". Taken literally, these would cloud a symbolic size."""
_LARGEST = (2**31 - 1, 2**63 - 1)
"""ONNX Runtime reads these as "to the end" in either direction."""


def _meant_stop(stop: int, step: int, size: Dim) -> int:
    if step < 0 and stop in _LARGEST:
        return -ops.END
    return ops.END if stop in _FAR and not isinstance(size, int) else max(stop, -ops.END)


@moves_data("Slice")
def slice_(b: Builder, node: SourceNode) -> Value:
    x = node.input()
    if node.opset < 10:
        starts, stops = b.sizes(node["starts"]), b.sizes(node["ends"])
    else:
        starts, stops = (b.cast(size_vector(node.input(index)), DType.INT64) for index in (1, 2))
    known = checks.sizes_in(starts, "starts")
    axes = natural_axes(node.ints("axes", 3) or range(len(known)), x.rank)
    steps = node.ints("steps", 4) or (1,) * len(axes)
    if stops.const is not None:
        ends = zip(stops.const.tolist(), steps, axes, strict=True)
        stops = b.sizes([_meant_stop(stop, step, x.shape[axis]) for stop, step, axis in ends])
    # Going backward from before the start, ONNX takes the first element where Python takes none.
    early = [
        step < 0 and not (isinstance(start, int) and start >= -1) for start, step in zip(known, steps, strict=True)
    ]
    if any(early):
        lowest = [b.emit(ops.Neg(), size_of(b, x, axis)) for axis in axes]
        starts = b.emit(ops.Max(), starts, b.sizes(lowest))
    return b.emit(ops.Slice(axes, steps), x, starts, stops)


@moves_data("Gather")
def gather(b: Builder, node: SourceNode) -> Value:
    return b.emit(ops.Gather(node.axis(0)), *node.operands)


@moves_data("GatherElements")
def gather_elements(b: Builder, node: SourceNode) -> Value:
    return b.emit(ops.GatherElements(node.axis(0)), *node.operands)


@moves_data("GatherND")
def gather_nd(b: Builder, node: SourceNode) -> Value:
    return b.emit(ops.GatherND(node.get("batch_dims", 0)), *node.operands)


@LOWERINGS.register("Scatter", "ScatterElements", "ScatterND")
def scatter(b: Builder, node: SourceNode) -> Value:
    x, indices, updates = node.operands
    reduction = node.get("reduction", "none")
    checks.require(reduction in (*get_args(Reduction), "mean"), f"unknown reduction {reduction!r}")
    combine: Any = "add" if reduction == "mean" else reduction
    op = ops.ScatterND(combine) if node.op == "ScatterND" else ops.ScatterElements(node.axis(0), combine)
    result = b.emit(op, x, indices, updates)
    if reduction != "mean":
        return result
    counts = b.emit(op, filled(b, b.shape(x), 1, x.dtype), indices, filled(b, b.shape(updates), 1, x.dtype))
    return b.emit(ops.FloorDiv() if x.dtype.is_integer else ops.Div(), result, counts)


@moves_data("TensorScatter")
def tensor_scatter(b: Builder, node: SourceNode) -> Value:
    cache, update, axis = node.input(0), node.input(1), node.axis(-2)
    starts = node.optional(2) or b.const(0, DType.INT64)
    if node.get("mode") != "circular":
        return b.emit(ops.UpdateSlice(axis), cache, update, starts)
    indices = b.add(positions(b, b.size(update, axis), axis, cache.rank), aligned(b, starts, 0, cache.rank))
    indices = b.emit(ops.Mod(), indices, size_of(b, cache, axis))
    return b.emit(ops.ScatterElements(axis), cache, b.expand(indices, b.shape(update)), update)


@LOWERINGS.register("NonZero")
def nonzero(b: Builder, node: SourceNode) -> Value:
    return b.transpose(b.emit(ops.NonZero(), node.input()), [1, 0])


def _along_axis(b: Builder, node: SourceNode) -> tuple[Value, int]:
    """The input and its `axis`. Without one, the input is flattened."""
    x = node.input()
    if "axis" in node.attributes:
        return x, node.axis(0)
    return x if x.rank == 1 else b.reshape(x, [-1]), 0


@moves_data("Compress")
def compress(b: Builder, node: SourceNode) -> Value:
    x, axis = _along_axis(b, node)
    return b.emit(ops.Gather(axis), x, b.squeeze(b.emit(ops.NonZero(), node.input(1)), [1]))


@LOWERINGS.register("TopK")
def top_k(b: Builder, node: SourceNode) -> list[Value]:
    count = b.const(node["k"], DType.INT64) if node.opset < 10 else scalar(b, node.input(1))
    return b.emit_all(ops.TopK(node.axis(-1), node.get("largest", 1)), node.input(), count)


@moves_data("OneHot")
def one_hot(b: Builder, node: SourceNode) -> Value:
    indices, depth = b.cast(node.input(0), DType.INT64), as_size(b, node.input(1))
    axis = node.axis(-1, indices.rank + 1)
    indices = b.where(b.emit(ops.Less(), indices, 0), b.add(indices, depth), indices)
    hot = b.emit(ops.Equal(), b.unsqueeze(indices, [axis]), positions(b, depth, axis, indices.rank + 1))
    off, on = (b.emit(ops.Gather(), node.input(2), b.const(index, DType.INT64)) for index in (0, 1))
    return b.where(hot, on, off)


@moves_data("Trilu")
def trilu(b: Builder, node: SourceNode) -> Value:
    x, diagonal = node.input(), node.optional(1)
    checks.require(x.rank >= 2, "the input needs rank 2 or more")
    rows, columns = positions(b, b.size(x, -2), 0, 2), positions(b, b.size(x, -1), 1, 2)
    side = ops.GreaterEqual() if node.get("upper", 1) else ops.LessEqual()
    return b.where(b.emit(side, columns, b.add(rows, scalar(b, diagonal)) if diagonal else rows), x, 0)


@moves_data("ReverseSequence")
def reverse_sequence(b: Builder, node: SourceNode) -> Value:
    x = node.input()
    time, batch = natural_axes([node.get("time_axis", 0), node.get("batch_axis", 1)], x.rank)
    return reverse_rows(b, x, node.input(1), batch, time)


@LOWERINGS.register("Unique")
def unique(b: Builder, node: SourceNode) -> list[Value]:
    x, axis = _along_axis(b, node)
    return b.emit_all(ops.Unique(axis, node.get("sorted", 1)), x)
