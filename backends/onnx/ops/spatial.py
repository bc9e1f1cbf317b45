"""Convolution and pooling. The layout pass has put the channels first."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from irc.backends.onnx import moves
from irc.backends.onnx.graph import EMITTERS, Graph, Tensor
from irc.backends.onnx.kernels import BYTES, FLOATS, SINGLE
from irc.backends.refusals import adaptive_threshold
from irc.ir import Builder, Dim, DType, Node, Value, ops
from irc.transforms.decompositions.long_sums import has_long_window


def _window(node: Node[ops.Windowed]) -> Sequence[Dim]:
    if isinstance(node.op, ops.Convolution):
        return node.op.unpack_weights(node.operands[1])[0]
    assert isinstance(node.op, ops.Pool)
    return node.op.window


def _geometry(op: ops.Windowed, pads: ops.Pads | ops.SamePadding) -> dict[str, Any]:
    attributes: dict[str, Any] = {"strides": op.strides, "dilations": op.dilations if max(op.dilations) > 1 else None}
    if isinstance(pads, str):
        return attributes | {"auto_pad": pads.upper()}
    return attributes | {"pads": [pair[side] for side in (0, 1) for pair in pads]}


def _odd_same_padding(node: Node[ops.Windowed]) -> str | None:
    """The runtime's own rule ignores dilations, and crops where a stride exceeds its window."""
    op = node.op
    skips = any(isinstance(size, int) and size < stride for size, stride in zip(_window(node), op.strides, strict=True))
    return "its padding is dynamic" if isinstance(op.pads, str) and (skips or max(op.dilations) > 1) else None


def _unusual_convolution(node: Node[ops.Convolution]) -> str | None:
    if node.op.activation != "none":
        return ""
    if isinstance(node.op, ops.ConvInteger) and any(zero.rank for zero in node.operands[2:]):
        return "its zero point is per channel"
    return _odd_same_padding(node)


def share_zero_point(node: Node[ops.ConvInteger], b: Builder) -> Value | None:
    """conv_integer(x, w, x_zero, [z, z, ...]) = conv_integer(x, w, x_zero, z), as symmetric weights have it"""
    zeros = node.operands[3].const if len(node.operands) > 3 else None
    if zeros is None or not zeros.ndim or np.unique(zeros).size != 1:
        return None
    return b.emit(node.op, *node.operands[:3], zeros.flat[0])


def _kernel_shape(node: Node[ops.Convolution]) -> Sequence[Dim] | None:
    return _window(node) if all(isinstance(size, int) for size in _window(node)) else None


@EMITTERS.register(ops.Conv, dtypes=SINGLE, unless=_unusual_convolution)
@EMITTERS.register(ops.ConvInteger, unless=_unusual_convolution)
def conv(g: Graph, node: Node[ops.Convolution]) -> Tensor:
    op, geometry = node.op, _geometry(node.op, node.op.pads)
    return g.add(type(op).__name__, *node.operands, group=op.groups, kernel_shape=_kernel_shape(node), **geometry)


def _long_output_padding(node: Node[ops.ConvTranspose]) -> str | None:
    op = node.op
    assert not isinstance(op.pads, str)
    axes = zip(op.output_padding, op.strides, op.pads, strict=True)
    is_long = any(extra - after >= stride for extra, stride, (_, after) in axes)
    return "its output padding is a stride or more" if is_long else _unusual_convolution(node)


@EMITTERS.register(ops.ConvTranspose, dtypes=SINGLE, unless=_long_output_padding)
def conv_transpose(g: Graph, node: Node[ops.ConvTranspose]) -> Tensor:
    op = node.op
    assert not isinstance(op.pads, str)
    # Output padding that `pads` would remove again is not written, since it must stay below the stride.
    pads = tuple((before, max(after - n, 0)) for (before, after), n in zip(op.pads, op.output_padding, strict=True))
    extra = [max(n - after, 0) for (_, after), n in zip(op.pads, op.output_padding, strict=True)]
    attributes = _geometry(op, pads) | {"output_padding": extra if any(extra) else None}
    return g.add("ConvTranspose", *node.operands, group=op.groups, kernel_shape=_kernel_shape(node), **attributes)


