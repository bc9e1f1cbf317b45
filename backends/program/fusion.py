"""Finds the nodes that run as one kernel."""

from __future__ import annotations

from collections.abc import Callable, Container
from typing import Any, TypeAlias

import attrs

from irc.ir import Node, Op, Value, ops

FUSED_ACTIVATIONS: dict[str, Op | None] = {"none": None, "relu": ops.Relu(), "relu6": ops.Clip(0, 6)}


@attrs.frozen
class Layer:
    """`activation(product + residual)`: a linear node with the nodes that only it feeds."""

    nodes: tuple[Node[Any], ...]
    residual: Value | None = None
    activation: Op | None = None

    @property
    def node(self) -> Node[Any]:
        return self.nodes[0]

    @property
    def result(self) -> Value:
        return self.nodes[-1].result


@attrs.frozen
class Stack:
    """Layers, each of which alone reads the one before."""

    layers: tuple[Layer, ...]

    @property
    def nodes(self) -> tuple[Node[Any], ...]:
        return tuple(node for layer in self.layers for node in layer.nodes)

    @property
    def result(self) -> Value:
        return self.layers[-1].result


Group: TypeAlias = Layer | Stack
Fusion: TypeAlias = Callable[[Node[Any], Container[Node[Op]]], Group | None]
"""The group that begins at a node and goes on among the nodes that are still free, or None to pass it over."""


def sole_reader(value: Value, free: Container[Node[Op]]) -> Node[Op] | None:
    reader = value.users[0] if len(value.uses) == 1 else None
    return reader if reader in free else None


def layer_from(node: Node[Any], free: Container[Node[Op]], is_activation: Callable[[Op], bool]) -> Layer:
    if own := FUSED_ACTIVATIONS[getattr(node.op, "activation", "none")]:
        return Layer((node,), None, own)
    nodes, residual = [node], None
    reader = sole_reader(node.result, free)
    if reader and isinstance(reader.op, ops.Add) and reader.operands[0].type == reader.operands[1].type:
        (residual,) = (operand for operand in reader.operands if operand is not node.result)
        nodes.append(reader)
        reader = sole_reader(reader.result, free)
    if reader and is_activation(reader.op):
        return Layer((*nodes, reader), residual, reader.op)
    return Layer(tuple(nodes), residual)
