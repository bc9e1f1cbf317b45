"""Reading parts of a tensor."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

import attrs
import numpy as np

from irc.frontends.guards import natural
from irc.frontends.lowering import Unsupported, normalise_axis
from irc.frontends.pytorch.builder import FormulaBuilder
from irc.frontends.pytorch.lowering import LOWERINGS, Scalar, Size, SourceNode, as_value, view
from irc.frontends.pytorch.ops.common import along, as_index, at_least_vector, count_true, static_size, with_last_axis
from irc.frontends.pytorch.ops.shape import broadcast_together
from irc.ir import DType, Value, ops
from irc.ir.compositions import clamp, fit_axis, merge_axes, move_axis, stack
from irc.ir.ops.indexing import Reduction
from irc.ir.sizes import as_size, positions, sizes_of

Indices = Sequence[Value | None]
# They are listed while compiling, and stored as a constant.
_MAX_COMBINATIONS = 2**20


def scatter_rows(
    b: FormulaBuilder, x: Value, axis: int, rows: Value, new: Value, reduction: Reduction = "none"
) -> Value:
    """`x` with `new` written at the positions `rows` of one axis."""
    op = ops.ScatterND(reduction)
    written = b.emit(op, move_axis(b, x, axis, 0), with_last_axis(b, rows), move_axis(b, new, axis, 0))
    return move_axis(b, written, 0, axis)


@LOWERINGS.register("slice_scatter")
def slice_scatter(
    b: FormulaBuilder, x: Value, src: Value, /,
    dim: int = 0, start: Size | None = None, end: Size | None = None, step: int = 1,
) -> Value:  # fmt: skip
    axis, src = normalise_axis(dim, x.rank), b.cast(src, x.dtype)
    if src.shape[axis] in (0, x.shape[axis]):
        return x if src.shape[axis] == 0 else src
    if step != 1:
        return scatter_rows(b, x, axis, slice_(b, positions(b, b.size(x, axis)), 0, start, end, step), src)
    before = b.slice(x, axis, 0, start or 0)
    after = b.slice(x, axis, b.add(b.size(before, axis), b.size(src, axis)))
    return b.reshape_as(b.concat([part for part in (before, src, after) if part.shape[axis] != 0], axis), x)


@view("slice", write=slice_scatter)
def slice_(
    b: FormulaBuilder, x: Value, dim: int = 0, start: Size | None = None, end: Size | None = None, step: int = 1
) -> Value:
    if not start and end in (None, ops.END) and step == 1:
        return x
    return b.slice(x, normalise_axis(dim, x.rank), start or 0, ops.END if end is None else end, step)


def _from_start(b: FormulaBuilder, x: Value, dim: int, position: Size) -> Size:
    if isinstance(position, int):
        return position if position >= 0 else b.add(b.size(x, dim), position)
    return b.where(b.less(position, 0), b.add(position, b.size(x, dim)), position)


def _unnarrow(b: FormulaBuilder, x: Value, new: Value, /, dim: int, start: Size, length: Size) -> Value:
    return slice_scatter(b, x, new, dim, _from_start(b, x, dim, start))


@view("narrow", write=_unnarrow)
def narrow(b: FormulaBuilder, x: Value, dim: int, start: Size, length: Size) -> Value:
    first = _from_start(b, x, dim, start)
    return slice_(b, x, dim, first, b.add(first, length))


@LOWERINGS.register("select_scatter")
def select_scatter(b: FormulaBuilder, x: Value, src: Value, /, dim: int, index: Size) -> Value:
    axis = normalise_axis(dim, x.rank)
    row = b.unsqueeze(b.cast(src, x.dtype), [axis])
    if isinstance(index, int):
        return slice_scatter(b, x, row, axis, index)
    return scatter_rows(b, x, axis, b.reshape(index, [1]), row)


@view("select", write=select_scatter)
def select(b: FormulaBuilder, x: Value, dim: int, index: Size) -> Value:
    return b.gather(x, index, normalise_axis(dim, x.rank))


@view("unfold")
def unfold(b: FormulaBuilder, x: Value, dimension: int, size: Size, step: Size) -> Value:
    if not x.rank:
        return b.slice(at_least_vector(b, x), 0, 0, size)
    axis = normalise_axis(dimension, x.rank)
    starts = b.emit(ops.Range(), 0, b.add(b.sub(b.size(x, axis), size), 1), step)
    windows = b.gather(x, b.add(with_last_axis(b, starts), positions(b, size)), axis)
    return move_axis(b, windows, axis + 1, x.rank)


def checked_index(b: FormulaBuilder, index: Value) -> Value:
    """For the ops that do not count negative indices from the end."""
    return natural(b, as_index(b, index), "an index")


@LOWERINGS.register("index_select")
def index_select(b: FormulaBuilder, x: Value, dim: int, index: Value) -> Value:
    x, axis = along(b, x, dim)
    return b.gather(x, at_least_vector(b, checked_index(b, index)), axis)


@LOWERINGS.register("gather")
def gather(b: FormulaBuilder, x: Value, dim: int, index: Value) -> Value:
    x, axis = along(b, x, dim)
    return b.take_along(x, at_least_vector(b, checked_index(b, index)), axis)


@LOWERINGS.register("take")
def take(b: FormulaBuilder, x: Value, index: Value) -> Value:
    return b.gather(b.flatten(x), index)


@LOWERINGS.register("take_along_dim")
def take_along_dim(b: FormulaBuilder, x: Value, indices: Value, dim: int | None = None) -> Value:
    (x, axis), (indices, _) = along(b, x, dim), along(b, indices, dim)

    def widened(tensor: Value, other: Value) -> Value:
        return b.expand(tensor, [1 if index == axis else size for index, size in enumerate(sizes_of(b, other))])

    return b.take_along(widened(x, indices), widened(indices, x), axis)


@LOWERINGS.register("nonzero", "argwhere")
def nonzero(b: FormulaBuilder, x: Value) -> Value:
    if not x.rank:
        return b.slice(nonzero(b, at_least_vector(b, x)), 1, 0, 0)
    return b.emit(ops.NonZero(), x)


@LOWERINGS.register("nonzero_numpy", "where.default")
def nonzero_columns(b: FormulaBuilder, x: Value, /) -> list[Value]:
    found = nonzero(b, at_least_vector(b, x))
    return [b.gather(found, axis, 1) for axis in range(max(x.rank, 1))]


@LOWERINGS.register("nonzero_static")
def nonzero_static(b: FormulaBuilder, x: Value, size: Size, fill_value: int = -1) -> Value:
    return fit_axis(b, nonzero(b, x), 0, as_size(b, size), fill_value)


@LOWERINGS.register("masked_select")
def masked_select(b: FormulaBuilder, x: Value, mask: Value) -> Value:
    own, widened = x.static_shape, b.expand_as(x, mask).static_shape
    if own is not None and widened is not None and math.prod(widened) > math.prod(own):
        raise Unsupported("with a mask that is larger than the tensor, for which PyTorch asserts too small a result")
    x, mask = map(b.flatten, broadcast_together(b, [x, mask]))
    return b.gather(x, nonzero_columns(b, mask)[0])


def is_mask(index: Value) -> bool:
    return index.dtype in (DType.BOOL, DType.UINT8)


@attrs.frozen
class Subscript:
    """NumPy's advanced indexing: an integer tensor for some of the axes."""

    by_axis: dict[int, Value]
    rank: int

    @classmethod
    def of(cls, b: FormulaBuilder, x: Value, indices: Indices) -> Subscript:
        spelled: list[Value | None] = []
        for index in indices:
            if index and is_mask(index) and not index.rank:
                raise Unsupported("with a mask of no axes")
            spelled += nonzero_columns(b, index) if index and is_mask(index) else [index and as_index(b, index)]
        return cls({axis: index for axis, index in enumerate(spelled) if index}, x.rank)

    @property
    def order(self) -> ops.Transpose:
        """Brings the indexed axes to the front."""
        return ops.Transpose((*self.by_axis, *(axis for axis in range(self.rank) if axis not in self.by_axis)))

    def coordinates(self, b: FormulaBuilder) -> Value:
        parts = broadcast_together(b, list(self.by_axis.values()))
        return stack(b, parts, parts[0].rank)

    @property
    def placement(self) -> ops.Transpose:
        """Moves the axes of the indices from the front to where the indexed axes were, if those are neighbours."""
        depth = max(index.rank for index in self.by_axis.values())
        first, last = min(self.by_axis), max(self.by_axis)
        before = first if last - first + 1 == len(self.by_axis) else 0
        total = depth + self.rank - len(self.by_axis)
        return ops.Transpose((*range(depth, depth + before), *range(depth), *range(depth + before, total)))


