"""Merging of chains of constant scales and shifts."""

from __future__ import annotations

import numpy as np

from irc.ir import Builder, DType, Node, Op, Value, ops
from irc.transforms.affine import Affine, as_affine
from irc.transforms.base import Numerics, define_pass
from irc.transforms.match import is_private
from irc.transforms.rewrite import RewritePass

_STEPS = (ops.Add, ops.Sub, ops.Mul, ops.Div, ops.Neg)
# Beyond this a chain may overflow or underflow on the way, which its merged form would not.
_MAX_SCALE = 2.0**40


@define_pass("merge-affine")
class MergeAffine(RewritePass):
    """Turns a chain of arithmetic with constants into one multiplication and one addition at most."""

    numerics = Numerics.REASSOCIATING
    group = "simplify"
    requires = ("pruned",)
    after = ("recognize-activations", "recognize-attention", "recognize-norms")


def _is_moderate(affine: Affine) -> bool:
    size = abs(affine.scale)
    return affine.has_small_shift and bool(((size < _MAX_SCALE) & (size > 1 / _MAX_SCALE)).all())


def _compose(inner: Affine, outer: Affine) -> Affine | None:
    arrays = inner.scale, inner.shift, outer.scale, outer.shift
    if np.broadcast(*arrays).size > max(array.size for array in arrays):
        return None
    scaled = Affine(inner.x, inner.scale * outer.scale, inner.shift * outer.scale)
    if not all(map(_is_moderate, (inner, outer, scaled))):
        return None
    return Affine(inner.x, scaled.scale, scaled.shift + outer.shift)


def _step_before(x: Value) -> Affine | None:
    return as_affine(x.node) if x.node and isinstance(x.node.op, _STEPS) and is_private(x) else None


@MergeAffine.rule(*_STEPS)
def merge_chain(node: Node[Op], b: Builder) -> Value | None:
    """(x * a + c) * d + e = x * (a * d) + (c * d + e), where that takes fewer nodes."""
    dtype = node.result.dtype
    if dtype == DType.FLOAT16 or not any(x.node and isinstance(x.node.op, _STEPS) for x in node.operands):
        return None
    chain = as_affine(node)
    for length in (2, 3):  # the nodes before these have been merged already
        inner = chain and _step_before(chain.x)
        if not chain or not inner or not (chain := _compose(inner, chain)):
            return None
        merged = Affine(chain.x, np.asarray(chain.scale, dtype.numpy), np.asarray(chain.shift, dtype.numpy))
        if merged.scales + merged.shifts < length:
            scaled = b.mul(merged.x, merged.scale) if merged.scales else merged.x
            return b.add(scaled, merged.shift) if merged.shifts else scaled
    return None
