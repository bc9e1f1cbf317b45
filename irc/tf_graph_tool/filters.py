"""Dilation written into the filters, for runtimes that have neither dilations nor SpaceToBatchND."""

from __future__ import annotations

import attrs
import numpy as np

from irc.ir import Builder, Module, Node, Value, ops
from irc.transforms import Pass, Rule
from irc.transforms.base import Analyses
from irc.transforms.rewrite import apply_rules


@attrs.frozen
class SpreadFilters(Pass):
    """Turns each dilated convolution with constant weights into a plain one."""

    name = "spread-filters"
    automatic = False
    preserves = ("pruned",)

    def run(self, module: Module, analyses: Analyses) -> bool:
        return apply_rules(module, [Rule((ops.Conv,), _spread)])


def _spread(node: Node[ops.Conv], b: Builder) -> Value | None:
    """conv(x, w, dilations=d) = conv(x, w with d - 1 zeros between its taps)"""
    op, (x, weights, *bias) = node.op, node.operands
    if max(op.dilations) == 1 or weights.const is None:
        return None
    steps = (*op.dilations, 1, 1) if op.layout == "channels_last" else (1, 1, *op.dilations)
    shape = [(size - 1) * step + 1 for size, step in zip(weights.const.shape, steps, strict=True)]
    spread = np.zeros(shape, weights.const.dtype)
    spread[tuple(slice(None, None, step) for step in steps)] = weights.const
    return b.emit(op.replace(dilations=(1,) * len(op.dilations)), x, b.const(spread, weights.dtype), *bias)
