"""Activation functions. They take floats, and `relu` integers too."""

from __future__ import annotations

from irc.ir.checks import FLOAT, REAL, require
from irc.ir.graph import Value
from irc.ir.op import define_op
from irc.ir.ops.elementwise import Binary, Unary
from irc.ir.types import TensorType


@define_op("relu")
class Relu(Unary):
    """`max(x, 0)`."""

    kinds = REAL


@define_op("clip")
class Clip(Unary):
    """`min(max(x, low), high)`, with `low <= high`. Either bound may be infinite."""

    low: float
    high: float

    def infer(self, x: Value) -> TensorType:
        require(self.low <= self.high, f"low must not exceed high, got {self.low} and {self.high}")
        return super().infer(x)


@define_op("leaky_relu")
class LeakyRelu(Unary):
    """`alpha * x` below zero, else `x`."""

    alpha: float


@define_op("prelu")
class PRelu(Binary):
    """`b * a` where `a` is below zero, else `a`."""

    kinds = FLOAT


@define_op("elu")
class Elu(Unary):
    """`alpha * (exp(x) - 1)` below zero, else `x`."""

    alpha: float = 1.0


@define_op("sigmoid")
class Sigmoid(Unary):
    """`1 / (1 + exp(-x))`."""


@define_op("hard_sigmoid")
class HardSigmoid(Unary):
    """`clip(alpha * x + beta, 0, 1)`."""

    alpha: float
    beta: float


@define_op("silu")
class Silu(Unary):
    """`x * sigmoid(x)`."""


@define_op("hard_swish")
class HardSwish(Unary):
    """`x * clip(x / 6 + 1/2, 0, 1)`."""


@define_op("softplus")
class Softplus(Unary):
    """`log(1 + exp(x))`, without overflow."""


@define_op("gelu")
class Gelu(Unary):
    """`x * (1 + erf(x / sqrt(2))) / 2`.

    With `approximate`, `tanh(sqrt(2 / pi) * (x + 0.044715 * x**3))` takes the place of the `erf`.
    """

    approximate: bool = False
