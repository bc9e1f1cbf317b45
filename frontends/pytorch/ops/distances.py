"""Norms of vectors and matrices, and distances."""

from __future__ import annotations

import math
from collections.abc import Sequence

from irc.frontends.lowering import Unsupported
from irc.frontends.pytorch.builder import FormulaBuilder
from irc.frontends.pytorch.lowering import LOWERINGS, SourceNode, promoting
from irc.frontends.pytorch.ops.common import Dims, along, axes_of
from irc.frontends.pytorch.ops.diagonals import offsets
from irc.frontends.pytorch.ops.elementwise import is_complex
from irc.frontends.pytorch.ops.indexing import masked_select
from irc.frontends.pytorch.ops.shape import broadcast_together
from irc.ir import Value


def magnitude(b: FormulaBuilder, x: Value, order: float, axes: Sequence[int], keepdims: bool = False) -> Value:
    if order == 2:
        return b.sqrt(b.sum(b.square(b.abs(x) if is_complex(x) else x), axes, keepdims))
    sizes = b.abs(x)
    if order == 0:
        return b.sum(b.cast(b.not_equal(sizes, 0), sizes.dtype), axes, keepdims)
    if math.isinf(order):
        return b.max(b.amax(sizes, axes, keepdims), 0) if order > 0 else b.amin(sizes, axes, keepdims)
    if order == 1:
        return b.sum(sizes, axes, keepdims)
    return b.pow(b.sum(b.pow(sizes, order), axes, keepdims), 1 / order)


@LOWERINGS.register("linalg_vector_norm", "norm")
def vector_norm(
    b: FormulaBuilder, x: Value, node: SourceNode,
    ord: float = 2, p: float | None = None, dim: Dims = None, keepdim: bool = False,
) -> Value:  # fmt: skip
    return magnitude(b, x if is_complex(x) else node.cast(x), ord if p is None else p, axes_of(x, dim), keepdim)


@LOWERINGS.register("linalg_matrix_norm", "frobenius_norm")
def matrix_norm(
    b: FormulaBuilder, x: Value, node: SourceNode,
    ord: float | str = "fro", dim: Sequence[int] = (-2, -1), keepdim: bool = False,
) -> Value:  # fmt: skip
    if ord == "fro":
        return vector_norm(b, x, node, dim=dim, keepdim=keepdim)
    if isinstance(ord, str) or abs(ord) == 2:
        raise Unsupported("of an order that needs singular values")
    axes = axes_of(x, dim)
    summed, compared = axes if abs(ord) == 1 else axes[::-1]
    result = magnitude(b, vector_norm(b, x, node, 1, dim=summed, keepdim=True), ord * math.inf, [compared], True)
    return result if keepdim else b.squeeze(result, axes)


@LOWERINGS.register("linalg_norm")
def norm(
    b: FormulaBuilder,
    x: Value,
    node: SourceNode,
    ord: float | str | None = None,
    dim: Dims = None,
    keepdim: bool = False,
) -> Value:
    axes = axes_of(x, dim)
    if isinstance(ord, str) or (ord is not None and len(axes) == 2):
        return matrix_norm(b, x, node, ord, axes, keepdim)
    return vector_norm(b, x, node, p=ord, dim=dim, keepdim=keepdim)


@LOWERINGS.register("renorm")
def renorm(b: FormulaBuilder, x: Value, p: float, dim: int, maxnorm: float) -> Value:
    x, axis = along(b, x, dim)
    norms = magnitude(b, x, p, [other for other in range(x.rank) if other != axis], keepdims=True)
    return b.where(b.greater(norms, maxnorm), b.mul(x, b.div(maxnorm, b.add(norms, 1e-7))), x)


@promoting("dist")
def dist(b: FormulaBuilder, x: Value, y: Value, /, p: float = 2) -> Value:
    gaps = b.sub(x, y)
    return magnitude(b, gaps, p, range(gaps.rank))


@promoting("pairwise_distance")
def pairwise_distance(
    b: FormulaBuilder, x: Value, y: Value, /, p: float = 2, eps: float = 1e-6, keepdim: bool = False
) -> Value:
    gaps = b.add(b.sub(x, y), eps)
    return magnitude(b, gaps, p, axes_of(gaps, -1), keepdim)


@LOWERINGS.register("cdist", "_cdist_forward", "_euclidean_dist")
def cdist(b: FormulaBuilder, x: Value, y: Value, /, p: float = 2, compute_mode: int | None = None) -> Value:
    gaps = b.sub(b.unsqueeze(x, [x.rank - 1]), b.unsqueeze(y, [y.rank - 2]))
    return magnitude(b, gaps, p, [gaps.rank - 1])


@LOWERINGS.register("pdist", "_pdist_forward")
def pdist(b: FormulaBuilder, x: Value, p: float = 2) -> Value:
    count = b.size(x, 0)
    return masked_select(b, cdist(b, x, x, p), b.greater(offsets(b, count, count), 0))


@promoting("cosine_similarity")
def cosine_similarity(b: FormulaBuilder, x: Value, y: Value, /, dim: int = 1, eps: float = 1e-8) -> Value:
    pair = broadcast_together(b, [x, y])
    axes = axes_of(pair[0], dim)
    first, second = (b.div(part, b.max(magnitude(b, part, 2, axes, keepdims=True), eps)) for part in pair)
    return b.sum(b.mul(first, second), axes)
