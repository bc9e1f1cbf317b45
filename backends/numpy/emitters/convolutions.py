"""Chooses, by shape alone, how each float32 convolution, dense layer and max pool runs."""

from __future__ import annotations

import math

import numpy as np

from irc.backends.numpy.builder import EMITTERS, NumpyBuilder
from irc.backends.numpy.emitters.layers import Image, epilogue_of, is_float32, is_image_op, layer_of
from irc.backends.program.fusion import Layer
from irc.backends.program.names import name_hint
from irc.backends.program.views import View
from irc.backends.program.weights import is_filled_weight
from irc.backends.winograd import MIN_CHANNELS, MIN_TILES, may_use_winograd
from irc.ir import Node, Op, ops
from irc.runtime.numpy import convolution, dense, depthwise, images, winograd
from irc.runtime.registry import Kernel

# Up to this many weights, a layer costs less than the Python around a blocked kernel.
_SMALL_DENSE = 2**14
_VECTOR = 16  # float32 lanes: a product with fewer columns takes just as long
# The fast pool makes NumPy calls tap by tap, so a larger window goes to the general kernel.
_MAX_POOL_TAPS = 256


def _weight_count(node: Node[Op]) -> float:
    return math.prod(node.operands[1].static_shape or ()) if is_filled_weight(node.operands[1]) else math.nan


@EMITTERS.register(
    ops.Dense,
    when=lambda node: is_float32(node) and node.operands[0].rank == 2 and _weight_count(node) <= _SMALL_DENSE,
)
def small_dense(p: NumpyBuilder, node: Node[ops.Dense]) -> View:
    """Bare ufuncs on operands of equal rank, which NumPy runs with the least overhead."""
    x, weights, *bias = node.operands
    row = (1, *(weights.static_shape or ())[1:])
    steps: list[tuple[Kernel, View]] = []
    for vector in bias:
        is_stored = vector.const is not None
        steps.append((np.add, p.weights.derive(vector.name, np.atleast_2d, p[vector]) if is_stored else p[vector]))
    clamps: list[tuple[Kernel, int]] = [(np.maximum, 0), (np.minimum, 6)]
    for ufunc, bound in clamps[: ("none", "relu", "relu6").index(node.op.activation)]:
        array = np.full(row, bound, np.float32)
        steps.append((ufunc, p.weights.add((bound, row), "sixes" if bound else "zeros", x.dtype, row, array)))
    result = p.compute(node.result, np.dot, p[x], p.multiplier(p[weights]))
    for kernel, operand in steps:
        result = p.call(kernel, result, operand, type_=node.result.type, name=kernel.__name__, elementwise=True)
    return result


@EMITTERS.register(ops.Dense, when=is_float32, fusion=layer_of)
# Weights that are stored in another form, such as a tied embedding, leave a dense layer as a `matmul`.
@EMITTERS.register(
    ops.MatMul,
    when=lambda node: is_float32(node) and node.operands[1].rank == 2 and _weight_count(node) > _SMALL_DENSE,
    fusion=layer_of,
)
def dense_layer(p: NumpyBuilder, layer: Layer) -> View:
    x, weights, *bias = layer.node.operands
    operands = [p[x], p.multiplier(p[weights]), *(p[vector] for vector in bias)]
    is_wide = is_filled_weight(weights) and min(weights.static_shape or [0]) >= 128 and x.rank > 1
    is_tall = not x.static_shape or math.prod(x.static_shape[:-1]) >= dense.MIN_ROWS
    kernel = dense.wide_dense if is_wide and is_tall else convolution.pointwise
    return p.compute(layer.result, kernel, *operands, keywords=epilogue_of(layer, p.__getitem__))


