"""Chooses, by shape alone, how each float32 convolution, dense layer and max pool runs."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import attrs
import numpy as np

from irc.backends.numpy.activations import activation_of
from irc.backends.numpy.schedule import Argument, Weight, arrange
from irc.backends.numpy.scheduler import Scheduler, lowering, name_hint
from irc.backends.winograd import may_use_winograd
from irc.ir import DType, Node, Op, TensorType, Value, ops
from irc.runtime.numpy import convolution, dense, depthwise, images, winograd
from irc.runtime.registry import Kernel

# Up to this many weights, a layer costs less than the Python around a blocked kernel.
_SMALL_DENSE = 2**14
_VECTOR = 16  # float32 lanes: a product with fewer columns takes just as long


@attrs.frozen
class _Chain:
    """A linear node with the residual add and activation that only it feeds."""

    nodes: list[Node[Op]]
    residual: Value | None
    activation: str

    @property
    def result(self) -> Value:
        return self.nodes[-1].result

    def keywords(self, s: Scheduler, lift: Callable[[Value], Argument] | None = None) -> dict[str, Argument]:
        residual = {"residual": (lift or s.__getitem__)(self.residual)} if self.residual else {}
        return residual | ({} if self.activation == "none" else {"activation": self.activation})


def _follow(s: Scheduler, node: Node[Op], fused: str) -> _Chain:
    def sole_reader(value: Value) -> Node[Op] | None:
        reader = value.users[0] if len(value.uses) == 1 else None
        return reader if reader and reader.block is node.block and not s.is_absorbed(reader) else None

    add = sole_reader(node.result) if fused == "none" else None
    if not add or not isinstance(add.op, ops.Add) or add.operands[0].type != add.operands[1].type:
        return _Chain([node], None, fused)
    (residual,) = (operand for operand in add.operands if operand is not node.result)
    if (last := sole_reader(add.result)) and (activation := activation_of(last)):
        return _Chain([node, add, last], residual, activation)
    return _Chain([node, add], residual, "none")


@lowering(ops.Dense)
def dense_layer(s: Scheduler, node: Node[ops.Dense]) -> Argument | None:
    x, weights = node.operands[:2]
    if x.dtype != DType.FLOAT32:
        return None
    if x.rank == 2 and s.is_fixed(weights) and math.prod(weights.static_shape or ()) <= _SMALL_DENSE:
        return _small_dense(s, node)
    _emit_dense(s, node, node.op.activation)
    return None


@lowering(ops.MatMul)
def product_by_weights(s: Scheduler, node: Node[ops.MatMul]) -> None:
    """Weights that are stored in another form, such as a tied embedding, leave a dense layer as a `matmul`."""
    x, weights = node.operands
    is_layer = x.dtype == DType.FLOAT32 and x.rank > 1 and weights.rank == 2 and s.is_fixed(weights)
    if is_layer and math.prod(weights.static_shape or ()) > _SMALL_DENSE:
        _emit_dense(s, node, "none")


def _emit_dense(s: Scheduler, node: Node[Op], activation: str) -> None:
    x, weights, *bias = node.operands
    chain = _follow(s, node, activation)
    operands = [s[x], s.multiplier(s[weights]), *(s[vector] for vector in bias)]
    is_wide = s.is_fixed(weights) and min(weights.static_shape or [0]) >= 128 and x.rank > 1
    is_tall = not x.static_shape or math.prod(x.static_shape[:-1]) >= dense.FEWEST_ROWS
    kernel = dense.wide_dense if is_wide and is_tall else convolution.pointwise
    s.absorb(chain.nodes, lambda: s.compute(chain.result, kernel, *operands, keywords=chain.keywords(s)))


def _small_dense(s: Scheduler, node: Node[ops.Dense]) -> Argument:
    """Bare ufuncs on operands of equal rank, which NumPy runs with the least overhead."""
    x, weights, *bias = node.operands
    row = np.zeros((1, *(weights.static_shape or ())[1:]), np.float32)
    steps: list[tuple[Kernel, Argument]] = []
    if bias:
        vector = bias[0].const
        steps.append((np.add, s[bias[0]] if vector is None else Weight(bias[0].name, lambda: vector[None])))
    if node.op.activation != "none":
        steps.append((np.maximum, Weight("zeros", lambda: row)))
    if node.op.activation == "relu6":
        steps.append((np.minimum, Weight("sixes", lambda: row + 6)))
    result = s.compute(node.result, np.dot, s[x], s.multiplier(s[weights]))
    for ufunc, operand in steps:
        result = s.call(ufunc, result, operand, type_=node.result.type, name=ufunc.__name__, elementwise=True)
    return result


@attrs.frozen
class _Image:
    """A window op seen in two dimensions: a sequence becomes an image one pixel wide."""

    s: Scheduler
    op: ops.Windowed
    x: Value

    def pair(self, values: Any, neutral: Any = 1) -> tuple[Any, Any]:
        return (*values, neutral)[0], (*values, neutral)[1]

    def lifted_type(self, value: Value) -> TensorType:
        return TensorType(value.dtype, value.shape if value.rank == 4 else (*value.shape[:2], 1, value.shape[2]))

    def lift(self, value: Value) -> Argument:
        if value.rank == 4:
            return self.s[value]
        return self.s.call("{}[:, :, None]", self.s[value], type_=self.lifted_type(value), name="image")

    def padded(self, excess: tuple[int, int] = (0, 0), fill: float = 0) -> Argument:
        pairs = zip(self.pair(self.op.pads, (0, 0)), excess, strict=True)
        pads = tuple((before, after + extra) for (before, after), extra in pairs)
        image = self.lift(self.x)
        if not any(map(any, pads)):
            return image
        sizes = self.x.shape[1:-1] if self.x.rank == 4 else (self.x.shape[1], 1)
        shape = (self.x.shape[0], *(size + sum(pair) for size, pair in zip(sizes, pads, strict=True)), self.x.shape[-1])
        interior = (slice(None), *(slice(before or None, -after or None) for before, after in pads))
        return self.s.call(
            images.pad_image,
            image,
            type_=TensorType(self.x.dtype, shape),
            name="padded",
            keywords={"pads": pads} | ({"fill": fill} if fill else {}),
            parts=[(image, interior)],
            complete=images.fill_border,
        )

    def geometry(self) -> dict[str, Argument]:
        steps = {"strides": self.pair(self.op.strides), "dilations": self.pair(self.op.dilations)}
        return {name: pair for name, pair in steps.items() if pair != (1, 1)}

    def compute(self, result: Value, kernel: Kernel, *arguments: Argument, keywords: dict[str, Argument]) -> Argument:
        if result.rank == 4:
            return self.s.compute(result, kernel, *arguments, keywords=keywords, strided_out=True)
        image = self.s.call(kernel, *arguments, type_=self.lifted_type(result), name="image", keywords=keywords)
        return self.s.compute(result, "{}[:, :, 0]", image)


def _as_image(s: Scheduler, op: ops.Windowed, x: Value) -> _Image | None:
    suits = x.dtype == DType.FLOAT32 and x.rank in (3, 4) and op.layout == "channels_last"
    return _Image(s, op, x) if suits and not isinstance(op.pads, str) else None


@lowering(ops.Conv)
def conv(s: Scheduler, node: Node[ops.Conv]) -> None:
    x, weights, *rest = node.operands
    image = _as_image(s, node.op, x)
    if image and all(map(s.is_fixed, (weights, *rest))):
        chain = _follow(s, node, node.op.activation)
        s.absorb(chain.nodes, lambda: _emit_conv(image, chain, node))


def _emit_conv(image: _Image, chain: _Chain, node: Node[ops.Conv]) -> Argument:
    s, layer, weights = image.s, name_hint(chain.result), node.operands[1]
    *extents, inputs, outputs = weights.static_shape or ()
    window, filters = image.pair(extents), s.multiplier(s[weights])
    bias = [arrange(f"{layer}_bias", np.asarray, s[vector]) for vector in node.operands[2:]]
    geometry, epilogue = image.geometry(), chain.keywords(s, image.lift)
    if node.op.groups > 1 and (inputs, outputs) != (1, node.op.groups):
        operands = image.padded(), arrange(layer, convolution.grouped_weights, filters, node.op.groups), *bias
        keywords = {"window": window} | geometry | epilogue
        if s.reassociate and (count := _groups_to_merge(node.op.groups, outputs)) > 1:
            keywords["merged"] = arrange(f"{layer}_merged", convolution.merged_groups, filters, node.op.groups, count)
        return image.compute(chain.result, convolution.conv_grouped, *operands, keywords=keywords)
    if node.op.groups > 1:
        operands = image.padded(), arrange(layer, np.reshape, filters, (*window, outputs)), *bias
        return image.compute(chain.result, depthwise.conv_depthwise, *operands, keywords=geometry | epilogue)
    # Copying a narrow input, so that the bias meets a column of ones, is cheaper than adding it to the result.
    if window == (1, 1) and "strides" not in geometry and not (bias and 4 * inputs <= outputs):
        operands = image.padded(), arrange(layer, np.reshape, filters, (inputs, outputs)), *bias
        return image.compute(chain.result, convolution.pointwise, *operands, keywords=epilogue)
    if s.reassociate and (tiling := _winograd_tiling(node, inputs, outputs)) and may_use_winograd(node):
        side, excess = tiling
        operands = image.padded(excess), arrange(layer, winograd.winograd_weights, filters, side), *bias
        keywords = {"filters": filters} | ({"excess": excess} if any(excess) else {}) | epilogue
        return image.compute(chain.result, winograd.conv_winograd, *operands, keywords=keywords)
    operands = image.padded(), arrange(layer, convolution.im2col_weights, filters, *bias)
    keywords = {"window": window} | geometry | epilogue
    stride, dilation = node.op.strides[-1], node.op.dilations[-1]
    if s.reassociate and outputs <= 8 and dilation == 1 and extents[-1] > stride and node.result.shape[-2] != 1:
        # Enough pixels to fill one vector of the product, or two where the window is long.
        pixels = (32 if extents[-1] >= 16 * stride else 16) // outputs
        arguments = operands[1], (1, *extents)[-2:], stride, pixels
        keywords["merged"] = arrange(f"{layer}_merged", convolution.merged_weights, *arguments)
    return image.compute(chain.result, convolution.conv_im2col, *operands, keywords=keywords)


def _groups_to_merge(groups: int, outputs: int) -> int:
    """As many as fill one vector of the product."""
    most = max(_VECTOR // (outputs // groups), 1)
    return max(count for count in range(1, most + 1) if groups % count == 0)


def _winograd_tiling(node: Node[ops.Conv], inputs: int, outputs: int) -> tuple[int, tuple[int, int]] | None:
    """The side of an input tile and the outputs in excess, where the saving outweighs the transforms.

    Transformed weights are up to four times larger, so each must serve enough tiles to pay for being read.
    """
    height, width = node.result.shape[1:3]
    if not (isinstance(height, int) and isinstance(width, int)) or min(inputs, outputs) < 32:
        return None
    for step in (4, 2):
        if (height // step) * (width // step) >= 36:
            return step + 2, (-height % step, -width % step)
    return None


@lowering(ops.MaxPool)
def max_pool(s: Scheduler, node: Node[ops.MaxPool]) -> Argument | None:
    op, (x,) = node.op, node.operands
    image = _as_image(s, op, x)
    if not image or max(op.dilations) > 1 or math.prod(op.window) > 256:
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
