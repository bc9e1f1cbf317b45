"""Conversion between floats and quantised values, and exact products of 8-bit values."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from irc.ir import checks, dims
from irc.ir.checks import FLOAT, common_dtype, require
from irc.ir.graph import Value
from irc.ir.op import Op, Perm, StaticShape, Trait, define_op
from irc.ir.ops.linear import MatMul
from irc.ir.ops.spatial import Conv, Convolution
from irc.ir.records import base_record
from irc.ir.types import DType, TensorType

if TYPE_CHECKING:
    from irc.ir.builder import Builder

_FLOAT_QVALUE_DTYPES = (
    DType.FLOAT4E2M1,
    DType.FLOAT8E4M3FN,
    DType.FLOAT8E4M3FNUZ,
    DType.FLOAT8E5M2,
    DType.FLOAT8E5M2FNUZ,
)


@base_record(kw_only=True)
class Quantization(Op):
    """The base of `quantize` and `dequantize`.

    `scale` is a scalar, a vector along `axis`, or with a `block` a tensor shaped like `x` but with one element per
    `block` of them along `axis`. `zero_point` has the shape of `scale` and the quantised dtype; it is 0 if absent.
    """

    axis: int = 0
    block: int = 0

    def check_parameters(self, x: Value, scale: Value, zero_point: Value | None, qvalues: DType) -> None:
        require(qvalues.is_integer or qvalues.is_float, f"{qvalues} cannot hold quantised values")
        require(self.block >= 0, "the block must not be negative")
        if scale.rank or self.block:
            checks.check_axes([self.axis], x.rank)
            shape = list(x.shape)
            shape[self.axis] = dims.ceildiv(shape[self.axis], self.block or 1)
            checks.check_shape(scale, tuple(shape) if self.block else (shape[self.axis],), "the scale")
        if zero_point is not None:
            require(zero_point.dtype == qvalues, f"the zero point must be {qvalues}, got {zero_point.dtype}")
            checks.check_shape(zero_point, scale.shape, "the zero point")

    def permutable_operands(self, operands: Sequence[Value]) -> int:
        return 0 if self.block or operands[0].const is not None or any(v.dtype.is_carried for v in operands) else 1

    def emit_permuted(self, b: Builder, operands: Sequence[Value], perm: Perm) -> list[Value]:
        return b.emit_all(self.replace(axis=perm.index(self.axis)) if operands[1].rank else self, *operands)


@define_op("quantize")
class Quantize(Quantization):
    """`round(x / scale) + zero_point`, with ties to even, clamped to the range of the integer `dtype`.

    To a 4- or 8-bit float `dtype` it is a `cast` of `x / scale + zero_point`, after that clamp if `saturate`.
    """

    dtype: DType
    saturate: bool = True

    def infer(self, x: Value, scale: Value, zero_point: Value | None = None) -> TensorType:
        common_dtype(x, scale, kinds=FLOAT)
        require(self.dtype.is_integer or self.dtype in _FLOAT_QVALUE_DTYPES, f"cannot quantise to {self.dtype}")
        self.check_parameters(x, scale, zero_point, self.dtype)
        return TensorType(self.dtype, x.shape)


@define_op("dequantize")
class Dequantize(Quantization):
    """`(x - zero_point) * scale`, in the dtype of `scale`."""

    traits = Trait.KEEP_UNFOLDED

    def infer(self, x: Value, scale: Value, zero_point: Value | None = None) -> TensorType:
        self.check_parameters(x, scale, zero_point, x.dtype)
        return TensorType(common_dtype(scale, kinds=FLOAT), x.shape)


@define_op("dynamic_quantize")
class DynamicQuantize(Op):
    """Quantises float32 to uint8 over its own range, widened to hold 0. Gives the result, scale and zero point.

    The scale is `(max - min) / 255`, or 1 where all is zero; the zero point is `round(-min / scale)`.
    A NaN has no part in the range, and its quantised value is 0.
    """

    def infer(self, x: Value) -> list[TensorType]:
        require(x.dtype == DType.FLOAT32, f"needs float32, got {x.dtype}")
        return [TensorType(DType.UINT8, x.shape), TensorType(DType.FLOAT32, ()), TensorType(DType.UINT8, ())]

    def permutable_operands(self, operands: Sequence[Value]) -> int:
        return 1

    def emit_permuted(self, b: Builder, operands: Sequence[Value], perm: Perm) -> list[Value]:
        return b.emit_all(self, *operands)


def _check_qvalues(qvalues: Value, zero_point: Value | None) -> None:
    dtype = common_dtype(qvalues, zero_point or qvalues)
    require(dtype in (DType.INT8, DType.UINT8), f"needs 8 bits, got {qvalues.dtype}")


@define_op("matmul_integer")
class MatMulInteger(Op):
    """The exact int32 `matmul` of `a - a_zero` and `b - b_zero`. Each of `a` and `b` is int8 or uint8.

    A zero point has the dtype of its operand and broadcasts to it, but does not vary along the summed axis.
    """

    def infer(self, a: Value, b: Value, a_zero: Value | None = None, b_zero: Value | None = None) -> TensorType:
        shape = MatMul().infer(*(Value(TensorType(DType.INT32, qvalues.shape)) for qvalues in (a, b))).shape
        _check_qvalues(a, a_zero)
        _check_qvalues(b, b_zero)
        if a_zero is not None:
            checks.check_broadcasts_to(a_zero, (*a.shape[:-1], 1), "the first zero point")
        if b_zero is not None:
            checks.check_broadcasts_to(b_zero, (*b.shape[:-2], 1, b.shape[-1]), "the second zero point")
        return TensorType(DType.INT32, shape)

    def flops(self, result: StaticShape, a: StaticShape, b: StaticShape, *zero_points: StaticShape) -> int:
        return MatMul().flops(result, a, b)


@define_op("conv_integer")
class ConvInteger(Convolution):
    """The exact int32 `conv` of `x - x_zero` and `weights - weights_zero`. Each is int8 or uint8.

    A zero point is a scalar of its operand's dtype; that of the weights may be a vector over the output channels.
    """

    def infer(
        self, x: Value, weights: Value, x_zero: Value | None = None, weights_zero: Value | None = None
    ) -> TensorType:
        result = Conv(**self.attributes()).infer(*(Value(TensorType(DType.INT32, v.shape)) for v in (x, weights)))
        _check_qvalues(x, x_zero)
        _check_qvalues(weights, weights_zero)
        require(self.activation == "none", "takes no activation")
        if x_zero is not None:
            checks.check_rank(x_zero, 0, "the input's zero point")
        if weights_zero is not None:
            checks.check_broadcasts_to(weights_zero, self.unpack_weights(weights)[2:], "the weights' zero point")
        return result
