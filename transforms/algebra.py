"""Float arithmetic as polynomials, so that one rule matches a formula however an exporter ordered it."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import TypeAlias

import attrs
import numpy as np

from irc.ir import DType, Node, Op, Value, ops
from irc.transforms.match import is_private, uniform_value

Factor: TypeAlias = tuple[Value, int]
"""A value and its power, 1 or -1. Factors never cancel, since `x / x` is not always 1."""
Term: TypeAlias = tuple[Factor, ...]
Polynomial: TypeAlias = dict[Term, float]

ARITHMETIC = (ops.Add, ops.Sub, ops.Mul, ops.Div, ops.Neg, ops.Reciprocal, ops.Pow)
# The formulas that we look for are small, and these limits keep the work per node constant.
_MAX_DEPTH, _MAX_TERMS, _MAX_DEGREE = 6, 6, 4
# A coefficient may be the product of several rounded constants. In 16 bits that many roundings would confuse different
# formulas, so the tolerance has a cap.
_ROUNDINGS, _MAX_TOLERANCE = 32, 2e-3


def term(*factors: Value | Factor) -> Term:
    """The product of values, in canonical order."""
    pairs = ((factor, 1) if isinstance(factor, Value) else factor for factor in factors)
    return tuple(sorted(pairs, key=lambda pair: (id(pair[0]), pair[1])))


def variables(polynomial: Polynomial) -> set[Value]:
    return {value for factors in polynomial for value, _ in factors}


def is_close(a: float, b: float, dtype: DType) -> bool:
    """Whether two coefficients differ by no more than a constant written to the precision of `dtype` may."""
    return math.isclose(a, b, rel_tol=min(_ROUNDINGS * float(np.finfo(dtype.numpy).eps), _MAX_TOLERANCE))


def ratio(polynomial: Polynomial, form: Polynomial, dtype: DType) -> float | None:
    """The `k` for which `polynomial` is `k * form`; exactly 1 if it is close to that."""
    if polynomial.keys() != form.keys():
        return None
    first, *others = (polynomial[factors] / coefficient for factors, coefficient in form.items())
    if not math.isfinite(first) or not all(is_close(first, other, dtype) for other in others):
        return None
    return 1.0 if is_close(first, 1, dtype) else first


def leaves(node: Node[Op], depth: int = _MAX_DEPTH) -> Iterator[Node[Op]]:
    """The nearest nodes that are no arithmetic, among those that an arithmetic node reads at any remove."""
    for operand in node.operands:
        if source := operand.node:
            if not isinstance(source.op, ARITHMETIC):
                yield source
            elif depth > 1:
                yield from leaves(source, depth - 1)


@attrs.define
class Expansion:
    """Multiplies out the arithmetic behind a value.

    A value stays a factor unless `opens` accepts it. A constant of equal elements becomes a coefficient and loses its
    shape, so a rule must compare the shape of what it builds with that of what it replaces.
    """

    opens: Callable[[Value], bool] = is_private
    opened: set[Node[Op]] = attrs.Factory(set)

    def of_value(self, value: Value, depth: int = _MAX_DEPTH) -> Polynomial:
        if (number := uniform_value(value)) is not None:
            return {(): number}
        if depth and value.node and isinstance(value.node.op, ARITHMETIC) and self.opens(value):
            return self.of_node(value.node, depth)
        return {term(value): 1.0}

    def of_node(self, node: Node[Op], depth: int = _MAX_DEPTH) -> Polynomial:
        result = _apply(node, [self.of_value(operand, depth - 1) for operand in node.operands])
        if result is None or len(result) > _MAX_TERMS or max(map(len, result)) > _MAX_DEGREE:
            return {term(node.result): 1.0}
        self.opened.add(node)
        return result


def _apply(node: Node[Op], operands: list[Polynomial]) -> Polynomial | None:
    first, last = operands[0], operands[-1]
    match node.op:
        case ops.Add():
            return _sum(first, last)
        case ops.Sub():
            return _sum(first, _product(last, {(): -1}))
        case ops.Neg():
            return _product(first, {(): -1})
        case ops.Mul():
            return _product(first, last)
        case ops.Div() | ops.Reciprocal() if len(last) == 1 and all(last.values()):
            ((factors, coefficient),) = last.items()
            inverse = {term(*((value, -power) for value, power in factors)): 1 / coefficient}
            return _product(first, inverse) if isinstance(node.op, ops.Div) else inverse
        case ops.Pow() if last in ({(): 2}, {(): 3}):
            square = _product(first, first)
            return square if last[()] == 2 else _product(square, first)
    return None


def _sum(a: Polynomial, b: Polynomial) -> Polynomial:
    return a | {factors: a.get(factors, 0) + coefficient for factors, coefficient in b.items()}


def _product(a: Polynomial, b: Polynomial) -> Polynomial:
    result: Polynomial = {}
    for factors, coefficient in a.items():
        result = _sum(result, {term(*factors, *others): coefficient * scale for others, scale in b.items()})
    return result
