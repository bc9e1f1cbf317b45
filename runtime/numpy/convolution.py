"""Dense layers, and convolutions of padded channels-last images, as float32 matrix products.

Each works through the result in blocks that stay in cache, and computes `activation(product + bias + residual)`.
An image's `out` may be strided, such as the interior of the next layer's padded input.
"""

from __future__ import annotations

import math

import numpy as np

from irc.runtime.numpy.blocks import as_runs, image_blocks, spans
from irc.runtime.numpy.epilogue import Epilogue, finish, staging
from irc.runtime.numpy.images import Pair, check_channels, image_windows
from irc.runtime.numpy.products import PANEL, expect_products, multiply, rows_per_product
from irc.runtime.numpy.repair import repair_nans
from irc.runtime.numpy.tape import Tape, recorded
from irc.runtime.reference.common import Array


def product_blocks(tape: Tape, weights: Array, out: Array, pixels: int = 1) -> list[tuple[slice, slice, slice]]:
    """Subscripts of `out`, whose width is a multiple of the `pixels` that a row of the product yields."""
    inner, outer = weights.shape[-2:]
    expect_products(tape, out.size * (inner + 16) + 8 * weights.size)
    # With few rows, threads rather take groups of columns, so that each reads only a part of the weights.
    shares = tape.threads if out.size >= outer * outer // 2 else 1
    rows, width = rows_per_product(tape, inner * math.prod(weights.shape[:-2]), outer), out.shape[2] // pixels
    blocks = image_blocks(out[:, :, :width], rows, shares)
    parts = spans(width, rows, shares if len(blocks) == 1 else 1)
    return [(*block, slice(part.start * pixels, part.stop * pixels)) for block in blocks for part in parts]


