"""Pooling the regions of an image that boxes cover. Each step reads one sample in every bin of every box."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from irc.ir import Builder, DType, Node, Value, dims, ops
from irc.ir.compositions import pick
from irc.transforms.decompositions.registry import decomposition
from irc.transforms.decompositions.taps import Pixels, filter_taps, in_layout

_MAX_UNROLLED_SAMPLES = 2
"""Along one axis of a bin. R-CNNs take 2, and so need no loop."""
_WIDEST_BIN = 2**24
"""A float32 counter never gets past this. Only a box that is as good as infinite has such bins, and it gives 0."""

Region: TypeAlias = Node[ops.RoiAlign | ops.RoiPool]
Sampler: TypeAlias = Callable[[Sequence[Value]], Value]
"""From a sample's row and column within a bin, as float scalars, its value in all bins: `[boxes, h, w, channels]`."""


def _operands(b: Builder, node: Region, loops: bool) -> tuple[Value, list[Value], Value]:
    """The images, the scaled (top, left, bottom, right) of the boxes, and their images. The last are `[boxes, 1, 1]`.

    Where there may be no box, a loop gets a spare one, since runtimes handle an empty state badly.
    """
    x, boxes, images = node.operands
    x, boxes = (b.cast(value, DType.FLOAT32) if value.dtype == DType.FLOAT16 else value for value in (x, boxes))
    images = b.cast(images, DType.INT32)
    if loops and not dims.at_most(1, boxes.shape[0]):
        boxes, images = b.pad(boxes, [(0, 1), (0, 0)]), b.pad(images, [(0, 1)])
    scaled = b.mul(boxes, node.op.scale)
    return x, [b.unsqueeze(pick(b, scaled, 1, slot), [1, 2]) for slot in (1, 0, 3, 2)], b.unsqueeze(images, [1, 2])


def _finished(b: Builder, node: Region, crops: Value) -> Value:
    """Without the spare box, and in the node's layout and dtype."""
    boxes = node.operands[1]
    if crops.shape[0] != boxes.shape[0]:
        crops = b.slice(crops, 0, 0, b.size(boxes, 0))
    return b.cast(in_layout(b, node.op, crops), node.result.dtype)


def _bin_numbers(b: Builder, node: Region, axis: int, dtype: DType) -> Value:
    """0, 1, 2 and so on along the rows or the columns of `[boxes, h, w]`."""
    return b.const(np.arange(node.op.sizes[axis]).reshape((-1, 1) if axis == 0 else (-1,)), dtype)


def _all_below(b: Builder, indices: Sequence[Value | int], counts: Sequence[Value]) -> Value:
    rows, columns = (b.emit(ops.Less(), index, count) for index, count in zip(indices, counts, strict=True))
    return b.unsqueeze(b.emit(ops.And(), rows, columns), [3])


def _reduce_in_loop(
    b: Builder, combine: ops.Add | ops.Max, sample: Sampler, counts: Sequence[Value], shape: Sequence[int | Value],
    dtype: DType,
) -> Value:  # fmt: skip
    """Combines the samples of each bin, of which it has `counts` along each axis. A bin with none gives 0."""
    height, width = (b.emit(ops.ReduceMax((0, 1, 2)), count) for count in counts)

    def take(row: Value, column: Value, total: Value) -> list[Value]:
        total = b.where(_all_below(b, [row, column], counts), b.emit(combine, total, sample([row, column])), total)
        following = b.add(column, 1)
        stays = b.emit(ops.Less(), following, width)
        return [b.where(stays, row, b.add(row, 1)), b.where(stays, following, 0), total]

    start = b.const(0, height.dtype)
    neutral = b.expand(b.const(0 if isinstance(combine, ops.Add) else -math.inf, dtype), shape)
    *_, total = b.while_([start, start, neutral], lambda row, *_: b.emit(ops.Less(), row, height), take)
    return total if isinstance(combine, ops.Add) else b.where(_all_below(b, [0, 0], counts), total, 0)


def _crops_shape(b: Builder, node: Region, pixels: Pixels, images: Value) -> list[int | Value]:
    return [b.size(images, 0), *node.op.sizes, b.size(pixels.table, 1)]


def _sample_count(b: Builder, width: Value, samples: int) -> Value:
    if samples:
        return b.const([[[samples]]], width.dtype)
    is_usable = b.emit(ops.And(), b.emit(ops.Greater(), width, 0), b.emit(ops.Less(), width, _WIDEST_BIN))
    return b.where(is_usable, b.emit(ops.Ceil(), width), 0)


