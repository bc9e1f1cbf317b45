"""Slices, reversals and rolls."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from irc.frontends.compositions import reverse_rows
from irc.frontends.lowering import normalise_axis, static_array
from irc.frontends.sizes import as_size, element_count, elements, positions, size_of
from irc.frontends.tensorflow.lowering import SourceNode, lowering
from irc.frontends.tensorflow.ops.common import static_ints
from irc.ir import Builder, Value, checks, ops

_INT32_MAX = 2**31 - 1


class Span(NamedTuple):
    """`start:stop:step` on one axis."""

    start: int | Value = 0
    stop: int | Value = ops.END
    step: int = 1


_BACKWARD = Span(-1, -ops.END, -1)


def take_spans(b: Builder, x: Value, spans: Mapping[int, Span]) -> Value:
    """One `slice` over the axes whose span leaves something out."""
    cuts = {axis: span for axis, span in sorted(spans.items()) if span not in (Span(), Span(0, x.shape[axis]))}  # type: ignore[arg-type]
    if not cuts:
        return x
    starts, stops, steps = zip(*cuts.values(), strict=True)
    return b.emit(ops.Slice(tuple(cuts), steps), x, b.sizes(starts), b.sizes(stops))


@lowering("Slice")
def slice_(b: Builder, node: SourceNode, x: Value, begin: Value, size: Value) -> Value:
    """A size of -1 reaches the end."""
    starts, counts = elements(b, begin, "begin", x.rank), elements(b, size, "size", x.rank)
    spans = {}
    for axis, (start, count) in enumerate(zip(starts, counts, strict=True)):
        if isinstance(count, Value):
            spans[axis] = Span(start, b.where(b.emit(ops.Equal(), count, -1), ops.END, b.add(start, count)))
        elif count == -1:
            spans[axis] = Span(start)
        else:
            spans[axis] = Span(start, start + count if isinstance(start, int) else b.add(start, count))
    part = take_spans(b, x, spans)
    # The IR's slice clamps, so it cannot promise the stated sizes, as TensorFlow's does.
    stated = {axis: count for axis, count in enumerate(counts) if isinstance(count, int) and count != -1}
    if all(part.shape[axis] == count for axis, count in stated.items()):
        return part
    return b.reshape(part, [stated[axis] if axis in stated else b.size(part, axis) for axis in range(x.rank)])


def _unbounded(bound: int | Value) -> int | Value:
    """The limits of int32 are how graphs spell "to the end"."""
    if isinstance(bound, int) and abs(bound) >= _INT32_MAX:
        return ops.END if bound > 0 else -ops.END
    return bound


@lowering("StridedSlice")
def strided_slice(b: Builder, node: SourceNode, x: Value, begin: Value, end: Value, strides: Value) -> Value:
    """Python's subscript: entry `i` is `...`, `None`, an index or a range, as bit `i` of the masks says."""
    steps = static_ints(strides, "the strides")
    starts, stops = elements(b, begin, "begin", len(steps)), elements(b, end, "end", len(steps))
    from_start, to_end, ellipses, new, indexed = (
        {entry for entry in range(len(steps)) if node.integer(f"{mask}_mask", 0) >> entry & 1}
        for mask in ("begin", "end", "ellipsis", "new_axis", "shrink_axis")
    )
    skipped = x.rank - (len(steps) - len(ellipses | new))
    checks.require(len(ellipses) <= 1, "only one ellipsis is allowed")
    checks.require(skipped >= 0, f"too many indices for {x.type}")

    spans: dict[int, Span] = {}
    indices: dict[int, int | Value] = {}
    added: list[int] = []
    axis = 0
    for entry, (start, stop, step) in enumerate(zip(starts, stops, steps, strict=True)):
        if entry in ellipses:
            axis += skipped
        elif entry in new:
            added.append(axis - len(indices) + len(added))
        elif entry in indexed:
            indices[axis] = start
            axis += 1
        else:
            whole = Span() if step > 0 else _BACKWARD
            first = whole.start if entry in from_start else _unbounded(start)
            spans[axis] = Span(first, whole.stop if entry in to_end else _unbounded(stop), step)
            axis += 1
    return b.unsqueeze(_subscript(b, x, spans, indices), added)


def _subscript(b: Builder, x: Value, spans: dict[int, Span], indices: dict[int, int | Value]) -> Value:
    """Takes the spans, and drops each indexed axis. Static indices join the slice, which copies nothing."""
    sliced = {axis: index for axis, index in indices.items() if isinstance(index, int) and x.rank > 1}
    x = take_spans(b, x, spans | {axis: Span(index, index + 1 or ops.END) for axis, index in sliced.items()})
    x = b.squeeze(x, sliced)
    for axis in sorted(indices.keys() - sliced.keys(), reverse=True):
        x = b.emit(ops.Gather(axis - sum(other < axis for other in sliced)), x, as_size(b, indices[axis]))
    return x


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
    return take_spans(b, x, {normalise_axis(axis, x.rank): _BACKWARD for axis in static_ints(axes, "the axes")})


@lowering("Reverse")
def reverse(b: Builder, node: SourceNode, x: Value, flags: Value) -> Value:
    checks.check_shape(flags, (x.rank,), "dims")
    return take_spans(b, x, {axis: _BACKWARD for axis, flag in enumerate(static_array(flags, "dims")) if flag})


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
