"""Constant folding."""

from __future__ import annotations

import math

from irc.ir import Builder, Module, Node, Op, Trait, ops
from irc.ir.constant import compact
from irc.runtime.folding import DEFAULT_BUDGET, fold
from irc.transforms.base import Analyses, Pass, define_pass
from irc.transforms.edit import replace_node

# Targets insist on constant convolution weights, so only the likes of a tied embedding are rearranged at run time.
_REARRANGING_BUDGET = 2**22


@define_pass("fold-constants")
class FoldConstants(Pass):
    """Computes the nodes whose results do not depend on the inputs, shape arithmetic included.

    A node stays if its results would outgrow its share of its operands by more than `budget` bytes.
    Dequantised weights stay unless `dequantize` is set.
    """

    group = "simplify"
    after = ("infer-types",)
    preserves = ("pruned",)

    budget: int = DEFAULT_BUDGET
    dequantize: bool = False

    def run(self, module: Module, analyses: Analyses) -> bool:
        b, changed = Builder(module), False
        for node in module.walk():
            if isinstance(node.op, ops.Constant) or (Trait.KEEP_UNFOLDED in node.op.traits and not self.dequantize):
                continue
            if not _copies_shared_weights(node, self.budget) and (arrays := fold(node, self.budget)) is not None:
                with b.before(node), b.from_source(*node.sources):
                    constants = [b.const(array, old.dtype) for array, old in zip(arrays, node.results, strict=True)]
                replace_node(node, constants)
                changed = True
        return changed


def _copies_shared_weights(node: Node[Op], budget: int) -> bool:
    """Whether the results would be stored beside operands that other nodes still need."""
    if not node.operands or node.operands[0].const is None:
        return False
    if isinstance(node.op, ops.Transpose | ops.Reshaping):
        budget = max(budget, _REARRANGING_BUDGET)
    share = sum(compact(x.const).nbytes / len(x.uses) for x in node.operands if x.const is not None)
    return sum(math.prod(y.static_shape or ()) * y.dtype.numpy.itemsize for y in node.results) > share + budget
