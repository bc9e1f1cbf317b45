"""Transposed convolutions of quantised values: one convolution gives all phases of the strides, as further channels."""

from __future__ import annotations

import numpy as np

from irc.backends.c.builder import EMITTERS, CBuilder
from irc.backends.c.emitters.convolution import has_phases
from irc.backends.c.emitters.images import as_image, as_pair
from irc.backends.c.emitters.integer import kernels
from irc.backends.c.emitters.integer.groups import Grouped, constant, grouped, qvalues_of, result_fields, zero_of
from irc.backends.c.emitters.integer.products import product
from irc.backends.c.restoration import at_load, note_restoration
from irc.backends.program.names import name_hint
from irc.backends.program.views import View
from irc.ir import Array, DType, Node, ops
from irc.runtime.c import byte_packing


def is_ungrouped(node: Node[ops.ConvTranspose]) -> bool:
    return has_phases(node) and node.op.groups == 1


@EMITTERS.register(ops.ConvTranspose, when=is_ungrouped, fusion=grouped, first=True)
def conv_transpose(p: CBuilder, layer: Grouped) -> View:
    group, op, name = layer.group, layer.node.op, name_hint(layer.result)
    (source, weights), x = group.inputs, qvalues_of(p, layer.node.operands[0])
    assert weights.const is not None
    *window, outputs, _ = weights.const.shape
    strides, extents = as_pair(op.strides, 1), as_pair(window, 1)
    crops, extras = as_pair(op.pads, (0, 0)), as_pair(op.output_padding, 0)
    channels = strides[0] * strides[1] * outputs

    def by_channel(parameter: Array) -> Array:
        return np.resize(parameter, channels)

    image, sizes, margins = as_image(x), [], []
    for size, extent, stride, extra, (before, after) in zip(
        image.shape[1:3], extents, strides, extras, crops, strict=True
    ):
        sizes.append(p.let((size - 1) * stride + extent + extra - before - after))
        margins.append(((extent - 1) // stride, max((extent - 1 + extra - after) // stride, 0)))
    stacked = byte_packing.stack_phases(weights.const, weights.zero_point, extents, strides)
    filters = constant(p, stacked, name_hint(weights.qvalues))
    plain = ops.Conv(layout="channels_last", strides=(1, 1), pads=tuple(margins))
    sums = product(p, plain, image, zero_of(source), filters, by_channel(weights.zero_point))
    if weights.const is weights.qvalues.const:
        stored = p.weights.of(weights.qvalues)
        arguments = p.restored[filters], extents, strides, stored.shape
        note_restoration(p, stored, at_load(stored, byte_packing.unstack_phases, *arguments))

    fields, phases = result_fields(group), p.alloc(DType.UINT8, sums.shape, f"{name}_phases")
    if group.bias is not None:
        fields["bias"] = constant(p, by_channel(group.bias), f"{name}_bias")
    multipliers = by_channel(group.sum_scale / group.result.scale).astype(np.float32)
    sums.call(p, kernels.CONVOLVE_QUANTIZED, constant(p, multipliers, f"{name}_multipliers"), out=phases, **fields)

    images, height, width, _ = sums.shape
    cells = p.reshaped(phases, (images, height, width, *strides, outputs)).transposed((0, 1, 3, 2, 4, 5))
    whole = p.reshaped(cells, (images, height * strides[0], width * strides[1], outputs))
    cropped = whole.sliced(1, crops[0][0], sizes[0]).sliced(2, crops[1][0], sizes[1])
    return cropped if x.rank == 4 else cropped.at(1, 0)
