"""The attention ops of ONNX Runtime's language models, with their caches and rotary positions."""

from __future__ import annotations

import math

from irc.frontends.lowering import Unsupported
from irc.frontends.onnx.contrib.table import biased, contrib, require_defaults, standard
from irc.frontends.onnx.contrib.transformer import mask_offsets
from irc.frontends.onnx.lowering import SourceNode
from irc.frontends.onnx.ops.attention import merge_heads, split_heads
from irc.frontends.onnx.ops.common import scalar
from irc.ir import Builder, DType, Value, ops
from irc.ir.heads import attend, rotate_pairs
from irc.ir.sizes import as_size, positions, size_of


def _static_size(x: Value, axis: int) -> int:
    if not isinstance(size := x.shape[axis], int):
        raise Unsupported("the size of a head must be known when compiling")
    return size


def _rotate(b: Builder, x: Value, places: Value, tables: list[Value], half: int, interleaved: bool) -> Value:
    """Turn the first `half` pairs in each head of `[batch, heads, length, depth]` by the angles at `places`."""
    rows = (standard(b, "Gather", table, places) for table in tables)
    cos, sin = (b.unsqueeze(row if row.shape[2] == half else b.slice(row, 2, 0, half), [1]) for row in rows)
    return rotate_pairs(b, x, cos, sin, interleaved)


@contrib("RotaryEmbedding", inputs=4, attributes=["interleaved", "num_heads", "rotary_embedding_dim", "scale"])
def rotary_embedding(b: Builder, node: SourceNode) -> Value:
    require_defaults(node, scale=1.0)
    x, places, *tables = node.operands
    half, is_packed = node.get("rotary_embedding_dim", 0) // 2 or _static_size(tables[0], 1), x.rank == 3
    if is_packed:
        x = split_heads(b, x, node.get("num_heads") or _static_size(x, 2) // (2 * half))
    if places.rank < 2:  # only the first position
        places = b.add(positions(b, b.size(x, 2), 1, 2), scalar(b, places))
    turned = _rotate(b, x, places, tables, half, node.get("interleaved", 0))
    return merge_heads(b, turned) if is_packed else turned


@contrib("MultiHeadAttention", inputs=8, attributes=["num_heads", "scale", "mask_filter_value", "unidirectional"])
def multi_head_attention(b: Builder, node: SourceNode) -> list[Value]:
    require_defaults(node, unidirectional=0)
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
    if node.optional(6):
        key, value = b.concat([node.input(6), key], 2), b.concat([node.input(7), value], 2)
    mask = mask_offsets(b, node, node.optional(4), key)
    mixed = standard(b, "Attention", query, key, value, mask, scale=node.get("scale") or None)
    return [merge_heads(b, mixed), key, value]


def _extend_cache(b: Builder, past: Value | None, new: Value, starts: Value, total: Value) -> Value:
    """The past, grown to `total` if it is shorter, with each row's new entries from its start on."""
    if past is None:
        return new
    missing = b.emit(ops.Max(), b.sub(total, size_of(b, past, 2)), 0)
    return b.emit(ops.UpdateSlice(2), b.pad(past, [(0, 0), (0, 0), (0, missing), (0, 0)]), new, starts)


@contrib(
    "GroupQueryAttention",
    inputs=9,
    attributes=[
        "num_heads", "kv_num_heads", "scale", "softcap", "do_rotary", "rotary_interleaved", "local_window_size",
    ],
)  # fmt: skip
def group_query_attention(b: Builder, node: SourceNode) -> list[Value]:
    heads = [node["num_heads"], node["kv_num_heads"], node["kv_num_heads"]]
    if node.optional(1):
        query, key, value = (split_heads(b, node.input(index), count) for index, count in enumerate(heads))
    else:
        query, key, value = b.emit_all(ops.Split(1), split_heads(b, node.input(), sum(heads)), b.sizes(heads))
    length, total = size_of(b, query, 2), as_size(b, node.input(6))
    ends = b.add(b.reshape(b.cast(node.input(5), DType.INT64), [b.size(query, 0)]), 1)
    # The rows of a first prompt are padded on the right, and so end before it does.
    starts = b.emit(ops.Max(), b.sub(ends, length), 0)
    if node.get("do_rotary"):
        tables, interleaved = [node.input(7), node.input(8)], node.get("rotary_interleaved", 0)
        places = b.add(b.unsqueeze(starts, [1]), positions(b, length))
        query, key = (_rotate(b, x, places, tables, _static_size(tables[0], 1), interleaved) for x in (query, key))
    key, value = (_extend_cache(b, node.optional(index), x, starts, total) for index, x in ((3, key), (4, value)))
    op = ops.Attention(
        scale=node.get("scale") or 1 / math.sqrt(_static_size(query, 3)),
        group=heads[0] // heads[1],
        causal=True,
        window=max(node.get("local_window_size", -1), 0),
        softcap=max(node.get("softcap", 0.0), 0),
    )
    return [merge_heads(b, attend(b, op, query, key, value, None, starts, ends)), key, value]
