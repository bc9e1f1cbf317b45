"""Convolutions and their transposes. TensorFlow stores filters channels-last in either data format."""

from __future__ import annotations

from irc.frontends.lowering import Unsupported
from irc.frontends.slicing import conv_transpose_to
from irc.frontends.tensorflow.lowering import INPUT_RANKS, SourceNode, lowering
from irc.frontends.tensorflow.ops import windows
from irc.ir import Builder, Dim, Value, checks, ops
from irc.ir.sizes import size_of

INPUT_RANKS.update(
    Conv2D={0: 4, 1: 4},
    Conv3D={0: 5, 1: 5},
    DepthwiseConv2dNative={0: 4, 1: 4},
    Conv2DBackpropInput={0: 1, 1: 4, 2: 4},
    Conv3DBackpropInputV2={0: 1, 1: 5, 2: 5},
    DepthwiseConv2dNativeBackpropInput={0: 1, 1: 4, 2: 4},
)


def _in_layout(b: Builder, filters: Value, layout: ops.Layout) -> Value:
    rank = filters.rank
    return filters if layout == "channels_last" else b.transpose(filters, [rank - 1, rank - 2, *range(rank - 2)])


def _group_count(channels: Dim | None, per_group: Dim) -> int:
    """TensorFlow implies the groups by the channels. Where those are dynamic, one group is what models mean."""
    if isinstance(channels, int) and isinstance(per_group, int) and per_group:
        return max(channels // per_group, 1)
    return 1


def _as_grouped(b: Builder, filters: Value) -> tuple[Value, int]:
    """Depthwise filters `[height, width, channels, multiplier]` as those of one group per channel."""
    checks.check_rank(filters, 4, "the filter")
    channels = filters.shape[2]
    if not isinstance(channels, int):
        raise Unsupported("the filter's channels must be known when compiling")
    outputs = b.mul(size_of(b, filters, 3), channels)
    return b.reshape(filters, [b.size(filters, 0), b.size(filters, 1), 1, outputs]), channels


def _convolve(b: Builder, node: SourceNode, x: Value, filters: Value, groups: int) -> Value:
    layout = windows.data_format(node).layout
    strides, dilations = windows.spatial_attribute(node, "strides", x.rank), windows.dilations(node, x.rank)
    pads = windows.padding(node, x, filters.shape[:-2], strides, dilations)
    op = ops.Conv(layout=layout, strides=strides, dilations=dilations, pads=pads, groups=groups)
    return b.emit(op, x, _in_layout(b, filters, layout))


@lowering("Conv", "Conv2D", "Conv3D")
def conv(b: Builder, node: SourceNode, x: Value, filters: Value) -> Value:
    if node.integer("batch_dims", 1) != 1:
        raise Unsupported("more or fewer batch axes than one")
    _, _, channels = windows.data_format(node).unpack(x)
    checks.check_rank(filters, x.rank, "the filter")
    return _convolve(b, node, x, filters, max(node.integer("groups", 1), _group_count(channels, filters.shape[-2])))


@lowering("DepthwiseConv2dNative")
def depthwise_conv(b: Builder, node: SourceNode, x: Value, filters: Value) -> Value:
    checks.check_rank(x, 4, "the input")
    return _convolve(b, node, x, *_as_grouped(b, filters))


@lowering("Conv2DBackpropInput", "Conv3DBackpropInputV2")
def conv_transpose(b: Builder, node: SourceNode, sizes: Value, filters: Value, x: Value) -> Value:
    axes = windows.data_format(node)
    axes.unpack(x)
    checks.check_rank(filters, x.rank, "the filter")
    stated = checks.sizes_in(sizes, "input_sizes")
    channels = stated[axes.channel_axis(x.rank)] if len(stated) == x.rank else None
    return _deconvolve(b, node, sizes, x, filters, _group_count(channels, filters.shape[-2]))


@lowering("DepthwiseConv2dNativeBackpropInput")
def depthwise_conv_transpose(b: Builder, node: SourceNode, sizes: Value, filters: Value, x: Value) -> Value:
    checks.check_rank(x, 4, "the input")
    return _deconvolve(b, node, sizes, x, *_as_grouped(b, filters))


def _deconvolve(b: Builder, node: SourceNode, sizes: Value, x: Value, filters: Value, groups: int) -> Value:
    """The transpose of the convolution that takes an input of `sizes` to the shape of `x`."""
    axes = windows.data_format(node)
    spatial = axes.spatial_axes(x.rank)
    if sizes.shape != (len(spatial),):
        checks.sizes_in(sizes, "input_sizes", x.rank)
        sizes = b.slice(sizes, 0, spatial.start, spatial.stop)
    strides, dilations = windows.spatial_attribute(node, "strides", x.rank), windows.dilations(node, x.rank)
    op = ops.ConvTranspose(layout=axes.layout, strides=strides, dilations=dilations, groups=groups)
    weights, stated = _in_layout(b, filters, axes.layout), windows.stated_padding(node, x.rank)
    return conv_transpose_to(b, op, x, weights, sizes, stated)
