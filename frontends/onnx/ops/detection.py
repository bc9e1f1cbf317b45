"""Box selection, region pooling, and the other ops of detection models."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

import numpy as np

from irc.frontends.compositions import clamp, move_axis
from irc.frontends.lowering import Unsupported
from irc.frontends.onnx.lowering import LOWERINGS, SourceNode
from irc.frontends.onnx.ops.common import at_least_float32, scalar
from irc.frontends.onnx.ops.convolution import window_attributes
from irc.frontends.sizes import positions, size_of, sizes_of
from irc.ir import Builder, DType, Value, checks, ops
from irc.ir.checks import require


@LOWERINGS.register("NonMaxSuppression")
def non_max_suppression(b: Builder, node: SourceNode) -> Value:
    def bound(index: int, default: float, dtype: DType) -> Value:
        value = node.optional(index)
        return b.const(default, dtype) if value is None else scalar(b, value)

    boxes = node.input()
    if node.get("center_point_box"):
        centres, sides = b.emit_all(ops.Split(2), boxes, b.sizes([2, 2]))
        reach = b.mul(sides, 0.5)
        boxes = b.concat([b.sub(centres, reach), b.add(centres, reach)], 2)
    limits = bound(2, 0, DType.INT64), bound(3, 0, boxes.dtype), bound(4, -math.inf, boxes.dtype)
    return b.emit(ops.NonMaxSuppression(), boxes, node.input(1), *limits)


@LOWERINGS.register("RoiAlign")
def roi_align(b: Builder, node: SourceNode) -> Value:
    mode = node.get("mode", "avg").lower()
    rule = node.get("coordinate_transformation_mode", "half_pixel" if node.opset >= 16 else "output_half_pixel")
    require(mode in ("avg", "max"), f"unknown mode {mode!r}")
    require(rule in ("half_pixel", "output_half_pixel"), f"unknown coordinate_transformation_mode {rule!r}")
    op = ops.RoiAlign(
        (node.get("output_height", 1), node.get("output_width", 1)),
        node.get("spatial_scale", 1.0),
        node.get("sampling_ratio", 0),
        mode,
        aligned=rule == "half_pixel",
        layout="channels_first",
    )
    return b.emit(op, *node.operands)


@LOWERINGS.register("MaxRoiPool")
def max_roi_pool(b: Builder, node: SourceNode) -> Value:
    require(len(node["pooled_shape"]) == 2, "pooled_shape must hold a height and a width")
    images, boxes = b.emit_all(ops.Split(1), node.input(1), b.sizes([1, 4]))
    op = ops.RoiPool(node["pooled_shape"], node.get("spatial_scale", 1.0), layout="channels_first")
    return b.emit(op, node.input(), boxes, b.cast(b.squeeze(images, [1]), DType.INT64))


def _window_points(b: Builder, op: ops.Conv, window: Sequence[int], offsets: Value) -> Value:
    """Where each tap of each window lies before it is moved, as `[taps, *sizes, rank]`."""
    rank = len(window)
    taps = np.indices(window).reshape(rank, -1).T * op.dilations - np.array(op.pads)[:, 0]
    points = b.const(taps.reshape(-1, *[1] * rank, rank), DType.INT64)
    for axis, step in enumerate(np.diag(op.strides).astype(np.int64)):
        points = b.add(points, b.mul(positions(b, b.size(offsets, 2 + axis), axis, rank + 1), step))
    return points


def _read_linearly(b: Builder, images: Value, points: Value) -> Value:
    """Interpolate channels-last images, which are zero beyond their edges, at points given in pixels."""
    rank = images.rank - 2
    framed = b.pad(images, [(0, 0), *[(1, 1)] * rank, (0, 0)])
    last = b.add(b.slice(b.shape(images), 0, 1, -1), 1)
    below = b.emit(ops.Floor(), points)
    fraction, first = b.sub(points, below), b.cast(below, DType.INT64)
    terms = []
    for corner in np.ndindex((2,) * rank):
        index = clamp(b, b.add(first, np.array(corner, np.int64) + 1), 0, last)
        shares = b.where(b.const(corner, DType.BOOL), fraction, b.sub(1, fraction))
        weight = b.emit(ops.ReduceProd((points.rank - 1,), keepdims=True), shares)
        terms.append(b.mul(b.emit(ops.GatherND(1), framed, index), b.cast(weight, images.dtype)))
    return functools.reduce(b.add, terms)


@LOWERINGS.register("DeformConv")
def deform_conv(b: Builder, node: SourceNode) -> Value:
    """Samples each tap of each window into a channel of its own, then mixes the channels."""
    x, weights, offsets, mask = node.input(0), node.input(1), node.input(2), node.optional(4)
    if weights.static_shape is None:
        raise Unsupported("the shape of the weights must be known when compiling")
    checks.check_rank(offsets, x.rank, "the offsets")
    op = ops.Conv(groups=node.get("group", 1), **window_attributes(node, x.shape[2:], weights.shape[2:]))
    groups = node.get("offset_group", 1)
    op.infer(x, weights)
    outputs, depth, *window = weights.static_shape
    channels, taps, rank = depth * op.groups, math.prod(window), len(window)
    require(groups > 0 and channels % groups == 0, f"{groups} offset groups do not divide {channels} channels")
    batch, images = b.size(x, 0), b.mul(size_of(b, x, 0), groups)
    sizes = sizes_of(b, offsets, 2)
    moves = move_axis(b, b.reshape(at_least_float32(b, offsets), [images, taps, rank, *sizes]), 2, rank + 2)
    points = b.add(moves, b.cast(_window_points(b, op, window, offsets), moves.dtype))
    data = b.reshape(x, [images, channels // groups, *sizes_of(b, x, 2)])
    samples = move_axis(b, _read_linearly(b, move_axis(b, data, 1, rank + 1), points), rank + 2, 1)
    if mask is not None:
        samples = b.mul(samples, b.reshape(mask, [images, 1, taps, *sizes]))
    mix = ops.Conv(layout="channels_first", strides=(1,) * rank, groups=op.groups)
    columns = b.reshape(samples, [batch, channels * taps, *sizes])
    bias = node.optional(3)
    return b.emit(mix, columns, b.reshape(weights, [outputs, depth * taps, *[1] * rank]), *([bias] if bias else []))


@LOWERINGS.register("Unique")
def unique(b: Builder, node: SourceNode) -> list[Value]:
    if node.get("axis") is None:
        x, axis = node.input() if node.input().rank == 1 else b.reshape(node.input(), [-1]), 0
    else:
        x, axis = node.input(), node.axis(0)
    return b.emit_all(ops.Unique(axis, node.get("sorted", 1)), x)


@LOWERINGS.register("Det")
def det(b: Builder, node: SourceNode) -> Value:
    return b.emit(ops.Det(), node.input())
