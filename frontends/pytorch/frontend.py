"""PyTorch as a frontend."""

from __future__ import annotations

import sys
from collections.abc import Collection
from pathlib import Path

from irc.frontends.base import Frontend, define_frontend
from irc.frontends.candidate import Candidate
from irc.frontends.options import LoadOptions
from irc.frontends.oracle import Oracle
from irc.frontends.outline import Outline
from irc.frontends.pytorch.lowering import supported_ops
from irc.frontends.pytorch.model import load
from irc.frontends.pytorch.outline import outline
from irc.frontends.pytorch.sniffing import sniff
from irc.ir import Module, OptionError


@define_frontend("pytorch")
class PyTorch(Frontend):
    oracle = Oracle("PyTorch", "irc.frontends.pytorch.oracle:run", extra="torch")
    sample_shape = (1, 3, 224, 224)

    def sniff(self, candidate: Candidate) -> bool:
        return sniff(candidate)

    def load(self, path: Path, options: LoadOptions) -> Module:
        return load(path, options)

    def save(self, model: object, folder: Path) -> Path | None:
        torch = sys.modules.get("torch")  # whoever holds one of its objects has imported it
        if torch and isinstance(model, torch.nn.Module):
            raise OptionError("irc reads an exported program; pass `torch.export.export(model.eval(), example_inputs)`")
        if not torch or not isinstance(model, torch.export.ExportedProgram):
            return None
        torch.export.save(model, folder / "model.pt2")
        return folder / "model.pt2"

    def outline(self, path: Path, options: LoadOptions) -> Outline:
        return outline(path, options)

    def supported_ops(self) -> Collection[str]:
        return supported_ops()
