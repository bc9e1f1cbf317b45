"""Prints a schedule as Python. Text from the model appears only in comments and literals, escaped."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from types import FunctionType

import attrs
import numpy as np

from irc.backends.numpy.memory import MemoryPlan
from irc.backends.numpy.schedule import (
    Argument,
    Body,
    Branch,
    Buffer,
    Call,
    Derived,
    Loop,
    Namer,
    Place,
    Size,
    Step,
    Variable,
    Weight,
)
from irc.ir import Dim, dims
from irc.runtime.reference.signature import broadcast_size
from irc.runtime.registry import Kernel

WIDTH = 120
INDENT = "    "


def literal(value: object) -> str:
    match value:
        case float() if not math.isfinite(value):
            return "np.nan" if math.isnan(value) else "np.inf" if value > 0 else "-np.inf"
        case str():
            return _string(str(value))
        case tuple():
            return _tuple([literal(item) for item in value])
        case None | int() | float() | bytes():
            return repr(value)
    return _string(str(value))


def _string(text: str) -> str:
    quoted = repr(text)
    return f'"{quoted[1:-1]}"' if '"' not in text else quoted


def _tuple(items: Sequence[str]) -> str:
    return f"({', '.join(items)}{',' * (len(items) == 1)})"


def wrap(indent: str, opening: str, items: Sequence[str], closing: str) -> list[str]:
    """A bracketed list on one line if it fits, else with its items filling indented lines."""
    line = f"{indent}{opening}{', '.join(items)}{closing}"
    if len(line) <= WIDTH or not items:
        return [line]
    lines = [indent + opening, indent + INDENT[:-1]]
    for item in items:
        if len(lines[-1]) + len(item) + 2 > WIDTH and lines[-1].strip():
            lines.append(indent + INDENT[:-1])
        lines[-1] += f" {item},"
    return [*lines, indent + closing]


@attrs.define
class Printer:
    """Collects the kernels and weights that the printed code refers to."""

    plan: MemoryPlan
    kernels: dict[Kernel, None] = attrs.Factory(dict)
    weight_names: dict[Weight, str] = attrs.Factory(dict)
    derived_names: dict[Derived, str] = attrs.Factory(dict)
    _weight_namer: Namer = attrs.Factory(Namer)
    buffer_names: dict[Buffer, str] = attrs.field(init=False)

    def __attrs_post_init__(self) -> None:
        namer = Namer()
        self.buffer_names = {
            buffer: namer.fresh(
                f"s{buffer.slot}_" + "x".join(str(n) if isinstance(n, int) else "n" for n in buffer.shape)
            )
            for buffer in self.plan.buffers
        }

    def function(self, kernel: Kernel) -> str:
        if getattr(np, kernel.__name__, None) is kernel:
            return f"np.{kernel.__name__}"
        self.kernels[kernel] = None
        return f"k.{kernel.__name__}"

    def weight_name(self, weight: Weight) -> str:
        if weight not in self.weight_names:
            self.weight_names[weight] = self._weight_namer.fresh(weight.hint, "c")
        return self.weight_names[weight]

    def size(self, dim: Dim, symbols: Mapping[str, Variable]) -> str:
        def atom_text(atom: dims.Atom) -> str:
            if not atom.arguments:
                return symbols[atom.name].name
            arguments = [self.size(argument, symbols) for argument in atom.arguments]
            if atom.name in ("floordiv", "mod"):
                dividend = arguments[0] if arguments[0].isidentifier() else f"({arguments[0]})"
                return f"({dividend} {'//' if atom.name == 'floordiv' else '%'} {arguments[1]})"
            return f"{self.function(broadcast_size) if atom.name == 'broadcast' else atom.name}({', '.join(arguments)})"

        return dims.render(dim, atom_text)

    def argument(self, argument: Argument) -> str:
        match argument:
            case Variable():
                return argument.name
            case Weight():
                return f"w.{self.weight_name(argument)}"
            case Derived():
                if argument not in self.derived_names:
                    self.derived_names[argument] = self._weight_namer.fresh(argument.hint, "c")
                return f"w.{self.derived_names[argument]}"
            case Size():
                return self.size(argument.dim, argument.symbols)
            case Buffer():
                return f"b.{self.buffer_names[argument]}"
            case Place(base, subscript):
                spans = [f"{span.start or ''}:{'' if span.stop is None else span.stop}" for span in subscript]
                return self.argument(base) + (f"[{', '.join(spans)}]" if spans else "")
            case FunctionType():
                return self.function(argument)
            case tuple():
                return _tuple([self.argument(item) for item in argument])
        return literal(argument)

    def derivation(self, derived: Derived) -> tuple[str, list[str]]:
        """The function and its arguments. Inner derivations are spelled out, so that their results are not kept."""

        def inline(argument: Argument) -> str:
            if not isinstance(argument, Derived):
                return self.argument(argument)
            function, arguments = self.derivation(argument)
            return f"{function}({', '.join(arguments)})"

        keywords = [f"{name}={inline(value)}" for name, value in derived.keywords.items()]
        return self.function(derived.function), [*map(inline, derived.arguments), *keywords]

    def steps(self, steps: Iterable[Step], indent: str) -> list[str]:
        steps, lines = list(steps), []
        local = {result for step in steps for result in step.results}
        for step in steps:
            if step.comment:
                lines.append(f"{indent}# {step.comment if step.comment.isprintable() else ascii(step.comment)}")
            if isinstance(step, Call):
                lines += self.call(step, indent)
            else:
                lines += self.branch(step, indent) if isinstance(step, Branch) else self.loop(step, indent)
            if freed := [variable.name for variable in self.plan.last_reads.get(step, ()) if variable in local]:
                lines.append(f"{indent}del {', '.join(freed)}")
        return lines

    def call(self, call: Call, indent: str) -> list[str]:
        targets = f"{', '.join(result.name for result in call.results)} = " if call.results else ""
        arguments = [self.argument(argument) for argument in call.arguments]
        if isinstance(call.function, str):
            return [indent + targets + call.function.format(*arguments)]
        arguments += [f"{name}={self.argument(value)}" for name, value in call.keywords.items()]
        return wrap(indent, f"{targets}{self.function(call.function)}(", arguments, ")")

    def assign(self, targets: Sequence[Variable], values: Sequence[Argument], indent: str) -> list[str]:
        pairs = [(t.name, self.argument(v)) for t, v in zip(targets, values, strict=True) if t is not v]
        return [f"{indent}{', '.join(t for t, _ in pairs)} = {', '.join(v for _, v in pairs)}"] if pairs else []

    def body(self, body: Body, targets: Sequence[Variable], indent: str) -> list[str]:
        return self.steps(body.steps, indent) + self.assign(targets, body.results, indent)

    def branch(self, branch: Branch, indent: str) -> list[str]:
        then, otherwise = (self.body(body, branch.results, indent + INDENT) for body in branch.bodies)
        return [f"{indent}if {self.argument(branch.condition)}:", *then, f"{indent}else:", *otherwise]

    def loop(self, loop: Loop, indent: str) -> list[str]:
        (test, update), inner = loop.bodies, indent + INDENT
        lines, condition = self.assign(loop.results, loop.initial, indent), self.argument(test.results[0])
        lines += [f"{indent}while True:", *self.steps(test.steps, inner)]
        lines += [f"{inner}if not {condition}:", f"{inner}{INDENT}break"]
        return lines + self.body(update, loop.results, inner)
