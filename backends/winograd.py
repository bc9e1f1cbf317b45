"""Which convolutions may run by Winograd's method.

It computes a tile of outputs from sums and differences of all the tile's inputs. So it rounds sums that are exact
when taken directly, and lets each input touch outputs whose windows do not hold it. This module rules out the
layers where the graph shows that to matter. The rest depends on the data, and is the kernel's duty: it must take
the direct sum where a tile holds a NaN or an infinity, and for a window of zeros.
"""

from __future__ import annotations

import numpy as np

from irc.ir import Array, DType, Node, Value, ops
from irc.runtime.interpreter import evaluate
from irc.transforms.exactness import has_few_bits, is_rounding_visible

_UNPACKING = (ops.Unpack, ops.Cast, ops.Dequantize, ops.Transpose, ops.Reshaping)
# Enough for the chains that compression and frontends build. The bound keeps the search linear.
_MAX_UNPACKING_STEPS = 8
# With inputs whose squares are finite, the transforms of smaller weights cannot overflow.
_LARGEST_WEIGHT = 2.0**32
# Transformed weights are up to four times larger, so each must serve enough tiles to pay for being read.
MIN_TILES = 36
# The transforms cost in proportion to the channels, and the saving to their square.
MIN_CHANNELS = 32


def may_use_winograd(node: Node[ops.Conv]) -> bool:
    """Whether Winograd's method fits the layer and changes only its rounding. Whether it pays is for the target."""
    op, weights = node.op, node.operands[1]
    is_plain = op.groups == 1 and op.strides == op.dilations == (1, 1) and weights.dtype == DType.FLOAT32
    if not is_plain or tuple(op.unpack_weights(weights)[0]) != (3, 3) or is_rounding_visible(node.result):
        return False
    array = _unpacked(weights, _MAX_UNPACKING_STEPS)
    if array is None or not array.size:
        return False
    by_output = np.moveaxis(array, -1, 0) if op.layout == "channels_last" else array
    magnitudes = np.abs(by_output).reshape(len(by_output), -1)
    peaks = magnitudes.max(1, keepdims=True)
    if not (peaks < _LARGEST_WEIGHT).all():
        return False
    # A filter of one magnitude counts or takes differences, whatever its scale.
    is_uniform = ((magnitudes == peaks) | (magnitudes == 0)).all(1)
    is_alive = peaks[:, 0] >= np.finfo(np.float32).tiny
    return not (is_alive & (is_uniform | has_few_bits(magnitudes))).any()


def _unpacked(value: Value, steps: int) -> Array | None:
    """The elements of a constant, which may be stored in a smaller form."""
    if value.const is not None or not steps or not value.node or not isinstance(value.node.op, _UNPACKING):
        return value.const
    operands = [_unpacked(operand, steps - 1) for operand in value.node.operands]
    with np.errstate(all="ignore"):
        return None if any(operand is None for operand in operands) else evaluate(value.node.op, operands)[0]
