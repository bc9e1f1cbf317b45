"""Box selection and region pooling."""

from __future__ import annotations

import math

from irc.frontends.onnx.lowering import LOWERINGS, SourceNode
from irc.frontends.onnx.ops.common import scalar
from irc.ir import Builder, DType, Value, ops
from irc.ir.checks import require


@LOWERINGS.register("NonMaxSuppression")
def non_max_suppression(b: Builder, node: SourceNode) -> Value:
    def bound(index: int, default: float, dtype: DType) -> Value:
        value = node.optional(index)
        return b.const(default, dtype) if value is None else scalar(b, value)

    boxes = node.input()
    if node.get("center_point_box"):
        centres, sides = b.emit_all(ops.Split(2), boxes, b.sizes([2, 2]))
        reach = b.mul(sides, 0.5)
        boxes = b.concat([b.sub(centres, reach), b.add(centres, reach)], 2)
    limits = bound(2, 0, DType.INT64), bound(3, 0, boxes.dtype), bound(4, -math.inf, boxes.dtype)
    return b.emit(ops.NonMaxSuppression(), boxes, node.input(1), *limits)


@LOWERINGS.register("RoiAlign")
def roi_align(b: Builder, node: SourceNode) -> Value:
    mode = node.get("mode", "avg").lower()
    rule = node.get("coordinate_transformation_mode", "half_pixel" if node.opset >= 16 else "output_half_pixel")
    require(mode in ("avg", "max"), f"unknown mode {mode!r}")
    require(rule in ("half_pixel", "output_half_pixel"), f"unknown coordinate_transformation_mode {rule!r}")
    op = ops.RoiAlign(
        (node.get("output_height", 1), node.get("output_width", 1)),
        node.get("spatial_scale", 1.0),
        node.get("sampling_ratio", 0),
        mode,
        aligned=rule == "half_pixel",
        layout="channels_first",
    )
    return b.emit(op, *node.operands)


@LOWERINGS.register("MaxRoiPool")
def max_roi_pool(b: Builder, node: SourceNode) -> Value:
    require(len(node["pooled_shape"]) == 2, "pooled_shape must hold a height and a width")
    images, boxes = b.emit_all(ops.Split(1), node.input(1), b.sizes([1, 4]))
    op = ops.RoiPool(node["pooled_shape"], node.get("spatial_scale", 1.0), layout="channels_first")
    return b.emit(op, node.input(), boxes, b.cast(b.squeeze(images, [1]), DType.INT64))
