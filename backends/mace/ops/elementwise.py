"""Arithmetic and activations."""

from __future__ import annotations

import math
from collections.abc import Sequence

from irc.backends.mace.graph import EMITTERS, Argument, Graph, Tensor, shape_of
from irc.ir import Node, Op, Value, ops

ELTWISE: dict[type[Op], int] = {ops.Add: 0, ops.Sub: 1, ops.Mul: 2, ops.Div: 3, ops.Min: 4, ops.Max: 5, ops.Pow: 9}


def lifted(x: Value, rank: int) -> tuple[int, ...]:
    """The shape of `x` as broadcasting sees it."""
    return (1,) * (rank - len(shape_of(x))) + shape_of(x)


def _is_per_channel(x: Value, shape: Sequence[int]) -> bool:
    return len(shape) == 4 and lifted(x, 4) == (1, shape[1], 1, 1)


@EMITTERS.register(*ELTWISE)
def arithmetic(g: Graph, node: Node[ops.Binary]) -> Tensor:
    shape = shape_of(node.result)
    sizes = [lifted(x, len(shape)) for x in node.operands]
    # The kernel has fast loops for a vector along the channels or the last axis. Other ranks must be equal.
    per_channel = False
    for small, x in enumerate(node.operands):
        count = math.prod(sizes[small])
        if sizes[1 - small] == shape and sizes[small] != shape:
            per_channel = count > 1 and _is_per_channel(x, shape)
            if per_channel or count == sizes[small][-1]:
                sizes[small] = (count,)
    inputs = [g.view(x, size) for x, size in zip(node.operands, sizes, strict=True)]
    return g.op("Eltwise", inputs, shape, type=ELTWISE[type(node.op)], has_data_format=int(per_channel))


def activation_arguments(op: Op) -> dict[str, Argument]:
    match op:
        case ops.Clip():
            return {"activation": "RELUX", "max_limit": float(op.high)}
        case ops.LeakyRelu() | ops.Elu():
            return {"activation": op.name.replace("_", "").upper(), "activation_coefficient": float(op.alpha)}
        case ops.HardSigmoid():
            alpha, beta = float(op.alpha), float(op.beta)
            return {"activation": "HARDSIGMOID", "hardsigmoid_alpha": alpha, "hardsigmoid_beta": beta}
    return {"activation": op.name.upper()}


@EMITTERS.register(ops.Relu, ops.Sigmoid, ops.Tanh, ops.LeakyRelu, ops.Elu, ops.HardSigmoid)
@EMITTERS.register(ops.Clip, unless=lambda node: None if node.op.low == 0 else "")
def activation(g: Graph, node: Node[ops.Unary]) -> Tensor:
    x = g.held(node.operands[0])
    return g.op("Activation", [x], x.shape, **activation_arguments(node.op))


def _unfit_slopes(node: Node[ops.PRelu]) -> str | None:
    x, slopes = node.operands
    return None if x.shape == node.result.shape and _is_per_channel(slopes, shape_of(x)) else ""


@EMITTERS.register(ops.PRelu, unless=_unfit_slopes)
def prelu(g: Graph, node: Node[ops.PRelu]) -> Tensor:
    x, slopes = node.operands
    shape = shape_of(x)
    return g.op("Activation", [g.view(x), g.view(slopes, shape[1:2])], shape, activation="PRELU")
