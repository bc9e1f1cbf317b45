"""Non-maximum suppression as a loop that picks one box at a time."""

from __future__ import annotations

import math

import attrs
import numpy as np

from irc.ir import Builder, DType, Node, Value, ops
from irc.ir.compositions import pick, widened
from irc.ir.sizes import axis_size, size_of
from irc.transforms.decompositions.registry import decomposition
from irc.transforms.decompositions.taps import counting

_NO_BOX = -1
"""Marks a slot for a pick that was never made."""


@attrs.frozen
class _Boxes:
    """The sides and areas of boxes, each `[images, 1, count]`, so that they broadcast against the scores."""

    lows: list[Value]
    highs: list[Value]
    areas: Value

    @classmethod
    def of(cls, b: Builder, boxes: Value) -> _Boxes:
        coordinates = [b.unsqueeze(pick(b, boxes, 2, slot), [1]) for slot in range(4)]
        ends = list(zip(coordinates[:2], coordinates[2:], strict=True))
        areas = b.emit(ops.Abs(), b.mul(*(b.sub(*pair) for pair in ends)))
        return cls([b.emit(ops.Min(), *pair) for pair in ends], [b.emit(ops.Max(), *pair) for pair in ends], areas)

    def overlaps(self, b: Builder, chosen: Value) -> Value:
        """The intersection over union of each box with those `chosen`, `[images, classes, 1]`."""
        sides = []
        for low, high in zip(self.lows, self.highs, strict=True):
            start = b.emit(ops.Max(), low, _of_chosen(b, low, chosen))
            stop = b.emit(ops.Min(), high, _of_chosen(b, high, chosen))
            sides.append(b.emit(ops.Max(), b.sub(stop, start), 0))
        shared = b.mul(*sides)
        ratio = b.div(shared, b.sub(b.add(self.areas, _of_chosen(b, self.areas, chosen)), shared))
        return b.where(b.emit(ops.Greater(), ratio, 0), ratio, 0)  # two boxes of no area give NaN


def _positions(b: Builder, x: Value, axis: int) -> Value:
    return counting(b, axis_size(b, x, axis, DType.INT32), DType.INT32)


def _of_chosen(b: Builder, x: Value, chosen: Value) -> Value:
    starts = b.mul(_positions(b, x, 0), axis_size(b, x, 2, DType.INT32))
    return b.emit(ops.Gather(), b.reshape(x, [-1]), b.add(b.unsqueeze(starts, [1, 2]), chosen))


def _nonzero_positions(b: Builder, flags: Value) -> Value:
    return b.cast(b.reshape(b.emit(ops.NonZero(), flags), [-1]), DType.INT32)


def _candidates(b: Builder, boxes: Value, scores: Value, threshold: Value) -> tuple[Value, _Boxes, Value]:
    """The indices, boxes and scores of those that pass the threshold in some class, which are mostly few.

    A spare box that scores -inf comes last. It keeps the loop free of empty tensors, which runtimes handle badly.
    """
    boxes = b.pad(widened(b, boxes), [(0, 0), (0, 1), (0, 0)])
    scores = b.pad(widened(b, scores), [(0, 0), (0, 0), (0, 1)], -math.inf)
    passes = b.emit(ops.Greater(), scores, threshold)
    is_spare = b.emit(ops.Equal(), _positions(b, scores, 2), b.sub(axis_size(b, scores, 2, DType.INT32), 1))
    kept = _nonzero_positions(b, b.emit(ops.Or(), b.emit(ops.ReduceMax((0, 1)), passes), is_spare))
    scores = b.emit(ops.Gather(2), b.where(passes, scores, -math.inf), kept)
    return kept, _Boxes.of(b, b.emit(ops.Gather(1), boxes, kept)), scores


def _most_picks(b: Builder, limit: Value, scores: Value) -> Value:
    most = b.emit(ops.Min(), b.cast(limit, DType.INT64), size_of(b, scores, 2))
    return b.cast(b.emit(ops.Max(), most, 0), DType.INT32)


def _best(b: Builder, scores: Value) -> tuple[Value, Value]:
    """The position of the best score of each class, and whether it is above -inf. Both are `[images, classes, 1]`."""
    position = b.cast(b.emit(ops.ArgMax(2, keepdims=True), scores), DType.INT32)
    return position, b.emit(ops.ReduceMax((2,), keepdims=True), b.emit(ops.Greater(), scores, -math.inf))


def _is_at(b: Builder, x: Value, position: Value) -> Value:
    return b.emit(ops.Equal(), _positions(b, x, 2), position)


