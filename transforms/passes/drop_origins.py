"""Removal of the marks that let a source op be written back."""

from __future__ import annotations

from irc.ir import Module
from irc.ir.origins import drop_origins
from irc.transforms.base import Analyses, Pass, define_pass


@define_pass("drop-origins")
class DropOrigins(Pass):
    """Leaves only the lowering of each source op that has an `origin`, so that passes can work across its edges."""

    automatic = False
    preserves = ("pruned",)

    def run(self, module: Module, analyses: Analyses) -> bool:
        return drop_origins(module)
