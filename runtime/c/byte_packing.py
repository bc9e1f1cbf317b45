"""8-bit weights in the order that the C kernels read them. byte_product.h and byte_depthwise.h describe it."""

from __future__ import annotations

import math

import numpy as np

from irc.runtime.c.packing import PANEL_WIDTH, pack_filters, unpack_filters
from irc.runtime.reference.common import Array

WORD_BYTES = 4


def signed_qvalues(qvalues: Array) -> Array:
    """8-bit values as int8. Unsigned ones move down by 128, which keeps their distance from a zero point."""
    return qvalues if qvalues.dtype == np.int8 else np.asarray(qvalues ^ np.uint8(0x80)).view(np.int8)


def _to_words(qvalues: Array) -> Array:
    """`[count, rows, columns]` with each four rows of a column in one int32. Zeros fill up the last."""
    count, rows, columns = qvalues.shape
    whole = np.pad(signed_qvalues(qvalues), [(0, 0), (0, -rows % WORD_BYTES), (0, 0)])
    return np.ascontiguousarray(whole.reshape(count, -1, WORD_BYTES, columns).swapaxes(2, 3)).view(np.int32)[..., 0]


def _from_words(words: Array, rows: int, dtype: str) -> Array:
    count, _, columns = words.shape
    signed = np.ascontiguousarray(words)[..., None].view(np.int8).swapaxes(2, 3).reshape(count, -1, columns)[:, :rows]
    return signed if dtype == "int8" else signed.view(np.uint8) ^ np.uint8(0x80)


def pack_bytes(filters: Array, run: int, groups: int) -> Array:
    """`[..., outputs]` in panels of words, for each group. Each `run` rows begin a word."""
    return pack_filters(_to_words(filters.reshape(-1, run, filters.shape[-1])), groups)


def unpack_bytes(packed: Array, run: int, sizes: tuple[int, ...], dtype: str) -> Array:
    """The inverse of `pack_bytes`."""
    words = unpack_filters(packed, (math.prod(sizes[:-1]) // run, -(-run // WORD_BYTES), sizes[-1]))
    return _from_words(words, run, dtype).reshape(sizes)


def pack_bands(filters: Array, height: int) -> Array:
    """Depthwise filters as `[1, bands, width, channels]` words, with the channels in whole panels."""
    channels = filters.shape[-1]
    words = _to_words(filters.reshape(1, height, -1))
    return np.pad(words.reshape(*words.shape[:2], -1, channels), [(0, 0)] * 3 + [(0, -channels % PANEL_WIDTH)])


def unpack_bands(packed: Array, height: int, sizes: tuple[int, ...], dtype: str) -> Array:
    """The inverse of `pack_bands`."""
    words = packed[..., : sizes[-1]].reshape(1, packed.shape[1], -1)
    return _from_words(words, height, dtype).reshape(sizes)


def centred_sums(filters: Array, zero_points: tuple[int, ...]) -> Array:
    """For each output, the sum of its values less their zero point."""
    rows = filters.reshape(-1, filters.shape[-1])
    return (rows.sum(0, np.int64) - np.array(zero_points, np.int64) * len(rows)).astype(np.int32)


def stack_phases(filters: Array, zero_points: Array, window: tuple[int, int], strides: tuple[int, int]) -> Array:
    """A transposed convolution's filters as those of a convolution, whose outputs are `[*strides, outputs]`."""
    down, across = (-(-extent // stride) for extent, stride in zip(window, strides, strict=True))
    outputs, inputs = filters.shape[-2:]
    whole = np.full((down * strides[0], across * strides[1], outputs, inputs), zero_points.reshape(-1, 1))
    whole[: window[0], : window[1]] = filters
    taps = whole.reshape(down, strides[0], across, strides[1], outputs, inputs)[::-1, :, ::-1]
    return taps.transpose(0, 2, 5, 1, 3, 4).reshape(down, across, inputs, -1)


def unstack_phases(stacked: Array, window: tuple[int, int], strides: tuple[int, int], sizes: tuple[int, ...]) -> Array:
    """The inverse of `stack_phases`."""
    down, across, inputs, _ = stacked.shape
    taps = stacked.reshape(down, across, inputs, *strides, -1).transpose(0, 3, 1, 4, 5, 2)[::-1, :, ::-1]
    return taps.reshape(down * strides[0], across * strides[1], -1, inputs)[: window[0], : window[1]].reshape(sizes)
