"""The sequences that loops collect their results in, as tensors that grow."""

from __future__ import annotations

import numpy as np

from irc.ir import Builder, DType, Node, Value, ops
from irc.transforms.decompositions.registry import decomposition


def _appended(node: Node[ops.While], slot: int) -> Value | None:
    """What each iteration appends to a state that starts empty, where the loop does nothing else with that state."""
    test, body = node.regions
    insert = body.results[slot].private_producer(ops.SequenceInsert)
    if not insert or len(insert.operands) > 2 or not node.operands[slot].producer(ops.SequenceEmpty):
        return None
    sequence, element = insert.operands
    unread = sequence is body.arguments[slot] and len(sequence.uses) == 1 and not test.arguments[slot].uses
    return element if unread else None


def _joined_axis(sequence: Value) -> int | None:
    """The existing axis along which the only reader of a sequence joins its elements."""
    match [user.op for user in sequence.users]:
        case [ops.SequenceConcat(axis=axis, stack=False)]:
            return axis
    return None


@decomposition(ops.While)
def join_in_tensor(node: Node[ops.While], b: Builder) -> list[Value] | None:
    """sequence_concat(while(s = empty) {s = insert(s, x)}) = reshape(while(t) {t = concat(t, flatten(x))})"""
    test, body = node.regions
    for slot, sequence in enumerate(node.results):
        if (element := _appended(node, slot)) and (axis := _joined_axis(sequence)) is not None:
            break
    else:
        return None
    order = ops.Transpose((axis, *(other for other in range(element.rank) if other != axis)))

    # The slot holds the elements so far, flat, and one more slot holds the shape that they make.
    def as_before(state: tuple[Value, ...]) -> list[Value]:
        return [*state[:slot], node.operands[slot], *state[slot + 1 : -1]]

    def step(*state: Value) -> list[Value]:
        following = b.inline(body, as_before(state))
        insert = following[slot].node
        assert insert  # the copy of the one that `_appended` found
        piece = b.transpose(insert.operands[1], order.perm)
        following[slot] = b.concat([state[slot], b.reshape(piece, [-1])], 0)
        rows_so_far = b.mul(state[-1], np.eye(1, piece.rank, dtype=np.int64)[0])
        return [*following, b.add(rows_so_far, b.shape(piece))]

    # A spare first element keeps the state from being empty, which runtimes handle badly.
    first = [*node.operands, b.const([0] * element.rank, DType.INT64)]
    first[slot] = b.const([0], element.dtype)
    declared = [argument.type for argument in (*body.arguments, first[-1])]
    declared[slot] = first[slot].type
    *last, shape = b.while_(first, lambda *state: b.inline(test, as_before(state))[0], step, declared)
    sizes = [
        size if index and isinstance(size := element.shape[source], int) else b.emit(ops.Gather(), shape, index)
        for index, source in enumerate(order.perm)
    ]
    joined = b.transpose(b.reshape(b.slice(last[slot], 0, 1), sizes), order.inverse)
    last[slot] = b.emit(ops.SequenceOf(), joined)
    return last


@decomposition(ops.SequenceConcat)
def concat_listed(node: Node[ops.SequenceConcat], b: Builder) -> Value | None:
    """sequence_concat(sequence_of(x, y)) = concat(x, y)"""
    listed = node.operands[0].producer(ops.SequenceOf)
    return b.concat(listed.operands, node.op.axis) if listed and not node.op.stack else None


@decomposition(ops.While)
def collect_in_tensor(node: Node[ops.While], b: Builder) -> list[Value] | None:
    """while(s = empty) {s = insert(s, x)} = sequence_split(while(t) {t = concat(t, [x])})"""
    test, body = node.regions
    appended = {slot: _appended(node, slot) for slot in range(len(node.operands))}
    elements = {slot: element for slot, element in appended.items() if element and element.static_shape is not None}
    if not elements:
        return None

    def as_before(state: tuple[Value, ...]) -> list[Value]:
        return [node.operands[slot] if slot in elements else value for slot, value in enumerate(state)]

    def step(*state: Value) -> list[Value]:
        following = b.inline(body, as_before(state))
        for slot in elements:
            insert = following[slot].node
            assert insert  # the copy of the one that `_appended` found
            following[slot] = b.concat([state[slot], b.unsqueeze(insert.operands[1], [0])], 0)
        return following

    # A spare first row keeps the state from being empty, which runtimes handle badly.
    first = list(node.operands)
    for slot, element in elements.items():
        first[slot] = b.const(np.zeros((1, *(element.static_shape or ())), element.dtype.numpy), element.dtype)
    declared = [(first if slot in elements else body.arguments)[slot].type for slot in range(len(first))]
    last = b.while_(first, lambda *state: b.inline(test, as_before(state))[0], step, declared)
    return [b.emit(ops.SequenceSplit(), b.slice(x, 0, 1)) if slot in elements else x for slot, x in enumerate(last)]


@decomposition(ops.SequenceConcat)
def restack(node: Node[ops.SequenceConcat], b: Builder) -> Value | None:
    """sequence_concat(sequence_split(x), stack=true) = transpose(x)"""
    split = node.operands[0].producer(ops.SequenceSplit)
    if not split or len(split.operands) > 1 or not node.op.stack:
        return None
    (x,) = split.operands
    perm = [axis for axis in range(x.rank) if axis != split.op.axis]
    perm.insert(node.op.axis, split.op.axis)
    return b.transpose(x, perm)
