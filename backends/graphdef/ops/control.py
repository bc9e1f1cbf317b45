"""Control flow as calls of functions, and sequences as tensor lists."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from irc.backends.graphdef.graph import EMITTERS, SMALL, Call, Graph, Kind, Tensor, TypeAttribute, kind_of, stored_dtype
from irc.formats.tensorflow import encode_shape
from irc.ir import Block, DType, Node, Op, TensorType, Value, ops

_UNKNOWN = -1
"""As the shape of a list's elements, or as its largest length."""


def _captures(node: Node[Op]) -> list[Value]:
    """A function sees only its arguments. It has its own copy of a small constant."""
    return [value for value in node.captures() if value.const is None or value.const.size > SMALL]


def _function(g: Graph, block: Block, captures: Sequence[Value], passes_on: bool = False) -> Graph:
    values = [*block.arguments, *captures]
    function = Graph([Tensor(kind_of(value)) for value in values])
    function.tensors.update(zip(values, function.arguments, strict=True))
    results = function.emit_block(block) + (function.arguments[len(block.arguments) :] if passes_on else [])
    function.results = [function.add("Identity", tensor) for tensor in results]
    g.is_stateful |= function.is_stateful
    return function


def _types(values: Iterable[Value]) -> list[TypeAttribute]:
    return [TypeAttribute(kind_of(value)) for value in values]


def _call(g: Graph, op: str, inputs: Sequence[Value], outputs: Sequence[Value], **attributes: Any) -> list[Tensor]:
    is_stateful = any(value.is_stateful for value in attributes.values() if isinstance(value, Graph))
    shapes = [encode_shape(value.shape if isinstance(value.type, TensorType) else ()) for value in outputs]
    call = Call(op if is_stateful else f"Stateless{op}", list(map(g.tensor, inputs)), attributes)
    call.attributes["output_shapes"] = shapes
    return g.add_with_lists(call, list(map(kind_of, outputs)))


@EMITTERS.register(ops.If)
def if_(g: Graph, node: Node[ops.If]) -> list[Tensor]:
    captures = _captures(node)
    then, otherwise = (_function(g, region, captures) for region in node.regions)
    types = {"Tcond": TypeAttribute(DType.BOOL), "Tin": _types(captures), "Tout": _types(node.results)}
    return _call(g, "If", [*node.operands, *captures], node.results, then_branch=then, else_branch=otherwise, **types)


@EMITTERS.register(ops.While)
def while_(g: Graph, node: Node[ops.While]) -> list[Tensor]:
    captures = _captures(node)
    test, body = _function(g, node.regions[0], captures), _function(g, node.regions[1], captures, passes_on=True)
    state = [*node.operands, *captures]
    results = _call(g, "While", state, [*node.results, *captures], cond=test, body=body, T=_types(state))
    return results[: len(node.results)]


@EMITTERS.register(ops.Guard)
def guard(g: Graph, node: Node[ops.Guard]) -> Tensor:
    x, condition = node.operands
    string: Kind = "string"
    text = Call("Const", attributes={"dtype": TypeAttribute(string), "value": node.op.message.encode()})
    check = Call("Assert", [g.tensor(condition), *g.add_with_lists(text, [string])], {"T": [TypeAttribute(string)]})
    g.calls.append(check)
    g.is_stateful = True
    result = g.add("Identity", x)
    g.calls[-1].after = [check]
    return result


@EMITTERS.register(ops.SequenceEmpty, ops.SequenceOf)
def sequence_of(g: Graph, node: Node[Op]) -> Tensor:
    sequence = g.add("EmptyTensorList", _UNKNOWN, _UNKNOWN, element_dtype=stored_dtype(node.result.dtype))
    for element in node.operands:
        sequence = g.add("TensorListPushBack", sequence, element)
    return sequence


@EMITTERS.register(ops.SequenceInsert, unless=lambda node: "other than at the end" if node.operands[2:] else None)
def sequence_insert(g: Graph, node: Node[ops.SequenceInsert]) -> Tensor:
    return g.add("TensorListPushBack", *node.operands)


@EMITTERS.register(
    ops.SequenceErase, unless=lambda node: None if node.operands[1].const == -1 else "other than at the end"
)
def sequence_erase(g: Graph, node: Node[ops.SequenceErase]) -> Tensor:
    return g.add("TensorListPopBack", node.operands[0], _UNKNOWN, element_dtype=stored_dtype(node.result.dtype))


@EMITTERS.register(ops.SequenceLength)
def sequence_length(g: Graph, node: Node[ops.SequenceLength]) -> Tensor:
    return g.cast(g.add("TensorListLength", *node.operands), DType.INT64)


@EMITTERS.register(ops.SequenceAt)
def sequence_at(g: Graph, node: Node[ops.SequenceAt]) -> Tensor:
    sequence, position = node.operands[0], g.cast(node.operands[1], DType.INT32)
    if position.const is None or position.const < 0:
        from_end = g.add("AddV2", position, g.add("TensorListLength", sequence))
        position = g.add("SelectV2", g.add("Less", position, 0), from_end, position)
    return g.add("TensorListGetItem", sequence, position, _UNKNOWN, element_dtype=stored_dtype(sequence.dtype))


def _to_front(axis: int, rank: int) -> ops.Transpose:
    return ops.Transpose((axis, *range(axis), *range(axis + 1, rank)))


@EMITTERS.register(ops.SequenceSplit, unless=lambda node: "into pieces of given sizes" if node.operands[1:] else None)
def sequence_split(g: Graph, node: Node[ops.SequenceSplit]) -> Tensor:
    (x,) = node.operands
    return g.add("TensorListFromTensor", g.transpose(x, _to_front(node.op.axis, x.rank).perm), _UNKNOWN)


def _joins_later_axis(node: Node[ops.SequenceConcat]) -> str | None:
    return None if node.op.stack or node.op.axis == 0 else "along another axis than the first"


@EMITTERS.register(ops.SequenceConcat, unless=_joins_later_axis)
def sequence_concat(g: Graph, node: Node[ops.SequenceConcat]) -> Tensor:
    (sequence,), dtype = node.operands, stored_dtype(node.result.dtype)
    if not node.op.stack:
        return g.add("TensorListConcat", sequence, element_dtype=dtype)
    stacked = g.add("TensorListStack", sequence, _UNKNOWN, element_dtype=dtype)
    return g.transpose(stacked, _to_front(node.op.axis, node.result.rank).inverse)
