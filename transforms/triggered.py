"""Passes that most models do not need."""

from __future__ import annotations

from typing import ClassVar

from irc.ir import Module, Op
from irc.transforms.base import Analyses
from irc.transforms.rewrite import RewritePass, nodes_by_op


class TriggeredPass(RewritePass):
    """A pass whose rules start at common ops but need a rarer one, so that it can skip a module without any."""

    __slots__ = ()
    triggers: ClassVar[tuple[type[Op], ...]]

    def run(self, module: Module, analyses: Analyses) -> bool:
        kinds = [group[0][1].op for group in analyses.get(nodes_by_op).values()]
        needed = any(isinstance(op, self.triggers) for op in kinds) or bool(self.plugins())
        return needed and super().run(module, analyses)