@LOWERINGS.register("index", "_unsafe_index")
def index(b: FormulaBuilder, x: Value, indices: Indices) -> Value:
    subscript = Subscript.of(b, x, indices)
    if len(subscript.by_axis) == 1:
        ((axis, rows),) = subscript.by_axis.items()
        return b.gather(x, rows, axis)
    picked = b.emit(ops.GatherND(), b.transpose(x, subscript.order.perm), subscript.coordinates(b))
    return b.transpose(picked, subscript.placement.perm)


def clamped_indices(b: FormulaBuilder, x: Value, indices: Indices) -> list[Value | None]:
    sizes = [as_size(b, size) for size in sizes_of(b, x)]
    pairs = zip(indices, sizes, strict=False)
    return [rows and clamp(b, as_index(b, rows), b.neg(size), b.sub(size, 1)) for rows, size in pairs]


@LOWERINGS.register("_unsafe_masked_index")
def masked_index(b: FormulaBuilder, x: Value, mask: Value, indices: Indices, fill: Scalar) -> Value:
    return b.where(mask, index(b, x, clamped_indices(b, x, indices)), as_value(b, fill, x.dtype))


@LOWERINGS.register("repeat_interleave.Tensor")
def repeated_positions(b: FormulaBuilder, repeats: Value, output_size: Size | None = None) -> Value:
    """Each position as often as `repeats` says: a running count of the runs that have ended."""
    repeats = natural(b, as_index(b, repeats), "a count")
    total = b.sum(repeats, [0])
    marks = b.expand(as_size(b, 0), [b.add(total, 1)])
    ends = b.emit(ops.ScatterElements(0, "add"), marks, b.emit(ops.CumSum(0), repeats), b.full_like(repeats, 1))
    return b.slice(b.emit(ops.CumSum(0), ends), 0, 0, -1)


