"""Prints a map: as a call of the formula kernel where that can run it, and else as plain loops."""

from __future__ import annotations

import math

import attrs

from irc.backends.c.expressions import convert, expression
from irc.backends.c.functions import Function, is_vectorizable, vector_step
from irc.backends.c.scope import Scope, bare
from irc.backends.c.syntax import INDENT, braces, indented, number, value_type, wrap
from irc.backends.program import scalars
from irc.backends.program.maps.indexing import combiner
from irc.backends.program.scalars import Apply, Element, Position, Scalar
from irc.backends.program.steps import Map, Reduction
from irc.backends.program.views import coalesce
from irc.ir import DType, dims
from irc.ir.types import Shape

# As in calls.h.
_FORMULA_RANK, _FORMULA_INPUTS, _FORMULA_STEPS = 5, 8, 20
# With fewer elements, calling the kernel costs more than the work.
_MIN_FOR_FORMULA = 24
_COMBINATIONS = {"sum": "add", "prod": "mul", "max": "max", "min": "min"}


@attrs.define
class MapPrinter:
    scope: Scope
    functions: set[str] = attrs.Factory(set)
    """The vector functions that formulas have used."""
    has_formulas: bool = False

    def lines(self, step: Map, where: str) -> list[str]:
        if 0 in step.out.view.shape:
            return []
        step = _simplified(step)
        return self._formula(step) or self._loops(step, where)

    def _formula(self, step: Map) -> list[str] | None:
        out, count = step.out.view, dims.product(step.out.view.shape)
        is_small = isinstance(count, int) and count < _MIN_FOR_FORMULA
        if is_small or not _has_free_order(step) or out.rank > _FORMULA_RANK or not is_vectorizable(step.body):
            return None
        leaves: list[Scalar] = []
        operations: list[tuple[Function, list[Scalar | int]]] = []

        def visit(scalar: Scalar) -> Scalar | int:
            if not isinstance(scalar, Apply):
                leaves.append(scalar)
                return scalar
            function, operands = vector_step(scalar) or (Function(""), ())
            operations.append((function, list(map(visit, operands))))
            return len(operations) - 1

        visit(step.body)
        # By their text, which tells 0.0 from -0.0.
        inputs = list(dict.fromkeys(map(self._formula_input, leaves)))
        if len(inputs) > _FORMULA_INPUTS or len(operations) > _FORMULA_STEPS:
            return None
        steps = []
        for function, operands in operations:
            registers = [
                len(inputs) + x if isinstance(x, int) else inputs.index(self._formula_input(x)) for x in operands
            ]
            steps.append(braces([function, registers[0], registers[-1]]))
            self.functions.add(function.name)
        self.has_formulas = True
        fields = [f".rank = {out.rank}", f".shape = {braces(map(self.scope.size, out.shape))}"]
        fields += [f".out = {self.scope.address(out)}", f".out_strides = {braces(map(self.scope.size, out.strides))}"]
        lines = [", ".join(fields) + ","]
        lines += wrap(f".input_count = {len(inputs)}, .inputs = (FormulaInput[]){{", inputs, "},")
        lines += wrap(f".step_count = {len(steps)}, .steps = (FormulaStep[]){{", steps, "},") if steps else []
        return ["CALL(formula, (Formula){", *indented(lines), "});"]

    def _formula_input(self, leaf: Scalar) -> str:
        if isinstance(leaf, Element):
            return braces([self.scope.address(leaf.view), braces(map(self.scope.size, leaf.view.strides))])
        return f"{{&(float){{{self.scope.scalar(leaf)}}}, {{0}}}}"

    def _loops(self, step: Map, where: str) -> list[str]:
        scope, rank = self.scope, step.out.view.rank
        shape = (*step.out.view.shape, *(step.reduction.shape if step.reduction else ()))
        # Each index is checked as far out as it can be.
        checks: list[list[str]] = [[] for _ in range(len(shape) + 1)]
        scope.subscripts = {}
        elements = [x for root in (step.out, step.body) for x in scalars.walk(root) if isinstance(x, Element)]
        for subscript in dict.fromkeys(s for element in reversed(elements) for s in element.subscripts):
            name = scope.subscripts[subscript] = f"j{len(scope.subscripts)}"
            moving = [axis for strides in _strides(subscript.index) for axis, n in enumerate(strides) if n != 0]
            checks[max(moving, default=-1) + 1] += [
                f"isize {name} = {bare(scope.scalar(subscript.index))};",
                f"WRAP_INDEX({name}, {scope.size(subscript.size)}, {where});",
            ]

        def nest(lines: list[str], axes: range) -> list[str]:
            for axis in reversed(axes):
                lines = _block(
                    f"for (isize i{axis} = 0; i{axis} < {scope.size(shape[axis])}; i{axis}++)", checks[axis + 1] + lines
                )
            return lines

        if step.reduction:
            start, update, result = self._accumulation(step, step.reduction)
            innermost = [*start, *nest(update, range(rank, len(shape))), self._store(step.out, result)]
        elif isinstance(step.body, Element) and _copies_bytes(step.out, step.body) and not checks[rank]:
            # Compilers would copy them one by one, since they cannot tell that the arrays lie apart.
            rank -= 1
            to, origin = (scope.place(attrs.evolve(x, view=x.view.at(rank, 0))) for x in (step.out, step.body))
            count = scope.factor(shape[rank])
            guard = "" if isinstance(shape[rank], int) else f"if ({count} > 0) "
            innermost = [f"{guard}memcpy(&{to}, &{origin}, (size_t){count});"]
        elif (source := step.copied) and source.dtype != DType.BOOL:
            innermost = [f"{scope.place(step.out)} = {scope.place(Element(source))};"]
        else:
            innermost = [self._store(step.out, scope.scalar(step.body))]
        lines = checks[0] + nest(innermost, range(rank))
        return ["{", *indented(lines), "}"] if checks[0] or (step.reduction and not rank) else lines

    def _store(self, out: Element, value: str) -> str:
        return (
            f"{self.scope.place(out)} = {f'half_bits({bare(value)})' if out.dtype == DType.FLOAT16 else bare(value)};"
        )

    def _accumulation(self, step: Map, reduction: Reduction) -> tuple[list[str], list[str], str]:
        """What declares the accumulator, what updates it, and its result."""
        dtype, term = step.body.dtype, self.scope.scalar(step.body)
        low, high = (-math.inf, math.inf) if dtype.is_float else (0, 1) if dtype == DType.BOOL else dtype.limits
        if reduction.kind in ("argmax", "argmin"):
            index = f"i{step.out.view.rank}" if reduction.shape else "0"
            wins = f"value {'>' if reduction.kind == 'argmax' else '<'} best"
            update = [f"{value_type(dtype)} value = {bare(term)};", f"if ({wins}) best = value, found = {index};"]
            start = number(low if reduction.kind == "argmax" else high, dtype)
            return [f"{value_type(dtype)} best = {start};", "isize found = 0;"], update, "found"
        is_extreme = reduction.kind in ("max", "min")
        wide = DType.FLOAT64 if dtype.is_float and (not is_extreme or dtype == DType.FLOAT16) else dtype
        neutral = {"sum": 0, "prod": 1, "max": low, "min": high}[reduction.kind]
        combined = expression(combiner(_COMBINATIONS[reduction.kind], dtype), ["total", term], wide, wide)
        result = "total" if wide == dtype else convert("total", wide, dtype)
        return [f"{value_type(wide)} total = {number(neutral, wide)};"], [f"total = {bare(combined)};"], result


