"""The user's options and a signature, resolved to tensors of a graph."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import attrs

from irc.frontends.options import LoadOptions
from irc.frontends.tensorflow.graph.nodes import Graph, GraphNode, Tensor, private_name
from irc.frontends.tensorflow.graph.ordering import in_order
from irc.frontends.tensorflow.importing.graph_ops import PLACEHOLDERS
from irc.frontends.tensorflow.interface.endpoints import is_for_training, likely_outputs
from irc.frontends.tensorflow.resources.variable_ops import VARIABLES, variable_of
from irc.ir import ModelError, OptionError
from irc.ir.errors import CompileWarning
from irc.ir.state import NEXT


@attrs.frozen
class Signature:
    """A SignatureDef's tensors by key, in the order of the keys, since the file keeps none."""

    inputs: Mapping[str, Tensor] = attrs.Factory(dict)
    outputs: Mapping[str, Tensor] = attrs.Factory(dict)

    @classmethod
    def of(cls, definition: Any) -> Signature:
        for key, info in (*definition.inputs.items(), *definition.outputs.items()):
            if not info.name:
                raise ModelError(f"{key!r} of the signature is a sparse or ragged tensor, which irc does not support")
        sides = definition.inputs, definition.outputs
        return cls(*({key: Tensor.parse(side[key].name) for key in sorted(side)} for side in sides))


@attrs.frozen
class Request:
    """What to compile."""

    options: LoadOptions
    """With the keys of `input_shapes` and `freeze` spelled as in `feeds`."""
    feeds: Mapping[Tensor, str]
    """The tensors that are inputs or frozen, with their names, in order."""
    optional: set[str]
    """The inputs that nobody asked for, and that go if no output needs them."""
    outputs: Mapping[str, Tensor]
    guessed_outputs: bool

    def cut(self, nodes: Mapping[str, GraphNode]) -> dict[str, GraphNode]:
        """The nodes with each feed read from its `parameter`. A variable is fed through its value instead."""
        cuts = {tensor: Tensor(parameter(tensor)) for tensor in self.feeds if nodes[tensor.node].op not in VARIABLES}
        fed = {tensor.node for tensor in cuts}
        return {
            name: node
            if fed.isdisjoint(node.predecessors)
            else attrs.evolve(
                node,
                inputs=tuple(cuts.get(tensor, tensor) for tensor in node.inputs),
                controls=tuple(control for control in node.controls if control not in fed),
            )
            for name, node in nodes.items()
        }


def parameter(tensor: Tensor) -> str:
    return private_name(f"feed {tensor}")


def next_name(state_input: str) -> str:
    """The output that is fed back into an input on the next run."""
    return state_input + NEXT


def resolve(graph: Graph, options: LoadOptions, signature: Signature) -> Request:
    nodes = graph.nodes
    for key, tensor in (*signature.inputs.items(), *signature.outputs.items()):
        if tensor.node not in nodes:
            raise ModelError(f"{key!r} of the signature is {str(tensor)!r}, which is not in the graph")
    variables = {variable_of(node).name: Tensor(name) for name, node in nodes.items() if node.op in VARIABLES}
    input_keys = {**variables, **signature.outputs, **signature.inputs}
    final_values = {next_name(name): tensor for name, tensor in variables.items() if next_name(name) not in nodes}
    output_keys = {**variables, **final_values, **signature.inputs, **signature.outputs}
    named = [*(options.inputs or ()), *(options.outputs or ()), *options.input_shapes, *options.freeze]
    options.check_names({*nodes, *output_keys, *(name for name in named if Tensor.parse(name).node in nodes)})

    def find(name: str, keys: Mapping[str, Tensor] = input_keys) -> Tensor:
        tensor = keys.get(name) or Tensor.parse(name)
        if tensor.node not in nodes:
            raise OptionError(f"{name!r} can only be an output")
        return tensor

    feeds: dict[Tensor, str] = {}
    for name in options.inputs or ():
        if feeds.setdefault(find(name), name) != name:
            raise OptionError(f"--inputs: {name!r} and {feeds[find(name)]!r} are the same tensor")
    optional: set[str] = set()
    if options.inputs is None:
        feeds = {t: key for key, t in signature.inputs.items() if nodes[t.node].op != "PlaceholderWithDefault"}
        optional.update(feeds.values() if options.outputs else ())
        for name, node in nodes.items():
            if node.op in PLACEHOLDERS and Tensor(name) not in feeds:
                feeds[Tensor(name)] = name
                optional.add(name)
    for name in options.freeze:
        feeds.setdefault(find(name), name)
    for name in options.input_shapes:
        if find(name) not in feeds:
            raise OptionError(f"--input-shape: {name!r} is not an input; name it in --inputs too")
    respelled = attrs.evolve(
        options,
        input_shapes={feeds[find(name)]: shape for name, shape in options.input_shapes.items()},
        freeze={feeds[find(name)]: value for name, value in options.freeze.items()},
    )

    outputs = {name: find(name, output_keys) for name in options.outputs or ()} or signature.outputs
    if outputs:
        return Request(respelled, feeds, optional, outputs, guessed_outputs=False)
    sinks = _guess_outputs(nodes, [find(name).node for name in options.inputs or ()])
    return Request(respelled, feeds, optional, {name: Tensor(name) for name in sinks}, guessed_outputs=True)


def _guess_outputs(nodes: Mapping[str, GraphNode], inputs: Sequence[str]) -> list[str]:
    if sinks := likely_outputs(nodes, inputs):
        if is_for_training(nodes):
            message = "this graph trains, so what it ends in may be a loss or a metric; name the outputs with --outputs"
            warnings.warn(message, CompileWarning, stacklevel=1)
        return [node.name for node in sinks]
    in_order(nodes)  # a cycle leaves no node unread, and is the better message
    raise ModelError("the graph has no node that looks like an output; name one with --outputs")
