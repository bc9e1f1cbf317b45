"""Fast float32 activations and norms. Each makes several passes, so it works on blocks that stay in cache."""

from __future__ import annotations

import math

import numpy as np

from irc.runtime.kernels.common import Array
from irc.runtime.kernels.elementwise import ERF_POLYNOMIAL, ERF_SATURATES
from irc.runtime.kernels.workspace import BLOCK, filled, scratch, spans

# gelu(x) = h + h * tanh(h * P(h*h)) with h = x / 2. This P is that of erf, rescaled.
GELU_POLYNOMIAL = tuple(np.float32(c * 2 ** (len(ERF_POLYNOMIAL) - 0.5 - i)) for i, c in enumerate(ERF_POLYNOMIAL))
GELU_SATURATES = ERF_SATURATES**2 / 2
GELU_TANH_POLYNOMIAL = (np.float32(8 * 0.044715 * math.sqrt(2 / math.pi)), np.float32(2 * math.sqrt(2 / math.pi)))


def gelu_block(x: Array, *, approximate: bool, out: Array) -> Array:
    half, square, series = scratch("block", (3, *x.shape))
    np.multiply(x, np.float32(0.5), half)
    np.multiply(half, half, square)
    if not approximate:
        np.minimum(square, filled(GELU_SATURATES)[: x.size].reshape(x.shape), out=square)
    first, *middle, last = GELU_TANH_POLYNOMIAL if approximate else GELU_POLYNOMIAL
    np.multiply(square, first, series)
    for coefficient in middle:
        np.multiply(np.add(series, coefficient, series), square, series)
    np.multiply(np.add(series, last, series), half, series)
    return np.add(np.multiply(np.tanh(series, series), half, series), half, out)


def row_sums(rows: Array) -> Array:
    """As a column. The BLAS sums rows several times faster than `sum(-1)`."""
    return np.dot(rows, filled(1)[: rows.shape[1]])[:, None]


def as_rows(x: Array, out: Array | None) -> tuple[Array, Array, Array]:
    """The input and the result as matrices, and the result itself."""
    result = np.empty(x.shape, np.float32) if out is None else out
    return x.reshape(-1, x.shape[-1]), result.reshape(-1, x.shape[-1]), result


def norm_rows(
    x: Array, scale: Array | None = None, bias: Array | None = None, *,
    centre: bool, epsilon: float, out: Array | None = None,
) -> Array:  # fmt: skip
    """A layer norm, or without `centre` an RMS norm, over a last axis of 1 to `BLOCK` elements."""
    sources, targets, result = as_rows(x, out)
    share = np.float32(1 / x.shape[-1])
    for span in spans(len(sources), 2 * BLOCK // x.shape[-1]):
        rows, target = sources[span], targets[span]
        if centre:
            rows = np.subtract(rows, row_sums(rows) * share, target)
        variance = np.matmul(rows[:, None], rows[..., None])[:, 0] * share
        np.multiply(rows, 1 / np.sqrt(variance + np.float32(epsilon)), target)
        if scale is not None:
            target *= scale.reshape(-1)
        if bias is not None:
            target += bias.reshape(-1)
    return result


def softmax_rows(x: Array, *, out: Array | None = None) -> Array:
    """Over a last axis of 1 to `BLOCK` elements."""
    sources, targets, result = as_rows(x, out)
    for span in spans(len(sources), 2 * BLOCK // x.shape[-1]):
        rows, target = sources[span], targets[span]
        np.exp(np.subtract(rows, rows.max(1, keepdims=True), target), target)
        target /= row_sums(target)
    return result
