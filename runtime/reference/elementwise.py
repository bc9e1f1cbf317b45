"""Elementwise kernels that are more than one ufunc."""

from __future__ import annotations

import math

import numpy as np

from irc.ir import ops
from irc.runtime.reference.common import Array, deliver, widen
from irc.runtime.registry import kernel

# erf(x) = tanh(x * P(x*x)) within 2.5e-7 relative: a minimax fit on [0, 4], highest power first.
ERF_POLYNOMIAL = (
    1.41852898e-07,
    -5.66848773e-06,
    8.76374037e-05,
    -6.19784868e-04,
    -1.91830551e-04,
    0.102769056,
    1.12837927,
)
ERF_SATURATES = 4.2


@kernel(ops.TruncDiv)
def trunc_div(a: Array, b: Array) -> Array:
    return np.floor_divide(a - np.fmod(a, b), b)


@kernel(ops.Pow)
def pow_(a: Array, b: Array) -> Array:
    if a.dtype.kind != "i":
        return np.power(a, b)
    # NumPy refuses negative integer powers. Toward zero, only those of 1 and -1 are not 0.
    result = np.power(a, np.where(b < 0, b & 1, b).astype(a.dtype))
    return np.where((b < 0) & (np.abs(a) != 1), a.dtype.type(0), result)


@kernel(ops.Rsqrt)
def rsqrt(x: Array, out: Array | None = None) -> Array:
    return np.reciprocal(np.sqrt(x, out=out), out=out)


@kernel(ops.Erf)
def erf(x: Array, out: Array | None = None) -> Array:
    if x.dtype == np.float64:
        return deliver(np.asarray(np.frompyfunc(math.erf, 1, 1)(x), np.float64), out)
    clamped = np.clip(np.atleast_1d(widen(x)), -ERF_SATURATES, ERF_SATURATES)
    square = clamped * clamped
    series = square * ERF_POLYNOMIAL[0]
    for coefficient in ERF_POLYNOMIAL[1:-1]:
        series += coefficient
        series *= square
    series += ERF_POLYNOMIAL[-1]
    series *= clamped
    return deliver(np.tanh(series, out=series).reshape(x.shape).astype(x.dtype, copy=False), out)


@kernel(ops.Real)
def real(x: Array) -> Array:
    return x.real


@kernel(ops.Imag)
def imag(x: Array) -> Array:
    return x.imag


@kernel(ops.Complex)
def complex_(a: Array, b: Array) -> Array:
    result = np.empty(np.broadcast_shapes(a.shape, b.shape), np.promote_types(a.dtype, np.complex64))
    result.real, result.imag = a, b
    return result


@kernel(ops.Where)
def where(condition: Array, a: Array, b: Array) -> Array:
    return np.where(condition, a, b)
