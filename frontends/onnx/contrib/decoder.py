"""The attention ops of ONNX Runtime's language models, with their caches and rotary positions."""

from __future__ import annotations

from irc.frontends.lowering import Unsupported
from irc.frontends.onnx.contrib.table import biased, contrib, require_defaults, standard
from irc.frontends.onnx.contrib.transformer import mask_offsets
from irc.frontends.onnx.lowering import SourceNode
from irc.frontends.onnx.ops.attention import merge_heads, split_heads
from irc.frontends.onnx.ops.common import scalar
from irc.ir import Builder, DType, Value, ops
from irc.ir.compositions import stack
from irc.ir.sizes import as_size, positions, size_of, sizes_of


def _static_size(x: Value, axis: int) -> int:
    if not isinstance(size := x.shape[axis], int):
        raise Unsupported("the size of a head must be known when compiling")
    return size


def _rotate(b: Builder, x: Value, places: Value, tables: list[Value], half: int, interleaved: bool) -> Value:
    """Turn the first `half` pairs in each head of `[batch, heads, length, depth]` by the angles at `places`."""
    cos, sin = (b.unsqueeze(standard(b, "Gather", b.slice(table, 1, 0, half), places), [1]) for table in tables)
    bounds = [(0, 2 * half, 2), (1, 2 * half, 2)] if interleaved else [(0, half, 1), (half, 2 * half, 1)]
    real, imaginary = (b.slice(x, 3, *bound) for bound in bounds)
    turned = [b.sub(b.mul(real, cos), b.mul(imaginary, sin)), b.add(b.mul(imaginary, cos), b.mul(real, sin))]
    if interleaved:
        turned = [b.reshape(stack(b, turned, 4), [*sizes_of(b, x, 0, 3), 2 * half])]
    return b.concat(turned if x.shape[3] == 2 * half else [*turned, b.slice(x, 3, 2 * half)], 3)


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
    """Each row keeps its past up to its start, then has the new entries, then zeros."""
    if past is None:
        return new
    old, added = size_of(b, past, 2), size_of(b, new, 2)
    places = positions(b, b.emit(ops.Max(), old, total), 1, 2)
    beyond = b.sub(places, starts)
    sources = b.where(b.emit(ops.Less(), beyond, 0), places, b.add(old, b.emit(ops.Min(), beyond, added)))
    joined = b.pad(b.transpose(b.concat([past, new], 2), (0, 2, 1, 3)), [(0, 0), (0, 1), (0, 0), (0, 0)])
    return b.transpose(standard(b, "GatherND", joined, b.unsqueeze(sources, [2]), batch_dims=1), (0, 2, 1, 3))


@contrib(
    "GroupQueryAttention",
    inputs=9,
    attributes=[
        "num_heads", "kv_num_heads", "scale", "softcap", "do_rotary", "rotary_interleaved", "local_window_size",
    ],
)  # fmt: skip
def group_query_attention(b: Builder, node: SourceNode) -> list[Value]:
    require_defaults(node, local_window_size=-1)
    heads = [node["num_heads"], node["kv_num_heads"], node["kv_num_heads"]]
    if node.optional(1):
        query, key, value = (split_heads(b, node.input(index), count) for index, count in enumerate(heads))
    else:
        query, key, value = b.emit_all(ops.Split(1), split_heads(b, node.input(), sum(heads)), b.sizes(heads))
    length, total = size_of(b, query, 2), as_size(b, node.input(6))
    ends = b.add(b.reshape(b.cast(node.input(5), DType.INT64), [b.size(query, 0), 1]), 1)
    # The rows of a first prompt are padded on the right, and so end before it does.
    starts = b.emit(ops.Max(), b.sub(ends, length), 0)
    places = b.add(starts, positions(b, length))
    if node.get("do_rotary"):
        tables, interleaved = [node.input(7), node.input(8)], node.get("rotary_interleaved", 0)
        query, key = (_rotate(b, x, places, tables, _static_size(tables[0], 1), interleaved) for x in (query, key))
    key, value = (_extend_cache(b, node.optional(index), x, starts, total) for index, x in ((3, key), (4, value)))
    last = b.unsqueeze(b.emit(ops.Min(), places, b.sub(ends, 1)), [1, 3])
    visible = b.emit(ops.LessEqual(), positions(b, b.size(key, 2)), last)
    options = {"scale": node.get("scale") or None, "softcap": node.get("softcap", 0.0)}
    return [merge_heads(b, standard(b, "Attention", query, key, value, visible, **options)), key, value]
