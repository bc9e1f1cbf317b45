"""Branches and loops. A subgraph sees only its inputs, so what a region reads from outside is passed in."""

from __future__ import annotations

from irc.backends.tflite.model import EMITTERS, Subgraph
from irc.backends.weights import captured_variables
from irc.ir import Node, Value, ops


@EMITTERS.register(ops.If)
def if_(g: Subgraph, node: Node[ops.If]) -> list[Value]:
    captured = captured_variables(node)
    then, otherwise = (g.model.add_subgraph("branch", region, captured) for region in node.regions)
    return g.op_all("IF", *node.operands, *captured, then_subgraph_index=then, else_subgraph_index=otherwise)


@EMITTERS.register(ops.While)
def while_(g: Subgraph, node: Node[ops.While]) -> list[Value]:
    captured, (test, body) = captured_variables(node), node.regions
    results = g.op_all(
        "WHILE",
        *node.operands,
        *captured,
        out=[value.type for value in (*node.results, *captured)],
        cond_subgraph_index=g.model.add_subgraph("test", test, test.arguments + captured),
        body_subgraph_index=g.model.add_subgraph("body", body, body.arguments + captured, captured),
    )
    return results[: len(node.results)]
