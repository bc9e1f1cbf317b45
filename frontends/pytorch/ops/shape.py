"""Copies, conversions, and the views that reshape, permute or repeat a tensor."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from irc.frontends.guards import natural
from irc.frontends.lowering import Unsupported, normalise_axis
from irc.frontends.pytorch.builder import FormulaBuilder
from irc.frontends.pytorch.lowering import LOWERINGS, Scalar, Size, SourceNode, as_value, reshaping, rounded, view
from irc.frontends.pytorch.ops.common import Dims, along, axes_of, swap_axes
from irc.frontends.pytorch.ops.elementwise import conj
from irc.ir import DType, Value, ops
from irc.ir.compositions import fit_axis, flipped, merge_axes
from irc.ir.sizes import as_size, positions, product, sizes_of

_PAD_MODES: dict[str, Any] = {"reflect": "reflect", "replicate": "edge", "circular": "wrap"}


@reshaping("alias", "detach", "contiguous", "positive", "resolve_conj", "resolve_neg", "lift_fresh", "requires_grad")
@LOWERINGS.register("clone", "_lazy_clone")
def same(b: FormulaBuilder, x: Value) -> Value:
    return x


@reshaping("to", "type_as")
@LOWERINGS.register("_to_copy", "prims::convert_element_type")
def convert(b: FormulaBuilder, x: Value, /, node: SourceNode, other: Value | None = None, copy: bool = False) -> Value:
    return x if node.declared(0).dtype == node.result.dtype else rounded(b, x, node.result.dtype)


@LOWERINGS.register("copy")
def copy(b: FormulaBuilder, x: Value, src: Scalar) -> Value:
    source = as_value(b, src, x.dtype)
    return b.expand_as(b.squeeze(source, range(source.rank - x.rank)), x)


def _declared_where_static(sizes: Sequence[Size], node: SourceNode) -> list[Size]:
    """Of a tensor that may be empty, a size of -1 could not be worked out."""
    declared = zip(sizes, node.result.sizes, strict=True)
    return [known if isinstance(known, int) else size for size, known in declared]


@reshaping("view", "reshape", "_unsafe_view")
def reshape(b: FormulaBuilder, x: Value, sizes: Sequence[Size] | DType, /, node: SourceNode) -> Value:
    if not isinstance(sizes, DType):
        return b.reshape(x, _declared_where_static(sizes, node))
    source = node.declared(0).dtype
    if source != sizes and (source != x.dtype or sizes != node.dtype):
        raise Unsupported(f"from {source} to {sizes}")
    return x if source == sizes else b.emit(ops.BitCast(sizes), x)


@reshaping("view_as", "reshape_as")
def reshape_as(b: FormulaBuilder, x: Value, other: Value) -> Value:
    return b.reshape_as(x, other)


@reshaping("flatten", "ravel")
def flatten(b: FormulaBuilder, x: Value, start_dim: int = 0, end_dim: int = -1) -> Value:
    x, start = along(b, x, start_dim)
    return merge_axes(b, x, start, normalise_axis(end_dim, x.rank) + 1)


@reshaping("unflatten")
def unflatten(b: FormulaBuilder, x: Value, dim: int, sizes: Sequence[Size], node: SourceNode) -> Value:
    axis = normalise_axis(dim, x.rank)
    return b.reshape(x, _declared_where_static([*sizes_of(b, x, 0, axis), *sizes, *sizes_of(b, x, axis + 1)], node))


@reshaping("squeeze")
def squeeze(b: FormulaBuilder, x: Value, node: SourceNode, dim: Dims = None) -> Value:
    """Only what was 1 when tracing goes, whatever `--input-shape` has made of the other sizes."""
    axes = [] if dim == [] else axes_of(x, dim)
    return b.squeeze(x, [axis for axis in axes if node.declared(0).sizes[axis] == 1])


@reshaping("unsqueeze")
def unsqueeze(b: FormulaBuilder, x: Value, dim: int) -> Value:
    return b.unsqueeze(x, [normalise_axis(dim, x.rank + 1)])


def with_rank(b: FormulaBuilder, x: Value, rank: int) -> Value:
    """NumPy's `atleast_1d`, `atleast_2d` or `atleast_3d`."""
    x = b.unsqueeze(x, range(min(rank, 2) - x.rank))
    return b.unsqueeze(x, range(x.rank, rank))


@reshaping("atleast_1d", "atleast_2d", "atleast_3d")
def at_least(b: FormulaBuilder, given: Value | list[Value], /, node: SourceNode) -> list[Value]:
    return [with_rank(b, x, int(node.op[-2])) for x in (given if isinstance(given, list) else [given])]


