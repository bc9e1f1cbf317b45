"""The blocks that ONNX Runtime's optimiser makes of a BERT-like encoder."""

from __future__ import annotations

import math

from irc.frontends.lowering import Unsupported
from irc.frontends.onnx.contrib.table import biased, contrib, require_defaults, standard
from irc.frontends.onnx.lowering import SourceNode
from irc.frontends.onnx.ops.attention import merge_heads, split_heads
from irc.ir import Builder, DType, Value, checks, ops
from irc.ir.compositions import filled
from irc.ir.sizes import positions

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


def mask_offsets(b: Builder, node: SourceNode, mask: Value | None, key: Value) -> Value | None:
    """What the mask and the node's attention bias add to the scores."""
    if mask is None:
        return node.optional(5)
    hidden = b.const(node.get("mask_filter_value", -10000.0), key.dtype)
    return biased(b, b.where(_visible_keys(b, mask, key), 0, hidden), node.optional(5))


@contrib(
    "Attention", inputs=6, attributes=["num_heads", "qkv_hidden_sizes", "scale", "mask_filter_value", "unidirectional"]
)
def attention(b: Builder, node: SourceNode) -> Value:
    require_defaults(node, unidirectional=0)
    x, weights, heads = node.input(0), node.input(1), node["num_heads"]
    checks.check_rank(x, 3, "the input")
    if node.optional(4) or node.wants(1) or weights.static_shape is None:
        raise Unsupported("irc lowers it only with weights of a known shape and without a cache")
    widths = node.get("qkv_hidden_sizes") or [weights.static_shape[1] // 3] * 3
    projected = biased(b, b.emit(ops.MatMul(), x, weights), node.optional(2))
    query, key, value = (split_heads(b, part, heads) for part in b.emit_all(ops.Split(2), projected, b.sizes(widths)))
    offsets = mask_offsets(b, node, node.optional(3), key)
    op = ops.Attention(node.get("scale") or 1 / math.sqrt(widths[0] // heads))
    return merge_heads(b, b.emit(op, query, key, value, *([offsets] if offsets else [])))
