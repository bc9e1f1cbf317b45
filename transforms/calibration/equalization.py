"""Equalisation across layers: a tensor has one grid, so its small channels are amplified until they use it.

The layer that writes a channel gets larger weights, and those that read it smaller ones.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping

import attrs
import numpy as np

from irc.ir import Array, Builder, Module, Node, Op, Value, ops
from irc.runtime.interpreter import Data
from irc.transforms.calibration.channels import PINNED, ChannelMap, is_adjustable, map_channels
from irc.transforms.calibration.rescalers import add_rescalers, remove_idle
from irc.transforms.calibration.runner import Runner
from irc.transforms.calibration.samples import Feeds
from irc.transforms.calibration.selection import Selection
from irc.transforms.quantized import clamp_bounds

# How far a channel may yet pass what the samples showed, as a share of the mean channel's reach: the first figure, or
# the second over the root of how many values it showed if that is more, as after a dense layer.
_MARGIN, _SCARCE_MARGIN = 1 / 8, 6.0
_SHORT_SIDE_SHARES = (0, 1 / 4, 1 / 2, 1)  # of the long side of a range
# The power of its headroom that a channel gains. A layer that mixes channels pays for a gain with coarser weights.
_MIXED_POWER = 0.7
_DEPTHWISE_POWER = 1.0
_RESCALER_BITS = 1.0  # what the channels must gain on average, to be worth a pass over the tensor


def equalize(module: Module, selection: Selection, samples: Iterable[Feeds]) -> list[Node[Op]]:
    """Gives the nodes that it has added, which must stay in float."""
    rescalers = add_rescalers(module, selection, map_channels(module, _quantised(selection), {}))
    quantised = _quantised(selection)
    channels = map_channels(module, quantised, rescalers)
    watched = [value for value in quantised if value in channels.tensors]
    if any((channels.tensors[value].numbers != PINNED).any() for value in watched):
        gains = _gains(channels, _extents(module, channels, watched, samples))
        for node in rescalers:
            edge = node.result if node.result in quantised else node.operands[0]
            numbers = channels.tensors[edge].numbers
            if np.log2(gains[numbers]).mean() < _RESCALER_BITS:
                gains[numbers] = 1
        _apply(module, channels, gains, rescalers)
    return remove_idle(rescalers)


def _quantised(selection: Selection) -> dict[Value, None]:
    return dict.fromkeys(value for node in selection.integer for value in selection.tensors(node))


@attrs.define
class _Extent:
    reach: Array
    """How far each channel goes below zero and above it, as two rows."""
    count: int = 0
    """The values that each has shown."""

    def headroom(self, bounds: tuple[float, float]) -> Array:
        """By what factor each channel could grow, in a tensor that a clamp keeps within `bounds`."""
        limits = self.reach.max(1, keepdims=True)
        if not self.count or not np.isfinite(limits).all() or not limits.any():
            return np.ones(self.reach.shape[1])
        margin = max(_MARGIN, _SCARCE_MARGIN / math.sqrt(self.count))
        expected = self.reach + margin * self.reach.mean(1, keepdims=True)

        def within(ends: Array) -> Array:
            return np.asarray(np.divide(ends, expected, out=np.full_like(expected, np.inf), where=limits > 0).min(0))

        # An outlier on one side leaves the other short, and every channel would stop there. So that side may grow.
        options = [np.maximum(limits, share * limits.max()) for share in _SHORT_SIDE_SHARES]
        options = [np.minimum(ends, np.abs(bounds)[:, None]) for ends in options]
        return within(max(options, key=lambda ends: np.log(np.maximum(within(ends), 1)).mean() - np.log(ends.sum())))


def _extents(
    module: Module, channels: ChannelMap, values: list[Value], samples: Iterable[Feeds]
) -> dict[Value, _Extent]:
    extents = {value: _Extent(np.zeros((2, len(channels.tensors[value].numbers)))) for value in values}

    def watch(value: Value, data: Data) -> None:
        if extent := extents.get(value):
            others = tuple(axis for axis in range(data.ndim) if axis != channels.tensors[value].axis)
            extent.reach = np.maximum(extent.reach, [-data.min(others, initial=0), data.max(others, initial=0)])
            extent.count += math.prod(data.shape[axis] for axis in others)

    runner = Runner(module)
    for feeds in samples:
        runner.run(feeds, watch=watch)
    return extents


def _gains(channels: ChannelMap, extents: Mapping[Value, _Extent]) -> Array:
    """For each channel's number."""
    headroom, powers = np.full(channels.count, np.inf), np.full(channels.count, _DEPTHWISE_POWER)
    for value, extent in extents.items():
        bounds = clamp_bounds(value.node.op) if value.node else (-math.inf, math.inf)
        np.minimum.at(headroom, channels.tensors[value].numbers, extent.headroom(bounds))
    for value, tensor in channels.tensors.items():
        if any(is_adjustable(user) and not _is_depthwise(user) for user in value.users):
            powers[tensor.numbers] = _MIXED_POWER
    headroom[PINNED] = 1
    return np.asarray(np.where(np.isfinite(headroom), np.maximum(headroom, 1), 1) ** powers, np.float32)


def _is_depthwise(node: Node[Op]) -> bool:
    return isinstance(node.op, ops.Conv) and node.op.is_depthwise(node.operands[1])


def _apply(module: Module, channels: ChannelMap, gains: Array, rescalers: Mapping[Node[Op], int]) -> None:
    b = Builder(module)

    def scale(node: Node[Op], index: int, factors: Array) -> None:
        old = node.operands[index]
        assert old.node
        if (factors != 1).any():
            with b.before(node), b.from_source(*old.node.sources):
                node.set_operand(index, b.const(old.const * factors))
            node.operands[index].name = old.name

    for node in list(module.walk()):
        if not node.results or not (result := channels.tensors.get(node.results[0])):
            continue
        outputs = gains[result.numbers]
        read = channels.tensors.get(node.operands[0])
        inputs = gains[read.numbers] if read and read.axis == result.axis else None
        along_axis = -1, *[1] * (node.results[0].rank - 1 - result.axis)
        if node in rescalers:
            scale(node, 1, (outputs if inputs is None else outputs / inputs).reshape(along_axis))
        elif is_adjustable(node):
            scale(node, 1, _weight_factors(node, inputs, outputs))
            if len(node.operands) > 2:
                scale(node, 2, outputs)
        elif isinstance(node.op, ops.Add | ops.Sub | ops.Max | ops.Min):
            for index in [index for index, x in enumerate(node.operands) if x.const is not None]:
                scale(node, index, outputs.reshape(along_axis))
    module.body.erase_dead_nodes()


def _weight_factors(node: Node[Op], inputs: Array | None, outputs: Array) -> Array:
    """Each output's gain over each input's, to broadcast against the layer's weights."""
    op, rank = node.op, node.operands[1].rank
    groups = op.groups if isinstance(op, ops.Convolution) else 1
    inputs = np.ones(groups, np.float32) if inputs is None else inputs
    ratios = outputs.reshape(groups, 1, -1) / inputs.reshape(groups, -1, 1)
    if isinstance(op, ops.ConvTranspose):
        total = op.unpack_weights(node.operands[1])[2]
        assert isinstance(total, int)
        ratios = np.broadcast_to(ratios, (groups, total // groups, ratios.shape[2])).transpose(0, 2, 1)
    # The axes are now the groups, the channels within one, and those that span them all.
    matrix = np.concatenate(ratios, 1)
    if isinstance(op, ops.Convolution) and op.layout == "channels_first":
        return matrix.T.reshape(*matrix.T.shape, *[1] * (rank - 2))
    return matrix
