"""Convolution, pooling and block moves in their general form: any rank, layout and dtype."""

from __future__ import annotations

import functools
import math
import string
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from irc.ir import ops
from irc.runtime.reference.common import Array, activate, lowest, widen
from irc.runtime.reference.linear import matmul
from irc.runtime.reference.shape import pad
from irc.runtime.reference.summation import LONGEST_RUN, LONGEST_WINDOW, accurate_sum
from irc.runtime.registry import kernel

Ints: TypeAlias = tuple[int, ...]
Padding: TypeAlias = Sequence[Sequence[int]] | str


def to_channels_last(x: Array, layout: str) -> Array:
    return x if layout == "channels_last" else np.moveaxis(x, 1, -1)


def from_channels_last(x: Array, layout: str) -> Array:
    return x if layout == "channels_last" else np.moveaxis(x, -1, 1)


def window_first(weights: Array, layout: str) -> Array:
    return weights if layout == "channels_last" else weights.transpose(*range(2, weights.ndim), 1, 0)


def window_geometry(
    sizes: Ints, window: Ints, strides: Ints, dilations: Ints, pads: Padding, ceil_mode: bool = False
) -> list[tuple[int, int, int, int]]:
    """For each spatial axis: the count of windows, the padding before and after, and the overhang past that."""
    geometry = []
    for axis, (size, stride) in enumerate(zip(sizes, strides, strict=True)):
        reach = (window[axis] - 1) * dilations[axis] + 1
        if isinstance(pads, str):
            missing = max((-(-size // stride) - 1) * stride + reach - size, 0)
            before = missing // 2 if pads == "same_upper" else missing - missing // 2
            after = missing - before
        else:
            before, after = pads[axis]
        room = size + before + after - reach
        count = min(-(-room // stride) + 1, -(-(size + before) // stride)) if ceil_mode else room // stride + 1
        if count < 0:
            raise ValueError(f"a window of {reach} does not fit an axis of {size}")
        geometry.append((count, before, after, max((count - 1) * stride - room, 0)))
    return geometry


def check_pool_fits(sizes: Ints, window: Ints, strides: Ints, dilations: Ints) -> None:
    """Frameworks differ on a padded axis that is shorter than the window by less than a stride."""
    for size, extent, stride, dilation in zip(sizes, window, strides, dilations, strict=True):
        if 0 < size < (extent - 1) * dilation + 1 < size + stride:
            raise ValueError(f"the input is too small: a pooling window of {list(window)} does not fit {list(sizes)}")


def strided_windows(x: Array, counts: Sequence[int], window: Ints, strides: Ints, dilations: Ints) -> Array:
    """A `[batch, *counts, *window, channels]` view of padded channels-last data."""
    first, *spatial, last = x.strides
    hops = [step * factor for factors in (strides, dilations) for step, factor in zip(spatial, factors, strict=True)]
    sizes = (x.shape[0], *counts, *window, x.shape[-1])
    return np.lib.stride_tricks.as_strided(x, sizes, (first, *hops, last), writeable=False)


def padded_windows(
    x: Array, window: Ints, strides: Ints, dilations: Ints, pads: Padding, ceil_mode: bool = False, fill: Any = 0
) -> Array:
    geometry = window_geometry(x.shape[1:-1], window, strides, dilations, pads, ceil_mode)
    amounts = np.array([(0, 0), *((before, after + overhang) for _, before, after, overhang in geometry), (0, 0)])
    if amounts.any():
        x = pad(x, amounts, fill, mode="constant")
    return strided_windows(x, [count for count, *_ in geometry], window, strides, dilations)


def finish_convolution(result: Array, bias: Array | None, activation: str, dtype: np.dtype[Any], layout: str) -> Array:
    if bias is not None:
        result += bias
    return from_channels_last(activate(result, activation).astype(dtype, copy=False), layout)


def weigh_windows(windows: Array, filters: Array) -> Array:
    """A depthwise sum by `[*window, channels]` filters. `einsum` adds term by term, so large ones go by halves."""
    window = filters.shape[:-1]
    if math.prod(window) > LONGEST_WINDOW:
        axis = window.index(max(window)) - filters.ndim
        return np.add(*map(weigh_windows, np.array_split(windows, 2, axis), np.array_split(filters, 2, axis)))
    taps = string.ascii_uppercase[: len(window)]
    return np.einsum(f"...{taps}c,{taps}c->...c", windows, filters)


@kernel(ops.Conv)
def conv(
    x: Array, weights: Array, bias: Array | None = None, *,
    layout: str, strides: Ints, dilations: Ints, pads: Padding, groups: int, activation: str,
) -> Array:  # fmt: skip
    data, filters = widen(to_channels_last(x, layout)), widen(window_first(weights, layout))
    *window, depth, outputs = filters.shape
    if data.shape[-1] != depth * groups:
        raise ValueError(f"the weights need {depth * groups} input channels, got {data.shape[-1]}")
    windows = padded_windows(data, tuple(window), strides, dilations, pads)
    positions = windows.shape[: x.ndim - 1]
    if depth == 1 and outputs == groups:
        result = weigh_windows(windows, filters[..., 0, :])
    else:
        columns = np.moveaxis(windows.reshape(*windows.shape[:-1], groups, depth), -2, 0)
        inner = math.prod(window) * depth
        matrices = filters.reshape(inner, groups, outputs // groups).transpose(1, 0, 2)
        products = matmul(columns.reshape(groups, math.prod(positions), inner), np.ascontiguousarray(matrices))
        result = products.transpose(1, 0, 2).reshape(*positions, outputs)
    return finish_convolution(result, bias, activation, x.dtype, layout)


@kernel(ops.ConvTranspose)
def conv_transpose(
    x: Array, weights: Array, bias: Array | None = None, *,
    layout: str, strides: Ints, dilations: Ints, pads: Sequence[Sequence[int]], groups: int, activation: str,
    output_padding: Ints,
) -> Array:  # fmt: skip
    data, filters = widen(to_channels_last(x, layout)), widen(window_first(weights, layout))
    *window, depth, inputs = filters.shape
    batch, *sizes, channels = data.shape
    if channels != inputs:
        raise ValueError(f"the weights need {inputs} input channels, got {channels}")
    rows = data.reshape(batch * math.prod(sizes), groups, inputs // groups).transpose(1, 0, 2)
    matrices = filters.reshape(math.prod(window) * depth, groups, inputs // groups).transpose(1, 2, 0)
    products = np.moveaxis(matmul(rows, matrices).reshape(groups, batch, *sizes, *window, depth), 0, -2)
    spans = [(size - 1) * stride + 1 for size, stride in zip(sizes, strides, strict=True)]
    full = [span + (window[axis] - 1) * dilations[axis] + output_padding[axis] for axis, span in enumerate(spans)]
    canvas = np.zeros((batch, *full, groups, depth), data.dtype)
    for tap in np.ndindex(*window):
        starts = [offset * dilation for offset, dilation in zip(tap, dilations, strict=True)]
        reached = (slice(start, start + span, step) for start, span, step in zip(starts, spans, strides, strict=True))
        canvas[(slice(None), *reached)] += products[(..., *tap, slice(None), slice(None))]
    kept = (slice(before, size - after) for size, (before, after) in zip(full, pads, strict=True))
    result = canvas.reshape(batch, *full, groups * depth)[(slice(None), *kept)]
    return finish_convolution(result, bias, activation, x.dtype, layout)


def pool_windows(
    x: Array, window: Ints, strides: Ints, dilations: Ints, pads: Padding, ceil_mode: bool, fill: Any = 0
) -> Array:
    if not ceil_mode and not isinstance(pads, str):
        padded = tuple(size + sum(pair) for size, pair in zip(x.shape[1:-1], pads, strict=True))
        check_pool_fits(padded, window, strides, dilations)
    return padded_windows(x, window, strides, dilations, pads, ceil_mode, fill)


def reduce_windows(combine: np.ufunc, windows: Array, rank: int) -> Array:
    window = windows.shape[rank + 1 : -1]
    if math.prod(window) > math.prod(windows.shape[1 : rank + 1]):
        axes = tuple(range(rank + 1, 2 * rank + 1))
        return accurate_sum(windows, axes, keepdims=False) if combine is np.add else combine.reduce(windows, axes)
    if combine is np.add and math.prod(window) > LONGEST_RUN:
        # By halves, so that no sum has a long run of terms.
        halves = np.array_split(windows, 2, rank + 1 + window.index(max(window)))
        return np.add(*(reduce_windows(combine, half, rank) for half in halves))
    # Many small windows: a pass per tap is much faster than NumPy's reduction over short axes.
    first, *rest = (windows[(..., *tap, slice(None))] for tap in np.ndindex(*window))
    result = first.copy()
    for tap in rest:
        combine(result, tap, out=result)
    return result


@kernel(ops.MaxPool)
def max_pool(
    x: Array, *, layout: str, strides: Ints, dilations: Ints, pads: Padding, window: Ints, ceil_mode: bool
) -> Array:
    windows = pool_windows(to_channels_last(x, layout), window, strides, dilations, pads, ceil_mode, lowest(x.dtype))
    return from_channels_last(reduce_windows(np.maximum, windows, len(window)), layout)


@kernel(ops.AvgPool)
def avg_pool(
    x: Array, *,
    layout: str, strides: Ints, dilations: Ints, pads: Padding, window: Ints, ceil_mode: bool, count_pads: bool,
) -> Array:  # fmt: skip
    data = widen(to_channels_last(x, layout))
    totals = reduce_windows(np.add, pool_windows(data, window, strides, dilations, pads, ceil_mode), len(window))
    totals /= window_counts(data.shape[1:-1], window, strides, dilations, pads, ceil_mode, count_pads)
    return from_channels_last(totals.astype(x.dtype, copy=False), layout)


@functools.lru_cache(64)
def window_counts(
    sizes: Ints, window: Ints, strides: Ints, dilations: Ints, pads: Padding, ceil_mode: bool, count_pads: bool
) -> Array:
    """How many elements each window averages: one number if all agree, and otherwise `[*positions, 1]`."""
    geometry, counted = window_geometry(sizes, window, strides, dilations, pads, ceil_mode), []
    for axis, (count, before, after, _) in enumerate(geometry):
        taps = np.add.outer(np.arange(count) * strides[axis], np.arange(window[axis]) * dilations[axis]) - before
        start, stop = (-before, sizes[axis] + after) if count_pads else (0, sizes[axis])
        counted.append(((taps >= start) & (taps < stop)).sum(1))
    counts = functools.reduce(np.multiply.outer, counted).astype(np.float32)
    return np.asarray(counts.max()) if counts.size and counts.min() == counts.max() else counts[..., None]


@kernel(ops.DepthToSpace)
def depth_to_space(x: Array, *, layout: str, block: int) -> Array:
    data = to_channels_last(x, layout)
    batch, height, width, channels = data.shape
    depth = channels // block**2
    spread = data.reshape(batch, height, width, block, block, depth).swapaxes(2, 3)
    return from_channels_last(spread.reshape(batch, height * block, width * block, depth), layout)


@kernel(ops.SpaceToDepth)
def space_to_depth(x: Array, *, layout: str, block: int) -> Array:
    data = to_channels_last(x, layout)
    batch, height, width, channels = data.shape
    tiles = data.reshape(batch, height // block, block, width // block, block, channels).swapaxes(2, 3)
    return from_channels_last(tiles.reshape(*tiles.shape[:3], channels * block**2), layout)


@kernel(ops.SpaceToBatch)
def space_to_batch(x: Array, *, block: Ints) -> Array:
    count, rest = len(block), x.shape[1 + len(block) :]
    sizes = [size // step for size, step in zip(x.shape[1:], block, strict=False)]
    tiles = x.reshape(x.shape[0], *(n for pair in zip(sizes, block, strict=True) for n in pair), *rest)
    phases = np.moveaxis(tiles, range(2, 2 * count + 1, 2), range(count))
    return phases.reshape(x.shape[0] * math.prod(block), *sizes, *rest)


@kernel(ops.BatchToSpace)
def batch_to_space(x: Array, *, block: Ints) -> Array:
    count, batch = len(block), x.shape[0] // math.prod(block)
    tiles = np.moveaxis(x.reshape(*block, batch, *x.shape[1:]), range(count), range(2, 2 * count + 1, 2))
    sizes = [size * step for size, step in zip(x.shape[1:], block, strict=False)]
    return tiles.reshape(batch, *sizes, *x.shape[1 + count :])
