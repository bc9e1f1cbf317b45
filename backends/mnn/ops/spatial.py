"""Convolution, pooling and resizing, on packed images."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from irc.backends.emitters import dtypes
from irc.backends.mnn.net import EMITTERS, Graph, Operand, Tensor
from irc.backends.mnn.tensors import FLOATS, convolution_weights, fits_in_convolution
from irc.backends.weights import Weights
from irc.formats import mnn
from irc.formats.flatbuffer import Table
from irc.ir import Node, Op, Value, ops
from irc.transforms.decompositions.long_sums import has_long_window
from irc.transforms.quantized import dequantized

_NEAREST, _BILINEAR = 1, 2
# The kernel of a max pool starts each window from this. Times the scale it is -inf, so that -inf survives too.
_POOL_FLOOR, _POOL_SCALE = -(2.0**24), 2.0**104


def _padding(op: ops.Windowed, mode_field: str) -> dict[str, Any]:
    if isinstance(op.pads, str):
        return {mode_field: mnn.PAD_MODES["SAME"]}
    return {mode_field: mnn.PAD_MODES["CAFFE"], "pads": np.transpose(op.pads)}


def _unfit_window(node: Node[ops.Windowed]) -> str | None:
    if node.result.rank != 4 or node.op.layout != "channels_first":
        return "only images with channels first"
    return "no same_lower padding" if node.op.pads == "same_lower" else None


def _has_one_filter_per_channel(op: ops.Convolution, shape: Sequence[Any]) -> bool:
    return op.groups > 1 and tuple(shape[:2]) == (op.groups, 1)


def _held_weights(node: Node[ops.Convolution]) -> Weights | None:
    """The weights, if the op can hold them and the bias. Otherwise both are inputs."""
    _, filters, *bias = node.operands
    weights = Weights.of(filters)
    return weights if weights and fits_in_convolution(weights) and all(x.const is not None for x in bias) else None


def _unfit_convolution(node: Node[ops.Convolution]) -> str | None:
    op, shape = node.op, node.operands[1].static_shape
    if shape is None:
        return "the shape of the weights must be static"
    grouped = op.groups > 1 and not _has_one_filter_per_channel(op, shape)
    if grouped and (isinstance(op, ops.ConvTranspose) or not _held_weights(node)):
        return "no such groups"
    if op.pads == "same_upper" and any(size < stride for size, stride in zip(shape[2:], op.strides, strict=True)):
        return "SAME padding would be negative"
    return _unfit_window(node)


def convolution_common(op: ops.Convolution, shape: Sequence[int]) -> Table:
    """The geometry of a convolution with weights of this shape."""
    spanning, within_group, height, width = shape
    inputs, outputs, extra = within_group * op.groups, spanning, None
    if isinstance(op, ops.ConvTranspose):
        inputs, outputs, extra = outputs, inputs, op.output_padding
    return mnn.Convolution2DCommon(
        kernelY=height,
        kernelX=width,
        strideY=op.strides[0],
        strideX=op.strides[1],
        dilateY=op.dilations[0],
        dilateX=op.dilations[1],
        group=op.groups,
        inputCount=inputs,
        outputCount=outputs,
        relu=op.activation == "relu",
        relu6=op.activation == "relu6",
        outPads=extra,
        **_padding(op, "padMode"),
    )


def convolve(
    g: Graph, op: ops.Convolution, x: Tensor, shape: Sequence[int], weights: Weights | Value, bias: Sequence[Value]
) -> Tensor:
    """Apply a convolution to a packed tensor. `Weights` go inside the op, with the bias, which must be constant."""
    common, type_ = convolution_common(op, shape), "Convolution" if isinstance(op, ops.Conv) else "Deconvolution"
    if _has_one_filter_per_channel(op, shape):
        type_ += "Depthwise"
    zeros = np.zeros(common.values["outputCount"], np.float32)
    if isinstance(weights, Value):
        parameters = g.tensor(weights, packed=False), g.tensor(bias[0] if bias else zeros, packed=False)
        return g.op(type_, x, *parameters, main=mnn.Convolution2D(common=common), packed=True)
    main = mnn.Convolution2D(common=common, bias=bias[0].const if bias else zeros, **convolution_weights(weights))
    return g.op(type_, x, main=main, packed=True)


@EMITTERS.register(ops.Conv, ops.ConvTranspose, dtypes=FLOATS, unless=_unfit_convolution)
def conv(g: Graph, node: Node[ops.Convolution]) -> Tensor:
    x, filters, *bias = node.operands
    weights = _held_weights(node) or filters
    return convolve(g, node.op, g.tensor(x, packed=True), filters.static_shape or (), weights, bias)


def _unfit_pool(node: Node[ops.Pool]) -> str | None:
    op = node.op
    if max(op.dilations) > 1 or op.ceil_mode:
        return "no dilations or overhang"
    if has_long_window(op):
        return "its window is too large to add up"
    counts_pads = isinstance(op, ops.AvgPool) and op.count_pads
    # The runtime takes the padding before an axis for that after it, when it counts.
    if counts_pads and (isinstance(op.pads, str) or any(after > before for before, after in op.pads)):
        return "only even padding counts"
    return _unfit_window(node)


def _pooled(g: Graph, op: ops.Pool, x: Operand) -> Tensor:
    main = mnn.Pool(
        kernelY=op.window[0],
        kernelX=op.window[1],
        strideY=op.strides[0],
        strideX=op.strides[1],
        type=mnn.POOL_TYPES["MAXPOOL" if isinstance(op, ops.MaxPool) else "AVEPOOL"],
        ceilModel=False,
        countType=mnn.POOL_COUNTS["INCLUDE_PADDING" if getattr(op, "count_pads", False) else "EXCLUDE_PADDING"],
        **_padding(op, "padType"),
    )
    return g.op("Pooling", x, main=main, packed=True)


def _hides_floor(op: Op) -> bool:
    return isinstance(op, ops.Relu) or (isinstance(op, ops.Clip) and op.low >= _POOL_FLOOR)


@EMITTERS.register(ops.MaxPool, ops.AvgPool, dtypes=dtypes("float32"), unless=_unfit_pool)
def pool(g: Graph, node: Node[ops.Pool]) -> Tensor:
    """A maximum that may lie below the kernel's floor is found a second time, on a scale where no float does."""
    op, (x,) = node.op, node.operands
    pooled = _pooled(g, op, x)
    is_floor_unseen = g.ranges[x].low >= _POOL_FLOOR or all(_hides_floor(user.op) for user in node.result.users)
    qvalues = dequantized(x)
    is_floor_unseen |= bool(qvalues and qvalues.axis is None and qvalues.number_of(qvalues.limits[0]) >= _POOL_FLOOR)
    if isinstance(op, ops.AvgPool) or is_floor_unseen:
        return pooled
    binary = functools.partial(g.binary, packed=True)
    shrunk = _pooled(g, op, binary("MUL", x, 1 / _POOL_SCALE))
    below = binary("MINIMUM", binary("MUL", shrunk, _POOL_SCALE), _POOL_FLOOR)
    # Packed tensors have no `Select`. Twice the shortfall, which is mostly 0, takes the floor out of the running.
    lowered = binary("ADD", pooled, binary("MUL", binary("SUB", below, _POOL_FLOOR), 2.0))
    return binary("MAXIMUM", below, lowered)


def _unfit_resize(node: Node[ops.Resize]) -> str | None:
    op, x = node.op, node.operands[0]
    if x.rank != 4 or op.axes != (2, 3) or len(node.operands) > 2 or not x.dtype.is_float or not op.tensorflow_flags():
        return ""
    if op.mode == "linear":
        return None
    return None if op.mode == "nearest" and node.op.has_exact_positions(node.operands[0], node.result) else ""


@EMITTERS.register(ops.Resize, dtypes=FLOATS, unless=_unfit_resize)
def resize(g: Graph, node: Node[ops.Resize]) -> Tensor:
    (x, sizes), linear = node.operands, node.op.mode == "linear"
    corners, centres = (linear and node.op.tensorflow_flags()) or (False, False)
    main = mnn.Interp(resizeType=_BILINEAR if linear else _NEAREST, alignCorners=corners, halfPixelCenters=centres)
    return g.op("Interp", x, g.tensor(sizes, packed=False), main=main, packed=True)