def product_block(tape: Tape, x: Array, weights: Array, epilogue: Epilogue, out: Array) -> None:
    count = -(-weights.shape[1] // PANEL)
    for panels in tape.spread(spans(count, count, tape.threads)):
        group = slice(panels.start * PANEL, panels.stop * PANEL)
        block = staging(tape, out[..., group])
        multiply(tape, x, weights, block.reshape(len(x), -1), columns=group)
        finish(tape, block, epilogue.channels(group), out[..., group])


@recorded
def pointwise(
    tape: Tape, x: Array, weights: Array, bias: Array | None = None, *,
    residual: Array | None = None, activation: str = "none", out: Array | None = None,
) -> Array:  # fmt: skip
    """A dense layer or 1x1 convolution: `[..., in] @ [in, out]`."""
    return record_pointwise(tape, x, weights, Epilogue(bias, residual, activation), out)


def record_pointwise(tape: Tape, x: Array, weights: Array, epilogue: Epilogue, out: Array | None) -> Array:
    inner, outer = weights.shape
    check_channels(x, inner)
    x = tape.contiguous(x, "operand")
    out = images = tape.result(out, (*x.shape[:-1], outer))
    if out.flags.c_contiguous:
        count = math.prod(x.shape[:-1])
        x, images = x.reshape(1, count, 1, inner), out.reshape(1, count, 1, outer)
        epilogue = epilogue.viewed(lambda residual: tape.contiguous(residual, "residual").reshape(images.shape))
    for index in tape.spread(product_blocks(tape, weights, images)):
        target = images[index]
        product_block(tape, x[index].reshape(target.size // outer, inner), weights, epilogue.at(index), target)
    return out


def im2col_weights(filters: Array, bias: Array | None = None) -> Array:
    outputs = filters.shape[-1]
    return np.vstack([filters.reshape(-1, outputs), np.zeros(outputs, np.float32) if bias is None else bias])


def merged_weights(weights: Array, window: Pair, stride: int, pixels: int) -> Array:
    """im2col weights that yield several neighbouring pixels at once, from the window that covers them all."""
    filters = weights[:-1].reshape(*window, -1, weights.shape[1])
    merged = np.zeros((window[0], window[1] + (pixels - 1) * stride, filters.shape[2], pixels, filters.shape[3]), "f")
    for pixel in range(pixels):
        merged[:, pixel * stride : pixel * stride + window[1], :, pixel] = filters
    return im2col_weights(merged.reshape(*merged.shape[:3], -1), np.tile(weights[-1], pixels))


@recorded
def conv_im2col(
    tape: Tape, x: Array, weights: Array, *, window: Pair, strides: Pair = (1, 1), dilations: Pair = (1, 1),
    merged: Array | None = None, residual: Array | None = None, activation: str = "none", out: Array | None = None,
) -> Array:  # fmt: skip
    """`weights` is `[window * in + 1, out]`: the last row is the bias, which meets a column of ones.

    With few outputs, copying the windows takes most of the time. `merged_weights` share a copy among several pixels.
    """
    check_channels(x, (len(weights) - 1) // math.prod(window))
    x, epilogue = tape.contiguous(x, "operand"), Epilogue(None, residual, activation)
    out = image = tape.result(out, (*image_windows(x, window, strides, dilations).shape[:3], weights.shape[1]))
    if x.shape[2] == window[1] == 1:
        # A sequence, which is laid along a row so that each window is one run.
        x, image, epilogue = x.swapaxes(1, 2), out.swapaxes(1, 2), epilogue.viewed(lambda a: a.swapaxes(1, 2))
        window, strides, dilations = window[::-1], strides[::-1], dilations[::-1]
    windows, done = image_windows(x, window, strides, dilations), 0
    if merged is not None and image.shape[2] >= (pixels := merged.shape[1] // weights.shape[1]):
        wide = (window[0], window[1] + (pixels - 1) * strides[1])
        covering = image_windows(x, wide, (strides[0], strides[1] * pixels), dilations)
        done = covering.shape[2] * pixels
        multiply_windows(tape, covering, merged, epilogue, image[:, :, :done])
    rest = np.s_[:, :, done:]
    multiply_windows(tape, windows[rest], weights, epilogue.at(rest), image[rest])
    if done:
        tape.add(repair_nans, windows, weights[None, :-1], Epilogue(weights[-1], *epilogue[1:]), image)
    return out


def multiply_windows(tape: Tape, windows: Array, weights: Array, epilogue: Epilogue, out: Array) -> None:
    inner, outer = weights.shape
    pixels = outer // out.shape[3]
    if windows.strides[4] == windows.shape[5] * windows.itemsize:
        windows = windows.reshape(*windows.shape[:4], math.prod(windows.shape[4:]))
    for index in tape.spread(product_blocks(tape, weights, out, pixels)):
        patches, target = windows[(*index[:2], slice(index[2].start // pixels, index[2].stop // pixels))], out[index]
        columns = tape.scratch("columns", (target.size // outer, inner))
        tape.copy(as_runs(patches), as_runs(columns[:, :-1].reshape(patches.shape)))
        tape.copy(1, columns[:, -1])
        product_block(tape, columns, weights, epilogue.at(index), target)


def grouped_weights(filters: Array, groups: int) -> Array:
    return np.ascontiguousarray(filters.reshape(-1, groups, filters.shape[-1] // groups).swapaxes(0, 1))


def merged_groups(filters: Array, groups: int, count: int) -> Array:
    """The `grouped_weights` that take `count` groups as one, with zeros between them."""
    *window, depth, outputs = filters.shape
    parts = filters.reshape(*window, depth, groups // count, count, outputs // groups)
    blocks = np.zeros((*window, count, *parts.shape[-4:]), np.float32)
    for index in range(count):
        blocks[..., index, :, :, index, :] = parts[..., index, :]
    return grouped_weights(blocks.reshape(-1, outputs), groups // count)


@recorded
def conv_grouped(
    tape: Tape, x: Array, weights: Array, bias: Array | None = None, *,
    window: Pair, strides: Pair = (1, 1), dilations: Pair = (1, 1), merged: Array | None = None,
    residual: Array | None = None, activation: str = "none", out: Array | None = None,
) -> Array:  # fmt: skip
    """`weights` is `[groups, window * in / groups, out / groups]`. Thin groups run faster as `merged_groups`."""
    matrices, epilogue = weights if merged is None else merged, Epilogue(bias, residual, activation)
    groups, inner, outer = matrices.shape
    depth = inner // math.prod(window)
    check_channels(x, groups * depth)
    windows = image_windows(tape.contiguous(x, "operand"), window, strides, dilations)
    out = tape.result(out, (*windows.shape[:3], groups * outer))
    for index in tape.spread(product_blocks(tape, matrices, out)):
        target, patches = out[index], windows[index]
        patches, block = np.moveaxis(patches.reshape(*patches.shape[:5], groups, depth), 5, 0), staging(tape, target)
        if groups == 1 and patches.strides[5] == depth * patches.itemsize:
            patches = patches.reshape(*patches.shape[:5], -1)  # each row of a window is one run
        columns = tape.scratch("columns", patches.shape)
        tape.copy(as_runs(patches), as_runs(columns))
        products = block.reshape(-1, groups, outer).swapaxes(0, 1)
        multiply(tape, columns.reshape(groups, -1, inner), matrices, products)
        finish(tape, block, epilogue.at(index), target)
    if merged is not None:
        tape.add(repair_nans, windows, weights, epilogue, out)
    return out
