"""Resizing and sampling as gathers and weighted sums. Where sizes are static, the indices and weights fold."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

from irc.ir import Builder, DType, Node, Value, ops
from irc.ir.compositions import pick
from irc.ir.sizes import axis_size
from irc.runtime.folding import known_array
from irc.runtime.reference.sampling import TIE_SLACK
from irc.transforms.decompositions.registry import decomposition
from irc.transforms.decompositions.taps import Pixels, Tap, clamped_index, counting, filter_taps, in_layout, is_inside


def _span_positions(b: Builder, start: Value, stop: Value, last: Value, count: Value) -> Value:
    """On a new last axis, `count` even steps between two fractions of `last`; their middle if `count` is 1."""
    start, stop = (b.unsqueeze(end, [end.rank]) for end in (start, stop))
    gaps = b.cast(b.sub(count, 1), last.dtype)
    step = b.div(b.mul(b.sub(stop, start), last), b.emit(ops.Max(), gaps, 1))
    first = b.where(b.emit(ops.Equal(), gaps, 0), b.mul(b.add(start, stop), 0.5), start)
    return b.add(b.mul(first, last), b.mul(counting(b, count, last.dtype), step))


def _source_positions(b: Builder, op: ops.Resize, size: Value, count: Value, scale: Value) -> Value:
    index, length = counting(b, count), b.cast(count, DType.FLOAT32)
    if op.coordinates == "align_corners":
        last, gaps = b.sub(size, 1), b.emit(ops.Max(), b.sub(length, 1), 1)
        return b.mul(index, b.div(last, gaps)) if op.convention == "tensorflow" else b.div(b.mul(index, last), gaps)
    half = 0 if op.coordinates == "asymmetric" else 0.5
    centres = b.add(index, half)
    scaled = b.mul(centres, b.div(size, length)) if op.convention == "tensorflow" else b.div(centres, scale)
    if op.coordinates == "half_pixel_symmetric":
        scaled = b.add(scaled, b.mul(b.sub(size, b.div(length, scale)), 0.5))
    positions = b.sub(scaled, half)
    return b.where(b.emit(ops.Equal(), count, 1), 0, positions) if op.coordinates == "pytorch_half_pixel" else positions


def _nearest(b: Builder, positions: Value, rounding: str, slack: float = 0) -> Value:
    if rounding in ("floor", "ceil"):
        return b.emit(ops.Floor() if rounding == "floor" else ops.Ceil(), positions)
    below = b.emit(ops.Floor(), positions)
    test, half = (ops.Greater(), 0.5 + slack) if rounding == "round_prefer_floor" else (ops.GreaterEqual(), 0.5 - slack)
    return b.add(below, b.cast(b.emit(test, b.sub(positions, below), half), below.dtype))


def _interpolate(b: Builder, op: ops.Resize, x: Value, axis: int, positions: Value, shrink: float) -> Value:
    last = b.sub(axis_size(b, x, axis), 1)
    if op.mode == "nearest":
        spots = _nearest(b, positions, op.rounding, TIE_SLACK[op.convention])
        return b.emit(ops.Gather(axis), x, clamped_index(b, spots, last))
    if op.mode == "cubic" and op.convention == "tensorflow" and not op.antialias:
        positions = b.div(b.emit(ops.Round(), b.mul(positions, 1024)), 1024)
    taps = filter_taps(b, positions, op.mode, op.cubic_coefficient, shrink)
    if op.exclude_outside:
        taps = [(spot, b.where(is_inside(b, spot, last), weight, 0)) for spot, weight in taps]
    if op.exclude_outside or shrink < 1:
        total = functools.reduce(b.add, [weight for _, weight in taps])
        taps = [(spot, b.div(weight, total)) for spot, weight in taps]
    terms = [
        b.mul(
            b.emit(ops.Gather(axis), x, clamped_index(b, spot, last)),
            b.unsqueeze(b.cast(weight, x.dtype), range(1, x.rank - axis)),
        )
        for spot, weight in taps
    ]
    return functools.reduce(b.add, terms)


def _static_scales(node: Node[ops.Resize]) -> list[float] | None:
    x, _, *scales = node.operands
    if scales:
        array = known_array(scales[0])
        return None if array is None else list(array)
    pairs = [(node.result.shape[axis], x.shape[axis]) for axis in node.op.axes]
    ratios = [
        count / size for count, size in pairs if isinstance(count, int) and isinstance(size, int) and count * size
    ]
    return ratios if len(ratios) == len(pairs) else None


@decomposition(ops.Resize)
def resize(node: Node[ops.Resize], b: Builder) -> Value | None:
    """resize(x) = sum(weight * gather(x, index)) over the filter's taps, axis by axis"""
    op, (x, sizes, *extras) = node.op, node.operands
    shrinks = _static_scales(node) if op.antialias else [1.0] * len(op.axes)
    if shrinks is None:
        return None  # the count of taps depends on the scale
    rounds = op.mode != "nearest" and x.dtype.is_integer
    result = b.cast(x, DType.of(np.result_type(x.dtype.numpy, np.float32))) if rounds else x
    for slot, axis in enumerate(op.axes):
        size, count = axis_size(b, x, axis), pick(b, sizes, 0, slot)
        if op.coordinates == "crop":
            ends, last = pick(b, extras[1], 1, slot), b.sub(size, 1)
            positions = _span_positions(b, pick(b, ends, 0, 0), pick(b, ends, 0, 1), last, count)
        else:
            scale = pick(b, extras[0], 0, slot) if extras else b.div(b.cast(count, DType.FLOAT32), size)
            positions = _source_positions(b, op, size, count, scale)
        result = _interpolate(b, op, result, axis, positions, min(float(shrinks[slot]), 1))
        if op.coordinates == "crop":
            result = b.where(b.unsqueeze(is_inside(b, positions, last), range(1, x.rank - axis)), result, op.fill)
    if rounds:
        limits = np.iinfo(x.dtype.numpy)
        result = b.emit(ops.Clip(limits.min, limits.max), b.emit(ops.Round(), result))
    return b.cast(result, x.dtype)


