"""Prints the steps of a program as Python."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

import attrs
import numpy as np

from irc.backends.numpy import forms
from irc.backends.numpy.syntax import INDENT, comment, literal, tuple_of, wrap
from irc.backends.program.memory import FOREVER, Lifetimes
from irc.backends.program.names import Namer
from irc.backends.program.scalars import Element, Scalar
from irc.backends.program.steps import (
    Alloc,
    Branch,
    Call,
    KernelSpec,
    Loop,
    Map,
    Parameter,
    Program,
    Step,
    views_written,
    walk,
)
from irc.backends.program.views import Buffer, Recipe, View
from irc.backends.program.weights import is_made_at_load
from irc.ir import Dim, DType, dims
from irc.ir.types import Shape
from irc.runtime.reference.signature import broadcast_size
from irc.runtime.registry import Kernel


@attrs.define
class Package:
    """Collects the kernels and weights that the printed code refers to."""

    kernels: dict[Kernel, None] = attrs.Factory(dict)
    stored: dict[Buffer, None] = attrs.Factory(dict)

    def function(self, kernel: Kernel) -> str:
        if getattr(np, kernel.__name__, None) is kernel:
            return f"np.{kernel.__name__}"
        self.kernels[kernel] = None
        return f"k.{kernel.__name__}"


class Printer:
    def __init__(self, program: Program, package: Package) -> None:
        self.program, self.package = program, package
        self.derived: dict[Buffer, None] = {}
        """The weights that are made at import."""
        self.slot_views: dict[tuple[int, DType, Shape], str] = {}
        self.read: dict[str, None] = {}
        self.assigned: dict[str, None] = {}
        """With `read`, the variables that the code has met since a caller last cleared them."""
        self._view_names = Namer()
        life = Lifetimes.of(program)
        self._positions = {step: position for position, step in enumerate(life.order)}
        self._first = life.first
        writes = [view for step in life.order for view in views_written(step)]
        counts = Counter(view.buffer for view in writes)
        self._assembled = {
            x.buffer for x in writes if x.buffer.kind == "temp" and (counts[x.buffer] > 1 or not x.is_whole)
        }
        self._assembled.update(step.out.view.buffer for step in life.order if isinstance(step, Map))
        self.fresh = {
            buffer
            for step in life.order
            if not (isinstance(step, Call) and step.kernel.returns_views)
            for buffer in (view.buffer for view in views_written(step))
            if buffer not in program.slots
        }
        """The buffers that hold new memory of their own, and so can be returned without a copy."""
        # A size that depends on data has no slot to reuse, so such a variable is deleted after its last use.
        self._dying: dict[int, list[Buffer]] = defaultdict(list)
        for buffer, until in life.used_until.items():
            if buffer.kind == "result" and buffer.shape is None and until < FOREVER:
                self._dying[math.floor(until)].append(buffer)

    def size(self, dim: Dim) -> str:
        def atom_text(atom: dims.Atom) -> str:
            if not atom.arguments:
                self.read[atom.name] = None
                return atom.name
            arguments = list(map(self.size, atom.arguments))
            if atom.name in ("floordiv", "mod"):
                dividend = arguments[0] if arguments[0].isidentifier() else f"({arguments[0]})"
                return f"({dividend} {'//' if atom.name == 'floordiv' else '%'} {arguments[1]})"
            function = self.package.function(broadcast_size) if atom.name == "broadcast" else atom.name
            return f"{function}({', '.join(arguments)})"

        return dims.render(dim, atom_text)

    def buffer(self, buffer: Buffer) -> str:
        if buffer.kind == "weight":
            (self.derived if is_made_at_load(buffer) else self.package.stored)[buffer] = None
            return f"w.{buffer.name}"
        self.read[buffer.name] = None
        return buffer.name

    def parameter(self, value: Parameter) -> str:
        match value:
            case View():
                return self.buffer(value.buffer) + ("" if value.is_whole else _index(_box(value)))
            case dims.Expr():
                return self.size(value)
            case KernelSpec(function=function) if function:
                return self.package.function(function)
            case tuple():
                return tuple_of([self.parameter(item) for item in value])
        return literal(value)

    def derivation(self, recipe: Recipe) -> tuple[str, list[str]]:
        """The function and its arguments. Inner derivations are spelled out, so that their results are not kept."""

        def inline(argument: Parameter) -> str:
            source = argument.buffer.source if isinstance(argument, View) else None
            if not isinstance(source, Recipe) or not source.at_load:
                return self.parameter(argument)
            function, arguments = self.derivation(source)
            return f"{function}({', '.join(arguments)})"

        keywords = [f"{name}={inline(value)}" for name, value in recipe.keywords.items()]
        return self.package.function(recipe.function), [*map(inline, recipe.arguments), *keywords]

    def steps(self, steps: Sequence[Step], indent: str) -> list[str]:
        lines: list[str] = []
        start = min(self._span(steps[:1]), default=0)
        for step in steps:
            own = self._step(step, indent)
            lines += [indent + comment(step.comment), *own] if step.comment and own else own
            freed = []
            for position in self._span([step]):
                dying = self._dying.pop(position, [])
                freed += [buffer.name for buffer in dying if self._first[buffer] >= start]
                self._dying[position] = [buffer for buffer in dying if self._first[buffer] < start]
            lines += [f"{indent}del {', '.join(freed)}"] if freed else []
        return lines

    def _span(self, steps: Iterable[Step]) -> list[int]:
        return [self._positions[step] for step in walk(steps)]

    def _step(self, step: Step, indent: str) -> list[str]:
        inner = indent + INDENT
        match step:
            case Alloc(buffer) if buffer in self._assembled:
                self.assigned[buffer.name] = None
                new = f'np.empty({self.parameter(buffer.shape)}, "{buffer.dtype.numpy.name}")'
                return [f"{indent}{buffer.name} = {self._place(buffer) or new}"]
            case Map():
                return [f"{indent}np.copyto({self.parameter(step.out.view)}, {self.parameter(step.copied)})"]
            case Call():
                return self._call(step, indent)
            case Branch():
                head = f"{indent}if {self._condition(step.condition)}:"
                then, otherwise = (self.steps(body, inner) or [f"{inner}pass"] for body in (step.then, step.otherwise))
                return [head, *then, f"{indent}else:", *otherwise]
            case Loop():
                lines = [f"{indent}while True:", *self.steps(step.test, inner)]
                lines += [f"{inner}if not {self._condition(step.condition)}:", f"{inner}{INDENT}break"]
                return lines + self.steps(step.body, inner)
        return []

    def _condition(self, condition: Scalar) -> str:
        assert isinstance(condition, Element)
        return self.parameter(condition.view)

    def _place(self, buffer: Buffer) -> str | None:
        """Where the memory plan put a buffer."""
        if buffer in self.program.overwritten:
            return self.buffer(self.program.overwritten[buffer])
        if buffer not in self.program.slots:
            return None
        key = self.program.slots[buffer], buffer.dtype, buffer.whole.shape
        if key not in self.slot_views:
            sizes = "x".join(str(size) if isinstance(size, int) else "n" for size in key[2])
            self.slot_views[key] = self._view_names.fresh(f"s{key[0]}_{sizes}")
        return f"b.{self.slot_views[key]}"

    def _call(self, call: Call, indent: str) -> list[str]:
        kernel, results = call.kernel, [view.buffer for view in call.outputs]
        if kernel is forms.INDEX:
            arguments = [self.parameter(call.inputs[0]) + _index(call.inputs[1])]
        else:
            arguments = list(map(self.parameter, call.inputs))
        arguments += [f"{name}={self.parameter(value)}" for name, value in call.parameters.items()]
        if results and results[0] in self._assembled:
            targets, out = "", self.parameter(call.outputs[0])
        else:
            self.assigned.update(dict.fromkeys(buffer.name for buffer in results))
            targets, out = (
                f"{', '.join(buffer.name for buffer in results)} = ",
                (results and self._place(results[0])) or "",
            )
        if kernel.function:
            return wrap(
                indent,
                f"{targets}{self.package.function(kernel.function)}(",
                arguments + [f"out={out}"] * bool(out),
                ")",
            )
        if kernel in (forms.NATIVE, forms.NATIVE_WITH_STATE):
            return wrap(indent, f"[{targets.removesuffix(' = ')}] = w.native.run(", arguments, ")")
        if kernel is forms.COPY:
            return [f'{indent}{targets}np.array({arguments[0]}, order="C")']
        if kernel in (forms.INDEX, forms.ASSIGN):
            return [f"{indent}{targets}{', '.join(arguments)}"]
        return [f"{indent}{targets}{arguments[0]}.{kernel.name}({arguments[1]})"]


def _index(items: Sequence[int | tuple[int | None, ...] | None]) -> str:
    def text(item: int | tuple[int | None, ...] | None) -> str:
        if not isinstance(item, tuple):
            return str(item)
        return ":".join("" if bound is None else str(bound) for bound in (item if item[2] else item[:2]))

    return f"[{', '.join(map(text, items)) or '...'}]"


def _box(view: View) -> list[tuple[int | None, ...]]:
    """The slices that cut a view out of its buffer. They start at fixed places, and end at fixed distances."""
    whole, rest = view.buffer.whole, view.offset
    slices: list[tuple[int | None, ...]] = []
    for size, full, stride in zip(view.shape, whole.shape, whole.strides, strict=True):
        start = 0 if size == full else _leading_quotient(rest, stride)
        rest -= start * stride
        margin = full - size - start
        stop = start + size if isinstance(size, int) else -margin
        assert isinstance(stop, int)
        slices.append((start or None, None if margin == 0 else stop, None))
    while slices and slices[-1] == forms.ALL:
        slices.pop()
    return slices


def _leading_quotient(offset: Dim, stride: Dim) -> int:
    """How many whole strides an offset holds."""

    def terms(size: Dim) -> dict[dims.Monomial, int]:
        return dict(size.terms) if isinstance(size, dims.Expr) else {(): size}

    leading, factor = next(iter(terms(stride).items()))
    return terms(offset).get(leading, 0) // factor if factor else 0
