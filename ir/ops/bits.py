"""Elements as raw bits."""

from __future__ import annotations

from irc.ir import dims
from irc.ir.checks import require
from irc.ir.graph import Value
from irc.ir.op import Op, Trait, define_op
from irc.ir.types import DType, TensorType

PACKED_BITS = {DType.INT2: 2, DType.UINT2: 2, DType.INT4: 4, DType.UINT4: 4, DType.BFLOAT16: 16}
"""The types that `unpack` gives, and the bits that an element of each takes."""


@define_op("bitcast")
class BitCast(Op):
    """The bits of each element, read as `dtype` of the same width. Neither type may be one that NumPy lacks."""

    traits = Trait.ELEMENTWISE
    dtype: DType

    def infer(self, x: Value) -> TensorType:
        require(not (x.dtype.is_carried or self.dtype.is_carried), "cannot reinterpret a storage type")
        require(x.dtype.numpy.itemsize == self.dtype.numpy.itemsize, f"{x.dtype} and {self.dtype} differ in width")
        return TensorType(self.dtype, x.shape)


@define_op("unpack")
class Unpack(Op):
    """The elements of a type that NumPy lacks, from the bits that a file holds. So weights stay small and mapped.

    bfloat16 comes from uint16 of the same shape. Integers of 2 or 4 bits come from uint8, along the last axis and
    lowest bits first; the last `padding` elements of each row are left out.
    """

    traits = Trait.KEEP_UNFOLDED
    dtype: DType
    padding: int = 0

    def infer(self, x: Value) -> TensorType:
        require(self.dtype in PACKED_BITS, f"{self.dtype} is never packed")
        if self.dtype == DType.BFLOAT16:
            require(x.dtype == DType.UINT16 and not self.padding, f"bfloat16 needs uint16 and no padding, got {x.type}")
            return TensorType(self.dtype, x.shape)
        require(x.dtype == DType.UINT8 and x.rank > 0, f"needs rows of uint8, got {x.type}")
        size = x.shape[-1] * (8 // PACKED_BITS[self.dtype])
        require(self.padding >= 0 and dims.at_most(self.padding, size), f"cannot leave out {self.padding} of {size}")
        return TensorType(self.dtype, (*x.shape[:-1], size - self.padding))
