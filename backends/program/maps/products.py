"""Matrix products, convolutions and pools, as reductions over views of their windows."""

from __future__ import annotations

import math
from collections.abc import Sequence

from irc.backends.program.maps.table import MAPS
from irc.backends.program.scalars import Element, Number, Scalar, apply
from irc.backends.program.steps import Map, Reduction
from irc.backends.program.strided import StridedBuilder, broadcast_shape
from irc.backends.program.views import View
from irc.ir import Dim, Node, Op, dims, ops


def matrix_operands(p: StridedBuilder, a: View, b: View) -> tuple[View, View]:
    """The operands of a product, with the same leading axes."""
    batch = broadcast_shape(a.shape[:-2], b.shape[:-2])
    p.require_equal([a.shape[-1]], [b.shape[-2]], "the inner sizes of a product differ")
    return p.broadcast(a, (*batch, *a.shape[-2:])), p.broadcast(b, (*batch, *b.shape[-2:]))


@MAPS.register(ops.MatMul)
def matmul(p: StridedBuilder, node: Node[Op]) -> View:
    a, b = matrix_operands(p, p[node.operands[0]], p[node.operands[1]])
    out, rank = p.result(node.result, (*a.shape[:-1], b.shape[-1])), a.rank
    columns = b.transposed([*range(rank - 2), rank - 1, rank - 2]).repeated(rank - 2, a.shape[-2])
    terms = apply(ops.Mul(), Element(a.repeated(rank - 1, b.shape[-1])), Element(columns))
    p.add(Map(Element(out), terms, Reduction("sum", a.shape[-1:])))
    return out


def window_counts(p: StridedBuilder, op: ops.Windowed, padded: Sequence[Dim], window: Sequence[Dim]) -> list[Dim]:
    """How many windows fit along each padded spatial axis."""
    counts = []
    for size, extent, stride, dilation in zip(padded, window, op.strides, op.dilations, strict=True):
        reach = (extent - 1) * dilation + 1
        counts.append((size - reach) // stride + 1)
        if isinstance(op, ops.Pool) and not dims.at_most(reach, size):
            is_empty = apply(ops.Or(), apply(ops.Equal(), size, 0), apply(ops.Equal(), size + stride, reach))
            p.check(apply(ops.Or(), apply(ops.LessEqual(), reach, size), is_empty), "the input is too small")
        p.require_at_most(0, counts[-1], "the input is too small")
    return counts


def _windows(p: StridedBuilder, op: ops.Windowed, x: View, window: Sequence[Dim]) -> View:
    """Channels-last data as `[batch, *positions, channels, *window]`."""
    steps = x.strides[1:-1]
    counts = window_counts(p, op, x.shape[1:-1], window)
    between = [step * stride for step, stride in zip(steps, op.strides, strict=True)]
    within = [step * dilation for step, dilation in zip(steps, op.dilations, strict=True)]
    return x.with_axes((x.shape[0], *counts, x.shape[-1], *window), (x.strides[0], *between, x.strides[-1], *within))


def _is_plain(node: Node[ops.Conv | ops.Pool]) -> bool:
    op = node.op
    has_extras = op.ceil_mode if isinstance(op, ops.Pool) else op.activation != "none"
    return op.layout == "channels_last" and not op.is_padded and not has_extras


@MAPS.register(ops.Conv, when=_is_plain)
def conv(p: StridedBuilder, node: Node[ops.Conv]) -> View:
    return conv_map(p, node, *(p[operand] for operand in node.operands))


def conv_map(p: StridedBuilder, node: Node[ops.Conv], x: View, filters: View, *bias: View) -> View:
    (*window, inputs, outputs), groups, lead = filters.shape, node.op.groups, x.rank - 1
    width = outputs // groups
    p.require_equal([x.shape[-1], outputs], [inputs * groups, width * groups], "the channels do not match the weights")
    patches = _windows(p, node.op, x, window)
    out = p.result(node.result, (*patches.shape[:lead], outputs))
    shape, channel = (*patches.shape[:lead], groups, width, *window, inputs), x.strides[-1]
    data = x.with_axes(shape, (*patches.strides[:lead], channel * inputs, 0, *patches.strides[lead + 1 :], channel))
    *inner, column = filters.strides
    taps = filters.with_axes(shape, (*[0] * lead, column * width, column, *inner))
    terms = apply(ops.Mul(), Element(data), Element(taps))
    p.add(Map(Element(p.reshaped(out, shape[: lead + 2])), terms, Reduction("sum", (*window, inputs))))
    for vector in bias:
        p.assign(out, apply(ops.Add(), Element(out), Element(p.broadcast(vector, out.shape))))
    return out


@MAPS.register(ops.MaxPool, ops.AvgPool, when=_is_plain)
def pool(p: StridedBuilder, node: Node[ops.Pool]) -> View:
    x, window = p[node.operands[0]], node.op.window
    patches = _windows(p, node.op, x, window)
    out = p.result(node.result, patches.shape[: x.rank])
    is_mean = isinstance(node.op, ops.AvgPool)
    p.add(Map(Element(out), Element(patches), Reduction("sum" if is_mean else "max", window)))
    if is_mean:
        count: Scalar = Number(math.prod(window), x.dtype)
        p.assign(out, apply(ops.Div(), Element(out), count))
    return out
