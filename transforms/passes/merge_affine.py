"""Merging of chains of constant scales and shifts."""

from __future__ import annotations

import attrs
import numpy as np

from irc.ir import Builder, DType, Node, Op, Value, ops
from irc.transforms.affine import Affine, as_affine
from irc.transforms.base import Numerics, define_pass
from irc.transforms.exactness import is_rounding_visible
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


@attrs.define
class _Run:
    """Consecutive steps, and what they come to; None for a step that merges with no other."""

    steps: list[Node[Op]]
    total: Affine | None

    def shorter(self) -> Affine | None:
        """The total in the precision of the data, if it takes fewer nodes than the steps."""
        if not self.total or len(self.steps) == 1:
            return None
        x = self.total.x
        rounded = Affine(x, np.asarray(self.total.scale, x.dtype.numpy), np.asarray(self.total.shift, x.dtype.numpy))
        return rounded if rounded.scales + rounded.shifts < len(self.steps) else None


def _is_moderate(affine: Affine) -> bool:
    size = abs(affine.scale)
    return affine.has_small_shift and bool(((size < _MAX_SCALE) & (size > 1 / _MAX_SCALE)).all())


def _compose(inner: Affine, outer: Affine) -> Affine | None:
    arrays = inner.scale, inner.shift, outer.scale, outer.shift
    if np.broadcast(*arrays).size > max(array.size for array in arrays):
        return None
    scaled = Affine(inner.x, inner.scale * outer.scale, inner.shift * outer.scale)
    if not _is_moderate(scaled) or not inner.has_small_shift:
        return None
    return Affine(inner.x, scaled.scale, scaled.shift + outer.shift)


def _input(node: Node[Op]) -> Value | None:
    """The one operand of a step that is no constant."""
    variable = [x for x in node.operands if x.const is None] if isinstance(node.op, _STEPS) else []
    return variable[0] if len(variable) == 1 else None


def _chain_ending_at(last: Node[Op]) -> list[Node[Op]]:
    """The steps up to this one, or none if a further step follows. Each chain is so looked at once."""
    if is_private(last.result) and _input(last.result.users[0]):
        return []
    steps, node = [], last
    while x := _input(node):
        steps.append(node)
        if not x.node or not is_private(x):
            break
        node = x.node
    return steps[::-1]


def _runs(steps: list[Node[Op]]) -> list[_Run]:
    runs: list[_Run] = []
    for step in steps:
        affine = as_affine(step)
        affine = affine if affine and _is_moderate(affine) else None
        if affine and runs and runs[-1].total and (total := _compose(runs[-1].total, affine)):
            runs[-1].steps.append(step)
            runs[-1].total = total
        else:
            runs.append(_Run([step], affine))
    return runs


@MergeAffine.rule(*_STEPS)
def merge_chain(node: Node[Op], b: Builder) -> Value | None:
    """(x * a + c) * d + e = x * (a * d) + (c * d + e), where that takes fewer nodes."""
    if node.result.dtype not in (DType.FLOAT32, DType.FLOAT64) or len(steps := _chain_ending_at(node)) < 2:
        return None
    runs = _runs(steps)
    if not any(run.shorter() for run in runs) or not (x := _input(steps[0])):
        return None
    if is_rounding_visible(node.result):
        return None
    for run in runs:
        if merged := run.shorter():
            x = b.mul(x, merged.scale) if merged.scales else x
            x = b.add(x, merged.shift) if merged.shifts else x
        else:
            for step in run.steps:
                x = b.emit(step.op, *(x if operand.const is None else operand for operand in step.operands))
    return x
