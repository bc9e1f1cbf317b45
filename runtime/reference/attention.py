"""Scaled dot-product attention."""

from __future__ import annotations

import numpy as np

from irc.ir import ops
from irc.runtime.reference.common import Array, widen
from irc.runtime.registry import kernel


@kernel(ops.Attention)
def attention(query: Array, key: Array, value: Array, mask: Array | None = None, *, scale: float) -> Array:
    # Scores lie key-major, since NumPy reduces across rows several times faster than along them.
    scores = np.matmul(widen(key), (widen(query) * scale).swapaxes(-1, -2))
    if mask is not None:
        scores += np.atleast_2d(mask).swapaxes(-1, -2)
    scores -= scores.max(-2, keepdims=True, initial=-np.inf)
    weights = np.exp(scores, out=scores).swapaxes(-1, -2)
    result = np.matmul(weights, widen(value))
    if key.shape[-2]:
        result /= np.matmul(weights, np.ones((key.shape[-2], 1), weights.dtype))
    return result.astype(query.dtype, copy=False)
