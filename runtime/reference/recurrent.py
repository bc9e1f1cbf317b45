"""Recurrent layers. All steps' inputs are projected in one product; the steps then cost little but call overhead."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from irc.ir import ops
from irc.runtime.reference.common import Array, widen
from irc.runtime.reference.linear import matmul
from irc.runtime.registry import kernel

GateFunctions: TypeAlias = Sequence[tuple[str, float, float]]
Gate: TypeAlias = Callable[[Array], Array]

ONE_HALF = np.array(0.5, np.float32)  # NumPy would convert a Python float at every step
GATE_FORMULAS: dict[str, Callable[[Array, float, float], Array]] = {
    "sigmoid": lambda x, alpha, beta: np.tanh(x * ONE_HALF) * ONE_HALF + ONE_HALF,
    "tanh": lambda x, alpha, beta: np.tanh(x),
    "relu": lambda x, alpha, beta: np.maximum(x, 0),
    "affine": lambda x, alpha, beta: x * alpha + beta,
    "leaky_relu": lambda x, alpha, beta: np.where(x < 0, x * alpha, x),
    "thresholded_relu": lambda x, alpha, beta: np.where(x > alpha, x, 0),
    "scaled_tanh": lambda x, alpha, beta: np.tanh(x * beta) * alpha,
    "hard_sigmoid": lambda x, alpha, beta: (x * alpha + beta).clip(0, 1),
    "elu": lambda x, alpha, beta: np.expm1(np.minimum(x, 0)) * alpha + np.maximum(x, 0),
    "softsign": lambda x, alpha, beta: x / (np.abs(x) + 1),
    "softplus": lambda x, alpha, beta: np.logaddexp(x, 0),
}


def gate_function(function: tuple[str, float, float], bound: float = math.inf) -> Gate:
    name, alpha, beta = function
    formula = GATE_FORMULAS[name]
    if bound == math.inf:
        return np.tanh if name == "tanh" else lambda x: formula(x, alpha, beta)
    return lambda x: formula(x.clip(-bound, bound), alpha, beta)


def run_layer(
    advance: Callable[..., Sequence[Array]], x: Array, weights: Array, bias: Array, initial: Sequence[Array],
    lengths: Array | None, reverse: bool,
) -> tuple[Array, ...]:  # fmt: skip
    """Drive `advance(sums, outputs, *states)`, which fills `outputs` step by step and returns the last states."""
    sums = matmul(widen(x), widen(weights))
    sums += bias
    states: Sequence[Array] = [np.array(state, sums.dtype) for state in initial]
    if any(state.shape[0] != x.shape[1] for state in states):
        raise ValueError(f"the states must have {x.shape[1]} rows, as the input has")
    outputs = np.zeros((len(x), *states[0].shape), sums.dtype)
    order = slice(None, None, -1 if reverse else 1)
    if lengths is None:
        states = advance(sums[order], outputs[order], *states)
    else:
        ends = sorted({0, *lengths.tolist()})
        if ends[0] < 0 or ends[-1] > len(x):
            raise ValueError(f"lengths must be from 0 to {len(x)}, got {lengths.tolist()}")
        # Between one row's end and the next, the same rows are live, and need no masks.
        for start, stop in list(itertools.pairwise(ends))[order]:
            live = lengths >= stop
            part = outputs[start:stop, live]
            latest = advance(sums[start:stop, live][order], part[order], *(state[live] for state in states))
            outputs[start:stop, live] = part
            for state, rows in zip(states, latest, strict=True):
                state[live] = rows
        for state in states:
            state[lengths == 0] = 0
    return outputs.astype(x.dtype, copy=False), *(state.astype(x.dtype) for state in states)


@kernel(ops.Rnn)
def rnn(
    x: Array, weights: Array, recurrence: Array, bias: Array, h: Array, lengths: Array | None = None, *,
    reverse: bool, clip: float, functions: GateFunctions,
) -> tuple[Array, ...]:  # fmt: skip
    squash, matrix = gate_function(functions[0], clip), widen(recurrence)

    def advance(sums: Array, outputs: Array, h: Array) -> list[Array]:
        for given, output in zip(sums, outputs, strict=True):
            output[...] = h = squash(h.dot(matrix) + given)
        return [h]

    return run_layer(advance, x, weights, bias, [h], lengths, reverse)


@kernel(ops.Gru)
def gru(
    x: Array, weights: Array, recurrence: Array, bias: Array, h: Array, lengths: Array | None = None, *,
    reverse: bool, clip: float, functions: GateFunctions, linear_before_reset: bool,
) -> tuple[Array, ...]:  # fmt: skip
    gate, squash = (gate_function(function, clip) for function in functions)
    matrix, (outer, inner), hidden = widen(recurrence), widen(bias), len(recurrence)
    split = 2 * hidden
    gate_matrix, candidate_matrix, candidate_bias = matrix[:, :split], matrix[:, split:], inner[split:]
    merged = outer + inner
    if linear_before_reset:
        merged[split:] = outer[split:]

    def advance(sums: Array, outputs: Array, h: Array) -> list[Array]:
        for for_gates, for_candidate, output in zip(sums[..., :split], sums[..., split:], outputs, strict=True):
            if linear_before_reset:
                recurrent = h.dot(matrix)
                opened = gate(recurrent[:, :split] + for_gates)
                recalled = (recurrent[:, split:] + candidate_bias) * opened[:, hidden:]
            else:
                opened = gate(h @ gate_matrix + for_gates)
                recalled = (opened[:, hidden:] * h) @ candidate_matrix
            candidate = squash(recalled + for_candidate)
            h = np.add((h - candidate) * opened[:, :hidden], candidate, output)
        return [h]

    return run_layer(advance, x, weights, merged, [h], lengths, reverse)


def plain_lstm_steps(matrix: Array, sums: Array, outputs: Array, h: Array, c: Array) -> list[Array]:
    """The usual cell, without allocations. One `tanh` serves all gates, as `sigmoid(x) = (1 + tanh(x / 2)) / 2`."""
    hidden = len(matrix)
    gates, scratch = np.empty((len(h), 4 * hidden), h.dtype), np.empty_like(c)
    i, o, f, n = (gates[:, index * hidden : (index + 1) * hidden] for index in range(4))
    factor = np.ones_like(gates)
    factor[:, : 3 * hidden] = 0.5
    offset = 1 - factor
    # Scaling the weights saves a call per step, which pays only over many steps.
    prescaled = len(sums) * 2048 > matrix.size + sums.size
    if prescaled:
        matrix, sums = matrix * factor[:1], sums * factor
    add, multiply, tanh = np.add, np.multiply, np.tanh
    for given, output in zip(sums, outputs, strict=True):
        add(h.dot(matrix, gates), given, gates)
        if not prescaled:
            multiply(gates, factor, gates)
        add(multiply(tanh(gates, gates), factor, gates), offset, gates)
        add(multiply(c, f, c), multiply(i, n, scratch), c)
        h = multiply(tanh(c, scratch), o, output)
    return [h, c]


@kernel(ops.Lstm)
def lstm(
    x: Array, weights: Array, recurrence: Array, bias: Array, h: Array, c: Array, lengths: Array | None = None,
    peepholes: Array | None = None, *, reverse: bool, clip: float, functions: GateFunctions, cell_clip: float,
) -> tuple[Array, ...]:  # fmt: skip
    matrix, hidden = widen(recurrence), len(recurrence)
    usual = [name for name, _, _ in functions] == ["sigmoid", "tanh", "tanh"] and clip == cell_clip == math.inf
    gate, squash, emit = map(gate_function, functions, (clip, clip, math.inf))

    def advance(sums: Array, outputs: Array, h: Array, c: Array) -> list[Array]:
        if usual and peepholes is None and len(h):
            return plain_lstm_steps(matrix, sums, outputs, h, c)
        for given, output in zip(sums, outputs, strict=True):
            i, o, f, n = (h.dot(matrix) + given).reshape(len(h), 4, hidden).swapaxes(0, 1)
            if peepholes is not None:
                i, f = i + peepholes[0] * c, f + peepholes[2] * c
            c = gate(f) * c + gate(i) * squash(n)
            if cell_clip < math.inf:
                c = c.clip(-cell_clip, cell_clip)
            h = np.multiply(gate(o if peepholes is None else o + peepholes[1] * c), emit(c), output)
        return [h, c]

    return run_layer(advance, x, weights, bias, [h, c], lengths, reverse)
