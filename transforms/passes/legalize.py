"""The legaliser, which every backend shares."""

from __future__ import annotations

from collections.abc import Callable

import attrs

from irc.ir import Module, Node, Op
from irc.transforms.base import Analyses, Numerics, Pass, define_pass
from irc.transforms.decompositions.registry import DECOMPOSITIONS
from irc.transforms.rewrite import Rule, apply_rules


def _refuse_all(node: Node[Op]) -> str:
    return ""


@define_pass("legalize")
class Legalize(Pass):
    """Writes the nodes that a target refuses in simpler ops, as far as decompositions go.

    Without a target it decomposes all that it can, or only the op named `only`.
    """

    numerics = Numerics.REASSOCIATING
    automatic = False
    group = "lower"
    establishes = ("legal",)
    preserves = ("pruned",)
    after = ("layout", "simplify")  # which would recognise what it decomposes, and undo it

    only: str = ""
    refusal: Callable[[Node[Op]], str | None] = attrs.field(default=_refuse_all, repr=False)
    """Why the target cannot express a node; None if it can."""
    extra_rules: tuple[Rule, ...] = attrs.field(default=(), repr=False)
    """The target's own decompositions, which are tried first."""

    def run(self, module: Module, analyses: Analyses) -> bool:
        return apply_rules(module, (*self.extra_rules, *DECOMPOSITIONS), where=self._is_refused)

    def _is_refused(self, node: Node[Op]) -> bool:
        return self.only in ("", node.op.name) and self.refusal(node) is not None
