"""Resizing, and sampling on a grid."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from irc.frontends.lowering import Unsupported
from irc.frontends.pytorch.builder import FormulaBuilder
from irc.frontends.pytorch.lowering import LOWERINGS, Size, SourceNode
from irc.frontends.pytorch.ops.common import as_float, as_index, static_size
from irc.frontends.pytorch.ops.pooling import in_all_ranks
from irc.frontends.pytorch.ops.shape import broadcast_together
from irc.ir import DType, Value, ops
from irc.ir.compositions import stack
from irc.ir.sizes import as_size, positions

_FILTERED = ("upsample_linear1d", "upsample_bilinear2d", "upsample_trilinear3d", "upsample_bicubic2d")
_ANTIALIASED = ("_upsample_bilinear2d_aa", "_upsample_bicubic2d_aa")
_GRID_MODES: tuple[Any, ...] = ("linear", "nearest", "cubic")
_GRID_PADDINGS: tuple[Any, ...] = ("zeros", "border", "reflection")
# Factors such as 0.5 and 1.25 are short binary fractions. One such as 0.3 is not, and its numerator could overflow.
_MAX_DENOMINATOR = 2**10


def _scaled_size(b: FormulaBuilder, size: Size, factor: float) -> Value:
    """A power of two in the denominator keeps the size a formula that later shapes can follow."""
    numerator, denominator = float(factor).as_integer_ratio()
    if denominator <= _MAX_DENOMINATOR:
        return b.floor_div(b.mul(size, numerator), denominator)
    return as_size(b, b.mul(b.cast(as_size(b, size), DType.FLOAT64), factor))


@LOWERINGS.register(*in_all_ranks("upsample_nearest{}d", "_upsample_nearest_exact{}d"), *_FILTERED, *_ANTIALIASED)
def upsample(
    b: FormulaBuilder, x: Value, output_size: Sequence[Size] | None, node: SourceNode, align_corners: bool = False,
    scale_factors: Sequence[float] | None = None, scales: float | None = None,
    scales_d: float | None = None, scales_h: float | None = None, scales_w: float | None = None,
) -> Value:  # fmt: skip
    """Given factors, PyTorch places samples by them, and not by the ratio of the rounded sizes."""
    axes = tuple(range(2, x.rank))
    factors = scale_factors or [scales_d, scales_h, scales_w or scales][-len(axes) :]
    sizes = output_size or [_scaled_size(b, b.size(x, axis), factors[axis - 2] or 1) for axis in axes]
    uneven = {
        axis: factor
        for axis, size, factor in zip(axes, sizes, factors, strict=True)
        if factor and not align_corners and not _is_ratio(b, factor, size, x, axis)
    }
    if "nearest" in node.op:
        is_exact = "exact" in node.op
        if not uneven:
            return b.emit(ops.Resize.from_tensorflow(axes, "nearest", False, is_exact), x, b.sizes(sizes))
        for axis, size in zip(axes, sizes, strict=True):
            x = b.gather(x, _nearest_sources(b, b.size(x, axis), size, uneven.get(axis), is_exact), axis)
        return x
    return _filtered(b, x, sizes, uneven, align_corners, node)


def _is_ratio(b: FormulaBuilder, factor: float, size: Size, x: Value, axis: int) -> bool:
    numerator, denominator = float(factor).as_integer_ratio()
    known = as_size(b, size).contents
    return known is not None and known.item() is not None and known.item() * denominator == x.shape[axis] * numerator


def _nearest_sources(b: FormulaBuilder, size: Size, count: Size, factor: float | None, is_exact: bool) -> Value:
    index = positions(b, count)
    places = b.add(b.cast(index, DType.FLOAT32), 0.5 if is_exact else 0)
    step = 1 / factor if factor else b.div(as_float(b, size, places), as_float(b, count, places))
    sources = b.min(as_index(b, b.mul(places, step)), b.sub(size, 1))
    if is_exact:
        return sources
    # Where the size stays or doubles, PyTorch ignores the factor.
    sources = b.where(b.equal(count, b.mul(size, 2)), b.floor_div(index, 2), sources)
    return b.where(b.equal(count, size), index, sources)


def _filtered(
    b: FormulaBuilder, x: Value, sizes: Sequence[Size], uneven: dict[int, float], align_corners: bool, node: SourceNode
) -> Value:
    if not x.dtype.is_float:
        raise Unsupported(f"of {x.dtype}, which PyTorch filters in fixed point")
    axes, is_cubic = tuple(range(2, x.rank)), "cubic" in node.op
    op = ops.Resize(axes, "cubic" if is_cubic else "linear", "align_corners" if align_corners else "half_pixel")
    is_antialiased = node.op in _ANTIALIASED
    if is_antialiased:
        op = op.replace(coordinates="half_pixel", antialias=True, exclude_outside=True, cubic_coefficient=-0.5)
    if not uneven and not (is_antialiased and align_corners):
        return b.emit(op, x, b.sizes(sizes))
    factors = []
    for axis, size in zip(axes, sizes, strict=True):
        new, old = as_float(b, size, x), as_float(b, b.size(x, axis), x)
        if align_corners:  # this takes the step between corners, but still centres its samples
            if static_size(x, axis) == 1 or new.const is None or new.const == 1:
                raise Unsupported("with aligned corners, from or to a size that may be 1")
            new, old = b.sub(new, 1), b.sub(old, 1)
        factor = b.const(uneven[axis], x.dtype) if axis in uneven else b.div(new, old)
        keeps_axis = is_antialiased or not is_cubic  # where its size stays
        factors.append(b.cast(b.where(b.equal(new, old), 1, factor) if keeps_axis else factor, DType.FLOAT32))
    return b.emit(op, x, b.sizes(sizes), stack(b, factors, 0))


@LOWERINGS.register("grid_sampler", "grid_sampler_2d", "grid_sampler_3d")
def grid_sampler(
    b: FormulaBuilder, x: Value, grid: Value, interpolation_mode: int, padding_mode: int, align_corners: bool
) -> Value:
    mode, padding = _GRID_MODES[interpolation_mode], _GRID_PADDINGS[padding_mode]
    return b.emit(
        ops.GridSample(layout="channels_first", mode=mode, padding=padding, align_corners=align_corners), x, grid
    )


@LOWERINGS.register("affine_grid_generator")
def affine_grid(b: FormulaBuilder, theta: Value, size: Sequence[Size], align_corners: bool) -> Value:
    area, lines = size[2:], []
    for axis, count in enumerate(area):
        index, total = b.cast(positions(b, count, axis, len(area)), theta.dtype), as_float(b, count, theta)
        from_centre = b.sub(b.mul(index, 2), b.sub(total, 1))
        lines.append(b.div(from_centre, b.max(b.sub(total, 1), 1) if align_corners else total))
    points = stack(b, broadcast_together(b, [*reversed(lines), b.const(1, theta.dtype)]), len(area))
    moved = b.matmul(b.reshape(points, [-1, len(area) + 1]), b.transpose(theta, (0, 2, 1)))
    return b.reshape(moved, [size[0], *area, len(area)])
