"""A convolution or dense layer as independent matrix products: one per group, and per block of a long sum."""

from __future__ import annotations

import math

import attrs
import numpy as np

from irc.ir import Array, Node, Op, ops
from irc.runtime.reference.spatial import padded_windows, to_channels_last

_MAX_DEPTH = 1024  # the work on a block grows with its cube


@attrs.frozen
class Products:
    """Weights are `[groups, blocks, depth, outputs]`, and patches of the input `[groups, blocks, depth, rows]`.

    The taps of a channel are neighbours along the depth, since they are the most alike.
    """

    op: Op
    shape: tuple[int, ...]
    """Of the weights, as `[outputs, channels of a group, *window]`."""

    @classmethod
    def of(cls, node: Node[Op]) -> Products:
        stored = node.operands[1].static_shape or ()
        return cls(node.op, tuple(stored[axis] for axis in _outputs_first(node.op, len(stored))))

    @property
    def groups(self) -> int:
        return self.op.groups if isinstance(self.op, ops.Conv) else 1

    @property
    def blocks(self) -> int:
        return math.ceil(math.prod(self.shape[1:]) / _MAX_DEPTH)

    @property
    def depth(self) -> int:
        return math.ceil(math.prod(self.shape[1:]) / self.blocks)

    def matrices(self, weights: Array) -> Array:
        filters = weights.transpose(_outputs_first(self.op, weights.ndim))
        return self._in_blocks(filters.reshape(self.groups, self.shape[0] // self.groups, -1).swapaxes(1, 2))

    def weights(self, matrices: Array) -> Array:
        """The inverse of `matrices`."""
        whole = matrices.reshape(self.groups, self.blocks * self.depth, -1)[:, : math.prod(self.shape[1:])]
        return whole.swapaxes(1, 2).reshape(self.shape).transpose(np.argsort(_outputs_first(self.op, len(self.shape))))

    def windows(self, x: Array) -> Array:
        """A view of the input as `[*positions, *window, channels]`."""
        op = self.op
        if not isinstance(op, ops.Conv):
            return np.atleast_2d(x)
        return padded_windows(to_channels_last(x, op.layout), self.shape[2:], op.strides, op.dilations, op.pads)

    def positions(self, windows: Array) -> tuple[int, ...]:
        return windows.shape[: 1 - len(self.shape)]

    def patches(self, rows: Array) -> Array:
        """From some of the windows, as `[rows, *window, channels]`."""
        by_channel = rows.transpose(rows.ndim - 1, *range(1, rows.ndim - 1), 0)
        return self._in_blocks(by_channel.reshape(self.groups, -1, len(rows)))

    def _in_blocks(self, array: Array) -> Array:
        if missing := self.blocks * self.depth - array.shape[1]:
            array = np.pad(array, ((0, 0), (0, missing), (0, 0)))
        return np.ascontiguousarray(array).reshape(self.groups, self.blocks, self.depth, -1)


def _outputs_first(op: Op, rank: int) -> tuple[int, ...]:
    is_so = isinstance(op, ops.Conv) and op.layout == "channels_first"
    return tuple(range(rank)) if is_so else (rank - 1, rank - 2, *range(rank - 2))
