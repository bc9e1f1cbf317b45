"""Convolutions of float32 in one or two spatial dimensions."""

from __future__ import annotations

import itertools
import math
from collections.abc import Container
from typing import Any

from irc.backends.c import kernels
from irc.backends.c.builder import EMITTERS, CBuilder, is_float32, is_whole_weight
from irc.backends.c.emitters.images import (
    as_image,
    as_pair,
    bias_of,
    convolve,
    is_image_op,
    margin_fields,
    margins_of,
    padded_image,
    residual_of,
    window_fields,
)
from irc.backends.c.functions import is_activation
from irc.backends.c.panels import float_panels, panels_of, plain_floats, stored, widened
from irc.backends.c.restoration import at_load, note_restoration
from irc.backends.program.fusion import Layer, Stack, layer_from, sole_reader
from irc.backends.program.maps import MAPS
from irc.backends.program.maps.products import conv_map, window_counts
from irc.backends.program.steps import Parameter
from irc.backends.program.views import View, dense_strides
from irc.backends.program.weights import is_filled_weight
from irc.backends.winograd import MIN_CHANNELS, MIN_TILES, may_use_winograd
from irc.ir import Node, Op, dims, ops
from irc.runtime.c import packing
from irc.runtime.c.packing import PANEL_WIDTH

# Row by row, a product needs enough pixels to fill its tiles, and weights that stay in the second-level cache.
_NARROWEST_FUSED_ROW = 24
_MAX_FUSED_WEIGHTS = 2**16
# Each phase of a transposed convolution is a convolution of its own, so larger strides would bloat the program.
_MAX_PHASES = 64
# Spectra that each run makes anew must stay in the last-level cache.
_MAX_PASSING_SPECTRA = 2**20
_PLACE_GAP = 17 * PANEL_WIDTH
# Per tap. Where sizes are dynamic, wider layers get the small tile: they tend to have small images, with few tiles.
_MAX_LARGE_TILE_WEIGHTS = 128 * 128


def layers(node: Node[Any], free: Container[Node[Op]]) -> Layer:
    return layer_from(node, free, is_activation)


def _is_pointwise(node: Node[Any]) -> bool:
    op = node.op
    is_plain = isinstance(op, ops.Conv) and op.groups == 1 and op.strides == (1, 1) and op.pads == ((0, 0), (0, 0))
    return (
        is_plain and is_image_op(node) and is_filled_weight(node.operands[1]) and node.operands[1].shape[:2] == (1, 1)
    )


def _is_fusable_depthwise(node: Node[Any]) -> bool:
    op = node.op
    if not isinstance(op, ops.Conv) or not is_image_op(node) or not is_filled_weight(node.operands[1]):
        return False
    width = node.result.shape[2]
    is_wide = not isinstance(width, int) or width >= _NARROWEST_FUSED_ROW
    return is_wide and op.dilations == (1, 1) and op.groups > 1 and node.operands[1].shape[2:] == (1, op.groups)


def separable_block(node: Node[Any], free: Container[Node[Op]]) -> Stack | None:
    """A depthwise layer with a pointwise one before it, after it, or both."""
    found: list[Layer] = []
    current: Node[Any] | None = node
    for matches in (_is_pointwise, _is_fusable_depthwise, _is_pointwise):
        if current and matches(current):
            found.append(layer := layers(current, free))
            current = None if layer.residual else sole_reader(layer.result, free)
            current = current if current and current.operands[0] is layer.result else None
        elif matches is _is_fusable_depthwise:
            return None
    weights = sum(math.prod(layer.node.operands[1].static_shape or ()) for layer in found)
    return Stack(tuple(found)) if len(found) > 1 and weights <= _MAX_FUSED_WEIGHTS else None


