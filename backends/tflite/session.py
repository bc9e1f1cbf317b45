"""LiteRT, through the file's signature if it has one."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ai_edge_litert.interpreter import Interpreter

from irc.backends.runtime import Session
from irc.ir import DType, Module, TensorType


class LiteSession(Session):
    def run(self, feeds: Mapping[str, Any], outputs: Sequence[str]) -> Mapping[str, Any]:
        interpreter = Interpreter(str(self.path))
        if runner := _runner(interpreter):
            return dict(runner(**feeds))
        inputs = {detail["index"]: feeds[detail["name"]] for detail in interpreter.get_input_details()}
        for index, array in inputs.items():
            interpreter.resize_tensor_input(index, array.shape)
        interpreter.allocate_tensors()
        for index, array in inputs.items():
            interpreter.set_tensor(index, array)
        interpreter.invoke()
        return {detail["name"]: interpreter.get_tensor(detail["index"]) for detail in interpreter.get_output_details()}

    def signature(self) -> Module:
        interpreter = Interpreter(str(self.path))
        runner = _runner(interpreter)
        details = runner.get_input_details() if runner else {x["name"]: x for x in interpreter.get_input_details()}
        module = Module()
        for name, detail in details.items():
            module.add_input(name, TensorType(DType.of(detail["dtype"]), ()))
        return module


def _runner(interpreter: Any) -> Any:
    """That of `serving_default`, or else of the first signature, if there is any."""
    keys = sorted(interpreter.get_signature_list(), key=lambda key: key != "serving_default")
    return interpreter.get_signature_runner(keys[0]) if keys else None
