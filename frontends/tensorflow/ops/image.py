"""Resizing and cropping of channels-last images. All but the nearest-neighbour resize give float32."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

from irc.frontends.tensorflow.lowering import INPUT_RANKS, SourceNode, lowering
from irc.ir import Builder, DType, Value, checks, ops
from irc.ir.ops.sampling import Interpolation
from irc.ir.sizes import as_size, elements, positions, size_of

_MODES: dict[str, Interpolation] = {
    "ResizeBicubic": "cubic",
    "ResizeBilinear": "linear",
    "ResizeNearestNeighbor": "nearest",
}

INPUT_RANKS.update({op: {0: 4, 1: 1} for op in (*_MODES, "ResizeArea", "ScaleAndTranslate")})
INPUT_RANKS["CropAndResize"] = {0: 4, 1: 2, 2: 1, 3: 1}


@lowering(*_MODES)
def resize(b: Builder, node: SourceNode, x: Value, sizes: Value) -> Value:
    checks.check_rank(x, 4, "the images")
    mode, flags = _MODES[node.op], (node.flag("align_corners", False), node.flag("half_pixel_centers", False))
    checks.require(not all(flags), "align_corners and half_pixel_centers exclude each other")
    x = x if mode == "nearest" else b.cast(x, DType.FLOAT32)
    return b.emit(ops.Resize.from_tensorflow((1, 2), mode, *flags), x, sizes)


@lowering("CropAndResize")
def crop_and_resize(b: Builder, node: SourceNode, x: Value, boxes: Value, indices: Value, sizes: Value) -> Value:
    fill = node.number("extrapolation_value", 0.0)
    methods = {"bilinear": ops.CropAndResize("linear", fill), "nearest": ops.CropAndResize("nearest", fill)}
    return b.emit(node.choice("method", methods, "bilinear"), b.cast(x, DType.FLOAT32), boxes, indices, sizes)


def _resample(b: Builder, x: Value, sizes: Value, weigh: Callable[[int, Value, Value], Value]) -> Value:
    """Mixes rows, then columns, by the `[new, old]` matrices of `weigh(index, old size, new size)`."""
    checks.check_rank(x, 4, "the images")
    rows, columns = (
        weigh(index, size_of(b, x, index + 1), as_size(b, size))
        for index, size in enumerate(elements(b, sizes, "the size", 2))
    )
    x = b.emit(ops.Einsum("nhwc,ih->niwc"), b.cast(x, DType.FLOAT32), rows)
    return b.emit(ops.Einsum("niwc,jw->nijc"), x, columns)


def _grid(b: Builder, old: Value, new: Value) -> tuple[Value, Value]:
    """The old positions as a row and the new ones as a column."""
    return b.cast(positions(b, old), DType.FLOAT32), b.cast(positions(b, new, 0, 2), DType.FLOAT32)


@lowering("ResizeArea")
def resize_area(b: Builder, node: SourceNode, x: Value, sizes: Value) -> Value:
    """Each new pixel is the mean of the stretch of old ones that it covers. The last old pixel has no end."""

    def weigh(index: int, old: Value, new: Value) -> Value:
        ends = b.cast(b.emit(ops.Greater(), new, 1), DType.INT64) if node.flag("align_corners", False) else 0
        width = b.div(*(b.cast(b.sub(size, ends), DType.FLOAT32) for size in (old, new)))
        sources, targets = _grid(b, old, new)
        limits = b.where(b.emit(ops.Equal(), positions(b, old), b.sub(old, 1)), math.inf, b.add(sources, 1))
        start = b.emit(ops.Max(), b.mul(targets, width), sources)
        stop = b.emit(ops.Min(), b.mul(b.add(targets, 1), width), limits)
        return b.div(b.emit(ops.Relu(), b.sub(stop, start)), width)

    return _resample(b, x, sizes, weigh)


def _triangle(b: Builder, distance: Value) -> Value:
    return b.emit(ops.Relu(), b.sub(1, distance))


def _cubic(inner: tuple[float, ...], outer: tuple[float, ...], b: Builder, distance: Value) -> Value:
    """One polynomial up to a distance of 1 and another up to 2, highest power first."""
    near, far = (
        functools.reduce(lambda total, term: b.add(b.mul(total, distance), term), rest, b.const(first, DType.FLOAT32))
        for first, *rest in (inner, outer)
    )
    return b.where(b.emit(ops.Less(), distance, 1), near, b.where(b.emit(ops.Less(), distance, 2), far, 0))


def _lanczos(radius: int, b: Builder, distance: Value) -> Value:
    angle = b.mul(distance, math.pi)
    waves = b.mul(b.emit(ops.Sin(), angle), b.emit(ops.Sin(), b.div(angle, radius)))
    weights = b.where(b.emit(ops.Greater(), distance, 1e-3), b.div(b.mul(waves, radius), b.mul(angle, angle)), 1)
    return b.where(b.emit(ops.Greater(), distance, radius), 0, weights)


def _gaussian(b: Builder, distance: Value) -> Value:
    return b.where(b.emit(ops.Less(), distance, 1.5), b.emit(ops.Exp(), b.mul(b.mul(distance, distance), -2)), 0)


_FILTERS: dict[str, Callable[[Builder, Value], Value]] = {
    "gaussian": _gaussian,
    "keyscubic": functools.partial(_cubic, (1.5, -2.5, 0, 1), (-0.5, 2.5, -4, 2)),
    "lanczos1": functools.partial(_lanczos, 1),
    "lanczos3": functools.partial(_lanczos, 3),
    "lanczos5": functools.partial(_lanczos, 5),
    "mitchellcubic": functools.partial(_cubic, (7 / 6, -2, 0, 8 / 9), (-7 / 18, 2, -10 / 3, 16 / 9)),
    "triangle": _triangle,
}


@lowering("ScaleAndTranslate")
def scale_and_translate(b: Builder, node: SourceNode, x: Value, sizes: Value, scales: Value, shifts: Value) -> Value:
    """What `tf.image.resize` emits for antialiasing and its wider filters. A point off the image reads 0."""
    kernel = node.choice("kernel_type", _FILTERS, "lanczos3")

    def weigh(index: int, old: Value, new: Value) -> Value:
        scale, shift = (b.emit(ops.Gather(), pair, b.const(index)) for pair in (scales, shifts))
        step = b.emit(ops.Reciprocal(), scale)
        sources, targets = _grid(b, old, new)
        centres = b.sub(b.mul(b.add(targets, 0.5), step), b.mul(shift, step))
        distances = b.emit(ops.Abs(), b.sub(b.add(sources, 0.5), centres))
        weights = kernel(b, b.div(distances, b.emit(ops.Max(), step, 1)) if node.flag("antialias", True) else distances)
        totals = b.emit(ops.ReduceSum((1,), keepdims=True), weights)
        off_image = b.emit(
            ops.Or(), b.emit(ops.Less(), centres, 0), b.emit(ops.Greater(), centres, b.cast(old, DType.FLOAT32))
        )
        return b.where(b.emit(ops.Or(), off_image, b.emit(ops.Equal(), totals, 0)), 0, b.div(weights, totals))

    return _resample(b, x, sizes, weigh)
