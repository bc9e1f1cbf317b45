"""Building for a library that is handed addresses and strides, and so trusts the program for every size.

The graph's types are claims: a model may declare sizes that its data contradicts. So each emitter works its result's
shape out from its operands' views, and checks at run time whatever it cannot prove.
"""

from __future__ import annotations

import contextlib
from collections import ChainMap
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import attrs
import numpy as np

from irc.backends.program import scalars
from irc.backends.program.builder import ProgramBuilder, Weights
from irc.backends.program.fusion import sole_reader
from irc.backends.program.names import name_hint
from irc.backends.program.scalars import Apply, Count, Element, Number, Scalar, Size, apply
from irc.backends.program.steps import (
    Alloc,
    Call,
    Check,
    KernelSpec,
    Layout,
    Let,
    Map,
    Parameter,
    Program,
    Step,
    has_layout,
)
from irc.backends.program.views import View, inverse
from irc.ir import Dim, DType, Node, Op, Trait, Value, dims, ops
from irc.ir.constant import compact
from irc.ir.types import Shape

# Beyond these, a fused expression no longer fits in registers.
_MAX_FUSED_OPS = 12
_MAX_FUSED_LEAVES = 8


@attrs.frozen
class Formula:
    """A tensor that is not in memory: the expression for each element of a shape."""

    shape: Shape
    body: Scalar


