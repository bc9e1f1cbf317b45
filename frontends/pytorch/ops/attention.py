"""Scaled dot-product attention."""

from __future__ import annotations

import math

from irc.frontends.pytorch.builder import FormulaBuilder
from irc.frontends.pytorch.lowering import LOWERINGS, Scalar, SourceNode, as_value
from irc.frontends.pytorch.ops.activation import safe_softmax
from irc.frontends.pytorch.ops.common import as_float
from irc.frontends.pytorch.ops.random import native_dropout
from irc.ir import DType, Value, ops
from irc.ir.compositions import merge_axes, projected_from, transpose_matrices
from irc.ir.sizes import positions


def _share_heads(b: FormulaBuilder, x: Value, query: Value) -> Value:
    """Repeats each head of keys or values for its group of query heads. A single head broadcasts."""
    if x.shape[-3] in (1, query.shape[-3]):
        return x
    group = b.floor_div(b.size(query, -3), b.size(x, -3))
    return merge_axes(b, b.expand(b.unsqueeze(x, [x.rank - 2]), [group, 1, 1]), x.rank - 3, x.rank - 1)


@LOWERINGS.register("scaled_dot_product_attention")
def attention(
    b: FormulaBuilder, query: Value, key: Value, value: Value, node: SourceNode, attn_mask: Value | None = None,
    dropout_p: float = 0.0, is_causal: bool = False, scale: Scalar | None = None, enable_gqa: bool = False,
) -> Value:  # fmt: skip
    """A query that a mask leaves no key gives zeros. Causality alone always leaves it the first."""
    if enable_gqa:
        key, value = _share_heads(b, key, query), _share_heads(b, value, query)
    if scale is None:
        depth = query.shape[-1]
        scale = 1 / math.sqrt(depth or 1) if isinstance(depth, int) else b.rsqrt(as_float(b, b.size(query, -1), query))
    if not isinstance(scale, int | float):
        query, scale = b.mul(query, as_value(b, scale, query.dtype)), 1.0
    mask, open_ = attn_mask, b.const(0, query.dtype)
    if mask is not None:
        mask = b.where(mask, open_, -math.inf) if mask.dtype == DType.BOOL else b.cast(mask, query.dtype)
    if is_causal:
        is_past = b.less_equal(positions(b, b.size(key, -2)), positions(b, b.size(query, -2), 0, 2))
        mask = b.where(is_past, mask or open_, -math.inf)
    if dropout_p:
        scores = b.matmul(b.mul(query, scale), transpose_matrices(b, key))
        weights = safe_softmax(b, b.add(scores, mask or open_), -1, node)
        return b.matmul(native_dropout(b, weights, dropout_p, True, node)[0], value)
    operands = query, key, value, *filter(None, [mask])
    if mask is None or attn_mask is None:
        return b.emit(ops.Attention(scale), *operands)
    # `zero_nan_rows` hides a NaN among the scores too. In self-attention it is also in the values, and shows anyway.
    if len({projected_from(x) for x in (query, key, value)}) == 1:
        return b.emit(ops.Attention(scale, zero_nan_rows=True), *operands)
    is_blind = b.equal(b.amax(mask, range(mask.rank)[-1:], keepdims=True), -math.inf)
    return b.where(is_blind, 0, b.emit(ops.Attention(scale), *operands))
