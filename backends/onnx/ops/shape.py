"""Constants, shapes and rearrangements."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np

from irc.backends.emitters import dtypes
from irc.backends.onnx import moves
from irc.backends.onnx.graph import EMITTERS, Graph, Input, Tensor
from irc.backends.onnx.kernels import ARITHMETIC, BOOL, BYTES, MOVABLE, PLAIN
from irc.backends.queries import broadcast_shape, is_worth_expanding
from irc.formats.onnx import DTYPE_CODES
from irc.ir import Dim, DType, Node, Value, dims, ops
from irc.ir.constant import compact


@EMITTERS.register(ops.Constant)
def constant(g: Graph, node: Node[ops.Constant]) -> Tensor:
    array, dtype = node.op.value, node.op.dtype
    if dtype in PLAIN and is_worth_expanding(array):
        return g.add("Expand", compact(array), array.shape)
    return g.const(array, dtype)


@EMITTERS.register(ops.Shape, dtypes=MOVABLE)
def shape(g: Graph, node: Node[ops.Shape]) -> Tensor:
    return g.add("Shape", *node.operands)


def _constant_target(x: Value, sizes: Sequence[Dim | None]) -> list[int] | None:
    """The sizes as numbers, with ONNX's 0 for one that `x` has on the same axis and -1 for the one that is left."""
    target = []
    for axis, size in enumerate(sizes):
        is_copy = axis < x.rank and x.shape[axis] == size
        target.append(size if isinstance(size, int) and size else 0 if is_copy else -1)
    if target.count(-1) > 1:
        return None
    # Nothing can be worked out from no elements, so a -1 of our own needs company that cannot be zero.
    others = [size for size, number in zip(sizes, target, strict=True) if number != -1]
    is_safe = -1 in sizes or -1 not in target or all(size is not None and dims.at_most(1, size) for size in others)
    return target if is_safe else None


@EMITTERS.register(ops.Reshape, dtypes=MOVABLE)
def reshape(g: Graph, node: Node[ops.Reshape]) -> Tensor:
    (x, sizes), result = node.operands, node.result
    if x.rank == 0 and result.rank == 1:
        return moves.unsqueeze(g, x, [0])
    asked = [None] * result.rank if sizes.contents is None else sizes.contents.tolist()
    for known in (result.shape, [-1 if size == -1 else n for size, n in zip(asked, result.shape, strict=True)]):
        if (target := _constant_target(x, known)) is not None:
            return g.add("Reshape", x, target)
    for axis in range(x.rank + 1):
        if result.shape == (dims.product(x.shape[:axis]), dims.product(x.shape[axis:])):
            return g.add("Flatten", x, axis=axis)
    wanted = moves.int64(g, sizes)
    if g.opset >= 14:
        return g.add("Reshape", x, wanted, allowzero=1)
    # Here a 0 copies the operand's size, so the operand is first given a 0 on each axis that asks for one.
    column = g.add("Reshape", x, [-1] + [1] * (result.rank - 1))
    return g.add("Reshape", g.add("Expand", column, g.add("Abs", g.add("Sign", wanted))), wanted)


@EMITTERS.register(ops.Squeeze, dtypes=MOVABLE)
def squeeze(g: Graph, node: Node[ops.Squeeze]) -> Tensor:
    return moves.squeeze(g, node.operands[0], node.op.axes)


@EMITTERS.register(ops.Unsqueeze, dtypes=MOVABLE)
def unsqueeze(g: Graph, node: Node[ops.Unsqueeze]) -> Tensor:
    return moves.unsqueeze(g, node.operands[0], node.op.axes)


@EMITTERS.register(ops.Transpose, dtypes=MOVABLE)
def transpose(g: Graph, node: Node[ops.Transpose]) -> Tensor:
    return moves.transpose(g, node.operands[0], node.op.perm)


