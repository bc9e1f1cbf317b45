"""The fused recurrent layers. They keep their state in variable tensors among their inputs."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import TypeAlias

import attrs

from irc.frontends.lowering import Unsupported
from irc.frontends.tflite.lowering import SourceNode, with_gaps
from irc.frontends.tflite.model import Quantization
from irc.frontends.tflite.operators.common import activate, activation_of, real_bias
from irc.frontends.tflite.operators.indexing import matrix_diag
from irc.frontends.tflite.quantization import from_real, move_quantized, to_real, transpose_weights
from irc.frontends.tflite.tensors import dtype_of
from irc.ir import Builder, InferenceError, Value, checks, ops
from irc.ir.compositions import flipped, stack
from irc.ir.ops.recurrent import SIGMOID, TANH, GateFunction
from irc.ir.sizes import as_size, size_of, sizes_of

Cell: TypeAlias = Callable[..., list[Value]]
"""From one step's input and the states, the next states, the output first."""

_FUNCTIONS: dict[str, GateFunction] = {"TANH": TANH, "RELU": ("relu", 0.0, 0.0), "NONE": ("affine", 1.0, 0.0)}
_NORM_EPSILON = 1e-8  # LiteRT's, in an LSTM's layer norms
_LSTM_WEIGHTS = 17


@attrs.frozen
class _Inputs:
    """An operator's inputs by position, as real numbers. Old files give an empty tensor for an absent one."""

    b: Builder
    node: SourceNode
    values: Sequence[Value | None]

    def optional(self, position: int) -> Value | None:
        value = self.values[position] if position < len(self.values) else None
        if value is None or 0 in value.shape or (tensor := self.node.operator.inputs[position]) is None:
            return None
        return to_real(self.b, value, tensor)

    def __getitem__(self, position: int) -> Value:
        if (value := self.optional(position)) is None:
            raise InferenceError(f"needs its input {position}")
        checks.common_dtype(value, kinds=checks.FLOAT)
        return value

    def matrix(self, position: int) -> Value:
        """Weights as `[inputs, units]`. A vector is a diagonal."""
        b, weights = self.b, self[position]
        if weights.rank == 1:
            return matrix_diag(b, self.node, weights)
        return transpose_weights(b, weights, (1, 0))

    def state(self, position: int, steps: Value) -> Value:
        """A state with one row for each of the batch."""
        checks.require(position < len(self.values), "keeps its state in outputs, a form that LiteRT no longer runs")
        state = self[position]
        return state if state.rank == 2 else self.b.reshape(state, [self.b.size(steps, 1), -1])


def _time_major(b: Builder, node: SourceNode, x: Value) -> Value:
    """To or from `[steps, batch, features]`."""
    checks.check_rank(x, 3, "the input")
    return x if node["time_major"] else move_quantized(b, x, lambda steps: b.transpose(steps, [1, 0, 2]))


def _scan(b: Builder, cell: Cell, x: Value, states: list[Value], reverse: bool) -> list[Value]:
    """Every step's output, then the last states."""
    if x.shape[0] == 1:
        states = cell(b.squeeze(x, [0]), *states)
        return [b.unsqueeze(states[0], [0]), *states]
    x, count = flipped(b, x, 0) if reverse else x, size_of(b, x, 0)

    def step(index: Value, outputs: Value, *states: Value) -> list[Value]:
        following = cell(b.emit(ops.Gather(), x, index), *states)
        return [b.add(index, 1), b.emit(ops.SequenceInsert(), outputs, following[0]), *following]

    first = [as_size(b, 0), b.emit(ops.SequenceEmpty(x.dtype)), *states]
    _, outputs, *states = b.while_(first, lambda index, *_: b.emit(ops.Less(), index, count), step)
    stacked = b.reshape(b.emit(ops.SequenceConcat(0, stack=True), outputs), [count, *sizes_of(b, states[0])])
    return [flipped(b, stacked, 0) if reverse else stacked, *states]


def _both_ways(b: Builder, node: SourceNode, forward: Value, backward: Value) -> list[Value]:
    outputs = [_time_major(b, node, y) for y in (forward, backward)]
    return [b.concat(outputs, 2)] if node["merge_outputs"] else outputs


def _backward_input(inputs: _Inputs, auxiliary: int) -> Value:
    """An auxiliary input with no weights of its own is the backward layer's input."""
    if any(map(inputs.optional, range(auxiliary + 1, len(inputs.values)))):
        raise Unsupported("weights for an auxiliary input")
    return _time_major(inputs.b, inputs.node, inputs.optional(auxiliary) or inputs[0])


