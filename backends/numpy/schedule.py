"""The schedule: the level between the tensor graph and Python source.

Its steps call kernels on variables. Unlike IR values, variables have a place in memory.
"""

from __future__ import annotations

import keyword
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import attrs

from irc.ir import Array, Dim, DType, Type, dims
from irc.runtime.registry import Kernel


@attrs.frozen
class Buffer:
    """A view of a slot of memory that is allocated once and shared over time."""

    slot: int
    dtype: DType
    shape: tuple[Dim, ...]


@attrs.define(eq=False)
class Variable:
    """The result of a step, an input, or a loop's state. A size read from an input has no type."""

    name: str
    type: Type | None


@attrs.frozen(eq=False)
class Weight:
    """An array in the weights file. It is made only as it is written, so rearranged copies never pile up."""

    hint: str
    make: Callable[[], Array]


@attrs.frozen(eq=False)
class Derived:
    """An array that a kernel makes from weights once, at import, since the file holds them in a smaller form."""

    hint: str
    function: Kernel
    arguments: Sequence[Argument]
    keywords: Mapping[str, Argument] = attrs.Factory(dict)

    @property
    def depth(self) -> int:
        return 1 + max((argument.depth for argument in self.arguments if isinstance(argument, Derived)), default=0)


def arrange(hint: str, function: Kernel, *arguments: Argument) -> Weight | Derived:
    """`function(*arguments)` on fixed arrays: computed when compiling, unless one of them is derived."""
    if any(isinstance(argument, Derived) for argument in arguments):
        return Derived(hint, function, arguments)
    return Weight(hint, lambda: function(*(a.make() if isinstance(a, Weight) else a for a in arguments)))


@attrs.frozen
class Size:
    """A dimension that follows from the sizes of the inputs, with the variables that hold those."""

    dim: Dim
    symbols: Mapping[str, Variable]


@attrs.frozen
class Place:
    """Where a call writes: a buffer, or a part of it, or over a variable that is no longer needed."""

    base: Buffer | Variable
    subscript: tuple[slice, ...] = ()


Argument: TypeAlias = Any
"""A `Variable`, `Weight`, `Derived`, `Size` or `Place`, a tuple of arguments, or a literal."""


@attrs.define(eq=False, kw_only=True)
class Call:
    """`results = function(*arguments, **keywords)`."""

    function: Kernel | str
    """A kernel, or a Python expression with a `{}` for each argument."""
    arguments: Sequence[Argument]
    keywords: dict[str, Argument] = attrs.Factory(dict)
    results: list[Variable]
    comment: str = ""
    takes_out: bool = False
    """The result is new memory, or `out` if one is passed. Any other call may return views of its arguments."""
    elementwise: bool = False
    """`out` may be an argument."""
    strided_out: bool = False
    parts: Sequence[tuple[Argument, tuple[slice, ...]]] = ()
    """For a call that copies arguments into parts of its result: each with its subscript."""
    complete: Kernel | None = None
    """With `parts`: fills the rest of the result, given that and the keywords."""

    def reads(self) -> list[Variable]:
        return list(variables_in((*self.arguments, *self.keywords.values())))


@attrs.define(eq=False)
class Body:
    """Steps in order, and what they yield."""

    steps: list[Step]
    results: list[Argument]

    def reads(self) -> list[Variable]:
        """The variables that come from outside."""
        defined = {result for step in self.steps for result in step.results}
        used = [*(variable for step in self.steps for variable in step.reads()), *variables_in(self.results)]
        return [variable for variable in dict.fromkeys(used) if variable not in defined]


@attrs.define(eq=False, kw_only=True)
class Branch:
    condition: Argument
    bodies: tuple[Body, Body]
    results: list[Variable]
    comment: str = ""

    def reads(self) -> list[Variable]:
        return [*variables_in([self.condition]), *self.bodies[0].reads(), *self.bodies[1].reads()]


@attrs.define(eq=False, kw_only=True)
class Loop:
    """`results` hold the state throughout. The bodies are the test and the update."""

    initial: list[Argument]
    bodies: tuple[Body, Body]
    results: list[Variable]
    comment: str = ""

    def reads(self) -> list[Variable]:
        state = set(self.results)
        captured = (variable for body in self.bodies for variable in body.reads() if variable not in state)
        return [*variables_in(self.initial), *captured]


Step: TypeAlias = Call | Branch | Loop


@attrs.frozen
class Schedule:
    inputs: list[Variable]
    body: Body
    symbols: Mapping[str, Variable]
    """The symbols that the inputs' shapes bind."""
    defaults: Mapping[str, Weight]


def variables_in(arguments: Sequence[Argument]) -> Iterator[Variable]:
    for argument in arguments:
        if isinstance(argument, Variable):
            yield argument
        elif isinstance(argument, tuple):
            yield from variables_in(argument)
        elif isinstance(argument, Size):
            yield from (argument.symbols[name] for name in sorted(dims.symbols(argument.dim)))
        elif isinstance(argument, Place):
            yield from variables_in([argument.base])


def follows_from(shape: Sequence[Dim | None], symbols: Mapping[str, Variable]) -> bool:
    """Whether every size can be computed from the inputs' sizes before the run, with no risk of dividing by zero."""

    def safe(dim: Dim) -> bool:
        atoms = (atom for monomial, _ in dim.terms for atom in monomial) if isinstance(dim, dims.Expr) else ()
        return all(
            all(map(safe, atom.arguments))
            and (atom.name not in ("floordiv", "mod") or isinstance(atom.arguments[1], int))
            if atom.arguments
            else atom.name in symbols
            for atom in atoms
        )

    return all(size is not None and safe(size) for size in shape)


class Namer:
    """Makes distinct Python identifiers out of a model's names, which may hold anything."""

    def __init__(self, *reserved: str) -> None:
        self._taken = dict.fromkeys(reserved, 1)

    def fresh(self, hint: str, fallback: str = "v") -> str:
        # The last parts of a scoped name tell the most.
        words = re.findall(r"[a-z0-9]+", hint[-200:].lower(), re.ASCII)
        while len(words) > 1 and sum(map(len, words)) + len(words) > 32:
            del words[0]
        stem = "_".join(words)[:40] or fallback
        if stem[0].isdigit() or keyword.iskeyword(stem):
            stem = f"{fallback}_{stem}"
        name = stem
        while name in self._taken:
            self._taken[stem] += 1
            name = f"{stem}_{self._taken[stem]}"
        self._taken[name] = 1
        return name
