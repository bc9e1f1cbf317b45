"""Fast float32 activations. Each makes several passes, so it works on blocks that stay in cache.

Separate ops are not chained block by block. On a Xeon with AVX-512 that was slower on tensors up to 4 MB, and only a
fifth faster at 16 MB.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from irc.runtime.numpy.blocks import BLOCK, filled, spans
from irc.runtime.numpy.epilogue import CLAMPS, with_vector
from irc.runtime.numpy.order import is_feature_major
from irc.runtime.numpy.tape import Tape, recorded
from irc.runtime.reference.common import Array
from irc.runtime.reference.elementwise import ERF_POLYNOMIAL

# gelu(x) = h + h * tanh(h * P(h*h)) with h = x / 2. This P is that of erf, rescaled.
GELU_POLYNOMIAL = tuple(np.float32(c * 2 ** (len(ERF_POLYNOMIAL) - 0.5 - i)) for i, c in enumerate(ERF_POLYNOMIAL))
GELU_TANH_POLYNOMIAL = (np.float32(8 * 0.044715 * math.sqrt(2 / math.pi)), np.float32(2 * math.sqrt(2 / math.pi)))


def elementwise_blocks(x: Array, out: Array, shares: int = 1, keep_rows: bool = False) -> list[tuple[Array, Array]]:
    """Matching parts of two arrays of one shape, each of at most `BLOCK` elements."""
    if x.size <= BLOCK:
        return [(x, out)]
    if is_feature_major(out) and not keep_rows:
        x, out = np.moveaxis(x, -1, 0), np.moveaxis(out, -1, 0)
    if x.flags.c_contiguous and out.flags.c_contiguous:
        x, out = (array.reshape(-1, *x.shape[-1:] * keep_rows) for array in (x, out))
    if len(x) == 1:
        return elementwise_blocks(x[0], out[0], shares, keep_rows)
    parts = spans(len(x), BLOCK * len(x) // x.size, shares)
    return [pair for span in parts for pair in elementwise_blocks(x[span], out[span], 1, keep_rows)]


def in_blocks(function: Callable[..., Array], x: Array, *, out: Array | None = None, **attributes: Any) -> Array:
    """An elementwise kernel, applied to at most `BLOCK` elements at a time."""
    if x.size <= BLOCK:
        return function(x, out=np.empty(x.shape, x.dtype) if out is None else out, **attributes)
    return block_by_block(function, x, out=out, **attributes)


@recorded
def block_by_block(
    tape: Tape, /, function: Callable[..., Array], x: Array, *, out: Array | None = None, **attributes: Any
) -> Array:
    out = tape.result(out, x.shape)
    tape.expect(4 * x.size)
    for source, target in tape.spread(elementwise_blocks(x, out, tape.threads)):
        tape.add(function, source, out=target, **attributes)
    return out


@recorded
def clamp_blocks(tape: Tape, x: Array, *, activation: str, out: Array | None = None) -> Array:
    out = tape.result(out, x.shape)
    tape.expect(x.size)
    for source, target in tape.spread(elementwise_blocks(x, out, tape.threads)):
        for (ufunc, bound), operand in zip(CLAMPS[activation], (source, target), strict=False):
            tape.add(ufunc, operand, filled(bound)[: source.size].reshape(source.shape), out=target)
    return out


@recorded
def prelu_blocks(tape: Tape, x: Array, slopes: Array, *, out: Array | None = None) -> Array:
    """With one slope for each element of the last axis, which has at most `BLOCK`."""
    out = tape.result(out, x.shape)
    tape.expect(4 * x.size)
    for source, target in tape.spread(elementwise_blocks(x, out, tape.threads, keep_rows=True)):
        zeros, below = filled(0)[: source.size].reshape(source.shape), tape.scratch("block", source.shape)
        tape.add(np.minimum, source, zeros, out=below)
        with_vector(tape, np.multiply, below, slopes.reshape(-1), below)
        tape.add(np.maximum, source, zeros, out=target)
        tape.add(np.add, target, below, target)
    return out


@recorded
def gelu_blocks(tape: Tape, x: Array, *, approximate: bool, out: Array | None = None) -> Array:
    out = tape.result(out, x.shape)
    first, *rest = GELU_TANH_POLYNOMIAL if approximate else GELU_POLYNOMIAL
    tape.expect(16 * x.size)
    for source, target in tape.spread(elementwise_blocks(x, out, tape.threads)):
        square, series = tape.scratch("block", (2, *source.shape))
        tape.add(np.multiply, source, np.array(0.5, np.float32), target)
        tape.add(np.square, target, square)
        tape.add(np.multiply, square, np.array(first), series)
        for count, coefficient in enumerate(rest, 1):
            tape.add(np.add, series, np.array(coefficient), series)
            tape.add(np.multiply, series, target if count == len(rest) else square, series)
        tape.add(np.tanh, series, series)
        tape.add(np.multiply, series, target, series)
        tape.add(np.add, series, target, target)
    return out
