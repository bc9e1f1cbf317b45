"""Rounds weights to values of 4 bits in blocks, each with the scale and zero point that lose least."""

from __future__ import annotations

from collections.abc import Callable

import attrs
import numpy as np

from irc.ir import Array
from irc.runtime.reference.cast import round_to_bfloat16

# Smaller blocks lose less, but each stores a scale. ONNX Runtime and LiteRT both have kernels for this size.
BLOCK = 32

_TOP_QVALUE, _MIDDLE_QVALUE = np.float32(15), np.float32(8)
# How many steps a block's range is tried at. Over 15 cuts its ends off, and under 15 a grid may fit the rest better.
_TRIED_STEPS = np.array([14, 14.4, 14.8, 15.2, 15.6, 16, 16.5], np.float32)
_CHUNK_ELEMENTS = 2**16  # the arrays of a chunk stay in the second-level cache


@attrs.frozen(eq=False)
class Blocks:
    """Rows of `(q - zero point) * scale`. The values and the zero points lie two to a byte."""

    qvalues: Array
    scales: Array
    zero_points: Array


def quantize_blocks(
    stored: Array, widen: Callable[[Array], Array], importance: Array | None = None, *, portable: bool = False
) -> Blocks:
    """`widen` makes float32 of some of the rows, and `importance` weighs the squared errors of each column.

    The scales have the precision of bfloat16, which halves them for the C kernels and costs next to nothing.
    `portable` ones also fit in float16, and their zero points are all 8.
    """
    count, depth = stored.shape
    blocks, step = -(-depth // BLOCK), max(_CHUNK_ELEMENTS // depth, 1)
    qvalues, scales = np.empty((count, blocks * BLOCK // 2), np.uint8), np.empty((count, blocks), np.float32)
    zero_points = np.zeros((count, blocks + blocks % 2), np.uint8)
    emphasis = _by_place(np.broadcast_to(np.float32(1) if importance is None else importance, (step, depth)))
    for start in range(0, count, step):
        rows = slice(start, start + step)
        weights = _by_place(widen(stored[rows]))
        scale, zero_point = _best_grid(weights, emphasis[:, : weights.shape[1]], is_centred=portable)
        scale = round_to_bfloat16(scale)
        if portable:
            scale = np.maximum(scale.astype(np.float16), np.finfo(np.float16).smallest_subnormal).astype(np.float32)
        weights /= np.where(scale == 0, np.float32(1), scale)
        unsigned = (_rounded(weights, zero_point) + zero_point).astype(np.uint8)
        qvalues[rows] = (unsigned[::2] | unsigned[1::2] << 4).T.reshape(-1, qvalues.shape[1])
        scales[rows], zero_points[rows, :blocks] = scale.reshape(-1, blocks), zero_point.reshape(-1, blocks)
    return Blocks(qvalues, scales, zero_points[:, ::2] | zero_points[:, 1::2] << 4)


def _by_place(rows: Array) -> Array:
    """A copy with one column per block, since NumPy is slow along short axes."""
    if rows.shape[1] % BLOCK:
        rows = np.pad(rows, [(0, 0), (0, -rows.shape[1] % BLOCK)])
    return np.array(rows.reshape(-1, BLOCK).T, np.float32, order="C")


def _rounded(steps: Array, zero_point: Array) -> Array:
    """The nearest values, less their zero point, in place."""
    np.maximum(np.rint(steps, out=steps), -zero_point, out=steps)
    return np.asarray(np.minimum(steps, _TOP_QVALUE - zero_point, out=steps))


def _best_grid(weights: Array, emphasis: Array, is_centred: bool) -> tuple[Array, Array]:
    """Each trial fixes the quantised values, and least squares gives their scale. The best fit wins."""
    low, high = weights.min(0, initial=0), weights.max(0, initial=0)
    extent = np.maximum(-low / 8, high / 7) * _TOP_QVALUE if is_centred else high - low
    extent = np.where(extent == 0, np.float32(1), extent)
    units, middle = weights / extent, (low + high) / extent / 2
    # Errors in large weights cost a model more than their size says, so those count for more.
    squares = np.square(units)
    emphasis = emphasis * (squares + squares.mean(0))
    weighted, qvalues = units * emphasis, squares
    best_gain, best_scale, best_zero = np.zeros_like(low), np.zeros_like(low), np.full_like(low, _MIDDLE_QVALUE)
    for steps in _TRIED_STEPS:
        zero_point = best_zero if is_centred else np.rint(_TOP_QVALUE / 2 - middle * steps).clip(0, _TOP_QVALUE)
        _rounded(np.multiply(units, steps, out=qvalues), zero_point)
        overlap = np.einsum("ij,ij->j", weighted, qvalues)
        power = np.einsum("ij,ij->j", np.square(qvalues, out=qvalues), emphasis)
        scale = overlap / np.maximum(power, np.finfo(np.float32).tiny)
        is_better = (gain := scale * overlap) > best_gain
        best_scale, best_zero = np.where(is_better, scale, best_scale), np.where(is_better, zero_point, best_zero)
        best_gain = np.maximum(gain, best_gain)
    return best_scale * extent, best_zero
