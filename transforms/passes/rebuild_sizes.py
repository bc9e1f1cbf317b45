"""Shape arithmetic, computed afresh from what it is known to come to.

Exporters read the shape of whichever tensor is at hand, again for every use. The symbolic contents of the result say
which sizes it holds, so the pass builds each distinct vector once, from the earliest tensor that has those sizes.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

import attrs

from irc.ir import Block, Builder, Dim, DType, Module, Node, Op, TensorType, Value, dims, ops
from irc.ir.origins import lowered_nodes
from irc.transforms.base import Analyses, Pass, define_pass
from irc.transforms.edit import erase_dead

Use = tuple[Node[Op], int]

_TAKE_ANY_INTEGERS = (ops.Reshape, ops.Expand, ops.Tile, ops.Split, ops.Pad, ops.Slice, ops.Resize)
# Contents ignore that int32 wraps, which is safe for sizes but not for large multiples of them.
_MAX_COEFFICIENT = 2**20


@define_pass("rebuild-sizes")
class RebuildSizes(Pass):
    """Recomputes sizes from their symbolic contents, sharing equal ones, if that takes fewer nodes in all."""

    group = "simplify"
    requires = ("pruned",)
    preserves = ("pruned",)
    after = ("fold-constants",)
    before = ("cse",)

    def run(self, module: Module, analyses: Analyses) -> bool:
        arithmetic = {node for node in module.walk() if _computes_sizes(node)}
        if not arithmetic:
            return False
        rebuilder = _Rebuilder(Builder(module), arithmetic, lowered_nodes(module))
        rebuilder.visit(module.body)
        old = [user.operands[index] for user, index in rebuilder.operands]
        new = list(rebuilder.operands.values())
        cheaper = _cost(new) < _cost(old)
        if cheaper:
            for (user, index), value in rebuilder.operands.items():
                user.set_operand(index, value)
        erase_dead(value.node for value in (*old, *rebuilder.created))
        return cheaper


def _computes_sizes(node: Node[Op]) -> bool:
    if isinstance(node.op, ops.Constant) or len(node.results) != 1 or node.result.dtype == DType.BOOL:
        return False
    contents = node.result.contents
    return contents is not None and None not in contents.ravel().tolist()


def _cost(values: Iterable[Value]) -> tuple[int, int]:
    """How many nodes compute these sizes, and how many of them wait for another node's tensor."""
    needed: set[Node[Op]] = set()
    pending, waiting = list(values), 0
    while pending:
        node = pending.pop().node
        if node and node not in needed and not isinstance(node.op, ops.Constant):
            needed.add(node)
            if isinstance(node.op, ops.Shape):
                waiting += node.operands[0].node is not None
            else:
                pending += [operand for operand in node.operands if operand.can_have_contents]
    return len(needed), waiting


class _OutOfReachError(Exception):
    """No tensor in sight has the size, and no op computes it."""


