"""Pooling, with Caffe's rounding and divisors."""

from __future__ import annotations

import numpy as np

from irc.frontends.caffe.layers.common import image_sizes, label, patches, per_axis, require_image
from irc.frontends.caffe.lowering import LOWERINGS, Layer
from irc.frontends.lowering import Unsupported
from irc.ir import Builder, DType, Value, dims, ops
from irc.ir.checks import require
from irc.ir.compositions import merge_axes

_LOWEST = float(np.finfo(np.float32).min)


@LOWERINGS.register("Pooling")
def pooling(b: Builder, layer: Layer, x: Value) -> list[Value]:
    p = layer.spec.pooling_param
    require_image(x)
    method, pads = label(p, "pool"), per_axis(p, "pad", 2, 0)
    with_mask = method == "MAX" and len(layer.spec.top) == 2
    if p.global_pooling:
        require(not any(pads), "global pooling takes no pad")
        if method != "STOCHASTIC" and not with_mask:
            return [b.emit((ops.ReduceMax if method == "MAX" else ops.ReduceMean)((2, 3), keepdims=True), x)]
    window = image_sizes(x) if p.global_pooling else per_axis(p, "kernel_size", 2)
    strides = per_axis(p, "stride", 2, 1)
    y = _pool(b, x, method, window, strides, pads, p.ceil_mode and label(p, "round_mode") == "CEIL")
    return [y, _mask(b, x, y, window, strides, pads)] if with_mask else [y]


def _pool(
    b: Builder,
    x: Value,
    method: str,
    window: tuple[int, ...],
    strides: tuple[int, ...],
    pads: tuple[int, ...],
    round_up: bool,
) -> Value:
    require(all(pad < size for pad, size in zip(pads, window, strict=True)), "pad must be smaller than the kernel")
    amounts = tuple((pad, pad) for pad in pads)
    op = ops.MaxPool(window=window, strides=strides, pads=amounts, layout="channels_first")
    counts = op.output_sizes(x.shape[2:], window, round_up)
    if round_up and not any(pads) and any(stride > size for stride, size in zip(strides, window, strict=True)):
        # Without padding, Caffe keeps a last window that starts past the input.
        kept = [dims.ceildiv(x.shape[2 + axis] - window[axis], strides[axis]) + 1 for axis in range(2)]
        if method == "MAX" and tuple(kept) != counts:
            return b.emit(op, b.pad(x, [(0, 0), (0, 0), *((0, stride - 1) for stride in strides)], _LOWEST))
        if any(dims.equal(*pair) is False for pair in zip(kept, counts, strict=True)):
            raise Unsupported("its last window lies outside the input, so Caffe would average nothing")
    # Rounding up is left out where it changes nothing, since some targets lack it.
    exact = all(
        dims.equal((x.shape[2 + axis] + 2 * pads[axis] - window[axis]) // strides[axis] + 1, counts[axis])
        for axis in range(2)
    )
    settings = {**op.attributes(), "ceil_mode": not exact}
    if method == "MAX":
        return b.emit(ops.MaxPool(**settings), x)
    mean = ops.AvgPool(**settings, count_pads=any(pads))
    if method == "AVE":
        return b.emit(mean, x)
    # In the TEST phase, stochastic pooling weights each element by itself.
    require(not any(pads), "stochastic pooling takes no pad")
    return b.div(b.emit(mean, b.mul(x, x)), b.add(b.emit(mean, x), float(np.finfo(np.float32).tiny)))


def _mask(
    b: Builder, x: Value, y: Value, window: tuple[int, ...], strides: tuple[int, ...], pads: tuple[int, ...]
) -> Value:
    """Where in its channel's flattened image each maximum lies, as floats. The first of equal elements wins."""
    (_, width), counts = image_sizes(x), image_sizes(y)
    padded = b.pad(x, [(0, 0), (0, 0), *((pads[i], window[i] + strides[i]) for i in range(2))], -np.inf)
    tap = b.emit(ops.ArgMax(2), patches(b, padded, ops.Conv(strides=strides), window, counts))
    tops, lefts = (np.arange(counts[axis]) * strides[axis] - pads[axis] for axis in range(2))
    rows = b.add(b.emit(ops.FloorDiv(), tap, window[1]), tops[:, None])
    columns = b.add(b.emit(ops.Mod(), tap, window[1]), lefts)
    return b.cast(b.add(b.mul(rows, width), columns), DType.FLOAT32)


@LOWERINGS.register("SPP")
def spatial_pyramid(b: Builder, layer: Layer, x: Value) -> Value:
    p, extents = layer.spec.spp_param, image_sizes(x)
    require(1 <= p.pyramid_height <= 31, "pyramid_height must lie between 1 and 31")
    levels = []
    for bins in (2**level for level in range(p.pyramid_height)):
        window = tuple(-(-extent // bins) for extent in extents)
        pads = tuple((size * bins - extent + 1) // 2 for size, extent in zip(window, extents, strict=True))
        levels.append(_pool(b, x, label(p, "pool"), window, window, pads, round_up=True))
    return levels[0] if len(levels) == 1 else b.concat([merge_axes(b, level, 1) for level in levels], 1)
