"""The elementwise functions that the vector kernels have, in formulas and as the activations of layers."""

from __future__ import annotations

import math

import attrs

from irc.backends.c.syntax import number
from irc.backends.program.scalars import Apply, Element, Number, Scalar, walk
from irc.ir import DType, Op, ops

_PLAIN = (
    *(ops.Add, ops.Sub, ops.Mul, ops.Div, ops.Min, ops.Max, ops.PRelu, ops.Neg, ops.Abs, ops.Reciprocal, ops.Sqrt),
    *(ops.Rsqrt, ops.Exp, ops.Tanh, ops.Erf, ops.Clip, ops.LeakyRelu, ops.Elu, ops.Sigmoid, ops.HardSigmoid),
    *(ops.Silu, ops.HardSwish, ops.Softplus, ops.Gelu),
)
FUNCTIONS = ("F_NONE", *(f"F_{op.name.upper()}" for op in _PLAIN), "F_GELU_TANH", "F_SQUARE", "F_FROM_INT32")
"""The members of C's `Function`."""
_COSTLY = (ops.Exp, ops.Tanh, ops.Erf, ops.Elu, ops.Sigmoid, ops.Silu, ops.Softplus, ops.Gelu)


@attrs.frozen
class Function:
    name: str
    alpha: float = 0
    beta: float = 0

    def __str__(self) -> str:
        return f"{{{self.name}, {number(self.alpha, DType.FLOAT32)}, {number(self.beta, DType.FLOAT32)}}}"


def function_of(op: Op) -> Function | None:
    """The op on float32 operands."""
    if isinstance(op, ops.Relu):
        return Function("F_CLIP", 0, math.inf)
    if isinstance(op, ops.Gelu):
        return Function("F_GELU_TANH" if op.approximate else "F_GELU")
    return Function(f"F_{op.name.upper()}", *op.attributes().values()) if type(op) in _PLAIN else None


def is_activation(op: Op) -> bool:
    return isinstance(op, ops.Unary) and function_of(op) is not None


def vector_step(scalar: Apply) -> tuple[Function, tuple[Scalar, ...]] | None:
    """The function and its operands, if the vector kernels have it."""
    first = scalar.operands[0]
    if scalar.dtype != DType.FLOAT32:
        return None
    if isinstance(scalar.op, ops.Cast) and isinstance(first, Element) and first.dtype == DType.INT32:
        return Function("F_FROM_INT32"), scalar.operands
    if isinstance(scalar.op, ops.Pow) and scalar.operands[1] == Number(2, DType.FLOAT32):
        return Function("F_SQUARE"), (first,)
    function = function_of(scalar.op)
    return (function, scalar.operands) if function else None


def is_vectorizable(scalar: Scalar) -> bool:
    def is_leaf(inner: Scalar) -> bool:
        return isinstance(inner, Number) or (isinstance(inner, Element) and not inner.subscripts)

    inner = (vector_step(x) is not None if isinstance(x, Apply) else is_leaf(x) for x in walk(scalar))
    return scalar.dtype == DType.FLOAT32 and all(inner)


def keeps_vectors(inner: Scalar, op: Op, dtype: DType) -> bool:
    """Whether fusing would leave every costly function on the vector kernels. A loop takes several times as long."""
    is_outer_vector = dtype == DType.FLOAT32 and (function_of(op) is not None or isinstance(op, ops.Pow))
    if is_vectorizable(inner):
        return is_outer_vector or not any(isinstance(x, Apply) and isinstance(x.op, _COSTLY) for x in walk(inner))
    return not (is_outer_vector and isinstance(op, _COSTLY))
