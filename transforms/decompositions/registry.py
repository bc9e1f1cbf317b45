"""The table of decompositions."""

from __future__ import annotations

from collections.abc import Callable

from irc.ir import Op
from irc.transforms.rewrite import Rule, RuleFunctionT

DECOMPOSITIONS: list[Rule] = []


def decomposition(*roots: type[Op]) -> Callable[[RuleFunctionT], RuleFunctionT]:
    """Register a rule that the legaliser offers the nodes which a target refuses.

    It must give strictly simpler ops, so that decomposing ends, and may decline.
    """

    def add(function: RuleFunctionT) -> RuleFunctionT:
        DECOMPOSITIONS.append(Rule(roots, function))
        return function

    return add
