"""Turns an outline into what the page draws: a graph for the model and one for each use of a region."""

from __future__ import annotations

import collections
import enum
from collections.abc import Sequence

import attrs

from irc.frontends.outline import Outline, Region, Vertex, walk
from irc.ir import Node, Op
from irc.ir.graph import MAX_NESTING
from irc.ir.listener import Place

_MAX_GROWTH = 8
_SPARE_ITEMS = 20_000
"""Functions that each call the next twice would double the page at every level, so copying them has a limit."""
_MAX_NAMESAKES = 8
"""Nodes of one name share one fate. For many, that would say nothing, and linking them all would be quadratic."""


class Role(enum.StrEnum):
    OP = "op"
    CONSTANT = "constant"
    INPUT = "input"
    OUTPUT = "output"
    ARGUMENT = "argument"
    RESULT = "result"
    OUTER = "outer"
    """Stands in a region for a value from outside it."""


@attrs.frozen
class Operand:
    writer: Item
    tensor: str
    is_captured: bool = False
    """Whether only a region of the reader reads it."""


@attrs.define(eq=False)
class Item:
    """A vertex in one use of its region, or a port."""

    vertex: Vertex
    role: Role
    graph: Graph
    place: Place
    operands: list[Operand] = attrs.Factory(list)
    regions: list[Graph] = attrs.Factory(list)
    origin: Item | None = None
    """The result that a loop's argument takes next, or what an outer value stands for."""


@attrs.define(eq=False)
class Graph:
    label: str
    owner: Item | None = None
    items: list[Item] = attrs.Factory(list)
    writers: dict[str, Item] = attrs.Factory(dict)
    is_omitted: bool = False


class View:
    """One stage of a model."""

    def __init__(self, outline: Outline) -> None:
        self.outline = outline
        self.graphs = [main := Graph("")]
        self.items: list[Item] = []
        self._room = _SPARE_ITEMS + _MAX_GROWTH * sum(1 for _ in walk(outline.vertices))
        self._fill(main, (), outline.vertices)
        self.inputs: dict[str, Item] = {}
        for port in outline.inputs:
            if item := main.writers.get(outline.aliases.get(port.name, port.name)):
                self.inputs[port.name] = item
                item.role = Role.INPUT
        self.outputs: dict[str, Item] = {}
        for port in outline.outputs:
            item = self.outputs[port.name] = self._add(main, Vertex(port.name, "", type=port.type), Role.OUTPUT)
            self._connect(item, [outline.aliases.get(port.name, port.name)])

        self.by_node: dict[Node[Op], Item] = {item.vertex.node: item for item in self.items if item.vertex.node}
        self.by_place = collections.defaultdict[Place, list[Item]](list)
        self._by_name = collections.defaultdict[str, list[Item]](list)
        for item in self.items:
            if item.place and (item.vertex.op or item.role == Role.CONSTANT):
                self.by_place[item.place].append(item)
                self._by_name[item.vertex.name].append(item)
        for items in self.by_place.values():  # weights may have the name of a node
            items[:] = [item for item in items if item.role == Role.OP] or items
        self.untraceable = {item for items in self.by_place.values() if len(items) > _MAX_NAMESAKES for item in items}

    def find(self, place: Place, scopes: dict[str, str]) -> Sequence[Item]:
        """The items at a place, or else around it: a function's nodes belong to the call, and a trace's to a layer."""
        while place:
            region, name = place[:-1], place[-1]
            while name:
                if not region and name in scopes:
                    return self.by_place.get((scopes[name],), ())
                if found := self.by_place.get((*region, name)) or (not region and self._by_name.get(name)):
                    return () if found[0] in self.untraceable else found
                name = name.rpartition("/")[0]
            place = place[:-2]
        return ()

    def _add(self, graph: Graph, vertex: Vertex, role: Role, place: Place = ()) -> Item:
        item = Item(vertex, role, graph, place)
        graph.items.append(item)
        graph.writers.update(dict.fromkeys(vertex.writes, item))
        self.items.append(item)
        return item

    def _fill(self, graph: Graph, place: Place, vertices: Sequence[Vertex]) -> None:
        items = [
            self._add(graph, vertex, Role.CONSTANT if vertex.is_constant else Role.OP, (*place, vertex.name))
            for vertex in vertices
        ]
        for item in items:
            self._connect(item, item.vertex.reads)
            item.regions = [self._region(item, region) for region in item.vertex.regions]

    def _region(self, owner: Item, region: Region) -> Graph:
        self.graphs.append(graph := Graph(region.label, owner))
        self._room -= 1 + len(region.arguments) + len(region.vertices) + len(region.results)
        if self._room < 0 or len(owner.place) > 2 * MAX_NESTING:
            graph.is_omitted = True
            return graph
        ports = (Vertex(port.name, "", writes=[port.name], type=port.type) for port in region.arguments)
        arguments = [self._add(graph, port, Role.ARGUMENT) for port in ports]
        self._fill(graph, (*owner.place, region.key), region.vertices)
        results = [self._add(graph, Vertex(name, ""), Role.RESULT) for name in region.results]
        for item in results:
            self._connect(item, [item.vertex.name])
        for result, argument in region.carried:
            if result < len(results) and argument < len(arguments):
                arguments[argument].origin = results[result]
        return graph

    def _connect(self, reader: Item, tensors: Sequence[str]) -> None:
        reader.operands += [Operand(writer, name) for name in tensors if (writer := self._writer(reader.graph, name))]

    def _writer(self, graph: Graph, tensor: str) -> Item | None:
        if tensor in graph.writers or graph.owner is None:
            return graph.writers.get(tensor)
        outer = self._writer(graph.owner.graph, tensor)
        if outer is None or outer.role == Role.CONSTANT:
            return outer
        graph.owner.operands.append(Operand(outer, tensor, is_captured=True))
        type_ = outer.vertex.type if outer.vertex.writes[0] == tensor else ""
        item = self._add(graph, Vertex(tensor, "", writes=[tensor], type=type_), Role.OUTER)
        item.origin = outer
        return item
