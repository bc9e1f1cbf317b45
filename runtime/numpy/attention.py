"""Float32 attention, in blocks that stay in cache."""

from __future__ import annotations

import itertools

import numpy as np

from irc.runtime.numpy.blocks import BLOCK, filled, spans
from irc.runtime.numpy.order import in_order
from irc.runtime.numpy.products import expect_products, multiply
from irc.runtime.numpy.tape import Tape, recorded
from irc.runtime.reference.attention import attention, clear_nan_rows
from irc.runtime.reference.common import Array

# Each block of queries reads all keys and values, so it stays this tall even if its scores outgrow the cache.
MIN_BLOCK_QUERIES = 128


@recorded
def attend_heads(
    tape: Tape, query: Array, key: Array, value: Array, mask: Array | None = None, *,
    scale: float, zero_nan_rows: bool = False, any_order: bool = False, out: Array | None = None,
) -> Array:  # fmt: skip
    """Attention on float32 `[batch, heads, length, depth]`, a few heads or queries at a time."""
    batch, heads, queries, depth = query.shape
    keys = key.shape[2]
    if any_order and out is not None:
        # So that joining the heads is a view, in the order that the queries came in.
        out = in_order(out, (0, 2, 1, 3) if query.strides[3] == query.itemsize else (1, 3, 0, 2))
    out = tape.result(out, (batch, heads, queries, value.shape[3]))
    if not 0 < keys <= BLOCK or not out.size or key.shape[:3] != value.shape[:3] or key.shape[:2] != query.shape[:2]:
        tape.add(lambda: np.copyto(out, attention(query, key, value, mask, scale=scale, zero_nan_rows=zero_nan_rows)))
        return out
    if mask is not None:
        mask = np.broadcast_to(mask, (batch, heads, queries, keys))
    expect_products(tape, batch * heads * queries * keys * (2 * depth + 64))
    most = 3 * BLOCK // (queries * max(keys, depth))
    items = spans(batch, most // heads, tape.threads)
    groups = spans(heads, most, 1 if len(items) >= tape.threads else tape.threads)
    bands = spans(queries, max(3 * BLOCK // keys, MIN_BLOCK_QUERIES))
    for index in tape.spread(list(itertools.product(items, groups, bands))):
        asked, target = query[index].swapaxes(2, 3), out[index]
        scaled = tape.scratch("columns", asked.shape)
        tape.add(np.multiply, asked, np.array(scale, np.float32), scaled)
        # A row holds one key's scores for all of these heads, which makes every loop long.
        scores = tape.scratch("block", (keys, *target.shape[:3]))
        rows, totals = scores.reshape(keys, -1), tape.scratch("column", (scores[0].size,))
        multiply(tape, key[index[:2]], scaled, scores.transpose(1, 2, 0, 3))
        if mask is not None:
            tape.add(np.add, scores, mask[index].transpose(3, 0, 1, 2), scores)
        tape.add(np.maximum.reduce, rows, 0, out=totals)
        tape.add(np.subtract, rows, totals, rows)
        tape.add(np.exp, rows, rows)
        tape.add(np.dot, filled(1)[:keys], rows, totals)
        if zero_nan_rows:
            tape.add(clear_nan_rows, rows, totals)
        multiply(tape, scores.transpose(1, 2, 3, 0), value[index[:2]], target)
        tape.add(np.divide, target, totals.reshape(*target.shape[:3], 1), target)
    return out
