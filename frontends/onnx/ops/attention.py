"""Attention: caches, head grouping and the many kinds of mask, around the IR's plain `attention`."""

from __future__ import annotations

import functools
import math

from irc.frontends.lowering import Unsupported
from irc.frontends.onnx.lowering import LOWERINGS, SourceNode
from irc.frontends.onnx.ops.common import stated_dtype
from irc.ir import Builder, DType, Value, checks, ops
from irc.ir.checks import require
from irc.ir.compositions import fit_axis, merge_axes
from irc.ir.sizes import positions, size_of


def split_heads(b: Builder, x: Value, heads: int) -> Value:
    require(heads > 0, "the counts of heads must be positive")
    depth = b.emit(ops.FloorDiv(), size_of(b, x, 2), heads)
    return b.transpose(b.reshape(x, [b.size(x, 0), b.size(x, 1), heads, depth]), (0, 2, 1, 3))


def merge_heads(b: Builder, x: Value) -> Value:
    return merge_axes(b, b.transpose(x, (0, 2, 1, 3)), 2)


def _share_heads(b: Builder, x: Value, query: Value) -> Value:
    """Repeat each head of keys or values for its group of query heads. A single head broadcasts."""
    if x.shape[1] in (1, query.shape[1]):
        return x
    group = b.emit(ops.FloorDiv(), size_of(b, query, 1), size_of(b, x, 1))
    return merge_axes(b, b.expand(b.unsqueeze(x, [2]), [1, 1, group, 1, 1]), 1, 3)


def _visible_keys(b: Builder, node: SourceNode, query: Value, key: Value) -> list[Value]:
    """The conditions that causality, windows and padding put on a query's keys."""
    left, right = node.get("left_window_size", -1), 0 if node.get("is_causal") else node.get("right_window_size", -1)
    past, counts = node.optional(4), node.optional(6)
    if left < 0 and right < 0 and counts is None:
        return []
    keys = positions(b, b.size(key, 2))
    queries = positions(b, b.size(query, 2), 0, 2)
    conditions = []
    if counts is not None:
        counts = b.unsqueeze(counts, (1, 2, 3))
        conditions.append(b.emit(ops.Less(), keys, counts))
        queries = b.add(queries, b.sub(counts, size_of(b, query, 2)))
    elif past is not None:
        queries = b.add(queries, size_of(b, past, 2))
    if left >= 0:
        conditions.append(b.emit(ops.GreaterEqual(), keys, b.sub(queries, left)))
    if right >= 0:
        conditions.append(b.emit(ops.LessEqual(), keys, b.add(queries, right)))
    return conditions


def _additive_mask(b: Builder, node: SourceNode, query: Value, key: Value) -> Value | None:
    mask, conditions = node.optional(3), _visible_keys(b, node, query, key)
    if mask is not None:
        require(mask.rank, "the mask must not be a scalar")
        mask = mask if mask.dtype == DType.BOOL else b.cast(mask, query.dtype)
        if mask.shape[-1] != key.shape[2]:
            hidden = False if mask.dtype == DType.BOOL else -math.inf
            mask = fit_axis(b, mask, mask.rank - 1, size_of(b, key, 2), hidden)
        if mask.dtype == DType.BOOL:
            conditions.append(mask)
            mask = None
    if not conditions:
        return mask
    allowed = functools.reduce(functools.partial(b.emit, ops.And()), conditions)
    return b.where(allowed, mask or b.const(0, query.dtype), -math.inf)


def _zero_blind_rows(b: Builder, node: SourceNode, rows: Value, mask: Value | None) -> Value:
    """A query that sees no key gives zeros. Causality alone always leaves it one."""
    if mask is None or not (node.optional(3) or node.optional(6) or node.get("left_window_size", -1) >= 0):
        return rows
    blind = b.emit(ops.Equal(), b.emit(ops.ReduceMax((mask.rank - 1,), keepdims=True), mask), -math.inf)
    return rows if blind.const is not None and not blind.const.any() else b.where(blind, 0, rows)


def _score_stages(
    b: Builder, node: SourceNode, query: Value, key: Value, mask: Value | None, scale: float
) -> list[Value]:
    """The scores when scaled, capped, masked and normalised."""
    capped = scaled = b.emit(ops.MatMul(), b.mul(query, scale), b.transpose(key, (0, 1, 3, 2)))
    if (cap := node.get("softcap", 0.0)) > 0:
        capped = b.mul(b.emit(ops.Tanh(), b.div(scaled, cap)), cap)
    masked = capped if mask is None else b.add(capped, mask)
    wide = DType.FLOAT64 if _wants_doubles(node) else masked.dtype
    weights = b.cast(b.emit(ops.Softmax(3), b.cast(masked, wide)), masked.dtype)
    return [scaled, capped, masked, _zero_blind_rows(b, node, weights, mask)]


def _wants_doubles(node: SourceNode) -> bool:
    """Narrower precisions need no cast, as the softmax never works in less than float32."""
    return stated_dtype(node, "softmax_precision", DType.FLOAT32) == DType.FLOAT64


@LOWERINGS.register("Attention")
def attention(b: Builder, node: SourceNode) -> list[Value | None]:
    query, key, value = (node.input(index) for index in range(3))
    packed = query.rank == 3
    for operand in (query, key, value):
        checks.check_rank(operand, 3 if packed else 4, "each of query, key and value")
    if packed:
        query = split_heads(b, query, node["q_num_heads"])
        key, value = (split_heads(b, x, node["kv_num_heads"]) for x in (key, value))
    if node.optional(4) or node.optional(5):
        key, value = b.concat([node.input(4), key], 2), b.concat([node.input(5), value], 2)
    caches = key, value
    scale, depth = node.get("scale"), query.shape[3]
    if scale is None:
        if not isinstance(depth, int):
            raise Unsupported("without a scale, the size of a head must be known when compiling")
        scale = 1 / math.sqrt(depth or 1)
    mask = _additive_mask(b, node, query, key)
    key, value = _share_heads(b, key, query), _share_heads(b, b.cast(value, query.dtype), query)
    shown = None
    if node.wants(3) or node.get("softcap", 0.0) > 0 or _wants_doubles(node):
        stages, stage = _score_stages(b, node, query, key, mask, scale), node.get("qk_matmul_output_mode", 0)
        require(0 <= stage < len(stages), f"unknown qk_matmul_output_mode {stage}")
        result, shown = b.emit(ops.MatMul(), stages[-1], value), stages[stage]
    else:
        result = b.emit(ops.Attention(scale), query, key, value, *([] if mask is None else [mask]))
        result = _zero_blind_rows(b, node, result, mask)
    return [merge_heads(b, result) if packed else result, *caches, shown]
