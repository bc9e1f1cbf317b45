"""Merging of casts."""

from __future__ import annotations

import numpy as np

from irc.ir import Builder, DType, Node, Value, dims, ops
from irc.transforms.base import define_pass
from irc.transforms.rewrite import RewritePass


@define_pass("merge-casts")
class MergeCasts(RewritePass):
    """Skips a cast on the way to another, where it provably changes no value."""

    group = "simplify"
    after = ("fold-constants",)
    before = ("cse",)


def _whole_numbers(dtype: DType) -> tuple[float, float]:
    """The range in which a bool, integer or float type holds every integer."""
    if dtype == DType.BOOL:
        return 0, 1
    if dtype.is_integer:
        return np.iinfo(dtype.numpy).min, np.iinfo(dtype.numpy).max
    limit = 2 ** (np.finfo(dtype.numpy).nmant + 1)
    return -limit, limit


def _proved_range(x: Value) -> tuple[float, float]:
    """Bounds on the elements of an integer or bool tensor."""
    node, limits = x.node, _whole_numbers(x.dtype)
    if node and (isinstance(node.op, ops.ArgReduce) or (isinstance(node.op, ops.TopK) and x is node.results[1])):
        return 0, min(limits[1], dims.bounds(node.operands[0].shape[node.op.axis])[1])
    return limits


def _holds(dtype: DType, x: Value) -> bool:
    """Whether `dtype` can represent every element that `x` may have."""
    if dtype.is_carried:
        return False
    if x.dtype.numpy.kind in "fc":
        return np.can_cast(x.dtype.numpy, dtype.numpy)
    (low, high), (lowest, highest) = _proved_range(x), _whole_numbers(dtype)
    return lowest <= low and high <= highest


@MergeCasts.rule(ops.Cast)
def skip_lossless_cast(node: Node[ops.Cast], b: Builder) -> Value | None:
    """cast(cast(x, t), u) = cast(x, u), if t holds every value of x."""
    inner = node.operands[0].producer(ops.Cast)
    if not inner or not _holds(inner.op.dtype, x := inner.operands[0]):
        return None
    target = node.op.dtype
    if target == x.dtype:
        return x
    # Out of range, integers wrap but floats need not. And few targets cast storage types to all others.
    wraps = x.dtype.is_integer and not inner.op.dtype.is_integer and target.is_integer and not _holds(target, x)
    return None if wraps or x.dtype.is_carried or target.is_carried else b.cast(x, target)
