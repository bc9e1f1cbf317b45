"""Scaled dot-product attention."""

from __future__ import annotations

import math

from irc.frontends.pytorch.builder import FormulaBuilder
from irc.frontends.pytorch.lowering import LOWERINGS, Scalar, SourceNode, as_value
from irc.frontends.pytorch.ops.activation import safe_softmax
from irc.frontends.pytorch.ops.common import as_float
from irc.frontends.pytorch.ops.random import native_dropout
from irc.ir import DType, Value, ops
from irc.ir.compositions import projected_from
from irc.ir.heads import attention_scores, repeat_heads, share_heads, visible_keys


@LOWERINGS.register("scaled_dot_product_attention")
def attention(
    b: FormulaBuilder, query: Value, key: Value, value: Value, node: SourceNode, attn_mask: Value | None = None,
    dropout_p: float = 0.0, is_causal: bool = False, scale: Scalar | None = None, enable_gqa: bool = False,
) -> Value:  # fmt: skip
    """A query that a mask leaves no key gives zeros. Causality alone always leaves it the first."""
    key, value, group = share_heads(b, query, key, value) if enable_gqa else (key, value, 1)
    if scale is None:
        depth = query.shape[-1]
        scale = 1 / math.sqrt(depth or 1) if isinstance(depth, int) else b.rsqrt(as_float(b, b.size(query, -1), query))
    if not isinstance(scale, int | float):
        query, scale = b.mul(query, as_value(b, scale, query.dtype)), 1.0
    op, mask, open_ = ops.Attention(scale, group=group, causal=is_causal), attn_mask, b.const(0, query.dtype)
    if mask is None and not dropout_p:
        return b.emit(op, query, key, value)
    mask = mask or open_
    mask = b.where(mask, open_, -math.inf) if mask.dtype == DType.BOOL else b.cast(mask, query.dtype)
    if is_past := visible_keys(b, op, query, key, None, None):
        op, mask = op.replace(causal=False), b.where(is_past, mask, -math.inf)
    if dropout_p:
        key, value = repeat_heads(b, key, group), repeat_heads(b, value, group)
        weights = safe_softmax(b, b.add(attention_scores(b, op, query, key), mask), -1, node)
        return b.matmul(native_dropout(b, weights, dropout_p, True, node)[0], value)
    # `zero_nan_rows` hides a NaN among the scores too. In self-attention it is also in the values, and shows anyway.
    if len({projected_from(x) for x in (query, key, value)}) == 1:
        return b.emit(op.replace(zero_nan_rows=True), query, key, value, mask)
    is_blind = b.equal(b.amax(mask, range(mask.rank)[-1:], keepdims=True), -math.inf)
    return b.where(is_blind, 0, b.emit(op, query, key, value, mask))
