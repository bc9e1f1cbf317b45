"""Cases for the attention and rotation kernels, with sizes on both sides of their tiles, blocks and parts."""

import numpy as np

from irc.ir import ops
from irc.ir.heads import attend

LOWEST = np.finfo(np.float32).min


def _decoders(maker):
    """(heads, key heads, queries, keys, depth, starts, lengths, attributes)"""
    rows = [
        (9, 3, 1, 700, 64, [699, 20], [700, 21], {"causal": True}),
        (4, 4, 1, 47, 20, [46, 0], [47, 0], {"softcap": 2.0}),
        (6, 2, 3, 130, 80, [127, -2], [130, 9], {"causal": True, "window": 70}),
        (8, 1, 2, 150, 32, [148, 100], [150, 200], {"causal": True}),
        (6, 2, 200, 205, 24, [5, 0], [205, 30], {"causal": True, "window": 60, "softcap": 3.0}),
        (2, 2, 70, 101, 16, None, None, {"causal": True}),
    ]
    for heads, key_heads, queries, keys, depth, starts, lengths, attributes in rows:
        b = maker(f"decoder-{heads}-{queries}-{keys}")
        query = b.transpose(b.feed(2, queries, heads, depth), (0, 2, 1, 3))
        key, value = (b.slice(b.feed(2, key_heads, keys + 3, size), 2, 0, keys) for size in (depth, depth + 16))
        limits = [row and b.feed(array=np.int64(row)) for row in (starts, lengths)]
        op = ops.Attention(0.3, group=heads // key_heads, **attributes)
        yield b.done("attend", attend(b, op, query, key, value, None, *limits))


def _masks(maker):
    """Causal masks with padding on the left, which leaves some rows no key, and with a hole."""
    for queries, hidden, guarded in [(90, LOWEST, True), (90, -np.inf, True), (90, -np.inf, False), (2, LOWEST, False)]:
        b = maker(f"masked-{queries}-{hidden}-{guarded}")
        is_real = np.ones((3, 1, 1, 120), bool)
        is_real[1, ..., : 119 if queries == 2 else 75] = is_real[2, ..., 50:100] = False
        mask = np.where(is_real & np.tri(queries, 120, 120 - queries, dtype=bool), 0, hidden).astype(np.float32)
        operands = b.feed(3, 4, queries, 16), b.feed(3, 2, 120, 16), b.feed(3, 2, 120, 16), b.feed(array=mask)
        yield b.done("attend", b.emit(ops.Attention(0.3, guarded, group=2), *operands))
    for queries in (1, 40):
        b = maker(f"biased-{queries}-with-transposed-keys")
        key, value = (b.transpose(b.feed(2, 1, 12, 77), (0, 1, 3, 2)) for _ in range(2))
        operands = b.feed(2, 3, queries, 12), key, value, b.feed(3, queries, 77, dynamic=())
        yield b.done("attend", b.emit(ops.Attention(0.3), *operands))
        b = maker(f"nan-scores-{queries}")
        query, value = b.normal(2, queries, 8), b.normal(2, 60, 8)
        query[:, 0, 0] = value[1, 55, 3] = np.nan
        operands = b.feed(array=query), b.feed(2, 60, 8), b.feed(array=value)
        yield b.done("attend", b.emit(ops.Attention(0.3, zero_nan_rows=True), *operands))


def _rotations(maker):
    for depth, width, interleaved in [(64, 64, False), (50, 42, False), (64, 64, True), (9, 6, True)]:
        b = maker(f"rotary-{depth}-{width}-{interleaved}")
        x = b.transpose(b.feed(2, 300, 3, depth), (0, 2, 1, 3))
        yield b.done("rotate", b.emit(ops.Rotary(interleaved), x, b.feed(2, 1, 300, width), b.feed(300, width)))


def attention_cases(maker):
    return [*_decoders(maker), *_masks(maker), *_rotations(maker)]
