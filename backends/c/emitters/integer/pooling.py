"""Pools and means of quantised values."""

from __future__ import annotations

from collections.abc import Container

import numpy as np

from irc.backends.c.builder import EMITTERS, CBuilder, is_float32
from irc.backends.c.emitters.images import as_image, is_image_op, margin_fields, padded_image, window_fields
from irc.backends.c.emitters.integer import kernels
from irc.backends.c.emitters.integer.groups import (
    Grouped,
    constant,
    grouped,
    map_rows,
    multiplier,
    qvalues_of,
    result_fields,
    zero_of,
)
from irc.backends.c.emitters.pooling import counted_fields, is_short_average, pool_geometry
from irc.backends.program.maps.reduction import reduced_result
from irc.backends.program.names import name_hint
from irc.backends.program.steps import Parameter
from irc.backends.program.views import View
from irc.ir import DType, Node, Op, dims, ops
from irc.transforms.quantized import Group

# So many values, less their zero point, always sum within int32.
_LONGEST_SUM = 2**23


@EMITTERS.register(ops.MaxPool, when=is_image_op, fusion=grouped, first=True)
def max_pool(p: CBuilder, layer: Grouped) -> View:
    """A larger quantised value stands for a larger number, so the result can be requantised afterwards."""
    group, op, x = layer.group, layer.node.op, qvalues_of(p, layer.node.operands[0])
    counts, margins = pool_geometry(p, op, x)
    image = padded_image(p, x, margins, 0, kernels.FILL_QUANTIZED_BORDER)
    out = p.result(layer.result, (x.shape[0], *counts, x.shape[-1]))
    p.call(kernels.MAX_POOL_QUANTIZED, image, out=as_image(out), **window_fields(op.window, op.strides, op.dilations))
    (source,), name = group.inputs, name_hint(layer.result)
    if source.has_parameters_of(group.result) and not group.is_clamped:
        return out
    numbers = map(source.with_dtype(DType.UINT8).number_of, range(256))
    entries = np.clip([group.result.qvalue_of(number) for number in numbers], *group.clamp).astype(np.uint8)
    return map_rows(p, kernels.LOOK_UP, [out], DType.UINT8, name, constant(p, entries, f"{name}_table"))


def _average_fields(group: Group) -> dict[str, Parameter]:
    (source,) = group.inputs
    return result_fields(group) | {"x_zero": zero_of(source), "multiplier": multiplier(source.scale, group)}


@EMITTERS.register(ops.AvgPool, when=is_short_average, fusion=grouped, first=True)
def average_pool(p: CBuilder, layer: Grouped) -> View:
    op, x, fields = layer.node.op, qvalues_of(p, layer.node.operands[0]), _average_fields(layer.group)
    counts, margins = pool_geometry(p, op, x)
    image = padded_image(p, x, margins, fields["x_zero"], kernels.FILL_QUANTIZED_BORDER)
    out = p.result(layer.result, (x.shape[0], *counts, x.shape[-1]))
    fields |= window_fields(op.window, op.strides, op.dilations) | counted_fields(op, x)
    p.call(kernels.AVERAGE_POOL_QUANTIZED, image, out=as_image(out), **fields)
    return out


def is_mean_of_pixels(node: Node[ops.ReduceMean]) -> bool:
    """Whether it leaves the last axis, along which the kernel's vectors run, and sums few enough elements."""
    x, axes = node.operands[0], node.op.axes
    count = dims.product(x.shape[axis] for axis in axes)
    return bool(axes) and x.rank - 1 not in axes and isinstance(count, int) and 0 < count <= _LONGEST_SUM


def _mean_group(node: Node[ops.ReduceMean], free: Container[Node[Op]]) -> Grouped | None:
    return grouped(node, free) if is_mean_of_pixels(node) else None


@EMITTERS.register(ops.ReduceMean, when=is_float32, fusion=_mean_group, first=True)
def mean(p: CBuilder, layer: Grouped) -> View:
    """An average pool with one window per image."""
    x, axes = qvalues_of(p, layer.node.operands[0]), layer.node.op.axes
    out, kept = reduced_result(p, layer.result, x, axes)
    outer = [axis for axis in range(x.rank - 1) if axis not in axes]
    images, count = (dims.product(x.shape[axis] for axis in some) for some in (outer, axes))
    image = p.reshaped(x.transposed([*outer, *sorted(axes), x.rank - 1]), (images, 1, count, x.shape[-1]))
    fields = _average_fields(layer.group) | window_fields([count]) | margin_fields([(0, 1), (0, count)])
    p.call(kernels.AVERAGE_POOL_QUANTIZED, image, out=p.reshaped(kept, (images, 1, 1, x.shape[-1])), **fields)
    return out
