"""Scatters that combine their updates, in terms of one that only writes."""

from __future__ import annotations

from irc.ir import Builder, DType, Node, Op, Value, ops
from irc.ir.sizes import from_start, size_of
from irc.transforms.decompositions.indexing import scatters_rows
from irc.transforms.decompositions.registry import decomposition

_OF_NUMBERS: dict[str, Op] = {"add": ops.Add(), "mul": ops.Mul(), "min": ops.Min(), "max": ops.Max()}
_OF_BOOLS: dict[str, Op] = {"add": ops.Or(), "mul": ops.And(), "min": ops.And(), "max": ops.Or()}


def _with_spare_row(b: Builder, x: Value) -> Value:
    return b.pad(x, [(0, 1), *[(0, 0)] * (x.rank - 1)])


@decomposition(ops.ScatterND)
def combine_then_write(node: Node[ops.ScatterND], b: Builder) -> Value | None:
    """scatter_nd(x, i, u, reduction=f) = scatter_nd(x, i, f(gather(x, i), the f of all updates of a row))

    Sorted by row, each update takes in the one 1, 2, 4 and so on places before it, until the last of a row has all.
    """
    x, indices, updates = node.operands
    if node.op.reduction == "none" or not scatters_rows(node):
        return None
    combine = (_OF_BOOLS if x.dtype == DType.BOOL else _OF_NUMBERS)[node.op.reduction]
    # A spare row takes the unfinished totals. A spare update for it keeps the loop free of empty tensors.
    size = size_of(b, x, 0)
    spare = b.cast(size, DType.INT32)
    rows = b.pad(b.cast(from_start(b, b.squeeze(indices, [1]), size), DType.INT32), [(0, 1)], spare)
    count = size_of(b, rows, 0)
    rows, order = b.emit_all(ops.TopK(0), rows, count)
    places = b.emit(ops.Range(), 0, b.cast(count, DType.INT32), 1)

    def earlier(values: Value, distance: Value) -> Value:
        return b.emit(ops.Gather(), values, b.emit(ops.Max(), b.sub(places, distance), 0))

    def shares_row(distance: Value) -> Value:
        is_equal = b.emit(ops.Equal(), rows, earlier(rows, distance))
        return b.emit(ops.And(), is_equal, b.emit(ops.GreaterEqual(), places, distance))

    def take_in(distance: Value, totals: Value) -> list[Value]:
        takes = b.unsqueeze(shares_row(distance), range(1, x.rank))
        return [b.add(distance, distance), b.where(takes, b.emit(combine, earlier(totals, distance), totals), totals)]

    first = [b.const(1, DType.INT32), b.emit(ops.Gather(), _with_spare_row(b, updates), order)]
    _, totals = b.while_(first, lambda distance, _: b.emit(ops.ReduceMax((0,)), shares_row(distance)), take_in)
    is_last = b.emit(ops.NotEqual(), rows, b.pad(b.slice(rows, 0, 1), [(0, 1)], -1))
    padded, targets = _with_spare_row(b, x), b.unsqueeze(b.where(is_last, rows, spare), [1])
    written = b.emit(ops.ScatterND(), padded, targets, b.emit(combine, b.emit(ops.Gather(), padded, rows), totals))
    return b.slice(written, 0, 0, -1)
