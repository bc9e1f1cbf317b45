"""Which float64 values MNN's float32 can stand in for: those that it holds exactly, or that are cast to it at once."""

from __future__ import annotations

import numpy as np

from irc.ir import DType, Node, Op, Trait, Value, ops
from irc.ir.constant import compact
from irc.transforms.ranges import copied_operands

REASON = "MNN would compute float64 as float32; convert the source to float32 if that will do"
_EXACT = (
    *(ops.Min, ops.Max, ops.Relu, ops.Neg, ops.Abs, ops.Sign, ops.Floor, ops.Ceil, ops.Rem),
    *(ops.ReduceMax, ops.ReduceMin, ops.TopK, ops.If, ops.While),
)
"""They give float32 values of float32 operands."""


def needs_float64(node: Node[Op]) -> bool:
    """Whether a result would be wrong in float32, given that no operand is."""
    if all(result.dtype != DType.FLOAT64 for result in node.results):
        return False
    op = node.op
    if isinstance(op, ops.Constant):
        stored = compact(op.value)
        with np.errstate(over="ignore"):
            return not np.array_equal(stored, stored.astype(np.float32), equal_nan=True)
    if isinstance(op, ops.Cast) and np.can_cast(node.operands[0].dtype.numpy, np.float32):
        return False
    if copied_operands(node) or isinstance(op, _EXACT):
        return False
    is_one_step = Trait.ELEMENTWISE in op.traits or isinstance(op, ops.Softmax)
    return not (is_one_step and is_rounded_at_once(node.result))


def is_rounded_at_once(x: Value) -> bool:
    """Whether the elements are read only by casts to float32."""
    return all(user.op == ops.Cast(DType.FLOAT32) or isinstance(user.op, ops.Shape) for user in x.users)
