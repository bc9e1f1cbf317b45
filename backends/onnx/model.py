"""Turns a legal module into a ModelProto: the signature, the names and the metadata."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import attrs

from irc.backends.names import UniqueNames
from irc.backends.onnx.graph import SMALL, Call, Graph, Tensor
from irc.backends.onnx.storage import Storage, embed
from irc.formats.onnx import DTYPE_CODES, SCHEMA, ModelInfo
from irc.formats.onnx.schema import AttributeType
from irc.ir import Module, OptionError, SequenceType, Type, dims, ops
from irc.transforms.port_layout import source_axes

# The first opset of each version of the file format.
_IR_VERSIONS = {13: 7, 15: 8, 19: 9, 21: 10, 23: 11, 24: 12, 25: 13, 28: 14}


def save(module: Module, opset: int, path: Path) -> None:
    info = ModelInfo.from_metadata(module.metadata)
    graph = Graph(opset)
    arguments = [graph.add_input(value.type) for value in module.body.arguments]
    results = graph.emit_block(module.body, arguments)
    graph.outputs = [(tensor, value.type) for tensor, value in zip(results, module.body.results, strict=True)]

    model = SCHEMA["ModelProto"](producer_name="irc")
    model.ir_version = max(version for first, version in _IR_VERSIONS.items() if first <= opset)
    unique = UniqueNames({"", *module.input_names, *module.output_names})
    serializer = _Serializer(model.graph, unique, Storage(model.graph))
    serializer.write_main(module, graph, info)
    model.opset_import.add(domain="", version=opset)
    for domain in sorted(serializer.domains - {""}):
        model.opset_import.add(domain=domain, version=info.opsets.get(domain, 1))
    for field in ("doc_string", "domain", "model_version"):
        if value := getattr(info, field):
            setattr(model, field, value)
    for key, value in info.properties.items():
        model.metadata_props.add(key=key, value=value)
    serializer.storage.finish(model, path)


def _prune(graph: Graph, read: set[Tensor | None]) -> None:
    """Drop the nodes that no output needs. Emitters leave them behind where they look through an operand."""
    read.update(tensor for tensor, _ in graph.outputs)
    kept = []
    for call in reversed(graph.calls):
        if not read.isdisjoint(call.outputs):
            kept.append(call)
            read.update(call.inputs)
            for attribute in call.attributes.values():
                if isinstance(attribute, Graph):
                    _prune(attribute, read)
    graph.calls = kept[::-1]


@attrs.define
class _Serializer:
    main: Any
    unique: UniqueNames
    storage: Storage
    domains: set[str] = attrs.Factory(set)
    names: dict[Tensor, str] = attrs.Factory(dict)
    read: set[Tensor | None] = attrs.Factory(set)

    def write_main(self, module: Module, graph: Graph, info: ModelInfo) -> None:
        _prune(graph, self.read)
        self.main.name = info.graph_name or "main"
        if info.graph_doc_string:
            self.main.doc_string = info.graph_doc_string
        for (name, value), tensor in zip(module.inputs.items(), graph.inputs, strict=True):
            self.names[tensor] = name
            _declare(self.main.input.add(name=name), value.type, _dim_names(module, name, value.type, info))
            if name in module.defaults:
                self.storage.add_initializer(name, ops.Constant(module.defaults[name], value.dtype))
        inputs = module.inputs
        for name, value in module.outputs.items():
            if inputs.get(name, value) is not value:
                raise OptionError(f"ONNX cannot give the name {name!r} to both an input and another value")
            _declare(self.main.output.add(name=name), value.type, _dim_names(module, name, value.type, info))
        self.write_nodes(self.main, graph, module.output_names)

    def write_subgraph(self, proto: Any, graph: Graph) -> None:
        proto.name = self.unique.fresh("g")
        for tensor in graph.inputs:
            assert tensor.type
            self.names[tensor] = self.unique.fresh(tensor.hint)
            _declare(proto.input.add(name=self.names[tensor]), tensor.type)
        names = [self.unique.fresh(tensor.hint) for tensor, _ in graph.outputs]
        for name, (_, type_) in zip(names, graph.outputs, strict=True):
            _declare(proto.output.add(name=name), type_)
        self.write_nodes(proto, graph, names)

    def write_nodes(self, proto: Any, graph: Graph, output_names: Sequence[str]) -> None:
        """A tensor takes its output's name if a node of this graph makes it; any other output is a copy."""
        own, copies = set(graph.calls), []
        for name, (tensor, _) in zip(output_names, graph.outputs, strict=True):
            if tensor.call in own and tensor not in self.names:
                self.names[tensor] = name
            elif self.names.get(tensor) != name:
                copies.append((name, tensor))
        local: dict[Tensor, str] = {}
        returned = {tensor for tensor, _ in graph.outputs}
        for call in graph.calls:
            self.write_call(proto, call, [self.name(proto, tensor, local) if tensor else "" for tensor in call.inputs])
            # Nothing can infer a foreign op's types, so they are declared.
            for tensor in call.outputs if call.template is not None else ():
                if tensor.type and tensor in self.read and tensor not in returned:
                    _declare(proto.value_info.add(name=self.names[tensor]), tensor.type)
        for name, tensor in copies:
            if tensor.constant and tensor.constant.value.size <= SMALL:
                value = proto.node.add(op_type="Constant", output=[name]).attribute.add(name="value")
                value.type = AttributeType.TENSOR
                embed(value.t, tensor.constant)
            else:
                proto.node.add(op_type="Identity", input=[self.name(proto, tensor, local)], output=[name])

    def name(self, proto: Any, tensor: Tensor, local: dict[Tensor, str]) -> str:
        """Weights are stored once, in the main graph. Sizes and axes are stored in each graph that reads them."""
        if tensor.bits and tensor not in self.names:
            self.names[tensor] = self.unique.fresh(tensor.hint)
            self.storage.add_initializer(self.names[tensor], tensor.bits, tensor.type)
        if not tensor.constant:
            return self.names[tensor]
        known = local if tensor.constant.value.size <= SMALL else self.names
        if tensor not in known:
            known[tensor] = self.unique.fresh(tensor.hint)
            if known is local:
                embed(proto.initializer.add(name=known[tensor]), tensor.constant)
            else:
                self.storage.add_initializer(known[tensor], tensor.constant)
        return known[tensor]

    def write_call(self, proto: Any, call: Call, inputs: Sequence[str]) -> None:
        node = proto.node.add(op_type=call.op_type)
        outputs = [self.names.get(t) or self.names.setdefault(t, self.unique.fresh(t.hint)) for t in call.outputs]
        if call.template is not None:
            node.CopyFrom(call.template)
            del node.input[:], node.output[:]
            given = iter(outputs)
            outputs = [name and next(given) for name in call.template.output]
            self.domains.add(call.domain)
        node.input.extend(inputs)
        node.output.extend(outputs)
        for key, value in call.attributes.items():
            self.write_attribute(node.attribute.add(name=key), value)

    def write_attribute(self, proto: Any, value: Any) -> None:
        match value:
            case Graph():
                proto.type = AttributeType.GRAPH
                self.write_subgraph(proto.g, value)
            case str():
                proto.type, proto.s = AttributeType.STRING, value.encode()
            case float():
                proto.type, proto.f = AttributeType.FLOAT, value
            case int():
                proto.type, proto.i = AttributeType.INT, int(value)
            case [str(), *_]:
                proto.type, proto.strings[:] = AttributeType.STRINGS, [text.encode() for text in value]
            case [float(), *_]:
                proto.type, proto.floats[:] = AttributeType.FLOATS, value
            case _:
                proto.type, proto.ints[:] = AttributeType.INTS, value


def _dim_names(module: Module, port: str, type_: Type, info: ModelInfo) -> list[str | None]:
    """The names that the source declared, and otherwise those of the symbols."""
    symbols = [dims.symbol_name(size) for size in type_.shape or ()]
    declared = info.dim_names.get(port)
    if declared is None or len(declared) != len(symbols):
        return symbols
    order = source_axes(module, port) or range(len(declared))
    return [declared[axis] or symbol for axis, symbol in zip(order, symbols, strict=True)]


def _declare(proto: Any, type_: Type, names: Sequence[str | None] = ()) -> None:
    tensor = (proto.type.sequence_type.elem_type if isinstance(type_, SequenceType) else proto.type).tensor_type
    tensor.elem_type = DTYPE_CODES[type_.dtype]
    if type_.shape is None:
        return
    tensor.shape.SetInParent()
    for size, name in zip(type_.shape, names or [None] * len(type_.shape), strict=True):
        tensor.shape.dim.add(**{"dim_value": size} if isinstance(size, int) else {"dim_param": name})
