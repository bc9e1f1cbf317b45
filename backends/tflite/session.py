"""LiteRT, through the file's signature."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ai_edge_litert.interpreter import Interpreter

from irc.backends.runtime import Session
from irc.ir import DType, Module, TensorType


class LiteSession(Session):
    def run(self, feeds: Mapping[str, Any], outputs: Sequence[str]) -> Mapping[str, Any]:
        return dict(Interpreter(str(self.path)).get_signature_runner()(**feeds))

    def signature(self) -> Module:
        details = Interpreter(str(self.path)).get_signature_runner().get_input_details()
        module = Module()
        for name, detail in details.items():
            module.add_input(name, TensorType(DType.of(detail["dtype"]), ()))
        return module