@LOWERINGS.register("repeat_interleave")
def repeat_interleave(
    b: FormulaBuilder, x: Value, repeats: Size, dim: int | None = None, output_size: Size | None = None
) -> Value:
    x, axis = along(b, x, dim)
    if isinstance(repeats, Value) and repeats.shape not in ((), (1,)):
        return b.gather(x, repeated_positions(b, repeats), axis)
    counts: list[Size] = [as_size(b, repeats), *[1] * (x.rank - 1 - axis)]
    return merge_axes(b, b.expand(b.unsqueeze(x, [axis + 1]), counts), axis, axis + 2)


@LOWERINGS.register("combinations")
def combinations(b: FormulaBuilder, x: Value, r: int = 2, with_replacement: bool = False) -> Value:
    size = static_size(x, 0)
    if r > 64 or math.comb(size + r - 1 if with_replacement else size, r) > _MAX_COMBINATIONS:
        raise Unsupported(f"there are over {_MAX_COMBINATIONS} of them")
    choose = itertools.combinations_with_replacement if with_replacement else itertools.combinations
    return b.gather(x, b.const(np.array(list(choose(range(size), r)), np.int64)))


@LOWERINGS.register("searchsorted")
def searchsorted(
    b: FormulaBuilder, rows: Value, x: Scalar, /, node: SourceNode,
    out_int32: bool = False, right: bool = False, side: str | None = None, sorter: Value | None = None,
) -> Value:  # fmt: skip
    rows, x = node.promoted(rows, x)
    rows = b.take_along(rows, sorter, rows.rank - 1) if sorter else rows
    return _count_below(b, rows, x, right or side == "right")


@LOWERINGS.register("bucketize")
def bucketize(
    b: FormulaBuilder, x: Scalar, boundaries: Value, node: SourceNode, out_int32: bool = False, right: bool = False
) -> Value:
    x, boundaries = node.promoted(x, boundaries)
    return _count_below(b, boundaries, x, right)


def _count_below(b: FormulaBuilder, rows: Value, x: Value, inclusive: bool) -> Value:
    """Put as a negation, so that NaN sorts last."""
    rows = b.unsqueeze(rows, [rows.rank - 1]) if rows.rank > 1 else rows
    is_beyond = (b.greater if inclusive else b.greater_equal)(rows, with_last_axis(b, x))
    return count_true(b, b.not_(is_beyond), [x.rank])
