"""Finds what still runs in float in a quantised model."""

from __future__ import annotations

from collections.abc import Callable

from irc.backends.weights import Weights
from irc.ir import Module, Node, Op, ops
from irc.transforms.quantized import covering_group, has_quantized_layers

NO_INTEGER_FORM = "the target has no integer form for it"
NOT_QUANTIZED = "its operands and result are not all quantised to 8 bits"


def computes_with_floats(node: Node[Op]) -> bool:
    if isinstance(node.op, ops.Quantization | ops.Shape) or Weights.made_by(node):
        return False
    return any(value.dtype.is_float for value in (*node.operands, *node.results))


def float_nodes(module: Module, has_integer_form: Callable[[Node[Op]], bool]) -> dict[Node[Op], str]:
    """For a target that runs on integers each group whose op has an integer form."""
    if not has_quantized_layers(module):
        return {}

    def is_integer(node: Node[Op]) -> bool:
        group = covering_group(node)
        return group is not None and has_integer_form(group.node)

    nodes = (node for node in module.walk() if computes_with_floats(node) and not is_integer(node))
    return {node: NOT_QUANTIZED if has_integer_form(node) else NO_INTEGER_FORM for node in nodes}
