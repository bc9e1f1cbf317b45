"""Products of vectors, matrices and tensors."""

from __future__ import annotations

import functools
import itertools
import string
from collections.abc import Sequence
from typing import Any

from irc.frontends.lowering import Unsupported, normalise_axis
from irc.frontends.pytorch.builder import FormulaBuilder
from irc.frontends.pytorch.lowering import LOWERINGS, Scalar, Size, SourceNode, promoting
from irc.frontends.pytorch.ops.common import static_size, with_last_axis
from irc.frontends.pytorch.ops.elementwise import conj, scaled
from irc.frontends.pytorch.ops.shape import broadcast_together, roll
from irc.ir import Value, ops
from irc.ir.compositions import contract, fit_axis
from irc.ir.sizes import positions, product, size_of, sizes_of

_MAX_EXPERTS = 4096  # each is a few nodes


@promoting("matmul", "linalg_matmul", "mm", "bmm", "mv", "dot")
def matmul(b: FormulaBuilder, x: Value, y: Value, /) -> Value:
    left, right = b.unsqueeze(x, range(2 - x.rank)), b.unsqueeze(y, range(y.rank, 2))
    result = b.matmul(left, right)
    return b.squeeze(result, [result.rank - 2] * (x.rank == 1) + [result.rank - 1] * (y.rank == 1))


@promoting("linear")
def linear(b: FormulaBuilder, x: Value, weight: Value, /, bias: Value | None = None) -> Value:
    weights, bias = b.transpose(weight, reversed(range(weight.rank))), bias and b.cast(bias, x.dtype)
    if x.dtype.is_float and weight.rank == 2 and (bias is None or bias.shape == weights.shape[1:]):
        return b.emit(ops.Dense(), x, weights, *filter(None, [bias]))
    return b.add(matmul(b, x, weights), bias) if bias else matmul(b, x, weights)


@promoting("addmm", "addmv", "baddbmm", "addbmm", "addr")
def add_product(
    b: FormulaBuilder, base: Value, x: Value, y: Value, /, node: SourceNode, beta: Scalar = 1, alpha: Scalar = 1
) -> Value:
    """With a `beta` of zero, not even a NaN of `base` counts."""
    result = outer(b, x, y) if node.op == "addr" else matmul(b, x, y)
    result = scaled(b, b.sum(result, [0]) if node.op == "addbmm" else result, alpha)
    return result if beta == 0 else b.add(result, scaled(b, base, beta))


@LOWERINGS.register("_grouped_mm", "transformers::grouped_mm_fallback")
def grouped_matmul(b: FormulaBuilder, x: Value, weights: Value, /, offs: Value | None = None) -> Value:
    """A mixture of experts: each run of rows, which ends at its offset, meets a matrix of its own."""
    if offs is None:
        return b.matmul(x, weights)
    if (x.rank, weights.rank) != (2, 3) or static_size(weights, 0) > _MAX_EXPERTS:
        raise Unsupported(f"other than of rows by up to {_MAX_EXPERTS} matrices")
    ends = [b.gather(offs, index) for index in range(static_size(weights, 0))]
    runs = [b.slice(x, 0, start, end) for start, end in itertools.pairwise([b.const(0), *ends])]
    products = b.concat([b.matmul(run, b.gather(weights, index)) for index, run in enumerate(runs)], 0)
    return b.reshape(fit_axis(b, products, 0, size_of(b, x, 0)), [b.size(x, 0), b.size(weights, 2)])


@promoting("outer", "ger")
def outer(b: FormulaBuilder, x: Value, y: Value, /) -> Value:
    return b.mul(with_last_axis(b, x), y)


@promoting("vdot", "linalg_vecdot")
def vecdot(b: FormulaBuilder, x: Value, y: Value, /, dim: int = -1) -> Value:
    products = b.mul(conj(b, x), y)
    return b.sum(products, [normalise_axis(dim, products.rank)])


