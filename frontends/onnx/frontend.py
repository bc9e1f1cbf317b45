"""ONNX as a frontend."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from irc.frontends.base import Frontend, define_frontend
from irc.frontends.candidate import Candidate
from irc.frontends.onnx.lowering import LOWERINGS
from irc.frontends.onnx.model import load
from irc.frontends.onnx.outline import outline
from irc.frontends.options import LoadOptions
from irc.frontends.oracle import Oracle
from irc.frontends.outline import Outline
from irc.ir import Module


@define_frontend("onnx")
class Onnx(Frontend):
    oracle = Oracle("ONNX Runtime", "irc.frontends.onnx.oracle:run", extra="verify")
    sample_shape = (1, 3, 224, 224)

    def sniff(self, candidate: Candidate) -> bool:
        """An `ir_version` and a graph."""
        return isinstance(candidate.fields.get(1), int) and 7 in candidate.fields

    def load(self, path: Path, options: LoadOptions) -> Module:
        return load(path, options)

    def outline(self, path: Path, options: LoadOptions) -> Outline:
        return outline(path, options)

    def supported_ops(self) -> set[str]:
        from onnx import defs  # noqa: PLC0415  (takes a second to import)

        schemas: list[Any] = [schema for schema in defs.get_all_schemas() if not schema.domain]
        # An op that ONNX defines as a function of others is expanded.
        expanded = (schema.name for schema in schemas if schema.has_function or schema.has_context_dependent_function)
        return {*LOWERINGS, *expanded}
