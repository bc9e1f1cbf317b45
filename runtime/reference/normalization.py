"""Normalisation kernels."""

from __future__ import annotations

import numpy as np

from irc.ir import ops
from irc.runtime.reference.common import Array, along, widen
from irc.runtime.reference.reduction import reduce_max, reduce_mean
from irc.runtime.reference.summation import accurate_sum
from irc.runtime.registry import kernel


def below_peak(x: Array, axis: int) -> Array:
    return widen(x) - reduce_max(x, axes=(axis,), keepdims=True)


@kernel(ops.Softmax)
def softmax(x: Array, *, axis: int) -> Array:
    weights = below_peak(x, axis)
    np.exp(weights, out=weights)
    weights /= accurate_sum(weights, (axis,))
    return weights.astype(x.dtype, copy=False)


@kernel(ops.LogSoftmax)
def log_softmax(x: Array, *, axis: int) -> Array:
    logits = below_peak(x, axis)
    rest = np.exp(logits)
    # The peak's own 1 stays out of the sum, where it would swamp a tiny log-probability.
    peaks = np.floor(rest)
    rest -= peaks
    logits -= np.log1p(accurate_sum(rest, (axis,)) + (accurate_sum(peaks, (axis,)) - 1))
    return logits.astype(x.dtype, copy=False)


@kernel(ops.Lrn)
def lrn(x: Array, *, axis: int, size: int, alpha: float, beta: float, bias: float) -> Array:
    squares, length = np.square(widen(x)), x.shape[axis]
    sums = squares.copy()
    for distance in range(1, min(size // 2, length - 1) + 1):
        head, tail = along(axis, slice(-distance)), along(axis, slice(distance, None))
        sums[head] += squares[tail]
        if distance <= (size - 1) // 2:
            sums[tail] += squares[head]
    return (x / (bias + alpha * sums) ** beta).astype(x.dtype, copy=False)


@kernel(ops.BatchNorm)
def batch_norm(
    x: Array, scale: Array, bias: Array, mean: Array, variance: Array, *, axis: int, epsilon: float
) -> Array:
    column = (-1, *(1,) * (x.ndim - 1 - axis))
    result = widen(x) - mean.reshape(column)
    result *= (scale / np.sqrt(widen(variance) + epsilon)).reshape(column)
    result += bias.reshape(column)
    return result.astype(x.dtype, copy=False)


@kernel(ops.RmsNorm)
def rms_norm(
    x: Array, scale: Array | None = None, bias: Array | None = None, *, axes: tuple[int, ...], epsilon: float
) -> Array:
    wide = widen(x)
    result = wide / np.sqrt(reduce_mean(wide * wide, axes=axes, keepdims=True) + wide.dtype.type(epsilon))
    if scale is not None:
        result *= scale
    if bias is not None:
        result += bias
    return result.astype(x.dtype, copy=False)


@kernel(ops.LayerNorm)
def layer_norm(
    x: Array, scale: Array | None = None, bias: Array | None = None, *, axes: tuple[int, ...], epsilon: float
) -> Array:
    wide = widen(x)
    centred = wide - reduce_mean(wide, axes=axes, keepdims=True)
    return rms_norm(centred, scale, bias, axes=axes, epsilon=epsilon).astype(x.dtype, copy=False)