@EMITTERS.register(ops.Conv, when=is_image_op, fusion=separable_block)
def separable(p: CBuilder, stack: Stack) -> View:
    x, fields = p[stack.layers[0].node.operands[0]], dict[str, Parameter]()
    channels, role = x.shape[3], "expansion"
    for layer in stack.layers:
        op, filters = layer.node.op, p[layer.node.operands[1]]
        p.require_equal([channels], [filters.shape[2] * op.groups], "the channels do not match the weights")
        channels = filters.shape[3]
        bias = bias_of(p, layer, channels)
        if op.groups == 1:
            panels = float_panels(p, widened(p, filters) or filters)
            fields |= {role: panels, f"{role}_bias": bias, f"{role}_activation": layer.activation}
            continue
        role, window = "projection", filters.shape[:2]
        margins, taps = margins_of(op, x.shape[1:3], window), _depthwise_taps(p, filters)
        counts = window_counts(
            p, op, [size + sum(pair) for size, pair in zip(x.shape[1:3], margins, strict=True)], window
        )
        fields |= {name: n for name, n in window_fields(window, op.strides).items() if not name.startswith("dilation")}
        fields |= margin_fields(margins) | {"bias": bias, "activation": layer.activation}
    out = p.result(stack.result, (x.shape[0], *counts, channels))
    fields["in_bfloat16"] = p.in_bfloat16 or None
    p.call(kernels.SEPARABLE, x, taps, out=out, residual=residual_of(p, stack.layers[-1], out), **fields)
    return out


def _depthwise_taps(p: CBuilder, filters: View) -> View:
    return p.reshaped(plain_floats(p, filters), (dims.product(filters.shape[:-1]), filters.shape[-1]))


