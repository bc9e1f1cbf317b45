"""Sums that keep their digits along any axes, in any layout.

NumPy adds pairwise only along the axis that is contiguous. Along any other it adds term by term, and a float32 sum
over the pixels of a large channels-last image is then wrong in its third digit.
"""

from __future__ import annotations

import math

import numpy as np

from irc.runtime.reference.common import Array, widen

# Up to this many terms added in turn lose no more than pairwise summation does, which has such runs too.
LONGEST_RUN = 64
# A convolution's products vary in sign and size, so that its runs may be longer, as they are in a BLAS.
LONGEST_WINDOW = 1024
# Adding this many slices first leaves little to be done in double precision, which is several times slower.
SLICES = 16


def accurate_sum(x: Array, axes: tuple[int, ...], keepdims: bool = True) -> Array:
    """The sum, in the type of `widen(x)`."""
    x = widen(x)
    count = math.prod(x.shape[axis] for axis in axes)
    if count <= LONGEST_RUN or x.dtype.kind not in "fc" or not x.size:
        return x.sum(axes, keepdims=keepdims)
    order = sorted(range(x.ndim), key=lambda axis: -x.strides[axis])
    stored = x.transpose(order)
    summed = [place for place, axis in enumerate(order) if axis in axes and x.shape[axis] > 1]
    if stored.flags.c_contiguous and math.prod(stored.shape[summed[0] : summed[-1] + 1]) == count:
        totals = sum_middle_axis(stored.reshape(math.prod(stored.shape[: summed[0]]), count, -1))
        kept = [1 if axis in axes else x.shape[axis] for axis in order]
        totals = totals.reshape(kept).transpose([order.index(axis) for axis in range(x.ndim)])
    else:
        totals = x.sum(axes, np.promote_types(x.dtype, np.float64), keepdims=True).astype(x.dtype)
    return totals if keepdims else totals.squeeze(axes)


def sum_middle_axis(x: Array) -> Array:
    """For a contiguous `[outer, count, inner]`."""
    outer, count, inner = x.shape
    if inner == 1:
        return x.sum(1)
    length, rest = divmod(count, SLICES)
    partial = x[:, rest:].reshape(outer, SLICES, length, inner).sum(1)
    precise = np.promote_types(x.dtype, np.float64)
    return (partial.sum(1, precise) + x[:, :rest].sum(1)).astype(x.dtype)
