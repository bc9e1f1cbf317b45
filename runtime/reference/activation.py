"""Activation kernels. Scalars take the operand's dtype, since NumPy 1.26 would widen a 0-d operand."""

from __future__ import annotations

import math

import numpy as np

from irc.ir import ops
from irc.runtime.reference.common import Array, deliver, widen
from irc.runtime.reference.elementwise import erf
from irc.runtime.registry import kernel


@kernel(ops.Relu)
def relu(x: Array, out: Array | None = None) -> Array:
    return np.maximum(x, x.dtype.type(0), out=out)


@kernel(ops.Clip)
def clip(x: Array, *, low: float, high: float, out: Array | None = None) -> Array:
    return x.clip(x.dtype.type(low), x.dtype.type(high), out=out)


@kernel(ops.LeakyRelu)
def leaky_relu(x: Array, *, alpha: float, out: Array | None = None) -> Array:
    scaled = x * x.dtype.type(alpha)
    if 0 < alpha <= 1:
        return np.maximum(x, scaled, out=out)
    return deliver(np.where(x < 0, scaled, x), out)


@kernel(ops.PRelu)
def prelu(a: Array, b: Array, out: Array | None = None) -> Array:
    zero = a.dtype.type(0)
    if not np.isfinite(b).all():  # the faster form would multiply such a slope by zero
        return deliver(np.where(a < 0, a * b, a), out)
    return np.add(np.minimum(a, zero) * b, np.maximum(a, zero), out=out)


@kernel(ops.Elu)
def elu(x: Array, *, alpha: float, out: Array | None = None) -> Array:
    zero = x.dtype.type(0)
    return np.add(np.expm1(np.minimum(x, zero)) * x.dtype.type(alpha), np.maximum(x, zero), out=out)


@kernel(ops.Sigmoid)
def sigmoid(x: Array, out: Array | None = None) -> Array:
    denominator = np.exp(np.negative(x, out=out), out=out)
    return np.reciprocal(np.add(denominator, x.dtype.type(1), out=out), out=out)


@kernel(ops.HardSigmoid)
def hard_sigmoid(x: Array, *, alpha: float, beta: float, out: Array | None = None) -> Array:
    line = np.add(np.multiply(x, x.dtype.type(alpha), out=out), x.dtype.type(beta), out=out)
    return clip(line, low=0, high=1, out=out)


@kernel(ops.Silu)
def silu(x: Array, out: Array | None = None) -> Array:
    return np.multiply(x, sigmoid(x, np.empty_like(x)), out=out)


@kernel(ops.HardSwish)
def hard_swish(x: Array, out: Array | None = None) -> Array:
    return np.multiply(x, hard_sigmoid(x, alpha=1 / 6, beta=0.5, out=np.empty_like(x)), out=out)


@kernel(ops.Softplus)
def softplus(x: Array, out: Array | None = None) -> Array:
    return np.add(np.log1p(np.exp(-np.abs(x))), relu(x), out=out)


@kernel(ops.Gelu)
def gelu(x: Array, *, approximate: bool, out: Array | None = None) -> Array:
    wide = np.atleast_1d(widen(x))
    if approximate:
        gate = np.tanh(math.sqrt(2 / math.pi) * (wide + 0.044715 * wide * wide * wide))
    else:
        gate = erf(wide * math.sqrt(0.5))
    gate += 1
    gate *= 0.5
    gate *= wide
    return deliver(gate.reshape(x.shape).astype(x.dtype, copy=False), out)
