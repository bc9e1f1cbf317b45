"""What follows a float32 convolution or dense layer, done while its result is still in cache."""

from __future__ import annotations

import numpy as np

from irc.runtime.kernels.common import Array
from irc.runtime.kernels.workspace import filled, in_blocks, scratch

TILE = 2**13
ZERO, SIX = np.float32(0), np.float32(6)
# From NumPy 2 one pass of `clip` beats `maximum` and `minimum`, which read two more arrays.
CLIP_IS_FAST = not np.__version__.startswith("1.")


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


def clamp_block(x: Array, *, activation: str, out: Array) -> Array:
    zeros = filled(0)[: x.size].reshape(x.shape)
    if activation == "relu":
        return np.maximum(x, zeros, out=out)
    # Only the last pass goes to a strided result, since those passes are slower.
    floored = np.maximum(x, zeros, out=out if out.flags.c_contiguous else scratch("clamp", x.shape))
    return np.minimum(floored, filled(6)[: x.size].reshape(x.shape), out=out)


def staging(out: Array) -> Array:
    """Where to compute a block: in place if `out` is contiguous, as the BLAS and long loops want."""
    return out if out.flags.c_contiguous else scratch("block", out.shape)


def finish(block: Array, bias: Array | None, residual: Array | None, activation: str, out: Array) -> None:
    """`out = activation(block + bias + residual)`, overwriting the contiguous `block`."""
    if bias is not None and block.size:
        add_bias(block.reshape(-1), bias)
    if residual is not None:
        block = np.add(block, residual, out if activation == "none" else block)
    if activation == "relu6" and CLIP_IS_FAST:
        block.clip(ZERO, SIX, out)
    elif activation != "none":
        in_blocks(clamp_block, block, activation=activation, out=out)
    elif block is not out:
        out[...] = block
