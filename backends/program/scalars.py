"""Scalar expressions: what a map computes at each index, and the conditions of checks, branches and loops."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TypeAlias

import attrs

from irc.backends.program.views import View
from irc.ir import Dim, DType, Op, TensorType, Value
from irc.ir.types import Shape

MAX_SIZE = 2**31 - 1
"""The limit on a size that is known only at run time. The product of two fits in 64 bits."""


@attrs.frozen
class Number:
    value: bool | int | float
    dtype: DType


@attrs.frozen
class Size:
    dim: Dim
    dtype = DType.INT64


@attrs.frozen
class Count:
    """How many elements a shape has, or -1 if a size is negative or past the limits."""

    shape: Shape
    dtype = DType.INT64


@attrs.frozen
class Position:
    """`sum(index * stride)` over the axes of the map."""

    strides: Shape
    dtype = DType.INT64


@attrs.frozen
class Subscript:
    """An index that comes from data. A negative one counts from the end, and one out of range ends the run."""

    index: Scalar
    size: Dim
    stride: Dim


@attrs.frozen
class Element:
    """The element of a view at the map's index, moved on by each subscript."""

    view: View
    subscripts: tuple[Subscript, ...] = ()

    @property
    def dtype(self) -> DType:
        return self.view.dtype


@attrs.frozen
class Apply:
    """An elementwise op of the tensor IR, on scalars."""

    op: Op
    operands: tuple[Scalar, ...]
    dtype: DType


Scalar: TypeAlias = Number | Size | Count | Position | Element | Apply


def apply(op: Op, *operands: Scalar | Dim) -> Apply:
    """The op on scalars and sizes, with its dtype inferred. Raises `InferenceError` where it does not take them."""
    scalars = tuple(x if isinstance(x, Scalar) else Size(x) for x in operands)
    (result,) = op.result_types([Value(TensorType(x.dtype, ())) for x in scalars])
    return Apply(op, scalars, result.dtype)


def walk(scalar: Scalar) -> Iterator[Scalar]:
    """The expression and all inside it. Fusion bounds the depth."""
    yield scalar
    if isinstance(scalar, Apply):
        for operand in scalar.operands:
            yield from walk(operand)
    elif isinstance(scalar, Element):
        for subscript in scalar.subscripts:
            yield from walk(subscript.index)


def views_in(scalar: Scalar) -> list[View]:
    return [inner.view for inner in walk(scalar) if isinstance(inner, Element)]


def sizes_in(scalar: Scalar) -> Iterator[Dim]:
    for inner in walk(scalar):
        match inner:
            case Size(dim):
                yield dim
            case Count(sizes) | Position(sizes):
                yield from sizes
            case Element(view, subscripts):
                yield from (view.offset, *view.shape, *view.strides)
                yield from (size for subscript in subscripts for size in (subscript.size, subscript.stride))


def restrided(scalar: Scalar, shape: Shape, change: Callable[[Shape], Shape]) -> Scalar:
    """The expression over the axes of another shape, given how strides carry over to those."""
    match scalar:
        case Apply(op, operands, dtype):
            return Apply(op, tuple(restrided(operand, shape, change) for operand in operands), dtype)
        case Position(strides):
            return Position(change(strides))
        case Element(view, subscripts):
            moved = tuple(attrs.evolve(s, index=restrided(s.index, shape, change)) for s in subscripts)
            return Element(view.with_axes(shape, change(view.strides)), moved)
    return scalar


def transposed(scalar: Scalar, shape: Shape, perm: tuple[int, ...]) -> Scalar:
    def permute(sizes: Shape) -> Shape:
        return tuple(sizes[axis] for axis in perm)

    return restrided(scalar, permute(shape), permute)
