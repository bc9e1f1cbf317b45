"""Resizing and sampling."""

from __future__ import annotations

import math
import typing
from collections.abc import Sequence
from typing import Any

import numpy as np

from irc.frontends.lowering import Unsupported, static_array
from irc.frontends.onnx.lowering import LOWERINGS, SourceNode
from irc.frontends.onnx.ops.common import natural_axes
from irc.ir import Builder, Dim, DType, InferenceError, Value, checks, ops
from irc.ir.checks import require
from irc.ir.ops.sampling import Coordinates, Interpolation, Rounding
from irc.ir.sizes import positions

_OLD_MODES = {"bilinear": "linear", "bicubic": "cubic"}
# With 8 bits of scale, the float32 product is exact for sizes up to 2**16.
_MAX_EXACT_NUMERATOR = 256


def _choice(node: SourceNode, name: str, default: str, allowed: Sequence[str]) -> Any:
    value = _OLD_MODES.get(node.get(name), node.get(name, default))
    require(value in allowed, f"{name} must be one of {', '.join(allowed)}, got {value!r}")
    return value


def _given(node: SourceNode, index: int) -> Value | None:
    """An optional input, for which an empty tensor also stands."""
    value = node.optional(index)
    return None if value is None or 0 in value.shape else value


def _scaled_size(b: Builder, size: int | Value, scale: np.float32) -> int | Value:
    """`floor(size * scale)` in float32, in integer arithmetic where that is the same, which keeps sizes symbolic."""
    if isinstance(size, int):
        return math.floor(np.float32(size) * scale)
    numerator, denominator = float(scale).as_integer_ratio()
    if numerator > _MAX_EXACT_NUMERATOR:
        return b.cast(b.mul(b.cast(size, DType.FLOAT32), scale), DType.INT64)
    grown = size if numerator == 1 else b.mul(size, numerator)
    return grown if denominator == 1 else b.emit(ops.FloorDiv(), grown, denominator)


def _is_ratio(scale: np.float32, result: int | Value, size: Dim) -> bool:
    if isinstance(result, int) and isinstance(size, int):
        return bool(not size or np.float32(result / size) == scale)
    return float(scale).is_integer()


def _sizes_on(b: Builder, x: Value, axes: Sequence[int]) -> Value:
    return b.cast(b.sizes([b.size(x, axis) for axis in axes]), DType.FLOAT32)


def _by_scales(b: Builder, op: ops.Resize, x: Value, scales: Value) -> Value:
    checks.check_shape(scales, (len(op.axes),), "scales")
    if scales.const is None:
        floored = b.cast(b.mul(_sizes_on(b, x, op.axes), scales), DType.INT64)
        return b.emit(op.replace(sized_by_scales=True), x, floored, scales)
    require(np.all((scales.const > 0) & (scales.const < 2**31)), f"scales must be positive, got {scales.const}")
    factors = {axis: scale for axis, scale in zip(op.axes, scales.const, strict=True) if scale != 1}
    if not factors:
        return x
    sizes = [_scaled_size(b, b.size(x, axis), scale) for axis, scale in factors.items()]
    implied = (op.coordinates == "align_corners" and not op.antialias) or all(
        _is_ratio(scale, size, x.shape[axis]) for size, (axis, scale) in zip(sizes, factors.items(), strict=True)
    )
    exact = [] if implied else [np.array(list(factors.values()), np.float32)]
    return b.emit(op.replace(axes=tuple(factors), sized_by_scales=not implied), x, b.sizes(sizes), *exact)


def _by_sizes(b: Builder, op: ops.Resize, x: Value, sizes: Value) -> Value:
    known = checks.sizes_in(sizes, "sizes", len(op.axes))
    changed = [slot for slot, axis in enumerate(op.axes) if known[slot] != x.shape[axis]]
    if not changed:
        return x
    if len(changed) < len(known):
        sizes = b.emit(ops.Gather(), sizes, np.array(changed, np.int64))
    return b.emit(op.replace(axes=tuple(op.axes[slot] for slot in changed)), x, sizes)


def _keep_aspect(b: Builder, op: ops.Resize, x: Value, sizes: Value, policy: str) -> tuple[Value, Value]:
    """The sizes and scales that fit `x` within, or around, `sizes`."""
    current = _sizes_on(b, x, op.axes)
    pick = ops.ReduceMin if policy == "not_larger" else ops.ReduceMax
    scale = b.emit(pick((0,), keepdims=True), b.div(b.cast(sizes, DType.FLOAT32), current))
    return b.cast(b.add(b.mul(current, scale), 0.5), DType.INT64), b.expand(scale, [len(op.axes)])


