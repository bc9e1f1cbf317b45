"""Tensors as sets."""

from __future__ import annotations

from irc.ir import checks
from irc.ir.graph import Value
from irc.ir.op import Op, define_op
from irc.ir.types import DType, TensorType


@define_op("unique")
class Unique(Op):
    """The distinct slices of `x` along `axis`: ascending if `sort`, else in the order that they first appear.

    Three int64 vectors follow: where in `x` each first appears, which of them each slice of `x` is, and their counts.
    """

    axis: int = 0
    sort: bool = True

    def infer(self, x: Value) -> list[TensorType]:
        checks.check_axes([self.axis], x.rank)
        dtype = checks.common_dtype(x, kinds=checks.REAL + checks.BOOL)
        vectors = [TensorType(DType.INT64, [size]) for size in (None, x.shape[self.axis], None)]
        return [TensorType(dtype, checks.with_size(x.shape, self.axis, None)), *vectors]
