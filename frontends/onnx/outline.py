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
from irc.frontends.onnx.graph import all_nodes, domain_name
from irc.frontends.onnx.storage import ModelFile, Proto
from irc.frontends.outline import Endpoint, Outline, Vertex
from irc.ir import DType

_LEFTOVERS = {"Dropout": "dropout", "Identity": "no-ops", "Gradient": "gradients"}
_LEFTOVERS |= dict.fromkeys(("Adagrad", "Adam", "Momentum"), "optimiser")
_LEFTOVERS |= dict.fromkeys(("NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"), "losses")
_INDEX_CODES = {DTYPE_CODES[dtype] for dtype in (DType.INT32, DType.INT64, DType.BOOL)}
_FIELDS: dict[int, str] = {AttributeType.FLOAT: "f", AttributeType.INT: "i"}
_FIELDS |= {AttributeType.FLOATS: "floats", AttributeType.INTS: "ints"}


def outline(path: Path, options: LoadOptions) -> Outline:
    graph = ModelFile(path).model.graph
    nodes = all_nodes(graph.node)
    graphs = [graph, *(item.g for node in nodes for item in node.attribute if item.HasField("g"))]
    vertices = [
        Vertex(str(tensor.name), "", (), [str(tensor.name)], (), _weights(tensor), True, type=str(list(tensor.dims)))
        for owner in graphs
        for tensor in owner.initializer
    ]
    stored = {vertex.name for vertex in vertices}
    inputs = [_endpoint(info) for info in graph.input if info.name not in stored]
    vertices += [Vertex(port.name, "", writes=[port.name], details=[str(port)]) for port in inputs]
    return Outline([*vertices, *map(_vertex, nodes)], inputs, list(map(_endpoint, graph.output)))


def _vertex(node: Proto) -> Vertex:
    writes = list(map(str, filter(None, node.output)))
    from_subgraphs = [info.name for item in node.attribute for info in item.g.output]
    return Vertex(
        str(node.name or next(iter(writes), node.op_type)),
        f"{node.domain}.{node.op_type}" if domain_name(node.domain) else str(node.op_type),
        list(map(str, filter(None, (*node.input, *from_subgraphs)))),
        writes,
        [f"{item.name} = {_attribute_text(item)}" for item in node.attribute],
        sum(_weights(item.t) for item in node.attribute if item.HasField("t")),
        is_constant=node.op_type == "Constant",
        leftover=_LEFTOVERS.get(node.op_type, ""),
    )


def _attribute_text(item: Proto) -> str:
    if item.type == AttributeType.STRING:
        return str(item.s.decode(errors="replace"))
    if item.type == AttributeType.TENSOR:
        return f"tensor{list(item.t.dims)}"
    return str(getattr(item, _FIELDS[item.type])) if item.type in _FIELDS else "..."


def _weights(tensor: Proto) -> int:
    return 0 if tensor.data_type in _INDEX_CODES else max(math.prod(tensor.dims), 0)


def _endpoint(info: Proto) -> Endpoint:
    with contextlib.suppress(UnknownDTypeError):
        dtype = declarations.declared_dtype(info.type)
        return Endpoint(str(info.name), str(dtype), declarations.declared_shape(info.type))
    return Endpoint(str(info.name))
