"""Runs ops that only move or pick elements on quantised values, which completes the groups that they stood in."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from irc.ir import Builder, DType, Node, Op, Value, ops
from irc.transforms.base import define_pass
from irc.transforms.passes.merge_quantization import implied_clamp, round_trip
from irc.transforms.passes.move_quantized import into_weights
from irc.transforms.quantized import Quantized, dequantized, quantized
from irc.transforms.quantized_weights import QuantizedWeights
from irc.transforms.triggered import TriggeredPass

_OF_FIRST_OPERAND = (
    ops.Reshaping, ops.Transpose, ops.Expand, ops.Tile, ops.Slice, ops.Split, ops.Gather, ops.GatherElements,
    ops.GatherND, ops.DepthToSpace, ops.SpaceToDepth, ops.SpaceToBatch, ops.BatchToSpace, ops.MaxPool, ops.ReduceMax,
    ops.ReduceMin, ops.Pad, ops.Resize,
)  # fmt: skip
_MOVES = (*_OF_FIRST_OPERAND, ops.Concat, ops.Min, ops.Max, ops.Where)
_MAX_NUMBER = 2.0**100  # as a scale, it leaves all quantised values finite


@define_pass("complete-groups")
class CompleteGroups(TriggeredPass):
    """Runs pads, reshapes, joins, maxima and the like on quantised values, also those that a decomposition added."""

    automatic = False
    group = "lower"
    requires = ("pruned",)
    triggers = (ops.Quantization,)


CompleteGroups.rule(ops.Quantize)(round_trip)
CompleteGroups.rule(ops.Quantize)(implied_clamp)
CompleteGroups.rule(ops.Reshaping, ops.Transpose, ops.Slice)(into_weights)


def moved_operands(node: Node[Op]) -> Sequence[int]:
    """The positions of the operands that all elements of the results come from. Rounding commutes with such an op."""
    op = node.op
    if not isinstance(op, _MOVES) or 0 in node.operands[0].shape:
        return ()
    if isinstance(op, ops.Resize) and (op.mode != "nearest" or op.coordinates == "crop"):
        return ()
    if isinstance(op, ops.Pad):
        return range(0, len(node.operands), 2)
    return (0,) if isinstance(op, _OF_FIRST_OPERAND) else range(isinstance(op, ops.Where), len(node.operands))


def _source(x: Value) -> Quantized | None:
    tensor = dequantized(x)
    return tensor if tensor and tensor.axis is None and tensor.is_reversible else None


def _exact_qvalues(b: Builder, x: Value, like: Quantized) -> Value | None:
    """The quantised values for which `x` stands with the parameters of `like`, if it needs no rounding."""
    if source := _source(x):
        return source.qvalues if source.has_parameters_of(like) else None
    if x.const is None or x.const.size != 1:
        return None
    qvalue = like.qvalue_of(x.const.item()) if np.isfinite(x.const).all() else None
    return (
        b.const(np.full(x.const.shape, qvalue), like.dtype)
        if qvalue is not None and like.number_of(qvalue) == x.const
        else None
    )


def _on_quantized(b: Builder, node: Node[Op], qvalues: dict[int, Value], zero_point: Value) -> list[Value]:
    operands = [qvalues.get(position, x) for position, x in enumerate(node.operands)]
    if isinstance(node.op, ops.Pad) and node.op.mode == "constant" and len(operands) == 2:
        operands.append(zero_point)
    return b.emit_all(node.op, *operands)


def _dequantize(b: Builder, qvalues: Value, like: Quantized) -> Value:
    return b.emit(ops.Dequantize(), qvalues, like.scale, like.zero_point)


@CompleteGroups.rule(*_MOVES)
def before_dequantize(node: Node[Op], b: Builder) -> list[Value] | None:
    """move(dequantize(x), dequantize(y)) = dequantize(move(x, y)), for equal parameters"""
    moved = {position: node.operands[position] for position in moved_operands(node)}
    like = next(filter(None, map(_source, moved.values())), None)
    if not like or all(QuantizedWeights.of(x) or x.const is not None for x in node.operands):
        return None
    qvalues = {position: found for position, x in moved.items() if (found := _exact_qvalues(b, x, like))}
    if len(qvalues) < len(moved):
        return None
    return [_dequantize(b, result, like) for result in _on_quantized(b, node, qvalues, b.const(like.zero_point))]


@CompleteGroups.rule(ops.ArgReduce, ops.TopK, ops.Shape)
def order_of_qvalues(node: Node[Op], b: Builder) -> list[Value] | None:
    """argmax(dequantize(x)) = argmax(x), and likewise the shape and the largest few"""
    x, *rest = node.operands
    if not (source := _source(x)):
        return None
    results = b.emit_all(node.op, source.qvalues, *rest)
    return [_dequantize(b, result, source) if result.dtype == source.dtype else result for result in results]


@CompleteGroups.rule(ops.Quantize)
def after_quantize(node: Node[ops.Quantize], b: Builder) -> Value | None:
    """quantize(clamp(move(x, y))) = move(quantize(clamp(x)), quantize(clamp(y))), with or without the clamp"""
    result, clamp = quantized(node.result), node.operands[0].private_producer(ops.Relu, ops.Clip)
    move: Node[Op] | None = (clamp or node).operands[0].private_producer(*_MOVES)
    if not result or not move or len(move.results) > 1:
        return None
    moved = {position: move.operands[position] for position in moved_operands(move)}
    # Each of many slices of one tensor would quantise all of it.
    is_shared = isinstance(move.op, _OF_FIRST_OPERAND) and len(move.operands[0].uses) > 1
    if not moved or (is_shared and not _source(move.operands[0])):
        return None

    def quantize(x: Value) -> Value:
        return b.emit(node.op, b.emit(clamp.op, x) if clamp else x, result.scale, result.zero_point)

    qvalues = {position: quantize(x) for position, x in moved.items()}
    return _on_quantized(b, move, qvalues, quantize(b.const(0, DType.FLOAT32)))[0]


@CompleteGroups.rule(ops.Quantize)
def requantize_constant(node: Node[ops.Quantize], b: Builder) -> Value | None:
    """quantize(dequantize(constant)) = quantize(the numbers), which folds"""
    weights = QuantizedWeights.of(node.operands[0])
    if not weights or not quantized(node.result):
        return None
    return b.emit(node.op, weights.real().astype(np.float32), *node.operands[1:])


def _is_quantized_next(x: Value) -> bool:
    """Whether only a `quantize` reads it, directly or through a clamp."""
    if len(x.uses) == 1 and isinstance(x.users[0].op, ops.Relu | ops.Clip):
        x = x.users[0].result
    return len(x.uses) == 1 and isinstance(x.users[0].op, ops.Quantize)


@CompleteGroups.rule(ops.Add, ops.Sub, ops.Mul, ops.Div, ops.Pow, ops.PRelu)
def number_as_qvalue(node: Node[Op], b: Builder) -> Value | None:
    """f(dequantize(x), c) = f(dequantize(x), dequantize(sign(c), |c|)), for one number between conversions"""
    others = [x for x in node.operands if not _source(x)]
    number = others[0].const if len(others) == 1 else None
    if (
        number is None
        or number.size != 1
        or not abs(number.item()) < _MAX_NUMBER
        or not _is_quantized_next(node.result)
    ):
        return None
    qvalue = b.emit(ops.Dequantize(), np.asarray(np.sign(number), np.int8), np.float32(abs(number.item()) or 1))
    return b.emit(node.op, *(qvalue if x is others[0] else x for x in node.operands))
