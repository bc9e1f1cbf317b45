"""Quantisation, and exact products of 8-bit values on the float BLAS."""

from __future__ import annotations

import numpy as np

from irc.ir import ops
from irc.runtime.reference.cast import cast
from irc.runtime.reference.common import Array, widen
from irc.runtime.reference.linear import magnitude, matmul
from irc.runtime.reference.spatial import Ints, Padding, conv, window_first
from irc.runtime.registry import kernel

FLOAT_QVALUE_MAXIMA = {
    "float8e4m3fn": 448, "float8e4m3fnuz": 240, "float8e5m2": 57344, "float8e5m2fnuz": 57344, "float4e2m1": 6,
}  # fmt: skip
EXACT_IN_FLOAT32 = 2**24
QVALUE_BOUND = 255  # the furthest that an 8-bit value lies from its zero point


def qvalue_range(dtype: str) -> tuple[float, float]:
    """The lowest and highest quantised value of a dtype."""
    sign, integer, bits = dtype.partition("int")
    if not integer:
        return -FLOAT_QVALUE_MAXIMA[dtype], FLOAT_QVALUE_MAXIMA[dtype]
    return (0, 2 ** int(bits) - 1) if sign else (-(2 ** (int(bits) - 1)), 2 ** (int(bits) - 1) - 1)


def spread_parameter(parameter: Array, x: Array, axis: int, block: int) -> Array:
    """A scale or zero point, made to broadcast against `x`."""
    if block:
        return parameter.take(np.arange(x.shape[axis]) // block, axis)
    return parameter.reshape(-1, *(1,) * (x.ndim - 1 - axis)) if parameter.ndim else parameter


@kernel(ops.Quantize)
def quantize(
    x: Array, scale: Array, zero_point: Array | None = None, *, axis: int, block: int, dtype: str, saturate: bool
) -> Array:
    low, high = qvalue_range(dtype)
    qvalues = widen(np.asarray(x / spread_parameter(scale, x, axis, block)))
    if integral := "int" in dtype:
        exact = np.float64 if high > EXACT_IN_FLOAT32 else qvalues.dtype
        qvalues = np.rint(qvalues, out=qvalues).astype(exact, copy=False)
    if zero_point is not None and zero_point.any():
        qvalues += spread_parameter(zero_point, x, axis, block)
    return cast(qvalues.clip(low, high, out=qvalues) if integral or saturate else qvalues, dtype=dtype)


@kernel(ops.Dequantize)
def dequantize(x: Array, scale: Array, zero_point: Array | None = None, *, axis: int, block: int) -> Array:
    wide = widen(scale)
    if zero_point is None or not zero_point.any():
        result = x.astype(wide.dtype)
    else:
        exact = np.result_type(x.dtype, wide.dtype)
        result = np.asarray(np.subtract(x, spread_parameter(zero_point, x, axis, block), dtype=exact), wide.dtype)
    result *= spread_parameter(wide, x, axis, block)
    return result.astype(scale.dtype, copy=False)


@kernel(ops.DynamicQuantize)
def dynamic_quantize(x: Array) -> tuple[Array, Array, Array]:
    low, high = x.min(initial=0), x.max(initial=0)
    if np.isnan(low):
        qvalues, scale, zero_point = dynamic_quantize(np.where(np.isnan(x), np.float32(0), x))
        return np.where(np.isnan(x), np.uint8(0), qvalues), scale, zero_point
    scale = np.asarray((high - low) / np.float32(255) or 1, np.float32)
    zero_point = np.asarray(np.rint(-low / scale).clip(0, 255), np.uint8)
    return quantize(x, scale, zero_point, axis=0, block=0, dtype="uint8", saturate=True), scale, zero_point


def centre_qvalues(qvalues: Array, zero_point: Array | None = None) -> Array:
    """The quantised values less their zero point, as float32."""
    centred = qvalues.astype(np.float32)
    if zero_point is not None and zero_point.any():
        centred -= zero_point.astype(np.float32)
    return centred


def exact_span(qvalues: Array, zero_point: Array | None = None) -> int:
    """How many rows of these weights can meet any 8-bit values before a sum leaves the integers that float32 holds."""
    sizes = np.abs(centre_qvalues(qvalues, zero_point))
    fits_whole = QVALUE_BOUND * sizes.sum(0, np.float64).max() <= EXACT_IN_FLOAT32
    return len(sizes) if fits_whole else EXACT_IN_FLOAT32 // (QVALUE_BOUND * int(sizes.max()))


def matmul_centred(a: Array, right: Array, a_zero: Array | None = None, *, span: int) -> Array:
    left = centre_qvalues(a, a_zero)
    result = matmul(left[..., :span], right[..., :span, :]).astype(np.int32)
    for start in range(span, max(a.shape[-1], right.shape[-2]), span):
        result += matmul(left[..., start : start + span], right[..., start : start + span, :]).astype(np.int32)
    return result


@kernel(ops.MatMulInteger)
def matmul_integer(a: Array, b: Array, a_zero: Array | None = None, b_zero: Array | None = None) -> Array:
    return matmul_centred(a, centre_qvalues(b, b_zero), a_zero, span=EXACT_IN_FLOAT32 // QVALUE_BOUND**2)


@kernel(ops.ConvInteger)
def conv_integer(
    x: Array, weights: Array, x_zero: Array | None = None, weights_zero: Array | None = None, *,
    layout: str, strides: Ints, dilations: Ints, pads: Padding, groups: int, activation: str,
) -> Array:  # fmt: skip
    if weights_zero is not None and layout == "channels_first":
        weights_zero = spread_parameter(weights_zero, weights, 0, 0)
    data, filters = centre_qvalues(x, x_zero), centre_qvalues(weights, weights_zero)
    largest_sum = QVALUE_BOUND * magnitude(np.abs(window_first(filters, layout)).sum(tuple(range(x.ndim - 1)), float))
    if largest_sum > EXACT_IN_FLOAT32:
        data, filters = data.astype(np.float64), filters.astype(np.float64)
    return conv(
        data, filters, layout=layout, strides=strides, dilations=dilations, pads=pads, groups=groups,
        activation=activation,
    ).astype(np.int32)  # fmt: skip