def _unusual_pool(node: Node[ops.Pool]) -> str | None:
    op = node.op
    if has_long_window(op):
        return ""
    if len(op.window) > 3:
        return "it has over three spatial axes"
    if not isinstance(op.pads, str) and any(max(pair) >= n for pair, n in zip(op.pads, op.window, strict=True)):
        return "its padding is as wide as its window"
    return _odd_same_padding(node)


def _without_ceil_mode(node: Node[ops.Pool]) -> ops.Pads | None:
    """Padding under which rounding down gives the same windows. Opsets before 22 misstate the size of `ceil_mode`."""
    op, pads = node.op, []
    assert not isinstance(op.pads, str)
    sizes, counts = op.unpack(node.operands[0])[1], op.unpack(node.result)[1]
    for axis, (before, after) in enumerate(op.pads):
        reach = (counts[axis] - 1) * op.strides[axis] + (op.window[axis] - 1) * op.dilations[axis] + 1
        needed = reach - before - sizes[axis]
        if not isinstance(needed, int) or needed >= op.window[axis]:
            return None
        if needed > after and isinstance(op, ops.AvgPool) and op.count_pads and any(map(any, op.pads)):
            return None
        pads.append((before, max(needed, 0)))
    return tuple(pads)


@EMITTERS.register(ops.MaxPool, dtypes=FLOATS | BYTES, unless=_unusual_pool)
@EMITTERS.register(ops.AvgPool, dtypes=SINGLE, unless=_unusual_pool)
def pool(g: Graph, node: Node[ops.Pool]) -> Tensor:
    op, pads = node.op, node.op.pads
    ceil_mode = op.ceil_mode and not isinstance(pads, str)
    if ceil_mode and (wider := _without_ceil_mode(node)):
        pads, ceil_mode = wider, False
    attributes = _geometry(op, pads) | {"kernel_shape": op.window, "ceil_mode": ceil_mode or None}
    if not isinstance(op, ops.AvgPool):
        return g.add("MaxPool", *node.operands, **attributes)
    counts_pads = op.count_pads and any(map(any, op.pads))
    return g.add("AveragePool", *node.operands, count_include_pad=counts_pads or None, **attributes)


@EMITTERS.register(ops.DepthToSpace, ops.SpaceToDepth, dtypes=FLOATS | BYTES)
def blocks(g: Graph, node: Node[ops.DepthToSpace | ops.SpaceToDepth]) -> Tensor:
    return g.add(type(node.op).__name__, *node.operands, blocksize=node.op.block)


@EMITTERS.register(ops.GridSample, dtypes=SINGLE)
def grid_sample(g: Graph, node: Node[ops.GridSample]) -> Tensor:
    (x, grid), op = node.operands, node.op
    mode = op.mode if g.opset >= 20 or op.mode == "nearest" else f"bi{op.mode}"
    points = moves.cast(g, grid, x.dtype)
    return g.add("GridSample", x, points, mode=mode, padding_mode=op.padding, align_corners=op.align_corners)


@EMITTERS.register(ops.RoiAlign, dtypes=FLOATS)
def roi_align(g: Graph, node: Node[ops.RoiAlign]) -> Tensor:
    (x, boxes, images), op = node.operands, node.op
    coordinates = None if g.opset < 16 else "half_pixel" if op.aligned else "output_half_pixel"
    return g.add(
        "RoiAlign", x, moves.cast(g, boxes, x.dtype), moves.int64(g, images),
        output_height=op.sizes[0], output_width=op.sizes[1], spatial_scale=op.scale, sampling_ratio=op.samples,
        mode=op.mode, coordinate_transformation_mode=coordinates,
    )  # fmt: skip


@EMITTERS.register(ops.RoiPool, dtypes={DType.FLOAT32})
def roi_pool(g: Graph, node: Node[ops.RoiPool]) -> Tensor:
    (x, boxes, images), op = node.operands, node.op
    rows = [moves.unsqueeze(g, moves.cast(g, images, x.dtype), [1]), moves.cast(g, boxes, x.dtype)]
    return g.add("MaxRoiPool", x, moves.concat(g, rows, 1), pooled_shape=op.sizes, spatial_scale=op.scale)


@EMITTERS.register(ops.NonMaxSuppression, dtypes={DType.FLOAT32}, unless=adaptive_threshold)
def non_max_suppression(g: Graph, node: Node[ops.NonMaxSuppression]) -> Tensor:
    boxes, scores, limit, *thresholds = node.operands
    return g.add("NonMaxSuppression", boxes, scores, moves.int64(g, limit), *thresholds)
