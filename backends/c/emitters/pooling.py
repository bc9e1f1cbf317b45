"""Pools of float32 in one or two spatial dimensions."""

from __future__ import annotations

import math

from irc.backends.c import kernels
from irc.backends.c.builder import EMITTERS, CBuilder
from irc.backends.c.emitters.images import (
    Margins,
    as_image,
    is_image_op,
    margin_fields,
    margins_of,
    padded_image,
    window_fields,
)
from irc.backends.program.maps.products import window_counts
from irc.backends.program.views import View
from irc.ir import Dim, Node, dims, ops

# The kernel sums a window in float32, one tap after the other.
_LONGEST_SUM = 1024


def is_short_average(node: Node[ops.AvgPool]) -> bool:
    return is_image_op(node) and math.prod(node.op.window) <= _LONGEST_SUM


def pool_geometry(p: CBuilder, op: ops.Pool, x: View) -> tuple[list[Dim], Margins]:
    """How many windows lie along each spatial axis, and the margins that they need."""
    sizes = x.shape[1:-1]
    given = margins_of(op, sizes, op.window)
    if op.ceil_mode or isinstance(op.pads, str):
        counts = [p.let(count) for count in op.output_sizes(sizes, op.window, op.ceil_mode)]
    else:
        counts = window_counts(p, op, [size + sum(pair) for size, pair in zip(sizes, given, strict=True)], op.window)
    margins = []
    for axis, (before, after) in enumerate(given):
        reach = (counts[axis] - 1) * op.strides[axis] + (op.window[axis] - 1) * op.dilations[axis] + 1
        margins.append((before, dims.maximum(reach - sizes[axis] - before, 0) if op.ceil_mode else after))
    return counts, margins


def counted_fields(op: ops.AvgPool, x: View) -> dict[str, Dim]:
    """Where the elements that count begin and end."""
    sizes = x.shape[1:-1]
    counted: list[tuple[Dim, Dim]] = [(0, 1)] * (4 - x.rank)
    for size, (before, after) in zip(sizes, margins_of(op, sizes, op.window), strict=True):
        counted.append((0, before + size + after) if op.count_pads else (before, before + size))
    return margin_fields(counted)


@EMITTERS.register(ops.MaxPool, when=is_image_op)
@EMITTERS.register(ops.AvgPool, when=is_short_average)
def pool(p: CBuilder, node: Node[ops.Pool]) -> View:
    op, x = node.op, p[node.operands[0]]
    counts, margins = pool_geometry(p, op, x)
    is_mean = isinstance(op, ops.AvgPool)
    image = padded_image(p, x, margins, 0.0 if is_mean else -math.inf)
    out = p.result(node.result, (x.shape[0], *counts, x.shape[-1]))
    fields = window_fields(op.window, op.strides, op.dilations)
    if isinstance(op, ops.AvgPool):
        fields |= counted_fields(op, x)
    p.call(kernels.AVERAGE_POOL if is_mean else kernels.MAX_POOL, image, out=as_image(out), **fields)
    return out
