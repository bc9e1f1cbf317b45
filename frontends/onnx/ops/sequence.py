"""Sequences, and optional values, whose presence is decided when compiling."""

from __future__ import annotations

from irc.frontends.lowering import Unsupported
from irc.frontends.onnx.lowering import SourceNode
from irc.frontends.onnx.ops.common import moves_data, scalar, stated_dtype
from irc.ir import Builder, Dim, DType, Value, ops
from irc.ir.sizes import size_of, sizes_of
from irc.runtime.folding import known_array


@moves_data("SequenceEmpty")
def sequence_empty(b: Builder, node: SourceNode) -> Value:
    return b.emit(ops.SequenceEmpty(stated_dtype(node, "dtype", DType.FLOAT32)))


@moves_data("SequenceConstruct")
def sequence_construct(b: Builder, node: SourceNode) -> Value:
    _check_one_rank(*node.operands)
    return b.emit(ops.SequenceOf(), *node.operands)


@moves_data("SequenceLength")
def sequence_length(b: Builder, node: SourceNode) -> Value:
    return b.emit(ops.SequenceLength(), node.input())


@moves_data("SequenceAt")
def sequence_at(b: Builder, node: SourceNode) -> Value:
    return b.emit(ops.SequenceAt(), node.input(0), scalar(b, node.input(1)))


@moves_data("SequenceInsert")
def sequence_insert(b: Builder, node: SourceNode) -> Value:
    _check_one_rank(node.input(0), node.input(1))
    position = node.optional(2)
    return b.emit(ops.SequenceInsert(), node.input(0), node.input(1), *([scalar(b, position)] if position else []))


def _check_one_rank(*values: Value) -> None:
    if len({len(value.type.shape) for value in values if value.type.shape is not None}) > 1:
        raise Unsupported("the elements of a sequence must have one rank")


@moves_data("SequenceErase")
def sequence_erase(b: Builder, node: SourceNode) -> Value:
    return b.emit(ops.SequenceErase(), node.input(0), scalar(b, node.optional(1) or b.const(-1, DType.INT64)))


@moves_data("SplitToSequence")
def split_to_sequence(b: Builder, node: SourceNode) -> Value:
    x, op = node.input(), ops.SequenceSplit(node.axis(0))
    if node.optional(1) is None and not node.get("keepdims", 1):
        return b.emit(op, x)
    sizes = b.cast(node.optional(1) or b.const(1), DType.INT64)
    if (length := _common_length(sizes, x.shape[op.axis])) is not None:
        # Slices of a tensor keep their size in their type, and need no sequence once they are picked.
        count = b.size(sizes, 0) if sizes.rank else b.emit(ops.FloorDiv(), size_of(b, x, op.axis), length)
        pieces = [*sizes_of(b, x, 0, op.axis), count, length, *sizes_of(b, x, op.axis + 1)]
        return b.emit(op, b.reshape(x, pieces))
    if sizes.rank == 0:
        remaining = b.emit(ops.Range(), size_of(b, x, op.axis), 0, b.emit(ops.Neg(), sizes))
        sizes = b.emit(ops.Min(), remaining, sizes)
    return b.emit(op, x, sizes)


def _common_length(sizes: Value, total: Dim) -> int | None:
    """The length of every piece, if `split` provably makes them all alike."""
    expand = sizes.producer(ops.Expand)
    array = known_array(expand.operands[0] if expand else sizes)
    if array is None or not array.size or array.min() != array.max() or (length := int(array.max())) <= 0:
        return None
    return length if sizes.rank == 1 or total % length == 0 else None


@moves_data("ConcatFromSequence")
def concat_from_sequence(b: Builder, node: SourceNode) -> Value:
    sequence, stack = node.input(), bool(node.get("new_axis"))
    return b.emit(ops.SequenceConcat(node.axis(node["axis"], len(sequence.type.shape or ()) + stack), stack), sequence)


@moves_data("Optional", "OptionalGetElement")
def optional(b: Builder, node: SourceNode) -> Value:
    if (value := node.optional(0)) is None:
        raise Unsupported("the IR has no empty optional values")
    return value


@moves_data("OptionalHasElement")
def optional_has_element(b: Builder, node: SourceNode) -> Value:
    return b.const(node.optional(0) is not None)
