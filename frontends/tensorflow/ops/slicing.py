"""Slices, reversals and rolls."""

from __future__ import annotations

from irc.frontends.lowering import normalise_axis, static_array, static_ints
from irc.frontends.slicing import BACKWARD, take_block, take_spans, take_strided
from irc.frontends.tensorflow.lowering import SourceNode, lowering
from irc.ir import Builder, Value, checks, ops
from irc.ir.compositions import reverse_rows
from irc.ir.sizes import element_count, elements, positions, size_of


@lowering("Slice")
def slice_(b: Builder, node: SourceNode, x: Value, begin: Value, size: Value) -> Value:
    return take_block(b, x, begin, size)


@lowering("StridedSlice")
def strided_slice(b: Builder, node: SourceNode, x: Value, begin: Value, end: Value, strides: Value) -> Value:
    return take_strided(b, x, begin, end, strides, lambda name: node.integer(name, 0))


@lowering("TensorStridedSliceUpdate")
def strided_slice_update(
    b: Builder, node: SourceNode, x: Value, begin: Value, end: Value, strides: Value, updates: Value
) -> Value:
    """Slices the elements' own positions, and scatters to those."""
    places = strided_slice(b, node, b.reshape(positions(b, element_count(b, x)), b.shape(x)), begin, end, strides)
    flat = (b.reshape(value, [-1]) for value in (x, places, b.expand(updates, b.shape(places))))
    return b.reshape(b.emit(ops.ScatterElements(0), *flat), b.shape(x))


@lowering("ReverseV2")
def reverse_v2(b: Builder, node: SourceNode, x: Value, axes: Value) -> Value:
    return take_spans(b, x, {normalise_axis(axis, x.rank): BACKWARD for axis in static_ints(axes, "the axes")})


@lowering("Reverse")
def reverse(b: Builder, node: SourceNode, x: Value, flags: Value) -> Value:
    checks.check_shape(flags, (x.rank,), "dims")
    return take_spans(b, x, {axis: BACKWARD for axis, flag in enumerate(static_array(flags, "dims")) if flag})


@lowering("ReverseSequence")
def reverse_sequence(b: Builder, node: SourceNode, x: Value, lengths: Value) -> Value:
    return reverse_rows(b, x, lengths, node.integer("batch_dim", 0), node.integer("seq_dim"))


@lowering("Roll")
def roll(b: Builder, node: SourceNode, x: Value, shifts: Value, axes: Value) -> Value:
    chosen = [normalise_axis(axis, x.rank) for axis in static_ints(axes, "the axes")]
    for axis, shift in zip(chosen, elements(b, b.reshape(shifts, [-1]), "the shifts", len(chosen)), strict=True):
        size = size_of(b, x, axis)
        x = b.emit(ops.Gather(axis), x, b.emit(ops.Mod(), b.sub(positions(b, size), shift), size))
    return x
