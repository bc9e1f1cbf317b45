"""The block LSTM and GRU cells, and the fused LSTM layer."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from irc.frontends.slicing import split_evenly
from irc.frontends.tensorflow.lowering import INPUT_RANKS, SourceNode, lowering
from irc.ir import Builder, DType, Value, checks, ops
from irc.ir.compositions import stack
from irc.ir.sizes import size_of

INPUT_RANKS.update(GRUBlockCell={0: 2, 1: 2}, LSTMBlockCell={0: 2, 1: 2, 2: 2})
INPUT_RANKS.update({op: {0: 0, 1: 3, 2: 2, 3: 2} for op in ("BlockLSTM", "BlockLSTMV2")})


class _Step(NamedTuple):
    """The outputs of the LSTM ops, in their order."""

    input_gate: Value
    cell: Value
    forget_gate: Value
    output_gate: Value
    candidate: Value
    squashed_cell: Value
    hidden: Value


class _Cell(NamedTuple):
    """An LSTM's parameters as the IR's `lstm` takes them: gates in the order i, o, f, n, and one bias."""

    weights: Value
    bias: Value
    peepholes: tuple[Value, Value, Value] | None
    clip: float

    @classmethod
    def read(
        cls, b: Builder, node: SourceNode, weights: Value, peep_i: Value, peep_f: Value, peep_o: Value, bias: Value
    ) -> _Cell:
        second = node.op == "BlockLSTMV2"
        order = ["ifno".index(gate) if second else "info".index(gate) for gate in "iofn"]
        checks.check_rank(weights, 2, "the weights")
        checks.check_rank(bias, 1, "the bias")
        columns, biases = split_evenly(b, weights, 1, 4), split_evenly(b, bias, 0, 4)
        biases[order[2]] = b.add(biases[order[2]], node.number("forget_bias", 0.0 if second else 1.0))
        clip = node.number("cell_clip", 0.0 if second else 3.0)
        return cls(
            b.concat([columns[index] for index in order], 1),
            b.concat([biases[index] for index in order], 0),
            (peep_i, peep_o, peep_f) if node.flag("use_peephole", False) else None,
            clip if clip > 0 else math.inf,
        )

    def sums(self, b: Builder, x: Value, hidden: Value) -> Value:
        return b.emit(ops.Dense(), b.concat([x, hidden], x.rank - 1), self.weights, self.bias)

    def step(self, b: Builder, sums: Value, previous: Value) -> _Step:
        """One step from the gates' sums and the previous cell state, or many if those have a leading axis."""
        parts = split_evenly(b, sums, sums.rank - 1, 4)

        def gate(index: int, state: Value) -> Value:
            total = b.add(parts[index], b.mul(state, self.peepholes[index])) if self.peepholes else parts[index]
            return b.emit(ops.Sigmoid(), total)

        input_gate, forget_gate, candidate = gate(0, previous), gate(2, previous), b.emit(ops.Tanh(), parts[3])
        cell = b.add(b.mul(input_gate, candidate), b.mul(forget_gate, previous))
        if self.clip != math.inf:
            cell = b.emit(ops.Clip(-self.clip, self.clip), cell)
        output_gate, squashed = gate(1, cell), b.emit(ops.Tanh(), cell)
        return _Step(input_gate, cell, forget_gate, output_gate, candidate, squashed, b.mul(squashed, output_gate))


def _read_cell(b: Builder, node: SourceNode, parameters: tuple[Value, ...]) -> _Cell:
    checks.require(len(parameters) == 5, "needs weights, three peepholes and a bias")
    return _Cell.read(b, node, *parameters)


@lowering("LSTMBlockCell")
def lstm_cell(b: Builder, node: SourceNode, x: Value, c: Value, h: Value, *parameters: Value) -> _Step:
    cell = _read_cell(b, node, parameters)
    return cell.step(b, cell.sums(b, x, h), c)


@lowering("BlockLSTM", "BlockLSTMV2")
def lstm(b: Builder, node: SourceNode, limit: Value, x: Value, c: Value, h: Value, *parameters: Value) -> list[Value]:
    """Runs the first `limit` steps; the others give zeros.

    The IR's `lstm` gives only the hidden states. The rest follow from them, and are pruned where nothing reads them.
    """
    cell = _read_cell(b, node, parameters)
    checks.check_rank(x, 3, "the input")
    checks.check_rank(h, 2, "the hidden state")
    skipped = b.sub(size_of(b, x, 0), b.cast(limit, DType.INT64))
    x = b.slice(x, 0, 0, limit)
    matrices = b.emit_all(ops.Split(0), cell.weights, b.sizes([b.size(x, 2), b.size(h, 1)]))
    extras = [b.expand(limit, [b.size(x, 1)]), stack(b, cell.peepholes, 0)] if cell.peepholes else []
    hidden, _, _ = b.emit_all(ops.Lstm(cell_clip=cell.clip), x, *matrices, cell.bias, h, c, *extras)

    sums = cell.sums(b, x, b.slice(b.concat([b.unsqueeze(h, [0]), hidden], 0), 0, 0, -1))
    steps = cell.step(b, sums, _previous_cells(b, cell, sums, c))._replace(hidden=hidden)
    return [b.pad(output, [(0, skipped), (0, 0), (0, 0)]) for output in steps]


def _previous_cells(b: Builder, cell: _Cell, sums: Value, first: Value) -> Value:
    """The cell state before each step."""

    def advance(time: Value, state: Value, history: Value) -> list[Value]:
        following = cell.step(b, b.emit(ops.Gather(), sums, time), state).cell
        return [b.add(time, 1), following, b.emit(ops.SequenceInsert(), history, following)]

    count = size_of(b, sums, 0)
    start = [b.const(np.int64(0)), first, b.emit(ops.SequenceOf(), first)]
    _, _, history = b.while_(start, lambda time, *_: b.emit(ops.Less(), time, count), advance)
    states = b.slice(b.emit(ops.SequenceConcat(0, stack=True), history), 0, 0, -1)
    return b.reshape(states, [count, b.size(sums, 1), b.size(first, 1)])


@lowering("GRUBlockCell")
def gru_cell(
    b: Builder, node: SourceNode, x: Value, h: Value, gate_weights: Value, weights: Value, gate_bias: Value, bias: Value
) -> list[Value]:
    gates = b.emit(ops.Sigmoid(), b.emit(ops.Dense(), b.concat([x, h], 1), gate_weights, gate_bias))
    reset, update = split_evenly(b, gates, 1, 2)
    candidate = b.emit(ops.Tanh(), b.emit(ops.Dense(), b.concat([x, b.mul(reset, h)], 1), weights, bias))
    return [reset, update, candidate, b.add(b.mul(update, b.sub(h, candidate)), candidate)]
