"""Depthwise convolution of padded float32 channels-last images.

Winograd's method is left out: it is up to a quarter faster with AVX-512, but slower with AVX2. So is running a whole
MobileNet block strip by strip, which gains a tenth on the largest blocks and nothing on the rest.
"""

from __future__ import annotations

import functools

import numpy as np

from irc.runtime.numpy.blocks import BLOCK, as_runs, image_blocks
from irc.runtime.numpy.epilogue import Epilogue, finish, staging
from irc.runtime.numpy.images import Pair, check_channels, image_windows
from irc.runtime.numpy.tape import Tape, recorded
from irc.runtime.reference.common import Array
from irc.runtime.reference.spatial import weigh_windows
from irc.runtime.reference.summation import LONGEST_WINDOW

# From this many channels on, one pixel makes a long enough loop. With a stride, joining pixels also costs a copy.
WIDE_CHANNELS, WIDE_STRIDED_CHANNELS = 1024, 96
# In elements. A shorter loop is mostly overhead, and a longer one's weights leave the first-level cache.
SHORTEST_LOOP, LONGEST_LOOP = 256, 2048


@recorded
def conv_depthwise(
    tape: Tape, x: Array, weights: Array, bias: Array | None = None, *, strides: Pair = (1, 1),
    dilations: Pair = (1, 1), residual: Array | None = None, activation: str = "none", out: Array | None = None,
) -> Array:  # fmt: skip
    """`weights` is `[*window, channels]`."""
    tall, wide, channels = weights.shape
    check_channels(x, channels)
    windows = image_windows(tape.contiguous(x, "operand"), (tall, wide), strides, dilations)
    out, width = tape.result(out, (*windows.shape[:3], channels)), windows.shape[2]
    if tall * wide > LONGEST_WINDOW:
        total = staging(tape, out)
        tape.add(lambda taps: np.copyto(total, weigh_windows(taps, weights)), windows)
        finish(tape, total, Epilogue(bias, residual, activation), out)
        return out
    windows, group = windows.transpose(0, 1, 3, 4, 2, 5), pixels_per_loop(width, channels, strides[1])
    if group > 1:
        weights = tape.copy(weights[:, :, None], tape.scratch("taps", (tall, wide, group, channels)))
    runs, gathers = (width // group, group * channels), group > 1 and strides[1] > 1
    pixels = 5 * BLOCK // (channels * (1 + strides[0] * (strides[1] + wide * gathers)))
    tape.expect(out.size * (tall * wide + 3))
    for index in tape.spread(image_blocks(out, pixels, tape.threads)):
        taps, target = windows[index], out[index]
        block = staging(tape, target)
        if gathers:
            taps = gather_columns(tape, taps, strides[0], dilations[0])
        operands = taps.reshape(taps.shape[:4] + runs), weights.reshape(tall, wide, -1)
        tape.add(np.einsum, "nhijwc,ijc->nhwc", *operands, out=block.reshape(block.shape[:2] + runs))
        finish(tape, block, Epilogue(bias, residual, activation).at(index), target)
    return out


@functools.lru_cache(1024)
def pixels_per_loop(width: int, channels: int, stride: int) -> int:
    """einsum pays for each inner loop, so one loop covers several pixels: as many as keep its weights in cache."""
    if channels >= (WIDE_CHANNELS if stride == 1 else WIDE_STRIDED_CHANNELS) or not width:
        return 1
    group = max(count for count in range(1, min(width, LONGEST_LOOP // channels) + 1) if width % count == 0)
    return group if group * channels >= SHORTEST_LOOP else width


def gather_columns(tape: Tape, taps: Array, stride: int, dilation: int) -> Array:
    """`[batch, height, *window, width, channels]` taps with each row made contiguous. Rows are copied once."""
    batch, height, tall, *rest = taps.shape
    line = taps.strides[1] // stride
    sizes = (batch, (height - 1) * stride + (tall - 1) * dilation + 1, *rest)
    lines = tape.scratch("columns", sizes)
    source = np.lib.stride_tricks.as_strided(taps, sizes, (taps.strides[0], line, *taps.strides[3:]))
    tape.copy(as_runs(source), as_runs(lines))
    image, row, *inner = lines.strides
    return np.ndarray(taps.shape, np.float32, lines, 0, (image, row * stride, row * dilation, *inner))
