"""Ops on sequences of token numbers."""

from __future__ import annotations

import numpy as np

from irc.frontends.compositions import filled
from irc.frontends.lowering import Unsupported
from irc.frontends.onnx.lowering import LOWERINGS, SourceNode
from irc.frontends.sizes import size_of
from irc.ir import Array, Builder, DType, Value, ops

_MAX_SKIP = 256


@LOWERINGS.register("TfIdfVectorizer")
def tf_idf(b: Builder, node: SourceNode) -> Value:
    if node.get("pool_strings"):
        raise Unsupported("the IR has no strings")
    if node["max_skip_count"] > _MAX_SKIP:
        raise Unsupported(f"max_skip_count may be at most {_MAX_SKIP}, since each count takes nodes of its own")
    tokens = b.unsqueeze(b.cast(node.input(), DType.INT64), [0] * (node.input().rank == 1))
    pool, columns = np.array(node["pool_int64s"], np.int64), np.array(node["ngram_indexes"], np.int64)
    counts = filled(b, [b.size(tokens, 0), int(columns.max()) + 1], 0, DType.FLOAT32)
    first = 0
    for length, flat in enumerate(np.split(pool, node["ngram_counts"][1:]), 1):
        grams = flat.reshape(-1, length)
        if node["min_gram_length"] <= length <= node["max_gram_length"] and len(grams):
            for skip in range(node["max_skip_count"] + 1 if length > 1 else 1):
                found = _occurrences(b, tokens, grams, skip + 1)
                targets = b.expand(b.const(columns[first : first + len(grams)]), b.shape(found))
                counts = b.emit(ops.ScatterElements(1, "add"), counts, targets, found)
        first += len(grams)
    if node["mode"] == "IDF":
        counts = b.emit(ops.Min(), counts, 1)
    if node["mode"] != "TF" and node.get("weights"):
        counts = b.mul(counts, np.array(node["weights"], np.float32))
    return b.squeeze(counts, [0] * (node.input().rank == 1))


def _occurrences(b: Builder, tokens: Value, grams: Array, step: int) -> Value:
    """How often each row of `tokens` holds each n-gram, with its words `step` apart."""
    starts = b.emit(ops.Max(), b.sub(size_of(b, tokens, 1), (grams.shape[1] - 1) * step), 0)
    matches = b.const(True)
    for place, words in enumerate(grams.T):
        shifted = b.slice(tokens, 1, place * step, b.add(starts, place * step))
        matches = b.emit(ops.And(), matches, b.emit(ops.Equal(), b.unsqueeze(shifted, [2]), words))
    return b.emit(ops.ReduceSum((1,)), b.cast(matches, DType.FLOAT32))
