"""Convolution, pooling, resizing and matrix products."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import cast

import numpy as np

from irc.backends.mace.graph import EMITTERS, Argument, Graph, Tensor, shape_of
from irc.backends.mace.ops.elementwise import ELTWISE, activation_arguments, lifted
from irc.backends.mace.ops.shape import repeated
from irc.ir import Array, Node, Op, Value, ops
from irc.transforms.decompositions.long_sums import has_long_window
from irc.transforms.decompositions.spatial import reaches

_AVERAGE, _MAXIMUM = 1, 2
_ROUND_MODES: tuple[Callable[[float], int], ...] = (math.floor, math.ceil)
_FUSED: dict[str, Op] = {"relu": ops.Relu(), "relu6": ops.Clip(0, 6)}


def is_grouped(node: Node[ops.Conv]) -> bool:
    """Neither plain nor depthwise."""
    return node.op.groups > 1 and not node.op.is_depthwise(node.operands[1])


def strides_while_dilating(op: ops.Windowed) -> bool:
    return any(stride > 1 and dilation > 1 for stride, dilation in zip(op.strides, op.dilations, strict=True))


def _window_arguments(node: Node[ops.Conv | ops.Pool]) -> dict[str, Argument] | None:
    """MACE takes a total padding per axis, and puts the smaller half first. Only pools can round their sizes up."""
    op, x = node.op, node.operands[0]
    if x.rank != 4 or op.layout != "channels_first" or strides_while_dilating(op):
        return None
    sizes, counts, spans = shape_of(x)[2:], shape_of(node.result)[2:], tuple(reaches(node) or ())
    pads = ops.resolve_same_padding(op.pads, sizes, spans, op.strides, (1, 1)) if isinstance(op.pads, str) else op.pads
    befores = [before for before, _ in cast("ops.Pads", pads)]
    for mode, rounded in enumerate(_ROUND_MODES if isinstance(op, ops.Pool) else _ROUND_MODES[:1]):
        totals = []
        for size, count, span, stride, before in zip(sizes, counts, spans, op.strides, befores, strict=True):
            choices = 2 * before, 2 * before + 1
            totals += [total for total in choices if rounded((size + total - span) / stride) + 1 == count][:1]
        if len(totals) == 2:
            rounding = {"round_mode": mode} if isinstance(op, ops.Pool) else {}
            return {"strides": op.strides, "dilations": op.dilations, "padding_values": totals, **rounding}
    return None


def _unfit_window(node: Node[ops.Conv | ops.Pool]) -> str | None:
    return None if _window_arguments(node) else "no such window"


def _unfit_weights(node: Node[Op]) -> str | None:
    return None if node.operands[1].const is not None else "the weights must be constant"


def _layer(
    g: Graph,
    node: Node[ops.Conv | ops.Dense],
    type_: str,
    x: Tensor,
    arrange: Callable[[Array], Array],
    shape: Sequence[int],
    **arguments: Argument,
) -> Tensor:
    _, weights, *bias = node.operands
    inputs = [x, g.constant(arrange(np.asarray(weights.const)), weights.name), *map(g.view, bias)]
    fused = activation_arguments(_FUSED[node.op.activation]) if node.op.activation != "none" else {}
    return g.op(type_, inputs, shape, **arguments, **fused)


@EMITTERS.register(
    ops.Conv, unless=lambda node: "no groups" if is_grouped(node) else _unfit_weights(node) or _unfit_window(node)
)
def conv(g: Graph, node: Node[ops.Conv]) -> Tensor:
    groups = node.op.groups

    def arrange(filters: Array) -> Array:
        """Depthwise filters are [multiplier, channels, height, width]."""
        return filters if groups == 1 else filters.reshape(groups, -1, *filters.shape[2:]).swapaxes(0, 1)

    type_, window = "Conv2D" if groups == 1 else "DepthwiseConv2d", _window_arguments(node) or {}
    return _layer(g, node, type_, g.view(node.operands[0]), arrange, shape_of(node.result), **window)


@EMITTERS.register(ops.Dense, unless=_unfit_weights)
def dense(g: Graph, node: Node[ops.Dense]) -> Tensor:
    x, (depth, units) = node.operands[0], shape_of(node.operands[1])
    rows = math.prod(shape_of(x)) // depth
    columns = g.view(x, (rows, depth, 1, 1))
    return _layer(g, node, "FullyConnected", columns, lambda w: w.T[:, :, None, None], (rows, units, 1, 1))


@EMITTERS.register(ops.MatMul)
def matmul(g: Graph, node: Node[ops.MatMul]) -> Tensor:
    shape = shape_of(node.result)

    def stacked(x: Value) -> Tensor:
        """The kernel broadcasts a lone matrix, and nothing else."""
        sizes = lifted(x, len(shape))
        if math.prod(sizes[:-2]) == 1:
            return g.view(x, sizes[-2:])
        return g.view(repeated(g, x, (*shape[:-2], *sizes[-2:])), (batch, *sizes[-2:]))

    batch = math.prod(shape[:-2])
    return g.op("MatMul", [*map(stacked, node.operands)], shape[-2:] if batch == 1 else (batch, *shape[-2:]))


def _unfit_pool(node: Node[ops.Pool]) -> str | None:
    op = node.op
    if has_long_window(op):
        return "its window is too large to add up"
    # The kernel takes any lone window of the image's size to cover the image, whatever the padding.
    seems_global = op.window == node.operands[0].shape[2:] and node.result.shape[2:] == (1, 1)
    if op.is_padded and (seems_global or (isinstance(op, ops.AvgPool) and op.count_pads)):
        return "no such padding"
    return "no dilations" if max(op.dilations) > 1 else _unfit_window(node)


@EMITTERS.register(ops.MaxPool, ops.AvgPool, unless=_unfit_pool)
def pool(g: Graph, node: Node[ops.Pool]) -> Tensor:
    kind, window = _MAXIMUM if isinstance(node.op, ops.MaxPool) else _AVERAGE, _window_arguments(node) or {}
    x, shape = g.view(node.operands[0]), shape_of(node.result)
    if kind == _AVERAGE or _is_rectified(node.operands[0]):
        return g.op("Pooling", [x], shape, pooling_type=kind, kernels=node.op.window, **window)
    # The kernel gives the lowest finite float in place of -inf. No other half is that low, and doubling it overflows.
    halves = g.op("Pooling", [_scaled(g, x, 0.5)], shape, pooling_type=kind, kernels=node.op.window, **window)
    return _scaled(g, halves, 2)


def _is_rectified(x: Value) -> bool:
    layer = x.producer(ops.Conv)
    return bool(x.producer(ops.Relu)) or (layer is not None and layer.op.activation != "none")


def _scaled(g: Graph, x: Tensor, factor: float) -> Tensor:
    number = g.constant(np.array([factor], np.float32))
    return g.op("Eltwise", [x, number], x.shape, type=ELTWISE[ops.Mul], has_data_format=0)


def _unfit_resize(node: Node[ops.Resize]) -> str | None:
    op = node.op
    is_image = node.result.rank == 4 and op.axes == (2, 3) and len(node.operands) == 2
    return None if is_image and op.mode == "linear" and op.tensorflow_flags() else ""


@EMITTERS.register(ops.Resize, unless=_unfit_resize)
def resize(g: Graph, node: Node[ops.Resize]) -> Tensor:
    shape, (corners, centres) = shape_of(node.result), map(int, node.op.tensorflow_flags() or ())
    flags = {"align_corners": corners, "coordinate_transformation_mode": centres}
    return g.op("ResizeBilinear", [g.view(node.operands[0])], shape, size=shape[2:], **flags)
