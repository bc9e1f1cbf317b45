"""Elements as raw bits."""

from __future__ import annotations

from irc.ir.checks import require
from irc.ir.graph import Value
from irc.ir.op import Op, Trait, define_op
from irc.ir.types import DType, TensorType


@define_op("bitcast")
class BitCast(Op):
    """The bits of each element, read as `dtype` of the same width. Neither type may be one that NumPy lacks."""

    traits = Trait.ELEMENTWISE
    dtype: DType

    def infer(self, x: Value) -> TensorType:
        require(not (x.dtype.is_carried or self.dtype.is_carried), "cannot reinterpret a storage type")
        require(x.dtype.numpy.itemsize == self.dtype.numpy.itemsize, f"{x.dtype} and {self.dtype} differ in width")
        return TensorType(self.dtype, x.shape)
