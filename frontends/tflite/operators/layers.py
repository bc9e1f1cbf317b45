"""Convolutions, pools, products, norms and resizing. Images are channels-last."""

from __future__ import annotations

import functools
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np

from irc.formats import tflite
from irc.frontends.lowering import Unsupported
from irc.frontends.slicing import conv_transpose_to
from irc.frontends.tflite.lowering import SourceNode, lowering, on_quantized
from irc.frontends.tflite.operators.common import fused, real_bias
from irc.frontends.tflite.quantization import move_quantized, transpose_weights
from irc.ir import Builder, Dim, DType, Value, checks, ops
from irc.ir.compositions import affine
from irc.ir.ops.sampling import Interpolation

_L2_EPSILON = 1e-6  # LiteRT's floor under a norm
_KERNEL_PADDINGS = {1: "SAME", 2: "VALID"}  # the runtime's own enum, which is not the schema's


def _per_axis(node: SourceNode, pattern: str, rank: int) -> tuple[int, ...]:
    """The options that `pattern` names for the depth, height and width."""
    entries = tuple(node.operator.options.get(pattern.format(axis), 1) for axis in "dhw"[5 - rank :])
    checks.require(min(entries) >= 1, f"strides and dilations must be positive, got {list(entries)}")
    return entries


def _window(node: SourceNode, x: Value, window: Sequence[Dim]) -> dict[str, Any]:
    """The strides, dilations and pads of an op that slides `window`."""
    checks.check_rank(x, len(window) + 2, "the input")
    strides, dilations = _per_axis(node, "stride_{}", x.rank), _per_axis(node, "dilation_{}_factor", x.rank)
    attributes: dict[str, Any] = {"strides": strides, "dilations": dilations}
    if node.choice("padding", tflite.PADDINGS) == "SAME":
        attributes["pads"] = ops.resolve_same_padding("same_upper", x.shape[1:-1], tuple(window), strides, dilations)
    return attributes


