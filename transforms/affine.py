"""Nodes that scale and shift one value by constants."""

from __future__ import annotations

import attrs
import numpy as np

from irc.ir import Array, DType, Node, Op, Value, ops
from irc.ir.constant import compact
from irc.transforms.match import broadcasts_into

AFFINE_OPS = (ops.Add, ops.Sub, ops.Mul, ops.Div, ops.Neg, ops.BatchNorm)

# A larger shift rounds away digits of x, which models use on purpose, or cancels against x and so must come first.
_MAX_SHIFT = 256


@attrs.frozen
class Affine:
    """`x * scale + shift`. The arrays are finite float64, and broadcast to `x` without widening it."""

    x: Value
    scale: Array
    shift: Array

    @property
    def scales(self) -> bool:
        return bool((self.scale != 1).any())

    @property
    def shifts(self) -> bool:
        return bool(self.shift.any())

    @property
    def has_small_shift(self) -> bool:
        """Whether the shift can move past other arithmetic at the cost of the last digits only."""
        return bool((abs(self.shift) <= _MAX_SHIFT).all())

    def along(self, *axes: int) -> tuple[Array, Array] | None:
        """The scale and shift as flat vectors, if they vary along these axes of `x` alone, whose sizes are static."""
        shape = [size if axis in axes else 1 for axis, size in enumerate(self.x.shape)]
        sizes = [size for size in shape if isinstance(size, int)]
        if len(sizes) < len(shape):
            return None
        try:
            return np.broadcast_to(self.scale, sizes).ravel(), np.broadcast_to(self.shift, sizes).ravel()
        except ValueError:
            return None


def as_affine(node: Node[Op] | None) -> Affine | None:
    """What the node does, if it is a scale or shift of floats."""
    if not node or not isinstance(node.op, AFFINE_OPS) or not node.result.dtype.is_float:
        return None
    variable = [operand for operand in node.operands if operand.const is None]
    if len(variable) != 1:
        return None
    (x,) = variable
    first = x is node.operands[0]
    if not isinstance(node.op, ops.BatchNorm) and not all(broadcasts_into(value, x) for value in node.operands):
        return None
    constants = [compact(value.const).astype(np.float64) for value in node.operands if value.const is not None]
    scale: Array | float
    shift: Array | float
    with np.errstate(all="ignore"):
        match node.op, constants:
            case ops.Neg(), []:
                scale, shift = -1.0, 0.0
            case ops.Add(), [c]:
                scale, shift = 1.0, c
            case ops.Sub(), [c]:
                scale, shift = (1.0, -c) if first else (-1.0, c)
            case ops.Mul(), [c]:
                scale, shift = c, 0.0
            case ops.Div(), [c] if first:
                scale, shift = 1 / c, 0.0
            case ops.BatchNorm(axis=axis, epsilon=epsilon), _ if first:
                gain, bias, mean, variance = (c.reshape(-1, *[1] * (x.rank - 1 - axis)) for c in constants)
                factor = gain / np.sqrt(variance + epsilon)
                scale, shift = factor, bias - mean * factor
            case _:
                return None
    finite = np.isfinite(scale).all() and np.isfinite(shift).all()
    return Affine(x, np.asarray(scale), np.asarray(shift)) if finite else None


def narrowed(array: Array, dtype: DType) -> Array | None:
    """The array in `dtype`, or None if it overflows."""
    with np.errstate(all="ignore"):
        result = np.asarray(array, dtype.numpy)
    return result if np.isfinite(result).all() else None
