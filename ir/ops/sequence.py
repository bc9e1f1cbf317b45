"""Sequences of tensors. They are immutable: every op gives a new one. Negative positions count from the end."""

from __future__ import annotations

import functools

from irc.ir import checks, types
from irc.ir.errors import InferenceError
from irc.ir.graph import Value
from irc.ir.op import Op, define_op
from irc.ir.types import DType, PartialShape, SequenceType, TensorType, Type


def _sequence_type(value: Value) -> SequenceType:
    if not isinstance(value.type, SequenceType):
        raise InferenceError(f"expected a sequence, got {value.type}")
    return value.type


def _element_shape(sequence: Value) -> PartialShape:
    shape = _sequence_type(sequence).shape
    if shape is None:
        raise InferenceError("the sequence is empty, and the rank of its elements unknown")
    return shape


def _holding(element: Value) -> Type:
    return SequenceType(element.dtype, element.shape)


@define_op("sequence_empty")
class SequenceEmpty(Op):
    """A sequence with no elements."""

    dtype: DType

    def infer(self) -> SequenceType:
        return SequenceType(self.dtype, None)


@define_op("sequence_of")
class SequenceOf(Op):
    """The sequence of the operands."""

    def infer(self, first: Value, *rest: Value) -> Type:
        return functools.reduce(types.join, map(_holding, (first, *rest)))


@define_op("sequence_length")
class SequenceLength(Op):
    """The number of elements, as an int64 scalar."""

    def infer(self, sequence: Value) -> TensorType:
        _sequence_type(sequence)
        return TensorType(DType.INT64, ())


@define_op("sequence_at")
class SequenceAt(Op):
    """The element at `position`."""

    def infer(self, sequence: Value, position: Value) -> TensorType:
        checks.size_in(position, "the position")
        return TensorType(sequence.dtype, _element_shape(sequence))


@define_op("sequence_insert")
class SequenceInsert(Op):
    """The sequence with `element` inserted before `position`, or appended."""

    def infer(self, sequence: Value, element: Value, position: Value | None = None) -> Type:
        if position is not None:
            checks.size_in(position, "the position")
        return types.join(_sequence_type(sequence), _holding(element))


@define_op("sequence_erase")
class SequenceErase(Op):
    """The sequence without the element at `position`."""

    def infer(self, sequence: Value, position: Value) -> SequenceType:
        checks.size_in(position, "the position")
        return _sequence_type(sequence)


@define_op("sequence_split")
class SequenceSplit(Op):
    """`x` cut along `axis` into pieces of the given `sizes`; without them, into slices that lack the axis."""

    axis: int = 0

    def infer(self, x: Value, sizes: Value | None = None) -> SequenceType:
        checks.check_axes([self.axis], x.rank)
        if sizes is None:
            return SequenceType(x.dtype, x.shape[: self.axis] + x.shape[self.axis + 1 :])
        checks.check_indices(sizes)
        checks.check_rank(sizes, 1, "sizes")
        return SequenceType(x.dtype, checks.with_size(x.shape, self.axis, None))


@define_op("sequence_concat")
class SequenceConcat(Op):
    """The elements joined along `axis`, which with `stack` is a new one. An empty sequence is an error."""

    axis: int = 0
    stack: bool = False

    def infer(self, sequence: Value) -> TensorType:
        shape = _element_shape(sequence)
        checks.check_axes([self.axis], len(shape) + self.stack)
        return TensorType(sequence.dtype, (*shape[: self.axis], None, *shape[self.axis + (not self.stack) :]))
