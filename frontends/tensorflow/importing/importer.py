"""Lowers structured graphs step by step, inlining function calls."""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import attrs

from irc.frontends.lowering import Lowerings, Unsupported, accepts, lowering_node
from irc.frontends.tensorflow.graph.frames import structure
from irc.frontends.tensorflow.graph.nodes import Graph, GraphNode, Tensor
from irc.frontends.tensorflow.graph.structure import Body
from irc.frontends.tensorflow.importing.items import BlockedError, Item, Missing, Variable, missing_among
from irc.frontends.tensorflow.importing.state import State
from irc.frontends.tensorflow.lowering import LOWERINGS
from irc.ir import Builder, Gap, ModelError, Value, listener
from irc.ir.graph import MAX_NESTING
from irc.ir.loops import LoopMemory

Handler: TypeAlias = Callable[..., "Item | Sequence[Item]"]
"""`f(importer, node, *items)`: like a lowering, but its inputs may be variables, lists or `Missing`."""

GRAPH_OPS: Lowerings[Handler] = Lowerings()
CONTROL_OPS: Lowerings[Handler] = Lowerings()
"""The ops that run other nodes. Their own errors are fatal, since what they would have assigned is unknown."""

_WRITES_A_REFERENCE = re.compile(r"Assign|Apply|Scatter|CountUpTo|InitializeTable|TableImport|TensorArray(Write|Split)")
_UNSCHEDULED = Missing(ModelError("a result exists only inside a branch, with no Merge node to bring it out"))


@attrs.define
class _Scope:
    """One call of a function, or the graph itself."""

    function: str | None = None
    prefix: str = ""
    outputs: dict[str, Sequence[Item] | Missing] = attrs.Factory(dict)