def _run_rnn(inputs: _Inputs, x: Value, first: int, reverse: bool = False) -> Value:
    """The inputs from `first` on are the weights, the recurrence, the bias and the state."""
    b, activation = inputs.b, activation_of(inputs.node)
    weights, recurrence, bias = inputs.matrix(first), inputs.matrix(first + 1), inputs[first + 2]
    h = inputs.state(first + 3, x)

    def cell(row: Value, h: Value) -> list[Value]:
        total = b.add(b.emit(ops.Dense(), row, weights, bias), b.emit(ops.Dense(), h, recurrence))
        return [activate(b, activation, total)]

    if activation in _FUNCTIONS:
        y, h = b.emit_all(
            ops.Rnn(reverse=reverse, functions=(_FUNCTIONS[activation],)), x, weights, recurrence, bias, h
        )
    else:
        y, h = _scan(b, cell, x, [h], reverse)
    inputs.node.updates[first + 3] = h
    return y


@with_gaps("RNN")
def rnn(b: Builder, node: SourceNode, *values: Value | None) -> Value:
    inputs = _Inputs(b, node, values)
    return b.squeeze(_run_rnn(inputs, b.unsqueeze(inputs[0], [0]), 1), [0])


@with_gaps("UNIDIRECTIONAL_SEQUENCE_RNN")
def sequence_rnn(b: Builder, node: SourceNode, *values: Value | None) -> Value:
    inputs = _Inputs(b, node, values)
    return _time_major(b, node, _run_rnn(inputs, _time_major(b, node, inputs[0]), 1))


@with_gaps("BIDIRECTIONAL_SEQUENCE_RNN")
def bidirectional_rnn(b: Builder, node: SourceNode, *values: Value | None) -> list[Value]:
    inputs = _Inputs(b, node, values)
    if inputs.optional(9) and not node["time_major"]:
        raise Unsupported("an auxiliary input that is not time-major")
    forward = _run_rnn(inputs, _time_major(b, node, inputs[0]), 1)
    return _both_ways(b, node, forward, _run_rnn(inputs, _backward_input(inputs, 9), 5, reverse=True))


@attrs.frozen
class _Gate:
    weights: Value
    recurrence: Value
    bias: Value
    peephole: Value | None
    norm: Value | None

    def total(self, b: Builder, x: Value, h: Value, c: Value) -> Value:
        """The sum that goes into the gate's function. The bias comes after the layer norm."""
        total = b.add(b.emit(ops.Dense(), x, self.weights), b.emit(ops.Dense(), h, self.recurrence))
        if self.peephole:
            total = b.add(total, b.mul(c, self.peephole))
        if self.norm:
            total = b.emit(ops.LayerNorm(axes=(1,), epsilon=_NORM_EPSILON), total, self.norm)
        return b.add(total, self.bias)

    def complement(self, b: Builder) -> _Gate:
        """The gate that gives one less this one, since `1 - sigmoid(a)` is `sigmoid(-a)`."""
        parts = (self.weights, self.recurrence, self.bias)
        peephole = self.peephole and b.emit(ops.Neg(), self.peephole)
        weights, recurrence, bias = (b.emit(ops.Neg(), part) for part in parts)
        return _Gate(weights, recurrence, bias, peephole, self.norm)


def _gates(inputs: _Inputs, first: int, norms: int | None) -> list[_Gate]:
    """In the IR's order: input, output, forget, cell. The file's order is input, forget, cell, output."""

    def gate(index: int, peephole: int | None) -> _Gate:
        return _Gate(
            inputs.matrix(first + index),
            inputs.matrix(first + 4 + index),
            inputs[first + 11 + index],
            None if peephole is None else inputs.optional(first + 8 + peephole),
            None if norms is None else inputs.optional(norms + index),
        )

    forget = gate(1, 1)
    return [gate(0, 0) if inputs.optional(first) else forget.complement(inputs.b), gate(3, 2), forget, gate(2, None)]


def _cell_limit(node: SourceNode, position: int) -> float:
    """An integer cell state also saturates where its quantised range ends."""
    limit: float = node["cell_clip"] if node["cell_clip"] > 0 else math.inf
    state = node.operator.inputs[position]
    if state and isinstance(state.quantization, Quantization):
        return min(limit, dtype_of(state).limits[1] * float(state.quantization.scale[0]))
    return limit