@promoting("inner")
def inner(b: FormulaBuilder, x: Value, y: Value, /) -> Value:
    return tensordot(b, x, y, [-1], [-1]) if x.rank and y.rank else b.mul(x, y)


@promoting("tensordot")
def tensordot(b: FormulaBuilder, x: Value, y: Value, /, dims_self: Sequence[int], dims_other: Sequence[int]) -> Value:
    left, right = [normalise_axis(dim, x.rank) for dim in dims_self], [normalise_axis(d, y.rank) for d in dims_other]
    own = [chr(ord("a") + axis) for axis in range(x.rank)]
    other = [own[left[right.index(axis)]] if axis in right else chr(ord("A") + axis) for axis in range(y.rank)]
    kept = [label for label in (*own, *other) if (label in own) != (label in other)]
    return contract(b, f"{''.join(own)},{''.join(other)}->{''.join(kept)}", [x, y])


@LOWERINGS.register("einsum")
def einsum(b: FormulaBuilder, equation: str, tensors: Sequence[Value], node: SourceNode, path: Any = None) -> Value:
    return contract(b, equation, tensors if len(tensors) == 1 else list(map(node.number, tensors)))


@LOWERINGS.register("bilinear")
def bilinear(b: FormulaBuilder, x: Value, y: Value, weight: Value, /, bias: Value | None = None) -> Value:
    result = contract(b, "...i,oij,...j->...o", [x, weight, y])
    return b.add(result, bias) if bias else result


@LOWERINGS.register("_trilinear")
def trilinear(
    b: FormulaBuilder, i1: Value, i2: Value, i3: Value,
    expand1: Sequence[int], expand2: Sequence[int], expand3: Sequence[int], sumdim: Sequence[int], unroll_dim: int = 1,
) -> Value:  # fmt: skip
    """What `bilinear` decomposes to. Each list names the axes of the product that an operand, or the result, lacks."""
    labels = string.ascii_letters[: i1.rank + len(expand1)]
    *terms, result = (
        "".join(label for axis, label in enumerate(labels) if axis not in lacked and axis - len(labels) not in lacked)
        for lacked in (expand1, expand2, expand3, sumdim)
    )
    return contract(b, f"{','.join(terms)}->{result}", [i1, i2, i3])


@LOWERINGS.register("linalg_multi_dot", "chain_matmul")
def multi_dot(b: FormulaBuilder, tensors: Sequence[Value], /) -> Value:
    return functools.reduce(functools.partial(matmul, b), tensors)


@promoting("kron")
def kron(b: FormulaBuilder, x: Value, y: Value, /) -> Value:
    rank = max(x.rank, y.rank)
    x, y = (b.unsqueeze(part, range(rank - part.rank)) for part in (x, y))
    blocks = b.mul(b.unsqueeze(x, range(1, 2 * rank, 2)), b.unsqueeze(y, range(0, 2 * rank, 2)))
    return b.reshape(blocks, [product(b, pair) for pair in zip(sizes_of(b, x), sizes_of(b, y), strict=True)])


@promoting("cross", "linalg_cross")
def cross(b: FormulaBuilder, x: Value, y: Value, /, node: SourceNode, dim: int | None = None) -> Value:
    if dim is None:
        dim = node.declared(0).sizes.index(3) if node.op == "cross" else -1
    x, y = broadcast_together(b, [x, y])

    def ahead(vectors: Value, steps: int) -> Value:
        return roll(b, vectors, [-steps], [dim])

    return b.sub(b.mul(ahead(x, 1), ahead(y, 2)), b.mul(ahead(x, 2), ahead(y, 1)))


@promoting("linalg_vander")
def vander(b: FormulaBuilder, x: Value, /, N: Size | None = None) -> Value:  # noqa: N803  (ATen's name)
    return b.pow(with_last_axis(b, x), b.cast(positions(b, b.size(x, -1) if N is None else N), x.dtype))
