"""Constant folding."""

from __future__ import annotations

from irc.ir import Builder, Module, Trait
from irc.runtime.folding import DEFAULT_BUDGET, fold
from irc.transforms.base import Analyses, Pass, define_pass
from irc.transforms.edit import replace_node


@define_pass("fold-constants")
class FoldConstants(Pass):
    """Computes the nodes whose results do not depend on the inputs, shape arithmetic included.

    A node stays if its results would outgrow its operands by more than `budget` bytes.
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
            if Trait.KEEP_UNFOLDED in node.op.traits and not self.dequantize:
                continue
            if (arrays := fold(node, self.budget)) is not None:
                with b.before(node), b.from_source(*node.sources):
                    constants = [b.const(array, old.dtype) for array, old in zip(arrays, node.results, strict=True)]
                replace_node(node, constants)
                changed = True
        return changed
