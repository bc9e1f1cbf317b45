"""Non-maximum suppression, and the decoding of an SSD's boxes."""

from __future__ import annotations

import math

import numpy as np

from irc.frontends.lowering import Unsupported, static_array
from irc.frontends.slicing import split_evenly
from irc.frontends.tflite.lowering import SourceNode, lowering
from irc.ir import Builder, DType, Value, checks, ops
from irc.ir.compositions import fit_axis, pick_boxes
from irc.ir.sizes import as_size, positions, size_of

_DETECTIONS_PER_CLASS = 100  # LiteRT's default
_FLOAT32 = np.finfo(np.float32)


def _just_below(b: Builder, threshold: Value) -> Value:
    """The float32 before `threshold`, which turns the IR's `>` into LiteRT's `>=`. Subnormals may count as 0."""
    threshold = b.reshape(threshold, [])
    checks.common_dtype(threshold, kinds=checks.FLOAT)
    shrunk = b.mul(threshold, 1 - float(_FLOAT32.epsneg))
    lowered = b.where(b.emit(ops.Less(), threshold, 0), b.div(threshold, 1 - float(_FLOAT32.epsneg)), shrunk)
    return b.where(b.emit(ops.Equal(), threshold, 0), -float(_FLOAT32.tiny), lowered)


@lowering("NON_MAX_SUPPRESSION_V4")
def non_max_suppression(
    b: Builder, node: SourceNode, boxes: Value, scores: Value, limit: Value, overlap: Value, floor: Value
) -> list[Value]:
    """The picks, padded with zeros to the limit, and their count."""
    below, limit = _just_below(b, overlap), as_size(b, limit)
    # At a threshold of 0 the first pick suppresses all others, and runtimes take no threshold below that.
    most = b.where(b.emit(ops.Less(), below, 0), b.emit(ops.Min(), limit, 1), limit)
    picks = pick_boxes(b, boxes, scores, most, b.emit(ops.Max(), below, 0), floor)
    return [fit_axis(b, b.cast(picks, DType.INT32), 0, limit), b.cast(size_of(b, picks, 0), DType.INT32)]


@lowering("NON_MAX_SUPPRESSION_V5")
def non_max_suppression_with_scores(
    b: Builder, node: SourceNode, boxes: Value, scores: Value, limit: Value, overlap: Value, floor: Value, sigma: Value
) -> list[Value]:
    if static_array(sigma, "sigma").any():
        raise Unsupported("soft suppression, which LiteRT mixes with the hard kind")
    picks, count = non_max_suppression(b, node, boxes, scores, limit, overlap, floor)
    return [picks, fit_axis(b, b.emit(ops.Gather(), scores, b.slice(picks, 0, 0, count)), 0, limit), count]


@lowering("TFLite_Detection_PostProcess")
def detection_postprocess(b: Builder, node: SourceNode, encodings: Value, scores: Value, anchors: Value) -> list[Value]:
    """The corners, classes and scores of one image's best boxes, padded with zeros, and their count."""
    checks.check_rank(encodings, 3, "the box encodings")
    checks.check_rank(scores, 3, "the class predictions")
    checks.common_dtype(encodings, scores, anchors, kinds=checks.FLOAT)
    most, labels, classes = map(node.custom_integer, ("max_detections", "max_classes_per_detection", "num_classes"))
    checks.require(min(most, labels, classes) > 0, "its counts of detections and classes must be positive")
    checks.require(scores.shape[2] in (classes, classes + 1), f"{scores.type} does not hold {classes} classes")
    boxes = _decode_boxes(b, node, b.squeeze(encodings, [0]), anchors)
    scores = b.slice(b.squeeze(scores, [0]), 1, -classes)  # the background, if any, comes first
    overlap = b.const(node.custom_number("nms_iou_threshold"), DType.FLOAT32)
    floor = _just_below(b, b.const(node.custom_number("nms_score_threshold"), DType.FLOAT32))

    if node.custom_number("use_regular_nms", 0):
        per_class = as_size(b, min(node.custom_integer("detections_per_class", _DETECTIONS_PER_CLASS), most))
        by_class = b.unsqueeze(b.transpose(scores, [1, 0]), [0])
        rows = b.emit(ops.NonMaxSuppression(), b.unsqueeze(boxes, [0]), by_class, per_class, overlap, floor)
        count = b.emit(ops.Min(), size_of(b, rows, 0), most)
        # Scores of -inf stand behind the survivors, so that there are always enough to rank.
        survivors = b.pad(b.emit(ops.GatherND(), by_class, rows), [(0, most)], -math.inf)
        best, order = b.emit_all(ops.TopK(0), survivors, as_size(b, most))
        rows = b.emit(ops.Gather(), b.pad(rows, [(0, most), (0, 0)]), order)
        picks, chosen = b.emit(ops.Gather(1), rows, b.const(2)), b.slice(rows, 1, 1, 2)
        best, slots = b.unsqueeze(best, [1]), 1
    else:
        found = pick_boxes(b, boxes, b.emit(ops.ReduceMax((1,)), scores), as_size(b, most), overlap, floor)
        count, picks = size_of(b, found, 0), b.reshape(fit_axis(b, found, 0, as_size(b, most)), [most])
        best, chosen = b.emit_all(ops.TopK(1), b.emit(ops.Gather(), scores, picks), as_size(b, min(labels, classes)))
        slots = labels

    is_real = b.unsqueeze(b.emit(ops.Less(), positions(b, most), count), [1, 2])

    def listed(values: Value) -> Value:
        """From `[most, labels, width]` to `[1, most * labels, width]`, with zeros for what was not found."""
        values = fit_axis(b, b.where(is_real, b.cast(values, DType.FLOAT32), 0), 1, as_size(b, slots))
        return fit_axis(b, b.reshape(values, [1, most * slots, -1]), 1, as_size(b, most * labels))

    corners = b.expand(b.unsqueeze(b.emit(ops.Gather(), boxes, picks), [1]), [most, b.size(best, 1), 4])
    numbers = (b.squeeze(listed(b.unsqueeze(values, [2])), [2]) for values in (chosen, best))
    return [listed(corners), *numbers, b.reshape(b.cast(count, DType.FLOAT32), [1])]


def _decode_boxes(b: Builder, node: SourceNode, encodings: Value, anchors: Value) -> Value:
    """From shifts and log sizes, relative to anchors of (y, x, height, width), to (top, left, bottom, right)."""
    checks.check_shape(anchors, (encodings.shape[0], 4), "the anchors")
    scales = b.const([node.custom_number(f"{part}_scale") for part in "yxhw"], DType.FLOAT32)
    shifts, log_sizes = split_evenly(b, b.div(b.slice(encodings, 1, 0, 4), scales), 1, 2)
    origins, sizes = split_evenly(b, anchors, 1, 2)
    centres = b.add(b.mul(shifts, sizes), origins)
    halves = b.mul(b.emit(ops.Exp(), log_sizes), b.mul(sizes, 0.5))
    return b.concat([b.sub(centres, halves), b.add(centres, halves)], 1)