@EMITTERS.register(ops.Expand, dtypes=PLAIN)
def expand(g: Graph, node: Node[ops.Expand]) -> Tensor:
    (x, sizes), result = node.operands, node.result
    own = broadcast_shape(x, result.rank)
    growth = [1 if new == old else new for new, old in zip(result.shape, own, strict=True)]
    numbers = [size for size in growth if isinstance(size, int)]
    return g.add("Expand", x, numbers if len(numbers) == len(growth) else moves.int64(g, sizes))


@EMITTERS.register(ops.Tile, dtypes=PLAIN)
def tile(g: Graph, node: Node[ops.Tile]) -> Tensor:
    x, repeats = node.operands
    return g.add("Tile", x, moves.int64(g, repeats)) if x.rank else g.tensor(x)


@EMITTERS.register(ops.Concat, dtypes=MOVABLE)
def concat(g: Graph, node: Node[ops.Concat]) -> Tensor:
    return moves.concat(g, node.operands, node.op.axis)


@EMITTERS.register(ops.Split, dtypes=MOVABLE)
def split(g: Graph, node: Node[ops.Split]) -> list[Tensor]:
    x, sizes = node.operands
    return g.add_all("Split", len(node.results), x, moves.int64(g, sizes), axis=node.op.axis)


def _unusual_padding(node: Node[ops.Pad]) -> str | None:
    x, pads = node.operands[:2]
    if node.op.mode == "constant":
        return None
    if node.op.mode in ("symmetric", "wrap") or node.op.may_crop(pads) or pads.contents is None:
        return ""
    # The runtime reflects only once, and fails on a dynamic axis that turns out too short.
    again = (max(pair) and dims.at_most(size, max(pair)) for size, pair in zip(x.shape, _numbers(pads), strict=False))
    return "" if node.op.mode == "reflect" and any(again) else None


def _numbers(pads: Value) -> list[list[int]]:
    return [] if pads.const is None else list(pads.const.tolist())


@EMITTERS.register(ops.Pad, dtypes=ARITHMETIC | BYTES | BOOL, unless=_unusual_padding)
def pad(g: Graph, node: Node[ops.Pad]) -> Tensor:
    x, pads, *fill = node.operands
    if not x.rank:
        return g.tensor(x)
    mode = None if node.op.mode == "constant" else node.op.mode
    return g.add("Pad", x, _befores_then_afters(g, pads, x.rank), *fill, mode=mode)


def _befores_then_afters(g: Graph, pads: Value, rank: int) -> Input:
    if pads.const is not None:
        return np.asarray(pads.const.T.flatten(), np.int64)
    count = 2 * rank
    swap, source = pads.producer(ops.Transpose), pads
    if swap and swap.op.perm == (1, 0):
        source = swap.operands[0]
    flat = source.producer(ops.Reshape)
    if flat and flat.operands[0].shape == (count,):
        vector = moves.int64(g, flat.operands[0])
        order = list(itertools.chain(range(0, count, 2), range(1, count, 2)))
        return moves.pick(g, vector, 0, order) if source is pads else vector
    return g.add("Reshape", moves.transpose(g, moves.int64(g, pads), (1, 0)), [count])


def _of_floats(node: Node[ops.Range]) -> str | None:
    """ONNX works out the length in float64, which may give one element more, and its runtime adds step upon step."""
    return "" if node.result.dtype.is_float else None


@EMITTERS.register(ops.Range, dtypes=dtypes("int32 int64"), unless=_of_floats)
def range_(g: Graph, node: Node[ops.Range]) -> Tensor:
    return g.add("Range", *node.operands)


@EMITTERS.register(ops.Random)
def random(g: Graph, node: Node[ops.Random]) -> Tensor:
    zeros = g.add("ConstantOfShape", moves.int64(g, node.operands[0]))
    dtype = DType.FLOAT64 if node.op.dtype == DType.FLOAT64 else DType.FLOAT32
    drawn = g.add(f"Random{node.op.distribution.title()}Like", zeros, dtype=DTYPE_CODES[dtype])
    return drawn if dtype == node.op.dtype else g.add("Cast", drawn, to=DTYPE_CODES[node.op.dtype])
