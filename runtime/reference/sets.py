"""Tensors as sets."""

from __future__ import annotations

import numpy as np

from irc.ir import ops
from irc.runtime.reference.common import Array
from irc.runtime.registry import kernel


@kernel(ops.Unique)
def unique(x: Array, *, axis: int, sort: bool) -> tuple[Array, ...]:
    _, first, inverse, counts = np.unique(x, True, True, True, axis if x.ndim > 1 else None)
    if not sort:
        order = np.argsort(first)
        first, inverse, counts = first[order], np.argsort(order)[inverse], counts[order]
    return x.take(first, axis), *(vector.astype(np.int64).ravel() for vector in (first, inverse, counts))
