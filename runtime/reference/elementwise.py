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
# From here on, erf rounds to 1 in float32.
ERF_SATURATES = 4.2
# For x >= 0 and t = 2 / (2 + x), erfc(x) = t * exp(P(2t - 1) - x*x). These P interpolate at Chebyshev points, highest
# power first, and leave a relative error of 1e-7 and 2e-13.
ERFC_SINGLE = (
    4.65786248e-06, 0.000332440702, -0.000219426882, -0.00204580603, 0.00178649683, 0.0087016009, -0.0098772444,
    -0.0468742683, 0.0473435276, 0.67264217, -0.671794084,
)  # fmt: skip
ERFC_DOUBLE = (
    7.692585274091234e-09, -1.1972809696327086e-07, 1.2244535078618518e-07, 8.627644685633565e-07,
    -1.6256944352631841e-06, -2.369871431849037e-06, 8.837569710166186e-06, -3.859035207715743e-07,
    -3.0326692423011043e-05, 3.2050431282872594e-05, 7.144555732575891e-05, -0.00017441888518616335,
    -9.374350409043487e-05, 0.0006737069752070249, -0.00014624608854353207, -0.002345816673435494,
    0.0017589335580631715, 0.008824938899278588, -0.009872689371288856, -0.04689561024405632, 0.04734330684212884,
    0.6726432239777977, -0.6717940840566935,
)  # fmt: skip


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


@kernel(ops.Erfc)
def erfc(x: Array) -> Array:
    distance = np.abs(x, dtype=np.float64)
    t = 2 / (2 + distance)
    exponent = np.polyval(ERFC_DOUBLE if x.dtype == np.float64 else ERFC_SINGLE, 2 * t - 1) - distance * distance
    tail = t * np.exp(exponent)
    return np.where(x < 0, 2 - tail, tail).astype(x.dtype, copy=False)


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
