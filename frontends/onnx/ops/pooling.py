"""Pooling, and its inverse."""

from __future__ import annotations

import math
from typing import Any, TypeVar

import numpy as np

from irc.frontends.lowering import Unsupported
from irc.frontends.onnx.lowering import LOWERINGS, SourceNode
from irc.frontends.onnx.ops.common import at_least_float32
from irc.frontends.onnx.ops.windows import window_attributes
from irc.ir import Builder, Value, dims, ops
from irc.ir.compositions import affine, clamp, filled
from irc.ir.sizes import positions, size_of

PoolT = TypeVar("PoolT", bound=ops.Pool)


def _pool_attributes(node: SourceNode) -> dict[str, Any]:
    window = node["kernel_shape"]
    ceil_mode = node.get("ceil_mode") and not node.get("auto_pad", "").startswith("SAME")
    return {"window": window, "ceil_mode": ceil_mode, **window_attributes(node, node.input().shape[2:], window)}


def _pool_op(kind: type[PoolT], node: SourceNode, **options: Any) -> PoolT:
    """ONNX Runtime rounds the count of windows toward zero, so an axis that is a little too short still has one.

    The taps of that window that lie beyond the padding are left out here.
    """
    op = kind(**_pool_attributes(node), **options)
    window, strides = list(op.window), list(op.strides)
    for axis, padded in op.short_axes(node.input().shape[2:]).items():
        window[axis] = (padded - 1) // op.dilations[axis] + 1
        strides[axis] = max(strides[axis], op.dilations[axis])
    return op.replace(window=tuple(window), strides=tuple(strides))


@LOWERINGS.register("AveragePool")
def average_pool(b: Builder, node: SourceNode) -> Value:
    x, op = node.input(), _pool_op(ops.AvgPool, node, count_pads=node.get("count_include_pad", 0))
    if op.count_pads and max(op.dilations) > 1 and op.infer(x).shape[2:] != op.output_sizes(x.shape[2:], op.window):
        raise Unsupported("ONNX and ONNX Runtime disagree on whether the overhang of a dilated window counts")
    # Before opset 19, ONNX Runtime counts the taps that `_pool_op` leaves out as padding.
    share = math.prod(op.window) / math.prod(node["kernel_shape"]) if op.count_pads and node.opset < 19 else 1
    return affine(b, b.emit(op, x), share)


@LOWERINGS.register("MaxPool")
def max_pool(b: Builder, node: SourceNode) -> list[Value]:
    x, op = node.input(), _pool_op(ops.MaxPool, node)
    peaks = b.emit(op, x)
    may_be_empty = _may_miss_the_input(op, x)
    shown = b.emit(ops.Max(), peaks, x.dtype.limits[0]) if may_be_empty and x.dtype.is_float else peaks
    if not node.wants(1):
        return [shown]
    indices = places = _peak_indices(b, op, x, peaks)
    if node.get("storage_order"):
        row_major, indices = indices, b.const(np.int64(0))
        for axis in range(2, x.rank):
            outer = b.emit(ops.FloorDiv(), row_major, size_of(b, x, *range(axis + 1, x.rank)))
            coordinate = b.emit(ops.Mod(), outer, size_of(b, x, axis))
            indices = b.add(indices, b.mul(coordinate, size_of(b, x, *range(2, axis))))
    planes = b.reshape(positions(b, size_of(b, x, 0, 1)), [b.size(x, 0), b.size(x, 1), *[1] * (x.rank - 2)])
    indices = b.add(indices, b.mul(planes, size_of(b, x, *range(2, x.rank))))
    return [shown, b.where(b.emit(ops.Equal(), places, ops.END), -1, indices) if may_be_empty else indices]


def _may_miss_the_input(op: ops.MaxPool, x: Value) -> bool:
    """Whether a window can have all its taps in the padding. It then gives the lowest finite number, at index -1."""
    for axis, (size, dilation) in enumerate(zip(x.shape[2:], op.dilations, strict=True)):
        is_padded = isinstance(op.pads, str) or any(op.pads[axis])
        if is_padded and dilation > 1 and not dims.at_most(dilation, size):
            return True
    return False


