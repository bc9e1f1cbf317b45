"""Convolution, pooling and other ops on images. The layout pass has put the channels last."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from irc.backends.emitters import dtypes
from irc.backends.graphdef.graph import EMITTERS, Graph, Input, Tensor
from irc.backends.graphdef.signatures import FLOATS, REALS
from irc.backends.refusals import adaptive_threshold
from irc.ir import DType, Node, Op, ops
from irc.ir.ops.spatial import resolve_same_padding
from irc.transforms.decompositions.long_sums import has_long_window

_FLOAT32 = dtypes("float32")
# Each image and class takes nodes of its own, so this bounds the size of the graph.
_MAX_SELECTIONS = 1024


def _padding(node: Node[ops.Windowed]) -> str | None:
    """The named rule that gives the node's padding, if one does."""
    op, x = node.op, node.operands[0]
    if isinstance(op.pads, str):
        return "SAME" if op.pads == "same_upper" else None
    if not any(map(any, op.pads)):
        return "VALID"
    window = op.window if isinstance(op, ops.Pool) else node.operands[1].shape[:-2]
    same = resolve_same_padding("same_upper", op.unpack(x)[1], window, op.strides, op.dilations)
    return "SAME" if op.pads == same else None


def _explicit(op: ops.Windowed) -> dict[str, Any]:
    return {"padding": "EXPLICIT", "explicit_paddings": [0, 0, *itertools.chain(*op.pads), 0, 0]}


def _unusual_conv(node: Node[ops.Conv]) -> str | None:
    op, rank = node.op, len(node.op.strides)
    if op.activation != "none" or rank not in (2, 3) or op.pads == "same_lower":
        return ""
    is_dilated = max(op.dilations) > 1
    if rank == 3:
        return "" if op.groups > 1 or is_dilated or not _padding(node) else None
    # TensorFlow's own fusions break a grouped Conv2D, and its depthwise kernel ignores dilations.
    is_plain = op.groups == 1 or (
        node.op.is_depthwise(node.operands[1]) and op.strides[0] == op.strides[1] and not is_dilated
    )
    return None if is_plain else ""


@EMITTERS.register(ops.Conv, dtypes=FLOATS, unless=_unusual_conv)
def conv(g: Graph, node: Node[ops.Conv]) -> Tensor:
    (x, weights, *bias), op = node.operands, node.op
    name, filters = f"Conv{len(op.strides)}D", g.tensor(weights)
    if op.groups > 1:
        name = "DepthwiseConv2dNative"
        if weights.const is not None:
            filters = g.const(weights.const.reshape(*weights.const.shape[:2], op.groups, -1))
        elif weights.static_shape is not None:
            filters = g.add("Reshape", weights, [*weights.static_shape[:2], op.groups, -1])
        else:
            window = g.add("GatherV2", g.shape(weights, DType.INT32), [0, 1], 0)
            filters = g.add("Reshape", weights, g.add("ConcatV2", window, [op.groups, -1], 0))
    padding = {"padding": rule} if (rule := _padding(node)) else _explicit(op)
    result = g.add(name, x, filters, strides=(1, *op.strides, 1), dilations=(1, *op.dilations, 1), **padding)
    return g.add("BiasAdd", result, *bias) if bias else result


def _unusual_conv_transpose(node: Node[ops.ConvTranspose]) -> str | None:
    op = node.op
    is_plain = op.activation == "none" and op.groups == 1 and op.dilations == (1, 1) and node.operands[1].static_shape
    return None if is_plain and all(n < stride for n, stride in zip(op.output_padding, op.strides, strict=True)) else ""


@EMITTERS.register(ops.ConvTranspose, dtypes=FLOATS, unless=_unusual_conv_transpose)
def conv_transpose(g: Graph, node: Node[ops.ConvTranspose]) -> Tensor:
    (x, weights, *bias), op, result = node.operands, node.op, node.result
    sizes: Input | None = result.static_shape
    if sizes is None:
        *window, channels, _ = weights.static_shape or ()
        growth = np.add(window, op.output_padding) - op.strides - np.sum(op.pads, axis=1)
        scaled = g.add("Mul", g.shape(x, DType.INT32), [1, *op.strides, 0])
        sizes = g.add("AddV2", scaled, [0, *growth, channels])
    padding = _explicit(op) if any(map(any, op.pads)) else {"padding": "VALID"}
    spread = g.add("Conv2DBackpropInput", sizes, weights, x, strides=(1, *op.strides, 1), **padding)
    return g.add("BiasAdd", spread, *bias) if bias else spread


def _unusual_pool(node: Node[ops.Pool]) -> str | None:
    op, rule = node.op, _padding(node)
    if has_long_window(op):
        return ""
    is_known = len(op.window) == 2 or (len(op.window) == 3 and node.result.dtype == DType.FLOAT32)
    counts_pads = isinstance(op, ops.AvgPool) and op.count_pads and rule != "VALID"
    return None if is_known and rule and not (op.ceil_mode or counts_pads or max(op.dilations) > 1) else ""


@EMITTERS.register(ops.MaxPool, dtypes=REALS - dtypes("uint32 uint64"), unless=_unusual_pool)
@EMITTERS.register(ops.AvgPool, dtypes=dtypes("float32 float64"), unless=_unusual_pool)
def pool(g: Graph, node: Node[ops.Pool]) -> Tensor:
    op, name = node.op, type(node.op).__name__ + ("3D" if len(node.op.window) == 3 else "")
    return g.add(name, *node.operands, ksize=(1, *op.window, 1), strides=(1, *op.strides, 1), padding=_padding(node))


