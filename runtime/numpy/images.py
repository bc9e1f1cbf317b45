"""Padding, windows and pooling of float32 channels-last images."""

from __future__ import annotations

from typing import TypeAlias

import numpy as np

from irc.runtime.numpy.blocks import BLOCK, image_blocks
from irc.runtime.numpy.tape import Tape, recorded
from irc.runtime.reference.common import Array
from irc.runtime.reference.spatial import check_pool_fits

Pair: TypeAlias = tuple[int, int]


def pad_image(x: Array, *, pads: tuple[Pair, Pair], fill: float = 0, out: Array | None = None) -> Array:
    (top, bottom), (left, right) = pads
    batch, height, width, channels = x.shape
    if out is None:
        out = np.empty((batch, top + height + bottom, left + width + right, channels), x.dtype)
    interior = out[:, top : top + height, left : left + width]
    if channels <= 4 and not x.flags.c_contiguous:
        # A channels-first photograph, which NumPy would copy three numbers at a time.
        for channel in range(channels):
            interior[..., channel] = x[..., channel]
    else:
        interior[...] = x
    return fill_border(pads=pads, fill=fill, out=out)


def fill_border(*, pads: tuple[Pair, Pair], fill: float = 0, out: Array) -> Array:
    """Complete a padded image whose interior is already in place."""
    (top, bottom), (left, right) = pads
    if top:
        out[:, :top] = fill
    if bottom:
        out[:, -bottom:] = fill
    if left:
        out[:, :, :left] = fill
    if right:
        out[:, :, -right:] = fill
    return out


def image_windows(x: Array, window: Pair, strides: Pair, dilations: Pair) -> Array:
    """A `[batch, height, width, *window, channels]` view of a contiguous image."""
    batch, height, width, channels = x.shape
    rows = (height - (window[0] - 1) * dilations[0] - 1) // strides[0] + 1
    columns = (width - (window[1] - 1) * dilations[1] - 1) // strides[1] + 1
    if rows < 0 or columns < 0:
        raise ValueError(f"a window of {list(window)} does not fit an image of {[height, width]}")
    sizes, pixel = (batch, rows, columns, *window, channels), channels * x.itemsize
    if 0 in sizes:
        return np.empty(sizes, x.dtype)
    line = width * pixel
    hops = (height * line, line * strides[0], pixel * strides[1], line * dilations[0], pixel * dilations[1], x.itemsize)
    return np.ndarray(sizes, x.dtype, x, 0, hops)


def check_channels(x: Array, needed: int) -> None:
    if x.shape[-1] != needed:
        raise ValueError(f"the weights need {needed} input channels, got {x.shape[-1]}")


@recorded
def max_pool_image(tape: Tape, x: Array, *, window: Pair, strides: Pair, out: Array | None = None) -> Array:
    """The maximum down the window and then across it, which takes fewer passes than one per tap."""
    check_pool_fits(x.shape[1:3], window, strides, (1, 1))
    x = tape.contiguous(x, "operand")
    batch, height, width, _, _, channels = image_windows(x, window, strides, (1, 1)).shape
    out = tape.result(out, (batch, height, width, channels))
    down, across = image_windows(x, (window[0], 1), (strides[0], 1), (1, 1)), (width - 1) * strides[1] + 1
    tape.expect(x.size * sum(window) // strides[0])
    for index in tape.spread(image_blocks(out, BLOCK // max(channels * strides[1], 1), tape.threads)):
        lines = [down[index][:, :, :, tap, 0] for tap in range(window[0])]
        tallest = running_maximum(tape, lines, tape.scratch("block", lines[0].shape))
        running_maximum(tape, [tallest[:, :, tap : tap + across : strides[1]] for tap in range(window[1])], out[index])
    return out


def running_maximum(tape: Tape, taps: list[Array], out: Array) -> Array:
    tape.add(np.maximum, taps[0], taps[-1], out=out)
    for tap in taps[1:-1]:
        tape.add(np.maximum, out, tap, out=out)
    return out
