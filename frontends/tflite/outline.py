"""Outlines of TFLite models."""

from __future__ import annotations

import contextlib
import math
from pathlib import Path

from irc.frontends.options import LoadOptions
from irc.frontends.outline import MAX_SHOWN_ELEMENTS, Endpoint, Outline, Region, Vertex, type_text, value_text
from irc.frontends.tflite.model import Model, Operator, Quantization, Subgraph, Tensor, read_model
from irc.frontends.tflite.ports import find_ports
from irc.frontends.tflite.tensors import stored_array
from irc.ir import DType, Error
from irc.ir.graph import MAX_NESTING

_INDEX_TYPES = (DType.INT32, DType.INT64, DType.BOOL)
_REGION_LABELS = {"IF": ("then", "else"), "WHILE": ("condition", "body")}


def outline(path: Path, options: LoadOptions) -> Outline:
    model = read_model(path)
    signature = find_ports(model, options.signature).signature
    vertices = list(_Outliner(model).vertices(signature.subgraph))
    inputs = [_endpoint(name, tensor) for name, tensor in signature.inputs.items()]
    for port, tensor in zip(inputs, signature.inputs.values(), strict=True):
        vertices.append(Vertex(tensor.name, "", writes=[tensor.name], details=_scales([tensor]), type=port.type))
    outputs = [_endpoint(name, tensor) for name, tensor in signature.outputs.items()]
    aliases = {name: tensor.name for name, tensor in (signature.inputs | signature.outputs).items()}
    return Outline(vertices, inputs, outputs, aliases)


def _endpoint(name: str, tensor: Tensor) -> Endpoint:
    return Endpoint(name, tensor.type_name, tensor.signature)


def _stored(tensor: Tensor) -> Vertex:
    is_weight = not tensor.is_variable and (tensor.dtype not in _INDEX_TYPES or tensor.quantization is not None)
    count = max(math.prod(tensor.shape), 0) if is_weight else 0
    type_, value = type_text(tensor.type_name, tensor.shape), ""
    if tensor.data.size and math.prod(tensor.shape) <= MAX_SHOWN_ELEMENTS:
        with contextlib.suppress(Error):
            value = value_text(stored_array(tensor))
    return Vertex(tensor.name, "", (), [tensor.name], _scales([tensor]), count, True, type=type_, value=value)


class _Outliner:
    def __init__(self, model: Model) -> None:
        self.model = model
        self._done: dict[Subgraph, list[Vertex]] = {}

    def vertices(self, subgraph: Subgraph, depth: int = 0) -> list[Vertex]:
        if subgraph not in self._done and depth <= MAX_NESTING:
            self._done[subgraph] = []  # what a subgraph that calls itself finds
            stored = [_stored(tensor) for tensor in subgraph.tensors if tensor.data.size or tensor.is_variable]
            self._done[subgraph] = [*stored, *(self._vertex(operator, depth) for operator in subgraph.operators)]
        return self._done.get(subgraph, [])

    def _vertex(self, operator: Operator, depth: int) -> Vertex:
        labels = iter(_REGION_LABELS.get(operator.op, ()))
        return Vertex(
            operator.name,
            operator.op,
            [tensor.name for tensor in operator.inputs if tensor],
            [tensor.name for tensor in operator.outputs],
            [*(f"{name} = {value}" for name, value in operator.options.items()), *_scales(operator.outputs)],
            type="".join(_endpoint("", tensor).type for tensor in operator.outputs[:1]),
            regions=[self._region(next(labels, "subgraph"), callee, depth) for callee in self.model.callees(operator)],
            # A fused operator joins the names of its parts with semicolons.
            scope=operator.name.partition(";")[0].split("/")[:-1],
        )

    def _region(self, label: str, subgraph: Subgraph, depth: int) -> Region:
        arguments = [_endpoint(tensor.name, tensor) for tensor in subgraph.inputs]
        carried = [(position, position) for position in range(len(arguments))] if label == "body" else []
        results = [tensor.name for tensor in subgraph.outputs]
        # The frontend needs no key, since no two operators of a model have one name.
        return Region(label, "", self.vertices(subgraph, depth + 1), arguments, results, carried)


def _scales(tensors: list[Tensor]) -> list[str]:
    return [
        f"scale = {item.scale[0]:.7g}, zero point = {item.zero_point[:1].sum()}"
        for item in (tensor.quantization for tensor in tensors)
        if isinstance(item, Quantization) and len(item.scale) == 1
    ]
