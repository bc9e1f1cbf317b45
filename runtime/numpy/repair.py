"""Takes the direct sum for the outputs of a convolution that a faster method got wrong.

Winograd's method, and zeros put among the weights, let an input touch outputs whose windows do not hold it. With
ordinary data that is only rounding. A cheap test at each such layer tells whether the data was ordinary.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from irc.runtime.numpy.blocks import BLOCK, spans
from irc.runtime.numpy.epilogue import Epilogue
from irc.runtime.numpy.images import image_windows
from irc.runtime.numpy.tape import Tape
from irc.runtime.reference.common import Array, activate

# A window takes on rounding errors of a millionth of its tile's largest input. Past this ratio they would show.
WIDEST_RATIO = 2.0**10
# The quick test compares mean squares, where one large pixel weighs little, so it must be stricter.
WIDEST_SQUARED_RATIO = 2.0**12
# The root of float32's range. With larger inputs, Winograd's transforms and products might overflow.
LARGEST_TRANSFORMED = 2.0**64
# Each product reads all the weights, so it takes this many pixels even if their windows outgrow the cache.
MIN_REPAIRED_PIXELS = 64


def recompute(windows: Array, weights: Array, epilogue: Epilogue, wrong: Array, out: Array) -> None:
    """Compute the pixels of `out` that `wrong` marks. `weights` is `[groups, window * in / groups, out / groups]`."""
    groups, inner, _ = weights.shape
    pixels = np.nonzero(wrong)
    for span in spans(len(pixels[0]), max(8 * BLOCK // (groups * inner), MIN_REPAIRED_PIXELS)):
        index = tuple(positions[span] for positions in pixels)
        patches = windows[index]
        by_group = np.moveaxis(patches.reshape(*patches.shape[:3], groups, -1), 3, 0)
        sums = np.matmul(by_group.reshape(groups, -1, inner), weights).swapaxes(0, 1).reshape(len(patches), -1)
        if epilogue.bias is not None:
            sums += epilogue.bias
        if epilogue.residual is not None:
            sums += epilogue.residual[index]
        out[index] = activate(sums, epilogue.activation)


def repair_nans(windows: Array, weights: Array, epilogue: Epilogue, out: Array) -> None:
    """After a product with extra zeros, whose only possible harm is a NaN."""
    if np.isnan(out.max(initial=0)):
        recompute(windows, weights, epilogue, np.isnan(out.max(-1)), out)


def measure_image(tape: Tape, x: Array, height: int, width: int) -> Callable[[], bool]:
    """Adds the steps of a quick test that `repair_tiles` would find nothing. Call the result after they have run."""
    # Every window holds one of these pixels, and none of them lies in a border of padding.
    sample = x[:, 1 + (height % 3 == 0) : height + 1 : 3, 1 + (width % 3 == 0) : width + 1 : 3]
    squares, total = tape.scratch("squares", (*sample.shape[:3], 1, 1)), tape.scratch("total", ())
    tape.add(np.dot, x.reshape(-1), x.reshape(-1), total)
    tape.add(np.matmul, sample[..., None, :], sample[..., None], squares)
    ratio = WIDEST_SQUARED_RATIO * math.prod(x.shape[:3])
    return lambda: not squares.size or float(total) < ratio * squares.item(squares.argmin())


def repair_tiles(x: Array, filters: Array, step: int, epilogue: Epilogue, out: Array) -> None:
    """After Winograd's method on a contiguous `x`, in tiles that are `step` apart.

    A window is computed again if its tile is not finite, or if it is tiny beside the tile, as a window of zeros is.
    """
    _, height, width, outputs = out.shape
    peaks = np.maximum(x.max(-1, keepdims=True), -x.min(-1, keepdims=True))
    of_tiles = square_peaks(peaks, step + 2, step).repeat(step, 1).repeat(step, 2)[:, :height, :width]
    of_windows = square_peaks(peaks, 3, 1)[:, :height, :width]
    is_sound = (of_tiles <= WIDEST_RATIO * of_windows) & (of_tiles < LARGEST_TRANSFORMED)
    recompute(image_windows(x, (3, 3), (1, 1), (1, 1)), filters.reshape(1, -1, outputs), epilogue, ~is_sound, out)


def square_peaks(image: Array, side: int, step: int) -> Array:
    """The maximum of each square of an image with one channel, as `[batch, down, across]`."""
    squares = image_windows(image, (side, side), (step, step), (1, 1))
    return np.maximum.reduce([squares[..., row, column, 0] for row, column in np.ndindex(side, side)])
