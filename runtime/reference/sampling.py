"""Resizing and grid sampling."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Iterator
from typing import Any

import numpy as np

from irc.ir import ops
from irc.runtime.reference.common import Array, along, widen
from irc.runtime.reference.spatial import from_channels_last, to_channels_last
from irc.runtime.registry import kernel

TIE_SLACK = {"onnx": 1e-6, "tensorflow": 0.0}
"""How near a half a position must lie to count as a tie."""


def source_positions(size: int, count: int, scale: Any, coordinates: str, convention: str) -> Array:
    """Where each result element of a resize lies in the operand. The order of the float32 steps breaks ties."""
    index, single = np.arange(count, dtype=np.float32), np.float32
    if count == 1 and coordinates in ("align_corners", "pytorch_half_pixel"):
        return index
    if coordinates == "align_corners":
        last, gaps = single(size - 1), single(count - 1)
        return index * (last / gaps) if convention == "tensorflow" else index * last / gaps
    half = single(0 if coordinates == "asymmetric" else 0.5)
    scaled = (index + half) * (single(size) / single(count)) if convention == "tensorflow" else (index + half) / scale
    if coordinates == "half_pixel_symmetric":
        scaled += single((size - count / float(scale)) / 2)
    return scaled - half


def span_positions(start: Array, stop: Array, size: int, count: int) -> Array:
    """On a new last axis, `count` even steps between two fractions of the way from the first element to the last."""
    last = start.dtype.type(size - 1)
    if count == 1:
        return ((start + stop) * last / start.dtype.type(2))[..., None]
    step = (stop - start) * last / start.dtype.type(count - 1)
    return (start * last)[..., None] + np.arange(count, dtype=start.dtype) * step[..., None]


def nearest_indices(positions: Array, size: int, rounding: str, slack: float = 0) -> Array:
    shift = {"round_prefer_floor": -0.5 - slack, "round_prefer_ceil": 0.5 + slack}.get(rounding, 0)
    pick = np.ceil if rounding in ("ceil", "round_prefer_floor") else np.floor
    return pick(positions.astype(np.float64) + shift).astype(np.int64).clip(0, size - 1)


def filter_taps(positions: Array, mode: str, coefficient: float = -0.75, shrink: float = 1) -> tuple[Array, Array]:
    """The indices and weights, stacked on a new first axis, of a linear or cubic filter widened by `1 / shrink`."""
    reach = math.ceil((1 if mode == "linear" else 2) / shrink)
    below = np.floor(positions)
    offsets = np.arange(1 - reach, reach + 1).reshape(-1, *(1,) * positions.ndim)
    distance = np.abs(offsets.astype(positions.dtype) - (positions - below)) * shrink
    if mode == "linear":
        weights = np.maximum(1 - distance, 0)
    else:
        near = ((coefficient + 2) * distance - (coefficient + 3)) * distance * distance + 1
        far = coefficient * (distance - 1) * np.square(np.minimum(distance, 2) - 2)
        weights = np.where(distance <= 1, near, far)
    return below.astype(np.int64) + offsets, weights


def resize_taps(
    positions: Array, size: int, scale: Any, *,
    mode: str, cubic_coefficient: float, exclude_outside: bool, antialias: bool, convention: str,
) -> tuple[Array, Array]:  # fmt: skip
    """Indices within the axis and their weights, each `[taps, len(positions)]`."""
    exact = positions.astype(np.float64)
    if mode == "cubic" and convention == "tensorflow" and not antialias:
        exact = np.rint(exact * 1024) / 1024
    indices, weights = filter_taps(exact, mode, cubic_coefficient, min(float(scale), 1) if antialias else 1)
    if exclude_outside:
        weights *= (indices >= 0) & (indices < size)
    total = weights.sum(0)
    return indices.clip(0, size - 1), weights / np.where(total == 0, 1, total)


def blend(x: Array, axis: int, indices: Array, weights: Array) -> Array:
    columns = weights.astype(x.dtype).reshape(*weights.shape, *(1,) * (x.ndim - 1 - axis))
    result = x.take(indices[0], axis)
    result *= columns[0]
    term = np.empty_like(result)
    for picks, column in zip(indices[1:], columns[1:], strict=True):
        result += np.multiply(x.take(picks, axis, term, "clip"), column, out=term)
    return result


@kernel(ops.Resize)
def resize(
    x: Array, sizes: Array, scales: Array | None = None, roi: Array | None = None, *,
    axes: tuple[int, ...], mode: str, coordinates: str, rounding: str, cubic_coefficient: float,
    exclude_outside: bool, antialias: bool, fill: float, convention: str, sized_by_scales: bool,
) -> Array:  # fmt: skip
    counts = dict(zip(axes, sizes.tolist(), strict=True))
    shape = [counts.get(axis, size) for axis, size in enumerate(x.shape)]
    if min(shape, default=1) <= 0:
        return np.empty(shape, x.dtype)
    if not x.size:
        raise ValueError(f"cannot resize an empty tensor to {shape}")
    rounds = mode != "nearest" and x.dtype.kind != "f"
    result = x if mode == "nearest" else x.astype(np.result_type(x.dtype, np.float32), copy=False)
    outside = {}
    # Gathering along an inner axis is the slow step, so it runs where the data is smallest.
    for axis in sorted(axes, key=lambda axis: -axis if counts[axis] > x.shape[axis] else axis - 2 * x.ndim):
        size, count, slot = x.shape[axis], counts[axis], axes.index(axis)
        scale = np.float32(count) / np.float32(size) if scales is None else scales[slot]
        if roi is not None:
            positions = span_positions(roi[:1, slot], roi[1:, slot], size, count)[0]
            outside[axis] = (positions < 0) | (positions > size - 1)
        elif count == size and scale == 1:
            continue
        else:
            positions = source_positions(size, count, scale, coordinates, convention)
        if mode == "nearest":
            result = result.take(nearest_indices(positions, size, rounding, TIE_SLACK[convention]), axis)
        else:
            taps = resize_taps(
                positions, size, scale, mode=mode, cubic_coefficient=cubic_coefficient,
                exclude_outside=exclude_outside, antialias=antialias, convention=convention,
            )  # fmt: skip
            result = blend(result, axis, *taps)
    for axis, missed in outside.items():
        result[along(axis, missed)] = fill
    if rounds:
        result = np.rint(result).clip(np.iinfo(x.dtype).min, np.iinfo(x.dtype).max)
    return result.astype(x.dtype, copy=False)


def weighted_pixels(data: Array, images: Array, taps: list[tuple[Array, Array]]) -> Iterator[Array]:
    """Each term of a separable filter on channels-last data, given indices and weights for each spatial axis."""
    for combination in itertools.product(*(zip(*axis_taps, strict=True) for axis_taps in taps)):
        indices, weights = zip(*combination, strict=True)
        term = data[(images, *indices)]
        term *= functools.reduce(np.multiply, weights)[..., None]
        yield term


def grid_taps(unit: Array, size: int, mode: str, padding: str, align_corners: bool) -> tuple[Array, Array]:
    positions = (unit + 1) / 2 * (size - 1) if align_corners else ((unit + 1) * size - 1) / 2
    if mode == "nearest":
        indices, weights = np.rint(positions).astype(np.int64)[None], np.ones_like(positions)[None]
    else:
        indices, weights = filter_taps(positions, mode)
    if padding == "zeros":
        weights *= (indices >= 0) & (indices < size)
    elif padding == "reflection":
        period = max(2 * size - 2, 1) if align_corners else 2 * size
        indices %= period
        indices = np.minimum(indices, period - indices - (not align_corners))
    return indices.clip(0, size - 1), weights


@kernel(ops.GridSample)
def grid_sample(x: Array, grid: Array, *, layout: str, mode: str, padding: str, align_corners: bool) -> Array:
    data = np.ascontiguousarray(widen(to_channels_last(x, layout)))
    units = np.moveaxis(widen(grid), -1, 0)[::-1]
    taps = [
        grid_taps(unit, size, mode, padding, align_corners) for unit, size in zip(units, data.shape[1:-1], strict=True)
    ]
    images = np.arange(len(data)).reshape(-1, *(1,) * len(taps))
    result = functools.reduce(operator.iadd, weighted_pixels(data, images, taps))
    return from_channels_last(result.astype(x.dtype, copy=False), layout)
