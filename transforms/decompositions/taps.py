"""What the decompositions that sample an image share: positions, filter taps, and reading pixels."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import TypeAlias

import attrs

from irc.ir import Builder, DType, Value, ops
from irc.ir.sizes import axis_size, size_of

Tap: TypeAlias = tuple[Value, Value | None]
"""Whole-numbered float positions, and their weights unless those are all 1."""


def counting(b: Builder, count: Value, dtype: DType = DType.FLOAT32) -> Value:
    return b.cast(b.emit(ops.Range(), 0, count, 1), dtype)


def filter_taps(
    b: Builder, positions: Value, mode: str, coefficient: float = -0.75, shrink: float = 1
) -> list[tuple[Value, Value]]:
    def weight(distance: Value) -> Value:
        if mode == "linear":
            return b.emit(ops.Max(), b.sub(1, distance), 0)
        near = b.add(b.mul(b.sub(b.mul(distance, coefficient + 2), coefficient + 3), b.mul(distance, distance)), 1)
        short = b.sub(b.emit(ops.Min(), distance, 2), 2)
        far = b.mul(b.mul(b.sub(distance, 1), coefficient), b.mul(short, short))
        return b.where(b.emit(ops.LessEqual(), distance, 1), near, far)

    below = b.emit(ops.Floor(), positions)
    fraction, reach = b.sub(positions, below), math.ceil((1 if mode == "linear" else 2) / shrink)
    return [
        (b.add(below, offset), weight(b.mul(b.emit(ops.Abs(), b.sub(fraction, offset)), shrink)))
        for offset in range(1 - reach, reach + 1)
    ]


def is_inside(b: Builder, positions: Value, last: Value) -> Value:
    return b.emit(ops.And(), b.emit(ops.GreaterEqual(), positions, 0), b.emit(ops.LessEqual(), positions, last))


def clamped_index(b: Builder, positions: Value, last: Value) -> Value:
    return b.cast(b.emit(ops.Min(), b.emit(ops.Max(), positions, 0), last), DType.INT32)


def in_layout(b: Builder, op: ops.Spatial, x: Value) -> Value:
    return b.transpose(x, op.pack(0, range(1, x.rank - 1), x.rank - 1))


@attrs.frozen
class Pixels:
    """A batch of images as a table with a row of channels per pixel."""

    table: Value
    sizes: Sequence[Value]
    """Those of the spatial axes, as int32 scalars."""

    @classmethod
    def of(cls, b: Builder, op: ops.Spatial, x: Value) -> Pixels:
        axes, channels = op.spatial_axes(x.rank), op.channel_axis(x.rank)
        table = b.reshape(b.transpose(x, (0, *axes, channels)), [size_of(b, x, 0, *axes), b.size(x, channels)])
        return cls(table, [axis_size(b, x, axis, DType.INT32) for axis in axes])

    def at(self, b: Builder, images: Value, positions: Sequence[Value]) -> Value:
        """The pixels at whole-numbered float positions, or the nearest on the image. The channels come last."""
        row = b.cast(images, DType.INT32)
        for size, position in zip(self.sizes, positions, strict=True):
            last = b.sub(b.cast(size, position.dtype), 1)
            row = b.add(b.mul(row, size), clamped_index(b, position, last))
        return b.emit(ops.Gather(), self.table, row)

    def weighted(self, b: Builder, images: Value, taps: Sequence[Sequence[Tap]]) -> Iterator[Value]:
        """The terms of a separable filter, from the taps of each spatial axis."""
        for combination in itertools.product(*taps):
            term = self.at(b, images, [position for position, _ in combination])
            if weights := [weight for _, weight in combination if weight is not None]:
                factor = b.cast(functools.reduce(b.mul, weights), term.dtype)
                term = b.mul(term, b.unsqueeze(factor, [term.rank - 1]))
            yield term
