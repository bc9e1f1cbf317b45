"""Dense layers, convolutions and pooling."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from irc.runtime.native.library import NATIVE, call_kernel, twin_of
from irc.runtime.native.loops import contiguous, native_reshape, with_adjacent_channels
from irc.runtime.native.operands import image_fields, new_array, writable
from irc.runtime.native.panels import Panels
from irc.runtime.numpy.convolution import conv_im2col, pointwise
from irc.runtime.numpy.depthwise import conv_depthwise
from irc.runtime.numpy.images import Pair, check_channels, max_pool_image
from irc.runtime.numpy.winograd import conv_winograd
from irc.runtime.reference.common import Array, deliver
from irc.runtime.reference.spatial import avg_pool, check_pool_fits

CLAMP_BOUNDS = {"none": (-math.inf, math.inf), "relu": (0.0, math.inf), "relu6": (0.0, 6.0)}
SOLE_TAP = np.zeros(1, np.int64)


def spread_to(x: Array, sizes: tuple[int, ...]) -> Array:
    return x if x.shape == sizes else np.broadcast_to(x, sizes)


def channel_vector(vector: Array | None, channels: int) -> Array | None:
    return None if vector is None else contiguous(spread_to(vector, (channels,)))


def result_fields(out: Array, residual: Array | None = None, activation: str = "none") -> tuple[Any, ...]:
    """C's `Result`."""
    if residual is not None:
        residual = with_adjacent_channels(spread_to(residual, out.shape))
    return *out.shape, *image_fields(out), *image_fields(residual), *CLAMP_BOUNDS[activation]


def window_fields(
    x: Array, window: Pair, strides: Pair, dilations: Pair
) -> tuple[tuple[int, int, int], tuple[Any, ...], Array]:
    """The result's leading sizes, an `Image` of the windows' corners, and the offset of each tap from its corner."""
    x, image, line, pixel = image_fields(with_adjacent_channels(x))
    batch, height, width, _ = x.shape
    rows = (height - (window[0] - 1) * dilations[0] - 1) // strides[0] + 1
    columns = (width - (window[1] - 1) * dilations[1] - 1) // strides[1] + 1
    if rows < 0 or columns < 0:
        raise ValueError(f"a window of {list(window)} does not fit an image of {[height, width]}")
    down, across = (np.arange(size, dtype=np.int64) * step for size, step in zip(window, dilations, strict=True))
    corners = x, image, line * strides[0], pixel * strides[1]
    return (batch, rows, columns), corners, (down[:, None] * line + across * pixel).reshape(-1)


def as_image(x: Array) -> Array:
    return x if x.ndim == 4 else native_reshape(x, (1, 1, math.prod(x.shape[:-1]), x.shape[-1]))


@twin_of(pointwise)
def native_pointwise(
    x: Array, weights: Panels, bias: Array | None = None, *,
    residual: Array | None = None, activation: str = "none", out: Array | None = None,
) -> Array:  # fmt: skip
    inner, outer = weights.shape
    check_channels(x, inner)
    out = writable(out, (*x.shape[:-1], outer), strided=x.ndim == 4)
    if out.size:
        residual = None if residual is None else as_image(spread_to(residual, out.shape))
        call_kernel(
            "convolve", *image_fields(as_image(with_adjacent_channels(x))),
            weights.data, inner, channel_vector(bias, outer), SOLE_TAP, 1, inner, False,
            *result_fields(as_image(out), residual, activation),
        )  # fmt: skip
    return out


@twin_of(conv_im2col)
def native_conv_im2col(
    x: Array, weights: Panels, *, window: Pair, strides: Pair = (1, 1), dilations: Pair = (1, 1),
    residual: Array | None = None, activation: str = "none", out: Array | None = None,
) -> Array:  # fmt: skip
    depth, outer = weights.shape
    sizes, corners, taps = window_fields(x, window, strides, dilations)
    check_channels(x, run := (depth - 1) // len(taps))
    out = writable(out, (*sizes, outer), strided=True)
    # Taps that follow one another in memory are read as one.
    for count in len(taps), window[1]:
        if count > 1 and (np.diff(taps.reshape(-1, count)) == run).all():
            taps, run = taps[::count].copy(), run * count
            break
    if out.size:
        result = result_fields(out, residual, activation)
        call_kernel("convolve", *corners, weights.data, depth, None, taps, len(taps), run, False, *result)
    return out


@twin_of(conv_winograd)
def native_conv_winograd(
    x: Array, weights: Panels, bias: Array | None = None, *, excess: Pair = (0, 0),
    residual: Array | None = None, activation: str = "none", out: Array | None = None,
) -> Array:  # fmt: skip
    side, across, inputs, outputs = weights.shape
    batch, height, width, _ = x.shape
    check_channels(x, inputs)
    if side != across or side not in (4, 6) or (height - 2) % (side - 2) or (width - 2) % (side - 2) or min(excess) < 0:
        raise ValueError(f"an image of {[height, width]} is not padded to whole tiles")
    out = writable(out, (batch, height - 2 - excess[0], width - 2 - excess[1], outputs), strided=True)
    if out.size:
        call_kernel(
            "convolve_winograd", *image_fields(with_adjacent_channels(x)), inputs, side,
            weights.data, channel_vector(bias, outputs), *result_fields(out, residual, activation),
        )  # fmt: skip
    return out


@twin_of(conv_depthwise)
def native_conv_depthwise(
    x: Array, weights: Array, bias: Array | None = None, *, strides: Pair = (1, 1), dilations: Pair = (1, 1),
    residual: Array | None = None, activation: str = "none", out: Array | None = None,
) -> Array:  # fmt: skip
    tall, wide, channels = weights.shape
    sizes, corners, taps = window_fields(x, (tall, wide), strides, dilations)
    check_channels(x, channels)
    out = writable(out, (*sizes, channels), strided=True)
    if out.size:
        operands = contiguous(weights), channel_vector(bias, channels)
        call_kernel("slide_window", *corners, taps, len(taps), *operands, *result_fields(out, residual, activation))
    return out


def native_avg_pool(
    x: Array, *, window: Pair, strides: Pair, dilations: Pair, out: Array | None = None, **unpadded: Any
) -> Array:
    """For channels-last images whose windows all lie inside them."""
    if not NATIVE.library:
        return deliver(avg_pool(x, window=window, strides=strides, dilations=dilations, **unpadded), out)
    shares = new_array((*window, x.shape[3]))
    shares[...] = 1 / math.prod(window)
    result: Array = native_conv_depthwise(x, shares, strides=strides, dilations=dilations, out=out)
    if not result.size:
        check_pool_fits(x.shape[1:3], window, strides, dilations)
    return result


@twin_of(max_pool_image)
def native_max_pool_image(x: Array, *, window: Pair, strides: Pair, out: Array | None = None) -> Array:
    sizes, corners, taps = window_fields(x, window, strides, (1, 1))
    out = writable(out, (*sizes, x.shape[3]), strided=True)
    if out.size:
        call_kernel("slide_window", *corners, taps, len(taps), None, None, *result_fields(out))
    else:
        check_pool_fits(x.shape[1:3], window, strides, (1, 1))
    return out
