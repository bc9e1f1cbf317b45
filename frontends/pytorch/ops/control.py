"""Branches and loops. A subgraph arrives as a function from its arguments to its results."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

from irc.frontends.pytorch.builder import FormulaBuilder
from irc.frontends.pytorch.lowering import LOWERINGS, Scalar, as_value
from irc.frontends.pytorch.ops.common import iterate
from irc.ir import DType, Value, ops
from irc.ir.sizes import sizes_of

Subgraph: TypeAlias = Callable[..., list[Value]]
Operands: TypeAlias = Sequence[Scalar]


def _truth(b: FormulaBuilder, x: Scalar) -> Value:
    return b.reshape(as_value(b, x, DType.BOOL), [])


@LOWERINGS.register("higher_order::cond")
def cond(b: FormulaBuilder, test: Scalar, then: Subgraph, otherwise: Subgraph, operands: Operands, /) -> list[Value]:
    if not isinstance(test, Value):
        return (then if test else otherwise)(*operands)
    return b.if_(_truth(b, test), lambda: then(*operands), lambda: otherwise(*operands))


@LOWERINGS.register("higher_order::while_loop")
def while_loop(b: FormulaBuilder, test: Subgraph, body: Subgraph, first: Operands, fixed: Operands, /) -> list[Value]:
    start = [x if isinstance(x, Value) else b.const(x) for x in first]
    return b.while_(start, lambda *state: _truth(b, test(*state, *fixed)[0]), lambda *state: body(*state, *fixed))


@LOWERINGS.register("higher_order::scan")
def scan(
    b: FormulaBuilder, body: Subgraph, first: Sequence[Value], scanned: Sequence[Value], fixed: Operands, /
) -> list[Value]:
    """The first step runs ahead of the loop, since its results tell the shapes of what is stacked."""
    count, length = len(first), b.size(scanned[0], 0)

    def run(index: int | Value, carried: Sequence[Value]) -> list[Value]:
        return body(*carried, *(b.gather(x, index) for x in scanned), *fixed)

    def step(earlier: Value, *state: Value) -> list[Value]:
        index = b.add(earlier, 1)
        results, place = run(index, state[:count]), b.reshape(index, [1])
        rows = zip(state[count:], results[count:], strict=True)
        return [*results[:count], *(b.emit(ops.ScatterND(), stack, place, row) for stack, row in rows)]

    results = run(0, first)
    stacks = [b.expand(row, [length, *sizes_of(b, row)]) for row in results[count:]]
    return iterate(b, b.sub(length, 1), [*results[:count], *stacks], step)


@LOWERINGS.register("higher_order::map_impl")
def map_(b: FormulaBuilder, body: Subgraph, mapped: Sequence[Value], fixed: Operands, /) -> list[Value]:
    return scan(b, body, [], mapped, fixed)
