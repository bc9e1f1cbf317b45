"""Recognition of activations that exporters write in arithmetic."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from irc.ir import Array, Builder, Node, Op, Value, ops
from irc.transforms.algebra import Expansion, Polynomial, is_close, leaves, ratio, term, variables
from irc.transforms.base import Numerics, define_pass
from irc.transforms.match import broadcasts_into, is_private, uniform_value, with_constant
from irc.transforms.triggered import TriggeredPass

_GATES = (ops.Sigmoid, ops.Erf, ops.Erfc, ops.Tanh, ops.HardSigmoid, ops.Clip)
_KINKS = (ops.Relu, ops.Abs, ops.Clip)
_TANH_SLOPE = math.sqrt(2 / math.pi)


@define_pass("recognize-activations")
class RecognizeActivations(TriggeredPass):
    """Finds GELU, SiLU, hard sigmoid, hard swish, leaky ReLU and PReLU, in any order of their arithmetic."""

    numerics = Numerics.REASSOCIATING
    group = "simplify"
    triggers = (*_GATES, *_KINKS, ops.Max, ops.Where)
    requires = ("pruned",)
    after = ("cse",)


def _private_leaves(node: Node[Op], kinds: tuple[type[Op], ...]) -> list[Node[Op]]:
    if not node.result.dtype.is_float:
        return []
    return [leaf for leaf in leaves(node, 4) if isinstance(leaf.op, kinds) and is_private(leaf.result)]


def _sole_variable(polynomial: Polynomial) -> Value | None:
    found = variables(polynomial)
    return found.pop() if len(found) == 1 else None


def _gated_forms(gate: Node[Op], x: Value) -> Iterator[tuple[Op, Polynomial, Polynomial]]:
    """Each activation that uses this gate, with the gate's argument and the activation's value."""
    line, gated = term(x), term(x, gate.result)
    match gate.op:
        case ops.Sigmoid():
            yield ops.Silu(), {line: 1}, {gated: 1}
        case ops.Erf():
            for sign in (1, -1):  # erfc(-z) is exported as 1 - erf(-z)
                yield ops.Gelu(), {line: sign / math.sqrt(2)}, {line: 0.5, gated: sign / 2}
        case ops.Erfc():
            yield ops.Gelu(), {line: -1 / math.sqrt(2)}, {gated: 0.5}
        case ops.Tanh():
            cubic = {line: _TANH_SLOPE, term(x, x, x): _TANH_SLOPE * 0.044715}
            yield ops.Gelu(approximate=True), cubic, {line: 0.5, gated: 0.5}
        case ops.HardSigmoid(alpha=alpha, beta=0.5) if is_close(alpha, 1 / 6, x.dtype):
            yield ops.HardSwish(), {line: 1}, {gated: 1}
        case ops.Clip(low=0, high=high) if 0 < high < math.inf:
            yield ops.HardSwish(), {line: high / 6, (): high / 2}, {gated: 1 / high}


@RecognizeActivations.rule(ops.Mul, ops.Div, ops.Add, ops.Sub)
def gated_activation(node: Node[Op], b: Builder) -> Value | None:
    """k * x * gate(x) = k * activation(x). A scale that comes later then cancels k."""
    for gate in _private_leaves(node, _GATES):
        argument = Expansion().of_value(gate.operands[0])
        if not (x := _sole_variable(argument)) or x.type != node.result.type:
            continue
        for op, wanted, value in _gated_forms(gate, x):
            if ratio(argument, wanted, x.dtype) == 1 and (k := ratio(Expansion().of_node(node), value, x.dtype)):
                return b.emit(op, x) if k == 1 else b.mul(b.emit(op, x), k)
    return None


@RecognizeActivations.rule(ops.Mul, ops.Div, ops.Clip)
def hard_sigmoid(node: Node[Op], b: Builder) -> Value | None:
    """clip(a * x + c, 0, h) / h = hard_sigmoid(x, a / h, c / h)"""
    clip = node.result.producer(ops.Clip) or node.operands[0].private_producer(ops.Clip)
    if not clip or clip.op.low != 0 or not 0 < (high := clip.op.high) < math.inf:
        return None
    value = Expansion().of_node(node) if clip is not node else {term(node.result): 1.0}
    line = Expansion(lambda x: is_private(x) and x.node is not None and _reads_number(x.node))
    argument = line.of_value(clip.operands[0])
    x = _sole_variable(argument)
    if not x or x.type != node.result.type or argument.keys() != {term(x), ()}:
        return None
    alpha, beta = argument[term(x)] / high, argument[()] / high
    if ratio(value, {term(clip.result): 1 / high}, x.dtype) != 1 or not is_close(beta, 0.5, x.dtype):
        return None
    return b.emit(ops.HardSigmoid(alpha, 0.5), x) if math.isfinite(alpha) else None


def _reads_number(node: Node[Op]) -> bool:
    return any(uniform_value(operand) is not None for operand in node.operands)


def _slopes(value: Value, x: Value) -> tuple[float, float] | None:
    """The slopes below and above zero, if `value` is a function of `x` whose only kink is there."""
    if value is x:
        return 1, 1
    if not value.node or not isinstance(op := value.node.op, _KINKS):
        return None
    known = {ops.Relu(): (0, 1), ops.Abs(): (-1, 1), ops.Clip(-math.inf, 0): (1, 0)}.get(op)
    scale = ratio(Expansion().of_value(value.node.operands[0]), {term(x): 1}, x.dtype)
    if not known or not scale:
        return None
    below, above = known if scale > 0 else known[::-1]
    return below * scale, above * scale


def _leaky(b: Builder, x: Value, slope: Array) -> Value | None:
    if not np.isfinite(slope).all():
        return None
    if slope.size == 1:
        return b.emit(ops.LeakyRelu(slope.item()), x)
    return b.emit(ops.PRelu(), x, slope.astype(x.dtype.numpy))


@RecognizeActivations.rule(ops.Add, ops.Sub)
def two_slopes(node: Node[Op], b: Builder) -> Value | None:
    """relu(x) - a * relu(-x) = relu(x) + a * min(x, 0) = relu(x) + a * (x - abs(x)) / 2 = prelu(x, a)"""
    kinks = _private_leaves(node, _KINKS)
    x = kinks[0].operands[0] if kinks else None
    if x and is_private(x):
        x = _sole_variable(Expansion().of_value(x))
    if not x or is_private(x) or x.type != node.result.type:
        return None
    below = above = np.zeros(())
    for factors, coefficient in Expansion().of_node(node).items():
        constants = [value.const for value, _ in factors if value.const is not None and broadcasts_into(value, x)]
        pieces = [_slopes(value, x) for value, _ in factors if value.const is None]
        if len(pieces) != 1 or not pieces[0] or len(constants) + 1 != len(factors) or len(constants) > 1:
            return None
        if any(power < 0 for _, power in factors):
            return None
        weight = coefficient * (constants[0].astype(np.float64) if constants else 1.0)
        below, above = below + weight * pieces[0][0], above + weight * pieces[0][1]
    return _leaky(b, x, np.asarray(below)) if np.allclose(above, 1, rtol=1e-12, atol=0) else None


def _slope_of(scaled: Value, x: Value) -> Array | None:
    """The constant `a` of a private `x * a`."""
    product = scaled.private_producer(ops.Mul)
    operands = with_constant(product) if product and x.dtype.is_float else None
    return operands[1].const if operands and operands[0] is x and broadcasts_into(operands[1], x) else None


@RecognizeActivations.rule(ops.Max)
def larger_of_two_lines(node: Node[ops.Max], b: Builder) -> Value | None:
    """max(x, a * x) = prelu(x, a), for a from 0 to 1."""
    for x, scaled in (node.operands, node.operands[::-1]):
        if (slope := _slope_of(scaled, x)) is not None and ((slope > 0) & (slope <= 1)).all():
            return _leaky(b, x, slope)
    return None


@RecognizeActivations.rule(ops.Where)
def choice_of_two_lines(node: Node[ops.Where], b: Builder) -> Value | None:
    """where(x > 0, x, a * x) = prelu(x, a)"""
    condition, x, scaled = node.operands
    test = condition.producer(ops.Comparison)
    if not test or isinstance(test.op, ops.Equal | ops.NotEqual):
        return None
    if isinstance(test.op, ops.Less | ops.LessEqual):
        x, scaled = scaled, x
    if test.operands[0] is not x or uniform_value(test.operands[1]) != 0 or x.type != node.result.type:
        return None
    return None if (slope := _slope_of(scaled, x)) is None else _leaky(b, x, slope)
