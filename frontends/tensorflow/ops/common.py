"""What the lowerings of several families share: static operands and small compositions."""

from __future__ import annotations

from irc.ir import Builder, Value, checks, ops
from irc.ir.compositions import aligned


def conjugate(b: Builder, x: Value) -> Value:
    if x.dtype.numpy.kind != "c":
        return x
    return b.emit(ops.Complex(), b.emit(ops.Real(), x), b.emit(ops.Neg(), b.emit(ops.Imag(), x)))


def along(b: Builder, vector: Value, axis: int, rank: int) -> Value:
    """A vector that broadcasts along `axis`."""
    checks.check_rank(vector, 1, "each per-channel operand")
    return aligned(b, vector, axis, rank)


def as_vector(b: Builder, sizes: Value) -> Value:
    """Old graphs may give one size as a scalar."""
    return b.unsqueeze(sizes, [0]) if sizes.rank == 0 else sizes
