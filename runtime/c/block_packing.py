"""Rows of block-quantised weights as the panels that kernels/blocks.h describes, and back."""

from __future__ import annotations

import numpy as np

from irc.runtime.reference.common import Array

# As `PANEL` in calls.h.
BLOCK_PANEL = 16
# Each exchanges the masked bits of a word with those so far above. In this order, they lead from the nibbles
# 0 1 2 3 4 5 6 7 to 0 4 1 5 2 6 3 7.
NIBBLE_SWAPS = ((0x0000FF00, 8), (0x00F000F0, 4))
ROWS_AT_ONCE = 16 * BLOCK_PANEL


def swap_bits(words: Array, swaps: tuple[tuple[int, int], ...]) -> Array:
    for mask, distance in swaps:
        difference = (words ^ words >> distance) & np.uint32(mask)
        words = words ^ difference ^ difference << distance
    return words


def row_words(rows: Array) -> Array:
    """Each row as 32-bit words, the last filled with zeros."""
    data = np.ascontiguousarray(rows).view(np.uint8)
    return (np.pad(data, [(0, 0), (0, -data.shape[1] % 4)]) if data.shape[1] % 4 else data).view("<u4")


def fits_bfloat16(scales: Array) -> bool:
    return not (scales.view(np.uint32) & 0xFFFF).any()


def line_counts(row_bytes: int, blocks: int, has_short_scales: bool, has_zeros: bool) -> tuple[int, int, int]:
    """How many lines of a panel the quantised values, the scales and the zero points take."""
    return row_bytes // 4, -(-blocks // 2) if has_short_scales else blocks, -(-blocks // 4) * has_zeros


def pack_blocks(qvalues: Array, scales: Array, zeros: Array | None, bits: int, has_short_scales: bool) -> Array:
    """`[panels, lines, BLOCK_PANEL]` words."""
    lines = sum(line_counts(qvalues.shape[1], scales.shape[1], has_short_scales, zeros is not None))
    panels = np.empty((-(-len(qvalues) // BLOCK_PANEL), lines, BLOCK_PANEL), np.uint32)
    for start in range(0, len(qvalues), ROWS_AT_ONCE):
        rows = slice(start, start + ROWS_AT_ONCE)
        parts = [
            swap_bits(row_words(qvalues[rows]), NIBBLE_SWAPS if bits == 4 else ()),
            row_words((scales[rows].view(np.uint32) >> 16).astype("<u2") if has_short_scales else scales[rows]),
            *([] if zeros is None else [row_words(zeros[rows])]),
        ]
        words = np.hstack(parts)
        if len(words) % BLOCK_PANEL:
            words = np.pad(words, [(0, -len(words) % BLOCK_PANEL), (0, 0)])
        panels[start // BLOCK_PANEL : rows.stop // BLOCK_PANEL] = words.reshape(-1, BLOCK_PANEL, lines).swapaxes(1, 2)
    return panels


def unpack_blocks(panels: Array, first: int, count: int, sizes: tuple[int, int], form: str) -> Array:
    """One argument of `pack_blocks`, from `count` lines. Their `form` is nibbles, bytes, bfloat16 or float32."""
    words = np.ascontiguousarray(panels[:, first : first + count].swapaxes(1, 2)).reshape(-1, count)[: sizes[0]]
    if form == "nibbles":
        words = swap_bits(words, NIBBLE_SWAPS[::-1])
    elif form == "bfloat16":
        words = np.left_shift(words.view("<u2"), 16, dtype=np.uint32)
    return np.ascontiguousarray(words.view(np.float32 if "float" in form else np.uint8)[:, : sizes[1]])
