"""The conditions on the sizes of inputs under which a traced graph computes what the model does.

They come as the ranges of symbols, as sizes that are formulas, and as guards. The last two are Python text, which is
parsed and never run.
"""

from __future__ import annotations

import ast
import functools
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from irc.formats.pytorch.program import Formula, Program, Size, Variable
from irc.frontends.lowering import Unsupported
from irc.frontends.pytorch.builder import FormulaBuilder
from irc.frontends.pytorch.ops.scalars import python_operation
from irc.ir import DType, InferenceError, Value
from irc.ir.sizes import as_size

MAX_TEXT = 2**14
_SYMBOL = re.compile(r"Symbol\('(\w+)'[\w, =]*\)", re.ASCII)
# Tracing assumes that no dynamic size is 0 or 1, and says so in its ranges. PyTorch runs such sizes all the same.
_LEAST_TRACED = 2
_OPERATORS: dict[type[ast.AST], str] = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.FloorDiv: "floordiv", ast.Mod: "mod",
    ast.Pow: "pow", ast.USub: "neg", ast.Not: "sym_not", ast.And: "and_", ast.Or: "or_", ast.Eq: "eq",
    ast.NotEq: "ne", ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge",
}  # fmt: skip
_FUNCTIONS = {
    "Integer": "pos", "Add": "add", "Mul": "mul", "FloorDiv": "floordiv", "Mod": "mod", "PythonMod": "mod",
    "Max": "sym_max", "Min": "sym_min", "max": "sym_max", "min": "sym_min", "float": "sym_float", "int": "trunc",
}  # fmt: skip


def symbol_name(size: Size) -> str | None:
    """The name of a size that is one bare symbol."""
    found = _SYMBOL.fullmatch(size.text) if isinstance(size, Formula) else None
    return found[1] if found else None


class Constraints:
    """The conditions on `values`, which are those of the program's inputs that the module has."""

    def __init__(self, b: FormulaBuilder, program: Program, values: Mapping[Variable, Value]) -> None:
        self.b, self.program, self.values = b, program, values
        self._symbols: dict[str, tuple[str, Value]] = {}
        self._mentioned: list[Value] = []

    def conditions(self) -> Iterator[tuple[Value, str]]:
        """Each as a bool scalar, with a sentence that states it."""
        b = self.b
        sizes = sorted(self._dynamic_sizes(), key=lambda item: symbol_name(item[0]) is None)
        for formula, label, size in sizes:
            unbound = set(_SYMBOL.findall(formula.text)) - self._symbols.keys()
            if len(unbound) == 1:
                yield from self._solve(unbound.pop(), formula, label, size)
            elif not unbound:
                yield b.equal(size, self._evaluate(formula.text)), f"{label} must be {self._describe(formula)}"
        for guard in self.program.guards:
            self._mentioned = []
            try:
                holds = b.cast(self._evaluate(guard), DType.BOOL)
            except KeyError:  # it is about an input that the module lacks
                continue
            untraced = [b.less(size, _LEAST_TRACED) for size in dict.fromkeys(self._mentioned)]
            yield functools.reduce(b.or_, untraced, holds), f"the model was exported on the condition {guard}"

    def _dynamic_sizes(self) -> Iterator[tuple[Formula, str, Value]]:
        for variable, value in self.values.items():
            if isinstance(scalar := self.program.scalar_sizes.get(variable), Formula):
                yield scalar, repr(variable.name), value
            for axis, size in enumerate(variable.sizes):
                if isinstance(size, Formula):
                    yield size, f"axis {axis} of {variable.name!r}", as_size(self.b, self.b.size(value, axis))

    def _solve(self, symbol: str, formula: Formula, label: str, size: Value) -> Iterator[tuple[Value, str]]:
        """Binds a symbol. PyTorch derives a size from another only as `factor * symbol + offset`."""
        b = self.b

        def at(number: Value) -> Value:
            self._symbols[symbol] = label, number
            return self._evaluate(formula.text)

        offset = at(as_size(b, 0))
        factor = b.sub(at(as_size(b, 1)), offset)
        solution = size if symbol_name(formula) else b.floor_div(b.sub(size, offset), factor)
        if not symbol_name(formula):
            yield b.equal(size, at(solution)), f"{label} must be {factor.const} * n + {offset.const} for a whole n"
            label = f"the n of {label}"
        self._symbols[symbol] = label, solution
        low, high = self.program.ranges.get(symbol, (None, None))
        if low is not None and low > _LEAST_TRACED:
            yield b.greater_equal(solution, low), f"{label} must be at least {low}, as the model was exported"
        if high is not None and high < 2**62:
            yield b.less_equal(solution, high), f"{label} must be at most {high}, as the model was exported"

    def _describe(self, formula: Formula) -> str:
        return _SYMBOL.sub(lambda found: self._symbols[found[1]][0], formula.text).replace("Integer", "")

    def _evaluate(self, text: str) -> Value:
        try:
            if len(text) > MAX_TEXT:
                raise ValueError
            return self._value(ast.parse(text, mode="eval").body)
        except (SyntaxError, RecursionError, MemoryError, TypeError, ValueError, OverflowError, InferenceError):
            raise Unsupported(f"irc cannot read the condition {text!r:.200}") from None

    def _value(self, node: ast.expr) -> Value:
        match node:
            case ast.Constant(value=int() | float() as number):
                return self.b.const(number)
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
                return self._operate(_OPERATORS.get(type(op)), left, right)
            case ast.UnaryOp(op, operand):
                return self._operate(_OPERATORS.get(type(op)), operand)
            case ast.BoolOp(op, operands):
                return self._operate(_OPERATORS.get(type(op)), *operands)
            case ast.Call(ast.Name("Symbol"), [ast.Constant(str(name))]):
                return self._symbols[name][1]
            case ast.Call(ast.Name(function) | ast.Attribute(ast.Name("math" | "torch"), function), operands):
                return self._operate(_FUNCTIONS.get(function, function), *operands)
            case ast.Subscript(ast.Call(ast.Attribute(source, "size")), ast.Constant(int(axis))):
                self._mentioned.append(as_size(self.b, self.b.size(self._input(source), axis)))
                return self._mentioned[-1]
            case ast.Subscript(ast.Call(ast.Attribute(_, "stride"))) | ast.Call(ast.Attribute(_, "storage_offset")):
                raise KeyError  # a compiled model's inputs have no layout
        return self._input(node)

    def _operate(self, name: str | None, *operands: ast.expr) -> Value:
        operation: Callable[..., Value] = functools.partial(python_operation, self.b, name or "")
        values = list(map(self._value, operands))
        return operation(*values) if len(values) == 1 else functools.reduce(operation, values)

    def _input(self, node: ast.expr) -> Value:
        """The input that a guard calls `L['batch']['ids']`."""
        path: list[Any] = []
        while isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Constant):
            path.insert(0, node.slice.value)
            node = node.value
        if not isinstance(node, ast.Name) or tuple(path) not in self.program.sources:
            raise ValueError
        return self.values[self.program.sources[tuple(path)]]