class Importer:
    """Emits IR for the bodies of one graph."""

    def __init__(self, b: Builder, graph: Graph, load: Callable[[Variable], Item]) -> None:
        self.b, self.graph = b, graph
        self.state = State(load)
        self.function_body = functools.cache(self._function_body)
        self.loop_memory = LoopMemory()
        self._scopes = [_Scope()]
        self._depth = 0
        self._steps_left = 100_000 + 50 * graph.node_count

    def run(self, body: Body, arguments: Sequence[Item] = ()) -> list[Item]:
        """Lower a body within the current function."""
        self._steps_left -= len(body.steps) + 1
        if self._steps_left < 0:
            raise ModelError("the graph's nested calls and loops make it over 50 times larger, which is the limit")
        if self._depth > MAX_NESTING:
            raise ModelError(f"calls and control flow may nest at most {MAX_NESTING} deep")
        outputs = self._scopes[-1].outputs
        outputs.update((name, [item]) for name, item in zip(body.parameters, arguments, strict=True))
        self._depth += 1
        for node in body.steps:
            outputs[node.name] = self._lower(node, [self.item(tensor) for tensor in node.inputs])
        self._depth -= 1
        return [self.item(tensor) for tensor in body.results]

    def call(self, caller: GraphNode, function: str, arguments: Sequence[Item]) -> list[Item]:
        """Lower a copy of a function."""
        if any(scope.function == function for scope in self._scopes):
            raise caller.error(f"the function {function!r} is recursive, which a compiled model cannot be")
        body = self.function_body(function)
        if len(arguments) != len(body.parameters):
            raise caller.error(f"{function!r} takes {len(body.parameters)} arguments, not {len(arguments)}")
        # The nodes that only wrap a function are all named alike, and would drown the names that people gave.
        is_wrapper = "PartitionedCall" in caller.name.rpartition("/")[2]
        name = self.source_name(caller)
        self._scopes.append(_Scope(function, name[: name.rfind("/") + 1] if is_wrapper else f"{name}/"))
        with listener.inside(self.b.sources, function, self._scopes[-1].prefix):
            results = self.run(body, arguments)
        self._scopes.pop()
        return results

    def _function_body(self, name: str) -> Body:
        function = self.graph.function(name)
        return structure(function.nodes, function.parameters, function.results, function.effects)

    def source_name(self, node: GraphNode) -> str:
        return self._scopes[-1].prefix + node.name.removeprefix("^")

    def outputs_of(self, name: str) -> Sequence[Item] | Missing:
        return self._scopes[-1].outputs.get(name, _UNSCHEDULED)

    def item(self, tensor: Tensor) -> Item:
        outputs = self.outputs_of(tensor.node)
        if isinstance(outputs, Missing):
            return outputs
        if tensor.port >= len(outputs):
            return Missing(ModelError(f"there is no tensor {str(tensor)!r}: the node has {len(outputs)} outputs"))
        return outputs[tensor.port]

    def read(self, item: Item) -> Item:
        """The item, or a variable's present value."""
        return self.state.read(item) if isinstance(item, Variable) else item

    def snapshot(self, item: Item) -> Item:
        """The present value of a reference variable. The handle of a resource, like any other item, is itself."""
        return item if isinstance(item, Variable) and item.is_resource else self.read(item)

    def tensor(self, item: Item) -> Value:
        """The item as an operand of a plain op."""
        item = self.read(item)
        if isinstance(item, Missing):
            raise BlockedError(item)
        if not isinstance(item, Value):
            raise Unsupported("on a tensor list or a lookup table")
        return item

    def _lower(self, node: GraphNode, inputs: list[Item]) -> Sequence[Item] | Missing:
        name = self.source_name(node)
        if node.op in CONTROL_OPS or self.graph.has_function(node.op):
            with lowering_node(self.b, node.op, name):
                if node.op in CONTROL_OPS:
                    return _named(_apply(CONTROL_OPS[node.op], self, node, inputs), name)
                return self.call(node, node.op, inputs)
        try:
            with lowering_node(self.b, node.op, name), _blaming(node):
                return _named(self._lower_leaf(node, inputs), name)
        except BlockedError as blocked:
            missing = Missing(None, [blocked.missing, *missing_among(inputs)])
        except Unsupported as reason:
            missing = Missing(Gap(node.op, name, str(reason)), missing_among(inputs))
        except ModelError as error:
            missing = Missing(error, missing_among(inputs))
        for index, item in enumerate(inputs):
            if isinstance(item, Variable) and _may_write(node, index, item):
                self.state.assigned[item] = missing
        return missing

    def _lower_leaf(self, node: GraphNode, inputs: list[Item]) -> Sequence[Item]:
        if node.op in LOWERINGS:
            results = _apply(LOWERINGS[node.op], self.b, node, [self.tensor(item) for item in inputs])
        elif node.op in GRAPH_OPS:
            results = _apply(GRAPH_OPS[node.op], self, node, inputs)
        else:
            raise Unsupported
        if node.has_unknown_ports and len(results) > 1:
            raise Unsupported("inside a function, unless OUTPUT_NAMES lists its outputs")
        return results


def _may_write(node: GraphNode, position: int, variable: Variable) -> bool:
    is_unknown = node.op not in GRAPH_OPS and node.op not in LOWERINGS
    return (is_unknown and variable.is_resource) or (position == 0 and bool(_WRITES_A_REFERENCE.search(node.op)))


def _apply(function: Callable[..., Any], context: object, node: GraphNode, inputs: Sequence[Item]) -> Sequence[Item]:
    if not accepts(function, 2 + len(inputs)):
        raise node.error(f"cannot take {len(inputs)} inputs")
    results = function(context, node, *inputs)
    return results if isinstance(results, Sequence) else [results]


@contextlib.contextmanager
def _blaming(node: GraphNode) -> Iterator[None]:
    """Lowerings trust the ranks and sizes that TensorFlow would have checked, but a damaged file has any."""
    try:
        yield
    except (ArithmeticError, IndexError, TypeError, ValueError) as error:
        raise node.error(f"its inputs or attributes are malformed ({error})") from error


def _named(results: Sequence[Item], name: str) -> Sequence[Item]:
    for port, item in enumerate(results):
        if isinstance(item, Value) and not item.name:
            item.name = str(Tensor(name, port))
    return results
