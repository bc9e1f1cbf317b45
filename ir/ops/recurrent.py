"""Recurrent layers, one direction each.

`x` is `[steps, batch, inputs]` and each state `[batch, hidden]`. `weights` are `[inputs, gates * hidden]` and
`recurrence` is `[hidden, gates * hidden]`. The results are every step's `h`, `[steps, batch, hidden]`, and the last
states. With `lengths`, an integer per row, a row's later steps are skipped and give zeros, `reverse` starts at the
row's own end, and a row of no steps ends in a state of zeros.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import ClassVar, Literal, TypeAlias

from irc.ir import checks
from irc.ir.checks import FLOAT, check_shape, common_dtype, require
from irc.ir.graph import Value
from irc.ir.op import Op, StaticShape, define_op
from irc.ir.records import base_record
from irc.ir.types import Shape, TensorType

GateName: TypeAlias = Literal[
    "sigmoid", "tanh", "relu", "affine", "leaky_relu", "thresholded_relu", "scaled_tanh", "hard_sigmoid", "elu",
    "softsign", "softplus",
]  # fmt: skip
GateFunction: TypeAlias = tuple[GateName, float, float]
"""A function with its `alpha` and `beta`, which are 0 where it has none.

`affine` is `alpha * x + beta`, `scaled_tanh` is `alpha * tanh(beta * x)`, `thresholded_relu` is `x` above `alpha`
and else 0, and `softsign` is `x / (1 + |x|)`. The others are the ops of those names.
"""

SIGMOID: GateFunction = ("sigmoid", 0.0, 0.0)
TANH: GateFunction = ("tanh", 0.0, 0.0)


@base_record(kw_only=True)
class Recurrent(Op):
    """The base of recurrent layers. Each gate's sum is clamped to `±clip` before its function."""

    gates: ClassVar[int]
    reverse: bool = False
    clip: float = math.inf

    def layer_types(
        self, x: Value, weights: Value, recurrence: Value, states: Sequence[Value], lengths: Value | None
    ) -> list[TensorType]:
        require(self.clip > 0, f"clip must be positive, got {self.clip}")
        checks.check_rank(x, 3, "the input")
        checks.check_rank(recurrence, 2, "the recurrence")
        (steps, batch, inputs), hidden = x.shape, recurrence.shape[0]
        check_shape(weights, (inputs, self.gates * hidden), "the weights")
        check_shape(recurrence, (hidden, self.gates * hidden), "the recurrence")
        for state in states:
            check_shape(state, (batch, hidden), "a state")
        if lengths is not None:
            checks.check_indices(lengths)
            check_shape(lengths, (batch,), "the lengths")
        dtype = common_dtype(x, weights, recurrence, *states, kinds=FLOAT)
        return [TensorType(dtype, (steps, batch, hidden)), *(TensorType(dtype, (batch, hidden)) for _ in states)]

    def flops(
        self, result: StaticShape, x: StaticShape, weights: StaticShape, recurrence: StaticShape, *others: StaticShape
    ) -> int:
        return 2 * math.prod(x[:2]) * (math.prod(weights) + math.prod(recurrence))


def _check_parameter(parameter: Value, x: Value, shape: Shape, what: str) -> None:
    common_dtype(x, parameter)
    check_shape(parameter, shape, what)


@define_op("rnn")
class Rnn(Recurrent):
    """`h = f(x @ weights + h @ recurrence + bias)`, where `f` is the one of `functions` and `bias` is `[hidden]`."""

    gates = 1
    functions: tuple[GateFunction] = (TANH,)

    def infer(
        self, x: Value, weights: Value, recurrence: Value, bias: Value, h: Value, lengths: Value | None = None
    ) -> list[TensorType]:
        types = self.layer_types(x, weights, recurrence, [h], lengths)
        _check_parameter(bias, x, weights.shape[1:], "the bias")
        return types


@define_op("gru")
class Gru(Recurrent):
    """A gated recurrent unit. The gates lie in the order z, r, n, and `functions` are `f` and `g`.

    `bias` is `[2, 3 * hidden]`. With `a = x @ weights + bias[0]` and `b(h) = h @ recurrence + bias[1]`:

        z, r = f(a + b(h))
        n = g(a + r * b(h)) if linear_before_reset else g(a + b(r * h))
        h = z * h + (1 - z) * n
    """

    gates = 3
    functions: tuple[GateFunction, GateFunction] = (SIGMOID, TANH)
    linear_before_reset: bool = False

    def infer(
        self, x: Value, weights: Value, recurrence: Value, bias: Value, h: Value, lengths: Value | None = None
    ) -> list[TensorType]:
        types = self.layer_types(x, weights, recurrence, [h], lengths)
        _check_parameter(bias, x, (2, weights.shape[1]), "the bias")
        return types


@define_op("lstm")
class Lstm(Recurrent):
    """Long short-term memory. The gates lie in the order i, o, f, n, and `functions` are `p`, `q` and `r`.

    `bias` is `[4 * hidden]`, and `peepholes` `[3, hidden]` for i, o and f. With `a = x @ weights + h @ recurrence +
    bias`:

        i, f = p(a + peepholes * c)
        c = clip(f * c + i * q(a), -cell_clip, cell_clip)
        h = p(a + peepholes * c) * r(c)
    """

    gates = 4
    functions: tuple[GateFunction, GateFunction, GateFunction] = (SIGMOID, TANH, TANH)
    cell_clip: float = math.inf

    def infer(
        self, x: Value, weights: Value, recurrence: Value, bias: Value, h: Value, c: Value,
        lengths: Value | None = None, peepholes: Value | None = None,
    ) -> list[TensorType]:  # fmt: skip
        require(self.cell_clip > 0, f"cell_clip must be positive, got {self.cell_clip}")
        types = self.layer_types(x, weights, recurrence, [h, c], lengths)
        _check_parameter(bias, x, weights.shape[1:], "the bias")
        if peepholes is not None:
            _check_parameter(peepholes, x, (3, recurrence.shape[0]), "the peepholes")
        return types
