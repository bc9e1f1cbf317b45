"""Sums that keep their digits along any axes, in any layout.

NumPy adds pairwise only along the axis that is contiguous. Along any other it adds term by term, and a float32 sum
over the pixels of a large channels-last image is then wrong in its third digit.
"""

from __future__ import annotations

import functools
import math
from typing import NamedTuple

import numpy as np

from irc.runtime.reference.common import Array, widen

# Up to this many terms added in turn lose no more than pairwise summation does, which has such runs too.
LONGEST_RUN = 64
# A convolution's products vary in sign and size, so that its runs may be longer, as they are in a BLAS.
LONGEST_WINDOW = 1024
# A sum over slices has long inner loops, and shortens what is left to add by this factor.
SLICES = 16


def accurate_sum(x: Array, axes: tuple[int, ...], keepdims: bool = True) -> Array:
    """The sum, in the type of `widen(x)`."""
    x = widen(x)
    count = math.prod(x.shape[axis] for axis in axes)
    if count <= LONGEST_RUN or x.dtype.kind not in "fc" or not x.size:
        return x.sum(axes, keepdims=keepdims)
    layout = summed_layout(x.shape, x.strides, tuple(axes))
    if layout and (stored := x.transpose(layout.order)).flags.c_contiguous:
        totals = sum_middle_axis(stored.reshape(layout.outer, count, -1)).reshape(layout.kept).transpose(layout.back)
    else:
        totals = x.sum(axes, np.promote_types(x.dtype, np.float64), keepdims=True).astype(x.dtype)
    return totals if keepdims else totals.squeeze(axes)


class SummedLayout(NamedTuple):
    order: list[int]
    """The axes from outermost to innermost."""
    back: list[int]
    outer: int
    """The product of the sizes outside the summed axes."""
    kept: list[int]
    """The result's sizes, in that order."""


@functools.lru_cache(256)
def summed_layout(sizes: tuple[int, ...], strides: tuple[int, ...], axes: tuple[int, ...]) -> SummedLayout | None:
    """None unless the summed axes are neighbours in memory."""
    order = sorted(range(len(sizes)), key=lambda axis: -strides[axis])
    places = [place for place, axis in enumerate(order) if axis in axes and sizes[axis] > 1]
    kept = [1 if axis in axes else sizes[axis] for axis in order]
    if math.prod(kept[places[0] : places[-1]]) > 1:
        return None
    return SummedLayout(order, [order.index(axis) for axis in range(len(sizes))], math.prod(kept[: places[0]]), kept)


def sum_middle_axis(x: Array) -> Array:
    """For `[outer, count, inner]` with contiguous matrices."""
    outer, count, inner = x.shape
    if inner == 1:
        return x.sum(1)
    rest = count % SLICES
    partial = x[:, rest:].reshape(outer, SLICES, -1).sum(1).reshape(outer, -1, inner)
    # Only a long sum is worth the slow conversion to double precision.
    totals = partial.sum(1, np.promote_types(x.dtype, np.float64) if count > SLICES * LONGEST_RUN else None)
    return (totals + x[:, :rest].sum(1) if rest else totals).astype(x.dtype, copy=False)
