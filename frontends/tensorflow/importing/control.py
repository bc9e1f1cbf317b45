"""Calls, conditionals and loops, in both their functional and their recovered form."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from irc.frontends.tensorflow.graph.nodes import GraphNode
from irc.frontends.tensorflow.graph.structure import MERGES, Conditional, Loop
from irc.frontends.tensorflow.importing.importer import CONTROL_OPS, Importer
from irc.frontends.tensorflow.importing.items import Item, Missing
from irc.frontends.tensorflow.importing.regions import emit_if, emit_while
from irc.ir import Gap, Value, ops


@CONTROL_OPS.register("PartitionedCall", "StatefulPartitionedCall")
def call(importer: Importer, node: GraphNode, *arguments: Item) -> Sequence[Item]:
    return importer.call(node, node.text("f"), arguments)


@CONTROL_OPS.register("If", "StatelessIf")
def if_(importer: Importer, node: GraphNode, condition: Item, *arguments: Item) -> Sequence[Item]:
    return emit_if(
        importer,
        node,
        condition,
        functools.partial(importer.call, node, node.text("then_branch"), arguments),
        functools.partial(importer.call, node, node.text("else_branch"), arguments),
        arguments,
    )


@CONTROL_OPS.register("Case", "StatelessCase")
def case(importer: Importer, node: GraphNode, index: Item, *arguments: Item) -> Sequence[Item]:
    """A search by halves, so that many branches nest little. An index out of range takes the last branch."""
    b, branches, index = importer.b, node.texts("branches"), importer.read(index)
    if not branches:
        raise node.error("has no branches")
    if isinstance(index, Value):
        index = b.reshape(index, [])
        index = b.where(b.emit(ops.Less(), index, 0), len(branches), index)

    def choose(low: int, high: int) -> list[Item]:
        if high - low == 1:
            return importer.call(node, branches[low], arguments)
        middle = (low + high) // 2
        is_low = b.emit(ops.Less(), index, middle) if isinstance(index, Value) else index
        return emit_if(importer, node, is_low, lambda: choose(low, middle), lambda: choose(middle, high), arguments)

    return choose(0, len(branches))


@CONTROL_OPS.register("While", "StatelessWhile")
def while_(importer: Importer, node: GraphNode, *state: Item) -> Sequence[Item]:
    test, body = (functools.partial(importer.call, node, node.text(name)) for name in ("cond", "body"))
    return emit_while(
        importer, node, state, test, body, importer.function_body(node.text("body")).unchanged_positions()
    )


@CONTROL_OPS.register(*MERGES)
def merge(importer: Importer, node: GraphNode, *inputs: Item) -> Sequence[Item]:
    if not isinstance(node, Conditional):
        reason = "unless predicates select exactly one input; were control edges stripped from the graph?"
        return [Missing(Gap(node.op, importer.source_name(node), reason))] * 2
    return emit_if(importer, node, inputs[0], lambda: importer.run(node.then), lambda: importer.run(node.otherwise))


@CONTROL_OPS.register("Enter", "RefEnter", "Exit", "RefExit")
def frame(importer: Importer, node: GraphNode, *inputs: Item) -> Sequence[Item]:
    if not isinstance(node, Loop):
        raise node.error("it belongs to no loop; cut the graph before or after a loop, not inside it")
    count = len(node.body.parameters)
    test, body = functools.partial(importer.run, node.test), functools.partial(importer.run, node.body)
    return emit_while(importer, node, inputs[:count], test, body, node.body.unchanged_positions(), inputs[count:])
