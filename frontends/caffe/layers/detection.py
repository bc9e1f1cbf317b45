"""The layers of SSD and Fast R-CNN."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from irc.frontends.caffe.layers.common import MAX_TABLE, image_sizes, label, require_batch, static_sizes
from irc.frontends.caffe.lowering import LOWERINGS, Layer
from irc.frontends.lowering import Unsupported
from irc.ir import Builder, DType, Value, ops
from irc.ir.checks import check_shape, require
from irc.ir.compositions import filled, merge_axes
from irc.ir.sizes import positions, product


@LOWERINGS.register("ROIPooling")
def roi_pooling(b: Builder, layer: Layer, x: Value, rois: Value) -> Value:
    p = layer.spec.roi_pooling_param
    require_batch(rois)
    rows = merge_axes(b, rois, 1)
    check_shape(rows, (rows.shape[0], 5), "the regions")
    images = b.cast(b.squeeze(b.slice(rows, 1, 0, 1), [1]), DType.INT64)
    op = ops.RoiPool((p.pooled_h, p.pooled_w), p.spatial_scale, layout="channels_first")
    return b.emit(op, x, b.slice(rows, 1, 1), images)


@LOWERINGS.register("PriorBox")
def prior_box(b: Builder, layer: Layer, features: Value, image: Value) -> Value:
    """A constant `[1, 2, boxes * 4]`: the corners of the boxes around each cell, then their variances."""
    p = layer.spec.prior_box_param
    cells = np.array(image_sizes(features)[::-1])
    extent = np.array((p.img_w or p.img_size, p.img_h or p.img_size))
    extent = extent if extent.all() else np.array(image_sizes(image)[::-1])
    steps = np.array((p.step_w or p.step, p.step_h or p.step))
    steps = steps if steps.all() else extent / cells
    require(len(p.variance) in (0, 1, 4), "variance must be given once or four times")
    halves = np.array(_prior_sizes(p)) / 2
    require(math.prod(cells.tolist()) * halves.size * 4 <= MAX_TABLE, "there are too many boxes")
    with np.errstate(all="ignore"):
        centres = ((np.stack(np.meshgrid(*map(np.arange, cells)), -1) + p.offset) * steps)[:, :, None]
        corners = np.concatenate([(centres - halves) / extent, (centres + halves) / extent], -1).astype(np.float32)
    corners = corners.clip(0, 1) if p.clip else corners
    variances = np.broadcast_to(np.array(list(p.variance) or [0.1], np.float32), corners.shape)
    return b.const(np.stack([corners, variances]).reshape(1, 2, -1))


def _prior_sizes(p: Any) -> list[tuple[float, float]]:
    """The width and height of each box around one cell."""
    positive = all(0 < number < math.inf for number in (*p.min_size, *p.max_size, *p.aspect_ratio))
    require(p.min_size and positive, "needs a min_size, and sizes and ratios must be positive")
    require(len(p.max_size) in (0, len(p.min_size)), "needs one max_size per min_size, or none")
    ratios = [1.0]
    for ratio in p.aspect_ratio:
        if all(abs(ratio - earlier) >= 1e-6 for earlier in ratios):
            ratios += [ratio, 1 / ratio] if p.flip else [ratio]
    boxes: list[tuple[float, float]] = []
    for index, size in enumerate(map(int, p.min_size)):  # SSD cuts off the fraction of a size
        boxes.append((size, size))
        if p.max_size:
            side = math.sqrt(size * int(p.max_size[index]))
            boxes.append((side, side))
        boxes += [(size * math.sqrt(ratio), size / math.sqrt(ratio)) for ratio in ratios[1:]]
    return boxes


@LOWERINGS.register("DetectionOutput")
def detection_output(
    b: Builder, layer: Layer, offsets: Value, confidences: Value, priors: Value, *rest: Value
) -> Value:
    """`[1, 1, detections, 7]`: rows of image, class, score and corners, by image, then class, then score."""
    p = layer.spec.detection_output_param
    if rest:
        raise Unsupported("forks differ on the meaning of a fourth bottom")
    if not p.normalized_bbox:
        raise Unsupported("`normalized_bbox: false` measures boxes in pixels")
    require(priors.rank >= 3 and offsets.rank and confidences.rank, "needs offsets, confidences and priors as bottoms")
    count, images = math.prod(static_sizes(priors, 2)) // 4, b.size(offsets, 0)
    require(0 < count * p.num_classes <= MAX_TABLE, "num_classes must be positive, and fit the confidences")
    scores = b.transpose(b.reshape(confidences, [images, count, p.num_classes]), (0, 2, 1))
    offsets = b.reshape(offsets, [images, count, 1 if p.share_location else p.num_classes, 4])
    boxes = _decode(b, p, b.transpose(offsets, (0, 2, 1, 3)), b.reshape(b.slice(priors, 0, 0, 1), [2, count, 4]))

    classes = np.arange(p.num_classes)
    classes = classes[classes != p.background_label_id]
    require(classes.size and p.nms_param.top_k and p.keep_top_k, "num_classes, top_k and keep_top_k leave nothing")
    best = count if p.nms_param.top_k < 0 else min(count, p.nms_param.top_k)
    scores, order = b.emit_all(ops.TopK(2), b.emit(ops.Gather(1), scores, classes), np.int64(best))
    if p.share_location:
        boxes = b.emit(ops.Gather(1, batch_dims=1), b.squeeze(boxes, [1]), order)
    else:
        boxes = b.emit(ops.Gather(2, batch_dims=2), b.emit(ops.Gather(1), boxes, classes), order)

    image_ids = b.cast(positions(b, images), DType.FLOAT32)
    ids = [b.unsqueeze(image_ids, (1, 2, 3)), b.const(classes[:, None, None], DType.FLOAT32)]
    columns = [b.expand(column, [images, classes.size, best, 1]) for column in ids]
    rows = merge_axes(b, b.concat([*columns, b.unsqueeze(scores, [3]), boxes], 3), 0, 3)
    kept = _survivors(b, p, boxes, scores)

    # A batch without any detection gives one row per image, of its index and then -1s.
    blanks = b.pad(b.unsqueeze(image_ids, [1]), [(0, 0), (0, 6)], -1.0)
    nothing = b.emit(ops.Not(), b.emit(ops.ReduceMax((0,)), kept))
    chosen = b.emit(ops.NonZero(), b.concat([kept, b.expand(nothing, [images])], 0))
    return b.unsqueeze(b.emit(ops.Gather(), b.concat([rows, blanks], 0), b.squeeze(chosen, [1])), (0, 1))


def _halves(b: Builder, boxes: Value) -> list[Value]:
    return b.emit_all(ops.Split(boxes.rank - 1), boxes, b.sizes([2, 2]))


def _decode(b: Builder, p: Any, offsets: Value, priors: Value) -> Value:
    """The corners that `[..., count, 4]` offsets give to `[2, count, 4]` priors."""
    corners, variances = (b.emit(ops.Gather(), priors, np.int64(row)) for row in range(2))
    if not p.variance_encoded_in_target:
        offsets = b.mul(offsets, variances)
    low, high = _halves(b, corners)
    size, code = b.sub(high, low), label(p, "code_type")
    if code == "CENTER_SIZE":
        shift, growth = _halves(b, offsets)
        centre = b.add(b.mul(shift, size), b.mul(b.add(low, high), 0.5))
        half = b.mul(b.emit(ops.Exp(), growth), b.mul(size, 0.5))
        boxes = b.concat([b.sub(centre, half), b.add(centre, half)], offsets.rank - 1)
    else:
        boxes = b.add(offsets if code == "CORNER" else b.mul(offsets, b.concat([size, size], 1)), corners)
    return b.emit(ops.Clip(0.0, 1.0), boxes) if p.clip else boxes


def _survivors(b: Builder, p: Any, boxes: Value, scores: Value) -> Value:
    """A flat mask of the `[images, classes, count]` candidates that pass suppression and `keep_top_k`."""
    classes, count = static_sizes(scores, 1)
    images = b.size(scores, 0)
    if label(p, "code_type") != "CENTER_SIZE":
        # To Caffe a box that is inside out overlaps nothing.
        low, high = _halves(b, boxes)
        boxes = b.concat([low, b.emit(ops.Max(), low, high)], 3)
    groups = product(b, [images, classes])
    floor = p.confidence_threshold if p.HasField("confidence_threshold") else -math.inf
    picks = b.emit(
        ops.NonMaxSuppression(p.nms_param.eta),
        b.reshape(boxes, [groups, count, 4]),
        b.reshape(scores, [groups, 1, count]),
        np.int64(count),
        p.nms_param.nms_threshold,
        floor,
    )
    flat_scores = merge_axes(b, scores, 0)
    places = b.emit(ops.ReduceSum((1,)), b.mul(picks, np.array([count, 0, 1])))
    dropped = filled(b, b.shape(flat_scores), -math.inf, DType.FLOAT32)
    left = b.emit(ops.ScatterElements(0), dropped, places, b.emit(ops.Gather(), flat_scores, places))
    if 0 < p.keep_top_k < classes * count:
        left, dropped = (b.reshape(x, [images, classes * count]) for x in (left, dropped))
        best, order = b.emit_all(ops.TopK(1), left, np.int64(p.keep_top_k))
        left = merge_axes(b, b.emit(ops.ScatterElements(1), dropped, order, best), 0)
    return b.emit(ops.Greater(), left, -math.inf)
