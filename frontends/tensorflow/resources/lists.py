"""TensorArrays and TensorLists as values: one tensor where the elements are alike, else a sequence."""

from __future__ import annotations

import enum
from collections.abc import Iterable, Sequence

import attrs
import numpy as np

from irc.frontends.lowering import Unsupported
from irc.ir import Builder, Dim, DType, TensorType, Value, ops
from irc.ir.compositions import filled, merge_axes
from irc.ir.sizes import as_size, size_of, sizes_of
from irc.ir.types import PartialShape
from irc.runtime.folding import known_array


class Form(enum.IntEnum):
    """What a list's storage is. Each form can stand for those before it."""

    BLANK = enum.auto()
    """The length, as an int64 scalar. Nothing was written, so the elements' shape may be unknown."""
    DENSE = enum.auto()
    """The elements stacked. Those never written are zero."""
    SEQUENCE = enum.auto()


@attrs.frozen(eq=False)
class TensorList:
    dtype: DType
    form: Form
    storage: Value
    declared_shape: PartialShape | None = None
    grows: bool = False
    """Whether a write past the end lengthens the list."""

    @property
    def element_shape(self) -> PartialShape | None:
        if self.form is Form.BLANK:
            return self.declared_shape
        return self.storage.shape[1:] if self.form is Form.DENSE else self.storage.type.shape

    def holding(self, storage: Value, form: Form | None = None) -> TensorList:
        return attrs.evolve(self, storage=storage, form=form or self.form)


def length(b: Builder, items: TensorList) -> Value:
    if items.form is Form.SEQUENCE:
        return b.emit(ops.SequenceLength(), items.storage)
    return items.storage if items.form is Form.BLANK else size_of(b, items.storage, 0)


def _static_or_zero(shape: PartialShape | None) -> list[int | Value]:
    return [size if isinstance(size, int) else 0 for size in shape or ()]


def _zeroed(b: Builder, blank: TensorList, sizes: Sequence[int | Value]) -> TensorList:
    return blank.holding(filled(b, [blank.storage, *sizes], 0, blank.dtype), Form.DENSE)


def _readable(b: Builder, items: TensorList) -> TensorList:
    if items.form is not Form.BLANK:
        return items
    if items.declared_shape is None or (None in items.declared_shape and known_array(items.storage) != 0):
        raise Unsupported("on a list that was never written and does not declare its elements' shape")
    return _zeroed(b, items, _static_or_zero(items.declared_shape))


def _writable(b: Builder, items: TensorList, source: Value, first_axis: int = 0) -> TensorList:
    """The list in a form that takes elements with the shape of `source` from `first_axis` on."""
    if items.form is Form.BLANK:
        items = _zeroed(b, items, sizes_of(b, source, first_axis))
    return items if items.element_shape == source.shape[first_axis:] else as_sequence(b, items)


def as_sequence(b: Builder, items: TensorList) -> TensorList:
    if items.form is Form.SEQUENCE:
        return items
    return items.holding(b.emit(ops.SequenceSplit(), items.storage), Form.SEQUENCE)


def promote(b: Builder, items: TensorList, example: TensorList, visible: Sequence[Value]) -> TensorList:
    """The list in at least the form of `example`, whose symbolic sizes are looked for in the `visible` values."""
    if items.form >= example.form:
        return items
    if items.form is Form.BLANK:
        found = [_find_size(b, size, visible) for size in example.element_shape or ()]
        items = _zeroed(b, items, [size or 0 for size in found])
        if example.form is Form.DENSE and None not in found:
            return items
    return as_sequence(b, items)


def _find_size(b: Builder, size: Dim | None, visible: Iterable[Value]) -> int | Value | None:
    if size is None or isinstance(size, int):
        return size
    for value in visible:
        if isinstance(value.type, TensorType) and size in value.shape:
            return b.size(value, value.shape.index(size))
    return None


def get(b: Builder, items: TensorList, index: Value) -> Value:
    items = _readable(b, items)
    return b.emit(ops.Gather() if items.form is Form.DENSE else ops.SequenceAt(), items.storage, as_size(b, index))


def put(b: Builder, items: TensorList, index: Value, element: Value) -> TensorList:
    items, index = _writable(b, items, element), as_size(b, index)
    if items.grows:
        items = _lengthen(b, items, b.add(index, 1))
    if items.form is Form.DENSE:
        return items.holding(
            b.emit(ops.ScatterND(), items.storage, b.reshape(index, [1, 1]), b.unsqueeze(element, [0]))
        )
    return items.holding(
        b.emit(ops.SequenceInsert(), b.emit(ops.SequenceErase(), items.storage, index), element, index)
    )


def push(b: Builder, items: TensorList, element: Value) -> TensorList:
    items = _writable(b, items, element)
    if items.form is Form.DENSE:
        return items.holding(b.concat([items.storage, b.unsqueeze(element, [0])], 0))
    return items.holding(b.emit(ops.SequenceInsert(), items.storage, element))


