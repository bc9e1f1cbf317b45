"""Questions that rules ask about operands."""

from __future__ import annotations

import numpy as np

from irc.ir import Array, Node, Op, Trait, Value, dims
from irc.ir.constant import compact


def uniform_value(value: Value) -> float | None:
    """The number that every element of a non-empty constant equals."""
    if value.const is None or not value.const.size or value.const.dtype.kind == "c":
        return None
    stored = compact(value.const)
    first: float = stored.flat[0].item()
    return first if stored.flat[-1] == first and (stored == first).all() else None


def broadcasts_into(small: Value, large: Value) -> bool:
    """Whether broadcasting `small` against `large` provably leaves the shape of `large`."""
    pairs = zip(reversed(small.shape), reversed(large.shape), strict=False)
    return small.rank <= large.rank and all(a == 1 or dims.equal(a, b) for a, b in pairs)


def with_constant(node: Node[Op]) -> tuple[Value, Value] | None:
    """The operands of a binary op as (other, constant). The constant may come first only if the op commutes."""
    a, b = node.operands
    if b.const is not None:
        return a, b
    return (b, a) if a.const is not None and Trait.COMMUTATIVE in node.op.traits else None


def per_channel(constant: Value, x: Value, axis: int) -> Array | None:
    """A constant that varies along one axis of `x` at most, as a vector of that axis's static size."""
    channels = x.shape[axis]
    if constant.const is None or not isinstance(channels, int) or not broadcasts_into(constant, x):
        return None
    stored = compact(constant.const)
    sizes = (1,) * (x.rank - stored.ndim) + stored.shape
    if any(size != 1 for other, size in enumerate(sizes) if other != axis):
        return None
    return np.broadcast_to(stored.reshape(-1), channels)
