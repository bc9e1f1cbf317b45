"""Fast float32 convolutions of channels-last images that are already padded.

Each works through the result in blocks that stay in cache, and computes `activation(conv + bias + residual)`.
`out` may be strided, such as the interior of the next layer's padded input.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator
from typing import TypeAlias

import numpy as np

from irc.runtime.kernels.common import Array
from irc.runtime.kernels.epilogue import finish, staging, tile_bias
from irc.runtime.kernels.threads import spread
from irc.runtime.kernels.workspace import BLOCK, scratch, spans

Pair: TypeAlias = tuple[int, int]


def pad_image(x: Array, *, pads: tuple[Pair, Pair], fill: float = 0, out: Array | None = None) -> Array:
    (top, bottom), (left, right) = pads
    batch, height, width, channels = x.shape
    if out is None:
        out = np.empty((batch, top + height + bottom, left + width + right, channels), x.dtype)
    out[:, top : top + height, left : left + width] = x
    return fill_border(out, pads=pads, fill=fill)


def fill_border(padded: Array, *, pads: tuple[Pair, Pair], fill: float = 0) -> Array:
    """Complete a padded image whose interior is already in place."""
    (top, bottom), (left, right) = pads
    if top:
        padded[:, :top] = fill
    if bottom:
        padded[:, -bottom:] = fill
    if left:
        padded[:, :, :left] = fill
    if right:
        padded[:, :, -right:] = fill
    return padded


def image_windows(x: Array, window: Pair, strides: Pair, dilations: Pair) -> Array:
    """A `[batch, height, width, *window, channels]` view."""
    x = np.ascontiguousarray(x)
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


def image_blocks(out: Array, pixels: int) -> Iterator[tuple[slice, slice]]:
    """Subscripts of about `pixels` pixels each: bands of one image, or several whole images."""
    batch, height, width, _ = out.shape
    if not out.size:
        return iter(())
    if height * width <= pixels:
        return ((images, slice(None)) for images in spans(batch, pixels // (height * width)))
    return ((slice(image, image + 1), band) for image in range(batch) for band in spans(height, pixels // width))


def rows_per_product(inner: int, outer: int) -> int:
    """Enough rows to pay for the BLAS packing the weights, and otherwise few enough to stay in cache."""
    cached, unpacked = 3 * BLOCK // max(inner + outer, 1), 10**6 // max(inner * outer, 1)
    # OpenBLAS multiplies without packing up to a million multiplications, on processors where that is faster.
    return min(cached, unpacked) if unpacked >= 128 else max(cached, 448)


def pointwise(
    x: Array, weights: Array, bias: Array | None = None, *,
    residual: Array | None = None, activation: str = "none", out: Array | None = None,
) -> Array:  # fmt: skip
    """A dense layer or 1x1 convolution: `[..., in] @ [in, out]`. Only an image's `out` may be strided."""
    inner, outer = weights.shape
    if x.shape[-1] != inner:
        raise ValueError(f"the weights need {inner} input channels, got {x.shape[-1]}")
    if out is None:
        out = np.empty((*x.shape[:-1], outer), np.float32)
    count, pixels = math.prod(x.shape[:-1]), rows_per_product(inner, outer)
    bias = tile_bias(bias, out.size)
    if count <= pixels:
        block = staging(out)
        np.matmul(x.reshape(count, inner), weights, block.reshape(count, outer))
        finish(block, bias, residual, activation, out)
        return out
    images = out
    if out.flags.c_contiguous:
        x, images = x.reshape(1, count, 1, inner), out.reshape(1, count, 1, outer)
        residual = None if residual is None else residual.reshape(images.shape)
    for index in image_blocks(images, pixels):
        target = images[index]
        block = staging(target)
        rows = block.size // outer
        np.matmul(x[index].reshape(rows, inner), weights, block.reshape(rows, outer))
        finish(block, bias, None if residual is None else residual[index], activation, target)
    return out


def as_runs(x: Array) -> Array:
    """The last axis as one item. NumPy copies items much faster than it starts short loops."""
    return x.view(f"V{x.shape[-1] * x.itemsize}")


def im2col_weights(filters: Array, bias: Array | None = None) -> Array:
    outputs = filters.shape[-1]
    return np.vstack([filters.reshape(-1, outputs), np.zeros(outputs, np.float32) if bias is None else bias])