@decomposition(ops.NonMaxSuppression)
def non_max_suppression(node: Node[ops.NonMaxSuppression], b: Builder) -> Value:
    """non_max_suppression = a loop in which every class picks its best box that overlaps no earlier pick too much"""
    boxes, scores, limit, iou_threshold, score_threshold = node.operands
    kept, extents, scores = _candidates(b, boxes, scores, widened(b, score_threshold))
    most, classes = _most_picks(b, limit, scores), [b.size(scores, 0), b.size(scores, 1)]

    def goes_on(step: Value, found_any: Value, *_: Value) -> Value:
        return b.emit(ops.And(), b.emit(ops.Less(), step, most), found_any)

    def pick_next(step: Value, _: Value, picks: Value, worst: Value, bound: Value) -> list[Value]:
        """`worst` is each box's largest overlap with a pick, and infinite for the picks themselves."""
        best, found = _best(b, b.where(b.emit(ops.LessEqual(), worst, widened(b, bound)), scores, -math.inf))
        picks = b.where(_is_at(b, picks, step), b.where(found, b.emit(ops.Gather(), kept, best), _NO_BOX), picks)
        worst = b.where(_is_at(b, worst, best), math.inf, b.emit(ops.Max(), worst, extents.overlaps(b, best)))
        if node.op.eta < 1:
            bound = b.where(b.emit(ops.Greater(), bound, 0.5), b.mul(bound, node.op.eta), bound)
        return [b.add(step, 1), b.emit(ops.ReduceMax((0, 1, 2)), found), picks, worst, bound]

    first = [
        b.const(0, DType.INT32),
        b.const(True),
        b.expand(b.const(_NO_BOX, DType.INT32), [*classes, b.add(most, 1)]),
        b.expand(b.const(-math.inf, scores.dtype), b.shape(scores)),
        b.emit(ops.Min(), iou_threshold, float(np.finfo(iou_threshold.dtype.numpy).max)),
    ]
    return _rows(b, b.while_(first, goes_on, pick_next)[2])


def _rows(b: Builder, picks: Value) -> Value:
    """The (image, class, box) of each slot of `picks`, `[images, classes, slots]`, that holds a box."""
    images, labels = b.unsqueeze(_positions(b, picks, 0), [1, 2]), b.unsqueeze(_positions(b, picks, 1), [1])
    columns = [b.reshape(b.expand(column, b.shape(picks)), [-1, 1]) for column in (images, labels, picks)]
    made = _nonzero_positions(b, b.emit(ops.Greater(), b.reshape(picks, [-1]), _NO_BOX))
    return b.cast(b.emit(ops.Gather(), b.concat(columns, 1), made), DType.INT64)


@decomposition(ops.SoftNonMaxSuppression)
def soft_non_max_suppression(node: Node[ops.SoftNonMaxSuppression], b: Builder) -> list[Value]:
    """soft_non_max_suppression = a loop that picks the best box, and lowers the scores of those that it overlaps"""
    boxes, scores, limit, *settings = node.operands
    iou_threshold, score_threshold, sigma = (widened(b, setting) for setting in settings)
    kept, extents, scores = _candidates(b, b.unsqueeze(boxes, [0]), b.unsqueeze(scores, [0, 1]), score_threshold)
    most, is_soft = _most_picks(b, limit, scores), b.emit(ops.Greater(), sigma, 0)
    rate = b.div(-0.5, b.where(is_soft, sigma, 1))

    def goes_on(step: Value, current: Value, *_: Value) -> Value:
        any_left = b.emit(ops.ReduceMax((0, 1, 2)), b.emit(ops.Greater(), current, -math.inf))
        return b.emit(ops.And(), b.emit(ops.Less(), step, most), any_left)

    def pick_next(step: Value, current: Value, picks: Value, finals: Value) -> list[Value]:
        best, _ = _best(b, current)
        slot = _is_at(b, picks, step)
        picks = b.where(slot, b.emit(ops.Gather(), kept, best), picks)
        finals = b.where(slot, _of_chosen(b, current, best), finals)
        overlaps = extents.overlaps(b, best)
        decayed = b.mul(current, b.emit(ops.Exp(), b.mul(b.mul(overlaps, overlaps), rate)))
        pruned = b.where(b.emit(ops.Greater(), overlaps, iou_threshold), -math.inf, current)
        lowered = b.where(is_soft, decayed, pruned)
        # Both scores are tested, since a runtime may multiply -inf into a finite number.
        passes = b.emit(ops.And(), *(b.emit(ops.Greater(), score, score_threshold) for score in (current, lowered)))
        current = b.where(_is_at(b, current, best), -math.inf, b.where(passes, lowered, -math.inf))
        return [b.add(step, 1), current, picks, finals]

    slots = [b.expand(b.const(0, dtype), [1, 1, b.add(most, 1)]) for dtype in (DType.INT32, scores.dtype)]
    count, _, *filled = b.while_([b.const(0, DType.INT32), scores, *slots], goes_on, pick_next)
    made = [b.slice(b.reshape(vector, [-1]), 0, 0, count) for vector in filled]
    return [b.cast(vector, result.dtype) for vector, result in zip(made, node.results, strict=True)]


def suppress_separately(node: Node[ops.NonMaxSuppression], b: Builder) -> Value | None:
    """non_max_suppression = a loop that joins that of each image, or class, for targets whose kernel takes only one"""
    boxes, scores, *settings = node.operands
    axis = next((axis for axis in (0, 1) if scores.shape[axis] != 1), None)
    if axis is None or node.op.eta != 1:
        return None
    count = size_of(b, scores, axis)

    def append(index: Value, rows: Value) -> list[Value]:
        position = b.unsqueeze(index, [0])
        own_boxes = boxes if axis else b.emit(ops.Gather(), boxes, position)
        picks = b.emit(node.op, own_boxes, b.emit(ops.Gather(axis), scores, position), *settings)
        labelled = b.add(picks, b.mul(index, np.eye(3, dtype=np.int64)[axis]))
        return [b.add(index, 1), b.concat([rows, labelled], 0)]

    # A spare first row keeps the state from being empty.
    first = [b.const(0, DType.INT64), b.const([[0, 0, 0]], DType.INT64)]
    _, rows = b.while_(first, lambda index, _: b.emit(ops.Less(), index, count), append)
    return b.slice(rows, 0, 1)
