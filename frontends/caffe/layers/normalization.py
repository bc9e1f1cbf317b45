"""Softmax and the normalisations."""

from __future__ import annotations

import numpy as np

from irc.frontends.caffe.layers.common import label, require_channels, require_image
from irc.frontends.caffe.lowering import LOWERINGS, Layer
from irc.frontends.lowering import normalise_axis
from irc.ir import Builder, Value, ops
from irc.ir.checks import require
from irc.ir.compositions import affine, aligned


@LOWERINGS.register("Softmax")
def softmax(b: Builder, layer: Layer, x: Value) -> Value:
    return b.emit(ops.Softmax(normalise_axis(layer.spec.softmax_param.axis, x.rank)), x)


@LOWERINGS.register("BatchNorm")
def batch_norm(b: Builder, layer: Layer, x: Value) -> Value:
    p = layer.spec.batch_norm_param
    require_channels(x)
    if not (p.use_global_stats if p.HasField("use_global_stats") else label(layer.spec, "phase") == "TEST"):
        return b.emit(ops.LayerNorm((0, *range(2, x.rank)), p.eps), x)
    # The blobs are running sums, and the third is the weight that they have gathered.
    means, variances, weight = layer.weights(x.shape[1:2], x.shape[1:2], ())
    with np.errstate(all="ignore"):
        factor = np.float32(1) / weight if weight else np.float32(0)
        statistics = means * factor, variances * factor
    return b.emit(ops.BatchNorm(1, p.eps), x, np.ones_like(means), np.zeros_like(means), *statistics)


@LOWERINGS.register("LRN")
def lrn(b: Builder, layer: Layer, x: Value) -> Value:
    p = layer.spec.lrn_param
    size = p.local_size
    require_image(x)
    require(size % 2 == 1, "local_size must be odd")
    if label(p, "norm_region") == "ACROSS_CHANNELS":
        return b.emit(ops.Lrn(1, size, p.alpha / size, p.beta, p.k), x)
    pads = ((size // 2, size // 2),) * 2
    mean = ops.AvgPool(window=(size, size), strides=(1, 1), pads=pads, count_pads=True, layout="channels_first")
    # Within a channel, Caffe ignores k.
    return b.mul(x, b.emit(ops.Pow(), affine(b, b.emit(mean, b.mul(x, x)), p.alpha, 1), -p.beta))


@LOWERINGS.register("MVN")
def mvn(b: Builder, layer: Layer, x: Value) -> Value:
    p = layer.spec.mvn_param
    x = b.unsqueeze(x, range(x.rank, 4))
    require_image(x)
    mean = ops.ReduceMean((1, 2, 3) if p.across_channels else (2, 3), keepdims=True)
    centred = b.sub(x, b.emit(mean, x))
    if not p.normalize_variance:
        return centred
    # eps is added outside the root, so this is no layer norm.
    return b.div(centred, b.add(b.emit(ops.Sqrt(), b.emit(mean, b.mul(centred, centred))), p.eps))


@LOWERINGS.register("Normalize")
def normalize(b: Builder, layer: Layer, x: Value) -> Value:
    p = layer.spec.norm_param
    require_channels(x)
    (scale,) = layer.weights(() if p.channel_shared else x.shape[1:2])
    total = ops.ReduceSum(tuple(range(1, x.rank)) if p.across_spatial else (1,), keepdims=True)
    length = b.emit(ops.Sqrt(), b.add(b.emit(total, b.mul(x, x)), p.eps))
    return b.mul(b.div(x, length), aligned(b, b.const(scale), 1, x.rank))
