"""Results that lie in the memory of `out` in another order than its own.

Where products are tiled, a dense layer runs a quarter faster feature-major: with the last axis outermost. Each weight
is then read once, in sequence, while the processor computes. Only `wide_dense`, and kernels that are told
`any_order`, may reorder a result. Its readers take any strides, as they do for every view.
"""

from __future__ import annotations

import numpy as np

from irc.runtime.reference.common import Array


def is_feature_major(x: Array) -> bool:
    return not x.flags.c_contiguous and np.moveaxis(x, -1, 0).flags.c_contiguous


def in_order(out: Array, axes: tuple[int, ...]) -> Array:
    """The memory of a contiguous array, seen with the same shape, but with `axes` from outermost to innermost."""
    return out.reshape([out.shape[axis] for axis in axes]).transpose(np.argsort(axes))


def feature_major(out: Array) -> Array:
    return in_order(out, (out.ndim - 1, *range(out.ndim - 1)))
