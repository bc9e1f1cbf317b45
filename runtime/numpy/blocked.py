"""Fast float32 activations. Each makes several passes, so it works on blocks that stay in cache."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from irc.runtime.numpy.blocks import BLOCK, filled, spans
from irc.runtime.numpy.epilogue import CLAMPS, with_vector
from irc.runtime.numpy.order import is_feature_major
from irc.runtime.numpy.plans import Plan, planned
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


@planned
def block_by_block(
    plan: Plan, /, function: Callable[..., Array], x: Array, *, out: Array | None = None, **attributes: Any
) -> Array:
    out = plan.result(out, x.shape)
    plan.expect(4 * x.size)
    for source, target in plan.spread(elementwise_blocks(x, out, plan.threads)):
        plan.add(function, source, out=target, **attributes)
    return out


@planned
def clamp_blocks(plan: Plan, x: Array, *, activation: str, out: Array | None = None) -> Array:
    out = plan.result(out, x.shape)
    plan.expect(x.size)
    for source, target in plan.spread(elementwise_blocks(x, out, plan.threads)):
        for (ufunc, bound), operand in zip(CLAMPS[activation], (source, target), strict=False):
            plan.add(ufunc, operand, filled(bound)[: source.size].reshape(source.shape), out=target)
    return out


@planned
def prelu_blocks(plan: Plan, x: Array, slopes: Array, *, out: Array | None = None) -> Array:
    """With one slope for each element of the last axis, which has at most `BLOCK`."""
    out = plan.result(out, x.shape)
    plan.expect(4 * x.size)
    for source, target in plan.spread(elementwise_blocks(x, out, plan.threads, keep_rows=True)):
        zeros, below = filled(0)[: source.size].reshape(source.shape), plan.scratch("block", source.shape)
        plan.add(np.minimum, source, zeros, out=below)
        with_vector(plan, np.multiply, below, slopes.reshape(-1), below)
        plan.add(np.maximum, source, zeros, out=target)
        plan.add(np.add, target, below, target)
    return out


@planned
def gelu_blocks(plan: Plan, x: Array, *, approximate: bool, out: Array | None = None) -> Array:
    out = plan.result(out, x.shape)
    first, *rest = GELU_TANH_POLYNOMIAL if approximate else GELU_POLYNOMIAL
    plan.expect(16 * x.size)
    for source, target in plan.spread(elementwise_blocks(x, out, plan.threads)):
        square, series = plan.scratch("block", (2, *source.shape))
        plan.add(np.multiply, source, np.array(0.5, np.float32), target)
        plan.add(np.square, target, square)
        plan.add(np.multiply, square, np.array(first), series)
        for count, coefficient in enumerate(rest, 1):
            plan.add(np.add, series, np.array(coefficient), series)
            plan.add(np.multiply, series, target if count == len(rest) else square, series)
        plan.add(np.tanh, series, series)
        plan.add(np.multiply, series, target, series)
        plan.add(np.add, series, target, target)
    return out
