"""A TensorFlow graph as plain records: nodes by name, and a library of functions."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import attrs

from irc.formats.tensorflow import ForeignValueError, decode_attribute
from irc.frontends.lowering import Unsupported
from irc.frontends.tensorflow.lowering import SourceNode
from irc.frontends.tensorflow.output_names import OUTPUT_NAMES
from irc.ir import ModelError


class Tensor(NamedTuple):
    """One output of a node."""

    node: str
    port: int = 0

    @classmethod
    def parse(cls, text: str) -> Tensor:
        node, colon, port = text.rpartition(":")
        return cls(node, int(port)) if colon and _is_port(port) else cls(text)

    def __str__(self) -> str:
        return f"{self.node}:{self.port}" if self.port else self.node


def _is_port(text: str) -> bool:
    return text.isdecimal() and len(text) < 10


def private_name(name: object) -> str:
    """A name for a parameter or a made-up node. No file can read it as data, since `^` marks a control edge."""
    return f"^{name}"


@attrs.frozen(eq=False)
class Attributes(Mapping[str, Any]):
    """A node's attributes, decoded when asked for, so that those of no consequence cannot fail."""

    node: Any
    contents: Sequence[memoryview]

    def __getitem__(self, name: str) -> Any:
        if name not in self:
            raise KeyError(name)
        try:
            return decode_attribute(self.node.attr[name], self.contents)
        except ForeignValueError as error:
            raise Unsupported(str(error)) from None
        except ModelError as error:
            raise ModelError(f"node {self.node.name!r} ({self.node.op}): {error}") from None

    def strings(self, name: str) -> Sequence[bytes]:
        """The elements of a string tensor, which no array of the IR can hold."""
        return self.node.attr[name].tensor.string_val if name in self else ()

    def __contains__(self, name: object) -> bool:
        return name in self.node.attr

    def __iter__(self) -> Iterator[str]:
        return iter(sorted(self.node.attr))

    def __len__(self) -> int:
        return len(self.node.attr)


@attrs.frozen(eq=False, kw_only=True)
class GraphNode(SourceNode):
    """A node with its edges."""

    inputs: tuple[Tensor, ...] = ()
    controls: tuple[str, ...] = ()
    position: int = 0
    """Its place in the file, which orders the nodes that no edge does."""
    has_unknown_ports: bool = False
    """Whether a function names an output of this node by a name that `OUTPUT_NAMES` lacks."""

    @property
    def predecessors(self) -> list[str]:
        return [*(tensor.node for tensor in self.inputs), *self.controls]

    def forwarding(self, *inputs: Tensor) -> GraphNode:
        """A node of the same name whose outputs are `inputs`."""
        return GraphNode(self.name, "IdentityN", inputs=inputs, position=self.position)


@attrs.frozen
class Function:
    """A function's nodes, with its edges in the same form as a graph's."""

    parameters: tuple[str, ...]
    nodes: Mapping[str, GraphNode]
    results: tuple[Tensor, ...]
    effects: tuple[str, ...]
    """The nodes that run even if no result needs them."""


class Graph:
    """A GraphDef. `contents` comes with it from `read_message`."""

    def __init__(self, graph_def: Any, contents: Sequence[memoryview]) -> None:
        self._contents = contents
        self._definitions = {function.signature.name: function for function in graph_def.library.function}
        self.producer: int = graph_def.versions.producer
        self.nodes = _by_name(self._node(node, position) for position, node in enumerate(graph_def.node))
        self.node_count = len(self.nodes) + sum(len(function.node_def) for function in self._definitions.values())
        self.function = functools.cache(self._function)

    def has_function(self, name: str) -> bool:
        return name in self._definitions

    def _node(self, node: Any, position: int) -> GraphNode:
        edges = list(node.input)
        return GraphNode(
            node.name,
            node.op,
            Attributes(node, self._contents),
            inputs=tuple(Tensor.parse(edge) for edge in edges if not edge.startswith("^")),
            controls=tuple(edge[1:] for edge in edges if edge.startswith("^")),
            position=position,
        )

    def _function(self, name: str) -> Function:
        if name not in self._definitions:
            raise ModelError(f"the graph calls the function {name!r}, which it does not define")
        definition = self._definitions[name]
        arguments = [argument.name for argument in definition.signature.input_arg]
        parameters = {argument: private_name(argument) for argument in arguments}
        nodes = _by_name(self._node(node, position) for position, node in enumerate(definition.node_def))
        unknown_ports = set()

        def resolve(edge: Tensor) -> Tensor:
            # An edge is an argument's name, or `node:output_name:index`.
            if edge.node in parameters:
                return Tensor(parameters[edge.node])
            node, _, output = edge.node.rpartition(":")
            if node not in nodes:
                raise ModelError(f"the function {name!r} reads {node or output!r}, which it does not define")
            names = OUTPUT_NAMES.get(nodes[node].op, ("output",))
            if output not in names:
                unknown_ports.add(node)
            return Tensor(node, edge.port + (names.index(output) if output in names else 0))

        returned = (definition.ret.get(result.name, result.name) for result in definition.signature.output_arg)
        results = tuple(resolve(Tensor.parse(edge)) for edge in returned)
        inputs = {node.name: tuple(map(resolve, node.inputs)) for node in nodes.values()}
        resolved = {
            node.name: attrs.evolve(
                node,
                inputs=inputs[node.name],
                controls=tuple(control for control in node.controls if control in nodes or control not in parameters),
                has_unknown_ports=node.name in unknown_ports,
            )
            for node in nodes.values()
        }
        effects = tuple(sorted(node for node in definition.control_ret.values() if node in nodes))
        return Function(tuple(map(private_name, arguments)), resolved, results, effects)


def _by_name(nodes: Iterable[GraphNode]) -> dict[str, GraphNode]:
    named: dict[str, GraphNode] = {}
    for node in nodes:
        if named.setdefault(node.name, node) is not node:
            raise ModelError(f"two nodes are named {node.name!r}; names must be unique")
    return named
