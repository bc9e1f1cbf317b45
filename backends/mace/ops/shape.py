"""Ops that only move elements."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from irc.backends.mace.graph import EMITTERS, Graph, Tensor, around, shape_of
from irc.backends.mace.ops.elementwise import lifted
from irc.ir import Array, Node, Op, Value, ops

_PAD_TYPES = {"constant": 0, "reflect": 1, "symmetric": 2}
_KERNEL_RANK = 4


@EMITTERS.register(ops.Reshape, ops.Squeeze, ops.Unsqueeze)
def reshape(g: Graph, node: Node[Op]) -> Tensor:
    return g.held(node.operands[0])


@EMITTERS.register(ops.Transpose)
def transpose(g: Graph, node: Node[ops.Transpose]) -> Tensor:
    (operand,), perm = node.operands, node.op.perm
    x, shape = g.held(operand), shape_of(operand)
    if len(perm) <= _KERNEL_RANK and list(perm) != sorted(perm):  # the kernel may abort if nothing moves
        return g.op("Transpose", [g.view(x, shape)], shape_of(node.result), dims=perm)
    # Beyond the kernel's rank, each step brings a run of axes forward to its place.
    order = [axis for axis in range(len(perm)) if shape[axis] > 1]
    wanted = [axis for axis in perm if shape[axis] > 1]
    for place, axis in enumerate(wanted):
        start = stop = order.index(axis)
        if start == place:
            continue
        while stop < len(order) and order[stop] == wanted[place + stop - start]:
            stop += 1
        runs = order[:place], order[place:start], order[start:stop], order[stop:]
        done, passed, moved, rest = (math.prod(shape[axis] for axis in run) for run in runs)
        x = g.op("Transpose", [g.view(x, (done, passed, moved, rest))], (done, moved, passed, rest), dims=(0, 2, 1, 3))
        order = [*runs[0], *runs[2], *runs[1], *runs[3]]
    return x


@EMITTERS.register(ops.Concat)
def concat(g: Graph, node: Node[ops.Concat]) -> Tensor:
    return g.op("Concat", [*map(g.view, node.operands)], shape_of(node.result), axis=node.op.axis)


def _take(g: Graph, x: Tensor, axis: int, positions: Array) -> Tensor:
    shape = (*x.shape[:axis], positions.size, *x.shape[axis + 1 :])
    return g.op("Gather", [x, g.constant(positions.reshape(-1))], shape, axis=axis)


def _unfit_indices(node: Node[ops.Gather]) -> str | None:
    (x, indices), op = node.operands, node.op
    if indices.const is None or op.batch_dims:
        return "only constant indices"
    size = shape_of(x)[op.axis]
    return None if -size <= indices.const.min() and indices.const.max() < size else "an index is out of range"


@EMITTERS.register(ops.Gather, unless=_unfit_indices)
def gather(g: Graph, node: Node[ops.Gather]) -> Tensor:
    (x, indices), axis = node.operands, node.op.axis
    return _take(g, g.view(x), axis, np.asarray(indices.const, np.int64) % shape_of(x)[axis])


def repeated(g: Graph, x: Value, shape: Sequence[int]) -> Tensor:
    """`x` over and over along each axis, until it has the shape."""
    result = g.view(x, lifted(x, len(shape)))
    for axis, (size, wanted) in reversed(list(enumerate(zip(result.shape, shape, strict=True)))):
        if size != wanted:
            result = _take(g, result, axis, np.arange(wanted) % size)
    return result


@EMITTERS.register(ops.Expand, ops.Tile)
def repeat(g: Graph, node: Node[Op]) -> Tensor:
    return repeated(g, node.operands[0], shape_of(node.result))


def _unfit_padding(node: Node[ops.Pad]) -> str | None:
    x, pads, *fill = node.operands
    if pads.const is None or any(value.const is None for value in fill):
        return "only constant padding"
    if node.op.mode not in _PAD_TYPES or (pads.const < 0).any():
        return ""
    return "" if node.op.mode != "constant" and (x.shape <= pads.const.T).any() else None


@EMITTERS.register(ops.Pad, unless=_unfit_padding)
def pad(g: Graph, node: Node[ops.Pad]) -> Tensor:
    operand, pads, *fill = node.operands
    value = float(np.asarray(fill[0].const).item()) if fill else 0.0

    def padded(x: Tensor, amounts: list[list[int]]) -> Tensor:
        shape = [size + sum(pair) for size, pair in zip(x.shape, amounts, strict=True)]
        flat = [amount for pair in amounts for amount in pair]
        return g.op("Pad", [x], shape, paddings=flat, pad_type=_PAD_TYPES[node.op.mode], constant_value=value)

    amounts, none = np.asarray(pads.const).tolist(), [0, 0]
    if operand.rank <= _KERNEL_RANK:
        return padded(g.view(operand, lifted(operand, _KERNEL_RANK)), [none] * (_KERNEL_RANK - operand.rank) + amounts)
    x, shape = g.held(operand), list(shape_of(operand))
    for axis, pair in enumerate(amounts):
        if any(pair):
            x = padded(g.view(x, (1, *around(shape, axis, axis + 1))), [none, none, pair, none])
            shape[axis] += sum(pair)
    return x
