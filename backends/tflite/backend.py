"""What TFLite can express, and how a module gets there."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import irc.backends.tflite.ops  # noqa: F401  (registers the emitters)
from irc.backends.base import Backend, Written, define_backend, feeds_text
from irc.backends.defaults import save_defaults
from irc.backends.runtime import Runtime
from irc.backends.tflite import blocks, integer
from irc.backends.tflite.model import EMITTERS
from irc.backends.tflite.rules import RULES
from irc.backends.weights import Weights
from irc.formats import flatbuffer, tflite
from irc.ir import Gap, Module, Node, Op, TensorType, Type
from irc.transforms import Pass
from irc.transforms.passes.complete_groups import CompleteGroups
from irc.transforms.passes.sink_transposes import SinkTransposes


def _unstorable(type_: Type) -> str | None:
    if not isinstance(type_, TensorType):
        return "TFLite has no sequences"
    if type_.dtype.numpy.kind == "c":
        return "TFLite has too few complex kernels"  # so that all complex values are split into pairs of floats
    return None if type_.dtype in tflite.TENSOR_TYPES else f"TFLite has no {type_.dtype} tensors"


@define_backend("tflite")
class TfLite(Backend):
    """A TFLite file with one signature."""

    suffix = ".tflite"
    mark = b"\x03\0\0\0irc\0"  # the description
    states_port_scales = True
    layout = "channels_last"
    runtime = Runtime(
        "LiteRT",
        "irc.backends.tflite.session:LiteSession",
        extra="verify",
        tells_shapes=False,
        has_integer_kernels=True,
    )
    fuses_activations = True
    int4 = "portable"
    holds_defaults = False
    max_bytes = flatbuffer.MAX_BYTES
    max_axis = 2**31 - 1
    decompositions = RULES

    def refusal(self, node: Node[Op]) -> str | None:
        if Weights.made_by(node) or blocks.is_absorbed(node):
            return None
        variables = [value for value in (*node.operands, *node.results) if value.const is None]
        if reason := next(filter(None, (_unstorable(value.type) for value in variables)), None):
            return reason
        reason = EMITTERS.refusal(node)
        return None if reason is None or integer.is_covered(node) else reason

    def has_integer_form(self, node: Node[Op]) -> bool:
        return integer.has_integer_form(node)

    def float_nodes(self, module: Module) -> Mapping[Node[Op], str]:
        return integer.float_nodes(module)

    def lowering(self) -> list[Pass]:
        return [CompleteGroups()]

    def preparation(self) -> list[Pass]:
        return [*super().preparation(), SinkTransposes()]

    def gaps(self, module: Module) -> list[Gap]:
        ports = {"input": module.inputs, "output": module.outputs}
        return super().gaps(module) + [
            Gap(kind, name, reason)
            for kind, values in ports.items()
            for name, value in values.items()
            if (reason := _unstorable(value.type))
        ]

    def written_ops(self) -> Collection[type[Op]]:
        return list(EMITTERS)

    def usage(self, out: Path, inputs: Sequence[str], outputs: Sequence[str]) -> str:
        return f"ai_edge_litert.interpreter.Interpreter({str(out)!r}).get_signature_runner()(**{feeds_text(inputs)})"

    def recognizes(self, path: Path) -> bool:
        if not os.path.isfile(path):
            return False
        with path.open("rb") as file:
            return file.read(8)[4:] == tflite.IDENTIFIER

    def write(self, module: Module, path: Path) -> Written:
        flatbuffer.write(integer.model_for(module).table(module), path, tflite.IDENTIFIER)
        return save_defaults(self, module, path, Written())
