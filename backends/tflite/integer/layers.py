"""Convolutions and matrix products."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from irc.backends.tflite.encoding import is_encodable, quantization_table, shifted
from irc.backends.tflite.integer.table import MAX_SUM, QVALUE_SPAN, SIGNED, Call, kernel, ratio, survives_shift
from irc.backends.tflite.model import EMITTERS
from irc.backends.tflite.ops.spatial import conv_operator, result_sizes, window_options
from irc.backends.weights import Weights
from irc.ir import Array, DType, Node, Op, Value, ops
from irc.transforms.quantized import Group, Quantized, output_channel_axis

_INT8 = np.iinfo(np.int8)
_MAX_MULTIPLIER = 256  # from there on XNNPACK fails to load the file
# Below this, no sum reaches half a step of the result. XNNPACK has no such multipliers.
_MIN_MULTIPLIER = 2.0**-32
# Such a channel gets zero weights, so any multiplier that every kernel takes will do.
_IDLE_MULTIPLIER = 2.0**-8


def _has_weights(node: Node[Op]) -> bool:
    weights, *bias = node.operands[1:]
    has_constant_bias = all(x.const is not None or x.producer(ops.Dequantize) for x in bias)
    return EMITTERS.refusal(node) is None and Weights.of(weights) is not None and has_constant_bias


def _multipliers(group: Group) -> Array:
    return np.asarray(group.sum_scale / group.result.scale)


def _steps(weights: Quantized) -> Array:
    """The quantised values less their zero point."""
    assert weights.const is not None
    if weights.dtype == DType.INT8 and not weights.zero_point.any():
        return weights.const
    return np.asarray(weights.const.astype(np.int16) - weights.spread(weights.zero_point))


def _fits_layer(group: Group) -> bool:
    weights, multipliers = group.inputs[1], _multipliers(group)
    if weights.const is None or multipliers.max() >= _MAX_MULTIPLIER:
        return False
    if multipliers.max() < 1:
        return True
    channel_axis = output_channel_axis(group.node.op, weights.qvalues.rank)
    others = tuple(axis for axis in range(weights.qvalues.rank) if axis != channel_axis)
    largest_sums = QVALUE_SPAN * np.abs(_steps(weights).astype(np.int16)).sum(others, np.int64)
    return survives_shift(multipliers, largest_sums + (0 if group.bias is None else np.abs(group.bias)))


def _layer_dtypes(group: Group) -> Sequence[DType]:
    """The int8 kernels have no zero point for weights, and the uint8 kernels only one scale."""
    weights = group.inputs[1]
    steps = _steps(weights)
    is_symmetric = steps.min() >= _INT8.min and steps.max() <= _INT8.max
    return [dtype for dtype, fits in ((DType.INT8, is_symmetric), (DType.UINT8, weights.axis is None)) if fits]


def _weights_and_bias(call: Call, perm: Sequence[int], needs_bias: bool = True) -> tuple[Value, Value | None]:
    group, (x, weights) = call.group, call.group.inputs
    assert weights.const is not None
    channel_axis = output_channel_axis(call.node.op, len(perm))
    if call.dtype == DType.INT8:
        qvalues, zero_point = _steps(weights).astype(np.int8, copy=False), 0
    else:
        qvalues, zero_point = shifted(weights.const, DType.UINT8), int(shifted(weights.zero_point, DType.UINT8))
    scale, bias = weights.scale, np.zeros(qvalues.shape[channel_axis], np.int32) if group.bias is None else group.bias
    if (is_idle := _multipliers(group) < _MIN_MULTIPLIER).any():
        scale = np.where(is_idle, np.float32(_IDLE_MULTIPLIER / ratio(group)), scale)
        qvalues = np.where(weights.spread(is_idle), qvalues.dtype.type(zero_point), qvalues)
        bias = np.where(is_idle, np.int32(0), bias)
    axis = 0 if weights.axis is None else perm.index(channel_axis)
    filters = call.g.quantized_constant(qvalues.transpose(perm), quantization_table(scale, zero_point, axis))
    if group.bias is None and not needs_bias:
        return filters, None
    sums = np.ascontiguousarray(np.broadcast_to(bias, qvalues.shape[channel_axis]))
    return filters, call.g.quantized_constant(sums, quantization_table(x.scale * scale, 0))


@kernel(ops.Conv, takes=_has_weights, fits=_fits_layer, dtypes=_layer_dtypes)
def conv(call: Call) -> Value:
    operator, perm, options = conv_operator(call.node)
    return call.op(operator, call.input(), *_weights_and_bias(call, perm), **options)


@kernel(ops.ConvTranspose, takes=_has_weights, fits=_fits_layer, dtypes=_layer_dtypes)
def conv_transpose(call: Call) -> Value:
    x, (filters, bias) = call.input(), _weights_and_bias(call, (2, 0, 1, 3))
    return call.op("TRANSPOSE_CONV", result_sizes(call.g, call.node, x), filters, x, bias, **window_options(call.node))


def _has_matrix(node: Node[Op]) -> bool:
    return _has_weights(node) and node.operands[1].rank == 2


@kernel(ops.Dense, ops.MatMul, takes=_has_matrix, fits=_fits_layer, dtypes=_layer_dtypes)
def dense(call: Call) -> Value:
    x = call.input()
    return call.op("FULLY_CONNECTED", x, *_weights_and_bias(call, (1, 0), False), keep_num_dims=x.rank != 2)


def _fits_matmul(group: Group) -> bool:
    depth, right = group.node.operands[0].shape[-1], group.inputs[1]
    if not is_encodable(right) or not _MIN_MULTIPLIER <= (multiplier := float(_multipliers(group))) < _MAX_MULTIPLIER:
        return False
    if not isinstance(depth, int):
        return multiplier < 1
    return depth * QVALUE_SPAN**2 < MAX_SUM and survives_shift(multiplier, depth * QVALUE_SPAN**2)


def _is_plain_product(node: Node[ops.MatMul]) -> bool:
    """Calibration would give constants a scale per column, which only `FULLY_CONNECTED` takes."""
    return EMITTERS.refusal(node) is None and node.operands[1].const is None


@kernel(ops.MatMul, takes=_is_plain_product, fits=_fits_matmul, dtypes=SIGNED)
def matmul(call: Call) -> Value:
    return call.op("BATCH_MATMUL", call.input(0), call.input(1), adj_x=False, adj_y=False)
