"""Outlines of ONNX models."""

from __future__ import annotations

import contextlib
import math
from pathlib import Path

from irc.formats.onnx import DTYPE_CODES
from irc.formats.onnx.schema import AttributeType
from irc.formats.onnx.tensors import UnknownDTypeError
from irc.frontends import LoadOptions
from irc.frontends.onnx import declarations
from irc.frontends.onnx.graph import domain_name
from irc.frontends.onnx.storage import ModelFile, Proto
from irc.frontends.outline import MAX_SHOWN_ELEMENTS, Endpoint, Outline, Region, Vertex, type_text, value_text
from irc.ir import DType, Error

_LEFTOVERS = {"Dropout": "dropout", "Identity": "no-ops", "Gradient": "gradients"}
_LEFTOVERS |= dict.fromkeys(("Adagrad", "Adam", "Momentum"), "optimiser")
_LEFTOVERS |= dict.fromkeys(("NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"), "losses")
_DTYPES = {code: dtype for dtype, code in DTYPE_CODES.items()}
_INDEX_CODES = {DTYPE_CODES[dtype] for dtype in (DType.INT32, DType.INT64, DType.BOOL)}
_FIELDS: dict[int, str] = {AttributeType.FLOAT: "f", AttributeType.INT: "i"}
_FIELDS |= {AttributeType.FLOATS: "floats", AttributeType.INTS: "ints"}


def outline(path: Path, options: LoadOptions) -> Outline:
    file = ModelFile(path)
    graph = file.model.graph
    inputs = _inputs(graph)
    vertices = [Vertex(port.name, "", writes=[port.name], type=port.type) for port in inputs]
    return Outline([*vertices, *_vertices(file, graph)], inputs, list(map(_endpoint, graph.output)))


def _inputs(graph: Proto) -> list[Endpoint]:
    stored = {tensor.name for tensor in graph.initializer}
    return [_endpoint(info) for info in graph.input if info.name not in stored]


def _vertices(file: ModelFile, graph: Proto) -> list[Vertex]:
    weights = [_constant(file, str(tensor.name), "", [str(tensor.name)], tensor) for tensor in graph.initializer]
    return [*weights, *(_vertex(file, node) for node in graph.node)]


def _constant(file: ModelFile, name: str, op: str, writes: list[str], tensor: Proto) -> Vertex:
    value = ""
    if math.prod(tensor.dims) <= MAX_SHOWN_ELEMENTS:
        with contextlib.suppress(Error, UnknownDTypeError):
            value = value_text(file.constant(tensor).value)
    type_ = type_text(_DTYPES.get(tensor.data_type), list(tensor.dims))
    return Vertex(name, op, (), writes, (), _weights(tensor), is_constant=True, type=type_, value=value)


def _vertex(file: ModelFile, node: Proto) -> Vertex:
    writes = list(map(str, filter(None, node.output)))
    name = str(node.name or next(iter(writes), node.op_type))
    tensors = [item.t for item in node.attribute if item.HasField("t")]
    is_constant = node.op_type == "Constant"
    if is_constant and tensors:
        return _constant(file, name, "Constant", writes, tensors[0])
    graphs = [item for item in node.attribute if item.HasField("g")]
    graphs.sort(key=lambda item: item.name != "then_branch")
    return Vertex(
        name,
        f"{node.domain}.{node.op_type}" if domain_name(node.domain) else str(node.op_type),
        list(map(str, filter(None, node.input))),
        writes,
        [f"{item.name} = {_attribute_text(item)}" for item in node.attribute if not item.HasField("g")],
        sum(map(_weights, tensors)),
        is_constant=is_constant,
        leftover=_LEFTOVERS.get(node.op_type, ""),
        value="".join(map(_attribute_text, node.attribute)) if is_constant else "",
        regions=[_region(file, node, item) for item in graphs],
    )


def _region(file: ModelFile, node: Proto, attribute: Proto) -> Region:
    graph, label = attribute.g, str(attribute.name)
    arguments, results = _inputs(graph), [str(info.name) for info in graph.output]
    carried = []
    if node.op_type == "Loop":  # the first argument counts the rounds
        carried = [(position - 1, position) for position in range(1, len(arguments))]
    elif node.op_type == "Scan":
        scanned = sum(item.i for item in node.attribute if item.name == "num_scan_inputs")
        carried = [(position, position) for position in range(min(len(arguments) - scanned, len(arguments)))]
    return Region(label, label, _vertices(file, graph), arguments, results, carried)


def _attribute_text(item: Proto) -> str:
    if item.type == AttributeType.STRING:
        return str(item.s.decode(errors="replace"))
    if item.type == AttributeType.TENSOR:
        return f"a tensor of type {type_text(_DTYPES.get(item.t.data_type), list(item.t.dims))}"
    return str(getattr(item, _FIELDS[item.type])) if item.type in _FIELDS else "..."


def _weights(tensor: Proto) -> int:
    return 0 if tensor.data_type in _INDEX_CODES else max(math.prod(tensor.dims), 0)


def _endpoint(info: Proto) -> Endpoint:
    with contextlib.suppress(UnknownDTypeError):
        dtype = declarations.declared_dtype(info.type)
        return Endpoint(str(info.name), str(dtype), declarations.declared_shape(info.type))
    return Endpoint(str(info.name))
