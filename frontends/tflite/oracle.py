"""LiteRT, on a copy of the file whose signature leads from the feeds to the probes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from irc.formats import tflite
from irc.frontends.oracle import Feeds, Probe, Source
from irc.frontends.tflite.model import Model, Subgraph, Tensor, read_model
from irc.frontends.tflite.ports import find_ports, needed_operators
from irc.frontends.tflite.subgraphs import Resource, Variable
from irc.frontends.tflite.tensors import dtype_of
from irc.frontends.tflite.variables import find_variables
from irc.ir import Array, DType
from irc.ir.state import NEXT

_KEY = "verify"
_ONLY_ON_XNNPACK = "Convolution2DTransposeBias"


def run(source: Source, feeds: Feeds, probes: Sequence[Probe]) -> dict[Probe, Any]:
    model = read_model(source.path)
    ports = find_ports(model, source.options.signature)
    variables, subgraph = find_variables(model, ports), ports.signature.subgraph
    given: dict[Variable, Array] = {}
    for name in (*feeds, *source.options.freeze):
        if name in variables:
            variable, first = variables[name]
            given[variable] = feeds[name] if name in feeds else source.frozen(name, first.dtype, first.shape)
        elif tensor := ports.as_input(name):
            shape = source.options.input_shapes.get(name, tensor.signature)
            given[tensor] = feeds[name] if name in feeds else source.frozen(name, dtype_of(tensor).numpy, shape)
    states = {name + NEXT: variable for name, (variable, _) in variables.items()}
    wanted = {probe: item for probe in probes if (item := ports.as_output(probe.tensor) or states.get(probe.tensor))}

    for variable, first in variables.values():
        if isinstance(variable, Resource) and variable in wanted.values():
            given.setdefault(variable, first)

    copy = _Copy(source.path, model, subgraph)
    wanted = {probe: item for probe, item in wanted.items() if copy.can_reach(item)}
    results = copy.run({item: data for item, data in given.items() if copy.can_reach(item)}, set(wanted.values()))
    return {probe: results[item] for probe, item in wanted.items()}


class _Copy:
    """The file in LiteRT's own classes, to be edited."""

    def __init__(self, path: Path, model: Model, subgraph: Subgraph) -> None:
        content = path.read_bytes()
        self.model, self.subgraph, self.index = model, subgraph, model.subgraphs.index(subgraph)
        self.file = schema.ModelT.InitFromPackedBuf(content)
        self.graph = self.file.subgraphs[self.index]
        self.numbers: dict[Variable, int] = {tensor: number for number, tensor in enumerate(subgraph.tensors)}
        for buffer in self.file.buffers or ():
            if buffer.offset > 1:
                buffer.data, buffer.offset = np.frombuffer(content, np.uint8, buffer.size, buffer.offset), 0

    def can_reach(self, item: Variable) -> bool:
        return isinstance(item, Resource) or (item in self.numbers and item.dtype is not None)

    def run(self, given: Mapping[Variable, Array], wanted: set[Variable]) -> dict[Variable, Array]:
        tensors = [item for item in wanted if isinstance(item, Tensor) and not item.is_variable]
        cuts = [item for item in given if isinstance(item, Tensor)]
        needed, _ = needed_operators(self.model, self.subgraph, tensors, set(cuts), len(tensors) < len(wanted))
        theirs = dict(zip(self.subgraph.operators, self.graph.operators or (), strict=True))
        for operator in needed:
            # One output of an operator may be fed while another is needed.
            outputs = [self._duplicate(item) if item in given else self.numbers[item] for item in operator.outputs]
            theirs[operator].outputs = outputs

        self.graph.operators = [theirs[operator] for operator in self.subgraph.operators if operator.op == "CALL_ONCE"]
        inputs = {item: self._feed(item, np.asarray(data)) for item, data in given.items()}
        self.graph.operators += [theirs[operator] for operator in needed if operator.op != "CALL_ONCE"]
        results = {item: self._fetch(item) for item in wanted}
        self.graph.inputs, self.graph.outputs = list(inputs.values()), list(results.values())
        maps = ([schema.TensorMapT(str(n), n) for n in side] for side in (self.graph.inputs, self.graph.outputs))
        self.file.signatureDefs = [schema.SignatureDefT(*maps, _KEY, self.index)]

        needs_delegate = any(operator.op == _ONLY_ON_XNNPACK for operator in needed)
        kernels = OpResolverType.AUTO if needs_delegate else OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
        builder = flatbuffers.Builder()
        builder.Finish(self.file.Pack(builder), tflite.IDENTIFIER)
        interpreter = Interpreter(model_content=bytes(builder.Output()), experimental_op_resolver_type=kernels)
        arrays = {str(number): np.array(given[item]) for item, number in inputs.items()}
        found = interpreter.get_signature_runner(_KEY)(**arrays)
        return {item: found[str(number)] for item, number in results.items()}

    def _add_tensor(self, type_: int, shape: Sequence[int] = ()) -> int:
        self.graph.tensors.append(schema.TensorT(list(shape), type_))
        return len(self.graph.tensors) - 1

    def _duplicate(self, tensor: Tensor) -> int:
        self.graph.tensors.append(self.graph.tensors[self.numbers[tensor]])
        return len(self.graph.tensors) - 1

    def _add_operator(self, name: str, inputs: list[int], outputs: list[int], *options: Any) -> None:
        code = tflite.OPERATORS[name]
        legacy_code = min(code, schema.BuiltinOperator.PLACEHOLDER_FOR_GREATER_OP_CODES)
        self.file.operatorCodes.append(schema.OperatorCodeT(legacy_code, builtinCode=code))
        self.graph.operators.append(schema.OperatorT(len(self.file.operatorCodes) - 1, inputs, outputs, *options))

    def _handle(self, resource: Resource) -> int:
        handle, options = self._add_tensor(schema.TensorType.RESOURCE), schema.VarHandleOptionsT(*resource)
        self._add_operator("VAR_HANDLE", [], [handle], schema.BuiltinOptions.VarHandleOptions, options)
        return handle

    def _feed(self, item: Variable, data: Array) -> int:
        """The number of the tensor that takes the data."""
        if isinstance(item, Tensor):
            tensor = self.graph.tensors[self.numbers[item]]
            tensor.buffer, tensor.shapeSignature = 0, None
            return self.numbers[item]
        self.numbers[item] = self._add_tensor(tflite.TENSOR_TYPES[DType.of(data.dtype)], data.shape)
        self._add_operator("ASSIGN_VARIABLE", [self._handle(item), self.numbers[item]], [])
        return self.numbers[item]

    def _fetch(self, item: Variable) -> int:
        """The number of the tensor that holds the item's last value. A variable that is fetched was also fed."""
        if isinstance(item, Tensor):
            return self.numbers[item]
        fed = self.graph.tensors[self.numbers[item]]
        value = self._add_tensor(fed.type, fed.shape)
        self._add_operator("READ_VARIABLE", [self._handle(item)], [value])
        return value
