"""Attention as two matrix products around a softmax, and what decoders add to it."""

from __future__ import annotations

import math

from irc.ir import Builder, Node, Value, dims, ops
from irc.ir.compositions import merge_axes, stack
from irc.ir.heads import attention_scores, repeat_heads, visible_keys
from irc.ir.sizes import positions, size_of
from irc.transforms.decompositions.registry import decomposition


@decomposition(ops.Attention)
def attention(node: Node[ops.Attention], b: Builder) -> Value:
    """attention(q, k, v, mask) = softmax(scale * q @ k.T + mask) @ v"""
    op, (query, key, value, *_) = node.op, node.operands
    if op.is_plain(node.operands):
        return _products(b, op, query, key, value, op.options(node.operands)[0])
    mask, starts, lengths = op.options(node.operands)
    key, value = (repeat_heads(b, x, op.group) for x in (key, value))
    if visible := visible_keys(b, op, query, key, starts, lengths):
        mask = b.where(visible, mask or b.const(0, query.dtype), -math.inf)
    if op.softcap:
        result = _products(b, op, query, key, value, mask)
    else:
        result = b.emit(ops.Attention(op.scale, op.zero_nan_rows), query, key, value, *filter(None, [mask]))
    if visible and _may_see_nothing(op, starts, lengths):
        marks = b.cast(visible, query.dtype)
        is_seeing = b.emit(ops.Greater(), b.emit(ops.ReduceMax((marks.rank - 1,), keepdims=True), marks), 0)
        result = b.where(is_seeing, result, 0)
    return result


def _may_see_nothing(op: ops.Attention, starts: Value | None, lengths: Value | None) -> bool:
    """Causality alone leaves a query the first key, unless it stands before that."""
    firsts = [0] if not starts else [None] if starts.contents is None else starts.contents.flat
    is_natural = all(first is not None and dims.at_most(0, first) for first in firsts)
    return bool(op.window or lengths or not is_natural)


def _products(b: Builder, op: ops.Attention, query: Value, key: Value, value: Value, mask: Value | None) -> Value:
    scores = attention_scores(b, op, query, key)
    if mask:
        scores = b.add(scores, mask)
    weights = b.emit(ops.Softmax(scores.rank - 1), scores)
    if op.zero_nan_rows:
        weights = b.where(b.emit(ops.IsNan(), weights), 0, weights)
    return b.emit(ops.MatMul(), weights, value)


@decomposition(ops.Rotary)
def rotary(node: Node[ops.Rotary], b: Builder) -> Value:
    """rotary(x, cos, sin) = x * cos + concat(-second(x), first(x)) * sin"""
    x, cos, sin = node.operands
    last, width = x.rank - 1, cos.shape[-1]
    assert isinstance(width, int)
    if node.op.interleaved:
        first, second = b.slice(x, last, 0, width, 2), b.slice(x, last, 1, width, 2)
        turned = merge_axes(b, stack(b, [b.emit(ops.Neg(), second), first], x.rank), last)
    else:
        first, second = b.slice(x, last, 0, width // 2), b.slice(x, last, width // 2, width)
        turned = b.concat([b.emit(ops.Neg(), second), first], last)
    if x.shape[last] == width:
        return b.add(b.mul(x, cos), b.mul(turned, sin))
    rotated = b.add(b.mul(b.slice(x, last, 0, width), cos), b.mul(turned, sin))
    return b.concat([rotated, b.slice(x, last, width)], last)


@decomposition(ops.UpdateSlice)
def update_slice(node: Node[ops.UpdateSlice], b: Builder) -> Value:
    """update_slice(x, update, starts) = gather(concat(x, update), the source of each position)"""
    (x, update, starts), axis = node.operands, node.op.axis
    old, added = size_of(b, x, axis), size_of(b, update, axis)
    starts = b.unsqueeze(starts, [1]) if starts.rank else starts
    places = positions(b, b.size(x, axis))
    beyond = b.sub(places, starts)
    is_new = b.emit(ops.And(), b.emit(ops.GreaterEqual(), beyond, 0), b.emit(ops.Less(), beyond, added))
    sources = b.where(is_new, b.add(beyond, old), places)
    # A start out of range becomes an index out of range, which most runtimes report even if they have no assertions.
    fits = b.emit(ops.And(), b.emit(ops.GreaterEqual(), starts, 0), b.emit(ops.LessEqual(), starts, b.sub(old, added)))
    sources = b.where(fits, sources, b.add(old, added))
    return b.emit(ops.Gather(axis, batch_dims=sources.rank - 1), b.concat([x, update], axis), sources)