def _block(head: str, lines: list[str]) -> list[str]:
    is_one_statement = len(lines) == 1 or (
        lines[0].startswith("for ") and all(line.startswith(INDENT) for line in lines[1:])
    )
    return [head, *indented(lines)] if is_one_statement else [head + " {", *indented(lines), "}"]


def _strides(scalar: Scalar) -> list[Shape]:
    walked = scalars.walk(scalar)
    return [
        x.view.strides if isinstance(x, Element) else x.strides for x in walked if isinstance(x, Element | Position)
    ]


def _has_free_order(step: Map) -> bool:
    """Whether no index depends on what another wrote."""
    out = step.out.view
    reads_others = any(view.buffer is out.buffer and view != out for view in scalars.views_in(step.body))
    return not (step.reduction or step.out.subscripts or reads_others)


def _copies_bytes(out: Element, source: Element) -> bool:
    """Whether a copy moves rows of adjacent 8-bit integers to another buffer."""
    if source.view.buffer is out.view.buffer or out.dtype not in (DType.INT8, DType.UINT8):
        return False
    return out.view.strides[-1:] == source.view.strides[-1:] == (1,)


def _simplified(step: Map) -> Map:
    """The same map over as few axes as can be, in the order that suits the memory."""
    out: Scalar = step.out
    body, shape = step.body, step.out.view.shape
    if _has_free_order(step):
        order = step.out.view.storage_order()
        out, body = (scalars.transposed(scalar, shape, order) for scalar in (out, body))
        shape = tuple(shape[axis] for axis in order)
    rank, every = len(shape), list(dict.fromkeys([*_strides(out), *_strides(body)]))
    outer, outer_strides = coalesce(shape, [strides[:rank] for strides in every])
    deep = [strides for strides in every if len(strides) > rank]
    inner, inner_strides = coalesce(step.reduction.shape if step.reduction else (), [own[rank:] for own in deep])
    tails = dict(zip(deep, inner_strides, strict=True))
    merged = {own: (*head, *tails.get(own, ())) for own, head in zip(every, outer_strides, strict=True)}
    out = scalars.restrided(out, tuple(outer), merged.__getitem__)
    body = scalars.restrided(body, (*outer, *inner), merged.__getitem__)
    assert isinstance(out, Element)
    simple = Map(out, body, step.reduction and Reduction(step.reduction.kind, tuple(inner)))
    return _with_transposed_axes_last(simple) if _has_free_order(simple) else simple


def _with_transposed_axes_last(step: Map) -> Map:
    """Moves the axis along which an input is dense next to the last, since the formula kernel tiles those two."""
    shape, last = step.out.view.shape, step.out.view.rank - 1
    for view in scalars.views_in(step.body):
        if last > 1 and view.strides[last] not in (0, 1) and 1 in view.strides:
            dense = view.strides.index(1)
            order = (*(axis for axis in range(last) if axis != dense), dense, last)
            return Map(Element(step.out.view.transposed(order)), scalars.transposed(step.body, shape, order))
    return step