@EMITTERS.register(ops.DepthToSpace, ops.SpaceToDepth, unless=lambda node: None if node.op.block > 1 else "")
def depth_blocks(g: Graph, node: Node[ops.DepthToSpace | ops.SpaceToDepth]) -> Tensor:
    return g.add(type(node.op).__name__, *node.operands, block_size=node.op.block)


@EMITTERS.register(
    ops.SpaceToBatch, ops.BatchToSpace, dtypes=REALS, unless=lambda node: None if 0 < len(node.op.block) <= 4 else ""
)
def batch_blocks(g: Graph, node: Node[ops.SpaceToBatch | ops.BatchToSpace]) -> Tensor:
    block = node.op.block
    return g.add(f"{type(node.op).__name__}ND", *node.operands, block, np.zeros((len(block), 2), np.int32))


def _unusual_resize(node: Node[ops.Resize]) -> str | None:
    op, x = node.op, node.operands[0]
    if x.rank != 4 or op.axes not in ((1, 2), (2, 3)) or len(node.operands) > 2 or not op.tensorflow_flags():
        return ""
    if op.mode == "nearest":
        has_kernel = x.dtype in REALS - dtypes("uint32 uint64")
        return (
            ""
            if not has_kernel or (op.convention == "onnx" and node.op.may_tie(node.operands[0], node.result))
            else None
        )
    return None if x.dtype == DType.FLOAT32 and (op.mode == "linear" or op.convention == "tensorflow") else ""


@EMITTERS.register(ops.Resize, unless=_unusual_resize)
def resize(g: Graph, node: Node[ops.Resize]) -> Tensor:
    (x, sizes), op = node.operands, node.op
    name = {"nearest": "ResizeNearestNeighbor", "linear": "ResizeBilinear", "cubic": "ResizeBicubic"}[op.mode]
    flags = dict(zip(("align_corners", "half_pixel_centers"), op.tensorflow_flags() or (), strict=True))
    there = ops.Transpose((0, *op.axes, 3 if op.axes == (1, 2) else 1))
    return g.transpose(g.add(name, g.transpose(x, there.perm), g.cast(sizes, DType.INT32), **flags), there.inverse)


@EMITTERS.register(ops.CropAndResize, dtypes=_FLOAT32)
def crop_and_resize(g: Graph, node: Node[ops.CropAndResize]) -> Tensor:
    x, boxes, images, sizes = node.operands
    inputs = [g.cast(boxes, DType.FLOAT32), g.cast(images, DType.INT32), g.cast(sizes, DType.INT32)]
    method = "bilinear" if node.op.mode == "linear" else "nearest"
    return g.add("CropAndResize", x, *inputs, method=method, extrapolation_value=node.op.fill)


def _limit(g: Graph, node: Node[Op]) -> Tensor:
    wide, most = g.cast(node.operands[2], DType.INT64), 2**31 - 1
    if wide.const is not None:
        return g.const(wide.const.clip(0, most), DType.INT32)
    return g.cast(g.add("Minimum", wide, g.const(most, DType.INT64)), DType.INT32)


def _at(g: Graph, x: Input, *position: int) -> Tensor:
    """`x[position]`. GatherNd would fail where that is empty."""
    stops, steps = [index + 1 for index in position], [1] * len(position)
    return g.add("StridedSlice", x, position, stops, steps, shrink_axis_mask=2 ** len(position) - 1)


def _unusual_suppression(node: Node[ops.NonMaxSuppression]) -> str | None:
    images, classes, _ = node.operands[1].shape
    if not (isinstance(images, int) and isinstance(classes, int) and 0 < images * classes <= _MAX_SELECTIONS):
        return f"it needs static counts of images and classes, whose product is from 1 to {_MAX_SELECTIONS}"
    return adaptive_threshold(node)


@EMITTERS.register(ops.NonMaxSuppression, dtypes=_FLOAT32, unless=_unusual_suppression)
def non_max_suppression(g: Graph, node: Node[ops.NonMaxSuppression]) -> Tensor:
    """TensorFlow's op sees one image and one class."""
    (boxes, scores, _, *thresholds), limit, rows = node.operands, _limit(g, node), []
    for image, label in np.ndindex(*np.array(scores.shape[:2])):
        own = _at(g, boxes, image), _at(g, scores, image, label)
        column = g.add("ExpandDims", g.add("NonMaxSuppressionV3", *own, limit, *thresholds), 1)
        rows.append(g.add("AddV2", g.add("Mul", column, [0, 0, 1]), [image, label, 0]))
    return g.cast(g.add("ConcatV2", *rows, 0) if rows[1:] else rows[0], DType.INT64)


@EMITTERS.register(ops.SoftNonMaxSuppression, dtypes=_FLOAT32)
def soft_non_max_suppression(g: Graph, node: Node[ops.SoftNonMaxSuppression]) -> list[Tensor]:
    indices, scores, _ = g.add_all("NonMaxSuppressionV5", *node.operands[:2], _limit(g, node), *node.operands[3:])
    return [g.cast(indices, DType.INT64), scores]
