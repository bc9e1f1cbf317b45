"""Run-time checks, for operands that fail a run in the source but have a meaning in the IR."""

from __future__ import annotations

from irc.ir import Builder, Value, dims, ops
from irc.ir.sizes import as_indices
from irc.runtime.folding import known_array

_POSITIONS = (ops.ArgMax, ops.ArgMin, ops.NonZero, ops.NonMaxSuppression, ops.Shape)
_REARRANGING = (ops.Reshape, ops.Squeeze, ops.Unsqueeze, ops.Transpose, ops.Slice, ops.Gather, ops.Expand, ops.Tile)
_KEEPING_SIGNS = (ops.Add, ops.Mul, ops.FloorDiv, ops.TruncDiv, ops.Min, ops.Max, ops.Concat)
# Indices come from short expressions. A longer search would make compiling quadratic, only to save a check.
_MAX_SEARCHED = 64


def natural(b: Builder, x: Value, what: str) -> Value:
    """Integers that fail the run if one is negative, where the IR would count it from the end."""
    if _is_natural(x):
        return x
    return _guarded(b, x, b.emit(ops.GreaterEqual(), x, 0), f"{what} is negative")


def divisor(b: Builder, x: Value) -> Value:
    """A divisor that fails the run if it is an integer zero. One made of sizes stays unchecked, and so symbolic."""
    if not x.dtype.is_integer:
        return x
    array = known_array(x)
    is_safe = array.all() if array is not None else x.contents is not None and None not in x.contents.flat
    return x if is_safe else _guarded(b, x, b.emit(ops.NotEqual(), x, 0), "integer division by zero")


def _guarded(b: Builder, x: Value, holds: Value, problem: str) -> Value:
    everywhere = b.emit(ops.ReduceMin(tuple(range(holds.rank))), holds) if holds.rank else holds
    return b.emit(ops.Guard("".join(f"node {name!r}: " for name in b.sources[-1:]) + problem), x, everywhere)


def _is_natural(x: Value) -> bool:
    """Whether no element can be negative, overflow aside."""
    pending = [x]
    for _ in range(_MAX_SEARCHED):
        if (conditions := _natural_if(pending.pop())) is None:
            return False
        if not (pending := pending + conditions):
            return True
    return False


def _natural_if(x: Value) -> list[Value] | None:
    """The values that make `x` natural if they all are; None if there are none such."""
    if x.dtype.numpy.kind in "bu":
        return []
    if (array := known_array(x)) is not None:
        return [] if array.min(initial=0) >= 0 else None
    if x.contents is not None and all(size is not None and dims.at_most(0, size) for size in x.contents.flat):
        return []
    if (node := x.node) is None:
        return None
    if isinstance(node.op, _POSITIONS) or (isinstance(node.op, ops.TopK | ops.Unique) and x is not node.results[0]):
        return []
    if isinstance(node.op, (ops.Cast, ops.Guard, *_REARRANGING)):
        return node.operands[:1]
    if isinstance(node.op, ops.Where | ops.Mod):
        return node.operands[1:]
    if isinstance(node.op, ops.Range):
        return node.operands[::2]
    return node.operands if isinstance(node.op, _KEEPING_SIGNS) else None


def checked_indices(b: Builder, indices: Value) -> Value:
    """Indices that never count from the end."""
    return natural(b, as_indices(b, indices), "an index")