def _peak_indices(b: Builder, op: ops.MaxPool, x: Value, peaks: Value) -> Value:
    """Where in its plane each window first reaches its peak. Each spatial axis opens into (window, tap)."""
    if isinstance(op.pads, str):
        raise Unsupported("its indices need padding that does not depend on dynamic sizes; try --input-shape")
    count = len(op.window)
    windows, places, inside = x, b.const(np.int64(0)), b.const(True)
    for index in range(count):
        size = size_of(b, x, index + 2)
        starts = b.mul(positions(b, b.size(peaks, index + 2), 0, 2), op.strides[index])
        offsets = b.mul(positions(b, op.window[index]), op.dilations[index])
        taps = b.add(starts, b.sub(offsets, op.pads[index][0]))
        clamped = clamp(b, taps, 0, b.sub(size, 1))
        windows = b.emit(ops.Gather(2 + 2 * index), windows, clamped)
        later = range(2, 2 * (count - index))
        places = b.add(b.mul(places, size), b.unsqueeze(clamped, later))
        inside = b.emit(ops.And(), inside, b.unsqueeze(b.emit(ops.Equal(), clamped, taps), later))
    tap_axes = tuple(range(3, 2 * count + 2, 2))
    reached = b.emit(ops.Not(), b.emit(ops.Less(), windows, b.unsqueeze(peaks, tap_axes)))
    return b.emit(ops.ReduceMin(tap_axes), b.where(b.emit(ops.And(), reached, inside), places, ops.END))


@LOWERINGS.register("MaxUnpool")
def max_unpool(b: Builder, node: SourceNode) -> Value:
    x, attributes = node.input(), _pool_attributes(node)
    sizes = [size_of(b, x, 0), size_of(b, x, 1)]
    for index, (extent, stride) in enumerate(zip(attributes["window"], attributes["strides"], strict=True)):
        sizes.append(b.add(b.mul(size_of(b, x, index + 2), stride), extent - stride - sum(attributes["pads"][index])))
    shape = node.optional(2) or b.sizes(sizes)
    flat = [b.reshape(operand, [-1]) for operand in (filled(b, shape, 0, x.dtype), node.input(1), x)]
    return b.reshape(b.emit(ops.ScatterElements(0), *flat), shape)


@LOWERINGS.register("GlobalAveragePool", "GlobalMaxPool")
def global_pool(b: Builder, node: SourceNode) -> Value:
    op = ops.ReduceMean if node.op == "GlobalAveragePool" else ops.ReduceMax
    return b.emit(op(tuple(range(2, node.input().rank)), keepdims=True), node.input())


@LOWERINGS.register("LpPool", "GlobalLpPool")
def lp_pool(b: Builder, node: SourceNode) -> Value:
    x, order = at_least_float32(b, node.input()), node.get("p", 2)
    powers = b.emit(ops.Pow(), b.emit(ops.Abs(), x), order)
    if node.op == "GlobalLpPool":
        totals = b.emit(ops.ReduceSum(tuple(range(2, x.rank)), keepdims=True), powers)
    else:
        totals = window_sums(b, node, powers)
    return b.cast(b.emit(ops.Pow(), totals, 1 / order), node.input().dtype)


def window_sums(b: Builder, node: SourceNode, x: Value) -> Value:
    """The sum of each of the node's windows over `x`, which has the shape of its input."""
    op = _pool_op(ops.AvgPool, node, count_pads=True)
    means = b.emit(op, x)
    if op.ceil_mode and not isinstance(op.pads, str):
        # A window's overhang does not count in its mean, so turn it into padding.
        pads = tuple((before, after + step) for (before, after), step in zip(op.pads, op.strides, strict=True))
        padded = b.emit(op.replace(pads=pads, ceil_mode=False), x)
        means = b.emit(ops.Slice(tuple(range(x.rank)), (1,) * x.rank), padded, b.sizes([0] * x.rank), b.shape(means))
    return b.mul(means, math.prod(op.window))
