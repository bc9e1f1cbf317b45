"""What follows a float32 convolution or dense layer, done while its result is still in cache."""

from __future__ import annotations

import numpy as np

from irc.runtime.kernels.common import Array
from irc.runtime.kernels.workspace import BLOCK, filled, scratch, spans

TILE = 2**13


def tile_bias(bias: Array | None, count: int) -> Array | None:
    """The bias repeated into one long row, since NumPy pays for each row that it broadcasts over."""
    if bias is None or count < 4 * TILE or not 0 < bias.size <= TILE // 8:
        return bias
    rows = scratch("bias", (TILE // bias.size, bias.size))
    rows[:] = bias
    return rows.reshape(-1)


def add_bias(flat: Array, bias: Array) -> None:
    whole = flat.size - flat.size % bias.size
    rows = flat[:whole].reshape(-1, bias.size)
    np.add(rows, bias, rows)
    if whole < flat.size:
        rest = flat[whole:]
        np.add(rest, bias[: rest.size], rest)


def clamp(x: Array, *, activation: str, out: Array | None = None) -> Array:
    """`relu` or `relu6` of a float32 array."""
    if out is None:
        out = np.empty(x.shape, np.float32)
    if x.size <= BLOCK:
        zeros = filled(0)[: x.size].reshape(x.shape)
        if activation == "relu":
            return np.maximum(x, zeros, out=out)
        return np.minimum(np.maximum(x, zeros, out=out), filled(6)[: x.size].reshape(x.shape), out=out)
    if x.ndim > 1 and x.flags.c_contiguous and out.flags.c_contiguous:
        clamp(x.reshape(-1), activation=activation, out=out.reshape(-1))
    elif len(x) == 1:
        clamp(x[0], activation=activation, out=out[0])
    else:
        for span in spans(len(x), BLOCK * len(x) // x.size):
            clamp(x[span], activation=activation, out=out[span])
    return out


def staging(out: Array) -> Array:
    """Where to compute a block: in place if `out` is contiguous, as the BLAS and long loops want."""
    return out if out.flags.c_contiguous else scratch("block", out.shape)


def finish(block: Array, bias: Array | None, residual: Array | None, activation: str, out: Array) -> None:
    """`out = activation(block + bias + residual)`, overwriting the contiguous `block`."""
    if bias is not None and block.size:
        add_bias(block.reshape(-1), bias)
    if residual is not None:
        block = np.add(block, residual, out if activation == "none" else block)
    if activation != "none":
        clamp(block, activation=activation, out=out)
    elif block is not out:
        out[...] = block
