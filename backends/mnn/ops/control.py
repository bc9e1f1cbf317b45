"""Branches and loops. The runtime joins an op's operands to the inputs of its subgraphs by name."""

from __future__ import annotations

from collections.abc import Sequence

from irc.backends.mnn.net import EMITTERS, Graph, Tensor
from irc.backends.weights import captured_variables
from irc.formats import mnn
from irc.ir import Node, Value, ops


def _numbered(stem: str, values: Sequence[Value]) -> dict[str, Value]:
    return {f"{stem}_{index}": value for index, value in enumerate(values)}


@EMITTERS.register(ops.If)
def if_(g: Graph, node: Node[ops.If]) -> list[Tensor]:
    captured, results = _numbered("captured", captured_variables(node)), list(_numbered("result", node.results))
    then, otherwise = (g.add_subgraph(region, captured, results) for region in node.regions)
    aliases = [mnn.StringVec(data=[name]) for name in ("condition", *captured)]
    main = mnn.IfParam(then_graph=then, else_graph=otherwise, aliases_inputs=aliases)
    return g.op_all("If", len(results), *node.operands, *captured.values(), main=main)


@EMITTERS.register(ops.While)
def while_(g: Graph, node: Node[ops.While]) -> list[Tensor]:
    captured, (test, body) = _numbered("captured", captured_variables(node)), node.regions
    current, following = _numbered("state", body.arguments), list(_numbered("next", body.results))
    # An operand also goes by the name of its result, which it is if the body never runs.
    pairs = [mnn.StringVec(data=pair) for pair in zip(following, current, strict=True)]
    main = mnn.WhileParam(
        cond_graph=g.add_subgraph(test, _numbered("state", test.arguments) | captured, ["condition"]),
        body_graph=g.add_subgraph(body, current | captured, following),
        aliases_inputs=pairs + [mnn.StringVec(data=[name]) for name in captured],
        aliases_outputs=following,
        aliases_updates=pairs,
    )
    return g.op_all("While", len(following), *node.operands, *captured.values(), main=main)
