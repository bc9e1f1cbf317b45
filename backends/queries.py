"""What several backends need to know about a value or a node."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from irc.ir import Array, Dim, Value, dims, ops
from irc.ir.constant import compact

# Below this, the bytes saved are not worth another op at run time.
_MAX_REPEATED_BYTES = 2**16


def static_sizes(shape: Sequence[Dim], dynamic: int = -1) -> list[int]:
    return [size if isinstance(size, int) else dynamic for size in shape]


def broadcast_shape(x: Value, rank: int) -> tuple[Dim, ...]:
    """The shape of `x` as broadcasting to `rank` axes sees it."""
    return (1,) * (rank - x.rank) + x.shape


def is_natural(x: Value) -> bool:
    """Whether no element can be negative."""
    if x.const is not None:
        return bool((x.const >= 0).all())
    if x.dtype.numpy.kind == "u" or x.producer(ops.ArgReduce, ops.NonZero):
        return True
    return x.contents is not None and all(size is not None and dims.at_most(0, size) for size in x.contents.flat)


def is_size(x: Value) -> bool:
    """Whether the elements are sizes, or numbers as small."""
    if x.contents is None:
        return False
    return all(size is not None and (dims.symbols(size) or abs(size) < 2**31) for size in x.contents.flat)


def may_be_nan(x: Value) -> bool:
    if x.const is not None:
        return x.dtype.is_float and bool(np.isnan(x.const).any())
    cast = x.producer(ops.Cast)
    return (cast.operands[0] if cast else x).dtype.numpy.kind in "fc" and x.dtype.is_float


def is_worth_expanding(array: Array) -> bool:
    """Whether a constant repeats so much that a file should hold its `compact` form, and an op to broadcast that."""
    return array.nbytes - compact(array).nbytes > _MAX_REPEATED_BYTES
