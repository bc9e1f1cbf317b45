"""Folding of sequences whose elements are known, as they are after unrolling."""

from __future__ import annotations

from irc.ir import Builder, DType, Node, Op, Value, ops
from irc.runtime.folding import known_array
from irc.transforms.base import define_pass
from irc.transforms.rewrite import RewritePass

# Each edit copies the list of elements, so a longer chain of them would take quadratic time.
_MAX_ELEMENTS = 512


@define_pass("fold-sequences")
class FoldSequences(RewritePass):
    """Replaces sequences that are built and read at known positions by the tensors in them."""

    group = "simplify"
    after = ("fold-control",)
    before = ("canonicalize",)


def _elements(sequence: Value) -> list[Value] | None:
    if literal := sequence.producer(ops.SequenceOf):
        return list(literal.operands) if len(literal.operands) <= _MAX_ELEMENTS else None
    return [] if sequence.producer(ops.SequenceEmpty) else None


def _position(value: Value, length: int, end: int) -> int | None:
    """A known position as a natural number, if that is below `end`."""
    if (array := known_array(value)) is None or not -length <= int(array) < end:
        return None
    return int(array) + (length if array < 0 else 0)


@FoldSequences.rule(ops.SequenceInsert)
def insert(node: Node[Op], b: Builder) -> Value | None:
    """sequence_insert(sequence_of(x), y) = sequence_of(x, y)"""
    sequence, element, *where = node.operands
    if (elements := _elements(sequence)) is None:
        return None
    if (position := _position(where[0], len(elements), len(elements) + 1) if where else len(elements)) is None:
        return None
    return b.emit(ops.SequenceOf(), *elements[:position], element, *elements[position:])


@FoldSequences.rule(ops.SequenceAt, ops.SequenceErase)
def pick_or_erase(node: Node[Op], b: Builder) -> Value | None:
    """sequence_at(sequence_of(x, y), 1) = y, and sequence_erase(sequence_of(x, y), 1) = sequence_of(x)."""
    elements = _elements(node.operands[0])
    if not elements or (position := _position(node.operands[1], len(elements), len(elements))) is None:
        return None
    element = elements.pop(position)
    if isinstance(node.op, ops.SequenceAt):
        return element
    return b.emit(ops.SequenceOf(), *elements) if elements else None


@FoldSequences.rule(ops.SequenceAt)
def pick_from_split(node: Node[Op], b: Builder) -> Value | None:
    """sequence_at(sequence_split(x), i) = gather(x, i)"""
    sequence, position = node.operands
    split = sequence.producer(ops.SequenceSplit)
    return b.emit(ops.Gather(split.op.axis), *split.operands, position) if split and len(split.operands) == 1 else None


@FoldSequences.rule(ops.SequenceLength)
def length(node: Node[Op], b: Builder) -> Value | None:
    """sequence_length(sequence_of(x, y)) = 2"""
    (sequence,) = node.operands
    if split := sequence.producer(ops.SequenceSplit):
        count = b.size(split.operands[-1], split.op.axis if len(split.operands) == 1 else 0)
        return count if isinstance(count, Value) else b.const(count, DType.INT64)
    return None if (elements := _elements(sequence)) is None else b.const(len(elements), DType.INT64)


@FoldSequences.rule(ops.SequenceConcat)
def concat(node: Node[ops.SequenceConcat], b: Builder) -> Value | None:
    """sequence_concat(sequence_of(x, y)) = concat(x, y)"""
    if not (elements := _elements(node.operands[0])):
        return None
    axis = node.op.axis
    return b.concat([b.unsqueeze(x, [axis]) for x in elements] if node.op.stack else elements, axis)
