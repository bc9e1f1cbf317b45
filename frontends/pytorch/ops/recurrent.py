"""Recurrent layers and their cells."""

from __future__ import annotations

from collections.abc import Sequence

from irc.frontends.lowering import Unsupported
from irc.frontends.pytorch.builder import FormulaBuilder
from irc.frontends.pytorch.lowering import LOWERINGS, SourceNode
from irc.ir import Value, ops
from irc.ir.compositions import stack

_KINDS = ("lstm", "gru", "rnn_tanh", "rnn_relu")
# Where PyTorch keeps each of the IR's gates. Its own orders are i, f, n, o and r, z, n.
_GATE_ORDERS = {"lstm": (0, 3, 1, 2), "gru": (1, 0, 2)}


def _layer(
    b: FormulaBuilder, kind: str, x: Value, states: Sequence[Value], parameters: Sequence[Value], reverse: bool
) -> list[Value]:
    """One direction. The parameters are the two matrices, and perhaps their biases."""

    def reordered(parameter: Value) -> Value:
        order = _GATE_ORDERS.get(kind, (0,))
        gates = b.emit_all(ops.Split(0), parameter, b.sizes([b.size(parameters[1], 1)] * len(order)))
        return b.concat([gates[gate] for gate in order], 0)

    weights, recurrence, *biases = map(reordered, parameters)
    biases = biases or [b.expand(b.const(0, x.dtype), [b.size(weights, 0)])] * 2
    matrices = b.transpose(weights, (1, 0)), b.transpose(recurrence, (1, 0))
    if kind == "gru":
        return b.emit_all(
            ops.Gru(reverse=reverse, linear_before_reset=True), x, *matrices, stack(b, biases, 0), *states
        )
    op: ops.Recurrent = ops.Lstm(reverse=reverse) if kind == "lstm" else ops.Rnn(reverse=reverse)
    if kind == "rnn_relu":
        op = ops.Rnn(reverse=reverse, functions=(("relu", 0.0, 0.0),))
    return b.emit_all(op, x, *matrices, b.add(*biases), *states)


@LOWERINGS.register(*(f"{kind}.input" for kind in _KINDS))
def layers(
    b: FormulaBuilder, x: Value, hx: Value | list[Value], params: Sequence[Value], has_biases: bool, num_layers: int,
    dropout: float, train: bool, bidirectional: bool, batch_first: bool, node: SourceNode,
) -> list[Value]:  # fmt: skip
    directions, width = 1 + bidirectional, 4 if has_biases else 2
    if len(params) != num_layers * directions * width:
        raise Unsupported("with a projection; `run_decompositions` unrolls it")
    if dropout and train:
        raise Unsupported("with dropout; call eval() on the model before exporting")
    x, ends = b.transpose(x, (1, 0, 2)) if batch_first else x, []
    for layer in range(num_layers):
        sequences = []
        for index in range(layer * directions, (layer + 1) * directions):
            states = [b.gather(state, index) for state in (hx if isinstance(hx, list) else [hx])]
            own = params[index * width : (index + 1) * width]
            sequence, *last = _layer(b, node.op, x, states, own, reverse=index % directions == 1)
            sequences.append(sequence)
            ends.append(last)
        x = b.concat(sequences, 2)
    return [b.transpose(x, (1, 0, 2)) if batch_first else x, *(stack(b, state, 0) for state in zip(*ends, strict=True))]


@LOWERINGS.register(*(f"{kind}_cell" for kind in _KINDS))
def cell(
    b: FormulaBuilder, x: Value, hx: Value | list[Value], w_ih: Value, w_hh: Value, node: SourceNode,
    b_ih: Value | None = None, b_hh: Value | None = None,
) -> list[Value]:  # fmt: skip
    given = b_ih or b_hh
    biases = [bias or b.full_like(given, 0) for bias in (b_ih, b_hh)] if given else []
    states = hx if isinstance(hx, list) else [hx]
    return _layer(b, node.op.removesuffix("_cell"), b.unsqueeze(x, [0]), states, [w_ih, w_hh, *biases], False)[1:]
