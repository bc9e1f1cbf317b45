"""Common subexpression elimination."""

from __future__ import annotations

from collections.abc import Hashable

from irc.ir import Block, Module, Node, Op, Trait
from irc.transforms.base import Analyses, Pass, define_pass
from irc.transforms.edit import replace_node


@define_pass("cse")
class Cse(Pass):
    """Merges nodes that apply equal ops to the same operands, and constants with equal bits."""

    group = "simplify"
    after = ("fold-constants",)
    preserves = ("pruned", "layout", "legal", "compressed")

    def run(self, module: Module, analyses: Analyses) -> bool:
        return _merge(module.body, {})


def _merge(block: Block, seen: dict[Hashable, Node[Op]]) -> bool:
    changed, outer = False, len(seen)
    for node in block:
        for region in node.regions:
            changed |= _merge(region, seen)
        if node.regions or Trait.EFFECT in node.op.traits or node.is_dead:
            continue
        operands = frozenset(node.operands) if Trait.COMMUTATIVE in node.op.traits else tuple(node.operands)
        first = seen.setdefault((node.op.key(), operands), node)
        if first is not node:
            replace_node(node, first.results)
            changed = True
    while len(seen) > outer:  # what a region computes is not visible after it
        seen.popitem()
    return changed
