"""Turns a legal module into a GraphDef: the signature, the names and the function library."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import attrs

from irc.backends.base import Written
from irc.backends.graphdef.graph import Call, Graph, Kind, Tensor, TypeAttribute, stored_dtype
from irc.backends.names import UniqueNames
from irc.formats.tensorflow import DTYPE_CODES, GraphDef, encode_attribute, encode_shape, encode_tensor
from irc.formats.tensorflow.schema import TYPE_NAMES
from irc.ir import DType, Module, OptionError, ops
from irc.ir.constant import compact

_PRODUCER = 1205  # TensorFlow 2.10
# A GraphDef has no field for its writer's name, so this rules out a version of TensorFlow that will never be.
_VERSIONS = {"producer": _PRODUCER, "bad_consumers": [int.from_bytes(b"irc")]}
MARK = GraphDef(versions=_VERSIONS).SerializeToString()
LARGEST_FILE = 2**31 - 1
_PORT = re.compile(r"(.+):([1-9]\d?)")


def save(module: Module, path: Path) -> Written:
    graph, names = Graph(), _Names()
    input_names, output_names = _port_names(module, names)
    for name, value in module.inputs.items():
        default = [graph.const(module.defaults[name], value.dtype)] if name in module.defaults else []
        op = "PlaceholderWithDefault" if default else "Placeholder"
        graph.tensors[value] = graph.add(op, *default, dtype=stored_dtype(value.dtype), shape=encode_shape(value.shape))
        names.calls[graph.calls[-1]] = input_names[name]
    _name_outputs(graph, dict(zip(output_names.values(), graph.emit_block(module.body), strict=True)), names)

    proto = GraphDef(versions=_VERSIONS)
    _Serializer(proto.library).write_nodes(proto.node, graph, names)
    path.write_bytes(proto.SerializeToString(deterministic=True))
    ports = (*module.body.arguments, *module.body.results)
    return Written(input_names, output_names, {value.dtype: stored_dtype(value.dtype) for value in ports})


@attrs.define
class _Names(UniqueNames):
    """The node names of one graph or function."""

    calls: dict[Call, str] = attrs.Factory(dict)

    def fresh(self, stem: str) -> str:
        return super().fresh(_allowed(stem))


def _allowed(name: str) -> str:
    return re.sub(r"^(?![A-Za-z0-9.])", "n", re.sub(r"[^A-Za-z0-9_./-]", "_", name))


def _port_names(module: Module, names: _Names) -> tuple[dict[str, str], dict[str, str]]:
    """Names that TensorFlow allows are kept, and so is the `:N` of an output. Others come as close as they can."""
    inputs = module.inputs
    clashes = {name for name, value in module.outputs.items() if inputs.get(name, value) is not value}
    nodes = {
        name: port[1] if (port := _PORT.fullmatch(name)) and port[1] not in inputs else name
        for name in module.output_names
    }
    kept = {name for name, node in nodes.items() if node == _allowed(node) and name not in clashes}
    names.taken.update((name for name in inputs if name == _allowed(name)), (nodes[name] for name in kept))
    written = {name: name if name == _allowed(name) else names.fresh(name) for name in inputs}
    passed = {name: written[name] for name in nodes if name in inputs and name not in clashes}
    return written, {name: passed.get(name) or (name if name in kept else names.fresh(name)) for name in nodes}


def _name_outputs(graph: Graph, outputs: dict[str, Tensor], names: _Names) -> None:
    """A node takes the name of the output that it computes, where it can. Otherwise an identity does."""
    ports: dict[str, dict[int, Tensor]] = {}
    for name, tensor in outputs.items():
        node, _, port = name.partition(":")
        ports.setdefault(node, {})[int(port or 0)] = tensor
    for node, tensors in ports.items():
        first = next(iter(tensors.values()))
        is_own = all(tensor.call is first.call and tensor.port == port for port, tensor in tensors.items())
        if not (is_own and first.call and names.calls.setdefault(first.call, node) == node):
            inputs = [tensors.get(port, first) for port in range(max(tensors) + 1)]
            kinds = [tensor.kind for tensor in inputs]
            if len(inputs) == 1:
                graph.add("Identity", first)
            else:
                graph.add_with_lists(Call("IdentityN", inputs, {"T": list(map(TypeAttribute, kinds))}), kinds)
            names.calls[graph.calls[-1]] = node


def _code(kind: Kind) -> int:
    return DTYPE_CODES[kind] if isinstance(kind, DType) else TYPE_NAMES.index(kind.upper())


def _needed(graph: Graph, roots: Iterable[Call | None]) -> list[Call]:
    """Emitters leave nodes behind where they look through an operand."""
    read = set(roots)
    for call in reversed(graph.calls):
        if call in read:
            read.update((tensor.call for tensor in call.inputs), call.after)
    return [call for call in graph.calls if call in read]


@attrs.define
class _Serializer:
    library: Any
    weight_bytes: int = 0

    def write_nodes(self, nodes: Any, graph: Graph, names: _Names, is_function: bool = False) -> list[str]:
        """Returns how the graph's results are spelled."""
        arguments = {tensor: names.fresh(f"arg{index}") for index, tensor in enumerate(graph.arguments)}

        def spell(tensor: Tensor) -> str:
            if tensor.call is None:
                return arguments[tensor]
            node = names.calls[tensor.call]
            return f"{node}:{tensor.label}" if is_function else f"{node}:{tensor.port}" if tensor.port else node

        for call in _needed(graph, [*names.calls, *(tensor.call for tensor in graph.results)]):
            name = names.calls.get(call) or names.calls.setdefault(call, names.fresh(call.hint or call.op))
            inputs = [*map(spell, call.inputs), *(f"^{names.calls[earlier]}" for earlier in call.after)]
            node = nodes.add(name=name, op=call.op, input=inputs)
            for key, value in call.attributes.items():
                self.write_attribute(node.attr[key], value)
        return [spell(tensor) for tensor in graph.results]

    def write_attribute(self, proto: Any, value: Any) -> None:
        match value:
            case Graph():
                proto.func.name = self.write_function(value)
            case TypeAttribute():
                proto.type = _code(value.kind)
            case [TypeAttribute(), *_]:
                proto.list.type.extend(_code(item.kind) for item in value)
            case ops.Constant():
                self.weight_bytes += _stored_bytes(value)
                if self.weight_bytes > LARGEST_FILE:
                    raise OptionError("a GraphDef holds at most 2 GB; try --compress, or --target onnx")
                proto.tensor.CopyFrom(encode_tensor(value.value, value.dtype))
            case bytes():
                proto.tensor.dtype, proto.tensor.string_val[:] = _code("string"), [value]
            case _:
                proto.CopyFrom(encode_attribute(value))

    def write_function(self, graph: Graph) -> str:
        function = self.library.function.add()
        signature = function.signature
        signature.name, signature.is_stateful = f"region_{len(self.library.function)}", graph.is_stateful
        for index, tensor in enumerate(graph.arguments):
            signature.input_arg.add(name=f"arg{index}", type=_code(tensor.kind))
        outputs = [f"result{index}" for index in range(len(graph.results))]
        spelled = self.write_nodes(function.node_def, graph, _Names(taken=set(outputs)), is_function=True)
        for name, tensor, source in zip(outputs, graph.results, spelled, strict=True):
            signature.output_arg.add(name=name, type=_code(tensor.kind))
            function.ret[name] = source
        return str(signature.name)


def _stored_bytes(constant: ops.Constant) -> int:
    return 0 if compact(constant.value).size == 1 else constant.value.nbytes
