"""A layer's weights as symmetric int8 values, and its bias as int32 at the scale of the sums."""

from __future__ import annotations

import attrs
import numpy as np

from irc.ir import Array, Node, Op, ops
from irc.transforms.calibration.grids import HIGHEST, Grid
from irc.transforms.calibration.runner import in_kernel_order
from irc.transforms.quantized import output_channel_axis

_MAX_BIAS = 2**30  # which leaves half of an int32 for the products
# The least that a unit of the sums counts, in steps of the result. Finer weights would change nothing, and runtimes
# hold this factor in fixed point. It is also what a channel of zeros gets.
_MIN_MULTIPLIER = 2.0**-20


@attrs.frozen(eq=False)
class Weights:
    qvalues: Array
    scale: Array
    """float32: a vector along `axis`, or a scalar if that is None."""
    axis: int | None
    sum_scale: Array
    """The input's scale times `scale`."""
    bias: Array | None = None
    """As floats."""
    alone: tuple[Array, Array] | None = None
    """Float weights and a bias with this layer's own rounding, but not what makes up for the layers before it."""

    @property
    def bias_qvalues(self) -> Array | None:
        if self.bias is None:
            return None
        limit = np.iinfo(np.int32).max
        return np.asarray(np.rint(self.bias / self.sum_scale.astype(np.float64)).clip(-limit, limit), np.int32)

    def floats(self, op: Op) -> list[Array]:
        """The operands that follow the layer's input."""
        weights = in_kernel_order(op, self.qvalues * _spread(self.scale, self.axis, self.qvalues.ndim))
        qvalues = self.bias_qvalues
        return [weights] if qvalues is None else [weights, qvalues.astype(np.float32) * self.sum_scale]


def scale_axis(node: Node[Op]) -> int | None:
    """The axis of the weights that has a scale per element, where runtimes allow one."""
    op, rank = node.op, node.operands[1].rank
    is_per_tensor = (isinstance(op, ops.ConvTranspose) and op.groups > 1) or (isinstance(op, ops.MatMul) and rank > 2)
    return None if is_per_tensor else output_channel_axis(op, rank)


def weight_scale(peaks: Array, bias: Array | None, x: Grid, result: Grid) -> Array:
    """From the largest magnitudes of the weights. It is wider where the bias needs room, and never zero."""
    finest_sum = np.full(peaks.shape, _MIN_MULTIPLIER * result.scale)
    if bias is not None:
        finest_sum = np.maximum(finest_sum, (np.abs(bias) if peaks.ndim else np.abs(bias).max()) / _MAX_BIAS)
    scale = np.maximum(peaks / HIGHEST, finest_sum / x.scale)
    return np.asarray(np.maximum(scale, np.finfo(np.float32).tiny), np.float32)


def round_to_nearest(node: Node[Op], x: Grid, result: Grid) -> Weights:
    weights, *rest = (operand.const for operand in node.operands[1:])
    assert weights is not None
    axis, bias = scale_axis(node), rest[0] if rest else None
    peaks = np.asarray(np.abs(weights).max(tuple(other for other in range(weights.ndim) if other != axis)))
    scale = weight_scale(peaks, bias, x, result)
    qvalues = np.rint(weights / _spread(scale, axis, weights.ndim)).astype(np.int8)
    return Weights(qvalues, scale, axis, np.asarray(scale * np.float32(x.scale)), bias)


def _spread(scale: Array, axis: int | None, rank: int) -> Array:
    return scale if axis is None else scale.reshape(-1, *[1] * (rank - 1 - axis))
