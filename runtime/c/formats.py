"""Weights of fewer than 32 bits, in the words that the C kernels read. kernels/formats.h describes them."""

from __future__ import annotations

import numpy as np

from irc.runtime.c.packing import PANEL_WIDTH, pack_filters, unpack_filters
from irc.runtime.reference.common import Array

FORMAT_BITS = {"float32": 32, "float16": 16, "bfloat16": 16, "int8": 8, "int4": 4}


def half_bits(weights: Array, kind: str) -> Array:
    """The bits of the nearest float16 or bfloat16. The latter rounds ties up, so that `remainder_bits` completes it."""
    if kind == "float16":
        return weights.astype(np.float16).view(np.uint16)
    bits = _with_plain_nans(weights).view(np.uint32)
    bits += 0x8000
    bits >>= 16
    return bits.astype(np.uint16)


def remainder_bits(weights: Array) -> Array:
    return _with_plain_nans(weights).view(np.uint32).astype(np.uint16)


def _with_plain_nans(weights: Array) -> Array:
    """A copy. Rounding the bits of another NaN could make it a number."""
    copy = weights.copy("K")
    copy[copy != copy] = np.nan
    return copy


def from_half_bits(bits: Array, kind: str) -> Array:
    if kind == "float16":
        return bits.view(np.float16).astype(np.float32)
    return np.asarray(np.left_shift(bits, 16, dtype=np.uint32)).view(np.float32)


def pack_words(qvalues: Array, groups: int, kind: str) -> Array:
    """Integers `[..., outputs]` as panels of words, which pass for float32."""
    panels, rows = pack_filters(qvalues, groups), 32 // FORMAT_BITS[kind]
    if excess := -panels.shape[2] % rows:
        panels = np.pad(panels, [(0, 0), (0, 0), (0, excess), (0, 0)])
    lines = panels.reshape(*panels.shape[:2], -1, rows, PANEL_WIDTH)
    if kind == "float16":
        return np.ascontiguousarray(lines).reshape(*lines.shape[:3], -1).view(np.float32)
    words = np.zeros((*lines.shape[:3], PANEL_WIDTH), np.uint32)
    for row in range(rows):
        field = lines[..., row, :].astype(np.uint32)
        field &= 2 ** FORMAT_BITS[kind] - 1
        field <<= row * FORMAT_BITS[kind]
        words |= field
    return words.view(np.float32)


def pack_halves(weights: Array, groups: int, kind: str) -> Array:
    return pack_words(half_bits(weights, kind), groups, kind)


def pack_remainders(weights: Array, groups: int) -> Array:
    return pack_words(remainder_bits(weights), groups, "bfloat16")


def _unpack_words(packed: Array, depth: int, kind: str) -> Array:
    """The signed fields of the words, as `[groups, panels, depth, PANEL_WIDTH]`."""
    bits = FORMAT_BITS[kind]
    if kind == "float16":
        fields = packed.view(np.int16)
    else:
        shifts = np.arange(32 - bits, -1, -bits, dtype=np.int32)[:, None]
        fields = (packed.view(np.int32)[..., None, :] << shifts) >> (32 - bits)
    return fields.reshape(*packed.shape[:2], -1, PANEL_WIDTH)[:, :, :depth]


def unpack_halves(packed: Array, sizes: tuple[int, ...], kind: str, remainders: Array | None = None) -> Array:
    """The inverse of `pack_halves`, and of `pack_remainders` with it."""
    depth = int(np.prod(sizes[:-1]))
    panels = from_half_bits(_unpack_words(packed, depth, kind).astype(np.uint16), kind)
    if remainders is not None:
        panels = (panels.view(np.int32) + _unpack_words(remainders, depth, kind)).view(np.float32)
    return unpack_filters(panels, sizes)


def block_starts(depth: int, block: int, period: int) -> Array:
    """For each row, whether it is the first of a block."""
    return np.asarray(np.arange(depth) % period % block == 0)


def unpack_scaled(
    packed: Array,
    sizes: tuple[int, ...],
    kind: str,
    blocking: tuple[int, int],
    scales: Array,
    zeros: Array | None = None,
) -> Array:
    """The floats that panels of integers stand for."""
    depth = int(np.prod(sizes[:-1]))

    def spread(parameters: Array) -> Array:
        by_panel = parameters.reshape(*parameters.shape[:2], -1, min(parameters.shape[2], PANEL_WIDTH)).swapaxes(1, 2)
        return by_panel[:, :, block_starts(depth, *blocking).cumsum() - 1]

    qvalues = _unpack_words(packed, depth, kind).astype(np.float32)
    return unpack_filters((qvalues if zeros is None else qvalues - spread(zeros)) * spread(scales), sizes)


def pack_fields(qvalues: Array, bits: int) -> Array:
    """Integers as the bytes that the op `unpack` reads."""
    per_byte = 8 // bits
    fields = np.pad(
        qvalues.view(np.uint8) & 2**bits - 1, [(0, 0)] * (qvalues.ndim - 1) + [(0, -qvalues.shape[-1] % per_byte)]
    )
    shifted = fields.reshape(*qvalues.shape[:-1], -1, per_byte) << np.arange(0, 8, bits, dtype=np.uint8)
    return np.asarray(shifted.sum(-1, np.uint8))