@view("resize", "resize_as")
def resize(b: FormulaBuilder, x: Value, wanted: Sequence[Size] | Value, /, node: SourceNode) -> Value:
    """What PyTorch leaves uninitialised is zero."""
    if not node.declared(0).is_contiguous:
        raise Unsupported("of a tensor that is not contiguous")
    sizes = sizes_of(b, wanted) if isinstance(wanted, Value) else wanted
    return b.reshape(fit_axis(b, b.flatten(x), 0, as_size(b, product(b, sizes))), sizes)


def _unpermute(b: FormulaBuilder, x: Value, new: Value, /, dims: Sequence[int]) -> Value:
    return b.transpose(new, ops.Transpose(tuple(dim % x.rank for dim in dims)).inverse)


@view("permute", write=_unpermute)
def permute(b: FormulaBuilder, x: Value, dims: Sequence[int]) -> Value:
    return b.transpose(x, [normalise_axis(dim, x.rank) for dim in dims])


def _untranspose(b: FormulaBuilder, x: Value, new: Value, first: int = -1, second: int = -2, /) -> Value:
    return transpose(b, new, first, second)


@view("transpose", "swapaxes", "swapdims", "t", "mT", write=_untranspose)
def transpose(b: FormulaBuilder, x: Value, first: int = -1, second: int = -2, /) -> Value:
    return swap_axes(b, x, first, second) if x.rank > 1 else x


@view("mH", "matrix_H", "adjoint")
def adjoint(b: FormulaBuilder, x: Value) -> Value:
    return conj(b, transpose(b, x))


@view("numpy_T")
def reverse_axes(b: FormulaBuilder, x: Value) -> Value:
    return b.transpose(x, reversed(range(x.rank)))


@view("movedim", "moveaxis")
def movedim(b: FormulaBuilder, x: Value, source: Dims, destination: Dims) -> Value:
    moved = dict(zip(axes_of(x, destination), axes_of(x, source), strict=True))
    others = (axis for axis in range(x.rank) if axis not in moved.values())
    return b.transpose(x, [moved[axis] if axis in moved else next(others) for axis in range(x.rank)])


@view("expand", "broadcast_to")
def expand(b: FormulaBuilder, x: Value, size: Sequence[Size]) -> Value:
    return b.expand(x, [1 if count == -1 else count for count in size])


@view("expand_as")
def expand_as(b: FormulaBuilder, x: Value, other: Value) -> Value:
    return b.expand_as(x, other)


def broadcast_together(b: FormulaBuilder, tensors: Sequence[Value]) -> list[Value]:
    whole = tensors[0]
    for other in tensors[1:]:
        whole = b.expand_as(whole, other)
    return [b.expand_as(x, whole) for x in tensors]


@view("broadcast_tensors")
def broadcast_tensors(b: FormulaBuilder, tensors: Sequence[Value]) -> list[Value]:
    return broadcast_together(b, tensors)


@LOWERINGS.register("repeat", "tile")
def repeat(b: FormulaBuilder, x: Value, counts: Sequence[Size], /) -> Value:
    x = b.unsqueeze(x, range(len(counts) - x.rank))
    return b.emit(ops.Tile(), x, b.sizes([1] * (x.rank - len(counts)) + list(counts))) if x.rank else x


@LOWERINGS.register("flip")
def flip(b: FormulaBuilder, x: Value, dims: Sequence[int]) -> Value:
    for axis in axes_of(x, dims) if dims else ():
        x = flipped(b, x, axis)
    return x


@LOWERINGS.register("flipud", "fliplr")
def flip_matrix(b: FormulaBuilder, x: Value, node: SourceNode) -> Value:
    return flipped(b, x, 0 if node.op == "flipud" else 1)


@LOWERINGS.register("rot90")
def rot90(b: FormulaBuilder, x: Value, k: int = 1, dims: Sequence[int] = (0, 1)) -> Value:
    first, second = dims
    turned = flip(b, x, [[], [second], [first, second], [first]][k % 4])
    return swap_axes(b, turned, first, second) if k % 2 else turned


@LOWERINGS.register("roll")
def roll(b: FormulaBuilder, x: Value, shifts: Sequence[Size], dims: Sequence[int] = ()) -> Value:
    if not dims or not x.rank:
        return b.reshape_as(roll(b, b.flatten(x), shifts, [0]), x)
    for shift, axis in zip(shifts, axes_of(x, dims), strict=True):
        size = b.size(x, axis)
        cut = b.mod(b.sub(size, shift), size)
        x = b.reshape_as(b.concat([b.slice(x, axis, cut), b.slice(x, axis, 0, cut)], axis), x)
    return x


