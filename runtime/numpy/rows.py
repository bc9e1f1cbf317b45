"""Fast float32 norms and softmax along the last axis."""

from __future__ import annotations

import numpy as np

from irc.runtime.numpy.blocks import BLOCK, filled, spans
from irc.runtime.numpy.epilogue import with_vector
from irc.runtime.numpy.order import feature_major, is_feature_major
from irc.runtime.numpy.plans import Plan, planned
from irc.runtime.reference.common import Array
from irc.runtime.reference.summation import accurate_sum


def row_blocks(plan: Plan, x: Array, out: Array) -> list[tuple[Array, Array]]:
    x = x if is_feature_major(out) else plan.contiguous(x, "operand")
    sources, targets = x.reshape(-1, x.shape[-1]), out.reshape(-1, x.shape[-1])
    if is_feature_major(out):
        return [(sources, targets)]
    plan.expect(10 * x.size)
    return [(sources[span], targets[span]) for span in spans(len(sources), 2 * BLOCK // x.shape[-1], plan.threads)]


@planned
def norm_rows(
    plan: Plan, x: Array, scale: Array | None = None, bias: Array | None = None, *,
    centre: bool, epsilon: float, any_order: bool = False, out: Array | None = None,
) -> Array:  # fmt: skip
    """A layer norm, or without `centre` an RMS norm, over a last axis of 1 to `BLOCK` elements."""
    follows = any_order and out is not None and is_feature_major(x)
    out, width = plan.result(out, x.shape), np.array(x.shape[-1], np.float32)
    out = feature_major(out) if follows else out
    for source, target in plan.spread(row_blocks(plan, x, out)):
        column, means = plan.scratch("column", (2, len(source), 1))
        if centre:
            # The BLAS sums rows several times faster than `sum(-1)`.
            plan.add(np.dot, source, filled(1)[: x.shape[-1], None], means)
            plan.add(np.divide, means, width, means)
            plan.add(np.subtract, source, means, target)
        rows = target if centre else source
        if follows:
            squares = plan.scratch("block", rows.T.shape).T
            plan.add(np.square, rows, squares)
            plan.add(np.dot, squares, filled(1)[: x.shape[-1], None], column)
        else:
            plan.add(np.matmul, rows[:, None], rows[..., None], column[..., None])
        plan.add(np.divide, column, width, column)
        if centre:
            plan.add(centre_again, target, means, column)
        plan.add(np.add, column, np.array(epsilon, np.float32), column)
        plan.add(np.sqrt, column, column)
        plan.add(np.reciprocal, column, column)
        plan.add(np.multiply, rows, column, target)
        for ufunc, vector in (np.multiply, scale), (np.add, bias):
            if vector is not None:
                with_vector(plan, ufunc, target, np.asarray(vector).reshape(-1), target)
    return out


def centre_again(rows: Array, means: Array, variances: Array) -> None:
    """Where a mean is larger than the deviation, its rounding error would show, and so is taken out as well."""
    if np.count_nonzero(means * means > variances):
        rows -= accurate_sum(rows, (1,)) / rows.shape[1]
        np.divide(accurate_sum(rows * rows, (1,)), rows.shape[1], variances)


@planned
def softmax_rows(plan: Plan, x: Array, *, out: Array | None = None) -> Array:
    """Over a last axis of 1 to `BLOCK` elements."""
    out = plan.result(out, x.shape)
    for source, target in plan.spread(row_blocks(plan, x, out)):
        column, rows, weights = plan.scratch("column", (len(source), 1)), source, target
        if x.shape[-1] <= 16 < len(source):
            # NumPy's loops follow the memory, and would be too short along these rows.
            rows = weights = plan.copy(source, plan.scratch("block", source.T.shape).T)
        plan.add(np.maximum.reduce, rows, 1, out=column, keepdims=True)
        plan.add(np.subtract, rows, column, weights)
        plan.add(np.exp, weights, weights)
        plan.add(np.dot, weights, filled(1)[: x.shape[-1], None], column)
        plan.add(np.divide, weights, column, target, order="C" if weights is target else "F")
    return out
