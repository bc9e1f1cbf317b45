"""The weights of float products, in the narrowest format that holds them exactly. The kernels widen them."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from irc.backends.c import kernels
from irc.backends.c.builder import CBuilder, Panels, is_whole_weight
from irc.backends.c.kernels import Format
from irc.backends.c.restoration import RESHAPING, at_load, note_restoration
from irc.backends.program.views import Recipe, View, nominal
from irc.backends.program.weights import array_of, is_made_at_load
from irc.ir import Array, DType, dims
from irc.ir.types import Shape
from irc.runtime.c import formats, packing
from irc.runtime.c.formats import FORMAT_BITS
from irc.runtime.c.packing import PANEL_WIDTH
from irc.runtime.reference import cast, quantization, shape

# Fewer would save less room than the code that widens them takes.
_MIN_NARROW = 1024
# Elements that are tested at once: enough to hide Python's overhead, and few enough to stay in cache.
_CHUNK = 2**16
_REARRANGING = (shape.transpose, *RESHAPING, packing.phase_filters)
_QVALUE_FORMATS = {
    **dict.fromkeys((DType.INT8, DType.UINT8), Format.INT8),
    **dict.fromkeys((DType.INT4, DType.UINT4, DType.INT2, DType.UINT2), Format.INT4),
}


def panels_of(p: CBuilder, filters: View, groups: int = 1, *, in_bfloat16: bool = False) -> Panels:
    """`[..., outputs]` in panels, for each group.

    For products in bfloat16, float32 is stored as two halves. A processor without them reads both, and loses nothing.
    """
    if not is_whole_weight(filters):
        return Panels(float_panels(p, filters, groups))
    key = filters, groups, in_bfloat16
    if key not in p.panels:
        p.panels[key] = _narrow_panels(p, *key) or Panels(float_panels(p, filters, groups))
    return p.panels[key]


def float_panels(p: CBuilder, filters: View, groups: int = 1) -> View:
    """In float32: ahead of the run if it is a weight."""
    sizes = _panel_shape(filters, groups, 32)
    if is_whole_weight(filters):
        panels = stored(p, filters, "panels", sizes, packing.pack_filters, p.multiplier(filters), groups)
        note_restoration(p, filters, at_load(filters, packing.unpack_filters, panels, filters.shape))
        return panels
    panels = p.alloc(DType.FLOAT32, sizes, "panels")
    matrices = p.reshaped(filters, (sizes[2], groups, filters.shape[-1] // groups))
    p.call(kernels.PACK, matrices.transposed((1, 0, 2)), out=panels)
    return panels


def widened(p: CBuilder, weights: View) -> View | None:
    """For a kernel that takes only float32: a temp that each run fills, if the weights have a narrow format."""
    if not (panels := _narrow_panels(p, weights, 1, in_bfloat16=False)):
        return None
    matrix = p.alloc(DType.FLOAT32, (dims.product(weights.shape[:-1]), weights.shape[-1]), weights.buffer.name)
    p.call(kernels.WIDEN, panels.words, out=matrix, **panels.fields)
    return p.reshaped(matrix, weights.shape)


def stored(
    p: CBuilder,
    weights: View,
    suffix: str,
    sizes: Shape,
    function: Callable[..., Array],
    *arguments: Any,
    dtype: DType = DType.FLOAT32,
) -> View:
    """A form of the weights that the file holds, even if they themselves would be made at load."""
    name = f"{weights.buffer.name}_{suffix}"
    return p.weights.add((function, arguments), name, dtype, sizes, Recipe(function, arguments))


def may_be_narrow(weights: View) -> bool:
    return is_whole_weight(weights) and bool(dims.at_most(_MIN_NARROW, dims.product(weights.shape)))


def half_format(weights: View) -> Format | None:
    """The 16-bit format that holds every element.

    This goes by the values, since folding widens small constants, and exporters widen whole models.
    """
    array = array_of(weights.buffer)

    def fits(kind: Format) -> bool:
        chunks = np.nditer(array, ["external_loop", "buffered"], buffersize=_CHUNK)
        return all(_holds(kind, np.asarray(chunk)) for chunk in chunks)

    return next(filter(fits, (Format.BFLOAT16, Format.FLOAT16)), None)


def _holds(kind: Format, floats: Array) -> bool:
    if kind == Format.BFLOAT16:
        return not (floats.view(np.uint32) & 0xFFFF).any()
    with np.errstate(over="ignore"):
        return np.array_equal(floats.astype(np.float16), floats, equal_nan=True)


def _panel_shape(filters: View, groups: int, bits: int) -> Shape:
    lines = dims.ceildiv(dims.product(filters.shape[:-1]), 32 // bits)
    return groups, dims.ceildiv(filters.shape[-1] // groups, PANEL_WIDTH), lines, PANEL_WIDTH


def _narrow_panels(p: CBuilder, filters: View, groups: int, in_bfloat16: bool) -> Panels | None:
    if not may_be_narrow(filters) or filters.rank < 2:
        return None
    if scaled := _scaled_panels(p, filters, groups):
        return scaled
    source = p.multiplier(filters)
    exact = half_format(source)
    if not exact and not in_bfloat16:
        return None
    kind, sizes = exact or Format.BFLOAT16, _panel_shape(filters, groups, 16)
    words = stored(p, filters, "panels", sizes, formats.pack_halves, source, groups, kind.value)
    rest = None if exact else stored(p, filters, "remainders", sizes, formats.pack_remainders, source, groups)
    note_restoration(p, filters, at_load(filters, formats.unpack_halves, words, filters.shape, kind.value, rest))
    return Panels(words, {"format": kind, "remainders": rest})


def _dequantization(weights: View) -> Recipe | None:
    """That of which the weights are a rearrangement, if its values are small integers."""
    recipe = weights.buffer.source
    while isinstance(recipe, Recipe) and recipe.function in (*_REARRANGING, cast.cast):
        recipe = recipe.arguments[0].buffer.source
    is_found = isinstance(recipe, Recipe) and recipe.function is quantization.dequantize
    return recipe if isinstance(recipe, Recipe) and is_found and recipe.arguments[0].dtype in _QVALUE_FORMATS else None


def _spread_part(recipe: Recipe, part: str) -> Array:
    """For each element that the recipe makes, its signed value, its scale or the zero point of that value."""
    first, *others = recipe.arguments
    others = [array_of(other.buffer) if isinstance(other, View) else other for other in others]
    if recipe.function is not quantization.dequantize:
        inner = _spread_part(first.buffer.source, part)
        return inner if recipe.function is cast.cast else recipe.function(inner, *others, **recipe.keywords)
    qvalues, scale, *zero_point = array_of(first.buffer), *others
    middle = 2 ** (FORMAT_BITS[_QVALUE_FORMATS[first.dtype]] - 1) if qvalues.dtype == np.uint8 else 0
    if part == "qvalues":
        return np.asarray(qvalues.astype(np.int16) - middle)
    zeros = (zero_point[0] if zero_point else np.zeros_like(scale)).astype(np.float32) - middle
    parameter = scale.astype(np.float32) if part == "scales" else zeros
    return np.broadcast_to(quantization.spread_parameter(parameter, qvalues, **recipe.keywords), qvalues.shape)


def _by_group(recipe: Recipe, part: str, groups: int) -> Array:
    """As `[groups, depth, columns]`."""
    spread = _spread_part(recipe, part)
    return spread.reshape(-1, groups, spread.shape[-1] // groups).swapaxes(0, 1)


def _pack_qvalues(recipe: Recipe, groups: int, kind: str) -> Array:
    return formats.pack_words(_spread_part(recipe, "qvalues"), groups, kind)


def _pack_parameters(recipe: Recipe, part: str, groups: int, blocking: tuple[int, int], count: int) -> Array:
    spread = _by_group(recipe, part, groups)
    rows = spread[:, formats.block_starts(spread.shape[1], *blocking), :count]
    return np.pad(rows, [(0, 0), (0, 0), (0, count - rows.shape[2])])


def _scaled_panels(p: CBuilder, filters: View, groups: int) -> Panels | None:
    """Wherever the scales came to lie, they must change only from column to column and from block to block of rows."""
    recipe, origin = filters.buffer.source, _dequantization(filters)
    if not origin or not isinstance(recipe, Recipe):
        return None
    kind = _QVALUE_FORMATS[origin.arguments[0].dtype]
    both = np.stack([_by_group(recipe, part, groups) for part in ("scales", "zeros")])
    depth, columns = both.shape[2:]
    changes = np.flatnonzero((both[:, :, 1:] != both[:, :, :-1]).any((0, 1, 3))) + 1
    period = nominal(filters.shape[-2]) if changes.size else depth
    blocking = math.gcd(*(changes % period).tolist()) or period, period
    count = 1 if (both == both[..., :1]).all() else columns + -columns % PANEL_WIDTH
    blocks = int(formats.block_starts(depth, *blocking).sum())
    if 4 * blocks * min(count, columns) > depth * columns:
        return None
    exact = (_by_group(recipe, "qvalues", groups) - both[1]) * both[0]
    if not np.array_equal(exact.swapaxes(0, 1).reshape(filters.shape), array_of(filters.buffer)):
        return None  # the model rounds them to 16 bits

    def parameters(part: str) -> View:
        arguments = recipe, part, groups, blocking, count
        return stored(p, filters, part, (groups, blocks, count), _pack_parameters, *arguments)

    sizes = _panel_shape(filters, groups, FORMAT_BITS[kind])
    words = stored(p, filters, "panels", sizes, _pack_qvalues, recipe, groups, kind.value)
    scales, zeros = parameters("scales"), parameters("zeros") if both[1].any() else None
    arguments = words, filters.shape, kind.value, blocking, scales, zeros
    note_restoration(p, filters, at_load(filters, formats.unpack_scaled, *arguments))
    return Panels(words, {"format": kind, "block": blocking[0], "period": period, "scales": scales, "zeros": zeros})


def plain_floats(p: CBuilder, weights: View) -> View:
    """In their own order, for a kernel that takes only float32."""
    if wide := widened(p, weights):
        return wide
    if not is_whole_weight(weights) or not is_made_at_load(weights.buffer):
        return p.multiplier(weights)
    copy = stored(p, weights, "floats", weights.shape, packing.with_sizes, weights, weights.shape)
    note_restoration(p, weights, at_load(weights, packing.with_sizes, copy, weights.shape))
    return copy
