"""Outlines of TFLite models."""

from __future__ import annotations

import math
from pathlib import Path

from irc.frontends.options import LoadOptions
from irc.frontends.outline import Endpoint, Outline, Vertex
from irc.frontends.tflite.model import Model, Operator, Quantization, Tensor, read_model
from irc.frontends.tflite.ports import find_ports
from irc.ir import DType

_INDEX_TYPES = (DType.INT32, DType.INT64, DType.BOOL)


def outline(path: Path, options: LoadOptions) -> Outline:
    model = read_model(path)
    signature = find_ports(model, options.signature).signature
    vertices = []
    for subgraph in model.reachable(signature.subgraph.operators, signature.subgraph):
        vertices += [_stored(tensor) for tensor in subgraph.tensors if tensor.data.size or tensor.is_variable]
        vertices += [_vertex(model, operator) for operator in subgraph.operators]
    inputs = [_endpoint(name, tensor) for name, tensor in signature.inputs.items()]
    for port, tensor in zip(inputs, signature.inputs.values(), strict=True):
        vertices.append(Vertex(tensor.name, "", writes=[tensor.name], details=[str(port), *_scales([tensor])]))
    outputs = [_endpoint(name, tensor) for name, tensor in signature.outputs.items()]
    aliases = {name: tensor.name for name, tensor in (signature.inputs | signature.outputs).items()}
    return Outline(vertices, inputs, outputs, aliases)


def _endpoint(name: str, tensor: Tensor) -> Endpoint:
    return Endpoint(name, tensor.type_name, tensor.signature)


def _stored(tensor: Tensor) -> Vertex:
    is_weight = not tensor.is_variable and (tensor.dtype not in _INDEX_TYPES or tensor.quantization is not None)
    count = max(math.prod(tensor.shape), 0) if is_weight else 0
    type_ = f"{tensor.type_name}{list(tensor.shape)}"
    return Vertex(tensor.name, "", (), [tensor.name], _scales([tensor]), count, is_constant=True, type=type_)


def _vertex(model: Model, operator: Operator) -> Vertex:
    from_subgraphs = [tensor for subgraph in model.callees(operator) for tensor in subgraph.outputs]
    return Vertex(
        operator.name,
        operator.op,
        [tensor.name for tensor in (*operator.inputs, *from_subgraphs) if tensor],
        [tensor.name for tensor in operator.outputs],
        [*(f"{name} = {value}" for name, value in operator.options.items()), *_scales(operator.outputs)],
    )


def _scales(tensors: list[Tensor]) -> list[str]:
    return [
        f"scale = {item.scale[0]:.7g}, zero point = {item.zero_point[:1].sum()}"
        for item in (tensor.quantization for tensor in tensors)
        if isinstance(item, Quantization) and len(item.scale) == 1
    ]
