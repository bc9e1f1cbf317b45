"""3x3 convolution by Winograd's minimal filtering, which trades multiplications for cheap transforms.

F(2, 3) interpolates at 0, 1, -1 and infinity, and F(4, 3) also at 1/2 and -2. The customary 2 and -2 round
about twice as coarsely.
"""

from __future__ import annotations

import numpy as np

from irc.runtime.numpy.blocks import BLOCK, spans
from irc.runtime.numpy.epilogue import Epilogue, finish, staging
from irc.runtime.numpy.images import check_channels
from irc.runtime.numpy.products import expect_products, multiply
from irc.runtime.numpy.repair import measure_image, repair_tiles
from irc.runtime.numpy.tape import Tape, recorded
from irc.runtime.reference.common import Array

# Each is keyed by the side of an input tile.
WINOGRAD_INPUT = {
    4: np.array([[1, 0, -1, 0], [0, 1, 1, 0], [0, -1, 1, 0], [0, 1, 0, -1]], np.float32),
    6: np.array(
        [[1, -1.5, -2, 1.5, 1, 0], [0, -1, 0.5, 2.5, 1, 0], [0, 1, -2.5, 0.5, 1, 0],
         [0, -2, -1, 2, 1, 0], [0, 0.5, -1, -0.5, 1, 0], [0, 1, -1.5, -2, 1.5, 1]], np.float32),
}  # fmt: skip
WINOGRAD_OUTPUT = {
    4: np.array([[1, 1, 1, 0], [0, 1, -1, -1]], np.float32),
    6: np.array(
        [[1, 1, 1, 1, 1, 0], [0, 1, -1, 0.5, -2, 0], [0, 1, 1, 0.25, 4, 0], [0, 1, -1, 0.125, -8, 1]], np.float32
    ),
}
WINOGRAD_FILTER = {
    4: np.array([[2, 0, 0], [1, 1, 1], [1, -1, 1], [0, 0, 2]]) / 2,
    6: np.array([[15, 0, 0], [5, 5, 5], [-5, 5, -5], [-16, -8, -4], [1, -2, 4], [0, 0, 15]]) / 15,
}
# Each block reads all the transformed weights, so it takes this many tiles even if they outgrow the cache.
MIN_BLOCK_TILES = 98


def winograd_weights(weights: Array, side: int) -> Array:
    """`[3, 3, in, out]` filters as `[side, side, in, out]`."""
    both = np.kron(WINOGRAD_FILTER[side], WINOGRAD_FILTER[side])
    return (both @ weights.reshape(9, -1)).astype(np.float32).reshape(side, side, *weights.shape[2:])


@recorded
def conv_winograd(
    tape: Tape, x: Array, weights: Array, bias: Array | None = None, *,
    filters: Array, excess: tuple[int, int] = (0, 0),
    residual: Array | None = None, activation: str = "none", out: Array | None = None,
) -> Array:  # fmt: skip
    """`x` is padded to whole tiles, which yields `excess` rows and columns that the result leaves out.

    `weights` is the transform of `filters`, which are read only where the data calls for the direct sum.
    """
    side, _, inputs, outputs = weights.shape
    check_channels(x, inputs)
    x, step = tape.contiguous(x, "operand"), side - 2
    batch, height, width = x.shape[0], x.shape[1] - 2 - excess[0], x.shape[2] - 2 - excess[1]
    out = tape.result(out, (batch, height, width, outputs))
    down, across = -(-height // step), -(-width // step)
    expect_products(tape, batch * down * across * weights.size)
    tiles = max(4 * BLOCK // (side * side * max(inputs, outputs)), MIN_BLOCK_TILES)
    bands = spans(down, tiles // across, tape.threads if down * across > tiles else 1)
    blocks = [(images, band) for images in spans(batch, tiles // (down * across)) for band in bands]
    epilogue = Epilogue(bias, residual, activation)
    is_ordinary = measure_image(tape, x, height, width)  # first, while x is in cache
    for images, band in tape.spread(blocks):
        spectrum = winograd_spectrum(tape, x[images, band.start * step : band.stop * step + 2], side)
        products = tape.scratch("products", (*spectrum.shape[:-1], outputs))
        operand, result = (array.reshape(side, side, -1, array.shape[-1]) for array in (spectrum, products))
        for span in tape.spread(spans(side, side, tape.threads)):
            multiply(tape, operand[span], weights, result[span], stack=span)
        if bias is not None:
            tape.add(np.add, result[1, 1], bias, result[1, 1])  # every output takes this term once
        index = images, slice(band.start * step, band.stop * step)
        winograd_pixels(tape, products, epilogue._replace(bias=None).at(index), out[index])
    tape.add(lambda: None if is_ordinary() else repair_tiles(x, filters, step, epilogue, out))
    return out


def winograd_spectrum(tape: Tape, x: Array, side: int) -> Array:
    """The transforms of contiguous whole tiles, as `[side, side, batch, down, across, channels]`."""
    batch, height, width, channels = x.shape
    step, forward = side - 2, WINOGRAD_INPUT[side]
    down, across = (height - 2) // step, (width - 2) // step
    line, pixel = 4 * width * channels, 4 * channels
    stacked = np.ndarray((batch, down, side, line // 4), np.float32, x, 0, (height * line, step * line, line, 4))
    spectrum = tape.scratch("spectrum", (side, side, batch, down, across, channels))
    for band in tape.spread(spans(down, BLOCK // stacked[:, 0].size, tape.threads)):
        rows = tape.scratch("columns", stacked[:, band].shape)
        tape.add(np.matmul, forward, stacked[:, band], rows)
        sizes, hops = (*rows.shape[:3], across, side, channels), (*rows.strides[:3], step * pixel, pixel, 4)
        tiles = np.ndarray(sizes, np.float32, rows, 0, hops)
        tape.add(np.matmul, forward, tiles, spectrum[:, :, :, band].transpose(2, 3, 0, 4, 1, 5))
    return spectrum


def winograd_pixels(tape: Tape, products: Array, epilogue: Epilogue, out: Array) -> None:
    side, _, batch, down, across, channels = products.shape
    step, back = side - 2, WINOGRAD_OUTPUT[side]
    for band in tape.spread(spans(down, BLOCK // (step * side * batch * across * channels), tape.threads)):
        index, count = (slice(None), slice(band.start * step, band.stop * step)), band.stop - band.start
        rows = tape.scratch("columns", (batch, side, step, count * across * channels))
        tape.add(np.matmul, back, products[:, :, :, band].reshape(side, side, batch, -1).transpose(2, 1, 0, 3), rows)
        target, whole = out[index], (batch, count * step, across * step, channels)
        block = staging(tape, target)
        result = block if block.shape == whole else tape.scratch("spectrum", whole)
        tiles = rows.reshape(batch, side, step, count, across, channels).transpose(0, 3, 2, 4, 1, 5)
        tape.add(np.matmul, back, tiles, result.reshape(batch, count, step, across, step, channels))
        if result is not block:
            tape.copy(result[:, : block.shape[1], : block.shape[2]], block)
        finish(tape, block, epilogue.at(index), target)
