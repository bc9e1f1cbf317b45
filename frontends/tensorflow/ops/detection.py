"""Non-maximum suppression in all its versions."""

from __future__ import annotations

import math

from irc.frontends.lowering import Unsupported
from irc.frontends.tensorflow.lowering import INPUT_RANKS, SourceNode, lowering
from irc.ir import Builder, DType, Value, checks, ops
from irc.ir.compositions import filled, fit_axis, pick_boxes
from irc.ir.sizes import size_of, sizes_of

_VERSIONS = ["NonMaxSuppression", *(f"NonMaxSuppressionV{version}" for version in range(2, 6))]

INPUT_RANKS.update({op: {0: 2, 1: 1, 2: 0, 3: 0, 4: 0, 5: 0} for op in _VERSIONS})
INPUT_RANKS["CombinedNonMaxSuppression"] = {0: 4, 1: 3, 2: 0, 3: 0, 4: 0, 5: 0}


def _with_count(b: Builder, node: SourceNode, limit: Value, indices: Value, *others: Value) -> list[Value]:
    """The results, padded to the limit if the node asks for it, and how many of them are real."""
    results = [b.cast(indices, DType.INT32), *others]
    if node.flag("pad_to_max_output_size", False):
        results = [fit_axis(b, result, 0, limit) for result in results]
    return [*results, b.cast(size_of(b, indices, 0), DType.INT32)]


@lowering(*_VERSIONS[:3])
def non_max_suppression(
    b: Builder,
    node: SourceNode,
    boxes: Value,
    scores: Value,
    limit: Value,
    overlap: Value | None = None,
    floor: Value | None = None,
) -> Value:
    overlap = overlap or b.const(node.number("iou_threshold", 0.5))
    return b.cast(pick_boxes(b, boxes, scores, limit, overlap, floor or b.const(-math.inf)), DType.INT32)


@lowering("NonMaxSuppressionV4")
def non_max_suppression_v4(
    b: Builder, node: SourceNode, boxes: Value, scores: Value, limit: Value, overlap: Value, floor: Value
) -> list[Value]:
    return _with_count(b, node, limit, pick_boxes(b, boxes, scores, limit, overlap, floor))


@lowering("NonMaxSuppressionV5")
def non_max_suppression_v5(
    b: Builder, node: SourceNode, boxes: Value, scores: Value, limit: Value, overlap: Value, floor: Value, sigma: Value
) -> list[Value]:
    if sigma.const is not None and not sigma.const.any():
        indices = pick_boxes(b, boxes, scores, limit, overlap, floor)
        return _with_count(b, node, limit, indices, b.emit(ops.Gather(), scores, indices))
    picks = b.emit_all(ops.SoftNonMaxSuppression(), boxes, scores, limit, overlap, floor, sigma)
    return _with_count(b, node, limit, *picks)


@lowering("CombinedNonMaxSuppression")
def combined_non_max_suppression(
    b: Builder, node: SourceNode, boxes: Value, scores: Value, per_class: Value, total: Value, *thresholds: Value
) -> list[Value]:
    """The boxes, scores and classes of each image's best survivors over all classes, padded, and their count."""
    checks.check_rank(boxes, 4, "the boxes")
    checks.check_rank(scores, 3, "the scores")
    if not isinstance(boxes.shape[2], int):
        raise Unsupported("whether the classes share their boxes must be known when compiling")
    shared = boxes.shape[2] == 1
    images, count, classes = (size_of(b, scores, axis) for axis in range(3))
    boxes, scores = b.transpose(boxes, [0, 2, 1, 3]), b.transpose(scores, [0, 2, 1])
    # With boxes of its own, each class is searched as an image of its own.
    grouped = scores if shared else b.reshape(scores, [b.mul(images, classes), 1, count])
    candidates = b.reshape(boxes, [b.size(grouped, 0), count, 4])
    rows = b.emit(ops.NonMaxSuppression(), candidates, grouped, per_class, *thresholds)

    nothing = filled(b, sizes_of(b, grouped), -math.inf, scores.dtype)
    survivors = b.emit(ops.ScatterND(), nothing, rows, b.emit(ops.GatherND(), grouped, rows))
    size = b.cast(total, DType.INT64)
    if node.flag("pad_per_class", False):
        size = b.emit(ops.Min(), size, b.mul(b.cast(per_class, DType.INT64), classes))
    pairs = b.mul(classes, count)
    best, places = b.emit_all(ops.TopK(1), b.reshape(survivors, [images, pairs]), b.emit(ops.Min(), size, pairs))

    real = b.emit(ops.Greater(), best, -math.inf)
    listed = b.reshape(boxes, [images, count if shared else pairs, 4])
    chosen = b.emit(ops.Gather(1, batch_dims=1), listed, b.emit(ops.Mod(), places, count) if shared else places)
    results = [
        b.where(b.unsqueeze(real, [2]), b.emit(ops.Clip(0, 1), chosen) if node.flag("clip_boxes", True) else chosen, 0),
        b.where(real, best, 0),
        b.where(real, b.cast(b.emit(ops.FloorDiv(), places, count), scores.dtype), 0),
    ]
    found = b.emit(ops.ReduceSum((1,)), b.cast(real, DType.INT32))
    return [*(fit_axis(b, result, 1, size) for result in results), found]
