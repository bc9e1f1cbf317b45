"""Embeddings that are written as a product with one-hot rows."""

from __future__ import annotations

import numpy as np

from irc.ir import Builder, DType, Node, Value, ops
from irc.transforms.base import define_pass
from irc.transforms.match import is_rewritable, is_unit, uniform_value
from irc.transforms.rewrite import RewritePass


@define_pass("fold-one-hot")
class FoldOneHot(RewritePass):
    """Looks rows of constant weights up, instead of multiplying them by a one-hot encoding."""

    group = "simplify"
    requires = ("pruned",)
    after = ("fold-affine",)


def _condition(x: Value) -> Value | None:
    """The bools of which `x` holds ones and zeros."""
    if cast := x.private_producer(ops.Cast):
        return cast.operands[0]
    choice = x.private_producer(ops.Where)
    if not choice or not all(map(is_unit, choice.operands[1:])) or choice.operands[0].shape != x.shape:
        return None
    return choice.operands[0] if list(map(uniform_value, choice.operands[1:])) == [1, 0] else None


def _encoded_indices(x: Value) -> Value | None:
    """For one-hot rows along the last axis, the indices, with a last axis of size 1."""
    condition = _condition(x)
    if not condition or not (test := condition.producer(ops.Equal)):
        return None
    indices, positions = test.operands
    if positions.const is None or indices.dtype not in (DType.INT32, DType.INT64):
        return None
    if indices.shape != (*x.shape[:-1], 1) or positions.shape[-1:] != (positions.const.size,):
        return None
    return indices if np.array_equal(positions.const.ravel(), np.arange(positions.const.size)) else None


@FoldOneHot.rule(ops.Dense)
def look_up(node: Node[ops.Dense], b: Builder) -> Value | None:
    """dense(one_hot(i), w, c) = gather(w + c, i), with a last row of c alone for every index out of range."""
    x, weights, *rest = node.operands
    bias = rest[0].const if rest else np.zeros((), x.dtype.numpy)
    if node.op.activation != "none" or weights.const is None or bias is None or not is_rewritable(weights):
        return None
    if not (indices := _encoded_indices(x)) or not np.isfinite(weights.const).all():
        return None
    table = b.const(np.pad(weights.const, ((0, 1), (0, 0))) + bias)
    table.name = weights.name
    rows = b.emit(ops.Min(), b.emit(ops.Max(), b.squeeze(indices, [x.rank - 1]), -1), len(weights.const))
    return b.emit(ops.Gather(), table, rows)