@EMITTERS.register(
    ops.Conv, when=lambda node: is_image_op(node) and all(map(is_filled_weight, node.operands[1:])), fusion=layer_of
)
def conv(p: NumpyBuilder, layer: Layer) -> View:
    node, name, arrange = layer.node, name_hint(layer.result), p.weights.derive
    image, weights = Image(p, node), node.operands[1]
    *extents, inputs, outputs = weights.static_shape or ()
    window, filters = image.pair(extents), p.multiplier(p[weights])
    bias = [p[vector] for vector in node.operands[2:]]
    geometry, epilogue = image.geometry(), epilogue_of(layer, image.lift)
    if node.op.groups > 1 and (inputs, outputs) != (1, node.op.groups):
        operands = image.padded(), arrange(name, convolution.grouped_weights, filters, node.op.groups), *bias
        keywords = {"window": window} | geometry | epilogue
        if p.reassociate and (count := _groups_to_merge(node.op.groups, outputs)) > 1:
            keywords["merged"] = arrange(f"{name}_merged", convolution.merged_groups, filters, node.op.groups, count)
        return image.compute(layer.result, convolution.conv_grouped, *operands, keywords=keywords)
    if node.op.groups > 1:
        operands = image.padded(), arrange(name, np.reshape, filters, (*window, outputs)), *bias
        return image.compute(layer.result, depthwise.conv_depthwise, *operands, keywords=geometry | epilogue)
    # Copying a narrow input, so that the bias meets a column of ones, is cheaper than adding it to the result.
    if window == (1, 1) and "strides" not in geometry and not (bias and 4 * inputs <= outputs):
        operands = image.padded(), arrange(name, np.reshape, filters, (inputs, outputs)), *bias
        return image.compute(layer.result, convolution.pointwise, *operands, keywords=epilogue)
    if p.reassociate and (tiling := _winograd_tiling(node, inputs, outputs)) and may_use_winograd(node):
        side, excess = tiling
        operands = image.padded(excess), arrange(name, winograd.winograd_weights, filters, side), *bias
        keywords = {"filters": filters} | ({"excess": excess} if any(excess) else {}) | epilogue
        return image.compute(layer.result, winograd.conv_winograd, *operands, keywords=keywords)
    operands = image.padded(), arrange(name, convolution.im2col_weights, filters, *bias)
    keywords = {"window": window} | geometry | epilogue
    stride, dilation = node.op.strides[-1], node.op.dilations[-1]
    is_narrow = outputs <= _VECTOR // 2
    if p.reassociate and is_narrow and dilation == 1 and extents[-1] > stride and node.result.shape[-2] != 1:
        # Enough pixels to fill one vector of the product, or two where the window is long.
        pixels = (2 * _VECTOR if extents[-1] >= _VECTOR * stride else _VECTOR) // outputs
        arguments = operands[1], (1, *extents)[-2:], stride, pixels
        keywords["merged"] = arrange(f"{name}_merged", convolution.merged_weights, *arguments)
    return image.compute(layer.result, convolution.conv_im2col, *operands, keywords=keywords)


def _groups_to_merge(groups: int, outputs: int) -> int:
    """As many as fill one vector of the product."""
    most = max(_VECTOR // (outputs // groups), 1)
    return max(count for count in range(1, most + 1) if groups % count == 0)


def _winograd_tiling(node: Node[ops.Conv], inputs: int, outputs: int) -> tuple[int, tuple[int, int]] | None:
    """The side of an input tile and the outputs in excess, where the saving outweighs the transforms."""
    height, width = node.result.shape[1:3]
    if not (isinstance(height, int) and isinstance(width, int)) or min(inputs, outputs) < MIN_CHANNELS:
        return None
    for step in (4, 2):
        if (height // step) * (width // step) >= MIN_TILES:
            return step + 2, (-height % step, -width % step)
    return None


@EMITTERS.register(ops.MaxPool, when=is_image_op)
def max_pool(p: NumpyBuilder, node: Node[ops.MaxPool]) -> View | None:
    op, (x,) = node.op, node.operands
    image = Image(p, node)
    if max(op.dilations) > 1 or math.prod(op.window) > _MAX_POOL_TAPS:
        return None
    overhang = [0, 0]
    for axis, pair in enumerate(image.pair(op.pads)[: len(op.window)] if op.ceil_mode else ()):
        reach = (node.result.shape[axis + 1] - 1) * op.strides[axis] + op.window[axis]
        missing = reach - x.shape[axis + 1] - sum(pair)
        if not isinstance(missing, int) or missing <= -op.strides[axis]:
            return None
        overhang[axis] = max(missing, 0)
    keywords = {"window": image.pair(op.window), "strides": image.pair(op.strides)}
    padded = image.padded(image.pair(overhang), -math.inf)
    return image.compute(node.result, images.max_pool_image, padded, keywords=keywords)