@LOWERINGS.register("pad", "constant_pad_nd")
def pad(b: FormulaBuilder, x: Value, pad: Sequence[Size], mode: str = "constant", value: Scalar | None = None) -> Value:
    """The amounts come in pairs, from the last axis on."""
    pairs = [*zip(pad[::2], pad[1::2], strict=True), *[(0, 0)] * (x.rank - len(pad) // 2)][::-1]
    if mode == "constant":
        return b.pad(x, pairs, None if value in (None, 0) else as_value(b, value or 0, x.dtype))
    if mode != "circular" and any(isinstance(amount, int) and amount < 0 for amount in pad):
        # PyTorch mirrors or repeats the tensor as it was before cropping.
        grown, cropped = ([[limit(amount, 0) for amount in pair] for pair in pairs] for limit in (b.max, b.min))
        return b.pad(_pad_from_itself(b, x, grown, mode), cropped)
    return _pad_from_itself(b, x, pairs, mode)


def _pad_from_itself(b: FormulaBuilder, x: Value, pairs: Sequence[Sequence[Size]], mode: str) -> Value:
    amounts = b.reshape(b.sizes([amount for pair in pairs for amount in pair]), [x.rank, 2])
    return b.emit(ops.Pad(_PAD_MODES[mode]), x, amounts)


@LOWERINGS.register(*(f"{kind}_pad{rank}d" for kind in ("reflection", "replication") for rank in (1, 2, 3)))
def pad_from_itself(b: FormulaBuilder, x: Value, padding: Sequence[Size], node: SourceNode) -> Value:
    return pad(b, x, padding, "reflect" if node.op.startswith("reflection") else "replicate")


def _rearranged(b: FormulaBuilder, x: Value, parts: Sequence[Size], order: Sequence[int]) -> Value:
    """Opens the last three axes into `parts`, and permutes those."""
    batch = x.rank - 3
    opened = b.reshape(x, [*sizes_of(b, x, 0, batch), *parts])
    return b.transpose(opened, [*range(batch), *(batch + axis for axis in order)])


@LOWERINGS.register("pixel_shuffle")
def pixel_shuffle(b: FormulaBuilder, x: Value, factor: int, /) -> Value:
    channels, height, width = sizes_of(b, x, -3)
    spread = _rearranged(b, x, [b.floor_div(channels, factor**2), factor, factor, height, width], (0, 3, 1, 4, 2))
    return merge_axes(b, merge_axes(b, spread, spread.rank - 2), spread.rank - 4, spread.rank - 2)


@LOWERINGS.register("pixel_unshuffle")
def pixel_unshuffle(b: FormulaBuilder, x: Value, factor: int, /) -> Value:
    channels, height, width = sizes_of(b, x, -3)
    parts = [channels, b.floor_div(height, factor), factor, b.floor_div(width, factor), factor]
    return merge_axes(b, _rearranged(b, x, parts, (0, 2, 4, 1, 3)), x.rank - 3, x.rank)


@LOWERINGS.register("channel_shuffle", "native_channel_shuffle")
def channel_shuffle(b: FormulaBuilder, x: Value, groups: int) -> Value:
    grouped = b.reshape(x, [b.size(x, 0), groups, b.floor_div(b.size(x, 1), groups), *sizes_of(b, x, 2)])
    return b.reshape_as(swap_axes(b, grouped, 1, 2), x)


def _strided_places(
    b: FormulaBuilder, node: SourceNode, size: Sequence[Size], stride: Sequence[Size], storage_offset: Size | None
) -> Value:
    """Where in the flattened argument each element of the view lies. Memory around the argument is out of reach."""
    source = node.declared(0)
    if not source.is_contiguous or not isinstance(source.offset, int):
        raise Unsupported("of a tensor that is not contiguous")
    start = 0 if storage_offset is None else b.sub(storage_offset, source.offset)
    places = as_size(b, start)
    for axis, (count, step) in enumerate(zip(size, stride, strict=True)):
        places = b.add(places, b.mul(positions(b, count, axis, len(size)), step))
    limit = math.prod(source.static_shape) if source.static_shape is not None else math.inf
    if places.const is not None and not ((places.const >= 0) & (places.const < limit)).all():
        raise Unsupported("it reaches memory outside its argument")
    return natural(b, places, "an offset into the argument")


@view("as_strided")
def as_strided(
    b: FormulaBuilder, x: Value, size: Sequence[Size], stride: Sequence[Size], node: SourceNode,
    storage_offset: Size | None = None,
) -> Value:  # fmt: skip
    return b.gather(b.flatten(x), _strided_places(b, node, size, stride, storage_offset))


@LOWERINGS.register("as_strided_scatter")
def as_strided_scatter(
    b: FormulaBuilder, x: Value, src: Value, size: Sequence[Size], stride: Sequence[Size], node: SourceNode,
    storage_offset: Size | None = None,
) -> Value:  # fmt: skip
    places = _strided_places(b, node, size, stride, storage_offset)
    return b.reshape_as(b.emit(ops.ScatterElements(0), *map(b.flatten, (x, places, src))), x)
