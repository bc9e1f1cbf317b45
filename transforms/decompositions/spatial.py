"""Convolutions and pools in plainer ones, and block moves as transposes. The mildest rules come first."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from irc.ir import Builder, DType, Node, Op, Value, ops
from irc.ir.compositions import flipped
from irc.ir.sizes import size_of
from irc.transforms.decompositions.registry import decomposition
from irc.transforms.match import is_rectified

Amounts = Sequence[Sequence[int | Value]]


def reaches(node: Node[ops.Conv | ops.ConvTranspose | ops.Pool]) -> list[int] | None:
    """How far the dilated window spans on each spatial axis, if that is static."""
    op = node.op
    window = op.window if isinstance(op, ops.Pool) else op.unpack_weights(node.operands[1])[0]
    spans = [(size - 1) * step + 1 for size, step in zip(window, op.dilations, strict=True) if isinstance(size, int)]
    return spans if len(spans) == len(window) else None


def _without_pads(op: ops.Windowed, **changes: Any) -> Op:
    return op.replace(pads=((0, 0),) * len(op.strides), **changes)


def _padded(b: Builder, op: ops.Spatial, x: Value, amounts: Amounts, fill: float = 0) -> Value:
    return b.pad(x, op.pack((0, 0), amounts, (0, 0)), fill or None)


def _amounts(b: Builder, op: ops.Windowed, x: Value, spans: Sequence[int]) -> Amounts:
    if not isinstance(op.pads, str):
        return op.pads
    amounts = []
    for axis, span, stride in zip(op.spatial_axes(x.rank), spans, op.strides, strict=True):
        spare = b.emit(ops.Mod(), b.add(size_of(b, x, axis), stride - 1), stride)
        total = b.emit(ops.Max(), b.sub(span - 1, spare), 0)
        small, large = (b.emit(ops.FloorDiv(), amount, 2) for amount in (total, b.add(total, 1)))
        amounts.append((small, large) if op.pads == "same_upper" else (large, small))
    return amounts


def _cropped(b: Builder, op: ops.Spatial, x: Value, amounts: Sequence[Sequence[int]]) -> Value:
    for axis, (before, after) in zip(op.spatial_axes(x.rank), amounts, strict=True):
        if before or after:
            x = b.slice(x, axis, before, -after or ops.END)
    return x


def _taps(b: Builder, x: Value, axis: int, span: int, dilation: int, stride: int) -> list[Value]:
    """For each position in a window, the elements that it meets along one axis."""
    return [b.slice(x, axis, start, start + 1 - span or ops.END, stride) for start in range(0, span, dilation)]


@decomposition(ops.Conv, ops.ConvTranspose, ops.Pool)
def add_height(node: Node[ops.Windowed], b: Builder) -> Value | None:
    """window_1d(x) = squeeze(window_2d(unsqueeze(x)))"""
    op, (x, *rest) = node.op, node.operands
    if x.rank != 3:
        return None
    neutral = {"strides": 1, "dilations": 1, "window": 1, "output_padding": 0, "pads": (0, 0)}
    longer = {
        name: (neutral[name], *value)
        for name, value in op.attributes().items()
        if name in neutral and not isinstance(value, str)
    }
    height = op.spatial_axes(4)[:1]
    if rest:
        rest[0] = b.unsqueeze(rest[0], [0 if op.layout == "channels_last" else 2])
    return b.squeeze(b.emit(op.replace(**longer), b.unsqueeze(x, height), *rest), height)


@decomposition(ops.Pool)
def pad_for_ceil_mode(node: Node[ops.Pool], b: Builder) -> Value | None:
    """pool(x, ceil_mode=true) = pool(x), with padding that does not count under the overhang"""
    op, (x,) = node.op.replace(ceil_mode=False), node.operands
    if not node.op.ceil_mode or (spans := reaches(node)) is None:
        return None
    if isinstance(op.pads, str):
        return b.emit(op, x)
    pads = []
    for axis, span, stride, (before, after) in zip(op.spatial_axes(x.rank), spans, op.strides, op.pads, strict=True):
        needed = (node.result.shape[axis] - 1) * stride + span - x.shape[axis] - before
        pads.append((before, max(needed, 0) if isinstance(needed, int) else min(after + stride - 1, span - 1)))
    if isinstance(op, ops.AvgPool) and op.count_pads:
        counted = [(before, min(end, after)) for (before, end), (_, after) in zip(pads, op.pads, strict=True)]
        pads = [(0, end - after) for (_, end), (_, after) in zip(pads, counted, strict=True)]
        x, op = _padded(b, op, x, counted), op.replace(count_pads=False)
    return b.emit(op.replace(pads=tuple(pads)), x)


def _losing_value(x: Value) -> float:
    """A number that no element of `x` is below. Zero is preferred: runtimes pad with it faster."""
    if is_rectified(x):
        return 0
    return -math.inf if x.dtype.is_float else np.iinfo(x.dtype.numpy).min


@decomposition(ops.Conv, ops.Pool)
def pad_explicitly(node: Node[ops.Conv | ops.Pool], b: Builder) -> Value | None:
    """window(x, pads=p) = window(pad(x, p)). An average that ignores `p` is divided by that of a padded mask."""
    op, (x, *rest) = node.op, node.operands
    if not op.is_padded or (isinstance(op, ops.Pool) and op.ceil_mode) or (spans := reaches(node)) is None:
        return None
    amounts, fill = _amounts(b, op, x, spans), _losing_value(x) if isinstance(op, ops.MaxPool) else 0
    result = b.emit(_without_pads(op), _padded(b, op, x, amounts, fill), *rest)
    if isinstance(op, ops.AvgPool) and not op.count_pads:
        sizes: Sequence[int | Value] = [b.size(x, axis) for axis in op.spatial_axes(x.rank)]
        mask = b.expand(b.const(1, x.dtype), op.pack(1, sizes, 1))
        return b.div(result, b.emit(_without_pads(op), _padded(b, op, mask, amounts)))
    return result


@decomposition(ops.Pool)
def pool_by_slices(node: Node[ops.Pool], b: Builder) -> Value | None:
    """pool(x) = the maximum or mean of strided slices, axis by axis"""
    op, (x,) = node.op, node.operands
    if op.is_padded or op.ceil_mode or (spans := reaches(node)) is None:
        return None
    combine = functools.partial(b.emit, ops.Max() if isinstance(op, ops.MaxPool) else ops.Add())
    x = b.cast(x, DType.FLOAT32) if x.dtype == DType.FLOAT16 else x
    for geometry in zip(op.spatial_axes(x.rank), spans, op.dilations, op.strides, strict=True):
        x = functools.reduce(combine, _taps(b, x, *geometry))
    return b.cast(x if isinstance(op, ops.MaxPool) else b.div(x, math.prod(op.window)), node.result.dtype)


@decomposition(ops.Conv)
def conv_by_planes(node: Node[ops.Conv], b: Builder) -> Value | None:
    """conv_3d(x, w) = sum(conv_2d(x[:, i], w[i])), with depth folded into the batch"""
    op, (x, weights, *bias) = node.op, node.operands
    if x.rank <= 4 or op.is_padded or op.activation != "none" or (spans := reaches(node)) is None:
        return None
    depth = op.spatial_axes(x.rank)[0]
    depth_second = ops.Transpose((0, depth, *(axis for axis in range(1, x.rank) if axis != depth)))
    flat = op.replace(strides=op.strides[1:], dilations=op.dilations[1:], pads=op.pads[1:])
    planes = _taps(b, b.transpose(x, depth_second.perm), 1, spans[0], op.dilations[0], op.strides[0])
    batch = [size_of(b, planes[0], 0), size_of(b, planes[0], 1)]
    terms = []
    for index, plane in enumerate(planes):
        stacked = b.reshape(plane, [b.mul(*batch), *(b.size(plane, axis) for axis in range(2, x.rank))])
        kernel = b.emit(ops.Gather(0 if op.layout == "channels_last" else 2), weights, np.int64(index))
        terms.append(b.emit(flat, stacked, kernel, *(bias if index == 0 else [])))
    total = functools.reduce(b.add, terms)
    unstacked = b.reshape(total, [*batch, *(b.size(total, axis) for axis in range(1, total.rank))])
    return b.transpose(unstacked, depth_second.inverse)


@decomposition(ops.Conv)
def split_groups(node: Node[ops.Conv], b: Builder) -> Value | None:
    """conv(x, w, groups=g) = concat(conv(x[i], w[i]) for i below g)"""
    op, (x, *_) = node.op, node.operands
    _, inputs, outputs = op.unpack_weights(node.operands[1])
    if op.groups == 1 or not isinstance(inputs, int) or not isinstance(outputs, int):
        return None
    channels, share = op.channel_axis(x.rank), outputs // op.groups
    cuts = [(channels, inputs), (channels if op.layout == "channels_last" else 0, share), (0, share)]
    pieces = [
        b.emit_all(ops.Split(axis), operand, b.sizes([size] * op.groups))
        for operand, (axis, size) in zip(node.operands, cuts, strict=False)
    ]
    return b.concat([b.emit(op.replace(groups=1), *group) for group in zip(*pieces, strict=True)], channels)


def crop_transposed(node: Node[ops.ConvTranspose], b: Builder) -> Value | None:
    """conv_transpose(x, pads=p) = slice(conv_transpose(x)). It helps only targets that have the unpadded op."""
    op = node.op
    if isinstance(op.pads, str) or not op.is_padded:
        return None
    ends = [after - extra for (_, after), extra in zip(op.pads, op.output_padding, strict=True)]
    full = b.emit(_without_pads(op, output_padding=[max(-end, 0) for end in ends]), *node.operands)
    return _cropped(b, op, full, [(before, max(end, 0)) for (before, _), end in zip(op.pads, ends, strict=True)])


def _with_gaps(b: Builder, x: Value, axis: int, stride: int) -> Value:
    """`stride - 1` zeros after each element along an axis."""
    if stride == 1:
        return x
    rows = b.reshape(x, [size_of(b, x, *range(axis + 1)), 1, size_of(b, x, *range(axis + 1, x.rank))])
    sizes = [b.mul(size_of(b, x, axis), stride) if other == axis else b.size(x, other) for other in range(x.rank)]
    return b.reshape(b.pad(rows, [(0, 0), (0, stride - 1), (0, 0)]), sizes)


def _adjoint_weights(b: Builder, op: ops.ConvTranspose, weights: Value, shape: Sequence[int]) -> Value:
    rank = len(shape)
    if op.layout == "channels_last":
        *window, outputs, inputs = shape
        grouped = b.reshape(weights, [*window, outputs, op.groups, inputs // op.groups])
        swapped = b.transpose(grouped, (*range(rank - 2), rank, rank - 1, rank - 2))
        return flipped(b, b.reshape(swapped, [*window, inputs // op.groups, outputs * op.groups]), *range(rank - 2))
    inputs, outputs, *window = shape
    grouped = b.reshape(weights, [op.groups, inputs // op.groups, outputs, *window])
    swapped = b.transpose(grouped, (0, 2, 1, *range(3, rank + 1)))
    return flipped(b, b.reshape(swapped, [outputs * op.groups, inputs // op.groups, *window]), *range(2, rank))


@decomposition(ops.ConvTranspose)
def conv_transpose(node: Node[ops.ConvTranspose], b: Builder) -> Value | None:
    """conv_transpose(x, w) = conv(x with zeros between its elements, flip(w))"""
    op, (x, weights, *bias) = node.op, node.operands
    if weights.static_shape is None or isinstance(op.pads, str) or (spans := reaches(node)) is None:
        return None
    margins = []
    for slot, (axis, (before, after)) in enumerate(zip(op.spatial_axes(x.rank), op.pads, strict=True)):
        x = _with_gaps(b, x, axis, op.strides[slot])
        margins.append((spans[slot] - 1 - before, spans[slot] - op.strides[slot] + op.output_padding[slot] - after))
    conv = ops.Conv(
        layout=op.layout,
        strides=(1,) * len(spans),
        dilations=op.dilations,
        pads=tuple((max(before, 0), max(after, 0)) for before, after in margins),
        groups=op.groups,
        activation=op.activation,
    )
    result = b.emit(conv, x, _adjoint_weights(b, op, weights, weights.static_shape), *bias)
    return _cropped(b, op, result, np.maximum(np.negative(margins), 0).tolist())


def _shuffled(b: Builder, x: Value, split: Sequence[int | Value], perm: Sequence[int], merged: Sequence[Any]) -> Value:
    return b.reshape(b.transpose(b.reshape(x, split), perm), merged)


@decomposition(ops.DepthToSpace, ops.SpaceToDepth)
def move_depth(node: Node[ops.DepthToSpace | ops.SpaceToDepth], b: Builder) -> Value:
    """depth_to_space(x) = reshape(transpose(reshape(x))), and likewise its inverse"""
    op, (x,), block = node.op, node.operands, node.op.block
    batch, channels = size_of(b, x, 0), size_of(b, x, op.channel_axis(4))
    sizes = [size_of(b, x, axis) for axis in op.spatial_axes(4)]
    if isinstance(op, ops.DepthToSpace):
        channels = b.emit(ops.FloorDiv(), channels, block**2)
        merged = op.pack(batch, [b.mul(size, block) for size in sizes], channels)
    else:
        sizes = [b.emit(ops.FloorDiv(), size, block) for size in sizes]
        merged = op.pack(batch, sizes, b.mul(channels, block**2))
    # h and w count the blocks, and i and j the places within one.
    orders = ("nhwijc", "nhiwjc") if op.layout == "channels_last" else ("nijchw", "nchiwj")
    source, target = orders if isinstance(op, ops.DepthToSpace) else orders[::-1]
    size: dict[str, int | Value] = {"n": batch, "c": channels, "h": sizes[0], "w": sizes[1], "i": block, "j": block}
    return _shuffled(b, x, [size[label] for label in source], [source.index(label) for label in target], merged)


@decomposition(ops.SpaceToBatch, ops.BatchToSpace)
def move_batch(node: Node[ops.SpaceToBatch | ops.BatchToSpace], b: Builder) -> Value:
    """space_to_batch(x) = reshape(transpose(reshape(x))), and likewise its inverse"""
    block, (x,) = node.op.block, node.operands
    batch, *others = (size_of(b, x, axis) for axis in range(x.rank))
    pairs, rest, end = list(zip(others, block, strict=False)), others[len(block) :], 2 * len(block) + 1
    phases_first = ops.Transpose((*range(2, end, 2), 0, *range(1, end, 2), *range(end, end + len(rest))))
    if isinstance(node.op, ops.BatchToSpace):
        batch = b.emit(ops.FloorDiv(), batch, math.prod(block))
        merged = [batch, *(b.mul(*pair) for pair in pairs), *rest]
        return _shuffled(b, x, [*block, batch, *others], phases_first.inverse, merged)
    counts = [b.emit(ops.FloorDiv(), *pair) for pair in pairs]
    tiles: list[Any] = [size for pair in zip(counts, block, strict=True) for size in pair]
    merged = [b.mul(batch, math.prod(block)), *counts, *rest]
    return _shuffled(b, x, [batch, *tiles, *rest], phases_first.perm, merged)
