"""Recurrent layers as loops over their cells. Short static ones are unrolled, which suits targets without loops."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TypeAlias

from irc.ir import Builder, DType, Node, Op, Value, ops
from irc.ir.compositions import pick
from irc.ir.ops.recurrent import GateFunction
from irc.transforms.decompositions.registry import decomposition

# Unrolling serves targets without loops, but copies the cell's nodes for each step.
MAX_UNROLLED_STEPS = 64

Cell: TypeAlias = Callable[..., list[Value]]
"""From one step's projected input and the states, the next states, `h` first."""


def _clamp(b: Builder, x: Value, bound: float) -> Value:
    return x if bound == math.inf else b.emit(ops.Clip(-bound, bound), x)


def _activate(b: Builder, function: GateFunction, x: Value, bound: float = math.inf) -> Value:
    name, alpha, beta = function
    x = _clamp(b, x, bound)
    match name:
        case "affine":
            return b.add(b.mul(x, alpha), beta)
        case "thresholded_relu":
            return b.where(b.emit(ops.Greater(), x, alpha), x, 0)
        case "scaled_tanh":
            return b.mul(b.emit(ops.Tanh(), b.mul(x, beta)), alpha)
        case "softsign":
            return b.div(x, b.add(b.emit(ops.Abs(), x), 1))
    plain: dict[str, Op] = {
        "sigmoid": ops.Sigmoid(),
        "tanh": ops.Tanh(),
        "relu": ops.Relu(),
        "leaky_relu": ops.LeakyRelu(alpha),
        "hard_sigmoid": ops.HardSigmoid(alpha, beta),
        "elu": ops.Elu(alpha),
        "softplus": ops.Softplus(),
    }
    return b.emit(plain[name], x)


def _rows(b: Builder, x: Value, count: int) -> list[Value]:
    return [pick(b, x, 0, row) for row in range(count)]


def _split(b: Builder, x: Value, sizes: Sequence[int | Value]) -> list[Value]:
    return b.emit_all(ops.Split(x.rank - 1), x, b.sizes(sizes))


def _scan(
    b: Builder, node: Node[ops.Recurrent], bias: Value, initial: Sequence[Value], lengths: Value | None, cell: Cell
) -> list[Value]:
    x, weights, *_ = node.operands
    sums, steps = b.emit(ops.Dense(), x, weights, bias), b.size(x, 0)
    ends = lengths and b.unsqueeze(b.cast(lengths, DType.INT64), [1])

    def advance(given: Value, time: Value, states: Sequence[Value]) -> list[Value]:
        """The step's output, then the next states."""
        following = cell(given, *states)
        if ends is None:
            return [following[0], *following]
        live = b.emit(ops.Less(), time, ends)
        return [b.where(live, following[0], 0), *(b.where(live, *pair) for pair in zip(following, states, strict=True))]

    def iterate(count: Value, outputs: Value, *states: Value) -> list[Value]:
        time = b.sub(b.sub(total, 1), count) if node.op.reverse else count
        output, *following = advance(b.emit(ops.Gather(), sums, time), time, states)
        outputs = b.emit(ops.ScatterND(), outputs, b.reshape(time, [1, 1]), b.unsqueeze(output, [0]))
        return [b.add(count, 1), outputs, *following]

    states = list(initial)
    if isinstance(steps, int) and 0 < steps <= MAX_UNROLLED_STEPS:
        pieces = b.emit_all(ops.Split(0), sums, b.sizes([1] * steps)) if steps > 1 else [sums]
        for step in range(steps)[:: -1 if node.op.reverse else 1]:
            output, *states = advance(b.squeeze(pieces[step], [0]), b.const(step, DType.INT64), states)
            pieces[step] = b.unsqueeze(output, [0])
        outputs = b.concat(pieces, 0)
    else:
        total = steps if isinstance(steps, Value) else b.const(steps, DType.INT64)
        zeros = b.expand(b.const(0, x.dtype), [steps, b.size(x, 1), b.size(states[0], 1)])
        start = [b.const(0, DType.INT64), zeros, *states]
        _, outputs, *states = b.while_(start, lambda count, *_: b.emit(ops.Less(), count, total), iterate)
    if ends is not None:
        states = [b.where(b.emit(ops.Greater(), ends, 0), state, 0) for state in states]
    return [outputs, *states]


@decomposition(ops.Rnn)
def rnn(node: Node[ops.Rnn], b: Builder) -> list[Value]:
    """rnn = a loop of h = f(x @ weights + h @ recurrence + bias)"""
    _, _, recurrence, bias, first, *lengths = node.operands

    def cell(given: Value, h: Value) -> list[Value]:
        return [_activate(b, node.op.functions[0], b.add(given, b.emit(ops.Dense(), h, recurrence)), node.op.clip)]

    return _scan(b, node, bias, [first], next(iter(lengths), None), cell)


@decomposition(ops.Gru)
def gru(node: Node[ops.Gru], b: Builder) -> list[Value]:
    """gru = a loop of h = n + z * (h - n)"""
    op, (_, _, recurrence, bias, first, *lengths) = node.op, node.operands
    hidden = b.size(recurrence, 0)
    widths = [2 * hidden if isinstance(hidden, int) else b.mul(hidden, 2), hidden]
    outer, inner = _rows(b, bias, 2)
    for_gates, for_candidate = zip(_split(b, recurrence, widths), _split(b, inner, widths), strict=True)

    def cell(given: Value, h: Value) -> list[Value]:
        gates, candidate = _split(b, given, widths)
        opened = _activate(b, op.functions[0], b.add(gates, b.emit(ops.Dense(), h, *for_gates)), op.clip)
        z, r = _split(b, opened, [hidden] * 2)
        if op.linear_before_reset:
            recalled = b.mul(r, b.emit(ops.Dense(), h, *for_candidate))
        else:
            recalled = b.emit(ops.Dense(), b.mul(r, h), *for_candidate)
        n = _activate(b, op.functions[1], b.add(candidate, recalled), op.clip)
        return [b.add(n, b.mul(z, b.sub(h, n)))]

    return _scan(b, node, outer, [first], next(iter(lengths), None), cell)


@decomposition(ops.Lstm)
def lstm(node: Node[ops.Lstm], b: Builder) -> list[Value]:
    """lstm = a loop of c = f * c + i * n, h = o * tanh(c)"""
    op, (_, _, recurrence, bias, first_h, first_c, *extras) = node.op, node.operands
    hidden = b.size(recurrence, 0)
    peepholes = _rows(b, extras[1], 3) if len(extras) == 2 else []

    def gate(sums: Sequence[Value], index: int, c: Value) -> Value:
        total = b.add(sums[index], b.mul(peepholes[index], c)) if peepholes else sums[index]
        return _activate(b, op.functions[0], total, op.clip)

    def cell(given: Value, h: Value, c: Value) -> list[Value]:
        sums = _split(b, b.add(given, b.emit(ops.Dense(), h, recurrence)), [hidden] * 4)
        written = b.mul(gate(sums, 0, c), _activate(b, op.functions[1], sums[3], op.clip))
        c = _clamp(b, b.add(b.mul(gate(sums, 2, c), c), written), op.cell_clip)
        return [b.mul(gate(sums, 1, c), _activate(b, op.functions[2], c)), c]

    return _scan(b, node, bias, [first_h, first_c], next(iter(extras), None), cell)
