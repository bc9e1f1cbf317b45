"""What MNN can express, and how a module gets there."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import numpy as np

import irc.backends.mnn.ops  # noqa: F401  (registers the emitters)
from irc.backends.base import Backend, Written, define_backend
from irc.backends.defaults import save_defaults
from irc.backends.float_nodes import float_nodes
from irc.backends.mnn import doubles
from irc.backends.mnn.integer_layers import has_integer_form
from irc.backends.mnn.narrowing import NarrowIntegers
from irc.backends.mnn.net import EMITTERS, net_table
from irc.backends.mnn.quantization import PlaceInt8
from irc.backends.mnn.rules import RULES
from irc.backends.mnn.tensors import held_as, overflows, unstorable
from irc.backends.runtime import Runtime
from irc.backends.weights import Weights
from irc.formats import flatbuffer
from irc.ir import Array, DType, Gap, Module, Node, Op, Value, ops
from irc.transforms import Pass
from irc.transforms.passes.move_quantized import MOVES
from irc.transforms.passes.sink_transposes import SinkTransposes
from irc.transforms.pipeline import Step


def _unfit_input(x: Value, default: Array | None) -> str | None:
    if x.dtype == DType.FLOAT64 and not doubles.is_rounded_at_once(x):
        return doubles.REASON
    if default is not None and x.dtype == DType.INT64 and (default != default.astype(np.int32)).any():
        return "its default exceeds MNN's 32 bits"
    return unstorable(x.type)


@define_backend("mnn")
class Mnn(Backend):
    """An MNN file whose inputs and outputs are plain float32 or int32 tensors."""

    suffix = ".mnn"
    mark = b"\x03\0\0\0irc\0"  # the bizCode
    layout = "channels_first"
    runtime = Runtime(
        "MNN", "irc.backends.mnn.session:MnnSession", "verify", tells_shapes=False, least_rtol=2e-3, keeps_dtypes=False
    )
    fuses_activations = True
    holds_defaults = False
    max_bytes = flatbuffer.MAX_BYTES
    max_axis = 2**31 - 1
    decompositions = RULES

    def refusal(self, node: Node[Op]) -> str | None:
        if doubles.needs_float64(node):
            return doubles.REASON
        if weights := Weights.made_by(node):
            return "a number exceeds MNN's 32 bits" if overflows(weights.stored) else unstorable(node.result.type)
        if isinstance(node.op, ops.Random):
            return "MNN would draw the same numbers on every run; --freeze a dropout's rate to remove it"
        reasons = (unstorable(value.type) for value in (*node.operands, *node.results))
        return next(filter(None, reasons), None) or EMITTERS.refusal(node)

    def has_integer_form(self, node: Node[Op]) -> bool:
        return isinstance(node.op, MOVES) or has_integer_form(node)

    def float_nodes(self, module: Module) -> Mapping[Node[Op], str]:
        return float_nodes(module, self.has_integer_form)

    def preparation(self) -> list[Pass]:
        return [*super().preparation(), SinkTransposes()]

    def finishing(self) -> list[Step]:
        return [NarrowIntegers(), *super().finishing(), PlaceInt8()]

    def gaps(self, module: Module) -> list[Gap]:
        reasons = {name: _unfit_input(x, module.defaults.get(name)) for name, x in module.inputs.items()}
        inputs = [Gap("input", name, reason) for name, reason in reasons.items() if reason]
        empty = [name for name, value in module.outputs.items() if 0 in (value.type.shape or ())]
        outputs = [Gap("output", name, "MNN cannot hand over a tensor with no elements") for name in empty]
        return super().gaps(module) + inputs + outputs

    def stored_bytes(self, node: Node[ops.Constant]) -> int:
        """Repeats are written out, and only compressed weights take less than four bytes each."""
        readers = [Weights.made_by(user) for user in node.result.users]
        is_compressed = any(weights and weights.is_compressed for weights in readers)
        return node.op.value.nbytes if is_compressed else 4 * node.op.value.size

    def written_ops(self) -> Collection[type[Op]]:
        return list(EMITTERS)

    def usage(self, out: Path, inputs: Sequence[str], outputs: Sequence[str]) -> str:
        return f"MNN.nn.load_module_from_file({str(out)!r}, {list(inputs)}, {list(outputs)}).forward([...])"

    def recognizes(self, path: Path) -> bool:
        return path.suffix.lower() == self.suffix and os.path.isfile(path)  # the format has no signature

    def write(self, module: Module, path: Path) -> Written:
        # A tensor has one name, so an output cannot share that of an input.
        taken, renamed = {*module.input_names, *module.output_names}, {}
        for name in filter(module.inputs.__contains__, module.output_names):
            renamed[name] = name
            while renamed[name] in taken:
                renamed[name] += "_out"
            taken.add(renamed[name])
        flatbuffer.write(net_table(module, [renamed.get(name, name) for name in module.output_names]), path)
        ports = (*module.body.arguments, *module.body.results)
        written = Written(output_names=renamed, dtypes={port.dtype: held_as(port.dtype) for port in ports})
        return save_defaults(self, module, path, written)
