"""Scaled dot-product attention, and rotary positions."""

from __future__ import annotations

import numpy as np

from irc.ir import ops
from irc.runtime.reference.common import Array, widen
from irc.runtime.registry import kernel


@kernel(ops.Attention)
def attention(
    query: Array, key: Array, value: Array, mask: Array | None = None,
    starts: Array | None = None, lengths: Array | None = None, *,
    scale: float, zero_nan_rows: bool = False, group: int = 1, causal: bool = False, window: int = 0,
    softcap: float = 0.0,
) -> Array:  # fmt: skip
    # Scores lie key-major, since NumPy reduces across rows several times faster than along them.
    scores = grouped_product(widen(query) * scale, widen(key), group, shared_first=True)
    if softcap:
        scores = softcap * np.tanh(scores / softcap)
    if mask is not None:
        scores += np.atleast_2d(mask).swapaxes(-1, -2)
    hidden = None
    if causal or window or lengths is not None:
        hidden = hidden_keys(scores.shape, starts, lengths, causal, window)
        np.copyto(scores, -np.inf, where=hidden)
    scores -= scores.max(-2, keepdims=True, initial=-np.inf)
    weights = np.exp(scores, out=scores).swapaxes(-1, -2)
    totals = np.matmul(weights, np.ones((key.shape[-2], 1), weights.dtype))
    if zero_nan_rows:
        clear_nan_rows(weights, totals)
    result = grouped_product(weights, widen(value), group)
    if key.shape[-2]:
        result /= totals
    if hidden is not None:
        np.copyto(result, 0, where=np.swapaxes(hidden.all(-2, keepdims=True), -1, -2))
    return result.astype(query.dtype, copy=False)


def grouped_product(own: Array, shared: Array, group: int, shared_first: bool = False) -> Array:
    """`own @ shared`, or else `shared @ own.T`, where each `group` heads of `own` have one head of `shared`."""
    if group > 1:
        own = own.reshape(*own.shape[:-3], shared.shape[-3], group, *own.shape[-2:])
        shared = shared[..., None, :, :]
    product: Array = np.matmul(shared, own.swapaxes(-1, -2)) if shared_first else np.matmul(own, shared)
    if group > 1:
        return product.reshape(*product.shape[:-4], product.shape[-4] * group, *product.shape[-2:])
    return product


def hidden_keys(
    shape: tuple[int, ...], starts: Array | None, lengths: Array | None, causal: bool, window: int
) -> Array:
    """Whether each key is hidden from each query, for scores of the shape `[..., keys, queries]`."""
    per_row = (-1, *[1] * (len(shape) - 1))
    keys, places = np.arange(shape[-2])[:, None], np.arange(shape[-1])
    if starts is not None:
        places = places + starts.reshape(per_row)
    hidden: Array = keys >= (shape[-2] if lengths is None else lengths.reshape(per_row))
    if causal:
        hidden = hidden | (keys > places)
    if window:
        hidden = hidden | (keys <= places - window)
    return hidden


def clear_nan_rows(weights: Array, totals: Array) -> None:
    """Where a total is NaN, makes its weights 0 and the total 1, in place. The totals broadcast to the weights."""
    undefined = np.isnan(totals)
    if undefined.any():
        np.copyto(weights, 0, where=undefined)
        np.copyto(totals, 1, where=undefined)


@kernel(ops.Rotary)
def rotary(x: Array, cos: Array, sin: Array, *, interleaved: bool = False) -> Array:
    width = cos.shape[-1]
    half = width // 2
    first, second = (slice(0, width, 2), slice(1, width, 2)) if interleaved else (slice(half), slice(half, width))
    result = x.copy(order="K")
    result[..., :width] *= cos
    result[..., first] -= x[..., second] * sin[..., first]
    result[..., second] += x[..., first] * sin[..., second]
    return result
