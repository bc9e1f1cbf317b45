"""Convolution, pooling, resizing and block moves, on NHWC images."""

from __future__ import annotations

from typing import Any

import numpy as np

from irc.backends.tflite.model import EMITTERS, Subgraph, int32
from irc.backends.tflite.operators import Operand
from irc.backends.tflite.ops.kernels import FLOAT, NUMBERS, QUANTIZED
from irc.formats import tflite
from irc.ir import DType, Node, TensorType, Value, dims, ops
from irc.ir.ops.spatial import resolve_same_padding
from irc.transforms.decompositions.long_sums import has_long_window
from irc.transforms.decompositions.spatial import reaches

Window = Node[ops.Conv | ops.ConvTranspose | ops.Pool]


def _padding(node: Window) -> str | None:
    """The rule that starts the windows where the node does and gives as many, if TFLite has one."""
    op, spans = node.op, reaches(node)
    if spans is None or op.pads == "same_lower":
        return None
    if isinstance(op.pads, str):
        return "SAME"
    if isinstance(op, ops.Conv | ops.Pool) and not op.is_padded and not getattr(op, "ceil_mode", False):
        return "VALID"
    # A transposed convolution pads as the one that leads from its result back to its input.
    sides = [node.operands[0].shape[1:3], node.result.shape[1:3]]
    sizes, counts = sides[::-1] if isinstance(op, ops.ConvTranspose) else sides
    starts = [before for before, _ in op.pads]
    valid = tuple((size - span) // stride + 1 for size, span, stride in zip(sizes, spans, op.strides, strict=True))
    if not any(starts) and counts == valid:
        return "VALID"
    same = resolve_same_padding("same_upper", sizes, tuple(spans), op.strides, (1, 1))
    if not isinstance(same, str) and [before for before, _ in same] == starts:
        return "SAME" if counts == tuple(map(dims.ceildiv, sizes, op.strides)) else None
    return None


def _unfit_window(node: Window) -> str | None:
    if node.result.rank != 4 or node.op.layout != "channels_last":
        return "only images with channels last"
    if isinstance(node.op, ops.Convolution) and node.operands[1].static_shape is None:
        return "the shape of the weights must be static"
    return None if _padding(node) else "only SAME or VALID padding"


def window_options(node: Window) -> dict[str, Any]:
    op = node.op
    options = {"padding": tflite.PADDINGS[str(_padding(node))], "stride_h": op.strides[0], "stride_w": op.strides[1]}
    if isinstance(op, ops.Pool):
        options.update(filter_height=op.window[0], filter_width=op.window[1])
    if isinstance(op, ops.Conv):
        options.update(dilation_h_factor=op.dilations[0], dilation_w_factor=op.dilations[1])
    return options


def conv_operator(node: Node[ops.Conv]) -> tuple[str, tuple[int, ...], dict[str, Any]]:
    """Its name, the axis order in which it wants the weights, and its options."""
    weights, options = node.operands[1], window_options(node)
    if node.op.is_depthwise(weights):
        return "DEPTHWISE_CONV_2D", (2, 0, 1, 3), options | {"depth_multiplier": weights.shape[3] // node.op.groups}
    return "CONV_2D", (3, 0, 1, 2), options


def _bias(node: Window) -> Operand:
    return node.operands[2] if len(node.operands) > 2 else np.zeros(np.array(node.result.shape[3]), np.float32)


@EMITTERS.register(ops.Conv, dtypes=FLOAT, unless=_unfit_window)
def conv(g: Subgraph, node: Node[ops.Conv]) -> Value:
    (x, weights, *_), (operator, perm, options) = node.operands, conv_operator(node)
    fused = g.fuse_activation(node)
    return g.op(operator, x, g.transposed(weights, perm), _bias(node), fused_activation_function=fused, **options)


def result_sizes(g: Subgraph, node: Node[ops.ConvTranspose], x: Value) -> Operand:
    """The shape of a transposed convolution's result, from the tensor that holds its input."""
    if node.result.static_shape is not None:
        return int32(node.result.static_shape)
    factors, vector = [1, *node.op.strides, 0], TensorType(DType.INT32, [4])
    offsets = [new - old * factor for new, old, factor in zip(node.result.shape, x.shape, factors, strict=True)]
    return g.op("ADD", g.op("MUL", g.shape(x), int32(factors), out=vector), int32(offsets), out=vector)


def is_plain_transposed(op: ops.ConvTranspose) -> bool:
    return op.groups == 1 and max(op.dilations) == 1


@EMITTERS.register(
    ops.ConvTranspose,
    dtypes=FLOAT,
    unless=lambda node: _unfit_window(node) if is_plain_transposed(node.op) else "no groups or dilations",
)
def conv_transpose(g: Subgraph, node: Node[ops.ConvTranspose]) -> Value:
    x, weights, *_ = node.operands
    inputs = result_sizes(g, node, x), g.transposed(weights, (2, 0, 1, 3)), x, _bias(node)
    return g.op("TRANSPOSE_CONV", *inputs, fused_activation_function=g.fuse_activation(node), **window_options(node))


def _unfit_pool(node: Node[ops.Pool]) -> str | None:
    op = node.op
    if has_long_window(op):
        return ""
    if max(op.dilations) > 1:
        return "no dilations"
    counts_pads = isinstance(op, ops.AvgPool) and op.count_pads and op.is_padded
    return _unfit_window(node) or ("padding never counts" if counts_pads else None)


@EMITTERS.register(ops.MaxPool, ops.AvgPool, dtypes=FLOAT | QUANTIZED, unless=_unfit_pool)
def pool(g: Subgraph, node: Node[ops.Pool]) -> Value:
    operator = "MAX_POOL_2D" if isinstance(node.op, ops.MaxPool) else "AVERAGE_POOL_2D"
    return g.op(operator, *node.operands, fused_activation_function=g.fuse_activation(node), **window_options(node))


def _unfit_resize(node: Node[ops.Resize]) -> str | None:
    op, x = node.op, node.operands[0]
    if x.rank != 4 or op.axes != (1, 2) or len(node.operands) > 2 or op.mode == "cubic" or not op.tensorflow_flags():
        return ""
    if op.mode == "linear":
        return None if x.dtype.is_float else ""
    return None if node.op.has_exact_positions(node.operands[0], node.result) or op.convention == "tensorflow" else ""


@EMITTERS.register(ops.Resize, dtypes=FLOAT | QUANTIZED, unless=_unfit_resize)
def resize(g: Subgraph, node: Node[ops.Resize]) -> Value:
    (x, sizes), (corners, centres) = node.operands, node.op.tensorflow_flags() or (False, False)
    operator = "RESIZE_BILINEAR" if node.op.mode == "linear" else "RESIZE_NEAREST_NEIGHBOR"
    return g.op(operator, x, g.sizes(sizes), align_corners=corners, half_pixel_centers=centres)


@EMITTERS.register(
    ops.DepthToSpace,
    ops.SpaceToDepth,
    dtypes=NUMBERS | QUANTIZED,
    unless=lambda node: None if node.op.layout == "channels_last" else "",
)
def move_depth(g: Subgraph, node: Node[ops.DepthToSpace | ops.SpaceToDepth]) -> Value:
    return g.op(node.op.name.upper(), *node.operands, block_size=node.op.block)


@EMITTERS.register(
    ops.SpaceToBatch,
    ops.BatchToSpace,
    dtypes=NUMBERS | QUANTIZED,
    unless=lambda node: None if (node.result.rank, len(node.op.block)) == (4, 2) else "",
)
def move_batch(g: Subgraph, node: Node[ops.SpaceToBatch | ops.BatchToSpace]) -> Value:
    return g.op(f"{node.op.name.upper()}_ND", *node.operands, int32(node.op.block), int32([[0, 0], [0, 0]]))
