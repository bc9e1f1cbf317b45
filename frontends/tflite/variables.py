"""A model's variables: their names, and their values before the first run."""

from __future__ import annotations

import contextlib

import numpy as np

from irc.frontends.lowering import Unsupported, static_array
from irc.frontends.tflite.model import Model
from irc.frontends.tflite.ports import Ports
from irc.frontends.tflite.subgraphs import Program, Variable
from irc.frontends.tflite.tensors import reset_array
from irc.ir import Array, Module, Value, ops
from irc.ir.state import NEXT
from irc.runtime.folding import FoldingBuilder
from irc.runtime.interpreter import evaluate


def find_variables(model: Model, ports: Ports) -> dict[str, tuple[Variable, Array]]:
    """By name, each variable with its value before the first run."""
    program = Program(FoldingBuilder(Module()), model)
    for operator in ports.signature.subgraph.operators:
        if operator.op == "CALL_ONCE":
            program.run(model.callees(operator)[0].operators, {})
    found: dict[Variable, Array] = {}
    for variable, value in program.state.items():
        with contextlib.suppress(Unsupported):  # reading it is then refused
            found[variable] = _computed(value)
    for subgraph in model.subgraphs:
        found |= {tensor: reset_array(tensor) for tensor in subgraph.tensors if tensor.is_variable and tensor.dtype}

    named: dict[str, tuple[Variable, Array]] = {}
    taken = {*ports.signature.inputs, *ports.signature.outputs}
    for variable, array in found.items():
        name = variable.name or "variable"
        while name in named or name in taken or name + NEXT in taken:
            name = f"{name}_{len(named)}"
        named[name] = variable, array
    return named


def _computed(value: Value) -> Array:
    """The elements of a constant, or of its `quantize`, `dequantize` or `cast`, which may be left unfolded."""
    node = value.node
    if node is None or not isinstance(node.op, ops.Quantize | ops.Dequantize | ops.Cast):
        return static_array(value, "a first value")
    with np.errstate(all="ignore"):
        return np.asarray(evaluate(node.op, [static_array(x, "a first value") for x in node.operands])[0])
