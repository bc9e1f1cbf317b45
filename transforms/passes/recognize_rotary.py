"""Recognition of rotary positions."""

from __future__ import annotations

from collections.abc import Iterator

import attrs

from irc.ir import Builder, Node, Op, Value, ops
from irc.ir.heads import rotate_pairs
from irc.transforms.base import define_pass
from irc.transforms.match import broadcasts_into, constant_slices
from irc.transforms.triggered import TriggeredPass


@define_pass("recognize-rotary")
class RecognizeRotary(TriggeredPass):
    """Finds the rotation of pairs of features by tables of cosines and sines."""

    group = "simplify"
    triggers = (ops.Slice, ops.Split)
    requires = ("pruned",)
    after = ("merge-slices",)


@attrs.frozen
class _Features:
    """Some positions along the last axis of a tensor."""

    whole: Value
    places: range

    def emit(self, b: Builder) -> Value:
        """For a run without gaps."""
        is_whole = self.whole.shape[-1] == len(self.places)
        return self.whole if is_whole else b.slice(self.whole, self.whole.rank - 1, self.places.start, self.places.stop)


def _features(x: Value) -> _Features | None:
    """`x` as a part of the tensor that it was cut from, or else of itself. None if its width is dynamic."""
    last = x.rank - 1
    if last < 0 or not isinstance(width := x.shape[last], int):
        return None
    if (cut := x.producer(ops.Slice)) and cut.op.axes == (last,):
        slices, outer = constant_slices(cut), _features(cut.operands[0])
        if slices and outer:
            return _Features(outer.whole, outer.places[slices[last]])
    if (split := x.producer(ops.Split)) and split.op.axis == last and (outer := _features(split.operands[0])):
        before = [part.shape[last] for part in split.results[: split.results.index(x)]]
        if isinstance(start := sum(before), int):
            return _Features(outer.whole, outer.places[start : start + width])
    return _Features(x, range(width))


def _joined_pairs(x: Value) -> tuple[Value, Value, bool] | None:
    """The two tensors whose elements `x` holds along its last axis, and whether they take turns there."""
    reshape = x.producer(ops.Reshape)
    joined = reshape.operands[0] if reshape else x
    concat = joined.producer(ops.Concat)
    if not concat or len(concat.operands) != 2 or concat.op.axis != joined.rank - 1:
        return None
    first, second = concat.operands
    if first.type != second.type:
        return None
    if not reshape:
        return first, second, False
    lifts = [part.producer(ops.Reshaping) for part in concat.operands]
    parts = [lift.operands[0] for lift in lifts if lift and (*lift.operands[0].shape, 1) == first.shape]
    if len(parts) != 2 or not parts[0].rank or x.shape != (*parts[0].shape[:-1], 2 * parts[0].shape[-1]):
        return None
    return parts[0], parts[1], True


def _paired(first: Value, second: Value, interleaved: bool) -> _Features | None:
    """The run of features of which these are the first and the second of each pair."""
    a, b = _features(first), _features(second)
    if not a or not b or a.whole is not b.whole or not a.places or not first.dtype.is_float:
        return None
    half = len(a.places)
    run = range(a.places[0], a.places[0] + 2 * half)
    expected = (run[::2], run[1::2]) if interleaved else (run[:half], run[half:])
    return _Features(a.whole, run) if (a.places, b.places) == expected else None


def _factors(x: Value) -> Iterator[tuple[Value, Value]]:
    """Those of a private product, in both orders, where the second is a table for the first."""
    if product := x.private_producer(ops.Mul):
        for features, table in (product.operands, product.operands[::-1]):
            if features.rank and table.shape[-1:] == features.shape[-1:] and broadcasts_into(table, features):
                yield features, table


def _terms(total: Node[Op] | None) -> Iterator[tuple[Value, Value, Value, Value]]:
    """Each reading of a sum or difference as `a * s` and `b * t`."""
    if total:
        orders = [total.operands, total.operands[::-1]] if isinstance(total.op, ops.Add) else [total.operands]
        for left, right in orders:
            yield from ((*one, *other) for one in _factors(left) for other in _factors(right))


@RecognizeRotary.rule(ops.Add)
def turned_copy(node: Node[ops.Add], b: Builder) -> Value | None:
    """x * cos + concat(-second(x), first(x)) * sin = rotary(x, cos, sin)"""
    for x, cos, turned, sin in _terms(node):
        if not (pairs := _joined_pairs(turned)) or not (negation := pairs[0].producer(ops.Neg)):
            continue
        _, first, interleaved = pairs
        if (run := _paired(first, negation.operands[0], interleaved)) and run == _features(x):
            return b.emit(ops.Rotary(interleaved), x, cos, sin)
    return None


@RecognizeRotary.rule(ops.Concat, ops.Reshape)
def complex_product(node: Node[Op], b: Builder) -> Value | None:
    """concat(first(x) * cos - second(x) * sin, second(x) * cos + first(x) * sin) = rotary(x, ...)"""
    if not (pairs := _joined_pairs(node.result)):
        return None
    real, imaginary, interleaved = pairs
    for first, cos, second, sin in _terms(real.private_producer(ops.Sub)):
        run = _paired(first, second, interleaved)
        if run and (second, cos, first, sin) in _terms(imaginary.private_producer(ops.Add)):
            return rotate_pairs(b, run.emit(b), cos, sin, interleaved)
    return None


@RecognizeRotary.rule(ops.Concat)
def partial_rotation(node: Node[ops.Concat], b: Builder) -> Value | None:
    """concat(rotary(x[:n], cos, sin), x[n:]) = rotary(x, cos, sin)"""
    rotary = node.operands[0].private_producer(ops.Rotary)
    if not rotary or len(node.operands) != 2 or node.op.axis != node.result.rank - 1:
        return None
    turned, rest = _features(rotary.operands[0]), _features(node.operands[1])
    if not turned or not rest or turned.whole is not rest.whole:
        return None
    run = range(turned.places[0], turned.places[0] + len(turned.places) + len(rest.places))
    if (turned.places, rest.places) != (run[: len(turned.places)], run[len(turned.places) :]):
        return None
    return b.emit(rotary.op, _Features(turned.whole, run).emit(b), *rotary.operands[1:])
