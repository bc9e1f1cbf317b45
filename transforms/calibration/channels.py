"""Follows the channels that layers write, through the ops that commute with a gain, to the layers that read them."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping

import attrs
import numpy as np

from irc.ir import Array, Module, Node, Op, Value, ops
from irc.transforms.calibration.selection import is_float32
from irc.transforms.calibration.sets import DisjointSets
from irc.transforms.quantized import clamp_bounds, is_layer

PINNED = 0
"""The number of all channels that must keep their size."""


@attrs.frozen(eq=False)
class Channels:
    """For each index on one axis of a tensor, the number of the channel that it carries."""

    axis: int
    numbers: Array


@attrs.frozen
class ChannelMap:
    """Multiplying all that has one number by a positive gain changes no output, if the layers make up for it."""

    tensors: dict[Value, Channels]
    count: int


def map_channels(module: Module, quantised: Collection[Value], rescalers: Mapping[Node[Op], int]) -> ChannelMap:
    """`rescalers` are products with a constant along that axis, which can make up for any gain, as a layer can."""
    tracer = _Tracer(quantised, rescalers)
    for node in module.walk():
        tracer.visit(node)
    for value, channels in tracer.tensors.items():
        if any(user.block and user is user.block.terminator for user in value.users):
            tracer.pin(channels)
    roots = np.array([tracer.sets.find(number) for number in range(tracer.count)])
    roots[roots == roots[PINNED]] = PINNED
    tensors = {value: Channels(old.axis, roots[old.numbers]) for value, old in tracer.tensors.items()}
    return ChannelMap(tensors, tracer.count)


def is_adjustable(node: Node[Op]) -> bool:
    """Whether it is a layer with weights of its own. Changing shared ones would store them twice."""
    if not is_layer(node.op) or not is_float32(node.result):
        return False
    return all(x.const is not None for x in node.operands[1:]) and len(node.operands[1].uses) == 1


def channel_axis(op: Op, rank: int) -> int:
    """That of a layer's input and result."""
    return op.channel_axis(rank) if isinstance(op, ops.Spatial) else rank - 1


@attrs.define
class _Tracer:
    quantised: Collection[Value]
    rescalers: Mapping[Node[Op], int]
    tensors: dict[Value, Channels] = attrs.Factory(dict)
    sets: DisjointSets[int] = attrs.Factory(DisjointSets)
    count: int = PINNED + 1

    def pin(self, channels: Channels | None) -> None:
        if channels:
            self.sets.join([PINNED, *channels.numbers.tolist()])

    def visit(self, node: Node[Op]) -> None:
        given = [self.tensors.get(operand) for operand in node.operands]
        if isinstance(node.op, ops.Shape):
            return
        if is_adjustable(node) or node in self.rescalers:
            axis = self.rescalers.get(node, channel_axis(node.op, node.result.rank))
            if given[0] and given[0].axis != axis:
                self.pin(given[0])
            size = node.result.shape[axis]
            assert isinstance(size, int)
            result: Channels | None = Channels(axis, np.arange(self.count, self.count + size))
            self.count += size
        elif not any(given):
            return
        elif not (result := self._through(node, given)):
            for channels in given:
                self.pin(channels)
            return
        assert result
        self.tensors |= dict.fromkeys(node.results, result)
        # Under a gain, a bound such as relu6's comes earlier. That is harmless only where a grid would clip as well.
        is_bounded = any(0 < abs(bound) < math.inf for bound in clamp_bounds(node.op))
        if is_bounded and node.result not in self.quantised:
            self.pin(result)

    def _through(self, node: Node[Op], given: list[Channels | None]) -> Channels | None:
        """The channels of the results, if scaling commutes with the node."""
        op = node.op
        if isinstance(op, ops.Concat):
            return self._concatenated(node, op.axis, given)
        if isinstance(op, ops.Add | ops.Sub | ops.Max | ops.Min):
            aligned = [_aligned(channels, x, node) for channels, x in zip(given, node.operands, strict=True)]
            return self._joined([found for found, x in zip(aligned, node.operands, strict=True) if x.const is None])
        if isinstance(op, ops.Mul | ops.PRelu | ops.Div):
            index = int(isinstance(op, ops.Mul) and not _aligned(given[0], node.operands[0], node))
            self.pin(given[1 - index])
            return _aligned(given[index], node.operands[index], node)
        if not (first := given[0]) or any(given[1:]):
            return None
        if isinstance(op, ops.Reshaping):
            return _reshaped(first, node)
        axis = _kept_axis(node, first.axis)
        return None if axis is None else Channels(axis, first.numbers)

    def _joined(self, parts: list[Channels | None]) -> Channels | None:
        known = [part for part in parts if part]
        if len(known) < len(parts) or len({part.axis for part in known}) != 1:
            return None
        for numbers in zip(*(part.numbers.tolist() for part in known), strict=True):
            self.sets.join(numbers)
        return known[0]

    def _concatenated(self, node: Node[Op], axis: int, given: list[Channels | None]) -> Channels | None:
        if any(part and part.axis != axis for part in given):
            return self._joined(given)
        sizes = [size for x in node.operands if isinstance(size := x.shape[axis], int)]
        if len(sizes) < len(given):
            return None
        parts = [part.numbers if part else np.full(size, PINNED) for part, size in zip(given, sizes, strict=True)]
        return Channels(axis, np.concatenate(parts))


def _aligned(channels: Channels | None, operand: Value, node: Node[Op]) -> Channels | None:
    """The operand's channels in the result of a broadcast, unless that repeats them."""
    if not channels:
        return None
    axis = channels.axis + node.result.rank - operand.rank
    return Channels(axis, channels.numbers) if node.result.shape[axis] == len(channels.numbers) else None


def _reshaped(channels: Channels, node: Node[Op]) -> Channels | None:
    """Where the channel axis lies whole within one axis of the result, as after flattening."""
    inner = math.prod(node.operands[0].shape[channels.axis + 1 :])
    new_inner = 1
    for axis, size in reversed(list(enumerate(node.result.shape))):
        if not isinstance(size, int) or not isinstance(inner, int) or not new_inner or inner % new_inner:
            return None
        pattern = np.repeat(channels.numbers, inner // new_inner)
        if size and pattern.size and size % pattern.size == 0:
            return Channels(axis, np.tile(pattern, size // pattern.size))
        new_inner *= size
    return None


def _kept_axis(node: Node[Op], axis: int) -> int | None:
    """Where an op of one tensor leaves that axis, if it treats each index on it apart and commutes with a gain."""
    op = node.op
    if isinstance(op, ops.Transpose):
        return op.perm.index(axis)
    if isinstance(op, ops.ReduceMean | ops.ReduceSum | ops.ReduceMax | ops.ReduceMin) and axis not in op.axes:
        return axis if op.keepdims else axis - sum(other < axis for other in op.axes)
    if isinstance(op, ops.Pool):
        commutes = axis == op.channel_axis(node.result.rank)
    elif isinstance(op, ops.Clip):
        commutes = op.low <= 0 <= op.high
    elif isinstance(op, ops.Pad):
        amounts, *fill = (x.const for x in node.operands[1:])
        commutes = amounts is not None and not amounts[axis].any() and all(x is not None and not x for x in fill)
    elif isinstance(op, ops.Resize):
        commutes = axis not in op.axes and not op.fill
    elif isinstance(op, ops.Slice):
        commutes = axis not in op.axes
    elif isinstance(op, ops.Split):
        commutes = axis != op.axis
    else:
        commutes = isinstance(op, ops.Relu | ops.LeakyRelu | ops.Identity)
    return axis if commutes else None