def _resize_op(node: SourceNode, rank: int) -> ops.Resize:
    mode = _choice(node, "mode", "nearest", typing.get_args(Interpolation))
    rounding = _choice(node, "nearest_mode", "round_prefer_floor", typing.get_args(Rounding))
    rules = [rule for rule in typing.get_args(Coordinates) if rule != "crop"]
    rule = _choice(
        node, "coordinate_transformation_mode", "half_pixel", [*rules, "tf_crop_and_resize", "tf_half_pixel_for_nn"]
    )
    if rule == "tf_half_pixel_for_nn":
        # It lies half an element past half_pixel, which another rounding makes up for.
        shifted = {"floor": "round_prefer_ceil", "round_prefer_floor": "ceil"}
        if mode != "nearest" or rounding not in shifted:
            raise Unsupported("tf_half_pixel_for_nn is served for nearest with floor or round_prefer_floor")
        rule, rounding = "half_pixel", shifted[rounding]
    return ops.Resize(
        natural_axes(node.get("axes", range(rank)), rank),
        mode,
        "crop" if rule == "tf_crop_and_resize" else rule,
        rounding if mode == "nearest" else "round_prefer_floor",
        node.get("cubic_coeff_a", -0.75),
        node.get("exclude_outside", 0),
        mode != "nearest" and node.get("antialias", 0),
        node.get("extrapolation_value", 0.0),
    )


@LOWERINGS.register("Resize")
def resize(b: Builder, node: SourceNode) -> Value:
    if node.opset < 11:
        return upsample(b, node)
    x, scales, sizes = node.input(), _given(node, 2), _given(node, 3)
    op = _resize_op(node, x.rank)
    policy = _choice(node, "keep_aspect_ratio_policy", "stretch", ("stretch", "not_larger", "not_smaller"))
    crops = op.coordinates == "crop"
    if sizes is None:
        if scales is None:
            raise InferenceError("needs scales or sizes")
        if not crops:
            return _by_scales(b, op, x, scales)
        sizes = b.cast(b.mul(_sizes_on(b, x, op.axes), scales), DType.INT64)
    elif policy != "stretch":
        sizes, scales = _keep_aspect(b, op, x, sizes, policy)
    elif crops:
        scales = b.div(b.cast(sizes, DType.FLOAT32), _sizes_on(b, x, op.axes))
    else:
        return _by_sizes(b, op, x, sizes)
    roi = [b.reshape(b.cast(node.input(1), DType.FLOAT32), [2, len(op.axes)])] if crops else []
    return b.emit(op, x, sizes, scales, *roi)


@LOWERINGS.register("Upsample")
def upsample(b: Builder, node: SourceNode) -> Value:
    x, scales = node.input(), node.optional(1) or b.const(node["scales"], DType.FLOAT32)
    op = ops.Resize(tuple(range(x.rank)), _choice(node, "mode", "nearest", ("nearest", "linear")), "asymmetric")
    if op.mode == "linear":
        return _by_scales(b, op, x, scales)
    if node.op == "Upsample":
        return _by_scales(b, op.replace(rounding="floor"), x, scales)
    # The first Resize rounds down on the axes that grow, and up on those that shrink.
    factors = static_array(scales, "scales")
    x = _by_scales(b, op.replace(rounding="ceil"), x, b.const(np.minimum(factors, 1)))
    return _by_scales(b, op.replace(rounding="floor"), x, b.const(np.maximum(factors, 1)))


@LOWERINGS.register("GridSample")
def grid_sample(b: Builder, node: SourceNode) -> Value:
    op = ops.GridSample(
        _choice(node, "mode", "linear", typing.get_args(Interpolation)),
        _choice(node, "padding_mode", "zeros", ("zeros", "border", "reflection")),
        node.get("align_corners", 0),
        layout="channels_first",
    )
    return b.emit(op, node.input(0), node.input(1))


@LOWERINGS.register("AffineGrid")
def affine_grid(b: Builder, node: SourceNode) -> Value:
    theta, sizes = node.input(0), node.input(1)
    rank = len(checks.sizes_in(sizes, "size")) - 2
    checks.check_shape(theta, (*theta.shape[:1], rank, rank + 1), "theta")
    columns = b.unsqueeze(b.transpose(theta, (2, 0, 1)), range(2, 2 + rank))
    grid = b.emit(ops.Gather(), columns, np.int64(rank))
    for axis in range(rank):
        count = b.emit(ops.Gather(), sizes, 2 + axis)
        index, size = b.cast(positions(b, count, axis, rank + 1), theta.dtype), b.cast(count, theta.dtype)
        if node.get("align_corners"):
            centres = b.div(b.mul(index, 2), b.emit(ops.Max(), b.sub(size, 1), 1))
        else:
            centres = b.div(b.add(b.mul(index, 2), 1), size)
        grid = b.add(grid, b.mul(b.sub(centres, 1), b.emit(ops.Gather(), columns, np.int64(rank - 1 - axis))))
    return grid
