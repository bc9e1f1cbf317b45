"""Outlines of exported programs."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any

from irc.formats.pytorch.archive import Archive
from irc.formats.pytorch.program import Graph, Node, Setting, Variable
from irc.frontends.options import LoadOptions
from irc.frontends.outline import Endpoint, Outline, Vertex
from irc.frontends.pytorch.plan import BIND, DROPOUTS, written_by
from irc.frontends.pytorch.request import Request, declared_shape


def outline(path: Path, options: LoadOptions) -> Outline:
    request = Request(Archive.open(path), LoadOptions(signature=options.signature))
    program, plan = request.program, request.plan
    names = {variable: name for name, variable in request.variables.items()}
    inputs = [_endpoint(name, x) for name, x in {**program.inputs, **request.state}.items()]
    vertices = [Vertex(port.name, "", writes=[port.name], details=[str(port)]) for port in inputs]
    vertices += [_weights(name, x) for x, name in program.stored.items() if name not in request.state]
    last_writes: dict[Variable, str] = {}

    def name_of(variable: Variable) -> str:
        """An inlined graph may use the names of the one around it."""
        return names.setdefault(variable, f"{variable.name}#{len(names)}")

    for node in plan.nodes:
        reads = [name_of(x) for x in node.items(Variable)]
        reads += [last_writes[root] for x in node.items(Variable) if (root := plan.root(x)) in last_writes]
        writes = [name_of(x) for x in node.results if x]
        vertices.append(_vertex(node, list(dict.fromkeys(reads)), writes))
        vertices += [_vertex(inner, [], []) for graph in node.items(Graph) for inner in graph.walk()]
        if (written := written_by(node)) and writes:
            last_writes[plan.root(written)] = writes[0]
    outputs = {name: x for name, x in request.final.items() if isinstance(x, Variable)}
    aliases = {name: last_writes.get(plan.root(x), name_of(x)) for name, x in outputs.items()}
    return Outline(vertices, inputs, [_endpoint(name, x) for name, x in outputs.items()], aliases)


def _endpoint(name: str, variable: Variable) -> Endpoint:
    return Endpoint(name, variable.dtype and str(variable.dtype), declared_shape(variable))


def _weights(name: str, variable: Variable) -> Vertex:
    count = math.prod(variable.static_shape or ()) if variable.dtype and variable.dtype.is_float else 0
    return Vertex(name, "", writes=[name], weights=count, is_constant=True, type=str(declared_shape(variable)))


def _vertex(node: Node, reads: list[str], writes: list[str]) -> Vertex:
    details = [f"{name} = {_text(value)}" for name, value in node.arguments if name and not isinstance(value, Variable)]
    op = "" if node.op == BIND else node.label
    return Vertex(node.name, op, reads, writes, details, leftover="dropout" if node.op in DROPOUTS else "")


def _text(argument: Any) -> str:
    if isinstance(argument, list):
        return f"[{', '.join(map(_text, argument))}]"
    if isinstance(argument, Variable):
        return argument.name
    return "..." if isinstance(argument, Graph | Setting) else str(argument)
