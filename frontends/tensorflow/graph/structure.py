"""A graph in structured form: steps in order, where conditionals and loops hold bodies of their own."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import attrs

from irc.frontends.tensorflow.graph.nodes import GraphNode, Tensor

IDENTITIES = ("Identity", "RefIdentity", "IdentityN", "NextIteration", "RefNextIteration", "LoopCond")
SWITCHES = ("Switch", "RefSwitch")
MERGES = ("Merge", "RefMerge")


@attrs.frozen
class Body:
    """Steps that compute results from parameters. Inside a conditional or a loop they may read outer tensors too."""

    parameters: Sequence[str]
    steps: Sequence[GraphNode]
    results: Sequence[Tensor]

    def unchanged_positions(self) -> set[int]:
        """Where the result is the parameter of the same position."""
        steps = {step.name: step for step in self.steps}
        pairs = enumerate(zip(self.parameters, self.results, strict=False))
        return {index for index, (parameter, result) in pairs if original(steps, result) == Tensor(parameter)}


@attrs.frozen(eq=False, kw_only=True)
class Conditional(GraphNode):
    """Switches and Merges as one node. Its input is the predicate."""

    then: Body
    otherwise: Body


@attrs.frozen(eq=False, kw_only=True)
class Loop(GraphNode):
    """A frame as one node. Its inputs are the first state, then the outer tensors that its bodies read."""

    test: Body
    body: Body


def original(nodes: Mapping[str, GraphNode], tensor: Tensor) -> Tensor:
    """The tensor that `tensor` is a copy of."""
    for _ in nodes:  # bounded, since the graph may have a cycle
        node = nodes.get(tensor.node)
        if node is None or node.op not in IDENTITIES or tensor.port >= len(node.inputs):
            break
        tensor = node.inputs[tensor.port]
    return tensor
