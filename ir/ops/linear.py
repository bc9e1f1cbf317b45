"""Matrix products."""

from __future__ import annotations

import math
import re
from typing import Literal, TypeAlias

from irc.ir import checks
from irc.ir.checks import NUMBER, broadcast_shapes, common_dtype, require, same_size
from irc.ir.dims import Dim
from irc.ir.graph import Value
from irc.ir.op import Op, StaticShape, define_op
from irc.ir.types import TensorType

Activation: TypeAlias = Literal["none", "relu", "relu6"]
"""A clamp that an op applies to its result. Only `fuse-activations` sets one, for targets that want it."""


@define_op("matmul")
class MatMul(Op):
    """The product of the last two axes of operands of rank 2 or more, whose other axes broadcast."""

    def infer(self, a: Value, b: Value) -> TensorType:
        require(a.rank >= 2 and b.rank >= 2, f"operands need rank 2 or more, got {a.type} and {b.type}")
        same_size(a.shape[-1], b.shape[-2], "the inner sizes")
        batch = broadcast_shapes(a.shape[:-2], b.shape[:-2])
        return TensorType(common_dtype(a, b, kinds=NUMBER), (*batch, a.shape[-2], b.shape[-1]))

    def flops(self, result: StaticShape, a: StaticShape, b: StaticShape) -> int:
        return 2 * math.prod(result) * a[-1]


@define_op("dense")
class Dense(Op):
    """`activation(x @ weights + bias)` on floats: `x` is `[..., K]`, `weights` `[K, N]` and `bias` `[N]`.

    A `precision` of `int8` permits a target to round `x` to 8 bits first, with a scale for each block of a row.
    """

    activation: Activation = "none"
    precision: Literal["full", "int8"] = "full"

    def infer(self, x: Value, weights: Value, bias: Value | None = None) -> TensorType:
        require(x.rank >= 1, "the input must not be a scalar")
        checks.check_rank(weights, 2, "the weights")
        same_size(x.shape[-1], weights.shape[0], "the inner sizes")
        if bias is not None:
            checks.check_shape(bias, weights.shape[1:], "the bias")
        dtype = common_dtype(x, weights, bias or x, kinds=checks.FLOAT)
        return TensorType(dtype, (*x.shape[:-1], weights.shape[1]))

    def flops(self, result: StaticShape, x: StaticShape, *parameters: StaticShape) -> int:
        return 2 * math.prod(result) * x[-1]


@define_op("einsum")
class Einsum(Op):
    """Einstein summation. The `equation` has an explicit `->`, and no ellipsis or spaces. Sizes of 1 broadcast."""

    equation: str

    def infer(self, first: Value, *rest: Value) -> TensorType:
        require(re.fullmatch("[a-zA-Z,]*->[a-zA-Z]*", self.equation), f"malformed equation {self.equation!r}")
        inputs, output = self.equation.split("->")
        require(inputs.count(",") == len(rest), "the equation needs one term per operand")
        sizes: dict[str, Dim] = {}
        for term, operand in zip(inputs.split(","), (first, *rest), strict=True):
            checks.check_rank(operand, len(term), f"the operand of {term!r}")
            for label, size in zip(term, operand.shape, strict=True):
                (sizes[label],) = broadcast_shapes((sizes.get(label, 1),), (size,))
        require(len(set(output) & set(sizes)) == len(output), "the output's labels must be distinct and in an input")
        return TensorType(common_dtype(first, *rest, kinds=NUMBER), [sizes[label] for label in output])

    def flops(self, result: StaticShape, *operands: StaticShape) -> int:
        labels = self.equation.partition("->")[0].replace(",", "")
        extents = zip(labels, (size for shape in operands for size in shape), strict=True)
        return 2 * math.prod(dict(sorted(extents)).values())  # the largest of a label's sizes, as 1 broadcasts
