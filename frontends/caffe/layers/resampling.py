"""The forks' layers that change an image's size."""

from __future__ import annotations

from typing import Any

import numpy as np

from irc.frontends.caffe.layers.common import require_image
from irc.frontends.caffe.lowering import LOWERINGS, Layer
from irc.frontends.lowering import Unsupported, normalise_axis
from irc.ir import Builder, DType, Value, ops
from irc.ir.checks import check_shape, require
from irc.ir.compositions import filled, merge_axes
from irc.ir.sizes import sizes_of


def _extents(b: Builder, x: Value) -> Value:
    """Height and width as a vector."""
    return b.sizes(sizes_of(b, x, -2))


@LOWERINGS.register("Upsample")
def upsample(b: Builder, layer: Layer, x: Value, mask: Value | None = None) -> Value:
    """The YOLO forks repeat each pixel. SegNet's, which has a mask, undoes a max pooling."""
    p = layer.spec.upsample_param
    axes = normalise_axis(-2, x.rank), x.rank - 1
    if mask is not None:
        return _unpool(b, p, x, mask)
    if p.HasField("upsample_h") or p.HasField("upsample_w") or p.pad_out_h or p.pad_out_w:
        raise Unsupported("without a mask, only `scale` has a known meaning")
    if not any(p.HasField(name) for name in ("scale", "scale_h", "scale_w")):
        raise Unsupported("forks differ on the default scale; state it in upsample_param")
    # Whole factors leave no ties between pixel centres, so every runtime picks the same pixel.
    return b.emit(ops.Resize(axes, "nearest", "half_pixel", "round_prefer_ceil"), x, _scaled_extents(b, p, x))


def _scaled_extents(b: Builder, p: Any, x: Value) -> Value:
    factors = (p.scale_h, p.scale_w) if p.HasField("scale_h") or p.HasField("scale_w") else (p.scale, p.scale)
    require(all(1 <= factor < 2**31 and factor % 1 == 0 for factor in factors), "scale must be a positive integer")
    return b.mul(_extents(b, x), np.array(factors, np.int64))


def _unpool(b: Builder, p: Any, x: Value, mask: Value) -> Value:
    require_image(x)
    check_shape(mask, x.shape, "the mask")
    if p.HasField("upsample_h") and p.HasField("upsample_w"):
        extents = b.sizes([p.upsample_h, p.upsample_w])
    else:
        extents = b.sub(_scaled_extents(b, p, x), np.array([p.pad_out_h, p.pad_out_w], np.int64))
    leading = sizes_of(b, x, 0, 2)
    height, width = (b.emit(ops.Gather(), extents, axis) for axis in range(2))
    zeros = filled(b, [*leading, b.mul(height, width)], 0, x.dtype)
    planes = b.emit(ops.ScatterElements(2), zeros, b.cast(merge_axes(b, mask, 2), DType.INT64), merge_axes(b, x, 2))
    return b.reshape(planes, [*leading, height, width])


@LOWERINGS.register("Interp")
def interp(b: Builder, layer: Layer, x: Value, like: Value | None = None) -> Value:
    """DeepLab's bilinear resize, whose corners are aligned."""
    p = layer.spec.interp_param
    require_image(x)
    require(p.pad_beg <= 0 and p.pad_end <= 0, "pad_beg and pad_end can only crop, so must not be positive")
    require(p.zoom_factor >= 1 and p.shrink_factor >= 1, "zoom_factor and shrink_factor must be positive")
    if p.pad_beg or p.pad_end:
        bounds = b.sizes([-p.pad_beg] * 2), b.sizes([p.pad_end or ops.END] * 2)
        x = b.emit(ops.Slice((2, 3), (1, 1)), x, *bounds)
    factors = p.HasField("zoom_factor") + p.HasField("shrink_factor")
    if like is not None:
        require_image(like)
        extents = _extents(b, like)
    elif factors != 1 and p.HasField("height") and p.HasField("width"):
        extents = b.sizes([p.height, p.width])
    else:
        require(factors, "needs zoom_factor, shrink_factor, height and width, or a second bottom")
        gaps = b.emit(ops.FloorDiv(), b.sub(_extents(b, x), 1), p.shrink_factor)
        extents = b.add(b.mul(gaps, p.zoom_factor), 1)
    return b.emit(ops.Resize((2, 3), "linear", "align_corners"), x, extents)