class StridedBuilder(ProgramBuilder):
    """An emitter may return a `Formula`, which is fused into an elementwise reader or else stored."""

    def __init__(self, weights: Weights | None = None, *, reassociate: bool = False) -> None:
        super().__init__(weights, reassociate=reassociate)
        self._formulas: dict[Value, tuple[Formula, str]] = {}
        self._known: ChainMap[Hashable, Any] = ChainMap()
        """The checks and copies that have been made on every path to here."""
        self.growing: set[Value] = set()
        """The states that their loops only append to."""

    def build(self, inputs: Sequence[Value], nodes: Sequence[Node[Op]], outputs: Sequence[Value]) -> Program:
        """The program of these nodes. Each output is the whole of a temp of its own."""
        buffers = [self.declare_input(value, name_hint(value)) for value in inputs]
        self.lower(nodes)
        results: dict[View, None] = {}
        for value in outputs:
            view, self.comment = self[value], ""
            is_own = view.is_whole and view.buffer.kind == "temp" and view not in results
            results[view if is_own else self.copy_of(view, name_hint(value))] = None
        return Program(buffers, self.steps, list(results))

    def can_fuse(self, inner: Scalar, op: Op, dtype: DType) -> bool:
        """Whether an expression should become part of an op with a result of this dtype."""
        return True

    def __getitem__(self, value: Value) -> View:
        if value in self._formulas:
            formula, comment = self._formulas.pop(value)
            outer, self.comment = self.comment, comment
            self.bind(value, self.store(formula, name_hint(value)))
            self.comment = outer
        array = value.const
        if value in self._bound or array is None or compact(array).size == array.size:
            return super().__getitem__(value)
        stored = compact(array)
        weight = self.weights.add((value, compact), name_hint(value), value.dtype, stored.shape, stored)
        return self.broadcast(weight, array.shape)

    def shape(self, value: Value) -> Shape:
        return self._formulas[value][0].shape if value in self._formulas else self[value].shape

    def accept(self, node: Node[Op], results: Any, free: set[Node[Op]]) -> None:
        if not isinstance(results, Formula):
            super().accept(node, results, free)
            return
        self._formulas[node.result] = results, self.comment
        reader = sole_reader(node.result, free)
        if not reader or Trait.ELEMENTWISE not in reader.op.traits:
            self[node.result]

    def bind(self, value: Value, view: View) -> None:
        super().bind(value, view.with_axes(self.fit(value, view.shape), view.strides))

    @contextlib.contextmanager
    def nested(self) -> Iterator[list[Step]]:
        outer, self._known = self._known, self._known.new_child()
        with super().nested() as steps:
            yield steps
        self._known = outer

    def add(self, step: Step) -> None:
        if isinstance(step, Map):
            # Equal sizes may be spelled differently, since `fit` prefers the words of the types.
            shape = (*step.out.view.shape, *(step.reduction.shape if step.reduction else ()))
            for view in scalars.views_in(step.body):
                self.require_equal(view.shape, shape)
            step.body = scalars.restrided(step.body, shape, lambda strides: strides)
        super().add(step)

    def check(self, condition: Scalar, message: str) -> None:
        self.once(condition, lambda: self.add(Check(condition, message)))

    def once(self, key: Hashable, add_steps: Callable[[], None]) -> None:
        """Add steps, unless those with this key have run on every path to here."""
        if key not in self._known:
            self._known[key] = True
            add_steps()

    def require_equal(self, a: Sequence[Dim], b: Sequence[Dim], message: str = "sizes do not match") -> None:
        for one, other in zip(a, b, strict=True):
            if one != other and apply(ops.Equal(), other, one) not in self._known:
                self.check(apply(ops.Equal(), one, other), message)

    def require_at_most(self, a: Dim, b: Dim, message: str) -> None:
        if not dims.at_most(a, b):
            self.check(apply(ops.LessEqual(), a, b), message)

    def require_valid(self, shape: Sequence[Dim]) -> None:
        """For a view that no buffer of its size vouches for."""
        if not all(isinstance(size, int) and size >= 0 for size in shape):
            self.check(apply(ops.LessEqual(), 0, Count(tuple(shape))), "a size is negative or too large")

    def fit(self, value: Value, shape: Sequence[Dim]) -> Shape:
        """A value's true shape, in the words of its type wherever those can be checked. So static sizes stay ints."""
        fitted = []
        for claimed, actual in zip(value.shape, shape, strict=True):
            known = self.size(claimed)
            if known is None and (name := dims.symbol_name(claimed)) is not None:
                self._symbols[name] = actual
            if known is not None:
                self.require_equal([actual], [known], "a size differs from the one that the model declares")
            fitted.append(actual if known is None else known)
        return tuple(fitted)

    def result(self, value: Value, shape: Sequence[Dim]) -> View:
        """Room for a value."""
        return self.alloc(value.dtype, self.fit(value, shape), name_hint(value))

    def let(self, value: Scalar | Dim, hint: str = "n") -> Dim:
        """A size from an integer expression. The run ends if it is negative."""
        if isinstance(value, Size):
            value = value.dim
        if not isinstance(value, Scalar):
            self.require_at_most(0, value, "a size is negative")
            return value
        symbol = self.symbol(hint)
        self.add(Let(str(symbol), value))
        return symbol

    def grow(self, state: Value, count: Dim) -> View:
        """Lengthen a growing state in place, and give its new rows. The graph's symbol keeps the old length."""
        view, before = self[state], self.symbol("length")
        self.add(Let(str(before), Size(view.shape[0])))
        self._symbols[str(dims.symbol_name(state.shape[0]))] = before
        self.add(Let(str(view.shape[0]), Size(before + count)))
        self.add(Alloc(view.buffer))
        return view.sliced(0, before, count)

    def integers(self, value: Value) -> list[Scalar]:
        """The elements of a small integer tensor as int64, and as sizes where the types tell them."""
        assert value.static_shape is not None
        contents = value.contents if value.const is None else value.const.astype(object)
        elements: list[Scalar] = []
        for index in np.ndindex(value.static_shape):
            if (known := None if contents is None else self.size(contents.item(index))) is not None:
                elements.append(Size(known))
                continue
            view = self[value]
            for position in index:
                view = view.at(0, position)
            elements.append(Element(view) if view.dtype == DType.INT64 else apply(ops.Cast(DType.INT64), Element(view)))
        return elements

    def broadcast(self, view: View, shape: Sequence[Dim]) -> View:
        view = view.repeated(0, *shape[: len(shape) - view.rank])
        strides = []
        for size, stride, wanted in zip(view.shape, view.strides, shape, strict=True):
            if size not in (1, wanted):
                fits = apply(ops.Or(), apply(ops.Equal(), size, wanted), apply(ops.Equal(), size, 1))
                self.check(fits, "the shapes do not broadcast")
                stride *= dims.minimum(dims.maximum(size - 1, 0), 1)
            strides.append(0 if size == 1 and wanted != 1 else stride)
        return view.with_axes(shape, strides)

    def element(self, value: Value, shape: Sequence[Dim]) -> Scalar:
        """The value, broadcast to a shape, at the index of a map."""
        if value.const is not None and compact(value.const).size == 1:
            if any(size != 1 for size in value.shape):
                self.broadcast(self[value], shape)
            return Number(compact(value.const).item(), value.dtype)
        return Element(self.broadcast(self[value], shape))

    def fused_elements(self, node: Node[Op], shape: Shape) -> list[Scalar]:
        """Like `element` for each operand of an elementwise node, but with their formulas where those fit."""
        elements, op_count, leaf_count = [], 1, len(node.operands)
        for value in node.operands:
            formula, comment = self._formulas.get(value, (None, ""))
            if formula and formula.shape == shape and self.can_fuse(formula.body, node.op, node.result.dtype):
                kinds = [isinstance(inner, Apply) for inner in scalars.walk(formula.body)]
                grown = op_count + kinds.count(True), leaf_count + kinds.count(False) - 1
                if grown[0] <= _MAX_FUSED_OPS and grown[1] <= _MAX_FUSED_LEAVES:
                    op_count, leaf_count = grown
                    del self._formulas[value]
                    self.comment = _joined(comment, self.comment)
                    elements.append(formula.body)
                    continue
            elements.append(self.element(value, shape))
        return elements

    def store(self, formula: Formula, hint: str) -> View:
        """Computes a formula into a new buffer, whose axes lie as those of its first full operand do."""
        full = (view for view in scalars.views_in(formula.body) if 0 not in view.strides)
        order = next((view.storage_order() for view in full), tuple(range(len(formula.shape))))
        out = self.alloc(formula.body.dtype, [formula.shape[axis] for axis in order], hint)
        self.assign(out, scalars.transposed(formula.body, formula.shape, order))
        return out.transposed(inverse(order))

    def assign(self, out: View, body: Scalar) -> None:
        self.add(Map(Element(out), body))

    def copy_of(self, view: View, hint: str = "") -> View:
        copy = self.alloc(view.dtype, view.shape, hint or view.buffer.name)
        self.assign(copy, Element(view))
        return copy

    def laid_out(self, view: View, layout: Layout) -> View:
        """The view, or a copy if it has gaps that the layout forbids."""
        if has_layout(view, layout):
            return view
        if view not in self._known:
            self._known[view] = self.copy_of(view)
        copy: View = self._known[view]
        return copy

    def reshaped(self, view: View, shape: Sequence[Dim]) -> View:
        """For a shape with as many elements."""
        result = view.reshaped(shape) or self.laid_out(view, "contiguous").reshaped(shape)
        assert result
        return result

    def call(self, kernel: KernelSpec, *inputs: View, out: View | Sequence[View], **parameters: Parameter) -> None:
        """Call a kernel, on copies of those inputs that lack its layout. Parameters that are None are left out."""
        assert kernel.signature
        operands = kernel.signature.inputs
        required = [operand for operand in operands if not operand.optional]
        given = tuple(self.laid_out(view, operand.layout) for view, operand in zip(inputs, required, strict=True))
        parameters = {name: value for name, value in parameters.items() if value is not None}
        for operand in operands:
            if operand.name in parameters:
                parameters[operand.name] = self.laid_out(parameters[operand.name], operand.layout)
        self.add(Call(kernel, given, (out,) if isinstance(out, View) else tuple(out), parameters))


def broadcast_shape(*shapes: Shape) -> Shape:
    """What the shapes broadcast to if they do, which `StridedBuilder.broadcast` then checks."""
    rank = max(map(len, shapes))
    padded = [(1,) * (rank - len(shape)) + shape for shape in shapes]
    return tuple(dims.broadcast(*sizes) for sizes in zip(*padded, strict=True))


def _joined(first: str, last: str) -> str:
    """The comment of two fused nodes."""
    earliest = first.rpartition(": ")[0].partition(" .. ")[0]
    latest, separator, types = last.rpartition(": ")
    if not earliest or not separator or latest.startswith(earliest):
        return last
    return f"{earliest} .. {latest.rpartition(' .. ')[2]}: {types}"
