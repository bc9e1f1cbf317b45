"""Floats that are no activations, and that 256 levels would ruin: masks, and positions."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from irc.ir import Node, Op, Value, ops
from irc.transforms.calibration.grids import picks_qvalues
from irc.transforms.quantized import is_layer

MASKED = "it handles a mask, whose huge values int8 cannot hold"
POSITIONAL = "it computes what is then rounded or compared, such as a position"
_MASK_MAGNITUDE = 1e4  # BERT's, and the smallest in common use
_CARRYING_MASKS = (ops.Add, ops.Sub, ops.Mul, ops.Neg, ops.Cast)
_ENDING_MASKS = (
    ops.Softmax, ops.LogSoftmax, ops.Exp, ops.Sigmoid, ops.Attention, ops.ReduceMax, ops.ReduceMin, ops.ArgReduce,
    ops.TopK,
)  # fmt: skip


def is_product(node: Node[Op]) -> bool:
    """Whether integers make it so much faster or smaller that it is worth conversions on both sides."""
    return is_layer(node.op) or isinstance(node.op, ops.MatMul | ops.Attention)


def hazards(nodes: Sequence[Node[Op]]) -> dict[Node[Op], str]:
    """Those of these float nodes that must stay in float, with the reasons."""
    return dict.fromkeys(_positional(nodes), POSITIONAL) | dict.fromkeys(_masked(nodes), MASKED)


def _masked(nodes: Sequence[Node[Op]]) -> set[Node[Op]]:
    """Those on the way from a huge constant to the op that turns it into nothing, such as a softmax.

    The graph must tell, since samples without padding never show the constant.
    """
    carriers: set[Node[Op]] = set()
    pending: list[Node[Op]] = []
    for node in nodes:
        ends = isinstance(node.op, _ENDING_MASKS)
        carries = picks_qvalues(node.op) or isinstance(node.op, _CARRYING_MASKS)
        if (ends or carries) and any(x.node in carriers or _is_huge(x) for x in node.operands):
            (pending.append if ends else carriers.add)(node)
    found = set(pending)
    while pending:
        makers = {x.node for x in pending.pop().operands if x.node and x.node in carriers} - found
        found |= makers
        pending += makers
    return found


def _is_huge(value: Value) -> bool:
    return value.const is not None and value.dtype.is_float and bool((np.abs(value.const) >= _MASK_MAGNITUDE).any())


def _positional(nodes: Sequence[Node[Op]]) -> set[Node[Op]]:
    """Those that lead to an op whose result jumps, as in a decomposed `grid_sample`, back to the nearest layers."""
    known, found = set(nodes), set[Node[Op]]()
    pending = [node for node in nodes if _jumps(node)]
    while pending:
        for x in pending.pop().operands:
            maker = x.node
            if maker and maker in known and maker not in found and not any(map(is_product, (maker, *x.users))):
                found.add(maker)
                pending += [maker] if x.dtype.is_float else []
    return found


def _jumps(node: Node[Op]) -> bool:
    # The best class is as good from quantised values, and a classifier should be all integer.
    gives_integers = not any(y.dtype.is_float for y in node.results) and not isinstance(node.op, ops.ArgReduce)
    return gives_integers or isinstance(node.op, ops.Floor | ops.Ceil | ops.Round | ops.Range)
