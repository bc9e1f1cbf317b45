"""Convolutions and their transposes."""

from __future__ import annotations

import math

import numpy as np

from irc.frontends.lowering import Unsupported, static_array
from irc.frontends.onnx.lowering import LOWERINGS, SourceNode
from irc.frontends.onnx.ops.windows import window_attributes
from irc.ir import Builder, Value, ops
from irc.ir.sizes import size_of


def _operands(node: SourceNode) -> list[Value]:
    return [operand for operand in (node.input(0), node.input(1), node.optional(2)) if operand]


@LOWERINGS.register("Conv")
def conv(b: Builder, node: SourceNode) -> Value:
    attributes = window_attributes(node, node.input(0).shape[2:], node.input(1).shape[2:])
    return b.emit(ops.Conv(groups=node.get("group", 1), **attributes), *_operands(node))


@LOWERINGS.register("ConvTranspose")
def conv_transpose(b: Builder, node: SourceNode) -> Value:
    sizes, window = node.input(0).shape[2:], node.input(1).shape[2:]
    attributes = window_attributes(node, sizes, window)
    extra = list(node.get("output_padding") or [0] * len(sizes))
    mode, wanted = node.get("auto_pad", ""), node.get("output_shape", ())[-len(sizes) :]
    if wanted or mode.startswith("SAME"):
        attributes["pads"] = []
        for axis, (size, stride) in enumerate(zip(sizes, attributes["strides"], strict=True)):
            full = (size - 1) * stride + (window[axis] - 1) * attributes["dilations"][axis] + 1 + extra[axis]
            excess = full - (wanted[axis] if wanted else size * stride)
            if not isinstance(excess, int):
                raise Unsupported("its padding depends on dynamic sizes; try --input-shape")
            extra[axis] += max(-excess, 0)
            small, large = max(excess, 0) // 2, (max(excess, 0) + 1) // 2
            attributes["pads"].append((small, large) if mode == "SAME_UPPER" else (large, small))
    op = ops.ConvTranspose(groups=node.get("group", 1), output_padding=tuple(extra), **attributes)
    return b.emit(op, *_operands(node))


@LOWERINGS.register("Col2Im")
def col2im(b: Builder, node: SourceNode) -> Value:
    """A transposed convolution, with one input channel for each place in the block, puts each where it belongs."""
    x = node.input()
    image = tuple(static_array(node.input(1), "image_shape").tolist())
    block = tuple(static_array(node.input(2), "block_shape").tolist())
    attributes, taps = window_attributes(node, image, block), math.prod(block)
    counts = ops.MaxPool(window=block, **attributes).output_sizes(image, block)
    unreached = [
        size + sum(pads) - (count - 1) * stride - (extent - 1) * dilation - 1
        for size, extent, count, stride, dilation, pads in zip(
            image, block, counts, attributes["strides"], attributes["dilations"], attributes["pads"], strict=True
        )
    ]
    channels = b.emit(ops.FloorDiv(), size_of(b, x, 1), taps)
    columns = b.reshape(x, [b.mul(size_of(b, x, 0), channels), taps, *np.array(counts).tolist()])
    places = b.const(np.eye(taps).reshape(taps, 1, *block), x.dtype)
    result = b.emit(ops.ConvTranspose(output_padding=tuple(unreached), **attributes), columns, places)
    return b.reshape(result, [b.size(x, 0), channels, *image])
