"""3x3 convolution by Winograd's minimal filtering, which trades multiplications for cheap transforms.

F(2, 3) interpolates at 0, 1, -1 and infinity, and F(4, 3) also at 1/2 and -2. The customary 2 and -2 round
about twice as coarsely.
"""

from __future__ import annotations

import numpy as np

from irc.runtime.kernels.common import Array
from irc.runtime.kernels.epilogue import finish, staging
from irc.runtime.kernels.workspace import BLOCK, scratch, spans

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


def winograd_weights(weights: Array, side: int) -> Array:
    """`[3, 3, in, out]` filters as `[side, side, in, out]`."""
    both = np.kron(WINOGRAD_FILTER[side], WINOGRAD_FILTER[side])
    return (both @ weights.reshape(9, -1)).astype(np.float32).reshape(side, side, *weights.shape[2:])


def conv_winograd(
    x: Array, weights: Array, bias: Array | None = None, *, excess: tuple[int, int] = (0, 0),
    residual: Array | None = None, activation: str = "none", out: Array | None = None,
) -> Array:  # fmt: skip
    """`x` is padded to whole tiles, which yields `excess` rows and columns that the result leaves out."""
    side, _, inputs, outputs = weights.shape
    x, step = np.ascontiguousarray(x), side - 2
    batch, height, width = x.shape[0], x.shape[1] - 2 - excess[0], x.shape[2] - 2 - excess[1]
    if x.shape[3] != inputs:
        raise ValueError(f"the weights need {inputs} input channels, got {x.shape[3]}")
    if out is None:
        out = np.empty((batch, height, width, outputs), np.float32)
    down, across = -(-height // step), -(-width // step)
    tiles = max(4 * BLOCK // (side * side * max(inputs, outputs)), 98)
    bands = [slice(0, down)] if down * across <= tiles else list(spans(down, tiles // across))
    for images in spans(batch, tiles // (down * across)):
        for band in bands:
            index = images, slice(band.start * step, band.stop * step)
            target = out[index]
            block = winograd_tiles(x[images, band.start * step : band.stop * step + 2], weights, bias, target)
            finish(block, None, None if residual is None else residual[index], activation, target)
    return out


def winograd_tiles(x: Array, weights: Array, bias: Array | None, target: Array) -> Array:
    """The convolution of contiguous whole tiles, as a contiguous block with the shape of `target`."""
    side, _, inputs, outputs = weights.shape
    step, forward, back = side - 2, WINOGRAD_INPUT[side], WINOGRAD_OUTPUT[side]
    batch, down, across = len(x), (x.shape[1] - 2) // step, (x.shape[2] - 2) // step
    image, line, pixel = 4 * x[0].size, 4 * x[0, 0].size, 4 * inputs

    stacked = np.ndarray((batch, down, side, line // 4), np.float32, x, 0, (image, step * line, line, 4))
    rows = np.matmul(forward, stacked, scratch("columns", stacked.shape))
    sizes, hops = (batch * down, side, across, side, inputs), (side * line, line, step * pixel, pixel, 4)
    spectrum = scratch("spectrum", (side, side, batch * down, across, inputs))
    np.matmul(forward, np.ndarray(sizes, np.float32, rows, 0, hops), spectrum.transpose(2, 0, 3, 1, 4))

    count = batch * down * across
    products = scratch("columns", (side, side, count, outputs))
    np.matmul(spectrum.reshape(side, side, count, inputs), weights, products)
    if bias is not None:
        products[1, 1] += bias  # every output takes this term once

    rows = np.matmul(back, products.reshape(side, -1), scratch("spectrum", (step, side * count * outputs)))
    block, whole = staging(target), (batch, down * step, across * step, outputs)
    result = block if block.shape == whole else scratch("columns", whole)
    tiled = result.reshape(batch * down, step, across, step, outputs)
    np.matmul(back, rows.reshape(step, side, batch * down, across, outputs).transpose(2, 0, 3, 1, 4), tiled)
    if result is not block:
        block[...] = result[:, : block.shape[1], : block.shape[2]]
    return block
