"""LSTM, GRU and RNN."""

from __future__ import annotations

import math
from typing import Any, TypeAlias

import attrs
import numpy as np

from irc.backends.onnx import moves
from irc.backends.onnx.graph import EMITTERS, Graph, Input, Tensor
from irc.backends.onnx.kernels import SINGLE
from irc.ir import DType, Node, Value, ops

Layer: TypeAlias = ops.Lstm | ops.Gru | ops.Rnn


def _unusual(node: Node[Layer]) -> str | None:
    op = node.op
    if isinstance(op, ops.Lstm) and op.cell_clip != math.inf:
        return "it clips its cell"
    return None if isinstance(node.operands[2].shape[0], int) else "its hidden size is dynamic"


def _functions(op: Layer) -> dict[str, Any]:
    if op.functions == attrs.fields(type(op)).functions.default:
        return {}
    with_beta = ("affine", "scaled_tanh", "hard_sigmoid")
    with_alpha = (*with_beta, "leaky_relu", "thresholded_relu", "elu")
    return {
        "activations": [name.title().replace("_", "") for name, _, _ in op.functions],
        "activation_alpha": [float(alpha) for name, alpha, _ in op.functions if name in with_alpha] or None,
        "activation_beta": [float(beta) for name, _, beta in op.functions if name in with_beta] or None,
    }


def _row(g: Graph, x: Value) -> Tensor:
    return g.add("Reshape", x, [1, -1]) if x.const is None else g.const(x.const.reshape(1, -1))


def _biases(g: Graph, bias: Value, width: int) -> Tensor:
    """ONNX has one bias for the input and one for the state."""
    if bias.rank == 2:
        return _row(g, bias)
    return moves.unsqueeze(g, moves.concat(g, [bias, np.zeros(width, bias.dtype.numpy)]), [0])


def _state(g: Graph, state: Value) -> Tensor | None:
    filled = state.producer(ops.Expand)
    fixed = (filled.operands[0] if filled else state).const
    return None if fixed is not None and not fixed.any() else moves.unsqueeze(g, state, [0])


@EMITTERS.register(ops.Lstm, ops.Gru, ops.Rnn, dtypes=SINGLE, unless=_unusual)
def layer(g: Graph, node: Node[Layer]) -> list[Tensor]:
    (x, weights, recurrence, bias, *rest), op = node.operands, node.op
    count, hidden = len(node.results) - 1, recurrence.shape[0]
    assert isinstance(hidden, int)
    states, optional = rest[:count], rest[count:]
    inputs: list[Input] = [moves.unsqueeze(g, moves.transpose(g, w, (1, 0)), [0]) for w in (weights, recurrence)]
    inputs += [_biases(g, bias, op.gates * hidden), moves.cast(g, optional[0], DType.INT32) if optional else None]
    inputs += [*(_state(g, state) for state in states), *(_row(g, peepholes) for peepholes in optional[1:])]
    every_step, *last = g.add_all(
        op.name.upper(), len(node.results), x, *inputs, hidden_size=hidden,
        direction="reverse" if op.reverse else None, clip=None if op.clip == math.inf else op.clip,
        linear_before_reset=op.linear_before_reset if isinstance(op, ops.Gru) else None, **_functions(op),
    )  # fmt: skip
    return [moves.squeeze(g, every_step, [1]), *(moves.squeeze(g, state, [0]) for state in last)]