@EMITTERS.register(ops.Conv, when=is_image_op, fusion=layers)
def conv(p: CBuilder, layer: Layer) -> View:
    op, x, filters = layer.node.op, p[layer.node.operands[0]], p[layer.node.operands[1]]
    *window, inputs, outputs = filters.shape
    whole = [inputs * op.groups, outputs // op.groups * op.groups]
    p.require_equal([x.shape[-1], outputs], whole, "the channels do not match the weights")
    for extent in window:
        p.require_at_most(1, extent, "the window is empty")
    margins = margins_of(op, x.shape[1:-1], window)
    counts = window_counts(p, op, [size + sum(pair) for size, pair in zip(x.shape[1:-1], margins, strict=True)], window)
    image, out = padded_image(p, x, margins), p.result(layer.result, (x.shape[0], *counts, outputs))
    residual = residual_of(p, layer, out)
    epilogue = {
        "bias": bias_of(p, layer, outputs),
        "residual": residual and as_image(residual),
        "activation": layer.activation,
    }
    side = _winograd_side(p, out, filters) if p.reassociate and x.rank == 4 and is_whole_weight(filters) else None
    if side and may_use_winograd(layer.node) and (spectra := _spectra(p, filters, side)):
        panels = panels_of(p, filters)
        p.call(kernels.WINOGRAD, image, panels.words, spectra, out=out, **panels.fields, **epilogue)
    else:
        _convolve(
            p, image, filters, op.groups, as_image(out), window_fields(window, op.strides, op.dilations) | epilogue
        )
    return out


def _spectra(p: CBuilder, filters: View, side: int) -> View | None:
    """The filters for Winograd's method. Narrow ones are transformed in each run, since their spectra are not."""
    *_, inputs, outputs = filters.shape
    shape, panels = (side * side, dims.ceildiv(outputs, PANEL_WIDTH), inputs, PANEL_WIDTH), panels_of(p, filters)
    if not panels.fields:
        return stored(p, filters, "spectra", shape, packing.pack_spectra, p.multiplier(filters), side)
    if not dims.at_most(dims.product(shape), _MAX_PASSING_SPECTRA):
        return None
    # The places lie apart by no power of two, since writing them all at once would crowd a few sets of the cache.
    places = p.alloc(filters.dtype, (shape[0], dims.product(shape[1:]) + _PLACE_GAP), "spectra")
    spectra = places.with_axes(shape, (places.strides[0], *dense_strides(shape[1:])))
    p.call(kernels.TRANSFORM_FILTERS, panels.words, out=spectra, **panels.fields)
    return spectra


def _convolve(p: CBuilder, image: View, filters: View, groups: int, out: View, fields: dict[str, Parameter]) -> None:
    inputs, outputs = filters.shape[-2:]
    if groups == 1 or inputs != 1 or not dims.at_most(outputs, groups * (PANEL_WIDTH - 1)):
        convolve(p, image, filters, groups, out, fields)
        return
    if outputs != groups:
        image = p.reshaped(image.repeated(4, outputs // groups), (*image.shape[:3], outputs))
    p.call(kernels.DEPTHWISE, image, _depthwise_taps(p, filters), out=out, **fields)


def _winograd_side(p: CBuilder, out: View, filters: View) -> int | None:
    """The side of an input tile."""
    (_, height, width, outputs), inputs = out.shape, filters.shape[2]
    if not (dims.at_most(MIN_CHANNELS, inputs) and dims.at_most(MIN_CHANNELS, outputs)):
        return None
    side: int | None = 6 if dims.at_most(inputs * outputs, _MAX_LARGE_TILE_WEIGHTS) else 4
    if isinstance(height, int) and isinstance(width, int):
        side = next((step + 2 for step in (4, 2) if (height // step) * (width // step) >= MIN_TILES), None)
    # The transforms need float32, and only the larger tiles then save more than bfloat16 does.
    return None if p.in_bfloat16 and side == 4 else side


@EMITTERS.register(ops.Conv, when=lambda node: is_float32(node) and MAPS.has(node))
def conv_by_loops(p: CBuilder, node: Node[ops.Conv]) -> View:
    x, filters, *bias = (p[operand] for operand in node.operands)
    return conv_map(p, node, x, plain_floats(p, filters), *bias)


def has_phases(node: Node[ops.ConvTranspose]) -> bool:
    op, weights = node.op, node.operands[1]
    if not is_image_op(node) or not is_filled_weight(weights) or max(op.dilations) > 1:
        return False
    covers_strides = all(
        dims.at_most(stride, extent) for stride, extent in zip(op.strides, weights.shape, strict=False)
    )
    return covers_strides and math.prod(op.strides) <= _MAX_PHASES


@EMITTERS.register(ops.ConvTranspose, when=has_phases, fusion=layers)
def conv_transpose(p: CBuilder, layer: Layer) -> View:
    """One convolution for each phase of the strides, with the taps that reach it. Each writes its own pixels."""
    op, x, filters = layer.node.op, p[layer.node.operands[0]], p[layer.node.operands[1]]
    *window, group_outputs, inputs = layer.node.operands[1].static_shape or ()
    p.require_equal([x.shape[-1]], [inputs], "the channels do not match the weights")
    sizes, margins = [], []
    for size, extent, stride, extra, (before, after) in zip(
        x.shape[1:-1], window, op.strides, op.output_padding, op.pads, strict=True
    ):
        sizes.append(p.let((size - 1) * stride + extent + extra - before - after))
        margins.append(((extent - 1) // stride, max((extent - 1 + extra - after) // stride, 0)))
    outputs = group_outputs * op.groups
    image, out = p.laid_out(padded_image(p, x, margins), "rows"), p.result(layer.result, (x.shape[0], *sizes, outputs))
    residual, bias = residual_of(p, layer, out), bias_of(p, layer, outputs)
    strides, extents, crops = as_pair(op.strides, 1), as_pair(window, 1), as_pair(op.pads, (0, 0))
    parts: dict[tuple[int, ...], View] = {}
    for firsts in itertools.product(*map(range, strides)):
        source, places, phases, taps = image, [as_image(view) for view in (out, residual) if view], [], []
        for axis, (first, stride, extent, (crop, _)) in enumerate(zip(firsts, strides, extents, crops, strict=True), 1):
            start, phase = divmod(first + crop, stride)
            phases.append(phase)
            taps.append(-((phase - extent) // stride))
            count = dims.ceildiv(as_image(out).shape[axis] - first, stride)
            places = [view.sliced(axis, first, count, stride) for view in places]
            source = source.sliced(axis, start + (extent - 1) // stride - (taps[-1] - 1), count + taps[-1] - 1)
        if 0 not in places[0].shape:
            arguments, shape = (filters, tuple(phases), strides, op.groups), (*taps, inputs // op.groups, outputs)
            own = p.weights.derive(filters.buffer.name, packing.phase_filters, *arguments, shape=shape)
            epilogue = {"bias": bias, "residual": places[1] if residual else None, "activation": layer.activation}
            _convolve(p, source, own, op.groups, places[0], window_fields(taps) | epilogue)
            parts[tuple(phases)] = p.restored.get(own, own)
    if len(parts) == math.prod(strides) and is_whole_weight(filters):
        ordered = [parts[phase] for phase in sorted(parts)]
        note_restoration(p, filters, at_load(filters, packing.join_phases, filters.shape, strides, op.groups, *ordered))
    return out
