"""The compositions around attention that frontends and decompositions share."""

from __future__ import annotations

import functools

from irc.ir import Builder, Value, ops
from irc.ir.compositions import aligned, merge_axes, stack, transpose_matrices
from irc.ir.sizes import positions, size_of


def attend(
    b: Builder, op: ops.Attention, query: Value, key: Value, value: Value,
    mask: Value | None = None, starts: Value | None = None, lengths: Value | None = None,
) -> Value:  # fmt: skip
    """Attention with any of its optional operands."""
    if lengths and not starts:
        starts = b.const(0, lengths.dtype)
    if starts and not mask:
        mask = b.const(0, query.dtype)
    return b.emit(op, query, key, value, *filter(None, (mask, starts, lengths)))


def repeat_heads(b: Builder, x: Value, group: int | Value) -> Value:
    """Each head of `[..., heads, length, depth]`, `group` times in a row. A lone head is left to broadcast."""
    if group == 1 or x.shape[-3] == 1:
        return x
    return merge_axes(b, b.expand(b.unsqueeze(x, [x.rank - 2]), [group, 1, 1]), x.rank - 3, x.rank - 1)


def share_heads(b: Builder, query: Value, key: Value, value: Value) -> tuple[Value, Value, int]:
    """Keys and values that have fewer heads than the query, and the `group` of the attention over them."""
    heads, shared = query.shape[-3], key.shape[-3]
    if isinstance(heads, int) and isinstance(shared, int) and 0 < shared <= heads and shared == value.shape[-3]:
        return key, value, heads // shared

    def repeated(x: Value) -> Value:
        if x.shape[-3] in (1, heads):
            return x
        return repeat_heads(b, x, b.emit(ops.FloorDiv(), size_of(b, query, -3), size_of(b, x, -3)))

    return repeated(key), repeated(value), 1


def visible_keys(
    b: Builder, op: ops.Attention, query: Value, key: Value, starts: Value | None, lengths: Value | None
) -> Value | None:
    """Which keys each query's position and the lengths let it see. None if they hide nothing."""
    if not (op.causal or op.window or lengths):
        return None
    rank = max(query.rank, key.rank)
    keys, places = positions(b, b.size(key, -2)), positions(b, b.size(query, -2), 0, 2)
    starts, lengths = (x and (aligned(b, x, 0, rank) if x.rank else x) for x in (starts, lengths))
    if starts:
        places = b.add(places, starts)
    conditions = [b.emit(ops.Less(), keys, lengths)] if lengths else []
    if op.causal:
        conditions.append(b.emit(ops.LessEqual(), keys, places))
    if op.window:
        conditions.append(b.emit(ops.Greater(), keys, b.sub(places, op.window)))
    return functools.reduce(functools.partial(b.emit, ops.And()), conditions)


def attention_scores(b: Builder, op: ops.Attention, query: Value, key: Value) -> Value:
    """Scaled and capped, for keys with as many heads as the query."""
    scaled = query if op.scale == 1 else b.mul(query, op.scale)
    scores = b.emit(ops.MatMul(), scaled, transpose_matrices(b, key))
    return b.mul(b.emit(ops.Tanh(), b.div(scores, op.softcap)), op.softcap) if op.softcap else scores


def rotate_pairs(b: Builder, x: Value, cos: Value, sin: Value, interleaved: bool) -> Value:
    """`rotary`, from tables that have one entry per pair."""

    def per_element(table: Value) -> Value:
        if interleaved:
            return merge_axes(b, stack(b, [table, table], table.rank), table.rank - 1)
        return b.concat([table, table], table.rank - 1)

    return b.emit(ops.Rotary(interleaved), x, per_element(cos), per_element(sin))
