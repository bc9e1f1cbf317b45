"""The conditions on the sizes of inputs under which a traced graph computes what the model does.

They come as the ranges of symbols, as sizes that are formulas, and as guards. Guards are Python text, which is parsed
and never run.
"""

from __future__ import annotations

import ast
import functools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from irc.formats.pytorch.program import Formula, Program, Size, Variable
from irc.frontends.lowering import Unsupported
from irc.frontends.pytorch.builder import FormulaBuilder
from irc.frontends.pytorch.ops.scalars import python_operation
from irc.ir import DType, InferenceError, Value
from irc.ir.sizes import as_size

# A guard is parsed by Python's own parser, whose time and stack a longer text could exhaust.
MAX_TEXT = 2**14
_SYMBOL = re.compile(r"Symbol\('(\w+)'[\w, =]*\)", re.ASCII)
# Tracing assumes that no dynamic size is 0 or 1, and says so in ranges and guards. Such sizes run all the same.
_LEAST_TRACED = 2
# No real size reaches this, so a bound from here on stands for infinity.
_UNBOUNDED = 2**62
_OPERATORS: dict[type[ast.AST], str] = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.FloorDiv: "floordiv", ast.Mod: "mod",
    ast.Pow: "pow", ast.USub: "neg", ast.Not: "sym_not", ast.And: "and_", ast.Or: "or_", ast.Eq: "eq",
    ast.NotEq: "ne", ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge",
}  # fmt: skip
_FUNCTIONS = {"max": "sym_max", "min": "sym_min", "float": "sym_float", "int": "trunc"}


def symbol_name(size: Size) -> str | None:
    """The name of a size that is one bare symbol."""
    found = _SYMBOL.fullmatch(size.text) if isinstance(size, Formula) else None
    return found[1] if found else None


def linear_form(size: Formula) -> tuple[str, int, int]:
    """The symbol, factor and offset of an input's size. PyTorch derives one from another in no other way."""
    symbols = _SYMBOL.findall(size.text)
    bare = _SYMBOL.sub("n", size.text)
    offset = re.fullmatch(r"Add\((.+), Integer\((-?\d{1,18})\)\)", bare)
    scaled = re.fullmatch(r"n|Mul\(Integer\(([1-9]\d{0,17})\), n\)", offset[1] if offset else bare)
    if not scaled or len(symbols) != 1:
        raise Unsupported(f"irc cannot read the size {size.text!r:.200}")
    return symbols[0], int(scaled[1] or 1), int(offset[2]) if offset else 0


def distinct(conditions: Iterable[tuple[Value, str]]) -> Iterable[tuple[Value, str]]:
    """A guard often repeats a range."""
    found: dict[Any, tuple[Value, str]] = {}
    for holds, sentence in conditions:
        key: Any = holds
        if holds.node and holds.node.operands:
            sizes = [None if x.contents is None else x.contents.item() for x in holds.node.operands]
            key = holds if None in sizes else (holds.node.op, *sizes)
        found.setdefault(key, (holds, sentence))
    return found.values()


def _rules_out_one(left: ast.expr, right: ast.expr) -> bool:
    """Whether `left != right` is how tracing asks if an axis broadcasts, or if one size is a multiple of another."""
    match left, right:
        case ast.BinOp(_, ast.Mod(), ast.Constant()), _:
            return False
        case (ast.Constant(1), _) | (_, ast.Constant(1)) | (ast.BinOp(_, ast.Mod()), ast.Constant(0)):
            return True
    return False


class Constraints:
    """The conditions on `values`, which are those of the program's inputs that the module has."""

    def __init__(self, b: FormulaBuilder, program: Program, values: Mapping[Variable, Value]) -> None:
        self.b, self.program, self.values = b, program, values
        self._symbols: dict[str, tuple[str, Value]] = {}
        self._mentioned: list[Value] = []

    def conditions(self) -> Iterator[tuple[Value, str]]:
        """Each as a bool scalar, with a sentence that states it."""
        b = self.b
        bare_first = sorted(self._dynamic_sizes(), key=lambda item: symbol_name(item[0]) is None)
        for formula, label, size in bare_first:
            symbol, factor, offset = linear_form(formula)
            is_new = symbol not in self._symbols
            if is_new and (factor, offset) == (1, 0):
                self._symbols[symbol] = label, size
            elif is_new:
                self._symbols[symbol] = f"({label} - {offset}) / {factor}", b.floor_div(b.sub(size, offset), factor)
            meaning, number = self._symbols[symbol]
            sentence = f"{label} must be {factor} * n + {offset}, where n is {meaning}"
            yield b.equal(size, b.add(b.mul(number, factor), offset)), sentence
            low, high = self.program.ranges.get(symbol, (None, None)) if is_new else (None, None)
            if low is not None and low > _LEAST_TRACED:
                yield b.greater_equal(number, low), f"{meaning} must be at least {low}, as the model was exported"
            if high is not None and high < _UNBOUNDED:
                yield b.less_equal(number, high), f"{meaning} must be at most {high}, as the model was exported"
        for guard in self.program.guards:
            try:
                holds = b.cast(self._evaluate(guard), DType.BOOL)
            except KeyError:  # it is about an input that the module lacks
                continue
            yield holds, f"the model was exported on the condition {guard}"

    def _dynamic_sizes(self) -> Iterator[tuple[Formula, str, Value]]:
        for variable, value in self.values.items():
            if isinstance(scalar := self.program.scalar_sizes.get(variable), Formula):
                yield scalar, repr(variable.name), value
            for axis, size in enumerate(variable.sizes):
                if isinstance(size, Formula):
                    yield size, f"axis {axis} of {variable.name!r}", as_size(self.b, self.b.size(value, axis))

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
            case ast.Compare(left, [ast.NotEq()], [right]) if _rules_out_one(left, right):
                start = len(self._mentioned)
                holds = self._operate("ne", left, right)
                untraced = [self.b.less(size, _LEAST_TRACED) for size in self._mentioned[start:]]
                return functools.reduce(self.b.or_, untraced, holds)
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
                return self._operate(_OPERATORS.get(type(op)), left, right)
            case ast.UnaryOp(op, operand):
                return self._operate(_OPERATORS.get(type(op)), operand)
            case ast.BoolOp(op, operands):
                return self._operate(_OPERATORS.get(type(op)), *operands)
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
        """The input that a guard calls `L['batch']['ids']`, and the signature `batch_ids`."""
        path: list[Any] = []
        while isinstance(node, ast.Attribute | ast.Subscript):
            path.insert(0, node.attr if isinstance(node, ast.Attribute) else ast.literal_eval(node.slice))
            node = node.value
        sources, inputs = self.program.sources, self.program.inputs
        name = re.sub(r"[^a-z0-9]", "_", "_".join(map(str, path)).lower())
        # The paths of the signature leave out the name of `**kwargs`, and lack that of `*args`.
        variable = sources.get(tuple(path)) or inputs.get(name) or sources.get(tuple(path[1:]))
        if variable is None or not isinstance(node, ast.Name):
            raise ValueError
        return self.values[variable]
