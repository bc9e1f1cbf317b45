"""Records float32 matrix products in the sizes that are fastest in NumPy's BLAS.

A BLAS packs both operands anew for every product. OpenBLAS on AVX-512 skips that for small ones, and runs them on
the calling thread. There, a product is cut into such tiles, over weights that are packed only once.
"""

from __future__ import annotations

import numpy as np

from irc.runtime.numpy.blas import blas_threads, has_small_products
from irc.runtime.numpy.blocks import BLOCK, spans
from irc.runtime.numpy.packing import packed, persistent_copy
from irc.runtime.numpy.tape import Tape
from irc.runtime.reference.common import Array

SMALL_PRODUCT = 10**6  # multiplications, as in OpenBLAS's sgemm_small_kernel_permit_skylakex.c
PANEL = 64  # the columns, and
STRIP = 6  # the rows, that its kernel keeps in registers
DEPTH = 513  # a power of two, and a bias
# On wide layers with hundreds of rows, packing pays for itself, and tiles lose to the BLAS's whole product.
VAST_ROWS, VAST_WEIGHTS = 192, 2**19
# A BLAS keeps its operands in registers, so this many multiplications count as one elementwise operation.
PRODUCTS_PER_OPERATION = 8
# The fewest rows that pay for one pass over the weights. That pass is cheapest for tiles of weights that stay in cache,
# dearer for those that do not, and dearest where the BLAS packs them anew.
CACHED_TILE_ROWS, STREAMED_TILE_ROWS, WHOLE_ROWS = 48, 224, 448
# Packing fewer costs so little that keeping the rows in cache matters more.
FEW_WEIGHTS = 2**13
# Tiles read unpacked weights with a stride, which is slow once those have left the cache.
MAX_UNPACKED_WEIGHTS = 64 * BLOCK
# A small product's size is fixed, so height is traded for depth. Low tiles read the weights more often, and shallow
# ones leave more partial sums to add.
MIN_TILE_HEIGHT, MAX_TILE_HEIGHT, MIN_TILE_DEPTH = 24, 64, 32


def is_tiled(tape: Tape, rows: int = 0, weight_count: int = 0) -> bool:
    """Whole products are faster on a BLAS with more threads than the model, and so are vast ones on any."""
    # A BLAS with several threads is still left asleep, as they would spin on the cores of ours.
    is_vast = rows >= VAST_ROWS and weight_count >= VAST_WEIGHTS and blas_threads() == 1
    return has_small_products() and blas_threads() <= tape.arena.threads and not is_vast


def expect_products(tape: Tape, multiplications: int) -> None:
    """The threads of a BLAS spin between its products, so ours stay out of their way."""
    tape.expect(multiplications // PRODUCTS_PER_OPERATION if is_tiled(tape) or blas_threads() == 1 else 0)


def rows_per_product(tape: Tape, inner: int, outer: int) -> int:
    """Enough rows to pay for reading the weights, and otherwise few enough to stay in cache."""
    cached = 3 * BLOCK // max(inner + outer, 1)
    if is_tiled(tape, WHOLE_ROWS, inner * outer):
        return max(cached, CACHED_TILE_ROWS if inner * outer <= 2 * BLOCK else STREAMED_TILE_ROWS)
    return cached if inner * outer < FEW_WEIGHTS else max(cached, WHOLE_ROWS)


def pack_columns(weights: Array) -> Array:
    """The whole panels of `[..., in, out]` weights, as `[..., panels, in, PANEL]`."""
    columns = np.ascontiguousarray(weights)[..., : weights.shape[-1] // PANEL * PANEL]
    return persistent_copy(columns.reshape(*weights.shape[:-1], -1, PANEL).swapaxes(-2, -3))


def multiply(
    tape: Tape, x: Array, weights: Array, out: Array, *, stack: slice = slice(None), columns: slice = slice(None)
) -> None:
    """`out = x @ weights`, or with a part of those: a span of a `stack` of matrices, or whole panels of `columns`."""
    chosen = weights[stack][..., columns]
    rows, inner = x.shape[-2:]
    tiled = is_tiled(tape, rows, inner * weights.shape[-1])
    is_wide = weights.shape[-1] > PANEL and inner * weights.shape[-1] > BLOCK // 4
    panels = packed(tape.arena, pack_columns, weights) if tiled and is_wide and rows >= STRIP else None
    if not tiled or not chosen.size or (panels is None and chosen.size > MAX_UNPACKED_WEIGHTS):
        tape.add(np.matmul, x, chosen, out)
        return
    whole = 0 if panels is None else chosen.shape[-1] // PANEL
    pieces = [(chosen[..., None, :, whole * PANEL :], slice(whole * PANEL, None))]
    if panels is not None:
        first = (columns.start or 0) // PANEL
        pieces.append((panels[stack][..., first : first + whole, :, :], slice(whole * PANEL)))
    # A few rows make one tile, at the price of a shallower one. A lone row wakes the BLAS's threads sooner.
    height = max(rows, 3) if rows <= MAX_TILE_HEIGHT else MIN_TILE_HEIGHT
    deepest = SMALL_PRODUCT // (height * (PANEL if whole else chosen.shape[-1]))
    for index, depth in enumerate(spans(inner, min(max(deepest, MIN_TILE_DEPTH), DEPTH))):
        partial = tape.scratch("partial", out.shape) if index else out
        for piece, span in pieces:
            if piece.size:
                multiply_tiles(tape, x[..., depth], piece[..., depth, :], partial[..., span])
        if index:
            tape.add(np.add, out, partial, out)


def multiply_tiles(tape: Tape, x: Array, panels: Array, out: Array) -> None:
    """One call runs every tile of one height: each panel in turn, down all the rows."""
    *stack, rows, inner = x.shape
    count, _, width = panels.shape[-3:]
    most = SMALL_PRODUCT // (inner * width)
    heights = range(most - most % 2, max(most // 2, MIN_TILE_HEIGHT - 2), -2)
    even = (height for height in heights if rows % height == 0)
    height = rows if rows <= most or most < STRIP else next(even, most - most % STRIP)
    whole = rows - rows % height
    for span, tall in (slice(whole), height), (slice(whole, None), rows - whole):
        if tall:
            strips = x[..., span, :].reshape(*stack, 1, -1, tall, inner)
            tiles = out[..., span, :].reshape(*stack, -1, tall, count, width).swapaxes(-2, -3).swapaxes(-3, -4)
            tape.add(np.matmul, strips, panels[..., None, :, :], tiles)