def _run_lstm(inputs: _Inputs, x: Value, first: int, state: int, norms: int | None, reverse: bool = False) -> Value:
    """The weights start at the position `first`, the output and cell states at `state`, and the norms at `norms`."""
    b, node, activation = inputs.b, inputs.node, activation_of(inputs.node)
    if activation == "NONE":
        raise Unsupported("an LSTM with no activation, for which LiteRT reads stale memory")
    gates, h, c = _gates(inputs, first, norms), inputs.state(state, x), inputs.state(state + 1, x)
    projection = [inputs.matrix(first + 15)] if inputs.optional(first + 15) else []
    projection += [inputs[first + 16]] if projection and inputs.optional(first + 16) else []
    limit = _cell_limit(node, state + 1)

    def cell(row: Value, h: Value, c: Value) -> list[Value]:
        entry, exit_, forget, candidate = gates
        kept, added = (b.emit(ops.Sigmoid(), gate.total(b, row, h, c)) for gate in (forget, entry))
        c = b.add(b.mul(kept, c), b.mul(added, activate(b, activation, candidate.total(b, row, h, c))))
        c = c if limit == math.inf else b.emit(ops.Clip(-limit, limit), c)
        h = b.mul(b.emit(ops.Sigmoid(), exit_.total(b, row, h, c)), activate(b, activation, c))
        if projection:
            h = b.emit(ops.Dense(), h, *projection)
            h = b.emit(ops.Clip(-node["proj_clip"], node["proj_clip"]), h) if node["proj_clip"] > 0 else h
        return [h, c]

    peepholes = [gate.peephole for gate in gates if gate.peephole]
    if projection or any(gate.norm for gate in gates) or activation not in _FUNCTIONS:
        y, h, c = _scan(b, cell, x, [h, c], reverse)
    else:
        op = ops.Lstm(
            reverse=reverse, functions=(SIGMOID, _FUNCTIONS[activation], _FUNCTIONS[activation]), cell_clip=limit
        )
        weights = b.concat([gate.weights for gate in gates], 1)
        recurrence = b.concat([gate.recurrence for gate in gates], 1)
        rest = [b.expand(size_of(b, x, 0), [b.size(x, 1)]), stack(b, peepholes, 0)] if peepholes else []
        y, h, c = b.emit_all(op, x, weights, recurrence, b.concat([gate.bias for gate in gates], 0), h, c, *rest)
    node.updates.update({state: h, state + 1: c})
    return y


@with_gaps("LSTM")
def lstm(b: Builder, node: SourceNode, *values: Value | None) -> Value:
    if node["kernel_type"]:
        raise Unsupported("the basic kernel")
    inputs = _Inputs(b, node, values)
    if inputs[0].rank == 3:
        return _run_lstm(inputs, inputs[0], 1, 18, 20)
    return b.squeeze(_run_lstm(inputs, b.unsqueeze(inputs[0], [0]), 1, 18, 20), [0])


@with_gaps("UNIDIRECTIONAL_SEQUENCE_LSTM")
def sequence_lstm(b: Builder, node: SourceNode, *values: Value | None) -> Value:
    inputs = _Inputs(b, node, values)
    return _time_major(b, node, _run_lstm(inputs, _time_major(b, node, inputs[0]), 1, 18, 20))


@with_gaps("BIDIRECTIONAL_SEQUENCE_LSTM")
def bidirectional_lstm(b: Builder, node: SourceNode, *values: Value | None) -> list[Value]:
    inputs = _Inputs(b, node, values)
    forward = _run_lstm(inputs, _time_major(b, node, inputs[0]), 1, 35, None)
    backward = _run_lstm(inputs, _backward_input(inputs, 39), 1 + _LSTM_WEIGHTS, 37, None, reverse=True)
    return _both_ways(b, node, forward, backward)


@with_gaps("SVDF")
def svdf(b: Builder, node: SourceNode, *values: Value | None) -> Value:
    """Each filter projects the input, and weighs its latest projections. A unit sums `rank` filters."""
    inputs = _Inputs(b, node, values)
    x, time_weights = inputs[0], inputs[2]
    checks.check_rank(x, 2, "the input")
    checks.check_rank(time_weights, 2, "the time weights")
    checks.require(node["rank"] > 0, "its rank must be positive")
    batch = b.size(x, 0)
    earlier = b.slice(b.reshape(inputs[4], [batch, *sizes_of(b, time_weights)]), 2, 1)
    latest = b.emit(ops.Dense(), x, inputs.matrix(1))
    if state := node.operator.inputs[4]:  # an integer state rounds and saturates before it is read
        latest = to_real(b, from_real(b, latest, state), state)
    memory = b.concat([earlier, b.unsqueeze(latest, [2])], 2)
    node.updates[4] = memory
    filtered = b.emit(ops.ReduceSum((2,)), b.mul(memory, time_weights))
    y = b.emit(ops.ReduceSum((2,)), b.reshape(filtered, [batch, -1, node["rank"]]))
    bias = real_bias(b, node, values[3] if inputs.optional(3) else None, factors=(2, 4))
    return activate(b, activation_of(node), functools.reduce(b.add, bias, y))
