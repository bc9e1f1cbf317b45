"""Transposes that MNN would compute wrongly together with the packing or unpacking beside them.

The runtime merges both into one copy. If that copy's three sizes are the packed tensor's batch, channels and area, in
whatever order, it takes it for the conversion between NC4HW4 and NHWC.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator

from irc.ir import Dim, Node, Value, dims, ops


def _runs(node: Node[ops.Transpose]) -> tuple[list[Dim], list[int]]:
    """The sizes of the runs of axes that stay together, in the operand's order, and the order that they get."""
    shape = node.operands[0].shape
    kept = [axis for axis, size in enumerate(shape) if size != 1]
    moved = [kept.index(axis) for axis in node.op.perm if axis in kept]
    runs = [[axis for _, axis in run] for _, run in itertools.groupby(enumerate(moved), lambda pair: pair[1] - pair[0])]
    ordered = sorted(runs)
    return [dims.product(shape[kept[axis]] for axis in run) for run in ordered], list(map(ordered.index, runs))


def _is_mistaken(node: Node[ops.Transpose], image: Value, is_source: bool) -> bool:
    sizes, order = _runs(node)
    if image.rank != 4 or len(sizes) not in (2, 3):
        return False
    if len(sizes) == 2:
        sizes, order = [1, *sizes], [0, 2, 1]
    batch, channels, area = *image.shape[:2], dims.product(image.shape[2:])
    is_conversion = order == [0, 2, 1] and sizes == ([batch, channels, area] if is_source else [batch, area, channels])
    if is_conversion or 1 in (channels, area):
        return False
    arrangements = itertools.permutations((batch, channels, area))
    return any(all(dims.equal(a, b) is not False for a, b in zip(sizes, other, strict=True)) for other in arrangements)


def unreshaped(value: Value) -> Value:
    while reshape := value.producer(ops.Reshaping):
        value = reshape.operands[0]
    return value


def _reshapes_of(value: Value) -> Iterator[Value]:
    pending = [value]
    while pending:
        yield (value := pending.pop())
        pending += [user.result for user, index in value.uses if index == 0 and isinstance(user.op, ops.Reshaping)]


def may_misread(node: Node[ops.Transpose]) -> bool:
    """If the tensor that its operand is a reshape of were packed."""
    return _is_mistaken(node, unreshaped(node.operands[0]), is_source=True)


def may_miswrite(node: Node[ops.Transpose]) -> bool:
    """If its result, or a reshape of that, were packed by a reader. Matrix products and outputs pack nothing."""
    plain_readers = (ops.MatMul, ops.Reshaping, ops.Transpose)
    return any(
        _is_mistaken(node, value, is_source=False)
        for value in _reshapes_of(node.result)
        if any(user.results and not isinstance(user.op, plain_readers) for user in value.users)
    )
