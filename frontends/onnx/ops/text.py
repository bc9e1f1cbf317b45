"""Ops on sequences of token numbers."""

from __future__ import annotations

import functools

import numpy as np

from irc.frontends.lowering import Unsupported
from irc.frontends.onnx.lowering import LOWERINGS, SourceNode
from irc.ir import Array, Builder, DType, Value, ops
from irc.ir.compositions import filled
from irc.ir.sizes import size_of

# Each count of skips takes nodes of its own, so a huge one would make the graph huge.
_MAX_SKIP = 256


@LOWERINGS.register("TfIdfVectorizer")
def tf_idf(b: Builder, node: SourceNode) -> Value:
    if node.get("pool_strings"):
        raise Unsupported("the IR has no strings")
    if node["max_skip_count"] > _MAX_SKIP:
        raise Unsupported(f"max_skip_count may be at most {_MAX_SKIP}, since each count takes nodes of its own")
    tokens = b.unsqueeze(b.cast(node.input(), DType.INT64), [0] * (node.input().rank == 1))
    pool, columns = np.array(node["pool_int64s"], np.int64), np.array(node["ngram_indexes"], np.int64)
    if node["mode"] == "IDF" and len(set(columns)) < len(columns):
        raise Unsupported("in IDF mode, each n-gram needs a column of its own")
    counts = filled(b, [b.size(tokens, 0), int(columns.max()) + 1], 0, DType.FLOAT32)
    weights = np.array(node.get("weights") or np.ones(len(columns)), np.float32)
    first = 0
    for length, flat in enumerate(np.split(pool, node["ngram_counts"][1:]), 1):
        grams = flat.reshape(-1, length)
        # Columns and weights are both listed in the order of the pool.
        entries, first = slice(first, first + len(grams)), first + len(grams)
        if node["min_gram_length"] <= length <= node["max_gram_length"] and len(grams):
            steps = range(1, node["max_skip_count"] + 2) if length > 1 else [1]
            found = functools.reduce(b.add, (_occurrences(b, tokens, grams, step) for step in steps))
            if node["mode"] == "IDF":
                found = b.emit(ops.Min(), found, 1)
            if node["mode"] != "TF":
                found = b.mul(found, weights[entries])
            targets = b.expand(b.const(columns[entries]), b.shape(found))
            counts = b.emit(ops.ScatterElements(1, "add"), counts, targets, found)
    return b.squeeze(counts, [0] * (node.input().rank == 1))


def _occurrences(b: Builder, tokens: Value, grams: Array, step: int) -> Value:
    """How often each row of `tokens` holds each n-gram, with its words `step` apart."""
    starts = b.emit(ops.Max(), b.sub(size_of(b, tokens, 1), (grams.shape[1] - 1) * step), 0)
    matches = b.const(True)
    for place, words in enumerate(grams.T):
        shifted = b.slice(tokens, 1, place * step, b.add(starts, place * step))
        matches = b.emit(ops.And(), matches, b.emit(ops.Equal(), b.unsqueeze(shifted, [2]), words))
    return b.emit(ops.ReduceSum((1,)), b.cast(matches, DType.FLOAT32))
