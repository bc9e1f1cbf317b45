"""Sums, averages, interpolation and softmax."""

from __future__ import annotations

import math

import numpy as np

from irc.backends.queries import static_sizes
from irc.backends.tflite.encoding import Encoding, quantization_table
from irc.backends.tflite.integer.table import SIGNED, Call, can_requantize, kernel, ratio
from irc.backends.tflite.model import EMITTERS, int32
from irc.backends.tflite.ops.kernels import DELEGATED_RANK
from irc.backends.tflite.ops.spatial import window_options
from irc.ir import DType, Node, Op, Value, dims, ops
from irc.transforms.quantized import Group

_PROBABILITIES = Encoding(DType.INT8, 1 / 256, -128)
_LOG_PROBABILITIES = Encoding(DType.INT8, 16 / 256, 127)
# The kernels hold the input's scale as a multiple of 2**-26 in 31 bits, and abort on one below that unit.
_SOFTMAX_SCALES = (2.0**-25, 16.0)
_MAX_TERMS = 2**23  # each is below 2**8, and their sum is an int32
_SUM_RATIOS = (2.0**-20, 256.0)


def _is_legal(node: Node[Op]) -> bool:
    return EMITTERS.refusal(node) is None


def _takes_sum(node: Node[ops.Reduce]) -> bool:
    """Integer sums are exact, so a long one needs no stages."""
    (x,) = node.operands
    terms = dims.product(x.shape[axis] for axis in node.op.axes)
    return bool(node.op.axes) and x.rank <= DELEGATED_RANK and (not isinstance(terms, int) or terms < _MAX_TERMS)


def _fits_sum(group: Group) -> bool:
    return _SUM_RATIOS[0] <= ratio(group) < _SUM_RATIOS[1]


@kernel(ops.ReduceMean, ops.ReduceSum, takes=_takes_sum, fits=_fits_sum)
def reduce(call: Call) -> Value:
    op = call.node.op
    operator = "MEAN" if isinstance(op, ops.ReduceMean) else "SUM"
    return call.op(operator, call.input(), int32(op.axes), keep_dims=op.keepdims)


def _keeps_encoding(group: Group) -> bool:
    return Encoding.of(group.inputs[0]).with_dtype(group.result.dtype) == Encoding.of(group.result)


def _is_global(node: Node[ops.AvgPool]) -> bool:
    op, (x,) = node.op, node.operands
    is_whole = op.layout == "channels_last" and op.window == x.shape[1:3] and max(op.dilations) == 1
    return x.rank == 4 and is_whole and not op.is_padded and math.prod(op.window) < _MAX_TERMS


@kernel(ops.AvgPool, takes=_is_global, fits=_fits_sum)
def global_average(call: Call) -> Value:
    """XNNPACK has an integer mean, and no integer average pool."""
    return call.op("MEAN", call.input(), int32([1, 2]), keep_dims=True)


def _has_whole_windows(node: Node[ops.AvgPool]) -> bool:
    return _is_legal(node) and not (node.op.is_padded or node.op.ceil_mode) and isinstance(node.result.shape[3], int)


@kernel(ops.AvgPool, takes=_has_whole_windows, fits=lambda group: _fits_sum(group) and not _keeps_encoding(group))
def rescaling_average(call: Call) -> Value:
    """A depthwise convolution rounds once, where a pool and a `QUANTIZE` would round twice."""
    g, options, channels = call.g, window_options(call.node), static_sizes(call.node.result.shape)[3]
    window = options.pop("filter_height"), options.pop("filter_width")
    share = np.float32(1 / math.prod(window))
    ones = g.quantized_constant(np.ones((1, *window, channels), call.dtype.numpy), quantization_table(share, 0))
    zeros = g.quantized_constant(np.zeros(channels, np.int32), quantization_table(share * call.encoding().scale, 0))
    options.update(depth_multiplier=1, dilation_h_factor=1, dilation_w_factor=1)
    return call.op("DEPTHWISE_CONV_2D", call.input(), ones, zeros, **options)


def _survives_input_scale(group: Group) -> bool:
    return can_requantize(float(group.inputs[0].scale), group)


@kernel(ops.AvgPool, takes=_is_legal, fits=_survives_input_scale)
def average(call: Call) -> Value:
    return call.op("AVERAGE_POOL_2D", call.input(), gives=call.encoding(), **window_options(call.node))


@kernel(ops.Resize, takes=lambda node: _is_legal(node) and node.op.mode == "linear", fits=_survives_input_scale)
def resize(call: Call) -> Value:
    corners, centres = call.node.op.tensorflow_flags()
    inputs = call.input(), call.g.sizes(call.node.operands[1])
    return call.op("RESIZE_BILINEAR", *inputs, gives=call.encoding(), align_corners=corners, half_pixel_centers=centres)


def _fits_softmax(group: Group, gives: Encoding = _PROBABILITIES) -> bool:
    return bool(_SOFTMAX_SCALES[0] <= group.inputs[0].scale <= _SOFTMAX_SCALES[1]) and can_requantize(
        gives.scale, group
    )


@kernel(ops.Softmax, takes=_is_legal, fits=_fits_softmax)
def softmax(call: Call) -> Value:
    return call.op("SOFTMAX", call.input(), gives=_PROBABILITIES, beta=1.0)


def _fits_log_softmax(group: Group) -> bool:
    """The kernel's results end at -16, so those of the group must not go further."""
    result = group.result
    least = (group.clamp[0] - int(result.zero_point)) * float(result.scale)
    return _fits_softmax(group, _LOG_PROBABILITIES) and least >= -256 * _LOG_PROBABILITIES.scale


@kernel(ops.LogSoftmax, takes=_is_legal, fits=_fits_log_softmax, dtypes=SIGNED)
def log_softmax(call: Call) -> Value:
    return call.op("LOG_SOFTMAX", call.input(), gives=_LOG_PROBABILITIES)
