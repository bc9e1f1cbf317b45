"""The attention ops of ONNX Runtime's language models, with their caches and rotary positions."""

from __future__ import annotations

import math

from irc.frontends.lowering import Unsupported
from irc.frontends.onnx.contrib.table import biased, contrib, require_defaults
from irc.frontends.onnx.contrib.transformer import masked_attention
from irc.frontends.onnx.lowering import SourceNode
from irc.frontends.onnx.ops.attention import (
    default_scale,
    merge_heads,
    rotate_heads,
    split_heads,
    static_size,
    table_rows,
)
from irc.frontends.onnx.ops.common import scalar
from irc.ir import Builder, DType, Value, ops
from irc.ir.compositions import aligned, fit_axis
from irc.ir.heads import attend, attention_scores, repeat_heads, visible_keys
from irc.ir.sizes import as_size, positions, size_of, sizes_of


@contrib(
    "RotaryEmbedding",
    inputs=4,
    attributes=["interleaved", "num_heads", "rotary_embedding_dim", "scale", "is_packed_batching"],
)
def rotary_embedding(b: Builder, node: SourceNode) -> Value:
    require_defaults(node, scale=1.0, is_packed_batching=0)
    x, places, *tables = node.operands
    half, is_packed = node.get("rotary_embedding_dim", 0) // 2 or static_size(tables[0], 1), x.rank == 3
    if is_packed:
        x = split_heads(b, x, node.get("num_heads") or static_size(x, 2) // (2 * half))
    if places.rank < 2:  # only the first position
        places = b.add(positions(b, b.size(x, 2), 1, 2), scalar(b, places))
    turned = rotate_heads(b, x, table_rows(b, tables, places), half, node.get("interleaved", 0))
    return merge_heads(b, turned) if is_packed else turned


@contrib("MultiHeadAttention", inputs=8, attributes=["num_heads", "scale", "mask_filter_value", "unidirectional"])
def multi_head_attention(b: Builder, node: SourceNode) -> list[Value]:
    if not node.optional(2):
        raise Unsupported("irc lowers it only with separate query, key and value")
    query, key, value = parts = [node.input(index) for index in range(3)]
    if bias := node.optional(3):
        width = b.size(query, 2)
        offsets = [b.slice(bias, 0, 0, width), b.slice(b.slice(bias, 0, width), 0, 0, width)]
        offsets.append(b.slice(bias, 0, b.mul(size_of(b, query, 2), 2)))
        # Keys and values that come split into heads are a cache, and have had their bias.
        parts = [biased(b, x, offset if x.rank == 3 else None) for x, offset in zip(parts, offsets, strict=True)]
    query, key, value = (split_heads(b, x, node["num_heads"]) if x.rank == 3 else x for x in parts)
    past = node.optional(6)
    if past:
        key, value = b.concat([past, key], 2), b.concat([node.input(7), value], 2)
    return [merge_heads(b, masked_attention(b, node, query, key, value, node.optional(4), past)), key, value]


def _extend_cache(b: Builder, past: Value | None, new: Value, starts: Value, total: Value) -> Value:
    """The past, grown to `total` if it is shorter, with each row's new entries from its start on."""
    if past is None:
        return new
    missing = b.emit(ops.Max(), b.sub(total, size_of(b, past, 2)), 0)
    return b.emit(ops.UpdateSlice(2), b.pad(past, [(0, 0), (0, 0), (0, missing), (0, 0)]), new, starts)


def _with_sinks(
    b: Builder, op: ops.Attention, query: Value, key: Value, value: Value, sinks: Value, offsets: Value
) -> Value:
    """Attention in which each head has one more score, whose value is zero. It needs all the scores."""
    key, value = repeat_heads(b, key, op.group), repeat_heads(b, value, op.group)
    scores = b.add(attention_scores(b, op, query, key), offsets)
    column = b.expand(aligned(b, sinks, 1, 4), [*sizes_of(b, query, 0, 3), 1])
    weights = b.emit(ops.Softmax(3), b.concat([scores, column], 3))
    return b.emit(ops.MatMul(), b.slice(weights, 3, 0, -1), value)


def _places(b: Builder, node: SourceNode, starts: Value, length: Value, total: Value) -> Value:
    """The position of each new token. Of those that are given, a first prompt uses only the first."""
    steps = positions(b, length)
    if not (given := node.optional(9)):
        return b.add(b.unsqueeze(starts, [1]), steps)
    if node.optional(16):
        return given
    first = b.slice(b.slice(given, 0, 0, 1), 1, 0, 1)
    return b.where(b.emit(ops.Equal(), length, total), b.add(first, steps), given)


_FLOAT_CACHE = {"k_quant_type": "NONE", "v_quant_type": "NONE", "kv_cache_bit_width": 0}


@contrib(
    "GroupQueryAttention",
    inputs=17,
    attributes=[
        "num_heads", "kv_num_heads", "scale", "softcap", "do_rotary", "rotary_interleaved", "local_window_size",
        "causal", "smooth_softmax", "qk_output", "sliding_window_cache", "qk_norm_epsilon", *_FLOAT_CACHE,
    ],
)  # fmt: skip
def group_query_attention(b: Builder, node: SourceNode) -> list[Value]:
    require_defaults(node, qk_output=0, sliding_window_cache=0, **_FLOAT_CACHE)
    if any(node.inputs[12:16]):
        raise Unsupported("irc lowers it only without scales of the cache and norms of the heads")
    heads = [node["num_heads"], node["kv_num_heads"], node["kv_num_heads"]]
    if node.optional(1):
        query, key, value = (split_heads(b, node.input(index), count) for index, count in enumerate(heads))
    else:
        query, key, value = b.emit_all(ops.Split(1), split_heads(b, node.input(), sum(heads)), b.sizes(heads))
    length, total = size_of(b, query, 2), as_size(b, node.input(6))
    ends = b.add(b.reshape(b.cast(node.input(5), DType.INT64), [b.size(query, 0)]), 1)
    # The rows of a first prompt are padded on the right, and so end before it does.
    starts = b.emit(ops.Max(), b.sub(ends, b.cast(node.optional(16) or length, DType.INT64)), 0)
    if node.get("do_rotary"):
        tables = table_rows(b, [node.input(7), node.input(8)], _places(b, node, starts, length, total))
        half, interleaved = static_size(tables[0], 2), node.get("rotary_interleaved", 0)
        query, key = (rotate_heads(b, x, tables, half, interleaved) for x in (query, key))
    key, value = (_extend_cache(b, node.optional(index), x, starts, total) for index, x in ((3, key), (4, value)))
    op = ops.Attention(
        scale=node.get("scale") or default_scale(query),
        group=heads[0] // heads[1],
        causal=node.get("causal", 1),
        window=max(node.get("local_window_size", -1), 0),
        softcap=max(node.get("softcap", 0.0), 0),
    )
    bias, sinks = node.optional(10), node.optional(11)
    if bias and bias.shape[-1] != key.shape[2]:
        bias = fit_axis(b, bias, bias.rank - 1, size_of(b, key, 2))
    if not sinks and node.get("smooth_softmax") != 1:
        return [merge_heads(b, attend(b, op, query, key, value, bias, starts, ends)), key, value]
    visible = visible_keys(b, op, query, key, starts, ends)
    assert visible
    offsets = b.where(visible, bias or b.const(0, query.dtype), -math.inf)
    mixed = _with_sinks(b, op, query, key, value, sinks or b.const([0], query.dtype), offsets)
    return [merge_heads(b, mixed), key, value]