@decomposition(ops.RoiAlign)
def roi_align(node: Node[ops.RoiAlign], b: Builder) -> Value:
    """roi_align(x) = the mean, or the maximum, of weight * gather(pixels, index) over the samples of a bin"""
    op = node.op
    loops = not 0 < op.samples <= _MAX_UNROLLED_SAMPLES
    x, corners, images = _operands(b, node, loops)
    pixels, dtype = Pixels.of(b, op, x), corners[0].dtype
    corners = [b.sub(corner, 0.5) for corner in corners] if op.aligned else corners
    lengths = [b.sub(corners[axis + 2], corners[axis]) for axis in (0, 1)]
    lengths = lengths if op.aligned else [b.emit(ops.Max(), length, 1) for length in lengths]
    widths = [b.div(length, bins) for length, bins in zip(lengths, op.sizes, strict=True)]
    starts = [b.add(corners[axis], b.mul(_bin_numbers(b, node, axis, dtype), widths[axis])) for axis in (0, 1)]
    counts = [_sample_count(b, width, op.samples) for width in widths]
    divisors = [b.emit(ops.Max(), count, 1) for count in counts]
    combine = ops.Add() if op.mode == "avg" else ops.Max()

    def taps(axis: int, index: Value) -> list[tuple[Value, Value]]:
        size = b.cast(pixels.sizes[axis], dtype)
        position = b.add(starts[axis], b.div(b.mul(b.add(index, 0.5), widths[axis]), divisors[axis]))
        is_near = b.emit(ops.And(), b.emit(ops.GreaterEqual(), position, -1), b.emit(ops.LessEqual(), position, size))
        clamped = b.emit(ops.Min(), b.emit(ops.Max(), b.where(is_near, position, 0), 0), b.sub(size, 1))
        return [(spot, b.where(is_near, weight, 0)) for spot, weight in filter_taps(b, clamped, "linear")]

    def sample(indices: Sequence[Value]) -> Value:
        terms = pixels.weighted(b, images, [taps(axis, index) for axis, index in enumerate(indices)])
        return functools.reduce(functools.partial(b.emit, combine), terms)

    if loops:
        crops = _reduce_in_loop(b, combine, sample, counts, _crops_shape(b, node, pixels, images), x.dtype)
    else:
        grid = itertools.product([b.const(index, dtype) for index in range(op.samples)], repeat=2)
        crops = functools.reduce(functools.partial(b.emit, combine), map(sample, grid))
    if op.mode == "avg":
        crops = b.div(crops, b.unsqueeze(b.cast(b.mul(*divisors), x.dtype), [3]))
    return _finished(b, node, crops)


def _round_away_from_zero(b: Builder, x: Value) -> Value:
    size = b.emit(ops.Abs(), x)
    whole = b.emit(ops.Floor(), size)
    rounds_up = b.emit(ops.GreaterEqual(), b.sub(size, whole), 0.5)
    return b.mul(b.emit(ops.Sign(), x), b.add(whole, b.cast(rounds_up, x.dtype)))


@decomposition(ops.RoiPool)
def roi_pool(node: Node[ops.RoiPool], b: Builder) -> Value:
    """roi_pool(x) = the maximum of gather(pixels, index) over the pixels of a bin"""
    x, corners, images = _operands(b, node, loops=True)
    pixels = Pixels.of(b, node.op, x)
    corners = [b.cast(_round_away_from_zero(b, corner), DType.FLOAT32) for corner in corners]
    starts, counts = [], []
    for axis, bins in enumerate(node.op.sizes):
        first, numbers = corners[axis], _bin_numbers(b, node, axis, DType.FLOAT32)
        width = b.div(b.emit(ops.Max(), b.add(b.sub(corners[axis + 2], first), 1), 1), bins)
        start = b.add(b.emit(ops.Floor(), b.mul(numbers, width)), first)
        stop = b.add(b.emit(ops.Ceil(), b.mul(b.add(numbers, 1), width)), first)
        starts.append(b.emit(ops.Max(), start, 0))
        counts.append(b.sub(b.emit(ops.Min(), stop, b.cast(pixels.sizes[axis], DType.FLOAT32)), starts[-1]))

    def sample(indices: Sequence[Value]) -> Value:
        return pixels.at(b, images, [b.add(start, index) for start, index in zip(starts, indices, strict=True)])

    shape = _crops_shape(b, node, pixels, images)
    return _finished(b, node, _reduce_in_loop(b, ops.Max(), sample, counts, shape, x.dtype))
