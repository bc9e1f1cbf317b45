"""Which nodes run on integers."""

from __future__ import annotations

from collections.abc import Callable, Mapping

import attrs
import numpy as np

from irc.ir import DType, Module, Node, Op, TensorType, Trait, Value, ops
from irc.transforms.calibration.grids import fixed_grid, picks_qvalues, shares_grid
from irc.transforms.calibration.hazards import hazards, is_product
from irc.transforms.quantized import clamp_bounds, is_layer

NO_INTEGER_FORM = "the target has no integer form for it"
_AMONG_FLOATS = "its neighbours are float"


@attrs.frozen
class Selection:
    integer: Mapping[Node[Op], Value | None]
    """In order. Where a relu or clip follows before the `quantize`, each maps to the result of that."""
    floats: Mapping[Node[Op], str]
    """The other nodes that compute with floats, each with the reason."""

    def results(self, node: Node[Op]) -> list[Value]:
        """The values that are quantised after an integer node."""
        clamped = self.integer[node]
        return [clamped] if clamped else [result for result in node.results if is_float32(result)]

    def tensors(self, node: Node[Op]) -> list[Value]:
        """All that an integer node reads or writes in quantised form, but for constants."""
        operands = (node.operands[index] for index in data_operands(node))
        return [*(x for x in operands if x.const is None), *self.results(node)]


def is_float32(value: Value) -> bool:
    return value.dtype == DType.FLOAT32 and isinstance(value.type, TensorType)


def source_name(node: Node[Op]) -> str:
    """A fused layer goes by its last source node. One that no source explains goes by its value or its op."""
    return node.sources[-1] if node.sources else next((y.name for y in node.results if y.name), node.op.name)


def has_weights(node: Node[Op]) -> bool:
    """Whether its second operand is quantised symmetrically."""
    return is_layer(node.op) or (isinstance(node.op, ops.MatMul) and node.operands[1].const is not None)


def data_operands(node: Node[Op]) -> list[int]:
    """The operands that get a grid: not weights, and not parameters such as a pad's fill."""
    if has_weights(node):
        return [0]
    floats = [index for index, x in enumerate(node.operands) if is_float32(x)]
    if Trait.ELEMENTWISE not in node.op.traits and not isinstance(node.op, ops.Concat | ops.MatMul):
        while len(floats) > 1 and node.operands[floats[-1]].const is not None:
            floats.pop()
    return floats


def select(module: Module, has_integer_form: Callable[[Node[Op]], bool], barred: Mapping[Node[Op], str]) -> Selection:
    """`barred` gives the nodes that must stay in float, with the reasons."""
    nodes = [node for node in module.walk() if _computes_with_floats(node)]
    barred = {**hazards(nodes), **barred}
    # The inner values of a decomposed op, such as a norm, are often far harder to hold than its ends.
    partly_float = {node.sources for node in nodes if not _is_clamp(node) and not has_integer_form(node)} - {()}
    integer: dict[Node[Op], Value | None] = {}
    floats: dict[Node[Op], str] = {}
    for node in nodes:
        source = node.operands[0].private_producer(Op) if _is_clamp(node) else None
        reason = barred.get(node)
        if not reason and source and source in integer and _can_fuse(source, node, has_integer_form):
            integer[source] = node.result
        elif reason := reason or _obstacle(node) or (None if has_integer_form(node) else NO_INTEGER_FORM):
            floats[node] = reason
        elif node.sources in partly_float and not is_product(node) and not picks_qvalues(node.op):
            floats[node] = "it is part of an op that needs floats"
        elif not is_product(node) and (makers := _makers(node)) and all(maker in floats for maker in makers):
            floats[node] = _AMONG_FLOATS
        else:
            integer[node] = None
    for node in reversed(list(integer)):
        if _only_adds_conversions(node, integer, floats):
            clamped = integer.pop(node)
            floats |= dict.fromkeys([node, clamped.node] if clamped and clamped.node else [node], _AMONG_FLOATS)
    return Selection(integer, {node: floats[node] for node in nodes if node in floats})


def _computes_with_floats(node: Node[Op]) -> bool:
    if isinstance(node.op, ops.Constant | ops.Shape):
        return False
    return any(value.dtype.is_float for value in (*node.operands, *node.results))


def _is_clamp(node: Node[Op]) -> bool:
    return isinstance(node.op, ops.Relu | ops.Clip)


def _makers(node: Node[Op]) -> list[Node[Op] | None]:
    """The nodes that its data come from. None stands for an input of the model."""
    operands = (node.operands[index] for index in data_operands(node))
    owner = node.block.owner if node.block else None
    return [x.node or owner for x in operands if x.const is None]


def _only_adds_conversions(
    node: Node[Op], integer: Mapping[Node[Op], Value | None], floats: Mapping[Node[Op], str]
) -> bool:
    """Whether only float ops read it, while it would round a result or some of its data for little gain."""
    clamped = integer[node]
    readers = [reader for result in ([clamped] if clamped else node.results) for reader in result.users]
    if is_product(node) or not all(reader in floats or isinstance(reader.op, ops.Shape) for reader in readers):
        return False
    return Trait.ELEMENTWISE in node.op.traits or any(maker is None or maker in floats for maker in _makers(node))


def _can_fuse(source: Node[Op], clamp: Node[Op], has_integer_form: Callable[[Node[Op]], bool]) -> bool:
    if len(source.results) != 1 or shares_grid(source.op) or fixed_grid(source.op):
        return False
    low, high = clamp_bounds(clamp.op)
    return low <= 0 <= high or has_integer_form(clamp)  # a grid can end at such bounds, which leaves nothing to do


def _obstacle(node: Node[Op]) -> str | None:
    values = (*node.operands, *node.results)
    if other := next((x for x in values if x.dtype.is_float and not is_float32(x)), None):
        return f"only float32 tensors are quantised, not {other.dtype}"
    if node.regions or not data_operands(node):
        return NO_INTEGER_FORM
    if is_layer(node.op) and any(x.const is None for x in node.operands[1:]):
        return "its weights are not constant"
    if any(x.const is not None and is_float32(x) and not np.isfinite(x.const).all() for x in node.operands):
        return "it has constants that are not finite"
    if any(0 in (x.type.shape or ()) for x in values if is_float32(x)):
        return "it has an empty tensor"
    return None
