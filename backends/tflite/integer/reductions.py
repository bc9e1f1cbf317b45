"""Sums, averages, interpolation and softmax."""

from __future__ import annotations

import math

import numpy as np

from irc.backends.queries import static_sizes
from irc.backends.tflite.encoding import Encoding, quantization_table
from irc.backends.tflite.integer.table import QVALUE_SPAN, SIGNED, Call, can_requantize, kernel, ratio, survives_shift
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
# Outside these, a multiplier that is also divided by the number of terms leaves the range of some kernel.
_SUM_RATIOS = (2.0**-20, 2.0**12)
_POOL_RATIOS = (2.0**-10, 256.0)
# The reference kernels sum the exponentials in 12 whole bits, and that of softmax aborts on a sum of 512 or more.
_MAX_SOFTMAX_SUM, _MAX_LOG_SOFTMAX_SUM = 512, 4096
# RESIZE_BILINEAR steps through its input in units of 2**-10 pixels, so its positions drift.
_POSITION_UNIT, _MAX_DRIFT = 2.0**-10, 0.25


def _is_legal(node: Node[Op]) -> bool:
    return EMITTERS.refusal(node) is None


def _takes_sum(node: Node[ops.Reduce]) -> bool:
    """Integer sums are exact, so a long one needs no stages."""
    (x,) = node.operands
    terms = dims.product(x.shape[axis] for axis in node.op.axes)
    return bool(node.op.axes) and x.rank <= DELEGATED_RANK and (not isinstance(terms, int) or terms < _MAX_TERMS)


def _fits_sum(group: Group) -> bool:
    op, shape = group.node.op, group.node.operands[0].shape
    terms = dims.product(shape[axis] for axis in op.axes) if isinstance(op, ops.ReduceSum) else 1
    largest_sum = QVALUE_SPAN * (terms if isinstance(terms, int) else _MAX_TERMS)
    return _SUM_RATIOS[0] <= ratio(group) < _SUM_RATIOS[1] and survives_shift(ratio(group), largest_sum)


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


@kernel(ops.AvgPool, takes=_is_legal, fits=_keeps_encoding)
def average(call: Call) -> Value:
    return call.op("AVERAGE_POOL_2D", call.input(), gives=call.encoding(), **window_options(call.node))


@kernel(ops.AvgPool, takes=_is_global, fits=_fits_sum)
def global_average(call: Call) -> Value:
    return call.op("MEAN", call.input(), int32([1, 2]), keep_dims=True)


def _has_whole_windows(node: Node[ops.AvgPool]) -> bool:
    return _is_legal(node) and not (node.op.is_padded or node.op.ceil_mode) and isinstance(node.result.shape[3], int)


@kernel(ops.AvgPool, takes=_has_whole_windows, fits=lambda group: _POOL_RATIOS[0] <= ratio(group) < _POOL_RATIOS[1])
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


# The last resort, for a padded pool whose result has another scale.
kernel(ops.AvgPool, takes=_is_legal, fits=_survives_input_scale)(average)


def _takes_resize(node: Node[ops.Resize]) -> bool:
    if node.op.mode != "linear" or not _is_legal(node):
        return False
    corners = node.op.coordinates == "align_corners"
    for old, new in zip(node.operands[0].shape[1:3], node.result.shape[1:3], strict=True):
        if isinstance(old, int) and isinstance(new, int) and new > 1:
            step = (old - corners) / (new - corners)
            if new * abs(math.remainder(step, _POSITION_UNIT)) > _MAX_DRIFT:
                return False
    return True


@kernel(ops.Resize, takes=_takes_resize, fits=_survives_input_scale)
def resize(call: Call) -> Value:
    corners, centres = call.node.op.tensorflow_flags()
    inputs = call.input(), call.g.sizes(call.node.operands[1])
    return call.op("RESIZE_BILINEAR", *inputs, gives=call.encoding(), align_corners=corners, half_pixel_centers=centres)


def _fits_exponentials(group: Group, gives: Encoding) -> bool:
    scale = float(group.inputs[0].scale)
    return _SOFTMAX_SCALES[0] <= scale <= _SOFTMAX_SCALES[1] and can_requantize(gives.scale, group)


def _fits_softmax(group: Group) -> bool:
    """A long row with close values reaches the largest sum. At a fine enough scale, every row would."""
    length = static_sizes(group.node.result.shape)[-1]
    typical_sum = length * math.exp(-QVALUE_SPAN / 2 * float(group.inputs[0].scale))
    return _fits_exponentials(group, _PROBABILITIES) and typical_sum < _MAX_SOFTMAX_SUM


@kernel(ops.Softmax, takes=_is_legal, fits=_fits_softmax)
def softmax(call: Call) -> Value:
    return call.op("SOFTMAX", call.input(), gives=_PROBABILITIES, beta=1.0)


def _fits_log_softmax(group: Group) -> bool:
    """The kernel's results end at -16, so those of the group must not go further."""
    result = group.result
    least = (group.clamp[0] - int(result.zero_point)) * float(result.scale)
    return _fits_exponentials(group, _LOG_PROBABILITIES) and least >= -256 * _LOG_PROBABILITIES.scale


def _takes_log_softmax(node: Node[ops.LogSoftmax]) -> bool:
    return _is_legal(node) and bool(dims.at_most(node.result.shape[-1], _MAX_LOG_SOFTMAX_SUM - 1))


@kernel(ops.LogSoftmax, takes=_takes_log_softmax, fits=_fits_log_softmax, dtypes=SIGNED)
def log_softmax(call: Call) -> Value:
    return call.op("LOG_SOFTMAX", call.input(), gives=_LOG_PROBABILITIES)