def _sample(b: Builder, op: ops.Spatial, x: Value, images: Value, taps: Sequence[Sequence[Tap]]) -> Value:
    return functools.reduce(b.add, Pixels.of(b, op, x).weighted(b, images, taps))


@decomposition(ops.CropAndResize)
def crop_and_resize(node: Node[ops.CropAndResize], b: Builder) -> Value:
    """crop_and_resize(x) = where(inside, sum(weight * gather(pixels, index)), fill)"""
    op, (x, boxes, images, sizes) = node.op, node.operands
    taps: list[Sequence[Tap]] = []
    inside = []
    for slot, axis in enumerate(op.spatial_axes(4)):
        last = b.sub(axis_size(b, x, axis, boxes.dtype), 1)
        ends = pick(b, boxes, 1, slot), pick(b, boxes, 1, slot + 2)
        positions = b.unsqueeze(_span_positions(b, *ends, last, pick(b, sizes, 0, slot)), [2 - slot])
        inside.append(is_inside(b, positions, last))
        if op.mode == "nearest":
            taps.append([(_nearest(b, positions, "round_prefer_ceil"), None)])
        else:
            taps.append(filter_taps(b, positions, "linear"))
    crops = _sample(b, op, x, b.unsqueeze(images, (1, 2)), taps)
    return in_layout(b, op, b.where(b.unsqueeze(b.emit(ops.And(), *inside), [3]), crops, op.fill))


def _grid_taps(b: Builder, op: ops.GridSample, unit: Value, size: Value) -> Sequence[Tap]:
    last, shifted = b.sub(size, 1), b.mul(b.add(unit, 1), 0.5)
    positions = b.mul(shifted, last) if op.align_corners else b.sub(b.mul(shifted, size), 0.5)
    taps: Sequence[Tap]
    taps = [(b.emit(ops.Round(), positions), None)] if op.mode == "nearest" else filter_taps(b, positions, op.mode)
    if op.padding == "zeros":
        return [(spot, b.where(is_inside(b, spot, last), weight or b.const(1, unit.dtype), 0)) for spot, weight in taps]
    if op.padding == "reflection":
        period = b.emit(ops.Max(), b.mul(last, 2), 1) if op.align_corners else b.mul(size, 2)
        turn = period if op.align_corners else b.sub(period, 1)
        wrapped = [(b.emit(ops.Mod(), spot, period), weight) for spot, weight in taps]
        return [(b.emit(ops.Min(), spot, b.sub(turn, spot)), weight) for spot, weight in wrapped]
    return taps


@decomposition(ops.GridSample)
def grid_sample(node: Node[ops.GridSample], b: Builder) -> Value:
    """grid_sample(x, grid) = sum(weight * gather(pixels, index))"""
    op, (x, grid) = node.op, node.operands
    taps = [
        _grid_taps(b, op, pick(b, grid, grid.rank - 1, x.rank - 3 - slot), axis_size(b, x, axis, grid.dtype))
        for slot, axis in enumerate(op.spatial_axes(x.rank))
    ]
    images = b.unsqueeze(counting(b, pick(b, b.shape(x), 0, 0), DType.INT32), range(1, x.rank - 1))
    return in_layout(b, op, _sample(b, op, x, images, taps))
