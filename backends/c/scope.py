"""How generated C names a program's sizes and buffers."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import attrs

from irc.backends.c.expressions import expression
from irc.backends.c.syntax import RESERVED_WORDS, number, value_type
from irc.backends.program.names import Namer
from irc.backends.program.scalars import Apply, Count, Element, Number, Position, Scalar, Size, Subscript
from irc.backends.program.views import Buffer, View
from irc.ir import Dim, DType, dims

_PREFIXES = {"input": "in", "state": "s", "weight": "w", "temp": "t"}
_SIZE_FUNCTIONS = {"floordiv": "floor_div", "mod": "floor_mod", "min": "min_int", "max": "max_int"}


@attrs.define
class Scope:
    """It notes what the printed code refers to, so that exactly that is declared."""

    input_symbols: frozenset[str]
    fields: dict[str, str] = attrs.Factory(dict)
    """The member of the record of sizes for each symbol, and for each formula in `derived`."""
    derived: dict[str, str] = attrs.Factory(dict)
    """The members that follow from the inputs' sizes alone, with their expressions."""
    buffers: dict[Buffer, None] = attrs.Factory(dict)
    subscripts: dict[Subscript, str] = attrs.Factory(dict)
    """The variables that hold the checked indices of the map at hand."""
    _namer: Namer = attrs.Factory(lambda: Namer(*RESERVED_WORDS))

    def field(self, key: str, hint: str = "") -> str:
        if key not in self.fields:
            self.fields[key] = self._namer.fresh(hint or key)
        return f"n->{self.fields[key]}"

    def size(self, dim: Dim) -> str:
        return number(dim, DType.INT64) if isinstance(dim, int) else dims.render_factored(dim, self._atom)

    def factor(self, dim: Dim) -> str:
        """A size that needs no further brackets."""
        text = self.size(dim)
        return f"({text})" if " " in text or "*" in text else text

    def _atom(self, atom: dims.Atom) -> str:
        if not atom.arguments or atom.text in self.fields:
            return self.field(atom.text)
        function = _SIZE_FUNCTIONS.get(atom.name, atom.name)
        text = functools.reduce(lambda a, b: f"{function}({a}, {b})", map(self.size, atom.arguments))
        if not all(dims.symbols(argument) <= self.input_symbols for argument in atom.arguments):
            return text
        self.derived[self.field(atom.text, "size")] = text
        return self.field(atom.text)

    def pointer(self, buffer: Buffer) -> str:
        self.buffers[buffer] = None
        return pointer_name(buffer)

    def address(self, view: View) -> str:
        return self.pointer(view.buffer) + ("" if view.offset == 0 else f" + {self.factor(view.offset)}")

    def position(self, offset: Dim, strides: Sequence[Dim], more: Sequence[tuple[str, Dim]] = ()) -> str:
        """The offset plus each index times its stride."""
        pairs = [*((f"i{axis}", stride) for axis, stride in enumerate(strides)), *more]
        terms = [index if stride == 1 else f"{index} * {self.factor(stride)}" for index, stride in pairs if stride != 0]
        return " + ".join(terms if terms and offset == 0 else [self.size(offset), *terms])

    def place(self, element: Element) -> str:
        indices = [(self.subscripts[subscript], subscript.stride) for subscript in element.subscripts]
        return (
            f"{self.pointer(element.view.buffer)}[{self.position(element.view.offset, element.view.strides, indices)}]"
        )

    def scalar(self, scalar: Scalar) -> str:
        """An expression of the scalar's `value_type` that needs no further brackets."""
        match scalar:
            case Number(value, dtype):
                is_plain = dtype in (DType.FLOAT32, DType.FLOAT16, DType.BOOL, DType.INT32, DType.INT64)
                return ("" if is_plain else f"({value_type(dtype)})") + number(value, dtype)
            case Size(dim):
                return self.factor(dim)
            case Count(shape):
                return f"COUNT({', '.join(map(self.size, shape)) or 1})"
            case Position(strides):
                return f"({self.position(0, strides)})"
            case Element():
                loads = {DType.FLOAT16: "half_from_bits({})", DType.BOOL: "({} != 0)"}
                return loads.get(scalar.dtype, "{}").format(self.place(scalar))
            case Apply(op, operands, dtype):
                return expression(op, list(map(self.scalar, operands)), operands[-1].dtype, dtype)


def pointer_name(buffer: Buffer) -> str:
    return f"{_PREFIXES[buffer.kind]}_{buffer.name}"


def bare(text: str) -> str:
    """An expression without the brackets around all of it."""
    depth = 0
    for at, character in enumerate(text):
        depth += (character == "(") - (character == ")")
        if not depth:
            return text[1:-1] if at == len(text) - 1 and at else text
    return text
