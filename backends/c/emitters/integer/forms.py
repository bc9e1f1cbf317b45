"""Tells calibration which float nodes the integer emitters would take."""

from __future__ import annotations

from typing import Any

from irc.backends.c.emitters.images import is_image_op
from irc.backends.c.emitters.integer.layers import is_short_product
from irc.backends.c.emitters.integer.legality import PICKING
from irc.backends.c.emitters.integer.pooling import is_mean_of_pixels
from irc.backends.c.emitters.integer.products import has_kernel
from irc.backends.c.emitters.integer.transposed import is_ungrouped
from irc.backends.c.emitters.pooling import is_short_average
from irc.ir import Node, Trait, ops


def has_integer_form(node: Node[Any]) -> bool:
    op, operands = node.op, node.operands
    if isinstance(op, ops.Conv | ops.Dense):
        return has_kernel(node) and all(operand.const is not None for operand in operands[1:])
    if isinstance(op, ops.ConvTranspose):
        return is_ungrouped(node) and all(operand.const is not None for operand in operands[1:])
    if isinstance(op, ops.MatMul):
        return has_kernel(node) if operands[1].const is not None else is_short_product(node)
    if isinstance(op, ops.MaxPool):
        return is_image_op(node)
    if isinstance(op, ops.AvgPool):
        return is_short_average(node)
    if isinstance(op, ops.ReduceMean):
        return is_mean_of_pixels(node)
    if Trait.ELEMENTWISE in op.traits and not isinstance(op, ops.Add | ops.Sub | ops.Mul):
        # A table covers any function of one tensor.
        tensors = {operand for operand in operands if operand.const is None or operand.const.size > 1}
        return len(tensors) == 1 and all(value.dtype.is_float for value in (*tensors, node.result))
    return isinstance(op, (ops.Add, ops.Sub, ops.Mul, ops.Concat, ops.Pad, *PICKING))
