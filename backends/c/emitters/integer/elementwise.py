"""Sums, differences and products of two tensors of quantised values."""

from __future__ import annotations

from collections.abc import Container

import numpy as np

from irc.backends.c.builder import EMITTERS, CBuilder, is_float32
from irc.backends.c.emitters.integer import kernels
from irc.backends.c.emitters.integer.groups import (
    Grouped,
    grouped,
    map_rows,
    multiplier,
    qvalues_of,
    result_fields,
    zero_of,
)
from irc.backends.c.emitters.integer.tables import table_of
from irc.backends.program.names import name_hint
from irc.backends.program.strided import broadcast_shape
from irc.backends.program.views import View
from irc.ir import DType, Node, Op, ops


def _of_two_tensors(node: Node[Op], free: Container[Node[Op]]) -> Grouped | None:
    layer = grouped(node, free)
    return layer if layer and not table_of(layer.result) else None


@EMITTERS.register(ops.Add, ops.Sub, ops.Mul, when=is_float32, fusion=_of_two_tensors, first=True)
def combine(p: CBuilder, layer: Grouped) -> View:
    group, op = layer.group, layer.node.op
    (a, b), views = group.inputs, [qvalues_of(p, operand) for operand in layer.node.operands]
    shape = p.fit(layer.result, broadcast_shape(*(view.shape for view in views)))
    fields = result_fields(group) | {"a_zero": zero_of(a), "b_zero": zero_of(b)}
    if isinstance(op, ops.Mul):
        fields |= {"multiplies": True, "a_multiplier": multiplier(a.scale.astype(np.float64) * b.scale, group)}
    else:
        sign = -1 if isinstance(op, ops.Sub) else 1
        fields |= {"a_multiplier": multiplier(a.scale, group), "b_multiplier": sign * multiplier(b.scale, group)}
    operands = [p.broadcast(view, shape) for view in views]
    return map_rows(p, kernels.COMBINE_QUANTIZED, operands, DType.UINT8, name_hint(layer.result), **fields)
