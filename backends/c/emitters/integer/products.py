"""Lays out the operands of a convolution or dense layer of quantised values, whatever becomes of its sums."""

from __future__ import annotations

import math

import attrs
import numpy as np

from irc.backends.c.builder import CBuilder
from irc.backends.c.emitters.images import as_image, as_pair, margins_of, padded_image, window_fields
from irc.backends.c.emitters.integer import kernels
from irc.backends.c.emitters.integer.groups import constant
from irc.backends.c.restoration import at_load, note_restoration
from irc.backends.program.maps.products import window_counts
from irc.backends.program.steps import KernelSpec, Parameter
from irc.backends.program.views import View
from irc.ir import Array, Dim, DType, Node, Op, dims, ops
from irc.ir.types import Shape
from irc.runtime.c import byte_packing
from irc.runtime.c.byte_packing import WORD_BYTES
from irc.runtime.c.packing import PANEL_WIDTH

# The depthwise kernel interleaves every pixel that its windows pass, and needs room for them.
_WIDEST_DEPTHWISE_STRIDE = 8


def has_kernel(node: Node[Op]) -> bool:
    """For a layer or a product with weights: whether it is of a shape that the kernels take."""
    x, weights = node.operands[:2]
    if isinstance(node.op, ops.Convolution):
        return node.op.layout == "channels_last" and x.rank in (3, 4)
    return weights.rank == 2


@attrs.frozen
class Product:
    """The part of a kernel's call that gives the sums."""

    operands: tuple[View, View, View]
    fields: dict[str, Parameter]
    shape: Shape
    """Of the result in the graph."""
    image_shape: Shape
    """Of the result in the kernel."""
    channels: int

    def call(self, p: CBuilder, kernel: KernelSpec, *more: View, out: View, **fields: Parameter) -> None:
        if residual := fields.get("residual"):
            fields["residual"] = p.reshaped(p.broadcast(residual, self.shape), self.image_shape)
        image = out.with_axes(self.shape, out.strides).reshaped(self.image_shape)
        assert image
        p.call(kernel, *self.operands, *more, out=image, **self.fields, **fields)


def product(p: CBuilder, op: Op, x: View, x_zero: Dim, weights: View, weight_zeros: Array) -> Product:
    """`x` is uint8. `weights` is a whole weight of either sign, with one zero point or one per output."""
    if not isinstance(op, ops.Convolution):
        p.require_equal([x.shape[-1]], [weights.shape[0]], "the inner sizes of a product differ")
        rows = p.reshaped(x, (1, dims.product(x.shape[:-1]), x.shape[-1]))
        pointwise = ops.Conv(layout="channels_last", strides=(1,))
        found = _convolution(p, pointwise, rows, x_zero, weights, weight_zeros)
        return attrs.evolve(found, shape=(*x.shape[:-1], weights.shape[1]))
    return _convolution(p, op, x, x_zero, weights, weight_zeros)


def _convolution(p: CBuilder, op: ops.Convolution, x: View, x_zero: Dim, weights: View, weight_zeros: Array) -> Product:
    *window, inputs, outputs = (size for size in weights.shape if isinstance(size, int))
    window = window or [1]
    whole = [inputs * op.groups, outputs // op.groups * op.groups]
    p.require_equal([x.shape[-1], outputs], whole, "the channels do not match the weights")
    x = x.with_axes((*x.shape[:-1], inputs * op.groups), x.strides)
    margins = list(margins_of(op, x.shape[1:-1], window))
    counts = window_counts(p, op, [size + sum(pair) for size, pair in zip(x.shape[1:-1], margins, strict=True)], window)
    fields: dict[str, Parameter] = window_fields(window, op.strides, op.dilations) | {"x_zero": x_zero}

    is_thin = op.groups > 1 and inputs == 1 and outputs < op.groups * PANEL_WIDTH
    fields["is_depthwise"] = is_depthwise = is_thin and op.strides[-1] <= _WIDEST_DEPTHWISE_STRIDE
    if inputs % WORD_BYTES and not is_depthwise:
        # The kernel reads whole words, and so past the end of the last pixel.
        before, after = margins[-1]
        margins[-1] = before, after + math.ceil((WORD_BYTES - 1) / (inputs * op.groups))
    if is_depthwise and outputs != op.groups:
        x = p.reshaped(x.repeated(x.rank, outputs // op.groups), (*x.shape[:-1], outputs))
    image = p.laid_out(padded_image(p, x, margins, x_zero, kernels.FILL_QUANTIZED_BORDER), "rows")

    if is_depthwise:
        packed = _in_bands(p, weights, as_pair(window, 1))
    else:
        run = inputs
        if op.groups == 1 and op.dilations[-1] == 1 and image.strides[2] == inputs:
            # Taps that follow one another in memory are read as one, so that only the last word can be short.
            run, fields["window_across"] = inputs * window[-1], 1
            image = image.with_axes((*image.shape[:2], image.shape[2] - window[-1] + 1, run), (*image.strides[:3], 1))
        packed = _in_panels(p, weights, run, op.groups)
    sums = _centred_sums(p, weights, weight_zeros)
    if (zeros := np.broadcast_to(byte_packing.signed_qvalues(weight_zeros).reshape(-1), outputs)).any():
        fields["weight_zeros"] = constant(p, zeros.astype(np.int32), f"{weights.buffer.name}_zeros")
    shape = (x.shape[0], *counts, outputs)
    return Product((image, packed, sums), fields, shape, as_image(x.with_axes(shape, shape)).shape, outputs)


def _centred_sums(p: CBuilder, weights: View, zeros: Array) -> View:
    name, shape = f"{weights.buffer.name}_sums", weights.shape[-1:]
    offsets = tuple(zeros.reshape(-1).tolist())
    return p.weights.derive(name, byte_packing.centred_sums, weights, offsets, dtype=DType.INT32, shape=shape)


def _in_panels(p: CBuilder, weights: View, run: int, groups: int) -> View:
    words = dims.product(weights.shape[:-1]) // run * math.ceil(run / WORD_BYTES)
    shape = (groups, dims.ceildiv(weights.shape[-1] // groups, PANEL_WIDTH), words, PANEL_WIDTH)
    name = f"{weights.buffer.name}_panels"
    panels = p.weights.derive(name, byte_packing.pack_bytes, weights, run, groups, dtype=DType.INT32, shape=shape)
    note_restoration(p, weights, at_load(weights, byte_packing.unpack_bytes, panels, run, weights.shape, weights.dtype))
    return panels


def _in_bands(p: CBuilder, weights: View, window: tuple[int, int]) -> View:
    channels = dims.ceildiv(weights.shape[-1], PANEL_WIDTH) * PANEL_WIDTH
    name, shape = f"{weights.buffer.name}_bands", (1, math.ceil(window[0] / WORD_BYTES), window[1], channels)
    bands = p.weights.derive(name, byte_packing.pack_bands, weights, window[0], dtype=DType.INT32, shape=shape)
    arguments = bands, window[0], weights.shape, weights.dtype
    note_restoration(p, weights, at_load(weights, byte_packing.unpack_bands, *arguments))
    return bands
