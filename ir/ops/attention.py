"""Scaled dot-product attention."""

from __future__ import annotations

import math

from irc.ir import checks
from irc.ir.checks import FLOAT, common_dtype, require, same_size
from irc.ir.graph import Value
from irc.ir.op import Op, StaticShape, define_op
from irc.ir.types import TensorType


@define_op("attention")
class Attention(Op):
    """`softmax(scale * query @ key.T + mask) @ value`, with the softmax over the keys.

    `query` is `[..., queries, depth]`, `key` `[..., keys, depth]` and `value` `[..., keys, width]`; their leading
    axes broadcast. The float `mask` broadcasts to `[..., queries, keys]`. A row masked wholly by `-inf` gives NaN.
    With `zero_nan_rows`, a row of the softmax that would be NaN is zeros instead.
    """

    scale: float
    zero_nan_rows: bool = False

    def infer(self, query: Value, key: Value, value: Value, mask: Value | None = None) -> TensorType:
        require(min(query.rank, key.rank, value.rank) >= 2, "query, key and value need rank 2 or more")
        same_size(query.shape[-1], key.shape[-1], "the depths of query and key")
        keys = same_size(key.shape[-2], value.shape[-2], "the counts of keys and values")
        batch = checks.broadcast_shapes(query.shape[:-2], key.shape[:-2])
        if mask is not None:
            checks.check_broadcasts_to(mask, (*batch, query.shape[-2], keys), "the mask")
        shape = (*checks.broadcast_shapes(batch, value.shape[:-2]), query.shape[-2], value.shape[-1])
        return TensorType(common_dtype(query, key, value, mask or query, kinds=FLOAT), shape)

    def flops(self, result: StaticShape, query: StaticShape, key: StaticShape, *others: StaticShape) -> int:
        scores = math.prod(result[:-1]) * key[-2]
        return 2 * scores * (query[-1] + result[-1])
