"""Layers and lookups whose weights stay compressed. A band of them at a time is expanded, and stays in cache.

The weights have one row per output channel or table entry. They are float16, bfloat16 as uint16, or unsigned values
that stand for `(q - zero) * scale`. Values of 4 bits share a byte, the first in the low half. A row of values is cut
into equal blocks, with a column of `scales` and `zeros` for each; `zeros` may be `[1, 1]`.
"""

from __future__ import annotations

import math

import numpy as np

from irc.runtime.numpy.blocks import BLOCK, as_runs, image_blocks, spans
from irc.runtime.numpy.epilogue import Epilogue, finish, staging
from irc.runtime.numpy.images import Pair, check_channels, image_windows
from irc.runtime.numpy.products import expect_products
from irc.runtime.numpy.tape import Tape, recorded
from irc.runtime.reference.cast import unpack
from irc.runtime.reference.common import Array

# In elements. A product of few rows is bound by expanding, which wants a band that stays in the second-level cache.
# One of many is bound by the BLAS, which copies the input anew for each band.
NARROW_BAND, WIDE_BAND = 4 * BLOCK, 16 * BLOCK
# Each block of pixels expands the weights again, so blocks are long. This bounds the scratch for their windows.
MAX_WINDOW_ELEMENTS = 2**20
# From here on the product, not the expansion, takes most of the time.
MANY_ROWS = 32
# Fewer would not repay expanding the weights, however deep the windows are.
MIN_BLOCK_PIXELS = 256


def as_rows(
    stored: Array, dtype: str, padding: int | None, sizes: tuple[int, ...], order: tuple[int, ...], length: int
) -> Array:
    """A constant as rows of `length` elements. The arguments are those of a `CompressedMatrix`."""
    count = sizes[order[0]]
    if dtype == "bfloat16" and padding is None:
        stored = (stored.view(np.uint32) >> 16).astype(np.uint16)
    if "float" in dtype:
        return stored.reshape(sizes).transpose(order).reshape(count, length)
    if dtype.endswith("4") and padding is not None and order == (0, 1) and stored.shape == (count, length / 2):
        return stored ^ np.uint8(0x88) if dtype == "int4" else stored
    qvalues = stored if padding is None else unpack(stored, dtype=dtype, padding=padding)
    qvalues = qvalues.reshape(sizes).transpose(order).reshape(count, -1).view(np.uint8)
    if dtype.startswith("int"):
        qvalues = qvalues + np.uint8(2 ** (int(dtype[-1]) - 1))
    if qvalues.shape[1] < length:
        qvalues = np.pad(qvalues, [(0, 0), (0, length - qvalues.shape[1])])
    return qvalues if dtype.endswith("8") else qvalues[:, ::2] | qvalues[:, 1::2] << 4


def widen_floats(stored: Array, out: Array) -> Array:
    """NumPy converts float16 one at a time. Moving the bits, and mending the exponent, takes a fifth of that."""
    bits = out.view(np.int32)
    if stored.dtype == np.uint16:
        bits[...] = stored
        bits <<= 16
    elif stored.view(np.int16).max(initial=0) < 0x7C00 and stored.view(np.uint16).max(initial=0) < 0xFC00:  # finite
        bits[...] = stored.view(np.int16)
        bits <<= 13
        bits &= np.int32(~0x70000000)  # the copies of the sign
        out *= np.float32(2.0**112)
    else:
        out[...] = stored
    return out


