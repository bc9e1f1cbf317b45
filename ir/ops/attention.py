"""Scaled dot-product attention, and the rotation that gives its queries and keys their positions."""

from __future__ import annotations

import math
from collections.abc import Sequence

from irc.ir import checks, dims
from irc.ir.checks import FLOAT, common_dtype, require, same_size
from irc.ir.graph import Value
from irc.ir.op import Op, StaticShape, define_op
from irc.ir.types import Shape, TensorType


@define_op("attention")
class Attention(Op):
    """`softmax(scale * query @ key.T + mask) @ value`, with the softmax over the keys.

    `query` is `[..., queries, depth]`, `key` `[..., keys, depth]` and `value` `[..., keys, width]`; their leading
    axes broadcast. The float `mask` broadcasts to `[..., queries, keys]`. A row masked wholly by `-inf` gives NaN.
    With `zero_nan_rows`, a row of the softmax that would be NaN is zeros instead.

    Along the axis before `queries`, each `group` heads of `query` in a row share one head of `key` and `value`.
    A positive `softcap` turns each scaled score `s` into `softcap * tanh(s / softcap)` before the mask is added.

    Query `i` stands at the position `starts + i` among the keys. If `causal`, it sees no key after its position.
    With a `window`, it sees none that lies `window` or more before it. It sees only the first `lengths` keys.
    `starts` and `lengths` are int64 scalars, or have one entry per row of axis 0; by default they are 0 and `keys`.
    A query that these rules leave no key gives zeros. A kernel need not read a key that is hidden or masked out,
    so a NaN or an infinity there may or may not reach the result.
    """

    scale: float
    zero_nan_rows: bool = False
    group: int = 1
    causal: bool = False
    window: int = 0
    softcap: float = 0.0

    def infer(
        self, query: Value, key: Value, value: Value, mask: Value | None = None,
        starts: Value | None = None, lengths: Value | None = None,
    ) -> TensorType:  # fmt: skip
        require(min(query.rank, key.rank, value.rank) >= 2, "query, key and value need rank 2 or more")
        require(self.group > 0, "the group must be positive")
        require(self.window >= 0 and self.softcap >= 0, "the window and the cap must not be negative")
        same_size(query.shape[-1], key.shape[-1], "the depths of query and key")
        keys = same_size(key.shape[-2], value.shape[-2], "the counts of keys and values")
        batch = checks.broadcast_shapes(query.shape[:-2], self._leading_axes(key, query))
        if mask is not None:
            checks.check_broadcasts_to(mask, (*batch, query.shape[-2], keys), "the mask")
        shape = (*checks.broadcast_shapes(batch, self._leading_axes(value, query)), query.shape[-2], value.shape[-1])
        for rows in filter(None, (starts, lengths)):
            require(not rows.rank or len(batch) == len(shape) - 2 > 0, "starts and lengths per row need a batch axis")
            checks.check_per_row(rows, batch, "each of starts and lengths")
        return TensorType(common_dtype(query, key, value, mask or query, kinds=FLOAT), shape)

    def _leading_axes(self, x: Value, query: Value) -> Shape:
        """Those of keys or values, as if their heads were repeated."""
        if self.group == 1:
            return x.shape[:-2]
        require(min(x.rank, query.rank) >= 3, "grouped heads need rank 3 or more")
        return (*x.shape[:-3], same_size(query.shape[-3], x.shape[-3] * self.group, "the counts of heads"))

    @staticmethod
    def options(operands: Sequence[Value]) -> tuple[Value | None, Value | None, Value | None]:
        """The mask, starts and lengths. A mask that is the scalar 0 only keeps the place of the others."""
        mask, starts, lengths = (*operands[3:], None, None, None)[:3]
        is_blank = mask is not None and mask.rank == 0 and mask.const == 0
        return None if is_blank else mask, starts, lengths

    def is_plain(self, operands: Sequence[Value]) -> bool:
        """Whether it is no more than two products around a softmax, with a mask."""
        return self.group == 1 and not (self.causal or self.window or self.softcap) and len(operands) < 5

    def flops(self, result: StaticShape, query: StaticShape, key: StaticShape, *others: StaticShape) -> int:
        scores = math.prod(result[:-1]) * key[-2]
        return 2 * scores * (query[-1] + result[-1])


@define_op("rotary")
class Rotary(Op):
    """`x * cos + turned * sin`, where `turned` has `(-b, a)` for each pair `(a, b)` along the last axis of `x`.

    `cos` and `sin` have one static, even size along their last axis. That many elements of `x` are turned, and the
    rest pass unchanged. Their other axes broadcast to those of `x`. The pairs are neighbours if `interleaved`, and
    otherwise the first half of the turned elements pairs with the second.
    """

    interleaved: bool = False

    def infer(self, x: Value, cos: Value, sin: Value) -> TensorType:
        require(min(x.rank, cos.rank, sin.rank) >= 1, "x, cos and sin need rank 1 or more")
        width = cos.shape[-1]
        is_even = isinstance(width, int) and width > 0 and width % 2 == 0
        require(is_even and sin.shape[-1] == width, "cos and sin need one static, even size along their last axis")
        require(dims.at_most(width, x.shape[-1]) is not False, f"cannot turn {width} elements of {x.type}")
        for table in (cos, sin):
            checks.check_broadcasts_to(table, (*x.shape[:-1], width), "each of cos and sin")
        return TensorType(common_dtype(x, cos, sin, kinds=FLOAT), x.shape)

    def flops(self, result: StaticShape, x: StaticShape, cos: StaticShape, sin: StaticShape) -> int:
        return 3 * math.prod(result[:-1]) * cos[-1]