def _groups(channels: Dim, per_group: Dim) -> int:
    """The channels imply the groups. Where they are dynamic, one group is what models mean."""
    return (
        max(channels // per_group, 1) if isinstance(channels, int) and isinstance(per_group, int) and per_group else 1
    )


@lowering("CONV_2D")
def conv_2d(b: Builder, node: SourceNode, x: Value, filters: Value, bias: Value | None = None) -> Value:
    weights = transpose_weights(b, filters, (1, 2, 3, 0))
    op = ops.Conv(**_window(node, x, weights.shape[:2]), groups=_groups(x.shape[3], weights.shape[2]))
    return fused(b, node, b.emit(op, x, weights, *real_bias(b, node, bias)))


@lowering("DEPTHWISE_CONV_2D")
def depthwise_conv_2d(b: Builder, node: SourceNode, x: Value, filters: Value, bias: Value | None = None) -> Value:
    """LiteRT takes the multiplier from the shapes, so its option only stands in for dynamic channels."""
    weights = transpose_weights(b, filters, (1, 2, 0, 3))
    window = _window(node, x, weights.shape[:2])
    groups = x.shape[3] if isinstance(x.shape[3], int) else _groups(weights.shape[3], node["depth_multiplier"])
    return fused(b, node, b.emit(ops.Conv(**window, groups=groups), x, weights, *real_bias(b, node, bias)))


@lowering("CONV_3D")
def conv_3d(b: Builder, node: SourceNode, x: Value, filters: Value, bias: Value | None = None) -> Value:
    checks.check_rank(filters, 5, "the filter")
    return fused(
        b, node, b.emit(ops.Conv(**_window(node, x, filters.shape[:3])), x, filters, *real_bias(b, node, bias))
    )


@lowering("TRANSPOSE_CONV", "CONV_3D_TRANSPOSE")
def conv_transpose(
    b: Builder, node: SourceNode, sizes: Value, filters: Value, x: Value, bias: Value | None = None
) -> Value:
    rank = 4 if node.op == "TRANSPOSE_CONV" else 5
    checks.check_rank(x, rank, "the input")
    checks.sizes_in(sizes, "the output shape", rank)
    op = ops.ConvTranspose(
        strides=_per_axis(node, "stride_{}", rank), dilations=_per_axis(node, "dilation_{}_factor", rank)
    )
    weights = transpose_weights(b, filters, (1, 2, 0, 3)) if rank == 4 else filters
    pads = None if node.choice("padding", tflite.PADDINGS) == "SAME" else ((0, 0),) * (rank - 2)
    y = conv_transpose_to(b, op, x, weights, b.slice(sizes, 0, 1, rank - 1), pads)
    return fused(b, node, functools.reduce(b.add, real_bias(b, node, bias, factors=(1, 2)), y))


@lowering("Convolution2DTransposeBias")
def mediapipe_conv_transpose(b: Builder, node: SourceNode, x: Value, filters: Value, bias: Value) -> Value:
    """MediaPipe's own. Its options are a C struct, and its output has the declared size, unless the input's changed."""
    options = node.operator.custom_options
    checks.require(len(options) >= 12, "its custom options are damaged")
    padding, stride_w, stride_h = struct.unpack_from("<3i", options)
    checks.require(padding in _KERNEL_PADDINGS and min(stride_w, stride_h) >= 1, "its custom options are damaged")
    checks.check_rank(x, 4, "the input")
    weights, op = transpose_weights(b, filters, (1, 2, 0, 3)), ops.ConvTranspose(strides=(stride_h, stride_w))
    is_same, source, outputs = _KERNEL_PADDINGS[padding] == "SAME", node.operator.inputs[0], node.operator.outputs
    if source and source.shape[1:3] == x.shape[1:3] and outputs and len(outputs[0].shape) == 4:
        sizes = b.sizes(outputs[0].shape[1:3])
    elif is_same:
        sizes = b.mul(b.slice(b.shape(x), 0, 1, 3), np.array(op.strides, np.int64))
    else:
        return b.emit(op, x, weights, bias)
    return b.add(conv_transpose_to(b, op, x, weights, sizes, None if is_same else ((0, 0), (0, 0))), bias)


@lowering("MAX_POOL_2D", "AVERAGE_POOL_2D", "L2_POOL_2D")
def pool(b: Builder, node: SourceNode, x: Value) -> Value:
    window = (node["filter_height"], node["filter_width"])
    kind = ops.MaxPool if node.op == "MAX_POOL_2D" else ops.AvgPool
    op = kind(window=window, **_window(node, x, window))
    if node.op == "L2_POOL_2D":
        return fused(b, node, b.emit(ops.Sqrt(), b.emit(op, b.mul(x, x))))
    return fused(b, node, b.emit(op, x))


@lowering("FULLY_CONNECTED")
def fully_connected(b: Builder, node: SourceNode, x: Value, filters: Value, bias: Value | None = None) -> Value:
    """Unless it keeps its axes, the input is cut into rows as long as those of the weights."""
    if node["weights_format"]:
        raise Unsupported("shuffled weights")
    weights = transpose_weights(b, filters, (1, 0))
    if weights.dtype in (DType.FLOAT16, DType.BFLOAT16):
        weights = b.cast(weights, x.dtype)
    if not node["keep_num_dims"] and x.shape[1:] != weights.shape[:1]:
        x = move_quantized(b, x, lambda rows: b.reshape(rows, [-1, b.size(weights, 0)]))
    return fused(b, node, b.emit(ops.Dense(), x, weights, *real_bias(b, node, bias)))


@lowering("BATCH_MATMUL")
def batch_matmul(b: Builder, node: SourceNode, x: Value, y: Value) -> Value:
    def adjoint(matrices: Value) -> Value:
        checks.require(matrices.rank >= 2, f"needs matrices, got {matrices.type}")
        return transpose_weights(b, matrices, [*range(matrices.rank - 2), matrices.rank - 1, matrices.rank - 2])

    if node.dtype == DType.INT32:
        raise Unsupported("int32 results")
    return b.emit(ops.MatMul(), adjoint(x) if node["adj_x"] else x, adjoint(y) if node["adj_y"] else y)


@lowering("SOFTMAX")
def softmax(b: Builder, node: SourceNode, x: Value) -> Value:
    checks.common_dtype(x, kinds=checks.FLOAT)
    return b.emit(ops.Softmax(x.rank - 1), affine(b, x, node["beta"]))


@lowering("LOG_SOFTMAX")
def log_softmax(b: Builder, node: SourceNode, x: Value) -> Value:
    return b.emit(ops.LogSoftmax(x.rank - 1), x)


@lowering("L2_NORMALIZATION")
def l2_normalization(b: Builder, node: SourceNode, x: Value) -> Value:
    norm = b.emit(ops.Sqrt(), b.emit(ops.ReduceSum((x.rank - 1,), keepdims=True), b.mul(x, x)))
    return fused(b, node, b.div(x, b.emit(ops.Max(), norm, _L2_EPSILON)))


@lowering("LOCAL_RESPONSE_NORMALIZATION")
def local_response_normalization(b: Builder, node: SourceNode, x: Value) -> Value:
    size = 2 * node["radius"] + 1
    return b.emit(ops.Lrn(axis=x.rank - 1, size=size, alpha=node["alpha"], beta=node["beta"], bias=node["bias"]), x)


@lowering("RESIZE_BILINEAR")
@on_quantized("RESIZE_NEAREST_NEIGHBOR")
def resize(b: Builder, node: SourceNode, x: Value, sizes: Value) -> Value:
    checks.check_rank(x, 4, "the images")
    if node["align_corners"] and node["half_pixel_centers"]:
        raise Unsupported("align_corners together with half_pixel_centers")
    mode: Interpolation = "linear" if node.op == "RESIZE_BILINEAR" else "nearest"
    return b.emit(ops.Resize.from_tensorflow((1, 2), mode, node["align_corners"], node["half_pixel_centers"]), x, sizes)