def _lengthen(b: Builder, items: TensorList, count: Value) -> TensorList:
    """The list with at least `count` elements."""
    if items.form is not Form.SEQUENCE:
        return resize(b, items, b.emit(ops.Max(), length(b, items), count))
    filler = filled(b, _static_or_zero(items.element_shape), 0, items.dtype)
    (storage,) = b.while_(
        [items.storage],
        lambda sequence: b.emit(ops.Less(), b.emit(ops.SequenceLength(), sequence), count),
        lambda sequence: [b.emit(ops.SequenceInsert(), sequence, filler)],
    )
    return items.holding(storage)


def resize(b: Builder, items: TensorList, count: Value) -> TensorList:
    count = as_size(b, count)
    if items.form is Form.BLANK:
        return items.holding(count)
    if items.form is Form.DENSE:
        extra = b.sub(count, length(b, items))
        if known_array(extra) == 0:
            return items
        return items.holding(b.pad(items.storage, [(0, extra), *[(0, 0)] * (items.storage.rank - 1)]))
    (storage,) = b.while_(
        [_lengthen(b, items, count).storage],
        lambda sequence: b.emit(ops.Greater(), b.emit(ops.SequenceLength(), sequence), count),
        lambda sequence: [b.emit(ops.SequenceErase(), sequence, as_size(b, -1))],
    )
    return items.holding(storage)


def stack(b: Builder, items: TensorList) -> Value:
    items = _readable(b, items)
    return items.storage if items.form is Form.DENSE else _join(b, items, stack=True)


def concat(b: Builder, items: TensorList) -> tuple[Value, Value]:
    """The elements joined along their first axis, and the size of that axis in each."""
    items = _readable(b, items)
    x, count = items.storage, length(b, items)
    if items.form is Form.DENSE:
        return merge_axes(b, x, 0, 2), b.expand(size_of(b, x, 1), [count])

    def measure(index: Value, sizes: Value) -> list[Value]:
        rows = b.sizes([b.size(get(b, items, index), 0)])
        return [b.add(index, 1), b.emit(ops.ScatterND(), sizes, b.reshape(index, [1, 1]), rows)]

    first = [as_size(b, 0), filled(b, [count], 0, DType.INT64)]
    return _join(b, items, stack=False), b.while_(first, lambda i, _: b.emit(ops.Less(), i, count), measure)[1]


def _join(b: Builder, items: TensorList, *, stack: bool) -> Value:
    """TensorFlow joins no elements into an empty tensor, where `sequence_concat` fails."""
    (joined,) = b.if_(
        b.emit(ops.Greater(), length(b, items), 0),
        lambda: [b.emit(ops.SequenceConcat(0, stack), items.storage)],
        lambda: [filled(b, [0, *_static_or_zero(items.element_shape)[0 if stack else 1 :]], 0, items.dtype)],
    )
    return joined


def _counts_up_to(indices: Value, count: Value) -> bool:
    """Whether the indices are provably 0, 1, ... `count - 1`, as when a whole tensor is stacked or unstacked."""
    if (array := known_array(indices)) is not None:
        return bool(known_array(count) == array.size) and np.array_equal(array, np.arange(array.size))
    if (node := indices.producer(ops.Range)) is None or count.contents is None:
        return False
    start, stop, step = (None if bound.contents is None else bound.contents.item() for bound in node.operands)
    return (start, step) == (0, 1) and stop is not None and stop == count.contents.item()


def gather(b: Builder, items: TensorList, indices: Value) -> Value:
    stacked = stack(b, items)
    return stacked if _counts_up_to(indices, length(b, items)) else b.emit(ops.Gather(), stacked, indices)


def scatter(b: Builder, items: TensorList, indices: Value, elements: Value) -> TensorList:
    if _counts_up_to(indices, length(b, items)):
        return items.holding(elements, Form.DENSE)
    items, indices = _writable(b, items, elements, 1), b.cast(indices, DType.INT64)
    if items.grows:
        needed = b.emit(ops.ReduceMax((0,)), b.concat([b.sizes([0]), b.add(indices, 1)], 0))
        items = _lengthen(b, items, as_size(b, needed))
    if items.form is Form.DENSE:
        return items.holding(b.emit(ops.ScatterND(), items.storage, b.unsqueeze(indices, [1]), elements))

    def put_one(position: Value, storage: Value) -> list[Value]:
        index, element = (b.emit(ops.Gather(), x, position) for x in (indices, elements))
        return [b.add(position, 1), put(b, items.holding(storage), index, element).storage]

    count = size_of(b, indices, 0)
    _, storage = b.while_([as_size(b, 0), items.storage], lambda i, _: b.emit(ops.Less(), i, count), put_one)
    return items.holding(storage)
