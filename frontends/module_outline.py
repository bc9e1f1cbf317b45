"""Outlines of irc's own modules."""

from __future__ import annotations

import collections
from collections.abc import Mapping

from irc.frontends.outline import Endpoint, Outline, Region, Vertex, value_text
from irc.ir import Block, Module, Node, Op, SequenceType, Type, Value, dims, ops
from irc.ir.constant import compact
from irc.ir.text.printer import op_attributes

_REGION_LABELS = {ops.If.name: ("then", "else"), ops.While.name: ("condition", "body")}


def endpoints(values: Mapping[str, Value]) -> list[Endpoint]:
    def endpoint(name: str, type_: Type) -> Endpoint:
        dtype = f"sequence of {type_.dtype}" if isinstance(type_, SequenceType) else str(type_.dtype)
        return Endpoint(name, dtype, None if type_.shape is None else tuple(map(dims.spelled, type_.shape)))

    return [endpoint(name, value.type) for name, value in values.items()]


def outline_of(module: Module) -> Outline:
    outliner = _Outliner()
    vertices = [
        Vertex(name, "", writes=[outliner.define(value, name)], type=str(value.type))
        for name, value in module.inputs.items()
    ]
    vertices += outliner.vertices(module.body)
    aliases = {name: outliner.names[value] for name, value in module.outputs.items()}
    return Outline(vertices, endpoints(module.inputs), endpoints(module.outputs), aliases)


class _Outliner:
    """Gives each value a name of its own."""

    def __init__(self) -> None:
        self.names: dict[Value, str] = {}
        self._uses: collections.Counter[str] = collections.Counter()

    def define(self, value: Value, hint: str) -> str:
        self._uses[hint] += 1
        self.names[value] = hint if self._uses[hint] == 1 else f"{hint} #{self._uses[hint]}"
        return self.names[value]

    def vertices(self, block: Block) -> list[Vertex]:
        return [self._vertex(node) for node in block if node.results]

    def _vertex(self, node: Node[Op]) -> Vertex:
        writes = [self.define(result, result.name or node.op.name) for result in node.results]
        array = node.results[0].const
        is_weight = array is not None and (array.dtype.kind == "f" or array.itemsize == 1)
        return Vertex(
            writes[0],
            node.op.name,
            [self.names[value] for value in node.operands],
            writes,
            op_attributes(node.op) if array is None else [],
            compact(array).size if array is not None and is_weight else 0,
            is_constant=array is not None,
            leftover="no-ops" if node.op.name == "identity" else "",
            type=str(node.results[0].type),
            value="" if array is None else value_text(array),
            regions=[self._region(node, index) for index in range(len(node.regions))],
            node=node,
        )

    def _region(self, node: Node[Op], index: int) -> Region:
        block = node.regions[index]
        label = _REGION_LABELS[node.op.name][index] if node.op.name in _REGION_LABELS else f"region {index}"
        arguments = {self.define(value, value.name or "state"): value for value in block.arguments}
        vertices = self.vertices(block)
        carried = [(position, position) for position in range(len(arguments))] if label == "body" else []
        return Region(label, label, vertices, endpoints(arguments), [self.names[x] for x in block.results], carried)
