"""Scaled dot-product attention."""

from __future__ import annotations

import numpy as np

from irc.ir import ops
from irc.runtime.reference.common import Array, widen
from irc.runtime.registry import kernel


@kernel(ops.Attention)
def attention(
    query: Array, key: Array, value: Array, mask: Array | None = None, *, scale: float, zero_nan_rows: bool = False
) -> Array:
    # Scores lie key-major, since NumPy reduces across rows several times faster than along them.
    scores = np.matmul(widen(key), (widen(query) * scale).swapaxes(-1, -2))
    if mask is not None:
        scores += np.atleast_2d(mask).swapaxes(-1, -2)
    scores -= scores.max(-2, keepdims=True, initial=-np.inf)
    weights = np.exp(scores, out=scores).swapaxes(-1, -2)
    totals = np.matmul(weights, np.ones((key.shape[-2], 1), weights.dtype))
    if zero_nan_rows:
        clear_nan_rows(weights, totals)
    result = np.matmul(weights, widen(value))
    if key.shape[-2]:
        result /= totals
    return result.astype(query.dtype, copy=False)


def clear_nan_rows(weights: Array, totals: Array) -> None:
    """Where a total is NaN, makes its weights 0 and the total 1, in place. The totals broadcast to the weights."""
    undefined = np.isnan(totals)
    if undefined.any():
        np.copyto(weights, 0, where=undefined)
        np.copyto(totals, 1, where=undefined)
