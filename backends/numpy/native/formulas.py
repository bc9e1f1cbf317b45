"""Merges elementwise calls into generated loops."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping

import attrs
import numpy as np

from irc.backends.numpy.schedule import Argument, Body, Call, Step, Variable, Weight, variables_in
from irc.ir import DType, TensorType
from irc.runtime.native.loops import native_loop
from irc.runtime.numpy import blocked
from irc.runtime.reference import activation, cast, elementwise
from irc.runtime.registry import Kernel

_MOST_OPERANDS = 8  # as in loop.h
_MOST_CALLS = 16
_MOST_LOOPS = 64  # bounds the C compiler's time; further formulas stay in NumPy

# In C, with the operands by position and the float attributes by name.
_EXPRESSIONS: dict[Kernel, str] = {
    np.add: "({} + {})", np.subtract: "({} - {})", np.multiply: "({} * {})", np.divide: "({} / {})",
    np.maximum: "maximum({}, {})", np.minimum: "minimum({}, {})", np.negative: "(-{})", np.absolute: "absolute({})",
    np.reciprocal: "(1 / {})", np.sqrt: "square_root({})", elementwise.rsqrt: "(1 / square_root({}))",
    np.exp: "exponential({})", np.tanh: "hyperbolic_tangent({})", elementwise.erf: "error_function({})",
    activation.relu: "relu({})", activation.clip: "clamp({}, {low}, {high})", activation.prelu: "prelu({}, {})",
    blocked.prelu_blocks: "prelu({}, {})",
    activation.leaky_relu: "leaky_relu({}, {alpha})", activation.elu: "elu({}, {alpha})",
    activation.sigmoid: "sigmoid({})", activation.silu: "silu({})", activation.softplus: "softplus({})",
    activation.hard_sigmoid: "hard_sigmoid({}, {alpha}, {beta})", activation.hard_swish: "hard_swish({})",
}  # fmt: skip


def has_dtype(argument: Argument, dtype: DType = DType.FLOAT32) -> bool:
    return isinstance(argument, Variable) and isinstance(argument.type, TensorType) and argument.type.dtype == dtype


@attrs.frozen(eq=False)
class Formula:
    """An elementwise call, some of whose arguments are formulas in turn. It is printed both in C and in Python."""

    call: Call
    template: str
    arguments: tuple[Argument, ...]

    def operands(self) -> list[Argument]:
        nested = (x.operands() if isinstance(x, Formula) else [x] for x in self.arguments if not callable(x))
        return list(dict.fromkeys(operand for operands in nested for operand in operands))

    def calls(self) -> list[Call]:
        return [*(call for x in self.arguments if isinstance(x, Formula) for call in x.calls()), self.call]

    def in_c(self, operands: list[Argument]) -> str:
        values = (x for x in self.arguments if not callable(x))
        texts = [x.in_c(operands) if isinstance(x, Formula) else f"x[{operands.index(x)}]" for x in values]
        numbers = {name: _c_float(x) for name, x in self.call.keywords.items() if isinstance(x, int | float)}
        return self.template.format(*texts, **numbers)


def _c_float(number: float) -> str:
    with np.errstate(over="ignore"):
        rounded = float(np.float32(number))
    if math.isfinite(rounded):
        return f"{rounded!r}f"
    return "NAN" if math.isnan(rounded) else "INFINITY" if rounded > 0 else "-INFINITY"


def _template(call: Call) -> str | None:
    if isinstance(call.function, str) or len(call.results) != 1 or not has_dtype(call.results[0]):
        return None
    kernel, *operands = call.arguments if call.function is blocked.in_blocks else (call.function, *call.arguments)
    if kernel is cast.cast:
        return "from_int32({})" if has_dtype(operands[0], DType.INT32) else None
    if not all(has_dtype(x) for x in variables_in(operands)) or any(x != x for x in call.keywords.values()):
        return None
    if kernel is blocked.gelu_blocks or kernel is activation.gelu:
        return "approximate_gelu({})" if call.keywords["approximate"] else "gelu({})"
    if kernel is blocked.clamp_blocks:
        return "relu({})" if call.keywords["activation"] == "relu" else "clamp({}, 0, 6)"
    if kernel is elementwise.pow_ and isinstance(operands[1], Weight):
        exponent = operands[1].make()
        return "square({})" if exponent.size == 1 and exponent.dtype == np.float32 and exponent == 2 else None
    return _EXPRESSIONS.get(kernel)


@attrs.define
class Loops:
    """The loops of one model. Equal formulas share one."""

    names: dict[tuple[int, str], str] = attrs.Factory(dict)

    def source(self) -> str:
        lines = [f"DEFINE_LOOP({name}, {count}, {text})\n" for (count, text), name in self.names.items()]
        return (
            "".join(['/* The elementwise formulas of this model. */\n#include "loop.h"\n\n', *lines]) if lines else ""
        )

    def merge(self, body: Body) -> None:
        """A result that one elementwise call of the same type alone reads is computed there, and never stored."""
        reads = Counter([*(x for step in body.steps for x in step.reads()), *variables_in(body.results)])
        formulas: dict[Variable, Formula] = {}
        for step in body.steps:
            if isinstance(step, Call) and (template := _template(step)):
                formulas[step.results[0]] = _absorb(Formula(step, template, tuple(step.arguments)), formulas, reads)
        replaced: dict[Step, Call | None] = {}
        for result, formula in reversed(formulas.items()):
            if formula.call not in replaced and (call := self._call(formula, result)):
                replaced.update((merged, None) for merged in formula.calls())
                replaced[formula.call] = call
        body.steps = [kept for step in body.steps if (kept := replaced.get(step, step))]

    def _call(self, formula: Formula, result: Variable) -> Call | None:
        operands = formula.operands()
        key = len(operands), formula.in_c(operands)
        if key not in self.names and len(self.names) == _MOST_LOOPS:
            return None
        name = self.names.setdefault(key, f"loop_{len(self.names) + 1}")
        integers = tuple(index for index, x in enumerate(operands) if has_dtype(x, DType.INT32))
        return Call(
            function=native_loop, arguments=[name, formula, *operands], results=[result], comment=formula.call.comment,
            keywords={"integers": integers} if integers else {}, takes_out=True, elementwise=True, strided_out=True,
        )  # fmt: skip


def _absorb(formula: Formula, earlier: Mapping[Variable, Formula], reads: Counter[Variable]) -> Formula:
    for index, x in enumerate(formula.arguments):
        if isinstance(x, Variable) and x in earlier and reads[x] == 1 and x.type == formula.call.results[0].type:
            arguments = (*formula.arguments[:index], earlier[x], *formula.arguments[index + 1 :])
            larger = attrs.evolve(formula, arguments=arguments)
            if len(larger.operands()) <= _MOST_OPERANDS and len(larger.calls()) <= _MOST_CALLS:
                formula = larger
    return formula
