"""The blocks that ONNX Runtime's optimiser makes of a BERT-like encoder or a GPT-like decoder."""

from __future__ import annotations

import math

from irc.frontends.lowering import Unsupported
from irc.frontends.onnx.contrib.table import biased, contrib, standard
from irc.frontends.onnx.lowering import SourceNode
from irc.frontends.onnx.ops.attention import default_scale, merge_heads, split_heads
from irc.ir import Builder, DType, Value, checks, ops
from irc.ir.compositions import filled, pick, stack
from irc.ir.heads import attend, visible_keys
from irc.ir.sizes import positions, size_of

# ONNX Runtime's default for these ops.
_EPSILON = 1e-12


@contrib("SkipLayerNormalization", "SkipSimplifiedLayerNormalization", inputs=5, attributes=["epsilon"])
def skip_layer_normalization(b: Builder, node: SourceNode) -> list[Value | None]:
    if node.wants(1) or node.wants(2):
        raise Unsupported("its statistics are only for training")
    is_rms = "Simplified" in node.op
    total = biased(b, b.add(node.input(0), node.input(1)), node.optional(3 if is_rms else 4))
    norm, parameters = ("RMSNormalization", node.inputs[2:3]) if is_rms else ("LayerNormalization", node.inputs[2:4])
    return [standard(b, norm, total, *parameters, epsilon=node.get("epsilon", _EPSILON)), None, None, total]


@contrib("EmbedLayerNormalization", inputs=9, attributes=["epsilon", "mask_index_type"])
def embed_layer_normalization(b: Builder, node: SourceNode) -> list[Value]:
    words, segments, mask = node.input(0), node.optional(1), node.optional(7)
    places = node.optional(8) or positions(b, b.size(words, 1))
    total = b.add(standard(b, "Gather", node.input(2), words), standard(b, "Gather", node.input(3), places))
    total = biased(b, total, segments and standard(b, "Gather", node.input(4), segments))
    normal = standard(b, "LayerNormalization", total, *node.inputs[5:7], epsilon=node.get("epsilon", _EPSILON))
    if mask is None:
        return [normal, filled(b, [b.size(words, 0)], 0, DType.INT32), total]
    return [normal, b.emit(ops.ReduceSum((1,)), b.cast(b.emit(ops.Equal(), mask, 1), DType.INT32)), total]


def _visible_keys(b: Builder, mask: Value, key: Value) -> Value:
    """From each row's length, from a flag per key, or from one per query and key."""
    if mask.rank in (2, 3):
        return b.unsqueeze(b.emit(ops.Greater(), mask, 0), range(1, 5 - mask.rank))
    checks.check_rank(mask, 1, "a mask that is not of flags")
    checks.same_size(mask.shape[0], key.shape[0], "the batch and the mask's lengths")
    lengths = b.reshape(b.cast(mask, DType.INT64), [b.size(key, 0), 1, 1, 1])
    return b.emit(ops.Less(), positions(b, b.size(key, 2)), lengths)


def _mask_offsets(b: Builder, node: SourceNode, mask: Value | None, key: Value) -> Value | None:
    """What the mask and the node's attention bias add to the scores."""
    if mask is None:
        return node.optional(5)
    hidden = b.const(node.get("mask_filter_value", -10000.0), key.dtype)
    return biased(b, b.where(_visible_keys(b, mask, key), 0, hidden), node.optional(5))


def masked_attention(
    b: Builder, node: SourceNode, query: Value, key: Value, value: Value, mask: Value | None, past: Value | None
) -> Value:
    """With the node's scale, mask, bias and direction. The keys include those of the `past`."""
    op = ops.Attention(node.get("scale") or default_scale(query), causal=node.get("unidirectional", 0))
    offsets = _mask_offsets(b, node, mask, key)
    starts = size_of(b, past, 2) if past and op.causal else None
    if op.causal and key.shape[2] != query.shape[2] + (past.shape[2] if past else 0):
        # The last query sees every key, even if more keys are new than queries.
        is_last = b.emit(ops.Equal(), b.add(positions(b, b.size(query, 2), 0, 2), 1), size_of(b, query, 2))
        visible = b.emit(ops.Or(), is_last, *filter(None, [visible_keys(b, op, query, key, starts, None)]))
        op, starts = op.replace(causal=False), None
        offsets = b.where(visible, offsets or b.const(0, query.dtype), -math.inf)
    return attend(b, op, query, key, value, offsets, starts)


@contrib(
    "Attention", inputs=6, attributes=["num_heads", "qkv_hidden_sizes", "scale", "mask_filter_value", "unidirectional"]
)
def attention(b: Builder, node: SourceNode) -> list[Value | None]:
    x, weights, heads = node.input(0), node.input(1), node["num_heads"]
    checks.check_rank(x, 3, "the input")
    if weights.static_shape is None:
        raise Unsupported("irc lowers it only with weights of a known shape")
    widths = node.get("qkv_hidden_sizes") or [weights.static_shape[1] // 3] * 3
    projected = biased(b, b.emit(ops.MatMul(), x, weights), node.optional(2))
    query, key, value = (split_heads(b, part, heads) for part in b.emit_all(ops.Split(2), projected, b.sizes(widths)))
    past_keys = None
    if past := node.optional(4):
        past_keys = pick(b, past, 0, 0)
        key, value = b.concat([past_keys, key], 2), b.concat([pick(b, past, 0, 1), value], 2)
    mixed = merge_heads(b, masked_attention(b, node, query, key, value, node.optional(3), past_keys))
    return [mixed, stack(b, [key, value], 0) if node.wants(1) else None]