def conv_im2col(
    x: Array, weights: Array, *, window: Pair, strides: Pair = (1, 1), dilations: Pair = (1, 1),
    residual: Array | None = None, activation: str = "none", out: Array | None = None,
) -> Array:  # fmt: skip
    """`weights` is `[window * in + 1, out]`: the last row is the bias, which meets a column of ones."""
    inner, outer = weights.shape
    windows = image_windows(x, window, strides, dilations)
    if math.prod(windows.shape[3:]) != inner - 1:
        raise ValueError(f"the weights need {(inner - 1) // math.prod(window)} input channels, got {x.shape[-1]}")
    if out is None:
        out = np.empty((*windows.shape[:3], outer), np.float32)
    if dilations[1] == 1:
        windows = windows.reshape(*windows.shape[:4], window[1] * x.shape[-1])
    for index in image_blocks(out, rows_per_product(inner, outer)):
        patches, target = windows[index], out[index]
        block = staging(target)
        columns = scratch("columns", (block.size // outer, inner))
        as_runs(columns[:, :-1].reshape(patches.shape))[...] = as_runs(patches)
        columns[:, -1] = 1
        np.matmul(columns, weights, block.reshape(-1, outer))
        finish(block, None, None if residual is None else residual[index], activation, target)
    return out


def conv_depthwise(
    x: Array, weights: Array, bias: Array | None = None, *, strides: Pair = (1, 1), dilations: Pair = (1, 1),
    residual: Array | None = None, activation: str = "none", out: Array | None = None,
) -> Array:  # fmt: skip
    """`weights` is `[*window, channels]`."""
    windows = image_windows(x, (weights.shape[0], weights.shape[1]), strides, dilations)
    batch, height, width, *window, channels = windows.shape
    if channels != weights.shape[2]:
        raise ValueError(f"the weights need {weights.shape[2]} input channels, got {channels}")
    if out is None:
        out = np.empty((batch, height, width, channels), np.float32)
    group = pixels_per_loop(width, channels)
    windows = windows.transpose(0, 1, 3, 4, 2, 5)
    if group > 1:
        tiled = scratch("taps", (*window, group, channels))
        tiled[...] = weights[:, :, None]
        weights = tiled.reshape(*window, group * channels)
    bias = tile_bias(bias, out.size)

    def convolve(index: tuple[slice, slice]) -> None:
        taps, target = windows[index], out[index]
        block = staging(target)
        if group > 1 and strides[1] > 1:
            taps = gather_columns(taps, strides[0], dilations[0])
        runs = (width // group, group * channels)
        np.einsum(
            "nhijwc,ijc->nhwc", taps.reshape(taps.shape[:4] + runs), weights, out=block.reshape(block.shape[:2] + runs)
        )
        finish(block, bias, None if residual is None else residual[index], activation, target)

    spread(convolve, image_blocks(out, 3 * BLOCK // max(channels, 1)))
    return out


@functools.lru_cache(1024)
def pixels_per_loop(width: int, channels: int) -> int:
    """einsum pays for each inner loop, so one loop covers several pixels: as many as keep its weights in cache."""
    if channels >= 512 or not width:
        return 1
    group = max(count for count in range(1, min(width, 2048 // channels) + 1) if width % count == 0)
    return group if group * channels >= 256 else width


def gather_columns(taps: Array, stride: int, dilation: int) -> Array:
    """`[batch, height, *window, width, channels]` taps with each row made contiguous. Rows are copied once."""
    batch, height, tall, *rest = taps.shape
    line = taps.strides[1] // stride
    sizes = (batch, (height - 1) * stride + (tall - 1) * dilation + 1, *rest)
    lines = scratch("columns", sizes)
    source = np.lib.stride_tricks.as_strided(taps, sizes, (taps.strides[0], line, *taps.strides[3:]))
    as_runs(lines)[...] = as_runs(source)
    image, row, *inner = lines.strides
    return np.ndarray(taps.shape, np.float32, lines, 0, (image, row * stride, row * dilation, *inner))


def max_pool_image(x: Array, *, window: Pair, strides: Pair, out: Array | None = None) -> Array:
    """The maximum down the window and then across it, which takes fewer passes than one per tap."""
    batch, height, width, _, _, channels = image_windows(x, window, strides, (1, 1)).shape
    if out is None:
        out = np.empty((batch, height, width, channels), np.float32)
    down, across = image_windows(x, (window[0], 1), (strides[0], 1), (1, 1)), (width - 1) * strides[1] + 1
    for index in image_blocks(out, BLOCK // max(channels * strides[1], 1)):
        taps = down[index]
        tallest = running_maximum([taps[:, :, :, tap, 0] for tap in range(window[0])], None)
        running_maximum([tallest[:, :, tap : tap + across : strides[1]] for tap in range(window[1])], out[index])
    return out


def running_maximum(taps: list[Array], out: Array | None) -> Array:
    out = np.maximum(taps[0], taps[-1], out=scratch("block", taps[0].shape) if out is None else out)
    for tap in taps[1:-1]:
        np.maximum(out, tap, out=out)
    return out
