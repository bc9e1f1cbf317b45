"""Functions of square matrices."""

from __future__ import annotations

from irc.ir import checks
from irc.ir.graph import Value
from irc.ir.op import Op, define_op
from irc.ir.types import TensorType


@define_op("det")
class Det(Op):
    """The determinant of each square matrix in the last two axes."""

    def infer(self, x: Value) -> TensorType:
        checks.require(x.rank >= 2, f"needs rank 2 or more, got {x.type}")
        checks.same_size(x.shape[-2], x.shape[-1], "the last two sizes")
        return TensorType(checks.common_dtype(x, kinds=checks.INEXACT), x.shape[:-2])
