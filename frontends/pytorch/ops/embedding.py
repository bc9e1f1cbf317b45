"""Embeddings, and bags of them."""

from __future__ import annotations

import math

from irc.frontends.pytorch.builder import FormulaBuilder
from irc.frontends.pytorch.lowering import LOWERINGS, Size, SourceNode
from irc.frontends.pytorch.ops.common import as_index, with_last_axis
from irc.frontends.pytorch.ops.distances import renorm
from irc.frontends.pytorch.ops.indexing import checked_index, scatter_rows
from irc.ir import Value, ops
from irc.ir.ops.indexing import Reduction

_SUM, _MEAN, _MAX = range(3)


@LOWERINGS.register("embedding")
def embedding(b: FormulaBuilder, weight: Value, indices: Value, padding_idx: Size = -1) -> Value:
    """The padding index matters only to gradients."""
    return b.gather(weight, checked_index(b, indices))


@LOWERINGS.register("embedding_renorm")
def embedding_renorm(b: FormulaBuilder, x: Value, indices: Value, max_norm: float, norm_type: float) -> Value:
    rows = b.flatten(as_index(b, indices))
    return scatter_rows(b, x, 0, rows, renorm(b, b.gather(x, rows), norm_type, 0, max_norm))


@LOWERINGS.register("embedding_bag", "_embedding_bag", "_embedding_bag_forward_only")
def embedding_bag(
    b: FormulaBuilder, weight: Value, indices: Value, offsets: Value, node: SourceNode, mode: int = _SUM,
    per_sample_weights: Value | None = None, include_last_offset: bool = False, padding_idx: int | None = None,
) -> Value:  # fmt: skip
    """An empty bag gives zeros. What is padding, or lies past the last offset, goes into a spare bag."""
    rows, offsets = embedding(b, weight, indices), as_index(b, offsets)
    count = b.sub(b.size(offsets, 0), int(include_last_offset))
    zeros = b.expand(b.const(0), [b.add(b.size(indices, 0), 1)])
    openings = b.emit(ops.ScatterElements(0, "add"), zeros, offsets, b.full_like(offsets, 1))
    bags = b.sub(b.slice(b.emit(ops.CumSum(0), openings), 0, 0, -1), 1)
    if padding_idx is not None:  # to the inner ops, -1 means none
        padding = b.mod(padding_idx, b.size(weight, 0)) if node.op == "embedding_bag" else padding_idx
        bags = b.where(b.equal(as_index(b, indices), padding), count, bags)
    if per_sample_weights:
        rows = b.mul(rows, with_last_axis(b, per_sample_weights))

    def gathered(values: Value, start: float, reduction: Reduction) -> Value:
        empty = b.expand(b.const(start, values.dtype), [b.add(count, 1), b.size(values, 1)])
        return b.slice(scatter_rows(b, empty, 0, bags, values, reduction), 0, 0, count)

    if mode == _SUM:
        return gathered(rows, 0, "add")
    members = gathered(b.cast(with_last_axis(b, b.full_like(bags, 1)), rows.dtype), 0, "add")
    if mode == _MEAN:
        return b.div(gathered(rows, 0, "add"), b.max(members, 1))
    return b.where(b.equal(members, 0), 0, gathered(rows, -math.inf, "max"))
