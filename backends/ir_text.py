"""The `ir` target: irc's own text form."""

from __future__ import annotations

from pathlib import Path

from irc.backends.base import Backend, define_backend
from irc.ir import Module, write
from irc.transforms.pipeline import Step


@define_backend("ir")
class IrText(Backend):
    """The module as text, with its large constants in a file beside it."""

    suffix = ".ir"

    def finishing(self) -> list[Step]:
        return []

    def write(self, module: Module, path: Path) -> None:
        write(module, path)
