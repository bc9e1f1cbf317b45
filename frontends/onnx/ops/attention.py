"""Attention: caches, head grouping and the many kinds of mask, around the IR's `attention`; and rotary positions."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

from irc.frontends.lowering import Unsupported
from irc.frontends.onnx.lowering import LOWERINGS, SourceNode
from irc.frontends.onnx.ops.common import stated_dtype
from irc.ir import Builder, DType, Value, checks, ops
from irc.ir.checks import require
from irc.ir.compositions import fit_axis, merge_axes
from irc.ir.heads import attend, attention_scores, repeat_heads, rotate_pairs, share_heads, visible_keys
from irc.ir.sizes import size_of, sizes_of


def split_heads(b: Builder, x: Value, heads: int) -> Value:
    require(heads > 0, "the counts of heads must be positive")
    depth = b.emit(ops.FloorDiv(), size_of(b, x, 2), heads)
    return b.transpose(b.reshape(x, [b.size(x, 0), b.size(x, 1), heads, depth]), (0, 2, 1, 3))


def merge_heads(b: Builder, x: Value) -> Value:
    return merge_axes(b, b.transpose(x, (0, 2, 1, 3)), 2)


def static_size(x: Value, axis: int) -> int:
    if not isinstance(size := x.shape[axis], int):
        raise Unsupported("the size of a head must be known when compiling")
    return size


def default_scale(query: Value) -> float:
    return 1 / math.sqrt(static_size(query, 3) or 1)


def _first_position(b: Builder, node: SourceNode, query: Value) -> Value | None:
    """Where the first query stands among the keys, unless that is 0."""
    if counts := node.optional(6):
        return b.sub(counts, size_of(b, query, 2))
    past = node.optional(4)
    return past and size_of(b, past, 2)


def _additive_mask(b: Builder, node: SourceNode, op: ops.Attention, query: Value, key: Value) -> Value | None:
    """The node's mask, with all that positions and lengths hide."""
    mask, starts = node.optional(3), _first_position(b, node, query)
    conditions = [visible_keys(b, op, query, key, starts, node.optional(6))]
    if not op.causal and (right := node.get("right_window_size", -1)) > 0:
        lasts = b.add(starts or b.const(0, DType.INT64), right)
        conditions.append(visible_keys(b, ops.Attention(1, causal=True), query, key, lasts, None))
    if mask is not None:
        require(mask.rank, "the mask must not be a scalar")
        mask = mask if mask.dtype == DType.BOOL else b.cast(mask, query.dtype)
        if mask.shape[-1] != key.shape[2]:
            hidden = False if mask.dtype == DType.BOOL else -math.inf
            mask = fit_axis(b, mask, mask.rank - 1, size_of(b, key, 2), hidden)
        if mask.dtype == DType.BOOL:
            conditions.append(mask)
            mask = None
    if not any(conditions):
        return mask
    allowed = functools.reduce(functools.partial(b.emit, ops.And()), filter(None, conditions))
    return b.where(allowed, mask or b.const(0, query.dtype), -math.inf)


def _zero_blind_rows(b: Builder, rows: Value, mask: Value | None) -> Value:
    """A query that sees no key gives zeros."""
    if mask is None:
        return rows
    blind = b.emit(ops.Equal(), b.emit(ops.ReduceMax((mask.rank - 1,), keepdims=True), mask), -math.inf)
    return rows if blind.const is not None and not blind.const.any() else b.where(blind, 0, rows)


def _score_stages(b: Builder, node: SourceNode, op: ops.Attention, query: Value, key: Value) -> list[Value]:
    """The scores when scaled, capped, masked and normalised."""
    mask = _additive_mask(b, node, op, query, key)
    scaled, capped = (attention_scores(b, stage, query, key) for stage in (op.replace(softcap=0), op))
    masked = capped if mask is None else b.add(capped, mask)
    wide = DType.FLOAT64 if _wants_doubles(node) else masked.dtype
    weights = b.cast(b.emit(ops.Softmax(3), b.cast(masked, wide)), masked.dtype)
    return [scaled, capped, masked, _zero_blind_rows(b, weights, mask)]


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
    key, value, group = share_heads(b, query, key, b.cast(value, query.dtype))
    right = 0 if node.get("is_causal") else node.get("right_window_size", -1)
    op = ops.Attention(
        scale=node["scale"] if "scale" in node.attributes else default_scale(query),
        group=group,
        causal=right == 0,
        window=max(node.get("left_window_size", -1) + 1, 0),
        softcap=max(node.get("softcap", 0.0), 0),
    )
    shown = None
    if node.wants(3) or _wants_doubles(node):
        stages = _score_stages(b, node, op, query, repeat_heads(b, key, group))
        stage = node.get("qk_matmul_output_mode", 0)
        require(0 <= stage < len(stages), f"unknown qk_matmul_output_mode {stage}")
        result, shown = b.emit(ops.MatMul(), stages[-1], repeat_heads(b, value, group)), stages[stage]
    elif node.optional(3) or right > 0:
        # Only one mask of everything tells which queries see no key.
        mask = _additive_mask(b, node, op, query, key)
        result = _zero_blind_rows(b, attend(b, op.replace(causal=False, window=0), query, key, value, mask), mask)
    else:
        starts = _first_position(b, node, query) if op.causal or op.window else None
        result = attend(b, op, query, key, value, None, starts, node.optional(6))
    return [merge_heads(b, result) if packed else result, *caches, shown]


def rotate_heads(b: Builder, x: Value, tables: Sequence[Value], half: int, interleaved: bool) -> Value:
    """Turn the first `half` pairs in each head of `[batch, heads, length, depth]`, by `[batch, length, pairs]`."""

    def for_heads(table: Value) -> Value:
        checks.check_rank(table, 3, "the rows of each table")
        if table.shape[2] != half:  # the reshape makes a dynamic width static
            table = b.reshape(b.slice(table, 2, 0, half), [*sizes_of(b, table, 0, 2), half])
        return b.unsqueeze(table, [1])

    cos, sin = map(for_heads, tables)
    return rotate_pairs(b, x, cos, sin, interleaved)


def table_rows(b: Builder, tables: Sequence[Value], places: Value) -> list[Value]:
    return [b.emit(ops.Gather(), table, places) for table in tables]


@LOWERINGS.register("RotaryEmbedding")
def rotary_embedding(b: Builder, node: SourceNode) -> Value:
    x, tables, places = node.input(0), [node.input(1), node.input(2)], node.optional(3)
    heads = split_heads(b, x, node["num_heads"]) if x.rank == 3 else x
    checks.check_rank(heads, 4, "an input that is not of rank 3")
    tables = table_rows(b, tables, places) if places else tables
    widths = [node.get("rotary_embedding_dim") or heads.shape[3], *(2 * table.shape[-1] for table in tables)]
    width = next((size for size in widths if isinstance(size, int)), None)
    if width is None:
        raise Unsupported("the size of a head must be known when compiling")
    turned = rotate_heads(b, heads, tables, width // 2, node.get("interleaved", 0))
    return merge_heads(b, turned) if x.rank == 3 else turned
