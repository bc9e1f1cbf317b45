"""Outlines of exported programs."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any

from irc.formats.pytorch.archive import Archive
from irc.formats.pytorch.program import Graph, Node, Setting, Variable
from irc.frontends.options import LoadOptions
from irc.frontends.outline import Endpoint, Outline, Region, Vertex, type_text
from irc.frontends.pytorch.dataflow import BIND, DROPOUTS, Dataflow, written_by
from irc.frontends.pytorch.request import Request, declared_shape

_REGION_LABELS = {"higher_order::cond": ("then", "else"), "higher_order::while_loop": ("condition", "body")}


def outline(path: Path, options: LoadOptions) -> Outline:
    request = Request(Archive.open(path), LoadOptions(signature=options.signature))
    program = request.program
    inputs = [_endpoint(name, x) for name, x in {**program.inputs, **request.state}.items()]
    vertices = [Vertex(port.name, "", writes=[port.name], type=port.type) for port in inputs]
    vertices += [_weights(name, x) for x, name in program.stored.items() if name not in request.state]
    outliner = _Outliner(request.dataflow, {variable: name for name, variable in request.variables.items()})
    vertices += outliner.vertices()
    outputs = {name: x for name, x in request.final.items() if isinstance(x, Variable)}
    aliases = {name: outliner.last_name(x) for name, x in outputs.items()}
    return Outline(vertices, inputs, [_endpoint(name, x) for name, x in outputs.items()], aliases)


class _Outliner:
    def __init__(self, dataflow: Dataflow, names: dict[Variable, str]) -> None:
        self.dataflow, self.names = dataflow, names
        self._taken = set(names.values())
        self._last_writes: dict[Variable, str] = {}

    def name(self, variable: Variable) -> str:
        """An inlined graph may use the names of the one around it."""
        if variable not in self.names:
            is_taken = variable.name in self._taken
            self.names[variable] = f"{variable.name}#{len(self.names)}" if is_taken else variable.name
            self._taken.add(variable.name)
        return self.names[variable]

    def last_name(self, variable: Variable) -> str:
        return self._last_writes.get(self.dataflow.root(variable), self.name(variable))

    def vertices(self) -> list[Vertex]:
        vertices = []
        for node in self.dataflow.nodes:
            reads = [self.name(x) for x in node.items(Variable)]
            reads += [name for name in dict.fromkeys(map(self.last_name, node.items(Variable))) if name not in reads]
            writes = [self.name(x) for x in node.results if x]
            vertices.append(_vertex(node, reads, writes))
            if (written := written_by(node)) and writes:
                self._last_writes[self.dataflow.root(written)] = writes[0]
        return vertices


def _region(node: Node, label: str, graph: Graph) -> Region:
    outliner = _Outliner(Dataflow(graph), {})
    arguments = [_endpoint(outliner.name(x), x) for x in graph.inputs if isinstance(x, Variable)]
    vertices = outliner.vertices()
    results = [outliner.last_name(x) for x in graph.outputs if isinstance(x, Variable)]
    state = 0
    if node.op == "higher_order::while_loop" and label == "body":
        state = len(results)
    elif node.op == "higher_order::scan":  # its first list is the state
        state = len(next((item for _, item in node.arguments if isinstance(item, list)), ()))
    return Region(label, graph.name, vertices, arguments, results, [(index, index) for index in range(state)])


def _endpoint(name: str, variable: Variable) -> Endpoint:
    return Endpoint(name, variable.dtype and str(variable.dtype), declared_shape(variable))


def _weights(name: str, variable: Variable) -> Vertex:
    count = math.prod(variable.static_shape or ()) if variable.dtype and variable.dtype.is_float else 0
    return Vertex(name, "", writes=[name], weights=count, is_constant=True, type=_type(variable))


def _type(variable: Variable) -> str:
    return type_text(variable.dtype, declared_shape(variable))


def _vertex(node: Node, reads: list[str], writes: list[str]) -> Vertex:
    settings = [(name, value) for name, value in node.arguments if name and not isinstance(value, Variable | Graph)]
    labels = iter(_REGION_LABELS.get(node.op, ()))
    innermost_module = node.module_stack.rpartition(";")[2].split(",")
    return Vertex(
        node.name,
        "" if node.op == BIND else node.label,
        reads,
        writes,
        [f"{name} = {_text(value)}" for name, value in settings],
        leftover="dropout" if node.op in DROPOUTS else "",
        type="".join(_type(result) for result in node.results[:1] if result),
        regions=[_region(node, next(labels, "body"), graph) for graph in node.items(Graph)],
        scope=[part for path in innermost_module[1:2] for part in path.split(".")],
    )


def _text(argument: Any) -> str:
    if isinstance(argument, list):
        return f"[{', '.join(map(_text, argument))}]"
    if isinstance(argument, Variable):
        return argument.name
    return "..." if isinstance(argument, Graph | Setting) else str(argument)
