"""Outlines of irc's own modules."""

from __future__ import annotations

import collections
from collections.abc import Mapping

from irc.frontends.outline import Endpoint, Outline, Vertex
from irc.ir import Module, Node, Op, SequenceType, Type, Value, dims
from irc.ir.constant import compact
from irc.ir.text.printer import op_attributes


def endpoints(values: Mapping[str, Value]) -> list[Endpoint]:
    def endpoint(name: str, type_: Type) -> Endpoint:
        dtype = f"sequence of {type_.dtype}" if isinstance(type_, SequenceType) else str(type_.dtype)
        return Endpoint(name, dtype, None if type_.shape is None else tuple(map(dims.spelled, type_.shape)))

    return [endpoint(name, value.type) for name, value in values.items()]


def outline_of(module: Module) -> Outline:
    """The nodes of regions stand beside the others. A region's arguments are read from what its owner is given."""
    names: dict[Value, str] = {}
    uses: collections.Counter[str] = collections.Counter()

    def define(value: Value, hint: str) -> str:
        uses[hint] += 1
        names[value] = hint if uses[hint] == 1 else f"{hint} #{uses[hint]}"
        return names[value]

    vertices = [
        Vertex(name, "", writes=[define(value, name)], type=str(value.type)) for name, value in module.inputs.items()
    ]
    nodes = list(module.walk())
    for node in nodes:
        for result in node.results:
            define(result, result.name or node.op.name)
        for region in node.regions:
            names.update(zip(region.arguments, map(names.__getitem__, node.operands), strict=False))
    vertices += [_vertex(node, names) for node in nodes if node.results]
    aliases = {name: names[value] for name, value in module.outputs.items()}
    return Outline(vertices, endpoints(module.inputs), endpoints(module.outputs), aliases)


def _vertex(node: Node[Op], names: Mapping[Value, str]) -> Vertex:
    array = node.results[0].const
    if array is None:
        details, weights = op_attributes(node.op), 0
    else:
        details = [str(array.tolist())] if 0 < array.size <= 8 else []
        weights = compact(array).size if array.dtype.kind == "f" or array.itemsize == 1 else 0
    return Vertex(
        names[node.results[0]],
        node.op.name,
        [names[value] for value in (*node.operands, *(result for region in node.regions for result in region.results))],
        [names[result] for result in node.results],
        details,
        weights,
        is_constant=array is not None,
        leftover="no-ops" if node.op.name == "identity" else "",
        sources=node.sources,
        type=", ".join(str(result.type) for result in node.results),
    )
