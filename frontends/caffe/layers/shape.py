"""Layers that move elements without computing."""

from __future__ import annotations

import itertools
from typing import Any

from irc.frontends.caffe.lowering import LOWERINGS, Layer
from irc.frontends.lowering import normalise_axis
from irc.ir import Builder, DType, Value, dims, ops
from irc.ir.checks import require
from irc.ir.compositions import merge_axes
from irc.ir.sizes import size_of, sizes_of


def _axis(p: Any, legacy_field: str, rank: int) -> int:
    if p.HasField(legacy_field):
        require(not p.HasField("axis"), f"axis and {legacy_field} exclude each other")
        return normalise_axis(getattr(p, legacy_field), rank)
    return normalise_axis(p.axis, rank)


def _divide(b: Builder, x: Value, axis: int, parts: int) -> int | Value:
    divides = parts > 0 and dims.equal(x.shape[axis] % parts, 0) is not False
    require(divides, f"axis {axis} of {x.type} does not divide into {parts} parts")
    size = b.size(x, axis)
    return size // parts if isinstance(size, int) else b.emit(ops.FloorDiv(), size, parts)


@LOWERINGS.register("Split")
def split(b: Builder, layer: Layer, x: Value) -> list[Value]:
    return [x] * len(layer.spec.top)


@LOWERINGS.register("Concat")
def concat(b: Builder, layer: Layer, first: Value, *rest: Value) -> Value:
    return b.concat([first, *rest], _axis(layer.spec.concat_param, "concat_dim", first.rank))


@LOWERINGS.register("Slice")
def slice_(b: Builder, layer: Layer, x: Value) -> list[Value]:
    p, parts = layer.spec.slice_param, len(layer.spec.top)
    axis = _axis(p, "slice_dim", x.rank)
    if not p.slice_point:
        return b.emit_all(ops.Split(axis), x, b.sizes([_divide(b, x, axis, parts)] * parts))
    size, last = b.size(x, axis), p.slice_point[-1]
    lengths = [stop - start for start, stop in itertools.pairwise([0, *p.slice_point])]
    remainder = size - last if isinstance(size, int) else b.sub(size, last)
    return b.emit_all(ops.Split(axis), x, b.sizes([*lengths, remainder]))


@LOWERINGS.register("Flatten")
def flatten(b: Builder, layer: Layer, x: Value) -> Value:
    p = layer.spec.flatten_param
    first, last = normalise_axis(p.axis, x.rank), normalise_axis(p.end_axis, x.rank)
    require(first <= last, "end_axis lies before axis")
    return merge_axes(b, x, first, last + 1)


@LOWERINGS.register("Reshape")
def reshape(b: Builder, layer: Layer, x: Value) -> Value:
    p = layer.spec.reshape_param
    start = normalise_axis(p.axis, x.rank + 1)
    stop = x.rank if p.num_axes == -1 else start + p.num_axes
    require(start <= stop <= x.rank, f"num_axes of {p.num_axes} does not fit {x.type}")
    new = [size or b.size(x, normalise_axis(axis, x.rank)) for axis, size in enumerate(p.shape.dim, start)]
    return b.reshape(x, [*sizes_of(b, x, 0, start), *new, *sizes_of(b, x, stop)])


@LOWERINGS.register("Permute")
def permute(b: Builder, layer: Layer, x: Value) -> Value:
    order = list(layer.spec.permute_param.order)
    return b.transpose(x, order + [axis for axis in range(x.rank) if axis not in order])


@LOWERINGS.register("ShuffleChannel")
def shuffle_channel(b: Builder, layer: Layer, x: Value) -> Value:
    groups = layer.spec.shuffle_channel_param.group
    depth = _divide(b, x, normalise_axis(1, x.rank), groups)
    grouped = b.reshape(x, [b.size(x, 0), groups, depth, size_of(b, x, *range(2, x.rank))])
    return b.reshape(b.transpose(grouped, (0, 2, 1, 3)), sizes_of(b, x))


@LOWERINGS.register("Tile")
def tile(b: Builder, layer: Layer, x: Value) -> Value:
    p = layer.spec.tile_param
    tiled = normalise_axis(p.axis, x.rank)
    require(p.tiles > 0, "tiles must be positive")
    return b.emit(ops.Tile(), x, b.sizes([p.tiles if axis == tiled else 1 for axis in range(x.rank)]))


@LOWERINGS.register("Crop")
def crop(b: Builder, layer: Layer, x: Value, like: Value) -> Value:
    p = layer.spec.crop_param
    require(like.rank == x.rank, "the bottoms must have equally many axes")
    axes = tuple(range(normalise_axis(p.axis, x.rank), x.rank))
    require(len(p.offset) in (0, 1, len(axes)), f"offset must be given once, or once for each of {len(axes)} axes")
    starts = ((list(p.offset) or [0]) * len(axes))[: len(axes)]
    stops = []
    for axis, start in zip(axes, starts, strict=True):
        fits = dims.at_most(like.shape[axis] + start, x.shape[axis]) is not False
        require(fits, f"cannot crop {x.type} to {like.type} at offset {start}")
        size = b.size(like, axis)
        stops.append(size + start if isinstance(size, int) else b.add(size, start))
    return b.emit(ops.Slice(axes, (1,) * len(axes)), x, b.sizes(starts), b.sizes(stops))


@LOWERINGS.register("BatchReindex")
def batch_reindex(b: Builder, layer: Layer, x: Value, indices: Value) -> Value:
    require(indices.rank == 1, f"the indices must be a vector, got {indices.type}")
    return b.emit(ops.Gather(), x, b.cast(indices, DType.INT64))


@LOWERINGS.register("Filter")
def filter_(b: Builder, layer: Layer, first: Value, second: Value, *rest: Value) -> list[Value]:
    bottoms = [first, second, *rest]
    selector = bottoms.pop()
    kept = b.squeeze(b.emit(ops.NonZero(), b.squeeze(selector, range(1, selector.rank))), [1])
    return [b.emit(ops.Gather(), x, kept) for x in bottoms]
