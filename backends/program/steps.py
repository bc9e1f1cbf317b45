"""The steps of a program. They run in order, and act on buffers and on symbols, which hold sizes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Literal, TypeAlias

import attrs

from irc.backends.program import scalars
from irc.backends.program.scalars import Element, Scalar
from irc.backends.program.views import Buffer, View
from irc.ir import Dim, DType, dims
from irc.ir.types import Shape

Layout: TypeAlias = Literal["contiguous", "rows", "strided"]
"""What a kernel needs of a view: no gaps at all, none within the last axis, or nothing."""


@attrs.frozen
class Operand:
    """A view that a kernel takes."""

    name: str
    dtype: DType
    rank: int
    layout: Layout = "rows"
    optional: bool = False

    def accepts(self, view: View) -> bool:
        return (view.dtype, view.rank) == (self.dtype, self.rank) and has_layout(view, self.layout)


def has_layout(view: View, layout: Layout) -> bool:
    return layout == "strided" or (view.has_dense_rows if layout == "rows" else view.is_contiguous)


@attrs.frozen
class Signature:
    """The typed fields of a kernel. A call gives the required inputs by position, and all else by name."""

    inputs: tuple[Operand, ...]
    outputs: tuple[Operand, ...]
    parameters: Mapping[str, type] = attrs.Factory(dict)


@attrs.frozen(eq=False)
class KernelSpec:
    """What the program level knows of a kernel."""

    name: str
    signature: Signature | None = None
    """None for a kernel that takes whatever its op does."""
    function: Callable[..., Any] | None = None
    """The kernel itself, if it is written in Python."""
    returns_views: bool = False
    """Whether its results may be views of its inputs, which must then stay as they are."""
    strided_out: bool = False
    """Without a signature: whether it can write into part of a larger array."""
    writes_state: bool = False
    """Whether it changes a state among its inputs, and so must run even if its results are not needed."""


@attrs.define(eq=False)
class _Step:
    comment: str = attrs.field(default="", kw_only=True)
    """The source nodes. This is text from the model."""


@attrs.define(eq=False)
class Alloc(_Step):
    """Gives a temp the room that its shape now takes. What it held stays, so a buffer can grow."""

    buffer: Buffer


@attrs.define(eq=False)
class Let(_Step):
    """Sets a symbol. A value that is negative or past `MAX_SIZE` ends the run."""

    symbol: str
    value: Scalar


@attrs.define(eq=False)
class Check(_Step):
    """Ends the run unless the condition holds."""

    condition: Scalar
    message: str


ReductionKind: TypeAlias = Literal["sum", "prod", "max", "min", "argmax", "argmin"]


@attrs.frozen
class Reduction:
    """The further, innermost axes of a map, and how the values along them combine. Floats add up in float64."""

    kind: ReductionKind
    shape: Shape


@attrs.define(eq=False)
class Map(_Step):
    """`out = body` at each index in row-major order. So the body may read what earlier indices wrote."""

    out: Element
    body: Scalar
    reduction: Reduction | None = None

    @property
    def copied(self) -> View | None:
        """The source, if this is a plain copy."""
        is_plain = isinstance(self.body, Element) and not (self.body.subscripts or self.out.subscripts)
        return self.body.view if isinstance(self.body, Element) and is_plain and not self.reduction else None


Parameter: TypeAlias = Any
"""A view, a size, an op, a kernel, a literal, or a tuple of these."""


@attrs.define(eq=False)
class Call(_Step):
    kernel: KernelSpec
    inputs: tuple[Parameter, ...]
    outputs: tuple[View, ...]
    parameters: dict[str, Parameter] = attrs.Factory(dict)
    may_overwrite: tuple[Buffer, ...] = ()
    """The inputs that can share memory with the output."""


@attrs.define(eq=False)
class Branch(_Step):
    condition: Scalar
    then: list[Step]
    otherwise: list[Step]


@attrs.define(eq=False)
class Loop(_Step):
    """Runs `test`, and then `body` and all again for as long as the condition holds."""

    test: list[Step]
    condition: Scalar
    body: list[Step]


Step: TypeAlias = Alloc | Let | Check | Map | Call | Branch | Loop


@attrs.define(eq=False)
class Program:
    """The symbols in the shapes of the inputs are set on entry."""

    inputs: list[Buffer]
    steps: list[Step]
    outputs: list[View]
    slots: dict[Buffer, int] = attrs.Factory(dict)
    """Where the memory plan put each temp. One without a slot gets new memory on every run."""
    overwritten: dict[Buffer, Buffer] = attrs.Factory(dict)
    """For a buffer that is computed in place, the one whose memory it takes over."""

    @property
    def input_symbols(self) -> dict[str, tuple[int, int]]:
        """The input and the axis that first names each symbol."""
        found: dict[str, tuple[int, int]] = {}
        for index, buffer in enumerate(self.inputs):
            for axis, size in enumerate(buffer.shape or ()):
                if (name := dims.symbol_name(size)) is not None:
                    found.setdefault(name, (index, axis))
        return found

    def buffers(self) -> list[Buffer]:
        """All that the program mentions, in order."""
        used = (buffer for step in walk(self.steps) for buffer in (*buffers_read(step), *buffers_written(step)))
        return list(dict.fromkeys((*self.inputs, *used, *(view.buffer for view in self.outputs))))


def bodies(step: Step) -> tuple[list[Step], ...]:
    if isinstance(step, Branch):
        return step.then, step.otherwise
    return (step.test, step.body) if isinstance(step, Loop) else ()


def walk(steps: Iterable[Step]) -> Iterator[Step]:
    for step in steps:
        yield step
        for body in bodies(step):
            yield from walk(body)


def _leaves(parameters: Iterable[Parameter]) -> Iterator[Parameter]:
    for parameter in parameters:
        if isinstance(parameter, tuple):
            yield from _leaves(parameter)
        else:
            yield parameter


def _scalars(step: Step) -> list[Scalar]:
    match step:
        case Let():
            return [step.value]
        case Check() | Branch() | Loop():
            return [step.condition]
        case Map():
            return [step.body, *(subscript.index for subscript in step.out.subscripts)]
    return []


def views_read(step: Step) -> list[View]:
    """What the step itself reads, its bodies aside."""
    if isinstance(step, Call):
        return [x for x in _leaves((*step.inputs, *step.parameters.values())) if isinstance(x, View)]
    return [view for scalar in _scalars(step) for view in scalars.views_in(scalar)]


def views_written(step: Step) -> tuple[View, ...]:
    return step.outputs if isinstance(step, Call) else (step.out.view,) if isinstance(step, Map) else ()


def buffers_read(step: Step) -> list[Buffer]:
    return [view.buffer for view in views_read(step)]


def buffers_written(step: Step) -> list[Buffer]:
    return [step.buffer] if isinstance(step, Alloc) else [view.buffer for view in views_written(step)]


def changes_state(step: Step) -> bool:
    return (isinstance(step, Call) and step.kernel.writes_state) or any(
        x.kind == "state" for x in buffers_written(step)
    )


def symbols_of(sizes: Iterable[Dim]) -> set[str]:
    return {name for size in set(sizes) if not isinstance(size, int) for name in dims.symbols(size)}


def symbols_read(step: Step) -> set[str]:
    sizes: list[Dim] = [size for scalar in _scalars(step) for size in scalars.sizes_in(scalar)]
    match step:
        case Alloc():
            sizes += step.buffer.shape or ()
        case Map():
            sizes += (*scalars.sizes_in(step.out), *(step.reduction.shape if step.reduction else ()))
        case Call():
            for leaf in _leaves((*step.inputs, *step.outputs, *step.parameters.values())):
                if isinstance(leaf, View):
                    sizes += (leaf.offset, *leaf.shape, *leaf.strides)
                elif isinstance(leaf, dims.Expr):
                    sizes.append(leaf)
    return symbols_of(sizes)