@attrs.define
class _Rebuilder:
    b: Builder
    arithmetic: set[Node[Op]]
    lowered: set[Node[Op]]
    """These go where a source op is written back, so nothing else may come to depend on them."""
    operands: dict[Use, Value] = attrs.Factory(dict)
    """For each use of a size outside the arithmetic, the value to read instead."""
    created: list[Value] = attrs.Factory(list)
    holders: dict[Dim, tuple[Value, int]] = attrs.Factory(dict)
    """The first visible tensor with each size. None of them gains a first `shape` reader that would block a fusion."""
    built: dict[Hashable, Value] = attrs.Factory(dict)

    def visit(self, block: Block) -> None:
        outer = len(self.holders), len(self.built)
        for argument in block.arguments:
            self.offer(argument)
        for node in block:
            for region in node.regions:
                self.visit(region)
            if isinstance(node.op, ops.Shape) and node.operands[0].node not in self.lowered:
                self.offer(node.operands[0])
            if node in self.arithmetic:
                with self.b.before(node), self.b.from_source(*node.sources):
                    for use in [use for use in node.result.uses if use[0] not in self.arithmetic]:
                        self.operands[use] = self.operand_for(use)
        tables: tuple[dict[Any, Any], ...] = self.holders, self.built
        for table, length in zip(tables, outer, strict=True):  # what a region computes is not visible after it
            while len(table) > length:
                table.popitem()

    def offer(self, tensor: Value) -> None:
        for axis, size in enumerate(tensor.shape if isinstance(tensor.type, TensorType) else ()):
            if not isinstance(size, int):
                self.holders.setdefault(size, (tensor, axis))

    def operand_for(self, use: Use) -> Value:
        (user, index), b = use, self.b
        old = user.operands[index]
        assert old.contents is not None and old.static_shape is not None  # it is part of the arithmetic
        sizes, shape = tuple(old.contents.flat), old.static_shape
        try:
            value = self.element(sizes[0], 0) if not shape else self.vector(sizes)
        except _OutOfReachError:
            return old
        if len(shape) > 1:
            value = self.once((value, shape), functools.partial(b.reshape, value, shape))
        if isinstance(user.op, _TAKE_ANY_INTEGERS) and (index == 1 or (index == 2 and isinstance(user.op, ops.Slice))):
            return value
        return self.once((value, old.dtype), functools.partial(b.cast, value, old.dtype))

    def once(self, key: Hashable, build: Callable[[], Value]) -> Value:
        if key not in self.built:
            self.built[key] = build()
            self.created.append(self.built[key])
        return self.built[key]

    def emit(self, op: Op, *operands: Value) -> Value:
        return self.once((op, operands), lambda: self.b.emit(op, *operands))

    def numbers(self, numbers: Any) -> Value:
        return self.once(("numbers", numbers), lambda: self.b.const(numbers, DType.INT64))

    def read(self, tensor: Value, axes: int | tuple[int, ...]) -> Value:
        shape = self.emit(ops.Shape(), tensor)
        return shape if axes == tuple(range(tensor.rank)) else self.emit(ops.Gather(), shape, self.numbers(axes))

    def vector(self, sizes: Sequence[Dim]) -> Value:
        def holder(size: Dim) -> Value | None:
            return self.holders[size][0] if size in self.holders else None

        for tensor in dict.fromkeys(filter(None, map(holder, sizes))):
            if set(sizes) <= set(tensor.shape) and (len(sizes) > 1 or tensor.rank == 1):
                return self.read(tensor, tuple(map(tensor.shape.index, sizes)))
        parts = []
        for static, group in itertools.groupby(sizes, lambda size: isinstance(size, int)):
            run = tuple(group)
            if static:
                parts.append(self.numbers(run))
            elif (whole := holder(run[0])) and whole.shape == run:
                parts.append(self.emit(ops.Shape(), whole))
            else:
                parts += [self.element(size, 1) for size in run]
        return self.emit(ops.Concat(0), *parts) if len(parts) > 1 else parts[0] if parts else self.numbers(())

    def element(self, size: Dim, rank: int) -> Value:
        """One size, as a scalar or as a vector of one element."""
        if isinstance(size, int):
            return self.numbers((size,) if rank else size)
        if size in self.holders:
            tensor, axis = self.holders[size]
            return self.read(tensor, (axis,) if rank else axis)
        if (size, rank) not in self.built and (other := self.built.get((size, 1 - rank))):
            return self.emit(ops.Unsqueeze((0,)) if rank else ops.Squeeze((0,)), other)
        return self.once((size, rank), lambda: self.polynomial(size, rank))

    def polynomial(self, size: dims.Expr, rank: int) -> Value:
        total = None
        for atoms, coefficient in sorted(size.terms, key=lambda term: term[1] < 0):
            if atoms and abs(coefficient) > _MAX_COEFFICIENT:
                raise _OutOfReachError
            factor = coefficient if total is None else abs(coefficient)
            factors = [self.atom(atom, rank) for atom in atoms]
            factors += [self.element(factor, rank)] if factor != 1 or not atoms else []
            term = functools.reduce(functools.partial(self.emit, ops.Mul()), factors)
            total = term if total is None else self.emit(ops.Add() if coefficient > 0 else ops.Sub(), total, term)
        assert total  # a polynomial without terms is an int
        return total

    def atom(self, atom: dims.Atom, rank: int) -> Value:
        size = dims.Expr(atom.text, (((atom,), 1),))
        if size in self.holders:
            return self.element(size, rank)
        # More targets divide toward zero than down, and on naturals the two agree.
        natural = all(dims.at_most(0, argument) for argument in atom.arguments)
        divide = ops.TruncDiv() if natural else ops.FloorDiv()
        functions: dict[str, Op] = {"floordiv": divide, "mod": ops.Mod(), "min": ops.Min(), "max": ops.Max()}
        if not atom.arguments or atom.name not in functions:
            raise _OutOfReachError
        arguments = [self.element(argument, rank) for argument in atom.arguments]
        return functools.reduce(functools.partial(self.emit, functions[atom.name]), arguments)