def expand_rows(qvalues: Array, scales: Array | None, zeros: Array | None, bits: int, out: Array) -> Array:
    """Fills the contiguous float32 `out`."""
    if scales is None or zeros is None:
        return widen_floats(qvalues, out)
    if bits == 4:
        # Each quantised value gets a byte of its own, by passes that have no strides.
        pairs = qvalues.astype("<u2")
        pairs |= pairs << 4
        pairs &= 0x0F0F
        qvalues = pairs.view(np.uint8)
    blocks = out.reshape(*scales.shape, out.shape[1] // scales.shape[1])
    if bits == 4 or (zeros.size == 1 and zeros.item() == 128):
        # The differences fit in a byte, and long runs of bytes take far less time than short ones of floats.
        out[...] = (qvalues - (zeros if zeros.size == 1 else zeros.repeat(blocks.shape[2], 1))).view(np.int8)
    else:
        out[...] = qvalues
        blocks -= zeros.astype(np.float32)[..., None]
    blocks *= scales[..., None]
    return out


def some_rows(array: Array | None, rows: slice | Array) -> Array | None:
    return array if array is None or array.shape == (1, 1) else array[rows]


def multiply_bands(tape: Tape, x: Array, weights: tuple[Array, Array | None, Array | None, int], out: Array) -> None:
    """`out = x @ weights.T`, for matrices with contiguous rows."""
    qvalues, scales, zeros, bits = weights
    length = qvalues.shape[1] * qvalues.itemsize * 8 // bits
    most = (NARROW_BAND if len(x) < MANY_ROWS else WIDE_BAND) // length
    for band in tape.spread(spans(len(qvalues), most, tape.threads)):
        expanded = tape.scratch("expanded", (band.stop - band.start, length))
        tape.add(expand_rows, qvalues[band], some_rows(scales, band), some_rows(zeros, band), bits, expanded)
        tape.add(np.matmul, x, expanded[:, : x.shape[1]].T, out[:, band])


@recorded
def dense_compressed(
    tape: Tape, x: Array, qvalues: Array, scales: Array | None = None, zeros: Array | None = None, *, bits: int,
    depth: int, bias: Array | None = None, residual: Array | None = None, activation: str = "none",
    out: Array | None = None,
) -> Array:  # fmt: skip
    check_channels(x, depth)
    out, count = tape.result(out, (*x.shape[:-1], len(qvalues))), math.prod(x.shape[:-1])
    if count:
        expect_products(tape, (count + 32) * depth * len(qvalues))
        block, rows = staging(tape, out), tape.contiguous(x, "operand").reshape(count, depth)
        multiply_bands(tape, rows, (qvalues, scales, zeros, bits), block.reshape(count, -1))
        finish(tape, block, Epilogue(bias, residual, activation), out)
    return out


@recorded
def conv_compressed(
    tape: Tape, x: Array, qvalues: Array, scales: Array | None = None, zeros: Array | None = None, *, bits: int,
    depth: int, window: Pair, strides: Pair = (1, 1), dilations: Pair = (1, 1), bias: Array | None = None,
    residual: Array | None = None, activation: str = "none", out: Array | None = None,
) -> Array:  # fmt: skip
    """A convolution of a padded image, with one group."""
    check_channels(x, depth // math.prod(window))
    windows = image_windows(tape.contiguous(x, "operand"), window, strides, dilations)
    out, epilogue = tape.result(out, (*windows.shape[:3], len(qvalues))), Epilogue(bias, residual, activation)
    expect_products(tape, out.size * depth)
    # Small weights cost little to expand again, and short blocks then stay in cache.
    elements = min(max(4 * len(qvalues) * depth, 4 * BLOCK), MAX_WINDOW_ELEMENTS)
    pixels = max(elements // max(depth, len(qvalues)), MIN_BLOCK_PIXELS)
    for index in tape.spread(image_blocks(out, pixels, tape.threads)):
        patches, block = windows[index], staging(tape, out[index])
        if not patches.flags.c_contiguous:
            columns = tape.scratch("columns", patches.shape)
            tape.copy(as_runs(patches), as_runs(columns))
            patches = columns
        weights = (qvalues, scales, zeros, bits)
        multiply_bands(tape, patches.reshape(-1, depth), weights, block.reshape(-1, len(qvalues)))
        finish(tape, block, epilogue.at(index), out[index])
    return out


def look_up_compressed(
    indices: Array, qvalues: Array, scales: Array | None = None, zeros: Array | None = None, *, bits: int, depth: int
) -> Array:
    rows = np.reshape(indices, -1)
    expanded = np.empty((len(rows), qvalues.shape[1] * qvalues.itemsize * 8 // bits), np.float32)
    chosen_scales = None if scales is None else scales[rows]
    expand_rows(qvalues[rows], chosen_scales, some_rows(zeros, rows), bits, expanded)
    return expanded[:, :depth].reshape(*np.shape(indices), depth)
