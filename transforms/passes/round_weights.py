"""Rounding of weights, so that a file compresses well."""

from __future__ import annotations

import numpy as np

from irc.ir import Builder, DType, Module, OptionError, ops
from irc.ir.constant import compact
from irc.transforms.base import Analyses, Numerics, Pass, define_pass
from irc.transforms.edit import replace_node


@define_pass("round-weights")
class RoundWeights(Pass):
    """Cuts the range of each float32 constant into `steps` equal parts, and moves its elements to their middles.

    The file keeps its size, but zips far smaller. Constants below `min_elements` stay, as do those not all finite.
    """

    numerics = Numerics.LOSSY
    automatic = False
    preserves = ("pruned",)

    steps: int = 256
    min_elements: int = 16

    def run(self, module: Module, analyses: Analyses) -> bool:
        if not 1 <= self.steps < 2**31:
            raise OptionError(f"round-weights needs from 1 to {2**31 - 1} steps, not {self.steps}")
        b, changed = Builder(module), False
        for node in list(module.walk()):
            if not isinstance(node.op, ops.Constant) or node.op.dtype != DType.FLOAT32:
                continue
            weights = compact(node.op.value).astype(np.float64)
            if node.op.value.size < max(self.min_elements, 1) or not np.isfinite(weights).all() or not np.ptp(weights):
                continue
            low, width = weights.min(), np.ptp(weights) / self.steps
            parts = np.minimum((weights - low) // width, self.steps - 1)
            middles = (low + (parts + 0.5) * width).astype(np.float32)
            with b.before(node), b.from_source(*node.sources):
                rounded = b.const(np.broadcast_to(middles, node.op.value.shape))
            replace_node(node, [rounded])
            changed = True
        return changed
