"""Slices, splits and block moves, as TensorFlow defines them and TFLite inherits them."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from irc.frontends.lowering import static_ints
from irc.ir import Builder, DType, Value, checks, dims, ops
from irc.ir.sizes import as_size, elements, positions, size_of

_INT32_MAX = 2**31 - 1


class Span(NamedTuple):
    """`start:stop:step` on one axis."""

    start: int | Value = 0
    stop: int | Value = ops.END
    step: int = 1


BACKWARD = Span(-1, -ops.END, -1)


def take_spans(b: Builder, x: Value, spans: Mapping[int, Span]) -> Value:
    """One `slice` over the axes whose span leaves something out."""
    cuts = {axis: span for axis, span in sorted(spans.items()) if span not in (Span(), Span(0, x.shape[axis]))}  # type: ignore[arg-type]
    if not cuts:
        return x
    starts, stops, steps = zip(*cuts.values(), strict=True)
    return b.emit(ops.Slice(tuple(cuts), steps), x, b.sizes(starts), b.sizes(stops))


def take_block(b: Builder, x: Value, begin: Value, size: Value) -> Value:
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


def take_strided(
    b: Builder, x: Value, begin: Value, end: Value, strides: Value, mask_of: Callable[[str], int]
) -> Value:
    """Python's subscript: entry `i` is `...`, `None`, an index or a range, as bit `i` of the masks says."""
    steps = static_ints(strides, "the strides")
    starts, stops = elements(b, begin, "begin", len(steps)), elements(b, end, "end", len(steps))
    from_start, to_end, ellipses, new, indexed = (
        {entry for entry in range(len(steps)) if mask_of(f"{mask}_mask") >> entry & 1}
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
            whole = Span() if step > 0 else BACKWARD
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


def split(b: Builder, x: Value, axis: int, sizes: Sequence[int | Value]) -> list[Value]:
    if not x.can_have_contents:
        return b.emit_all(ops.Split(axis), x, b.sizes(sizes))
    # `x` may hold sizes, which slices keep track of and `split` does not.
    ops.Split(axis).infer(x, b.sizes(sizes))
    parts, start = [], as_size(b, 0)
    for size in sizes:
        stop = b.add(start, size)
        parts.append(b.slice(x, axis, start, stop))
        start = stop
    return parts


def split_evenly(b: Builder, x: Value, axis: int, count: int) -> list[Value]:
    checks.require(0 < count <= checks.MAX_COUNT, f"cannot split into {count} parts")
    size = b.size(x, axis)
    return split(b, x, axis, [size // count if isinstance(size, int) else b.emit(ops.FloorDiv(), size, count)] * count)


def split_by_sizes(b: Builder, x: Value, along: int, sizes: Value) -> list[Value]:
    """A size of -1 stands for what the others leave."""
    sizes = b.cast(sizes, DType.INT64)
    rest = functools.reduce(b.sub, elements(b, sizes, "the sizes"), b.sub(size_of(b, x, along), 1))
    resolved = b.where(b.emit(ops.Equal(), sizes, -1), rest, sizes)
    return split(b, x, along, elements(b, resolved, "the sizes"))


def unstack(b: Builder, x: Value, axis: int, count: int) -> list[Value]:
    checks.same_size(x.shape[axis], count, "num and the size of the axis")
    checks.require(count <= checks.MAX_COUNT, f"cannot unpack {count} parts")
    return [b.squeeze(part, [axis]) for part in split(b, x, axis, [1] * count)] if count else []


def frames(b: Builder, x: Value, axis: int, length: int, stride: int, rate: int = 1) -> Value:
    """`x` with `axis` replaced by two: each window that fits, and its elements."""
    room = b.add(size_of(b, x, axis), stride - (length - 1) * rate - 1)
    count = b.emit(ops.FloorDiv(), b.emit(ops.Max(), room, 0), stride)
    places = b.add(b.mul(positions(b, count, 0, 2), stride), b.mul(positions(b, length), rate))
    return b.emit(ops.Gather(axis), x, places)


def _pairs(b: Builder, x: Value, block: Value, amounts: Value) -> list[tuple[int | Value, int | Value]]:
    """The amounts before and after each axis that the block covers."""
    count = len(static_ints(block, "the block shape"))
    checks.require(count < x.rank, f"{x.type} has too few axes for the block")
    checks.check_shape(amounts, (count, 2), "the paddings or crops")
    flat = elements(b, b.reshape(amounts, [2 * count]), "the paddings or crops")
    return list(zip(flat[::2], flat[1::2], strict=True))


def pad_to_batch(b: Builder, x: Value, block: Value, paddings: Value) -> Value:
    """`space_to_batch` of the padded `x`."""
    pads = _pairs(b, x, block, paddings)
    padded = b.pad(x, [(0, 0), *pads, *[(0, 0)] * (x.rank - 1 - len(pads))])
    return b.emit(ops.SpaceToBatch(tuple(static_ints(block, "the block shape"))), padded)


def crop_from_batch(b: Builder, x: Value, block: Value, crops: Value) -> Value:
    """`batch_to_space`, less the `crops`."""
    whole = b.emit(ops.BatchToSpace(tuple(static_ints(block, "the block shape"))), x)
    spans = {
        axis: Span(before, (-after or ops.END) if isinstance(after, int) else b.sub(size_of(b, whole, axis), after))
        for axis, (before, after) in enumerate(_pairs(b, x, block, crops), 1)
    }
    return take_spans(b, whole, spans)


def conv_transpose_to(
    b: Builder, op: ops.ConvTranspose, x: Value, weights: Value, sizes: Value, stated: ops.Pads | None
) -> Value:
    """The transpose of the convolution that takes the spatial `sizes` to those of `x`, with `stated` or SAME pads."""
    spatial, strides = op.spatial_axes(x.rank), op.strides
    full = [op.infer(x, weights).shape[axis] for axis in spatial]
    wanted = checks.sizes_in(sizes, "input_sizes")
    surplus = [None if have is None or want is None else have - want for have, want in zip(full, wanted, strict=True)]
    if len(amounts := [amount for amount in surplus if isinstance(amount, int)]) == len(surplus):
        starts = [before for before, _ in stated] if stated else [max(amount, 0) // 2 for amount in amounts]
        ends = [amount - start for amount, start in zip(amounts, starts, strict=True)]
        fits = all(dims.at_most(-end, stride - 1) for end, stride in zip(ends, strides, strict=True))
        checks.require(fits, f"input_sizes {list(wanted)} are too large for {x.type}")
        pads = tuple((start, max(end, 0)) for start, end in zip(starts, ends, strict=True))
        return b.emit(op.replace(pads=pads, output_padding=tuple(max(-end, 0) for end in ends)), x, weights)

    # The padding depends on the run: compute the largest result that the strides allow, and cut it to size.
    largest = b.emit(op.replace(output_padding=tuple(stride - 1 for stride in strides)), x, weights)
    spans = {}
    for index, (axis, size) in enumerate(zip(spatial, elements(b, sizes, "input_sizes"), strict=True)):
        excess = b.sub(b.sub(size_of(b, largest, axis), strides[index] - 1), size)
        start = as_size(b, stated[index][0]) if stated else b.emit(ops.FloorDiv(), b.emit(ops.Max(), excess, 0), 2)
        spans[axis] = Span(start, b.add(start, size))
    return take_spans(b, largest, spans)
