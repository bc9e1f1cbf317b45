"""LSTM, GRU and RNN, as one IR layer per direction."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import attrs
import numpy as np

from irc.frontends.lowering import Unsupported
from irc.frontends.onnx.lowering import LOWERINGS, SourceNode
from irc.ir import Builder, Value, checks, ops
from irc.ir.checks import require
from irc.ir.compositions import filled, stack
from irc.ir.ops.recurrent import GateFunction, GateName

_DIRECTIONS = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}
# Each function with the defaults of the parameters that it takes.
_FUNCTIONS: dict[str, tuple[GateName, tuple[float, ...]]] = {
    "sigmoid": ("sigmoid", ()),
    "tanh": ("tanh", ()),
    "relu": ("relu", ()),
    "softsign": ("softsign", ()),
    "softplus": ("softplus", ()),
    "leakyrelu": ("leaky_relu", (0.01,)),
    "thresholdedrelu": ("thresholded_relu", (1.0,)),
    "elu": ("elu", (1.0,)),
    "affine": ("affine", (1.0, 0.0)),
    "scaledtanh": ("scaled_tanh", (1.0, 1.0)),
    "hardsigmoid": ("hard_sigmoid", (0.2, 0.5)),
}


def _gate_functions(node: SourceNode, names: Sequence[str]) -> Iterator[GateFunction]:
    """Each function takes its alpha and beta, if it has any, from the front of the node's lists."""
    given = iter(node.get("activation_alpha", ())), iter(node.get("activation_beta", ()))
    for name in names:
        require(name.lower() in _FUNCTIONS, f"unknown activation {name!r}")
        function, defaults = _FUNCTIONS[name.lower()]
        taken = [next(source, default) for source, default in zip(given, defaults, strict=False)]
        alpha, beta = (*taken, 0.0, 0.0)[:2]
        yield function, alpha, beta


@attrs.frozen
class _Direction:
    """One direction of a node, which hands out its part of the node's inputs in the IR's arrangement."""

    b: Builder
    node: SourceNode
    index: int
    x: Value
    options: dict[str, Any]

    def part(self, position: int, axis: int = 0) -> Value:
        whole = self.node.input(position)
        if whole.shape[axis : axis + 1] == (1,):
            return self.b.squeeze(whole, [axis])
        return self.b.emit(ops.Gather(axis), whole, np.int64(self.index))

    def zeros(self, *sizes: int | Value) -> Value:
        return filled(self.b, sizes, 0, self.x.dtype)

    def matrix(self, position: int) -> Value:
        return self.b.transpose(self.part(position), (1, 0))

    def biases(self) -> Value:
        """The input's and the recurrence's, as two rows."""
        width = self.b.size(self.node.input(2), 1)
        return self.zeros(2, width) if self.node.optional(3) is None else self.b.reshape(self.part(3), [2, width])

    def total_bias(self) -> Value:
        return self.b.emit(ops.ReduceSum((0,)), self.biases())

    def state(self, position: int) -> Value:
        if self.node.optional(position) is None:
            return self.zeros(self.b.size(self.x, 1), self.b.size(self.node.input(2), 2))
        return self.part(position, 1 if self.node.get("layout") else 0)

    def lengths(self) -> list[Value]:
        """The lengths, unless every row is known to run to the end."""
        lengths = self.node.optional(4)
        if lengths is None or (lengths.contents is not None and set(lengths.contents.flat) == {self.x.shape[0]}):
            return []
        return [lengths]


def reversals_of(node: SourceNode) -> list[bool]:
    """For each of the node's directions, whether it runs backward."""
    direction = node.get("direction", "forward")
    require(direction in _DIRECTIONS, f"unknown direction {direction!r}")
    return _DIRECTIONS[direction]


def _lower(
    b: Builder, node: SourceNode, usual: Sequence[str], layer: Callable[[_Direction], list[Value]]
) -> list[Value | None]:
    reversals, batch_first = reversals_of(node), node.get("layout", 0)
    for position, what in enumerate(("the input", "the weights", "the recurrence")):
        checks.check_rank(node.input(position), 3, what)
    checks.same_size(node.input(1).shape[0], len(reversals), "the directions of the node and its weights")
    functions = list(_gate_functions(node, node.get("activations") or [*usual] * 2))
    require(len(functions) >= len(usual) * len(reversals), f"needs {len(usual)} activations per direction")
    x = b.transpose(node.input(), (1, 0, 2)) if batch_first else node.input()
    layers = []
    for index, reverse in enumerate(reversals):
        own = functions[index * len(usual) :][: len(usual)]
        options = {"reverse": reverse, "functions": own, "clip": node.get("clip", math.inf)}
        layers.append(layer(_Direction(b, node, index, x, options)))

    def stacked(position: int, parts: Sequence[Value]) -> Value:
        axis = bool(batch_first) + (position == 0)
        if batch_first and position == 0:
            parts = [b.transpose(part, (1, 0, 2)) for part in parts]
        return stack(b, parts, axis)

    results = enumerate(zip(*layers, strict=True))
    return [stacked(position, parts) if node.wants(position) else None for position, parts in results]


@LOWERINGS.register("RNN")
def rnn(b: Builder, node: SourceNode) -> list[Value | None]:
    def layer(d: _Direction) -> list[Value]:
        return b.emit_all(ops.Rnn(**d.options), d.x, d.matrix(1), d.matrix(2), d.total_bias(), d.state(5), *d.lengths())

    return _lower(b, node, ["Tanh"], layer)


@LOWERINGS.register("GRU")
def gru(b: Builder, node: SourceNode) -> list[Value | None]:
    def layer(d: _Direction) -> list[Value]:
        op = ops.Gru(linear_before_reset=node.get("linear_before_reset", 0), **d.options)
        return b.emit_all(op, d.x, d.matrix(1), d.matrix(2), d.biases(), d.state(5), *d.lengths())

    return _lower(b, node, ["Sigmoid", "Tanh"], layer)


def _couple_gates(b: Builder, parameter: Value, gates: int) -> Value:
    """Make the forget gate's part of the last axis the negative of the input gate's."""
    axis = parameter.rank - 1
    size = parameter.shape[axis]
    if not isinstance(size, int):
        raise Unsupported("input_forget needs a hidden size that is known when compiling")
    i, o, _, *rest = b.emit_all(ops.Split(axis), parameter, b.sizes([size // gates] * gates))
    return b.concat([i, o, b.emit(ops.Neg(), i), *rest], axis)


@LOWERINGS.register("LSTM")
def lstm(b: Builder, node: SourceNode) -> list[Value | None]:
    def layer(d: _Direction) -> list[Value]:
        op, extras = ops.Lstm(**d.options), d.lengths()
        parameters = [d.matrix(1), d.matrix(2), d.total_bias()]
        coupled = node.get("input_forget", 0)
        if coupled:
            name, _, beta = op.functions[0]
            if name != "sigmoid" and (name, beta) != ("hard_sigmoid", 0.5):
                raise Unsupported("input_forget needs a gate function with f(-x) = 1 - f(x)")
            parameters = [_couple_gates(b, parameter, 4) for parameter in parameters]
        given = node.optional(7)
        if given is not None and (given.const is None or given.const.any()):
            extras = extras or [b.expand(b.sizes([b.size(d.x, 0)]), [b.size(d.x, 1)])]
            extras.append(b.reshape(_couple_gates(b, d.part(7), 3) if coupled else d.part(7), [3, -1]))
        return b.emit_all(op, d.x, *parameters, d.state(5), d.state(6), *extras)

    return _lower(b, node, ["Sigmoid", "Tanh", "Tanh"], layer)
