"""Buffers, and strided views of them. Sizes, offsets and strides count elements."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, TypeAlias

import attrs

from irc.ir import Array, Dim, DType, dims
from irc.ir.types import Shape

BufferKind: TypeAlias = Literal["input", "state", "weight", "temp", "result"]
"""A `state` is an input that steps may write. The memory plan places a `temp`.

A `result` is whatever memory a kernel returns.
"""

# Stands for a dynamic size where costs are compared: larger than a typical batch, and smaller than an image's side.
_NOMINAL_SIZE = 64


@attrs.frozen(eq=False)
class Recipe:
    """How a weight is made from others: `function(*arguments, **keywords)`, where a view stands for its array."""

    function: Callable[..., Array]
    arguments: tuple[Any, ...]
    keywords: Mapping[str, Any] = attrs.Factory(dict)
    at_load: bool = False
    """Whether a file should hold the arguments, which are smaller, if its loader can run the function."""


@attrs.frozen(eq=False, repr=False)
class Buffer:
    """A dense row-major array. Buffers are equal by identity."""

    name: str
    kind: BufferKind
    dtype: DType
    shape: Shape | None
    """None where only kernels know it, as for a sequence."""
    source: Array | Recipe | None = None
    """What a weight holds."""

    def __repr__(self) -> str:
        return f"w.{self.name}" if self.kind == "weight" else self.name

    @property
    def whole(self) -> View:
        shape = self.shape or ()
        return View(self, 0, shape, dense_strides(shape))

    @property
    def static_bytes(self) -> int | None:
        sizes = [size for size in self.shape or () if isinstance(size, int)]
        is_static = self.shape is not None and len(sizes) == len(self.shape)
        return math.prod(max(size, 0) for size in sizes) * self.dtype.numpy.itemsize if is_static else None


@attrs.frozen
class View:
    """The elements at `offset + sum(index * stride)` of a buffer."""

    buffer: Buffer
    offset: Dim
    shape: Shape
    strides: Shape

    @property
    def dtype(self) -> DType:
        return self.buffer.dtype

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def is_whole(self) -> bool:
        return self == self.buffer.whole

    @property
    def is_contiguous(self) -> bool:
        pairs = zip(self.shape, self.strides, dense_strides(self.shape), strict=True)
        return all(size == 1 or stride == dense for size, stride, dense in pairs)

    @property
    def has_dense_rows(self) -> bool:
        return not self.shape or self.shape[-1] == 1 or self.strides[-1] == 1

    def storage_order(self) -> tuple[int, ...]:
        """The axes from the widest stride to the narrowest. Those that lead nowhere keep their place."""
        moving = [axis for axis in range(self.rank) if self.shape[axis] != 1 and self.strides[axis] != 0]
        ordered = iter(sorted(moving, key=lambda axis: -abs(nominal(self.strides[axis]))))
        return tuple(next(ordered) if axis in moving else axis for axis in range(self.rank))

    def with_axes(self, shape: Sequence[Dim], strides: Sequence[Dim]) -> View:
        return View(self.buffer, self.offset, tuple(shape), tuple(strides))

    def transposed(self, perm: Sequence[int]) -> View:
        return self.with_axes([self.shape[axis] for axis in perm], [self.strides[axis] for axis in perm])

    def sliced(self, axis: int, start: Dim, count: Dim, step: int = 1) -> View:
        shape, strides = list(self.shape), list(self.strides)
        shape[axis], strides[axis] = count, strides[axis] * step
        return View(self.buffer, self.offset + start * self.strides[axis], tuple(shape), tuple(strides))

    def at(self, axis: int, index: Dim) -> View:
        """One position along an axis, without that axis."""
        return self.sliced(axis, index, 1).transposed([other for other in range(self.rank) if other != axis])

    def repeated(self, axis: int, *sizes: Dim) -> View:
        """With new axes before `axis`, along which nothing changes."""
        strides = (*self.strides[:axis], *(0 for _ in sizes), *self.strides[axis:])
        return self.with_axes((*self.shape[:axis], *sizes, *self.shape[axis:]), strides)

    def reshaped(self, shape: Sequence[Dim]) -> View | None:
        """The same elements in a shape of as many, or None if that would take a copy."""
        if tuple(shape) == self.shape:
            return self
        if self.is_contiguous or 0 in self.shape:
            return self.with_axes(shape, dense_strides(shape))
        sizes, (strides,) = coalesce(self.shape, [self.strides])
        runs, result = list(zip(sizes, strides, strict=True)), []
        covered: Dim = 1
        for size in reversed(shape):
            if size != 1 and not runs:
                return None
            result.append(runs[-1][1] * covered if runs else 0)
            covered *= size
            if runs and covered == runs[-1][0]:
                covered = 1
                runs.pop()
        return None if runs else self.with_axes(shape, result[::-1])


def dense_strides(shape: Sequence[Dim]) -> Shape:
    strides: list[Dim] = []
    stride: Dim = 1
    for size in reversed(shape):
        strides.append(stride)
        stride *= size
    return tuple(reversed(strides))


def coalesce(shape: Sequence[Dim], strides: Sequence[Sequence[Dim]]) -> tuple[list[Dim], list[list[Dim]]]:
    """The fewest axes that walk several arrays of one shape in the same order, and each array's strides on them."""
    sizes: list[Dim] = []
    merged: list[list[Dim]] = [[] for _ in strides]
    for axis, size in enumerate(shape):
        if size == 1:
            continue
        pairs = list(zip(merged, strides, strict=True))
        if sizes and all(done[-1] == own[axis] * size for done, own in pairs):
            sizes[-1] *= size
            for done, own in pairs:
                done[-1] = own[axis]
        else:
            sizes.append(size)
            for done, own in pairs:
                done.append(own[axis])
    return sizes, merged


def inverse(perm: Sequence[int]) -> tuple[int, ...]:
    return tuple(perm.index(axis) for axis in range(len(perm)))


def nominal(size: Dim) -> int:
    """A typical value of a size, for choices that affect only speed or memory."""
    if isinstance(size, int):
        return size
    try:
        value = dims.substitute(size, dict.fromkeys(dims.symbols(size), _NOMINAL_SIZE))
    except ZeroDivisionError:
        return 0
    return value if isinstance(value, int) else 0
