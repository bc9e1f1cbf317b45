"""Deformable convolution, whose taps move by offsets that the model computes."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

import numpy as np

from irc.frontends.lowering import Unsupported
from irc.frontends.onnx.lowering import LOWERINGS, SourceNode
from irc.frontends.onnx.ops.common import at_least_float32
from irc.frontends.onnx.ops.windows import window_attributes
from irc.ir import Builder, DType, Value, checks, ops
from irc.ir.checks import require
from irc.ir.compositions import clamp, move_axis
from irc.ir.sizes import positions, size_of, sizes_of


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
