"""Fast float32 norms and softmax along the last axis."""

from __future__ import annotations

import numpy as np

from irc.runtime.numpy.blocks import BLOCK, filled, spans
from irc.runtime.numpy.epilogue import with_vector
from irc.runtime.numpy.order import feature_major, is_feature_major
from irc.runtime.numpy.tape import Tape, recorded
from irc.runtime.reference.common import Array
from irc.runtime.reference.summation import accurate_sum

# One vector of float32. Along such a row, NumPy's loops are mostly overhead.
SHORT_ROW = 16


def row_blocks(tape: Tape, x: Array, out: Array) -> list[tuple[Array, Array]]:
    x = x if is_feature_major(out) else tape.contiguous(x, "operand")
    sources, targets = x.reshape(-1, x.shape[-1]), out.reshape(-1, x.shape[-1])
    if is_feature_major(out):
        return [(sources, targets)]
    tape.expect(10 * x.size)
    return [(sources[span], targets[span]) for span in spans(len(sources), 2 * BLOCK // x.shape[-1], tape.threads)]


@recorded
def norm_rows(
    tape: Tape, x: Array, scale: Array | None = None, bias: Array | None = None, *,
    centre: bool, epsilon: float, any_order: bool = False, out: Array | None = None,
) -> Array:  # fmt: skip
    """A layer norm, or without `centre` an RMS norm, over a last axis of 1 to `BLOCK` elements."""
    follows = any_order and out is not None and is_feature_major(x)
    out, width = tape.result(out, x.shape), np.array(x.shape[-1], np.float32)
    out = feature_major(out) if follows else out
    for source, target in tape.spread(row_blocks(tape, x, out)):
        column, means = tape.scratch("column", (2, len(source), 1))
        if centre:
            # The BLAS sums rows several times faster than `sum(-1)`.
            tape.add(np.dot, source, filled(1)[: x.shape[-1], None], means)
            tape.add(np.divide, means, width, means)
            tape.add(np.subtract, source, means, target)
        rows = target if centre else source
        if follows:
            squares = tape.scratch("block", rows.T.shape).T
            tape.add(np.square, rows, squares)
            tape.add(np.dot, squares, filled(1)[: x.shape[-1], None], column)
        else:
            tape.add(np.matmul, rows[:, None], rows[..., None], column[..., None])
        tape.add(np.divide, column, width, column)
        if centre:
            tape.add(centre_again, target, means, column)
        tape.add(np.add, column, np.array(epsilon, np.float32), column)
        tape.add(np.sqrt, column, column)
        tape.add(np.reciprocal, column, column)
        tape.add(np.multiply, rows, column, target)
        for ufunc, vector in (np.multiply, scale), (np.add, bias):
            if vector is not None:
                with_vector(tape, ufunc, target, np.asarray(vector).reshape(-1), target)
    return out


def centre_again(rows: Array, means: Array, variances: Array) -> None:
    """Where a mean is larger than the deviation, its rounding error would show, and so is taken out as well."""
    if np.count_nonzero(means * means > variances):
        rows -= accurate_sum(rows, (1,)) / rows.shape[1]
        np.divide(accurate_sum(rows * rows, (1,)), rows.shape[1], variances)


@recorded
def softmax_rows(tape: Tape, x: Array, *, out: Array | None = None) -> Array:
    """Over a last axis of 1 to `BLOCK` elements."""
    out = tape.result(out, x.shape)
    for source, target in tape.spread(row_blocks(tape, x, out)):
        column, rows, weights = tape.scratch("column", (len(source), 1)), source, target
        if x.shape[-1] <= SHORT_ROW < len(source):
            # NumPy's loops follow the memory, so these rows are transposed.
            rows = weights = tape.copy(source, tape.scratch("block", source.T.shape).T)
        tape.add(np.maximum.reduce, rows, 1, out=column, keepdims=True)
        tape.add(np.subtract, rows, column, weights)
        tape.add(np.exp, weights, weights)
        tape.add(np.dot, weights, filled(1)[: x.shape[-1], None], column)
        tape.add(np.divide, weights, column, target, order="C" if weights is target else "F")
    return out
