"""The 256 numbers that an int8 tensor can hold, and what TFLite's int8 specification demands of them."""

from __future__ import annotations

import attrs
import numpy as np

from irc.ir import Array, Op, ops

LOWEST, HIGHEST = -128, 127
STEPS = HIGHEST - LOWEST
_MIN_SPAN = 1e-12  # so that a product of two scales is still a normal float32


def _in_float32(number: float) -> float:
    return float(np.float32(number))


@attrs.frozen
class Grid:
    """The numbers `(q - zero_point) * scale`."""

    scale: float = attrs.field(converter=_in_float32)
    zero_point: int

    @classmethod
    def covering(cls, low: float, high: float) -> Grid:
        """The finest grid that holds both ends to within half a step, and zero exactly."""
        low, high = min(float(low), 0.0), max(float(high), 0.0)
        scale = (max(high - low, _MIN_SPAN) if high > low else 1.0) / STEPS
        return cls(scale, LOWEST - round(low / scale))

    @classmethod
    def of_constant(cls, array: Array) -> Grid:
        return cls.covering(array.min(initial=0), array.max(initial=0))

    def qvalues(self, x: Array) -> Array:
        return np.asarray(self._steps(x) + self.zero_point).astype(np.int8)

    def numbers(self, qvalues: Array) -> Array:
        return np.asarray((qvalues.astype(np.float32) - self.zero_point) * np.float32(self.scale))

    def rounded(self, x: Array) -> Array:
        """What `quantize` and then `dequantize` give."""
        steps = self._steps(x)
        steps *= np.float32(self.scale)
        return steps

    def _steps(self, x: Array) -> Array:
        steps = np.asarray(x / np.float32(self.scale))
        np.rint(steps, out=steps)
        return steps.clip(LOWEST - self.zero_point, HIGHEST - self.zero_point, out=steps)


_FIXED: dict[type[Op], Grid] = {
    ops.Softmax: Grid(1 / 256, -128),
    ops.Sigmoid: Grid(1 / 256, -128),
    ops.Tanh: Grid(1 / 128, 0),
    ops.LogSoftmax: Grid(16 / 256, 127),
}
_PICKING = (
    ops.Reshaping, ops.Identity, ops.Transpose, ops.Concat, ops.Split, ops.Slice, ops.Pad, ops.Tile, ops.Expand,
    ops.Gather, ops.GatherND, ops.GatherElements, ops.Where, ops.DepthToSpace, ops.SpaceToDepth, ops.SpaceToBatch,
    ops.BatchToSpace, ops.MaxPool, ops.ReduceMax, ops.ReduceMin, ops.Max, ops.Min,
)  # fmt: skip


def fixed_grid(op: Op) -> Grid | None:
    """The grid that the op's result must have."""
    return _FIXED.get(type(op))


def picks_qvalues(op: Op) -> bool:
    """Whether each element of its results is an element of an operand, so that it adds no error."""
    return isinstance(op, _PICKING) or (isinstance(op, ops.Resize) and op.mode == "nearest")


def shares_grid(op: Op) -> bool:
    """Whether its operands and results must have one grid."""
    return picks_qvalues(op) or isinstance(op, ops.AvgPool | ops.Resize)
