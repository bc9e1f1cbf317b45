"""Wide float32 dense layers, whose results may lie feature-major.

1x1 convolutions stay pixel-major, and projection shortcuts stay apart: either change is within 3% on ResNet-50.
"""

from __future__ import annotations

import math

import numpy as np

from irc.runtime.numpy.blocks import spans
from irc.runtime.numpy.convolution import record_pointwise
from irc.runtime.numpy.epilogue import Epilogue, finish, staging
from irc.runtime.numpy.order import feature_major, is_feature_major
from irc.runtime.numpy.packing import packed, persistent_copy
from irc.runtime.numpy.products import PANEL, STRIP, expect_products, is_tiled
from irc.runtime.numpy.tape import Tape, recorded
from irc.runtime.reference.common import Array

# The rows lie along the vectors here. Fewer leave much of a panel empty, and more outgrow the cache.
MIN_ROWS, MAX_ROWS = 48, 1024
# The inputs per product. Deeper ones leave fewer partial sums to add, but a tile must stay a small product.
STRIP_DEPTH = 1024
# Changing the order costs a slow pass over the input, and later one over the result. Only a wide layer repays that.
MIN_WEIGHTS_PER_FEATURE = 256


def pack_strips(weights: Array, bias: Array | None) -> list[Array]:
    """For each span of the inputs, `[strips, in + 1, STRIP]`. The first span's extra row is the bias."""
    inner, outer = weights.shape
    stacks, strips = list[Array](), -(-outer // STRIP)
    for depth in spans(inner, STRIP_DEPTH):
        matrix = np.zeros((depth.stop - depth.start + 1, strips * STRIP), np.float32)
        matrix[:-1, :outer] = weights[depth]
        if bias is not None and not stacks:
            matrix[-1, :outer] = bias
        stacks.append(persistent_copy(matrix.reshape(-1, strips, STRIP).swapaxes(0, 1)))
    return stacks


@recorded
def wide_dense(
    tape: Tape, x: Array, weights: Array, bias: Array | None = None, *,
    residual: Array | None = None, activation: str = "none", out: Array | None = None,
) -> Array:  # fmt: skip
    """`pointwise`, in any order."""
    (inner, outer), rows = weights.shape, math.prod(x.shape[:-1])
    pays = is_feature_major(x) or inner * outer >= MIN_WEIGHTS_PER_FEATURE * (inner + outer)
    is_supported = pays and is_tiled(tape) and MIN_ROWS <= rows <= MAX_ROWS and x.shape[-1] == inner
    if out is None or not is_supported or (stacks := packed(tape.arena, pack_strips, weights, bias)) is None:
        return record_pointwise(tape, x, weights, Epilogue(bias, residual, activation), out)

    def by_feature(array: Array, name: str) -> Array:
        array = array if is_feature_major(array) else tape.contiguous(array, name)
        return np.moveaxis(array, -1, 0).reshape(-1, rows)

    source, target = by_feature(x, "operand"), out.reshape(outer, rows)
    epilogue = Epilogue(None, residual, activation).viewed(lambda array: by_feature(array, "residual"))
    expect_products(tape, rows * weights.size)
    bands = spans(-(-rows // PANEL), 2)
    groups = spans(len(stacks[0]), len(stacks[0]), tape.threads if len(bands) % tape.threads else 1)
    for group, band in tape.spread([(group, band) for group in groups for band in bands]):
        index = slice(group.start * STRIP, group.stop * STRIP), slice(band.start * PANEL, band.stop * PANEL)
        block = staging(tape, target[index])
        multiply_strips(tape, [stack[group] for stack in stacks], source[:, index[1]], block)
        finish(tape, block, epilogue.at(index), target[index])
    return feature_major(out)


def multiply_strips(tape: Tape, stacks: list[Array], x: Array, out: Array) -> None:
    """`[out, rows]` from `[in, rows]`. Each span of that is first copied to whole vectors, above a row of ones."""
    (whole, rest), rows = divmod(len(out), STRIP), x.shape[1]
    # OpenBLAS takes longer over a ragged end than over the next one, two or four vectors.
    width = rows // PANEL * PANEL + next(end for end in (0, 16, 32, PANEL) if end >= rows % PANEL)
    total = out if width == rows else tape.scratch("spectrum", (len(out), width))
    for index, (depth, stack) in enumerate(zip(spans(len(x), STRIP_DEPTH), stacks, strict=True)):
        staged = tape.scratch("columns", (stack.shape[1], width))
        tape.copy(1, staged[-1] if width == rows else staged)
        tape.copy(x[depth], staged[:-1, :rows])
        partial = tape.scratch("partial", total.shape) if index else total
        tape.add(np.matmul, stack[:whole].swapaxes(1, 2), staged, partial[: whole * STRIP].reshape(whole, STRIP, width))
        if rest:
            tape.add(np.matmul, stack[whole, :, :rest].T, staged, partial[-rest:])
        if index:
            tape.add(np.add, total, partial, total)
    if total is not out:
        tape.copy(total[:, :rows], out)
